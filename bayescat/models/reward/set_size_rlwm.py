"""RLWM over discrete stimuli, with a capacity limit (Collins & Frank, 2012; Collins, 2024)."""

from math import inf

import pytensor.tensor as pt

from bayescat.data import Trials
from bayescat.engine import Tensor
from bayescat.errors import InputError
from bayescat.modelling.links import Link
from bayescat.modelling.model import Changes, Model, State, Values
from bayescat.modelling.observation import Observation
from bayescat.modelling.parameters import Parameter, tie
from bayescat.modelling.policies import mixture_policy


class SetSizeRLWM(Model):
    """A slow learner `Q`, and a fast, fading memory `W` that is used less as the set grows."""

    equations = """
        w = wm_weight * min(1, capacity / set_size)
        p = w * softmax(inverse_temperature * (W[s] + repeat))
            + (1 - w) * softmax(inverse_temperature * (Q[s] + repeat))
        p = lapse / n_actions + (1 - lapse) * p
        W += decay * (1 / n_actions - W)
        Q[s, a] += learning_rate * (r + (1 - r) * rl_loss_bias)
                   * (r + (1 - r) * loss_outcome - Q[s, a])
        W[s, a] += (r + (1 - r) * loss_bias) * (r - W[s, a])
        repeat = stickiness on the block's last action; Q and W start at 1 / n_actions
    """
    parameters = {
        "learning_rate": Parameter("logit", centre=-3),
        "wm_weight": Parameter("logit", centre=1),
        "decay": Parameter("logit", centre=-1.5),
        "lapse": Parameter("logit", centre=-3),
        "loss_bias": Parameter("logit"),
        "stickiness": Parameter(Link("identity", scale=0.1)),
        "capacity": Parameter(Link.between(2, 6), limits=(0, inf)),
        "rl_loss_bias": Parameter("logit", default=tie("loss_bias")),
        "loss_outcome": Parameter("logit", default=0),
        "inverse_temperature": Parameter("log", centre=2, default=25),
    }
    needs_binary_rewards = True

    def check_estimable(self, data: Trials) -> None:
        if "stimulus" not in data.frame and "capacity" in self.free:
            raise InputError(
                "SetSizeRLWM needs to know which stimulus each trial showed. Name that column with "
                "columns={'stimulus': ...}. If the task is really a bandit, fix capacity."
            )

    def initial_state(self, observation: Observation, p: Values) -> Changes:
        # Q and W are held as differences from chance. A row of W decays when it is next needed:
        # `clock` sums log(1 - decay) over trials, and `refreshed` is its reading at the last time.
        table = pt.zeros((observation.n_stimuli, observation.n_actions))
        refreshed = pt.zeros(observation.n_stimuli)
        return {"Q": table, "W": table, "clock": 0.0, "refreshed": refreshed, "last_action": -1.0}

    def memory(self, state: State, s: Tensor) -> Tensor:
        return state.W[s] * pt.exp(state.clock - state.refreshed[s])

    def policy(self, state: State, observation: Observation, p: Values) -> Tensor:
        s, chance = observation.stimulus, 1 / observation.n_actions
        rl, wm = state.Q[s], self.memory(state, s)
        repeat = p.stickiness * pt.eq(pt.arange(observation.n_actions), state.last_action)
        w = p.wm_weight * pt.minimum(1, p.capacity / observation.set_size)
        log_probabilities, (memory_share, _) = mixture_policy(
            [
                (w, p.inverse_temperature * (wm + repeat)),
                (1 - w, p.inverse_temperature * (rl + repeat)),
            ],
            p.lapse,
        )
        observation.record("rl_value", chance + rl)
        observation.record("wm_value", chance + wm)
        observation.record_chosen("memory_share", memory_share)
        return log_probabilities

    def elapse(self, state: State, observation: Observation, action: Tensor, p: Values) -> Changes:
        s = observation.stimulus
        clock = state.clock + pt.log(pt.maximum(1 - p.decay, 1e-30))
        return {
            "W": state.W[s].set(self.memory(state, s) * (1 - p.decay)),
            "clock": clock,
            "refreshed": state.refreshed[s].set(clock),
            "last_action": pt.switch(action >= 0, action, state.last_action),
        }

    def update(
        self, state: State, observation: Observation, action: Tensor, reward: Tensor, p: Values
    ) -> Changes:
        cell, chance, loss = (observation.stimulus, action), 1 / observation.n_actions, 1 - reward
        rl_error = reward + loss * p.loss_outcome - (chance + state.Q[cell])
        wm_error = reward - (chance + state.W[cell])
        observation.record("prediction_error", rl_error)
        return {
            "Q": state.Q[cell].inc(p.learning_rate * (reward + loss * p.rl_loss_bias) * rl_error),
            "W": state.W[cell].inc((reward + loss * p.loss_bias) * wm_error),
        }
