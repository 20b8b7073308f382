"""Features from columns of the trial table, or from tables of their own."""

from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from bayescat.data.cells import NO_NUMBER, as_labels, as_numbers, as_text
from bayescat.data.episodes import block_codes
from bayescat.data.features import Features
from bayescat.data.labels import distinct, encode, listed, natural_sort, quoted
from bayescat.data.reading.table import Table
from bayescat.errors import InputError

type Categories = dict[str, tuple[str, ...]]


def read_features(
    table: Table, frame: pd.DataFrame, given: Any, read: Callable[..., Table], scale: bool
) -> tuple[Features, pd.DataFrame, str]:
    """The features, the frame with their ids and any feature columns, and a note."""
    by_level = dict(given) if isinstance(given, Mapping) else {"features": given}
    if not by_level:
        raise InputError("features is empty. Give a table or a list of columns for each level.")
    inline = {
        level: [table.column(name, "to use as a feature") for name in as_labels(source)]
        for level, source in by_level.items()
        if _lists_columns(source)
    }
    if len(inline) < len(by_level) and "stimulus" not in frame:
        raise InputError(
            f"{table.name} has no stimulus column to look features up by. Name it with "
            "columns={'stimulus': ...}, or give features as a list of the trials' own columns."
        )
    keys = frame.get("stimulus")
    categories: Categories = {}
    note = ""
    if inline:
        used = list(dict.fromkeys(name for names in inline.values() for name in names))
        values = _values(table, used, categories, may_be_blank=frame["action"].isna().to_numpy())
        frame, note = _identify(table, frame, values, keep_ids=len(inline) < len(by_level))
        numeric = pd.DataFrame(values, columns=used).drop(
            columns=[*categories, *frame], errors="ignore"
        )
        frame = pd.concat([frame, numeric], axis=1)
    stimuli = distinct(frame["stimulus"])
    if inline:
        shown = np.flatnonzero(~np.isnan(values[:, 0]))
        rows = shown[np.unique(encode(frame["stimulus"], stimuli)[shown], return_index=True)[1]]
    levels, names = {}, {}
    for level, source in by_level.items():
        if level in inline:
            found = values[rows][:, pd.Index(used).get_indexer(inline[level])], inline[level]
        else:
            lookup = read(source, f"features[{level!r}]", ["stimulus"], [])
            found = _look_up(lookup, stimuli, table, keys, categories)
        levels[str(level)], names[str(level)] = np.ascontiguousarray(found[0]), tuple(found[1])
    return Features(stimuli, levels, names, scale, categories=categories), frame, note


def _lists_columns(source: Any) -> bool:
    if isinstance(source, pd.DataFrame | str | PathLike):
        return False
    if not isinstance(source, Sequence | pd.Index | np.ndarray) or np.ndim(source) != 1:
        raise InputError(
            "features must be a list of the trials' columns, a table (DataFrame or path) with a "
            "stimulus column, or a dict of those by level."
        )
    if not len(source):
        raise InputError("A list of feature columns is empty. Name some, or leave it out.")
    return True


def _look_up(
    lookup: Table, stimuli: tuple[str, ...], trials: Table, keys: pd.Series, categories: Categories
) -> tuple[np.ndarray, list[str]]:
    ids = lookup.ids("stimulus")
    lookup.refuse(ids.duplicated(), "stimulus {id} is listed twice. Keep one row for it.", id=ids)
    if absent := natural_sort(set(stimuli).difference(ids)):
        raise InputError(
            f"{trials.where(int(np.argmax(keys == absent[0])))}: stimulus {listed(absent)} is not "
            f"in {lookup.name}, which has {listed(ids, 4) or 'no rows'}. Add a row for it, or "
            "spell the ids alike in both tables."
        )
    names = [name for name in lookup.cells if name != "stimulus"]
    if not names:
        raise InputError(f"{lookup.name} has only a stimulus column. Add one for each feature.")
    if row_numbers := [name for name in names if name.startswith("Unnamed: ")]:
        raise InputError(
            f"{lookup.name}: column {quoted(row_numbers[0])} looks like saved row numbers, not a "
            "feature. Remove it, or give it a name."
        )
    shown = lookup.keep(ids.isin(stimuli))
    values = _values(shown, names, categories, may_be_blank=np.zeros(len(shown), bool))
    return values[pd.Index(shown.text("stimulus")).get_indexer(stimuli)], names


def _values(
    table: Table, names: list[str], categories: Categories, may_be_blank: np.ndarray
) -> np.ndarray:
    """The columns as one array of floats. Columns of words are coded, and put in `categories`."""
    cells = table.cells[names]
    shape = cells.shape
    is_numeric = all(dtype.kind in "biuf" for dtype in set(cells.dtypes))
    flat = cells.to_numpy(float, na_value=np.nan) if is_numeric else cells.to_numpy(object)
    # One long column, because 25,000 short ones would each pay pandas' overhead.
    column = pd.Series(flat.ravel(), dtype=flat.dtype)
    values, unread = (array.reshape(shape) for array in as_numbers(column, table.decimal))
    for position in np.flatnonzero(unread.any(axis=0) & np.isnan(values).all(axis=0)):
        text = as_text(cells.iloc[:, position])
        text = text.mask(text.isin(NO_NUMBER))
        if set(text.dropna().str.lower().unique()) <= {"true", "false"}:
            values[:, position] = text.str.lower().map({"true": 1, "false": 0})
        else:
            categories[names[position]] = distinct(text)
            values[:, position] = np.where(text.isna(), np.nan, encode(text, distinct(text)))
        unread[:, position] = False
    blank = np.isnan(values)
    wrong = unread | (blank & ~(may_be_blank & blank.all(axis=1))[:, None])
    if wrong.any():
        row, position = np.unravel_index(wrong.argmax(), shape)
        stimulus = table.text("stimulus").iloc[row]
        of = "" if pd.isna(stimulus) else f" of stimulus {quoted(stimulus)}"
        held = quoted(flat[row, position]) if unread[row, position] else "empty"
        raise InputError(
            f"{table.where(int(row))}: feature {quoted(names[position])}{of} is {held}. "
            "Give it a plain number, like 1250 or 0.5."
        )
    return values + 0.0  # so that -0.0 and 0.0 are one value


def _identify(
    table: Table, frame: pd.DataFrame, values: np.ndarray, keep_ids: bool
) -> tuple[pd.DataFrame, str]:
    """Give the frame a stimulus column in which one id always means one row of features."""
    shown = ~np.isnan(values[:, 0])
    # Big-endian bytes sort as positive numbers do, and compare faster than rows of floats.
    packed = np.ascontiguousarray(values[shown], ">f8").view(f"V{8 * values.shape[1]}").ravel()
    pattern = pd.Series(np.nan, frame.index)
    pattern[shown] = pd.factorize(packed.astype(object), sort=True)[0] + 1
    by_features = as_text(pattern)
    if "stimulus" not in frame:
        return frame.assign(stimulus=by_features), ""
    ids = frame["stimulus"]
    table.refuse(shown & ids.isna(), "stimulus is empty beside its features. Fill it in.")
    usual = pattern.groupby(ids).transform("first")
    if (pattern == usual)[shown].all():
        return frame.assign(stimulus=ids.where(usual.notna())), ""
    if not keep_ids:
        usual = pattern.groupby([block_codes(frame), ids]).transform("first")
    table.refuse(
        shown & (pattern != usual),
        "stimulus {id} has other feature values here than in an earlier row. Correct them, or "
        "pass columns={'stimulus': None} to tell stimuli apart by their features alone.",
        id=ids,
    )
    note = (
        "A stimulus id has different features in different blocks, so stimuli are told apart by "
        "their features. The file's ids are in stimulus_in_file."
    )
    return frame.assign(stimulus=by_features, stimulus_in_file=ids), note
