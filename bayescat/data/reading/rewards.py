"""Putting rewards on the scale from 0 to 1."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from bayescat.data.cells import as_numbers, error_codes
from bayescat.data.labels import counted
from bayescat.data.reading.table import Table
from bayescat.errors import InputError

HIGH_WORDS = ("true", "yes", "correct", "win")
LOW_WORDS = ("false", "no", "incorrect", "wrong", "error", "loss", "lose")
# An outlier lies this many times further from the other rewards than they spread.
OUTLIER_DISTANCE = 3
UNIT_RANGE = (0.0, 1.0)
_SURE = 4  # standard errors


@dataclass(frozen=True)
class RewardOptions:
    """What the user has said about the rewards. `read_trials` documents the fields."""

    reward_range: tuple[float, float] | None
    high_above: float | None
    empty_reward: float | None


def with_words_as_numbers(table: Table, column: str) -> pd.Series:
    """A column's cells, with true and correct as 1 and their opposites 0."""
    if table.cells[column].dtype.kind in "biuf":
        return table.cells[column]
    words = (text := table.text(column)).str.lower()
    return text.mask(words.isin(HIGH_WORDS), "1").mask(words.isin(LOW_WORDS), "0")


def numbers_or_words(table: Table, column: str, rows: np.ndarray) -> np.ndarray:
    """A column of numbers, or of words for high and low, as floats. NaN outside `rows`."""
    cells = with_words_as_numbers(table, column)
    values, unread = as_numbers(cells.where(rows), table.decimal)
    table.refuse(
        unread,
        f"{column} is {{cell}}. Write a plain number (like 1250 or 0.5), true or false, or "
        "correct or incorrect.",
        cell=cells,
    )
    return values


def read_rewards(
    table: Table, pressed: pd.Series, correct: pd.Series, options: RewardOptions, misses: list
) -> tuple[np.ndarray, tuple[float, float], str]:
    """The answered trials' rewards on [0, 1], the points that 0 and 1 stand for, and a note."""
    answered, high_above = pressed.notna().to_numpy(), options.high_above
    rewards = numbers_or_words(table, "reward", answered)
    if options.empty_reward is not None:
        rewards[answered & np.isnan(rewards)] = _checked_number(options.empty_reward)
    elif options.reward_range is None:
        _ask_about_empty_cells(table, rewards[answered])
    if np.isnan(rewards).all():
        return rewards, UNIT_RANGE, ""
    is_correct = (pressed == correct).where(correct.notna()).to_numpy(float)
    pays_errors = _pays_errors(rewards, is_correct)
    if options.reward_range is None:
        low, high = _found_range(table, pressed, rewards, high_above, misses)
        if pays_errors:
            ends = f"{low:.15g}", f"{high:.15g}"
            raise InputError(
                f"{table.name}: errors are rewarded, and the correct_action is not. Pass "
                f"reward_range=({ends[1]}, {ends[0]}) if the column marks errors or costs, or "
                f"reward_range=({ends[0]}, {ends[1]}) if it is right. Check correct_action too."
            )
    else:
        low, high = _checked_range(
            options.reward_range, may_fall=pays_errors and high_above is None
        )
        table.refuse(
            (rewards < min(low, high)) | (rewards > max(low, high)),
            f"reward {{reward}} is outside reward_range=({low:g}, {high:g}). Widen the range, or "
            "empty the cell if there was no feedback.",
            reward=table.text("reward"),
        )
    if high_above is not None:
        if not (low <= high_above < high or low == high):
            raise InputError(
                f"{table.name}: rewards run from {low:g} to {high:g}, so high_above={high_above} "
                "makes them all alike. Choose a value between those."
            )
        binary = np.where(np.isnan(rewards), np.nan, rewards > high_above)
        return binary, UNIT_RANGE, f"Rewards above {high_above:g} became 1, and the rest 0."
    if (low, high) in ((0, 1), (0, 0), (1, 1)):
        return rewards, UNIT_RANGE, ""
    if low == high:
        raise InputError(
            f"{table.name}: every reward is {low:g}, which could be high or low. Give the "
            "lowest and highest possible as reward_range=(low, high)."
        )
    # A code for errors has no 0 points that learners could start from.
    points = (float(low), float(high)) if low < high else UNIT_RANGE
    note = f"A reward of {low:g} became 0, and {high:g} became 1."
    return (rewards - low) / (high - low) + 0.0, points, note


def _ask_about_empty_cells(table: Table, rewards: np.ndarray) -> None:
    """Software that logs only wins, or only losses, leaves the other outcome's cell empty."""
    is_empty = np.isnan(rewards)
    values = np.unique(rewards[~is_empty])
    if not is_empty.any():
        return
    if not len(values):
        raise InputError(
            f"{table.name}: no trial has a reward, so there is nothing to learn from. Name another "
            "column with columns={'reward': ...}, or pass reward_range=(0, 1) if that is so."
        )
    lacks_zero = (values > 0).all() or (values < 0).all()
    are_scattered = np.count_nonzero(np.diff(is_empty)) > max(2, len(rewards) / 10)
    if len(values) == 1 or (lacks_zero and are_scattered):
        low, high, fill = min(values[0], 0), max(values[-1], 0), 0 if values.any() else 1
        given = f"is {values[0]:g}" if len(values) == 1 else "is on one side of 0"
        raise InputError(
            f"{table.name}: every reward given {given}, and that of "
            f"{counted(is_empty.sum(), 'answered trial')} is empty. Pass empty_reward={fill} if "
            f"those paid {fill}, or reward_range=({low:.15g}, {max(high, fill):.15g}) if they had "
            "no feedback."
        )


def _pays_errors(rewards: np.ndarray, is_correct: np.ndarray) -> bool:
    """Whether errors earn more than correct actions: always, or beyond doubt on average."""
    right, wrong = (rewards[(is_correct == x) & ~np.isnan(rewards)] for x in (1, 0))
    if not (len(right) and len(wrong)) or len(right) + len(wrong) < 4:
        return False
    error = np.append(right, wrong).std() * np.sqrt(1 / len(right) + 1 / len(wrong))
    return wrong.min() > right.max() or wrong.mean() - right.mean() > _SURE * error


def _found_range(
    table: Table, pressed: pd.Series, rewards: np.ndarray, high_above: float | None, misses: list
) -> tuple[float, float]:
    """The lowest and highest reward, unless a stray one would rescale all the others."""
    given = np.append(rewards, _forgone(table))
    given = given[~np.isnan(given)]
    low, high, stray = given.min(), given.max(), error_codes(given)
    # Rare, large losses are the point of tasks that list gains and losses apart.
    if high_above is None and not len(stray) and "reward" in table.names:
        stray = _outliers(given)
    is_stray, if_real = np.isin(rewards, stray), f"reward_range=({low:.15g}, {high:.15g})"
    keys = pressed[is_stray].unique()
    if len(keys) == 1 and is_stray[pressed == keys[0]].all():
        table.refuse(
            is_stray,
            "action {key} always has a reward far from the others, here {reward}. Pass "
            f"missing={[*misses, keys[0]]} if it marks a miss, or {if_real} if it is real.",
            key=pressed,
            reward=table.text("reward"),
        )
    table.refuse(
        is_stray,
        "reward {reward} is far from the others, and would rescale them all. Empty the cell if "
        f"there was no feedback, or pass {if_real} if it is real.",
        reward=table.text("reward"),
    )
    return low, high


def _forgone(table: Table) -> np.ndarray:
    """What the other option would have paid, which shares the rewards' range."""
    if "forgone_reward" not in table:
        return np.zeros(0)
    points = table.numbers("forgone_reward", required=False)
    is_code = np.isin(points, error_codes(points[~np.isnan(points)]))
    table.refuse(is_code, "forgone_reward is {x}. Empty the cell if none was shown.", x=points)
    return points


def with_net_reward(table: Table) -> Table:
    """Where the table has gains and losses in the place of rewards, add their balance."""
    if "reward" in table:
        return table
    gain, loss = (table.numbers(table.ours(name), required=False) for name in ("gain", "loss"))
    balance = pd.Series(gain).sub(pd.Series(abs(loss)), fill_value=0)
    return replace(table, cells=table.cells.assign(reward=balance))


def _checked_number(empty_reward: float) -> float:
    (value,) = as_numbers(pd.Series([empty_reward]))[0]
    if np.isnan(value):
        raise InputError(f"empty_reward={empty_reward!r} must be a number, such as 0.")
    return value


def _checked_range(reward_range: tuple[float, float], *, may_fall: bool) -> tuple[float, float]:
    ends = as_numbers(pd.Series(reward_range))[0]
    if len(ends) != 2 or not (ends[0] < ends[1] or (may_fall and ends[0] > ends[1])):
        raise InputError(f"reward_range={reward_range!r} must be (low, high), with low below high.")
    return ends[0], ends[1]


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
