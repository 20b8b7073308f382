"""From a file to a grid of cells whose first row is the header."""

import io
import re
from glob import glob
from os import PathLike
from pathlib import Path
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile

import charset_normalizer
import pandas as pd

from bayescat.data.cells import name_key
from bayescat.data.labels import listed, natural_sort
from bayescat.data.reading.headers import MAX_TITLE_ROWS, Expected, find_header
from bayescat.errors import InputError

SEPARATORS = ",;\t|"
ENCODINGS = ["utf_8", "utf_32", "utf_16", "cp1252"]
END_OF_FILE = "END OF FILE"  # Gorilla's last row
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


def read_workbook(path: Path, expected: Expected) -> pd.DataFrame:
    """The one sheet whose header best matches `expected`, indexed by row number.

    A sheet with a foreign name holds another of the study's tables, and is the last choice.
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
    headers = {name: find_header(sheet.to_numpy(), expected) for name, sheet in sheets.items()}
    headers = {
        name: (found, row)
        for name, (found, row) in headers.items()
        if found
        and expected.foreign.isdisjoint(name_key(str(cell)) for cell in sheets[name].iloc[row])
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


def read_delimited(path: Path, expected: Expected) -> tuple[pd.DataFrame, str, bool]:
    """A text file's cells by row number, its usual decimal mark, and if its header is one short."""
    # A table is not prose, so how it looks says nothing: the first encoding that fits is taken.
    fitting = charset_normalizer.from_bytes(
        _content(path), threshold=1e9, cp_isolation=ENCODINGS, preemptive_behaviour=False
    )
    text = str(min(fitting, key=lambda match: ENCODINGS.index(match.encoding), default="\0"))
    if "\0" in text:
        raise InputError(f"{path} is not text in an encoding that can be read. {SAVE_AGAIN}")
    lines = re.split(r"\r\n|\r|\n", text, maxsplit=MAX_TITLE_ROWS)
    separator, start = _find_layout(lines[:MAX_TITLE_ROWS], expected)
    if separator == " ":
        lines = _with_single_spaces(text, start, path)
    width = len(_cells(lines[start], separator))
    widths = [len(_cells(x, separator)) for x in lines[start:MAX_TITLE_ROWS] if x != lines[start]]
    last = text[max(text.rfind("\n"), text.rfind("\r")) + 1 :]
    is_cut = 1 < len(_cells(last, separator)) < width and not last.startswith(END_OF_FILE)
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
    is_short = {n for n in widths if n > 1} == {width + 1}
    return grid.set_axis(grid.index + start + 1), "," if separator == ";" else ".", is_short


def _find_layout(lines: list[str], expected: Expected) -> tuple[str, int]:
    """The separator, and the header's position. Spaces are the last choice."""

    def merit(separator: str) -> tuple[int, int, int]:
        found, start = find_header((line.split(separator) for line in lines), expected)
        return found, lines[start].count(separator), start

    separator = max(SEPARATORS, key=lambda separator: merit(separator)[:2])
    (found, n_separators, start), by_spaces = merit(separator), merit(" ")
    if (by_spaces[0] > max(found, 1) or not n_separators) and by_spaces[1]:
        below = [line for line in lines[by_spaces[2] + 1 :] if line.strip()]
        # A title can hold as many names as the header, but not a row's worth of separators.
        is_delimited = (
            n_separators and found and all(x.count(separator) >= n_separators for x in below[-3:])
        )
        if below and not is_delimited and all(" " in line.strip() for line in below[-3:]):
            return " ", by_spaces[2]
    return separator, start


def _cells(line: str, separator: str) -> list[str]:
    """A line's cells, roughly: enough to count them."""
    unquoted = re.sub(r'"[^"]*"', "x", line)
    return unquoted.split() if separator == " " else unquoted.split(separator)


def _with_single_spaces(text: str, start: int, path: Path) -> list[str]:
    """The lines of a table that spaces separate, in which an empty cell would shift the rest."""
    lines = [line.strip() for line in re.split(r"\r\n|\r|\n", text)]
    widths = pd.Series([len(_cells(line, " ")) for line in lines[start:]])
    usual = max(widths.iloc[0], widths[widths > 0].mode().iloc[0])
    is_odd = (widths > 0) & (widths != usual) & (pd.Series(lines[start:]) != lines[start])
    if is_odd.any():
        raise InputError(
            f"{path}, row {start + is_odd.argmax() + 1}: spaces are this file's separator, and "
            f"this row does not have {usual} cells. Write NA in each empty cell and quote any text "
            f"that has spaces, or else use commas."
        )
    return lines


def _content(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(
            f"{path} could not be opened ({error.strerror}). Give the path of a file, or a list "
            "of them."
        ) from error
