"""How common each model is in a population (Stephan et al., 2009; Rigoux et al., 2014).

Under a uniform prior, the frequencies are Dirichlet given how many subjects use each model. So
their posterior is a mixture over those counts, which is built up subject by subject. Every possible
set of counts is kept while they are few enough. After that they are sampled by a particle filter
(MacEachern, Clyde & Liu, 1999), in independent runs that go on until they agree.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

import numpy as np
from scipy import optimize, special, stats

from bayescat.comparison.psis import log_mean_exp

LARGEST_ERROR = 0.0025  # a standard error, so that a probability is right to 0.01

_MOST_COUNTS, _FEWEST_RUNS, _MOST_RUNS = 2**14, 8, 256
_DRAWS, _BATCH = 2**16, 2**11


@dataclass(frozen=True)
class Counts:
    """The probabilities of how many subjects use each model, and so of the models' frequencies."""

    counts: np.ndarray  # (possibility, model)
    weights: np.ndarray  # (possibility,), which sum to 1
    log_evidence: float  # of the subjects' data, with the frequencies integrated out
    is_exact: bool

    @classmethod
    def of(cls, log_evidence: np.ndarray, rng: np.random.Generator) -> Counts:
        """One run over a (subject, model) array."""
        n_models = log_evidence.shape[1]
        counts, weights = np.zeros((n_models, 1)), np.ones(1)
        total, is_exact = special.logsumexp(log_evidence, axis=1).sum(), True
        for seen, likelihood in enumerate(rng.permutation(special.softmax(log_evidence, axis=1))):
            is_exact &= len(weights) <= _MOST_COUNTS
            if not is_exact and (len(weights) > _MOST_COUNTS or weights.std() > weights.mean()):
                counts, weights = _resampled(counts, weights, rng)
            # By Laplace's rule of succession, each possibility branches into one for each model.
            branches = (counts + 1) * (likelihood / (seen + n_models))[:, None] * weights
            counts, weights = _every(counts, branches) if is_exact else _one(counts, branches, rng)
            total += np.log(weights.sum())
            weights /= weights.sum()
        return cls(counts.T.astype(int), weights, total, is_exact)

    @cached_property
    def marginals(self) -> np.ndarray:
        """As (model, n), the probability that n subjects use the model."""
        n_subjects = self.counts[0].sum()
        return np.array([np.bincount(x, self.weights, n_subjects + 1) for x in self.counts.T])

    @cached_property
    def exceedance(self) -> np.ndarray:
        """The probability that each model is the most common."""
        # Dirichlet shares are in the same order as independent Gamma variables, whose square roots
        # all have an sd near 1/2. So an even grid in the root integrates over the largest of them.
        largest, step = np.sqrt(1 + self.counts.max(axis=1)), 0.125
        shapes, total = 1 + np.arange(self.counts.max() + 1), np.zeros(self.counts.shape[1])
        for root in np.arange(max(step, largest.min() - 3), largest.max() + 3, step):
            below = special.gammainc(shapes, root**2)
            hazard = 2 * root * stats.gamma.pdf(root**2, shapes) / np.maximum(below, 1e-300)
            total += (self.weights * below[self.counts].prod(axis=1)) @ hazard[self.counts]
        return total / total.sum()

    def draw(self, n_draws: int, rng: np.random.Generator) -> np.ndarray:
        """Frequencies, as (draw, model)."""
        gammas = rng.gamma(1 + rng.choice(self.counts, n_draws, p=self.weights))
        return gammas / gammas.sum(axis=1, keepdims=True)


@dataclass(frozen=True)
class Frequencies:
    """The posterior of the models' frequencies, under a uniform prior.

    Attributes
    ----------
    attribution
        As (subject, model), the probability that the subject used the model.
    log_evidence, null_evidence
        The log evidence for the frequencies being unknown, and for their all being equal.
    error
        The largest Monte Carlo standard error of a frequency, a bound or a probability.
    """

    frequency: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    exceedance: np.ndarray
    attribution: np.ndarray
    log_evidence: float
    null_evidence: float
    error: float

    @classmethod
    def fit(cls, log_evidence: np.ndarray, seed: int = 0) -> Frequencies:
        """From each subject's log evidence for each model, as (subject, model)."""
        rng = np.random.default_rng(seed)
        runs, error = [Counts.of(log_evidence, rng)], 0.0
        while not runs[0].is_exact and len(runs) < _MOST_RUNS:
            more = max(len(runs), _FEWEST_RUNS - len(runs))
            runs += [Counts.of(log_evidence, rng) for _ in range(more)]
            if (error := _error(runs)) <= LARGEST_ERROR:
                break
        frequency, lower, upper, exceedance = _pooled(runs)
        return cls(
            frequency,
            lower,
            upper,
            exceedance,
            _attribution(runs, special.softmax(log_evidence, axis=1), rng),
            _log_evidence(runs),
            log_mean_exp(log_evidence).sum(),
            error,
        )

    @property
    def omnibus_risk(self) -> float:
        """The probability that all models are equally common."""
        return float(special.expit(self.null_evidence - self.log_evidence))

    def table(self) -> dict[str, np.ndarray | float]:
        """For each model, its expected frequency, 95% interval and exceedance probabilities."""
        risk, n_models = self.omnibus_risk, len(self.frequency)
        return {
            "frequency": self.frequency,
            "lower": self.lower,
            "upper": self.upper,
            "exceedance": self.exceedance,
            "protected_exceedance": (1 - risk) * self.exceedance + risk / n_models,
            "omnibus_risk": risk if n_models > 1 else np.nan,
        }


def _every(counts: np.ndarray, branches: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Follow every branch, and merge those that meet. Both arrays are (model, possibility)."""
    model, parent = np.nonzero(branches)
    grown = counts[:, parent] + (np.arange(len(counts))[:, None] == model)
    order = np.lexsort(grown.astype(np.min_scalar_type(int(grown.max()))))
    firsts = np.flatnonzero(np.diff(grown[:, order], prepend=-1).any(axis=0))
    return grown[:, order[firsts]], np.add.reduceat(branches[model, parent][order], firsts)


def _one(
    counts: np.ndarray, branches: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Follow one branch of each possibility, drawn by its weight, with the weight of them all."""
    weights = branches.sum(axis=0)
    lot = (1 - rng.random(len(weights))) * weights
    model = sum(below < lot for below in accumulate(branches[:-1]))
    return counts + (np.arange(len(counts))[:, None] == model), weights


def _resampled(
    counts: np.ndarray, weights: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Equally weighted possibilities, by systematic resampling."""
    points = (np.arange(_MOST_COUNTS) + rng.random()) / _MOST_COUNTS
    chosen = weights.cumsum()[:-1].searchsorted(points)
    return counts.take(chosen, axis=1), np.full(_MOST_COUNTS, 1 / _MOST_COUNTS)


def _log_evidence(runs: Sequence[Counts]) -> float:
    return float(log_mean_exp(np.array([run.log_evidence for run in runs])))


def _shares(runs: Sequence[Counts]) -> np.ndarray:
    return special.softmax([run.log_evidence for run in runs])


def _pooled(runs: Sequence[Counts]) -> np.ndarray:
    """The frequency, its 95% interval and the exceedance probability, as (4, model)."""
    marginals = np.tensordot(_shares(runs), [run.marginals for run in runs], 1)
    n_models, n_counts = marginals.shape
    if n_models == 1:
        return np.ones((4, 1))
    own, total = 1 + np.arange(n_counts), n_counts - 1 + n_models

    def quantile(marginal: np.ndarray, share: float) -> float:
        return optimize.brentq(
            lambda x: marginal @ special.betainc(own, total - own, x) - share, 0, 1
        )

    bounds = [[quantile(marginal, share) for marginal in marginals] for share in (0.025, 0.975)]
    exceedance = _shares(runs) @ [run.exceedance for run in runs]
    return np.array([marginals @ own / total, *bounds, exceedance])


def _error(runs: Sequence[Counts]) -> float:
    """The largest standard error of the results, by the jackknife over groups of runs."""
    found = []
    for group in range(_FEWEST_RUNS):
        rest = [run for k, run in enumerate(runs) if k % _FEWEST_RUNS != group]
        # A probability moves by at most a quarter of a change in its log odds.
        found.append(np.append(_pooled(rest), _log_evidence(rest) / 4))
    return float(np.sqrt((_FEWEST_RUNS - 1) * np.var(found, axis=0).max()))


def _attribution(
    runs: Sequence[Counts], likelihood: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Bayes' rule for each subject, averaged over draws of the frequencies."""
    sizes = rng.multinomial(_DRAWS, _shares(runs))
    draws = np.vstack([run.draw(size, rng) for run, size in zip(runs, sizes, strict=True)])
    batches = np.split(draws, _DRAWS // _BATCH)
    return likelihood * sum((1 / (likelihood @ x.T)) @ x for x in batches) / _DRAWS
