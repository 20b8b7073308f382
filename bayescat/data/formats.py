"""From a file to a grid of cells whose first row is the header."""

import io
import re
from collections.abc import Iterable, Sequence
from glob import glob
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile

import charset_normalizer
import pandas as pd

from bayescat.data.cells import name_key
from bayescat.data.labels import listed, natural_sort
from bayescat.errors import InputError

SEPARATORS = ",;\t|"
ENCODINGS = ["utf_8", "utf_32", "utf_16", "cp1252"]
MAX_TITLE_ROWS = 100
SAVE_AGAIN = "Save it as CSV UTF-8, xlsx or Parquet."
# The apostrophe that keeps a spreadsheet from running a cell such as +, in files that we wrote.
_GUARD = r"'(?='*\s*[=+@-](?![\d.]+$))"


def files_named(name: str | PathLike[str]) -> list[Path]:
    """The file, or those that match a pattern, which Python and Windows's shells do not expand."""
    path = Path(name).expanduser()
    if path.is_dir() and path.suffix.lower() not in (".parquet", ".pq"):
        raise InputError(f"{path} is a folder. Name its files, as in {str(path / '*.csv')!r}.")
    matches = [] if path.exists() else natural_sort(glob(str(path)))
    return [*map(Path, matches)] or [path]


def read_parquet(path: Path) -> pd.DataFrame:
    """A Parquet file, with its index."""
    content = io.BytesIO(_content(path))
    try:
        return pd.read_parquet(content)
    except (ValueError, OSError) as error:
        raise InputError(f"{path} is not a whole Parquet file. {SAVE_AGAIN}") from error


def read_workbook(path: Path, expected: set[str], foreign: set[str]) -> pd.DataFrame:
    """The one sheet whose header best matches `expected`, indexed by row number.

    A sheet with a `foreign` name holds another of the study's tables, and is the last choice.
    """
    content = io.BytesIO(_content(path))
    try:
        sheets = pd.read_excel(
            content, sheet_name=None, header=None, dtype=object, na_filter=False, engine="openpyxl"
        )
    except (BadZipFile, ParseError, KeyError, ValueError, OSError) as error:
        raise InputError(
            f"{path} is not an xlsx workbook, or is damaged or has a password. {SAVE_AGAIN}"
        ) from error
    headers = {name: _find_header(sheet.to_numpy(), expected) for name, sheet in sheets.items()}
    headers = {
        name: (found, row)
        for name, (found, row) in headers.items()
        if found and foreign.isdisjoint(name_key(str(cell)) for cell in sheets[name].iloc[row])
    } or headers
    best = max(found for found, _ in headers.values())
    names = [name for name, (found, _) in headers.items() if found == best]
    if best and len(names) > 1:
        raise InputError(
            f"{path}: the sheets {listed(names)} could each be the table. Put it on one sheet, "
            "or save each sheet as a file and pass those that you want."
        )
    sheet = sheets[names[0]]
    return sheet.set_axis(sheet.index + 1).iloc[headers[names[0]][1] :]


def read_delimited(path: Path, expected: set[str]) -> tuple[pd.DataFrame, str]:
    """The cells of a text file, indexed by row number, and its usual decimal mark."""
    # A table is not prose, so how it looks says nothing: the first encoding that fits is taken.
    fitting = charset_normalizer.from_bytes(
        _content(path), threshold=1e9, cp_isolation=ENCODINGS, preemptive_behaviour=False
    )
    text = str(min(fitting, key=lambda match: ENCODINGS.index(match.encoding), default="\0"))
    if "\0" in text:
        raise InputError(f"{path} is not text in an encoding that can be read. {SAVE_AGAIN}")
    lines = re.split(r"\r\n|\r|\n", text, maxsplit=MAX_TITLE_ROWS)
    headers = {
        separator: _find_header((line.split(separator) for line in lines), expected)
        for separator in SEPARATORS
    }
    separator = max(headers, key=lambda s: (headers[s][0], lines[headers[s][1]].count(s)))
    start = headers[separator][1]
    last = text[max(text.rfind("\n"), text.rfind("\r")) + 1 :]
    is_cut = separator in last and last.count(separator) < lines[start].count(separator)
    # A spare column takes the separator that some programs put after each row but the header.
    lines[: start + 1] = [*["title"] * start, lines[start] + separator]
    try:
        grid = pd.read_csv(
            io.BytesIO("\n".join(lines).encode()),
            sep=separator,
            header=None,
            skiprows=start,
            dtype=object,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
            low_memory=False,
        )
    except pd.errors.ParserError as error:
        raise InputError(
            f"{path} has a row with more cells than its header, or a quote that is never closed "
            f"({str(error).strip()}). Correct that row."
        ) from error
    if is_cut and '"' not in last:
        raise InputError(
            f"{path}, row {start + len(grid)}: the file ends in the middle of this row. "
            "Copy the file again, or delete the row."
        )
    if re.search(_GUARD, text):
        grid = grid.replace(f"^{_GUARD}", "", regex=True)
    return grid.set_axis(grid.index + start + 1), "," if separator == ";" else "."


def _content(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(
            f"{path} could not be opened ({error.strerror}). Give the path of a file, or a list "
            "of them."
        ) from error


def _find_header(rows: Iterable[Sequence[Any]], expected: set[str]) -> tuple[int, int]:
    """How many `expected` names the likeliest header holds, and its position."""
    best = (0, 0, 0)
    for position, row in enumerate(islice(rows, MAX_TITLE_ROWS)):
        # Names are short and start with a letter, which spares looking at most cells.
        words = [cell for cell in row if isinstance(cell, str) and cell.strip(" \"'")[:1].isalpha()]
        found = len(expected.intersection(name_key(word) for word in words if len(word) < 200))
        best = max(best, (found, len(words), -position))
    return best[0], -best[2]
