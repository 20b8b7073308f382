"""A mixture of reinforcement learning and working memory over features (Ehrlich & Collins)."""

from bayescat.engine import Tensor
from bayescat.modelling.model import Changes, State, Values
from bayescat.modelling.observation import Observation
from bayescat.modelling.parameters import Parameter, tie
from bayescat.modelling.policies import mixture_policy
from bayescat.models.scenes.rl import RL
from bayescat.models.scenes.wm import WM


class RLWM(RL, WM):
    """`RL` and `WM` side by side. A choice comes from RL with probability `rl_weight`."""

    equations = """
        V_RL[a] = initial_value + theta[a] . x
        V_WM[a] = match(M[high, a], x) - loss_weight * match(M[low, a], x)
        p = rl_weight * softmax(inverse_temperature * V_RL)
            + (1 - rl_weight) * softmax(wm_inverse_temperature * V_WM)
        p = lapse / n_actions + (1 - lapse) * p
        theta[action] += learning_rate * (reward - V_RL[action]) * x
        M *= 1 - decay, then M[outcome, action] = x
        match(m, x) = m . x, or -|m - x| if distance is euclidean
    """
    parameters = (
        RL.parameters
        | WM.parameters
        | {
            "rl_weight": Parameter("logit"),
            "wm_inverse_temperature": Parameter("log", 2, default=tie("inverse_temperature")),
        }
    )

    def initial_state(self, observation: Observation, p: Values) -> Changes:
        return RL.initial_state(self, observation, p) | WM.initial_state(self, observation, p)

    def policy(self, state: State, observation: Observation, p: Values) -> Tensor:
        rl = observation.record("rl_value", self.rl_values(state, observation, p))
        wm = observation.record("wm_value", self.wm_values(state, observation, p))
        log_probabilities, (_, memory_share) = mixture_policy(
            [
                (p.rl_weight, p.inverse_temperature * rl),
                (1 - p.rl_weight, p.wm_inverse_temperature * wm),
            ],
            p.lapse,
        )
        observation.record_chosen("memory_share", memory_share)
        return log_probabilities

    def update(
        self, state: State, observation: Observation, action: Tensor, reward: Tensor, p: Values
    ) -> Changes:
        trial = state, observation, action, reward, p
        return RL.update(self, *trial) | WM.update(self, *trial)
