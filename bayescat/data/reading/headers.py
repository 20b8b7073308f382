"""Finds a table's header, and checks that its names stand over the right cells."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayescat.data.cells import as_numbers, as_text, name_key
from bayescat.data.labels import listed
from bayescat.errors import InputError

MAX_TITLE_ROWS = 100

_ROWS_LOOKED_AT, _MOST_LISTED = 1000, 30
_LIKELY_WORDS = {
    "subject": "subj|partic|person|^id$|^[pv]p|pid",
    "action": "key|resp|choice|chosen|answer|button|action",
    "reward": "corr|acc|reward|feedback|outcome|points|win|gain|payoff|score",
}


@dataclass(frozen=True)
class Expected:
    """Names that a header may hold, as `name_key` spells them.

    Attributes
    ----------
    names
        All that this table's columns may have.
    repeating
        Those of columns in which values recur, as a subject's id does among trials.
    foreign
        Those that mark another of the study's tables.
    """

    names: set[str]
    repeating: set[str]
    foreign: set[str]


def find_header(rows: Iterable[Sequence[Any]], expected: Expected) -> tuple[int, int]:
    """How many expected names the likeliest header holds, and its position."""
    best = (0, 0, 0)
    for position, row in enumerate(islice(rows, MAX_TITLE_ROWS)):
        # Names are short and start with a letter, which spares looking at most cells.
        words = [cell for cell in row if isinstance(cell, str) and cell.strip(" \"'")[:1].isalpha()]
        found = len(expected.names.intersection(name_key(x) for x in words if len(x) < 200))
        best = max(best, (found, len(words), -position))
    return best[0], -best[2]


def require_names(header: pd.Series, body: np.ndarray, expected: Expected, path: Path) -> None:
    """Raise if the first row holds data: numbers, or labels that come again below."""
    names = header.dropna()
    is_known = names.map(lambda name: name_key(name) in expected.names).to_numpy(bool)
    is_data = ~np.isnan(as_numbers(names)[0])
    for k in np.flatnonzero(is_known) if (is_known & ~is_data).any() else range(len(names)):
        below = as_text(pd.Series(body[:_ROWS_LOOKED_AT, names.index[k]], dtype=object))
        is_data[k] |= (below == names.iloc[k]).any()
        if is_known[k] and not is_data[k]:
            return
    if 2 * is_data.sum() >= len(names) > 1:
        raise InputError(
            f"{path} has no header: its first row ({listed(names, 4)}) holds data. Add a first "
            "row that names the columns, such as subject,action,reward."
        )


def has_row_names(
    header: pd.Series, body: np.ndarray, is_short: bool, expected: Expected, path: Path
) -> bool:
    """Whether each row starts with a name of its own that the header lacks, as R writes them.

    `is_short` says that every row has one cell more than the header. That is also so where rows
    end with a spare separator, so the columns' contents have to tell which it is.
    """
    end = header.last_valid_index() + 1
    if end == len(header) or pd.isna(header.iloc[0]) or not len(body):
        return False
    first, last = (as_text(pd.Series(body[:, k], dtype=object)) for k in (0, end))
    overflows = last.notna().any()
    if not (is_short or overflows) or first.hasnans or not _could_name_rows(first):
        return False
    must_repeat = (
        name_key(header.iloc[0]) in expected.repeating and len(body) > 1 and first.is_unique
    )
    if overflows:
        if must_repeat or not is_short:
            return must_repeat
    elif name_key(header.iloc[end - 1]) in expected.names and not (must_repeat and len(body) > 2):
        return False  # that column would be empty
    elif must_repeat or not first.str.isdecimal().all():
        return must_repeat
    raise InputError(
        f"{path}: each row has one cell more than the header. If the first is a row's name, as R "
        "writes it, put a separator before the header's first name. If not, put one after its "
        "last, with a name for any cells there."
    )


def _could_name_rows(cells: pd.Series) -> bool:
    """Whether they all differ, or count up from 1 again and again, as in tables that R appended."""
    numbers = as_numbers(cells)[0]
    is_counting = (numbers == 1) | (np.diff(numbers, prepend=np.nan) == 1)
    return cells.is_unique or bool(is_counting.all() and (numbers > 1).any())


def listed_columns(cells: pd.DataFrame, roles: Iterable[str]) -> str:
    """The columns for a message. If not all fit, filled ones that suggest these roles are first."""
    pattern = "|".join(_LIKELY_WORDS.get(role, name_key(role)) for role in roles)
    likely = [name for name in cells if re.search(pattern, name_key(name))][:100]
    likely = [name for name in likely if as_text(cells[name]).notna().any()]
    first = likely if len(cells.columns) > _MOST_LISTED else []
    return listed([*first, *cells.columns.difference(first, sort=False)], _MOST_LISTED)
