"""The section of a report that sets the data against each model's predictions."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from bayescat.data.labels import counted
from bayescat.reporting.analysis import Analysis
from bayescat.reporting.blocks import Block, Plots, Table, Text, named
from bayescat.reporting.plots.predictions import draw_curves
from bayescat.reporting.predicting import View, over_trials, views
from bayescat.simulation import Prediction

_FEWEST_TRIALS = 20  # behind a point of a curve, in a study large enough to ask for that


def predictions(analysis: Analysis) -> Iterator[Block]:
    if not (predicted := analysis.predictions):
        return
    if stepwise := [name for name, each in predicted.items() if each.mode == "one_step"]:
        yield Text(
            f"{named(stepwise)} could not run freely, since {predicted[stepwise[0]].obstacle}. "
            "Each choice is predicted one step ahead, from the subject's real history, which is a "
            "weaker check.",
            "warning",
        )
    else:
        yield Text("Each model ran the study by itself, and learned from its own choices.")
    for name, each in predicted.items():
        if each.n_forced:
            where = counted(each.n_forced, "simulated trial")
            yield Text(f"On {where}, {name} looked for so long that it was made to decide.")
    trials = analysis.best.data
    for view in views(trials, analysis.conditions):
        curves = {
            name: each.curve(view.by, view.x, bin_size=view.bin_size)
            for name, each in predicted.items()
        }
        yield from _curves(curves, view)
    view = over_trials(trials, next(iter(analysis.conditions), None))
    if looking := {name: each for name, each in predicted.items() if each.looks is not None}:
        yield from _curves(dict(_fixations(looking, view)), view)
    if timed := {name: each for name, each in predicted.items() if "rt" in each.columns}:
        yield from _curves({k: x.rt_quantiles() for k, x in timed.items()}, View(None, "quantile"))
        view = over_trials(trials)
        options: dict[str, Any] = {"quantiles": (0.1, 0.5, 0.9), "by_accuracy": False}
        yield from _curves(
            {
                k: x.rt_quantiles(x=view.x, bin_size=view.bin_size, **options)
                for k, x in timed.items()
            },
            view,
        )
    if staged := {name: each for name, each in predicted.items() if _has_two_steps(each)}:
        stays = {name: each.stay_by_transition() for name, each in staged.items()}
        yield from _curves(stays, View("transition", "outcome"))


def _has_two_steps(prediction: Prediction) -> bool:
    return "second_action" in prediction.columns and "state" in prediction.data.frame


def _fixations(looking: dict[str, Prediction], view: View) -> Iterator[tuple[str, pd.DataFrame]]:
    """Colours are taken by the features, so each level of the condition has its own panel."""
    for name, prediction in looking.items():
        table = prediction.fixations(view.by, bin_size=view.bin_size)
        if view.by is None:
            yield name, table
            continue
        for level, part in table.groupby(view.by, observed=True):
            yield f"{name}, {view.by} {level}", part.drop(columns=view.by)


def _curves(curves: dict[str, pd.DataFrame], view: View) -> Iterator[Block]:
    measure = next(iter(curves.values())).attrs["measure"]
    title = f"{measure} by {named([key for key in (view.x, view.by) if key])}"
    table = pd.concat(curves, names=["panel", None]).droplevel(1)
    is_large = all(each["n_trials"].median() >= 2 * _FEWEST_TRIALS for each in curves.values())
    least = _FEWEST_TRIALS if is_large else 1
    figures = {
        f"{title}: {name}": draw_curves({name: each}, view.x, least)
        for name, each in curves.items()
    }
    ends = [end for figure in figures.values() for end in figure.axes[0].get_ylim()]
    for figure in figures.values():
        figure.axes[0].set_ylim(min(ends), max(ends))
    caption = (
        f"{title[0].upper()}{title[1:]}. Points are the data, with the standard error over "
        "subjects; lines and bands are the mean and central 95% of the simulated studies."
    )
    if view.bin_size:
        caption += f" Trials are pooled in bins of {view.bin_size}."
    if (table["n_trials"] < least).any():
        caption += f" Points that rest on under {least} trials are left out."
    yield Plots(caption, figures)
    yield Table(title, caption, table, columns={})
