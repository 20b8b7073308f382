"""Priors as plain data, so that a fit can be saved and opened without running code."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from inspect import signature
from math import exp
from typing import Any

import numpy as np
from scipy import stats

from bayescat.errors import InputError

# PyMC's names for the families and their arguments, with the same distribution in SciPy.
_FAMILIES: dict[str, Callable[..., Any]] = {
    "Normal": lambda mu, sigma: stats.norm(mu, sigma),
    "StudentT": lambda nu, mu, sigma: stats.t(nu, mu, sigma),
    "Logistic": lambda mu, s: stats.logistic(mu, s),
    "Uniform": lambda lower, upper: stats.uniform(lower, upper - lower),
    "HalfNormal": lambda sigma: stats.halfnorm(0, sigma),
    "HalfCauchy": lambda beta: stats.halfcauchy(0, beta),
    "Exponential": lambda lam: stats.expon(0, 1 / lam),
    "Gamma": lambda alpha, beta: stats.gamma(alpha, 0, 1 / beta),
    "LogNormal": lambda mu, sigma: stats.lognorm(sigma, 0, exp(mu)),
}
# Their log-densities up to a constant, at a tenth of the cost of a call of SciPy's.
_SHAPES: dict[str, Callable[..., Any]] = {
    "Normal": lambda x, mu, sigma: -(((x - mu) / sigma) ** 2) / 2,
    "StudentT": lambda x, nu, mu, sigma: -(nu + 1) / 2 * np.log1p(((x - mu) / sigma) ** 2 / nu),
    "Logistic": lambda x, mu, s: -2 * np.logaddexp((x - mu) / s / 2, (mu - x) / s / 2),
    "Uniform": lambda x, lower, upper: 0 * x,
    "HalfNormal": lambda x, sigma: -((x / sigma) ** 2) / 2,
    "HalfCauchy": lambda x, beta: -np.log1p((x / beta) ** 2),
    "Exponential": lambda x, lam: -lam * x,
    "Gamma": lambda x, alpha, beta: (alpha - 1) * np.log(x) - beta * x,
    "LogNormal": lambda x, mu, sigma: -np.log(x) - ((np.log(x) - mu) / sigma) ** 2 / 2,
}
_AROUND = np.array([-1e-6, 0, 1e-6])


@dataclass(frozen=True, init=False, repr=False)
class Prior:
    """A distribution on the link scale, named as in PyMC.

    Examples
    --------
    >>> Prior("StudentT", nu=4, mu=-1, sigma=1)
    StudentT(nu=4, mu=-1, sigma=1)
    """

    family: str
    arguments: tuple[tuple[str, float], ...]

    def __init__(self, family: str, *args: float, **kwargs: float) -> None:
        if family not in _FAMILIES:
            raise InputError(f"There is no prior {family!r}. Use one of {', '.join(_FAMILIES)}.")
        expected = signature(_FAMILIES[family])
        try:
            given = {k: float(v) for k, v in expected.bind(*args, **kwargs).arguments.items()}
            is_proper = np.isfinite(_FAMILIES[family](**given).median())
        except (TypeError, ValueError, ZeroDivisionError) as error:
            raise InputError(f"A {family} prior takes the numbers {expected}.") from error
        object.__setattr__(self, "family", family)
        object.__setattr__(self, "arguments", tuple(given.items()))
        if not is_proper:
            raise InputError(f"{self} is not a distribution: its scale must be above 0.")

    def __repr__(self) -> str:
        return f"{self.family}({', '.join(f'{k}={v:g}' for k, v in self.arguments)})"

    @cached_property
    def distribution(self) -> Any:
        """The same distribution in SciPy."""
        return _FAMILIES[self.family](**dict(self.arguments))


class JointPrior:
    """Independent priors over the last axis of an array.

    Attributes
    ----------
    centre, scale
        Each one's median, and the sd of a Normal with the same quartiles.
    """

    def __init__(self, priors: Sequence[Prior]) -> None:
        self._priors, self._families = priors, []
        quartiles = np.reshape([p.distribution.ppf([0.25, 0.5, 0.75]) for p in priors], (-1, 3))
        self.centre, self.scale = quartiles[:, 1], np.ptp(quartiles, axis=1) / 1.3489795003921634
        self.support = np.reshape([p.distribution.support() for p in priors], (-1, 2))
        for family in dict.fromkeys(prior.family for prior in priors):
            members = np.flatnonzero([prior.family == family for prior in priors])
            arguments = np.transpose(
                [[x for _, x in priors[k].arguments] for k in members.tolist()]
            )
            self._families.append((_SHAPES[family], members, arguments))

    def near_centre(self, z: np.ndarray) -> np.ndarray:
        """The values that have the same quantiles as these of a standard Normal."""
        pairs = zip(self._priors, stats.norm.cdf(z).T, strict=True)
        return np.transpose([prior.distribution.ppf(share) for prior, share in pairs])

    def log_density(self, x: np.ndarray) -> np.ndarray:
        """Of each value, up to a constant."""
        heights = np.empty(x.shape)
        for shape, members, arguments in self._families:
            heights[..., members] = shape(x[..., members], *arguments)
        return np.where((self.support[:, 0] <= x) & (x <= self.support[:, 1]), heights, -np.inf)

    def with_slopes(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The `log_density`, and its slopes by central differences; 0 at an edge."""
        below, heights, above = self.log_density(np.add.outer(_AROUND, x))
        is_inside = np.isfinite(below + above)
        return heights, np.subtract(above, below, where=is_inside, out=0 * x) / (2 * _AROUND[-1])
