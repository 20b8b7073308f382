"""Plots of the data against what models predict."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from bayescat.comparison.lineup import by_name
from bayescat.data.labels import By
from bayescat.errors import InputError
from bayescat.fits.result import Fit
from bayescat.plotting import Figure, figure, styles, text
from bayescat.reporting.plots.layout import WIDTH, add_legend
from bayescat.reporting.predicting import MODES, predicted
from bayescat.simulation import Prediction

type Predictors = Fit | Prediction | Sequence[Fit] | Mapping[str, Fit | Prediction]

_MOST_CURVES, _MOST_COLUMNS = 14, 3
_MEASURES = {
    "accuracy": "Proportion correct",
    "reward": "Mean reward",
    "stay": "Proportion of choices repeated",
    "choice": "Proportion of choices",
    "share": "Proportion of choices",
    "rt": "Reaction time (s)",
    "fixations": "Fixations per trial",
}
_AXES = {
    "trial": "Trial",
    "repetition": "Presentation of the stimulus",
    "from_reversal": "Trials from the reversal",
    "delay": "Trials since the stimulus was last shown",
}


def learning_curves(
    fits: Predictors, by: By = None, x: str = "trial", *, min_trials: int = 1, **options: Any
) -> Figure:
    """The data (points, with standard errors) against predictions (lines, with 95% bands).

    Parameters
    ----------
    fits
        A fit or a result of `Fit.predict`, or a dict of them for a panel each. Fits run freely,
        or one step ahead where the reward rule is not known; each panel's title says which.
    by
        The columns whose values get a curve each.
    x
        ``"trial"``, ``"repetition"``, ``"delay"``, or any column.
    min_trials
        Points that rest on fewer trials are left out.
    **options
        Those of `Prediction.curve`, such as ``measure`` and ``bin_size``.
    """
    predictions = _predictions(fits)
    curves = {name: each.curve(by, x, **options) for name, each in predictions.items()}
    return draw_curves(curves, x, min_trials)


def fixations(
    fits: Predictors, by: By = None, x: str = "trial", *, min_trials: int = 1, **options: Any
) -> Figure:
    """The fixations to each feature against predictions. Arguments as for `learning_curves`."""
    predictions = _predictions(fits)
    curves = {name: each.fixations(by, x, **options) for name, each in predictions.items()}
    return draw_curves(curves, x, min_trials)


def rt_quantiles(
    fits: Predictors, by: By = None, x: str | None = None, *, min_trials: int = 1, **options: Any
) -> Figure:
    """Quantiles of reaction time, in the data (points) and as predicted (lines, with 95% bands).

    Parameters
    ----------
    fits, by, min_trials
        As in `learning_curves`.
    x
        A column to draw a curve along for each quantile; by default the quantiles are the axis.
    **options
        Those of `Prediction.rt_quantiles`, such as ``bin_size`` and ``by_accuracy``.
    """
    curves = {
        name: each.rt_quantiles(by, x, **options) for name, each in _predictions(fits).items()
    }
    return draw_curves(curves, x or "quantile", min_trials)


def draw_curves(curves: Mapping[str, pd.DataFrame], x: str, min_trials: int = 1) -> Figure:
    """A panel for each table from a `Prediction`."""
    first = next(iter(curves.values()))
    if x not in first:
        raise InputError(f"A plot needs a column for x, not {x!r}. For one point, use curve.")
    keys = [key for key in first.columns[: first.columns.get_loc("observed")] if key != x]
    kept = [table[table["n_trials"] >= min_trials] for table in curves.values()]
    labelled = [table.set_axis(_labels(table, keys)) for table in kept]
    labels = pd.concat(labelled).index.unique()
    if not 0 < len(labels) <= _MOST_CURVES:
        raise InputError(
            f"That makes {len(labels):,} curves, and a plot takes 1 to {_MOST_CURVES}. Choose "
            "columns with fewer values for `by`, or a lower min_trials."
        )
    looks = dict(zip(labels, styles(len(labels)), strict=True))
    n_rows = -(-len(curves) // _MOST_COLUMNS)
    n_columns = -(-len(curves) // n_rows)
    titles = [text(f"{name}, {MODES[table.attrs['mode']]}", 44) for name, table in curves.items()]
    height = 3 + 0.2 * max(title.count("\n") for title in titles)
    made, _ = figure(n_rows, n_columns, size=(WIDTH * n_columns, height * n_rows), sharey=True)
    for spare in made.axes[len(curves) :]:
        spare.remove()
    for panel, title, table in zip(made.axes, titles, labelled, strict=True):
        for label, curve in table.groupby(level=0, sort=False):
            _draw_curve(panel, curve, x, looks[label])
        panel.set_title(title, fontsize=10)
        panel.set(xlabel=text(_AXES.get(x, x)), ylabel=_MEASURES[table.attrs["measure"]])
    if keys:
        handles = [Line2D([], [], markersize=4, **look) for look in looks.values()]
        add_legend(made, handles, looks, ", ".join(map(str, keys)))
    else:
        point = Line2D([], [], color="black", marker="o", markersize=4, linestyle="")
        add_legend(made, [point, Line2D([], [], color=looks[""]["color"])], ["data", "model"])
    return made


def _predictions(fits: Predictors) -> dict[str, Prediction]:
    named: Mapping[str, Any]
    if isinstance(fits, Prediction):
        named = {fits.model.name: fits}
    else:
        named = fits if isinstance(fits, Mapping) and fits else by_name(fits)
    return {name: _prediction(each) for name, each in named.items()}


def _prediction(source: Any) -> Prediction:
    if not isinstance(source, Fit | Prediction):
        raise InputError("Pass results of bc.fit, bc.load or Fit.predict.")
    return predicted(source) if isinstance(source, Fit) else source


def _labels(table: pd.DataFrame, keys: list[str]) -> list[str]:
    return [", ".join(map(str, row)) for row in table[keys].to_numpy(object)]


def _draw_curve(panel: Axes, curve: pd.DataFrame, x: str, look: dict[str, Any]) -> None:
    colour, along = look["color"], curve[x].to_numpy()
    if curve[x].dtype.kind in "iuf":
        panel.xaxis.set_major_locator(
            MaxNLocator(8, steps=[1, 2, 5, 10], integer=True, min_n_ticks=1)
        )
    else:
        along = np.array([text(level, 12) for level in along])
    if len(curve) > 1:
        panel.fill_between(along, curve["lower"], curve["upper"], color=colour, alpha=0.2, lw=0)
        panel.plot(along, curve["predicted"], color=colour, linewidth=1.5)
    else:
        panel.vlines(along, curve["lower"], curve["upper"], color=colour, alpha=0.2, linewidth=12)
        panel.plot(along, curve["predicted"], "_", color=colour, markersize=12)
    points = look if curve.index[0] else look | {"color": "black"}
    panel.errorbar(
        along, curve["observed"], curve["observed_se"], ls="", ms=3.5, elinewidth=0.8, **points
    )
