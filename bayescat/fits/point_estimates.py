"""Each subject alone, by maximum likelihood or MAP, on the same kernel as the sampler."""

import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import optimize
from scipy.stats import qmc
from threadpoolctl import threadpool_limits

from bayescat.data import Trials
from bayescat.data.labels import label_text, listed
from bayescat.display import shown_whole
from bayescat.errors import ConvergenceWarning, InputError, unknown_name
from bayescat.hierarchy import Hierarchy, Regression
from bayescat.hierarchy.likelihood import Likelihood
from bayescat.modelling import Model
from bayescat.modelling.priors import JointPrior

type Objective = Callable[[np.ndarray], tuple[float, np.ndarray]]

_FARTHEST = 30.0  # on the link scale, where a probability is within 1e-13 of its bound
_SETTLED, _MOST_RESTARTS = 1e-3, 10


@threadpool_limits.wrap(limits=1)  # BLAS's threads only wait for each other on such small problems
@shown_whole
def fit_subjects(
    model: Model, data: Trials, method: str = "mle", *, seed: int | None = 0, starts: int = 16
) -> pd.DataFrame:
    """Point estimates for each subject, with no pooling.

    Effects that vary within subjects are estimated for each; those between subjects play no part.

    Parameters
    ----------
    method
        ``"mle"``, or ``"map"`` to add the priors of the group's means and effects, which are
        densities on the link scale.
    starts
        The number of searches, begun at points that span every parameter's prior.

    Returns
    -------
    DataFrame
        By subject: the parameters on the natural scale, ``log_likelihood``, ``aic``, ``bic``,
        ``converged`` and ``n_trials``. A parameter that varies by a factor has a further column
        for each level, and a covariate's slope is per standard deviation on the link scale.
        ``converged`` is False where the search failed, and the estimates are then NaN. It is also
        False where an estimate has run away, so that a far larger one fits as well: the
        log-likelihood then holds, but the estimates mean nothing.
    """
    likelihood = Likelihood(model, data)
    hierarchy, scorer, own = likelihood.hierarchy, likelihood.scorer, likelihood.coefficients
    model.check_estimable(data)
    if method not in ("mle", "map"):
        raise unknown_name("There is no method", method, ["mle", "map"])
    if starts < 1 or not model.free:
        raise InputError("fit_subjects needs at least one start, and a parameter that is free.")
    priors = [hierarchy.coefficient_priors[k] for k in own]
    spanning = 0.02 + 0.96 * qmc.LatinHypercube(len(own), rng=seed).random(starts)
    points = np.transpose([p.distribution.ppf(q) for p, q in zip(priors, spanning.T, strict=True)])
    is_map, prior = method == "map", JointPrior(priors)
    ends = prior.support if is_map else np.tile([-np.inf, np.inf], (len(own), 1))
    bounds = np.clip(np.add(ends, [2e-6, -2e-6]), -_FARTHEST, _FARTHEST)
    penalty = partial(_penalty, prior) if is_map else lambda x: (0.0, np.zeros_like(x))

    coefficients = np.zeros((len(data.subjects), len(hierarchy.coefficients)))
    rows, unbounded = [], _unbounded(hierarchy, own)
    undetermined: dict[str, list[str]] = {}
    for subject in range(len(data.subjects)):
        share = scorer.of_subjects(subject, subject + 1, scorer.parts)
        design = hierarchy.matrix[share.slots][:, own].toarray()

        def loss(x: np.ndarray, share: Any = share, design: Any = design) -> tuple[float, Any]:
            scores, slopes = scorer.program.with_gradient(design @ x, share.data)
            cost, slope = penalty(x)
            return cost - scores.sum(), slope - slopes @ design

        n_trials = int(share.is_scored.sum())
        best = _search(loss, points, bounds) if n_trials else None
        coefficients[subject, own] = np.nan if best is None else best
        runaways = [] if best is None or is_map else [*_runaways(loss, best, bounds, unbounded)]
        found = np.nan if best is None else penalty(best)[0] - loss(best)[0]
        n_free = np.linalg.matrix_rank(design) if design.size else 0
        aic, bic = 2 * n_free - 2 * found, n_free * np.log(max(n_trials, 1)) - 2 * found
        rows.append((found, aic, bic, best is not None and not runaways, n_trials))
        for name in runaways:
            undetermined.setdefault(name, []).append(data.subjects[subject])
    for name, who in undetermined.items():
        warnings.warn(
            f"The trials set no limit to {name} for subject {listed(who)}, so `converged` is "
            "False and the estimates mean nothing. Use method='map', or bc.fit.",
            ConvergenceWarning,
            skip_file_prefixes=(str(Path(__file__).parents[1]),),
        )
    scores = pd.DataFrame(rows, columns=["log_likelihood", "aic", "bic", "converged", "n_trials"])
    table = pd.concat([_estimates(hierarchy, coefficients), scores], axis=1)
    return table.set_axis(pd.Index(data.subjects, name="subject"))


def _search(loss: Objective, points: np.ndarray, bounds: np.ndarray) -> np.ndarray | None:
    """The lowest point found, or None unless searching again from it gains nothing.

    That test holds at a kink too, where the optimizer's own test of the gradient cannot.
    """
    descend = partial(_descend, loss, bounds=bounds)
    with np.errstate(all="ignore"):
        ends = [end for end in map(descend, points) if np.isfinite([end.fun, *end.jac]).all()]
        if not ends:
            return None
        best = min(ends, key=lambda end: end.fun)
        for _ in range(_MOST_RESTARTS):
            # Far out on the link scale the slope vanishes, so one search starts nearer in.
            again = min(map(descend, [best.x, np.clip(best.x, -4, 4)]), key=lambda end: end.fun)
            if not again.fun < best.fun - _SETTLED:
                return best.x
            best = again
    return None


def _descend(loss: Objective, start: np.ndarray, bounds: np.ndarray) -> optimize.OptimizeResult:
    return optimize.minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds)


def _unbounded(hierarchy: Hierarchy, own: np.ndarray) -> dict[int, Regression]:
    """The parameters whose natural scale has no end, by their intercept's position in `own`."""
    return {
        int(np.searchsorted(own, hierarchy.coefficients_of[name].start)): regression
        for name, regression in hierarchy.regressions.items()
        if regression.link.kind in ("log", "identity")
    }


def _runaways(
    loss: Objective, best: np.ndarray, bounds: np.ndarray, unbounded: dict[int, Regression]
) -> Iterator[str]:
    """The parameters that can be held far beyond their estimate, if the others adjust, at no loss.

    Far is ten times as large, and for an estimate near 0 at least as large as the prior expects.
    """
    for k, regression in unbounded.items():
        start, held, prior = best.copy(), bounds.copy(), regression.priors[0].distribution
        if regression.link.kind == "log":
            start[k] = max(best[k] + np.log(10), prior.median())
        else:
            start[k] = np.copysign(max(10 * abs(best[k]), *abs(prior.ppf([0.05, 0.95]))), best[k])
        held[k] = start[k]
        with np.errstate(all="ignore"):
            if _descend(loss, start, held).fun < loss(best)[0] + _SETTLED:
                yield regression.name


def _penalty(prior: JointPrior, x: np.ndarray) -> tuple[float, np.ndarray]:
    heights, slopes = prior.with_slopes(x)
    return -heights.sum(), -slopes


def _estimates(hierarchy: Hierarchy, coefficients: np.ndarray) -> pd.DataFrame:
    columns: dict[str, np.ndarray] = {}
    for name, regression in hierarchy.regressions.items():
        own, cells = coefficients[:, hierarchy.coefficients_of[name]], hierarchy.cells[name]
        factors = [column for column, factor in regression.factors.items() if factor.is_within]
        conditions = {"": (pd.DataFrame(index=[0]), hierarchy.subjects)}
        keys = [label_text(cells[factor]) for factor in factors]
        for levels, rows in cells.groupby(keys) if keys else []:
            label = ", ".join(f"{f}={level}" for f, level in zip(factors, levels, strict=True))
            conditions[f"[{label}]"] = rows[factors].iloc[:1], tuple(rows["subject"])
        for label, (table, who) in conditions.items():
            values = regression.link.to_natural(own @ regression.group_matrix(table)[0].T)
            values[~np.isin(hierarchy.subjects, who)] = np.nan
            columns |= {c + label: values[:, k] for k, c in enumerate(regression.components)}
        at_means = regression.group_matrix(cells[factors])
        for k in np.flatnonzero(regression.is_within & ~at_means.any(axis=(0, 1))):
            columns[regression.coefficients[k]] = own[:, k]
    return pd.DataFrame(columns)
