"""What a design fixes before anyone acts, and what a simulated run adds to it."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
import pytensor.tensor as pt

from bayescat.data import Trials
from bayescat.engine import StepData, Tensor
from bayescat.modelling import Model
from bayescat.modelling.policies import SUM_TOLERANCE, not_a_policy

_INVALID = -2


@dataclass(frozen=True)
class Script:
    """For each trial of the timeline, what happens whatever the learner does.

    A design in which nothing was answered has not been run, so none of its rows is a miss.
    """

    was_run: bool
    is_answered: np.ndarray
    has_feedback: np.ndarray
    is_scored: np.ndarray
    has_gaze: np.ndarray

    @classmethod
    def of(cls, design: Trials) -> Script:
        timeline, frame = design.timeline, design.frame
        was_run, is_row = bool((timeline.action >= 0).any()), timeline.row >= 0
        is_answered = timeline.action >= 0 if was_run else is_row
        is_tracked = frame["gaze_valid"].to_numpy(bool) if "gaze_valid" in frame else None
        return cls(
            was_run=was_run,
            is_answered=is_answered,
            has_feedback=~np.isnan(timeline.reward) if was_run else is_row,
            is_scored=is_answered & frame["scored"].to_numpy(bool)[timeline.row],
            has_gaze=is_row if is_tracked is None else is_row & is_tracked[timeline.row],
        )


@dataclass(frozen=True)
class Looks:
    """Every fixation of a run, in time order."""

    trial: np.ndarray  # positions in the timeline
    feature: np.ndarray

    @classmethod
    def of(cls, data: Trials) -> Looks:
        timeline = data.timeline
        return cls(
            np.repeat(np.arange(len(timeline)), np.diff(timeline.look_starts)), timeline.looks
        )

    def counts(self, data: Trials) -> np.ndarray:
        """How often each feature was looked at, as (trial, feature)."""
        n_trials = len(data.timeline)
        n_features = len(data.features.all_names) if data.features else 0
        cells = self.trial * n_features + self.feature
        return np.bincount(cells, minlength=n_trials * n_features).reshape(n_trials, n_features)


@dataclass(frozen=True)
class Outcome:
    """One run, along the timeline. The action is -1 on a miss, the reward NaN without feedback."""

    action: np.ndarray
    reward: np.ndarray
    looks: Looks | None = None
    is_forced: np.ndarray | None = None  # made to decide, after too many fixations


def with_tables(data: StepData, filled: Iterable[tuple[np.ndarray, np.ndarray]]) -> StepData:
    """The data with each (placeholder, table) swapped in among its lookups."""
    tables = {id(placeholder): table for placeholder, table in filled}
    return replace(data, lookups=[tables.get(id(table), table) for table in data.lookups])


def sample(log_probabilities: Tensor, n_options: int, noise: Tensor) -> tuple[Tensor, Tensor]:
    """The option that uniform noise picks, and a copy of it for `checked` to read."""
    cumulative = [pt.exp(log_probabilities[0])]
    for option in range(1, n_options):
        cumulative.append(cumulative[-1] + pt.exp(log_probabilities[option]))
    *bounds, total = cumulative
    option = pt.add(*((noise * total >= bound).astype(float) for bound in bounds), 0.0)
    return option, pt.switch(abs(total - 1) < SUM_TOLERANCE, option, _INVALID)


def checked(model: Model, options: np.ndarray) -> np.ndarray:
    """Sampled options as whole numbers, unless they came from something other than a policy."""
    if (options == _INVALID).any():
        raise not_a_policy(model.name, "do not sum to 1, or are undefined at extreme parameters")
    return options.astype(np.int64)
