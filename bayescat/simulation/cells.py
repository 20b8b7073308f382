"""Sorts trials into the points of curves, and averages over each."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from bayescat.data import Timeline, Trials
from bayescat.data.labels import By, as_list, natural_sort
from bayescat.errors import InputError, unknown_name

type Measured = Mapping[tuple, np.ndarray]  # by labels, a value a trial; NaN where none counts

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
        self._trial, self._own = trial, own
        self._cell_sums = _summing(self._cell_of_subject)

    def table(
        self,
        observed: Measured,
        repeats: Iterable[Measured],
        names: Sequence[str],
        probability: float,
        quantiles: Sequence[float] | None = None,
    ) -> pd.DataFrame:
        """Statistics of each measure, in the data and in the repeats, labelled in columns `names`.

        With `quantiles`, those of each subject take the place of their mean.
        """
        if not 0 < probability < 1:
            raise InputError(f"probability={probability} must lie between 0 and 1, as 0.95 does.")
        for taken in set(self._keys) & {*names, *STATISTICS, *["quantile"] * bool(quantiles)}:
            raise InputError(f"The table has a column {taken!r} of its own. Rename the trials'.")
        means = [
            {key: self._cell_means(self._by_subject(x, quantiles)) for key, x in repeat.items()}
            for repeat in repeats
        ]
        tables = []
        for key, values in observed.items():
            cell = self._cell_of_subject[self._own[~np.isnan(values[self._trial])]]
            n_trials = np.bincount(cell, minlength=len(self._keys))
            for k, by_subject in enumerate(self._by_subject(values, quantiles).T):
                subjects = pd.Series(by_subject).groupby(self._cell_of_subject)
                predicted = pd.DataFrame(np.array([repeat[key][:, k] for repeat in means]))
                ends = predicted.quantile([(1 - probability) / 2, (1 + probability) / 2]).to_numpy()
                statistics = [subjects.mean(), subjects.sem(), predicted.mean(), *ends]
                columns = dict(zip(names, key, strict=True))
                columns |= {"quantile": quantiles[k]} if quantiles else {}
                columns |= zip(STATISTICS, [*statistics, subjects.count(), n_trials], strict=True)
                tables.append(self._keys.assign(**columns))
        return pd.concat(tables, ignore_index=True)

    def _by_subject(self, values: np.ndarray, quantiles: Sequence[float] | None) -> np.ndarray:
        """Each subject's mean or quantiles in each point, as (subject in a point, statistic)."""
        values = values[self._trial].astype(float)
        own, values = self._own[~np.isnan(values)], values[~np.isnan(values)]
        sizes = np.bincount(own, minlength=len(self._cell_of_subject))[:, None]
        if not quantiles:
            totals = np.bincount(own, values, len(sizes))[:, None]
            return np.where(sizes, totals / np.maximum(sizes, 1), np.nan)
        ranked = np.append(values[np.lexsort((values, own))], 0)
        rank = sizes.cumsum(axis=0) - sizes + (sizes - 1) * np.array(quantiles)
        return np.where(sizes, np.interp(rank, np.arange(len(ranked)), ranked), np.nan)

    def _cell_means(self, by_subject: np.ndarray) -> np.ndarray:
        with np.errstate(invalid="ignore"):
            totals = self._cell_sums @ np.nan_to_num(by_subject)
            return totals / (self._cell_sums @ ~np.isnan(by_subject))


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


def _summing(group: np.ndarray) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(group), np.int64), (group, np.arange(len(group)))))
