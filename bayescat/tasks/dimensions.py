"""Finding which value of which dimension pays (Niv et al., 2015)."""

from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd

from bayescat.errors import InputError, check_whole
from bayescat.tasks.base import Layout, Task, check_probabilities, shuffled_rows, text_at

DIMENSIONS, SLOTS = ("colour", "shape", "texture"), ("first", "second", "third")


@dataclass(frozen=True, eq=False)
class DimensionsTask(Task):
    """Three options a trial, which between them show all three values of three dimensions.

    Each block is a game with its own ``target``, the value that pays most. The actions are the 27
    options, named by their values from ``s111`` to ``s333``.

    Parameters
    ----------
    n_blocks
        Games in a session.
    n_trials
        The fewest and the most trials in a game.
    reward_probabilities
        That of an option with the target, and that of any other.
    groups, sessions
        As in `Task`.
    """

    n_blocks: int = 25
    n_trials: tuple[int, int] = (15, 25)
    reward_probabilities: tuple[float, float] = (0.75, 0.25)

    def __post_init__(self) -> None:
        super().__post_init__()
        check_whole("n_blocks", self.n_blocks)
        if np.shape(self.n_trials) != (2,) or np.shape(self.reward_probabilities) != (2,):
            raise InputError("n_trials and reward_probabilities each take two numbers.")
        check_whole("The fewest of n_trials", self.n_trials[0])
        check_whole("The most of n_trials", self.n_trials[1], least=self.n_trials[0])
        check_probabilities("reward_probabilities", self.reward_probabilities)

    def layout(self, n_runs: int, rng: np.random.Generator) -> Layout:
        values = np.array([*product(range(3), repeat=3)])
        names = tuple("s" + "".join(map(str, row + 1)) for row in values)
        lengths = rng.integers(*self.n_trials, (n_runs, self.n_blocks), endpoint=True)
        target = rng.integers(9, size=lengths.size).repeat(lengths.ravel())
        dimension, value = np.divmod(target, 3)
        has_target = values.T[dimension] == value[:, None]
        shown = shuffled_rows(np.arange(3), 3 * len(target), rng).reshape(-1, 3, 3)
        offers = shown.mT @ [9, 3, 1]
        columns = {slot: text_at(names, offers[:, k]) for k, slot in enumerate(SLOTS)} | {
            "target": text_at([f"{d}={v}" for d in DIMENSIONS for v in (1, 2, 3)], target),
            "correct_action": text_at(names, offers[np.take_along_axis(has_target, offers, 1)]),
        }
        described = pd.DataFrame(values + 1, pd.Index(names, name="option"), DIMENSIONS)
        return Layout(
            lengths,
            columns,
            len(names),
            reward_probabilities=np.where(has_target, *self.reward_probabilities),
            more={"options": SLOTS, "option_features": described},
            actions=names,
        )
