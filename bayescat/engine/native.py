"""Compiles a kernel for this processor, and calls it from Python or from Numba."""

import ctypes
from collections.abc import Callable
from functools import cache
from threading import Lock

import llvmlite.binding as llvm
import numba
import numpy as np
from pytensor.link.numba.cache import compile_numba_function_src

from bayescat.engine.assembly import KernelCode
from bayescat.engine.frame import ARRAYS
from bayescat.engine.lanes import LANES, processor

# Source text, because Numba needs a fixed number of arguments. Python runs the same text.
_CALLER = """
def call_kernel(values, weights, observed, starts, steady_slots, varying_slots, columns{lookups}):
    n_steps, n_sequences = len(observed), len(starts) - 1
    if starts[-1] != n_steps or len(columns) != n_steps or len(steady_slots) != n_sequences:
        raise ValueError("The model's data arrays do not match. Build the model from the new data.")
    longest = (starts[1:] - starts[:-1]).max() if n_sequences else 0
    outputs = np.empty(({code.n_outputs}, n_steps + {lanes}))  # the last vector may overhang
    gradient = np.zeros(len(values))
    tape, heap = np.empty((longest + {lanes}) * {code.tape_width}), np.empty({code.heap_size})
    if kernel(
        {pointers}, outputs.ctypes, gradient.ctypes, tape.ctypes, heap.ctypes,
        n_sequences, n_steps + {lanes}, int(len(weights) > 1), len(values){lengths}
    ):
        raise IndexError("The model's step indexed past the end of an array.")
    return {results}
"""
_compiling = Lock()


def python_caller(code: KernelCode) -> Callable:
    """A function from (values, weights, *arrays) to each output and, if it has one, the gradient.

    It releases the interpreter's lock while the kernel runs.
    """
    return _caller(code, native_function(code), ending=",")


def native_function(code: KernelCode) -> Callable[..., int]:
    """The kernel itself, which takes addresses and then sizes."""
    arguments = [ctypes.c_void_p] * code.n_pointers + [ctypes.c_int64] * code.n_sizes
    return ctypes.CFUNCTYPE(ctypes.c_int64, *arguments)(_address(code))


def numba_caller(code: KernelCode) -> Callable:
    """The same for Numba to compile, but that a single result comes bare, as PyTensor expects.

    It finds the kernel by name, so Numba can cache it.
    """
    llvm.add_symbol(code.name, _address(code))
    signature = numba.int64(*[numba.types.voidptr] * code.n_pointers, *[numba.int64] * code.n_sizes)
    return _caller(code, numba.types.ExternalFunction(code.name, signature))


def _caller(code: KernelCode, kernel: Callable, ending: str = "") -> Callable:
    lookups = [f"lookup_{k}" for k in range(code.n_lookups)]
    results = [f"outputs[{k}, :n_steps]" for k in range(code.n_outputs)]
    source = _CALLER.format(
        code=code,
        lanes=LANES,
        lookups="".join(f", {name}" for name in lookups),
        lengths="".join(f", len({name})" for name in lookups),
        pointers=", ".join(f"np.ascontiguousarray({x}).ctypes" for x in ARRAYS + lookups),
        results=", ".join(results + ["gradient"] * code.has_gradient) + ending,
    )
    return compile_numba_function_src(source, "call_kernel", {"np": np, "kernel": kernel})


def _address(code: KernelCode) -> int:
    with _compiling:
        return _compile(code).get_function_address("kernel")


@cache  # also keeps the machine code alive
def _compile(code: KernelCode) -> llvm.ExecutionEngine:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    name, features = processor()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    machine = target.create_target_machine(cpu=name, features=features, opt=3, jit=True)
    module = llvm.parse_assembly(code.text)
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    options = llvm.create_pipeline_tuning_options(speed_level=3)
    # Unrolling comes first in LLVM, and would leave a short row's loop as scalar code.
    options.loop_unrolling = False
    # Reading as one vector the cells that were just written one by one stalls the processor.
    options.slp_vectorization = False
    builder = llvm.create_pass_builder(machine, options)
    builder.getModulePassManager().run(module, builder)
    engine = llvm.create_mcjit_compiler(module, machine)
    engine.finalize_object()
    return engine
