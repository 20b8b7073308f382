"""Markov chains that use the subjects' independence. They advance in lockstep, one to a lane.

Given the population, one pass of the kernel moves every subject, each with a metric, a step size
and an accept test of their own. Momenta persist from step to step and reverse on rejection
(Horowitz, 1991), so single leapfrog steps add up to long paths. Every move is exact.
"""

from typing import Any

import numpy as np

from bayescat.hierarchy import Draws
from bayescat.sampling.density import Density, finite
from bayescat.sampling.mixtures import Mixtures

ROUNDS = 4  # in a draw
_PERSISTENCE, _CANDIDATES, _DIVERGENT = 0.95, 8, 1000
_SWEEPS, _TRIALS_A_SWEEP = (4, 40), 1000  # so that they cost a modest share of a draw
_HARDEST_KICK, _MOST_HALVINGS = 3.0, 3


class Chains:
    """Start from points, with subjects scattered about them.

    Attributes
    ----------
    tuning_rate
        Above 0 in warm-up, when step sizes adapt and `seen` gathers the states.
    n_divergent
        The steps whose energy error blew up: each subject's, and last the population's.
    """

    def __init__(
        self, density: Density, points: np.ndarray, target_accept: float, rng: np.random.Generator
    ) -> None:
        self.density, self.target_accept, self.rng = density, target_accept, rng
        self.at = density.population(points)
        self.place(self.at.mean + self.at.sd * rng.standard_normal(self.at.sd.shape))
        self.subject_momentum = rng.standard_normal(self.standard.shape)
        self.population_momentum = rng.standard_normal(points.shape)
        n_subjects = density.shape[0]
        self.subject_step, self.population_step = np.full(n_subjects, 0.1), 0.5
        self.population_metric = np.eye(points.shape[1]) * 0.2 / n_subjects**0.5
        self.proposal: Mixtures | None = None
        self.tuning_rate, self.seen = 0.0, list[tuple]()
        self.n_divergent = np.zeros((len(points), n_subjects + 1), int)

    @property
    def positions(self) -> np.ndarray:
        return self.at.mean + self.at.sd * self.standard

    def place(self, positions: np.ndarray, point: np.ndarray | None = None) -> None:
        """Put the subjects at these positions, and the population at this point."""
        self.at = self.at if point is None else self.density.population(point)
        self.standard = (positions - self.at.mean) / self.at.sd
        self.score, self.slope = self.density.evaluate(self.at.point, positions)

    def draw(self) -> Draws:
        """One draw from each chain."""
        for _ in range(ROUNDS):
            if self.density.size:
                self._move_subjects()
                positions = self.positions
                self.at = self.density.population(self._centred(self.at.point, positions))
                self.standard = (positions - self.at.mean) / self.at.sd
            self._move_population()
        if self.proposal:
            self._jump(self.proposal)
        return self.density.draws(self.at, self.standard)

    def _move_subjects(self) -> None:
        """One leapfrog step for every subject."""
        at, size = self.at, self.density.size
        step = (self.subject_step * self._caution[:-1] * self._jitter(self.score.shape))[..., None]

        def kick(standard: np.ndarray, slope: np.ndarray) -> np.ndarray:
            force = np.matvec(at.frame, at.sd * slope[..., :size] - standard @ at.inverse)
            return _kick(step, force)

        def height(momentum: np.ndarray, standard: np.ndarray, score: np.ndarray) -> np.ndarray:
            return (
                score
                - (np.vecdot(standard @ at.inverse, standard) + np.vecdot(momentum, momentum)) / 2
            )

        start = self._refreshed(self.subject_momentum)
        momentum = start + kick(self.standard, self.slope)
        standard = self.standard + step * np.vecmat(momentum, at.frame)
        score, slope = self.density.evaluate(at.point, at.mean + at.sd * standard)
        momentum += kick(standard, slope)
        gain = height(momentum, standard, score) - height(start, self.standard, self.score)
        is_accepted = self._accepts(gain)
        self.subject_momentum = _where(is_accepted, momentum, -start)
        _keep(self, is_accepted, standard=standard, score=score, slope=slope)
        self.n_divergent[:, :-1] += ~(gain > -_DIVERGENT)
        if self.tuning_rate:
            self.subject_step *= self._adjustment(gain)

    def _move_population(self) -> None:
        """One leapfrog step of the population, which carries the subjects along.

        Each keeps its whitened distance `z`. So it follows the population where its data say
        little, and stays where they say much.
        """
        density, z = self.density, self.density.whiten(self.at, self.standard)
        before, force = density.whitened(self.at, z, self.standard, self.score, self.slope)
        if self.tuning_rate:
            self.seen.append((self.at.point, self.positions, self.slope, force, before))

        step = self.population_step * self._caution[-1] * self._jitter((len(z), 1))
        start = self._refreshed(self.population_momentum)
        momentum = start + _kick(step, force @ self.population_metric)
        # Any odd function of the momentum keeps the step reversible.
        change = np.clip(step * momentum @ self.population_metric.T, -5, 5)
        at = density.population(self.at.point + change)
        standard = density.unwhiten(at, z)
        score, slope = density.evaluate(at.point, at.mean + at.sd * standard)
        after, force = density.whitened(at, z, standard, score, slope)
        momentum += _kick(step, force @ self.population_metric)
        gain = after - before - (momentum**2 - start**2).sum(axis=-1) / 2
        is_accepted = self._accepts(gain)
        self.population_momentum = _where(is_accepted, momentum, -start)
        _keep(self.at, is_accepted, **vars(at))
        _keep(self, is_accepted, standard=standard, score=score, slope=slope)
        self.n_divergent[:, -1] += np.isfinite(after) & ~(gain > -_DIVERGENT)
        if self.tuning_rate:
            self.population_step *= self._adjustment(gain)

    def _centred(self, point: np.ndarray, positions: np.ndarray) -> np.ndarray:
        """A new point given the positions, which needs no pass of the kernel.

        Each part is drawn as if its prior were simpler, and a test corrects for that.
        """
        density, rng, prior = self.density, self.rng, self.density.prior
        own, spreads = np.flatnonzero(~density.is_shared), density.spreads
        point, proposed, before = point.copy(), point.copy(), density.log_prior(point)
        mean, sd = density.normals(point)
        design = density.hierarchy.loading[..., own] / sd[..., None]
        weighted = (self.at.inverse[:, None] @ design).reshape(
            len(point), len(density.loading), len(own)
        )
        precision = weighted.mT @ design.reshape(weighted.shape) + np.diag(prior.scale[own] ** -2)
        slope = np.vecmat(((positions - mean) / sd).reshape(len(point), -1), weighted)
        slope -= (point[:, own] - prior.centre[own]) / prior.scale[own] ** 2
        noise = np.matvec(np.linalg.cholesky(precision), rng.standard_normal(slope.shape))
        proposed[:, own] += np.linalg.solve(precision, (slope + noise)[..., None])[..., 0]
        old, new = (
            ((x[:, own] - prior.centre[own]) / prior.scale[own]) ** 2 for x in (point, proposed)
        )
        gain = (density.log_prior(proposed) - before)[:, own] + (new - old) / 2
        point = _where(self._accepts(gain.sum(axis=1)), proposed, point)
        if density.hierarchy.is_correlated:
            return point

        counts = density.membership.sum(axis=0)
        squares = ((positions - density.normals(point)[0]) ** 2).reshape(
            len(point), -1
        ) @ density.membership
        freedom, proposed = np.maximum(counts - 1, 1), point.copy()
        new = np.sqrt(squares / rng.chisquare(freedom, squares.shape))
        proposed[:, spreads] = np.copysign(new, point[:, spreads])
        gain = (density.log_prior(proposed) - before)[:, spreads]
        gain += (freedom + 1 - counts) * np.log(new / abs(point[:, spreads]))
        point[:, spreads] = np.where(self._accepts(gain), proposed[:, spreads], point[:, spreads])
        return point

    def _jump(self, proposal: Mixtures) -> None:
        """Pool each subject's position with independent candidates, which reach other modes.

        Choosing from the pools and moving the population then take turns, at no further cost.
        """
        density, point = self.density, self.at.point
        candidates = proposal.draw(_CANDIDATES * len(point), self.rng)
        scores = density.likelihood(density.own(np.tile(point, (_CANDIDATES, 1)), candidates))
        pool = np.concatenate([self.positions, candidates])
        weight = np.concatenate([self.score, finite(scores, -np.inf)]) - proposal.log_density(pool)
        pool, weight = pool.reshape(-1, *self.standard.shape), weight.reshape(-1, *self.score.shape)
        for _ in range(np.clip(len(density.hierarchy.data) // _TRIALS_A_SWEEP, *_SWEEPS)):
            mean, sd = density.normals(point)
            standard = (pool - mean) / sd
            shares = weight - np.vecdot(standard @ self.at.inverse, standard) / 2
            chosen = (shares + self.rng.gumbel(size=shares.shape)).argmax(axis=0)
            positions = np.take_along_axis(pool, chosen[None, ..., None], axis=0)[0]
            point = self._centred(point, positions)
        self.place(positions, point)

    @property
    def _caution(self) -> np.ndarray:
        """Walls can be too rare for warm-up to meet, so repeated divergences halve the step.

        That happens at most a few times, and the chains are exact from the last time on.
        """
        n_halvings = np.clip(self.n_divergent.sum(axis=0) - 1, 0, _MOST_HALVINGS)
        return 0.5 ** (n_halvings * (not self.tuning_rate))

    def _refreshed(self, momentum: np.ndarray) -> np.ndarray:
        noise = self.rng.standard_normal(momentum.shape)
        return _PERSISTENCE * momentum + np.sqrt(1 - _PERSISTENCE**2) * noise

    def _jitter(self, shape: tuple[int, ...]) -> np.ndarray:
        return self.rng.lognormal(0, 0.3, shape)

    def _accepts(self, gain: np.ndarray) -> np.ndarray:
        return -self.rng.standard_exponential(gain.shape) < gain

    def _adjustment(self, gain: np.ndarray) -> Any:
        chance = finite(np.exp(np.minimum(gain, 0)), 0.0).mean(axis=0)
        return np.exp(self.tuning_rate * (chance - self.target_accept))


def _kick(step: np.ndarray, force: np.ndarray) -> np.ndarray:
    """Half a step's change of momentum, cut short on a cliff (Roberts & Tweedie, 1996)."""
    return np.clip(finite(step / 2 * force, 0.0), -_HARDEST_KICK, _HARDEST_KICK)


def _where(is_accepted: np.ndarray, new: np.ndarray, old: np.ndarray) -> np.ndarray:
    return np.where(is_accepted[(..., *[None] * (new.ndim - is_accepted.ndim))], new, old)


def _keep(owner: object, is_accepted: np.ndarray, **proposed: np.ndarray) -> None:
    for name, new in proposed.items():
        setattr(owner, name, _where(is_accepted, new, getattr(owner, name)))
