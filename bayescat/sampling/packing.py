"""A study's arrays in one buffer, which is how compiled code is given them."""

from collections.abc import Mapping

import numpy as np
import pytensor

from bayescat.engine import Tensor


def pack(arrays: Mapping[str, np.ndarray]) -> np.ndarray:
    """The buffer's length, each array's length and end, and then the arrays' bits."""
    ends = 1 + 2 * len(arrays) + np.cumsum([array.size for array in arrays.values()])
    header = np.column_stack([[*map(len, arrays.values())], ends])
    flat = (x.ravel().astype(_type(x), copy=False).view(np.int64) for x in arrays.values())
    return np.concatenate([ends[-1:], header.ravel(), *flat])


def shared_views(like: Mapping[str, np.ndarray]) -> tuple[list[Tensor], dict[str, Tensor]]:
    """The buffer as integers and as floats, and each array in it.

    Arrays that are packed later may differ in their first axis.
    """
    packed = pack(like)
    kinds: list[type] = [np.int64, np.float64]
    buffers = {kind: pytensor.shared(packed.view(kind)) for kind in kinds}
    header, start, views = buffers[np.int64], 1 + 2 * len(like), {}
    for k, (name, array) in enumerate(like.items()):
        length, end = header[2 * k + 1], header[2 * k + 2]
        flat = buffers[_type(array)][start:end]
        views[name] = flat if array.ndim == 1 else flat.reshape([length, *array.shape[1:]])
        start = end
    return list(buffers.values()), views


def _type(array: np.ndarray) -> type:
    return np.float64 if array.dtype.kind == "f" else np.int64
