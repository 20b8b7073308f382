"""Categories of a few separate features (Barnes, McColeman, Stepanova, Blair & Walshe, 2014)."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from bayescat.data import Trials
from bayescat.data.labels import encode
from bayescat.errors import InputError, check_whole, unknown_name
from bayescat.tasks.base import Layout, Task, check_probabilities, shuffled_rows
from bayescat.tasks.structures import SHEPARD, as_stimuli, binary

STRUCTURES = {"paper": "AABBCCDD", **SHEPARD}


@dataclass(frozen=True, eq=False)
class GazeTask(Task):
    """Stimuli whose features are looked at one by one, shown in shuffled passes through them all.

    By default f1 and f2 decide among four categories, and f3 is irrelevant. The actions 1, 2, ...
    are the categories in sorted order.

    Parameters
    ----------
    structure
        ``"paper"``; a type of Shepard, Hovland & Jenkins (1961), ``"I"`` to ``"VI"``; or a table
        with a row for each stimulus, a column for each feature, and ``category``.
    n_trials, n_blocks
        Trials in a block, and blocks in a session.
    feedback_validity
        The probability that feedback favours the true category, and not another at random.
    groups, sessions
        As in `Task`.
    """

    structure: str | pd.DataFrame = "paper"
    n_trials: int = 360
    n_blocks: int = 1
    feedback_validity: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        check_whole("n_trials", self.n_trials)
        check_whole("n_blocks", self.n_blocks)
        check_probabilities("feedback_validity", self.feedback_validity)
        _ = self._stimuli

    @property
    def table(self) -> pd.DataFrame:
        """The structure: each stimulus's features and category."""
        if isinstance(self.structure, pd.DataFrame):
            return self.structure.rename(columns=str).reset_index(drop=True)
        if not isinstance(self.structure, str) or self.structure not in STRUCTURES:
            raise unknown_name(
                "Give a DataFrame: there is no structure", self.structure, STRUCTURES
            )
        return binary(STRUCTURES[self.structure])

    @cached_property
    def _stimuli(self) -> Trials:
        stimuli = as_stimuli(self.table)
        if stimuli.frame["correct_action"].isna().any():
            raise InputError("structure has an empty cell. Give every feature and category.")
        return stimuli

    def layout(self, n_runs: int, rng: np.random.Generator) -> Layout:
        stimuli, n_blocks = self._stimuli, n_runs * self.n_blocks
        n_passes, n_actions = -(-self.n_trials // len(stimuli)), len(stimuli.actions)
        order = shuffled_rows(np.arange(len(stimuli)), n_blocks * n_passes, rng)
        order = order.reshape(n_blocks, -1)[:, : self.n_trials]
        shown = stimuli.frame[["stimulus", "correct_action", *self.table]].iloc[order.ravel()]
        columns = {name: column.array for name, column in shown.items()}

        stimulus = pd.factorize(stimuli.frame["stimulus"])[0][order]
        n_shown = 1 + (np.diff(np.sort(stimulus, axis=1), axis=1) > 0).sum(axis=1)
        columns["set_size"] = np.repeat(n_shown, self.n_trials)
        probabilities = None
        if (valid := self.feedback_validity) < 1:
            is_correct = np.eye(n_actions)[encode(shown["correct_action"], stimuli.actions)]
            probabilities = np.where(is_correct, valid, (1 - valid) / (n_actions - 1))
        lengths = np.full((n_runs, self.n_blocks), self.n_trials)
        return Layout(lengths, columns, n_actions, stimuli.features, probabilities)
