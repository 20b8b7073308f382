"""The elementwise PyTensor operations that a kernel can hold, in terms of its few primitives."""

import math
from collections.abc import Callable, Sequence
from functools import cache, partial, reduce

import numpy as np
import pytensor.scalar as ps
from scipy import special

from bayescat.engine.scalar import ONE, ZERO, CannotLower, Node, apply, constant, select

less, at_most, equal = (partial(apply, op) for op in ("less", "at_most", "equal"))
exp, log, floor = (partial(apply, op) for op in ("exp", "log", "floor"))

_PI_HIGH = math.floor(math.pi * 2**24) / 2**24  # short, so that its multiples are exact
_PI_LOW = math.pi - _PI_HIGH + math.sin(math.pi)  # the sine is what the float leaves out of pi
_ERFCX_KNEE = 3.75


def is_nan(x: Node) -> Node:
    return _negation(at_most(x, x))


def is_infinite(x: Node) -> Node:
    return equal(apply("abs", x), math.inf)


def maximum(x: Node, y: Node) -> Node:
    """NaN if either is. In a tie, `x` gets the gradient."""
    return select(is_nan(y), y, select(less(x, y), y, x))


def minimum(x: Node, y: Node) -> Node:
    """NaN if either is. In a tie, `x` gets the gradient."""
    return select(is_nan(y), y, select(less(y, x), y, x))


def sign(x: Node) -> Node:
    return select(is_nan(x), math.nan, less(0, x) - less(x, 0))


def _negation(x: Node) -> Node:
    return equal(x, 0)


def _both(x: Node, y: Node) -> Node:
    return select(x, y, ZERO)


def _either(x: Node, y: Node) -> Node:
    return select(x, ONE, y)


def _truth(x: Node) -> Node:
    return _negation(_negation(x))


def _truncate(x: Node) -> Node:
    return apply("truncate", x)


def _log1p(x: Node) -> Node:
    rounded = x + 1
    lost = select(less(0, rounded) * less(rounded, 2), (x - (rounded - 1)) / rounded, 0)
    return log(rounded) + apply("opaque", lost)


def _polynomial(x: Node, coefficients: Sequence[float]) -> Node:
    """From the constant term up."""
    total = constant(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = total * x + coefficient
    return total


def _sine(x: Node, shift: float = 0.0) -> Node:
    """sin(x + shift * pi), from the distance to the nearest zero."""
    turns = floor(x / math.pi + (0.5 + shift))
    rest = x - (turns - shift) * _PI_HIGH - (turns - shift) * _PI_LOW
    series = _polynomial(rest * rest, [(-1) ** n / math.factorial(2 * n + 1) for n in range(11)])
    return select(turns - floor(turns / 2) * 2, -rest, rest) * series


@cache
def _erfcx_coefficients() -> list[float]:
    """Of (1 + 2x) erfcx(x), which is nearly flat in (x - k) / (x + k) for every x from 0 up."""

    def flattened(t: np.ndarray) -> np.ndarray:
        x = _ERFCX_KNEE * (1 + t) / (1 - t)
        return (1 + 2 * x) * special.erfcx(x)

    nodes = np.polynomial.chebyshev.chebpts1(1000)  # many, so that their rounding averages out
    fitted = np.polynomial.chebyshev.chebfit(nodes, flattened(nodes), 22)
    return np.polynomial.chebyshev.cheb2poly(fitted).tolist()


def _small_erfcx(x: Node) -> Node:
    """erfcx(|x|)."""
    size = -_negative_size(x)
    t = ONE - constant(2 * _ERFCX_KNEE) / (size + _ERFCX_KNEE)
    return _polynomial(t, _erfcx_coefficients()) / (size * 2 + 1)


def _erfcx(x: Node) -> Node:
    return select(less(x, 0), exp(x * x) * 2 - _small_erfcx(x), _small_erfcx(x))


def _erfc(x: Node) -> Node:
    tail = exp(-(x * x)) * _small_erfcx(x)
    return select(less(x, 0), constant(2) - tail, tail)


def _erf(x: Node) -> Node:
    terms = [
        2 / math.sqrt(math.pi) * (-1) ** n / math.factorial(n) / (2 * n + 1) for n in range(13)
    ]
    return select(less(apply("abs", x), 0.5), _polynomial(x * x, terms) * x, ONE - _erfc(x))


def _gammaln(x: Node) -> Node:
    """Stirling's series at x + 12, brought back by the recurrence; and reflected below 0."""
    is_negative = less(x, 0)
    y = select(is_negative, ONE - x, x)
    far = y + 12
    series = _polynomial(
        ONE / (far * far), [1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360]
    )
    product = reduce(Node.__mul__, [(y + k) / far for k in range(12)])
    value = (y - 0.5) * log(far) - far + math.log(2 * math.pi) / 2 + series / far - log(product)
    return select(is_negative, -log(apply("abs", _sine(x * math.pi)) / math.pi) - value, value)


def _expm1(x: Node) -> Node:
    series = _polynomial(x, [1 / math.factorial(n) for n in range(1, 15)]) * x
    return select(less(apply("abs", x), 0.4), series, exp(x) - 1)


def _log1mexp(x: Node) -> Node:
    return select(less(x, -math.log(2)), _log1p(-exp(x)), log(-_expm1(x)))


def _negative_size(x: Node) -> Node:
    """-|x|, with the derivative at 0 that belongs to the branch `x >= 0`."""
    return select(less(x, 0), x, -x)


def _small_exp(x: Node) -> Node:
    return exp(_negative_size(x))


def _tanh(x: Node) -> Node:
    fall = _expm1(_negative_size(x) * 2)
    return select(less(x, 0), fall, -fall) / (fall + 2)


def _divmod(x: Node, y: Node) -> tuple[Node, Node]:
    """From the exact remainder, as in NumPy: the quotient 1 / 0.1 rounds up to 10."""
    rest = apply("remainder", x, y)
    is_short = less(rest * sign(y), 0)
    quotient = floor((x - rest) / y + 0.5) - is_short
    return select(y, quotient, apply("opaque", x / y)), select(is_short, rest + y, rest)


def _sigmoid(x: Node) -> Node:
    return select(less(x, 0), _small_exp(x), 1) / (_small_exp(x) + 1)


def _power(base: Node, exponent: Node) -> Node:
    if exponent.op == "constant" and exponent.info in range(9):
        return reduce(Node.__mul__, [base] * int(exponent.info), ONE)
    return apply("pow", base, exponent)


_FUNCTIONS: dict[type, Callable[..., Node]] = {
    ps.Add: lambda *terms: reduce(Node.__add__, terms),
    ps.Mul: lambda *factors: reduce(Node.__mul__, factors),
    ps.Sub: Node.__sub__,
    ps.TrueDiv: Node.__truediv__,
    ps.Neg: Node.__neg__,
    ps.Reciprocal: lambda x: ONE / x,
    ps.IntDiv: lambda x, y: _divmod(x, y)[0],
    ps.Mod: lambda x, y: _divmod(x, y)[1],
    ps.Floor: floor,
    ps.Ceil: lambda x: -floor(-x),
    ps.Pow: _power,
    ps.Sqr: lambda x: x * x,
    ps.Sqrt: partial(apply, "sqrt"),
    ps.Abs: partial(apply, "abs"),
    ps.Sign: sign,
    ps.Exp: exp,
    ps.Log: log,
    ps.Log2: lambda x: log(x) / math.log(2),
    ps.Log1p: _log1p,
    ps.Expm1: _expm1,
    ps.Log1mexp: _log1mexp,
    ps.Sigmoid: _sigmoid,
    ps.Softplus: lambda x: select(less(x, 0), 0, x) + _log1p(_small_exp(x)),
    ps.Tanh: _tanh,
    ps.Sin: _sine,
    ps.Cos: partial(_sine, shift=0.5),
    ps.Erf: _erf,
    ps.GammaLn: _gammaln,
    ps.Erfc: _erfc,
    ps.Erfcx: _erfcx,
    ps.Maximum: maximum,
    ps.Minimum: minimum,
    ps.Switch: select,
    ps.Second: lambda _, x: x,
    ps.Identity: lambda x: x,
    ps.Cast: lambda x: x,
    ps.LT: less,
    ps.LE: at_most,
    ps.GT: lambda x, y: less(y, x),
    ps.GE: lambda x, y: at_most(y, x),
    ps.EQ: equal,
    ps.NEQ: lambda x, y: _negation(equal(x, y)),
    ps.IsNan: is_nan,
    ps.IsInf: is_infinite,
}
_WHOLE: dict[type, Callable[..., Node]] = {
    ps.Cast: _truncate,
    ps.IntDiv: lambda x, y: select(y, floor(x / y), 0),
    ps.Mod: lambda x, y: select(y, x - y * floor(x / y), 0),
}
_LOGIC: dict[type, Callable[..., Node]] = {
    ps.AND: _both,
    ps.OR: _either,
    ps.Add: lambda *terms: less(0, reduce(Node.__add__, terms)),
    ps.Invert: _negation,
    ps.Cast: _truth,
}


def scalar_function(op: ps.ScalarOp, dtype: str) -> Callable[..., Node]:
    """The function that computes `op` with a result of `dtype`."""
    functions = _FUNCTIONS | (_LOGIC if dtype == "bool" else _WHOLE if "int" in dtype else {})
    if type(op) not in functions:
        raise CannotLower(f"the operation {op}")
    return lambda *arguments: _held_as(dtype, functions[type(op)](*arguments))


def _held_as(dtype: str, x: Node) -> Node:
    """Kernels work in doubles, so a narrower type's rounding or overflow has to be added."""
    if dtype in ("float64", "int64", "bool"):
        return x
    if dtype == "float32":
        return apply("single", x)
    if "int" not in dtype or dtype == "uint64":
        raise CannotLower(f"numbers of the type {dtype}")
    lowest, span = np.iinfo(dtype).min, 2.0 ** np.iinfo(dtype).bits
    return x - floor((x - lowest) / span) * span
