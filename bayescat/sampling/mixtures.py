"""A mixture of Normals for each subject, from which jumps are proposed."""

import numpy as np
from scipy.special import softmax

_COMPONENTS, _ITERATIONS = 4, 10


class Mixtures:
    """Arrays lead with (subject, component)."""

    def __init__(self, weight: np.ndarray, centres: np.ndarray, covariances: np.ndarray) -> None:
        self.weight, self.centres = weight / weight.sum(axis=1, keepdims=True), centres
        self.root = np.linalg.cholesky(covariances)
        self.inverse = np.linalg.inv(self.root)

    @classmethod
    def covering(
        cls, points: np.ndarray, peaks: np.ndarray, mean: np.ndarray, sd: np.ndarray
    ) -> Mixtures:
        """Fitted to points by expectation-maximization, with more components for the unseen.

        `points` and `peaks` are (subject, point, effect); `mean` and `sd` are the population's.
        """
        middle, whole = points.mean(axis=1, keepdims=True), covariance(points)[:, None]
        along = np.matvec(points, np.linalg.eigh(whole[:, 0])[1][..., -1])
        slices = along.argsort().argsort() * _COMPONENTS // along.shape[1]
        share = 1.0 * (slices[:, None] == np.arange(_COMPONENTS)[:, None])
        for _ in range(_ITERATIONS):
            count = share.sum(axis=-1, keepdims=True) + 2  # two more, shaped like the whole cloud
            centres = (share @ points + 2 * middle) / count
            offsets = points[:, None] - centres[:, :, None]
            shapes = ((offsets * share[..., None]).mT @ offsets + 2 * whole) / count[..., None]
            share = softmax(cls(count[..., 0], centres, shapes)._by_component(points), axis=1)
        # A mode that was seldom seen is proposed more often than it was seen.
        weight = 0.75 * softmax(np.log(count[..., 0]) / 2, axis=1)
        others = np.tile([0.1, 0.1] + [0.05] * peaks.shape[1], (len(points), 1))
        wide = [2.5 * whole, (sd[:, None, :, None] ** 2) * np.eye(sd.shape[-1])]
        at_peaks = shapes.mean(axis=1, keepdims=True).repeat(peaks.shape[1], axis=1)
        return cls(
            np.hstack([weight, others]),
            np.hstack([centres, middle, mean[:, None], peaks]),
            np.hstack([1.2 * shapes, *wide, at_peaks]),
        )

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """As (count, subject, effect)."""
        luck = rng.random((count, len(self.weight), 1))
        chosen = np.arange(len(self.weight)), (luck > self.weight.cumsum(axis=1)[:, :-1]).sum(-1)
        centres = self.centres[chosen]
        return centres + np.matvec(self.root[chosen], rng.standard_normal(centres.shape))

    def log_density(self, positions: np.ndarray) -> np.ndarray:
        """As (count, subject), up to a constant."""
        heights = self._by_component(positions.swapaxes(0, 1))
        peak = heights.max(axis=1)
        return (peak + np.log(np.exp(heights - peak[:, None]).sum(axis=1))).T

    def _by_component(self, points: np.ndarray) -> np.ndarray:
        z = (points[:, None] - self.centres[:, :, None]) @ self.inverse.mT
        peak = np.log(self.weight) + np.log(np.linalg.diagonal(self.inverse)).sum(axis=-1)
        return peak[..., None] - np.einsum("...e,...e", z, z) / 2


def covariance(points: np.ndarray) -> np.ndarray:
    """Over the last axis but one, and never quite singular."""
    offsets = points - points.mean(axis=-2, keepdims=True)
    scatter = offsets.mT @ offsets / points.shape[-2]
    return scatter + 1e-9 * (1 + scatter) * np.eye(points.shape[-1])
