"""Compiles the PyMC model for any study of its kind, as the C functions that nutpie calls.

nutpie's own compiler keeps nothing on disk and fixes the number of subjects, which would add 10
to 20 seconds to every first fit.
"""

from collections import OrderedDict
from dataclasses import dataclass
from hashlib import sha256
from threading import Lock
from typing import Any

import numba
import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor.graph import graph_replace, rewrite_graph
from pytensor.link.numba.cache import compile_numba_function_src
from pytensor.link.numba.dispatch.basic import numba_funcify_ensure_cache

from bayescat.engine import Program, Tensor
from bayescat.hierarchy import Hierarchy
from bayescat.sampling.centring import Centring
from bayescat.sampling.packing import shared_views
from bayescat.sampling.pymc_model import assemble, model_data

# PyTensor's settings and the cache of compiled models belong to the whole process. What this
# guards holds the interpreter's lock anyway, so threads lose nothing by taking turns.
building = Lock()

_KEPT = ["coefficient", "spread", "correlation_root", "subject_effect"]
_MOST_COMPILED = 16
_compiled: OrderedDict[tuple, Compiled] = OrderedDict()

# Both return 0, or a code by which nutpie knows whether it can go on.
_CALLER = """
def {name}({parameters}, data):
    length = carray(data, 1, np.int64)[0]
    integers, floats = carray(data, length, np.int64), carray(data, length, np.float64)
    try:
        results = function(carray(point, size), integers, floats)
    except Exception:
        return {failure}
    is_finite = True
    for k in range(len(results[0])):
        out[k] = results[0][k]
        is_finite &= np.isfinite(out[k])
    {ending}
"""
_DOUBLES, _SIZE = numba.types.CPointer(numba.double), numba.uint64
_LOG_DENSITY = {
    "parameters": {"size": _SIZE, "point": _DOUBLES, "out": _DOUBLES, "value": _DOUBLES},
    "failure": 1,
    "ending": "value[0] = results[1][()]; return 0 if is_finite and np.isfinite(value[0]) else 3",
}
_EXPAND = {
    "parameters": {"size": _SIZE, "n_out": _SIZE, "point": _DOUBLES, "out": _DOUBLES},
    "failure": -2,
    "ending": "return 0",
}


@dataclass(frozen=True)
class Compiled:
    """A point holds the population's coordinates, and then each subject's."""

    log_density: Any  # from a point to the density and its gradient
    expand: Any  # from a point to the variables that `names` lists, end to end
    names: list[str]
    centre: np.ndarray  # the priors', in the population's coordinates


def compile_model(hierarchy: Hierarchy, program: Program, threads: int = 1) -> Compiled:
    code = program.kernel_code(gradient=True)
    key = (
        code.name if code else program,
        tuple(hierarchy.coefficient_priors),
        tuple(hierarchy.spread_priors),
        len(hierarchy.effects),
        hierarchy.is_correlated,
        threads,
    )
    if key not in _compiled:
        # With fast arithmetic, code that is fresh and code from the cache would round differently.
        with pytensor.config.change_flags(numba__fastmath=False):
            _compiled[key] = _compile(hierarchy, program, threads)
        if len(_compiled) > _MOST_COMPILED:
            _compiled.popitem(last=False)
    return _compiled[key]


def _compile(hierarchy: Hierarchy, program: Program, threads: int) -> Compiled:
    buffers, data = shared_views(
        model_data(hierarchy, program.data) | Centring.none(hierarchy).data
    )
    model = assemble(hierarchy, program, data, threads)
    with pytensor.config.change_flags(mode="FAST_COMPILE", cxx=""):  # it runs once
        starts = model.initial_point()

    inputs = [pt.dvector("point"), *(buffer.type() for buffer in buffers)]
    parts, centre = dict(zip(buffers, inputs[1:], strict=True)), np.zeros(0)
    for variable in model.value_vars:
        start, rest = starts[variable.name], inputs[0][len(centre) :]
        if variable.name == "z":  # which comes last, and has a row for each subject
            parts[variable] = rest.reshape([-1, start.shape[1]])
        else:
            parts[variable] = rest[: start.size].reshape(start.shape)
            centre = np.append(centre, start)

    def c_function(outputs: list[Tensor], caller: dict[str, Any]) -> Any:
        return _c_function(inputs, graph_replace(outputs, parts, strict=False), **caller)

    log_density = rewrite_graph(
        model.logp(), include=["canonicalize", "stabilize", "local_remove_check_parameter"]
    )
    gradient = pt.concatenate([x.ravel() for x in pt.grad(log_density, model.value_vars)])
    names = [name for name in _KEPT if name in model.named_vars]
    kept = model.replace_rvs_by_values([model[name] for name in names])
    return Compiled(
        c_function([gradient, log_density], _LOG_DENSITY),
        c_function([pt.concatenate([x.ravel() for x in kept])], _EXPAND),
        names,
        centre,
    )


def _c_function(
    inputs: list[Tensor], outputs: list[Tensor], parameters: dict[str, Any], **words: Any
) -> Any:
    graph = pm.compile(inputs, outputs, mode="NUMBA", on_unused_input="ignore").maker.fgraph
    function, key = numba_funcify_ensure_cache(graph)
    fastmath = pytensor.config.numba__fastmath
    name = "call_" + sha256(f"{key}{_CALLER}{words}{fastmath}".encode()).hexdigest()[:32]
    caller = compile_numba_function_src(
        _CALLER.format(name=name, parameters=", ".join(parameters), **words),
        name,
        {"np": np, "carray": numba.carray, "function": function, "__name__": __name__},
        cache_key=key and name,
    )
    signature = numba.int64(*parameters.values(), numba.types.voidptr)
    return numba.cfunc(signature, cache=key is not None)(caller)
