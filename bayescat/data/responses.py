"""Actions and rewards, which are read together because each bears on the other."""

from typing import Any

import numpy as np
import pandas as pd

from bayescat.data.actions import check_keys, labels_of, read_keys
from bayescat.data.cells import as_labels, as_numbers
from bayescat.data.labels import counted
from bayescat.data.rewards import read_rewards
from bayescat.data.table import Table
from bayescat.errors import InputError


def read_responses(
    table: Table,
    actions: Any,
    missing: Any,
    reward_range: tuple[float, float] | None,
    high_above: float | None,
    notes: list[str],
) -> tuple[pd.DataFrame, tuple[Any, ...]]:
    """The columns action, reward and correct_action, and the valid actions. Adds to `notes`."""
    settled = table.cells.attrs.get("bayescat", {})
    if actions is None and missing is None and "actions" in settled:
        used = pd.concat([table.text("action"), table.text("correct_action")]).dropna()
        actions = settled["actions"] if used.isin(as_labels(settled["actions"])).all() else None
    if reward_range is None and settled and _within_unit_range(table.cells["reward"]):
        reward_range = (0, 1)
    pressed, correct, keys = read_keys(table, actions, missing)
    answered = pressed.notna().to_numpy()
    try:
        reward, note = read_rewards(table, pressed, reward_range, high_above)
    except InputError:
        # An unlisted code for a miss often has an odd reward beside it, and is the real cause.
        if actions is None:
            check_keys(table, pressed, correct, np.ones(len(table)), keys)
        raise
    if actions is None:
        check_keys(table, pressed, correct, reward, keys)
    notes.append(note)
    if paid := (as_numbers(table.cells["reward"][~answered], table.decimal)[0] > 0).sum():
        notes.append(
            f"A positive reward was ignored on {counted(paid, 'missed trial')}. If withholding a "
            "response, or the space bar, is an action, give it a label."
        )
    labels = labels_of(keys)
    frame = pd.DataFrame({"action": _relabelled(pressed, labels), "reward": reward})
    if "correct_action" in table:
        frame["correct_action"] = _relabelled(correct, labels)
    return frame, tuple(labels.values())


def _relabelled(keys: pd.Series, labels: dict[str, Any]) -> pd.Series:
    codes, found = pd.factorize(keys, use_na_sentinel=False)
    return pd.Series(found).map(labels).take(codes).set_axis(keys.index)


def settled_attrs(actions: tuple[Any, ...]) -> dict[str, Any]:
    """What the cells alone do not show, so that reading the frame again gives the same trials."""
    return {"bayescat": {"actions": actions}}


def _within_unit_range(rewards: pd.Series) -> bool:
    return rewards.dtype.kind == "f" and rewards.dropna().between(0, 1).all()
