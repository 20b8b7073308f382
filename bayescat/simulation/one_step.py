"""Samples each step afresh, given what really came before it."""

from collections.abc import Mapping

import numpy as np

from bayescat.data import Trials
from bayescat.modelling import Model
from bayescat.modelling.gaze_steps import FORCED_DECISION_AFTER, GazeSteps
from bayescat.modelling.scoring import Scorer, Slots
from bayescat.simulation.payoffs import Payoffs, RewardRule, UnknownRewardRule, read_rule
from bayescat.simulation.script import Looks, Outcome, Script, checked, sample, with_tables


class OneStepAhead:
    """Like `Simulator`, but the samples teach nothing. Without a rule they have no rewards."""

    def __init__(
        self, model: Model, data: Trials, slots: Mapping[str, Slots], reward_rule: RewardRule = None
    ) -> None:
        scorer = Scorer(model, data, slots)
        self._model, self._script, self._steps = model, Script.of(data), scorer.steps
        self._payoffs: Payoffs | None = None
        try:
            self._payoffs = read_rule(data, self._script, reward_rule)
        except UnknownRewardRule:
            if reward_rule is not None:
                raise
        sequences, n_options = scorer.steps.sequences, scorer.steps.observation.n_options
        self._placeholder = np.zeros(len(scorer.steps.trial))
        noise = sequences.lookup(self._placeholder)[
            sequences.index(np.arange(len(scorer.steps.trial)))
        ]
        self._program = scorer.trace(lambda log_p, _: [sample(log_p, n_options, noise)[1]])

        trial, is_answered = scorer.steps.trial, self._script.is_answered
        # A trial's last step is its choice, and any before that are moves of the eyes.
        is_last = np.diff(trial, append=len(is_answered)) > 0
        self._is_choice = is_last & is_answered[trial]
        is_free = np.arange(len(trial)) - np.searchsorted(trial, trial) < FORCED_DECISION_AFTER
        self._is_move = ~is_last & is_free & (is_answered & data.timeline.gaze_valid)[trial]

    def run(self, values: np.ndarray, rng: np.random.Generator) -> Outcome:
        """A sampled action on each answered trial, and a sampled move for each real one."""
        steps, has_feedback = self._steps, self._script.has_feedback
        noise = [(self._placeholder, rng.random(len(steps.trial)))]
        (options,) = self._program.run(values, with_tables(self._program.data, noise))
        options = checked(self._model, options)
        action, reward = np.full(len(has_feedback), -1), np.full(len(has_feedback), np.nan)
        action[steps.trial[self._is_choice]] = options[self._is_choice]
        if self._payoffs:
            reward[has_feedback] = self._payoffs(rng)[has_feedback, action[has_feedback]]
        if not isinstance(steps, GazeSteps):
            return Outcome(action, reward)
        is_look = self._is_move & (options < steps.observation.decide)
        return Outcome(action, reward, Looks(steps.trial[is_look], options[is_look]))
