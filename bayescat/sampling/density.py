"""The posterior, in the coordinates that the sampler moves in. Arrays lead with the chain.

A *point* is the population: its coefficients, its spreads, and the free entries of the root of its
correlations. A spread has a sign, so that it can pass through 0 without a funnel. A subject's
*position* is their effects plus the group's part of them, or ``mean + sd * standard``.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from bayescat.engine import Program
from bayescat.hierarchy import Draws, Hierarchy
from bayescat.hierarchy.layout import CORRELATION_SHAPE
from bayescat.hierarchy.likelihood import BySubject
from bayescat.modelling.priors import JointPrior


@dataclass
class Population:
    """What follows from a point. `mean`, `sd` and `pull` are (chain, subject, effect)."""

    point: np.ndarray
    mean: np.ndarray
    sd: np.ndarray
    root: np.ndarray  # of the correlations
    inverse: np.ndarray  # of the correlations
    pull: np.ndarray  # the slope of a subject's approximate log-likelihood at the mean
    frame: np.ndarray  # frame.T @ frame is the approximate posterior covariance of `standard`


class Density:
    """The likelihood and priors of a study, with a Normal approximation to each subject's part.

    The approximate log-likelihood at x is ``x @ (pull - coupling @ shared - precision @ x / 2)``,
    where `shared` are the coefficients that no subject effect can cancel. It shapes the moves and
    never their target, so a poor one costs only time.
    """

    def __init__(self, hierarchy: Hierarchy, program: Program, threads: int = 1) -> None:
        self.hierarchy, self.shape = hierarchy, hierarchy.spread_of.shape
        (n_subjects, self.size), n = self.shape, len(hierarchy.coefficients)
        self.coefficients, self.spreads = slice(n), slice(n, n + len(hierarchy.spreads))
        self.prior = JointPrior([*hierarchy.coefficient_priors, *hierarchy.spread_priors])
        self.pairs = np.tril_indices(self.size * hierarchy.is_correlated, -1)
        # Where groups have spreads of their own, one's sign would reverse only its correlations.
        keeps_signs = hierarchy.is_correlated and np.ptp(hierarchy.spread_of, axis=0).any()
        self._may_flip = (np.arange(self.spreads.stop) >= n) & (not keeps_signs)
        self.loading = hierarchy.loading.reshape(n_subjects * self.size, n)
        self.membership = np.eye(len(hierarchy.spreads))[hierarchy.spread_of.ravel()]

        left_over = hierarchy.matrix @ np.vstack([np.eye(n), -self.loading])
        self.is_shared = (abs(left_over) > 1e-9).any(axis=0)
        self.shared = np.flatnonzero(self.is_shared)
        design = sparse.hstack(
            [hierarchy.effect_design, sparse.csr_array(left_over[:, self.shared])]
        )
        self.likelihood = BySubject(hierarchy, program, design, threads)
        self.precision = np.tile(np.eye(self.size), (n_subjects, 1, 1))
        self.pull = np.zeros(self.shape)
        self.coupling = np.zeros((n_subjects * self.size, len(self.shared)))

    def by_subject(self, rows: np.ndarray) -> np.ndarray:
        return rows.reshape(len(rows), *self.shape)

    def own(self, point: np.ndarray, positions: np.ndarray) -> np.ndarray:
        """All that each subject's likelihood depends on: their position, and what is shared."""
        shared = point[:, None, self.shared].repeat(self.shape[0], axis=1)
        return np.concatenate([positions, shared], axis=-1)

    def evaluate(self, point: np.ndarray, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each subject's log-likelihood, and its slopes in what is their `own`."""
        score, slope = self.likelihood.with_gradient(self.own(point, positions))
        return finite(score, -np.inf), finite(slope, 0.0)

    def normals(self, point: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean and the sd of each subject's position."""
        mean = self.by_subject(point[:, self.coefficients] @ self.loading.T)
        return mean, point[:, self.spreads][:, self.hierarchy.spread_of]

    def population(self, point: np.ndarray) -> Population:
        mean, sd = self.normals(point)
        root = inverse = np.tile(np.eye(self.size), (len(point), 1, 1))
        if self.hierarchy.is_correlated:
            root[:, *self.pairs] = point[:, self.spreads.stop :]
            root /= np.linalg.norm(root, axis=-1, keepdims=True)
            inverse = np.linalg.inv(root @ root.mT)
        pull = self.pull - self.by_subject(point[:, self.shared] @ self.coupling.T)
        scaled = sd[..., None] * self.precision * sd[..., None, :]
        frame = _inverse_of_lower(np.linalg.cholesky(inverse[:, None] + scaled))
        return Population(
            point, mean, sd, root, inverse, pull - np.matvec(self.precision, mean), frame
        )

    def signs(self, point: np.ndarray) -> np.ndarray:
        """What turns the coefficients and spreads of a point into those that the priors know."""
        return np.where(self._may_flip & (point[:, : self.spreads.stop] < 0), -1.0, 1.0)

    def log_prior(self, point: np.ndarray) -> np.ndarray:
        """Of each coefficient and spread."""
        return self.prior.log_density(self.signs(point) * point[:, : self.spreads.stop])

    def whiten(self, at: Population, standard: np.ndarray) -> np.ndarray:
        """Each subject's standardized distance from their approximate posterior, given `at`."""
        balance = at.sd * (np.matvec(self.precision, at.sd * standard) - at.pull)
        return np.matvec(at.frame, standard @ at.inverse + balance)

    def unwhiten(self, at: Population, z: np.ndarray) -> np.ndarray:
        return np.vecmat(np.matvec(at.frame, at.sd * at.pull) + z, at.frame)

    def whitened(
        self,
        at: Population,
        z: np.ndarray,
        standard: np.ndarray,
        score: np.ndarray,
        slope: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray]:
        """The log-density of a point and `z`, and its gradient in the point at fixed `z`."""
        frame, sd, eye = at.frame, at.sd, np.eye(self.size)
        slope, by_shared = slope[..., : self.size], slope[..., self.size :].sum(axis=1)
        signs, restoring = self.signs(at.point), standard @ at.inverse
        prior, force = self.prior.with_slopes(signs * at.point[:, : self.spreads.stop])
        force *= signs
        height = score.sum(axis=1) + prior.sum(axis=1)
        height += (np.log(np.linalg.diagonal(frame)) - standard * restoring / 2).sum(axis=(1, 2))

        # Back through standard = frame.T @ (frame @ (sd * pull) + z), and the Cholesky factor.
        offset, by_offset = np.matvec(frame, sd * at.pull), np.matvec(frame, sd * slope - restoring)
        by_pull = np.vecmat(by_offset, frame)
        inner = (offset + z)[..., None] * by_offset[..., None, :] + eye
        inner += by_offset[..., None] * offset[..., None, :]
        by_matrix = frame.mT @ (inner * (eye / 2 - np.tri(self.size))) @ frame
        by_matrix = by_matrix + by_matrix.mT
        by_mean = slope - np.matvec(self.precision, sd * by_pull)
        by_sd = slope * standard + by_pull * at.pull + np.matvec(by_matrix * self.precision, sd)
        rows = len(sd), len(self.loading)
        force[:, self.coefficients] += by_mean.reshape(rows) @ self.loading
        force[:, self.shared] += by_shared - (sd * by_pull).reshape(rows) @ self.coupling
        force[:, self.spreads] += by_sd.reshape(rows) @ self.membership
        if not self.hierarchy.is_correlated:
            return height, force

        # The LKJ prior, its Jacobian and the subjects' determinants are powers of the diagonal.
        power, diagonal = (
            self.size + 2 * CORRELATION_SHAPE - 1 - self.shape[0],
            np.linalg.diagonal(at.root),
        )
        by_inverse = by_matrix.sum(axis=1) - standard.mT @ standard
        by_root = -at.inverse @ by_inverse @ at.inverse @ at.root
        by_rows = (by_root - at.root * (np.vecdot(by_root, at.root) + power)[..., None]) * diagonal[
            ..., None
        ]
        return height + power * np.log(diagonal).sum(axis=1), np.hstack(
            [force, by_rows[:, *self.pairs]]
        )

    def draws(self, at: Population, standard: np.ndarray) -> Draws:
        spread, correlation = at.point[:, self.spreads], None
        if self.hierarchy.is_correlated:
            signed = np.sign(at.sd[:, 0, :, None]) * at.root
            correlation = signed @ signed.mT
        return Draws(at.point[:, self.coefficients], abs(spread), at.sd * standard, correlation)


def finite(values: np.ndarray, otherwise: float) -> np.ndarray:
    return np.where(np.isfinite(values), values, otherwise)


def _inverse_of_lower(lower: np.ndarray) -> np.ndarray:
    """Row by row, which for many small matrices is several times as fast as LAPACK."""
    inverse = np.zeros_like(lower)
    for k in range(lower.shape[-1]):
        inverse[..., k, :k] = -np.vecmat(lower[..., k, :k], inverse[..., :k, :k])
        inverse[..., k, k] = 1
        inverse[..., k, :] /= lower[..., k, k, None]
    return inverse
