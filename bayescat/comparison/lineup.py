"""Brings what users pass as models to scores that are known to be comparable."""

from collections.abc import Mapping, Sequence
from typing import Any

from bayescat.comparison.coverage import (
    Coverage,
    PartChoice,
    Parts,
    require_same_trials,
    scored_parts,
    shared_parts,
)
from bayescat.comparison.criteria import criterion_named
from bayescat.comparison.scores import CrossValidation, Score
from bayescat.data.labels import listed, quoted
from bayescat.errors import InputError
from bayescat.fits.result import Fit
from bayescat.modelling.timing import joined

type Models = Mapping[str, Fit | Score] | Sequence[Fit] | Fit

_BY_NAME = "Pass the fits together and by name, as in {'RL': rl_fit, 'WM': wm_fit}."


def by_name(fits: Any) -> dict[str, Fit | Score]:
    """The models as a dict. Fits that come without names take their models'."""
    fits = [fits] if isinstance(fits, Fit) else fits
    if isinstance(fits, list | tuple) and all(isinstance(fit, Fit) for fit in fits):
        names = [fit.model.name for fit in fits]
        if len(set(names)) < len(names):
            raise InputError(f"The models {listed(names)} share names. Pass a dict of name: fit.")
        fits = dict(zip(names, fits, strict=True))
    if not isinstance(fits, Mapping) or not fits:
        raise InputError(_BY_NAME)
    for name, fit in fits.items():
        if not isinstance(fit, Fit | Score):
            raise InputError(
                f"{quoted(name)} is a {type(fit).__name__}. Pass a result of bc.fit, bc.load, "
                "bc.loo, bc.waic or bc.cross_validate."
            )
    return dict(fits)


def line_up(fits: Models, part: PartChoice) -> tuple[dict[str, Fit | Score], list[Coverage]]:
    """The models, and the observations that each of them scores. Raises if those differ."""
    models = by_name(fits)
    parts = shared_parts({name: _offered(model) for name, model in models.items()}, part)
    coverages = {}
    for name, model in models.items():
        if isinstance(model, CrossValidation):
            model = models[name] = model.by_parts.get(parts, model)
        coverages[name] = (
            Coverage.of(model.scorer, parts) if isinstance(model, Fit) else model.coverage
        )
        if joined(coverages[name].parts) != joined(parts):
            raise InputError(
                f"The score of {quoted(name)} sums the parts {listed(coverages[name].parts)}, but "
                f"the comparison is on {listed(parts)}. Pass the fits themselves."
            )
    require_same_trials(coverages)
    return models, list(coverages.values())


def comparable_scores(fits: Models, ic: str, part: PartChoice) -> dict[str, Score]:
    """Each model's score of the same observations by the same criterion, best first."""
    if isinstance(ic, Fit | Score):
        raise InputError(_BY_NAME)
    criterion = criterion_named(ic)
    models, coverages = line_up(fits, part)
    parts = coverages[0].parts
    scores = {
        name: criterion(model, parts) if isinstance(model, Fit) else model
        for name, model in models.items()
    }
    if len({score.criterion for score in scores.values()}) > 1:
        used = "; ".join(f"{quoted(name)}: {score.criterion}" for name, score in scores.items())
        raise InputError(f"The models were scored differently ({used}). Score them all alike.")
    return dict(sorted(scores.items(), key=lambda item: -item[1].elpd))


def _offered(model: Fit | Score) -> Parts:
    return scored_parts(model.scorer) if isinstance(model, Fit) else model.coverage.parts
