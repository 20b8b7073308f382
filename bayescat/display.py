"""Tables of results, which print with all their columns."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import wraps

import pandas as pd

_MOST_COLUMNS = 40


class Results(pd.DataFrame):
    """A DataFrame that wraps where pandas would hide its middle columns, such as the intervals."""

    @property
    def _constructor(self) -> type[Results]:
        return Results

    def __repr__(self) -> str:
        with _wide():
            return super().__repr__()

    def _repr_html_(self) -> str | None:
        with _wide():
            return super()._repr_html_()


def _wide() -> AbstractContextManager:
    limit = pd.get_option("display.max_columns")
    wider = None if limit is None else max(limit, _MOST_COLUMNS)
    return pd.option_context("display.max_columns", wider)


def shown_whole[**P](function: Callable[P, pd.DataFrame]) -> Callable[P, pd.DataFrame]:
    """Makes a function's table one of `Results`."""

    @wraps(function)
    def wrapped(*arguments: P.args, **options: P.kwargs) -> pd.DataFrame:
        table = function(*arguments, **options)
        return Results(table).__finalize__(table)  # which keeps its attrs

    return wrapped
