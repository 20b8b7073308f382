"""A study's trials, checked and tidy."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from html import escape
from typing import Any

import numpy as np
import pandas as pd

from bayescat.data.describe import describe, summarize
from bayescat.data.episodes import Reset, block_columns
from bayescat.data.exclude import exclude, no_exclusions
from bayescat.data.features import Features
from bayescat.data.labels import counted, distinct, encode, listed
from bayescat.data.timeline import Timeline, build_timeline, rows_of
from bayescat.display import shown_whole
from bayescat.errors import InputError, unknown_name


@dataclass(frozen=True, eq=False, repr=False)
class Trials:
    """A study's trials. Make one with `read_trials`, and treat its tables as read-only.

    Attributes
    ----------
    frame
        A row for each trial, in the input's order and with its index. It has ``subject``,
        ``block``, ``trial``, ``action``, ``reward``, ``set_size`` and ``scored``, and the
        input's other columns.
    actions
        The valid actions, sorted.
    features
        The features of the stimuli shown.
    fixations
        A row for each look: the columns that name its trial, ``order`` and ``feature``.
    source
        Where the trials came from.
    notes
        How the input was understood.
    exclusions
        What `exclude` left unscored, by reason and group.
    citation
        Whom to cite, for published data.
    reward_range
        The points in the file that the rewards 0 and 1 stand for.
    high_above
        The points above which a reward became 1, where rewards were cut into low and high.
    reset, options, option_features, feedback
        As `read_trials` was given them.
    labels
        For a design that has not been run, the values that each further response or outcome has.
    rules
        How a simulated task reacts to its learner, as `bayescat.tasks.reactions` reads them.
    settled
        The options of `read_trials` that answer its questions about `frame`.
    """

    frame: pd.DataFrame
    actions: tuple[Any, ...]
    features: Features | None = None
    fixations: pd.DataFrame | None = None
    source: str = "trials"
    notes: tuple[str, ...] = ()
    exclusions: pd.DataFrame = field(default_factory=no_exclusions)
    citation: str = ""
    reward_range: tuple[float, float] = (0.0, 1.0)
    high_above: float | None = None
    reset: Reset = None
    options: tuple[str, ...] = ()
    option_features: pd.DataFrame | None = None
    feedback: str = "reward"
    labels: dict[str, tuple[Any, ...]] = field(default_factory=dict)
    rules: dict[str, Any] = field(default_factory=dict)
    settled: dict[str, Any] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.frame)

    def __repr__(self) -> str:
        return (
            f"<Trials: {counted(len(self), 'trial')}, {counted(len(self.subjects), 'subject')}, "
            f"actions {listed(self.actions)}>"
        )

    def _repr_html_(self) -> str:
        return f"<pre>{escape(self.describe())}</pre>{self.frame.head().to_html(max_cols=20)}"

    @cached_property
    def subjects(self) -> tuple[str, ...]:
        """The subjects' ids, in natural order."""
        return distinct(self.frame["subject"])

    @cached_property
    def included(self) -> tuple[str, ...]:
        """The subjects who have a scored trial. The others have no part in a fit."""
        is_scored = self.frame["scored"].astype(bool) & self.frame["action"].notna()
        return distinct(self.frame["subject"][is_scored.to_numpy()]) or self.subjects

    @cached_property
    def timeline(self) -> Timeline:
        """The trials as arrays in time order."""
        return build_timeline(self.frame, self.actions, self.features, self.fixations, self.reset)

    @cached_property
    def offered(self) -> np.ndarray:
        """Whether each action was on offer, as (trial of the timeline, action)."""
        shape = len(self.timeline), len(self.actions)
        if not self.options:
            return np.broadcast_to(True, shape)
        offered = np.zeros((shape[0], shape[1] + 1), bool)  # an empty cell marks the spare column
        for name in self.options:
            offered[np.arange(shape[0]), self.choices(name, self.actions)] = True
        return offered[:, :-1] | ~offered[:, :-1].any(axis=1, keepdims=True)

    def labels_of(self, column: str) -> tuple[Any, ...]:
        """The sorted values of a column of responses, or of outcomes that are not amounts."""
        if column not in self.frame:
            raise unknown_name(f"{self.source} has no column", column, self.frame)
        if column in self.labels or column in ("action", "correct_action"):
            return self.labels.get(column, self.actions)
        values = sorted(self.frame[column].dropna().unique().tolist())
        return tuple(int(x) if isinstance(x, float) and x.is_integer() else x for x in values)

    def choices(self, column: str, labels: Sequence[Any]) -> np.ndarray:
        """Along the timeline, a column's positions among `labels`; -1 where it is empty."""
        row = self.timeline.row
        return np.where(row >= 0, encode(self.frame[column], labels)[row], -1)

    def as_rewards(self, points: np.ndarray) -> np.ndarray:
        """Points in the file's units, on the rewards' scale from 0 to 1."""
        low, high = self.reward_range
        if self.high_above is None:
            return (points - low) / (high - low)
        return np.where(np.isnan(points), np.nan, points > self.high_above)

    @property
    def reading_options(self) -> dict[str, Any]:
        """The options with which `read_trials` reads `frame` as these trials."""
        given = {
            "reset": self.reset,
            "options": self.options or None,
            "feedback": None if self.feedback == "reward" else self.feedback,
        }
        return self.settled | {name: value for name, value in given.items() if value is not None}

    @property
    def zero_points(self) -> float:
        """What 0 points are worth on the scale from 0 to 1, or the nearer end of that scale."""
        low, high = self.reward_range
        return max(0.0, min(1.0, -low / (high - low)))

    def describe(self) -> str:
        """How the input was understood, in plain words."""
        return describe(self)

    @shown_whole
    def summary(self) -> pd.DataFrame:
        """By subject: blocks, trials, misses, scored trials, mean reward and accuracy.

        Without ``correct_action`` there is no accuracy. Rewards that are low or high then give a
        ``reward_rate`` in its place.
        """
        return summarize(self)

    def require_binary_rewards(self, model_name: str) -> None:
        """Raise unless every reward is low (0) or high (1)."""
        rewards = self.frame["reward"].dropna()
        if not rewards.isin([0, 1]).all():
            raise InputError(
                f"{model_name} needs every reward to be low or high, but {self.source} has "
                f"{counted(rewards.nunique(), 'different reward')}. Pass high_above=x to "
                "read_trials, in the file's own units: rewards above x are high, the rest low."
            )

    def exclude(
        self,
        *,
        rt_below: float | None = None,
        rt_above: float | None = None,
        accuracy_below: float | None = None,
        reward_rate_below: float | None = None,
        misses_above: float | None = None,
        subjects: Sequence[str] | None = None,
        rt: str = "rt",
        by: str | None = None,
    ) -> Trials:
        """Leave trials out of the likelihood. They still teach.

        Parameters
        ----------
        rt_below, rt_above
            Exclude trials faster or slower than this, in the units of the column `rt`.
        accuracy_below, reward_rate_below, misses_above
            Exclude every trial of the subjects whose ``accuracy``, ``mean_reward`` or
            ``missed_share`` in `summary` is beyond this share, from 0 to 1.
        subjects
            Exclude every trial of the subjects with these ids.
        rt
            The column of reaction times.
        by
            The column to count exclusions by; ``group`` by default, if there is one.

        Returns
        -------
        Trials
            A copy, with the counts added to its `exclusions`.
        """
        shares = accuracy_below, reward_rate_below, misses_above
        return exclude(self, rt_below, rt_above, *shares, subjects, rt, by)

    def select(self, mask: Any) -> Trials:
        """Keep whole episodes or their beginnings, with the same actions and feature scaling.

        Parameters
        ----------
        mask
            True for each row of `frame` to keep, such as ``data.frame["group"] == "control"``.
        """
        if isinstance(mask, pd.Series) and not mask.index.equals(self.frame.index):
            raise InputError("The mask's index is not that of the trials. Build it from .frame.")
        mask = np.asarray(mask)
        if mask.dtype != bool or mask.shape != (len(self),) or not mask.any():
            raise InputError(
                f"select needs True or False for each of the {len(self):,} rows of .frame, "
                "with at least one True."
            )
        place, episode = self.timeline.place, self.timeline.episode
        first_dropped = np.full(episode[-1] + 1, len(episode))
        np.minimum.at(first_dropped, episode[place[~mask]], place[~mask])
        if (place > first_dropped[episode[place]])[mask].any():
            raise InputError(
                "select keeps whole episodes or their beginnings, and this mask splits one, which "
                "would change what was learned. To leave single trials out, use exclude or a "
                "`scored` column."
            )
        frame, fixations = self.frame[mask], self.fixations
        if fixations is not None:
            fixations = fixations[rows_of(fixations, frame, [*block_columns(frame), "trial"]) >= 0]
        notes = [*self.notes, f"Selected {len(frame):,} of {counted(len(self), 'row')}."]
        counts = self.exclusions
        if len(counts) and not self.frame["scored"][~mask].all():  # they no longer hold
            reasons = counts["reason"].unique()
            notes.append(f"Before that, trials were excluded for {listed(reasons)}.")
            counts = no_exclusions()
        return replace(self, frame=frame, fixations=fixations, notes=(*notes,), exclusions=counts)

    def fingerprint(self) -> str:
        """A hash of the content, whatever its source, index, and order of rows and columns."""
        timeline = self.timeline
        table = self.frame.iloc[timeline.row[timeline.row >= 0]].sort_index(axis=1, key=_as_text)
        words: list[Any] = [self.actions, list(table), [dtype.kind for dtype in table.dtypes]]
        arrays = [pd.util.hash_pandas_object(table, index=False).to_numpy()]
        arrays += [getattr(timeline, f.name) for f in fields(timeline) if "row" not in f.name]
        words += [list(table[name].cat.categories) for name in table.select_dtypes("category")]
        if features := self.features:
            words += [features.stimuli, features.names, features.scale, features.categories]
            arrays += features.levels.values()
            arrays += [np.append(*pair) for pair in (features.scaling or {}).values()]
        if self.options or self.feedback != "reward" or self.rules:
            words += [self.options, self.feedback, self.rules]
        if self.option_features is not None:
            words.append(self.option_features.to_csv())
        digest = hashlib.sha256(repr(words).encode())
        for array in arrays:
            digest.update(array.tobytes())
        return digest.hexdigest()


def remembering(trials: Trials, *, actions: bool = True) -> Trials:
    """Put in the frame's ``attrs`` what its cells do not show, so that it reads back the same."""
    known = {"actions": trials.actions} if actions else {}
    trials.frame.attrs = {
        "bayescat": known | {"reward_range": trials.reward_range} | trials.reading_options
    }
    return trials


def _as_text(names: pd.Index) -> pd.Index:
    return names.map(str)
