"""Summaries of draws, and the test of whether they can be trusted."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr
from arviz_stats.base import array_stats

from bayescat.data.labels import listed
from bayescat.hierarchy import Draws, Hierarchy

HIGHEST_SUBJECT_R_HAT = 1.1


def interval(values: np.ndarray) -> dict[str, np.ndarray]:
    """The mean, sd and central 95% interval along the first axis."""
    lower, upper = np.quantile(values, [0.025, 0.975], axis=0)
    return {"mean": values.mean(axis=0), "sd": values.std(axis=0), "lower": lower, "upper": upper}


def summarize(values: np.ndarray, n_chains: int, index: pd.Index) -> pd.DataFrame:
    """A row for each column of `values`, whose rows are draws, chain after chain."""
    return pd.DataFrame(interval(values) | mixing(values, n_chains), index)


def mixing(values: np.ndarray, n_chains: int) -> dict[str, np.ndarray]:
    """The bulk ESS and R-hat of each column. One chain is compared with itself, half by half."""
    n_chains = max(n_chains, 2)
    length = len(values) // n_chains
    if length < 4 or not values.size:
        return dict.fromkeys(["ess_bulk", "r_hat"], np.full(values.shape[1], np.nan))
    chains = values[: n_chains * length].T.reshape(-1, n_chains, length)
    with np.errstate(invalid="ignore", divide="ignore"):
        return {"ess_bulk": array_stats.ess(chains), "r_hat": array_stats.rhat(chains)}


def group_level(hierarchy: Hierarchy, draws: Draws) -> pd.DataFrame:
    """The draws of the population's unknowns, on the link scale."""
    names = [*hierarchy.coefficients, *(f"sd of {name}" for name in hierarchy.spreads)]
    return pd.DataFrame(np.hstack([draws.coefficient, draws.spread]), columns=names)


@dataclass(frozen=True)
class Convergence:
    """The group level's ESS and R-hat by unknown, and the share of divergent transitions.

    `torn` are the subjects on whom the chains disagree, which the group level need not show.
    """

    ess: pd.Series
    r_hat: pd.Series
    divergent: float
    torn: list[str]

    @classmethod
    def of(cls, hierarchy: Hierarchy, draws: Draws, sample_stats: xr.Dataset) -> Convergence:
        unknowns = group_level(hierarchy, draws)
        table = pd.DataFrame(mixing(unknowns.to_numpy(), sample_stats.sizes["chain"]))
        table = table.set_axis(unknowns.columns).fillna({"ess_bulk": 0, "r_hat": np.inf})
        is_torn = _disagree(draws.subject_effect, sample_stats.sizes["chain"])
        torn = [subject for subject, x in zip(hierarchy.subjects, is_torn, strict=True) if x]
        return cls(table["ess_bulk"], table["r_hat"], float(sample_stats["diverging"].mean()), torn)


@dataclass(frozen=True)
class Standard:
    """What the group level must reach to count as converged, with no subject torn."""

    highest_r_hat: float
    lowest_ess: int
    most_divergent: float

    def is_met_by(self, found: Convergence) -> bool:
        return not self.shortfall(found)

    def shortfall(self, found: Convergence) -> str:
        """The first way in which some draws fall short, if they do."""
        if found.divergent >= self.most_divergent:
            return f"{found.divergent:.1%} of transitions diverged"
        if found.torn:
            return f"the chains disagree about subject {listed(found.torn)}"
        if (ess := found.ess.min()) < self.lowest_ess:
            return f"{found.ess.idxmin()} has {int(ess)} of {self.lowest_ess} effective draws"
        if (r_hat := found.r_hat.max()) > self.highest_r_hat:
            return f"{found.r_hat.idxmax()} has an R-hat of {r_hat:.3f}"
        return ""


FOR_A_FIT = Standard(1.01, 400, 0.001)
FOR_A_STUDY = Standard(1.05, 100, 0.01)  # looser, since a study averages over its fits' errors


def _disagree(effects: np.ndarray, n_chains: int) -> np.ndarray:
    """By subject, from the split R-hat without ranks, which would take seconds.

    A chain that was lengthened has its latest run as its second half, so runs are compared too.
    """
    chains = effects.reshape(n_chains, len(effects) // n_chains, *effects.shape[1:])
    if (length := chains.shape[1] // 2) < 2:
        return np.zeros(effects.shape[1], bool)
    within = sum(half.var(axis=1).mean(axis=0) for half in np.split(chains, [length], axis=1)) / 2
    return (effects.var(axis=0) > HIGHEST_SUBJECT_R_HAT**2 * within).any(axis=-1)
