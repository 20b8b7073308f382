"""When each learner had learned, and their gaze around that moment (Barnes et al., 2014)."""

import numpy as np
import pandas as pd

from bayescat.data import Trials
from bayescat.data.episodes import reset_columns
from bayescat.errors import InputError, check_whole
from bayescat.models.gaze.looks import recorded_looks
from bayescat.simulation.stopping import correct_in_a_row


def criterion_points(data: Trials, in_a_row: int = 9) -> pd.Series:
    """The trial that completes the first run of correct answers, or NaN. A miss ends a run.

    Returns
    -------
    Series
        By subject, and by session and block where a subject has several.
    """
    timeline = data.timeline
    blocks = data.frame[reset_columns(data.frame, data.reset)].take(
        timeline.row[timeline.starts[:-1]]
    )
    has_several = blocks.groupby("subject").nunique().max() > 1
    blocks = blocks[["subject", *has_several.index[has_several]]]
    return blocks.assign(criterion=_points(data, in_a_row)).set_index(list(blocks))["criterion"]


def align_to_criterion(data: Trials, in_a_row: int = 9) -> pd.DataFrame:
    """The trial table, with each trial's distance from its block's criterion point.

    Returns
    -------
    DataFrame
        It gains ``correct``; ``from_criterion``, which is 0 at the point and empty for those who
        never reach it; and with gaze, the counts ``fixations`` and ``fixations[f1]`` and so on,
        which are empty where gaze was lost.
    """
    timeline, place = data.timeline, data.timeline.place
    point = (timeline.starts[:-1] + _points(data, in_a_row) - 1)[timeline.episode[place]]
    table = data.frame.assign(correct=correctness(data)[place], from_criterion=place - point)
    if data.fixations is None or data.features is None:
        return table
    counts = recorded_looks(data).counts(len(timeline), len(data.features.all_names))
    counts = np.where(timeline.gaze_valid[:, None], counts, np.nan)[place]
    names = [f"fixations[{name}]" for name in data.features.all_names]
    return table.assign(fixations=counts.sum(axis=1), **dict(zip(names, counts.T, strict=True)))


def correctness(data: Trials) -> np.ndarray:
    """Along the timeline: 1, 0, or NaN on a miss. The reward, where there is no correct action."""
    timeline = data.timeline
    if "correct_action" not in data.frame:
        if not data.frame["reward"].dropna().isin([0, 1]).all():
            raise InputError(
                f"{data.source} does not say which answers were correct. Add a correct_action "
                "column, or pass high_above=x to read_trials."
            )
        return timeline.reward
    is_judged = (timeline.action >= 0) & (timeline.correct_action >= 0)
    return np.where(is_judged, timeline.action == timeline.correct_action, np.nan)


def _points(data: Trials, in_a_row: int) -> np.ndarray:
    check_whole("in_a_row", in_a_row)
    blocks = np.split(correctness(data) == 1, data.timeline.starts[1:-1])
    return np.array([end_of_first_run(block, in_a_row) for block in blocks])


def end_of_first_run(holds: np.ndarray, length: int) -> float:
    """The position, from 1, at which something has first held this many times in a row; or NaN."""
    ends = np.flatnonzero(correct_in_a_row(holds, np.array([0, len(holds)])) == length)
    return float(ends[0] + 1) if len(ends) else np.nan
