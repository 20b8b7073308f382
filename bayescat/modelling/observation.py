"""What an agent knows on a step before it acts, and the latent variables that it names."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property

import numpy as np
import pandas as pd
import pytensor.tensor as pt

from bayescat.data import Trials
from bayescat.data.labels import label_text
from bayescat.engine import Sequences, Tensor
from bayescat.errors import InputError, unknown_name
from bayescat.modelling.stimulus import EpisodeStimuli, OfTrial, Stimulus, represent


class Observation:
    """What an agent knows on a step, before it acts. Only what a model reads is sent to it.

    Attributes
    ----------
    n_actions
        The number of actions.
    n_stimuli
        The most stimuli that any episode shows: the length of a table with a row for each.
    """

    def __init__(self, data: Trials, sequences: Sequences, of_trial: OfTrial) -> None:
        self.n_actions = self.n_options = len(data.actions)
        self.data, self.sequences, self.of_trial = data, sequences, of_trial
        self.latents: dict[str, Tensor] = {}
        self.latents_by_action: dict[str, Tensor] = {}
        self.columns_read: set[str] = set()
        self._is_recording = pt.constant(True)
        self._represented: dict[bool, Stimulus] = {}
        self._episodes = EpisodeStimuli.of(data.timeline)
        self.n_stimuli = self._episodes.most
        self._reads_exemplars = self._reads_mask = False

    @cached_property
    def stimulus(self) -> Tensor:
        """The stimulus, numbered from 0 within its episode."""
        return self.of_trial(self._episodes.local).astype("int64")

    @cached_property
    def set_size(self) -> Tensor:
        """The number of stimuli that are being learned."""
        return self.of_trial(self.data.timeline.set_size)

    @cached_property
    def offered(self) -> Tensor:
        """For each action, 1 if it is on offer and else 0."""
        if not self.data.options:
            return pt.ones(self.n_actions)
        offers, position = np.unique(self.data.offered, axis=0, return_inverse=True)
        return self._row_of(offers, position)

    @cached_property
    def in_offered_order(self) -> list[Tensor]:
        """The actions on offer in the order of their columns, and then -1 where there are fewer."""
        data = self.data
        if not data.options:
            return [pt.constant(k, dtype="int64") for k in range(self.n_actions)]
        cells = np.column_stack([data.choices(name, data.actions) for name in data.options])
        if is_blank := (cells < 0).all(axis=1).any():  # such a trial offers every action
            cells = np.hstack([cells, np.where(data.offered, np.arange(self.n_actions), -1)])
        is_repeat = np.tril(cells[:, :, None] == cells[:, None], -1).any(axis=2)
        cells = np.where(is_repeat, -1, cells)
        cells = np.take_along_axis(cells, np.argsort(cells < 0, axis=1, kind="stable"), axis=1)
        most = self.n_actions if is_blank else int(data.offered.sum(axis=1).max())
        return [self.of_trial(column).astype("int64") for column in cells.T[:most]]

    @cached_property
    def option_features(self) -> Tensor:
        """Each action's value on each dimension, as (action, dimension), numbered from 0."""
        if (table := self.data.option_features) is None:
            raise InputError("This model needs option_features. Pass them to read_trials.")
        codes = table.apply(lambda values: pd.factorize(values, sort=True)[0])
        return pt.constant(codes.to_numpy(np.int64))

    @cached_property
    def features(self) -> Tensor:
        """The prepared features of this stimulus."""
        return self._row_of(self._prepared_features(), self.data.timeline.stimulus)

    @cached_property
    def exemplars(self) -> Tensor:
        """The prepared features of the episode's stimuli, as (stimulus, feature), padded with 0."""
        self._reads_exemplars, features = True, self._prepared_features()
        padded = np.append(features, np.zeros_like(features[:1]), axis=0)
        sets, position = self._episodes.distinct_sets()
        return self._row_of(padded[sets], position)

    @cached_property
    def is_exemplar(self) -> Tensor:
        """For each row of `exemplars`, 1 if it is a stimulus and 0 if it is padding."""
        self._reads_mask = True
        sets, position = self._episodes.distinct_sets()
        return self._row_of(sets >= 0, position)

    @cached_property
    def is_trained(self) -> Tensor:
        """For each row of `exemplars`, 1 if it gets feedback on some trial of the episode.

        Of stimuli that have the same features, only the first is marked.
        """
        self._reads_mask, episodes, stimulus = True, self._episodes, self.data.timeline.stimulus
        look = np.unique(self._prepared_features(), axis=0, return_inverse=True)[1][stimulus]
        trials = pd.DataFrame({"episode": episodes.episode, "look": look, "row": episodes.local})
        rows = trials[self._gets_feedback()].groupby(["episode", "look"])["row"].min()
        marks = np.zeros((len(episodes.members), episodes.most))
        marks[rows.index.get_level_values("episode"), rows] = 1
        return self._row_of(marks, episodes.episode)

    def vector(self, *, by_level: bool = False) -> Stimulus:
        """The stimulus as a vector, in whichever exact form makes its inner products cheapest."""
        if by_level not in self._represented:
            stimulus = represent(self.data, self._episodes, self.sequences, self.of_trial, by_level)
            self._represented[by_level] = stimulus
        return self._represented[by_level]

    def column(self, name: str) -> Tensor:
        """This trial's value in a numeric column of the trial table."""
        frame = self.data.frame
        if name not in frame:
            raise unknown_name(f"{self.data.source} has no column", name, frame.columns)
        if not pd.api.types.is_numeric_dtype(frame[name]) or frame[name].isna().any():
            raise InputError(
                f"The model reads the column {name!r}, which needs a number in every row."
            )
        self.columns_read.add(name)
        return self.of_trial(frame[name].to_numpy(float)[self.data.timeline.nearest_row])

    def record(self, name: str, value: Tensor, labels: Sequence[str] | None = None) -> Tensor:
        """Name a latent variable for `Fit.latents`, and return it.

        A vector becomes a column for each of `labels`, which default to the actions.
        """
        value = pt.as_tensor(value)
        shown = pt.switch(self._is_recording, value, np.nan)
        if value.ndim == 0:
            self.latents[name] = shown
            return value
        if labels is None:
            is_by_action = value.type.shape == (self.n_actions,)
            labels = self.data.actions if is_by_action else range(value.type.shape[0])  # type: ignore[assignment]
        self.latents |= {f"{name}[{label}]": shown[k] for k, label in enumerate(labels or ())}
        return value

    def record_chosen(self, name: str, by_action: Tensor) -> None:
        """Name a latent variable that is the chosen action's element of a vector."""
        self.latents_by_action[name] = pt.switch(self._is_recording, by_action, np.nan)

    @contextmanager
    def recording_only_if(self, condition: Tensor) -> Iterator[None]:
        """Leave the latent variables named inside empty on steps where `condition` fails."""
        before, self._is_recording = self._is_recording, self._is_recording & condition
        yield
        self._is_recording = before

    def _refuse_unmasked_padding(self, model_name: str) -> None:
        """Raise if a model has taken the padding of `exemplars` for stimuli."""
        is_padded = len(set(map(len, self._episodes.members))) > 1
        if is_padded and self._reads_exemplars and not self._reads_mask:
            raise InputError(
                f"{model_name} reads observation.exemplars, but episodes differ in their number of "
                "stimuli, so some rows are padding. Multiply each row's similarity by "
                "observation.is_exemplar."
            )

    def _gets_feedback(self) -> np.ndarray:
        return ~np.isnan(self.data.timeline.reward)

    def _forget_symbols(self) -> None:
        self._represented = {}
        for name, member in vars(Observation).items():
            if isinstance(member, cached_property):
                vars(self).pop(name, None)

    def _row_of(self, table: np.ndarray, by_trial: np.ndarray) -> Tensor:
        return self.sequences.lookup(table)[self.of_trial(by_trial).astype("int64")]

    def _prepared_features(self) -> np.ndarray:
        if self.data.features is None:
            raise InputError("This model needs features. Pass features=... to read_trials.")
        return np.hstack(list(self.data.features.scaled.values()))


def action_named(option: str, label: object, data: Trials) -> int:
    """The position among the trials' actions of the one that a model's option names."""
    *names, wanted = (label_text(pd.Series([x])).iloc[0] for x in (*data.actions, label))
    if wanted not in names:
        raise unknown_name(f"{option}= names no action of {data.source}:", label, data.actions)
    return names.index(wanted)
