"""Ways in which a task reacts to its learner. `Trials.rules` holds their settings as plain data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd
import pytensor.tensor as pt

from bayescat.data.labels import encode
from bayescat.engine import Tensor
from bayescat.errors import InputError, check_whole

type State = Mapping[str, Tensor]
type Stop = Criterion | Literal[False] | None  # False keeps each episode's length


@dataclass(frozen=True)
class Criterion:
    """A run of correct answers, at which a learner stops or a task reverses.

    Parameters
    ----------
    in_a_row
        The length of the run. An error or a miss ends one.
    every
        It is judged after each so many trials of an episode.
    longest
        For a stop, the most trials in an episode; by default, the most that the design has.

    Examples
    --------
    >>> stop = Criterion(32, every=8, longest=224)
    """

    in_a_row: int
    every: int = 1
    longest: int | None = None

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if value is not None or name != "longest":
                check_whole(name, value)
                object.__setattr__(self, name, int(value))


def criterion_rule(name: str, criterion: Any) -> dict[str, Any]:
    """An option that takes a `Criterion`, as an entry of `Trials.rules`; none if it is None."""
    if criterion is None or (criterion is False and name == "stop"):
        return {} if criterion is None else {name: False}
    if not isinstance(criterion, Criterion):
        raise InputError(f"{name}={criterion!r} is not a criterion. Give bc.Criterion(in_a_row).")
    return {name: dict(vars(criterion))}


class Reaction:
    """A small state of the task's, stepped beside the model's. This one never reacts."""

    def initial_state(self, n_actions: int) -> dict[str, Tensor]:
        return {}

    def source(self, state: State, position: Tensor, action: Tensor) -> tuple[Tensor, Tensor]:
        """The position in the episode and the action whose potential outcome this action gets."""
        return position, action

    def correct_action(self, state: State, planned: Tensor) -> Tensor:
        return planned

    def advance(self, state: State, position: Tensor, action: Tensor, correct: Tensor) -> dict:
        """The changes after a trial. `action` is -1 on a miss."""
        return {}

    def columns(self, state: State) -> dict[str, Tensor]:
        """What is added to the record of a trial."""
        return {}


@dataclass(frozen=True)
class Reversal(Reaction):
    """At the criterion, each action takes the outcomes of the one before it."""

    criterion: Criterion
    n_actions: int

    def initial_state(self, n_actions: int) -> dict[str, Tensor]:
        return {"run": pt.constant(0.0), "reversals": pt.constant(0.0)}

    def source(self, state: State, position: Tensor, action: Tensor) -> tuple[Tensor, Tensor]:
        return position, (action - state["reversals"].astype("int64")) % self.n_actions

    def correct_action(self, state: State, planned: Tensor) -> Tensor:
        return (planned + state["reversals"]).astype("int64") % self.n_actions

    def advance(self, state: State, position: Tensor, action: Tensor, correct: Tensor) -> dict:
        run = pt.eq(action, correct) * (state["run"] + 1)
        is_met = (run >= self.criterion.in_a_row) & pt.eq((position + 1) % self.criterion.every, 0)
        return {"run": pt.switch(is_met, 0.0, run), "reversals": state["reversals"] + is_met}

    def columns(self, state: State) -> dict[str, Tensor]:
        return {"reversals": state["reversals"]}


class Dealing(Reaction):
    """Each action is a deck, whose n-th card is the potential outcome of the n-th trial."""

    def initial_state(self, n_actions: int) -> dict[str, Tensor]:
        return {"drawn": pt.zeros(n_actions)}

    def source(self, state: State, position: Tensor, action: Tensor) -> tuple[Tensor, Tensor]:
        return state["drawn"][action].astype("int64"), action

    def advance(self, state: State, position: Tensor, action: Tensor, correct: Tensor) -> dict:
        drawn = state["drawn"]
        return {"drawn": drawn + pt.eq(np.arange(drawn.type.shape[0]), action)}


def reaction_of(rules: Mapping[str, Any], n_actions: int) -> Reaction | None:
    """The reaction that a design's rules describe, if any."""
    if "reverse_at" in rules:
        return Reversal(Criterion(**rules["reverse_at"]), n_actions)
    return Dealing() if rules.get("is_dealt") else None


def rolled(frame: pd.DataFrame, actions: Sequence[Any], n_reversals: np.ndarray) -> pd.DataFrame:
    """The trials with their correct actions and chances of reward reversed so many times."""
    names = [f"reward_probability[{action}]" for action in actions]
    source = (np.arange(len(actions)) - n_reversals[:, None]) % len(actions)
    chances = np.take_along_axis(frame[names].to_numpy(), source, axis=1)
    correct = (encode(frame["correct_action"], actions) + n_reversals) % len(actions)
    columns = dict(zip(names, chances.T, strict=True))
    return frame.assign(**columns, correct_action=np.array(actions)[correct])
