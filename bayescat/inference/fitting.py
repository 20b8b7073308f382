"""`fit`: from a model and trials to a posterior that has been checked."""

import secrets
import warnings
from dataclasses import replace

import joblib
import numpy as np
import xarray as xr

from bayescat.data import Trials
from bayescat.errors import ConvergenceWarning, InputError
from bayescat.hierarchy import Draws, Hierarchy
from bayescat.inference.chains import sample_with_jumps
from bayescat.inference.diagnosis import diagnose
from bayescat.inference.jumps import jumps_suffice, jumps_suit
from bayescat.inference.posterior import from_posterior, to_posterior
from bayescat.inference.proposals import SubjectLikelihoods, has_missed_a_mode
from bayescat.inference.result import Fit
from bayescat.inference.sampling import MOST_BYTES_OF_DRAWS, Sampler, bytes_of_draws
from bayescat.inference.settings import Settings
from bayescat.inference.statistics import LOWEST_ESS, MOST_DIVERGENT, Convergence
from bayescat.models import Model
from bayescat.models.scoring import Scorer

DRAWS, MOST_DRAWS, TUNE, TARGET_ACCEPT = 1000, 5000, 300, 0.9
_MOST_RUNS, _TUNE_WITH_JUMPS, _FEWEST_WITH_JUMPS = 3, 100, 500
_FEWEST_STEPS_FOR_JUMPS = 10_000  # with fewer, NUTS alone is as quick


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
        The same seed gives the same draws. Without one, one is chosen and kept in `Fit.settings`.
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

    spare = (cores or joblib.cpu_count()) // chains
    sampler = Sampler(hierarchy, scorer.program, cores=cores, progress=progress, threads=spare)
    longest = replace(settings, draws=MOST_DRAWS)
    if draws is None and bytes_of_draws(hierarchy, longest, n_kept) <= MOST_BYTES_OF_DRAWS:
        result = _until_converged(sampler, settings, tune or _TUNE_WITH_JUMPS)
    else:
        result = Fit(hierarchy, *sampler.sample(settings), settings)
    result.scorer = scorer
    if log_likelihood and not result.is_partial:
        result.idata["log_likelihood"] = _log_likelihood_group(result)
    if not result.converged:
        message = f"{model.name}: {diagnose(result, notes=False)}"
        with warnings.catch_warnings():  # forgets earlier warnings, so that a repeat is shown too
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
    return result


def _until_converged(sampler: Sampler, settings: Settings, tune_with_jumps: int) -> Fit:
    """After each run that fails: jumps if it was slow, smaller steps if it diverged, or more."""
    hierarchy, n_steps = sampler.hierarchy, len(sampler.program.data.observed)

    def jumping(settings: Settings, may_give_up: bool) -> Fit:
        assert sampler.last
        if not settings.jumps:  # a transition's length is now capped, so small steps cost little
            times = 10 if jumps_suffice(hierarchy, sampler.last[0]) else 4
            settings = _smaller_steps(settings, times)
        settings = replace(settings, draws=MOST_DRAWS, tune=tune_with_jumps, jumps=True)
        return _with_jumps(sampler, settings, may_give_up)

    if n_steps >= _FEWEST_STEPS_FOR_JUMPS and jumps_suit(hierarchy):
        # A rough run, only to learn the jumps from.
        survey = replace(settings, tune=100, draws=200, chains=max(4, settings.chains))
        if Fit(hierarchy, *sampler.sample(survey, deepest_tree=5), survey).is_partial:
            raise KeyboardInterrupt
        result = jumping(settings, may_give_up=True)
    else:
        result = Fit(hierarchy, *sampler.sample(settings), settings)

    for runs_left in reversed(range(_MOST_RUNS - 1)):
        settings, found = result.settings, result.convergence
        if result.is_partial or settings.draws == MOST_DRAWS:
            break
        has_diverged = found.divergent >= MOST_DIVERGENT
        try:
            if (not result.converged) if settings.jumps else _needs_jumps(sampler, found):
                settings = _smaller_steps(settings, 4 if has_diverged else 1)
                result = jumping(settings, may_give_up=runs_left > 0)
            elif result.converged:
                break
            elif has_diverged:
                settings = _smaller_steps(settings, 4)
                result = Fit(hierarchy, *sampler.sample(settings), settings)
            else:
                result = _lengthened(sampler, result)
        except KeyboardInterrupt:  # no new draws yet, so the earlier run is the partial result
            result.settings = replace(result.settings, draws=MOST_DRAWS)
    return result


def _needs_jumps(sampler: Sampler, found: Convergence) -> bool:
    """Whether NUTS alone was slow, or never reached a subject's best mode."""
    if not (sampler.hierarchy.effects and sampler.last):
        return False
    is_slow = found.ess.min() < LOWEST_ESS / 2 or bool(found.torn)
    likelihoods = SubjectLikelihoods(sampler.hierarchy, sampler.program, None)
    return is_slow or has_missed_a_mode(likelihoods, sampler.last[0])


def _smaller_steps(settings: Settings, times: int) -> Settings:
    return replace(settings, target_accept=round(1 - (1 - settings.target_accept) / times, 12))


def _with_jumps(sampler: Sampler, settings: Settings, may_give_up: bool) -> Fit:
    """A run that gives up leaves better draws for the next one to learn its jumps from."""

    def is_enough(draws: Draws, statistics: xr.Dataset) -> bool:
        if (length := statistics.sizes["draw"]) < _FEWEST_WITH_JUMPS:
            return False
        found = Convergence.of(sampler.hierarchy, draws, statistics)
        is_slow = found.ess.min() < LOWEST_ESS * length / (MOST_DRAWS / 2) or found.torn
        # Early on, a few divergences may be chance.
        is_rough = found.divergent > MOST_DIVERGENT * (2 if length < 2 * DRAWS else 1)
        is_hopeless = bool(is_slow or is_rough)
        return found.is_reached or (may_give_up and is_hopeless)

    draws, statistics = sample_with_jumps(sampler, settings, is_enough)
    length = settings.draws if sampler.stop.is_set() else statistics.sizes["draw"]
    return Fit(sampler.hierarchy, draws, statistics, replace(settings, draws=length))


def _lengthened(sampler: Sampler, last: Fit) -> Fit:
    """The draws so far are sound, only too few, so each chain is followed by another."""
    settings, hierarchy = last.settings, last.hierarchy
    more = replace(settings, seed=settings.seed + len(last.draws))
    draws, statistics = sampler.sample(more)
    if statistics.sizes["chain"] < last.n_chains:
        raise KeyboardInterrupt
    posterior = xr.concat(
        [to_posterior(hierarchy, x, last.n_chains) for x in (last.draws, draws)], "draw"
    )
    statistics = xr.concat([last.sample_stats, statistics], "draw")
    settings = replace(settings, draws=settings.draws + more.draws)
    return Fit(hierarchy, from_posterior(hierarchy, posterior), statistics, settings)


def _log_likelihood_group(result: Fit) -> xr.DataTree:
    scorer, posterior = result.scorer, result.idata["posterior"]
    values = result.pointwise(scorer.parts).reshape(result.n_chains, posterior.sizes["draw"], -1)
    rows = result.data.timeline.row[scorer.scored(scorer.parts)]
    coords = {"chain": posterior["chain"], "draw": posterior["draw"], "row": np.asarray(rows)}
    return xr.DataTree(xr.Dataset({"action": (["chain", "draw", "row"], values)}, coords))
