"""Summaries of draws, and the test of whether they can be trusted."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import xarray as xr
from arviz_stats.base import array_stats

from bayescat.data.labels import listed
from bayescat.fits.posterior import effect_pairs
from bayescat.hierarchy import Draws, Hierarchy

HIGHEST_SUBJECT_R_HAT = 1.1


def interval(values: np.ndarray) -> dict[str, np.ndarray]:
    """The mean, sd and central 95% interval along the first axis."""
    lower, upper = np.quantile(values, [0.025, 0.975], axis=0)
    return {"mean": values.mean(axis=0), "sd": values.std(axis=0), "lower": lower, "upper": upper}


def summarize(values: np.ndarray, n_chains: int, index: pd.Index) -> pd.DataFrame:
    """A row for each column of `values`, whose rows are draws, chain after chain."""
    return pd.DataFrame(interval(values) | mixing(values, n_chains), index)


def mixing(values: np.ndarray, n_chains: int, *, tails: bool = False) -> dict[str, np.ndarray]:
    """The ESS and R-hat of each column. One chain is compared with itself, half by half."""
    n_chains = max(n_chains, 2)
    length = len(values) // n_chains
    if length < 4 or not values.size:
        return dict.fromkeys(
            ["ess_bulk", "r_hat", *["ess_tail"] * tails], np.full(values.shape[1], np.nan)
        )
    chains = values[: n_chains * length].T.reshape(-1, n_chains, length)
    with np.errstate(invalid="ignore", divide="ignore"):
        found = {"ess_bulk": array_stats.ess(chains), "r_hat": array_stats.rhat(chains)}
        if tails:
            found["ess_tail"] = array_stats.ess(chains, method="tail", prob=(0.05, 0.95))
        return found


def group_level(hierarchy: Hierarchy, draws: Draws) -> pd.DataFrame:
    """The draws of the population's unknowns, on the link scale."""
    names = [*hierarchy.coefficients, *(f"sd of {name}" for name in hierarchy.spreads)]
    columns = [draws.coefficient, draws.spread]
    if draws.correlation is not None:
        names += [
            f"correlation of {first} with {second}" for first, second in effect_pairs(hierarchy)
        ]
        columns.append(draws.correlation[:, *np.triu_indices(len(hierarchy.effects), 1)])
    return pd.DataFrame(np.hstack(columns), columns=names)


@dataclass(frozen=True)
class Convergence:
    """How well the draws have mixed.

    Attributes
    ----------
    ess, r_hat
        By unknown of the group level. The ESS is the lower of the bulk's and the tails'.
    divergent, diverging_subject
        The share of transitions that diverged. Where each subject takes steps of their own, it
        is the highest share of any, and names that subject.
    torn
        The subjects on whom the chains disagree, which the group level need not show.
    """

    ess: pd.Series
    r_hat: pd.Series
    divergent: float
    torn: list[str]
    diverging_subject: str | None = None

    @classmethod
    def of(cls, hierarchy: Hierarchy, draws: Draws, sample_stats: xr.Dataset) -> Convergence:
        unknowns, n_chains = group_level(hierarchy, draws), sample_stats.sizes["chain"]
        table = pd.DataFrame(mixing(unknowns.to_numpy(), n_chains, tails=True), unknowns.columns)
        ess = table[["ess_bulk", "ess_tail"]].fillna(0).min(axis=1)
        is_torn = _disagree(draws.subject_effect, n_chains)
        torn = [subject for subject, x in zip(hierarchy.subjects, is_torn, strict=True) if x]
        shares = np.array([sample_stats["diverging"].mean()])
        if "subject_divergent" in sample_stats:
            shares = np.hstack([sample_stats[f"{x}_divergent"] for x in ("population", "subject")])
        who = [None, *hierarchy.subjects][shares.argmax()]
        return cls(ess, table["r_hat"].fillna(np.inf), float(shares.max()), torn, who)


@dataclass(frozen=True)
class Standard:
    """What the group level must reach to count as converged, with no subject torn."""

    highest_r_hat: float
    lowest_ess: int
    most_divergent: float

    def is_met_by(self, found: Convergence) -> bool:
        return not self.shortfall(found)

    def needs_more_draws(self, found: Convergence) -> bool:
        """Whether they fall short in a way that more can cure, as many divergences are not."""
        is_lasting = found.divergent > 2 * self.most_divergent
        return not self.is_met_by(replace(found, divergent=0) if is_lasting else found)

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
    """By subject, from the split R-hat without ranks, which would take seconds."""
    chains = effects.reshape(n_chains, len(effects) // n_chains, *effects.shape[1:])
    if (length := chains.shape[1] // 2) < 2:
        return np.zeros(effects.shape[1], bool)
    within = sum(half.var(axis=1).mean(axis=0) for half in np.split(chains, [length], axis=1)) / 2
    return (effects.var(axis=0) > HIGHEST_SUBJECT_R_HAT**2 * within).any(axis=-1)
