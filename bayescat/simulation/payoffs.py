"""Potential outcomes: what each response would bring on each trial."""

from collections.abc import Callable, Mapping
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import chi2_contingency

from bayescat.data import Trials
from bayescat.data.labels import counted, label_text, listed
from bayescat.errors import InputError, unknown_name
from bayescat.modelling.trial import AMOUNTS, recorded_outcome
from bayescat.simulation.script import CannotRunFreely, Script
from bayescat.tasks.base import check_probabilities, potential_column

type RewardFunction = Callable[[pd.DataFrame, Any, np.random.Generator], Any]
type RewardRule = str | tuple[float, float] | Mapping[Any, float | str] | RewardFunction | None
type Draw = Callable[[np.random.Generator], np.ndarray]  # gives (trial, combination of causes)

_WAYS = (
    "Pass reward_rule=(0.8, 0.2) for the chances that the correct action and any other pay, "
    "a dict with a chance or a column of chances for each action, or a function "
    "(trials, action, rng) that returns that action's reward on every trial."
)
_UNLIKELY = 1e-6


class UnknownRewardRule(CannotRunFreely):
    """The trials do not tell what another action would have paid."""


class PotentialOutcomes:
    """Those of a design: from the rule that was given, or that it states or always follows."""

    def __init__(self, design: Trials, script: Script, rule: RewardRule) -> None:
        self.design, self.script, self.rule = design, script, rule
        self.notes: list[str] = []
        self._rewards = np.empty(0)
        self._given_to: set[str] = set()

    def __call__(self, column: str, causes: tuple[str, ...]) -> Draw:
        """A function that draws a column's outcomes, as (trial, *the labels of each cause)."""
        labels = [self.design.labels_of(cause) for cause in causes]
        keys = list(product(*labels))
        if column in ("reward", "forgone_reward"):
            draw = self._sharing(column, self._reward(causes, keys))
        elif column in AMOUNTS:
            if (amounts := self._stated(column, keys)) is None:
                raise self._unstated(column, potential_column(column, *keys[0]))
            draw = _always(amounts)
        else:
            draw = self._transition(column, causes, keys)
        return lambda rng: draw(rng).reshape(-1, *map(len, labels))

    def _sharing(self, column: str, draw: Draw) -> Draw:
        """Within a run, the reward and the forgone reward come from one draw."""

        def shared(rng: np.random.Generator) -> np.ndarray:
            if column in self._given_to or not self._given_to:
                self._rewards, self._given_to = draw(rng), set()
            self._given_to.add(column)
            return self._rewards if column == "reward" else self._of_the_other(self._rewards)

        return shared

    def _of_the_other(self, rewards: np.ndarray) -> np.ndarray:
        offered = self.design.offered
        if rewards.shape != offered.shape or (offered[self.script.has_feedback].sum(1) != 2).any():
            raise self._unknown("forgone_reward needs exactly two actions on offer")
        return np.where(offered, rewards, 0).sum(axis=1, keepdims=True) - rewards

    def _reward(self, causes: tuple[str, ...], keys: list[tuple]) -> Draw:
        design, rule = self.design, self.rule
        if callable(rule):
            return lambda rng: self._from_function(rule, keys, rng)
        if rule is None:
            chances = self._stated("reward_probability", keys)
            if chances is None and len(causes) == 2:
                chances = self._columns(
                    [f"p_state{state}_action{action}" for state, action in keys]
                )
            if chances is None:
                return _always(self._fixed_rewards(causes, keys))
        elif isinstance(rule, Mapping):
            chances = self._by_key(rule, keys)
        elif isinstance(rule, str) and rule == "correct":
            chances = self._by_correctness(causes, 1, 0)
        elif np.shape(rule) == (2,):
            check_probabilities("The chances in reward_rule", rule)
            chances = self._by_correctness(causes, *rule)
        else:
            raise InputError(f"reward_rule={rule!r} is not understood. {_WAYS}")
        is_needed = design.offered if causes == ("action",) else np.ones(chances.shape, bool)
        is_needed = is_needed & self.script.has_feedback[:, None]
        check_probabilities("The chances of reward", chances[is_needed])
        return lambda rng: (rng.random(chances.shape) < chances).astype(float)

    def _fixed_rewards(self, causes: tuple[str, ...], keys: list[tuple]) -> np.ndarray:
        design, timeline = self.design, self.design.timeline
        if (points := self._stated("reward", keys)) is not None:
            return design.as_rewards(points)
        gain, loss = (self._stated(name, keys) for name in ("gain", "loss"))
        if gain is not None and loss is not None:
            return design.as_rewards(gain - abs(loss))
        if "forgone_reward" in design.frame and causes == ("action",):
            forgone = recorded_outcome(design, "forgone_reward")
            tells_both = ~np.isnan(forgone) & (design.offered.sum(axis=1) == 2)
            if tells_both[self.script.has_feedback].all():
                is_chosen = timeline.action[:, None] == np.arange(len(keys))
                return np.where(is_chosen, timeline.reward[:, None], forgone[:, None])
        return self._by_correctness(causes, *self._rewards_in_file(causes))

    def _transition(self, column: str, causes: tuple[str, ...], keys: list[tuple]) -> Draw:
        """An outcome that is one of some labels, such as the state that an action leads to."""
        labels, name = self.design.labels_of(column), f"{column}_probability"
        every = [(*key, label) for key in keys for label in labels]
        if (chances := self._stated(name, every)) is None:
            chances = self._pooled(column, causes, len(keys), len(labels))
        if chances is None:
            raise self._unstated(column, potential_column(name, *every[0]))
        bounds = chances.reshape(len(chances), len(keys), len(labels)).cumsum(axis=-1)
        if not np.allclose(bounds[..., -1], 1, atol=1e-6):
            raise InputError(f"The columns {name}[...] must sum to 1 over the values of {column}.")
        shape = len(self.design.timeline), len(keys), 1
        return lambda rng: (rng.random(shape) >= bounds[..., :-1]).sum(axis=-1).astype(float)

    def _pooled(
        self, column: str, causes: tuple[str, ...], n_keys: int, n_labels: int
    ) -> np.ndarray | None:
        """The study's own frequencies, if they are the same for all subjects and over time."""
        design, outcome = self.design, recorded_outcome(self.design, column)
        positions = [design.choices(cause, design.labels_of(cause)) for cause in causes]
        is_known = ~np.isnan(outcome) & (np.min(positions, axis=0) >= 0)
        if "design_subject" in design.frame:  # copies of one subject are no further evidence
            originals = design.frame.drop_duplicates("design_subject")["subject"]
            is_known &= np.isin(design.subjects, originals)[design.timeline.subject]
        shape = [len(design.labels_of(cause)) for cause in causes]
        key = np.ravel_multi_index([x[is_known] for x in positions], shape)
        timeline, outcome = design.timeline, outcome[is_known].astype(int)
        cells = np.bincount(key * n_labels + outcome, minlength=n_keys * n_labels)
        counts = cells.reshape(n_keys, n_labels)
        if not counts.any(axis=1).all():
            return None
        elapsed = np.arange(len(timeline)) - timeline.starts[timeline.episode]
        for group, k in product([timeline.subject, elapsed // 10], range(n_keys)):
            table = pd.crosstab(group[is_known][key == k], outcome[key == k])
            if chi2_contingency(table).pvalue < _UNLIKELY:
                return None
        self.notes.append(f"Each {column} was drawn with its frequency after that {causes[-1]}.")
        return (counts / counts.sum(axis=1, keepdims=True)).reshape(1, -1)

    def _stated(self, name: str, keys: list[tuple]) -> np.ndarray | None:
        return self._columns([potential_column(name, *key) for key in keys])

    def _columns(self, names: list[str]) -> np.ndarray | None:
        if not set(names) <= set(self.design.frame):
            return None
        numbers = self.design.frame[names].apply(pd.to_numeric, errors="coerce")
        return numbers.to_numpy(float)[self.design.timeline.nearest_row]

    def _unknown(self, cause: str) -> UnknownRewardRule:
        return UnknownRewardRule(
            f"{self.design.source} does not tell what another action would have paid: {cause}. "
            f"{_WAYS}",
            "the trials do not tell what another action would have paid (pass reward_rule)",
        )

    def _unstated(self, column: str, example: str) -> CannotRunFreely:
        reason = f"the trials do not tell which {column} another action would have brought"
        return CannotRunFreely(
            f"In {self.design.source}, {reason}. Add columns such as {example}.", reason
        )

    def _correct_actions(self, causes: tuple[str, ...]) -> np.ndarray:
        correct = self.design.timeline.correct_action
        if causes != ("action",):
            raise self._unknown(f"a reward depends on {listed(causes)}, a pair in a reward_rule")
        if n_unknown := int((correct[self.script.has_feedback] < 0).sum()):
            if "correct_action" not in self.design.frame:
                raise self._unknown("it has no correct_action column")
            raise self._unknown(f"correct_action is empty on {counted(n_unknown, 'trial')}")
        return correct

    def _by_correctness(
        self, causes: tuple[str, ...], if_correct: Any, otherwise: Any
    ) -> np.ndarray:
        is_correct = self._correct_actions(causes)[:, None] == np.arange(len(self.design.actions))
        return np.where(is_correct, float(if_correct), float(otherwise))

    def _rewards_in_file(self, causes: tuple[str, ...]) -> tuple[float, float]:
        """The one reward of correct actions, and the one reward of the others."""
        timeline = self.design.timeline
        is_correct = timeline.action == self._correct_actions(causes)
        has_reward = ~np.isnan(timeline.reward)
        right, wrong = (timeline.reward[has_reward & which] for which in (is_correct, ~is_correct))
        high, low = right.max() if len(right) else 1.0, wrong.min() if len(wrong) else 0.0
        if (n_odd := int((right != high).sum() + (wrong != low).sum())) or high <= low:
            where = counted(n_odd or len(right) + len(wrong), "trial")
            raise self._unknown(f"on {where} the reward does not follow from correct_action")
        return high, low

    def _by_key(self, rule: Mapping[Any, float | str], keys: list[tuple]) -> np.ndarray:
        def as_text(key: Any) -> tuple[str, ...]:
            return tuple(label_text(pd.Series(list(key) if isinstance(key, tuple) else [key])))

        design, given = self.design, {as_text(key): chance for key, chance in rule.items()}
        if set(given) != set(map(as_text, keys)):
            actions = listed([_bare(key) for key in keys])
            raise InputError(f"reward_rule names {listed(rule)}, but the actions are {actions}.")
        chances = []
        for chance in (given[as_text(key)] for key in keys):
            if isinstance(chance, str) and chance not in design.frame:
                raise unknown_name(f"{design.source} has no column", chance, design.frame.columns)
            column = design.frame[chance] if isinstance(chance, str) else [chance] * len(design)
            chances.append(pd.to_numeric(pd.Series(column), errors="coerce").to_numpy(float))
        return np.column_stack(chances)[design.timeline.nearest_row]

    def _from_function(
        self, rule: RewardFunction, keys: list[tuple], rng: np.random.Generator
    ) -> np.ndarray:
        design = self.design
        columns = [np.asarray(rule(design.frame, _bare(key), rng)) for key in keys]
        if any(column.shape != (len(design),) for column in columns):
            raise InputError(
                f"reward_rule must return a reward for each of the {len(design):,} trials."
            )
        table = np.column_stack(columns)[design.timeline.nearest_row]
        check_probabilities("The rewards from reward_rule", table[self.script.has_feedback])
        return table.astype(float)


def _always(table: np.ndarray) -> Draw:
    return lambda _: table


def _bare(key: tuple) -> Any:
    return key[0] if len(key) == 1 else key
