"""Many small Normal distributions at once: from standard coordinates to values, and the gradient.

PyTensor's batched Cholesky calls LAPACK for each subject, which would cost as much as the kernel.
"""

from collections.abc import Callable, Sequence
from hashlib import sha256
from inspect import getsource
from typing import Any

import numba
import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import DisconnectedType
from pytensor.graph import Apply, Op
from pytensor.link.numba.dispatch.basic import register_funcify_and_cache_key

from bayescat.engine import Tensor

_compiled = numba.njit(error_model="numpy")


@_compiled
def _unwhiten(precision: np.ndarray, pull: np.ndarray, standard: np.ndarray) -> tuple:
    n_subjects, size = pull.shape
    value, log_jacobian = np.zeros((n_subjects, size)), np.zeros(n_subjects)
    inverse, root = np.zeros((n_subjects, size, size)), np.zeros((size, size))
    for s in range(n_subjects):
        for i in range(size):  # row i of L, where precision = L L', and then of its inverse T
            for j in range(i + 1):
                rest = precision[s, i, j]
                for k in range(j):
                    rest -= root[i, k] * root[j, k]
                root[i, j] = rest * inverse[s, j, j] if j < i else np.sqrt(rest)
            inverse[s, i, i] = 1 / root[i, i]
            log_jacobian[s] -= np.log(root[i, i])
            for k in range(i):
                for j in range(k + 1):
                    inverse[s, i, j] -= root[i, k] * inverse[s, i, i] * inverse[s, k, j]
            shifted = standard[s, i]
            for j in range(i + 1):
                shifted += inverse[s, i, j] * pull[s, j]
            for j in range(i + 1):
                value[s, j] += inverse[s, i, j] * shifted
    return value, log_jacobian, inverse


@_compiled
def _pull_back(
    inverse: np.ndarray,
    pull: np.ndarray,
    standard: np.ndarray,
    by_value: np.ndarray,
    by_jacobian: np.ndarray,
) -> tuple:
    """The derivative of a Cholesky factor gives T' M T, with M lower triangular."""
    n_subjects, size = pull.shape
    by_precision = np.zeros((n_subjects, size, size))
    by_pull, by_standard = np.zeros((n_subjects, size)), np.zeros((n_subjects, size))
    mean, row = np.zeros(size), np.zeros(size)
    for s in range(n_subjects):
        for i in range(size):
            mean[i] = 0
            for j in range(i + 1):
                mean[i] += inverse[s, i, j] * pull[s, j]
                by_standard[s, i] += inverse[s, i, j] * by_value[s, j]
                row[j] = 0
            for k in range(i + 1):  # row i of M T
                m = (mean[i] + standard[s, i]) * by_standard[s, k] + by_standard[s, i] * mean[k]
                m = -m if k < i else -(m + by_jacobian[s]) / 2
                for j in range(k + 1):
                    row[j] += m * inverse[s, k, j]
            for k in range(i + 1):
                by_pull[s, k] += inverse[s, i, k] * by_standard[s, i]
                for j in range(i + 1):
                    by_precision[s, k, j] += inverse[s, i, k] * row[j]
    return by_precision, by_pull, by_standard


class _Loops(Op):
    """A compiled function whose outputs have the shapes of some of its inputs."""

    __props__ = ()
    function: Any

    def perform(self, node: Apply, inputs: Sequence, storage: Sequence) -> None:
        for cell, result in zip(storage, type(self).function(*inputs), strict=True):
            cell[0] = result


class Unwhiten(_Loops):
    """(precision, pull, standard) to (value, log Jacobian, a by-product), for each subject.

    If `standard` is standard Normal, `value` is Normal with this symmetric precision and with the
    mean ``inv(precision) @ pull``.
    """

    function = _unwhiten

    def make_node(self, *inputs: Tensor) -> Apply:
        return Apply(self, inputs, [pt.dmatrix(), pt.dvector(), pt.dtensor3()])

    def infer_shape(self, node: Apply, shapes: Sequence) -> list:
        return [shapes[2], shapes[2][:1], shapes[0]]

    def pullback(self, inputs: Sequence, outputs: Sequence, cotangents: Sequence) -> list:
        given = [
            pt.zeros_like(output) if isinstance(cotangent.type, DisconnectedType) else cotangent
            for output, cotangent in zip(outputs[:2], cotangents, strict=False)
        ]
        return _PullBack()(outputs[2], *inputs[1:], *given)


class _PullBack(_Loops):
    function = _pull_back

    def make_node(self, *inputs: Tensor) -> Apply:
        return Apply(self, inputs, [pt.dtensor3(), pt.dmatrix(), pt.dmatrix()])

    def infer_shape(self, node: Apply, shapes: Sequence) -> list:
        return [shapes[0], shapes[2], shapes[2]]


@register_funcify_and_cache_key(_Loops)
def _funcify(op: _Loops, **_: object) -> tuple[Callable, str]:
    function = type(op).function
    return function, sha256(f"{getsource(function)}{function.targetoptions}".encode()).hexdigest()
