"""What a model declares about a parameter, and what a user may set it to."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from bayescat.data import Trials
from bayescat.data.labels import label_text
from bayescat.errors import InputError, unknown_name
from bayescat.modelling.formulas import parse
from bayescat.modelling.links import Link
from bayescat.modelling.priors import Prior

type PriorLike = Prior | tuple[float, float] | float


@dataclass(frozen=True)
class Tie:
    """Equal to another parameter."""

    target: str


@dataclass(frozen=True)
class Free:
    """Estimated from the data. `free` documents the fields."""

    formula: str = "~ 1"
    prior: Prior | None = None
    effect_prior: Prior = Prior("Normal", 0, 1)  # noqa: RUF009
    sd_prior: Prior = Prior("HalfNormal", 1)  # noqa: RUF009
    bounds: tuple[float, float] | None = None
    sd: str = "~ 1"
    pooled: bool = False


@dataclass(frozen=True)
class ZeroPoints:
    """Fixed at what an outcome of 0 points is worth in the trials, on the scale from 0 to 1."""

    def __str__(self) -> str:
        return "the value of 0 points"


@dataclass(frozen=True)
class EqualShares:
    """Fixed at the same share for each of a vector's elements. Users write ``"equal"``."""

    def __str__(self) -> str:
        return "equal shares"


@dataclass(frozen=True)
class ByLevel:
    """A setting for each level of a column. `by` makes one."""

    column: str
    settings: dict[str, Any]

    def names(self, parameter: str) -> dict[str, str]:
        """For each free level, the name of what is estimated there."""
        levels = [level for level, setting in self.settings.items() if isinstance(setting, Free)]
        own = f"{parameter}[{self.column}={{}}]".format if len(levels) > 1 else lambda _: parameter
        return {level: own(level) for level in levels}


type Setting = Free | Tie | ZeroPoints | EqualShares | ByLevel | float | dict[str, float]

_EQUAL = ("equal", EqualShares())


def by(column: str, settings: Mapping[Any, Any]) -> ByLevel:
    """Give a parameter a setting for each level of a column: free here, fixed or tied there.

    If one level is free, the estimate keeps the parameter's name. Several are estimated apart, as
    ``wm_weight[phase=test]`` and so on.

    Examples
    --------
    >>> import bayescat as bc
    >>> model = bc.SetSizeRLWM(wm_weight=bc.by("phase", {"learning": "~ group", "test": 0}))
    """
    if not isinstance(column, str) or not isinstance(settings, Mapping) or not settings:
        raise InputError("by takes a column and a dict, as in by('phase', {'a': '~ 1', 'b': 0}).")
    if any(isinstance(setting, ByLevel) for setting in settings.values()):
        raise InputError("by cannot hold another by. Make one column of the two.")
    levels = [label_text(pd.Series([level])).iloc[0] for level in settings]
    return ByLevel(column, dict(zip(levels, settings.values(), strict=True)))


def tie(parameter: str) -> Tie:
    """Make a parameter equal to another one, for every subject and trial."""
    return Tie(parameter)


def free(
    formula: str = "~ 1",
    *,
    prior: PriorLike | None = None,
    effect_prior: PriorLike = 1.0,
    sd_prior: PriorLike = 1.0,
    bounds: tuple[float, float] | None = None,
    sd: str = "~ 1",
    pooled: bool = False,
) -> Free:
    """Estimate a parameter, with everything settable. Priors are on the link scale.

    Parameters
    ----------
    formula
        Its effects, such as ``"~ group * session"``.
    prior
        For the group mean: a `Prior`, or ``(mean, sd)`` of a Normal.
    effect_prior
        For each effect: a `Prior`, ``(mean, sd)``, or the sd of a Normal around 0.
    sd_prior
        For each spread between subjects: a `Prior`, or the scale of a HalfNormal.
    bounds
        Its range on the natural scale.
    sd
        ``"~ group"`` gives each group a spread of its own.
    pooled
        True leaves out subject effects: one value for everyone in a condition.
    """
    if isinstance(prior, Real):
        raise InputError(f"prior={prior} could be a mean or an sd. Give both: prior=(mean, sd).")
    spread = Prior("HalfNormal", sd_prior) if isinstance(sd_prior, Real) else _prior(sd_prior)
    if spread.distribution.support()[0] < 0:
        raise InputError(
            f"sd_prior={spread} allows a negative spread. Give the scale of a HalfNormal, or a "
            "positive family such as bc.Prior('Gamma', 2, 4)."
        )
    if bounds is not None and not (np.shape(bounds) == (2,) and bounds[0] < bounds[1]):
        raise InputError(f"bounds={bounds} must be (low, high), with low below high.")
    if pooled and (sd != "~ 1" or "|" in formula):
        raise InputError("pooled=True has no subject effects. Drop it, or `sd` and `| subject`.")
    return Free(
        formula=formula,
        prior=None if prior is None else _prior(prior),
        effect_prior=_prior(effect_prior),
        sd_prior=spread,
        bounds=None if bounds is None else (float(bounds[0]), float(bounds[1])),
        sd=sd,
        pooled=pooled,
    )


def _prior(given: Any) -> Prior:
    if isinstance(given, Prior):
        return given
    if isinstance(given, tuple | list):
        return Prior("Normal", *given)
    if isinstance(given, Real):
        return Prior("Normal", 0, float(given))
    raise InputError(f"{given!r} is not a prior. Give (mean, sd), or bc.Prior('Normal', 0, 1).")


@dataclass(frozen=True, init=False)
class Parameter:
    """A model's declaration of one parameter.

    Parameters
    ----------
    link
        ``"logit"`` for 0 to 1, ``"log"`` for positive numbers, ``"identity"``, or a `Link`.
    centre
        The centre of the group mean's prior, on the link scale.
    default
        What it is unless the user says otherwise: free, a number, or a `tie`. Shares may be
        ``"equal"``.
    limits
        The values at which the model makes sense, where wider than the link's range.
    by
        Makes it a vector, with an element for each ``"feature"``, ``"action"`` or feature
        ``"level"``. With the link ``"softmax"`` the elements are shares, by level unless told.
    among
        The only features that have an element, if not all do.
    """

    link: Link
    centre: float
    default: Any
    limits: tuple[float, float]
    by: str | None
    among: tuple[str, ...]

    def __init__(
        self,
        link: Link | str,
        centre: float = 0.0,
        default: Any = "~ 1",
        limits: tuple[float, float] | None = None,
        by: str | None = None,
        among: Sequence[str] = (),
    ) -> None:
        link = Link(link) if isinstance(link, str) else link
        if by not in (None, "feature", "action", "level"):
            raise InputError(f"by={by!r} must be 'feature', 'action' or 'level'.")
        vars(self).update(link=link, centre=centre, default=default, limits=limits or link.range)
        vars(self).update(by=by or ("level" if self.is_shares else None), among=tuple(among))

    @property
    def is_shares(self) -> bool:
        return self.link.kind == "softmax"

    def labels(self, data: Trials) -> list[str]:
        """Those of its elements in these trials, if it is a vector."""
        if self.by == "action":
            return label_text(pd.Series(data.actions)).tolist()
        if self.by == "feature" and data.features is None:
            raise InputError("This model needs features. Pass features=... to read_trials.")
        if not self.by or data.features is None:
            return []
        if self.by == "level":
            return list(data.features.levels)
        for name in set(self.among) - set(data.features.all_names):
            raise unknown_name(f"{data.source} has no feature", name, data.features.all_names)
        return list(self.among or data.features.all_names)

    def components(self, name: str, data: Trials) -> list[str]:
        """Its name or, for a vector, names such as ``attention[size]``."""
        return [f"{name}[{label}]" for label in self.labels(data)] if self.by else [name]

    def in_order(self, name: str, given: Any, data: Trials) -> list:
        """A vector's elements, from a dict by label or from one value for all."""
        labels = self.labels(data)
        if not isinstance(given, Mapping):
            return [1 / len(labels) if isinstance(given, EqualShares) else given] * len(labels)
        given = {str(label): value for label, value in given.items()}
        if set(given) != set(labels):
            owners = "the trials have" if self.by == "action" else "the features have"
            raise InputError(f"{name} names the {self.by}s {list(given)}, but {owners} {labels}.")
        return [given[label] for label in labels]

    def check(self, name: str, values: Any) -> None:
        """Raise unless all of `values` are within the limits."""
        low, high = self.limits
        values = np.asarray(values, float)
        if (is_wrong := ~(np.isfinite(values) & (low <= values) & (values <= high))).any():
            raise InputError(
                f"{name} is {values[is_wrong][0]:g}, but must be a number from {low:g} to {high:g}."
            )
        if self.is_shares and not np.allclose(values.sum(axis=-1), 1, rtol=0, atol=1e-6):
            raise InputError(
                f"{name} must sum to 1 over the {'feature ' * (self.by == 'level')}{self.by}s."
            )

    def read(self, name: str, given: Any) -> Setting:
        """Check what a user gave for this parameter, and bring it to a form of `Setting`."""
        if isinstance(given, ByLevel):
            settings = {level: self.read(name, each) for level, each in given.settings.items()}
            return ByLevel(given.column, settings)
        if self.is_shares and isinstance(given, str | EqualShares) and given in _EQUAL:
            return EqualShares()
        if isinstance(given, str):
            given = free(given)
        if isinstance(given, Free):
            for text in given.formula, given.sd:
                if not text.lstrip().startswith("~"):
                    raise InputError(
                        f"{name}={text!r} is not a formula. Start it with ~, as in '~ group'; "
                        "give a number to fix it, or bc.tie(...) to tie it."
                    )
                parse(text)
            low, high = given.bounds or self.limits
            if low < self.limits[0] or high > self.limits[1]:
                raise InputError(f"The bounds of {name} must lie within {self.limits}.")
            if self.is_shares and (
                given.bounds or (given.prior and given.prior.distribution.median())
            ):
                raise InputError(
                    f"{name} treats levels alike: no bounds, and a prior centred on 0."
                )
        elif isinstance(given, Mapping) and self.by:
            self.check(name, list(given.values()))
            return {str(level): float(share) for level, share in given.items()}
        elif isinstance(given, Real) and not isinstance(given, bool) and not self.is_shares:
            self.check(name, given)
            return float(given)
        elif not isinstance(given, Tie | ZeroPoints):
            fixed = f"'equal', a dict of shares by {self.by}" if self.is_shares else "a number"
            raise InputError(
                f"{name}={given!r} is not understood. Give {fixed}, a formula such as '~ group', "
                "bc.tie(...) or bc.free(...)."
            )
        return given
