"""Everything that a report computes, once, before any of it is put into words."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from bayescat.comparison import CrossValidation, ModelSelection, compare, select_models
from bayescat.comparison.coverage import PartChoice, require_same_trials
from bayescat.comparison.lineup import Models, by_name, comparable_scores
from bayescat.comparison.ranking import differences
from bayescat.comparison.scores import Score
from bayescat.data.labels import By, listed, quoted
from bayescat.errors import InputError
from bayescat.fits.result import Fit
from bayescat.reporting.predicting import conditions, predicted
from bayescat.simulation import Prediction


@dataclass(frozen=True)
class Scores:
    """The comparison. `by_model` is best first."""

    by_model: dict[str, Score]
    ranking: pd.DataFrame
    by_subject: pd.DataFrame
    held_out: pd.DataFrame | None
    selections: dict[str | None, ModelSelection]  # overall (None), and by groups of subjects

    @property
    def selection(self) -> ModelSelection | None:
        return self.selections.get(None)

    @property
    def n_subjects(self) -> int:
        return len(self.by_subject) // len(self.by_model)

    @property
    def parts(self) -> tuple[str, ...]:
        return next(iter(self.by_model.values())).coverage.parts


@dataclass(frozen=True)
class Analysis:
    """`fits` are best first. A model that cannot be run has no scores and no predictions."""

    fits: dict[str, Fit]
    conditions: list[str]
    scores: Scores | None
    predictions: dict[str, Prediction]
    seed: int

    @classmethod
    def of(
        cls,
        models: Models,
        *,
        ic: str,
        part: PartChoice,
        by: By,
        held_out: Mapping[str, CrossValidation] | None,
        random_effects: bool,
        seed: int,
        **predicting: Any,
    ) -> Analysis:
        fits = _only_fits(models)
        columns = conditions(fits.values(), by)
        if missing := [name for name, fit in fits.items() if not fit.model.is_runnable]:
            if len(fits) == 1:
                return cls(fits, columns, None, {}, seed)
            raise InputError(
                f"{listed(missing)} cannot be ranked: the model's class is not defined, or has "
                "changed since the fit. Import it (on the command line, --model-file) and load "
                "the fit again, or leave it out."
            )
        scores = comparable_scores(fits, ic, part)
        fits = {name: fits[name] for name in scores}
        by_subject = differences(scores)
        is_selected = random_effects and 1 < len(fits) < len(by_subject)
        refitted = None if held_out is None else _held_out(held_out, scores)
        selections = _selections(fits, part, columns, seed) if is_selected else {}
        compared = Scores(scores, compare(scores), by_subject, refitted, selections)
        predictions = {name: predicted(fit, seed=seed, **predicting) for name, fit in fits.items()}
        return cls(fits, columns, compared, predictions, seed)

    @property
    def best(self) -> Fit:
        return next(iter(self.fits.values()))


def _only_fits(models: Models) -> dict[str, Fit]:
    fits = {}
    for name, fit in by_name(models).items():
        if not isinstance(fit, Fit):
            raise InputError(
                f"{quoted(name)} is a score, and a report needs the fit. Pass results of bc.fit "
                "or bc.load, and those of bc.cross_validate as held_out=."
            )
        fits[name] = fit
    return fits


def _selections(
    fits: dict[str, Fit], part: PartChoice, columns: list[str], seed: int
) -> dict[str | None, ModelSelection]:
    frame = next(iter(fits.values())).data.frame
    is_between = frame.groupby("subject")[columns].nunique(dropna=False).max() == 1
    groups = [name for name in columns if is_between.get(name) and frame[name].nunique() > 1]
    return {by: select_models(fits, by, part=part, seed=seed) for by in [None, *groups]}


def _held_out(results: Mapping[str, CrossValidation], scores: dict[str, Score]) -> pd.DataFrame:
    is_complete = isinstance(results, Mapping) and results.keys() == scores.keys()
    if not is_complete or not all(isinstance(x, CrossValidation) for x in results.values()):
        raise InputError(
            f"held_out must give a result of bc.cross_validate for each of {listed(scores)}."
        )
    name, best = next(iter(scores.items()))
    parts = best.coverage.parts
    table = compare(results, part=parts)
    same = results[name].by_parts.get(parts, results[name])
    require_same_trials({name: best.coverage, "held_out": same.coverage})
    return table
