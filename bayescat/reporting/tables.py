"""The tables of a report that no single call gives."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from bayescat.data.labels import label_text
from bayescat.errors import InputError
from bayescat.fits.contrasts import MOST_LEVELS, every_contrast
from bayescat.fits.posterior import natural_values, subject_table
from bayescat.fits.result import Fit
from bayescat.hierarchy.regression import Regression

OVERALL = "overall"


def by_model(column: pd.Series) -> pd.DataFrame:
    """A column of `differences` with a column for each model, in the order that it had."""
    names = column.index.unique(-1)
    levels = column.index.droplevel(-1)[:: len(names)]
    return pd.DataFrame(column.to_numpy().reshape(len(levels), -1), levels, names)


def parameters(fit: Fit) -> pd.DataFrame:
    """`Fit.summary` overall, and then in each level of each factor in a parameter's formula."""
    regressions = _checked(fit).hierarchy.regressions.values()
    factors = {factor for regression in regressions for factor in _shown_factors(regression)}
    overall, by_factor = fit.summary(), {factor: fit.summary(factor) for factor in factors}
    rows = {}
    for regression in regressions:
        for component in regression.components:
            rows[component, OVERALL] = overall.loc[component]
            for factor in _shown_factors(regression):
                for level, row in by_factor[factor].loc[component].iterrows():
                    rows[component, _condition(factor, level)] = row
    return pd.DataFrame(rows).T.rename_axis(["parameter", "condition"])


def subject_means(fit: Fit) -> dict[tuple[str, str], np.ndarray]:
    """For each row of `parameters`, the posterior means of the subjects who were in it."""
    hierarchy, means = fit.hierarchy, {}
    for name, regression in hierarchy.regressions.items():
        people = subject_table(hierarchy, name)
        groups = {OVERALL: people}
        for factor in _shown_factors(regression):
            seen = hierarchy.cells[name][["subject", factor]].drop_duplicates()
            seen = seen.merge(people.drop(columns=factor, errors="ignore"))
            for level, members in seen.groupby(label_text(seen[factor])):
                groups[_condition(factor, level)] = members
        for condition, members in groups.items():
            values = natural_values(hierarchy, fit.draws, name, members).mean(axis=0)
            for component, column in zip(regression.components, values.T, strict=True):
                means[component, condition] = column
    return means


def contrasts(fit: Fit) -> pd.DataFrame:
    """`Fit.contrast` for each column and each two-way interaction in the model's formulas."""
    rows: dict[tuple[str, str], dict] = {}
    for name in _checked(fit).hierarchy.regressions:
        for found in every_contrast(fit.hierarchy, fit.draws, name):
            rows |= {
                (x["parameter"], x["description"]): x for x in found.table().to_dict("records")
            }
    index = pd.MultiIndex.from_tuples(rows, names=["parameter", "contrast"])
    table = pd.DataFrame(rows.values(), index, ["mean", "lower", "upper", "p_positive"])
    return table.iloc[np.argsort(index.get_level_values(0).factorize()[0], kind="stable")]


def convergence(fits: Mapping[str, Fit]) -> pd.DataFrame:
    """For each model, the worst R-hat and ESS of the group level, and the divergent share."""
    rows = [
        {
            "converged": fit.converged,
            "draws": len(fit.draws),
            "r_hat": fit.convergence.r_hat.max(),
            "ess_bulk": fit.convergence.ess.min(),
            "divergent": fit.convergence.divergent,
        }
        for fit in fits.values()
    ]
    return pd.DataFrame(rows, pd.Index(list(fits), name="model"))


def _checked(fit: Fit) -> Fit:
    if not isinstance(fit, Fit):
        raise InputError(f"Pass one result of bc.fit or bc.load, not a {type(fit).__name__}.")
    return fit


def _condition(factor: str, level: object) -> str:
    return f"{factor}: {level}"


def _shown_factors(regression: Regression) -> list[str]:
    return [name for name, f in regression.factors.items() if len(f.levels) <= MOST_LEVELS]
