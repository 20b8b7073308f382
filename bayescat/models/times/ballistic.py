"""Linear ballistic accumulators whose speeds are Normal, cut off below 0.

To arrive at a time t, an accumulator needs a speed from gap / t to (gap + start_range) / t,
according to its start. Its density and its chance of running on are both sums of positive terms in
the Normal's mass over such windows, so nothing cancels at very short or very long times.
"""

from dataclasses import dataclass
from math import factorial, log

import numpy as np
import pytensor.tensor as pt

from bayescat.engine import Tensor
from bayescat.modelling.logarithms import (
    LOG_SQRT_2_PI,
    log_add,
    log_normal_cdf,
    log_or,
    scaled_tail,
)
from bayescat.modelling.policies import IMPOSSIBLE

_NARROW, _N_TERMS = 0.05, 8  # windows under this are summed as a series, to rounding error
_NEWTON_STEPS = 4


@dataclass(frozen=True)
class Ballistic:
    """A `Process` with an accumulator for each option. `speed` is the mean before the cut."""

    speed: Tensor
    sd: Tensor
    start_range: Tensor
    gap: Tensor
    is_offered: Tensor

    @property
    def n_uniforms(self) -> int:
        return 2 * self.speed.type.shape[0]

    def log_density(self, option: Tensor, time: Tensor) -> Tensor:
        arriving, running = self._log_terms(time)
        is_first = pt.eq(np.arange(self.speed.type.shape[0]), option)
        return pt.switch(is_first, arriving, running).sum()

    def log_survival(self, time: Tensor) -> Tensor:
        return self._log_terms(time)[1].sum()

    def log_in_time(self, limit: Tensor | None) -> None:
        return None

    def draw(self, uniforms: Tensor, limit: Tensor | None) -> tuple[Tensor, Tensor, list[Tensor]]:
        (n,), mean = self.speed.type.shape, self.speed / self.sd
        below_mean = _normal_quantile(pt.log1p(-uniforms[:n]) + log_normal_cdf(mean))
        speed = self.sd * pt.maximum(mean - below_mean, 1e-300)
        times = pt.switch(
            self.is_offered, (self.gap + self.start_range * uniforms[n:]) / speed, np.inf
        )
        first, time = pt.constant(0), times[0]
        for k in range(1, n):
            first, time = pt.switch(times[k] < time, k, first), pt.minimum(time, times[k])
        return first, pt.as_tensor(np.True_ if limit is None else time <= limit), [time]

    def times(self, *numbers: np.ndarray) -> np.ndarray:
        return numbers[0]

    def _log_terms(self, time: Tensor) -> tuple[Tensor, Tensor]:
        """For each accumulator, the log-density of arriving now, and the log-chance of later."""
        # In standard units: a speed of 0, and the least and the most that arriving now takes.
        too_slow, width = self.gap / (self.sd * time), self.start_range / (self.sd * time)
        zero = -self.speed / self.sd
        least = zero + too_slow
        log_slow, _ = _window(zero, least, too_slow)
        log_height, position = _window(least, least + width, width)

        log_positive = log_normal_cdf(-zero)
        arriving = log_height + pt.log((too_slow + width * position) / time)
        from_far = log_height + log_or(width * (1 - position), IMPOSSIBLE)
        running = log_add(log_slow + pt.log(too_slow), from_far)
        return arriving - log_positive, pt.switch(self.is_offered, running - log_positive, 0.0)


def _window(low: Tensor, high: Tensor, width: Tensor) -> tuple[Tensor, Tensor]:
    """The log of the Normal's mean density over a window, and its centre of mass from 0 to 1."""
    middle = low + width / 2
    is_narrow = width / 2 * (1 + abs(middle)) < _NARROW

    # Narrow: the density's Taylor series about the middle, whose terms are Hermite polynomials.
    half = pt.switch(is_narrow, width / 2, 0.0)
    terms = [1.0, middle * half]
    for n in range(1, _N_TERMS - 1):
        terms.append(middle * half * terms[n] - n * half**2 * terms[n - 1])
    level = sum(terms[n] * np.float64(1 / factorial(n + 1)) for n in range(0, _N_TERMS, 2))
    tilt = sum(terms[n] * np.float64(1 / (factorial(n) * (n + 2))) for n in range(1, _N_TERMS, 2))

    # Wide: a difference of tails, mirrored to the upper side and scaled by the nearer one.
    is_mirrored, span = middle < 0, pt.switch(is_narrow, 1.0, width)
    near = pt.switch(is_mirrored, -high, low)
    near_tail = pt.switch(is_mirrored, scaled_tail(high), scaled_tail(low))
    far_tail = pt.switch(is_mirrored, scaled_tail(low), scaled_tail(high))
    at_near = pt.exp(-(pt.switch(near < 0, near, 0.0) ** 2) / 2)
    at_far = at_near * pt.exp(-span * pt.switch(is_mirrored, -middle, middle))
    mass = pt.switch(near < 0, 1 - at_near * near_tail, near_tail) - at_far * far_tail
    mass = pt.switch(is_narrow, 1.0, mass)
    from_near = pt.clip(((at_near - at_far) * np.exp(-LOG_SQRT_2_PI) / mass - near) / span, 0, 1)

    scale = pt.switch(is_narrow, -(middle**2) / 2 - LOG_SQRT_2_PI, -((near > 0) * near**2) / 2)
    position = pt.switch(is_mirrored, 1 - from_near, from_near)
    return (
        scale + pt.log(pt.switch(is_narrow, level, mass / span)),
        pt.switch(is_narrow, (1 - tilt / level) / 2, position),
    )


def _normal_quantile(log_p: Tensor) -> Tensor:
    """By Newton's method on the smaller tail, from the side where it cannot overshoot."""
    is_lower = log_p < log(0.5)
    target = pt.switch(is_lower, log_p, pt.log1mexp(pt.minimum(log_p, -1e-300)))
    size = pt.sqrt(pt.maximum(-2 * (target + log(2)), 0))
    for _ in range(_NEWTON_STEPS):
        tail = scaled_tail(size)
        size += (pt.log(tail) - size**2 / 2 - target) * tail * np.exp(LOG_SQRT_2_PI)
    return pt.switch(is_lower, -size, size)
