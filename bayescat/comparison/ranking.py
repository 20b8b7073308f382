"""Ranks models by their predictive scores, and shows where the differences come from."""

from collections.abc import Sequence

import arviz_stats as azs
import numpy as np
import pandas as pd
import xarray as xr
from arviz_stats.utils import ELPDData

from bayescat.comparison.coverage import PartChoice
from bayescat.comparison.groups import columns_of, subject_table
from bayescat.comparison.lineup import Models, comparable_scores
from bayescat.comparison.scores import CrossValidation, Score
from bayescat.data.labels import as_list
from bayescat.display import shown_whole


@shown_whole
def compare(fits: Models, ic: str = "loo", part: PartChoice = None) -> pd.DataFrame:
    """Rank models by how well they predict the same trials.

    Parameters
    ----------
    fits
        By name: fits, or results of `cross_validate`, `loo` or `waic`.
    ic
        How to score fits: ``"loo"`` or ``"waic"``.
    part
        ``"gaze"`` or ``"choice"``; by default, the parts that every model scores.

    Returns
    -------
    DataFrame
        ArviZ's table, best first and not rounded, with these columns added:

        - ``dse_subject``: the standard error of ``elpd_diff``, clustered by subject; NaN if there
          is only one subject
        - ``likelihood_per_trial`` and ``chance``: geometric means over the ``n_trials``
        - ``pareto_k_bad`` (up to 1) and ``pareto_k_very_bad``: counts of trials, for LOO
        - ``mc_error``: the Monte Carlo error of ``elpd``, for held-out subjects
        - ``criterion`` and ``parts``: what was compared
        - ``converged`` and ``partial``: the state of the sampling

    Raises
    ------
    InputError
        If the models scored different trials, or different parts of them.
    """
    scores = comparable_scores(fits, ic, part)
    table = _arviz_table(scores)
    by_subject = _with_labels(scores, [])[0].groupby(level="subject").sum()
    gaps = by_subject.sub(by_subject[table.index[0]], axis=0)
    dse_subject = _clustered_error(gaps.var(), len(gaps))
    dse_subject.iloc[by_subject.columns.get_loc(table.index[0])] = 0.0
    table.insert(table.columns.get_loc("dse") + 1, "dse_subject", dse_subject)
    added = pd.DataFrame([_describe(scores[name]) for name in table.index], table.index)
    return table.join(added)


@shown_whole
def differences(
    fits: Models, by: str | Sequence[str] = "subject", ic: str = "loo", part: PartChoice = None
) -> pd.DataFrame:
    """Split the models' scores by subject or by condition.

    Parameters
    ----------
    fits, ic, part
        As for `compare`.
    by
        ``"subject"``, or one or more columns of the trials.

    Returns
    -------
    DataFrame
        Indexed by the levels of `by` and then the model. ``elpd_diff`` is the model's ``elpd``
        there minus that of the model that is best over all trials, so it sums to `compare`'s.
        ``dse`` and ``dse_subject`` are its standard errors, over the level's ``n_trials`` and
        ``n_subjects``; ``best`` marks the level's highest score.
    """
    scores = comparable_scores(fits, ic, part)
    columns = as_list(by)
    pointwise, labels, n_trials = _with_labels(scores, columns)
    # Empty cells are a level of their own, so that the levels add up to the whole.
    groups = labels.groupby(columns, dropna=False, observed=True, sort=columns != ["subject"])
    level = groups.ngroup().to_numpy()
    levels = labels[columns].iloc[np.unique(level, return_index=True)[1]]

    gaps = pointwise.sub(pointwise.iloc[:, 0], axis=0)
    by_level = gaps.groupby(level)
    by_subject = gaps.groupby([level, gaps.index]).sum().groupby(level=0)
    elpd = pointwise.groupby(level).sum().to_numpy()
    n_subjects = by_subject.size().to_numpy()[:, None]
    measures = {
        "elpd": elpd,
        "elpd_diff": by_level.sum(),
        "dse": np.sqrt(by_level.var(ddof=0).mul(by_level.size(), axis=0)),
        "dse_subject": _clustered_error(by_subject.var(), n_subjects),
        "best": elpd.argmax(axis=1)[:, None] == np.arange(len(scores)),
        "n_trials": np.bincount(level, n_trials).astype(int)[:, None],
        "n_subjects": n_subjects,
    }
    index = [levels[column].repeat(len(scores)) for column in columns]
    index.append(pd.Series(list(scores) * len(levels), name="model"))
    return pd.DataFrame(
        {name: np.broadcast_to(values, elpd.shape).ravel() for name, values in measures.items()},
        pd.MultiIndex.from_arrays(index),
    )


def _arviz_table(scores: dict[str, Score]) -> pd.DataFrame:
    # Stacking takes exp of each value, which underflows for a whole subject's score. Shifting each
    # observation changes neither the weights nor the differences.
    shifted = np.array([score.elpd_i for score in scores.values()])
    shifted -= shifted.max(axis=0)
    shared = "elpd", "se", "p", "n_samples", "n_data_points", "scale", "warning", "good_k"
    plain = {
        name: ELPDData(
            **{field: score[field] for field in shared},
            elpd_i=xr.DataArray(values),
            pareto_k=None if score.pareto_k is None else score.pareto_k.reset_coords(drop=True),
        )
        for (name, score), values in zip(scores.items(), shifted, strict=True)
    }
    if not next(iter(scores.values())).is_by_subject:
        return azs.compare(plain, round_to="none").rename_axis("model")
    # ArviZ's optimiser can stop far from the best weights when scores differ as much as subjects'.
    table = azs.compare(plain, method="pseudo-BMA", round_to="none").rename_axis("model")
    return table.assign(weight=pd.Series(stacking_weights(np.exp(shifted)), list(scores)))


def stacking_weights(density: np.ndarray) -> np.ndarray:
    """The mixture with the best log score, by EM, from densities as (model, observation)."""
    weights = np.full(len(density), 1 / len(density))
    # The largest slope, less 1, bounds what any other weights would gain on each observation.
    while (slope := (density / (weights @ density)).mean(axis=1)).max() > 1 + 1e-6:
        weights *= slope
    return weights


def _with_labels(
    scores: dict[str, Score], columns: list[str]
) -> tuple[pd.DataFrame, pd.DataFrame, np.ndarray]:
    """A row for each observation: the models' scores by subject, its labels, and its trials."""
    first = next(iter(scores.values()))
    coverages = [score.coverage for score in scores.values()]
    if first.is_by_subject:
        labels = subject_table(coverages, columns)
        n_trials = np.unique(first.coverage.subject, return_counts=True)[1]
    else:
        labels = columns_of(coverages, columns)
        n_trials = np.ones(len(labels), int)
    values = {name: score.elpd_i.to_numpy() for name, score in scores.items()}
    return pd.DataFrame(values, pd.Index(labels["subject"])), labels, n_trials


def _clustered_error(variance: pd.DataFrame, n_subjects: int | np.ndarray) -> pd.DataFrame:
    return np.sqrt(variance * n_subjects)


def _describe(score: Score) -> dict:
    coverage = score.coverage
    n_trials = int(coverage.is_scored.sum())
    row = {
        "likelihood_per_trial": np.exp(score.elpd / n_trials),
        "chance": np.exp(coverage.log_chance / n_trials),
        "n_trials": n_trials,
    }
    if score.pareto_k is not None:
        k = score.pareto_k.to_numpy()
        row["pareto_k_bad"] = int(((k > score.good_k) & (k <= 1)).sum())
        row["pareto_k_very_bad"] = int((k > 1).sum())
    if isinstance(score, CrossValidation) and score.is_by_subject:
        row["mc_error"] = score.mc_error
    return row | {
        "criterion": score.criterion,
        "parts": " + ".join(coverage.parts),
        "converged": score.converged,
        "partial": score.is_partial,
    }
