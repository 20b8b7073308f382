"""The handler for simulation: each response is drawn, and each outcome comes from the task."""

from collections.abc import Callable, Mapping
from dataclasses import fields

import numpy as np
import pytensor.tensor as pt

from bayescat.data import Trials
from bayescat.engine import Sequences, Tensor
from bayescat.modelling.steps import Repeats
from bayescat.modelling.trial import Progress, Trial, recorded_outcome
from bayescat.simulation.payoffs import PotentialOutcomes
from bayescat.simulation.script import Script, as_nearby, sample, sample_timed
from bayescat.tasks.base import potential_column
from bayescat.tasks.reactions import Reaction, reaction_of

type Fill = Callable[[np.ndarray, np.random.Generator], np.ndarray]  # from a run's values

NOTHING = -1

# The handler's own state, under names that no model's attribute can have.
_TRIAL, _TASK = ":trial", ":task:"
_PROGRESS = {f":{field.name}": float(-(field.name == "last_repeat")) for field in fields(Progress)}


class ActingTrial(Trial):
    """Lets a model act. The trial is part of its state, since a trial's steps may be any number.

    Attributes
    ----------
    trials
        The positions in the timeline that are run, among which each step has a `row`.
    fills
        For each table that differs from run to run, its placeholder and the function to fill it.
    columns
        By name, what each step adds to the record of its trial.
    """

    def __init__(
        self, design: Trials, repeats: Repeats | None, script: Script, potentials: PotentialOutcomes
    ) -> None:
        timeline = design.timeline
        # What someone repeated on a trial that they missed was theirs alone, so it is left out.
        self.trials = np.flatnonzero(script.is_answered | (repeats is None))
        self.starts = np.unique(np.searchsorted(self.trials, timeline.starts))
        self.fills: list[tuple[np.ndarray, Fill]] = []
        self.columns: dict[str, Tensor] = {}
        self._script, self._potentials = script, potentials
        stated = [
            x for x in ("gain", "loss") if potential_column(x, design.actions[0]) in design.frame
        ]
        self._script_outcomes = ["reward", *(x for x in stated if x in design.frame)]
        self._reaction = reaction_of(design.rules, len(design.actions)) or Reaction()

        # The kernel's flat vector of values holds the episodes' bounds.
        episodes = np.arange(len(self.starts) - 1)
        sequences = Sequences(np.append(episodes, len(episodes)), episodes)
        self._first, self._stop = sequences.parameter(episodes), sequences.parameter(episodes + 1)
        self._task = self._reaction.initial_state(len(design.actions))
        self.initial_state = {_TRIAL: self._first} | _PROGRESS
        self.initial_state |= {_TASK + name: value for name, value in self._task.items()}
        super().__init__(design, sequences, self._at_row, repeats)
        self.enter({name: pt.as_tensor(value) for name, value in self.initial_state.items()})

    def enter(self, state: Mapping[str, Tensor]) -> None:
        """Stand at the step that this state describes, forgetting all symbols of any other."""
        self._forget_symbols()
        self._state, self.is_idle = state, state[_TRIAL] >= self._stop
        self.row = pt.minimum(state[_TRIAL], self._stop - 1).astype("int64")
        self._task = {name: state[_TASK + name] for name in self._task}
        has_stopped, *counts = (state[name] for name in _PROGRESS)
        self.progress = Progress(has_stopped > 0 if self.repeats else pt.constant(True), *counts)
        self._is_answered = self.of_trial(self._script.is_answered) > 0

    def leave(self) -> dict[str, Tensor]:
        """The handler's state after the step that the model has just taken."""
        for column in self._script_outcomes:  # the record needs these, even if the model does not
            self.has(column)
        progress, state = self.progress, {_TRIAL: self._state[_TRIAL] + self.progress.has_stopped}
        within = dict.fromkeys(_PROGRESS, pt.constant(0.0))
        if self.repeats:
            option = self._values[self.repeats.name]
            is_event, bit = option < self.repeats.stop, 2.0 ** np.arange(len(self.repeats.labels))
            is_new = is_event & pt.eq(progress.repeated.astype("int64") // _at(bit, option) % 2, 0)
            following = [
                ~is_event,
                progress.n_repeats + is_event,
                pt.switch(is_event, option, -1),
                progress.repeated + is_new * _at(bit, option),
            ]
            within = dict(zip(_PROGRESS, following, strict=True))
        state |= {k: pt.switch(progress.has_stopped, _PROGRESS[k], x) for k, x in within.items()}

        action, correct = self.columns["action"], self._correct_action()
        self.columns |= {"correct_action": correct} | self._reaction.columns(self._task)
        changes = self._reaction.advance(self._task, self._position, action, correct)
        for name, value in self._task.items():
            state[_TASK + name] = pt.switch(progress.has_stopped, changes.get(name, value), value)
        return state

    def table(self, shape: tuple[int, ...], fill: Fill) -> Tensor:
        """A table with a row of this shape for each trial, which `fill` makes anew for each run."""
        self.fills.append((placeholder := np.zeros((1, *shape)), fill))
        return self.sequences.lookup(placeholder)

    @property
    def _position(self) -> Tensor:
        return self.row - self._first.astype("int64")

    def _gets_feedback(self) -> np.ndarray:
        return self._script.has_feedback

    def _at_row(self, by_trial: np.ndarray) -> Tensor:
        return self.sequences.lookup(by_trial[self.trials])[self.row]

    def _respond(self, column: str, log_p: Tensor, n_options: int) -> tuple[Tensor, Tensor]:
        repeats, progress, noise = self.repeats, self.progress, self.sequences.observed
        # A step has one number of noise, which a repeated response shares with the first other one.
        if self.responses.keys() - {repeats and repeats.name}:
            n_trials = len(self.data.timeline)
            noise = self.table((), lambda _, rng: rng.random(n_trials))[self.row]
        chosen, reported = sample(log_p, n_options, noise)
        if self.timing and column == "action":
            shape = len(self.data.timeline), self.timing.n_uniforms
            uniforms = self.table(shape[1:], lambda _, rng: rng.random(shape))[self.row]
            chosen, reported, numbers = sample_timed(self.timing, log_p, n_options, uniforms)
            self.columns |= numbers | {column: pt.switch(self._is_answered, reported, NOTHING)}
            self._is_answered &= chosen >= 0
            return pt.switch(self._is_answered, chosen, NOTHING), self._is_answered
        if repeats and column == repeats.name:
            is_made = ~progress.has_stopped
            is_forced = (progress.n_repeats >= repeats.most) | (self.of_trial(repeats.is_known) < 1)
            chosen, reported = (pt.switch(is_forced, repeats.stop, x) for x in (chosen, reported))
        else:
            is_made = progress.has_stopped & self._is_answered
            if self._script.was_run and column != "action":
                is_recorded = self.data.choices(column, self.data.labels_of(column)) >= 0
                is_made &= self.of_trial(is_recorded | self._script.is_added) > 0
        self.columns[column] = pt.switch(is_made, reported, NOTHING)
        return pt.switch(is_made, chosen, NOTHING), is_made

    def _outcome(self, column: str) -> tuple[Tensor, Tensor]:
        is_given = self._script.has_feedback
        if column != "reward" and self._script.was_run:
            is_recorded = ~np.isnan(recorded_outcome(self.data, column))
            is_given = as_nearby(self.data, is_recorded) | self._script.is_added
        is_known = self.progress.has_stopped & self._is_answered & (self.of_trial(is_given) > 0)

        causes = self.causes()
        draw, index = self._potentials(column, causes), {k: self._values[k] for k in causes}
        position = self._position
        if "action" in index:
            position, index["action"] = self._reaction.source(self._task, position, index["action"])
        shape = tuple(len(self.data.labels_of(cause)) for cause in causes)
        row = pt.minimum(self._first + position, self._stop - 1).astype("int64")
        value = self.table(shape, lambda _, rng: draw(rng))[row, *index.values()]
        self.columns[column] = pt.switch(is_known, value, np.nan)
        return pt.switch(is_known, value, 0.0), is_known

    def _correct_action(self) -> Tensor:
        return self._reaction.correct_action(self._task, super()._correct_action())


def _at(constants: np.ndarray, position: Tensor) -> Tensor:
    return pt.constant(constants).astype("int64")[position]
