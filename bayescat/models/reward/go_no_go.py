"""Instrumental learning with a Pavlovian pull to act for reward (Guitart-Masip et al., 2012)."""

from typing import Any

import numpy as np
import pytensor.tensor as pt

from bayescat.data import Trials
from bayescat.data.labels import listed
from bayescat.engine import Tensor
from bayescat.errors import InputError
from bayescat.modelling.model import Changes, Model, State, Values
from bayescat.modelling.observation import Observation, action_named
from bayescat.modelling.parameters import Parameter
from bayescat.modelling.policies import softmax_policy
from bayescat.modelling.trial import Trial


class GoNoGo(Model):
    """Action values, a bias to act, and a further bias that follows the stimulus's value.

    It learns from the sign of the points, so a punishment must be negative in the file.

    Parameters
    ----------
    go
        The action that acts. It is needed unless the actions are 0 and 1, or one is called ``go``.
    """

    equations = """
        p[go] = lapse / 2 + (1 - lapse)
                * sigmoid(Q[s, go] - Q[s, other] + go_bias + pavlovian_bias * V[s])
        u = sign(points) * (reward_sensitivity if points >= 0, else punishment_sensitivity)
        Q[s, a] += learning_rate * (u - Q[s, a]);  V[s] += learning_rate * (u - V[s])
        Q and V start at 0
    """
    parameters = {
        "learning_rate": Parameter("logit", centre=-1),
        "reward_sensitivity": Parameter("log", centre=1.5),
        "punishment_sensitivity": Parameter("log", centre=1.5),
        "go_bias": Parameter("identity"),
        "pavlovian_bias": Parameter("identity"),
        "lapse": Parameter("logit", centre=-3),
    }
    options = {"go": ()}
    go: Any

    def check(self, data: Trials) -> None:
        if len(data.actions) != 2:
            raise InputError(
                f"GoNoGo needs two actions, and {data.source} has {listed(data.actions)}. "
                "Withholding is an action: give it a label, such as 0, and not an empty cell."
            )
        self.go_position(data)

    def go_position(self, data: Trials) -> int:
        if self.go is not None:
            return action_named("go", self.go, data)
        names = [str(action).casefold() for action in data.actions]
        if names == ["0", "1"]:
            return 1
        if "go" not in names:
            raise InputError(
                f"GoNoGo cannot tell which of {listed(data.actions)} is the action that acts. "
                f"Name it, as in GoNoGo(go={data.actions[0]!r})."
            )
        return names.index("go")

    def initial_state(self, observation: Observation, p: Values) -> Changes:
        return {"Q": pt.zeros((observation.n_stimuli, 2)), "V": pt.zeros(observation.n_stimuli)}

    def policy(self, state: State, observation: Observation, p: Values) -> Tensor:
        s, is_go = observation.stimulus, np.arange(2) == self.go_position(observation.data)
        Q, V = observation.record("value", state.Q[s]), state.V[s]
        bias = p.go_bias + p.pavlovian_bias * observation.record("stimulus_value", V)
        return softmax_policy(Q + is_go * bias, p.lapse)

    def update(
        self, state: State, observation: Trial, action: Tensor, reward: Tensor, p: Values
    ) -> Changes:
        s, points = observation.stimulus, observation.points
        u = pt.sign(points) * pt.switch(points >= 0, p.reward_sensitivity, p.punishment_sensitivity)
        error = observation.record("prediction_error", u - state.Q[s, action])
        return {
            "Q": state.Q[s, action].inc(p.learning_rate * error),
            "V": state.V[s].inc(p.learning_rate * (u - state.V[s])),
        }
