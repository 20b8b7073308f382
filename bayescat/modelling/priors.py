"""Priors as plain data, so that a fit can be saved and opened without running code."""

from collections.abc import Callable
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
