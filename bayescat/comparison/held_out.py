"""Cross-validation by refitting, with whole blocks or whole subjects held out."""

from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np
import xarray as xr

from bayescat.comparison.chunks import over_trials
from bayescat.comparison.coverage import Coverage, Parts, scored_parts
from bayescat.comparison.evidence import N_SAMPLES, check_n_samples, subject_evidence
from bayescat.comparison.psis import log_mean_exp
from bayescat.comparison.scores import CrossValidation, totals
from bayescat.data import Trials
from bayescat.errors import InputError, check_whole, unknown_name
from bayescat.fits.result import Fit
from bayescat.hierarchy import Hierarchy
from bayescat.modelling import Model
from bayescat.modelling.scoring import Scorer
from bayescat.sampling import fitting

_HELD_OUT = ("block", "subject")


def cross_validate(
    model: Model | Fit,
    data: Trials | None = None,
    *,
    by: str = "block",
    folds: int = 5,
    n_samples: int = N_SAMPLES,
    **options: Any,
) -> CrossValidation:
    """Refit a model with some data held out, and score it on those.

    Parameters
    ----------
    model, data
        A model and its trials; or a fit alone, whose `options` are then the defaults.
    by
        ``"block"`` scores a subject's held-out blocks with what their other blocks say of their
        parameters; where `reset` lets learning carry across blocks, whole episodes are held out.
        ``"subject"`` scores held-out subjects, with their parameters integrated over
        the population that was fitted to the rest.
    folds
        How many fits to make, up to one for each block or subject. The folds depend on the data
        alone, so all models get the same ones.
    n_samples
        For the importance sampling of each held-out subject's parameters.
    **options
        For `fit`, such as ``draws`` and ``seed``.

    Returns
    -------
    CrossValidation
        An ArviZ ``ELPDData``. Pass one for each model to `compare`.
    """
    if isinstance(model, Fit) and data is None:
        options, data, model = model.options | options, model.data, model.model
    if not isinstance(model, Model) or not isinstance(data, Trials):
        raise InputError("cross_validate takes a model and its trials, or one fit alone.")
    check_n_samples(n_samples)
    fold = assign_folds(data, by, folds)
    hierarchy = Hierarchy(model, data)
    scorer = Scorer(model, data, hierarchy.slots)

    fits = []
    for number in range(fold.max() + 1):
        fits.append(fitting.fit(model, _scoring_only(data, fold != number), **options))
        if fits[-1].is_partial:  # Ctrl-C ends one fit, but is meant for all of them
            raise KeyboardInterrupt

    def result(parts: Parts) -> CrossValidation:
        coverage = Coverage.of(scorer, parts)
        if by == "block":
            elpd_i, mc_error_i = _score_blocks(fits, fold, coverage), None
        else:
            elpd_i, mc_error_i = _score_subjects(fits, fold, coverage, hierarchy, scorer, n_samples)
        return CrossValidation(
            **totals(elpd_i),
            p=np.nan,
            n_samples=min(len(fit.draws) for fit in fits),
            warning=not all(fit.converged for fit in fits),
            n_folds=len(fits),
            coverage=coverage,
            converged=all(fit.converged for fit in fits),
            is_partial=False,
            by=by,
            mc_error_i=mc_error_i,
        )

    parts = scored_parts(scorer)
    narrower = [some for n in range(1, len(parts)) for some in combinations(parts, n)]
    return replace(result(parts), by_parts={some: result(some) for some in narrower})


def assign_folds(data: Trials, by: str, n_folds: int) -> np.ndarray:
    """The fold of each trial of the timeline; -1 in blocks or subjects with nothing to score."""
    if by not in _HELD_OUT:
        raise unknown_name("cross_validate cannot hold out", by, _HELD_OUT)
    check_whole("folds", n_folds, 2)
    timeline = data.timeline
    unit = timeline.episode if by == "block" else timeline.subject
    units, first = np.unique(unit[timeline.scored], return_index=True)
    subject = timeline.subject[timeline.scored][first]
    if by == "block" and len(np.unique(subject)) == len(units):
        raise InputError(
            "No subject has more than one scored block in which learning starts afresh, so none "
            "can be held out. Use by='subject'."
        )
    if len(units) < 2:
        raise InputError("Holding out subjects needs at least two of them. Use by='block'.")
    # Shuffled, so that folds cannot line up with the design; then dealt out subject by subject,
    # so that each subject's blocks are spread evenly. The seed is fixed for all models' sake.
    shuffled = np.random.default_rng(0).permutation(len(units))
    order = np.lexsort((shuffled, subject)) if by == "block" else shuffled
    fold_of_unit = np.full(unit.max() + 1, -1)
    fold_of_unit[units[order]] = np.arange(len(units)) % n_folds
    return fold_of_unit[unit]


def _scoring_only(data: Trials, is_kept: np.ndarray) -> Trials:
    """The same design, so that compiled code is reused. No state outlives an episode to leak."""
    row = data.timeline.row
    scored = data.frame["scored"].to_numpy(copy=True)
    scored[row[(row >= 0) & ~is_kept]] = False
    part = replace(data, frame=data.frame.assign(scored=scored))
    vars(part)["included"] = data.included  # so that every fold codes the predictors alike
    return part


def _score_blocks(fits: list[Fit], fold: np.ndarray, coverage: Coverage) -> xr.DataArray:
    scored_fold = fold[coverage.is_scored]
    elpd = np.empty(len(scored_fold))
    for number in np.unique(scored_fold):
        fit, held_out = fits[number], _scoring_only(coverage.data, fold == number)
        applied = Fit(Hierarchy(fit.model, held_out), fit.draws, fit.sample_stats, fit.settings)
        (elpd[scored_fold == number],) = over_trials(
            applied, coverage.parts, lambda scores: [log_mean_exp(scores)]
        )
    elpd_i = coverage.labelled(elpd, "elpd_i")
    return elpd_i.assign_coords(fold=(elpd_i.dims, scored_fold))


def _score_subjects(
    fits: list[Fit],
    fold: np.ndarray,
    coverage: Coverage,
    hierarchy: Hierarchy,
    scorer: Scorer,
    n_samples: int,
) -> tuple[xr.DataArray, xr.DataArray]:
    subjects, first = np.unique(coverage.subject, return_index=True)
    subject_fold = fold[coverage.is_scored][first]
    elpd, mc_error = np.empty((2, len(subjects)))
    for number in np.unique(subject_fold):
        fit, is_held_out = fits[number], subject_fold == number
        found = subject_evidence(
            hierarchy,
            scorer,
            coverage.parts,
            subjects[is_held_out].tolist(),
            population=fit.draws,
            guide=fits[number - 1].draws,  # any other fold has seen these subjects
            n_samples=n_samples,
            seed=fit.settings.seed,
        )
        elpd[is_held_out] = [evidence.log_evidence for evidence in found]
        mc_error[is_held_out] = [evidence.mc_error for evidence in found]
    coords = {"subject": coverage.subjects.to_numpy(), "fold": ("subject", subject_fold)}
    return (
        xr.DataArray(elpd, coords, "subject", "elpd_i"),
        xr.DataArray(mc_error, coords, "subject", "mc_error_i"),
    )
