"""Repeating what just paid, and leaving what did not."""

import pytensor.tensor as pt

from bayescat.engine import Tensor
from bayescat.modelling.model import Changes, Model, State, Values
from bayescat.modelling.observation import Observation
from bayescat.modelling.parameters import Parameter


class WinStayLoseShift(Model):
    """A learner who remembers only the last feedback on each stimulus."""

    equations = """
        p[the action of the last feedback on s] = win_stay if it paid, else 1 - lose_shift
        the other offered options share the rest evenly
        with no such trial, or with that action not on offer, the choice is even
    """
    parameters = {"win_stay": Parameter("logit", centre=1), "lose_shift": Parameter("logit")}
    needs_binary_rewards = True

    def initial_state(self, observation: Observation, p: Values) -> Changes:
        is_last = pt.zeros((observation.n_stimuli, observation.n_actions))
        return {"is_last": is_last, "has_paid": pt.zeros(observation.n_stimuli)}

    def policy(self, state: State, observation: Observation, p: Values) -> Tensor:
        s, n_offered = observation.stimulus, observation.offered.sum()
        can_stay = ((state.is_last[s] * observation.offered).sum() > 0) & (n_offered > 1)
        stay = pt.switch(state.has_paid[s], p.win_stay, 1 - p.lose_shift)
        shift = pt.switch(state.has_paid[s], 1 - p.win_stay, p.lose_shift)
        with observation.recording_only_if(can_stay):
            observation.record("stay_probability", stay)
        by_action = pt.switch(state.is_last[s], stay, shift / pt.maximum(n_offered - 1, 1))
        return pt.log(pt.switch(can_stay, by_action, 1 / n_offered))

    def update(
        self, state: State, observation: Observation, action: Tensor, reward: Tensor, p: Values
    ) -> Changes:
        s, is_taken = observation.stimulus, pt.eq(pt.arange(observation.n_actions), action)
        return {
            "is_last": state.is_last[s].set(is_taken),
            "has_paid": state.has_paid[s].set(reward),
        }
