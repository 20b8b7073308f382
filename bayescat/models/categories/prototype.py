"""The multiplicative prototype model (Reed, 1972; Minda & Smith, 2001)."""

import pytensor.tensor as pt

from bayescat.engine import Tensor
from bayescat.modelling.model import Changes, State, Values
from bayescat.modelling.observation import Observation
from bayescat.modelling.parameters import Parameter
from bayescat.modelling.trial import Trial
from bayescat.models.categories.similarity import LOG_ZERO, SimilarityModel


class Prototype(SimilarityModel):
    """A category's evidence is the similarity to the mean of its stored trials.

    ``attention`` is free with up to 8 features, and otherwise equal. ``decisiveness`` is fixed at
    1, since it trades off with ``specificity``.

    Parameters
    ----------
    metric
        ``"cityblock"`` or ``"euclidean"``.
    similarity
        ``"exponential"`` or ``"gaussian"``.
    """

    equations = f"""
        evidence[c] = similarity(x, the strength-weighted mean of category c's stored trials),
                      or 0 while there are none{SimilarityModel.equations}"""
    parameters = SimilarityModel.parameters | {"decisiveness": Parameter("log", default=1)}

    def initial_state(self, observation: Observation, p: Values) -> Changes:
        n_actions, (n_features,) = observation.n_actions, observation.features.type.shape
        by_category = pt.zeros(n_actions)
        mean = pt.zeros((n_actions, n_features))
        return {"mean": mean, "strength": by_category, "is_known": by_category}

    def log_evidence(self, state: State, observation: Observation, p: Values) -> Tensor:
        match = self.log_similarity(observation.features, state.mean, p)
        return pt.switch(state.is_known, match, LOG_ZERO)

    def elapse(self, state: State, observation: Observation, action: Tensor, p: Values) -> Changes:
        return {"strength": state.strength * (1 - p.decay)}

    def update(
        self, state: State, observation: Trial, action: Tensor, reward: Tensor, p: Values
    ) -> Changes:
        is_taught = pt.eq(pt.arange(observation.n_actions), observation.taught)
        share = is_taught / (state.strength + 1)
        return {
            "mean": state.mean + share[:, None] * (observation.features - state.mean),
            "strength": state.strength + is_taught,
            "is_known": pt.switch(is_taught, 1.0, state.is_known),
        }
