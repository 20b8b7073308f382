"""The delta rule on a table of values, with its usual extensions (Rescorla & Wagner, 1972)."""

import pytensor.tensor as pt

from bayescat.engine import Tensor
from bayescat.modelling.model import Changes, Model, State, Values
from bayescat.modelling.observation import Observation
from bayescat.modelling.parameters import Parameter, ZeroPoints, tie
from bayescat.modelling.policies import softmax_policy
from bayescat.modelling.trial import Trial


class QLearning(Model):
    """A value for each stimulus and action, learned from prediction errors.

    By default it has a learning rate and an inverse temperature. Free ``loss_rate`` for a rate of
    its own after negative errors, ``counterfactual`` to update the options not taken,
    ``forgetting`` to let them decay, and ``stickiness`` for a tendency to repeat choices.
    """

    equations = """
        p = lapse / n_offered + (1 - lapse) * softmax(inverse_temperature * Q[s] + stickiness * H)
        rate(d) = learning_rate if d >= 0, else loss_rate
        d = r - Q[s, a];  Q[s, a] += rate(d) * d
        each other offered o, where forgone_reward is shown:
            e = forgone_reward - Q[s, o];  Q[s, o] += counterfactual * rate(e) * e
        and where it is not:  Q[s, o] += counterfactual * rate(d) * (1 - r - Q[s, o])
        each action o but a:  Q[s, o] += forgetting * (initial_value - Q[s, o])
        after any answered trial:  H += trace_rate * ([action is a] - H)
        Q starts at initial_value, and H at 0
    """
    parameters = {
        "learning_rate": Parameter("logit", centre=-1),
        "inverse_temperature": Parameter("log", centre=1.5),
        "loss_rate": Parameter("logit", centre=-1, default=tie("learning_rate")),
        "initial_value": Parameter("logit", default=ZeroPoints()),
        "counterfactual": Parameter("logit", centre=-3, default=0),
        "forgetting": Parameter("logit", centre=-3, default=0),
        "stickiness": Parameter("identity", default=0),
        "trace_rate": Parameter("logit", centre=3, default=1),
        "lapse": Parameter("logit", centre=-3, default=0),
    }

    def initial_state(self, observation: Observation, p: Values) -> Changes:
        n_stimuli, n_actions = observation.n_stimuli, observation.n_actions
        table = pt.zeros((n_stimuli, n_actions))
        return {"Q": table, "is_known": pt.zeros(n_stimuli), "H": pt.zeros(n_actions)}

    def values(self, state: State, s: Tensor, p: Values) -> Tensor:
        # A row is filled when first used, so that initial_value may differ between stimuli.
        return pt.switch(state.is_known[s], state.Q[s], p.initial_value)

    def policy(self, state: State, observation: Observation, p: Values) -> Tensor:
        Q = observation.record("value", self.values(state, observation.stimulus, p))
        return softmax_policy(p.inverse_temperature * Q + p.stickiness * state.H, p.lapse)

    def elapse(self, state: State, observation: Observation, action: Tensor, p: Values) -> Changes:
        is_taken = pt.eq(pt.arange(observation.n_actions), action)
        return {"H": state.H + (action >= 0) * p.trace_rate * (is_taken - state.H)}

    def update(
        self, state: State, observation: Trial, action: Tensor, reward: Tensor, p: Values
    ) -> Changes:
        def rate(error: Tensor) -> Tensor:
            return pt.switch(error >= 0, p.learning_rate, p.loss_rate)

        s = observation.stimulus
        Q = self.values(state, s, p)
        error = observation.record("prediction_error", reward - Q[action])
        imagined = rate(error) * (1 - reward - Q)
        if "forgone_reward" in observation.data.frame:
            is_shown = observation.has("forgone_reward")
            errors = observation.outcome("forgone_reward") - Q
            imagined = pt.switch(is_shown, rate(errors) * errors, imagined)
        others = Q + p.counterfactual * observation.offered * imagined
        others += p.forgetting * (p.initial_value - others)
        is_taken = pt.eq(pt.arange(observation.n_actions), action)
        row = pt.switch(is_taken, Q + rate(error) * error, others)
        return {"Q": state.Q[s].set(row), "is_known": state.is_known[s].set(1.0)}
