"""Where learning starts afresh: as the user says, or by default unless the trials contradict it."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.special import bdtrc

from bayescat.data.episodes import Reset, block_codes, block_columns, follows_the_file
from bayescat.data.labels import as_list, quoted
from bayescat.data.reading.table import Table
from bayescat.data.trials import Trials
from bayescat.errors import InputError, unknown_name

_MANY_RETURNS, _SAME_ANSWERS = 20, 0.95
_FAR_ABOVE_CHANCE, _BY_LUCK = 0.15, 1e-6


def read_reset(table: Table, frame: pd.DataFrame, reset: Sequence[str] | None) -> Reset:
    """The named columns as the frame calls them, checked to put every trial in one episode."""
    if reset is None:
        return None
    names = tuple(name if name in frame else table.ours(name) for name in as_list(reset))
    for name in names:
        if name not in frame:
            raise unknown_name("reset names no column of the trials:", name, frame)
        table.refuse(frame[name].isna(), f"{name} is empty, but reset needs it. Fill it in.")
    if unordered := [x for x in block_columns(frame) if follows_the_file(frame, x, names)]:
        block = pd.Series(block_codes(frame, names))
        is_first = block != block.groupby(frame["subject"]).shift()
        table.refuse(
            is_first & block.where(is_first).duplicated(),
            f"this {unordered[-1]} comes back after another, so their order is not known. Number "
            f"the column {quoted(unordered[-1])}, or sort the rows by time.",
        )
    return names


def ask_about_reset(trials: Trials) -> None:
    """Raise where people seem to carry what they learned into their next block."""
    timeline = trials.timeline
    row = timeline.nearest_row
    known = pd.DataFrame(
        {
            "subject": timeline.subject,
            "session": trials.frame.get("session", pd.Series("", trials.frame.index)).array[row],
            "episode": timeline.episode,
            "stimulus": timeline.stimulus,
            "answer": timeline.correct_action,
            "is_correct": timeline.action == timeline.correct_action,
            "chance": 1 / trials.offered.sum(axis=1),
        }
    )[(timeline.correct_action >= 0) & (timeline.action >= 0)]
    in_sessions = [["session"]] * ("session" in trials.frame)
    for reset in [*in_sessions, []]:
        run = known.groupby(["subject", *reset]).ngroup()
        cause = _carried_over(known.assign(run=run), "stimulus" in trials.frame, timeline.starts)
        if cause:
            default = [name for name in block_columns(trials.frame) if name != "subject"]
            raise InputError(
                f"{trials.source}: {cause}, so learning does not seem to start afresh in each. "
                f"Pass reset={reset} if it carries on through each {[*reset, 'subject'][0]}'s "
                f"trials, or reset={default} if it does start afresh."
            )


def _carried_over(known: pd.DataFrame, has_stimuli: bool, starts: np.ndarray) -> str:
    """The evidence, if any, that the later blocks of a run go on from the earlier ones."""
    firsts = known.drop_duplicates(["episode", "stimulus"])
    earlier = firsts.groupby(["run", "stimulus"])["answer"].shift().dropna()
    same = (firsts["answer"][earlier.index] == earlier).mean()
    if has_stimuli and len(earlier) >= _MANY_RETURNS and same >= _SAME_ANSWERS:
        return f"stimuli come back in later blocks with the same correct action ({same:.0%})"
    is_later = known["episode"] > known.groupby("run")["episode"].transform("min")
    opening = known[is_later & known.index.isin(starts)]
    accuracy, chance = opening["is_correct"].mean(), opening["chance"].mean()
    is_far_above = accuracy > chance + _FAR_ABOVE_CHANCE
    if is_far_above and bdtrc(opening["is_correct"].sum() - 1, len(opening), chance) < _BY_LUCK:
        return f"accuracy is {accuracy:.2f} on later blocks' first trials, against {chance:.2f}"
    return ""
