"""Writes scalar statements as LLVM instructions, on single numbers or on vectors of them."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from llvmlite import ir
from numba.core import cgutils

from bayescat.engine import elementary
from bayescat.engine.elementary import DOUBLE, FUSE, INTEGER
from bayescat.engine.frame import Frame
from bayescat.engine.lanes import VECTOR, add_lanes, widened
from bayescat.engine.scalar import Node, Statement, Table, Write, outside_loop, walk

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
        for statement in statements:
            if isinstance(statement, Node):
                self._evaluate(statement)
            elif statement.counter:
                with self._loop(statement.counter, [*statement.index, statement.value]) as body:
                    body._write(statement)
            else:
                self._write(statement)

    def _evaluate(self, root: Node) -> ir.Value:
        def is_leaf(node: Node) -> bool:
            return node in self.known or node in self.taped or node.op == "sum"

        for node in walk([root], is_leaf):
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
            return self._read(self.taped[node], ())
        match node.op:
            case "constant":
                return DOUBLE(node.info)
            case "load":
                return self._read(node.table, node.args)
            case "index":
                return self._index(node)
            case "sum":
                return self._sum(*node.args)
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

    def _sum(self, term: Node, counter: Node) -> ir.Value:
        kind = self.frame.type_of(term)
        total = cgutils.alloca_once_value(self.builder, kind(0.0))
        with self._loop(counter, [term]) as body:
            number = widened(self.builder, body._number(term), kind)
            # Freedom to reorder the additions is what lets LLVM vectorise the loop.
            flags = (*FUSE, "reassoc", "nsz")
            added = self.builder.fadd(self.builder.load(total), number, flags=flags)
            self.builder.store(added, total)
        return self.builder.load(total)
