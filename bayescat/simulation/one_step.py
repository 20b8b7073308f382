"""The handler for predicting one step: each response is drawn, and then the real one is taken."""

from collections.abc import Mapping
from contextlib import suppress

import numpy as np

from bayescat.data import Trials
from bayescat.engine import Tensor
from bayescat.modelling import Model
from bayescat.modelling.scoring import Scorer
from bayescat.modelling.settings import Slots
from bayescat.modelling.steps import Events
from bayescat.modelling.trial import Trial
from bayescat.simulation.history import dependent_columns
from bayescat.simulation.payoffs import PotentialOutcomes, RewardRule, UnknownRewardRule
from bayescat.simulation.script import (
    Run,
    Script,
    checked,
    sample,
    sample_timed,
    with_tables,
    with_times,
)
from bayescat.tasks.reactions import reaction_of


class OneStepAhead:
    """Like `Simulator`, but the samples teach nothing. Without a rule they have no rewards."""

    def __init__(
        self, model: Model, data: Trials, slots: Mapping[str, Slots], reward_rule: RewardRule = None
    ) -> None:
        self._scorer = scorer = Scorer(model, data, slots)
        self.repeats, self._script, self._payoffs = scorer.trial.repeats, Script.of(data), None
        self.dependent = dependent_columns(data)
        self._names = list(scorer.trial.responses)
        # What another action would have paid is known only where nothing else bears on it.
        if scorer.trial.causes() == ("action",) and not reaction_of(data.rules, len(data.actions)):
            with suppress(*[UnknownRewardRule] * (reward_rule is None)):
                outcomes = PotentialOutcomes(data, self._script, reward_rule)
                self._payoffs = outcomes("reward", ("action",))
        sequences, n_steps = scorer.trial.sequences, len(scorer.steps.trial)
        timing = scorer.trial.timing
        self._placeholder = np.zeros((n_steps, timing.n_uniforms if timing else len(self._names)))
        noise = sequences.lookup(self._placeholder)[sequences.index(np.arange(n_steps))]
        self._for_the_time: list[str] = []

        def drawn(trial: Trial) -> list[Tensor]:
            policies = [(x.log_probabilities, len(x.labels)) for x in trial.responses.values()]
            if not trial.timing:
                return [sample(*policy, noise[k])[1] for k, policy in enumerate(policies)]
            _, action, numbers = sample_timed(trial.timing, *policies[0], noise)
            self._for_the_time = list(numbers)
            return [action, *numbers.values()]

        self._program = scorer.trace(drawn)

    def run(self, values: np.ndarray, rng: np.random.Generator) -> Run:
        """A sampled response in the place of each one that was freely made."""
        scorer, has_feedback = self._scorer, self._script.has_feedback
        noise = [(self._placeholder, rng.random(self._placeholder.shape))]
        drawn = self._program.run(values, with_tables(self._program.data, noise))
        columns, events = {"reward": np.full(len(has_feedback), np.nan)}, None
        columns["correct_action"] = scorer.data.timeline.correct_action
        columns |= dict(zip(self._for_the_time, drawn[len(self._names) :], strict=True))
        for name, options in zip(self._names, drawn, strict=False):
            is_made = scorer.trial.is_free(name)
            trial, options = scorer.steps.trial[is_made], checked(scorer.model, options[is_made])
            if self.repeats and name == self.repeats.name:
                events = Events(*(x[options < self.repeats.stop] for x in (trial, options)))
            else:
                columns[name] = np.full(len(has_feedback), -1)
                columns[name][trial] = options
        if self._payoffs:
            has_feedback = has_feedback & (columns["action"] >= 0)
            paid = self._payoffs(rng)[has_feedback, columns["action"][has_feedback]]
            columns["reward"][has_feedback] = paid
        return Run(with_times(scorer.trial.timing, columns), events)
