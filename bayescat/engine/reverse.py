"""Reverse-mode differentiation of scalar expressions and of writes to tables.

Tables are only read, set and added to, all of which are linear, so going backwards never needs
what a table held: only the few numbers that a step read from it.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import count

from bayescat.engine.functions import log, sign
from bayescat.engine.lowering import VALUES, ScalarStep
from bayescat.engine.scalar import (
    ZERO,
    CannotLower,
    Node,
    Statement,
    Table,
    Write,
    apply,
    is_finite,
    is_state_row,
    load,
    loop_sum,
    nodes_of,
    outside,
    select,
    walk,
)

type Adjoints = dict[Node, Node]


def _times(adjoint: Node, factor: Node) -> Node:
    """0 if the adjoint is, so that an infinity in a branch that was not taken does no harm."""
    return adjoint * factor if is_finite(factor) else select(adjoint, adjoint * factor, 0)


def _over(adjoint: Node, divisor: Node) -> Node:
    """0 if the adjoint is, even where the divisor is 0."""
    return select(adjoint, adjoint / divisor, 0)


# From a node's adjoint, the node and its arguments, to what each argument receives.
_RULES: dict[str, Callable[..., tuple[Node, ...]]] = {
    "add": lambda g, out, x, y: (g, g),
    "sub": lambda g, out, x, y: (g, -g),
    "mul": lambda g, out, x, y: (_times(g, y), _times(g, x)),
    "div": lambda g, out, x, y: (_over(g, y), -_times(_over(g, y), out)),
    "remainder": lambda g, out, x, y: (g, _times(g, (out - x) / y)),
    "neg": lambda g, out, x: (-g,),
    "abs": lambda g, out, x: (_times(g, sign(x)),),
    "single": lambda g, out, x: (g,),
    "exp": lambda g, out, x: (_times(g, out),),
    "log": lambda g, out, x: (_over(g, x),),
    "sqrt": lambda g, out, x: (_over(g, out * 2),),
    "pow": lambda g, out, x, y: (
        _times(g, select(y, y * apply("pow", x, y - 1), 0)),
        select(x, _times(g, out * log(x)), 0),
    ),
    "select": lambda g, out, condition, x, y: (
        ZERO,
        select(condition, g, 0),
        select(condition, 0, g),
    ),
}


def adjoint_of(table: Table) -> Table:
    if table == VALUES:
        return replace(table, role="gradient", name="gradient")
    return replace(table, role="adjoint", name=f"{table.name}_adjoint")


class Reverse:
    """Differentiates the parts of one step with respect to the parameter values."""

    def __init__(self, step: ScalarStep) -> None:
        self._versions = count(1)
        writes = [*step.initial, *step.writes]
        order = walk([*nodes_of(writes), *step.outputs])
        self.active: set[Node] = set()
        self.active_tables = {VALUES.name}
        # A state that parameters reach makes its readers active, which may reach other states.
        while True:
            for node in order:
                if self._is_reached(node):
                    self.active.add(node)
            reached = {write.table.name for write in writes if write.value in self.active}
            if reached <= self.active_tables:
                break
            self.active_tables |= reached

    def _is_reached(self, node: Node) -> bool:
        if node.op == "load":
            return node.table.name in self.active_tables
        args = node.args[1:] if node.op == "select" else node.args
        return (node.op in _RULES or node.op == "sum") and not self.active.isdisjoint(args)

    def undo(self, writes: Sequence[Write]) -> tuple[list[Statement], list[tuple[Node, Node]]]:
        """Statements that take adjoints out of the written cells, and the nodes that get them."""
        statements: list[Statement] = []
        seeds: list[tuple[Node, Node]] = []
        for write in reversed(writes):
            if write.table.name not in self.active_tables:
                continue
            adjoint = adjoint_of(write.table)
            taken = load(adjoint, *write.index, version=next(self._versions))
            received = [(write.value, taken)] if write.value in self.active else []
            if not write.counter:
                statements += [taken] * len(received)
            elif write.adds and not any(map(is_state_row, walk([write.value], outside))):
                # The commonest kind, which can be summed here and now, without a copy.
                seed = write.value, _share(write.value, taken, write.counter)
                received = [*self.sweep([seed], outside)[0].items()]
                statements += [amount for _, amount in received]
            elif received:
                copy = Table("adjoint", f"row_{next(self._versions)}", (write.counter.info,))
                statements.append(Write(copy, (write.counter,), taken))
                amount = load(copy, write.counter)
                received = [(write.value, _share(write.value, amount, write.counter))]
            seeds += received
            if not write.adds:
                statements.append(Write(adjoint, write.index, ZERO))
        return statements, seeds

    def sweep(
        self, seeds: Iterable[tuple[Node, Node]], stop: Callable[[Node], bool]
    ) -> tuple[Adjoints, list[Write]]:
        """Push adjoints down. Returns those of the nodes that `stop`, and additions to tables."""
        adjoints: Adjoints = {}
        # What a loop's nodes owe to one outside it is added up term by term, and summed once.
        owed: dict[Node, Adjoints] = {}

        def receive(node: Node, share: Node, loop: Node | None = None) -> None:
            if node in self.active and share is not ZERO:
                account, key = (
                    (owed.setdefault(node, {}), loop)
                    if loop and outside(node)
                    else (adjoints, node)
                )
                account[key] = account.get(key, ZERO) + share

        for seed in seeds:
            receive(*seed)
        additions: list[Write] = []
        for node in reversed(walk(adjoints, stop)):
            for counter, term in owed.pop(node, {}).items():
                receive(node, loop_sum(term, counter))
            if stop(node) or node not in adjoints:
                continue
            adjoint = adjoints.pop(node)
            if node.op == "load":
                additions.append(Write(adjoint_of(node.table), node.args, adjoint, adds=True))
            elif node.op == "sum":
                if node.info == "max":
                    raise CannotLower("the slope of the largest number in a long row")
                receive(node.args[0], adjoint, node.args[1])
            else:
                for arg, share in zip(
                    node.args, _RULES[node.op](adjoint, node, *node.args), strict=True
                ):
                    receive(arg, share, node.counter if node.in_loop else None)
        return adjoints, additions


def _share(value: Node, amounts: Node, counter: Node) -> Node:
    """The adjoint of a value that was written along a row, given those of the row's cells."""
    return amounts if value.in_loop else loop_sum(amounts, counter)
