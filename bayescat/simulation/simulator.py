"""A model set loose on a design: built once, and run for any number of parameter values."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from bayescat.data import Trials
from bayescat.engine import StepData, Tensor
from bayescat.errors import InputError
from bayescat.modelling import Model
from bayescat.modelling.model import Changes, Values, check_pair, fixed_for
from bayescat.modelling.settings import Slots, complete
from bayescat.modelling.stepping import advance, initial_state
from bayescat.modelling.steps import Events
from bayescat.simulation.acting import NOTHING, ActingTrial
from bayescat.simulation.history import refuse_what_the_subjects_made
from bayescat.simulation.payoffs import PotentialOutcomes, RewardRule
from bayescat.simulation.records import as_trials
from bayescat.simulation.script import Run, Script, checked, with_tables, with_times
from bayescat.simulation.stopping import stopped

_FIRST_STEPS_A_TRIAL = 8  # with a repeated response; an episode that needs more is run again
_TRIALS_AT_ONCE = 50_000


class Simulator:
    """Its methods take the flat vector that `slots` point into, such as `Hierarchy.values`.

    Parameters
    ----------
    design
        From `design_of`. If its trials were run, their misses and feedback are replayed.
    reward_rule
        As in `simulate`.
    """

    def __init__(
        self,
        model: Model,
        design: Trials,
        slots: Mapping[str, Slots],
        reward_rule: RewardRule = None,
    ) -> None:
        check_pair(model, design)
        model = fixed_for(model, design)
        self.model, self.design, self.slots = model, design, slots
        self.script, self.repeats = (
            Script.of(design, model.deadlines(design)),
            model.repeats(design),
        )
        self._outcomes = PotentialOutcomes(design, self.script, reward_rule)
        self._trial = trial = ActingTrial(design, self.repeats, self.script, self._outcomes)
        self._tables = {
            name: trial.table(each.by_trial.shape[1:], partial(_natural, each))
            for name, each in slots.items()
        }
        initial = initial_state(model, trial, self._parameters()) | trial.initial_state
        self._program = trial.sequences.trace(initial, self._advance)
        self._labels = {name: response.labels for name, response in trial.responses.items()}
        self.dependent = refuse_what_the_subjects_made(model, design, trial.columns_read)

    def run(self, values: np.ndarray, rng: np.random.Generator) -> Run:
        """One run, as arrays along the timeline."""
        trial, n_trials = self._trial, len(self.design.timeline)
        tables = [(blank, fill(values, rng)[trial.trials]) for blank, fill in trial.fills]
        data = with_tables(self._program.data, tables)
        batches = np.flatnonzero(np.diff(trial.starts[:-1] // _TRIALS_AT_ONCE)) + 1
        episodes = np.split(np.arange(len(trial.starts) - 1), batches)
        row, *outputs = np.hstack([self._walk(some, data, rng) for some in episodes])
        place, by_step = (
            trial.trials[row.astype(int)],
            dict(zip(trial.columns, outputs, strict=True)),
        )
        for name in self._labels:
            by_step[name] = checked(self.model, by_step[name])
        events, is_last = None, np.ones(len(place), bool)
        if self.repeats:
            option = by_step.pop(self.repeats.name)
            is_last, is_event = option == NOTHING, (option >= 0) & (option < self.repeats.stop)
            events = Events(place[is_event], option[is_event])
        columns = {}
        for name, by_last_step in by_step.items():
            columns[name] = np.full(n_trials, NOTHING if name in self._labels else np.nan)
            columns[name][place[is_last]] = by_last_step[is_last]
        if self.model.needs_binary_rewards and (columns["reward"] % 1 > 0).any():
            raise InputError(f"{self.model.name} needs rewards of 0 or 1. Change reward_rule.")
        return stopped(self.design, Run(with_times(trial.timing, columns), events))

    def trials(self, values: np.ndarray, rng: np.random.Generator) -> Trials:
        """One run, labelled as simulated, with the generating values in ``true_`` columns."""
        truth: dict[str, np.ndarray] = {}
        for name, slots in self.slots.items():
            components = self.model.declared(name).components(name, self.design)
            natural = slots.natural(values).reshape(len(self.design.timeline), -1)
            truth |= dict(zip(components, natural.T, strict=True))
        run = self.run(values, rng)
        trials = as_trials(self.model, self.design, self.repeats, run, truth, self.dependent)
        return replace(trials, notes=(*trials.notes, *self._outcomes.notes))

    def _parameters(self) -> Values:
        given = {name: table[self._trial.row] for name, table in self._tables.items()}
        return complete(self.model, self._trial, given)

    def _advance(self, state: Changes) -> tuple[Changes, list[Tensor]]:
        trial = self._trial
        trial.enter(state)
        own = {name: value for name, value in state.items() if name not in trial.initial_state}
        state = advance(self.model, own, trial, self._parameters()) | trial.leave()
        return state, [trial.row - (trial.row + 1) * trial.is_idle, *trial.columns.values()]

    def _walk(self, episodes: np.ndarray, data: StepData, rng: np.random.Generator) -> np.ndarray:
        """The row and the columns of every step that these episodes take, in time order."""
        lengths = np.diff(self._trial.starts)[episodes]
        lengths = _FIRST_STEPS_A_TRIAL * lengths + 1 if self.repeats else lengths
        noise, found = rng.random(lengths.sum()), []
        while True:
            starts = np.append(0, np.cumsum(lengths))
            batch = replace(
                data,
                observed=noise,
                starts=starts,
                steady_slots=data.steady_slots[episodes],
                varying_slots=np.empty((len(noise), 0), np.int64),
                columns=np.empty((len(noise), 0)),
            )
            outputs = np.array(self._program.run(self._trial.starts, batch))
            if not self.repeats:
                return outputs
            is_idle = outputs[0] < 0
            is_done = is_idle[starts[1:] - 1]
            found.append(outputs[:, np.repeat(is_done, lengths) & ~is_idle])
            if is_done.all():
                steps = np.hstack(found)
                return steps[:, np.argsort(steps[0], kind="stable")]
            # An unfinished episode keeps its noise: fresh noise would favour short runs.
            used = [noise[starts[k] : starts[k + 1]] for k in np.flatnonzero(~is_done)]
            noise = np.concatenate([np.append(x, rng.random(len(x))) for x in used])
            episodes, lengths = episodes[~is_done], 2 * lengths[~is_done]


def _natural(slots: Slots, values: np.ndarray, _: np.random.Generator) -> np.ndarray:
    return slots.natural(values)
