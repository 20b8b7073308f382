"""Links between a parameter's natural range and the whole real line."""

from dataclasses import dataclass
from math import inf
from typing import Any

import numpy as np
import pytensor.tensor as pt
from scipy import special

from bayescat.errors import InputError

KINDS = ("logit", "log", "identity", "softmax")


@dataclass(frozen=True)
class Link:
    """``value = offset + scale * f(x)``, where ``f`` is the inverse of `kind`.

    ``Link("logit", 2, 4)`` spans 2 to 6. The softmax works along the last axis.
    """

    kind: str
    offset: float = 0.0
    scale: float = 1.0

    def __post_init__(self) -> None:
        if self.kind not in KINDS:
            raise InputError(f"There is no link {self.kind!r}. Use one of {', '.join(KINDS)}.")

    def __str__(self) -> str:
        if (self.offset, self.scale) == (0, 1):
            return self.kind
        if self.kind == "identity":
            return f"value / {self.scale:g}"
        return "{} on ({:g}, {:g})".format(self.kind, *self.range)

    @classmethod
    def between(cls, low: float, high: float) -> Link:
        if low == -inf:
            return cls("identity") if high == inf else cls("log", high, -1.0)
        return cls("log", low) if high == inf else cls("logit", low, high - low)

    @property
    def range(self) -> tuple[float, float]:
        ends = {"identity": (-inf, inf), "log": (0, inf)}.get(self.kind, (0, 1))
        low, high = sorted(self.offset + self.scale * end for end in ends)
        return low, high

    def to_natural(self, x: Any) -> Any:
        """The inverse link of an array or of a PyTensor variable."""
        symbolic = isinstance(x, pt.TensorVariable)
        match self.kind:
            case "logit":
                x = pt.sigmoid(x) if symbolic else special.expit(x)
            case "log":
                x = pt.exp(x) if symbolic else np.exp(x)
            case "softmax":
                x = (pt.special.softmax if symbolic else special.softmax)(x, axis=-1)
        return self.offset + self.scale * x

    def from_natural(self, value: Any) -> np.ndarray:
        x = (np.asarray(value, float) - self.offset) / self.scale
        with np.errstate(divide="ignore"):
            return (
                special.logit(x)
                if self.kind == "logit"
                else x
                if self.kind == "identity"
                else np.log(x)
            )
