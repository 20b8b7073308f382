"""Differences between conditions, draw by draw."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import combinations, product
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from bayescat.data.labels import By, as_list, label_text
from bayescat.errors import InputError, unknown_name
from bayescat.fits.statistics import interval
from bayescat.fits.summaries import free_source
from bayescat.hierarchy import Draws, Hierarchy, Regression
from bayescat.hierarchy.predictors import Covariate, Factor, Predictor
from bayescat.modelling.formulas import parse

MOST_LEVELS = 8  # of a factor whose levels are shown one by one


@dataclass(frozen=True)
class Contrasts:
    """The labels of some contrasts, and their values as (draw, contrast)."""

    labels: pd.DataFrame
    values: np.ndarray
    units_per_sd: float | None  # of the covariate, where these are slopes

    def table(self) -> pd.DataFrame:
        summary = interval(self.values)
        table = self.labels.assign(**{k: summary[k] for k in ("mean", "lower", "upper")})
        table = table.assign(p_positive=(self.values > 0).mean(axis=0), sd=summary["sd"])
        if self.units_per_sd:
            table["mean_per_unit"] = table["mean"] / self.units_per_sd
        template = "({}) minus ({})" if table["first"].str.contains(" - ").any() else "{} minus {}"
        return table.assign(
            contrast=[*map(template.format, table["second"], table["first"], strict=True)]
        )


def contrasts(
    hierarchy: Hierarchy,
    draws: Draws,
    parameter: str,
    by: By,
    at: Mapping[str, Any] | None = None,
    scale: str = "natural",
) -> Contrasts:
    """See `Fit.contrast`."""
    _check_scale(scale)
    name = free_source(hierarchy, parameter)
    regression, by, at = hierarchy.regressions[name], as_list(by), dict(at or {})
    if "[" in parameter and parameter not in (name, *regression.components):
        raise unknown_name(f"{name} has no share", parameter, regression.components)
    if len(by) not in (1, 2):
        raise InputError(f"by={by} must name one column of the formula, or two.")
    if unknown := [column for column in [*by, *at] if column not in regression.predictors]:
        if unknown[0] not in hierarchy.data.frame:
            raise unknown_name("The trials have no column", unknown[0], hierarchy.data.frame)
        raise InputError(
            f"{parameter} was fitted with {regression.setting.formula!r}, in which it cannot "
            f"differ by {unknown[0]!r}. Add {unknown[0]} to its formula, and fit again."
        )
    predictors = [regression.predictors[column] for column in by]
    covariates = [predictor for predictor in predictors if isinstance(predictor, Covariate)]
    at = _conditions(hierarchy, name, predictors, at)

    labels, columns = [], []
    for pairs in product(*(_pairs(predictor, at) for predictor in predictors)):
        corners = pd.DataFrame(product(*(pair.values() for pair in pairs)), columns=by)
        corners = corners.assign(**{k: value for k, value in at.items() if k not in by})
        values = hierarchy.link_values(draws, name, corners)
        values = regression.link.to_natural(values) if scale == "natural" else values
        change = np.einsum("drc,r->dc", values, [-1, 1] if len(by) == 1 else [1, -1, -1, 1])
        within = "".join(f": {second} - {first}" for first, second in pairs[1:])
        row = dict(zip(["first", "second"], (level + within for level in pairs[0]), strict=True))
        for component, column in zip(regression.components, change.T, strict=True):
            if parameter == component or "[" not in parameter:
                labels.append(row | ({"share": component} if component != name else {}))
                columns.append(column)
    units = float(np.prod([covariate.scale for covariate in covariates])) if covariates else None
    return Contrasts(pd.DataFrame(labels), np.column_stack(columns), units)


def every_contrast(hierarchy: Hierarchy, draws: Draws, name: str) -> Iterator[Contrasts]:
    """Those of each column and each two-way interaction in a free parameter's formula.

    They are on the natural scale, and also labelled with the ``parameter`` or share, and a
    ``description``. Factors of more than `MOST_LEVELS` levels are left out.
    """
    regression = hierarchy.regressions[name]
    hidden = {key for key, x in regression.factors.items() if len(x.levels) > MOST_LEVELS}
    terms = [term for term in parse(regression.setting.formula).terms if len(term) == 2]
    pairs = [sorted(term, key=lambda column: column not in regression.factors) for term in terms]

    def described(by: list[str], first: str, second: str) -> str:
        if len(by) == 2:
            label = f"{' x '.join(by)}: ({second}) minus ({first})"
            return label.replace(f"{by[1]} + SD/2 - {by[1]} - SD/2", "slope per SD")
        return f"{by[0]}: " + (
            f"{second} minus {first}" if by[0] in regression.factors else "slope per SD"
        )

    for by in filter(hidden.isdisjoint, [*([column] for column in regression.predictors), *pairs]):
        with suppress(InputError):  # a covariate has no slope in a group that lacks it
            found = contrasts(hierarchy, draws, name, by)
            labels = found.labels
            words = [described(by, *pair) for pair in labels[["first", "second"]].to_numpy()]
            labels = labels.assign(parameter=labels.get("share", name), description=words)
            yield replace(found, labels=labels)


def difference(
    hierarchy: Hierarchy,
    draws: Draws,
    first: str,
    second: str,
    at: Mapping[str, Any] | None = None,
    scale: str = "natural",
) -> Contrasts:
    """See `Fit.difference`."""
    _check_scale(scale)
    (one, k_one), (other, k_other) = (_component(hierarchy, name) for name in (first, second))
    if (one, k_one) == (other, k_other):
        raise InputError(
            f"{first} and {second} are one parameter in this fit, so they cannot differ. If one is "
            "tied to the other, free it with '~ 1' and fit again."
        )
    if scale == "link" and one.link != other.link:
        raise InputError(f"{first} and {second} have different links. Use scale='natural'.")
    at = dict(at or {})
    if unknown := [column for column in at if column not in one.predictors | other.predictors]:
        raise InputError(
            f"Neither {first} nor {second} has {unknown[0]!r} in its formula. Leave it out of "
            "`at`, or add it to their formulas and fit again."
        )

    def group_value(regression: Regression, component: int) -> np.ndarray:
        own = {column: x for column, x in at.items() if column in regression.predictors}
        where = pd.DataFrame(_conditions(hierarchy, regression.name, [], own), index=[0])
        values = hierarchy.link_values(draws, regression.name, where)
        values = regression.link.to_natural(values) if scale == "natural" else values
        return values[:, :, component]

    labels = pd.DataFrame({"first": [first], "second": [second]})
    return Contrasts(labels, group_value(other, k_other) - group_value(one, k_one), None)


def _check_scale(scale: str) -> None:
    if scale not in ("natural", "link"):
        raise unknown_name("There is no scale", scale, ["natural", "link"])


def _component(hierarchy: Hierarchy, parameter: str) -> tuple[Regression, int]:
    """The regression behind a parameter or one of its shares, and the position of its value."""
    regression = hierarchy.regressions[free_source(hierarchy, parameter)]
    if (label := parameter if "[" in parameter else regression.name) not in regression.components:
        raise unknown_name("There is no single value", parameter, regression.components)
    return regression, regression.components.index(label)


def _conditions(
    hierarchy: Hierarchy, name: str, by: list[Predictor], at: dict[str, Any]
) -> dict[str, Any]:
    """Check `at`. A covariate that one group alone has sets that group."""
    regression, cells = hierarchy.regressions[name], hierarchy.cells[name]
    for column, value in at.items():
        is_factor = column in regression.factors
        if is_factor and regression.factors[column] in by:
            raise InputError(f"{column} is in both `by` and `at`. Leave it out of one.")
        if not isinstance(value, (str, Real, np.bool_) if is_factor else Real):
            raise InputError(f"at={{{column!r}: {value!r}}} must give one level, or one number.")
    for covariate in (predictor for predictor in by if isinstance(predictor, Covariate)):
        for column, factor in regression.factors.items():
            having = set(label_text(cells[column][cells[covariate.name].notna()]))
            wanted = set(label_text(pd.Series([at[column]]))) if column in at else set()
            if lacking := (set(factor.levels) if factor in by else wanted) - having:
                raise InputError(f"{column} {min(lacking)!r} has no {covariate.name}, so no slope.")
            if len(having) == 1:
                at = {column: having.pop()} | at
    return at


def _pairs(predictor: Predictor, at: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Each pair of values to compare, by their labels."""
    if isinstance(predictor, Factor):
        return [{a: a, b: b} for a, b in combinations(predictor.levels, 2)]
    middle, half = at.get(predictor.name, predictor.centre), predictor.scale / 2
    return [{f"{predictor.name} - SD/2": middle - half, f"{predictor.name} + SD/2": middle + half}]
