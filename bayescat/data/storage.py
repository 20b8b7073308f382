"""Trials inside a netCDF file. Tables are Arrow bytes and the rest JSON: no code is stored."""

import json
from dataclasses import fields
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import xarray as xr

from bayescat.data.features import Features
from bayescat.data.trials import Trials

TABLES = ("frame", "fixations", "exclusions", "option_features")
PLAIN = [field.name for field in fields(Trials) if field.name not in (*TABLES, "features")]


def to_tree(trials: Trials) -> xr.DataTree:
    """Pack trials into a node that netCDF can hold. `from_tree` gives them back unchanged."""
    arrays: dict[str, np.ndarray] = {}
    about = {name: getattr(trials, name) for name in PLAIN}
    for name in TABLES:
        if (table := getattr(trials, name)) is not None:
            arrays[name], about[name] = _pack(table)
    if features := trials.features:
        about["features"] = {
            "stimuli": features.stimuli,
            "names": {level: features.names[level] for level in features.levels},
            "scale": features.scale,
            "categories": features.categories,
        }
        for i, (level, values) in enumerate(features.levels.items()):
            arrays[f"level_{i}"] = values
            if features.scaling:
                arrays[f"scaling_{i}"] = np.append(*features.scaling[level])
    arrays["about"] = np.frombuffer(_to_json(about).encode(), np.uint8)
    variables = {
        name: ([f"{name}_axis_{axis}" for axis in range(array.ndim)], array)
        for name, array in arrays.items()
    }
    return xr.DataTree(xr.Dataset(variables))


def from_tree(tree: xr.DataTree) -> Trials:
    """The trials that `to_tree` packed."""
    arrays = {str(name): variable.to_numpy() for name, variable in tree.data_vars.items()}
    about = _from_json(arrays["about"].tobytes())
    about |= {name: _unpack(arrays[name], about[name]) for name in TABLES if name in about}
    if features := about.get("features"):
        levels, scaling = {}, {}
        for i, level in enumerate(features["names"]):
            levels[level] = arrays[f"level_{i}"]
            if (packed := arrays.get(f"scaling_{i}")) is not None:
                scaling[level] = packed[:-1], float(packed[-1])
        about["features"] = Features(levels=levels, scaling=scaling or None, **features)
    return Trials(**about)


def _pack(table: pd.DataFrame) -> tuple[np.ndarray, dict[str, Any]]:
    """Arrow wants unique text names and one type a column, so the rest goes beside it."""
    index = table.index.set_names(range(table.index.nlevels)).to_frame(index=False)
    flat = pd.concat([index, table.reset_index(drop=True)], axis=1, ignore_index=True)
    flat = flat.rename(columns=str)
    mixed = [name for name, dtype in flat.dtypes.items() if pd.api.types.is_object_dtype(dtype)]
    for name in mixed:
        flat[name] = flat[name].map(_to_json)
    arrow, sink = pa.Table.from_pandas(flat, preserve_index=False), pa.BufferOutputStream()
    options = pa.ipc.IpcWriteOptions(compression="zstd")
    with pa.ipc.new_stream(sink, arrow.schema, options=options) as writer:
        writer.write_table(arrow)
    layout = {"index": table.index.names, "columns": list(table), "mixed": mixed}
    return np.frombuffer(sink.getvalue(), np.uint8), {**layout, "attrs": table.attrs}


def _unpack(packed: np.ndarray, layout: dict[str, Any]) -> pd.DataFrame:
    flat = pa.ipc.open_stream(packed.tobytes()).read_pandas()
    for name in layout["mixed"]:
        flat[name] = pd.Series([_from_json(cell) for cell in flat[name]], dtype=object)
    table = flat.set_index(list(flat.columns[: len(layout["index"])]))
    table.index.names, table.columns = layout["index"], list(layout["columns"])
    table.attrs = layout["attrs"]
    return table


def _to_json(value: Any) -> str:
    return json.dumps(value, default=lambda x: x.item() if isinstance(x, np.generic) else str(x))


def _from_json(text: str | bytes) -> Any:
    def with_tuples(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: with_tuples(item) for key, item in value.items()}
        return tuple(map(with_tuples, value)) if isinstance(value, list) else value

    return with_tuples(json.loads(text))
