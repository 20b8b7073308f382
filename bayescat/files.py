"""Writing results so that nothing is lost, and users' text stays text."""

import re
import secrets
import shutil
import signal
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import Event, current_thread, main_thread
from urllib.parse import quote

import pandas as pd

from bayescat.errors import InputError


@contextmanager
def replacing(path: str | Path) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` only once it is whole."""
    path = Path(path).expanduser()
    # Not a TemporaryDirectory, whose files on Windows stay closed to colleagues after a move.
    folder = path.parent / f".writing-{secrets.token_hex(8)}"
    try:
        folder.mkdir()
        yield folder / path.name
        (folder / path.name).replace(path)
    except OSError as error:
        raise InputError(
            f"{path} could not be written ({error.strerror or error}). Check that its folder "
            "exists, is writable and has room, and that no other program has it open."
        ) from error
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def refuse_to_replace(path: str | Path, kind: str, is_that_kind: Callable[[Path], bool]) -> None:
    """Raise if the path holds anything but an earlier result of the kind that is to be written."""
    path = Path(path).expanduser()
    if path.is_file() and path.stat().st_size and not is_that_kind(path):
        raise InputError(
            f"{path} exists and is not {kind}, so it was left as it is. Choose another name, or "
            "pass overwrite=True to replace it."
        )


@contextmanager
def holding_ctrl_c() -> Iterator[Event]:
    """Let a short step that secures a result run to its end. The event is set by any Ctrl-C."""
    pressed = Event()
    if current_thread() is not main_thread():  # only that thread gets Ctrl-C
        yield pressed
        return
    usual = signal.signal(signal.SIGINT, lambda *_: pressed.set())
    try:
        yield pressed
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler if usual is None else usual)


def prepare_folder(folder: str | Path) -> Path:
    """Create an output folder and prove that it can be written, before any long work."""
    folder = Path(folder).expanduser()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise InputError(
            f"Cannot write in {folder} ({error.strerror}). Choose another folder."
        ) from error
    return folder


def file_name(label: str) -> str:
    """A name for a file that stays inside its folder, whatever the label holds."""
    return quote(label, safe="").replace(".", "%2E")


def write_csv(table: pd.DataFrame, path: str | Path, *, index: bool = True) -> None:
    """Write a table whose text a spreadsheet will not run as a formula. Reading undoes that."""
    table = table.map(_as_text).rename(index=_as_text, columns=_as_text)
    table = table.rename_axis(index=_as_text, columns=_as_text)
    with replacing(path) as scratch:
        table.to_csv(scratch, index=index)


def _as_text(cell: object) -> object:
    is_formula = isinstance(cell, str) and re.match(r"'*\s*[=+@-](?![\d.]+$)", cell)
    return f"'{cell}" if is_formula else cell
