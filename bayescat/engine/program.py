"""A step with its data, ready to run."""

import warnings
from collections.abc import Callable
from functools import cached_property, partial
from threading import Lock

import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor.compile import Mode

from bayescat.engine.assembly import KernelCode, assemble
from bayescat.engine.batch_assembly import assemble_batch
from bayescat.engine.lowering import lower
from bayescat.engine.native import python_caller
from bayescat.engine.ops import Scores
from bayescat.engine.passes import plan
from bayescat.engine.scalar import CannotLower
from bayescat.engine.scan import build_scan, scan_inputs
from bayescat.engine.step import Step, StepData

_UNIT_WEIGHT = np.ones(1)
# Generating a kernel takes longer than a small fit, and studies repeat one step hundreds of times.
_generated: dict[tuple, KernelCode] = {}
_generating = Lock()


class SlowModelWarning(UserWarning):
    """A model runs as a plain scan: its results are the same, but come far more slowly."""


class KernelSource:
    """Generates a step's kernels when they are first needed, or None where it cannot."""

    def __init__(self, step: Step) -> None:
        self.step = step
        self._codes: dict[tuple[bool, int], KernelCode | None] = {}

    def __call__(self, *, gradient: bool, width: int = 1) -> KernelCode | None:
        """The kernel that takes vectors of values `width` at a time."""
        if (gradient, width) not in self._codes:
            with _generating:
                self._codes[gradient, width] = self._generate(gradient, width)
        return self._codes[gradient, width]

    def _generate(self, gradient: bool, width: int) -> KernelCode | None:
        if (key := (self.step.structure(), gradient, width)) in _generated:
            return _generated[key]
        assembled = assemble if width == 1 else partial(assemble_batch, width=width)
        # Loops keep long rows cheap; writing rows out allows a few more operations on them.
        for unroll_up_to in (8, 1024):
            try:
                passes = plan(
                    lower(self.step, unroll_up_to), gradient=gradient, is_weighted=width == 1
                )
                return _generated.setdefault(key, assembled(passes, len(self.step.lookups)))
            except CannotLower as error:
                obstacle = error
        if width == 1:  # otherwise the vectors take turns, on that kernel or on the scan
            warnings.warn(
                f"This model runs as a plain scan, which is far slower, because its step uses "
                f"{obstacle}. docs/writing-a-model.md lists what runs at full speed.",
                SlowModelWarning,
                stacklevel=2,
            )
        return None


class Program:
    """Runs a step over its sequences, given a flat vector of parameter values."""

    def __init__(self, step: Step, data: StepData) -> None:
        self.step, self.data = step, data
        self.kernel_code = KernelSource(step)

    def op(self) -> Scores:
        """The one output as a differentiable PyTensor operation on (values, *data.arrays)."""
        return Scores(self.step, self.kernel_code)

    def run(self, values: np.ndarray, data: StepData | None = None) -> tuple[np.ndarray, ...]:
        """Each output at every step."""
        arrays = (data or self.data).arrays
        return self._forward(np.asarray(values, float), _UNIT_WEIGHT, *arrays)

    def with_gradient(
        self, values: np.ndarray, data: StepData | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The one output at every step, and the gradient of its sum."""
        arrays = (data or self.data).arrays
        return self._reverse(np.asarray(values, float), _UNIT_WEIGHT, *arrays)

    @cached_property
    def _forward(self) -> Callable:
        code = self.kernel_code(gradient=False)
        return python_caller(code) if code else self.scan_function(gradient=False)

    @cached_property
    def _reverse(self) -> Callable:
        code = self.kernel_code(gradient=True)
        return python_caller(code) if code else self.scan_function(gradient=True)

    def scan_function(self, *, gradient: bool, mode: Mode | None = None) -> Callable:
        """The plain scan, compiled to take the same arguments as the kernel."""
        values, *arrays = scan_inputs(self.step)
        outputs = build_scan(self.step, [values, *arrays])
        weight = pt.tensor("weight", shape=(1,))
        if gradient:
            total = (weight * outputs[0]).sum()
            outputs = [outputs[0], pt.grad(total, values, disconnected_inputs="ignore")]
        function = pytensor.function(
            [values, weight, *arrays], outputs, mode=mode, on_unused_input="ignore"
        )
        lock = Lock()  # a PyTensor function keeps its arguments in itself

        def call(*arguments: np.ndarray) -> list[np.ndarray]:
            with lock:
                return function(*arguments)

        return call
