"""A fit as one netCDF file: ArviZ's groups, the trials, and JSON. Opening it runs no code."""

import json
from dataclasses import asdict
from hashlib import sha256
from io import BytesIO
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import xarray as xr

from bayescat.data import Trials
from bayescat.data.storage import from_tree, to_tree
from bayescat.errors import InputError
from bayescat.files import refuse_to_replace, replacing
from bayescat.fits.posterior import from_posterior, to_posterior
from bayescat.fits.result import Fit
from bayescat.fits.settings import Settings
from bayescat.hierarchy import Hierarchy
from bayescat.modelling import Model
from bayescat.modelling.description import (
    DescribedModel,
    classes_named,
    describe_model,
    from_format_1,
    rebuilt_models,
)

FORMAT_VERSION = 2

_CHECKED_GROUPS = ("posterior", "sample_stats", "log_likelihood", "trials")


def save_fit(fit: Fit, path: str | Path, overwrite: bool) -> None:
    """See `Fit.save`."""
    if not overwrite:
        refuse_to_replace(path, "a saved fit", _is_a_fit)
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
    tree.attrs["bayescat_checksum"] = _checksum(tree)
    # Built in memory, because HDF5 can crash the process when the disk fills under it.
    tree.to_netcdf(content := BytesIO(), engine="h5netcdf")
    with replacing(path) as scratch:
        scratch.write_bytes(content.getvalue())


def load_fit(path: Path) -> Fit:
    """The fit in a file of any format so far, with its model's class if that still scores alike."""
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
    is_format_1 = tree.attrs["bayescat_format"] == 1
    description = from_format_1(about["model"]) if is_format_1 else about["model"]
    stand_in = DescribedModel(description, "", about["check_value"])
    described = _assemble(stand_in, data, tree, about)
    if is_format_1:
        _check_draws_agree(described)
    elif _checksum(tree) != tree.attrs["bayescat_checksum"]:
        raise ValueError("its checksum does not match")

    findings = []
    for cls in classes_named(description):
        try:
            for model in rebuilt_models(cls, description):
                found = _check_value(fit := _assemble(model, data, tree, about))
                if np.isclose(found, stand_in.check_value, rtol=1e-10, atol=0):
                    return fit
                findings.append(
                    f"has changed: it gives a log-likelihood of {found:.12g}, where it gave "
                    f"{stand_in.check_value:.12g}"
                )
        except Exception as error:  # an edited class can fail in any way
            findings.append(f"now fails ({error})")
    stand_in.obstacle = (
        f"This needs the class {stand_in.name} as it was when the fit was made, with bayescat "
        f"{about['versions']['bayescat']}, and it {next(iter(findings), 'is not defined')}. Define "
        "or import it as it was and load the fit again, or else fit the model again."
    )
    return described


def _assemble(model: Model, data: Trials, tree: xr.DataTree, about: dict[str, Any]) -> Fit:
    model.saved_trials = data
    posterior = tree["posterior"].to_dataset()
    hierarchy = _hierarchy_of(posterior, model, data)
    draws, statistics = from_posterior(hierarchy, posterior), tree["sample_stats"].to_dataset()
    settings = Settings(**about["settings"])
    fit = Fit(hierarchy, draws, statistics, settings, about["versions"], about.get("options"))
    groups = {name: node.to_dataset() for name, node in tree.children.items() if name != "trials"}
    fit.idata = xr.DataTree.from_dict(groups)
    return fit


def _hierarchy_of(posterior: xr.Dataset, model: Model, data: Trials) -> Hierarchy:
    """The hierarchy that the draws were made under, which their labels tell."""
    labels: list[list[str]] = [
        posterior[name].to_numpy().tolist() if name in posterior.coords else []
        for name in ("coefficient_name", "effect", "spread_name")
    ]
    for by_contrasts in (False, True):
        hierarchy = Hierarchy(model, data, by_contrasts=by_contrasts)
        if labels == [hierarchy.coefficients, hierarchy.effects, hierarchy.spreads]:
            return hierarchy
    raise ValueError("its draws do not match its model")


def _check_value(fit: Fit) -> float:
    """The first draw's log-likelihood, which tells an edited class from the fitted one."""
    if isinstance(fit.model, DescribedModel):
        return fit.model.check_value
    return float(fit.scorer.program.run(fit.hierarchy.values(fit.draws, 0))[0].sum())


def _checksum(tree: xr.DataTree) -> str:
    """Of the values and not the file's bytes, so that netCDF's tools may repack it."""
    digest = sha256(tree.attrs["bayescat"].encode())
    for group in filter(tree.children.__contains__, _CHECKED_GROUPS):
        for name, variable in sorted(tree[group].to_dataset().variables.items()):
            values = variable.to_numpy()
            digest.update(f"{group}/{name}{values.shape}".encode())
            if values.dtype.kind in "biuf":
                digest.update(np.where(np.isnan(values), np.nan, values).astype("<f8", order="C"))
            else:
                digest.update(json.dumps(values.astype(str).tolist()).encode())
    return digest.hexdigest()


def _check_draws_agree(fit: Fit) -> None:
    """Format 1 has no checksum, but holds most draws twice: on the link and the natural scale."""
    saved = fit.idata["posterior"].to_dataset()
    for name, values in to_posterior(fit.hierarchy, fit.draws, fit.n_chains).items():
        if name in saved and not np.allclose(saved[name], values, 1e-9, 1e-12, equal_nan=True):
            raise ValueError(f"its draws of {name} do not follow from the others")


def _is_a_fit(path: Path) -> bool:
    try:
        with h5py.File(path) as file:
            return "bayescat_format" in file.attrs
    except OSError:
        return False
