"""The compiled model with one study's data, for nutpie and other samplers to call."""

from collections.abc import Sequence
from itertools import pairwise
from math import prod
from typing import Any

import numpy as np
import pytensor.tensor as pt
from nutpie.compile_pymc import CompiledPyMCModel
from pytensor.graph import Apply, Op

from bayescat.engine import StepData, Tensor
from bayescat.hierarchy import Draws, Hierarchy
from bayescat.sampling.centring import Centring
from bayescat.sampling.compiling import Compiled
from bayescat.sampling.packing import pack
from bayescat.sampling.pymc_model import model_data


class Density(Op):
    """From a point to the log-density and its gradient, without the interpreter's lock.

    Attributes
    ----------
    size, z
        The length of a point, and where the subjects' coordinates are in it.
    places
        Where each variable is in the result of `expand`.
    """

    def __init__(
        self, compiled: Compiled, hierarchy: Hierarchy, steps: StepData, centring: Centring
    ) -> None:
        self._compiled, self._hierarchy = compiled, hierarchy
        self._data = pack(model_data(hierarchy, steps) | centring.data)
        self.size = len(compiled.centre) + hierarchy.spread_of.size
        self.z = slice(len(compiled.centre), self.size)
        shapes = {
            "coefficient": (len(hierarchy.coefficients),),
            "spread": (len(hierarchy.spreads),),
            "correlation_root": (len(hierarchy.effects),) * 2,
            "subject_effect": hierarchy.spread_of.shape,
        }
        self._shapes = {name: shapes[name] for name in compiled.names}
        ends = np.cumsum([0, *map(prod, self._shapes.values())]).tolist()
        self.places = {k: slice(*x) for k, x in zip(self._shapes, pairwise(ends), strict=True)}
        self._n_values = ends[-1]

    def make_node(self, point: Tensor) -> Apply:
        return Apply(self, [point], [pt.dscalar(), point.type()])

    def perform(self, node: Apply, inputs: Sequence, storage: Sequence) -> None:
        storage[0][0], storage[1][0] = self.at(inputs[0])

    def pullback(self, inputs: Sequence, outputs: Sequence, cotangents: Sequence) -> list:
        return [cotangents[0] * outputs[1]]

    def at(self, point: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        gradient, value = np.zeros(self.size), np.zeros(())
        has_failed = self._call(self._compiled.log_density, [self.size], point, gradient, value)
        return (np.array(-np.inf), np.zeros(self.size)) if has_failed else (value, gradient)

    def expand(self, point: np.ndarray) -> np.ndarray:
        """The point's variables, each at its place."""
        values = np.zeros(self._n_values)
        self._call(self._compiled.expand, [self.size, len(values)], point, values)
        return values

    def draws(self, values: np.ndarray) -> Draws:
        """From results of `expand`, as (draw, value)."""
        found = {k: values[:, self.places[k]].reshape(-1, *x) for k, x in self._shapes.items()}
        root = found.get("correlation_root")
        return Draws(
            found["coefficient"],
            found.get("spread", np.empty((len(values), 0))),
            found.get("subject_effect", np.empty((len(values), len(self._hierarchy.subjects), 0))),
            None if root is None else root @ root.mT,
        )

    def for_nutpie(self) -> CompiledPyMCModel:
        """Its trace has the results of `expand` as ``values``."""
        centre = np.append(self._compiled.centre, np.zeros(self._hierarchy.spread_of.size))
        shape = (self._n_values,)
        return CompiledPyMCModel(
            compiled_logp_func=self._compiled.log_density,
            compiled_expand_func=self._compiled.expand,
            initial_point_func=lambda seed: np.random.default_rng(seed).uniform(
                centre - 1, centre + 1
            ),
            user_data=self._data,
            _n_dim=self.size,
            n_expanded=self._n_values,
            shape_info=(["values"], [slice(self._n_values)], [shape]),
            _shapes={"values": shape},
            **{name: {} for name in ("dims", "_coords", "shared_data", "shared_var_keys")},
            logp_func=None,
            expand_func=None,
        )

    def _call(self, function: Any, sizes: list[int], *arrays: np.ndarray) -> int:
        doubles = function.ctypes.argtypes[-2]
        pointers = [array.ctypes.data_as(doubles) for array in arrays]
        return function.ctypes(*sizes, *pointers, self._data.ctypes.data)
