"""A model set loose on a design: built once, and run for any number of parameter values."""

from collections.abc import Mapping

import numpy as np

from bayescat.data import Trials
from bayescat.errors import InputError
from bayescat.modelling import Model
from bayescat.modelling.gaze_steps import FORCED_DECISION_AFTER, GazeSteps
from bayescat.modelling.model import check_pair
from bayescat.modelling.scoring import Slots, feature_levels
from bayescat.simulation.choices import ChoiceEnvironment
from bayescat.simulation.gaze import GazeEnvironment
from bayescat.simulation.payoffs import RewardRule, read_rule
from bayescat.simulation.records import as_trials
from bayescat.simulation.script import Outcome, Script


class Simulator:
    """Its methods take the flat vector that `slots` point into, such as `Hierarchy.values`.

    Parameters
    ----------
    design
        From `Task.design`, or trials that were run, whose misses and lost gaze are replayed.
    reward_rule
        As in `simulate`.
    """

    def __init__(
        self,
        model: Model,
        design: Trials,
        slots: Mapping[str, Slots],
        reward_rule: RewardRule = None,
    ) -> None:
        check_pair(model, design)
        self.model, self.design, self.slots = model, design, slots
        self.script = Script.of(design)
        self._payoffs = read_rule(design, self.script, reward_rule)
        kind = GazeEnvironment if issubclass(model.steps, GazeSteps) else ChoiceEnvironment
        self._environment = kind(model, design, slots, self.script)

    def run(self, values: np.ndarray, rng: np.random.Generator) -> Outcome:
        """One run, as arrays along the timeline."""
        payoffs = np.where(self.script.has_feedback[:, None], self._payoffs(rng), -1.0)
        if self.model.needs_binary_rewards and (payoffs != payoffs.round()).any():
            raise InputError(f"{self.model.name} needs rewards of 0 or 1. Change reward_rule.")
        action, looks = self._environment.run(values, payoffs, rng)
        reward = np.where(self.script.has_feedback, payoffs[np.arange(len(action)), action], np.nan)
        if looks is None:
            return Outcome(action, reward)
        n_looks = np.bincount(looks.trial, minlength=len(action))
        return Outcome(action, reward, looks, (action >= 0) & (n_looks >= FORCED_DECISION_AFTER))

    def trials(self, values: np.ndarray, rng: np.random.Generator) -> Trials:
        """One run, labelled as simulated, with the generating values in ``true_`` columns."""
        truth = {}
        for name, slots in self.slots.items():
            natural = slots.natural(values)
            if natural.ndim == 1:
                truth[name] = natural
            else:
                names = [f"{name}[{level}]" for level in feature_levels(self.design)]
                truth |= dict(zip(names, natural.T, strict=True))
        return as_trials(self.model, self.design, self.script, self.run(values, rng), truth)
