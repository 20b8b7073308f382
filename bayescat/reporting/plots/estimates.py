"""Plots of a fit's parameters and contrasts."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from bayescat.errors import InputError
from bayescat.fits.result import Fit
from bayescat.plotting import COLOURS, GREY, Figure, text
from bayescat.reporting import tables
from bayescat.reporting.plots.layout import add_legend, stacked_rows


def parameters(fit: Fit) -> Figure:
    """The group's parameters with 95% intervals, and each subject's posterior mean.

    A parameter has a row for each level of the factors in its formula.
    """
    table = tables.parameters(fit)
    made, panels, group = _intervals(table)
    means, size = tables.subject_means(fit), 4 if len(fit.data.subjects) > 40 else 7
    for panel, name in zip(panels, table.index.unique("parameter"), strict=True):
        for row, condition in enumerate(table.loc[name].index):
            values = means[name, condition]
            # Multiples of the golden ratio scatter the dots evenly, and alike on every call.
            heights = row + 0.6 * ((0.5 + np.arange(len(values)) * 0.618) % 1 - 0.5)
            (dots,) = panel.plot(values, heights, ".", color=COLOURS[5], ms=size, mew=0, zorder=1)
    add_legend(made, [group, dots], ["group, 95% interval", "subjects"])
    return made


def contrasts(fit: Fit) -> Figure:
    """The differences and slopes that the model's formulas allow, with 95% intervals."""
    table = tables.contrasts(fit)
    if table.empty:
        raise InputError(
            f"{fit.model.name} has no contrast to show. Fit it with a formula such as '~ group', "
            f"on a covariate or a factor of at most {tables.MOST_LEVELS} levels."
        )
    made, panels, _ = _intervals(table, "Difference in ")
    for panel in panels:
        panel.axvline(0, color=GREY, linewidth=0.8, zorder=1)
    return made


def _intervals(table: pd.DataFrame, prefix: str = "") -> tuple[Figure, list[Axes], Line2D]:
    """A panel for each parameter, and a row for each label in the index's second level."""
    names = table.index.unique("parameter")
    made, panels = stacked_rows([table.loc[name].index for name in names])
    for panel, name in zip(panels, names, strict=True):
        own = table.loc[name]
        panel.hlines(range(len(own)), own["lower"], own["upper"], color="black", linewidth=1.5)
        (points,) = panel.plot(own["mean"], range(len(own)), "o", color="black", markersize=5)
        panel.set_xlabel(text(f"{prefix}{name}", 34), labelpad=1)
    return made, panels, points
