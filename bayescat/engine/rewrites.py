"""Rewrites of a step that come before both the scan and the kernel, so that the two agree."""

from collections.abc import Sequence
from functools import cache
from math import prod

import numpy as np
import pytensor.tensor as pt
from pytensor.compile import optdb
from pytensor.graph import Apply, FunctionGraph, node_rewriter
from pytensor.graph.rewriting.basic import EquilibriumGraphRewriter, MergeOptimizer
from pytensor.tensor.math import Max, MaxAndMinCAReduce, Min

from bayescat.engine.step import Tensor

# Those of PyTensor's own rewrites that keep a form such as log(softmax(x)) from overflowing.
_STABILIZING = {
    "canonicalize": ["local_exp_log"],
    "stabilize": [
        *("local_logsoftmax", "local_softmax_stabilize", "local_log_softmax_from_logsumexp"),
        *("local_log_sum_exp", "local_log_add_exp", "logdiffexp_to_log1mexpdiff", "local_log_div"),
        *("local_log1p", "local_expm1", "local_log1p_plusminus_exp", "logmexpm1_to_log1mexp"),
        *("logsigm_to_softplus", "log1msigm_to_softplus", "log1p_neg_sigmoid", "local_1msigmoid"),
        *("local_exp_over_1_plus_exp", "local_reciprocal_1_plus_exp", "local_sigm_times_exp"),
    ],
}


def rewritten(tensors: Sequence[Tensor]) -> list[Tensor]:
    """The same functions of the same inputs, in forms that are stable and break ties rightly."""
    graph = FunctionGraph(outputs=tensors, clone=True, copy_inputs=False)
    MergeOptimizer().rewrite(graph)
    _rewriter().rewrite(graph)
    return graph.outputs


@cache
def _rewriter() -> EquilibriumGraphRewriter:
    stabilizing = [optdb[stage][name] for stage, names in _STABILIZING.items() for name in names]
    return EquilibriumGraphRewriter([*stabilizing, _break_ties, _clip], max_use_ratio=10)


class _FirstExtreme(MaxAndMinCAReduce):
    """PyTensor gives every tied element the whole gradient, which counts equal values twice."""

    def pullback(self, inputs: Sequence, outputs: Sequence, cotangents: Sequence) -> list:
        (x,), shape = inputs, inputs[0].type.shape
        axes = tuple(range(x.ndim)) if self.axis is None else self.axis
        is_extreme = pt.eq(x, pt.expand_dims(outputs[0], axes))
        position = pt.switch(is_extreme, np.arange(prod(shape)).reshape(shape), prod(shape))
        is_first = is_extreme & pt.eq(position, position.min(axes, keepdims=True))
        return [pt.switch(is_first, pt.expand_dims(cotangents[0], axes), 0.0)]


class _FirstMax(_FirstExtreme, Max):
    pass


class _FirstMin(_FirstExtreme, Min):
    pass


@node_rewriter([Max, Min])
def _break_ties(graph: FunctionGraph, node: Apply) -> list[Tensor] | None:
    if isinstance(node.op, _FirstExtreme) or None in node.inputs[0].type.shape:
        return None
    kind = _FirstMax if isinstance(node.op, Max) else _FirstMin
    return [kind(node.op.axis, node.op.initial)(*node.inputs)]


@node_rewriter([pt.clip(0, 0, 0).owner.op])
def _clip(graph: FunctionGraph, node: Apply) -> list[Tensor]:
    """PyTensor's own gradient does not follow the value where the bounds cross or are NaN."""
    x, low, high = node.inputs
    return [pt.switch(x < low, low, pt.switch(x > high, high, x))]
