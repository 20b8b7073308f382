"""Working memory for exemplars (Ehrlich & Collins)."""

import pytensor.tensor as pt

from bayescat.engine import Tensor
from bayescat.modelling.model import Changes, Model, State, Values
from bayescat.modelling.observation import Observation
from bayescat.modelling.parameters import Parameter
from bayescat.modelling.policies import softmax_policy
from bayescat.modelling.stimulus import Stimulus

LOW, HIGH = 0, 1


class WM(Model):
    """A fading memory of the last stimulus that met each action and outcome.

    `distance="dot"` matches by the dot product, and `"euclidean"` by minus the distance.
    """

    equations = """
        V[a] = match(M[high, a], x) - loss_weight * match(M[low, a], x)
        p = lapse / n_actions + (1 - lapse) * softmax(inverse_temperature * V)
        M *= 1 - decay, then M[outcome, action] = x
        match(m, x) = m . x, or -|m - x| if distance is euclidean
    """
    parameters = {
        "inverse_temperature": Parameter("log", centre=2),
        "decay": Parameter("logit", centre=-2),
        "lapse": Parameter("logit", centre=-3),
        "loss_weight": Parameter("logit", default=0),
    }
    options = {"distance": ("dot", "euclidean")}
    needs_binary_rewards = True
    distance: str

    def initial_state(self, observation: Observation, p: Values) -> Changes:
        # A slot of M is `strength` times the stimulus `stored`, so a decay is one multiplication.
        empty = pt.zeros((2, observation.n_actions))
        return {"strength": empty, "stored": empty, "squared_length": empty}

    def match(self, state: State, slot: tuple[int, int], x: Stimulus) -> Tensor:
        strength, stored = state.strength[slot], state.stored[slot].astype("int64")
        if self.distance == "dot":
            return strength * x.dot(stored)
        own, other = x.dot(x.key), state.squared_length[slot]
        apart = pt.switch(pt.eq(stored, x.key), 0, own + other - 2 * x.dot(stored))
        # |strength * stored - x|^2, arranged so that nothing cancels near a perfect match.
        squared = strength * apart + (1 - strength) * (own - strength * other)
        return pt.switch(squared > 0, -pt.sqrt(pt.maximum(squared, 1e-300)), 0)

    def wm_values(self, state: State, observation: Observation, p: Values) -> Tensor:
        x = observation.vector()
        return pt.stack(
            [
                self.match(state, (HIGH, a), x) - p.loss_weight * self.match(state, (LOW, a), x)
                for a in range(observation.n_actions)
            ]
        )

    def policy(self, state: State, observation: Observation, p: Values) -> Tensor:
        values = observation.record("wm_value", self.wm_values(state, observation, p))
        return softmax_policy(p.inverse_temperature * values, p.lapse)

    def elapse(self, state: State, observation: Observation, action: Tensor, p: Values) -> Changes:
        return {"strength": state.strength * (1 - p.decay)}

    def update(
        self, state: State, observation: Observation, action: Tensor, reward: Tensor, p: Values
    ) -> Changes:
        x, slot = observation.vector(), (reward.astype("int64"), action)
        return {
            "strength": state.strength[slot].set(1),
            "stored": state.stored[slot].set(x.key),
            "squared_length": state.squared_length[slot].set(x.dot(x.key)),
        }
