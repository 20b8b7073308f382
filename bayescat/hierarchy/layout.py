"""All of a model's regressions as one sparse map from the unknowns to its link-scale values."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse, stats

from bayescat.data import Trials
from bayescat.data.labels import encode
from bayescat.hierarchy.regression import Regression
from bayescat.modelling import Model, Prior
from bayescat.modelling.model import check_pair, fixed_for
from bayescat.modelling.settings import Slots

CORRELATION_SHAPE = 2.0  # of the LKJ prior

_TAKEN = {"chain", "draw", "subject", "effect", "coefficient", "spread", "correlation", "pair"}
_TAKEN |= {"subject_effect", "z", "action", "feature", "option"}


@dataclass(frozen=True)
class Draws:
    """Values of the unknowns, along a first axis of draws."""

    coefficient: np.ndarray  # (draw, coefficient)
    spread: np.ndarray  # (draw, spread)
    subject_effect: np.ndarray  # (draw, subject, effect)
    correlation: np.ndarray | None  # (draw, effect, effect)

    def __len__(self) -> int:
        return len(self.coefficient)

    def __getitem__(self, which: np.ndarray | slice) -> Draws:
        return Draws(*(None if x is None else x[which] for x in vars(self).values()))  # type: ignore[arg-type]

    def spaced(self, n_draws: int) -> np.ndarray:
        """The positions of this many draws, evenly spaced, with repeats if there are too few."""
        return np.arange(n_draws) * len(self) // n_draws


class Hierarchy:
    """``values = matrix @ [coefficients, subject effects]``, which the trials reach by `slots`.

    A parameter has a value for each cell: a distinct row of subject and predictors.
    Passing `fitted` applies its coding of the predictors to other data.

    Correlated subject effects are coded by level, as `Regression` describes. `by_contrasts` codes
    them as independent ones are, which is what the draws of a fit by bayescat 0.1 mean.
    """

    def __init__(
        self,
        model: Model,
        data: Trials,
        fitted: Hierarchy | None = None,
        *,
        by_contrasts: bool = False,
    ) -> None:
        check_pair(model, data)
        model = fixed_for(model, data)
        self.model, self.data, self.subjects = model, data, data.subjects
        by_level = model.correlated and not by_contrasts
        self.regressions: dict[str, Regression] = (
            fitted.regressions
            if fitted
            else {name: Regression(model, name, data, by_level=by_level) for name in model.free}
        )
        self.coefficients: list[str] = []
        self.effects: list[str] = []
        self.coefficient_priors: list[Prior] = []
        self.coefficients_of: dict[str, slice] = {}
        self.effects_of: dict[str, slice] = {}
        for name, regression in self.regressions.items():
            self.coefficients_of[name] = _append(self.coefficients, regression.coefficients)
            self.effects_of[name] = _append(self.effects, regression.effects)
            self.coefficient_priors += regression.priors
        self.is_correlated = model.correlated and len(self.effects) > 1

        self.cells: dict[str, pd.DataFrame] = {}
        self.values_of: dict[str, slice] = {}
        self.slots: dict[str, Slots] = {}
        self.n_values = 0
        for regression in self.regressions.values():
            self._add_cells(regression)
        self._assign_spreads(fitted)

    def applied_to(self, data: Trials) -> Hierarchy:
        """The same unknowns over other trials, whose predictors and features are coded alike."""
        known, features = self.data.features, data.features
        if known and features and known.names == features.names and features is not known:
            data = replace(data, features=features.scaled_like(known))
        return Hierarchy(self.model, data, self)

    def _add_cells(self, regression: Regression) -> None:
        name, width = regression.name, len(regression.components)
        table = regression.table(self.data).iloc[self.data.timeline.nearest_row]
        cell = table.groupby(list(table), sort=False, dropna=False).ngroup().to_numpy()
        self.cells[name] = table.iloc[np.unique(cell, return_index=True)[1]]
        by_trial = self.n_values + cell[:, None] * width + np.arange(width)
        self.slots[name] = Slots(
            by_trial if regression.is_vector else by_trial[:, 0], regression.link
        )
        self.values_of[name] = slice(self.n_values, self.n_values + len(self.cells[name]) * width)
        self.n_values = self.values_of[name].stop

    def _assign_spreads(self, fitted: Hierarchy | None) -> None:
        """One spread for each term, and for each group where the user asked."""
        priors = dict(zip(fitted.spreads, fitted.spread_priors, strict=True)) if fitted else {}
        labels = []
        for name, regression in self.regressions.items():
            people = self.cells[name].drop_duplicates("subject")
            group = np.full(len(people), "", object)
            for factor in regression.spread_factors:
                level = np.array(factor.levels, object)[factor.codes(people)]
                group += f" | {factor.name}[" + level + "]"
            for term in regression.effect_terms:
                labels.append(term + group)
                priors |= dict.fromkeys(sorted(set(labels[-1])), regression.setting.sd_prior)
        self.spreads: list[str] = list(priors)
        self.spread_priors: list[Prior] = list(priors.values())
        positions = encode(pd.Series(np.ravel(labels)), self.spreads)
        self.spread_of = positions.reshape(len(self.effects), len(self.subjects)).T

    @cached_property
    def matrix(self) -> sparse.csr_array:
        n_coefficients, n_effects = len(self.coefficients), len(self.effects)
        rows, columns, weights = [np.zeros(0, int)], [np.zeros(0, int)], [np.zeros(0)]
        for name, regression in self.regressions.items():
            cells = self.cells[name]
            subject = encode(cells["subject"], self.subjects)
            first_effect = n_coefficients + subject * n_effects + self.effects_of[name].start
            for block, first in [
                (
                    regression.group_matrix(cells),
                    np.full(len(cells), self.coefficients_of[name].start),
                ),
                (regression.subject_matrix(cells), first_effect),
            ]:
                cell, component, column = np.nonzero(block)
                rows.append(self.values_of[name].start + cell * block.shape[1] + component)
                columns.append(first[cell] + column)
                weights.append(block[cell, component, column])
        shape = self.n_values, n_coefficients + len(self.subjects) * n_effects
        positions = np.concatenate(rows), np.concatenate(columns)
        return sparse.csr_array((np.concatenate(weights), positions), shape)

    @cached_property
    def owner(self) -> np.ndarray:
        """For each of the values, its subject's position."""
        owner = np.zeros(self.n_values, np.int64)
        for slots in self.slots.values():
            owner[slots.by_trial.T] = self.data.timeline.subject
        return owner

    @cached_property
    def effect_design(self) -> sparse.csr_array:
        """How each of a subject's effects adds to their values, as (value, effect)."""
        entries = self.matrix[:, len(self.coefficients) :].tocoo()
        positions = entries.row, entries.col % max(len(self.effects), 1)
        return sparse.csr_array((entries.data, positions), (self.n_values, len(self.effects)))

    @cached_property
    def loading(self) -> np.ndarray:
        """How far each subject effect must move to cancel a change in each coefficient."""
        loading = np.zeros((*self.spread_of.shape, len(self.coefficients)))
        for name, regression in self.regressions.items():
            if not regression.effects:
                continue
            cells, block = self.cells[name], (self.effects_of[name], self.coefficients_of[name])
            group, own = regression.group_matrix(cells), regression.subject_matrix(cells)
            for subject, rows in enumerate(cells.groupby("subject", sort=False).indices.values()):
                found = np.linalg.lstsq(np.vstack(own[rows]), np.vstack(group[rows]))
                loading[subject][block] = found[0]
        return loading

    def values(self, draws: Draws, draw: int) -> np.ndarray:
        """The flat vector of link-scale values in one draw."""
        return self.matrix @ np.append(draws.coefficient[draw], draws.subject_effect[draw])

    def subject_values(self, draws: Draws, first: int, stop: int, slots: np.ndarray) -> np.ndarray:
        """As (draw, slot), some values that belong to the subjects from `first` up to `stop`."""
        rows, n_coefficients = self.matrix[slots], len(self.coefficients)
        own = rows[:, n_coefficients:][:, first * len(self.effects) : stop * len(self.effects)]
        effects = draws.subject_effect[:, first:stop].reshape(len(draws), -1)
        return np.ascontiguousarray(
            draws.coefficient @ rows[:, :n_coefficients].T + effects @ own.T
        )

    def by_trial(self, draws: Draws, draw: int) -> dict[str, np.ndarray]:
        """Each free parameter's natural value on every trial of the timeline, in one draw."""
        values = self.values(draws, draw)
        return {
            name: regression.link.to_natural(values[self.slots[name].by_trial])
            for name, regression in self.regressions.items()
        }

    def link_values(self, draws: Draws, name: str, table: pd.DataFrame) -> np.ndarray:
        """A parameter at each row of `table`, as (draw, row, component).

        With a ``subject`` column these are the subjects' values, and otherwise the group's.
        """
        regression = self.regressions[name]
        coefficients = draws.coefficient[:, self.coefficients_of[name]]
        values = np.einsum("rck,dk->drc", regression.group_matrix(table), coefficients)
        if "subject" in table:
            effects = draws.subject_effect[:, :, self.effects_of[name]]
            effects = effects[:, encode(table["subject"], self.subjects)]
            values += np.einsum("rck,drk->drc", regression.subject_matrix(table), effects)
        return values

    def log_prior(self, draws: Draws) -> np.ndarray:
        """The log-density of each draw's group level, up to a constant."""
        priors = [*self.coefficient_priors, *self.spread_priors]
        columns = np.hstack([draws.coefficient, draws.spread]).T
        total = np.zeros(len(draws))
        total += sum(p.distribution.logpdf(x) for p, x in zip(priors, columns, strict=True))
        if draws.correlation is not None:
            total += (CORRELATION_SHAPE - 1) * np.linalg.slogdet(draws.correlation)[1]
        return np.asarray(total)

    def prior_draws(self, n_draws: int, rng: np.random.Generator) -> Draws:
        def sample(priors: list[Prior]) -> np.ndarray:
            columns = [prior.distribution.rvs(n_draws, random_state=rng) for prior in priors]
            return np.reshape(columns, (len(priors), n_draws)).T

        correlation = _lkj(len(self.effects), n_draws, rng) if self.is_correlated else None
        population = sample(self.coefficient_priors), sample(self.spread_priors)
        return self.new_subjects(Draws(*population, np.empty((n_draws, 0, 0)), correlation), rng)

    def new_subjects(self, draws: Draws, rng: np.random.Generator) -> Draws:
        """The same populations, with this study's subjects drawn afresh from each."""
        effects = rng.standard_normal((len(draws), *self.spread_of.shape))
        if draws.correlation is not None:
            effects = effects @ np.linalg.cholesky(draws.correlation).mT
        effects *= draws.spread[:, self.spread_of]
        return Draws(draws.coefficient, draws.spread, effects, draws.correlation)


def subject_variable(parameter: str) -> str:
    """The name under which the subjects' values of a parameter stand."""
    return f"{parameter}_subject" if parameter in _TAKEN else parameter


def _append(labels: list[str], more: list[str]) -> slice:
    labels += more
    return slice(len(labels) - len(more), len(labels))


def _lkj(size: int, n_draws: int, rng: np.random.Generator) -> np.ndarray:
    """A Wishart matrix with these degrees of freedom has LKJ-distributed correlations."""
    wishart = stats.wishart(2 * CORRELATION_SHAPE + size - 1, np.eye(size))
    covariance = wishart.rvs(n_draws, rng).reshape(n_draws, size, size)
    scale = np.sqrt(np.diagonal(covariance, axis1=1, axis2=2))
    return covariance / (scale[:, :, None] * scale[:, None, :])
