"""One term of a formula, as columns of a design matrix."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
import pandas as pd

from bayescat.hierarchy.predictors import Covariate, Factor, Predictor, refuse_gaps
from bayescat.modelling.formulas import Columns


@dataclass(frozen=True)
class Term:
    name: str
    factors: tuple[tuple[Factor, bool], ...]  # each with whether it is coded by contrasts
    covariates: tuple[Covariate, ...]
    absent: frozenset[int] = frozenset()  # columns of groups that do not have the covariate
    shares_a_spread: bool = True  # between subjects; otherwise each column has its own

    @classmethod
    def of(
        cls,
        columns: Columns,
        among: Sequence[Columns],
        predictors: Mapping[str, Predictor],
        table: pd.DataFrame,
    ) -> Term:
        """A factor gets contrasts if the term without it is in `among`, else a column a level."""
        others, parts = set(map(frozenset, among)), [predictors[name] for name in columns]
        term = cls(
            ":".join(columns),
            tuple(
                (p, frozenset(columns) - {p.name} in others) for p in parts if isinstance(p, Factor)
            ),
            tuple(p for p in parts if isinstance(p, Covariate)),
        )
        if term.covariates and term.factors and not any(coded for _, coded in term.factors):
            has_values = table[[p.name for p in term.covariates]].notna().all(axis=1)
            is_present = term._weights(table[has_values]).any(axis=0)
            term = replace(term, absent=frozenset(np.flatnonzero(~is_present).tolist()))
        return term

    @property
    def labels(self) -> list[str]:
        by_factor = [factor.coding(contrasts=coded)[1] for factor, coded in self.factors]
        slopes = [covariate.name for covariate in self.covariates]
        labels = [":".join([*parts, *slopes]) for parts in product(*by_factor)]
        return [label for k, label in enumerate(labels) if k not in self.absent]

    def matrix(self, table: pd.DataFrame) -> np.ndarray:
        """A factor that `table` lacks is averaged over, and a covariate is held at its mean."""
        weights = np.delete(self._weights(table), list(self.absent), axis=1)
        if self.absent:  # average over the groups that have the covariate, not over all
            total = weights.sum(axis=1, keepdims=True)
            weights = weights / np.where(total > 0, total, 1)
        for covariate in self.covariates:
            if covariate.name not in table:
                return np.zeros_like(weights)
            values = covariate.standardized(table[covariate.name])
            is_needed = weights.any(axis=1) if self.absent else True
            refuse_gaps(table, covariate, np.isnan(values) & is_needed)
            weights = weights * np.nan_to_num(values)[:, None]
        return weights

    def _weights(self, table: pd.DataFrame) -> np.ndarray:
        weights = np.ones((len(table), 1))
        for factor, coded in self.factors:
            coding, _ = factor.coding(contrasts=coded)
            if factor.name in table:
                rows = coding[factor.codes(table)]
            else:
                rows = coding.mean(axis=0, keepdims=True)
            n_columns = weights.shape[1] * rows.shape[1]
            weights = (weights[:, :, None] * rows[:, None, :]).reshape(len(table), n_columns)
        return weights


def coded_by_level(terms: Sequence[Term]) -> list[Term]:
    """Subject terms in which a factor of three or more levels has an effect for each level.

    Each of those effects has its own spread, so that with free correlations they can have any
    covariance, under a prior that treats the levels alike. Contrasts could do only one or the
    other. A term that the levels' effects take in, such as the intercept, is left out.
    """

    def columns(term: Term) -> frozenset[str]:
        return frozenset([f.name for f, _ in term.factors] + [c.name for c in term.covariates])

    recoded, taken_in = [], set()
    for term in terms:
        if many := {factor.name for factor, _ in term.factors if len(factor.levels) > 2}:
            factors = tuple((f, coded and f.name not in many) for f, coded in term.factors)
            term = replace(term, factors=factors, shares_a_spread=False)
            taken_in |= {columns(term) - {name} for name in many}
        recoded.append(term)
    return [term for term in recoded if columns(term) not in taken_in]
