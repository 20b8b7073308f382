"""Each subject's evidence: the probability of their data, with their parameters integrated out.

Given a draw of the population, importance sampling estimates that probability. A population that
has not seen the subject needs only the mean over its draws. One that has is reweighted by the
reciprocal, which leaves what the other subjects said. Noise would inflate a reciprocal, but not
where one of the importance samples is the subject's own effects in that draw: the reciprocal is
then unbiased, with any number of samples (Andrieu, Doucet & Holenstein, 2010).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

import numpy as np
from arviz_stats.base import array_stats
from scipy import sparse
from scipy.special import softmax

from bayescat.comparison.coverage import Parts, scored_parts
from bayescat.comparison.proposal import Proposal, SlopeLine
from bayescat.comparison.psis import log_mean_exp
from bayescat.comparison.work import in_threads, n_threads
from bayescat.engine import Batch
from bayescat.errors import check_whole
from bayescat.hierarchy import Draws, Hierarchy
from bayescat.hierarchy.likelihood import BySubject
from bayescat.modelling.scoring import Scorer

N_SAMPLES = 3600
WANTED_ERROR = 0.05  # of a subject's log evidence

_FEWEST_SAMPLES, _FEWEST_BY_DRAW = 100, 4
_GROWTH = (1, 4, 16, 64)  # multiples of n_samples
_GUIDING_DRAWS = 500
_BATCH = 2**13  # samples held at once


@dataclass(frozen=True)
class Evidence:
    """One subject's log evidence, and how far to trust it."""

    log_evidence: float
    mc_error: float
    sampling_error: float  # the part of `mc_error` that more importance samples would remove
    effective_draws: float  # how many of the population's draws the estimate rests on


@dataclass(frozen=True)
class _Integrals:
    """By draw of the population: the log of an estimate, and the estimate's relative variance."""

    log_value: np.ndarray
    variance: np.ndarray


def check_n_samples(n_samples: int) -> None:
    check_whole("n_samples", n_samples, _FEWEST_SAMPLES)


def subject_evidence(
    hierarchy: Hierarchy,
    scorer: Scorer,
    parts: Parts,
    subjects: Sequence[int],
    *,
    population: Draws,
    guide: Draws | None = None,
    n_samples: int,
    seed: int,
    may_refine: bool = True,
) -> list[Evidence]:
    """The evidence in `parts` of the subjects at these positions, given the other subjects.

    Parameters
    ----------
    population, guide
        A posterior that has seen these subjects; or one that has not, with a `guide` that has.
        The guide only shapes the proposal.
    n_samples
        Importance samples for each subject at first. One whose error is above `WANTED_ERROR` gets
        up to 64 times as many, for as long as that helps.
    may_refine
        False keeps to `n_samples`, as suits draws that have not converged: more cannot mend those.
    """
    everything, is_held_out = scored_parts(scorer), guide is not None
    is_whole = set(parts) == set(everything)
    guide = _thinned(population if guide is None else guide, _GUIDING_DRAWS)
    wanted = _Integrator(hierarchy, scorer, parts, guide)
    whole = wanted if is_whole or is_held_out else _Integrator(hierarchy, scorer, everything, guide)

    def estimate(subject: int, draws: Draws, size: int, rng: np.random.Generator) -> Evidence:
        one = _Integrals(*np.zeros((2, len(draws))))
        if is_held_out:
            return _ratio(wanted.integrate(subject, draws, size, rng), one)
        seen = whole.integrate(subject, draws, size, rng, has_own_effects=True)
        if is_whole:
            return _ratio(one, _Integrals(-seen.log_value, seen.variance))
        part = wanted.integrate(subject, draws, size, rng)
        above = _Integrals(part.log_value - seen.log_value, part.variance)
        return _ratio(above, _Integrals(-seen.log_value, seen.variance))

    def refined(subject: int) -> Evidence:
        rng = np.random.default_rng([seed, subject])
        for times in _GROWTH if may_refine else _GROWTH[:1]:
            draws = _thinned(population, times * n_samples // _FEWEST_BY_DRAW)
            found = estimate(subject, draws, times * n_samples // len(draws), rng)
            can_improve = len(draws) < len(population) or found.sampling_error > found.mc_error / 2
            if found.mc_error <= WANTED_ERROR or not can_improve:
                break
        return found

    return in_threads(refined, subjects, n_threads(len(scorer.steps.trial)))


class _Integrator:
    """Integrates the likelihood of some parts of a subject's data over the subject's effects."""

    def __init__(self, hierarchy: Hierarchy, scorer: Scorer, parts: Parts, guide: Draws) -> None:
        self._hierarchy, self._scorer, self._guide = hierarchy, scorer, guide
        self._program, self._parts = scorer.program_of(parts), parts
        design = sparse.hstack(
            [hierarchy.effect_design, hierarchy.matrix[:, : len(hierarchy.coefficients)]]
        )
        shared = guide.coefficient[:, None].repeat(len(hierarchy.subjects), axis=1)
        likelihood = BySubject(hierarchy, self._program, design)
        slopes = likelihood.with_gradient(np.concatenate([guide.subject_effect, shared], axis=-1))[
            1
        ]
        self._slopes = slopes[..., : len(hierarchy.effects)]
        # The guide saw every part, so it says less about where one part alone puts a subject.
        self._wide_share = 0.1 if set(parts) == set(scored_parts(scorer)) else 0.5

    def integrate(
        self,
        subject: int,
        draws: Draws,
        size: int,
        rng: np.random.Generator,
        *,
        has_own_effects: bool = False,
    ) -> _Integrals:
        """From `size` samples in each draw. With `has_own_effects`, the first is the draw's own."""
        hierarchy, guide = self._hierarchy, self._guide
        own = guide.subject_effect[:, subject]
        line = SlopeLine.fit(guide.coefficient, own, self._slopes[:, subject])
        found, at_once = [], max(_BATCH // size, 1)
        for first in range(0, len(draws), at_once):
            some = draws[first : first + at_once]
            root = some.spread[:, hierarchy.spread_of[subject], None] * (
                np.eye(own.shape[1])
                if some.correlation is None
                else np.linalg.cholesky(some.correlation)
            )
            proposal = Proposal(line, some.coefficient, root, self._wide_share)
            z = proposal.draw(size, rng)
            if has_own_effects:
                z[:, 0] = np.linalg.solve(root, some.subject_effect[:, subject, :, None])[..., 0]
            scores = self._log_likelihoods(subject, some.coefficient, z @ root.mT)
            log_weights = scores + proposal.log_ratio(z)
            variance = ((softmax(log_weights, axis=1) ** 2).sum(axis=1) * size - 1) / (size - 1)
            found.append([log_mean_exp(log_weights), np.maximum(variance, 0)])
        return _Integrals(*np.hstack(found))

    def _log_likelihoods(
        self, subject: int, coefficient: np.ndarray, effects: np.ndarray
    ) -> np.ndarray:
        """As (draw, sample), for effects as (draw, sample, effect)."""
        share = self._scorer.of_subjects(subject, subject + 1, self._parts)
        data, slots, n_coefficients = share.data, share.slots, coefficient.shape[1]
        rows, n_effects = self._hierarchy.matrix[slots], effects.shape[-1]
        own = rows[:, n_coefficients:][:, subject * n_effects : (subject + 1) * n_effects].toarray()
        shared = coefficient @ rows[:, :n_coefficients].T
        values = (shared[:, None] + effects @ own.T).reshape(prod(effects.shape[:2]), len(slots))
        batch = Batch(self._program, np.zeros(len(data.observed), int), 1, data)
        return batch.totals(values.T).reshape(effects.shape[:2])


def _ratio(above: _Integrals, below: _Integrals) -> Evidence:
    """The log of one mean over the draws less that of another, with the delta method's error."""
    shares = softmax(above.log_value), softmax(below.log_value)
    influence = shares[0] - shares[1]
    noise = shares[0] ** 2 @ above.variance + influence**2 @ below.variance
    return Evidence(
        float(log_mean_exp(above.log_value) - log_mean_exp(below.log_value)),
        float(np.sqrt(influence @ influence * _autocorrelation_time(influence))),
        float(np.sqrt(noise)),
        float(1 / max(share @ share for share in shares)),
    )


def _autocorrelation_time(values: np.ndarray) -> float:
    """How many successive draws are worth one independent draw."""
    if len(values) < 8 or not values.std():
        return 1.0
    return max(len(values) / float(array_stats.ess(values[None] / values.std(), method="mean")), 1)


def _thinned(draws: Draws, most: int) -> Draws:
    return draws if most >= len(draws) else draws[draws.spaced(most)]
