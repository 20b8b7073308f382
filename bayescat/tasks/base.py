"""What every task shares: subjects, groups and sessions around a layout of trials."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from bayescat.data import Features, Trials
from bayescat.data.describe import in_usual_order
from bayescat.data.episodes import block_columns
from bayescat.data.labels import distinct
from bayescat.data.trials import remembering
from bayescat.errors import InputError, check_whole
from bayescat.tasks.reactions import Stop, criterion_rule

type Seed = int | np.random.Generator | np.random.SeedSequence | None

DEFAULT_SUBJECTS = 20


@dataclass(frozen=True)
class Layout:
    """Some runs of a task, one after another. A run is one subject's session.

    Attributes
    ----------
    block_lengths
        The number of trials in each block, as (run, block).
    columns
        A value for every trial: ``correct_action``, and any others. ``has_feedback`` is False
        where no outcome is shown.
    n_actions, features
        As in `Trials`.
    reward_probabilities
        As (trial, action); None where the correct action always pays and no other does.
    more
        Any further fields of `Trials`, such as ``reset``, ``labels`` and ``rules``.
    actions
        Their labels, sorted, if they are not 1, 2 and so on.
    """

    block_lengths: np.ndarray
    columns: dict[str, Any]
    n_actions: int
    features: Features | None = None
    reward_probabilities: np.ndarray | None = None
    more: dict[str, Any] = field(default_factory=dict)
    actions: tuple[Any, ...] = ()


@dataclass(frozen=True, kw_only=True, eq=False)
class Task:
    """An experiment that has not been run. A subclass writes `layout`.

    Parameters
    ----------
    groups
        Names among which the subjects are split evenly, or a dict of their sizes. With another
        `n_subjects`, the sizes are taken as proportions. It becomes the column ``group``.
    sessions
        How many times each subject does the task, or the sessions' names. It becomes the column
        ``session``.
    stop
        A `Criterion` at which a simulated learner ends an episode.
    """

    groups: Sequence[str] | Mapping[str, int] = field(default=())
    sessions: int | Sequence[str] = 1
    stop: Stop = None

    def __post_init__(self) -> None:
        criterion_rule("stop", self.stop)
        check_names(
            "groups", list(self.groups) if isinstance(self.groups, Mapping) else self.groups
        )
        if isinstance(self.groups, Mapping):
            for group, size in self.groups.items():
                check_whole(f"The size of the group {group!r}", size)
        if np.ndim(self.sessions):
            check_names("sessions", self.sessions, least=1)
        else:
            check_whole("sessions", self.sessions)

    def layout(self, n_runs: int, rng: np.random.Generator) -> Layout:
        """The trials of this many runs, each in an order of its own."""
        raise NotImplementedError(f"{type(self).__name__} needs a layout method.")

    def design(self, n_subjects: int | Sequence[str] | None = None, seed: Seed = None) -> Trials:
        """The trials that subjects would meet, with empty actions and rewards.

        Parameters
        ----------
        n_subjects
            Their number, over all groups, or their ids. By default the groups' sizes, or 20.
        seed
            For the order of trials, the paying actions and any synthetic features.
        """
        if n_subjects is None:
            sizes = self.groups.values() if isinstance(self.groups, Mapping) else ()
            n_subjects = sum(sizes) or DEFAULT_SUBJECTS
        subjects = names_or_numbers("n_subjects", n_subjects)
        sessions = names_or_numbers("sessions", self.sessions)
        layout = self.layout(len(subjects) * len(sessions), np.random.default_rng(seed))

        lengths = layout.block_lengths.ravel()
        block = np.repeat(np.arange(len(lengths)), lengths)
        run, block_in_run = np.divmod(block, layout.block_lengths.shape[1])
        subject, session = np.divmod(run, len(sessions))
        columns = {
            "subject": text_at(subjects, subject),
            "block": text_at(range(1, layout.block_lengths.shape[1] + 1), block_in_run),
            "trial": np.arange(len(block)) - (np.cumsum(lengths) - lengths)[block] + 1,
            "action": np.nan,
            "reward": np.nan,
            "set_size": 1,
            "scored": True,
        }
        if self.sessions != 1:
            columns["session"] = text_at(sessions, session)
        if self.groups:
            group = self._group_of(len(subjects))[subject]
            columns["group"] = pd.Categorical.from_codes(group, [*map(str, self.groups)])
        columns |= layout.columns
        actions = layout.actions or tuple(range(1, layout.n_actions + 1))
        if layout.reward_probabilities is not None:
            names = (potential_column("reward_probability", action) for action in actions)
            columns |= dict(zip(names, layout.reward_probabilities.T, strict=True))
        frame = in_usual_order(pd.DataFrame(columns))
        features = layout.features and only_shown(layout.features, frame)
        # A task's blocks are its episodes, whatever simulated learners may make them look like.
        more: dict[str, Any] = {
            "settled": {"reset": block_columns(frame)[1:]} if lengths.size > len(subjects) else {}
        }
        more |= layout.more
        more["rules"] = more.get("rules", {}) | criterion_rule("stop", self.stop)
        return remembering(Trials(frame, actions, features, source=type(self).__name__, **more))

    def _group_of(self, n_subjects: int) -> np.ndarray:
        groups = self.groups
        sizes = list(groups.values()) if isinstance(groups, Mapping) else [1] * len(groups)
        ends = np.cumsum(sizes) / sum(sizes) * n_subjects
        group = np.searchsorted(ends, np.arange(n_subjects) + 0.5)
        if len(np.unique(group)) < len(sizes):
            raise InputError(f"n_subjects={n_subjects} leaves a group empty. Ask for more.")
        return group


def potential_column(name: str, *responses: Any) -> str:
    """The column for what some responses would bring, such as ``reward_probability[2]``."""
    return f"{name}[{','.join(map(str, responses))}]"


def only_shown(features: Features, frame: pd.DataFrame) -> Features:
    shown = distinct(frame["stimulus"])
    rows = pd.Index(features.stimuli).get_indexer(shown)
    return replace(features, stimuli=shown, levels={k: x[rows] for k, x in features.levels.items()})


def text_at(labels: Any, positions: np.ndarray) -> pd.api.extensions.ExtensionArray:
    """A column of text, made without a Python string for every row."""
    return pd.array([*map(str, labels)], dtype="str").take(positions.ravel())


def shuffled_rows(row: np.ndarray, n_rows: int, rng: np.random.Generator) -> np.ndarray:
    """This many copies of a row, each in an order of its own."""
    return rng.permuted(np.tile(row, (n_rows, 1)), axis=1)


def names_or_numbers(name: str, given: Any) -> list[str]:
    """The labels given, or for a number n the labels 1 to n."""
    if np.ndim(given):
        check_names(name, given, least=1)
        return [*map(str, given)]
    check_whole(name, given)
    return [*map(str, range(1, given + 1))]


def check_names(name: str, labels: Any, least: int = 0) -> None:
    if np.ndim(labels) != 1 or not least <= len(labels) == len({*map(str, labels)}):
        raise InputError(f"{name} is {labels!r}; it must be a list of different names.")


def check_probabilities(name: str, values: Any) -> None:
    array = np.asarray(values)
    if array.dtype.kind not in "biuf" or not ((array >= 0) & (array <= 1)).all():
        raise InputError(f"{name} must lie between 0 and 1, and cannot be empty or text.")
