"""`fit`: from a model and trials to a posterior that has been checked."""

import secrets
import warnings
from dataclasses import replace
from typing import Any

import joblib
import numpy as np
import xarray as xr
from threadpoolctl import threadpool_limits

from bayescat.data import Trials
from bayescat.errors import ConvergenceWarning, InputError, check_whole, unknown_name
from bayescat.files import holding_ctrl_c
from bayescat.fits.diagnosis import diagnose
from bayescat.fits.result import Fit
from bayescat.fits.settings import Settings
from bayescat.fits.statistics import FOR_A_FIT
from bayescat.hierarchy import Hierarchy
from bayescat.modelling import Model
from bayescat.modelling.scoring import Scorer
from bayescat.sampling import running
from bayescat.sampling.density import Density

DEFAULTS = {
    "default": {"draws": 250, "tune": 80, "target_accept": 0.85},
    "nuts": {"draws": 1000, "tune": 1000, "target_accept": 0.9},
}

_TIE_BREAK = 1e-12
_IDENTICAL_DRAWS = 25


def fit(
    model: Model,
    data: Trials,
    *,
    draws: int | None = None,
    tune: int | None = None,
    chains: int = 4,
    seed: int | None = None,
    target_accept: float | None = None,
    cores: int | None = None,
    progress: bool = True,
    log_likelihood: bool = False,
    sampler: str = "default",
) -> Fit:
    """Sample the hierarchical posterior. A fit that has not converged says so.

    Ctrl-C returns the draws made so far, marked as partial.

    Parameters
    ----------
    draws
        For each chain. By default `fit` goes on until it has converged, up to 5,000.
    tune
        Warm-up draws for each chain: by default 80.
    seed
        The same seed gives the same draws. Without one, one is chosen and kept in `Fit.options`.
    target_accept
        0.85 by default. Higher values take smaller steps.
    cores
        The most to use; by default, all. They do not change the draws.
    log_likelihood
        True adds every trial's log-likelihood in every draw to `Fit.idata`, for ``az.loo``.
        `loo` and `compare` do not need it.
    sampler
        ``"nuts"`` samples the same posterior by nutpie, from `build_model`, in one run of 1,000
        draws after 1,000 of warm-up. It is far slower, and does not search for modes.
    """
    if sampler not in DEFAULTS:
        raise unknown_name("There is no sampler", sampler, DEFAULTS)
    asked = {"draws": draws, "tune": tune, "target_accept": target_accept}
    chosen: dict[str, Any] = DEFAULTS[sampler] | {k: x for k, x in asked.items() if x is not None}
    seed = secrets.randbits(32) if seed is None else seed
    settings = Settings(**chosen, chains=chains, seed=seed, method=sampler)
    if cores is not None:
        check_whole("cores", cores)
    hierarchy = Hierarchy(model, data)
    model.check_estimable(data)
    scorer = Scorer(model, data, hierarchy.slots)
    if not (n_scored := int(scorer.scored(scorer.parts).sum())):
        raise InputError(f"{data.source} has no trial to score: all are missed or excluded.")
    most = _most_draws(hierarchy, settings, n_scored * log_likelihood)

    cores = cores or joblib.cpu_count()
    if not model.free:
        result = _without_sampling(hierarchy, settings)
    elif sampler == "nuts":
        from bayescat.sampling.nuts import sample_by_nuts  # importing PyMC takes seconds

        result = sample_by_nuts(hierarchy, settings, cores, progress)
    else:
        density, standard = Density(hierarchy, scorer.program, cores), None if draws else FOR_A_FIT
        with threadpool_limits(1):  # BLAS's threads would only slow it, and change its rounding
            result = running.sample(density, settings, standard, most_draws=most, progress=progress)
    with holding_ctrl_c():  # the draws are made, and only returning keeps them
        result.scorer = scorer
        result.options |= {"draws": draws and settings.draws} | (
            {"sampler": sampler} if sampler == "nuts" else {}
        )
        if log_likelihood and not result.is_partial:
            result.idata["log_likelihood"] = _log_likelihood_group(result)
        if not result.converged:
            message = f"{model.name}: {diagnose(result, notes=False)}"
            with warnings.catch_warnings():  # forgets earlier warnings, so that a repeat is shown
                warnings.warn(message, ConvergenceWarning, stacklevel=2)
    return result


def _most_draws(hierarchy: Hierarchy, settings: Settings, n_scores: int) -> int:
    each = running.bytes_of_a_draw(hierarchy, settings.chains, n_scores) or 1
    if each * settings.draws > (limit := running.MOST_BYTES_OF_DRAWS):
        raise InputError(
            f"{settings.chains} chains of {settings.draws:,} draws would need "
            f"{each * settings.draws / 2**30:,.0f} GB of memory; the limit is {limit / 2**30:.0f} "
            f"GB. Ask for fewer draws{', or leave out log_likelihood=True' * bool(n_scores)}."
        )
    return min(limit // each, running.MOST_DRAWS)


def _log_likelihood_group(result: Fit) -> xr.DataTree:
    scorer, posterior = result.scorer, result.idata["posterior"]
    values = result.pointwise(scorer.parts).reshape(result.n_chains, posterior.sizes["draw"], -1)
    # ArviZ stops at a trial that all draws score alike, such as a block's first, so ties are
    # broken by about 1e-12.
    tie_breaks = np.random.default_rng(0).uniform(0, _TIE_BREAK, (*values.shape[:2], 1))
    values *= 1 + tie_breaks
    values -= tie_breaks
    positions = result.data.timeline.row[scorer.scored(scorer.parts)]  # as for frame.iloc
    coords = {"chain": posterior["chain"], "draw": posterior["draw"], "position": positions}
    return xr.DataTree(xr.Dataset({"action": (list(coords), values)}, coords))


def _without_sampling(hierarchy: Hierarchy, settings: Settings) -> Fit:
    """With nothing free, every draw is the same. A few serve whatever asks for draws."""
    settings = replace(settings, draws=_IDENTICAL_DRAWS)
    draws = hierarchy.prior_draws(settings.chains * settings.draws, np.random.default_rng(0))
    is_divergent = np.zeros((settings.chains, settings.draws), bool)
    return Fit(
        hierarchy, draws, xr.Dataset({"diverging": (["chain", "draw"], is_divergent)}), settings
    )
