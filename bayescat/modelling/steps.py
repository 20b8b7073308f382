"""What an agent observes, and the usual way in which trials become steps: one each."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property

import numpy as np
import pandas as pd
import pytensor.tensor as pt

from bayescat.data import Trials
from bayescat.engine import Sequences, Tensor
from bayescat.errors import InputError, unknown_name
from bayescat.modelling.stimulus import BlockStimuli, OfTrial, Stimulus, represent


class Observation:
    """What an agent knows on a step, before it acts. Only what a model reads is sent to it.

    Attributes
    ----------
    n_actions
        The number of actions.
    n_stimuli
        The most stimuli that any block shows: the length of a table with a row for each.
    """

    def __init__(self, data: Trials, sequences: Sequences, of_trial: OfTrial) -> None:
        self.n_actions = self.n_options = len(data.actions)
        self.latents: dict[str, Tensor] = {}
        self.latents_by_action: dict[str, Tensor] = {}
        self._data, self._sequences, self._of_trial = data, sequences, of_trial
        self._condition = pt.constant(True)
        self._represented: dict[bool, Stimulus] = {}

    @property
    def n_stimuli(self) -> int:
        return self._blocks.most

    @cached_property
    def stimulus(self) -> Tensor:
        """The stimulus, numbered from 0 within its block."""
        return self._of_trial(self._blocks.local).astype("int64")

    @cached_property
    def set_size(self) -> Tensor:
        """The number of stimuli in the block."""
        return self._of_trial(self._data.timeline.set_size)

    @cached_property
    def exemplars(self) -> Tensor:
        """The prepared features of all the study's stimuli, as (stimulus, feature)."""
        if self._data.features is None:
            raise InputError("This model needs features. Pass features=... to read_trials.")
        table = np.hstack(list(self._data.features.prepared.values()))
        return self._sequences.lookup(table, fixed_length=True)

    @cached_property
    def features(self) -> Tensor:
        """The prepared features of this stimulus."""
        return self.exemplars[self._of_trial(self._data.timeline.stimulus).astype("int64")]

    def vector(self, *, by_level: bool = False) -> Stimulus:
        """The stimulus as a vector, in whichever exact form makes its inner products cheapest."""
        if by_level not in self._represented:
            stimulus = represent(
                self._data, self._blocks, self._sequences, self._of_trial, by_level
            )
            self._represented[by_level] = stimulus
        return self._represented[by_level]

    def column(self, name: str) -> Tensor:
        """This trial's value in a numeric column of the trial table."""
        frame = self._data.frame
        if name not in frame:
            raise unknown_name(f"{self._data.source} has no column", name, frame.columns)
        if not pd.api.types.is_numeric_dtype(frame[name]) or frame[name].isna().any():
            raise InputError(
                f"The model reads the column {name!r}, which needs a number in every row."
            )
        return self._of_trial(frame[name].to_numpy(float)[self._data.timeline.nearest_row])

    def record(self, name: str, value: Tensor, labels: Sequence[str] | None = None) -> Tensor:
        """Name a latent variable for `Fit.latents`, and return it.

        A vector becomes a column for each of `labels`, which default to the actions.
        """
        value = pt.as_tensor(value)
        shown = pt.switch(self._condition, value, np.nan)
        if value.ndim == 0:
            self.latents[name] = shown
            return value
        if labels is None:
            is_by_action = value.type.shape == (self.n_actions,)
            labels = self._data.actions if is_by_action else range(value.type.shape[0])  # type: ignore[assignment]
        self.latents |= {f"{name}[{label}]": shown[k] for k, label in enumerate(labels or ())}
        return value

    def record_chosen(self, name: str, by_action: Tensor) -> None:
        """Name a latent variable that is the chosen action's element of a vector."""
        self.latents_by_action[name] = pt.switch(self._condition, by_action, np.nan)

    def record_policy(self, log_probabilities: Tensor) -> None:
        self.record("probability", pt.exp(log_probabilities), self._data.actions)

    @contextmanager
    def recording_only_if(self, condition: Tensor) -> Iterator[None]:
        """Leave the latent variables named inside empty on steps where `condition` fails."""
        before, self._condition = self._condition, self._condition & condition
        yield
        self._condition = before

    @cached_property
    def _blocks(self) -> BlockStimuli:
        return BlockStimuli.of(self._data.timeline)


class TrialSteps:
    """One step a trial, and one sequence a block.

    Attributes
    ----------
    trial
        For each step, its trial's position in the timeline.
    counted
        For each part of the likelihood, the steps that add to it.
    scored
        For each part, the trials that have it.
    """

    def __init__(self, data: Trials) -> None:
        timeline = data.timeline
        self.trial = np.arange(len(timeline))
        self.counted = self.scored = {"choice": timeline.scored}
        self.sequences = Sequences(timeline.starts, timeline.action)
        self.observation = Observation(data, self.sequences, self.sequences.column)
        self.reward = np.nan_to_num(timeline.reward, nan=-1)
