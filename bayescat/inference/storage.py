"""A fit as one netCDF file: ArviZ's groups, the trials, and JSON. Opening it runs no code."""

import json
from dataclasses import asdict
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from bayescat.data import Trials
from bayescat.data.storage import from_tree, to_tree
from bayescat.errors import InputError
from bayescat.files import replacing
from bayescat.hierarchy import Hierarchy
from bayescat.inference.posterior import from_posterior
from bayescat.inference.result import Fit
from bayescat.inference.settings import Settings
from bayescat.models import Model
from bayescat.models.description import DescribedModel, describe_model, rebuilt_models

FORMAT_VERSION = 1


def save(fit: Fit, path: str | Path) -> None:
    about = {
        "model": describe_model(fit.model),
        "settings": asdict(fit.settings),
        "versions": fit.versions,
        "options": fit.options,
        "check_value": _check_value(fit),
    }
    tree = fit.idata.copy()
    tree["trials"] = to_tree(fit.data)
    tree.attrs = {"bayescat_format": FORMAT_VERSION, "bayescat": json.dumps(about)}
    # Built in memory, because HDF5 can crash the process when the disk fills under it.
    tree.to_netcdf(content := BytesIO(), engine="h5netcdf")
    with replacing(path) as scratch:
        scratch.write_bytes(content.getvalue())


def load(path: str | Path) -> Fit:
    """Open a fit that `Fit.save` wrote.

    A fit of your own model needs its class, defined as it was, for anything that runs the model.
    Without that it still gives summaries and contrasts.
    """
    if (path := Path(path).expanduser()).is_dir():
        raise InputError(f"{path} is a folder. Name one of the .nc files in it.")
    if not path.is_file():
        raise InputError(f"There is no file {path}. Check the path.")
    try:
        tree = xr.load_datatree(path, engine="h5netcdf")
        found = tree.attrs["bayescat_format"]
        if found <= FORMAT_VERSION:
            return _restore(tree)
    except (OSError, KeyError, ValueError, TypeError, RuntimeError) as error:
        raise InputError(
            f"{path} is not a whole fit saved by bayescat: it is another kind of file, or was cut "
            f"short or damaged ({error}). Copy it again, or fit the model again."
        ) from error
    raise InputError(
        f"{path} was saved by a newer bayescat (format {found}; this one reads up to "
        f"{FORMAT_VERSION}). Upgrade bayescat."
    )


def _restore(tree: xr.DataTree) -> Fit:
    about, data = json.loads(tree.attrs["bayescat"]), from_tree(tree.children["trials"])
    for model in rebuilt_models(about["model"]):
        fit = _assemble(model, data, tree, about)
        if model.is_built_in or _scores_as_saved(fit, about["check_value"]):
            return fit
    return _assemble(DescribedModel(about["model"], about["check_value"]), data, tree, about)


def _assemble(model: Model, data: Trials, tree: xr.DataTree, about: dict[str, Any]) -> Fit:
    hierarchy, posterior = Hierarchy(model, data), tree["posterior"].to_dataset()
    if hierarchy.coefficients != posterior["coefficient_name"].to_numpy().tolist():
        raise ValueError("its draws do not match its model")
    draws, statistics = from_posterior(hierarchy, posterior), tree["sample_stats"].to_dataset()
    settings = Settings(**about["settings"])
    fit = Fit(hierarchy, draws, statistics, settings, about["versions"], about.get("options"))
    groups = {name: node.to_dataset() for name, node in tree.children.items() if name != "trials"}
    fit.idata = xr.DataTree.from_dict(groups)
    return fit


def _check_value(fit: Fit) -> float:
    """The first draw's log-likelihood, which tells an edited class from the fitted one."""
    if isinstance(fit.model, DescribedModel):
        return fit.model.check_value
    return float(fit.scorer.program.run(fit.hierarchy.values(fit.draws, 0))[0].sum())


def _scores_as_saved(fit: Fit, saved: float) -> bool:
    try:
        return bool(np.isclose(_check_value(fit), saved, rtol=1e-10, atol=0))
    except Exception:  # an edited class can fail in any way
        return False
