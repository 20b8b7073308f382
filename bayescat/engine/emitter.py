"""Writes scalar statements as LLVM instructions, on single numbers or on vectors of them."""

import math
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import Any

from llvmlite import ir
from numba.core import cgutils

from bayescat.engine import elementary
from bayescat.engine.elementary import DOUBLE, FUSE, INTEGER
from bayescat.engine.frame import Frame
from bayescat.engine.lanes import VECTOR, add_lanes, widened
from bayescat.engine.scalar import Node, Statement, Table, Write, nodes_of, outside_loop, walk

_ARITHMETIC = {"add": "fadd", "sub": "fsub", "mul": "fmul", "div": "fdiv", "remainder": "frem"}
_COMPARISONS = {"less": "<", "at_most": "<=", "equal": "=="}
_INTRINSICS = {"abs": "fabs", "sqrt": "sqrt", "pow": "pow", "floor": "floor", "truncate": "trunc"}
_BIT = ir.IntType(1)


@dataclass
class Emitter:
    """Emits each node once. A value is a float, a bit or an integer until its use says which."""

    builder: ir.IRBuilder
    frame: Frame
    sequence: ir.Value  # its row in the steady tables
    step: ir.Value  # its row in the others
    place: ir.Value  # on the tape
    taped: Mapping[Node, Table] = field(default_factory=dict)
    real_lanes: ir.Value | None = None  # in a vector of steps, those inside the sequence
    known: dict[Node, ir.Value] = field(default_factory=dict)

    def inside(self, **changes: object) -> Emitter:
        """An emitter for the body of a loop, which forgets its own values when the loop ends."""
        return replace(self, known=dict(self.known), **changes)  # type: ignore[arg-type]

    def run(self, statements: Iterable[Statement]) -> None:
        """Neighbouring sums share their loops, and so do neighbouring writes along one axis."""
        for kind, group in groupby(statements, _kind):
            some: list[Any] = list(group)
            if kind == "sums":
                self._sums(some)
            elif kind == "single":
                for each in some:
                    self._evaluate(each) if isinstance(each, Node) else self._write(each)
            else:
                with self._loop(some[0].counter, nodes_of(some)) as body:
                    for each in some:
                        body._write(each)

    def _is_leaf(self, node: Node) -> bool:
        return node in self.known or node in self.taped or node.op == "sum"

    def _evaluate(self, root: Node) -> ir.Value:
        for node in walk([root], self._is_leaf):
            if node not in self.known:
                self.known[node] = self._emit(node)
        return self.known[root]

    def _number(self, node: Node) -> ir.Value:
        value = self._evaluate(node)
        if value.type == INTEGER:
            value = self.builder.sitofp(value, DOUBLE)
        elif value.type == elementary.like(value, _BIT):
            value = self.builder.uitofp(value, elementary.like(value, DOUBLE))
        return value

    def _alike(self, nodes: Iterable[Node]) -> list[ir.Value]:
        """Their numbers, all as vectors if any is one."""
        numbers = [self._number(node) for node in nodes]
        widest = next((number.type for number in numbers if number.type != DOUBLE), DOUBLE)
        return [widened(self.builder, number, widest) for number in numbers]

    def _integer(self, node: Node) -> ir.Value:
        value = self._evaluate(node)
        return value if value.type == INTEGER else self.builder.fptosi(self._number(node), INTEGER)

    def _emit(self, node: Node) -> ir.Value:
        builder = self.builder
        if node in self.taped:
            return self._read(self.taped[node], (node.counter,) if node.in_loop else ())
        match node.op:
            case "constant":
                return DOUBLE(node.info)
            case "load":
                return self._read(node.table, node.args)
            case "index":
                return self._index(node)
            case "sum":
                self._sums([node])
                return self.known[node]
        numbers = self._alike(node.args)
        if node.op in _ARITHMETIC:
            return getattr(builder, _ARITHMETIC[node.op])(*numbers, flags=FUSE)
        if node.op in _COMPARISONS:
            return builder.fcmp_ordered(_COMPARISONS[node.op], *numbers)
        if node.op in _INTRINSICS:
            return self._call(_INTRINSICS[node.op], numbers)
        match node.op:
            case "neg":
                return builder.fneg(numbers[0], flags=FUSE)
            case "opaque":
                return numbers[0]
            case "single":
                single = builder.fptrunc(numbers[0], elementary.like(numbers[0], ir.FloatType()))
                return builder.fpext(single, numbers[0].type)
            case "select":
                holds = builder.fcmp_unordered("!=", numbers[0], numbers[0].type(0.0))
                return builder.select(holds, *numbers[1:])
        return getattr(elementary, node.op)(builder, numbers[0])

    def _length(self, index: Node) -> ir.Value:
        is_static = isinstance(index.info, int)
        return INTEGER(index.info) if is_static else self.frame.length(index.info)

    def _index(self, node: Node) -> ir.Value:
        """Count a negative position from the end, and leave the kernel if it is out of range."""
        builder, length = self.builder, self._length(node)
        # An index is usually a number cast to an integer, which the conversion repeats.
        source = node.args[0].args[0] if node.args[0].op == "truncate" else node.args[0]
        is_known = source in self.known or source in self.taped
        position, before = self._integer(source if is_known else node.args[0]), builder.block
        with builder.if_then(builder.icmp_unsigned(">=", position, length), likely=False):
            from_end = builder.add(position, length)
            self.frame.fail_if(builder.icmp_unsigned(">=", from_end, length))
            wrapping = builder.block
        result = builder.phi(INTEGER)
        result.add_incoming(position, before)
        result.add_incoming(from_end, wrapping)
        return result

    def _call(self, intrinsic: str, numbers: list[ir.Value]) -> ir.Value:
        kind = numbers[0].type
        suffix = "f64" if kind == DOUBLE else f"v{kind.count}f64"
        signature = ir.FunctionType(kind, [number.type for number in numbers])
        name = f"llvm.{intrinsic}.{suffix}"
        function = cgutils.get_or_insert_function(self.builder.module, signature, name)
        return self.builder.call(function, numbers)

    def _offset(self, table: Table, positions: list[ir.Value]) -> ir.Value:
        offset = INTEGER(0)
        for position, length in zip(positions, table.shape, strict=True):
            offset = self.builder.add(self.builder.mul(offset, INTEGER(length or 0)), position)
        return offset

    def _pointer(self, table: Table, index: tuple[Node, ...]) -> ir.Value:
        row = {"steady": self.sequence, "tape": self.place}.get(table.role, self.step)
        pointer = self.frame.cell(table, row, self._offset(table, [*map(self._integer, index)]))
        if self.real_lanes is None:
            return pointer
        return self.builder.bitcast(pointer, VECTOR.as_pointer())

    def _read(self, table: Table, index: tuple[Node, ...]) -> ir.Value:
        if table.role == "total" and not self.frame.vector:
            lanes = self.builder.bitcast(self._pointer(table, index), VECTOR.as_pointer())
            return add_lanes(self.builder, self.builder.load(lanes, align=8))
        return self.builder.load(self._pointer(table, index), align=8)

    def _write(self, write: Write) -> None:
        value, pointer = self._number(write.value), self._pointer(write.table, write.index)
        value = widened(self.builder, value, pointer.type.pointee)
        if write.adds:
            if self.real_lanes is not None:
                value = self.builder.select(self.real_lanes, value, VECTOR(0.0))
            value = self.builder.fadd(self.builder.load(pointer, align=8), value, flags=FUSE)
        elif write.table.role == "output":  # what overhangs belongs to another sequence
            value = self.builder.select(self.real_lanes, value, self.builder.load(pointer, align=8))
        self.builder.store(value, pointer, align=8)

    @contextmanager
    def _loop(self, counter: Node, nodes: list[Node]) -> Iterator[Emitter]:
        self.run(outside_loop(nodes))
        with cgutils.for_range(self.builder, INTEGER(counter.info)) as loop:
            body = self.inside()
            body.known[counter] = loop.index
            yield body

    def _sums(self, nodes: list[Node]) -> None:
        """Those that need no other come first, in one loop for each counter."""

        def is_due(node: Node) -> bool:
            return node.op == "sum" and node not in self.known and node not in self.taped

        while nodes := [*filter(is_due, nodes)]:
            ready = [x for x in nodes if not any(map(is_due, walk(x.args[:1], self._is_leaf)))]
            ready = ready or nodes[:1]
            self._one_loop([node for node in ready if node.args[1] is ready[0].args[1]])

    def _one_loop(self, nodes: list[Node]) -> None:
        builder, terms = self.builder, [node.args[0] for node in nodes]
        self.run(outside_loop(terms))
        starts = [self.frame.type_of(x.args[0])(-math.inf if x.info else 0.0) for x in nodes]
        totals = [cgutils.alloca_once_value(builder, start) for start in starts]
        with self._loop(nodes[0].args[1], []) as body:
            for node, total in zip(nodes, totals, strict=True):
                old = builder.load(total)
                new = widened(builder, body._number(node.args[0]), old.type)
                if node.info == "max":
                    builder.store(self._call("maximum", [old, new]), total)
                else:  # freedom to reorder the additions is what lets LLVM vectorise the loop
                    builder.store(builder.fadd(old, new, flags=(*FUSE, "reassoc", "nsz")), total)
        self.known |= {node: builder.load(x) for node, x in zip(nodes, totals, strict=True)}


def _kind(statement: Statement) -> object:
    if isinstance(statement, Node):
        return "sums" if statement.op == "sum" else "single"
    return [node.loop for node in statement.index] if statement.counter else "single"
