"""Lowers a step from whole tensors to the few cells that it reads and writes."""

from dataclasses import dataclass, replace
from math import prod

import pytensor.scalar as ps
from pytensor.graph import Variable
from pytensor.tensor.elemwise import Elemwise
from pytensor.tensor.subtensor import IncSubtensor

from bayescat.engine.elements import Elements, Index, within
from bayescat.engine.scalar import (
    SMALL_TABLE,
    ZERO,
    CannotLower,
    Node,
    Table,
    Write,
    constant,
    counter,
    load,
    select,
)
from bayescat.engine.step import Step

VALUES = Table("values", "values", (None,))


@dataclass(frozen=True)
class ScalarStep:
    """A step over single numbers. Every load in it sees the state as the step found it."""

    initial: list[Write]  # onto tables of zeros
    writes: list[Write]
    outputs: list[Node]


def lower(step: Step, unroll_up_to: int) -> ScalarStep:
    tables = {
        symbol: Table("state", f"state_{k}", symbol.type.shape)
        for k, symbol in enumerate(step.state)
    }
    inputs: dict[Variable, Node | Table] = dict(tables)
    inputs[step.observed] = load(Table("step", "observed"))
    for k, symbol in enumerate(step.lookups):
        inputs[symbol] = Table("lookup", f"lookup_{k}", symbol.type.shape)
    for role, name, symbols in [
        ("step", "columns", step.columns),
        ("step", "varying_slots", step.varying),
        ("steady", "steady_slots", step.steady),
    ]:
        for k, symbol in enumerate(symbols):
            cell = load(Table(role, name, (len(symbols),)), constant(k))
            inputs[symbol] = cell if name == "columns" else load(VALUES, cell)

    elements = Elements(inputs, [*step.next_state, *step.outputs], unroll_up_to)
    initial, writes = [], []
    for symbol, start, following in zip(
        step.state, step.initial_state, step.next_state, strict=True
    ):
        if following.type.shape != symbol.type.shape:
            raise CannotLower(f"the state {symbol.name!r}, whose shape may change")
        initial += _initial_writes(elements, tables[symbol], start)
        writes += _writes(elements, tables[symbol], following)
    outputs = [elements.at(output, ()) for output in step.outputs]
    return ScalarStep(initial, writes, outputs)


def _initial_writes(elements: Elements, table: Table, start: Variable) -> list[Write]:
    lengths = elements.shape(start)
    anywhere = elements.at(start, tuple(counter(n, axis) for axis, n in enumerate(lengths)))
    if anywhere is ZERO:
        return []
    if prod(lengths) > SMALL_TABLE and not anywhere.in_loop:
        flat = replace(table, shape=(prod(lengths),))
        return [Write(flat, (counter(prod(lengths)),), anywhere, adds=True)]
    return [Write(table, at, elements.at(start, at)) for at in elements.rows(lengths)]


def _writes(elements: Elements, table: Table, tensor: Variable) -> list[Write]:
    """The writes that turn the state's table into `tensor`."""
    if elements.inputs.get(tensor) is table:
        return []
    op = tensor.owner and tensor.owner.op
    if isinstance(op, IncSubtensor):
        before = _writes(elements, table, tensor.owner.inputs[0])
        return before + _region_writes(elements, table, tensor)
    if (switch := _guarded_change(tensor)) is not None:
        condition, changed, unchanged = switch
        always = _writes(elements, table, unchanged)
        holds = elements.at(condition, (ZERO,) * condition.ndim)
        # Where the condition fails, every cell keeps its value from `unchanged`.
        return always + [
            replace(
                w, value=select(holds, w.value, 0 if w.adds else elements.at(unchanged, w.index))
            )
            for w in _writes(elements, table, changed)[len(always) :]
        ]
    positions = elements.rows(elements.shape(tensor))
    return [Write(table, at, elements.at(tensor, at)) for at in positions]


def _guarded_change(tensor: Variable) -> list[Variable] | None:
    """The inputs of ``switch(condition, changed, unchanged)``, if one tensor leads to the other."""
    op = tensor.owner and tensor.owner.op
    if isinstance(op, Elemwise) and isinstance(op.scalar_op, ps.Switch):
        condition, changed, unchanged = tensor.owner.inputs
        if all(condition.type.broadcastable) and unchanged in _earlier_versions(changed):
            return tensor.owner.inputs
    return None


def _earlier_versions(tensor: Variable) -> list[Variable]:
    if tensor.owner and isinstance(tensor.owner.op, IncSubtensor):
        return [tensor, *_earlier_versions(tensor.owner.inputs[0])]
    if (switch := _guarded_change(tensor)) is not None:
        return [tensor, *_earlier_versions(switch[2])]
    return [tensor]


def _region_writes(elements: Elements, table: Table, tensor: Variable) -> list[Write]:
    op, (before, written, *picks) = tensor.owner.op, tensor.owner.inputs
    adds, region = not op.set_instead_of_inc, elements.region(op, picks, before)
    lengths = [
        len(pick) if isinstance(pick, range) else length
        for pick, length in zip(region, elements.shape(before), strict=True)
        if not isinstance(pick, Node)
    ]
    positions: list[Index]
    if adds and region and region[-1] is None and lengths[-1] > elements.unroll_up_to:
        positions = [(*at, counter(lengths[-1])) for at in elements.positions(lengths[:-1])]
    else:
        positions = elements.rows(lengths)
    return [
        Write(table, within(region, at), elements.broadcast_at(written, at), adds)
        for at in positions
    ]
