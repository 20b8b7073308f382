"""Tracking values that drift, with their uncertainty (Daw et al., 2006)."""

from math import log

import pytensor.tensor as pt

from bayescat.modelling.model import Changes, Model, State, Values
from bayescat.modelling.observation import Observation
from bayescat.modelling.parameters import Parameter, tie
from bayescat.modelling.policies import softmax_policy
from bayescat.modelling.trial import Trial


class KalmanFilter(Model):
    """A mean and a variance for each stimulus and action, for bandits whose payoffs drift.

    Standard deviations are on the rewards' scale from 0 to 1. Free ``exploration`` for a bonus
    to uncertain options.
    """

    equations = """
        p = lapse / n_offered
            + (1 - lapse) * softmax(inverse_temperature * (m[s] + exploration * sqrt(v[s])))
        k = v[s, a] / (v[s, a] + noise_sd ^ 2);  m[s, a] += k * (r - m[s, a]);  v[s, a] *= 1 - k
        then on every trial:  m[s] += reversion * (resting_value - m[s])
                              v[s] = (1 - reversion) ^ 2 * v[s] + drift_sd ^ 2
        m starts at initial_value, and v at initial_sd ^ 2
    """
    parameters = {
        "inverse_temperature": Parameter("log", centre=2),
        "drift_sd": Parameter("log", centre=-3),
        "reversion": Parameter("logit", centre=-3),
        "noise_sd": Parameter("log", centre=log(0.04), default=0.04),
        "initial_sd": Parameter("log", centre=log(0.2), default=0.2),
        "initial_value": Parameter("logit", default=0.5),
        "resting_value": Parameter("logit", default=tie("initial_value")),
        "exploration": Parameter("identity", default=0),
        "lapse": Parameter("logit", centre=-3, default=0),
    }

    def initial_state(self, observation: Observation, p: Values) -> Changes:
        table = pt.zeros((observation.n_stimuli, observation.n_actions))
        return {"m": table, "v": table, "is_known": pt.zeros(observation.n_stimuli)}

    def step(self, state: State, trial: Trial, p: Values) -> Changes:
        s = trial.stimulus
        m = trial.record("value", pt.switch(state.is_known[s], state.m[s], p.initial_value))
        v = pt.switch(state.is_known[s], state.v[s], p.initial_sd**2)
        bonus = p.exploration * trial.record("uncertainty", pt.sqrt(v))
        a = trial.respond("action", softmax_policy(p.inverse_temperature * (m + bonus), p.lapse))

        has_feedback = trial.has("action") & trial.has("reward")
        with trial.recording_only_if(has_feedback):
            gain = trial.record("gain", v[a] / (v[a] + p.noise_sd**2))
            error = trial.record("prediction_error", trial.outcome("reward") - m[a])
        k = pt.switch(has_feedback & pt.eq(pt.arange(trial.n_actions), a), gain, 0.0)
        m, v = m + k * error, v * (1 - k)
        return {
            "m": state.m[s].set(m + p.reversion * (p.resting_value - m)),
            "v": state.v[s].set((1 - p.reversion) ** 2 * v + p.drift_sd**2),
            "is_known": state.is_known[s].set(1.0),
        }
