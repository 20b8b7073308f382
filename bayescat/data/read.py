"""Reading trials. Input is checked here, once, and trusted from then on."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayescat.data.actions import unmatched_misses
from bayescat.data.cells import NO_NUMBER, as_covariate, name_key
from bayescat.data.describe import TRIAL_COLUMNS, in_usual_order
from bayescat.data.gaze import Gaze, gaze_validity
from bayescat.data.joins import check_everyone_looked, join_fixations, join_subjects
from bayescat.data.labels import counted, listed, quoted, without_folder
from bayescat.data.numbering import read_positions
from bayescat.data.read_features import read_features
from bayescat.data.responses import read_responses, settled_attrs
from bayescat.data.rewards import numbers_or_words
from bayescat.data.screens import chosen_rows, other_screens, practice_rows
from bayescat.data.table import Columns, Source, Table, read_table
from bayescat.data.timeline import block_codes
from bayescat.data.trials import Trials
from bayescat.errors import InputError

NEEDED = ("subject", "action", "reward")
OPTIONAL = (*(name for name in TRIAL_COLUMNS if name not in NEEDED), "rt")
MAPPABLE = (*NEEDED, *OPTIONAL, "order", "feature")


def read_trials(
    source: Source,
    *,
    columns: Columns | None = None,
    features: Any = None,
    fixations: Source | Gaze | None = None,
    subjects: Source | None = None,
    actions: Sequence[Any] | None = None,
    missing: Sequence[Any] | None = None,
    gaps: str | None = None,
    reward_range: tuple[float, float] | None = None,
    high_above: float | None = None,
    scale_features: bool = True,
    only: Mapping[str, Any] | None = None,
) -> Trials:
    """Read a study's trials. Whatever could mean two things is an error that says how to settle it.

    Parameters
    ----------
    source
        A DataFrame; or the path of a CSV, xlsx or Parquet file, a pattern such as ``"raw/*.csv"``,
        or a list of those. It needs the columns ``subject``, ``action`` and ``reward``, and may
        have ``session``, ``block``, ``trial``, ``stimulus``, ``correct_action``, ``set_size``,
        ``scored`` and ``gaze_valid``. Other columns are kept.
    columns
        The table's name for any of ours, as in ``{"action": "key"}``. A list gives the names
        in several tables, ``"file"`` stands for each file's name, and None sets a column aside.
    features
        A list of the trials' columns, or a table with a ``stimulus`` column, or a dict of those
        by level.
    fixations
        A table of ``subject``, ``session`` and ``block`` where used, ``trial``, ``order`` and
        ``feature``; or the result of `fixations_from_areas`.
    subjects
        A table of covariates by ``subject``, and by ``session`` where used.
    actions
        The valid actions; by default, those in ``action`` and ``correct_action``.
    missing
        The codes in ``action`` that mark a missed trial, as an empty cell does.
    gaps
        By default a gap in the trial numbers is a missed trial, unless the numbers share a step or
        gaps outnumber trials. ``"ignore"`` closes gaps up, and ``"missed"`` accepts any.
    reward_range
        The rewards that become 0 and 1; by default, the lowest and highest on answered trials.
    high_above
        Rewards above this become 1, and the rest 0.
    scale_features
        False takes the features as already centred and scaled.
    only
        Read just the rows with these values, as in ``{"phase": "learning"}``.

    Examples
    --------
    >>> table = pd.DataFrame({"subject": "a", "action": [1, 2, None], "reward": [-1, 1, 0]})
    >>> read_trials(table).frame["reward"].tolist()
    [0.0, 1.0, nan]
    """
    columns = dict(columns or {})
    _check_options(columns, gaps)
    table = read_table(source, "trials", NEEDED, OPTIONAL, columns, strict=True)
    if not len(table):
        raise InputError(f"{table.name} has no rows. Check that it is the right table.")
    notes, columns = list(table.notes), table.names | columns
    table, gaps = _trial_rows(table, only, gaps, notes)
    doubts = [unmatched_misses(table, missing), "" if only else practice_rows(table)]
    notes += doubts
    try:
        frame, labels = read_responses(table, actions, missing, reward_range, high_above, notes)
        frame = pd.concat([_ids(table, frame["action"].notna(), notes), frame], axis=1)
        block = block_codes(frame)
        number, frame["trial"], note = read_positions(table, block, gaps)
    except InputError as error:  # either doubt may be its cause
        raise InputError(" ".join([str(error), *filter(None, doubts)])) from None
    notes.append(note)
    frame["scored"] = _flags(table, "scored", frame["action"].notna().to_numpy())
    if fixations is not None or "gaze_valid" in table:
        frame["gaze_valid"] = _flags(table, "gaze_valid", frame["action"].notna().to_numpy())
    if features is not None:
        features, frame, note = read_features(table, frame, features, columns, scale_features)
        notes.append(note)
    if "stimulus" not in frame:
        hint = _hint(table, "stimulus", "^stim|image|picture|^cue|^item", "there were several")
        notes.append(f"There is no stimulus column, so the task is taken for a bandit.{hint}")
    frame["set_size"] = _set_sizes(table, frame, block)
    frame = _with_other_columns(table, frame)
    if subjects is not None:
        covariates = read_table(subjects, "subjects", ["subject"], ["session"], columns)
        frame, note = join_subjects(covariates, table, frame)
        notes.append(note)
    knows_validity = "gaze_valid" in table or isinstance(fixations, Gaze)
    if isinstance(fixations, Gaze):
        valid, note = gaze_validity(fixations, frame.assign(trial=number), table.name)
        frame["gaze_valid"] &= valid
        fixations, columns = fixations.fixations, {}
        notes.append(note)
    if fixations is not None:
        needed, optional = ["subject", "trial", "feature"], ["session", "block", "order"]
        looks = read_table(fixations, "fixations", needed, optional, columns)
        fixations = join_fixations(looks, table, frame, number, features)
        if not knows_validity:
            check_everyone_looked(fixations, frame, looks.name)
    frame = frame.set_axis(table.index)
    is_settled = actions is not None or reward_range is not None or "bayescat" in table.cells.attrs
    frame.attrs = settled_attrs(labels) if is_settled else {}
    return Trials(frame, labels, features, fixations, table.name, tuple(filter(None, notes)))


def _check_options(columns: Columns, gaps: str | None) -> None:
    if unknown := [name for name in columns if name not in MAPPABLE]:
        swap = " Swap the two sides." * any(columns[name] in MAPPABLE for name in unknown)
        raise InputError(
            f"columns maps our names to the file's, as in {{'action': 'key'}}, and "
            f"{listed(unknown)} is not one of ours: {listed(MAPPABLE, 20)}.{swap}"
        )
    if gaps not in (None, "ignore", "missed"):
        raise InputError(f"gaps={gaps!r} is not known. Pass 'ignore' or 'missed', or leave it out.")


def _trial_rows(
    table: Table, only: Mapping[str, Any] | None, gaps: str | None, notes: list[str]
) -> tuple[Table, str | None]:
    keep = chosen_rows(table, only) if only else ~other_screens(table)
    if not keep.any():
        raise InputError(f"{table.name}: no row matches all of only={only!r}. Ask for less.")
    if not keep.all():
        why = f"not matching only={only!r}" if only else "as instructions or other screens"
        first = without_folder(table.where(int(np.argmin(keep))))
        notes.append(f"Left out {counted((~keep).sum(), 'row')} {why}, the first at {first}.")
        numbers = table.text("trial")[~keep]
        if not only and (numbers.notna() & ~numbers.isin(NO_NUMBER)).any():
            gaps = gaps or "ignore"  # the numbers count screens, so their gaps are not trials
    return table.keep(keep), gaps


def _ids(table: Table, answered: pd.Series, notes: list[str]) -> pd.DataFrame:
    ids = {name: table.ids(name) for name in ("subject", "session", "block") if name in table}
    if "stimulus" in table:
        shown = table.text("stimulus")
        problem = "stimulus is empty on an answered trial. Fill it in."
        table.refuse(shown.isna() & answered, problem)
        # A filler in a missed trial's cell, such as R's NA, would add a stimulus to its block.
        fillers = {*NO_NUMBER, "-1", "-999"}.difference(shown[answered].unique())
        ids["stimulus"] = shown.mask(shown.isin(fillers))
    for name, column in ids.items():
        labels = pd.Series(column.dropna().unique())
        plain = labels.str.casefold().str.removesuffix(".0")
        if len(alike := sorted(labels[plain.duplicated(keep=False)])):
            notes.append(f"The {name} ids {listed(alike)} differ as typed, so are distinct.")
    if "block" not in table:
        run = "session" if "session" in table else "subject"
        hint = _hint(table, "block", "block|run$", "it starts afresh")
        notes.append(f"There is no block column, so learning runs on through each {run}.{hint}")
    return pd.DataFrame({"block": "1", **ids})


def _hint(table: Table, role: str, pattern: str, case: str) -> str:
    """How to use the first column whose name suggests this role."""
    likely = [name for name in table.cells if re.search(pattern, name_key(name))]
    return f" If {case}, pass columns={{{role!r}: {quoted(likely[0])}}}." if likely else ""


def _flags(table: Table, column: str, answered: np.ndarray) -> np.ndarray:
    if column not in table:
        return np.ones(len(table), bool)
    values = numbers_or_words(table, column, np.ones(len(table), bool))
    wrong = ~np.isin(values, [0, 1]) & (answered | ~np.isnan(values))
    table.refuse(wrong, f"{column} is {{cell}}. Write 1 or 0.", cell=table.cells[column])
    return values == 1


def _set_sizes(table: Table, frame: pd.DataFrame, block: np.ndarray) -> np.ndarray:
    if "set_size" not in table:
        if "stimulus" not in frame:
            return np.ones(len(frame), np.int64)
        return frame["stimulus"].groupby(block).transform("nunique").clip(lower=1).to_numpy()
    sizes = pd.Series(table.numbers("set_size", required=False))
    in_block = sizes.groupby(block).transform("max").fillna(1)
    sizes = sizes.mask(sizes.isna() & frame["action"].isna(), in_block)
    table.refuse(
        ~sizes.between(1, 2**31) | (sizes % 1 != 0),
        "set_size is {cell}. Write the number of stimuli in the block.",
        cell=table.cells["set_size"],
    )
    return sizes.to_numpy(np.int64)


def _with_other_columns(table: Table, frame: pd.DataFrame) -> pd.DataFrame:
    others = table.cells.columns.difference(frame.columns, sort=False)
    kept = {name: as_covariate(table.cells[name], table.decimal) for name in others}
    return in_usual_order(pd.concat([frame, pd.DataFrame(kept, index=frame.index)], axis=1))
