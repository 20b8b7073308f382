"""Reading a feature table for each level, and lining their rows up."""

from collections.abc import Mapping
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pandas as pd

from bayescat.data.labels import listed, quoted
from bayescat.data.reading.table import read_table
from bayescat.errors import InputError

LEVELS = ("low", "medium", "high")
LARGE_BYTES = 20_000_000


def read_levels(
    features: Mapping[str, pd.DataFrame | str | Path] | str | Path,
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """The images' ids, sorted, and for each level their (image, channel) values."""
    sources = (
        _files_in(Path(features).expanduser()) if isinstance(features, str | Path) else features
    )
    if not isinstance(sources, Mapping) or not sources:
        raise InputError(
            "features must be a table for each level, as {'low': ..., 'medium': ..., 'high': ...}, "
            "or a folder with a CSV file for each, as `bayescat features` writes."
        )
    tables = {level: _read(level, source) for level, source in sources.items()}
    stimuli = sorted(set().union(*(table.index for table in tables.values())))
    for level, table in tables.items():
        if len(table) < len(stimuli):
            absent = sorted(set(stimuli).difference(table.index))
            raise InputError(
                f"Level {quoted(level)} has no features for {listed(absent)}. "
                "Every level must describe the same images."
            )
    values = {level: table.loc[stimuli].to_numpy() for level, table in tables.items()}
    return np.array(stimuli, dtype=object), values


def _files_in(folder: Path) -> dict[str, Path]:
    files = {unquote(path.stem): path for path in sorted(folder.glob("[!.]*.csv"))}
    if not files:
        raise InputError(
            f"{folder} is not a folder of CSV files. Name the one that `bayescat features` wrote."
        )
    return {level: files[level] for level in LEVELS if level in files} | files


def _read(level: str, source: pd.DataFrame | str | Path) -> pd.DataFrame:
    name = f"features[{level!r}]"
    if isinstance(source, str | Path) and _is_large_csv(path := Path(source).expanduser()):
        name, source = str(source), _read_plain_csv(path)
    table = read_table(source, name, ["stimulus"], [], {})
    ids = table.ids("stimulus")
    table.refuse(ids.duplicated(), "stimulus {id} is listed twice. Keep one row for it.", id=ids)
    channels = table.cells.columns.drop("stimulus")
    if channels.empty or channels.str.startswith("Unnamed: ").any():
        raise InputError(
            f"{table.name} has the columns {listed(table.cells)}. It needs stimulus, a column for "
            "each feature, and no saved row numbers."
        )
    values = np.empty((len(ids), len(channels)), order="F")
    for position, channel in enumerate(channels):
        values[:, position] = table.numbers(channel)
    return pd.DataFrame(values, ids, copy=False)


def _is_large_csv(path: Path) -> bool:
    return path.suffix == ".csv" and path.is_file() and path.stat().st_size > LARGE_BYTES


def _read_plain_csv(path: Path) -> pd.DataFrame:
    """`read_table` holds every cell as text, which for 50,000 images takes several gigabytes."""
    try:
        table = pd.read_csv(path, dtype={"stimulus": str}, keep_default_na=False, index_col=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"{path} could not be read ({error}). A file this large must be plain CSV, in UTF-8."
        ) from error
    return table.set_axis(table.index + 2)  # errors then give the row that a spreadsheet shows
