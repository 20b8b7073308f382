"""Leave-one-out cross-validation over trials, and WAIC."""

from collections.abc import Callable

import arviz_stats as azs
import numpy as np

from bayescat.comparison.chunks import over_trials
from bayescat.comparison.coverage import Coverage, PartChoice, Parts, scored_parts
from bayescat.comparison.psis import leave_one_out, log_mean_exp, reliable_k
from bayescat.comparison.scores import Loo, Score, Waic, totals
from bayescat.comparison.work import once_per_fit
from bayescat.errors import InputError, unknown_name
from bayescat.fits.result import Fit

_RELIABLE_VARIANCE = 0.4  # of a trial's log-likelihood, for WAIC (Vehtari et al., 2017)


def loo(fit: Fit, part: PartChoice = None) -> Loo:
    """Estimate how well each trial is predicted from the others, by PSIS-LOO.

    Parameters
    ----------
    part
        ``"gaze"`` or ``"choice"``; by default, their sum.

    Returns
    -------
    ELPDDataLOO
        ``elpd_i`` and ``pareto_k`` have a value for each scored trial, in time order. Their
        coordinates name the trial, and ``row`` is its label in the input's index. k is NaN where
        the draws agree so closely that nothing needs smoothing.
    """
    coverage = _coverage(fit, part)
    elpd, k, fitted = _leave_one_out(fit, coverage.parts)
    good_k = reliable_k(len(fit.draws))
    return Loo(
        **_shared_fields(fit, coverage, elpd),
        p=float((fitted - elpd).sum()),
        warning=bool((k > good_k).any()),
        good_k=good_k,
        pareto_k=coverage.labelled(k, "pareto_k"),
    )


def waic(fit: Fit, part: PartChoice = None) -> Waic:
    """The widely applicable information criterion, on the log scale: higher is better.

    Parameters
    ----------
    part
        ``"gaze"`` or ``"choice"``; by default, their sum.

    Returns
    -------
    ELPDData
        ``elpd_i`` is labelled as in `loo`. ``warning`` is set if any trial's log-likelihood has a
        variance over 0.4 between draws, where `loo` is the safer estimate.
    """
    coverage = _coverage(fit, part)
    fitted, variance = _mean_and_variance(fit, coverage.parts)
    return Waic(
        **_shared_fields(fit, coverage, fitted - variance),
        p=float(variance.sum()),
        warning=bool((variance > _RELIABLE_VARIANCE).any()),
    )


def _coverage(fit: Fit, part: PartChoice) -> Coverage:
    if not isinstance(fit, Fit):
        raise InputError(
            f"Pass one result of bc.fit or bc.load, not a {type(fit).__name__}. For several "
            "models, use bc.compare."
        )
    if len(fit.draws) < 2:
        raise InputError("One draw says nothing about prediction. Fit with more draws.")
    return Coverage.of(fit.scorer, scored_parts(fit.scorer, part))


def _shared_fields(fit: Fit, coverage: Coverage, elpd: np.ndarray) -> dict:
    return totals(coverage.labelled(elpd, "elpd_i")) | {
        "n_samples": len(fit.draws),
        "coverage": coverage,
        "converged": fit.converged,
        "is_partial": fit.is_partial,
    }


@once_per_fit
def _leave_one_out(fit: Fit, parts: Parts) -> np.ndarray:
    r_eff = _relative_efficiency(fit)
    return over_trials(fit, parts, lambda x: [*leave_one_out(x, r_eff), log_mean_exp(x)])


@once_per_fit
def _mean_and_variance(fit: Fit, parts: Parts) -> np.ndarray:
    return over_trials(fit, parts, lambda x: [log_mean_exp(x), x.var(axis=1, ddof=1)])


@once_per_fit
def _relative_efficiency(fit: Fit) -> float:
    """Effective draws per draw, which sets the length of the tails, as `arviz.loo` takes it."""
    if fit.n_chains == 1 or not fit.model.free:
        return 1.0
    ess = azs.ess(fit.idata.posterior.dataset, method="mean")
    return np.hstack([values.to_numpy().ravel() for values in ess.values()]).mean() / len(fit.draws)


def criterion_named(ic: str) -> Callable[[Fit, PartChoice], Score]:
    criteria = {"loo": loo, "waic": waic}
    if str(ic).lower() not in criteria:
        raise unknown_name("There is no criterion", ic, criteria)
    return criteria[ic.lower()]
