"""Where to look for a subject's effects, when integrating them out.

Over a subject's posterior draws, the slope of their log-likelihood is nearly a linear function of
their effects and the group's coefficients. With any population, that line gives a Normal guess at
the subject's posterior. The guess sets only the Monte Carlo error, never the integral's value.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln

from bayescat.hierarchy import Draws

_DEGREES_OF_FREEDOM = 10


@dataclass(frozen=True)
class Proposal:
    """``slope = pull + loading @ coefficient - precision @ effects``, for each subject."""

    pull: np.ndarray  # (subject, effect)
    loading: np.ndarray  # (subject, effect, coefficient)
    precision: np.ndarray  # (subject, effect, effect)

    @classmethod
    def fit(cls, draws: Draws, slopes: np.ndarray) -> Proposal:
        """From draws, and the slope in each as (draw, subject, effect)."""
        effects, slopes = draws.subject_effect.swapaxes(0, 1), slopes.swapaxes(0, 1)
        n_subjects, _, n_effects = effects.shape
        coefficients = np.broadcast_to(draws.coefficient, (n_subjects, *draws.coefficient.shape))
        x = np.concatenate([effects, coefficients], axis=-1)
        line = (np.linalg.pinv(x - x.mean(axis=1, keepdims=True), rtol=1e-10) @ slopes).mT
        curvature, loading = line[..., :n_effects], line[..., n_effects:]
        sizes, axes = np.linalg.eigh(-(curvature + curvature.mT) / 2)
        precision = axes * np.maximum(sizes, 0)[:, None] @ axes.mT
        pull = (
            slopes.mean(axis=1)
            + np.matvec(precision, effects.mean(axis=1))
            - loading @ draws.coefficient.mean(axis=0)
        )
        return cls(pull, loading, precision)

    def sample(
        self,
        coefficient: np.ndarray,
        root: np.ndarray,
        size: int,
        wide_share: float,
        rng: np.random.Generator,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Effects as (subject, sample, effect), and their log density ratios, population to ours.

        In the population, each subject's effects are ``root[subject] @ z`` for standard Normal z.
        `wide_share` of the samples come from there, which bounds the ratios however bad the guess.
        """
        n_subjects, n_effects = self.pull.shape
        precision = np.eye(n_effects) + root.mT @ self.precision @ root
        pull = np.matvec(root.mT, self.pull + self.loading @ coefficient)
        centre = np.linalg.solve(precision, pull[..., None]).mT
        whiten = np.linalg.cholesky(precision)

        df, n_wide = _DEGREES_OF_FREEDOM, int(np.ceil(wide_share * size))
        z = rng.standard_normal((n_subjects, size, n_effects))
        stretch = np.sqrt(df / rng.chisquare(df, (n_subjects, size - n_wide, 1)))
        z[:, n_wide:] = centre + stretch * z[:, n_wide:] @ np.linalg.inv(whiten)

        log_population = -((z**2).sum(axis=-1) + n_effects * np.log(2 * np.pi)) / 2
        log_student = (
            gammaln((df + n_effects) / 2)
            - gammaln(df / 2)
            - n_effects / 2 * np.log(df * np.pi)
            + np.log(np.linalg.diagonal(whiten)).sum(axis=-1, keepdims=True)
            - (df + n_effects) / 2 * np.log1p((((z - centre) @ whiten) ** 2).sum(axis=-1) / df)
        )
        wide = n_wide / size
        log_ratio = -np.logaddexp(np.log(wide), np.log1p(-wide) + log_student - log_population)
        return z @ root.mT, log_ratio
