"""Collects a step's inputs: each call hands over an array and returns the symbol for it."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import ancestors

from bayescat.engine.program import Program
from bayescat.engine.rewrites import rewritten
from bayescat.engine.step import Step, StepData, Tensor
from bayescat.errors import InputError

type State = dict[str, Tensor]


class Sequences:
    """Independent runs of steps, laid end to end, with `observed` holding one number a step."""

    def __init__(self, starts: np.ndarray, observed: np.ndarray) -> None:
        self.starts = np.asarray(starts, np.int64)
        self.observed = pt.dscalar("observed")
        self._observed = np.asarray(observed, float)
        self._steady: dict[Tensor, np.ndarray] = {}
        self._varying: dict[Tensor, np.ndarray] = {}
        self._columns: dict[Tensor, np.ndarray] = {}
        self._lookups: dict[Tensor, np.ndarray] = {}

    def column(self, values: np.ndarray) -> Tensor:
        """A number that each step reads."""
        symbol = pt.dscalar()
        self._columns[symbol] = values
        return symbol

    def index(self, values: np.ndarray) -> Tensor:
        """A column of whole numbers."""
        return self.column(values).astype("int64")

    def lookup(self, table: np.ndarray, *, fixed_length: bool = False) -> Tensor:
        """A table that steps index into. New data may change its length unless that is fixed."""
        symbol = pt.tensor(shape=table.shape if fixed_length else (None, *table.shape[1:]))
        self._lookups[symbol] = np.ascontiguousarray(table, float)
        return symbol

    def parameter(self, slots: np.ndarray) -> Tensor:
        """A parameter whose value at each step stands at that step's slot."""
        symbol = pt.dscalar()
        at_start = np.append(slots, 0)[self.starts[:-1]]
        if np.array_equal(np.repeat(at_start, np.diff(self.starts)), slots):
            self._steady[symbol] = at_start
        else:
            self._varying[symbol] = slots
        return symbol

    def trace(
        self,
        initial: Mapping[str, Tensor],
        advance: Callable[[State], tuple[State, Sequence[Tensor]]],
    ) -> Program:
        """Run `advance`, from a state to the next state and scalar outputs, once on symbols."""
        initial = {name: pt.as_tensor(value).astype(float) for name, value in initial.items()}
        for name, value in initial.items():
            if None in value.type.shape:
                raise InputError(f"The state {name!r} needs a shape made of plain integers.")
        state = {name: value.type(name) for name, value in initial.items()}
        following, outputs = advance(state)
        following = {name: pt.as_tensor(following[name]).astype(float) for name in state}
        outputs = [pt.as_tensor(output).astype(float) for output in outputs]
        stable = iter(rewritten([*initial.values(), *following.values(), *outputs]))
        initial, following = ({name: next(stable) for name in state} for _ in range(2))
        outputs = list(stable)

        # Keep only the state and the inputs that the outputs depend on, however indirectly.
        live: list[str] = []
        while True:
            used = set(
                ancestors([*outputs, *(x for k in live for x in (initial[k], following[k]))])
            )
            if live == (reached := [name for name in state if state[name] in used]):
                break
            live = reached
        steady, varying, columns, lookups = (
            {symbol: array for symbol, array in inputs.items() if symbol in used}
            for inputs in (self._steady, self._varying, self._columns, self._lookups)
        )
        step = Step(
            steady=list(steady),
            varying=list(varying),
            columns=list(columns),
            observed=self.observed,
            lookups=list(lookups),
            state=[state[name] for name in live],
            initial_state=[initial[name] for name in live],
            next_state=[following[name] for name in live],
            outputs=outputs,
        )
        data = StepData(
            observed=self._observed,
            starts=self.starts,
            steady_slots=_side_by_side(steady, len(self.starts) - 1, np.int64),
            varying_slots=_side_by_side(varying, len(self._observed), np.int64),
            columns=_side_by_side(columns, len(self._observed), float),
            lookups=list(lookups.values()),
        )
        return Program(step, data)


def _side_by_side(columns: Mapping[Tensor, np.ndarray], length: int, dtype: type) -> np.ndarray:
    matrix: np.ndarray = np.empty((length, len(columns)), dtype)
    for position, values in enumerate(columns.values()):
        matrix[:, position] = values
    return matrix
