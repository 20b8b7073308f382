"""Prospect-valence learning, with the delta rule (Ahn et al., 2008)."""

from math import log

import pytensor.tensor as pt

from bayescat.engine import Tensor
from bayescat.modelling.links import Link
from bayescat.modelling.model import Changes, Model, State, Values
from bayescat.modelling.observation import Observation
from bayescat.modelling.parameters import Parameter
from bayescat.modelling.policies import softmax_policy
from bayescat.modelling.trial import Trial


class PVL(Model):
    """The delta rule on the prospect-theory utility of each net outcome, for the Iowa task.

    ``unit`` is the points that count as 1. Its default of 100 suits the classic decks.
    """

    equations = """
        p = softmax(inverse_temperature * E), where E starts at 0
        y = points / unit;  u = y ^ curvature if y > 0, else -loss_aversion * |y| ^ curvature
        E[a] += learning_rate * (u - E[a])
    """
    parameters = {
        "learning_rate": Parameter("logit", centre=-1),
        "curvature": Parameter(Link.between(0, 2), centre=-1),
        "loss_aversion": Parameter("log"),
        "inverse_temperature": Parameter("log"),
        "unit": Parameter("log", centre=log(100), default=100),
    }

    def initial_state(self, observation: Observation, p: Values) -> Changes:
        return {"E": pt.zeros(observation.n_actions)}

    def policy(self, state: State, observation: Observation, p: Values) -> Tensor:
        return softmax_policy(p.inverse_temperature * observation.record("value", state.E))

    def update(
        self, state: State, observation: Trial, action: Tensor, reward: Tensor, p: Values
    ) -> Changes:
        y = observation.points / p.unit
        size = pt.switch(pt.eq(y, 0), 1.0, abs(y))  # a power's slope is infinite at 0
        u = pt.sign(y) * pt.exp(p.curvature * pt.log(size)) * pt.switch(y < 0, p.loss_aversion, 1)
        error = observation.record("utility", u) - state.E[action]
        observation.record("prediction_error", error)
        return {"E": state.E[action].inc(p.learning_rate * error)}
