"""Learning from pairs of symbols, and then a test on all pairs (Frank et al., 2004)."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from string import ascii_uppercase

import numpy as np

from bayescat.errors import InputError, check_whole
from bayescat.tasks.base import Layout, Task, check_probabilities, shuffled_rows, text_at


@dataclass(frozen=True, eq=False)
class SelectionTask(Task):
    """The probabilistic selection task. The actions are symbols, learned in pairs AB, CD and so on.

    Each trial offers those in ``first`` and ``second``, in random order. In the ``phase`` called
    ``test`` every pair is offered, without feedback.

    Parameters
    ----------
    reward_probabilities
        For each symbol from A on, the probability that it pays.
    n_repetitions, n_test_repetitions
        How often each pair is offered in learning, and at test.
    groups, sessions
        As in `Task`.
    """

    reward_probabilities: Sequence[float] = (0.8, 0.2, 0.7, 0.3, 0.6, 0.4)
    n_repetitions: int = 80
    n_test_repetitions: int = 6

    def __post_init__(self) -> None:
        super().__post_init__()
        check_whole("n_repetitions", self.n_repetitions)
        check_whole("n_test_repetitions", self.n_test_repetitions, least=0)
        if np.shape(self.reward_probabilities) not in [(n,) for n in range(2, 27, 2)]:
            raise InputError("reward_probabilities must list 1 to 13 pairs, as in (0.8, 0.2).")
        check_probabilities("reward_probabilities", self.reward_probabilities)

    def layout(self, n_runs: int, rng: np.random.Generator) -> Layout:
        chances = np.asarray(self.reward_probabilities, float)
        symbols = tuple(ascii_uppercase[: len(chances)])
        trained = np.arange(len(chances)).reshape(-1, 2).repeat(self.n_repetitions, axis=0)
        tested = np.repeat([*combinations(range(len(chances)), 2)], self.n_test_repetitions, axis=0)
        phases = [x[shuffled_rows(np.arange(len(x)), n_runs, rng)] for x in (trained, tested)]
        first, second = rng.permuted(np.hstack(phases).reshape(-1, 2), axis=1).T
        is_test = np.tile(np.repeat([0, 1], [len(trained), len(tested)]), n_runs)
        better = text_at(symbols, np.where(chances[first] > chances[second], first, second))
        better[chances[first] == chances[second]] = np.nan
        columns = {
            "phase": text_at(["learning", "test"], is_test),
            "first": text_at(symbols, first),
            "second": text_at(symbols, second),
            "correct_action": better,
            "has_feedback": is_test == 0,
        }
        return Layout(
            np.full((n_runs, 1), len(trained) + len(tested)),
            columns,
            len(symbols),
            reward_probabilities=np.tile(chances, (len(first), 1)),
            more={"options": ("first", "second")},
            actions=symbols,
        )
