"""When and where a Wiener process leaves an interval.

Everything is worked out on an interval of length 1: the time is then u = t / boundary^2, and the
drift m = drift * boundary. Each quantity has a series over mirror images of the start, for short
times, and one over sine modes, for long times (Navarro & Fuss, 2009). Both are evaluated, each at
a time within its own range, so that the one not used cannot overflow.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from math import pi

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import disconnected_grad
from scipy.optimize.elementwise import find_root

from bayescat.engine import Program, Sequences, StepData, Tensor
from bayescat.modelling.logarithms import LOG_SQRT_2_PI, log_or, scaled_tail
from bayescat.modelling.policies import IMPOSSIBLE

# Where the modes take over from the images, and how many are needed from there on.
_DENSITY_SWITCH, _DENSITY_MODES = 0.3, 5
_MASS_SWITCH, _MASS_MODES = 0.05, 13
_SLOWEST = 1e-7  # what depends only on the drift's size is flat below this, and 0 / 0 at 0
_LOG_TIMES = (-60.0, 3.0)  # every quantile of u that a double can name lies between these


@dataclass(frozen=True)
class Wiener:
    """A `Process` whose option 0 is the end at 0, and whose option 1 is the end at `boundary`."""

    drift: Tensor
    boundary: Tensor
    start: Tensor
    n_uniforms = 2

    def log_density(self, option: Tensor, time: Tensor) -> Tensor:
        m, w = self._towards(option)
        u = time / self.boundary**2
        is_early, early, late = _split(u, _DENSITY_SWITCH)

        # The images at w + 2k, for k from -3 to 2, relative to that at w.
        below, above = pt.exp(-2 * (1 - w) / early), pt.exp(-2 * (1 + w) / early)
        both = below * above
        images = w + (w - 2) * below + (w + 2) * above + (w - 6) * (below * both) ** 3
        images += ((w - 4) * below**2 + (w + 4) * above**2) * both
        modes = sum(term for _, term in _modes(late, self.start, option, _DENSITY_MODES))
        factor = pt.switch(is_early, images / (early * pt.sqrt(early)), modes)
        exponent = pt.switch(is_early, -(w**2) / (2 * u) - LOG_SQRT_2_PI, -(pi**2) * u / 2)
        return log_or(factor / self.boundary**2, IMPOSSIBLE) + exponent - m * w - m**2 * u / 2

    def log_survival(self, time: Tensor) -> Tensor:
        is_mirrored = self.drift < 0  # so that the drift is upwards
        m, w = self._towards(is_mirrored)
        is_early, early, late = _split(time / self.boundary**2, _MASS_SWITCH)

        def z(end: float, image: Tensor) -> Tensor:
            return (end - image - m * early) / pt.sqrt(early)

        peak = _log_size(z(1, w))
        inside = sum(
            sign * side * _weighted_cdf(m * (image - w) - peak, z(end, image))
            for sign, image in [(1, w), (-1, -w), (-1, 2 - w), (1, w - 2), (1, w + 2)]
            for side, end in [(1, 1), (-1, 0)]
        )
        modes = sum(
            2 * term * (pt.exp(-m) - (-1) ** k) / (m**2 + (k * pi) ** 2)
            for k, term in _modes(late, self.start, is_mirrored, _MASS_MODES)
        )
        exponent = pt.switch(is_early, peak, m * (1 - w) - (m**2 + pi**2) * late / 2)
        return exponent + log_or(pt.switch(is_early, inside, modes), IMPOSSIBLE)

    def log_in_time(self, limit: Tensor | None) -> Tensor:
        ends = [pt.constant(0), pt.constant(1)]
        if limit is None:
            return pt.stack([self._log_ever(end) for end in ends])
        return pt.stack([self._log_ever(end) + self._log_cdf(end, limit) for end in ends])

    def draw(self, uniforms: Tensor, limit: Tensor | None) -> tuple[Tensor, Tensor, list[Tensor]]:
        option, log_quantile = pt.log(uniforms[0]) < self._log_ever(1), pt.log1p(-uniforms[1])
        is_in_time = np.True_ if limit is None else log_quantile <= self._log_cdf(option, limit)
        return (
            option,
            pt.as_tensor(is_in_time),
            [*self._towards(option), log_quantile, self.boundary],
        )

    def times(self, *numbers: np.ndarray) -> np.ndarray:
        """By inverting the distribution function, so there is no time step."""
        *given, boundary = numbers
        found = find_root(_log_cdf_above, _LOG_TIMES, args=given, tolerances={"xatol": 1e-11})
        return np.exp(found.x) * boundary**2

    def _towards(self, option: Tensor) -> tuple[Tensor, Tensor]:
        """The drift m and the start w, mirrored so that this option's end is at 0."""
        m = self.drift * self.boundary
        return pt.switch(option, -m, m), pt.switch(option, 1 - self.start, self.start)

    def _arrival(self, option: Tensor) -> tuple[Tensor, Tensor]:
        """The size of m, and the chance of ever reaching this end if the drift is towards it."""
        m, w = self._towards(option)
        size = pt.maximum(abs(m), _SLOWEST)
        return size, pt.expm1(-2 * size * (1 - w)) / pt.expm1(-2 * size)

    def _log_ever(self, option: Tensor) -> Tensor:
        (m, w), (size, chance) = self._towards(option), self._arrival(option)
        return log_or(chance, IMPOSSIBLE) - (m + size) * w

    def _log_cdf(self, option: Tensor, time: Tensor) -> Tensor:
        """Of the time, given that the process ends at this option."""
        (_, w), (m, chance) = self._towards(option), self._arrival(option)
        is_early, early, late = _split(time / self.boundary**2, _MASS_SWITCH)
        peak = _log_size((m * early - w) / pt.sqrt(early))
        arrived = sum(
            sign * _weighted_cdf(m * w - way * image - peak, (way * early - image) / pt.sqrt(early))
            for sign, image in [(1, w), (-1, 2 - w), (1, 2 + w)]
            for way in (m, -m)
        )
        to_come = pt.exp(m * w - (m**2 + pi**2) * late / 2) * sum(
            2 * term / (m**2 + (k * pi) ** 2)
            for k, term in _modes(late, self.start, option, _MASS_MODES)
        )
        mass = pt.switch(is_early, arrived, chance - to_come)
        return pt.switch(is_early, peak, 0.0) + log_or(mass / chance, IMPOSSIBLE)


def _split(u: Tensor, switch: float) -> tuple[Tensor, Tensor, Tensor]:
    return u < switch, pt.switch(u < switch, u, switch), pt.switch(u < switch, switch, u)


def _modes(u: Tensor, start: Tensor, is_mirrored: Tensor, n: int) -> Iterator[tuple[int, Tensor]]:
    """Each k with k pi sin(k pi w) exp(-(k^2 - 1) pi^2 u / 2), where w is start or 1 - start."""
    q, sign = pt.exp(-(pi**2) * u / 2), pt.switch(is_mirrored, -1.0, 1.0)
    fall, ratio = 1.0, q
    for k in range(1, n + 1):
        yield k, k * pi * pt.sin(k * pi * start) * fall * (1.0 if k % 2 else sign)
        ratio *= q * q
        fall *= ratio


def _log_size(z: Tensor) -> Tensor:
    """Roughly the log of the Normal distribution function: a scale that keeps sums in range."""
    return disconnected_grad(-(pt.minimum(z, 0) ** 2) / 2)


def _weighted_cdf(log_weight: Tensor, z: Tensor) -> Tensor:
    """exp(log_weight) times the Normal distribution function, though one be huge and one tiny."""
    tail = pt.exp(log_weight - z**2 / 2) * scaled_tail(z)
    return pt.switch(z < 0, tail, pt.exp(pt.switch(z < 0, 0.0, log_weight)) - tail)


@cache
def _cdf_program() -> Program:
    sequences = Sequences(np.array([0, 1]), np.zeros(1))
    m, w = sequences.column(np.zeros(1)), sequences.column(np.zeros(1))
    log_cdf = Wiener(m, pt.constant(1.0), w)._log_cdf(pt.constant(0), pt.exp(sequences.observed))
    return sequences.trace({}, lambda state: (state, [log_cdf]))


def _log_cdf_above(
    log_u: np.ndarray, m: np.ndarray, w: np.ndarray, level: np.ndarray
) -> np.ndarray:
    """How far the log distribution function lies above `level`, squeezed to a near-linear scale."""
    n = len(log_u)
    starts = np.append(np.arange(0, n, 256), n)
    slots = np.empty((len(starts) - 1, 0), np.int64), np.empty((n, 0), np.int64)
    data = StepData(np.ascontiguousarray(log_u), starts, *slots, np.column_stack([m, w]), [])
    return np.arcsinh(_cdf_program().run(np.zeros(1), data)[0]) - np.arcsinh(level)
