"""Writes trials as the plain tables that `read_trials` reads."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayescat.data import Trials
from bayescat.errors import InputError
from bayescat.files import file_name, prepare_folder, write_csv


def write_trials(data: Trials, folder: str | Path, *, overwrite: bool = False) -> dict[str, Any]:
    """Write trials.csv, and any fixations.csv and features_LEVEL.csv.

    Rewards are written in the points that they were read in. Features are written raw,
    so reading them centres and scales them on the stimuli shown.

    Returns
    -------
    dict
        The arguments that read them back: ``read_trials(**arguments)``.
    """
    folder = prepare_folder(folder)
    low, high = data.reward_range
    frame = data.frame
    if (low, high) != (0, 1):
        points = (low + frame["reward"] * (high - low)).round(12 - int(np.log10(high - low)))
        frame = frame.assign(reward=points.clip(low, high))
    tables = {folder / "trials.csv": frame}
    arguments: dict[str, Any] = {
        "source": folder / "trials.csv",
        "actions": list(data.actions),
        "reward_range": (low, high),
        "gaps": "missed",
        **data.reading_options,
    }
    if features := data.features:
        arguments |= {"features": {}, "scale_features": features.scale}
        for level, names in features.names.items():
            table = pd.DataFrame(features.levels[level], columns=list(names))
            for name in set(names) & set(features.categories):
                table[name] = table[name].map(dict(enumerate(features.categories[name])))
            table.insert(0, "stimulus", features.stimuli)
            path = arguments["features"][level] = folder / f"features_{file_name(level)}.csv"
            tables[path] = table
    if data.fixations is not None:
        arguments["fixations"] = folder / "fixations.csv"
        tables[arguments["fixations"]] = data.fixations
    if data.option_features is not None:
        arguments["option_features"] = folder / "option_features.csv"
        tables[arguments["option_features"]] = data.option_features.reset_index()
    if not overwrite and (earlier := [path for path in tables if path.exists()]):
        raise InputError(f"{earlier[0]} exists. Choose another folder, or pass overwrite=True.")
    for path, table in tables.items():
        write_csv(table, path, index=False)
    return arguments
