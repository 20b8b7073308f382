"""PyTensor's ``==`` asks whether two symbols are one object, so in a model it is always False."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partialmethod
from numbers import Number
from threading import RLock, get_ident
from types import FrameType
from typing import Any
from unittest.mock import patch

import numpy as np
from pytensor.tensor import TensorVariable

from bayescat.errors import InputError

_COMPARING_OBJECTS = {"pytensor", "pymc", *sys.stdlib_module_names}
_patching = RLock()


@contextmanager
def refusing_equality(model_name: str) -> Iterator[None]:
    """Make ``==``, ``!=``, ``in`` and ``if`` on a symbol errors while a model's methods run."""
    thread = get_ident()

    def is_the_models(caller: FrameType) -> bool:
        package = caller.f_globals.get("__name__", "").partition(".")[0]
        return get_ident() == thread and package not in _COMPARING_OBJECTS

    def compare(symbol: TensorVariable, other: object, method: str) -> Any:
        caller = sys._getframe(1)
        is_value = isinstance(other, Number | np.generic | np.ndarray | list | TensorVariable)
        if is_value and is_the_models(caller):
            raise InputError(
                f"{model_name} compares a symbol with ==, != or `in` (in {caller.f_code.co_name}, "
                f"line {caller.f_lineno}), which cannot see its value. Write pt.eq(a, b) or "
                "pt.neq(a, b), and pt.switch(condition, x, y) in the place of `if`."
            )
        return getattr(super(TensorVariable, symbol), method)(other)

    def decide(symbol: TensorVariable) -> bool:
        caller = sys._getframe(1)
        if is_the_models(caller):
            raise InputError(
                f"{model_name} uses a symbol in `if`, `and`, `or`, `max` or `min` (in "
                f"{caller.f_code.co_name}, line {caller.f_lineno}), which cannot see its value. "
                "Write pt.switch(condition, x, y), &, |, pt.maximum or pt.minimum."
            )
        return super(TensorVariable, symbol).__bool__()

    guards: dict[str, Any] = {
        name: partialmethod(compare, method=name) for name in ("__eq__", "__ne__")
    }
    with _patching, patch.multiple(TensorVariable, __bool__=decide, **guards):
        yield
