"""A mixture of Normals for each subject, fitted to their earlier draws, to propose jumps from."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import softmax

_COMPONENTS, _ITERATIONS = 5, 25


@dataclass(frozen=True)
class Mixtures:
    """Arrays lead with (subject, component), and points are (subject, point, effect)."""

    weight: np.ndarray
    mean: np.ndarray
    root: np.ndarray  # of the covariance

    @classmethod
    def fitted_to(cls, points: np.ndarray, centre: np.ndarray, spread: np.ndarray) -> Mixtures:
        """By expectation-maximization, from equal slices along each subject's longest axis.

        `centre` and `spread`, as (subject, effect), are those of the subject's population.
        """
        n_points, size = points.shape[1:]
        overall = points.mean(axis=1, keepdims=True)
        offsets = points - overall
        covariance = offsets.mT @ offsets / n_points + 1e-8 * np.eye(size)
        along = np.matvec(offsets, np.linalg.eigh(covariance)[1][:, :, -1])
        slices = along.argsort().argsort() * _COMPONENTS // n_points
        share = 1.0 * (slices[:, None, :] == np.arange(_COMPONENTS)[:, None])
        for _ in range(_ITERATIONS):
            count = share.sum(axis=-1, keepdims=True) + 1  # one more, shaped like the whole cloud
            mean = (share @ points + overall) / count
            offsets = points[:, None] - mean[:, :, None]
            scatter = (offsets * share[..., None]).mT @ offsets + covariance[:, None]
            fitted = cls(count[..., 0], mean, np.linalg.cholesky(scatter / count[..., None]))
            share = softmax(fitted._by_component(points), axis=1)
        # A mode that the earlier run seldom saw is proposed more often. A wide component and the
        # population itself let a chain find and leave places that it never saw.
        weight = np.append(np.sqrt(fitted.weight), np.full((len(points), 2), n_points**0.5 / 5), 1)
        wide = np.stack([1.5 * np.linalg.cholesky(covariance), spread[..., None] * np.eye(size)], 1)
        return cls(
            weight / weight.sum(axis=1, keepdims=True),
            np.concatenate([fitted.mean, overall, centre[:, None]], axis=1),
            np.append(1.1 * fitted.root, wide, axis=1),
        )

    def draw(self, n_points: int, rng: np.random.Generator) -> np.ndarray:
        noise = rng.gumbel(size=(n_points, *self.weight.shape))
        chosen = np.arange(len(self.weight)), (np.log(self.weight) + noise).argmax(axis=-1)
        mean = self.mean[chosen]
        return (mean + np.matvec(self.root[chosen], rng.standard_normal(mean.shape))).swapaxes(0, 1)

    def log_density(self, points: np.ndarray) -> np.ndarray:
        """As (subject, point), up to a constant."""
        return np.logaddexp.reduce(self._by_component(points), axis=1)

    def _by_component(self, points: np.ndarray) -> np.ndarray:
        standard = (points[:, None] - self.mean[:, :, None]) @ self._inverse.mT
        height = self.weight * np.diagonal(self._inverse, axis1=-2, axis2=-1).prod(axis=-1)
        return np.log(height)[..., None] - (standard**2).sum(axis=-1) / 2

    @cached_property
    def _inverse(self) -> np.ndarray:
        return np.linalg.inv(self.root)
