"""Matching the tables of subjects and of fixations to the trials."""

import numpy as np
import pandas as pd

from bayescat.data.cells import as_covariate, name_key
from bayescat.data.episodes import block_columns
from bayescat.data.features import Features
from bayescat.data.labels import listed, natural_sort, quoted, without_folder
from bayescat.data.reading.table import Table
from bayescat.data.timeline import rows_of
from bayescat.errors import InputError

# A subject with this many trials and no look at all was not tracked, or is spelled differently.
MIN_TRIALS_TO_EXPECT_GAZE = 20
_LOST_ZEROS = (
    "Ids are matched as text, so 007 is not 7. Excel drops the zeros unless the column's format is "
    "Text, and pandas unless it reads with dtype=str. Spell the ids alike in both tables."
)


def join_subjects(subjects: Table, trials: Table, frame: pd.DataFrame) -> tuple[pd.DataFrame, str]:
    """The frame with each subject's covariates, and a note on subjects without trials."""
    keys = [key for key in ("subject", "session") if key in subjects and key in frame]
    ids = pd.DataFrame({key: subjects.ids(key) for key in keys})
    subjects.refuse(
        ids.duplicated(),
        f"subject {{id}} is listed twice. Keep one row for each {' and '.join(keys)}.",
        id=ids["subject"],
    )
    rows = rows_of(frame, ids, keys)
    unused = _names(ids.drop(index=rows[rows >= 0]))
    if (rows < 0).any():
        absent = _names(frame.loc[rows < 0, keys])
        lost_zeros = {name.lstrip("0") for name in absent} & {name.lstrip("0") for name in unused}
        raise InputError(
            f"{trials.where(int(np.argmax(rows < 0)))}: {' / '.join(keys)} {listed(absent)} is not "
            f"in {subjects.name}"
            + (f", where {listed(unused)} has no trials. " if unused else ". ")
            + (_LOST_ZEROS if lost_zeros else "Add a row for it, or spell the ids alike in both.")
        )
    added = {}
    for name in subjects.cells.columns.difference([*keys, "session"], sort=False):
        column = as_covariate(subjects.cells[name], subjects.decimal).iloc[rows]
        column = column.reset_index(drop=True)
        if name not in frame:
            added[name] = column
        else:
            differs = (frame[name].astype(object) != column.astype(object)) & frame[name].notna()
            trials.refuse(
                differs,
                f"{quoted(name)} is {{here}} here but {{there}} in {subjects.name}. Correct one, "
                "or keep the column in only one table.",
                here=frame[name],
                there=column,
            )
            added[name] = frame[name].where(frame[name].notna(), column)
    note = (
        f"{without_folder(subjects.name)} also lists {listed(unused)}, with no trials."
        if unused
        else ""
    )
    return frame.assign(**added), note


def join_fixations(
    looks: Table, trials: Table, frame: pd.DataFrame, number: np.ndarray, features: Features | None
) -> pd.DataFrame:
    """The tidy fixations in time order. `number` holds the trials' numbers in their own file."""
    if features is None:
        raise InputError(
            "Fixations are looks at features, so pass those too, as in features=['f1', 'f2']."
        )
    rows = match_trials(looks, frame.assign(trial=number), trials.name)
    order = look_order(looks, rows)
    keys = [*block_columns(frame), "trial"]
    table = frame[keys].iloc[rows].reset_index(drop=True)
    table = table.assign(order=order, feature=_feature_names(looks, features))
    return table.sort_values([*keys, "order"], ignore_index=True)


def check_everyone_looked(fixations: pd.DataFrame, frame: pd.DataFrame, name: str) -> None:
    """Refuse to take a subject who is absent from the fixations for one who never looked."""
    counts = frame["subject"].value_counts().drop(fixations["subject"].unique())
    if untracked := natural_sort(counts.index[counts >= MIN_TRIALS_TO_EXPECT_GAZE]):
        raise InputError(
            f"{name} has no fixation of subject {listed(untracked)}. Add them, or give the trials "
            "a gaze_valid column: 0 where the eyes were not tracked, and 1 where they were."
        )


def match_trials(looks: Table, trials: pd.DataFrame, name: str) -> np.ndarray:
    """Each look's row in `trials`, by the columns that both tables have."""
    keys = [key for key in block_columns(trials) if key in looks]
    named = pd.DataFrame({key: looks.ids(key) for key in keys}).assign(trial=looks.numbers("trial"))
    keys.append("trial")
    if trials.duplicated(keys).any():
        lacking = [key for key in block_columns(trials) if key not in keys]
        raise InputError(
            f"{looks.name} has no {' or '.join(lacking)} column, and trial numbers repeat without "
            f"it. Add the column, as in {name}."
        )
    rows = rows_of(named, trials, keys)
    if (rows < 0).any():
        row = int(np.argmax(rows < 0))
        which = ", ".join(f"{key} {quoted(looks.text(key).iloc[row])}" for key in keys)
        looks.refuse(
            rows < 0,
            f"{which} is not in {name}. Add the trial, with an empty action if it was missed, or "
            "remove its fixations.",
        )
    return rows


def look_order(looks: Table, rows: np.ndarray) -> np.ndarray:
    """Each look's place in its trial, from 1; by row order where the table gives none."""
    order = pd.Series(looks.numbers("order") if "order" in looks else np.arange(len(looks)))
    looks.refuse(
        pd.DataFrame({"row": rows, "order": order}).duplicated(),
        "this trial already has a fixation of the same order. Remove the row if it is a duplicate.",
    )
    return order.groupby(rows).rank().to_numpy(np.int64)


def _feature_names(looks: Table, features: Features) -> pd.Series:
    text, names = looks.ids("feature"), pd.Series(features.all_names)
    exact = {name: name for name in names.drop_duplicates(keep=False)}
    alike = names.map(name_key).drop_duplicates(keep=False)
    by_key = {key: names[i] for i, key in alike.items()}
    found = text.map({name: exact.get(name, by_key.get(name_key(name))) for name in text.unique()})
    looks.refuse(
        found.isna(),
        f"feature {{name}} is not exactly one of {listed(names)}. Correct it, or remove the row if "
        "the look was at no feature.",
        name=text,
    )
    return found.astype("str")


def _names(ids: pd.DataFrame) -> tuple[str, ...]:
    return natural_sort(" / ".join(row) for row in ids.drop_duplicates().to_numpy())
