"""Learns where to propose each subject's jumps: from an earlier run, and from a search for modes.

A run can miss a mode that is far higher than the one it found, and all its chains would still
agree. Searching costs a small part of a run, because one pass of the kernel serves every subject.
"""

from concurrent.futures import Executor
from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from bayescat.engine import Program
from bayescat.hierarchy import Draws, Hierarchy
from bayescat.sampling.mixtures import Mixtures

_STARTS, _CLIMBING_STEPS = 48, 60
_REFITS, _CANDIDATES_IN_A_REFIT = 2, 1000


class SubjectLikelihoods:
    """At positions given as (subject, point, effect): effects plus the group's part of them.

    `spare` threads share the points among them.
    """

    def __init__(self, hierarchy: Hierarchy, program: Program, spare: Executor | None) -> None:
        self.hierarchy, self.loading = hierarchy, hierarchy.loading
        self._program, self._map = program, spare.map if spare else map
        timeline = hierarchy.data.timeline
        firsts = timeline.subject[timeline.starts[:-1]].searchsorted(range(len(self.loading) + 1))
        self._starts = program.data.starts[firsts]

    def __call__(self, positions: np.ndarray, coefficient: np.ndarray) -> np.ndarray:
        """The log-likelihoods, as (subject, point)."""
        has_steps = np.diff(self._starts) > 0
        firsts, totals = self._starts[:-1][has_steps], np.zeros(positions.shape[:2])

        def by_subject(values: np.ndarray) -> np.ndarray:
            return np.add.reduceat(self._program.run(values)[0], firsts)

        every = self._map(by_subject, self._values(positions, coefficient))
        totals[has_steps] = np.column_stack([*every])
        return np.where(np.isfinite(totals), totals, -np.inf)

    def slopes(self, positions: np.ndarray, coefficient: np.ndarray) -> np.ndarray:
        every = self._map(self._program.with_gradient, self._values(positions, coefficient))
        by_effect = np.array([x for _, x in every]) @ self.hierarchy.matrix[:, len(coefficient) :]
        return np.nan_to_num(by_effect.reshape(len(by_effect), len(positions), -1).swapaxes(0, 1))

    def _values(self, positions: np.ndarray, coefficient: np.ndarray) -> np.ndarray:
        effects = positions.swapaxes(0, 1) - self.loading @ coefficient
        group = np.tile(coefficient, (len(effects), 1))
        return np.hstack([group, effects.reshape(len(effects), -1)]) @ self.hierarchy.matrix.T


@dataclass(frozen=True)
class Landscape:
    """Each subject's log-density under one Normal population, up to a constant."""

    likelihoods: SubjectLikelihoods
    coefficient: np.ndarray
    centre: np.ndarray  # (subject, 1, effect)
    width: np.ndarray
    seen: np.ndarray  # the positions in some draws

    @classmethod
    def of(cls, likelihoods: SubjectLikelihoods, draws: Draws, quantile: float) -> Landscape:
        """With the draws' mean coefficients, and this quantile of their spreads."""
        centres = np.einsum("sek,dk->sde", likelihoods.loading, draws.coefficient)
        spread = np.quantile(draws.spread, quantile, axis=0)[likelihoods.hierarchy.spread_of]
        return cls(
            likelihoods,
            draws.coefficient.mean(axis=0),
            centres.mean(axis=1, keepdims=True),
            np.hypot(spread, centres.std(axis=1))[:, None],
            centres + draws.subject_effect.swapaxes(0, 1),
        )

    def heights(self, points: np.ndarray) -> np.ndarray:
        standard = (points - self.centre) / self.width
        return self.likelihoods(points, self.coefficient) - (standard**2).sum(axis=-1) / 2

    def peaks(self, rng: np.random.Generator) -> np.ndarray:
        """Where climbing ends, from starts that span the population.

        Rprop (Riedmiller & Braun, 1993) uses only the slopes' signs, so it needs no line search.
        """
        centre, width = self.centre, self.width
        standard = 1.5 * rng.standard_normal((len(centre), _STARTS, centre.shape[-1]))
        step, earlier = np.full(standard.shape, 0.1), np.zeros(standard.shape)
        for _ in range(_CLIMBING_STEPS):
            slopes = self.likelihoods.slopes(centre + width * standard, self.coefficient)
            uphill = np.sign(slopes * width - standard)
            agreement = uphill * earlier
            step = np.minimum(step * np.select([agreement > 0, agreement < 0], [1.2, 0.5], 1), 0.5)
            earlier = uphill * (agreement >= 0)
            standard += step * earlier
        return centre + width * standard


def has_missed_a_mode(likelihoods: SubjectLikelihoods, draws: Draws) -> bool:
    """Whether any subject has a peak well above all of their draws."""
    land = Landscape.of(likelihoods, draws, 0.5)
    found, seen = land.heights(land.peaks(np.random.default_rng(0))), land.heights(land.seen)
    # In more dimensions, even the best of many draws lies further below its own peak.
    return bool((found.max(axis=1) - seen.max(axis=1) > 2 + land.seen.shape[-1] / 4).any())


def learn_proposal(likelihoods: SubjectLikelihoods, draws: Draws) -> Mixtures:
    """Cover the draws, and where subjects would be in as wide a population as those allow."""
    land, rng = Landscape.of(likelihoods, draws, 0.995), np.random.default_rng(0)

    def resampled(points: np.ndarray, log_weights: np.ndarray) -> np.ndarray:
        pairs = zip(points, softmax(log_weights, axis=1), strict=True)
        return np.array([rng.choice(own, len(draws) // 2, p=chances) for own, chances in pairs])

    def covering(found: np.ndarray) -> Mixtures:
        points = np.append(land.seen, found, axis=1)
        return Mixtures.fitted_to(points, land.centre[:, 0], land.width[:, 0])

    peaks = land.peaks(rng)
    found = resampled(peaks, land.heights(peaks) / 2)  # a lower peak may be a wider one
    found += rng.standard_normal(found.shape) * land.seen.std(axis=1, keepdims=True) / 2
    for _ in range(_REFITS):  # by importance sampling, which gives each mode its shape
        proposal = covering(found)
        candidates = proposal.draw(_CANDIDATES_IN_A_REFIT, rng)
        found = resampled(candidates, land.heights(candidates) - proposal.log_density(candidates))
    return covering(found)
