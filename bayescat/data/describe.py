"""Telling users what their trials hold."""

from collections.abc import Collection
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bayescat.data.cells import as_numbers
from bayescat.data.episodes import block_codes, reset_columns
from bayescat.data.labels import counted, listed, quoted

if TYPE_CHECKING:
    from bayescat.data.trials import Trials

TRIAL_COLUMNS = (
    *("subject", "session", "block", "trial", "stimulus", "action", "reward"),
    *("correct_action", "set_size", "scored", "gaze_valid"),
)
MAX_COLUMNS_SHOWN = 20


def in_usual_order(frame: pd.DataFrame) -> pd.DataFrame:
    """Our columns first, and then the user's."""
    ours = [name for name in TRIAL_COLUMNS if name in frame]
    return frame[[*ours, *frame.columns.difference(ours, sort=False)]]


def summarize(trials: Trials) -> pd.DataFrame:
    """A row for each subject. Gaps count as missed trials, and accuracy is over answered ones."""
    timeline = trials.timeline
    answered = timeline.action >= 0
    judged = answered & (timeline.correct_action >= 0)
    correct = np.where(judged, timeline.action == timeline.correct_action, np.nan)
    columns = {"missed": ~answered, "scored": timeline.scored, "reward": timeline.reward}
    by_subject = pd.DataFrame({**columns, "correct": correct}).groupby(timeline.subject)
    table = by_subject.agg(
        trials=("missed", "size"),
        missed=("missed", "sum"),
        missed_share=("missed", "mean"),
        scored=("scored", "sum"),
        mean_reward=("reward", "mean"),
        accuracy=("correct", "mean"),
    )
    if not judged.any():
        del table["accuracy"]
        if np.isin(timeline.reward[~np.isnan(timeline.reward)], [0, 1]).all():
            table["reward_rate"] = table["mean_reward"]
    table.insert(0, "blocks", pd.Series(_blocks(trials)).groupby(timeline.subject).nunique())
    return table.set_axis(pd.Index(trials.subjects, name="subject"))


def describe(trials: Trials, columns: Collection[str] | None = None) -> str:
    """What `bayescat check` prints. Of the user's own columns, it shows `columns`, or all."""
    frame, timeline, summary = trials.frame, trials.timeline, trials.summary()
    answered = timeline.action >= 0
    presses = np.bincount(timeline.action[answered], minlength=len(trials.actions))
    facts = {
        "Subjects": f"{len(trials.subjects):,} ({listed(trials.subjects)})",
        "Sessions": listed(sorted(frame["session"].unique())) if "session" in frame else "",
        "Blocks": f"{_span(summary['blocks'])} a subject; "
        f"trials in each: {_span(np.bincount(_blocks(trials)))}",
        "Learning": f"starts afresh with each {' and '.join(reset_columns(frame, trials.reset))}: "
        f"{counted(len(timeline.starts) - 1, 'episode')}",
        "Trials": f"{len(timeline):,}: {timeline.scored.sum():,} scored, "
        f"{(answered & ~timeline.scored).sum():,} unscored, {(~answered).sum():,} missed "
        f"({(timeline.row < 0).sum():,} of them gaps in the numbering)",
        "Actions": ", ".join(
            f"{quoted(action)} ({counted(n, 'time')})"
            for action, n in zip(trials.actions, presses, strict=True)
        ),
        "On offer": f"{_span(trials.offered.sum(axis=1))} a trial, in {listed(trials.options)}"
        if trials.options
        else "",
        "Feedback": "the correct action was shown" * (trials.feedback == "corrective"),
        "Rewards": f"{_values(frame['reward'].dropna())}; "
        f"{counted((answered & np.isnan(timeline.reward)).sum(), 'answer')} without feedback",
        "Stimuli": f"{frame['stimulus'].nunique():,}; set size {_span(timeline.set_size)}"
        if "stimulus" in frame
        else "no ids, so every trial shows the same one",
    }
    if trials.features:
        facts["Features"] = "; ".join(
            f"{level}: {len(names):,} ({listed(names, 4)})"
            for level, names in trials.features.names.items()
        )
    if trials.fixations is not None:
        lost = counted((~frame["gaze_valid"]).sum(), "trial")
        facts["Fixations"] = f"{len(timeline.looks):,}; gaze lost on {lost}"
    lines = [trials.source, *(f"  {name:<10} {fact}" for name, fact in facts.items() if fact)]
    used = {
        *TRIAL_COLUMNS,
        *trials.options,
        *(trials.features.all_names if trials.features else ()),
    }
    others = [name for name in frame if name not in used and (columns is None or name in columns)]
    shown = [f"{quoted(name)}: {_column(frame, name)}" for name in others[:MAX_COLUMNS_SHOWN]]
    if len(others) > MAX_COLUMNS_SHOWN:
        shown.append(f"and {len(others) - MAX_COLUMNS_SHOWN:,} more")
    excluded = [
        f"{row.reason}, {row.group}: {counted(row.trials, 'trial')} of "
        f"{counted(row.subjects, 'subject')}"
        for row in trials.exclusions.itertuples()
    ]
    sections = {
        "Other columns": shown,
        "Excluded": excluded,
        "Notes": list(trials.notes),
        "Cite": [trials.citation] if trials.citation else [],
    }
    for title, items in sections.items():
        if items:
            lines += [title, *(f"  {item}" for item in items)]
    return "\n".join(lines)


def _blocks(trials: Trials) -> np.ndarray:
    return block_codes(trials.frame)[trials.timeline.nearest_row]


def _span(values: np.ndarray | pd.Series) -> str:
    low, high = values.min(), values.max()
    return f"{low:,g}" if low == high else f"{low:,g} to {high:,g}"


def _column(frame: pd.DataFrame, name: str) -> str:
    """With the size of each group, where the column sorts subjects into a few, or who lacks it."""
    n_values, people = frame[name].nunique(), frame["subject"].nunique()
    if 1 < n_values <= min(6, people / 2) and not frame[name].hasnans:
        sizes = frame["subject"].groupby(frame[name].to_numpy(), sort=False).nunique()
        if sizes.sum() == people:
            return ", ".join(f"{quoted(x)} ({counted(n, 'subject')})" for x, n in sizes.items())
    is_lacking = frame[name].isna().groupby(frame["subject"].to_numpy()).all()
    who = f"; none for subject {listed(is_lacking.index[is_lacking], 4)}"
    return _values(frame[name]) + who * bool(0 < is_lacking.sum() < people)


def _values(column: pd.Series) -> str:
    empty = f", {column.isna().sum():,} empty" if column.hasnans else ""
    column = column.dropna()
    if column.empty:
        return "none"
    if column.dtype.kind in "iuf":
        return f"{counted(column.nunique(), 'number')}, {_span(column)}{empty}"
    labels = column.astype(str).drop_duplicates().sort_values()
    is_word = np.isnan(as_numbers(labels)[0])
    if 0 < is_word.mean() < 0.5:
        return f"text, since it has {listed(labels[is_word], 3)} among its numbers{empty}"
    return f"{counted(len(labels), 'label')} ({listed(labels, 6)}){empty}"
