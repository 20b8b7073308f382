"""What a design fixes before anyone acts, and what a simulated run adds to it."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pytensor.tensor as pt

from bayescat.data import Trials
from bayescat.engine import StepData, Tensor
from bayescat.errors import InputError
from bayescat.modelling import Model
from bayescat.modelling.policies import SUM_TOLERANCE, not_a_policy
from bayescat.modelling.steps import Events
from bayescat.modelling.timing import Timing

ADDED = "is_added_trial"  # the column that marks trials beyond those that a subject really did

_INVALID, _FOR_THE_TIME = -2, ":rt:"


class CannotRunFreely(InputError):
    """The trials do not say enough for a free simulation. `reason` is the cause, as a clause."""

    def __init__(self, message: str, reason: str = "") -> None:
        super().__init__(message)
        self.reason = reason


@dataclass(frozen=True)
class Script:
    """For each trial of the timeline, what happens whatever the learner does.

    A design in which nothing was answered has not been run, so none of its rows is a miss.
    """

    was_run: bool
    is_answered: np.ndarray
    has_feedback: np.ndarray
    is_scored: np.ndarray
    is_added: np.ndarray

    @classmethod
    def of(cls, design: Trials, deadlines: np.ndarray | None = None) -> Script:
        """Under a deadline the model makes its own misses, so those of the design are undone."""
        timeline, frame = design.timeline, design.frame
        was_run, is_row = bool((timeline.action >= 0).any()), timeline.row >= 0
        is_added = is_row & (frame[ADDED].to_numpy(bool)[timeline.row] if ADDED in frame else False)
        is_answered = (timeline.action >= 0) | is_added if was_run else is_row
        if deadlines is not None:
            is_answered = is_answered | (is_row & np.isfinite(deadlines))
        has_feedback = is_row
        if "has_feedback" in frame:
            has_feedback = is_row & frame["has_feedback"].eq(1).to_numpy(bool)[timeline.row]
        if was_run:
            shown = as_nearby(design, ~np.isnan(timeline.reward)) | is_added
            is_planned = ("has_feedback" in frame) & (timeline.action < 0) & ~is_added
            has_feedback = is_answered & np.where(is_planned, has_feedback, shown)
        return cls(
            was_run=was_run,
            is_answered=is_answered,
            has_feedback=has_feedback,
            is_scored=is_answered & frame["scored"].to_numpy(bool)[timeline.row],
            is_added=is_added,
        )


@dataclass(frozen=True)
class Run:
    """What learners did and received, along the timeline.

    Attributes
    ----------
    columns
        Each response as a position among its labels, or -1; each outcome, or NaN.
    events
        The repeated responses, if the model makes any.
    is_run
        Where learners may stop early, the trials that they reached.
    """

    columns: dict[str, np.ndarray]
    events: Events | None = None
    is_run: np.ndarray | None = None


def as_nearby(design: Trials, is_shown: np.ndarray) -> np.ndarray:
    """Whether each trial shows an outcome, with a miss taken to be like the last answered trial."""
    timeline = design.timeline
    known = pd.Series(is_shown, dtype=float).where(timeline.action >= 0)
    filled = known.groupby(timeline.episode).ffill().groupby(timeline.episode).bfill()
    return filled.fillna(0).to_numpy(bool)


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


def sample_timed(
    timing: Timing, log_probabilities: Tensor, n_options: int, uniforms: Tensor
) -> tuple[Tensor, Tensor, dict[str, Tensor]]:
    """As `sample`, with -1 for a miss; and the columns that `with_times` turns into ``rt``."""
    action, numbers = timing.draw(uniforms)
    is_valid = sample(log_probabilities, n_options, uniforms[0])[1] >= 0
    columns = {f"{_FOR_THE_TIME}{k}": number for k, number in enumerate(numbers)}
    return action, pt.switch(is_valid, action, _INVALID), columns


def with_times(timing: Timing | None, columns: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """A run's columns, with ``rt`` in the place of those from `sample_timed`."""
    if timing is None:
        return columns
    is_answered, rt = columns["action"] >= 0, np.full(len(columns["action"]), np.nan)
    numbers = [x[is_answered] for name, x in columns.items() if name.startswith(_FOR_THE_TIME)]
    rt[is_answered] = timing.times(*numbers) if is_answered.any() else []
    if not np.isfinite(rt[is_answered]).all():
        raise InputError("Reaction times are undefined at these extreme parameters. Change them.")
    return {k: x for k, x in columns.items() if not k.startswith(_FOR_THE_TIME)} | {"rt": rt}


def checked(model: Model, options: np.ndarray) -> np.ndarray:
    """Sampled options as whole numbers, unless they came from something other than a policy."""
    if (options == _INVALID).any():
        raise not_a_policy(model.name, "do not sum to 1, or are undefined at extreme parameters")
    return options.astype(np.int64)
