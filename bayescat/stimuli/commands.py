"""What `bayescat features` and `bayescat categories` do."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from bayescat.errors import check_whole
from bayescat.files import file_name, write_csv
from bayescat.stimuli.categories import make_categories
from bayescat.stimuli.features import extract_features
from bayescat.stimuli.images import find_images
from bayescat.stimuli.outputs import claim_experiment_folder, claim_folder
from bayescat.stimuli.result import Categories
from bayescat.stimuli.tables import LEVELS
from bayescat.stimuli.trial_list import KEYS, check_keys


def write_features(
    *,
    images: str | Path,
    out: str | Path,
    layers: Mapping[str, str] | None = None,
    overwrite: bool = False,
    **options: Any,
) -> dict[str, Path]:
    """Write a CSV of features for each level into `out`, and return their paths by level.

    `layers` and the other `options` are those of `extract_features`.
    """
    out = Path(out).expanduser()
    paths = {level: out / f"{file_name(level)}.csv" for level in layers or LEVELS}
    outputs = "|".join(re.escape(f"{file_name(level)}.csv") for level in [*paths, *LEVELS])
    earlier = claim_folder(out, outputs, overwrite=overwrite)
    tables = extract_features(images, layers=layers, **options)
    # A level left from another network would be read along with the new ones.
    for path in earlier:
        path.unlink()
    for level, table in tables.items():
        write_csv(table, paths[level], index=False)
    return paths


def write_categories(
    *,
    features: Mapping[str, pd.DataFrame | str | Path] | str | Path,
    out: str | Path,
    images: str | Path | None = None,
    n_lists: int = 1,
    keys: Sequence[str] = KEYS,
    background: str = "white",
    overwrite: bool = False,
    **options: Any,
) -> Categories:
    """Make categories and save them in `out`. Printing the result shows their separations.

    The arguments are those of `Categories.save`, and the other `options` of `make_categories`.
    """
    check_keys(keys)
    check_whole("n_lists", n_lists, least=1)
    if images is not None:
        find_images(Path(images).expanduser())
    claim_experiment_folder(Path(out).expanduser(), images, overwrite=overwrite)
    categories = make_categories(features, images=images, **options)
    categories.save(out, n_lists=n_lists, keys=keys, background=background, overwrite=overwrite)
    return categories
