"""What each action would pay on each trial."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from bayescat.data import Trials
from bayescat.data.labels import counted, label_text, listed
from bayescat.errors import InputError, unknown_name
from bayescat.simulation.script import Script
from bayescat.tasks.base import check_probabilities, probability_column

type RewardFunction = Callable[[pd.DataFrame, Any, np.random.Generator], Any]
type RewardRule = str | tuple[float, float] | Mapping[Any, float | str] | RewardFunction | None
type Payoffs = Callable[[np.random.Generator], np.ndarray]  # gives (trial, action)

_WAYS = (
    "Pass reward_rule=(0.8, 0.2) for the chances that the correct action and any other pay, "
    "a dict with a chance or a column of chances for each action, or a function "
    "(trials, action, rng) that returns that action's reward on every trial."
)


class UnknownRewardRule(InputError):
    """The trials do not tell what another action would have paid."""


def read_rule(design: Trials, script: Script, rule: RewardRule) -> Payoffs:
    """The rule that was given, or else the one that the design states or always follows."""
    if callable(rule):
        return partial(_from_function, design, script, rule)
    columns = {action: probability_column(action) for action in design.actions}
    if rule is None and set(columns.values()) <= set(design.frame):
        rule = columns
    if rule is None:
        table = _by_correctness(design, script, *_rewards_in_file(design, script))
        return lambda _: table
    if isinstance(rule, Mapping):
        chances = _by_action(design, rule)
    elif isinstance(rule, str) and rule == "correct":
        chances = _by_correctness(design, script, 1, 0)
    elif np.shape(rule) == (2,):
        check_probabilities("The chances in reward_rule", rule)
        chances = _by_correctness(design, script, *rule)
    else:
        raise InputError(f"reward_rule={rule!r} is not understood. {_WAYS}")
    check_probabilities("The chances of reward", chances[script.has_feedback])
    return lambda rng: (rng.random(chances.shape) < chances).astype(float)


def _unknown(design: Trials, cause: str) -> UnknownRewardRule:
    return UnknownRewardRule(
        f"{design.source} does not tell what another action would have paid: {cause}. {_WAYS}"
    )


def _correct_actions(design: Trials, script: Script) -> np.ndarray:
    correct = design.timeline.correct_action
    if n_unknown := int((correct[script.has_feedback] < 0).sum()):
        if "correct_action" not in design.frame:
            raise _unknown(design, "it has no correct_action column")
        raise _unknown(design, f"correct_action is empty on {counted(n_unknown, 'trial')}")
    return correct


def _by_correctness(design: Trials, script: Script, if_correct: Any, otherwise: Any) -> np.ndarray:
    is_correct = _correct_actions(design, script)[:, None] == np.arange(len(design.actions))
    return np.where(is_correct, float(if_correct), float(otherwise))


def _rewards_in_file(design: Trials, script: Script) -> tuple[float, float]:
    """The one reward of correct actions, and the one reward of the others."""
    timeline = design.timeline
    is_correct = timeline.action == _correct_actions(design, script)
    has_reward = ~np.isnan(timeline.reward)
    right, wrong = (timeline.reward[has_reward & which] for which in (is_correct, ~is_correct))
    high, low = right.max() if len(right) else 1.0, wrong.min() if len(wrong) else 0.0
    if (n_odd := int((right != high).sum() + (wrong != low).sum())) or high <= low:
        n_odd = n_odd or len(right) + len(wrong)
        raise _unknown(
            design, f"on {counted(n_odd, 'trial')} the reward does not follow from correct_action"
        )
    return high, low


def _by_action(design: Trials, rule: Mapping[Any, float | str]) -> np.ndarray:
    def names(labels: Any) -> list[str]:
        return label_text(pd.Series(list(labels))).tolist()

    given = dict(zip(names(rule), rule.values(), strict=True))
    if set(given) != set(names(design.actions)):
        raise InputError(
            f"reward_rule names {listed(rule)}, but the actions are {listed(design.actions)}."
        )
    chances = []
    for chance in (given[name] for name in names(design.actions)):
        if isinstance(chance, str) and chance not in design.frame:
            raise unknown_name(f"{design.source} has no column", chance, design.frame.columns)
        column = design.frame[chance] if isinstance(chance, str) else [chance] * len(design)
        chances.append(pd.to_numeric(pd.Series(column), errors="coerce").to_numpy(float))
    return np.column_stack(chances)[design.timeline.nearest_row]


def _from_function(
    design: Trials, script: Script, rule: RewardFunction, rng: np.random.Generator
) -> np.ndarray:
    columns = [np.asarray(rule(design.frame, action, rng)) for action in design.actions]
    if any(column.shape != (len(design),) for column in columns):
        raise InputError(
            f"reward_rule must return a reward for each of the {len(design):,} trials."
        )
    table = np.column_stack(columns)[design.timeline.nearest_row]
    check_probabilities("The rewards from reward_rule", table[script.has_feedback])
    return table.astype(float)
