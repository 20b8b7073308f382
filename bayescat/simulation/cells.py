"""Sorts trials into the points of curves, and averages over each."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from bayescat.data import Timeline, Trials
from bayescat.data.labels import By, as_list, natural_sort
from bayescat.errors import InputError, unknown_name

STATISTICS = ("observed", "observed_se", "predicted", "lower", "upper", "n_subjects", "n_trials")


class Cells:
    """The points that the used trials fall in. Each subject weighs the same within a point."""

    def __init__(
        self,
        data: Trials,
        is_used: np.ndarray,
        by: By,
        x: str | None,
        bin_size: float | None,
        by_subject: bool,
    ) -> None:
        names = as_list(["subject"] * by_subject + as_list(by) + ([x] if x else []))
        keys = pd.DataFrame({name: _column(data, name) for name in names}, range(len(is_used)))
        if bin_size is not None:
            keys[x] = _binned(keys[x] if x else None, bin_size)
        keys = keys[is_used].dropna()
        if not len(keys):
            raise InputError(
                f"No trial is left for a curve over {names}: each is missed, unscored or without "
                "a value. A delay, for one, needs stimuli that are shown again."
            )
        cell = keys.groupby(names).ngroup().to_numpy() if names else np.zeros(len(keys), int)
        self._keys = keys.iloc[np.unique(cell, return_index=True)[1]].reset_index(drop=True)
        for name in {"subject", "session", "block"} & set(names):
            self._keys[name] = self._keys[name].astype("str")
        trial, n_subjects = keys.index.to_numpy(), len(data.subjects)
        own, pairs = pd.factorize(cell * n_subjects + data.timeline.subject[trial])
        self._cell_of_subject = pairs // n_subjects
        self._subject_sums = _summing(own, trial, len(is_used))
        self._cell_sums = _summing(self._cell_of_subject, np.arange(len(pairs)), len(pairs))

    def table(
        self,
        measured: Mapping[Any, Sequence[np.ndarray]],
        name: str | None,
        probability: float,
        is_done: tuple[np.ndarray, np.ndarray],
    ) -> pd.DataFrame:
        """Statistics of each (observed, predicted) pair, labelled in the column `name`.

        `is_done` is such a pair too, of the trials that count: learners may have stopped early.
        """
        if not 0 < probability < 1:
            raise InputError(f"probability={probability} must lie between 0 and 1, as 0.95 does.")
        for taken in set(self._keys) & {name, *STATISTICS}:
            raise InputError(f"The table has a column {taken!r} of its own. Rename the trials'.")
        n_trials, tables = self._cell_sums @ (self._subject_sums @ is_done[0]), []
        for label, (observed, predicted) in measured.items():
            subjects = pd.Series(_means(self._subject_sums, observed, is_done[0]))
            subjects = subjects.groupby(self._cell_of_subject)
            repeats = pd.DataFrame(map(self._cell_means, predicted, is_done[1], strict=True))
            ends = repeats.quantile([(1 - probability) / 2, (1 + probability) / 2]).to_numpy()
            statistics = [subjects.mean(), subjects.sem(), repeats.mean(), *ends]
            columns = dict(zip(STATISTICS, [*statistics, subjects.count(), n_trials], strict=True))
            tables.append(self._keys.assign(**({name: label} if name else {}), **columns))
        return pd.concat(tables, ignore_index=True)

    def _cell_means(self, values: np.ndarray, is_done: np.ndarray) -> np.ndarray:
        by_subject = _means(self._subject_sums, values, is_done)
        return _means(self._cell_sums, by_subject, ~np.isnan(by_subject))


def earlier_trial(timeline: Timeline, among: np.ndarray, kind: np.ndarray) -> np.ndarray:
    """For each trial `among`, the last one before it of the same episode and kind; or -1."""
    trials = pd.Series(np.flatnonzero(among))
    earlier = np.full(len(timeline), -1)
    earlier[among] = trials.groupby([timeline.episode[among], kind[among]]).shift(fill_value=-1)
    return earlier


def _column(data: Trials, name: Any) -> pd.Series:
    """Along the timeline. The trials' own column of that name comes before a derived one."""
    timeline, frame = data.timeline, data.frame
    if name in frame:
        column = frame[name].take(timeline.nearest_row).reset_index(drop=True)
        if name in ("subject", "session", "block"):
            return column.astype(pd.CategoricalDtype(natural_sort(column.unique())))
        return column
    if name not in ("repetition", "delay"):
        raise unknown_name(f"{data.source} has no column", name, [*frame, "repetition", "delay"])
    # What was shown in a gap, or on a miss without a stimulus, is not known.
    is_shown = timeline.row >= 0
    if "stimulus" in frame:
        is_shown &= frame["stimulus"].notna().to_numpy()[timeline.row]
    if name == "repetition":
        return pd.Series(is_shown).groupby([timeline.episode, timeline.stimulus]).cumsum()
    last = earlier_trial(timeline, is_shown, timeline.stimulus)
    return pd.Series(np.arange(len(last)) - last).where(last >= 0)


def _binned(values: pd.Series | None, width: float) -> pd.Series:
    if values is None or not pd.api.types.is_numeric_dtype(values) or not width > 0:
        raise InputError(f"bin_size={width!r} must be positive, and needs an x that is a number.")
    bins = values.groupby((values - values.min()) // width)
    return (bins.transform("min") + bins.transform("max")) / 2


def _summing(group: np.ndarray, member: np.ndarray, n_members: int) -> sparse.csr_array:
    ones = np.ones(len(group), np.int64)
    return sparse.csr_array((ones, (group, member)), (group.max() + 1, n_members))


def _means(sums: sparse.csr_array, values: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The mean in each group of the values that count; NaN where none does."""
    with np.errstate(invalid="ignore"):
        return (sums @ np.where(counts, values, 0.0)) / (sums @ counts)
