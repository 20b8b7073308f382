"""Draws as ArviZ holds them, and back."""

import numpy as np
import pandas as pd
import xarray as xr

from bayescat.hierarchy import Draws, Hierarchy
from bayescat.hierarchy.layout import subject_variable

_DIMENSIONS = {"level": "feature_level", "feature": "feature", "action": "option"}


def effect_pairs(hierarchy: Hierarchy) -> list[tuple[str, str]]:
    first, second = np.triu_indices(len(hierarchy.effects), 1)
    return [
        (hierarchy.effects[a], hierarchy.effects[b]) for a, b in zip(first, second, strict=True)
    ]


def natural_values(
    hierarchy: Hierarchy, draws: Draws, name: str, table: pd.DataFrame
) -> np.ndarray:
    """`Hierarchy.link_values` on the natural scale."""
    return hierarchy.regressions[name].link.to_natural(hierarchy.link_values(draws, name, table))


def subject_table(hierarchy: Hierarchy, name: str, *, everyone: bool = False) -> pd.DataFrame:
    """A row for each included subject, with the predictors of `name` that never vary in one."""
    predictors = hierarchy.regressions[name].predictors
    between = [column for column, predictor in predictors.items() if not predictor.is_within]
    table = hierarchy.cells[name].groupby("subject", sort=False)[between].first()
    return (table if everyone else table.loc[list(hierarchy.data.included)]).reset_index()


def to_posterior(hierarchy: Hierarchy, draws: Draws, n_chains: int) -> xr.Dataset:
    variables: dict[str, tuple[list[str], np.ndarray]] = {}
    coords: dict[str, list] = {"subject": list(hierarchy.subjects)}
    for name in hierarchy.regressions:
        group = natural_values(hierarchy, draws, name, pd.DataFrame(index=[0]))[:, 0]
        own = natural_values(hierarchy, draws, name, subject_table(hierarchy, name, everyone=True))
        parameter = hierarchy.model.declared(name)
        levels = [_DIMENSIONS[parameter.by]] if parameter.by else []
        variables[f"{name}_group"] = levels, group if levels else group[..., 0]
        variables[subject_variable(name)] = ["subject", *levels], own if levels else own[..., 0]
        coords |= dict.fromkeys(levels, parameter.labels(hierarchy.data))
    variables["coefficient"] = ["coefficient_name"], draws.coefficient
    coords["coefficient_name"] = hierarchy.coefficients
    if hierarchy.effects:
        variables["spread"] = ["spread_name"], draws.spread
        variables["subject_effect"] = ["subject", "effect"], draws.subject_effect
        coords |= {"spread_name": hierarchy.spreads, "effect": hierarchy.effects}
    if draws.correlation is not None:
        upper = np.triu_indices(len(hierarchy.effects), 1)
        variables["correlation"] = ["pair"], draws.correlation[:, *upper]
        coords["pair"] = [" with ".join(pair) for pair in effect_pairs(hierarchy)]
    return xr.Dataset(
        {
            name: (
                ["chain", "draw", *dims],
                values.reshape(n_chains, len(draws) // n_chains, *values.shape[1:]),
            )
            for name, (dims, values) in variables.items()
        },
        coords | {"chain": np.arange(n_chains), "draw": np.arange(len(draws) // n_chains)},
    )


def from_posterior(hierarchy: Hierarchy, posterior: xr.Dataset) -> Draws:
    n_draws = posterior.sizes["chain"] * posterior.sizes["draw"]

    def flat(name: str, *shape: int) -> np.ndarray:
        values = posterior[name].to_numpy() if name in posterior else np.empty(0)
        return values.reshape(n_draws, *shape)

    n_subjects, n_effects = hierarchy.spread_of.shape
    correlation = None
    if hierarchy.is_correlated:
        correlation = np.tile(np.eye(n_effects), (n_draws, 1, 1))
        row, column = np.triu_indices(n_effects, 1)
        correlation[:, row, column] = correlation[:, column, row] = flat("correlation", -1)
    return Draws(
        coefficient=flat("coefficient", len(hierarchy.coefficients)),
        spread=flat("spread", len(hierarchy.spreads)),
        subject_effect=flat("subject_effect", n_subjects, n_effects),
        correlation=correlation,
    )
