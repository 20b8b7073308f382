"""Reinforcement learning over features (Ehrlich & Collins)."""

import pytensor.tensor as pt

from bayescat.data import Trials
from bayescat.engine import Tensor
from bayescat.errors import InputError
from bayescat.modelling.model import Changes, Model, State, Values
from bayescat.modelling.observation import Observation
from bayescat.modelling.parameters import Parameter, ZeroPoints
from bayescat.modelling.policies import softmax_policy
from bayescat.modelling.stimulus import Gains, Stimulus


class RL(Model):
    """The delta rule on a linear value function.

    Without features a stimulus is one-hot by its id, and without ids the task is a bandit.
    """

    equations = """
        V[a] = initial_value + theta[a] . x
        p = lapse / n_actions + (1 - lapse) * softmax(inverse_temperature * V)
        theta[action] += learning_rate * (reward - V[action]) * x
    """
    parameters = {
        "learning_rate": Parameter("logit", centre=-1),
        "inverse_temperature": Parameter("log", centre=2),
        "lapse": Parameter("logit", centre=-3),
        "initial_value": Parameter("logit", default=ZeroPoints()),
    }

    def stimulus(self, observation: Observation, p: Values) -> tuple[Stimulus, Gains]:
        return observation.vector(), [1.0]

    def initial_state(self, observation: Observation, p: Values) -> Changes:
        x, _ = self.stimulus(observation, p)
        return {"theta": x.zero_weights(observation.n_actions)}

    def rl_values(self, state: State, observation: Observation, p: Values) -> Tensor:
        x, gains = self.stimulus(observation, p)
        return p.initial_value + x.project(state.theta, gains)

    def policy(self, state: State, observation: Observation, p: Values) -> Tensor:
        values = observation.record("rl_value", self.rl_values(state, observation, p))
        return softmax_policy(p.inverse_temperature * values, p.lapse)

    def update(
        self, state: State, observation: Observation, action: Tensor, reward: Tensor, p: Values
    ) -> Changes:
        x, gains = self.stimulus(observation, p)
        error = reward - self.rl_values(state, observation, p)[action]
        observation.record("prediction_error", error)
        return {"theta": x.add_to(state.theta, action, p.learning_rate * error, gains)}


class FeatureRL(RL):
    """RL in which each of the L levels of features has its own share of the stimulus."""

    equations = f"""
        x[level] *= sqrt(L * level_share[level]){RL.equations}"""
    parameters = RL.parameters | {"level_share": Parameter("softmax")}

    def check(self, data: Trials) -> None:
        if data.features is None:
            raise InputError(
                "FeatureRL weighs levels of features, and these trials have none. Pass "
                "features={'low': ..., 'high': ...} to read_trials, or use RL."
            )

    def stimulus(self, observation: Observation, p: Values) -> tuple[Stimulus, Gains]:
        x = observation.vector(by_level=True)
        return x, [pt.sqrt(x.n_levels * p.level_share[level]) for level in range(x.n_levels)]
