"""A choice that leads to one of two states, and a second that may pay (Daw et al., 2011)."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from bayescat.errors import check_whole
from bayescat.tasks.bandit import drifting
from bayescat.tasks.base import Layout, Task, check_probabilities, potential_column


@dataclass(frozen=True, eq=False)
class TwoStepTask(Task):
    """The two-step task. A model responds with ``action``, reaches a ``state``, and then responds
    with ``second_action``. ``left`` is the first action that was shown on the left.

    Parameters
    ----------
    n_trials
        Trials in a session.
    common
        The probability that action 1 leads to state 1, and action 2 to state 2.
    drift, bounds
        The sd of the random walk of each of the four chances of reward, and its range.
    groups, sessions
        As in `Task`.
    """

    n_trials: int = 201
    common: float = 0.7
    drift: float = 0.025
    bounds: tuple[float, float] = (0.25, 0.75)

    def __post_init__(self) -> None:
        super().__post_init__()
        check_whole("n_trials", self.n_trials)
        check_probabilities("common, drift and bounds", [self.common, self.drift, *self.bounds])

    def layout(self, n_runs: int, rng: np.random.Generator) -> Layout:
        start = rng.uniform(*self.bounds, (n_runs, 1, 4)).repeat(self.n_trials, axis=1)
        chances = drifting(start, self.drift, self.bounds, rng).reshape(-1, 4)
        columns = {
            "state": np.nan,
            "second_action": np.nan,
            "left": rng.integers(1, 3, len(chances)),
        }
        for chance, (first, second) in zip(chances.T, product((1, 2), repeat=2), strict=True):
            columns[potential_column("reward_probability", first, second)] = chance
            transition = self.common if first == second else 1 - self.common
            columns[potential_column("state_probability", first, second)] = transition
        labels = {"state": (1, 2), "second_action": (1, 2)}
        return Layout(np.full((n_runs, 1), self.n_trials), columns, 2, more={"labels": labels})
