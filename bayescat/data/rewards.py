"""Putting rewards on the scale from 0 to 1."""

import numpy as np
import pandas as pd

from bayescat.data.cells import as_numbers
from bayescat.data.table import Table
from bayescat.errors import InputError

HIGH_WORDS = ("true", "yes", "correct", "win")
LOW_WORDS = ("false", "no", "incorrect", "wrong", "error", "loss", "lose")
ERROR_CODES = (99, 999, 9999, 99999)
# An outlier lies this many times further from the other rewards than they spread.
OUTLIER_DISTANCE = 3


def numbers_or_words(table: Table, column: str, rows: np.ndarray) -> np.ndarray:
    """A column as floats, with true and correct as 1 and their opposites 0. NaN outside `rows`."""
    cells = table.cells[column]
    if cells.dtype.kind not in "biuf":
        words = (text := table.text(column)).str.lower()
        cells = text.mask(words.isin(HIGH_WORDS), "1").mask(words.isin(LOW_WORDS), "0")
    values, unread = as_numbers(cells.where(rows), table.decimal)
    table.refuse(
        unread,
        f"{column} is {{cell}}. Write a plain number (like 1250 or 0.5), true or false, or "
        "correct or incorrect.",
        cell=cells,
    )
    return values


def read_rewards(
    table: Table,
    pressed: pd.Series,
    reward_range: tuple[float, float] | None,
    high_above: float | None,
) -> tuple[np.ndarray, str]:
    """The rewards of answered trials on [0, 1], and a note on how they got there."""
    rewards = numbers_or_words(table, "reward", pressed.notna().to_numpy())
    given = rewards[~np.isnan(rewards)]
    if not len(given):
        return rewards, "No trial has a reward, so there is nothing to learn from."
    if reward_range is not None:
        low, high = _checked_range(reward_range)
        table.refuse(
            (rewards < low) | (rewards > high),
            f"reward {{reward}} is outside reward_range=({low:g}, {high:g}). Widen the range, or "
            "empty the cell if there was no feedback.",
            reward=table.text("reward"),
        )
    else:
        low, high = given.min(), given.max()
        stray = _error_codes(given)
        if high_above is None and not len(stray):
            stray = _outliers(given)
        _refuse_a_code_for_misses(table, pressed, np.isin(rewards, stray))
        table.refuse(
            np.isin(rewards, stray),
            "reward {reward} is far from the others, and would rescale them all. Empty the cell "
            f"if there was no feedback, or pass reward_range=({low:g}, {high:g}) if it is real.",
            reward=table.text("reward"),
        )
    if high_above is not None:
        if not (low <= high_above < high or low == high):
            raise InputError(
                f"{table.name}: rewards run from {low:g} to {high:g}, so high_above={high_above} "
                "makes them all alike. Choose a value between those."
            )
        binary = np.where(np.isnan(rewards), np.nan, rewards > high_above)
        return binary, f"Rewards above {high_above:g} became 1, and the rest 0."
    if (low, high) in ((0, 1), (0, 0), (1, 1)):
        return rewards, ""
    if low == high:
        raise InputError(
            f"{table.name}: every reward is {low:g}, which could be high or low. Give the "
            "lowest and highest possible as reward_range=(low, high)."
        )
    return (rewards - low) / (high - low), f"A reward of {low:g} became 0, and {high:g} became 1."


def _refuse_a_code_for_misses(table: Table, pressed: pd.Series, is_stray: np.ndarray) -> None:
    keys = pressed[is_stray].unique()
    if len(keys) == 1 and is_stray[pressed == keys[0]].all():
        table.refuse(
            is_stray,
            "action {key} always has a reward far from the others, here {reward}. Pass "
            "missing=[{key}] if it marks a miss, or reward_range=(low, high) if it is real.",
            key=pressed,
            reward=table.text("reward"),
        )


def _checked_range(reward_range: tuple[float, float]) -> tuple[float, float]:
    ends = as_numbers(pd.Series(reward_range))[0]
    if len(ends) != 2 or not ends[0] < ends[1]:
        raise InputError(f"reward_range={reward_range!r} must be (low, high), with low below high.")
    return ends[0], ends[1]


def _error_codes(rewards: np.ndarray) -> np.ndarray:
    """Values like -999 that have no other reward near them in size."""
    values = np.unique(rewards)
    is_code = np.isin(np.abs(values), ERROR_CODES)
    largest_other = np.abs(values[~is_code]).max(initial=0)
    return values[is_code & (np.abs(values) > 2 * largest_other)]


def _outliers(rewards: np.ndarray) -> np.ndarray:
    """Values far beyond the bulk, which is all but a few rows or all but the rarer extreme."""
    values, counts = np.unique(rewards, return_counts=True)
    bulk = np.quantile(rewards, [0.01, 0.99], method="nearest")
    common = values[(values >= bulk[0]) & (values <= bulk[1])]
    # Among rewards that are otherwise low or high, a rare third value is a slip at any distance.
    spans = [(*bulk, 0 if len(common) == 2 else OUTLIER_DISTANCE)]
    if len(values) > 2:
        for others, count in (values[1:], counts[0]), (values[:-1], counts[-1]):
            if count < len(rewards) / 2:
                spans.append((others[0], others[-1], OUTLIER_DISTANCE))
    stray = np.zeros(len(values), bool)
    for low, high, distance in spans:
        if low < high:
            stray |= np.maximum(low - values, values - high) > distance * (high - low)
    return values[stray]
