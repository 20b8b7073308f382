"""Actions and rewards, which are read together because each bears on the other."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from bayescat.data.cells import as_covariate, as_labels
from bayescat.data.reading.actions import check_keys, keys_in, labels_of, option_keys, read_keys
from bayescat.data.reading.options import ask_about_options, check_offered
from bayescat.data.reading.rewards import UNIT_RANGE, RewardOptions, read_rewards
from bayescat.data.reading.table import Table


def read_responses(
    table: Table,
    actions: Any,
    missing: Any,
    offer_columns: Sequence[str] | None,
    options: RewardOptions,
    notes: list[str],
) -> tuple[pd.DataFrame, tuple[Any, ...], tuple[float, float]]:
    """The columns of responses, options and rewards; the valid actions; the range in points.

    Adds to `notes`.
    """
    earlier = table.cells.attrs.get("bayescat", {})
    if actions is None and missing is None and "actions" in earlier:
        used = pd.concat([table.text("action"), table.text("correct_action")]).dropna()
        actions = earlier["actions"] if used.isin(as_labels(earlier["actions"])).all() else None
    is_mapped = (
        options.reward_range is None and earlier and _within_unit_range(table.cells["reward"])
    )
    if is_mapped:
        options = replace(options, reward_range=UNIT_RANGE)
    pressed, correct, offers, keys = read_keys(table, actions, missing, offer_columns or ())
    misses = option_keys(missing)
    if offer_columns:
        check_offered(table, pressed, offers, misses)
    elif offer_columns is None:
        ask_about_options(table, pressed, keys)
    try:
        reward, points, note = read_rewards(table, pressed, correct, options, misses)
    finally:  # an unlisted code for a miss often has an odd reward beside it, and is the real cause
        if actions is None and not offer_columns:
            check_keys(table, pressed, correct, keys, misses)
    if is_mapped and options.high_above is None:
        points = tuple(earlier.get("reward_range", points))
    notes.append(note)
    labels = labels_of(keys)
    frame = pd.DataFrame({"action": _relabelled(pressed, labels), "reward": reward})
    if "correct_action" in table:
        frame["correct_action"] = _relabelled(correct, labels)
    for name, offer in offers.items():
        frame[name] = _relabelled(offer, labels)
    for name in ("state", "second_action") if "second_action" in table else ():
        if name in table:
            frame[name] = as_covariate(keys_in(table, name, [], misses), ".")
    return frame, tuple(labels.values()), points


def _relabelled(keys: pd.Series, labels: dict[str, Any]) -> pd.Series:
    codes, found = pd.factorize(keys, use_na_sentinel=False)
    return pd.Series(found).map(labels).take(codes).set_axis(keys.index)


def _within_unit_range(rewards: pd.Series) -> bool:
    return rewards.dtype.kind == "f" and rewards.dropna().between(0, 1).all()
