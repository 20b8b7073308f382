"""A subject's decision bound over their responses."""

import numpy as np

from bayescat.errors import InputError, unknown_name
from bayescat.fits.result import Fit
from bayescat.models.categories.needs import require_features
from bayescat.plotting import Figure, figure, styles, text
from bayescat.reporting.bounds import lines
from bayescat.reporting.plots.layout import WIDTH, add_legend

_N_BOUNDS, _GRID = 30, 120


def decision_bound(fit: Fit, subject: object) -> Figure:
    """A subject's scored responses in the plane of two features, under draws of their bound.

    Parameters
    ----------
    fit
        Of a `DecisionBound` on one or two features.
    subject
        The subject's id.
    """
    used, height, slope = lines(fit)
    data, timeline = fit.data, fit.data.timeline
    features = require_features(fit.model.name, data)
    if str(subject) not in data.included:
        raise unknown_name("The fit has no subject", subject, data.included)
    if len(used) > 2 or len(features.all_names) < 2:
        raise InputError("The plot needs stimuli with two features or more, and a bound on 1 or 2.")
    shown = sorted([*dict.fromkeys([*used, *features.all_names])][:2], key=features.all_names.index)
    is_own = timeline.scored & (timeline.subject == data.subjects.index(str(subject)))
    values = np.hstack([*features.levels.values()])[timeline.stimulus[is_own]]
    points = values[:, [features.all_names.index(name) for name in shown]]

    made, panel = figure(size=(WIDTH, WIDTH * 0.85))
    handles = [
        panel.scatter(*points[timeline.action[is_own] == k].T, s=14, alpha=0.6, **look)
        for k, look in enumerate(styles(2))
    ]
    grid = np.meshgrid(*(np.linspace(a, b, _GRID) for a, b in (panel.get_xlim(), panel.get_ylim())))
    x = np.stack([grid[shown.index(name)] for name in used], axis=2)
    own = data.included.index(str(subject))
    for draw in np.arange(_N_BOUNDS) * len(slope) // _N_BOUNDS:
        at_zero, rise = height[draw, own], slope[draw, own] * x
        z = (at_zero + rise).min(axis=2) if len(at_zero) > 1 else at_zero + rise.sum(axis=2)
        if z.min() < 0 < z.max():
            panel.contour(*grid, z, levels=[0], colors="black", alpha=0.2, linewidths=0.8)
    panel.set(xlabel=text(shown[0]), ylabel=text(shown[1]))
    panel.set_title(text(f"Subject {subject}: draws of the bound"), fontsize=10)
    add_legend(made, handles, data.actions, "response")
    return made
