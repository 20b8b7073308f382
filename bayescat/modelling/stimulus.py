"""A stimulus as a vector `x`, for models that use only inner products with it.

Weights are sums of earlier stimuli, so they can be held in three exact forms, and the cheapest is
used. An episode of T stimuli with D features then costs the smaller of T and D a trial.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import pytensor.tensor as pt

from bayescat.data import Timeline, Trials
from bayescat.engine import Sequences, Tensor

type Gains = Sequence[Tensor | float]
type OfTrial = Callable[[np.ndarray], Tensor]  # from a number for every trial to this step's


@dataclass(frozen=True)
class EpisodeStimuli:
    """The distinct stimuli of each episode, and each trial's position among its episode's."""

    members: list[np.ndarray]
    episode: np.ndarray
    local: np.ndarray

    @classmethod
    def of(cls, timeline: Timeline) -> EpisodeStimuli:
        return cls.among(timeline.episode, timeline.stimulus)

    @classmethod
    def among(cls, episode: np.ndarray, items: np.ndarray) -> EpisodeStimuli:
        n_items = int(items.max()) + 1
        position, pairs = pd.factorize(episode * n_items + items, sort=True)
        firsts = np.searchsorted(pairs, np.arange(episode.max() + 1) * n_items)
        return cls(np.split(pairs % n_items, firsts[1:]), episode, position - firsts[episode])

    @cached_property
    def most(self) -> int:
        return max(map(len, self.members))

    def distinct_sets(self) -> tuple[np.ndarray, np.ndarray]:
        """The sets of stimuli as (set, member), padded with -1, and each trial's set."""
        padded = [np.pad(x, (0, self.most - len(x)), constant_values=-1) for x in self.members]
        sets, of_episode = np.unique(padded, axis=0, return_inverse=True)
        return sets, of_episode[self.episode]


class Stimulus:
    """One-hot by its id: weights are a table with a column for each of the episode's stimuli.

    `gains` multiply the levels of `x`. `key` stands for this stimulus in a memory.
    """

    def __init__(self, key: Tensor, width: int, n_levels: int = 1) -> None:
        self.key, self.width, self.n_levels = key, width, n_levels

    def zero_weights(self, n_actions: int) -> Tensor:
        return pt.zeros((self.n_levels, n_actions, self.width))

    def project(self, weights: Tensor, gains: Gains) -> Tensor:
        """``weights[a] . x`` for every action."""
        return sum(gain * weights[level, :, self.key] for level, gain in enumerate(gains))

    def add_to(self, weights: Tensor, action: Tensor, amount: Tensor, gains: Gains) -> Tensor:
        """``weights[action] += amount * x``."""
        return weights[0, action, self.key].inc(amount)

    def dot(self, key: Tensor) -> Tensor:
        """The inner product with another of the episode's stimuli."""
        return pt.eq(key, self.key).astype(float)


class _Similarities(Stimulus):
    """Weights are held as their inner products with each of the episode's stimuli."""

    def __init__(self, key: Tensor, row: Tensor) -> None:
        super().__init__(key, row.type.shape[1], row.type.shape[0])
        self.row = row

    def add_to(self, weights: Tensor, action: Tensor, amount: Tensor, gains: Gains) -> Tensor:
        for level, gain in enumerate(gains):
            weights = weights[level, action].inc(amount * gain * self.row[level])
        return weights

    def dot(self, key: Tensor) -> Tensor:
        return self.row[:, key].sum()


class _Coordinates(_Similarities):
    """Weights are held feature by feature."""

    def __init__(self, key: Tensor, table: Tensor) -> None:
        super().__init__(key, table[key])
        self.table = table

    def project(self, weights: Tensor, gains: Gains) -> Tensor:
        return sum(gain * (weights[level] @ self.row[level]) for level, gain in enumerate(gains))

    def dot(self, key: Tensor) -> Tensor:
        return sum(self.table[key, level] @ self.row[level] for level in range(self.n_levels))


def represent(
    data: Trials, episodes: EpisodeStimuli, sequences: Sequences, of_trial: OfTrial, by_level: bool
) -> Stimulus:
    def index(by_trial: np.ndarray) -> Tensor:
        return of_trial(by_trial).astype("int64")

    if data.features is None:
        return Stimulus(index(episodes.local), episodes.most)
    levels = list(data.features.prepared.values())
    whole = np.hstack(levels)
    levels = levels if by_level else [whole]
    # Equal vectors share a key, so that their distance is exactly 0.
    first_seen: dict[bytes, int] = {}
    same_as = np.array([first_seen.setdefault(row.tobytes(), k) for k, row in enumerate(whole)])
    stimulus = same_as[data.timeline.stimulus]
    episodes = EpisodeStimuli.among(episodes.episode, stimulus)

    n_features = max(level.shape[1] for level in levels)
    if n_features < episodes.most:
        table = np.zeros((len(whole), len(levels), _rounded(n_features)))
        for k, level in enumerate(levels):
            table[:, k, : level.shape[1]] = level
        return _Coordinates(index(stimulus), sequences.lookup(table))

    sets = {members.tobytes(): members for members in episodes.members}
    first_row = dict(zip(sets, np.cumsum([0, *map(len, sets.values())]), strict=False))
    table = np.zeros((sum(map(len, sets.values())), len(levels), _rounded(episodes.most)))
    for name, members in sets.items():
        for k, shown in enumerate(level[members] for level in levels):
            table[first_row[name] :][: len(members), k, : len(members)] = shown @ shown.T
    rows = np.array([first_row[members.tobytes()] for members in episodes.members])[
        episodes.episode
    ]
    row = sequences.lookup(table)[index(rows + episodes.local)]
    return _Similarities(index(episodes.local), row)


def _rounded(length: int) -> int:
    """Long rows are padded with zeros to a whole number of the processor's vectors."""
    return length if length <= 8 else -(-length // 8) * 8
