"""The options that each trial offered, and their features."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from bayescat.data.cells import as_covariate
from bayescat.data.labels import listed
from bayescat.data.reading.actions import keys_in, labels_of
from bayescat.data.reading.table import Table
from bayescat.errors import InputError

_MOST_CANDIDATES, _MOST_OFFERED = 8, 4


def check_offered(table: Table, pressed: pd.Series, offers: pd.DataFrame, misses: list) -> None:
    """Raise at the first action that its row's options do not include."""
    is_wrong = pressed.notna() & ~offers.eq(pressed, axis=0).any(axis=1)
    if is_wrong.any():
        row = int(is_wrong.argmax())
        key = pressed.iloc[row]
        is_an_option = offers.eq(key).any(axis=None)
        if_a_code = "" if is_an_option else f", or pass missing={[*misses, key]} if it marks a miss"
        table.refuse(
            is_wrong,
            f"action {{key}} was not on offer ({listed(offers.iloc[row].dropna())}). The action "
            f"must be the chosen option's label: correct it{if_a_code}.",
            key=pressed,
        )


def ask_about_options(table: Table, pressed: pd.Series, keys: list[str]) -> None:
    """Raise where the action is always one of a few cells in its row, which leave others out."""
    sample = table.keep(pressed.notna() & (pressed.notna().cumsum() <= 2000))
    chosen = pressed.dropna().iloc[: len(sample)].reset_index(drop=True)
    first = sample.cells.drop(columns=list(table.names)).head(20).astype(str)
    candidates = {}
    for name in first.columns[first.isin([*keys, *(f"{key}.0" for key in keys)]).any()][:100]:
        cells = keys_in(sample, name, keys, [])
        if (cells == chosen).any() and 1 < cells.nunique() <= 2 * len(keys):
            candidates[name] = cells
    for size in range(2, min(len(keys), _MOST_OFFERED + 1)):
        for names in combinations(list(candidates)[:_MOST_CANDIDATES], size):
            offers = pd.DataFrame({name: candidates[name] for name in names})
            is_alike = (offers[a].eq(offers[b]).any() for a, b in combinations(names, 2))
            if offers.eq(chosen, axis=0).any(axis=1).all() and not any(is_alike):
                raise InputError(
                    f"{table.name}: the action is always one of the cells {listed(names)}, so the "
                    f"others seem not to have been on offer. Pass options={list(names)} if so, or "
                    "options=[] if every action was."
                )


def read_option_features(table: Table, actions: Sequence[Any]) -> pd.DataFrame:
    """A row for each action in turn, and a column for each dimension."""
    keys = keys_in(table, "option", [*map(str, actions)], [])
    table.refuse(keys.isna() | keys.duplicated(), "option is empty, or listed twice. Correct it.")
    rows = pd.Index(keys).get_indexer(list(labels_of([*map(str, actions)])))
    if (rows < 0).any():
        absent = np.array(actions, object)[rows < 0]
        raise InputError(f"{table.name} has no row for the option {listed(absent)}. Add one.")
    names = [name for name in table.cells if name != "option"]
    for name in names:
        table.ids(name)
    if not names:
        raise InputError(f"{table.name} has only an option column. Add one for each dimension.")
    columns = {name: as_covariate(table.cells[name], table.decimal) for name in names}
    return pd.DataFrame(columns).iloc[rows].set_axis(pd.Index(actions, name="option"))
