"""Tables of the group's and the subjects' parameters."""

import warnings
from itertools import combinations

import numpy as np
import pandas as pd

from bayescat.data.labels import By, as_list, label_text
from bayescat.errors import InputError, unknown_name
from bayescat.fits.posterior import natural_values, subject_table
from bayescat.fits.statistics import interval, summarize
from bayescat.hierarchy import Draws, Hierarchy
from bayescat.hierarchy.predictors import Factor, predictor_table


def free_source(hierarchy: Hierarchy, parameter: str) -> str:
    """The free parameter that gives `parameter`, or an element of it, its value."""
    model = hierarchy.model
    for name, regression in hierarchy.regressions.items():
        if parameter in (name, *regression.components):
            return name
    parameter = parameter.partition("[")[0]
    if levels := [name for name in model.free if name.startswith(f"{parameter}[")]:
        raise InputError(f"{parameter} was estimated in several levels. Name one of {levels}.")
    if parameter not in model.parameters:
        raise unknown_name(f"{model.name} has no parameter", parameter, model.free)
    if (source := model.source(parameter)) not in model.free:
        raise InputError(f"{parameter} was fixed in this fit, so it has no posterior. Free it.")
    return source


def group_summary(hierarchy: Hierarchy, draws: Draws, n_chains: int, by: By) -> pd.DataFrame:
    by, factors = as_list(by), _all_factors(hierarchy)
    if unknown := [name for name in by if name not in factors]:
        raise InputError(
            f"No parameter's formula has the factor {unknown[0]!r}, so the group's values do not "
            f"differ by it. Fit the model with a formula such as '~ {unknown[0]}'."
        )
    conditions = pd.DataFrame(index=[0])
    for name in by:
        conditions = conditions.merge(pd.DataFrame({name: factors[name].levels}), how="cross")
    tables = dict.fromkeys(hierarchy.regressions, conditions)
    return _stacked(hierarchy, draws, n_chains, tables, ["parameter", *by])


def subject_summary(hierarchy: Hierarchy, draws: Draws, n_chains: int, by: By) -> pd.DataFrame:
    by = [name for name in as_list(by) if name != "subject"]
    for name in by:
        n_levels = predictor_table(hierarchy.data, [name]).groupby("subject")[name].nunique()
        if name not in _all_factors(hierarchy) and (n_levels > 1).any():
            raise InputError(
                f"No parameter's formula has the factor {name!r}, so a subject's values do not "
                f"differ by it. Fit the model with a formula such as '~ {name}'."
            )
    seen = predictor_table(hierarchy.data, by).iloc[hierarchy.data.timeline.nearest_row]
    seen = seen[seen["subject"].isin(hierarchy.data.included)].drop_duplicates().apply(label_text)
    tables = {
        name: seen.merge(subject_table(hierarchy, name).drop(columns=by, errors="ignore"))
        for name in hierarchy.regressions
    }
    table = _stacked(hierarchy, draws, n_chains, tables, ["subject", "parameter", *by])
    position = pd.Index(hierarchy.subjects).get_indexer(table.index.get_level_values("subject"))
    return table.iloc[np.argsort(position, kind="stable")]


def _all_factors(hierarchy: Hierarchy) -> dict[str, Factor]:
    return {k: factor for r in hierarchy.regressions.values() for k, factor in r.factors.items()}


def _stacked(
    hierarchy: Hierarchy,
    draws: Draws,
    n_chains: int,
    tables: dict[str, pd.DataFrame],
    index: list[str],
) -> pd.DataFrame:
    parts = []
    for name, table in tables.items():
        values = natural_values(hierarchy, draws, name, table)
        for k, component in enumerate(hierarchy.regressions[name].components):
            labels = table.assign(parameter=component).set_index(index).index
            parts.append(summarize(values[:, :, k], n_chains, labels))
    if not parts:  # nothing is free
        no_labels = pd.DataFrame(columns=index).set_index(index).index
        return summarize(np.empty((len(draws), 0)), n_chains, no_labels)
    return pd.concat(parts)


def reliability(hierarchy: Hierarchy, draws: Draws, parameter: str, by: str) -> pd.DataFrame:
    name = free_source(hierarchy, parameter)
    regression, own = hierarchy.regressions[name], hierarchy.effects_of[name]
    if by not in regression.factors or not regression.factors[by].is_within:
        raise InputError(
            f"Reliability needs {parameter} to vary by {by} within subjects. Fit the model with "
            f"{parameter}='~ {by}' and correlated=True."
        )
    levels = regression.factors[by].levels
    weights = regression.subject_matrix(pd.DataFrame({by: levels}))
    if np.array_equal(weights[0], weights[1]):
        raise InputError(
            f"The formula of {parameter} gives subjects no slope for {by}, so it assumes a "
            f"reliability of 1. Write '~ {by}'."
        )
    if len(levels) > 2 and not hierarchy.is_correlated:
        raise InputError(
            f"With independent subject effects, every two levels of {by} are assumed to agree "
            "equally well. For the reliability of each pair, fit the model with correlated=True."
        )
    if len(levels) > 2 and not regression.has_effects_by_level:
        warnings.warn(
            "This fit is by bayescat 0.1, whose reliabilities over three or more levels "
            "depend on their order, and can be far off. Run bc.fit(fit.model, fit.data).",
            stacklevel=2,
        )
    correlation = np.eye(weights.shape[2])
    if draws.correlation is not None:
        correlation = draws.correlation[:, own, own]
    rows = []
    for spread_of in np.unique(hierarchy.spread_of[:, own], axis=0):
        spread, group = draws.spread[:, spread_of], hierarchy.spreads[spread_of[0]]
        effects = correlation * spread[:, :, None] * spread[:, None, :]
        covariance = np.einsum("ack,dkl,bcl->dcab", weights, effects, weights)
        for k, component in enumerate(regression.components):
            label = component + "".join(group.partition(" | ")[1:])
            for a, b in combinations(range(len(levels)), 2):
                scale = np.sqrt(covariance[:, k, a, a] * covariance[:, k, b, b])
                pair = {"parameter": label, "first": levels[a], "second": levels[b]}
                rows.append(pair | interval(covariance[:, k, a, b] / scale))
    return pd.DataFrame(rows)
