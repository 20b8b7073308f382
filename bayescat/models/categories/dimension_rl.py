"""Feature reinforcement learning with decay (Niv et al., 2015)."""

import numpy as np
import pandas as pd
import pytensor.tensor as pt

from bayescat.data import Trials
from bayescat.engine import Tensor
from bayescat.errors import InputError
from bayescat.modelling.model import Changes, Model, State, Values
from bayescat.modelling.observation import Observation
from bayescat.modelling.parameters import Parameter
from bayescat.modelling.policies import softmax_policy


class DimensionRL(Model):
    """An option is worth the sum of the weights of its values, one on each dimension.

    It needs the ``option_features`` of `read_trials`.
    """

    equations = """
        V[o] = the sum of W over the option's values, where W starts at 0
        p = lapse / n_offered + (1 - lapse) * softmax(inverse_temperature * V)
        W[the chosen option's values] += learning_rate * (r - V[a])
        every other cell of W *= 1 - decay
    """
    parameters = {
        "learning_rate": Parameter("logit", centre=-2),
        "decay": Parameter("logit"),
        "inverse_temperature": Parameter("log", centre=2),
        "lapse": Parameter("logit", centre=-3, default=0),
    }

    def check(self, data: Trials) -> None:
        values_of_options(data)

    def initial_state(self, observation: Observation, p: Values) -> Changes:
        return {"W": pt.zeros(values_of_options(observation.data).shape[1])}

    def policy(self, state: State, observation: Observation, p: Values) -> Tensor:
        has_value = values_of_options(observation.data)
        W = observation.record("weight", state.W, list(has_value))
        V = pt.stack([pt.add(*(W[k] for k in np.flatnonzero(row))) for row in has_value.to_numpy()])
        observation.record_chosen("value", V)
        return softmax_policy(p.inverse_temperature * V, p.lapse)

    def update(
        self, state: State, observation: Observation, action: Tensor, reward: Tensor, p: Values
    ) -> Changes:
        table = values_of_options(observation.data).to_numpy()
        is_chosen = observation.sequences.lookup(table)[action]
        error = observation.record("prediction_error", reward - (is_chosen * state.W).sum())
        return {"W": state.W + pt.switch(is_chosen, p.learning_rate * error, -p.decay * state.W)}


def values_of_options(data: Trials) -> pd.DataFrame:
    """Whether each action has each value, in columns such as ``colour=red``."""
    if (table := data.option_features) is None:
        raise InputError(
            "DimensionRL needs each option's value on each dimension. Pass option_features=, a "
            "table with a row for each option, to read_trials."
        )
    return pd.get_dummies(table, columns=list(table), prefix_sep="=")
