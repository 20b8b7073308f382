"""What is measured of behaviour, in the same way for real subjects and for each repeat."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np
import pandas as pd

from bayescat.data import Trials
from bayescat.simulation.cells import Measured, earlier_trial


@dataclass(frozen=True)
class Behaviour:
    """The responses and outcomes of one run of a study, along the timeline, as in `Run.columns`.

    `history` is the behaviour that each choice followed from, if not this one itself.
    """

    data: Trials
    columns: Mapping[str, np.ndarray]
    history: Behaviour | None = None

    @property
    def action(self) -> np.ndarray:
        return self.columns["action"]

    @cached_property
    def last(self) -> np.ndarray:
        """For each trial, the last complete one with its stimulus and offer; or -1.

        Where none of those returns, it is the last of all.
        """
        if self.history:
            return self.history.last
        timeline, is_complete = (
            self.data.timeline,
            self.columns.get("second_action", self.action) >= 0,
        )
        offer = np.zeros(len(timeline), np.int64)
        if self.data.options:
            offer = (
                pd.DataFrame(self.data.offered)
                .pipe(lambda x: x.groupby(list(x)).ngroup())
                .to_numpy()
            )
        last = earlier_trial(timeline, is_complete, timeline.stimulus * len(offer) + offer)
        return last if last.max() >= 0 else earlier_trial(timeline, is_complete, 0 * last)

    def before(self, column: str) -> np.ndarray:
        """A column on the `last` trial, or NaN."""
        return np.where(self.last >= 0, (self.history or self).columns[column][self.last], np.nan)

    def where(self, counts: np.ndarray | bool, values: np.ndarray) -> np.ndarray:
        """The values on the answered trials that count, and NaN on the others."""
        return np.where(counts & (self.action >= 0), values, np.nan)

    def accuracy(self) -> np.ndarray:
        correct = self.columns["correct_action"]
        return self.where(correct >= 0, self.action == correct)

    def stay(self) -> np.ndarray:
        return self.where(self.last >= 0, self.action == self.before("action"))

    def reward(self) -> np.ndarray:
        return self.columns["reward"]


def win_stay_lose_shift(run: Behaviour) -> Measured:
    reward, stay, zero = run.before("reward"), run.stay(), run.data.zero_points
    zero = zero if run.data.high_above is None else 0
    is_win = (reward > zero + 1e-6) | (reward == 1)  # a repeat's rewards are single precision
    return {
        ("win-stay",): run.where(is_win, stay),
        ("lose-shift",): run.where(~is_win & ~np.isnan(reward), 1 - stay),
    }


def stay_by_transition(run: Behaviour, is_straight: np.ndarray) -> Measured:
    """`is_straight` tells for each trial whether action i usually leads to state i."""
    reward = run.before("reward")
    is_common = (run.before("action") == run.before("state")) == is_straight
    rewards = {"rewarded": reward > 0.5, "unrewarded": reward <= 0.5}
    transitions, stay = {"common": is_common, "rare": ~is_common}, run.stay()
    return {
        (paid, kind): run.where(rewards[paid] & transitions[kind], stay)
        for paid, kind in product(rewards, transitions)
    }


def choose_and_avoid(run: Behaviour, best: int, worst: int, is_test: np.ndarray) -> Measured:
    has_best, has_worst = run.data.offered[:, [best, worst]].T
    actions = run.data.actions
    return {
        (f"choose {actions[best]}",): run.where(
            is_test & has_best & ~has_worst, run.action == best
        ),
        (f"avoid {actions[worst]}",): run.where(
            is_test & has_worst & ~has_best, run.action != worst
        ),
    }


def around_reversals(run: Behaviour, before: int, after: int) -> Measured:
    """Accuracy at each distance from a change of the correct action, in showings of a stimulus."""
    timeline = run.data.timeline
    correct = pd.Series(run.columns["correct_action"]).where(lambda x: x >= 0)
    keys = [timeline.episode, timeline.stimulus]
    earlier = correct.groupby(keys).ffill().groupby(keys).shift()
    showing = correct.groupby(keys).cumcount()
    reversal = showing.where(correct.notna() & earlier.notna() & (correct != earlier)).groupby(keys)
    since = (showing - reversal.ffill()).to_numpy()
    until = (showing - reversal.shift(-1).groupby(keys).bfill()).to_numpy()
    accuracy = run.accuracy()
    return {
        (lag,): run.where((until if lag < 0 else since) == lag, accuracy)
        for lag in range(-before, after)
    }


def reaction_times(run: Behaviour, by_accuracy: bool) -> Measured:
    rt, accuracy = run.columns["rt"], run.accuracy()
    if not by_accuracy:
        return {(): run.where(True, rt)}
    return {("correct",): run.where(accuracy == 1, rt), ("error",): run.where(accuracy == 0, rt)}
