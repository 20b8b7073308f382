"""How much each estimate owes to the priors, by ArviZ's power scaling (Kallioinen et al., 2024).

The draws are reweighted as if the group level's priors, or the likelihood, were raised to a power
a little off 1. Nothing is fitted again.
"""

import warnings
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import xarray as xr
from arviz_stats import psense, psense_summary

from bayescat.errors import InputError
from bayescat.fits.contrasts import every_contrast
from bayescat.fits.posterior import effect_pairs, natural_values

if TYPE_CHECKING:
    from bayescat.fits.result import Fit

SENSITIVE = 0.05  # the threshold of the paper, and of ArviZ

_FEWEST_DRAWS = 100  # with fewer, noise alone often passes the threshold


def estimates(fit: Fit) -> pd.DataFrame:
    """The draws of the group's natural values and contrasts, the spreads and the correlations."""
    hierarchy, draws = fit.hierarchy, fit.draws
    found: dict[str, np.ndarray] = {}
    for name, regression in hierarchy.regressions.items():
        values = natural_values(hierarchy, draws, name, pd.DataFrame(index=[0]))[:, 0]
        found |= zip(regression.components, values.T, strict=True)
        for contrast in every_contrast(hierarchy, draws, name):
            names = contrast.labels["parameter"] + " by " + contrast.labels["description"]
            found |= zip(names, contrast.values.T, strict=True)
    found |= zip((f"sd of {name}" for name in hierarchy.spreads), draws.spread.T, strict=True)
    if draws.correlation is not None:
        labels = [f"correlation of {a} with {b}" for a, b in effect_pairs(hierarchy)]
        upper = np.triu_indices(len(hierarchy.effects), 1)
        found |= zip(labels, draws.correlation[:, *upper].T, strict=True)
    return pd.DataFrame(found).rename_axis(columns="estimate")


def driven_by_priors(fit: Fit) -> pd.Series:
    """The sensitivity to the priors of each of the `estimates` that is above the threshold."""
    log_prior = fit.hierarchy.log_prior(fit.draws)
    if not _can_be_scaled(log_prior):
        return pd.Series(dtype=float)
    values = estimates(fit)
    with warnings.catch_warnings(action="ignore", category=FutureWarning):  # ArviZ's own
        found = psense(_tree(values.to_numpy(), log_prior=log_prior), group="prior")["x"]
    sensitivity = pd.Series(found.to_numpy(), values.columns)
    return sensitivity[sensitivity > SENSITIVE]


def sensitivity_table(fit: Fit, values: np.ndarray) -> pd.DataFrame:
    """ArviZ's ``prior``, ``likelihood`` and ``diagnosis``, for values as (draw, estimate)."""
    if not _can_be_scaled(log_prior := fit.hierarchy.log_prior(fit.draws)):
        raise InputError(
            f"Power scaling needs {_FEWEST_DRAWS} different draws, and a prior that is not flat. "
            "Fit again with more draws, or compare fits that have other priors."
        )
    totals = [fit.scorer.program.run(x)[0].sum() for x in fit.thinned(len(fit.draws))]
    tree = _tree(values, log_prior=log_prior, log_likelihood=np.array(totals))
    with warnings.catch_warnings(action="ignore", category=FutureWarning):  # ArviZ's own
        return psense_summary(tree, threshold=SENSITIVE).reset_index(drop=True)


def _can_be_scaled(log_prior: np.ndarray) -> bool:
    return len(np.unique(log_prior)) >= _FEWEST_DRAWS


def _tree(posterior: np.ndarray, **groups: np.ndarray) -> xr.DataTree:
    return xr.DataTree.from_dict(
        {
            name: xr.Dataset({"x": (["chain", "draw", "row"][: x.ndim + 1], x[None])})
            for name, x in {"posterior": posterior, **groups}.items()
        }
    )
