"""The plots of a report. Each function returns a Matplotlib figure."""

from bayescat.reporting.plots.bounds import decision_bound
from bayescat.reporting.plots.estimates import contrasts, parameters
from bayescat.reporting.plots.predictions import fixations, learning_curves, rt_quantiles
from bayescat.reporting.plots.scores import best_by_subject, differences, ranking

__all__ = [
    "best_by_subject",
    "contrasts",
    "decision_bound",
    "differences",
    "fixations",
    "learning_curves",
    "parameters",
    "ranking",
    "rt_quantiles",
]
