"""Probabilities on the log scale, in forms whose values and slopes stay finite in the far tails."""

from math import log, pi, sqrt

import pytensor.tensor as pt
from pytensor.gradient import disconnected_grad

from bayescat.engine import Tensor

LOG_SQRT_2_PI = log(2 * pi) / 2


def log_or(x: Tensor, otherwise: float) -> Tensor:
    """log(x), or `otherwise` where x is not positive."""
    return pt.switch(
        x > 0, pt.log(pt.switch(x > 0, x, 1.0)), pt.constant(otherwise, dtype="float64")
    )


def log_add(x: Tensor, y: Tensor) -> Tensor:
    """log(exp(x) + exp(y)), for finite x and y."""
    larger, smaller = pt.switch(x < y, y, x), pt.switch(x < y, x, y)
    return larger + pt.log1p(pt.exp(smaller - larger))


def log_sum(terms: Tensor) -> Tensor:
    """log(sum(exp(terms))) along the last axis, for finite terms."""
    peak = disconnected_grad(terms.max(axis=-1, keepdims=True))
    return peak[..., 0] + pt.log(pt.exp(terms - peak).sum(axis=-1))


def scaled_tail(z: Tensor) -> Tensor:
    """The standard Normal's mass beyond |z|, times exp(z ** 2 / 2)."""
    return pt.erfcx(pt.switch(z < 0, -z, z) / sqrt(2)) / 2  # abs would have no slope at 0


def log_normal_cdf(z: Tensor) -> Tensor:
    """The logarithm of the standard Normal distribution function."""
    tail = scaled_tail(z)
    return pt.switch(z < 0, pt.log(tail) - z**2 / 2, pt.log1p(-tail * pt.exp(-(z**2) / 2)))
