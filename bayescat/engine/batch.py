"""Runs a program's one output under many vectors of parameter values at once."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import pairwise

import numpy as np

from bayescat.engine.assembly import KernelCode
from bayescat.engine.lanes import LANES
from bayescat.engine.native import native_function
from bayescat.engine.program import Program
from bayescat.engine.step import StepData

_FEWEST_STEPS_FOR_A_THREAD = 4000  # with fewer, waking it costs more than it saves


class Batch:
    """Adds each step's output to the total that `targets` names for it.

    Parameters
    ----------
    targets
        For each step a position below `n_targets`, in rising order.
    data
        By default, the program's own.
    threads
        The most to use. Sequences with different targets must then share no slot, and the results
        do not depend on their number.
    """

    def __init__(
        self,
        program: Program,
        targets: np.ndarray,
        n_targets: int,
        data: StepData | None = None,
        threads: int = 1,
    ) -> None:
        self._program, self._data = program, data or program.data
        self._targets, self._n_targets = np.ascontiguousarray(targets, np.int64), n_targets
        self._arrays = [np.ascontiguousarray(array) for array in self._data.arrays]
        self._addresses = [array.ctypes.data for array in self._arrays]
        self._lookup_lengths = [*map(len, self._data.lookups)]
        self._longest = int(np.diff(self._data.starts).max(initial=0))
        self._shares = self._cut(min(threads, len(targets) // _FEWEST_STEPS_FOR_A_THREAD))
        self._pool = ThreadPoolExecutor(len(self._shares))

    def totals(self, values: np.ndarray) -> np.ndarray:
        """As (target, vector), for values as (slot, vector)."""
        return self._run(values, gradient=False)[0]

    def with_gradient(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The `totals`, and the gradient of each vector's sum of them, shaped like `values`."""
        return self._run(values, gradient=True)

    def _run(self, values: np.ndarray, *, gradient: bool) -> tuple[np.ndarray, np.ndarray]:
        n_slots, n_vectors = values.shape
        width = LANES if n_vectors > LANES // 2 else LANES // 2
        code = self._program.kernel_code(gradient=gradient, width=width)
        if code is None or not n_vectors:
            return self._one_by_one(values, gradient)
        if n_spare := -n_vectors % width:
            values = np.hstack([values, values[:, :1].repeat(n_spare, axis=1)])
        values = np.ascontiguousarray(values, float)
        totals = np.zeros((self._n_targets, values.shape[1]))
        slopes = np.zeros(values.shape if gradient else (0, n_vectors))

        def run(first: int, stop: int) -> int:
            tape, heap = np.empty(self._longest * code.tape_width), np.empty(code.heap_size)
            work = (x.ctypes.data for x in (totals, slopes, tape, heap, self._targets))
            sizes = stop, values.shape[1], 0, n_slots, *self._lookup_lengths, first
            return _function(code)(values.ctypes.data, None, *self._addresses, *work, *sizes)

        others = [self._pool.submit(run, *share) for share in self._shares[1:]]
        if any([run(*self._shares[0]), *(other.result() for other in others)]):
            raise IndexError("The model's step indexed past the end of an array.")
        return totals[:, :n_vectors], slopes[:, :n_vectors]

    def _one_by_one(self, values: np.ndarray, gradient: bool) -> tuple[np.ndarray, np.ndarray]:
        totals, slopes = np.empty((self._n_targets, values.shape[1])), np.zeros(values.shape)
        for k, vector in enumerate(values.T):
            if gradient:
                outputs, slopes[:, k] = self._program.with_gradient(vector, self._data)
            else:
                (outputs,) = self._program.run(vector, self._data)
            totals[:, k] = np.bincount(self._targets, outputs, self._n_targets)
        return totals, slopes

    def _cut(self, n_shares: int) -> list[tuple[int, int]]:
        """Runs of sequences with about as many steps each, which divide no target."""
        starts, targets = self._data.starts, self._targets
        even = targets[np.arange(1, n_shares) * len(targets) // max(n_shares, 1)]
        cuts = np.unique(starts.searchsorted(targets.searchsorted(even)))
        return [*pairwise([0, *cuts.tolist(), len(starts) - 1])]


@cache
def _function(code: KernelCode) -> Callable[..., int]:
    return native_function(code)
