"""Runs a model along the actions that were really taken: its scores, and its latent variables."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pandas as pd
import pytensor.tensor as pt

from bayescat.data import Trials
from bayescat.engine import Batch, Program, StepData, Tensor
from bayescat.errors import unknown_name
from bayescat.modelling.model import Changes, Model, check_pair, fixed_for
from bayescat.modelling.policies import SUM_TOLERANCE, not_a_policy
from bayescat.modelling.recorded import RecordedTrial
from bayescat.modelling.settings import Slots, complete
from bayescat.modelling.stepping import advance, initial_state
from bayescat.modelling.timing import RESPONSE, SPLIT, scored_times
from bayescat.modelling.trial import part_name


class Scorer:
    """A model bound to trials. Its methods take the flat vector that `slots` point into.

    The likelihood has one of its `parts` for each response that the model makes. A timed action is
    the part ``response``, or else ``choice`` and ``rt``, whose sum that name then stands for.
    """

    def __init__(self, model: Model, data: Trials, slots: Mapping[str, Slots]) -> None:
        check_pair(model, data)
        model = fixed_for(model, data)
        self.model, self.data, self._slots = model, data, slots
        self.trial = trial = RecordedTrial(data, model.repeats(data))
        self.steps = trial.steps
        self.p = complete(model, trial, {name: self._symbol(s) for name, s in slots.items()})
        self._initial = initial_state(model, trial, self.p)
        self._programs: dict[tuple[str, ...], Program] = {}

        # Only running the step tells which responses it makes.
        state = {name: pt.as_tensor(x).astype(float).type() for name, x in self._initial.items()}
        advance(model, state, trial, self.p)
        trial.refuse_gaps(model.name)
        self._columns = {part_name(column): column for column in trial.responses}
        is_scored = data.timeline.scored
        for column in trial.responses.keys() & trial.required:
            is_scored = is_scored & trial.is_recorded(column)
        self._scored = {k: is_scored & trial.is_recorded(x) for k, x in self._columns.items()}
        if trial.timing and (deadlines := model.deadlines(data)) is not None:
            self._times = scored_times(data, deadlines)
            is_timed = ~np.isnan(self._times)
            is_split = trial.timing.log_choice is not None
            self._scored = self._scored | {"rt": is_timed} if is_split else {RESPONSE: is_timed}
        self.parts = tuple(self._scored)

    def scored(self, parts: Sequence[str]) -> np.ndarray:
        """Whether each trial of the timeline has any of these parts."""
        return np.any([self._scored[part] for part in self.choose_parts(parts)], axis=0)

    def counted(self, part: str) -> np.ndarray:
        """Whether each step adds to this part."""
        is_scored, column = self._scored[part][self.steps.trial], self._columns.get(part)
        return is_scored & self.trial.is_free(column) if column else is_scored

    def log_chance(self, parts: Sequence[str]) -> float:
        """The log-likelihood of an agent that picks evenly among the options on offer.

        It is NaN for reaction times, which have no such agent.
        """
        if not set(parts := self.choose_parts(parts)) <= set(self._columns):
            return np.nan
        total = 0.0
        for part in parts:
            column, trials = self._columns[part], self.steps.trial[self.counted(part)]
            n_options = np.full(len(trials), len(self.trial.responses[column].labels))
            total -= np.log(
                self.data.offered[trials].sum(1) if column == "action" else n_options
            ).sum()
        return total

    def choose_parts(self, part: str | Sequence[str] | None) -> tuple[str, ...]:
        """The named parts as this model has them; all of them for None."""
        parts = self.parts if part is None else (part,) if isinstance(part, str) else tuple(part)
        if self.trial.timing and (RESPONSE in parts or set(SPLIT) <= set(parts)):
            parts = (*self.parts, *(name for name in parts if name not in (RESPONSE, *SPLIT)))
        for name in set(parts) - set(self.parts):
            raise unknown_name(f"{self.model.name} does not score", name, self.parts)
        return parts

    @property
    def program(self) -> Program:
        """Each step's log-likelihood, or 0 where it does not count."""
        return self.program_of(self.parts)

    def program_of(self, parts: Sequence[str]) -> Program:
        """The same for some parts alone. Without reaction times, all share one kernel."""
        if (parts := self.choose_parts(parts)) in self._programs:
            return self._programs[parts]
        if not self._programs and all(slots.link for slots in self._slots.values()):
            self.check_policy(self._typical_values())

        def total(trial: RecordedTrial) -> list[Tensor]:
            terms = []
            for part, response in zip(self.parts, trial.responses.values(), strict=True):
                is_counted = trial.sequences.column(self.counted(part) & (part in parts))
                terms.append(pt.switch(is_counted, response.log_probabilities[response.chosen], 0))
            return [pt.add(*terms) if len(terms) > 1 else terms[0]]

        return self._programs.setdefault(
            parts, self.trace(partial(self._timed, parts) if self.trial.timing else total)
        )

    def _timed(self, parts: tuple[str, ...], trial: RecordedTrial) -> list[Tensor]:
        """The total for a timed action, in which only a part alone needs the choice's chance."""
        assert trial.timing
        response, is_answered = trial.responses["action"], trial.sequences.observed >= 0
        is_timed = ~np.isnan(self._times)
        time = trial.of_trial(np.where(is_timed, self._times, 1.0))
        total = trial.timing.log_likelihood(response.chosen, is_answered, time)
        if parts != self.parts:
            choice = pt.switch(is_answered, response.log_probabilities[response.chosen], 0)
            total = choice if parts == ("choice",) else total - choice
        return [pt.switch(trial.of_trial(is_timed), total, 0)]

    def check_policy(self, values: np.ndarray) -> None:
        """Raise unless the probabilities of each scored response's options sum to 1."""
        learner = self.model.learner
        if all(str(x.__module__).startswith("bayescat.") for x in (learner.policy, learner.step)):
            return  # the tests hold these, which spares compiling a second kernel
        sums = self.trace(lambda trial: [pt.exp(x.policy).sum() for x in trial.responses.values()])
        for part, totals in zip(self.parts, sums.run(values), strict=False):
            if len(wrong := totals[self.counted(part) & (abs(totals - 1) > SUM_TOLERANCE)]):
                raise not_a_policy(learner.name, f"do not sum to 1, but to {wrong[0]:.8g}")

    def _typical_values(self) -> np.ndarray:
        """Link-scale values around the priors' centres, different in every slot."""
        size = max((slots.by_trial.max() + 1 for slots in self._slots.values()), default=0)
        values = np.random.default_rng(0).normal(size=size)
        for name, slots in self._slots.items():
            values[slots.by_trial] += self.model.prior(name).distribution.median()
        return values

    def log_likelihood(self, values: np.ndarray, parts: Sequence[str]) -> np.ndarray:
        """For each trial of the timeline; NaN where it is not scored."""
        (scores,) = self.program_of(parts).run(values)
        by_trial = np.bincount(self.steps.trial, scores, len(self.data.timeline))
        return np.where(self.scored(parts), by_trial, np.nan)

    def latents(self, values: np.ndarray) -> dict[str, np.ndarray]:
        """For each trial of the timeline, each variable's first value in the trial, or NaN."""
        names, program = self._latent_program
        latents = {}
        for name, by_step in zip(names, program.run(values), strict=True):
            has_value = np.flatnonzero(~np.isnan(by_step))
            trial = self.steps.trial[has_value]
            is_first = np.diff(trial, prepend=-1) > 0
            latents[name] = np.full(len(self.data.timeline), np.nan)
            latents[name][trial[is_first]] = by_step[has_value[is_first]]
        return latents

    def mean_latents(self, draws: Iterable[np.ndarray]) -> pd.DataFrame:
        """`latents` averaged over vectors of values, on the input's index."""
        totals: dict[str, np.ndarray] = {}
        for count, values in enumerate(draws, 1):
            for name, latent in self.latents(values).items():
                mean = totals.get(name, latent)
                totals[name] = mean + (latent - mean) / count
        columns = {name: self.on_input_rows(mean).to_numpy() for name, mean in totals.items()}
        return pd.DataFrame(columns, self.data.frame.index)

    def of_subjects(self, first: int, stop: int, parts: Sequence[str]) -> Share:
        """The work of scoring these parts for the subjects from `first` up to `stop`."""
        timeline = self.data.timeline
        first, stop = np.searchsorted(timeline.subject[timeline.starts[:-1]], [first, stop])
        return self.of_episodes(first, stop, parts)

    def of_episodes(self, first: int, stop: int, parts: Sequence[str]) -> Share:
        """The same for a run of the timeline's episodes."""
        program, ends = self.program_of(parts), [first, stop]
        data, slots = program.data.between(first, stop).renumbered()
        trials = slice(*self.data.timeline.starts[ends])
        trial = self.steps.trial[slice(*program.data.starts[ends])] - trials.start
        is_scored = np.any(
            [self._scored[part][trials] for part in self.choose_parts(parts)], axis=0
        )
        return Share(program, data, slots, trials, trial, is_scored)

    def on_input_rows(self, by_trial: np.ndarray, name: str | None = None) -> pd.Series:
        """Values along the timeline, put back in the input's order and on its index."""
        row = self.data.timeline.row
        values = np.empty(len(self.data), by_trial.dtype)
        values[row[row >= 0]] = by_trial[row >= 0]
        return pd.Series(values, self.data.frame.index, name=name)

    @cached_property
    def _latent_program(self) -> tuple[list[str], Program]:
        def outputs(trial: RecordedTrial) -> list[Tensor]:
            trial.record_policies()
            return list(trial.latents.values())

        program = self.trace(outputs)
        return list(self.trial.latents), program

    def _symbol(self, slots: Slots) -> Tensor:
        by_step, parameter = slots.by_trial[self.steps.trial], self.trial.sequences.parameter
        symbol = parameter(by_step) if by_step.ndim == 1 else pt.stack([*map(parameter, by_step.T)])
        return slots.link.to_natural(symbol) if slots.link else symbol

    def trace(self, outputs: Callable[[RecordedTrial], list[Tensor]]) -> Program:
        """A program for the scalars that `outputs` makes of the trial, once its step has run."""

        def step(state: Changes) -> tuple[Changes, list[Tensor]]:
            return advance(self.model, state, self.trial, self.p), outputs(self.trial)

        return self.trial.sequences.trace(self._initial, step)


@dataclass(frozen=True)
class Share:
    """Some episodes' part of a `Scorer`. It reads only the values at `slots`, in that order."""

    program: Program
    data: StepData
    slots: np.ndarray
    trials: slice
    trial_of_step: np.ndarray
    is_scored: np.ndarray

    def scores(self, draws: np.ndarray) -> np.ndarray:
        """Log-likelihoods as (draw, scored trial), from values as (draw, slot)."""
        # A step that does not count scores 0, so it may be added to any trial.
        column = np.maximum(np.cumsum(self.is_scored) - 1, 0)[self.trial_of_step]
        n_scored = int(self.is_scored.sum())
        return Batch(self.program, column, max(n_scored, 1), self.data).totals(draws.T)[:n_scored].T
