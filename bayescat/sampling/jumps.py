"""A step for posteriors that NUTS crosses slowly: subjects with several modes, and what they move.

Two accounts can fit one subject, such as fast learning from small rewards and slow learning from
large ones. Given the population, subjects are independent, so one pass of the kernel scores a new
candidate for each of them. A jump gives every subject a pool of candidates, the current one among
them; moves the population by slice sampling, with the choice from each pool summed out; and then
makes that choice. Each part leaves the posterior exactly as it is.
"""

from concurrent.futures import Executor
from functools import partial

import numpy as np

from bayescat.engine import Program
from bayescat.hierarchy import Draws, Hierarchy
from bayescat.sampling.centring import Centring
from bayescat.sampling.density import Density
from bayescat.sampling.proposals import SubjectLikelihoods, learn_proposal
from bayescat.sampling.slices import principal_axes, walk

_CANDIDATES, _PASSES = 32, 2
_MOST_EFFECTS = 8  # with more, too few candidates are any good


def jumps_suit(hierarchy: Hierarchy) -> bool:
    """Whether subjects have few effects, which can cancel any change of the coefficients."""
    every_change = np.eye(len(hierarchy.coefficients))
    return 0 < len(hierarchy.effects) <= _MOST_EFFECTS and _is_cancelled(hierarchy, every_change)


def jumps_suffice(hierarchy: Hierarchy, draws: Draws) -> bool:
    """Whether jumps mix well alone. Few candidates suit a spread that may be near 0."""
    is_clear_of_zero = draws.spread.mean(axis=0) > 3 * draws.spread.std(axis=0)
    return jumps_suit(hierarchy) and bool(is_clear_of_zero.all())


def _is_cancelled(hierarchy: Hierarchy, changes: np.ndarray) -> bool:
    cancelling = -hierarchy.loading.reshape(-1, len(changes)) @ changes
    moved = hierarchy.matrix @ np.concatenate([changes, cancelling])
    return np.allclose(moved, 0, atol=1e-10)


class Jumps:
    """Learned from the `draws` of an earlier run, whose coordinates were `points`.

    `prior` is the `density` of a study without trials, in non-centred coordinates. A subject's
    position is their effects plus the group's part of them.
    """

    def __init__(
        self,
        hierarchy: Hierarchy,
        program: Program,
        centring: Centring,
        densities: tuple[Density, Density],
        earlier: tuple[Draws, np.ndarray],
        spare: Executor | None,  # threads that share the scoring of candidates
    ) -> None:
        (self.density, self._prior), (draws, points) = densities, earlier
        self._hierarchy, self._centring = hierarchy, centring
        self._z, self._loading = self.density.z, hierarchy.loading
        self._log_likelihoods = SubjectLikelihoods(hierarchy, program, spare)
        self.points = np.array(list(map(self._placed, points, draws.subject_effect, strict=True)))
        self._axes = principal_axes(points, self._free_to_move(points[0]))
        self._proposal = learn_proposal(self._log_likelihoods, draws)

    def __call__(self, point: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        values, places = self.density.expand(point), self.density.places
        effects = values[places["subject_effect"]].reshape(self._hierarchy.spread_of.shape)
        current = effects + self._loading @ values[places["coefficient"]]
        pools = np.append(current[:, None], self._proposal.draw(_CANDIDATES, rng), axis=1)
        weights = self._log_likelihoods(pools, values[places["coefficient"]])
        weights -= self._proposal.log_density(pools)
        pools = np.ascontiguousarray(pools.transpose(2, 0, 1))  # (effect, subject, candidate)

        point = point.copy()
        point[self._z] = 0
        height = partial(self._summed_over_pools, pools=pools, weights=weights)
        point, shares = walk(height, point, [*self._axes] * _PASSES, rng)
        chosen = (shares + rng.gumbel(size=shares.shape)).argmax(axis=1)
        positions = pools[:, np.arange(len(chosen)), chosen].T
        return self._placed(point, positions - self._loading @ self._population(point)[0])

    def _summed_over_pools(
        self, point: np.ndarray, pools: np.ndarray, weights: np.ndarray
    ) -> tuple[float, np.ndarray]:
        """The population's log-density, and each candidate's log-share, both up to constants."""
        coefficient, spread, root = self._population(point)
        standard = (pools - (self._loading @ coefficient).T[..., None]) / spread.T[..., None]
        if self._hierarchy.is_correlated:
            standard = np.tensordot(np.linalg.inv(root), standard, 1)
        shares = weights - np.einsum("esk,esk->sk", standard, standard) / 2
        peak = shares.max(axis=1, keepdims=True)
        total = peak.sum() + np.log(np.exp(shares - peak).sum(axis=1)).sum()
        total -= np.log(spread * np.diag(root)).sum()
        return total + self._prior.at(point)[0], shares

    def _population(self, point: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The coefficients, each subject's spreads, and the root of the correlations."""
        values, places = self._prior.expand(point), self.density.places
        root = np.eye(len(self._hierarchy.effects))
        if self._hierarchy.is_correlated:
            root = values[places["correlation_root"]].reshape(root.shape)
        return (
            values[places["coefficient"]],
            values[places["spread"]][self._hierarchy.spread_of],
            root,
        )

    def _placed(self, point: np.ndarray, effects: np.ndarray) -> np.ndarray:
        """The point with the same population, and with these subject effects."""
        coefficient, spread, root = self._population(point)
        frame, offset = self._centring.frame(coefficient, spread, np.linalg.inv(root @ root.T))
        point = point.copy()
        point[self._z] = (np.vecmat(effects / spread, frame) - offset).ravel()
        return point

    def _free_to_move(self, point: np.ndarray) -> list[int]:
        """The population's coordinates that change no score while the positions stay."""
        free = []
        for k in range(self._z.start):
            moved = point + (np.arange(len(point)) == k)
            change = self._population(moved)[0] - self._population(point)[0]
            if _is_cancelled(self._hierarchy, change):
                free.append(k)
        return free
