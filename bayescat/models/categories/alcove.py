"""Exemplars with error-driven learning of weights and attention (Kruschke, 1992)."""

import pytensor.tensor as pt

from bayescat.data import Trials
from bayescat.engine import Tensor
from bayescat.modelling.model import Changes, Model, State, Values
from bayescat.modelling.observation import Observation
from bayescat.modelling.parameters import Parameter
from bayescat.modelling.policies import softmax_policy
from bayescat.modelling.trial import Trial
from bayescat.models.categories.needs import require_features, require_known_feedback


class ALCOVE(Model):
    """A node for each training stimulus, whose weights and attention both descend the error.

    With hundreds of similar nodes the weights can diverge, unless ``learning_rate`` is small.
    """

    equations = """
        there is a node j for each distinct x that gets feedback in the episode
        h[j] = exp(-specificity * sum_k attention[k] * |x[k] - node[j, k]|)
        out[c] = sum_j w[c, j] * h[j]
        p = lapse / n_offered + (1 - lapse) * softmax(decisiveness * out)
        error[c] = max(1 - out[c], 0) for the taught category,
                   min(-1 - out[c], 0) for each that is known to be wrong, and else 0
        attention[k] -= attention_rate * specificity
                        * sum_j (sum_c error[c] * w[c, j]) * h[j] * |x[k] - node[j, k]|, down to 0
        w[c, j] += learning_rate * error[c] * h[j]
        attention starts at 1 / n_features, and w at 0
    """
    parameters = {
        "specificity": Parameter("log", centre=1.5),
        "decisiveness": Parameter("log", centre=0.5),
        "learning_rate": Parameter("logit", centre=-2),
        "attention_rate": Parameter("logit", centre=-3),
        "lapse": Parameter("logit", centre=-3, default=0),
    }
    needs_binary_rewards = True

    def check(self, data: Trials) -> None:
        super().check(data)
        require_features(self.name, data)
        require_known_feedback(self.name, data)

    def initial_state(self, observation: Observation, p: Values) -> Changes:
        n_nodes, n_features = observation.exemplars.type.shape
        w = pt.zeros((observation.n_actions, n_nodes))
        return {"w": w, "attention": pt.ones(n_features) / n_features}

    def activate(self, state: State, observation: Observation, p: Values) -> tuple[Tensor, ...]:
        """Each node's distance on each feature, its activation, and each category's output."""
        apart = abs(observation.exemplars - observation.features)
        h = observation.is_trained * pt.exp(-p.specificity * (apart @ state.attention))
        return apart, h, state.w @ h

    def policy(self, state: State, observation: Observation, p: Values) -> Tensor:
        _, _, out = self.activate(state, observation, p)
        names = require_features(self.name, observation.data).all_names
        observation.record("attention", state.attention, names)
        return softmax_policy(p.decisiveness * observation.record("evidence", out), p.lapse)

    def update(
        self, state: State, observation: Trial, action: Tensor, reward: Tensor, p: Values
    ) -> Changes:
        apart, h, out = self.activate(state, observation, p)
        category, taught = pt.arange(observation.n_actions), observation.taught
        is_judged = (taught >= 0) | pt.eq(category, action)
        if_right, if_wrong = pt.maximum(1 - out, 0), pt.minimum(-1 - out, 0)
        error = pt.switch(pt.eq(category, taught), if_right, is_judged * if_wrong)
        observation.record("error", error)
        slope = p.specificity * (((error @ state.w) * h) @ apart)
        return {
            "w": state.w + p.learning_rate * error[:, None] * h,
            "attention": pt.maximum(state.attention - p.attention_rate * slope, 0),
        }
