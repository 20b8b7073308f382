"""Assembles the passes for many vectors of parameter values, one in each lane of the processor.

Every lane reads the same stimulus and action, so whatever no parameter reaches stays one number.
"""

from dataclasses import replace

from llvmlite import ir
from numba.core import cgutils

from bayescat.engine.assembly import KernelCode, started
from bayescat.engine.elementary import DOUBLE, INTEGER
from bayescat.engine.emitter import Emitter
from bayescat.engine.frame import Frame
from bayescat.engine.passes import Passes
from bayescat.engine.scalar import CannotLower, Node, Table, Write, frontier, nodes_of, walk


class BatchFrame(Frame):
    """Values, gradients and outputs have a row for each slot or target, and a column a vector."""

    vector: ir.VectorType

    def __init__(self, passes: Passes, n_lookups: int, width: int) -> None:
        self.vector, self._width = ir.VectorType(DOUBLE, width), width
        self._varying_tables, self._varying = _reached_by_values(passes)
        super().__init__(passes, n_lookups, ["targets"], ["first_sequence"])
        self.first_lane: ir.Value = INTEGER(0)

    def type_of(self, node: Node) -> ir.Type:
        return self.vector if node in self._varying else DOUBLE

    def cell(self, table: Table, row: ir.Value, offset: ir.Value) -> ir.Value:
        builder, given = self.builder, self.given
        if table.role in ("values", "gradient", "output"):
            if table.role == "output":
                offset = builder.load(builder.gep(given["targets"], [row]))
            array = given["outputs" if table.role == "output" else table.name]
            position = builder.add(builder.mul(offset, given["output_stride"]), self.first_lane)
            return builder.bitcast(builder.gep(array, [position]), self.vector.as_pointer())
        if table.role == "tape":
            first = builder.gep(given["tape"], [builder.mul(row, INTEGER(self.tape_width))])
            pointer = builder.gep(first, [INTEGER(self.tape_columns[table.name])])
        elif table.is_owned:
            pointer = super().cell(table, row, INTEGER(0))
        else:
            return super().cell(table, row, offset)
        kind = self.vector if table.name in self._varying_tables else DOUBLE
        return builder.gep(builder.bitcast(pointer, kind.as_pointer()), [offset])

    def _size(self, table: Table) -> int:
        return table.size * (self._width if table.name in self._varying_tables else 1)


def assemble_batch(passes: Passes, n_lookups: int, width: int) -> KernelCode:
    """The function adds each step's output to its target, for a multiple of `width` vectors."""
    passes = _in_one_pass(passes)
    frame = BatchFrame(passes, n_lookups, width)
    builder, given = frame.builder, frame.given
    sequences = given["first_sequence"], given["n_sequences"], INTEGER(1)
    lanes = INTEGER(0), given["output_stride"], INTEGER(width)
    with (
        cgutils.for_range_slice(builder, *sequences) as (sequence, _),
        cgutils.for_range_slice(builder, *lanes) as (frame.first_lane, _),
    ):
        first, length = frame.bounds(sequence)
        once = Emitter(builder, frame, sequence, first, INTEGER(0))
        with started(passes, once, length) as at, cgutils.for_range(builder, length) as loop:
            at(loop.index, taped=passes.rows).run([*passes.opening, *passes.forward])
    return KernelCode.of(frame, passes, n_lookups)


def _in_one_pass(passes: Passes) -> Passes:
    """The outputs join the forward pass, so that only the backward one needs a tape."""
    needed = frontier(nodes_of(passes.backward), passes.taped.__contains__)
    taped = {node: passes.taped[node] for node in needed}
    idle = set(passes.taped.values()) - set(taped.values())
    outputs = [
        replace(x, adds=True) if isinstance(x, Write) and x.table.role == "output" else x
        for x in passes.parallel
    ]
    # What was taped is still worked out here, before the writes change what it reads.
    forward = [x.value if isinstance(x, Write) and x.table in idle else x for x in passes.forward]
    return replace(passes, forward=[*outputs, *forward], parallel=[], taped=taped)


def _reached_by_values(passes: Passes) -> tuple[set[str], set[Node]]:
    """The tables and the nodes that differ from lane to lane."""
    order = walk(nodes_of(passes.statements))
    writes = [statement for statement in passes.statements if isinstance(statement, Write)]
    tables, nodes = {"values"}, set[Node]()
    while True:
        for node in order:
            if (node.op == "load" and node.table.name in tables) or not nodes.isdisjoint(node.args):
                nodes.add(node)
        if (reached := {write.table.name for write in writes if write.value in nodes}) <= tables:
            break
        tables |= reached
    if any(node.op == "index" for node in nodes):
        raise CannotLower("an index that depends on a parameter")
    return tables, nodes
