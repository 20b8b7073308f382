"""Splits a step into the passes that a kernel makes over each sequence.

When scoring, the actions are data, so the next state never needs the policy. Only the state's own
arithmetic has to run step by step; the policy, where the exponentials are, runs many steps at once.
"""

from collections.abc import Callable
from dataclasses import dataclass

from bayescat.engine.lowering import ScalarStep
from bayescat.engine.reverse import Reverse
from bayescat.engine.scalar import (
    ONE,
    CannotLower,
    Node,
    Statement,
    Table,
    Write,
    frontier,
    is_state_row,
    load,
    nodes_of,
    outside,
    outside_loop,
    walk,
)

_COSTLY = {"exp", "log", "sqrt", "pow", "div", "sum"}
_LARGEST_STEP = 20_000


@dataclass(frozen=True)
class Passes:
    start: list[Statement]  # once: whatever is steady, and the initial state
    opening: list[Statement]  # step by step: copy long rows of the state, and run the loops
    forward: list[Statement]  # and then advance the state, and tape what later passes need
    parallel: list[Statement]  # many steps at once: the outputs, and their adjoints
    backward: list[Statement]  # step by step, last first
    finish: list[Statement]  # once: from the steady adjoints to the gradient
    taped: dict[Node, Table]  # where later passes find the forward pass's numbers
    rows: dict[Node, Table]  # where all passes find those copies
    n_outputs: int
    has_gradient: bool

    @property
    def statements(self) -> list[Statement]:
        return [
            *self.start,
            *self.opening,
            *self.forward,
            *self.parallel,
            *self.backward,
            *self.finish,
        ]

    @property
    def tables(self) -> list[Table]:
        written = (x.table for x in self.statements if isinstance(x, Write))
        read = (node.table for node in walk(nodes_of(self.statements)) if node.op == "load")
        return list(dict.fromkeys([*written, *read]))


def plan(step: ScalarStep, *, gradient: bool, is_weighted: bool = True) -> Passes:
    """The passes for a step's outputs and, if asked, for the weighted gradient of the first."""
    if (n_nodes := len(walk([*nodes_of(step.writes), *step.outputs]))) > _LARGEST_STEP:
        raise CannotLower(f"{n_nodes:,} separate operations")
    serial = set(walk(nodes_of(step.writes)))

    def is_serial(node: Node) -> bool:
        return _is_steady(node) or node in serial or node.op in ("load", "index", "sum")

    parallel: list[Statement] = [
        Write(Table("output", str(k)), (), output) for k, output in enumerate(step.outputs)
    ]
    backward: list[Statement] = []
    finish: list[Statement] = []
    if gradient:
        weight = load(Table("step", "weights")) if is_weighted else ONE
        adjoint_writes, backward, finish = _reverse_passes(step, weight, is_serial)
        parallel += adjoint_writes

    needed = frontier(nodes_of(parallel), is_serial)
    needed += [node for node in frontier(nodes_of(backward), _is_forward) if _is_worth_taping(node)]
    taped = {
        node: Table("tape", f"value_{k}")
        for k, node in enumerate(dict.fromkeys(needed))
        if not _is_steady(node)
    }
    # A loop that runs while the state changes, or after it has, reads a copy of its rows.
    later = walk([write.value for write in step.writes if write.counter], outside)
    later += walk(nodes_of(backward), _is_forward)
    rows = {
        node: Table("tape", f"row_{k}", (node.counter.info,))
        for k, node in enumerate(dict.fromkeys(filter(is_state_row, later)))
    }
    opening: list[Statement] = [
        Write(table, (node.counter,), load(node.table, *node.args, version=-1))
        for node, table in rows.items()
    ]

    forward: list[Statement] = [Write(table, (), node) for node, table in taped.items()]
    forward += [*outside_loop(nodes_of(step.writes)), *step.writes]
    opening += _loops_in(forward, _is_steady)
    steady = frontier(nodes_of([*forward, *parallel, *backward]), _is_steady)
    start: list[Statement] = [*steady, *step.initial]
    passes = start, opening, forward, parallel, backward, finish
    return Passes(*passes, taped, rows, len(step.outputs), gradient)


def _loops_in(statements: list[Statement], is_known: Callable[[Node], bool]) -> list[Statement]:
    """Their sums, as statements that stand together, so that they can share a loop."""
    return [x for x in walk(nodes_of(statements), is_known) if x.op == "sum" and not is_known(x)]


def _reverse_passes(
    step: ScalarStep, weight: Node, is_serial: Callable[[Node], bool]
) -> tuple[list[Statement], list[Statement], list[Statement]]:
    reverse = Reverse(step)
    parallel: list[Statement] = []
    backward, seeds = reverse.undo(step.writes)
    finish, steady_seeds = reverse.undo(step.initial)

    def hand_over(node: Node, adjoint: Node, statements: list[Statement]) -> None:
        """Leave an adjoint for the pass in which the node was computed."""
        is_steady = _is_steady(node)
        cell = Table("total" if is_steady else "tape", f"adjoint_{len(seeds) + len(steady_seeds)}")
        statements.append(Write(cell, (), adjoint, adds=is_steady))
        (steady_seeds if is_steady else seeds).append((node, load(cell)))

    adjoints, _ = reverse.sweep([(step.outputs[0], weight)], is_serial)
    for node, adjoint in adjoints.items():
        hand_over(node, adjoint, parallel)

    adjoints, writes = reverse.sweep(seeds, _is_steady)
    additions: list[Statement] = [*writes]
    for node, adjoint in adjoints.items():
        hand_over(node, adjoint, additions)
    backward += [*_loops_in(additions, _is_forward), *additions]

    return parallel, backward, [*finish, *reverse.sweep(steady_seeds, lambda _: False)[1]]


def _is_steady(node: Node) -> bool:
    return not node.in_loop and node.reads <= {"steady", "values", "lookup"}


def _is_forward(node: Node) -> bool:
    return not node.in_loop and node.reads.isdisjoint({"adjoint", "tape"})


def _is_worth_taping(node: Node) -> bool:
    """The state has moved on, so what came from it must be taped; cheap data is read again."""
    return "state" in node.reads or any(part.op in _COSTLY for part in walk([node], _is_steady))
