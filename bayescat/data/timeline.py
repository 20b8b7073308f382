"""The trials as arrays in time order, which is how models read them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayescat.data.episodes import Reset, block_codes, block_columns, episode_codes
from bayescat.data.features import Features
from bayescat.data.labels import distinct, encode


@dataclass(frozen=True, eq=False)
class Timeline:
    """Every trial, sorted by subject, session, block and trial. Gaps are missed trials.

    Attributes
    ----------
    row, nearest_row
        Position in the frame. For a gap, -1 and the previous row of its block.
    starts
        Episode ``e`` is ``starts[e]:starts[e + 1]``.
    subject, stimulus, action, correct_action
        Positions in the subjects, stimuli and actions; -1 for a missed or unknown action.
    reward
        NaN where there was none.
    set_size
        The number of stimuli that are being learned.
    scored
        True where the trial was answered and counts in the likelihood.
    gaze_valid
        True where the trial's looks are known, even if there were none.
    look_starts, looks
        Trial ``t`` looked at the features ``looks[look_starts[t]:look_starts[t + 1]]``.
    """

    row: np.ndarray
    nearest_row: np.ndarray
    starts: np.ndarray
    subject: np.ndarray
    stimulus: np.ndarray
    action: np.ndarray
    reward: np.ndarray
    correct_action: np.ndarray
    set_size: np.ndarray
    scored: np.ndarray
    gaze_valid: np.ndarray
    look_starts: np.ndarray
    looks: np.ndarray

    def __len__(self) -> int:
        return len(self.row)

    @property
    def episode(self) -> np.ndarray:
        """Each trial's episode, numbered from 0."""
        return np.repeat(np.arange(len(self.starts) - 1), np.diff(self.starts))

    @property
    def place(self) -> np.ndarray:
        """Each row of the frame's position in the timeline."""
        place = np.empty(self.row.max() + 1, np.int64)
        place[self.row[self.row >= 0]] = np.flatnonzero(self.row >= 0)
        return place


def rows_of(events: pd.DataFrame, frame: pd.DataFrame, keys: list[str]) -> np.ndarray:
    """The position in `frame`, whose keys are unique, of each row of `events`, or -1."""
    trials = pd.MultiIndex.from_frame(frame[keys])
    return trials.get_indexer(pd.MultiIndex.from_frame(events[keys]))


def build_timeline(
    frame: pd.DataFrame,
    actions: tuple[Any, ...],
    features: Features | None,
    fixations: pd.DataFrame | None,
    reset: Reset,
) -> Timeline:
    """Lay out the fields of a `Trials`."""
    block, trial = block_codes(frame, reset), frame["trial"].to_numpy()
    order = np.lexsort((trial, block))
    opens_block = np.diff(block[order], prepend=-1) > 0
    opens_episode = np.diff(episode_codes(frame, reset)[order], prepend=-1) > 0
    place = np.cumsum(np.where(opens_block, 1, np.diff(trial[order], prepend=0))) - 1
    row = np.full(place[-1] + 1, -1)
    row[place] = order
    nearest_row = np.repeat(order, np.diff(place, append=len(row)))

    def spread(values: Any, in_gaps: Any) -> np.ndarray:
        return np.where(row >= 0, np.asarray(values)[row], in_gaps)

    action = spread(encode(frame["action"], actions), -1)
    correct_action = np.full(len(row), -1)
    if "correct_action" in frame:
        correct_action = spread(encode(frame["correct_action"], actions), -1)
    gaze_valid = np.zeros(len(row), bool)
    looks = places_looked = np.zeros(0, np.int64)
    if fixations is not None and features is not None:
        gaze_valid = spread(frame["gaze_valid"].to_numpy(bool), False)
        rows = rows_of(fixations, frame, [*block_columns(frame), "trial"])
        places_looked = place[np.argsort(order)][rows]
        in_order = np.lexsort((fixations["order"].to_numpy(), places_looked))
        in_order = in_order[(gaze_valid[places_looked] & (rows >= 0))[in_order]]
        looks = encode(fixations["feature"], features.all_names)[in_order]
        places_looked = places_looked[in_order]
    return Timeline(
        row=row,
        nearest_row=nearest_row,
        starts=np.append(place[opens_episode], len(row)),
        subject=encode(frame["subject"], distinct(frame["subject"]))[nearest_row],
        stimulus=_stimulus_codes(frame, features, nearest_row, block[nearest_row]),
        action=action,
        reward=np.where(action >= 0, frame["reward"].to_numpy(float)[row], np.nan),
        correct_action=correct_action,
        set_size=frame["set_size"].to_numpy(np.int64)[nearest_row],
        scored=frame["scored"].to_numpy(bool)[row] & (action >= 0),
        gaze_valid=gaze_valid,
        look_starts=np.searchsorted(places_looked, np.arange(len(row) + 1)),
        looks=looks,
    )


def _stimulus_codes(
    frame: pd.DataFrame, features: Features | None, rows: np.ndarray, block: np.ndarray
) -> np.ndarray:
    if "stimulus" not in frame:
        return np.zeros(len(rows), np.int64)
    stimuli = features.stimuli if features else distinct(frame["stimulus"])
    codes = encode(frame["stimulus"], stimuli)[rows]
    if codes.min() >= 0:
        return codes
    known = pd.Series(codes).where(codes >= 0)
    return known.groupby(block).ffill().groupby(block).bfill().fillna(0).to_numpy(np.int64)
