"""Vectors of numbers in LLVM IR, and moving numbers into and out of their lanes."""

import os

import llvmlite.binding as llvm
from llvmlite import ir

from bayescat.engine.elementary import DOUBLE, INTEGER

LANES = 8
VECTOR = ir.VectorType(DOUBLE, LANES)


def processor() -> tuple[str, str]:
    """Its name and features. NUMBA_CPU_NAME and NUMBA_CPU_FEATURES hold for kernels too."""
    return (
        os.environ.get("NUMBA_CPU_NAME") or llvm.get_host_cpu_name(),
        os.environ.get("NUMBA_CPU_FEATURES", llvm.get_host_cpu_features().flatten()),
    )


def widened(builder: ir.IRBuilder, value: ir.Value, to: ir.Type) -> ir.Value:
    """The value as this type: a single number is copied into every lane of a vector."""
    if value.type == to:
        return value
    lane = ir.IntType(32)
    first = builder.insert_element(to(None), value, lane(0))
    return builder.shuffle_vector(first, first, ir.VectorType(lane, to.count)(0))


def add_lanes(builder: ir.IRBuilder, vector: ir.Value) -> ir.Value:
    total, *others = (builder.extract_element(vector, INTEGER(k)) for k in range(LANES))
    for other in others:
        total = builder.fadd(total, other, flags=("reassoc", "nsz"))
    return total


def first_lanes(builder: ir.IRBuilder, count: ir.Value) -> ir.Value:
    """A mask that holds in the first `count` lanes."""
    lanes = ir.VectorType(INTEGER, LANES)(list(range(LANES)))
    return builder.icmp_signed("<", lanes, widened(builder, count, lanes.type))
