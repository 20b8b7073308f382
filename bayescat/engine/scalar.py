"""The kernel's language: expressions over single numbers, and writes to tables.

Equal expressions are one object, so whatever a step repeats is computed once.
"""

import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from math import isfinite, prod
from typing import Any
from weakref import WeakValueDictionary

SMALL_TABLE = 64  # cells; up to here, working on them all can be cheaper than indexing


class CannotLower(Exception):
    """The step does something that the kernel cannot. The message says what."""


@dataclass(frozen=True)
class Table:
    """An array in memory. Its `role` says where it lives and when its contents change.

    state      carried from step to step
    adjoint    the gradient with respect to a state table
    values     the parameters; `gradient` is their adjoint
    lookup     read-only data
    steady     one row a sequence: the slots of steady parameters
    step       one row a step: columns, observations, weights, slots of varying parameters
    tape       one row a step, handed between the passes
    total      a sum over the steps of a sequence
    output     one number a step
    """

    role: str
    name: str
    shape: tuple[int | None, ...] = ()

    @property
    def size(self) -> int:
        """Its cells, or those of one row where there is a row for each step or sequence."""
        return prod(length or 0 for length in self.shape)

    @property
    def is_owned(self) -> bool:
        """Whether each sequence has its own, which starts at zero."""
        return self.role in ("state", "adjoint", "total")


@dataclass(frozen=True, eq=False, repr=False)
class Node:
    """An operation on other nodes. Conditions and indices are numbers too."""

    op: str
    args: tuple[Node, ...]
    info: Any
    reads: frozenset[str]  # roles of all the tables that it depends on
    loop: tuple[int, int] | None  # the length and the axis of the counter that it depends on

    @property
    def in_loop(self) -> bool:
        return self.loop is not None

    def __add__(self, other: Node | float) -> Node:
        return apply("add", self, other)

    def __sub__(self, other: Node | float) -> Node:
        return apply("sub", self, other)

    def __mul__(self, other: Node | float) -> Node:
        return apply("mul", self, other)

    def __truediv__(self, other: Node | float) -> Node:
        return apply("div", self, other)

    def __neg__(self) -> Node:
        return apply("neg", self)

    @property
    def counter(self) -> Node:
        """That of the loop which it is in."""
        assert self.loop
        return counter(*self.loop)

    @property
    def table(self) -> Table:
        """The table that a load reads."""
        return self.info[0]


@dataclass(frozen=True)
class Write:
    """Set or add to one cell of a table, or a row of cells if an index is in a loop."""

    table: Table
    index: tuple[Node, ...]
    value: Node
    adds: bool = False

    @property
    def counter(self) -> Node | None:
        return next((node.counter for node in self.index if node.in_loop), None)


# A bare node as a statement means "evaluate this now, before later writes change its tables".
type Statement = Node | Write

_existing: WeakValueDictionary[tuple, Node] = WeakValueDictionary()


def _node(op: str, args: Sequence[Node] = (), info: Any = None) -> Node:
    key = (op, tuple(args), info)
    if (node := _existing.get(key)) is None:
        reads = frozenset([info[0].role] if op == "load" else []).union(*(a.reads for a in args))
        loop = None if op == "sum" else next((arg.loop for arg in args if arg.loop), None)
        loop = (info, int(args[0].info)) if op == "counter" else loop
        node = _existing[key] = Node(op, tuple(args), info, reads, loop)
    return node


def constant(value: float) -> Node:
    return _node("constant", info=float(value))


ZERO, ONE = constant(0), constant(1)

_FOLDS: dict[str, Callable[..., float]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "neg": operator.neg,
    "less": operator.lt,
    "at_most": operator.le,
    "equal": operator.eq,
    "opaque": float,
}


def apply(op: str, *operands: Node | float) -> Node:
    """Build an operation, dropping the work that zeros and ones make needless."""
    args = [x if isinstance(x, Node) else constant(x) for x in operands]
    if op in _FOLDS and all(arg.op == "constant" for arg in args):
        return constant(_FOLDS[op](*(arg.info for arg in args)))
    match op, args:
        case ("add" | "sub", [x, y]) if y is ZERO:
            return x
        case ("add" | "sub", [x, y]) if x is ZERO:
            return y if op == "add" else -y
        case ("mul", [x, y]) if ONE in args:
            return y if x is ONE else x
        case ("mul", [x, y]) if ZERO in args and is_finite(x) and is_finite(y):
            return ZERO
        case ("div", [x, y]) if y is ONE or (x is ZERO and y.op == "constant" and abs(y.info) > 0):
            return x
        case ("equal" | "at_most", [x, y]) if x is y and is_finite(x):
            return ONE
        case ("select", [condition, x, y]) if x is y or condition.op == "constant":
            return y if condition is ZERO else x
    return _node(op, args)


def is_finite(node: Node) -> bool:
    """Whether the node is sure to be neither infinite nor NaN, whatever the step's inputs."""
    if node.op == "constant":
        return isfinite(node.info)
    return node.op in ("index", "counter", "less", "at_most", "equal")


def select(condition: Node, if_true: Node | float, if_false: Node | float) -> Node:
    return apply("select", condition, if_true, if_false)


def as_index(position: Node, length: int | Table | None) -> Node:
    """A position on an axis: counted from the end if negative, and checked when the kernel runs.

    A table stands for its first axis, whose length is not known until then.
    """
    if isinstance(length, int):
        if position.op == "constant" and -length <= position.info < length:
            return constant(position.info % length)
        is_checked = position.op in ("index", "counter") and isinstance(position.info, int)
        if is_checked and position.info <= length:
            return position
    return _node("index", [position], length)


def load(table: Table, *index: Node, version: int = 0) -> Node:
    """Read a cell. Reads of a table at different moments take different versions."""
    checked = [as_index(i, n or table) for i, n in zip(index, table.shape, strict=True)]
    return _node("load", checked, (table, version))


def counter(length: int, axis: int = 0) -> Node:
    """Every position from 0 up to `length`. Counters of different axes are different nodes."""
    return _node("counter", [constant(axis)], length)


def loop_sum(term: Node, over: Node) -> Node:
    return ZERO if term is ZERO else _node("sum", [term, over])


def loop_max(term: Node, over: Node) -> Node:
    """The largest term, or NaN if any is. To all but its own rules it is a sum."""
    return _node("sum", [term, over], "max")


def walk(roots: Iterable[Node], stop: Callable[[Node], bool] = lambda _: False) -> list[Node]:
    """The nodes under `roots`, each after its arguments, not looking beneath those that `stop`."""
    order: dict[Node, None] = {}
    stack = [(root, False) for root in reversed(list(roots))]
    while stack:
        node, is_ready = stack.pop()
        if node in order:
            continue
        if is_ready or stop(node):
            order[node] = None
        else:
            stack += [(node, True), *((arg, False) for arg in reversed(node.args))]
    return list(order)


def frontier(roots: Iterable[Node], stop: Callable[[Node], bool]) -> list[Node]:
    """The topmost nodes under `roots` that `stop`, constants aside."""
    return [node for node in walk(roots, stop) if stop(node) and node.op != "constant"]


def outside(node: Node) -> bool:
    return not node.in_loop


def is_state_row(node: Node) -> bool:
    return node.op == "load" and node.in_loop and node.table.role == "state"


def outside_loop(roots: Iterable[Node]) -> list[Node]:
    """What must be known before a loop over `roots` starts."""
    return frontier(roots, outside)


def nodes_of(statements: Iterable[Statement]) -> list[Node]:
    return [
        node
        for statement in statements
        for node in (
            [statement] if isinstance(statement, Node) else [*statement.index, statement.value]
        )
    ]
