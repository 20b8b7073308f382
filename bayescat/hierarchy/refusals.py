"""Formulas that could be fitted, but would exhaust the memory or take a slip for an effect."""

from collections.abc import Iterable, Mapping
from math import prod

import numpy as np
import pandas as pd

from bayescat.data import Trials
from bayescat.data.cells import NO_NUMBER, error_codes
from bayescat.data.labels import listed
from bayescat.data.spellings import refuse_lookalikes
from bayescat.errors import InputError
from bayescat.hierarchy.predictors import MOST_LEVELS, Factor, Predictor
from bayescat.modelling.formulas import Columns


def refuse_large_terms(terms: Iterable[Columns], predictors: Mapping[str, Predictor]) -> None:
    """Hold an interaction's combinations of levels to the limit on one factor's levels."""
    for term in terms:
        size = prod(len(p.levels) for p in map(predictors.get, term) if isinstance(p, Factor))
        if size > MOST_LEVELS:
            raise InputError(
                f"The interaction {':'.join(term)} has {size:,} combinations of levels; the limit "
                f"is {MOST_LEVELS}. Merge some levels, or add the factors with + and not *."
            )


def refuse_doubtful_values(
    table: pd.DataFrame, predictor: Predictor, stated_kind: str | None, data: Trials
) -> None:
    """Ask about levels that differ only in spelling, and values that may mean "unknown"."""
    name, column = predictor.name, table[predictor.name]
    spellings = data.settled.get("spellings", {})
    if not isinstance(predictor, Factor):
        numbers = pd.to_numeric(column).to_numpy(float, na_value=np.nan)
        is_code = np.isin(numbers, error_codes(numbers[~np.isnan(numbers)])) & (stated_kind is None)
        if_real = f"write scale({name})"
    elif spellings.get(name) != "keep":
        refuse_lookalikes(predictor.levels, name, data.source, spellings)
        is_code = column.isin(NO_NUMBER).to_numpy()
        if_real = f"pass spellings={spellings | {name: 'keep'}} to read_trials"
    else:
        return
    if is_code.any():
        raise InputError(
            f"The column {name!r} holds {listed(column[is_code].unique())} for subject "
            f"{listed(table['subject'][is_code].unique())}. If that marks an unknown value, fill "
            f"it in or leave them out with data.exclude(subjects=[...]). If it is real, {if_real}."
        )
