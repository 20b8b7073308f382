"""What a cell says, as text or as a number."""

import re
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

NOT_AVAILABLE = ("NA", "NaN", "nan", "NAN", "N/A", "n/a", "#N/A", "<NA>")
NO_NUMBER = (*NOT_AVAILABLE, "null", "NULL", ".")  # EyeLink, SPSS and Stata write a full stop
ERROR_CODES = (99, 999, 9999, 99999)
NUMBER = r"[+-]?([0-9]+[.,]?[0-9]*|[.,][0-9]+)([eE][+-]?[0-9]+)?"
THOUSANDS = r"[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}"
GROUPED = r"[+-]?[1-9][0-9]{0,2}((,[0-9]{3})+[.]|([. \xa0][0-9]{3})+,)[0-9]+"


def name_key(name: str) -> str:
    """What ``Set Size``, ``setSize`` and ``set_size`` have in common."""
    return re.sub(r"[\W_]+", "", name).casefold()


def as_text(cells: pd.Series) -> pd.Series:
    """Cells as typed, less surrounding spaces; NaN where empty. The number 1.0 is ``1``."""
    codes, text = _distinct_text(cells)
    return _spread(text, codes, cells.index)


def _spread(text: pd.Series, codes: np.ndarray, index: pd.Index) -> pd.Series:
    return pd.Series(text.array.take(codes, allow_fill=True), index)


def _distinct_text(cells: pd.Series) -> tuple[np.ndarray, pd.Series]:
    """Each cell's position (-1 if empty) among the distinct texts. Most columns hold only a few."""
    if cells.dtype.name != "category" and pd.api.types.infer_dtype(cells) == "string":
        codes, found = pd.array(cells, dtype="str").factorize()
    else:
        if cells.dtype == object:  # lists cannot be hashed, and True would pass for 1
            cells = cells.map(_spell, na_action="ignore")
        codes, values = pd.factorize(cells)
        found = [_spell(cell) for cell in values]
    text = pa.array(found, pa.large_string())
    # macOS and Windows store an accent differently, and ids must match across their files.
    text = pc.utf8_trim_whitespace(pc.utf8_normalize(text, "NFC"))
    return codes, pd.Series(pc.if_else(pc.equal(text, ""), None, text), dtype="str")


def as_labels(values: Any) -> list[str]:
    """An option that lists labels, or gives just one, as the text that cells are compared to."""
    values = list(values) if pd.api.types.is_list_like(values) else [values]
    return as_text(pd.Series(values, dtype=object)).dropna().tolist()


def as_numbers(cells: pd.Series, decimal: str = ".") -> tuple[np.ndarray, np.ndarray]:
    """The cells as floats, NaN where empty, and which of them hold something else.

    A decimal point and a decimal comma are both read. ``1,250`` could also be over a thousand, so
    the mark that is not the file's usual `decimal` counts only if another cell settles that.
    """
    if cells.dtype.kind in "biuf":
        values = cells.to_numpy(float, na_value=np.nan, copy=True)
        return np.where(np.isinf(values), np.nan, values), np.isinf(values)
    codes, text = _distinct_text(cells)
    values, unread = _numbers(text, decimal)
    return np.append(values, np.nan)[codes], np.append(unread, False)[codes]


def _numbers(text: pd.Series, decimal: str) -> tuple[np.ndarray, np.ndarray]:
    text = _ungrouped(text.str.replace("\N{MINUS SIGN}", "-"))
    is_number = text.str.fullmatch(NUMBER).to_numpy(bool, copy=True)
    unusual = is_number & text.str.contains("," if decimal == "." else ".", regex=False)
    if unusual.any() and _could_be_thousands(text[is_number], text[unusual], decimal):
        is_number &= ~unusual.to_numpy()
    digits = pa.array(text.where(is_number).str.replace(",", "."))
    values = np.array(pc.cast(digits, pa.float64()))
    unread = ~np.isfinite(values) & (text.notna() & ~text.isin(NO_NUMBER)).to_numpy()
    values[unread] = np.nan
    return values, unread


def as_covariate(cells: pd.Series, decimal: str) -> pd.Series:
    """A column that we only keep: numbers if it is wholly numbers, and otherwise text."""
    if cells.dtype.kind in "biuf" or cells.dtype.name == "category":
        return cells
    codes, text = _distinct_text(cells)
    # PsychoPy writes these in place of a missed trial's reaction time.
    values, unread = _numbers(text.mask(text.isin(["None", "[]"])), decimal)
    # Long ids and timestamps would lose their last digits as floats.
    rounded = (np.abs(values) >= 2**53).any() and text.str.fullmatch(r"[0-9]+").any()
    if unread.any() or rounded or (np.isnan(values).all() and text.notna().any()):
        return _spread(text, codes, cells.index)
    values = np.append(values, np.nan)[codes]
    whole = (values % 1 == 0).all() and (np.abs(values) < 2**53).all()
    return pd.Series(values.astype(np.int64) if whole else values, cells.index)


def error_codes(numbers: np.ndarray) -> np.ndarray:
    """Values like -999 that have no other number near them in size."""
    values = np.unique(numbers)
    is_code = np.isin(np.abs(values), ERROR_CODES)
    largest_other = np.abs(values[~is_code]).max(initial=0)
    is_lone_negative = (values < 0) & (values[~is_code] > 0).all() & (~is_code).any()
    return values[is_code & ((np.abs(values) > 2 * largest_other) | is_lone_negative)]


def _spell(cell: Any) -> str:
    is_whole = isinstance(cell, float | np.floating) and float(cell).is_integer()
    return str(int(cell) if is_whole else cell)


def _ungrouped(text: pd.Series) -> pd.Series:
    """Without thousands marks, where they cannot be decimal marks: 1,250.5 and 1.250,5."""
    grouped = text.str.fullmatch(GROUPED)
    if not grouped.any():
        return text
    return text.mask(grouped, text[grouped].str.replace(r"[^0-9+-](?=.*[.,])", "", regex=True))


def _could_be_thousands(numbers: pd.Series, unusual: pd.Series, decimal: str) -> bool:
    grouped = unusual.str.fullmatch(THOUSANDS)
    return grouped.all() or (grouped.any() and numbers.str.contains(decimal, regex=False).any())
