"""Chooses between centred and non-centred coordinates, for every subject and effect.

Suppose that a subject's likelihood were Normal in their effects. Given the population, their
posterior would then be Normal too, and sampling standardized distances from its mean removes both
funnels and the trade-offs between parameters: with no precision in the likelihood the coordinates
are non-centred, and with much they are centred. The posterior is exactly the same whichever Normal
is supposed; only the speed differs.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pytensor.tensor as pt

from bayescat.engine import Program, Tensor
from bayescat.hierarchy import Draws, Hierarchy
from bayescat.sampling.whitening import Unwhiten


@dataclass(frozen=True)
class Centring:
    """The log-likelihood's slope is ``pull - precision @ effects - coupling @ coefficients``."""

    precision: np.ndarray  # (subject, effect, effect)
    pull: np.ndarray  # (subject, effect)
    coupling: np.ndarray  # (subject * effect, coefficient)

    @classmethod
    def none(cls, hierarchy: Hierarchy) -> Centring:
        n_subjects, n_effects = shape = hierarchy.spread_of.shape
        coupling = np.zeros((n_subjects * n_effects, len(hierarchy.coefficients)))
        return cls(np.zeros((*shape, n_effects)), np.zeros(shape), coupling)

    @classmethod
    def from_pilot(cls, hierarchy: Hierarchy, program: Program, pilot: Draws) -> Centring:
        """Regress each subject's slopes on their position, over a few rough draws."""
        slopes, loading = subject_slopes(hierarchy, program, pilot), hierarchy.loading
        position = pilot.subject_effect + np.einsum("sek,dk->dse", loading, pilot.coefficient)
        centre, scale = position.mean(axis=0), pilot.spread.mean(axis=0)[hierarchy.spread_of]
        # In units of the spreads, in which the prior's precision is 1.
        offset = ((position - centre) / scale).swapaxes(0, 1)
        fitted = -np.linalg.pinv(offset, rtol=1e-4) @ (slopes * scale).swapaxes(0, 1)
        values, vectors = np.linalg.eigh((fitted + fitted.mT) / 2)
        vectors /= scale[:, :, None]
        precision = vectors * np.maximum(values, 0)[:, None, :] @ vectors.mT
        pull = np.matvec(precision, centre) + slopes.mean(axis=0)
        return cls(precision, pull, np.vstack(precision @ loading))

    def frame(
        self, coefficient: np.ndarray, spread: np.ndarray, prior: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The `root` and `offset` that undo `standard_effects`: ``z = effects @ root - offset``."""
        root = np.linalg.cholesky(prior + spread[:, :, None] * self.precision * spread[:, None, :])
        pull = spread * (self.pull - (self.coupling @ coefficient).reshape(spread.shape))
        return root, np.linalg.solve(root, pull[..., None])[..., 0]

    @property
    def data(self) -> dict[str, np.ndarray]:
        return {f"centring_{name}": array for name, array in vars(self).items()}


def subject_slopes(hierarchy: Hierarchy, program: Program, draws: Draws) -> np.ndarray:
    """The log-likelihood's slope in each subject effect, as (draw, subject, effect)."""
    by_effect = hierarchy.matrix[:, len(hierarchy.coefficients) :].T
    every = (program.with_gradient(hierarchy.values(draws, k))[1] for k in range(len(draws)))
    return np.reshape([by_effect @ slopes for slopes in every], draws.subject_effect.shape)


def standard_effects(
    data: Mapping[str, Tensor], coefficient: Tensor, spread: Tensor, root: Tensor | None, z: Tensor
) -> tuple[Tensor, Tensor]:
    """The effects in units of their spreads, and the log-density of the coordinates `z`.

    The effects' correlation matrix is ``root @ root.T``.
    """
    prior = np.eye(z.type.shape[1])
    if root is not None:
        inverse = pt.linalg.solve_triangular(root, prior, lower=True)
        prior = inverse.T @ inverse
    precision = prior + spread[:, :, None] * data["centring_precision"] * spread[:, None, :]
    group_part = (data["centring_coupling"] @ coefficient).reshape([-1, z.type.shape[1]])
    pull = spread * (data["centring_pull"] - group_part)
    effects, log_jacobian, _ = Unwhiten()(precision, pull, z)
    if root is None:
        return effects, log_jacobian.sum() - (effects**2).sum() / 2
    log_density = -((effects @ inverse.T) ** 2).sum() / 2 - z.shape[0] * pt.log(pt.diag(root)).sum()
    return effects, log_jacobian.sum() + log_density
