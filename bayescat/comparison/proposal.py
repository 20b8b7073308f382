"""Where to look for a subject's effects, when integrating them out.

Over a subject's posterior draws, the slope of their log-likelihood is nearly a linear function of
their effects and the group's coefficients. With any population, that line gives a Normal guess at
the subject's posterior. The guess sets only the Monte Carlo error, never the integral's value.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln

_DEGREES_OF_FREEDOM = 10


@dataclass(frozen=True)
class SlopeLine:
    """``slope = pull + loading @ coefficient - precision @ effects``, for one subject."""

    pull: np.ndarray  # (effect,)
    loading: np.ndarray  # (effect, coefficient)
    precision: np.ndarray  # (effect, effect)

    @classmethod
    def fit(cls, coefficient: np.ndarray, effects: np.ndarray, slopes: np.ndarray) -> SlopeLine:
        """By least squares, from arrays whose first axis is of draws."""
        x, n_effects = np.hstack([effects, coefficient]), effects.shape[1]
        line = (np.linalg.pinv(x - x.mean(axis=0), rtol=1e-10) @ slopes).T
        curvature, loading = line[:, :n_effects], line[:, n_effects:]
        sizes, axes = np.linalg.eigh(-(curvature + curvature.T) / 2)
        precision = axes * np.maximum(sizes, 0) @ axes.T
        at_centre = precision @ effects.mean(axis=0) - loading @ coefficient.mean(axis=0)
        return cls(slopes.mean(axis=0) + at_centre, loading, precision)


class Proposal:
    """For each draw of the population, a Student t around the guess, mixed with the population.

    Points are (draw, sample, effect), in coordinates z that are standard Normal in the population:
    a subject's effects are ``root[draw] @ z``. The population's `wide_share` of the mixture bounds
    the importance weights, however bad the guess.
    """

    def __init__(
        self, line: SlopeLine, coefficient: np.ndarray, root: np.ndarray, wide_share: float
    ) -> None:
        precision = np.eye(len(line.pull)) + root.mT @ line.precision @ root
        pull = np.matvec(root.mT, line.pull + coefficient @ line.loading.T)
        self._centre = np.linalg.solve(precision, pull[..., None]).mT
        self._whiten, self._wide_share = np.linalg.cholesky(precision), wide_share

    def draw(self, size: int, rng: np.random.Generator) -> np.ndarray:
        """`size` independent points for each draw."""
        shape, df = (len(self._centre), size, 1), _DEGREES_OF_FREEDOM
        z = rng.standard_normal((*shape[:2], self._centre.shape[-1]))
        stretch = np.sqrt(df / rng.chisquare(df, shape))
        guided = self._centre + stretch * z @ np.linalg.inv(self._whiten)
        return np.where(rng.random(shape) < self._wide_share, z, guided)

    def log_ratio(self, z: np.ndarray) -> np.ndarray:
        """The log of the population's density over the proposal's, as (draw, sample)."""
        n_effects, df, wide = z.shape[-1], _DEGREES_OF_FREEDOM, self._wide_share
        distance = (((z - self._centre) @ self._whiten) ** 2).sum(axis=-1)
        log_population = -((z**2).sum(axis=-1) + n_effects * np.log(2 * np.pi)) / 2
        log_student = (
            gammaln((df + n_effects) / 2)
            - gammaln(df / 2)
            - n_effects / 2 * np.log(df * np.pi)
            + np.log(np.linalg.diagonal(self._whiten)).sum(axis=-1, keepdims=True)
            - (df + n_effects) / 2 * np.log1p(distance / df)
        )
        return -np.logaddexp(np.log(wide), np.log1p(-wide) + log_student - log_population)
