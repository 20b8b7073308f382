"""What a set of category pairs has to satisfy."""

from dataclasses import dataclass

import numpy as np

from bayescat.errors import InputError


@dataclass(frozen=True)
class Criteria:
    """Bounds on separation and matching: those asked for, or the tightest that a set meets."""

    min_separation: float
    max_other_separation: float
    tolerance: float

    @classmethod
    def met_by(cls, within: np.ndarray, between: np.ndarray, own: np.ndarray) -> Criteria:
        """From `within` (pair, category, level), `between` (pair, level) and each pair's level."""
        separation = between / within.mean(axis=1)
        is_own = own[:, None] == np.arange(between.shape[1])
        matched = separation[is_own], within[np.arange(len(own)), :, own]
        return cls(
            min_separation=separation[is_own].min(),
            max_other_separation=separation[~is_own].max(initial=0),
            tolerance=max(values.max() / values.min() - 1 for values in matched),
        )

    def shortfall(self, found: Criteria) -> float:
        """The largest proportion by which `found` misses a bound; 0 or less where it meets all."""
        return -1 + np.max(
            [
                self.min_separation / found.min_separation,
                found.max_other_separation / self.max_other_separation,
                (1 + found.tolerance) / (1 + self.tolerance),
            ]
        )

    def check(self) -> None:
        if not (1 < self.min_separation < np.inf and self.max_other_separation >= 1):
            raise InputError(
                f"min_separation is {self.min_separation} and max_other_separation is "
                f"{self.max_other_separation}. Two random sets of images have a separation of 1, "
                "so the first must be above 1 and the second at least 1."
            )
        if not 0 < self.tolerance < 1:
            raise InputError(
                f"tolerance is {self.tolerance}. It is a proportion between 0 and 1: 0.05 is 5%."
            )

    def __str__(self) -> str:
        others = f" and at most {self.max_other_separation:.3f} at the others"
        return (
            f"separation of at least {self.min_separation:.3f} at a pair's own level"
            f"{others if self.max_other_separation else ''}, matched within {self.tolerance:.1%}"
        )
