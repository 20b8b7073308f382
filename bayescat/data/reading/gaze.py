"""From an eye tracker's fixation report to the table of fixations that `read_trials` takes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from bayescat.data.cells import NO_NUMBER, as_labels
from bayescat.data.episodes import block_columns
from bayescat.data.labels import counted, listed, quoted
from bayescat.data.reading.joins import look_order, match_trials
from bayescat.data.reading.table import Columns, Source, Table, read_table
from bayescat.errors import InputError

NEEDED = ("subject", "trial")
OPTIONAL = ("session", "block", "order", "x", "y", "area")
RECTANGLE, CIRCLE = ("left", "right", "top", "bottom"), ("x", "y", "radius")
_ROWS_IN_A_RUN = 8  # on average; a webcam gives as many samples in a single fixation


@dataclass(frozen=True, eq=False, repr=False)
class Gaze:
    """Looks at features, to pass as ``read_trials(fixations=...)``.

    Attributes
    ----------
    fixations
        A row for each look: the columns that name its trial, ``order`` and ``feature``.
    tracked
        A row for each trial in the report, with ``gaze_valid``.
    absent
        What a trial that is not in the report means: ``"lost"`` or ``"no_looks"``.
    counts
        What became of the report's fixations.
    """

    fixations: pd.DataFrame
    tracked: pd.DataFrame
    absent: str
    counts: pd.Series

    def __repr__(self) -> str:
        return f"<Gaze: {', '.join(f'{n:,} {what}' for what, n in self.counts.items())}>"


def fixations_from_areas(
    source: Source,
    areas: Source | Mapping[Any, str | None],
    *,
    outside: Literal["drop", "lose_trial"],
    repeats: Literal["merge", "keep"],
    absent: Literal["lost", "no_looks"],
    columns: Columns | None = None,
    are_fixations: bool = False,
) -> Gaze:
    """Turn a tracker's fixations into looks at features. No choice has a default.

    Parameters
    ----------
    source
        A row for each fixation: ``subject``, ``trial``, ``session`` and ``block`` where used,
        ``order`` (or a start time; row order where absent), and ``x`` and ``y``, or ``area``.
        A fixation with no coordinates marks its trial's gaze as lost.
    areas
        For coordinates, a table of ``feature`` with ``left``, ``right``, ``top`` and ``bottom``,
        or with ``x``, ``y`` and ``radius``. It may also have ``subject``, ``session``, ``block``
        or ``trial``, where positions differ by those. For labels, a dict from every label to its
        feature, or to None for an area that is no feature.
    outside
        A fixation on no feature is dropped, or marks its trial's gaze as lost.
    repeats
        Successive fixations on one feature, after dropping, become one look or stay several.
    absent
        A trial with no row in `source` had its gaze lost, or was tracked and had no looks.
    columns
        The report's name for any of ours, as in ``{"x": "CURRENT_FIX_X"}``.
    are_fixations
        True says that long runs of rows on one feature are fixations, and not raw samples.
    """
    _check_choice("outside", outside, ("drop", "lose_trial"))
    _check_choice("repeats", repeats, ("merge", "keep"))
    _check_choice("absent", absent, ("lost", "no_looks"))
    columns = dict(columns or {})
    for name in columns:
        _check_choice("a key of columns", name, (*NEEDED, *OPTIONAL))
    needed = (*NEEDED, "area") if isinstance(areas, Mapping) else (*NEEDED, "x", "y")
    optional = [name for name in OPTIONAL if name not in needed]
    report = read_table(source, "the fixation report", needed, optional, columns, strict=True)
    keys = [*block_columns(report.cells), "trial"]
    looks = _trial_names(report, keys)
    trial = looks.groupby(keys).ngroup().to_numpy()
    order = look_order(report, trial)
    if isinstance(areas, Mapping):
        feature, no_position = _by_label(report, areas), np.zeros(len(report), bool)
    else:
        feature, no_position = _by_position(report, looks, areas, columns)
    if len(report) and feature.isna().all():
        raise InputError(
            f"{report.name}: no fixation is on any feature. Check that the areas have the report's "
            "labels, or its units and origin."
        )
    is_outside = feature.isna().to_numpy() & ~no_position
    lost = np.isin(trial, trial[no_position | (is_outside & (outside == "lose_trial"))])
    tracked = looks.assign(gaze_valid=~lost).drop_duplicates(ignore_index=True)

    looks = looks.assign(order=order, feature=feature)[~lost & ~is_outside]
    looks = looks.sort_values([*keys, "order"])
    repeated = looks["feature"] == looks.groupby(keys)["feature"].shift()
    if repeats == "keep" and not are_fixations and len(looks) > _ROWS_IN_A_RUN * (~repeated).sum():
        raise InputError(
            f"{report.name} has {len(looks) / (~repeated).sum():,.0f} rows in a row on each "
            "feature, so these look like raw samples, not fixations. Export fixations from the "
            "tracker, or pass repeats='merge' to make each run one look. If they are fixations, "
            "pass are_fixations=True."
        )
    merged = repeated & (repeats == "merge")
    looks = looks[~merged].reset_index(drop=True)
    looks["order"] = looks.groupby(keys).cumcount() + 1
    counts = {
        "fixations read": len(report),
        "in lost trials": lost.sum(),
        "dropped as outside": (is_outside & ~lost).sum(),
        "merged as repeats": merged.sum(),
        "looks kept": len(looks),
        "trials lost": (~tracked["gaze_valid"]).sum(),
    }
    return Gaze(looks, tracked, absent, pd.Series(counts))


def _check_choice(option: str, value: str, choices: Sequence[str]) -> None:
    if value not in choices:
        raise InputError(f"{quoted(value)} cannot be {option}. Choose from {listed(choices, 20)}.")


def _trial_names(table: Table, keys: list[str]) -> pd.DataFrame:
    names = {key: table.numbers(key) if key == "trial" else table.ids(key) for key in keys}
    return pd.DataFrame(names, index=table.cells.index)


def _by_label(report: Table, areas: Mapping[Any, str | None]) -> pd.Series:
    features = {text: feature for label, feature in areas.items() for text in as_labels(label)}
    labels = report.text("area")
    labels = labels.mask(labels.isin(set(NO_NUMBER).difference(features)))
    report.refuse(
        labels.notna() & ~labels.isin(features),
        "area {label} is not in areas. Map it to a feature, or to None if it is not one.",
        label=labels,
    )
    return labels.map(features).astype("str")


def _by_position(
    report: Table, looks: pd.DataFrame, source: Source, columns: Columns
) -> tuple[pd.Series, np.ndarray]:
    """Each fixation's feature, and which fixations have no coordinates."""
    optional = [*looks, *RECTANGLE, *CIRCLE]
    shared = {key: columns[key] for key in looks if key in columns}
    areas = read_table(source, "areas", ["feature"], optional, shared)
    shape = [names for names in (RECTANGLE, CIRCLE) if all(name in areas for name in names)]
    if len(shape) != 1:
        raise InputError(
            f"{areas.name} needs either the columns {listed(RECTANGLE)} or {listed(CIRCLE)}. "
            f"It has {listed(areas.cells, 20)}."
        )
    keys = [key for key in looks if key in areas]
    # The constant key pairs each fixation with every area when all trials share one layout.
    layouts = _trial_names(areas, keys).assign(shared=0).reset_index(names="area")
    pairs = looks.assign(shared=0).reset_index(names="look").merge(layouts, on=[*keys, "shared"])
    look, area = pairs["look"].to_numpy(), pairs["area"].to_numpy()
    report.refuse(
        ~looks.index.isin(look),
        f"{areas.name} has no area for this row's {' and '.join(keys) or 'trial'}. Add its areas.",
    )
    x, y = (report.numbers(axis, required=False) for axis in "xy")
    bounds = [areas.numbers(name)[area] for name in shape[0]]
    if shape[0] == CIRCLE:
        inside = np.hypot(x[look] - bounds[0], y[look] - bounds[1]) <= bounds[2]
    else:
        inside = _between(x[look], *bounds[:2]) & _between(y[look], *bounds[2:])
    hits = pd.DataFrame({"look": look, "feature": areas.ids("feature").array[area]})
    hits = hits[inside].drop_duplicates()
    report.refuse(
        looks.index.isin(hits["look"][hits["look"].duplicated()]),
        f"this fixation is inside the areas of two features. Keep them apart in {areas.name}.",
    )
    return hits.set_index("look")["feature"].reindex(looks.index), np.isnan(x + y)


def _between(values: np.ndarray, edge: np.ndarray, other_edge: np.ndarray) -> np.ndarray:
    """Half-open, so that areas can touch; either way round, since y runs up on some screens."""
    return (values >= np.minimum(edge, other_edge)) & (values < np.maximum(edge, other_edge))


def gaze_validity(gaze: Gaze, trials: pd.DataFrame, name: str) -> tuple[np.ndarray, str]:
    """Whether each of `trials`, numbered as in their own file, has valid gaze, and a note."""
    tracked = read_table(gaze.tracked, "the fixation report", NEEDED, OPTIONAL, {})
    valid = np.full(len(trials), gaze.absent == "no_looks")
    valid[match_trials(tracked, trials, name)] = gaze.tracked["gaze_valid"]
    counts = ", ".join(f"{n:,} {what}" for what, n in gaze.counts.items())
    meaning = "as lost" if gaze.absent == "lost" else "to have no looks"
    absent = counted(len(trials) - len(tracked), "trial")
    return valid, f"Gaze: {counts}; {absent} not in the report, taken {meaning}."
