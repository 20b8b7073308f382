"""Which keys are actions, and which mean that there was no answer."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from bayescat.data.cells import NOT_AVAILABLE, as_labels, as_numbers, name_key
from bayescat.data.labels import counted, listed, natural_sort, quoted
from bayescat.data.screens import is_jspsych
from bayescat.data.table import Table
from bayescat.errors import InputError

MAX_ACTIONS = 64
MISS_NUMBERS = ("-1", "-9", "-99", "-999", "-9999", "99", "999", "9999")
MISS_WORDS = (
    *("", "none", "null", "undefined", "na", "nan", "nr", "miss", "missed", "missing"),
    *("timeout", "timedout", "noresponse", "noresp", "noanswer", "late", "tooslow", "toolate"),
)
# A key is rare below this fraction of an equal share of the answers. Never being rewarded is
# weaker evidence of a stray key than never being the correct action, so it takes more.
RARE_IF_NEVER_CORRECT, RARE_IF_NEVER_REWARDED = 0.5, 0.2


def read_keys(table: Table, actions: Any, missing: Any) -> tuple[pd.Series, pd.Series, list[str]]:
    """The action and the correct action as text, NaN where there is none, and the valid keys."""
    declared = [] if actions is None else _option_keys(actions)
    misses = [] if missing is None else _option_keys(missing)
    if both := [key for key in declared if key in misses]:
        raise InputError(f"{_shown(both)} is in both actions and missing. Take it out of one.")
    pressed, correct = (
        _keys(table, column, declared, misses) for column in ("action", "correct_action")
    )
    found = pd.concat([pressed, correct]).dropna().unique().tolist()
    if len(keys := declared or found) > MAX_ACTIONS:
        raise InputError(
            f"{table.name} has {len(keys):,} different actions ({_shown(keys, 4)}), and the limit "
            f"is {MAX_ACTIONS}. Check that the action column holds the key that was pressed; "
            "choose another with columns={'action': ...}."
        )
    keys = declared or list(natural_sort(found))
    if actions is not None:
        for column, text in ("action", pressed), ("correct_action", correct):
            if len(unknown := text[text.notna() & ~text.isin(declared)]):
                key = _shown([unknown.iloc[0]])
                table.refuse(
                    text == unknown.iloc[0],
                    f"{column} {key} is not among actions=[{_shown(declared)}]. Add it there if "
                    f"it is real, or pass missing=[{key}] if it marks a miss.",
                )
    if len(keys) < 2:
        raise InputError(
            f"{table.name} has {counted(len(keys), 'action')} ({_shown(keys)}), and a choice "
            "needs two. List all that were possible, as in actions=[1, 2]."
        )
    return pressed, correct, keys


def unmatched_misses(table: Table, missing: Any) -> str:
    """A note on the codes for a miss that occur nowhere, which may have been mistyped."""
    if missing is None:
        return ""
    misses = _option_keys(missing)
    seen = {*_spelled(table, "action", misses)[1], *_spelled(table, "correct_action", misses)[1]}
    if not (unmatched := [key for key in misses if key not in {*seen, *NOT_AVAILABLE, ""}]):
        return ""
    return f"missing=[{_shown(unmatched)}] matches no action, so it marks no trial as missed."


def check_keys(
    table: Table, pressed: pd.Series, correct: pd.Series, reward: np.ndarray, keys: list[str]
) -> None:
    """Refuse to guess whether a doubtful key is an action. For when the user has listed none."""
    spellings: dict[str, str] = {}
    for key in keys:
        if (other := spellings.setdefault(key.casefold(), key)) != key:
            table.refuse(
                (pressed == key) | (correct == key),
                f"{quoted(key)} and {quoted(other)} differ only in case. List the actions: one "
                "spelling in actions=[...] makes them one action, and both keeps them apart.",
            )
    counts, ever_correct = pressed.value_counts(), set(correct.dropna().unique())
    if ever_correct and len(counts) > 1 and ever_correct.isdisjoint(counts.index):
        raise InputError(
            f"{table.name}: no action ({_shown(natural_sort(counts.index))}) is ever a "
            f"correct_action ({_shown(natural_sort(ever_correct))}). Use the same labels in both."
        )
    rewarded = set(pressed[reward > 0].unique())
    # A code for a miss may fill the whole row, so matching correct_action does not clear it.
    correct_elsewhere = set(correct[pressed.notna() & (pressed != correct)].unique())
    doubtful = {}
    for key in keys:
        share = counts.get(key, 0) / max(counts.sum(), 1) * len(keys)
        if _looks_like_a_miss(key, keys):
            is_real = key in ever_correct and (key in rewarded or key in correct_elsewhere)
            if not is_real or (key not in counts and key != "0"):
                doubtful[key] = "looks like a code for a miss"
        elif ever_correct and key not in ever_correct and share < RARE_IF_NEVER_CORRECT:
            doubtful[key] = "is never correct"
        elif not ever_correct and key not in rewarded and share < RARE_IF_NEVER_REWARDED:
            doubtful[key] = "is never rewarded"
    for key, cause in doubtful.items():
        column, occurs = ("action", pressed) if key in counts else ("correct_action", correct)
        raise InputError(
            f"{table.where(int(np.argmax(occurs == key)))}: {column} {_shown([key])} occurs "
            f"{counted((occurs == key).sum(), 'time')} and {cause}. Pass "
            f"missing=[{_shown(doubtful, MAX_ACTIONS)}] if it is a miss or a stray key, or "
            f"actions=[{_shown(keys, MAX_ACTIONS)}] if it is real."
        )


def labels_of(keys: Sequence[str]) -> dict[str, Any]:
    """The label for each key, in sorted order: numbers if all are numbers, and otherwise text."""
    if all(isinstance(_value(key), int | float) for key in keys):
        return {key: _value(key) for key in sorted(keys, key=_value)}
    return {key: key for key in sorted(keys)}


def _keys(table: Table, column: str, declared: list[str], misses: list[str]) -> pd.Series:
    codes, keys = _spelled(table, column, [*declared, *misses])
    keys = keys.mask(keys.isin([*misses, *(set(NOT_AVAILABLE) - set(declared))]))
    return pd.Series(keys.array.take(codes, allow_fill=True))


def _spelled(table: Table, column: str, known: list[str]) -> tuple[np.ndarray, pd.Series]:
    """Each cell's position among the column's keys, and those keys, spelled as in `known`."""
    text = table.text(column)
    if column in table and ("space" in known or is_jspsych(table)):
        text = text.mask(table.cells[column].isin([" "]), "space")
    codes, found = pd.factorize(text)
    keys = _canonical(pd.Series(found, dtype="str"), table.decimal)
    by_case = keys.str.casefold().map({key.casefold(): key for key in known})
    return codes, keys.where(keys.isin(known) | by_case.isna(), by_case)


def _option_keys(option: Any) -> list[str]:
    given = option if pd.api.types.is_list_like(option) else [option]
    labels = as_labels("space" if key == " " else "None" if key is None else key for key in given)
    return list(dict.fromkeys(_canonical(pd.Series(labels, dtype="str"), ".")))


def _canonical(labels: pd.Series, decimal: str) -> pd.Series:
    """One spelling for each number, so that 1.0 is 1."""
    values = pd.Series(as_numbers(labels, decimal)[0] + 0.0)
    spelled = values.astype(str).str.removesuffix(".0")
    return labels.mask(values.notna(), spelled)


@lru_cache
def _value(key: str) -> Any:
    value = as_numbers(pd.Series([key]))[0].item()
    return key if np.isnan(value) else int(value) if value.is_integer() else value


def _shown(keys: Any, most: int = 8) -> str:
    keys = list(keys)
    return listed([*map(_value, keys[:most]), *keys[most:]], most)


def _looks_like_a_miss(key: str, keys: list[str]) -> bool:
    if key == "0":
        return len(keys) > 2 or "1" not in keys
    is_word = name_key(key) in MISS_WORDS and (name_key(key) != "" or key in ("[]", "-", "--", "."))
    return key in MISS_NUMBERS or is_word
