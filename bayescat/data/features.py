"""Stimulus features, and the scaling that keeps the delta rule stable."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from bayescat.data.labels import listed, quoted
from bayescat.errors import InputError

ROUNDING = 1e-12
MAX_OVER_MEDIAN = 10
MAX_SQUARED_LENGTH = 2


@dataclass(frozen=True, eq=False, repr=False)
class Features:
    """The features of the distinct stimuli shown.

    Attributes
    ----------
    stimuli
        The id of each row.
    levels
        Raw values by level, each of shape (stimulus, feature).
    names
        The features' names by level.
    scale
        False takes the values as already prepared.
    scaling
        A (centre, divisor) for each level, to use in place of those of these stimuli.
    categories
        For each feature that was text, the labels that its values 0, 1, ... stand for.
    """

    stimuli: tuple[str, ...]
    levels: dict[str, np.ndarray]
    names: dict[str, tuple[str, ...]]
    scale: bool = True
    scaling: dict[str, tuple[np.ndarray, float]] | None = None
    categories: dict[str, tuple[str, ...]] = field(default_factory=dict)

    def __repr__(self) -> str:
        sizes = ", ".join(f"{level}: {len(names):,}" for level, names in self.names.items())
        return f"<Features of {len(self.stimuli):,} stimuli ({sizes})>"

    @property
    def all_names(self) -> tuple[str, ...]:
        """Every feature's name, level after level."""
        return tuple(name for level in self.levels for name in self.names[level])

    @cached_property
    def prepared(self) -> dict[str, np.ndarray]:
        """The `scaled` features, once they are known to keep the delta rule stable."""
        self._check_stable(self.scaled)
        return self.scaled

    @cached_property
    def scaled(self) -> dict[str, np.ndarray]:
        """Each of L levels, centred and scaled so that its longest squared length is 1/L."""
        for name, labels in self.categories.items():
            raise InputError(
                f"Feature {quoted(name)} is text ({listed(labels, 4)}), and this model needs "
                "numbers. Remove the column if it is not a feature, or give each of its labels "
                "a column of 0 and 1."
            )
        levels = dict(self.levels)
        if self.scale:
            for level, (centre, divisor) in self._scaling().items():
                levels[level] = (levels[level] - centre) / divisor
        return levels

    def scaled_like(self, other: Features) -> Features:
        """These stimuli under the centre and scale of `other`, such as a fit's features."""
        if self.names != other.names:
            raise InputError(
                f"The new features ({listed(self.all_names)}; levels {listed(self.names)}) are "
                f"not the fitted ones ({listed(other.all_names)}; levels {listed(other.names)}). "
                "Give the same levels, with the same columns in the same order."
            )
        return replace(self, scale=other.scale, scaling=other._scaling() if other.scale else None)

    def _scaling(self) -> dict[str, tuple[np.ndarray, float]]:
        return self.scaling or {level: self._measure(level) for level in self.levels}

    def _measure(self, level: str) -> tuple[np.ndarray, float]:
        values = self.levels[level]
        centre = values.mean(axis=0)
        longest = np.linalg.norm(values - centre, axis=1).max()
        if longest <= ROUNDING * np.linalg.norm(centre):
            raise InputError(
                f"Feature level {quoted(level)} does not vary: every stimulus has the values of "
                f"{quoted(self.stimuli[0])}. Check its table, or leave the level out."
            )
        self._check_outlier(level, values - centre)
        return centre, float(longest * np.sqrt(len(self.levels)))

    def _check_outlier(self, level: str, centred: np.ndarray) -> None:
        # Among a dozen stimuli a stray value drags the mean far enough to hide behind it, so the
        # lengths are also taken from the median stimulus, where a tenfold spread is ordinary.
        from_median = centred - np.median(centred, axis=0)
        for offsets, most in (centred, MAX_OVER_MEDIAN), (from_median, MAX_OVER_MEDIAN**2):
            lengths = np.linalg.norm(offsets, axis=1)
            row, typical = lengths.argmax(), np.median(lengths)
            if lengths[row] > most * typical and (typical > 0 or offsets is centred):
                column = np.abs(offsets[row]).argmax()
                raise InputError(
                    f"Stimulus {quoted(self.stimuli[row])} lies over {most} times as far out as "
                    f"the median stimulus in feature level {quoted(level)}: its "
                    f"{quoted(self.names[level][column])} is {self.levels[level][row, column]:g}. "
                    "Correct the value, or scale the features yourself and pass "
                    "scale_features=False."
                )

    def _check_stable(self, levels: dict[str, np.ndarray]) -> None:
        squared = np.sum([(values**2).sum(axis=1) for values in levels.values()], axis=0)
        if squared.max() > MAX_SQUARED_LENGTH * (1 + ROUNDING):
            fix = (
                "It lies far outside the stimuli that the scaling came from: check its values."
                if self.scale
                else "Scale the features down, or leave out scale_features=False."
            )
            raise InputError(
                f"The features of stimulus {quoted(self.stimuli[squared.argmax()])} have a squared "
                f"length of {squared.max():.3g}; above {MAX_SQUARED_LENGTH} learning can diverge. "
                f"{fix}"
            )
