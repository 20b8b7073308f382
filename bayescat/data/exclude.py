"""Leaving trials out of the likelihood, and keeping count."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayescat.data.cells import as_labels
from bayescat.data.labels import listed, quoted
from bayescat.errors import InputError, unknown_name

if TYPE_CHECKING:
    from bayescat.data.trials import Trials


def no_exclusions() -> pd.DataFrame:
    """The table of exclusions, with no rows."""
    types = {"reason": "str", "group": "str", "subjects": "int64", "trials": "int64"}
    return pd.DataFrame({name: pd.Series(dtype=dtype) for name, dtype in types.items()})


def exclude(
    trials: Trials,
    rt_below: float | None,
    rt_above: float | None,
    accuracy_below: float | None,
    reward_rate_below: float | None,
    misses_above: float | None,
    subjects: Any,
    rt: str,
    by: str | None,
) -> Trials:
    """See `Trials.exclude`. A trial is counted once, under the first reason that applies."""
    frame = trials.frame
    reasons: dict[str, pd.Series] = {}
    if subjects is not None:
        named = as_labels(subjects)
        if unknown := [name for name in named if name not in trials.subjects]:
            raise unknown_name(f"{trials.source} has no subject", unknown[0], trials.subjects)
        reasons["subject named"] = frame["subject"].isin(named)
    if misses_above is not None:
        limit = _share(misses_above, "misses_above")
        reasons[f"misses above {limit:g}"] = _by_subject(trials, "missed_share") > limit
    if accuracy_below is not None:
        limit = _share(accuracy_below, "accuracy_below")
        if (trials.timeline.correct_action < 0).all():
            raise InputError(
                f"{trials.source} has no correct_action, so accuracy is not known: a wise choice "
                f"can go unrewarded. Add that column, or pass reward_rate_below={limit:g} to "
                "exclude by the mean reward, on the scale from 0 to 1."
            )
        reasons[f"accuracy below {limit:g}"] = _by_subject(trials, "accuracy") < limit
    if reward_rate_below is not None:
        limit = _share(reward_rate_below, "reward_rate_below")
        reasons[f"reward rate below {limit:g}"] = _by_subject(trials, "mean_reward") < limit
    if rt_below is not None:
        reasons[f"{rt} below {rt_below:g}"] = _reaction_times(frame, rt) < rt_below
    if rt_above is not None:
        reasons[f"{rt} above {rt_above:g}"] = _reaction_times(frame, rt) > rt_above
    if not reasons:
        raise InputError(
            "exclude needs subjects, rt_below, rt_above, accuracy_below, reward_rate_below or "
            "misses_above."
        )

    groups = np.full(len(frame), "all")
    if by is not None or "group" in map(str.lower, frame):
        groups = _column(frame, by or "group", "by").astype(str).fillna("(empty)").to_numpy()
    scored, answered = frame["scored"].to_numpy(), frame["action"].notna().to_numpy()
    counts = [trials.exclusions]
    for reason, applies in reasons.items():
        newly = applies.to_numpy() & scored & answered
        affected = frame["subject"].where(newly).groupby(groups)
        table = affected.agg(subjects="nunique", trials="count").reset_index(names="group")
        counts.append(table.assign(reason=reason))
        scored = scored & ~applies.to_numpy()
    if not (scored & answered).any():
        raise InputError(
            f"Excluding {' and '.join(reasons)} leaves no trial to score. Check the limits, and "
            "whether reaction times are in seconds or milliseconds."
        )
    exclusions = pd.concat(counts, ignore_index=True)
    return replace(trials, frame=frame.assign(scored=scored), exclusions=exclusions)


def _share(limit: float, option: str) -> float:
    if not 0 <= limit <= 1:
        raise InputError(f"{option}={limit} is not a share from 0 to 1. For 40%, pass 0.4.")
    return limit


def _by_subject(trials: Trials, measure: str) -> pd.Series:
    return trials.frame["subject"].map(trials.summary()[measure])


def _column(frame: pd.DataFrame, name: str, option: str) -> pd.Series:
    found = [name] if name in frame else [c for c in frame if c.lower() == name.lower()]
    if len(found) != 1:
        raise InputError(
            f"The trials have no column {quoted(name)}. Pass {option}= one of {listed(frame, 30)}."
        )
    return frame[found[0]]


def _reaction_times(frame: pd.DataFrame, name: str) -> pd.Series:
    column = _column(frame, name, "rt")
    # What a missed trial holds here ("timeout", -1) is no reaction time.
    column = column.where(frame["action"].notna().to_numpy())
    times = pd.to_numeric(column, errors="coerce")
    if len(text := column[(times.isna() & column.notna()).to_numpy()]):
        raise InputError(
            f"Column {quoted(name)} holds {quoted(text.iloc[0])} at row {quoted(text.index[0])}, "
            "which is not a reaction time. Correct it, or leave the cell empty."
        )
    return times
