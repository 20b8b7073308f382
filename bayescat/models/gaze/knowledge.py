"""What a learner knows of the stimulus, from the features that it has looked at so far."""

from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
import pandas as pd
import pytensor.tensor as pt

from bayescat.data import Trials
from bayescat.engine import Tensor
from bayescat.errors import InputError
from bayescat.modelling.policies import IMPOSSIBLE
from bayescat.modelling.recorded import RecordedTrial
from bayescat.modelling.stimulus import EpisodeStimuli
from bayescat.modelling.trial import Trial

MOVE, CATEGORY = 0, 1
MOST_FEATURES, MOST_VALUES, MOST_STATES = 16, 12, 3**11
_FEW_STATES = 1000


@dataclass(frozen=True)
class Knowledge:
    """Numbers the knowledge states: each feature is a digit, which is 0 while it is unknown."""

    names: tuple[str, ...]
    revealed: np.ndarray  # (stimulus, feature): what a look adds to the number
    n_states: int

    @classmethod
    def of(cls, data: Trials) -> Knowledge:
        if data.features is None:
            raise InputError(
                "A gaze model needs the stimuli's features. Pass features=['f1', 'f2', ...] to "
                "read_trials, naming the columns of the trial table."
            )
        names, values = data.features.all_names, np.hstack(list(data.features.levels.values()))
        if len(names) > MOST_FEATURES:
            raise InputError(
                f"A gaze model takes up to {MOST_FEATURES} features that can be looked at, and "
                f"these trials have {len(names):,}. Pass only those to read_trials."
            )
        digits = np.column_stack([np.unique(v, return_inverse=True)[1] + 1 for v in values.T])
        bases = [int(most) + 1 for most in digits.max(axis=0)]
        if max(bases) - 1 > MOST_VALUES:
            raise InputError(
                f"A gaze model needs discrete features, with up to {MOST_VALUES} values each, but "
                f"{names[np.argmax(bases)]!r} has {max(bases) - 1}. Bin it, or use RL."
            )
        return cls(names, digits * np.cumprod([1, *bases[:-1]]), prod(bases))


class GazeObservation:
    """A trial as a model of gaze sees it on one step. It has all that a `Trial` has.

    Attributes
    ----------
    n_options, decide
        A step's options are the features and then "decide" or, after that, the categories.
    is_choosing, phase
        Whether "decide" has been taken; and that as the index `MOVE` or `CATEGORY`.
    n_states, knowledge
        The rows of a table by knowledge state, and this step's row.
    unknown, just_seen
        For each option, whether it is a feature not yet seen, or the one looked at last.
    """

    def __init__(self, trial: Trial, numbering: Knowledge, is_tracked: np.ndarray) -> None:
        self._trial, progress = trial, trial.progress
        self.feature_names, self.decide = numbering.names, len(numbering.names)
        self.n_options = max(self.decide + 1, trial.n_actions)
        self._options = np.arange(self.n_options)
        self.is_choosing, self.phase = progress.has_stopped, progress.has_stopped.astype("int64")
        self.just_seen = pt.eq(self._options, progress.last_repeat)

        # Where gaze was lost, every feature is known from the start.
        known = progress.repeated + trial.of_trial((2**self.decide - 1) * ~is_tracked)
        bits = 2 ** np.minimum(self._options, self.decide)
        self.unknown = (self._options < self.decide) * (1 - known.astype("int64") // bits % 2)
        if numbering.n_states > _FEW_STATES and isinstance(trial, RecordedTrial):
            self.n_states, rows = _rows_within_reach(trial, numbering, is_tracked)
            self._rows = trial.sequences.lookup(rows)[trial.sequences.index(np.arange(len(rows)))]
        elif numbering.n_states > MOST_STATES:
            raise InputError(
                f"These features give {numbering.n_states:,} knowledge states, and a simulation "
                f"can hold {MOST_STATES:,}. Use fewer features, or fewer values of each."
            )
        else:
            by_feature = numbering.revealed[trial.data.timeline.stimulus].T
            revealed = pt.stack([*map(trial.of_trial, by_feature), 0.0])
            unseen = self.unknown[: self.decide + 1] * revealed
            self.n_states, self._rows = numbering.n_states, (revealed - unseen).sum() + unseen
        self.knowledge = self.after(self.decide)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._trial, name)

    def after(self, move: Tensor | int) -> Tensor:
        """The row of the knowledge state to which this move would lead."""
        return self._rows[pt.minimum(move, self.decide)].astype("int64")

    def restrict(self, logits: Tensor) -> Tensor:
        """Rule out the options that this phase does not have."""
        is_move, is_category = self._options <= self.decide, self._options < self.n_actions
        return pt.switch(pt.switch(self.is_choosing, is_category, is_move), logits, IMPOSSIBLE)


def _rows_within_reach(
    trial: RecordedTrial, numbering: Knowledge, is_tracked: np.ndarray
) -> tuple[int, np.ndarray]:
    """Where states are many, rows only for those within one move of an episode's recorded path.

    Returns the most that an episode has, and the row after each move as (step, move).
    """
    steps, timeline = trial.steps, trial.data.timeline
    is_known = steps.repeated[:, None] >> np.arange(len(numbering.names)) & 1
    revealed = numbering.revealed[timeline.stimulus[steps.trial]]
    unseen = revealed * (1 - is_known) * is_tracked[steps.trial, None]
    states = (revealed - unseen).sum(axis=1, keepdims=True) + np.pad(unseen, [(0, 0), (0, 1)])
    episode = np.repeat(timeline.episode[steps.trial], states.shape[1])
    reached = EpisodeStimuli.among(episode, pd.factorize(states.ravel())[0])
    return reached.most, reached.local.reshape(states.shape)
