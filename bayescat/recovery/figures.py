"""The figures of studies. Each states that its data are simulated, and how its fits went."""

from collections.abc import Mapping
from math import ceil
from typing import Any

import numpy as np
import pandas as pd

from bayescat.plotting import COLOURS, GREY, Figure, figure, text


def recovery_figure(rows: pd.DataFrame, confusion: pd.DataFrame | None, account: str) -> Figure:
    by_parameter = rows.groupby("parameter", sort=False)
    n_panels = len(by_parameter) + (confusion is not None)
    if confusion is not None:
        account += " Correlations are on the link scale, within each study and group."
    made, panels = _grid(n_panels, 2 if n_panels == 4 else 3, (3.7, 3.6), account)
    for panel, (name, own) in zip(panels, by_parameter, strict=False):
        opacity = min(0.8, 10 / np.sqrt(len(own)))
        panel.scatter(own["truth"], own["mean"], s=12, alpha=opacity, linewidths=0)
        ends = own[["truth", "mean"]].to_numpy()
        panel.plot(*[[ends.min(), ends.max()]] * 2, color=GREY, linewidth=1)
        panel.locator_params(nbins=5)
        r = "" if confusion is None else _correlation(confusion.loc[name, name])
        panel.set(title=text(name, 30) + r, xlabel="True value", ylabel="Posterior mean")
    if confusion is not None:
        _matrix(panels[-1], confusion, "Correlations", cmap="RdBu", vmin=-1)
    return made


def _correlation(r: Any) -> str:
    return "\nno spread was simulated" if np.isnan(r) else f"\nr = {r:.2f} within groups"


def curves_figure(curves: Mapping[str, pd.DataFrame], account: str) -> Figure:
    """Each table's first column against the sample size. Two more columns bound a rate."""
    if any(len(table.columns) > 1 for table in curves.values()):
        account += " Bars are 95% intervals."
    made, panels = _grid(len(curves), 3, (4.2, 3.6), account)
    for panel, (title, table) in zip(panels, curves.items(), strict=True):
        sizes, (value, *bounds) = table.index.to_numpy(), table.to_numpy().T
        panel.errorbar(
            sizes,
            value,
            abs(np.subtract(bounds, value)) if bounds else None,
            fmt="o-",
            capsize=3,
            clip_on=False,
        )
        panel.set_title(text(title, 38), fontsize=10)
        panel.set(xlabel="Subjects", ylabel=table.columns[0].replace("_", " ").capitalize())
        panel.set(xticks=sizes, ylim=(0, 1 if bounds else None))
    return made


def matrices_figure(tables: Mapping[str, pd.DataFrame], account: str) -> Figure:
    side = 2.2 + 0.6 * max(len(table.columns) for table in tables.values())
    made, panels = _grid(len(tables), 2, (side, side), account)
    for panel, (title, table) in zip(panels, tables.items(), strict=True):
        _matrix(panel, table, title, cmap="Blues", vmin=0)
    return made


def ranks_figure(
    curves: pd.DataFrame, lower: np.ndarray, upper: np.ndarray, passed: pd.Series, account: str
) -> Figure:
    made, panels = _grid(len(curves.columns), 4, (2.8, 2.3), account)
    for k, (panel, (name, curve)) in enumerate(zip(panels, curves.items(), strict=True)):
        panel.fill_between(curves.index, lower, upper, step="mid", color=GREY, alpha=0.25, lw=0)
        panel.step(curves.index, curve, where="mid", color=COLOURS[0 if passed[name] else 1])
        panel.set_title(text(name, 28) + ("" if passed[name] else "\nOUTSIDE"), fontsize=10)
        panel.set(xlim=(0, 1), xlabel="Rank", ylabel="" if k % 4 else "ECDF less uniform")
    return made


def _grid(
    n_panels: int, most_columns: int, size: tuple[float, float], account: str
) -> tuple[Figure, list[Any]]:
    n_rows, n_columns = ceil(n_panels / most_columns), min(n_panels, most_columns)
    width, height = size[0] * n_columns, size[1] * n_rows + 0.4
    made, panels = figure(n_rows, n_columns, size=(width, height), squeeze=False)
    for unused in panels.flat[n_panels:]:
        unused.remove()
    caption = text(f"Simulated data. {account}", int(14 * width))
    made.supxlabel(caption, fontsize=8, color=GREY)
    return made, list(panels.flat[:n_panels])


def _matrix(panel: Any, table: pd.DataFrame, title: str, **colours: Any) -> None:
    panel.imshow(table.to_numpy(float), vmax=1, aspect="auto", **colours)
    for (row, column), value in np.ndenumerate(table.to_numpy(float)):
        shown, ink = "-" if np.isnan(value) else f"{value:.2f}", "w" if abs(value) > 0.6 else "k"
        panel.text(column, row, shown, ha="center", va="center", color=ink, fontsize=8)
    columns, rows = ([text(name, 24) for name in names] for names in (table.columns, table.index))
    panel.set_xticks(range(len(columns)), columns, rotation=35, ha="right", fontsize=8)
    panel.set_yticks(range(len(rows)), rows, fontsize=8)
    panel.set(
        title=title, xlabel=table.columns.name.capitalize(), ylabel=table.index.name.capitalize()
    )
