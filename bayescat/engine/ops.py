"""The scan as a PyTensor operation, and the rewrites that swap in the kernel under Numba."""

from collections.abc import Callable, Sequence
from hashlib import sha256

import numpy as np
import pytensor.tensor as pt
from pytensor.compile import optdb
from pytensor.compile.builders import OpFromGraph
from pytensor.gradient import disconnected_type, grad
from pytensor.graph import Apply, FunctionGraph, Op, ancestors, node_rewriter
from pytensor.graph.rewriting.basic import dfs_rewriter
from pytensor.link.numba.dispatch.basic import numba_njit, register_funcify_and_cache_key
from pytensor.tensor.basic import get_underlying_scalar_constant_value

from bayescat.engine.assembly import KernelCode
from bayescat.engine.native import numba_caller, python_caller
from bayescat.engine.scan import build_scan, scan_inputs
from bayescat.engine.step import Step, Tensor


class Scores(OpFromGraph):
    """(values, *arrays) to the step's one output at every step, by a scan."""

    def __init__(self, step: Step, kernel_code: Callable[..., KernelCode | None]) -> None:
        # Inlining would leave the scan in the graph beside the kernel.
        inputs = scan_inputs(step)
        super().__init__(inputs, build_scan(step, inputs), inline=False, on_unused_input="ignore")
        self.step, self.kernel_code = step, kernel_code

    def infer_shape(self, node: Apply, shapes: Sequence) -> list:
        return [shapes[1]]

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[position == 0] for position in range(len(node.inputs))]

    def pullback(self, inputs: Sequence, outputs: Sequence, cotangents: Sequence) -> list:
        values, *arrays = inputs
        gradient = ScoresGradient(self)(values, cotangents[0], *arrays)
        return [gradient, *(disconnected_type() for _ in arrays)]


class ScoresGradient(Op):
    """(values, weights, *arrays) to the gradient of the weighted scores. Always rewritten.

    Differentiating a scan takes seconds, so that waits until a backend needs it.
    """

    __props__ = ("scores",)

    def __init__(self, scores: Scores) -> None:
        self.scores = scores

    def make_node(self, *inputs: Tensor) -> Apply:
        return Apply(self, inputs, [inputs[0].type()])

    def infer_shape(self, node: Apply, shapes: Sequence) -> list:
        return [shapes[0]]

    def perform(self, node: Apply, inputs: Sequence, storage: Sequence) -> None:
        storage[0][0] = self.as_scan().fn(*inputs)[0]

    def as_scan(self) -> OpFromGraph:
        values, *arrays = scan_inputs(self.scores.step)
        inputs = [values, pt.dvector("weights"), *arrays]
        return OpFromGraph(inputs, [self.scan_on(*inputs)], on_unused_input="ignore")

    def scan_on(self, values: Tensor, weights: Tensor, *arrays: Tensor) -> Tensor:
        (scores,) = build_scan(self.scores.step, [values, *arrays])
        return grad(None, values, known_grads={scores: weights}, disconnected_inputs="ignore")


class Kernel(Op):
    """(values, weights, *arrays) to the scores and, if the code has one, the gradient."""

    __props__ = ("code",)

    def __init__(self, code: KernelCode) -> None:
        self.code = code

    def __str__(self) -> str:
        return "Kernel"

    def make_node(self, *inputs: Tensor) -> Apply:
        return Apply(self, inputs, [pt.dvector() for _ in range(1 + self.code.has_gradient)])

    def infer_shape(self, node: Apply, shapes: Sequence) -> list:
        return [shapes[2], shapes[0]][: len(node.outputs)]

    def perform(self, node: Apply, inputs: Sequence, storage: Sequence) -> None:
        for cell, result in zip(storage, python_caller(self.code)(*inputs), strict=True):
            cell[0] = result


@register_funcify_and_cache_key(Kernel)
def _funcify_kernel(op: Kernel, **_: object) -> tuple[Callable, str]:
    caller = numba_caller(op.code)
    source = op.code.name + caller.__source__  # type: ignore[attr-defined]
    return numba_njit(caller), sha256(source.encode()).hexdigest()


@node_rewriter([ScoresGradient])
def _fuse(fgraph: FunctionGraph, node: Apply) -> dict | None:
    """One kernel call for both the scores and their gradient."""
    if (code := node.op.scores.kernel_code(gradient=True)) is None:
        return None
    values, weights, *arrays = node.inputs
    twins = [
        client.outputs[0]
        for client, _ in fgraph.clients[values]
        if client.op == node.op.scores and client.inputs == [values, *arrays]
    ]
    uniform = get_underlying_scalar_constant_value(weights, raise_not_constant=False)
    if uniform is not weights:
        weights = pt.constant(np.full(1, uniform, float))
    scores, gradient = Kernel(code)(values, weights, *arrays)
    needed_first = set(ancestors([weights]))
    return {node.outputs[0]: gradient} | {t: scores for t in twins if t not in needed_first}


@node_rewriter([Scores])
def _lower_scores(fgraph: FunctionGraph, node: Apply) -> list | None:
    if (code := node.op.kernel_code(gradient=False)) is None:
        return None
    values, *arrays = node.inputs
    return [Kernel(code)(values, pt.constant(np.ones(1)), *arrays)]


@node_rewriter([ScoresGradient])
def _differentiate_scan(fgraph: FunctionGraph, node: Apply) -> list:
    return [node.op.as_scan()(*node.inputs)]


@node_rewriter([Scores, ScoresGradient])
def _inline_scan(fgraph: FunctionGraph, node: Apply) -> list:
    """JAX needs a scan's length in advance, which only the surrounding graph knows."""
    if isinstance(node.op, Scores):
        return build_scan(node.op.step, node.inputs)
    return [node.op.scan_on(*node.inputs)]


optdb.register("bayescat_inline", dfs_rewriter(_inline_scan), "jax", position=-0.5)
# After simplification, which frees the weights of the scores' shape; before scans are rewritten.
optdb.register("bayescat_fuse", dfs_rewriter(_fuse), "numba", position=3.5)
optdb.register("bayescat_lower", dfs_rewriter(_lower_scores), "numba", position=3.6)
optdb.register(
    "bayescat_scan", dfs_rewriter(_differentiate_scan), "fast_run", "fast_compile", position=3.7
)
