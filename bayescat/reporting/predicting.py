"""Which predictions to make, and along which columns a study is best shown."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from math import ceil
from typing import Any

import pandas as pd

from bayescat.data import Trials
from bayescat.data.labels import By
from bayescat.errors import InputError, unknown_name
from bayescat.fits.result import Fit
from bayescat.fits.summaries import as_list
from bayescat.reporting.tables import MOST_LEVELS
from bayescat.simulation import Prediction
from bayescat.simulation.cells import STATISTICS
from bayescat.simulation.payoffs import RewardRule, UnknownRewardRule
from bayescat.simulation.script import CannotRunFreely

MODES = {"free": "running freely", "one_step": "one step ahead"}

_USUAL_CONDITIONS = ("level", "condition", "group", "session")  # even if coded as numbers
_MOST_CONDITIONS, _MOST_POINTS = 4, 25


@dataclass(frozen=True)
class View:
    """The arguments of one set of curves."""

    by: str | None
    x: str
    bin_size: int | None = None


def predicted(fit: Fit, reward_rule: RewardRule = None, **options: Any) -> Prediction:
    """Free-running predictions or, where the trials do not allow them, one step ahead."""
    try:
        return fit.predict("free", reward_rule=reward_rule, **options)
    except CannotRunFreely as error:
        if reward_rule is not None and isinstance(error, UnknownRewardRule):
            raise
        prediction = fit.predict("one_step", reward_rule=reward_rule, **options)
        return replace(prediction, obstacle=error.reason)


def conditions(fits: Iterable[Fit], by: By) -> list[str]:
    """The columns to split by: those asked for, or the design's and the formulas' factors."""
    fits = list(fits)
    frames = [fit.data.frame for fit in fits]
    if by is not None:
        for name in as_list(by):
            for frame in frames:
                _require_condition(frame, name)
        return as_list(by)
    regressions = [r for fit in fits for r in fit.hierarchy.regressions.values()]
    names = ["set_size"] * _repeats_stimuli(fits[0].data)
    names += [*(name for r in regressions for name in r.factors), *_USUAL_CONDITIONS]
    return [
        name
        for name in dict.fromkeys(names)
        if name not in (*STATISTICS, "feature")  # the curves have such columns of their own
        and all(name in frame and 1 < frame[name].nunique() <= MOST_LEVELS for frame in frames)
    ][:_MOST_CONDITIONS]


def views(data: Trials, columns: list[str]) -> list[View]:
    """Curves for each condition: over presentations where set sizes vary, otherwise over trials."""
    splits: list[str | None] = [*columns] or [None]
    if _repeats_stimuli(data) and data.frame["set_size"].nunique() > 1:
        return [*(View(by, "repetition") for by in splits), View(None, "delay")]
    return [over_trials(data, by) for by in splits]


def over_trials(data: Trials, by: str | None = None) -> View:
    """Curves over the trials of a block, pooled into bins where there are many."""
    trials = data.frame["trial"]
    width = ceil((trials.max() - trials.min() + 1) / _MOST_POINTS)
    return View(by, "trial", width if width > 1 else None)


def _repeats_stimuli(data: Trials) -> bool:
    """Whether a block shows each of its stimuli at least twice, on average."""
    timeline = data.timeline
    n_stimuli = int(timeline.set_size[timeline.starts[:-1]].sum())
    return "stimulus" in data.frame and 2 * n_stimuli <= len(timeline)


def _require_condition(frame: pd.DataFrame, name: str) -> None:
    if name not in frame:
        raise unknown_name("The trials have no column", name, frame.columns)
    if not 0 < (n_levels := frame[name].nunique()) <= MOST_LEVELS:
        raise InputError(
            f"{name!r} has {n_levels:,} values, and a report splits by columns with 1 to "
            f"{MOST_LEVELS}. Group its values in a new column."
        )
