"""What the engine runs: one symbolic step, and the arrays that it is repeated over."""

from dataclasses import dataclass, replace

import numpy as np
from pytensor.graph import Constant, Variable
from pytensor.graph.traversal import toposort
from pytensor.tensor import TensorVariable

type Tensor = TensorVariable


@dataclass(frozen=True, eq=False)
class Step:
    """A PyTensor graph from a state and one step's inputs to the next state and some outputs.

    The inputs are in the order of their arrays in `StepData`. All but `lookups` are scalars.
    """

    steady: list[Tensor]  # parameters that are constant within each sequence
    varying: list[Tensor]  # parameters that are not
    columns: list[Tensor]
    observed: Tensor
    lookups: list[Tensor]
    state: list[Tensor]
    initial_state: list[Tensor]
    next_state: list[Tensor]
    outputs: list[Tensor]

    @property
    def inputs(self) -> list[Tensor]:
        return [*self.steady, *self.varying, *self.columns, self.observed, *self.lookups]

    def structure(self) -> tuple:
        """A key that two steps share only if they do the same operations on the same inputs."""
        leaves = [*self.inputs, *self.state]
        results = [*self.initial_state, *self.next_state, *self.outputs]
        nodes = list(toposort(results, blockers=leaves))
        variables = [*leaves, *(output for node in nodes for output in node.outputs)]
        numbers: dict[Variable, int] = {x: k for k, x in enumerate(variables)}

        def named(some: list) -> tuple:
            return tuple(
                x.signature() if isinstance(x, Constant) else numbers.get(x, x) for x in some
            )

        return (
            tuple(map(len, [self.steady, self.varying, self.columns, self.lookups, self.state])),
            tuple(x.type for x in variables),
            tuple((node.op, named(node.inputs)) for node in nodes),
            named(results),
        )


@dataclass(frozen=True, eq=False)
class StepData:
    """Sequences laid end to end. A slot is a position in the flat vector of parameter values."""

    observed: np.ndarray  # (step,)
    starts: np.ndarray  # (sequence + 1,)
    steady_slots: np.ndarray  # (sequence, steady parameter)
    varying_slots: np.ndarray  # (step, varying parameter)
    columns: np.ndarray  # (step, column)
    lookups: list[np.ndarray]

    @property
    def arrays(self) -> list[np.ndarray]:
        """The arrays in the order in which the scan and the kernel take them."""
        slots = [self.steady_slots, self.varying_slots]
        return [self.observed, self.starts, *slots, self.columns, *self.lookups]

    def between(self, first: int, stop: int) -> StepData:
        """The sequences from `first` up to `stop`, without copying."""
        steps = slice(self.starts[first], self.starts[stop])
        return replace(
            self,
            observed=self.observed[steps],
            starts=self.starts[first : stop + 1] - steps.start,
            steady_slots=self.steady_slots[first:stop],
            varying_slots=self.varying_slots[steps],
            columns=self.columns[steps],
        )

    def renumbered(self) -> tuple[StepData, np.ndarray]:
        """The same data with its slots numbered from 0, and the old number of each."""
        used = np.unique(np.append(self.steady_slots, self.varying_slots))
        steady, varying = (
            np.searchsorted(used, x) for x in (self.steady_slots, self.varying_slots)
        )
        return replace(self, steady_slots=steady, varying_slots=varying), used
