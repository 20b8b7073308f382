"""The generalized context model (Nosofsky, 1986), learning trial by trial."""

import pytensor.tensor as pt

from bayescat.engine import Tensor
from bayescat.modelling.logarithms import log_add, log_or, log_sum
from bayescat.modelling.model import Changes, State, Values
from bayescat.modelling.observation import Observation
from bayescat.modelling.trial import Trial
from bayescat.models.categories.similarity import LOG_ZERO, SimilarityModel


class GCM(SimilarityModel):
    """An exemplar model: a category's evidence is the summed similarity to its stored trials.

    ``attention`` is free with up to 8 features, and otherwise equal.

    Parameters
    ----------
    metric
        ``"cityblock"`` or ``"euclidean"``.
    similarity
        ``"exponential"`` or ``"gaussian"``.
    """

    equations = f"""
        evidence[c] = sum over stored trials j of category c of strength[j] * similarity(x, x[j])\
{SimilarityModel.equations}"""

    def initial_state(self, observation: Observation, p: Values) -> Changes:
        # The trials of one category and stimulus share a cell, which sums their strengths.
        shape = observation.n_actions, observation.n_stimuli
        return {"log_strength": pt.zeros(shape) + LOG_ZERO}

    def log_evidence(self, state: State, observation: Observation, p: Values) -> Tensor:
        match = self.log_similarity(observation.features, observation.exemplars, p)
        return log_sum(state.log_strength + observation.is_exemplar * match)

    def elapse(self, state: State, observation: Observation, action: Tensor, p: Values) -> Changes:
        return {"log_strength": state.log_strength + log_or(1 - p.decay, LOG_ZERO)}

    def update(
        self, state: State, observation: Trial, action: Tensor, reward: Tensor, p: Values
    ) -> Changes:
        taught = observation.taught
        cell = state.log_strength[pt.maximum(taught, 0), observation.stimulus]
        return {"log_strength": cell.set(pt.switch(taught >= 0, log_add(cell, 0.0), cell))}
