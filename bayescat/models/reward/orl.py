"""Outcome-representation learning (Haines, Vassileva & Ahn, 2018)."""

from math import log

import pytensor.tensor as pt

from bayescat.engine import Tensor
from bayescat.modelling.model import Changes, Model, State, Values
from bayescat.modelling.observation import Observation
from bayescat.modelling.parameters import Parameter
from bayescat.modelling.policies import softmax_policy
from bayescat.modelling.trial import Trial


class ORL(Model):
    """How much each deck pays, how often it wins and how lately it was taken, for the Iowa task.

    ``unit`` is the points that count as 1. Its default of 100 suits the classic decks.
    """

    equations = """
        p = softmax(E + frequency_weight * F + stickiness * H), where all three start at 0
        y = points / unit
        own, other = (learning_rate, loss_rate) if y >= 0, else (loss_rate, learning_rate)
        E[a] += own * (y - E[a]);  F[a] += own * (sign(y) - F[a])
        each other action o:  F[o] += other * (-sign(y) / (n_actions - 1) - F[o])
        after any answered trial:  H[a] = 1, and then H *= 1 - decay
    """
    parameters = {
        "learning_rate": Parameter("logit", centre=-1.5),
        "loss_rate": Parameter("logit", centre=-1.5),
        "decay": Parameter("logit"),
        "frequency_weight": Parameter("identity"),
        "stickiness": Parameter("identity"),
        "unit": Parameter("log", centre=log(100), default=100),
    }

    def initial_state(self, observation: Observation, p: Values) -> Changes:
        return dict.fromkeys("EFH", pt.zeros(observation.n_actions))

    def policy(self, state: State, observation: Observation, p: Values) -> Tensor:
        E, F = observation.record("value", state.E), observation.record("frequency", state.F)
        return softmax_policy(E + p.frequency_weight * F + p.stickiness * state.H)

    def elapse(self, state: State, observation: Observation, action: Tensor, p: Values) -> Changes:
        H = pt.switch(pt.eq(pt.arange(observation.n_actions), action), 1.0, state.H)
        return {"H": pt.switch(action >= 0, H * (1 - p.decay), state.H)}

    def update(
        self, state: State, observation: Trial, action: Tensor, reward: Tensor, p: Values
    ) -> Changes:
        y, n_actions, F = observation.points / p.unit, observation.n_actions, state.F
        own = pt.switch(y >= 0, p.learning_rate, p.loss_rate)
        other = pt.switch(y >= 0, p.loss_rate, p.learning_rate)
        error = observation.record("prediction_error", y - state.E[action])
        if_taken, if_not = own * (pt.sign(y) - F), other * (-pt.sign(y) / (n_actions - 1) - F)
        return {
            "E": state.E[action].inc(own * error),
            "F": F + pt.switch(pt.eq(pt.arange(n_actions), action), if_taken, if_not),
        }
