"""A reaction time as one more response of a trial: what a trial needs to score and draw it."""

from typing import Protocol

import numpy as np

from bayescat.data import Trials
from bayescat.data.episodes import block_columns
from bayescat.data.labels import counted, quoted
from bayescat.engine import Tensor
from bayescat.errors import InputError

# Parts of the likelihood: an action with its time, and the two parts that this may split into.
RESPONSE, SPLIT = "response", ("choice", "rt")

LONGEST_MEDIAN = 30.0  # seconds


class Timing(Protocol):
    """The distribution of one trial's action and time.

    Attributes
    ----------
    log_choice
        For each action, its log-probability given an answer; None without a closed form.
    n_uniforms
        How many uniform numbers `draw` takes.
    """

    log_choice: Tensor | None
    n_uniforms: int

    def log_likelihood(self, action: Tensor, is_answered: Tensor, time: Tensor) -> Tensor:
        """The log-density of an answer at `time`, or else the log-probability of none by then."""

    def draw(self, uniforms: Tensor) -> tuple[Tensor, list[Tensor]]:
        """An action or -1 for a miss, and the numbers from which `times` works out its time."""

    def times(self, *numbers: np.ndarray) -> np.ndarray:
        """The times of many answers. No learning depends on them, so they can wait for a run."""


def joined(parts: tuple[str, ...]) -> tuple[str, ...]:
    """The parts under one name, whether or not a model can split its response."""
    return (RESPONSE,) if set(parts) == set(SPLIT) else parts


def scored_times(data: Trials, deadlines: np.ndarray) -> np.ndarray:
    """Along the timeline: each scored answer's time, each scored miss's deadline, and else NaN."""
    frame, timeline = data.frame, data.timeline
    if not (timeline.action >= 0).any():
        return np.full(len(timeline), np.nan)
    if "rt" not in frame or frame["rt"].dtype.kind not in "iuf":
        raise InputError(
            f"This model scores reaction times, and {data.source} has no column 'rt' of numbers. "
            "Name yours with columns={'rt': ...}."
        )
    rt, is_scored = frame["rt"].to_numpy(float)[timeline.row], timeline.scored
    if (is_timed := is_scored & np.isfinite(rt)).any() and np.median(rt[is_timed]) > LONGEST_MEDIAN:
        raise InputError(
            f"The median rt is {np.median(rt[is_timed]):g}, so the times are probably in "
            "milliseconds. They must be in seconds: divide the column by 1000."
        )
    leave_out = "Correct it, or give the trial scored = 0."
    refuse_trials(data, is_scored & ~np.isfinite(rt), f"has an answer but no rt. {leave_out}")
    refuse_trials(data, is_scored & (rt < 0), f"has a negative rt. {leave_out}")
    refuse_trials(data, is_scored & (rt > deadlines), f"has an rt past its deadline. {leave_out}")

    counts = (frame["scored"].astype(bool) & frame["subject"].isin(data.included)).to_numpy()
    is_missed = (timeline.action < 0) & np.isfinite(deadlines) & counts[timeline.nearest_row]
    if "stimulus" in frame:
        is_blank = is_missed & frame["stimulus"].isna().to_numpy()[timeline.nearest_row]
        refuse_trials(data, is_blank, f"was missed, and its chance needs the stimulus. {leave_out}")
    return np.where(is_scored, rt, np.where(is_missed, deadlines, np.nan))


def refuse_trials(data: Trials, is_wrong: np.ndarray, complaint: str) -> None:
    """Raise if any trial of the timeline is wrong, and name the first."""
    if is_wrong.any():
        row = data.frame.iloc[data.timeline.nearest_row[is_wrong.argmax()]]
        where = ", ".join(f"{k} {quoted(row[k])}" for k in [*block_columns(data.frame), "trial"])
        raise InputError(
            f"{data.source}, {where} {complaint} This holds for {counted(is_wrong.sum(), 'trial')}."
        )
