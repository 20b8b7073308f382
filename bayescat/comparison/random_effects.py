"""How common each model is in a population (Stephan et al., 2009; Rigoux et al., 2014)."""

from dataclasses import dataclass

import numpy as np
from scipy import integrate, special, stats

from bayescat.comparison.psis import log_mean_exp

_TOLERANCE = 1e-10


@dataclass(frozen=True)
class Frequencies:
    """The variational posterior under a uniform prior on the models' frequencies."""

    alpha: np.ndarray  # (model,), of a Dirichlet distribution
    attribution: np.ndarray  # (subject, model): the probability that the subject used the model
    free_energy: float  # a lower bound on the log evidence for these frequencies being unknown
    null_evidence: float  # the log evidence for all frequencies being equal

    @classmethod
    def fit(cls, log_evidence: np.ndarray) -> Frequencies:
        """From each subject's log evidence for each model, as (subject, model)."""
        n_models = log_evidence.shape[1]
        alpha, change = np.ones(n_models), np.inf
        while change > _TOLERANCE * alpha.sum():
            attribution = special.softmax(log_evidence + special.digamma(alpha), axis=1)
            previous, alpha = alpha, 1 + attribution.sum(axis=0)
            change = np.abs(alpha - previous).max()
        free_energy = (
            (attribution * log_evidence + special.entr(attribution)).sum()
            + special.gammaln(alpha).sum()
            - special.gammaln(alpha.sum())
            + special.gammaln(n_models)
        )
        return cls(alpha, attribution, free_energy, log_mean_exp(log_evidence).sum())

    @property
    def omnibus_risk(self) -> float:
        """The probability that all models are equally common."""
        return float(special.expit(self.null_evidence - self.free_energy))

    @property
    def exceedance(self) -> np.ndarray:
        """The probability that each model is the most common."""

        # Dirichlet shares are in the same order as independent Gamma variables.
        def is_largest_at(x: float) -> np.ndarray:
            below = special.gammainc(self.alpha, x)
            others_below = np.where(np.eye(len(below)), 1, below).prod(axis=1)
            return stats.gamma.pdf(x, self.alpha) * others_below

        largest = stats.gamma(self.alpha.max())
        return integrate.quad_vec(is_largest_at, largest.ppf(1e-14), largest.isf(1e-14))[0]

    def table(self) -> dict[str, np.ndarray | float]:
        """For each model, its expected frequency, 95% interval and exceedance probabilities."""
        alpha, risk, exceedance = self.alpha, self.omnibus_risk, self.exceedance
        is_only_model = len(alpha) == 1
        lower, upper = (
            (1, 1) if is_only_model else stats.beta.interval(0.95, alpha, alpha.sum() - alpha)
        )
        return {
            "frequency": alpha / alpha.sum(),
            "lower": lower,
            "upper": upper,
            "exceedance": exceedance,
            "protected_exceedance": (1 - risk) * exceedance + risk / len(alpha),
            "omnibus_risk": np.nan if is_only_model else risk,
        }
