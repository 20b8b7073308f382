"""Labels that differ only in how they were typed: ``Control`` and ``control``, or 1.0 and 1."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import pandas as pd

from bayescat.data.labels import listed
from bayescat.data.reading.table import Table
from bayescat.errors import InputError

type Spellings = Mapping[str, str]  # by column, "merge" or "keep"


def plainly_spelled(labels: pd.Series) -> pd.Series:
    """In lower case, and with a whole number's ``.0`` left off."""
    return labels.str.lower().str.replace(r"^([0-9]+)[.]0$", r"\1", regex=True)


def refuse_lookalikes(
    labels: Iterable[str], column: str, source: str, spellings: Spellings
) -> None:
    """Ask whether such labels are one or several, unless `spellings` has said."""
    distinct = pd.Series(list(labels), dtype="str")
    plain = plainly_spelled(distinct)
    if spellings.get(column) != "keep" and plain.duplicated().any():
        alike = distinct[plain == plain[plain.duplicated()].iloc[0]]
        merge, keep = ({**spellings, column: choice} for choice in ("merge", "keep"))
        raise InputError(
            f"{source}: in the column {column!r}, {listed(sorted(alike))} differ only in case or "
            f"spelling. Pass spellings={merge} to read_trials if they are one, or "
            f"spellings={keep} if they differ."
        )


def with_merged_spellings(table: Table, spellings: Spellings) -> Table:
    """The table with one spelling for each label, in those of its columns that are to merge."""
    names = filter(None, (table.find(name) for name, how in spellings.items() if how == "merge"))
    merged = {name: plainly_spelled(table.text(name)) for name in names}
    return replace(table, cells=table.cells.assign(**merged)) if merged else table
