"""Decision bounds with Normal noise (Ashby & Gott, 1988; Maddox & Ashby, 1993)."""

from dataclasses import replace
from typing import Any

import pytensor.tensor as pt

from bayescat.data import Trials
from bayescat.data.labels import as_list, listed
from bayescat.engine import Tensor
from bayescat.errors import InputError
from bayescat.modelling.links import Link
from bayescat.modelling.logarithms import log_add, log_normal_cdf
from bayescat.modelling.model import Changes, Model, State, Values
from bayescat.modelling.observation import Observation, action_named
from bayescat.modelling.parameters import Parameter
from bayescat.modelling.policies import softmax_policy
from bayescat.modelling.trial import Trial
from bayescat.models.categories.needs import require_features

_WIDE = Link("identity", scale=3)


class DecisionBound(Model):
    """A fixed bound between two actions. It does not learn, so fit it to a block or a phase.

    `decision_bounds` gives a fit's criteria and noise.

    Parameters
    ----------
    rule
        ``"linear"``, with an ``intercept``; or ``"conjunctive"``, with an ``offset`` by feature.
    features
        The features that the bound uses, by default all. One gives a one-dimensional rule.
    corner
        For a conjunction, the action that needs every criterion met; by default the second.
    """

    equations = """
        z[k] = offset[k] + slope[k] * x[k], and Phi is the Normal distribution function
        linear:       p[second action] = Phi(intercept + sum_k z[k])
        conjunctive:  p[corner] = product_k Phi(intercept + z[k])
        p = lapse / 2 + (1 - lapse) * p
    """
    parameters = {
        "slope": Parameter(_WIDE, by="feature"),
        "intercept": Parameter(_WIDE),
        "offset": Parameter(_WIDE, default=0, by="feature"),
        "lapse": Parameter("logit", centre=-3, default=0),
    }
    options = {"rule": ("linear", "conjunctive"), "features": (), "corner": ()}
    rule: str
    features: list[str] | None
    corner: Any

    def __init__(self, *, features: Any = None, **settings: Any) -> None:
        if settings.get("rule") == "conjunctive":
            settings = {"intercept": 0, "offset": "~ 1"} | settings
        elif settings.get("corner") is not None:
            raise InputError("Only a conjunction has a corner. Add rule='conjunctive', or drop it.")
        if features is not None:
            if not (features := [*map(str, as_list(features))]):
                raise InputError("features is empty. Name one or more, or use bc.Guess.")
            vectors = {
                k: replace(x, among=(*features,)) for k, x in self.parameters.items() if x.by
            }
            vars(self)["parameters"] = self.parameters | vectors
        super().__init__(features=features, **settings)

    def check(self, data: Trials) -> None:
        require_features(self.name, data)
        if len(data.actions) != 2:
            raise InputError(
                f"{self.name} divides two actions, and {data.source} has {listed(data.actions)}. "
                "For more categories, use Prototype or GCM."
            )

    def initial_state(self, observation: Observation, p: Values) -> Changes:
        return {}

    def policy(self, state: State, observation: Observation, p: Values) -> Tensor:
        data = observation.data
        names, used = (
            require_features(self.name, data).all_names,
            self.parameters["slope"].labels(data),
        )
        x = pt.stack([observation.features[names.index(name)] for name in used])
        z = p.offset + p.slope * x
        if self.rule == "linear":
            z = observation.record("evidence", p.intercept + z.sum())
            return softmax_policy(pt.stack([log_normal_cdf(-z), log_normal_cdf(z)]), p.lapse)

        # Summing over the first criterion to fail keeps a small chance of failing exact.
        z = observation.record("evidence", p.intercept + z, used)
        met, failed = log_normal_cdf(z[0]), log_normal_cdf(-z[0])
        for k in range(1, len(used)):
            met, failed = met + log_normal_cdf(z[k]), log_add(failed, met + log_normal_cdf(-z[k]))
        is_second = self.corner is None or action_named("corner", self.corner, data) == 1
        return softmax_policy(pt.stack([failed, met] if is_second else [met, failed]), p.lapse)

    def step(self, state: State, trial: Trial, p: Values) -> Changes:
        trial.respond("action", self.policy(state, trial, p))
        return {}
