"""PyTensor's ``==`` asks whether two symbols are one object, so in a model it is always False."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partialmethod
from numbers import Number
from threading import RLock, get_ident
from typing import Any
from unittest.mock import patch

import numpy as np
from pytensor.tensor import TensorVariable

from bayescat.errors import InputError

_COMPARING_OBJECTS = {"pytensor", "pymc", *sys.stdlib_module_names}
_patching = RLock()


@contextmanager
def refusing_equality(model_name: str) -> Iterator[None]:
    """Make ``==``, ``!=`` and ``in`` on a symbol an error while a model's own methods run."""
    thread = get_ident()

    def compare(symbol: TensorVariable, other: object, method: str) -> Any:
        caller = sys._getframe(1)
        package = caller.f_globals.get("__name__", "").partition(".")[0]
        is_value = isinstance(other, Number | np.generic | np.ndarray | list | TensorVariable)
        if is_value and get_ident() == thread and package not in _COMPARING_OBJECTS:
            raise InputError(
                f"{model_name} compares a symbol with ==, != or `in` (in {caller.f_code.co_name}, "
                f"line {caller.f_lineno}), which cannot see its value. Write pt.eq(a, b) or "
                "pt.neq(a, b), and pt.switch(condition, x, y) in the place of `if`."
            )
        return getattr(super(TensorVariable, symbol), method)(other)

    guards: dict[str, Any] = {
        name: partialmethod(compare, method=name) for name in ("__eq__", "__ne__")
    }
    with _patching, patch.multiple(TensorVariable, **guards):
        yield
