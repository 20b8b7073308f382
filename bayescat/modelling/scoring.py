"""Runs a model along the actions that were really taken: its scores, and its latent variables."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytensor.tensor as pt

from bayescat.data import Trials
from bayescat.engine import Program, StepData, Tensor
from bayescat.errors import InputError, unknown_name
from bayescat.modelling.links import Link
from bayescat.modelling.model import (
    Changes,
    Model,
    Response,
    Values,
    check_pair,
    fixed_for,
    initial_state,
)
from bayescat.modelling.parameters import Tie
from bayescat.modelling.policies import SUM_TOLERANCE, not_a_policy


@dataclass(frozen=True)
class Slots:
    """Where a parameter's value on each trial stands in a flat vector of values.

    With a `link`, the vector holds link-scale values.
    """

    by_trial: np.ndarray  # (trial,), or (trial, level)
    link: Link | None = None

    def natural(self, values: np.ndarray) -> np.ndarray:
        """The parameter's natural value on each trial."""
        return self.link.to_natural(values[self.by_trial]) if self.link else values[self.by_trial]


def feature_levels(data: Trials) -> list[str]:
    return list(data.features.levels) if data.features else []


def shares_by_level(name: str, shares: Mapping[str, object], data: Trials) -> list:
    levels = feature_levels(data)
    if set(shares) != set(levels):
        raise InputError(f"{name} names the levels {list(shares)}, but the features have {levels}.")
    return [shares[level] for level in levels]


def complete(model: Model, data: Trials, given: Mapping[str, Tensor]) -> Values:
    """All of a model's parameters: those given, and those that are fixed or tied."""
    settings = fixed_for(model, data).settings

    def value(name: str) -> Tensor:
        setting = settings[name]
        if name in given:
            return given[name]
        if isinstance(setting, Tie):
            return value(setting.target)
        fixed = shares_by_level(name, setting, data) if isinstance(setting, dict) else setting
        return pt.constant(fixed, dtype="float64")

    return SimpleNamespace(**{name: value(name) for name in model.parameters})


class Scorer:
    """A model bound to trials. Its methods take the flat vector that `slots` point into."""

    def __init__(self, model: Model, data: Trials, slots: Mapping[str, Slots]) -> None:
        check_pair(model, data)
        self.model, self.data, self.steps = model, data, model.steps(data)
        self.p = complete(model, data, {name: self._symbol(s) for name, s in slots.items()})
        self._slots = slots

    @property
    def parts(self) -> tuple[str, ...]:
        return tuple(self.steps.scored)

    def scored(self, parts: Sequence[str]) -> np.ndarray:
        """Whether each trial of the timeline has any of these parts."""
        return np.any([self.steps.scored[part] for part in parts], axis=0)

    def counted(self, parts: Sequence[str]) -> np.ndarray:
        """Whether each step adds to these parts."""
        return np.any([self.steps.counted[part] for part in parts], axis=0)

    def choose_parts(self, part: str | Sequence[str] | None) -> tuple[str, ...]:
        parts = self.parts if part is None else (part,) if isinstance(part, str) else tuple(part)
        for name in set(parts) - set(self.parts):
            raise unknown_name(f"{self.model.name} does not score", name, self.parts)
        return parts

    @cached_property
    def program(self) -> Program:
        """Each step's log-likelihood, or 0 where it does not count."""
        return self.program_of(self.parts)

    def program_of(self, parts: Sequence[str]) -> Program:
        """The same for some parts alone, so that its gradient is theirs."""
        if all(slots.link for slots in self._slots.values()):
            self.check_policy(self._typical_values())
        is_counted = self.steps.sequences.column(self.counted(parts))
        return self.trace(lambda log_p, chosen: [pt.switch(is_counted, log_p[chosen], 0)])

    def check_policy(self, values: np.ndarray) -> None:
        """Raise unless the probabilities of each scored step's options sum to 1."""
        if self.model.policy.__module__.startswith("bayescat."):
            return  # the tests hold these, which spares compiling a second kernel
        (totals,) = self.trace(lambda log_p, _: [pt.exp(log_p).sum()]).run(values)
        if len(wrong := totals[self.counted(self.parts) & (abs(totals - 1) > SUM_TOLERANCE)]):
            raise not_a_policy(self.model.name, f"do not sum to 1, but to {wrong[0]:.6g}")

    def _typical_values(self) -> np.ndarray:
        """Link-scale values around the priors' centres, different in every slot."""
        size = max((slots.by_trial.max() + 1 for slots in self._slots.values()), default=0)
        values = np.random.default_rng(0).normal(size=size)
        for name, slots in self._slots.items():
            values[slots.by_trial] += self.model.prior(name).distribution.median()
        return values

    def log_likelihood(self, values: np.ndarray, parts: Sequence[str]) -> np.ndarray:
        """For each trial of the timeline; NaN where it is not scored."""
        (scores,) = self.program.run(values)
        scores = np.where(self.counted(parts), scores, 0)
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

    def of_subjects(self, first: int, stop: int) -> Share:
        """The work of scoring the subjects from `first` up to `stop`."""
        timeline = self.data.timeline
        blocks = np.searchsorted(timeline.subject[timeline.starts[:-1]], [first, stop])
        return self.of_blocks(*blocks)

    def of_blocks(self, first: int, stop: int) -> Share:
        """The same for a run of the timeline's blocks."""
        blocks = [first, stop]
        data, slots = self.program.data.between(first, stop).renumbered()
        trials, steps = self.data.timeline.starts[blocks], self.program.data.starts[blocks]
        return Share(self, data, slots, slice(*trials), slice(*steps))

    def on_input_rows(self, by_trial: np.ndarray, name: str | None = None) -> pd.Series:
        """Values along the timeline, put back in the input's order and on its index."""
        row = self.data.timeline.row
        values = np.empty(len(self.data), by_trial.dtype)
        values[row[row >= 0]] = by_trial[row >= 0]
        return pd.Series(values, self.data.frame.index, name=name)

    @cached_property
    def _latent_program(self) -> tuple[list[str], Program]:
        observation, is_answered = self.steps.observation, self.steps.sequences.observed >= 0

        def outputs(log_probabilities: Tensor, chosen: Tensor) -> list[Tensor]:
            observation.record_policy(log_probabilities)
            for name, by_action in observation.latents_by_action.items():
                observation.record(name, pt.switch(is_answered, by_action[chosen], np.nan))
            return list(observation.latents.values())

        program = self.trace(outputs)
        return list(observation.latents), program

    def _symbol(self, slots: Slots) -> Tensor:
        by_step, parameter = slots.by_trial[self.steps.trial], self.steps.sequences.parameter
        symbol = parameter(by_step) if by_step.ndim == 1 else pt.stack([*map(parameter, by_step.T)])
        return slots.link.to_natural(symbol) if slots.link else symbol

    def trace(self, outputs: Callable[[Tensor, Tensor], list[Tensor]]) -> Program:
        """Scalars made from each step's log-probabilities and the action that was taken."""
        sequences, observation = self.steps.sequences, self.steps.observation
        response = Response(sequences.observed, sequences.column(self.steps.reward))

        def advance(state: Changes) -> tuple[Changes, list[Tensor]]:
            state, log_probabilities, _ = self.model.step(
                state, observation, self.p, lambda _: response
            )
            return state, outputs(log_probabilities, response.chosen)

        return sequences.trace(initial_state(self.model, observation, self.p), advance)


@dataclass(frozen=True)
class Share:
    """Some subjects' part of a `Scorer`. It reads only the values at `slots`, in that order."""

    scorer: Scorer
    data: StepData
    slots: np.ndarray
    trials: slice
    steps: slice

    def scores(self, draws: np.ndarray, parts: Sequence[str]) -> np.ndarray:
        """Log-likelihoods as (draw, scored trial), from values as (draw, slot)."""
        scorer = self.scorer
        is_scored = scorer.scored(parts)[self.trials]
        counted = np.flatnonzero(scorer.counted(parts)[self.steps])
        trial = scorer.steps.trial[self.steps][counted] - self.trials.start
        column = (np.cumsum(is_scored) - 1)[trial]
        scores = np.empty((len(draws), int(is_scored.sum())))
        for row, values in zip(scores, draws if counted.size else [], strict=False):
            by_step = scorer.program.run(values, self.data)[0]
            row[:] = np.bincount(column, by_step[counted], len(row))
        return scores if counted.size else np.zeros_like(scores)
