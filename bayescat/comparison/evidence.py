"""Each subject's evidence: the probability of their data, with their parameters integrated out."""

from dataclasses import dataclass
from math import isqrt

import numpy as np
from scipy import sparse
from scipy.special import logsumexp, softmax

from bayescat.comparison.coverage import Parts, scored_parts
from bayescat.comparison.proposal import Proposal
from bayescat.comparison.psis import log_mean_exp
from bayescat.comparison.work import in_threads, n_threads
from bayescat.errors import check_whole
from bayescat.hierarchy import Draws, Hierarchy
from bayescat.modelling.scoring import Scorer
from bayescat.sampling.centring import subject_slopes

N_SAMPLES = 3600
_FEWEST_SAMPLES = 100
_GUIDING_DRAWS = 500


@dataclass(frozen=True)
class Evidence:
    """For each subject of the data."""

    log_evidence: np.ndarray
    mc_error: np.ndarray
    effective_draws: np.ndarray  # how many of the population's draws the estimate rests on

    @classmethod
    def average(cls, given_population: np.ndarray, log_weights: np.ndarray) -> Evidence:
        """A weighted mean over draws of the population; both arrays are (subject, draw)."""
        weighted = log_weights + given_population
        above, below = softmax(weighted, axis=1), softmax(log_weights, axis=1)
        return cls(
            logsumexp(weighted, axis=1) - logsumexp(log_weights, axis=1),
            np.linalg.norm(above - below, axis=1),  # the delta method, for the log of a ratio
            1 / np.maximum((above**2).sum(axis=1), (below**2).sum(axis=1)),
        )


def check_n_samples(n_samples: int) -> None:
    check_whole("n_samples", n_samples, _FEWEST_SAMPLES)


def given_population(
    hierarchy: Hierarchy,
    scorer: Scorer,
    parts: Parts,
    *,
    population: Draws,
    guide: Draws,
    n_samples: int,
    seed: int,
) -> np.ndarray:
    """Each subject's log evidence under some draws of the `population`, as (subject, draw).

    `guide` is a posterior that has seen the subjects' data, and only shapes the proposal.
    """
    population = _thinned(population, 2 * isqrt(n_samples))
    size = n_samples // len(population)
    program = scorer.program if parts == scorer.parts else scorer.program_of(parts)
    subject = scorer.data.timeline.subject[scorer.steps.trial]
    n_steps, n_subjects = len(subject), len(hierarchy.subjects)
    entries = np.ones(n_steps), (subject, np.arange(n_steps))
    sum_by_subject = sparse.csr_array(entries, (n_subjects, n_steps))

    guide = _thinned(guide, _GUIDING_DRAWS)
    proposal = Proposal.fit(guide, subject_slopes(hierarchy, program, guide))

    # The guide saw every part, so it says less about where one part alone puts a subject.
    wide_share = 0.1 if set(parts) == set(scored_parts(scorer)) else 0.5

    def integrate(draw: int) -> np.ndarray:
        coefficient, root = population.coefficient[draw], _root(hierarchy, population, draw)
        rng = np.random.default_rng([seed, draw])
        effects, log_weights = proposal.sample(coefficient, root, size, wide_share, rng)
        for sample in range(size):
            (scores,) = program.run(hierarchy.matrix @ np.append(coefficient, effects[:, sample]))
            log_weights[:, sample] += sum_by_subject @ scores
        return log_mean_exp(log_weights)

    return np.column_stack(in_threads(integrate, range(len(population)), n_threads(n_steps)))


def _root(hierarchy: Hierarchy, population: Draws, draw: int) -> np.ndarray:
    """For each subject, a square root of the covariance of their effects."""
    spread, correlation = population.spread[draw, hierarchy.spread_of], population.correlation
    root = np.eye(spread.shape[1]) if correlation is None else np.linalg.cholesky(correlation[draw])
    return spread[:, :, None] * root


def _thinned(draws: Draws, most: int) -> Draws:
    return draws[draws.spaced(min(most, len(draws)))]
