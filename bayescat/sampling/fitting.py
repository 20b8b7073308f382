"""`fit`: from a model and trials to a posterior that has been checked."""

import secrets
import warnings
from dataclasses import replace

import joblib
import numpy as np
import xarray as xr

from bayescat.data import Trials
from bayescat.errors import ConvergenceWarning, InputError
from bayescat.files import holding_ctrl_c
from bayescat.fits.diagnosis import diagnose
from bayescat.fits.result import Fit
from bayescat.fits.settings import Settings
from bayescat.fits.statistics import FOR_A_FIT
from bayescat.hierarchy import Hierarchy
from bayescat.modelling import Model
from bayescat.modelling.scoring import Scorer
from bayescat.sampling.converging import Converging
from bayescat.sampling.sampler import MOST_BYTES_OF_DRAWS, Sampler, bytes_of_draws

DRAWS, TUNE, TUNE_WITH_JUMPS, TARGET_ACCEPT = 1000, 300, 100, 0.9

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
) -> Fit:
    """Sample the hierarchical posterior. A fit that has not converged says so.

    Ctrl-C returns the draws made so far, marked as partial.

    Parameters
    ----------
    draws
        For each chain, of NUTS alone. By default `fit` chooses: it runs until it has converged, up
        to 5,000 draws, with smaller steps or jumps between subjects' modes as needed.
    tune
        Warm-up draws for each chain: by default 300, or 100 with jumps.
    seed
        The same seed gives the same draws. Without one, one is chosen and kept in `Fit.options`.
    target_accept
        0.9 by default. Higher values take smaller steps.
    cores
        The most to use; by default, all. With more cores than chains, a large study's gradient
        is shared among them.
    log_likelihood
        True adds every trial's log-likelihood in every draw to `Fit.idata`, for ``az.loo``.
        `loo` and `compare` do not need it.
    """
    settings = Settings(
        draws=DRAWS if draws is None else draws,
        tune=TUNE if tune is None else tune,
        chains=chains,
        seed=secrets.randbits(32) if seed is None else seed,
        target_accept=TARGET_ACCEPT if target_accept is None else target_accept,
    )
    hierarchy = Hierarchy(model, data)
    model.check_estimable(data)
    scorer = Scorer(model, data, hierarchy.slots)
    if not (n_scored := int(scorer.scored(scorer.parts).sum())):
        raise InputError(f"{data.source} has no trial to score: all are missed or excluded.")
    n_kept = n_scored if log_likelihood else 0
    if (needed := bytes_of_draws(hierarchy, settings, n_kept)) > MOST_BYTES_OF_DRAWS:
        raise InputError(
            f"{chains} chains of {settings.tune:,} + {settings.draws:,} draws would need "
            f"{needed / 2**30:,.0f} GB of memory; the limit is {MOST_BYTES_OF_DRAWS / 2**30:.0f} "
            f"GB. Ask for fewer draws{', or leave out log_likelihood=True' * log_likelihood}."
        )

    if not model.free:
        return _without_sampling(hierarchy, settings)

    spare = (cores or joblib.cpu_count()) // chains
    sampler = Sampler(hierarchy, scorer.program, cores=cores, progress=progress, threads=spare)
    if draws is None:
        result = Converging(
            sampler,
            settings,
            FOR_A_FIT,
            expects_modes=True,
            tune_with_jumps=tune or TUNE_WITH_JUMPS,
            n_scores=n_kept,
        ).fit()
    else:
        result = Fit(hierarchy, *sampler.sample(settings), settings)
    with holding_ctrl_c():  # the draws are made, and only returning keeps them
        result.scorer = scorer
        result.options |= {
            "draws": draws and settings.draws,
            "tune": tune and settings.tune,
            "target_accept": settings.target_accept,
        }
        if log_likelihood and not result.is_partial:
            result.idata["log_likelihood"] = _log_likelihood_group(result)
        if not result.converged:
            message = f"{model.name}: {diagnose(result, notes=False)}"
            with warnings.catch_warnings():  # forgets earlier warnings, so that a repeat is shown
                warnings.warn(message, ConvergenceWarning, stacklevel=2)
    return result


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
