"""A user's table, with our names for its columns and a way to point at any row."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayescat.data.cells import as_numbers, as_text, name_key
from bayescat.data.labels import as_list, counted, listed, quoted, without_folder
from bayescat.data.reading import formats
from bayescat.data.reading.headers import Expected, has_row_names, listed_columns, require_names
from bayescat.errors import InputError

type Source = pd.DataFrame | str | PathLike[str] | Sequence[str | PathLike[str]]
type Columns = Mapping[str, str | Sequence[str] | None]

# hBayesDM's names, and PsychoPy's and BIDS's for the subject.
ALIASES = {
    "subject": ("subjID", "participant", "participant_id", "subject_id"),
    "action": ("choice",),
    "reward": ("outcome",),
}
FILE_NAME = "file"
_SUMMARIES = ("mean", "average", "median", "total", "grandtotal", "sum", "stdev", "count")
_REPEATING = ("subject", "session", "block", "action", "reward", "correct_action", "set_size")


@dataclass(frozen=True, eq=False)
class Table:
    """Unchecked cells, indexed by position. A row came from line `lines` of `files[parts]`."""

    name: str
    cells: pd.DataFrame
    index: pd.Index
    files: tuple[str, ...]
    parts: np.ndarray
    lines: pd.Index
    decimal: str = "."
    notes: tuple[str, ...] = ()
    names: dict[str, str] = field(default_factory=dict)  # the file's, for each of ours

    def __len__(self) -> int:
        return len(self.cells)

    def __contains__(self, column: str) -> bool:
        return column in self.cells

    def where(self, row: int) -> str:
        """The file and row number as a spreadsheet shows it, or a DataFrame's index label."""
        return f"{self.files[self.parts[row]]}, row {self.lines[row]}"

    def refuse(self, wrong: Any, problem: str, **values: Any) -> None:
        """Raise at the first `wrong` row, with that row of each of `values` put into `problem`."""
        rows = np.flatnonzero(wrong)
        if len(rows):
            for name, column in values.items():
                problem = problem.replace(f"{{{name}}}", quoted(np.asarray(column)[rows[0]]))
            more = f" ({len(rows):,} rows are like this.)" if len(rows) > 1 else ""
            raise InputError(f"{self.where(rows[0])}: {problem}{more}")

    def keep(self, rows: Any) -> Table:
        """The rows where `rows` is True."""
        rows = np.asarray(rows)
        if rows.all():
            return self
        cells = self.cells[rows].reset_index(drop=True)
        index, parts, lines = self.index[rows], self.parts[rows], self.lines[rows]
        return replace(self, cells=cells, index=index, parts=parts, lines=lines)

    def text(self, column: str) -> pd.Series:
        """A column as text; all empty if the table lacks it."""
        if column not in self:
            return pd.Series(np.nan, self.cells.index, dtype="str")
        return as_text(self.cells[column])

    def ids(self, column: str) -> pd.Series:
        """A column of text that every row needs."""
        text = self.text(column)
        self.refuse(text.isna(), f"{column} is empty. Fill it in, or remove the row.")
        if column in ("session", "block"):
            # These count, and pandas writes 1 as 1.0 in any column that has an empty cell.
            codes, found = pd.factorize(text)
            return pd.Series(found.str.replace(r"^([0-9]+)[.]0$", r"\1", regex=True).take(codes))
        return text

    def numbers(self, column: str, *, required: bool = True) -> np.ndarray:
        """A column as floats."""
        values, unread = as_numbers(self.cells[column], self.decimal)
        problem = f"{column} is {{cell}}, not a plain number. Write it like 1250 or 0.5."
        self.refuse(unread, problem, cell=self.cells[column])
        if required:
            self.refuse(np.isnan(values), f"{column} is empty. Fill it in, or remove the row.")
        return values

    def find(self, name: str) -> str | None:
        """The column called `name`, failing that in any case and spacing."""
        found = [name] if name in self else self._by_key.get(name_key(name), [])
        if len(found) > 1:
            raise InputError(f"{self.name}: {listed(found)} could each be {name}. Rename one.")
        return found[0] if found else None

    def ours(self, name: str) -> str:
        """What a column that the user names is called here, which may be our name for its role."""
        roles = {name_key(theirs): role for role, theirs in self.names.items()}
        return self.find(name) or roles.get(name_key(name), name)

    def column(self, name: str, purpose: str) -> str:
        """Like `find`, for a column that the user has named."""
        if (found := self.find(name)) is None:
            raise InputError(
                f"{self.name} has no column {quoted(name)} {purpose}. "
                f"Choose from {listed_columns(self.cells, [name])}."
            )
        return found

    @cached_property
    def _by_key(self) -> dict[str, list[str]]:
        columns: dict[str, list[str]] = {}
        for name in self.cells:
            columns.setdefault(name_key(name), []).append(name)
        return columns


def read_table(
    source: Source,
    name: str,
    needed: Sequence[str],
    optional: Sequence[str],
    columns: Columns,
    *,
    strict: bool = False,
) -> Table:
    """Read a DataFrame, a file or several, giving the `needed` and `optional` columns our names.

    Unless `strict`, a table may use our name for a column that `columns` maps.
    """
    if isinstance(source, pd.DataFrame):
        return _with_our_names(_from_frame(source, name), needed, optional, columns, strict)
    paths: list[Any] = list(source) if isinstance(source, Iterable) else [source]
    paths = [source] if isinstance(source, str) else paths
    if not paths or not all(isinstance(path, str | PathLike) for path in paths):
        raise InputError(f"{name} must be a DataFrame, a path, or a list of one or more paths.")
    ours = [*needed, *optional]

    def spelled(roles: Iterable[str]) -> set[str]:
        return {name_key(x) for r in roles for x in (*as_list(columns.get(r)), *_usual_names(r))}

    other_roles = {"action", "trial"}.difference(ours)
    expected = Expected(
        names=spelled(ours),
        repeating=spelled(_REPEATING if "trial" in ours else ()),
        foreign={name_key(name) for role in other_roles for name in as_list(columns.get(role))},
    )
    tables = []
    by_file = [role for role in ours if FILE_NAME in as_list(columns.get(role))]
    for path in chain.from_iterable(map(formats.files_named, paths)):
        table = _from_file(path, expected)
        # Beside trials that are named by file, one table of all subjects has its own column.
        lacking = [r for r in by_file if strict or not any(map(table.find, _usual_names(r)))]
        if lacking and FILE_NAME not in table:
            table = replace(table, cells=table.cells.assign(file=Path(table.name).stem))
        tables.append(_with_our_names(table, needed, optional, columns, strict))
    return tables[0] if len(tables) == 1 else _stacked(tables, ours)


def _usual_names(role: str) -> tuple[str, ...]:
    return role, *ALIASES.get(role, ())


def _from_frame(frame: pd.DataFrame, name: str) -> Table:
    cells = frame.reset_index(drop=True)
    cells.columns = [str(column).strip() for column in frame.columns]
    for level in frame.index.names:
        if isinstance(level, str) and level not in cells:
            cells[level] = frame.index.get_level_values(level)
    return _checked(
        Table(name, cells, frame.index, (name,), np.zeros(len(frame), int), frame.index)
    )


def _from_file(path: Path, expected: Expected) -> Table:
    if path.suffix == ".nc":
        raise InputError(f"{path} is a saved fit. Give the table of trials that it was fitted to.")
    if path.suffix.lower() in (".parquet", ".pq"):
        return _from_frame(formats.read_parquet(path), str(path))
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        grid, decimal, is_short = formats.read_workbook(path, expected), ".", False
    else:
        grid, decimal, is_short = formats.read_delimited(path, expected)
    if not any(grid.head(1).to_numpy().flat):
        raise InputError(f"{path} is empty. Check that it is the right file.")
    header, body = grid.iloc[0].to_numpy(), grid.to_numpy()[1:]
    names = as_text(pd.Series(header, dtype=object))
    # Files that were pasted together repeat their header.
    wanted = ~_rows_equal(body, np.full(len(header), "", object)) & ~_rows_equal(body, header)
    notes = []
    if (is_footer := _footers(body, wanted)).any():
        first = f"{without_folder(str(path))}, row {grid.index[1:][is_footer][0]}"
        notes.append(f"Left out {counted(is_footer.sum(), 'row')} of closing text, from {first}.")
    wanted &= ~is_footer
    body, lines = body if wanted.all() else body[wanted], grid.index[1:][wanted]
    require_names(names, body, expected, path)
    if has_row_names(names, body, is_short, expected, path):
        names = names.shift()
    named = names.notna().to_numpy()
    cells = pd.DataFrame(body.T[named].T, columns=names[named].tolist(), dtype=object, copy=False)
    parts = np.zeros(len(cells), int)
    table = Table(str(path), cells, cells.index, (str(path),), parts, lines, decimal, tuple(notes))
    # Unnamed columns at the left are the row numbers that R and pandas write.
    for position in np.flatnonzero(~named & (np.cumsum(named) > 0)):
        stray = as_text(pd.Series(body[:, position], dtype=object))
        problem = (
            f"{{cell}} is in column {position + 1}, which has no header. Name the column, or "
            "if the row's cells have shifted, correct it."
        )
        table.refuse(stray.notna(), problem, cell=stray)
    return _checked(table)


def _footers(body: np.ndarray, is_filled: np.ndarray) -> np.ndarray:
    """The rows that hold only a remark: any END OF FILE, and a last phrase or mean or total."""
    is_footer = body[:, 0] == formats.END_OF_FILE
    for row in reversed(np.flatnonzero(is_filled & ~is_footer)):
        first, *others = body[row]
        is_phrase = " " in str(first).strip() and not (body[:row, 0] == first).any()
        is_summary = name_key(str(first)) in _SUMMARIES and not (body[:row, 0] == first).any()
        if not is_summary and (not is_phrase or any(cell != "" for cell in others)):
            break
        is_footer[row] = True
    return is_footer


def _rows_equal(body: np.ndarray, pattern: np.ndarray) -> np.ndarray:
    rows = np.flatnonzero(body[:, 0] == pattern[0])
    equal = np.zeros(len(body), bool)
    equal[rows] = (body[rows] == pattern).all(axis=1)
    return equal


def _checked(table: Table) -> Table:
    if len(twice := table.cells.columns[table.cells.columns.duplicated()]):
        raise InputError(f"{table.name} has two columns {quoted(twice[0])}. Rename or remove one.")
    return table


def _with_our_names(
    table: Table, needed: Sequence[str], optional: Sequence[str], columns: Columns, strict: bool
) -> Table:
    sources, notes = {}, list(table.notes)
    for role in (*needed, *optional):
        wanted = as_list(columns.get(role, role))
        if strict and wanted and role in columns and not any(map(table.find, wanted)):
            table.column(wanted[0], f"to use as the {role}")
        names = (*wanted, *_usual_names(role)) if wanted else ()
        if found := next(filter(None, map(table.find, names)), None):
            sources[role] = found
            if name_key(found) != name_key(role):
                notes.append(f"Column {quoted(found)} is the {role}.")
    has_amounts = all(name in sources or table.find(name) for name in ("gain", "loss"))
    if lacking := [r for r in needed if r not in sources and not (r == "reward" and has_amounts)]:
        # The name that another table has for it must stay in the list.
        known = {role: "".join(f"{x!r}, " for x in as_list(columns.get(role))) for role in lacking}
        mapping = ", ".join(f"{k!r}: [{x}...]" if x else f"{k!r}: ..." for k, x in known.items())
        per_file = " (or 'file' for each file's name)" * (strict and "subject" in lacking)
        unused = [role for role in optional if strict and role not in sources]
        raise InputError(
            f"{table.name} has no {' or '.join(lacking)} column; it has "
            f"{listed_columns(table.cells, lacking)}. "
            + "That is one column, so check its separator: a comma, semicolon, tab, bar or space. "
            * (len(table.cells.columns) == 1)
            + f"Rename yours, or name them with columns={{{mapping}}}{per_file}."
            + f" Do the same for any of these that you have: {', '.join(unused)}." * bool(unused)
        )
    displaced = {role: f"{role}_in_file" for role in (*needed, *optional)}
    others = table.cells.drop(columns=list(sources.values())).rename(columns=displaced)
    ours = table.cells[list(sources.values())].set_axis(list(sources), axis=1)
    cells = pd.concat([ours, others], axis=1)
    cells.attrs = table.cells.attrs
    return _checked(replace(table, cells=cells, notes=tuple(notes), names=sources))


def _stacked(tables: list[Table], ours: list[str]) -> Table:
    for role in ours:
        has, lacks = ([t.name for t in tables if (role in t) == want] for want in (True, False))
        if has and lacks:
            raise InputError(
                f"{lacks[0]} has no {role} column, but {has[0]} has. Give it to all files or none."
            )
    first = tables[0]
    aligned = [t.cells.rename(columns=lambda name: first.find(name) or name) for t in tables]
    cells = pd.concat([part.astype(object) for part in aligned], ignore_index=True)
    return replace(
        first,
        name=f"{first.name} and {len(tables) - 1:,} more",
        cells=cells,
        index=cells.index,
        files=tuple(table.name for table in tables),
        parts=np.repeat(np.arange(len(tables)), [len(table) for table in tables]),
        lines=first.lines.append([table.lines for table in tables[1:]]),
        notes=tuple(dict.fromkeys(note for table in tables for note in table.notes)),
    )
