"""What a score covers, and whether two scores cover the same observations."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import xarray as xr

from bayescat.data import Trials
from bayescat.data.episodes import block_columns
from bayescat.data.labels import counted, listed, quoted
from bayescat.errors import InputError
from bayescat.modelling.scoring import Scorer
from bayescat.modelling.steps import Repeats
from bayescat.modelling.timing import RESPONSE, joined

type Parts = tuple[str, ...]
type PartChoice = str | Sequence[str] | None


def scored_parts(scorer: Scorer, part: PartChoice = None) -> Parts:
    """The chosen parts that at least one trial has, in the model's order."""
    chosen = scorer.choose_parts(part)
    parts = tuple(name for name in scorer.parts if name in chosen and scorer.scored([name]).any())
    if not parts:
        raise InputError(f"No trial has a scored {listed(chosen)} part. Choose another part.")
    return parts


def shared_parts(offered: Mapping[str, Parts], part: PartChoice) -> Parts:
    """The parts to compare models on: those chosen, or else those that all of them score."""
    wanted: Sequence[str]
    named = None if part is None else (part,) if isinstance(part, str) else tuple(part)
    # A choice and its time are one part for all, if any model or the user takes them as one.
    if (RESPONSE,) in (named, *offered.values()) and named != ("choice",):
        offered = {model: joined(parts) for model, parts in offered.items()}
        part = named and joined(named)
    if part is None:
        first, *others = offered.values()
        wanted = [name for name in first if all(name in parts for parts in others)] or first
    else:
        wanted = [part] if isinstance(part, str) else part
    for model, parts in offered.items():
        if not wanted or not set(wanted) <= set(parts):
            raise InputError(
                f"{quoted(model)} scores {listed(parts)}, so it cannot be compared on "
                f"{listed(wanted) or 'no part'}. Choose a part that every model scores."
            )
    return tuple(name for name in next(iter(offered.values())) if name in wanted)


@dataclass(frozen=True, eq=False)
class Coverage:
    """The trials, and the parts of them, behind a score."""

    data: Trials
    parts: Parts
    is_scored: np.ndarray  # along the timeline
    log_chance: float  # of all of them, for an agent that picks evenly among its options
    repeats: Repeats | None

    @classmethod
    def of(cls, scorer: Scorer, parts: Parts) -> Coverage:
        repeats = scorer.trial.repeats
        repeats = repeats if repeats and repeats.name in parts else None
        return cls(scorer.data, parts, scorer.scored(parts), scorer.log_chance(parts), repeats)

    @cached_property
    def frame(self) -> pd.DataFrame:
        """The scored rows of the trials, in time order."""
        return self.data.frame.iloc[self.data.timeline.row[self.is_scored]]

    @cached_property
    def subject(self) -> np.ndarray:
        """For each scored trial, its subject's position in the data's subjects."""
        return self.data.timeline.subject[self.is_scored]

    @property
    def subjects(self) -> pd.Index:
        """The subjects who have a scored trial."""
        return pd.Index(self.data.subjects, name="subject")[np.unique(self.subject)]

    def labelled(self, values: np.ndarray, name: str) -> xr.DataArray:
        """Values of the scored trials, with what names each trial and its row of the input."""
        frame = self.frame
        labels = {key: frame[key].to_numpy() for key in [*block_columns(frame), "trial"]}
        labels["row"] = frame.index.to_flat_index().to_numpy()
        coords = {key: ("observation", column) for key, column in labels.items()}
        # Through a Dataset, since the constructor of DataArray deep-copies every label.
        return xr.Dataset({name: ("observation", values.copy())}, coords)[name]


def require_same_trials(coverages: Mapping[str, Coverage]) -> None:
    """Raise, saying what differs, unless all of them hold the same observations."""
    (name, reference), *others = coverages.items()
    for other_name, other in others:
        names = quoted(name), quoted(other_name)
        if difference := next(iter(_differences(reference, other, names)), None):
            raise InputError(
                f"{' and '.join(names)} scored different trials, so they cannot be compared: "
                f"{difference}. Fit every model to the same Trials, with the same exclusions."
            )


def _differences(first: Coverage, second: Coverage, names: tuple[str, str]) -> Iterable[str]:
    keys = [key for key in block_columns(first.frame) if key in second.frame] + ["trial"]
    trials = [pd.MultiIndex.from_frame(side.frame[keys]) for side in (first, second)]

    def describe(some: pd.Index) -> str:
        example = ", ".join(f"{key} {quoted(x)}" for key, x in zip(keys, some[0], strict=True))
        return f"{counted(len(some), 'trial')} (first: {example})"

    if not trials[0].equals(trials[1]):
        extra = [mine[~mine.isin(theirs)] for mine, theirs in (trials, trials[::-1])]
        sides = zip(names, extra, strict=True)
        found = [f"only {name} scores {describe(some)}" for name, some in sides if len(some)]
        yield ", and ".join(found) or "their sessions differ"
        return
    conflicts = {
        "actions": _actions(first) != _actions(second),
        "rewards": _reward_conflicts(*(x.frame["reward"].to_numpy(float) for x in (first, second))),
    }
    if {RESPONSE, "rt"} & set(first.parts):
        mine, theirs = (x.frame["rt"].where(x.frame["action"].notna(), 0) for x in (first, second))
        conflicts["reaction times"] = mine.to_numpy() != theirs.to_numpy()
    if first.repeats and second.repeats:
        conflicts["fixations"] = (
            _sequences(first.repeats)[first.is_scored]
            != _sequences(second.repeats)[second.is_scored]
        )
    for what, differs in conflicts.items():
        if differs.any():
            yield f"the {what} differ on {describe(trials[0][differs])}"


def _actions(coverage: Coverage) -> np.ndarray:
    data = coverage.data
    return np.array([str(action) for action in data.actions] + [""])[
        data.timeline.action[coverage.is_scored]
    ]


def _reward_conflicts(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Rewards may be rescaled, or cut into low and high, and still be the same rewards."""
    differs = (first != second) & ~(np.isnan(first) & np.isnan(second))
    if np.array_equal(np.isnan(first), np.isnan(second)):
        for source, recoded in (first, second), (second, first):
            pairs = np.unique(np.column_stack([source, recoded])[~np.isnan(first)], axis=0)
            source_steps, recoded_steps = np.diff(pairs, axis=0).T
            if (source_steps > 0).all() and (recoded_steps >= 0).all() and recoded_steps.any():
                return np.zeros_like(differs)
    return differs


def _sequences(repeats: Repeats) -> np.ndarray:
    """Each trial's repeated responses as one text."""
    events, n_trials = repeats.require_events(), len(repeats.is_known)
    labels = np.array(repeats.labels, object)[events.option]
    texts = [repr(list(x)) for x in np.split(labels, events.trial.searchsorted(range(1, n_trials)))]
    return np.where(repeats.is_known, np.array(texts, object), "unknown")
