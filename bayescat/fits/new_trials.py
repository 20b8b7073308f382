"""Scores of trials that a fit has not seen, for its own subjects."""

from dataclasses import replace

import numpy as np
import pandas as pd

from bayescat.data import Trials
from bayescat.data.labels import listed
from bayescat.errors import InputError
from bayescat.hierarchy import Draws, Hierarchy
from bayescat.modelling.model import check_pair
from bayescat.modelling.scoring import Scorer

_MOST_DRAWS = 2000


def log_predictive_density(
    fitted: Hierarchy, draws: Draws, data: Trials, part: str | None
) -> pd.Series:
    """For each trial, the log of its mean probability over the draws; NaN where it is unscored."""
    check_pair(fitted.model, data)
    _require_the_same_reading(fitted.data, data)
    if strangers := [subject for subject in data.included if subject not in fitted.data.included]:
        raise InputError(
            f"The fit has no estimates for subject {listed(strangers)}. Leave them out with "
            "data.exclude(subjects=[...]), or use bc.cross_validate(..., by='subject')."
        )
    hierarchy = fitted.applied_to(data)
    scorer = Scorer(fitted.model, hierarchy.data, hierarchy.slots)
    parts, total = scorer.choose_parts(part), np.full(len(data.timeline), -np.inf)
    position = pd.Index(fitted.subjects).get_indexer(data.subjects)
    draws = draws[draws.spaced(min(len(draws), _MOST_DRAWS))]
    draws = replace(draws, subject_effect=draws.subject_effect[:, position])
    with np.errstate(invalid="ignore"):  # of the NaN on unscored trials
        for draw in range(len(draws)):
            total = np.logaddexp(total, scorer.log_likelihood(hierarchy.values(draws, draw), parts))
    return scorer.on_input_rows(total - np.log(len(draws)), "score")


def _require_the_same_reading(fitted: Trials, data: Trials) -> None:
    """The parameters mean what they did only on the same scale of rewards."""
    for name in "reward_range", "high_above":
        if (given := getattr(data, name)) != (known := getattr(fitted, name)):
            raise InputError(
                f"These trials were read with {name}={given}, and the fit's with {name}={known}. "
                "Read them as the fit's were."
            )
