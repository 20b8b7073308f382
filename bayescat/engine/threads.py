"""Shares one call of a kernel among threads, under Numba."""

from collections.abc import Callable

import numba
import numpy as np

from bayescat.engine.assembly import KernelCode
from bayescat.engine.frame import ARRAYS
from bayescat.engine.native import numba_caller

_FEWEST_STEPS = 5_000  # for each thread; with fewer, waking it costs more than it saves

_CALLER = """
@numba.njit
def call_part(k, scores, gradients, values, weights, {arrays}):
    cuts = np.searchsorted(starts, np.arange(k, k + 2) * len(observed) // {threads})
    first, stop = cuts[0], cuts[1]
    a, b = starts[first], starts[stop]
    if a < b:
        part, gradient = call(
            values, weights[a:b] if len(weights) > 1 else weights, observed[a:b],
            starts[first : stop + 1] - a, steady_slots[first:stop], varying_slots[a:b],
            columns[a:b]{lookups}
        )
        for step in range(a, b):
            scores[step] = part[step - a]
        gradients[k] = gradient

@numba.njit(parallel=True)
def call_parts(scores, gradients, values, weights, {arrays}):
    for k in numba.prange({threads}):
        call_part(np.int64(k), scores, gradients, values, weights, {arrays})

def call_in_parts(values, weights, {arrays}):
    scores, gradients = np.empty(len(observed)), np.zeros(({threads}, len(values)))
    set_num_threads({threads})
    call_parts(scores, gradients, values, weights, {arrays})
    return scores, gradients.sum(axis=0)
"""


def useful_threads(n_steps: int, offered: int) -> int:
    """How many of the threads on offer a gradient should use."""
    threads = min(offered, n_steps // _FEWEST_STEPS)
    if threads < 2:
        return 1
    most = numba.get_num_threads()  # which also chooses the threading layer
    # Without OpenMP or TBB, Numba's threads cannot serve several chains at once.
    return 1 if numba.threading_layer() == "workqueue" else min(threads, most)


def threaded_caller(code: KernelCode, threads: int) -> tuple[Callable, str]:
    """`numba_caller` for a kernel with a gradient, compiled; and its source."""
    lookups = "".join(f", lookup_{k}" for k in range(code.n_lookups))
    arrays, call = ", ".join(ARRAYS[2:]) + lookups, numba_caller(code)
    source = _CALLER.format(arrays=arrays, lookups=lookups, threads=threads)
    names = {"np": np, "numba": numba, "call": numba.njit(call), "__name__": __name__}
    # By its symbol, because Numba will not cache code that calls `numba.set_num_threads`.
    names["set_num_threads"] = numba.types.ExternalFunction(
        "set_num_threads", numba.void(numba.intc)
    )
    exec(source, names)
    return numba.njit(names["call_in_parts"]), source + call.__source__  # type: ignore[attr-defined]
