"""What exemplar and prototype models share: similarity, and the choice that follows from it."""

from typing import Any

import numpy as np
import pytensor.tensor as pt

from bayescat.data import Trials
from bayescat.engine import Tensor
from bayescat.modelling.logarithms import log_add, log_or
from bayescat.modelling.model import Model, State, Values
from bayescat.modelling.observation import Observation
from bayescat.modelling.parameters import Free, Parameter
from bayescat.modelling.policies import softmax_policy
from bayescat.models.categories.needs import require_features, require_known_feedback

LOG_ZERO = -1e5  # stands for log(0), whose slopes would be NaN
MOST_FEATURES_ATTENDED = 8


class FreeIfFew(Free):
    """The default of `attention`: free with a few features, and otherwise equal."""


class SimilarityModel(Model):
    """Chooses by each category's evidence. A subclass says what the stimulus is compared with."""

    equations = """
        distance(x, y) = sum_k attention[k] * |x[k] - y[k]|, or for the Euclidean metric
                         sqrt(sum_k attention[k] * (x[k] - y[k]) ^ 2)
        similarity = exp(-specificity * distance), or if Gaussian exp(-specificity * distance ^ 2)
        p[c] is proportional to bias[c] * (background + evidence[c]) ^ decisiveness,
            and then p = lapse / n_offered + (1 - lapse) * p
        after each choice:  strength *= 1 - decay, and a taught trial is stored with strength 1
    """
    parameters = {
        "specificity": Parameter("log", centre=1),
        "attention": Parameter("softmax", default=FreeIfFew(), by="feature"),
        "background": Parameter("log", centre=-2),
        "decisiveness": Parameter("log"),
        "decay": Parameter("logit", centre=-3, default=0),
        "bias": Parameter("softmax", default="equal", by="action"),
        "lapse": Parameter("logit", centre=-3, default=0),
    }
    options = {"metric": ("cityblock", "euclidean"), "similarity": ("exponential", "gaussian")}
    needs_binary_rewards = True
    metric: str
    similarity: str

    def check(self, data: Trials) -> None:
        super().check(data)
        require_features(self.name, data)
        require_known_feedback(self.name, data)

    def defaults_for(self, data: Trials) -> dict[str, Any]:
        defaults = super().defaults_for(data)
        if isinstance(self.settings["attention"], FreeIfFew) and data.features:
            is_few = 1 < len(data.features.all_names) <= MOST_FEATURES_ATTENDED
            defaults["attention"] = "~ 1" if is_few else "equal"
        return defaults

    def log_evidence(self, state: State, observation: Observation, p: Values) -> Tensor:
        """For each category; `LOG_ZERO` or less where it has none."""
        raise NotImplementedError(f"{self.name} needs a log_evidence method.")

    def log_similarity(self, x: Tensor, others: Tensor, p: Values) -> Tensor:
        """Of `x` to each row of `others`."""
        is_gaussian = self.similarity == "gaussian"
        if self.metric == "cityblock":
            distance = (p.attention * abs(x - others)).sum(axis=1)
            return -p.specificity * (distance**2 if is_gaussian else distance)
        squared = (p.attention * (x - others) ** 2).sum(axis=1)
        distance = (squared > 0) * pt.sqrt(pt.switch(squared > 0, squared, 1.0))  # no slope at 0
        return -p.specificity * (squared if is_gaussian else distance)

    def policy(self, state: State, observation: Observation, p: Values) -> Tensor:
        log_evidence = self.log_evidence(state, observation, p)
        observation.record("evidence", pt.exp(log_evidence))
        support = log_add(log_or(p.background, LOG_ZERO), log_evidence)
        best = pt.switch(observation.offered, support, LOG_ZERO).max()

        # A category with no support is never chosen, unless none has any.
        has_support = support > LOG_ZERO / 2
        is_ruled_out = ~has_support & (best > LOG_ZERO / 2) & (p.decisiveness > 0)
        logits = pt.switch(is_ruled_out, LOG_ZERO, has_support * p.decisiveness * (support - best))
        policy = softmax_policy(log_or(p.bias, LOG_ZERO) + logits, p.lapse)
        return pt.switch(is_ruled_out & pt.eq(p.lapse, 0), -np.inf, policy)
