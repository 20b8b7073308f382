"""Lets a model act where a trial is as many steps as it takes: fixations, "decide", a category."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pytensor.tensor as pt

from bayescat.data import Trials
from bayescat.engine import Sequences, StepData, Tensor
from bayescat.errors import InputError
from bayescat.modelling.gaze_steps import FORCED_DECISION_AFTER, GazeObservation, Knowledge
from bayescat.modelling.model import Changes, Model, Response, Values, initial_state
from bayescat.modelling.scoring import Slots, complete
from bayescat.simulation.script import Looks, Script, checked, sample, with_tables

MOST_STATES = 3**11
_FIRST_STEPS_A_TRIAL = 8
_TRIALS_AT_ONCE = 50_000
_IDLE = -1
# The environment's own state, under names that no model's attribute can have.
_TRIAL, _WITHIN_TRIAL = ":trial", (":knowledge", ":seen", ":last_look", ":n_looks", ":phase")


class GazeEnvironment:
    """Carries the trial and what is known of it as state, since neither is known in advance.

    A missed trial repeats its observed fixations, as the likelihood takes them as given.
    """

    def __init__(
        self, model: Model, design: Trials, slots: Mapping[str, Slots], script: Script
    ) -> None:
        self._model, self._design, self._numbering = model, design, Knowledge.of(design)
        if self._numbering.n_states > MOST_STATES:
            raise InputError(
                f"These features give {self._numbering.n_states:,} knowledge states, and a "
                f"simulation can hold {MOST_STATES:,}. Use fewer features, or fewer values of each."
            )
        timeline = design.timeline
        n_looks = np.diff(timeline.look_starts)
        self._trials = trials = np.flatnonzero(script.is_answered | (n_looks > 0))
        self._answered = np.flatnonzero(script.is_answered)
        self._starts = np.unique(np.searchsorted(trials, timeline.starts))
        self._slots = {name: replace(s, by_trial=s.by_trial[trials]) for name, s in slots.items()}
        self._placeholders = {
            name: np.zeros((1, *s.by_trial.shape[1:])) for name, s in slots.items()
        }
        self._placeholders[":payoffs"] = np.zeros((1, len(design.actions)))

        # The kernel's flat vector of values holds the blocks' bounds. Parameters may change from
        # trial to trial, so they are looked up.
        blocks = np.arange(len(self._starts) - 1)
        self._sequences = sequences = Sequences(np.append(blocks, len(blocks)), blocks)
        self._first, self._stop = sequences.parameter(blocks), sequences.parameter(blocks + 1)
        self._tables = {name: sequences.lookup(x) for name, x in self._placeholders.items()}
        self._tables |= {
            ":revealed": sequences.lookup(self._numbering.revealed[timeline.stimulus[trials]]),
            ":is_lost": sequences.lookup(~script.has_gaze[trials]),
            ":n_replayed": sequences.lookup(np.where(script.is_answered, 0, n_looks)[trials]),
            ":first_look": sequences.lookup(timeline.look_starts[trials]),
            ":looks": sequences.lookup(np.append(timeline.looks, 0)),
        }
        start = dict.fromkeys(_WITHIN_TRIAL, pt.constant(0.0)) | {_TRIAL: self._first}
        row = self._first.astype("int64")
        initial = initial_state(model, self._observe(start, row), self._parameters(row))
        self._program = sequences.trace(initial | start, self._advance)

    def _parameters(self, row: Tensor) -> Values:
        given = {name: self._tables[name][row] for name in self._slots}
        return complete(self._model, self._design, given)

    def _observe(self, state: Changes, row: Tensor) -> GazeObservation:
        """Where gaze was lost, everything is known from the start."""
        is_lost, revealed = self._tables[":is_lost"][row], self._tables[":revealed"][row]
        n_features = len(self._numbering.names)
        knowledge = pt.switch(is_lost, revealed.sum(), state[":knowledge"])

        def after(move: Tensor) -> Tensor:
            is_new = pt.eq(np.arange(n_features), move) * observation.unknown[:n_features]
            return (knowledge + (is_new * revealed).sum()).astype("int64")

        observation = GazeObservation(
            self._design,
            self._sequences,
            lambda by_trial: self._sequences.lookup(by_trial[self._trials])[row],
            n_states=self._numbering.n_states,
            knowledge=knowledge,
            after=after,
            phase=state[":phase"],
            seen=pt.switch(is_lost, 2.0**n_features - 1, state[":seen"]),
            last_look=state[":last_look"] - 1,
        )
        return observation

    def _advance(self, state: Changes) -> tuple[Changes, list[Tensor]]:
        tables, n_looks = self._tables, state[":n_looks"]
        is_idle = state[_TRIAL] >= self._stop
        row = pt.minimum(state[_TRIAL], self._stop - 1).astype("int64")
        observation, n_replayed = self._observe(state, row), tables[":n_replayed"][row]
        is_choosing, decide = observation.is_choosing, observation.decide
        outputs = [row]

        def respond(log_probabilities: Tensor) -> Response:
            option, reported = sample(
                log_probabilities, observation.n_options, self._sequences.observed
            )
            must_decide = (tables[":is_lost"][row] > 0) | (n_looks >= FORCED_DECISION_AFTER)
            look = pt.switch(n_replayed, tables[":first_look"][row] + n_looks, 0).astype("int64")
            move = pt.switch(must_decide, decide, option)
            move = pt.switch(n_replayed, tables[":looks"][look], move)
            action = pt.switch(is_idle, _IDLE, pt.switch(is_choosing, option, move))
            # Categories are reported as the options that follow "decide".
            code = pt.switch(reported < 0, reported, action + is_choosing * (decide + 1))
            outputs.append(pt.switch(is_idle, _IDLE, code))
            paid = tables[":payoffs"][row, pt.switch(is_choosing, option, 0).astype("int64")]
            return Response(action, pt.switch(is_choosing, paid, -1))

        own = {name: x for name, x in state.items() if name not in (_TRIAL, *_WITHIN_TRIAL)}
        own, _, response = self._model.step(own, observation, self._parameters(row), respond)
        move, options = response.action, np.arange(observation.n_options)
        is_look = move < decide
        ends_trial = is_idle | is_choosing | pt.eq(n_looks + 1, n_replayed)
        newly_seen = (pt.eq(options, move) * observation.unknown * 2.0**options).sum()
        within_trial = {
            ":knowledge": observation.after(move),
            ":seen": state[":seen"] + newly_seen,
            ":last_look": is_look * (move + 1),
            ":n_looks": n_looks + is_look,
            ":phase": pt.eq(move, decide),
        }
        own |= {name: pt.switch(ends_trial, 0.0, x) for name, x in within_trial.items()}
        return own | {_TRIAL: state[_TRIAL] + ends_trial}, outputs

    def run(
        self, values: np.ndarray, payoffs: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, Looks]:
        """Each trial's action, and the looks. `payoffs` is as in `ChoiceEnvironment.run`."""
        tables = {name: s.natural(values) for name, s in self._slots.items()}
        tables[":payoffs"] = payoffs[self._trials]
        filled = [(self._placeholders[name], table) for name, table in tables.items()]
        data = with_tables(self._program.data, filled)

        batches = np.flatnonzero(np.diff(self._starts[:-1] // _TRIALS_AT_ONCE)) + 1
        blocks = np.split(np.arange(len(self._starts) - 1), batches)
        steps = [self._walk(batch, data, rng) for batch in blocks]
        trial, code = (np.concatenate(arrays) for arrays in zip(*steps, strict=True))
        decide, action = len(self._numbering.names), np.full(len(payoffs), -1)
        action[self._answered] = code[code > decide] - (decide + 1)
        return action, Looks(trial[code < decide], code[code < decide])

    def _walk(
        self, blocks: np.ndarray, data: StepData, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """The trial and the option of every step that these blocks take, in time order."""
        n_trials = np.diff(self._starts)[blocks]
        noise = [rng.random(_FIRST_STEPS_A_TRIAL * n + 1) for n in n_trials]
        rows, codes = [], []
        while len(blocks):
            starts = np.cumsum([0, *map(len, noise)])
            batch = replace(
                data,
                observed=np.concatenate(noise),
                starts=starts,
                steady_slots=data.steady_slots[blocks],
                varying_slots=np.empty((starts[-1], 0), np.int64),
                columns=np.empty((starts[-1], 0)),
            )
            row, code = self._program.run(self._starts, batch)
            code = checked(self._model, code)
            is_done = code[starts[1:] - 1] == _IDLE
            is_kept = np.repeat(is_done, np.diff(starts)) & (code != _IDLE)
            rows.append(row[is_kept].astype(np.int64))
            codes.append(code[is_kept])
            # An unfinished block goes on from the same noise: fresh noise would favour short runs.
            unfinished = (x for x, done in zip(noise, is_done, strict=True) if not done)
            noise = [np.append(x, rng.random(len(x))) for x in unfinished]
            blocks = blocks[~is_done]
        row = np.concatenate(rows)
        order = np.argsort(row, kind="stable")
        return self._trials[row[order]], np.concatenate(codes)[order]
