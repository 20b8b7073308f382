"""A fitted decision bound, in the terms and units in which papers report one."""

from dataclasses import replace

import numpy as np
import pandas as pd

from bayescat.display import shown_whole
from bayescat.errors import InputError
from bayescat.fits.result import Fit
from bayescat.models.categories.decision_bound import DecisionBound
from bayescat.models.categories.needs import require_features

_MOST_DRAWS = 1000


@shown_whole
def decision_bounds(fit: Fit, probability: float = 0.95) -> pd.DataFrame:
    """Each subject's criteria and noise, in the units of the features as they were read.

    One feature, or each feature of a conjunction, has a ``criterion`` and a ``noise``. A line in
    several features has one ``noise``. Where parameters vary within subjects, these hold on a
    subject's first scored trial.

    Parameters
    ----------
    fit
        Of a `DecisionBound`.
    probability
        That of the central interval.

    Returns
    -------
    DataFrame
        By subject and quantity, the posterior ``median``, ``lower`` and ``upper``. A ratio's mean
        is not given, since it does not exist where a slope may be 0.
    """
    if not 0 < probability < 1:
        raise InputError(f"probability={probability} must lie between 0 and 1, as 0.95 does.")
    names, height, slope = lines(fit)
    found = {}
    with np.errstate(divide="ignore", invalid="ignore"):
        if height.shape[2] < len(names):
            found["noise"] = 1 / np.linalg.norm(slope, axis=2)
        for k, name in enumerate(names if height.shape[2] == len(names) else []):
            found[f"criterion[{name}]"] = -height[..., k] / slope[..., k]
            found[f"noise[{name}]"] = 1 / abs(slope[..., k])
    levels = [0.5, (1 - probability) / 2, (1 + probability) / 2]
    values = np.quantile(np.stack([*found.values()], axis=2), levels, axis=0).reshape(3, -1)
    index = pd.MultiIndex.from_product([fit.data.included, found], names=["subject", "quantity"])
    return pd.DataFrame(values.T, index, ["median", "lower", "upper"])


def lines(fit: Fit) -> tuple[list[str], np.ndarray, np.ndarray]:
    """The features used, and the heights at 0 and the slopes in those features' own units.

    Both are (draw, included subject, feature), but a linear rule has a single height.
    """
    model = getattr(getattr(fit, "model", None), "learner", None)
    if not isinstance(model, DecisionBound):
        raise InputError("This needs a fit of bc.DecisionBound.")
    data, timeline = fit.data, fit.data.timeline
    features, names = require_features(model.name, data), model.declared("slope").labels(data)
    scored = np.flatnonzero(timeline.scored)
    first = scored[np.unique(timeline.subject[scored], return_index=True)[1]]
    draws = fit.draws.spaced(min(len(fit.draws), _MOST_DRAWS))

    def values(name: str) -> np.ndarray:
        source, shape = model.source(name), (len(draws), len(first), -1)
        if source in fit.hierarchy.slots:
            slots = replace(each := fit.hierarchy.slots[source], by_trial=each.by_trial[first])
            return np.reshape(
                [slots.natural(fit.hierarchy.values(fit.draws, k)) for k in draws], shape
            )
        if not isinstance(fixed := model.settings[source], float | dict):
            raise InputError(f"{name} is set by level. Fit each level's trials by themselves.")
        vector = model.declared(name).in_order(name, fixed, data) or [fixed]
        return np.tile(vector, (len(draws), len(first), 1))

    # The scaling is linear, so each feature's two extremes give it.
    columns = [features.all_names.index(name) for name in names]
    raw, scaled = (np.hstack([*x.values()])[:, columns] for x in (features.levels, features.scaled))
    stretch = np.ptp(scaled, axis=0) / np.where(np.ptp(raw, axis=0), np.ptp(raw, axis=0), 1)
    slope = values("slope")
    height = values("offset") + slope * (scaled[0] - stretch * raw[0])
    if model.rule == "linear":
        height = height.sum(axis=2, keepdims=True)
    return names, height + values("intercept"), slope * stretch
