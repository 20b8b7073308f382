"""Acting or withholding, to win or to avoid losing (Guitart-Masip et al., 2012)."""

from dataclasses import dataclass

import numpy as np

from bayescat.errors import check_whole
from bayescat.tasks.base import (
    Layout,
    Task,
    check_probabilities,
    potential_column,
    shuffled_rows,
    text_at,
)

CUES = ("no-go to avoid", "go to avoid", "no-go to win", "go to win")


@dataclass(frozen=True, eq=False)
class GoNoGoTask(Task):
    """Four cues that cross the right action (1 is go, and 0 no-go) with the ``valence``.

    A cue to ``win`` brings 1 point or 0, and a cue to ``avoid`` brings 0 or -1.

    Parameters
    ----------
    n_repetitions
        How often each cue is shown.
    feedback_validity
        The probability that the right action brings the better outcome, and the wrong one the
        worse.
    groups, sessions
        As in `Task`.
    """

    n_repetitions: int = 60
    feedback_validity: float = 0.8

    def __post_init__(self) -> None:
        super().__post_init__()
        check_whole("n_repetitions", self.n_repetitions)
        check_probabilities("feedback_validity", self.feedback_validity)

    def layout(self, n_runs: int, rng: np.random.Generator) -> Layout:
        cue = shuffled_rows(np.arange(4).repeat(self.n_repetitions), n_runs, rng).ravel()
        is_to_win, correct = np.divmod(cue, 2)
        columns = {
            "stimulus": text_at(CUES, cue),
            "valence": text_at(["avoid", "win"], is_to_win),
            "correct_action": correct,
            "set_size": len(CUES),
        }
        for action in 0, 1:
            is_better = (rng.random(len(cue)) < self.feedback_validity) == (correct == action)
            columns[potential_column("reward", action)] = is_to_win + is_better - 1
        lengths = np.full((n_runs, 1), len(CUES) * self.n_repetitions)
        return Layout(lengths, columns, 2, more={"reward_range": (-1.0, 1.0)}, actions=(0, 1))
