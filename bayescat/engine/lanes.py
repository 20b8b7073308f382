"""Vectors of numbers in LLVM IR, and moving numbers into and out of their lanes."""

from collections.abc import Sequence

import llvmlite.binding as llvm
import numba
from llvmlite import ir
from numba.core import cgutils

from bayescat.engine.elementary import DOUBLE, INTEGER

LANES = 8
VECTOR = ir.VectorType(DOUBLE, LANES)

_ALIGNMENT = ir.IntType(32)(8)


def processor() -> tuple[str, str]:
    """Its name and features. NUMBA_CPU_NAME and NUMBA_CPU_FEATURES hold for kernels too."""
    features = numba.config.CPU_FEATURES
    return (
        numba.config.CPU_NAME or llvm.get_host_cpu_name(),
        llvm.get_host_cpu_features().flatten() if features is None else features,
    )


def splat(builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
    """A vector with `value` in every lane."""
    lane = ir.IntType(32)
    first = builder.insert_element(ir.VectorType(value.type, LANES)(None), value, lane(0))
    return builder.shuffle_vector(first, first, ir.VectorType(lane, LANES)(0))


def pack(builder: ir.IRBuilder, values: Sequence[ir.Value]) -> ir.Value:
    """A vector with one of `values` in each lane."""
    vector = ir.VectorType(values[0].type, LANES)(None)
    for k, value in enumerate(values):
        vector = builder.insert_element(vector, value, INTEGER(k))
    return vector


def add_lanes(builder: ir.IRBuilder, vector: ir.Value) -> ir.Value:
    total, *others = (builder.extract_element(vector, INTEGER(k)) for k in range(LANES))
    for other in others:
        total = builder.fadd(total, other, flags=("reassoc", "nsz"))
    return total


def first_lanes(builder: ir.IRBuilder, count: ir.Value) -> ir.Value:
    """A mask that holds in the first `count` lanes."""
    lanes = ir.VectorType(INTEGER, LANES)(list(range(LANES)))
    return builder.icmp_signed("<", lanes, splat(builder, count))


def interleave(
    builder: ir.IRBuilder,
    runs: Sequence[tuple[ir.Value, ir.Value]],
    vectors: ir.Value,
    *,
    undo: bool = False,
) -> None:
    """Copy runs of numbers, each a pointer and a length, into the lanes of `vectors`, or back.

    The first run is the longest. Zeros follow the others, and nothing past their ends is touched.
    """
    with cgutils.for_range_slice(builder, INTEGER(0), runs[0][1], INTEGER(LANES)) as (done, _):
        block = [builder.gep(vectors, [builder.add(done, INTEGER(k))]) for k in range(LANES)]
        parts = [
            (builder.gep(start, [done]), _ALIGNMENT, first_lanes(builder, builder.sub(n, done)))
            for start, n in runs
        ]
        if undo:
            rows = _transpose(builder, [builder.load(cell, align=8) for cell in block])
            for row, part in zip(rows, parts, strict=True):
                _masked(builder, "store", ir.VoidType(), row, *part)
        else:
            rows = [_masked(builder, "load", VECTOR, *part, VECTOR(0.0)) for part in parts]
            for column, cell in zip(_transpose(builder, rows), block, strict=True):
                builder.store(column, cell, align=8)


def _transpose(builder: ir.IRBuilder, rows: list[ir.Value]) -> list[ir.Value]:
    """Each perfect shuffle swaps one bit between the row's number and the lane's."""
    half, riffled = LANES // 2, [lane // 2 + LANES * (lane % 2) for lane in range(LANES)]
    picks = [ir.VectorType(ir.IntType(32), LANES)([k + x for k in riffled]) for x in (0, half)]
    for _ in range(half.bit_length()):
        pairs = zip(rows[:half], rows[half:], strict=True)
        rows = [builder.shuffle_vector(*pair, pick) for pair in pairs for pick in picks]
    return rows


def _masked(builder: ir.IRBuilder, verb: str, result: ir.Type, *arguments: ir.Value) -> ir.Value:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    name = f"llvm.masked.{verb}.v{LANES}f64.p0"
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)
