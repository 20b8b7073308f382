"""Answers one question about a step's graph: which scalar expression is `tensor[index]`?

Elements are worked out on demand, so a table that a step indexes is never copied, and of a policy
only the chosen action's logarithm is taken.
"""

from collections.abc import Callable, Sequence
from functools import cache, partial
from itertools import product
from math import prod

import numpy as np
from pytensor.compile.builders import OpFromGraph
from pytensor.compile.ops import TypeCastingOp
from pytensor.gradient import DisconnectedGrad, ZeroGrad
from pytensor.graph import Constant, Variable, ancestors, graph_replace
from pytensor.scalar import Add, Maximum, Mul
from pytensor.tensor import basic, special, subtensor
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import CAReduce, DimShuffle, Elemwise
from pytensor.tensor.math import Dot
from pytensor.tensor.reshape import JoinDims, SplitDims
from pytensor.tensor.shape import Reshape, Shape, SpecifyShape

from bayescat.engine import scalar
from bayescat.engine.functions import equal, exp, is_infinite, log, maximum, scalar_function
from bayescat.engine.scalar import ZERO, CannotLower, Node, Table, apply, constant, select

type Index = tuple[Node, ...]

_SAME_VALUE = (SpecifyShape, basic.ScalarFromTensor, basic.TensorFromScalar)
_RESHAPES = (Reshape, JoinDims, SplitDims)
_SOFTMAXES = (special.Softmax, special.LogSoftmax, special.LogSumExp)
_LONGEST_CHOICE = 64
_LOOPS = {Add: scalar.loop_sum, Maximum: scalar.loop_max}


class Elements:
    """The elements of every tensor under `outputs`, given its inputs as nodes or tables.

    Sums over more than `unroll_up_to` terms stay loops.
    """

    def __init__(
        self, inputs: dict[Variable, Node | Table], outputs: Sequence[Variable], unroll_up_to: int
    ) -> None:
        self.inputs, self.unroll_up_to = inputs, unroll_up_to
        self.at = cache(self._at)
        self._inlined = cache(_inline)
        self._wholly_needed = {
            tensor.owner.inputs[0]
            for tensor in ancestors(outputs)
            if tensor.owner and isinstance(tensor.owner.op, (CAReduce, *_SOFTMAXES))
        }

    def shape(self, tensor: Variable) -> tuple[int, ...]:
        lengths = getattr(tensor.type, "shape", ())
        if None in lengths:
            raise CannotLower(f"{tensor}, whose shape is not known in advance")
        return lengths

    def broadcast_at(self, tensor: Variable, index: Index) -> Node:
        """The element that NumPy's broadcasting puts at `index` of a larger tensor."""
        lengths = getattr(tensor.type, "shape", ())
        own = index[len(index) - len(lengths) :]
        return self.at(
            tensor, tuple(ZERO if n == 1 else i for i, n in zip(own, lengths, strict=True))
        )

    def region(self, op: subtensor.Subtensor, inputs: Sequence[Variable], of: Variable) -> list:
        """What a basic indexing operation picks on each axis: a node, a range, or None for all."""
        picks = subtensor.unflatten_index_variables(inputs, op.idx_list)
        region: list[Node | range | None] = [None] * of.ndim
        for axis, (pick, length) in enumerate(zip(picks, of.type.shape, strict=False)):
            if not isinstance(pick, slice):
                position = self.at(pick, ())
                if length is None and not self._is_from_a_table(of):
                    raise CannotLower(f"an index into {of}, whose length is not known in advance")
                region[axis] = position if length is None else scalar.as_index(position, length)
            elif pick != slice(None):
                ends = [
                    x if x is None else self._known(x) for x in (pick.start, pick.stop, pick.step)
                ]
                region[axis] = range(self.shape(of)[axis])[slice(*ends)]
        return region

    def _is_from_a_table(self, tensor: Variable) -> bool:
        """Whether an index into it reaches a table of data, where the kernel checks it."""
        tables = (self.inputs.get(source) for source in ancestors([tensor]))
        return any(isinstance(table, Table) and None in table.shape for table in tables)

    def _known(self, tensor: Variable) -> int:
        if (node := self.at(tensor, ())).op != "constant":
            raise CannotLower("a slice whose ends change from step to step")
        return int(node.info)

    def _at(self, tensor: Variable, index: Index) -> Node:
        if (given := self.inputs.get(tensor)) is not None:
            return scalar.load(given, *index) if isinstance(given, Table) else given
        if isinstance(tensor, Constant):
            if np.unique(tensor.data).size == 1:
                return constant(np.ravel(tensor.data)[0])
            return self._choose(tensor, index, lambda at: constant(tensor.data[at]))
        if tensor.owner is None:
            raise CannotLower(f"{tensor}, which is neither a constant nor an input of the step")
        is_picked = tensor in self._wholly_needed and any(i.op == "index" for i in index)
        if is_picked and max(self.shape(tensor)) <= self.unroll_up_to:
            return self._choose(tensor, index, lambda at: self.at(tensor, _nodes(at)))
        return self._computed(tensor, index)

    def _computed(self, tensor: Variable, index: Index) -> Node:
        op, inputs = tensor.owner.op, tensor.owner.inputs
        match op:
            case Elemwise(scalar_op=Mul()) if any(map(self._is_plain_zero, inputs)):
                return ZERO
            case Elemwise():
                function = scalar_function(op.scalar_op, tensor.dtype)
                return function(*(self.broadcast_at(x, index) for x in inputs))
            case DimShuffle():
                source = dict(zip(op.new_order, index, strict=True))
                return self.at(inputs[0], tuple(source.get(k, ZERO) for k in range(inputs[0].ndim)))
            case subtensor.Subtensor():
                return self.at(inputs[0], within(self.region(op, inputs[1:], inputs[0]), index))
            case subtensor.IncSubtensor():
                return self._after_write(tensor, index)
            case CAReduce():
                terms, lengths = self._along(inputs[0], op.axis, index)
                combine = scalar_function(op.scalar_op, tensor.dtype)
                if 0 in lengths:
                    return _of_no_terms(op)
                may_loop = _loop_free(index) and tensor.dtype != "bool"
                looping = _LOOPS.get(type(op.scalar_op)) if may_loop else None
                return self._reduce(terms, lengths, combine, looping)
            case Dot() | Blockwise(core_op=Dot()):
                return self._product(inputs[0], inputs[1], index)
            case basic.Alloc():
                return self.broadcast_at(inputs[0], index)
            case basic.MakeVector():
                return self._choose(tensor, index, lambda at: self.at(inputs[at[0]], ()))
            case basic.Join():
                return self._choose(tensor, index, partial(self._joined, tensor))
            case basic.Eye():
                return equal(index[0] + self.at(inputs[2], ()), index[1])
            case basic.ARange():
                return self.at(inputs[0], ()) + index[0] * self.at(inputs[2], ())
            case Shape():
                return self._choose(
                    tensor, index, lambda at: constant(self.shape(inputs[0])[at[0]])
                )
            case DisconnectedGrad() | ZeroGrad():
                return apply("opaque", self.at(inputs[0], index))
            case _ if isinstance(op, _SAME_VALUE) or type(op) is TypeCastingOp:
                return self.at(inputs[0], index)
            case _ if isinstance(op, _RESHAPES):
                return self._choose(tensor, index, partial(self._reshaped, tensor))
            case _ if isinstance(op, _SOFTMAXES):
                return self._softmax(tensor, index)
            case OpFromGraph():
                return self.at(self._inlined(tensor), index)
        raise CannotLower(f"the operation {op}")

    def _is_plain_zero(self, factor: Variable) -> bool:
        """PyTensor takes a product with such a factor to be 0, even if the other is infinite."""
        if all(factor.type.broadcastable):
            return self.at(factor, (ZERO,) * factor.ndim) is ZERO
        return basic.get_underlying_scalar_constant_value(factor, raise_not_constant=False) == 0

    def _choose(
        self, tensor: Variable, index: Index, element: Callable[[tuple[int, ...]], Node]
    ) -> Node:
        """Pick among elements at fixed positions by comparing, which needs no memory or branch."""
        for axis, position in enumerate(index):
            if position.op == "constant":
                continue
            if (length := self.shape(tensor)[axis]) > _LONGEST_CHOICE:
                raise CannotLower(f"a changing index into {tensor}, which is {length} long")
            *others, chosen = (
                self._choose(tensor, (*index[:axis], constant(k), *index[axis + 1 :]), element)
                for k in range(length)
            )
            for k, other in enumerate(others):
                chosen = select(equal(position, k), other, chosen)
            return chosen
        return element(tuple(int(position.info) for position in index))

    def _after_write(self, tensor: Variable, index: Index) -> Node:
        op, (before, written, *picks) = tensor.owner.op, tensor.owner.inputs
        is_inside, local = scalar.ONE, []
        for position, pick in zip(index, self.region(op, picks, before), strict=True):
            if isinstance(pick, Node):
                is_inside = select(is_inside, equal(position, pick), 0)
            elif pick is None:
                local.append(position)
            elif position.op != "constant":
                return self._choose(tensor, index, lambda at: self.at(tensor, _nodes(at)))
            elif position.info in pick:
                local.append(constant(pick.index(int(position.info))))
            else:
                return self.at(before, index)
        old, new = self.at(before, index), self.broadcast_at(written, tuple(local))
        return (
            select(is_inside, new, old)
            if op.set_instead_of_inc
            else old + select(is_inside, new, 0)
        )

    def _along(
        self, tensor: Variable, axes: Sequence[int] | None, rest: Index
    ) -> tuple[Callable[..., Node], list[int]]:
        """The elements of `tensor` as a function of the positions on `axes`, and their lengths."""
        reduced = range(tensor.ndim) if axes is None else sorted(axes)

        def term(*positions: Node) -> Node:
            moving, fixed = iter(positions), iter(rest)
            return self.at(
                tensor, tuple(next(moving if k in reduced else fixed) for k in range(tensor.ndim))
            )

        return term, [self.shape(tensor)[axis] for axis in reduced]

    def _reduce(
        self,
        term: Callable[..., Node],
        lengths: Sequence[int],
        combine: Callable[..., Node],
        looping: Callable[[Node, Node], Node] | None,
    ) -> Node:
        # A largest term has no gradient in a loop, so it is written out for as long as it can be.
        longest = max(self.unroll_up_to, _LONGEST_CHOICE * (looping is scalar.loop_max))
        if looping and len(lengths) == 1 and lengths[0] > longest:
            counter = scalar.counter(lengths[0])
            return looping(term(counter), counter)
        terms = [term(*at) for at in self.positions(lengths)]
        result = terms[0] if terms else ZERO
        for following in terms[1:]:
            result = combine(result, following)
        return result

    def positions(self, lengths: Sequence[int]) -> list[Index]:
        """Every index into a tensor that is small enough to be written out."""
        if prod(lengths) > max(self.unroll_up_to, 256):
            raise CannotLower(f"work on all of a table of shape {tuple(lengths)} at every step")
        return [_nodes(at) for at in product(*map(range, lengths))]

    def rows(self, lengths: Sequence[int]) -> list[Index]:
        """The same, but in a large tensor the longest axis is left to a loop."""
        if prod(lengths) <= scalar.SMALL_TABLE or max(lengths) <= self.unroll_up_to:
            return self.positions(lengths)
        axis = int(np.argmax(lengths))
        others = self.positions([*lengths[:axis], *lengths[axis + 1 :]])
        return [(*at[:axis], scalar.counter(lengths[axis]), *at[axis:]) for at in others]

    def _product(self, left: Variable, right: Variable, index: Index) -> Node:
        *batch, row, column = index

        def term(k: Node) -> Node:
            factor = self.broadcast_at(left, (*batch, row, k))
            return factor * self.broadcast_at(right, (*batch, k, column))

        looping = scalar.loop_sum if _loop_free(index) else None
        return self._reduce(term, self.shape(left)[-1:], Node.__add__, looping)

    def _joined(self, tensor: Variable, at: tuple[int, ...]) -> Node:
        axis, position = tensor.owner.op.axis, list(at)
        for part in tensor.owner.inputs:
            if position[axis] < self.shape(part)[axis]:
                break
            position[axis] -= self.shape(part)[axis]
        return self.at(part, _nodes(position))

    def _reshaped(self, tensor: Variable, at: tuple[int, ...]) -> Node:
        source = tensor.owner.inputs[0]
        flat = np.ravel_multi_index(at, self.shape(tensor)) if at else 0
        return self.at(source, _nodes(np.unravel_index(flat, self.shape(source))))

    def _softmax(self, tensor: Variable, index: Index) -> Node:
        op, logits = tensor.owner.op, tensor.owner.inputs[0]
        axes = range(logits.ndim) if op.axis is None else op.axis
        is_total = isinstance(op, special.LogSumExp)
        rest = index if is_total else tuple(i for k, i in enumerate(index) if k not in axes)
        term, lengths = self._along(logits, axes, rest)
        if 0 in lengths:
            return constant(-np.inf)  # the total, since an empty softmax has no element
        is_long = _loop_free(rest) and prod(lengths) > _LONGEST_CHOICE
        largest, summed = (scalar.loop_max, scalar.loop_sum) if is_long else (None, None)
        peak = apply("opaque", self._reduce(term, lengths, maximum, largest))
        total = self._reduce(lambda *at: exp(term(*at) - peak), lengths, Node.__add__, summed)
        if is_total:
            return select(is_infinite(peak), peak, peak + log(total))
        shifted = self.at(logits, index) - peak
        return exp(shifted) / total if isinstance(op, special.Softmax) else shifted - log(total)


def within(region: Sequence[Node | range | None], local: Index) -> Index:
    """Turn an index into a region of a tensor into an index into the tensor."""
    positions = iter(local)
    return tuple(
        pick
        if isinstance(pick, Node)
        else next(positions)
        if pick is None
        else next(positions) * pick.step + pick.start
        for pick in region
    )


def _of_no_terms(reduction: CAReduce) -> Node:
    if not np.isfinite(identity := reduction.scalar_op.identity):
        raise CannotLower("the largest or smallest of no numbers")
    return constant(abs(identity))  # that of `all` is every bit set, or -1


def _loop_free(index: Index) -> bool:
    """Loops do not nest: a sum inside one is written out."""
    return not any(position.in_loop for position in index)


def _nodes(positions: Sequence) -> Index:
    return tuple(map(constant, positions))


def _inline(tensor: Variable) -> Variable:
    inner = tensor.owner.op.fgraph.unfreeze()
    arguments = dict(zip(inner.inputs, tensor.owner.inputs, strict=True))
    return graph_replace(inner.outputs[tensor.index], arguments, strict=False)
