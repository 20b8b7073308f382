"""One free parameter's regression on the link scale."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd
from scipy.linalg import helmert

from bayescat.data import Trials
from bayescat.errors import InputError
from bayescat.hierarchy.predictors import Factor, describe, predictor_table
from bayescat.hierarchy.refusals import refuse_doubtful_values, refuse_large_terms
from bayescat.hierarchy.terms import Term, coded_by_level
from bayescat.modelling import Model
from bayescat.modelling.formulas import Columns, parse
from bayescat.modelling.settings import rows_where_free


class Regression:
    """``link(value) = group_matrix @ coefficients + subject_matrix @ subject_effects``.

    A vector has a link value for each element, and shares build theirs from contrasts, so
    both matrices have the shape (row, component, column). With `by_level`, subjects have an effect
    in each level of a factor that has three or more, in the place of an intercept and contrasts.

    Attributes
    ----------
    components
        The names of the values that the parameter has in each cell: one, or a share a level.
    coefficients, effects
        The labels of the two matrices' columns.
    is_within
        For each coefficient, whether one subject's trials could tell it.
    effect_terms
        For each subject effect, the name of its spread, which a term's contrasts share.
    """

    def __init__(self, model: Model, name: str, data: Trials, *, by_level: bool) -> None:
        self.name, self.setting, self.link = name, model.free[name], model.link(name)
        formula, spread = parse(self.setting.formula), parse(self.setting.sd)
        table = predictor_table(data, [*formula.kinds, *spread.kinds])
        self._applies = partial(rows_where_free, model, name)
        table = table[table["subject"].isin(data.included) & self._applies(data)]
        if table.empty:
            raise InputError(f"{name} is free in a level that {data.source} does not have. Fix it.")
        self.predictors = {c: describe(table, c, kind) for c, kind in formula.kinds.items()}
        groups = [describe(table, column, "factor") for column in spread.kinds]
        self.spread_factors = [factor for factor in groups if isinstance(factor, Factor)]
        if spread.subject_terms or any(factor.is_within for factor in self.spread_factors):
            raise InputError(f"{name}: sd={self.setting.sd!r} must name groups of subjects.")

        by_subject = formula.subject_terms or self._default_subject_terms(formula.terms)
        for column in {column for term in by_subject for column in term}:
            if not self.predictors[column].is_within:
                raise InputError(
                    f"{name}: {column} does not vary within subjects, so it has no subject slope. "
                    f"For a spread in each group, use bc.free(..., sd='~ {column}')."
                )
        if data is not model.saved_trials:
            refuse_large_terms([*formula.terms, *by_subject], self.predictors)
            for predictor in [*self.predictors.values(), *self.spread_factors]:
                refuse_doubtful_values(table, predictor, formula.kinds.get(predictor.name), data)
        table = table.drop_duplicates()
        self._group = [Term.of(t, formula.terms, self.predictors, table) for t in formula.terms]
        self._subject = [Term.of(t, by_subject, self.predictors, table) for t in by_subject]
        if by_level:
            self._subject = coded_by_level(self._subject)

        parameter = model.declared(name)
        self.is_vector, self.components = bool(parameter.by), parameter.components(name, data)
        self._basis, contrasts = np.eye(len(self.components)), self.components
        if parameter.is_shares:
            levels = parameter.labels(data)
            self._basis = -helmert(len(levels)).T
            contrasts = [
                f"{name}[{x} vs {', '.join(levels[:k])}]" for k, x in enumerate(levels) if k
            ]

        def labels(terms: Sequence[Term]) -> list[str]:
            parts = [label for term in terms for label in term.labels]
            return [f"{own}: {part}" if part else own for part in parts for own in contrasts]

        self.coefficients, self.effects = labels(self._group), labels(self._subject)
        self.effect_terms = [
            f"{name}: {term.name if term.shares_a_spread else label}" if term.name else name
            for term in self._subject
            for label in term.labels
            for _ in contrasts
        ]
        self.is_within = np.array(
            [
                all(self.predictors[column].is_within for column in columns)
                for columns, term in zip(formula.terms, self._group, strict=True)
                for _ in labels([term])
            ],
            bool,
        )
        n_effects = len(self.coefficients) - len(contrasts)
        self.priors = [model.prior(name)] * len(contrasts) + [self.setting.effect_prior] * n_effects
        self._check_identified(table)

    @property
    def factors(self) -> dict[str, Factor]:
        return {name: p for name, p in self.predictors.items() if isinstance(p, Factor)}

    @property
    def has_effects_by_level(self) -> bool:
        """Whether subjects have an effect, with a spread of its own, in each level of a factor."""
        return not all(term.shares_a_spread for term in self._subject)

    @property
    def columns(self) -> list[str]:
        """Every column of the trials that the parameter depends on."""
        return list(dict.fromkeys([*self.predictors, *(f.name for f in self.spread_factors)]))

    def table(self, data: Trials) -> pd.DataFrame:
        """The subject and the `columns` in each row of the trials.

        A subject who is not included counts for nothing, and nor does a row where `by` sets the
        parameter otherwise, so another value stands in for any there that is empty or unknown.
        """
        table = predictor_table(data, self.columns)
        if (counts := table["subject"].isin(data.included) & self._applies(data)).all():
            return table
        for predictor in [*self.predictors.values(), *self.spread_factors]:
            column = table[predictor.name]
            known = column.where(predictor.knows(column))
            stand_in = (
                known.groupby(table["subject"]).transform("first").fillna(known.dropna().iloc[0])
            )
            table[predictor.name] = column.where(counts | known.notna(), stand_in)
        return table

    def group_matrix(self, table: pd.DataFrame) -> np.ndarray:
        return self._matrix(self._group, table)

    def subject_matrix(self, table: pd.DataFrame) -> np.ndarray:
        return self._matrix(self._subject, table)

    def _matrix(self, terms: Sequence[Term], table: pd.DataFrame) -> np.ndarray:
        columns = np.hstack([np.empty((len(table), 0)), *(term.matrix(table) for term in terms)])
        return np.kron(columns[:, None, :], self._basis[None])

    def _default_subject_terms(self, terms: Sequence[Columns]) -> list[Columns]:
        """An intercept, and a slope for whatever part of each term varies within subjects."""
        if self.setting.pooled:
            return []
        within = [tuple(c for c in term if self.predictors[c].is_within) for term in terms]
        return list({frozenset(term): term for term in within}.values())

    def _check_identified(self, table: pd.DataFrame) -> None:
        matrix = np.hstack([term.matrix(table) for term in self._group])
        if np.linalg.matrix_rank(matrix) < matrix.shape[1]:
            raise InputError(
                f"{self.name}: these data cannot tell the effects in {self.setting.formula!r} "
                "apart. Two columns say the same thing, a combination of levels has no trials, or "
                "an interaction lacks its main effects (write a * b). Remove or merge a term."
            )
