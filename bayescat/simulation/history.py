"""Finds what in a study depended on its subjects' choices, which no simulation may copy."""

import re
from collections.abc import Collection

import numpy as np
import pandas as pd

from bayescat.data import Timeline, Trials
from bayescat.data.describe import TRIAL_COLUMNS
from bayescat.data.labels import listed
from bayescat.modelling import Model
from bayescat.modelling.settings import columns_in_settings
from bayescat.simulation.cells import earlier_trial
from bayescat.simulation.script import ADDED, CannotRunFreely
from bayescat.simulation.stopping import correct_in_a_row

_RESPONSES = r"(.*[._ ])?(rt|reaction.?time|response.?time)|second_action|forgone_reward"
_TASKS_OWN = r"\w+\[.*\]"  # potential outcomes, such as reward_probability[1]
_UNEXPLAINED, _MOST_ROWS, _MOST_LABELS = 0.05, 3000, 8
_PERFECT_RUN, _NEARLY_ALL, _FEWEST_REVERSALS = 8, 0.9, 10


def refuse_what_the_subjects_made(model: Model, design: Trials, read: Collection[str]) -> list[str]:
    """Raise if a free run would follow the real subjects. Returns the columns that they made."""
    if not (design.timeline.action >= 0).any():
        dependent = ["reversals"] * ("reverse_at" in design.rules)
    else:
        _ask_about_criteria(design)
        dependent = dependent_columns(design)
    if used := [name for name in dependent if name in {*read, *columns_in_settings(model)}]:
        raise CannotRunFreely(
            f"{model.name} reads {listed(used)}, which depends on what the real subjects did, so "
            "it cannot run freely. Keep that history in the model's state, or predict with "
            "mode='one_step'.",
            f"{listed(used)} depends on what the real subjects did",
        )
    return dependent


def dependent_columns(data: Trials) -> list[str]:
    """The user's columns that are responses or outcomes by name, or follow from recent ones."""
    frame, timeline = data.frame, data.timeline
    features = data.features.all_names if data.features else ()
    names = frame.columns.difference([*TRIAL_COLUMNS, *features, *data.options, ADDED], sort=False)
    named = {"reversals"} if "reverse_at" in data.rules else set()
    named |= {"state"} if "second_action" in frame else set()
    if {"gain", "loss"} <= set(frame) and all(
        frame[x].dtype.kind in "iuf" for x in ("gain", "loss")
    ):
        balance = data.as_rewards((frame["gain"] - frame["loss"].abs()).to_numpy(float))
        is_known = ~np.isnan(balance + frame["reward"].to_numpy())
        named |= (
            {"gain", "loss"} if np.allclose(balance[is_known], frame["reward"][is_known]) else set()
        )
    history = _History(data)

    def is_dependent(name: str) -> bool:
        if name in named or re.fullmatch(_RESPONSES, name, re.IGNORECASE):
            return True
        column = frame[name]
        if re.fullmatch(_TASKS_OWN, name) or name.startswith("true_"):
            return False
        if column.dtype.kind not in "biuf":
            column = pd.Series(column.factorize()[0]).where(column.notna().to_numpy())
        return history.explains(column.to_numpy(float, na_value=np.nan)[timeline.nearest_row])

    return [name for name in names if is_dependent(str(name))]


class _History:
    """Each trial's recent responses and outcomes, as the predictors of a regression."""

    def __init__(self, data: Trials) -> None:
        timeline, is_answered = data.timeline, data.timeline.action >= 0
        self._before = before = earlier_trial(timeline, is_answered, 0 * timeline.stimulus)
        self._rows = rows = np.flatnonzero(is_answered & (before >= 0))[:_MOST_ROWS]
        same_stimulus = earlier_trial(timeline, is_answered, timeline.stimulus)
        labels = np.arange(min(len(data.actions) - 1, _MOST_LABELS))
        is_correct = timeline.action == timeline.correct_action
        responses = np.column_stack(
            [timeline.action[:, None] == labels, timeline.action, timeline.reward, is_correct]
        )
        lags = [rows, before[rows], before[before[rows]], same_stimulus[rows]]
        self._lags = [
            np.column_stack([np.nan_to_num(responses[lag]), lag >= 0]) * (lag >= 0)[:, None]
            for lag in lags
        ]
        answers = [timeline.correct_action[lag, None] == labels for lag in lags[:2]]
        self._design = np.column_stack([np.ones(len(rows)), *answers])

    def explains(self, column: np.ndarray) -> bool:
        """Whether the responses leave little of what the column's own past does not explain."""
        now, past = column[self._rows], np.nan_to_num(column[self._before[self._rows], None])
        is_known, baseline = np.isfinite(now), np.hstack([self._design, past])

        def left(*more: np.ndarray) -> float:
            predictors = np.hstack([baseline, *more])[is_known]
            fitted, _, rank, _ = np.linalg.lstsq(predictors, now[is_known])
            is_testable = is_known.sum() >= rank + 3
            return ((now[is_known] - predictors @ fitted) ** 2).sum() if is_testable else np.nan

        if is_known.sum() < 4 or not (total := left()) > 1e-12 * (now[is_known] ** 2).sum():
            return False
        # A product with the column's past catches a count that an error sets back to 0.
        together = [*self._lags, *(past * lag[:, -3:-1] for lag in self._lags[:2])]
        tried = [[lag] for lag in self._lags[:2]] + [together] * (len(now) >= 100)
        return any(left(*predictors) < _UNEXPLAINED * total for predictors in tried)


def _ask_about_criteria(design: Trials) -> None:
    """Raise where episodes seem to have ended, or reversed, once a subject had learned."""
    timeline = design.timeline
    is_correct = (timeline.action == timeline.correct_action) & (timeline.action >= 0)
    in_a_row = correct_in_a_row(is_correct, timeline.starts)
    if "stop" not in design.rules and _ends_at_a_criterion(timeline, in_a_row):
        raise CannotRunFreely(
            f"In {design.source}, episodes differ in length and nearly all the shorter ones end "
            "on a perfect run, so people seem to have stopped at a criterion. Give it as "
            f"stop=bc.Criterion(in_a_row, every=1, longest={np.diff(timeline.starts).max()}), or "
            "pass stop=False to keep each episode's length.",
            "people seem to have stopped at a criterion (pass stop)",
        )
    if "reverse_at" not in design.rules and _reverses_at_a_criterion(timeline, in_a_row):
        raise CannotRunFreely(
            f"In {design.source} the correct action changes only after a run of correct answers, "
            "so its reversals followed the real subjects. Simulate "
            "bc.tasks.BanditTask(reverse_at=bc.Criterion(...)), or use mode='one_step'.",
            "the task's reversals followed what the real subjects did",
        )


def _ends_at_a_criterion(timeline: Timeline, in_a_row: np.ndarray) -> bool:
    starts, lengths = timeline.starts, pd.Series(np.diff(timeline.starts))
    is_shorter = lengths < lengths.groupby(timeline.set_size[starts[:-1]]).transform("max")
    endings = in_a_row[starts[1:] - 1][is_shorter]
    if not len(endings):
        return False
    # Good learners end on a perfect run anyway, but without a criterion its length varies widely.
    shortest, longest = np.quantile(endings, [1 - _NEARLY_ALL, _NEARLY_ALL])
    return bool(shortest >= _PERFECT_RUN and longest < 2 * shortest)


def _reverses_at_a_criterion(timeline: Timeline, in_a_row: np.ndarray) -> bool:
    correct = timeline.correct_action
    before = earlier_trial(timeline, correct >= 0, timeline.stimulus)
    changes = np.flatnonzero((before >= 0) & (correct != correct[before]))
    # With several stimuli, each shows a reversal only when it next comes up.
    changes = changes[np.diff(changes, prepend=-np.inf) > 2 * timeline.set_size[changes] - 2]
    times = changes - timeline.starts[timeline.episode[changes]]
    has_no_schedule = len(set(times)) >= _FEWEST_REVERSALS
    return has_no_schedule and (in_a_row[changes - 1] >= 3).mean() >= 0.98
