"""Runs several sequences abreast, one in each lane of a vector, where the state is small.

Each cell of the state is then a vector, and indexing a table is a choice among its cells by
comparison. The same passes serve, but none of them has to run on single numbers.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import product

import numpy as np
from llvmlite import ir
from numba.core import cgutils

from bayescat.engine.elementary import DOUBLE, FUSE, INTEGER, like
from bayescat.engine.emitter import Emitter
from bayescat.engine.frame import Frame
from bayescat.engine.lanes import LANES, VECTOR, interleave, pack, processor, splat
from bayescat.engine.passes import Passes
from bayescat.engine.scalar import SMALL_TABLE, Node, Table, Write, nodes_of, walk


def largest_state() -> int:
    """In cells. Narrower vectors than AVX-512's choose so slowly that only few cells repay it."""
    return SMALL_TABLE if "+avx512f" in processor()[1] else 16


def can_run_abreast(passes: Passes) -> bool:
    n_cells = sum(table.size for table in passes.tables if table.role == "state")
    has_loops = any(node.in_loop for node in walk(nodes_of(passes.statements)))
    return n_cells <= largest_state() and not has_loops


def is_by_step(table: Table) -> bool:
    return table.role in ("step", "output")


class Group:
    """One sequence for each lane, as (number, first step, stop), the longest first."""

    def __init__(self, frame: Frame, members: Sequence[tuple[ir.Value, ...]]) -> None:
        self.frame, self.builder = frame, frame.builder
        self._sequences, self._firsts, stops = zip(*members, strict=True)
        self._lengths = [*map(self.builder.sub, stops, self._firsts, strict=True)]
        self.length = self._lengths[0]
        self._copies: dict[Table, ir.Value] = {}

    def gather(self, tables: Sequence[Table]) -> AbreastEmitter:
        """Copy the steps' data into lanes, behind the tape, and clear the state."""
        builder, cells = self.builder, {}
        room = builder.add(self.length, INTEGER(LANES))
        tape = builder.bitcast(self.frame.given["tape"], VECTOR.as_pointer())
        width = len(self.frame.tape_columns)
        for table in tables:
            if is_by_step(table):
                self._copies[table] = builder.gep(tape, [builder.mul(room, INTEGER(width))])
                width += table.size
            if table.role == "step":
                interleave(builder, self._runs(table), self._copies[table])
            for at in np.ndindex(table.shape) if table.is_owned else ():  # type: ignore[arg-type]
                cells[table, at] = cgutils.alloca_once_value(builder, VECTOR(0.0))
        sequences = pack(builder, self._sequences)
        return AbreastEmitter(
            builder, self.frame, sequences, cells=cells, copies=self._copies, **self.at(INTEGER(0))
        )

    def at(self, step: ir.Value) -> dict[str, ir.Value]:
        """Where an emitter stands at each sequence's step of this number."""
        builder = self.builder
        is_real = builder.icmp_signed("<", splat(builder, step), pack(builder, self._lengths))
        return {"step": step, "place": builder.mul(step, INTEGER(LANES)), "real_lanes": is_real}

    def scatter(self) -> None:
        """Copy the outputs out of their lanes."""
        for table, copy in self._copies.items():
            if table.role == "output":
                interleave(self.builder, self._runs(table), copy, undo=True)

    def _runs(self, table: Table) -> list[tuple[ir.Value, ir.Value]]:
        builder, frame = self.builder, self.frame
        return [
            (
                builder.bitcast(frame.cell(table, first, INTEGER(0)), DOUBLE.as_pointer()),
                builder.mul(length, frame.stride(table)),
            )
            for first, length in zip(self._firsts, self._lengths, strict=True)
        ]


@dataclass
class AbreastEmitter(Emitter):
    """Every value is a vector over sequences. Those that are over are outside `real_lanes`."""

    cells: dict[tuple, ir.Value] = field(default_factory=dict)
    copies: dict[Table, ir.Value] = field(default_factory=dict)

    def _index(self, node: Node) -> ir.Value:
        builder, zero = self.builder, VECTOR(0.0)
        length = splat(builder, builder.sitofp(self._length(node), VECTOR.element))
        position = builder.select(self.real_lanes, self._number(node.args[0]), zero)
        is_from_end = builder.fcmp_ordered("<", position, zero)
        position = builder.select(is_from_end, builder.fadd(position, length), position)
        is_outside = builder.or_(
            builder.fcmp_unordered("<", position, zero),
            builder.fcmp_unordered(">=", position, length),
        )
        bits = ir.IntType(LANES)
        self.frame.fail_if(builder.icmp_unsigned("!=", builder.bitcast(is_outside, bits), bits(0)))
        return position

    def _read(self, table: Table, index: tuple[Node, ...]) -> ir.Value:
        builder = self.builder
        if table.role == "tape":
            return super()._read(table, index)
        if table.is_owned:
            return self._chosen(table, index, ())
        if is_by_step(table):
            vector = builder.load(self._in_copy(table, index), align=8)
        else:
            vector = pack(builder, [*map(builder.load, self._in_each_lane(table, index))])
        if table.name == "weights":  # a single one stands for all, and was not copied
            is_single = builder.icmp_signed("==", self.frame.stride(table), INTEGER(0))
            single = builder.load(self.frame.given["weights"])
            return builder.select(is_single, splat(builder, single), vector)
        if table.name.endswith("slots"):
            return builder.sitofp(builder.bitcast(vector, like(vector, INTEGER)), VECTOR)
        return vector

    def _write(self, write: Write) -> None:
        builder, table, value = self.builder, write.table, self._number(write.value)
        if write.adds:
            value = builder.select(self.real_lanes, value, VECTOR(0.0))
        if table.role == "tape":
            super()._write(write)
        elif table.role == "output":
            builder.store(value, self._in_copy(table, ()), align=8)
        elif table.is_owned:
            self._change(write, value)
        else:  # the gradient, where lanes may share a cell
            for lane, cell in enumerate(self._in_each_lane(table, write.index)):
                share = builder.extract_element(value, INTEGER(lane))
                builder.store(builder.fadd(builder.load(cell), share), cell)

    def _change(self, write: Write, value: ir.Value) -> None:
        builder, axes = (
            self.builder,
            [*map(self._options, write.index, write.table.shape, strict=True)],
        )
        for place in product(*(axis.items() for axis in axes)):
            cell, masks = self.cells[write.table, tuple(k for k, _ in place)], [m for _, m in place]
            old, new = builder.load(cell), value
            if write.adds:  # a row's cells share the masked amounts, which spares mask registers
                while len(masks) > 1:
                    new = builder.select(masks.pop(), new, VECTOR(0.0))
                new = builder.fadd(old, new, flags=FUSE)
            for mask in masks:
                new = builder.select(mask, new, old)
            builder.store(new, cell)

    def _options(self, position: Node, length: int | None) -> dict[int, ir.Value]:
        """Each place that an index may name, and the lanes in which it does."""
        if position.op == "constant":
            return {int(position.info): ir.VectorType(ir.IntType(1), LANES)(1)}
        number = self._number(position)
        return {k: self.builder.fcmp_ordered("==", number, VECTOR(k)) for k in range(length or 0)}

    def _chosen(self, table: Table, index: tuple[Node, ...], last: tuple[int, ...]) -> ir.Value:
        """The last axis is chosen last, so that a cell and its row share their work."""
        if not index:
            return self.builder.load(self.cells[table, last])
        chosen = None
        for k, is_here in self._options(index[-1], table.shape[len(index) - 1]).items():
            option = self._chosen(table, index[:-1], (k, *last))
            chosen = option if chosen is None else self.builder.select(is_here, option, chosen)
        return chosen

    def _in_copy(self, table: Table, index: tuple[Node, ...]) -> ir.Value:
        row = self.builder.mul(self.step, INTEGER(table.size))
        column = INTEGER(int(index[0].info) if index else 0)
        return self.builder.gep(self.copies[table], [self.builder.add(row, column)])

    def _in_each_lane(self, table: Table, index: tuple[Node, ...]) -> Iterator[ir.Value]:
        builder = self.builder
        for lane in map(INTEGER, range(LANES)):
            numbers = (builder.extract_element(self._number(i), lane) for i in index)
            offset = self._offset(table, [builder.fptosi(number, INTEGER) for number in numbers])
            yield self.frame.cell(table, builder.extract_element(self.sequence, lane), offset)
