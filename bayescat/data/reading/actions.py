"""Which keys are actions, and which mean that there was no answer."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from bayescat.data.cells import NOT_AVAILABLE, as_labels, as_numbers, error_codes, name_key
from bayescat.data.labels import counted, listed, natural_sort, quoted
from bayescat.data.reading.rewards import with_words_as_numbers
from bayescat.data.reading.screens import is_jspsych
from bayescat.data.reading.table import Table
from bayescat.errors import InputError

MAX_ACTIONS = 64
EMPTY = "empty"  # as an action, the label of an empty cell
MISS_NUMBERS = ("-1", "-9", "-99", "-999", "-9999", "99", "999", "9999")
MISS_WORDS = (
    *("", "none", "null", "undefined", "na", "nan", "nr", "miss", "missed", "missing"),
    *("timeout", "timedout", "noresponse", "noresp", "noanswer", "late", "tooslow", "toolate"),
)
# A key is rare below this fraction of an equal share of the answers. Never being rewarded is
# weaker evidence of a stray key than never being the correct action, so it takes more.
RARE_IF_NEVER_CORRECT, RARE_IF_NEVER_REWARDED = 0.5, 0.2


def read_keys(
    table: Table, actions: Any, missing: Any, options: Sequence[str]
) -> tuple[pd.Series, pd.Series, pd.DataFrame, list[str]]:
    """The action, correct action and options as text, NaN where empty, and the valid keys."""
    declared, misses = option_keys(actions), option_keys(missing)
    if both := [key for key in declared if key in misses]:
        raise InputError(f"{_shown(both)} is in both actions and missing. Take it out of one.")
    offers = pd.DataFrame({name: keys_in(table, name, declared, misses) for name in options})
    offered = [key for name in options for key in offers[name].dropna().unique()]
    pressed, correct = (
        keys_in(table, name, declared or offered, misses) for name in ("action", "correct_action")
    )
    found = list({*(offered or pressed.dropna().unique()), *correct.dropna().unique()})
    if len(keys := declared or found) > MAX_ACTIONS:
        raise InputError(
            f"{table.name} has {len(keys):,} different actions ({_shown(keys, 4)}), and the limit "
            f"is {MAX_ACTIONS}. Check that the action column holds the key that was pressed; "
            "choose another with columns={'action': ...}."
        )
    keys = declared or list(natural_sort(found))
    if actions is not None:
        for column, text in ("action", pressed), ("correct_action", correct), *offers.items():
            if len(unknown := text[text.notna() & ~text.isin(declared)]):
                key = _shown([unknown.iloc[0]])
                all_misses = _shown([*misses, unknown.iloc[0]], MAX_ACTIONS)
                table.refuse(
                    text == unknown.iloc[0],
                    f"{column} {key} is not among actions=[{_shown(declared)}]. Add it there if "
                    f"it is real, or pass missing=[{all_misses}] if it marks a miss.",
                )
    if len(keys) < 2:
        raise InputError(
            f"{table.name} has {counted(len(keys), 'action')} ({_shown(keys)}), and a choice "
            "needs two. List all that were possible, as in actions=[1, 2]. Among them, 'empty' "
            "makes an empty cell the choice to withhold a response."
        )
    return pressed, correct, offers, keys


def unmatched_misses(table: Table, missing: Any) -> str:
    """A note on the codes for a miss that occur nowhere, which may have been mistyped."""
    if not (misses := option_keys(missing)):
        return ""
    seen = {*_spelled(table, "action", misses)[1], *_spelled(table, "correct_action", misses)[1]}
    if not (unmatched := [key for key in misses if key not in {*seen, *NOT_AVAILABLE, ""}]):
        return ""
    return f"missing=[{_shown(unmatched)}] matches no action, so it marks no trial as missed."


def check_keys(
    table: Table, pressed: pd.Series, correct: pd.Series, keys: list[str], misses: list[str]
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
    points, is_paid = _payments(table, pressed)
    rewarded, with_feedback = (
        set(pressed[x].dropna().unique()) for x in (is_paid, ~np.isnan(points))
    )
    # A code for a miss may fill the whole row, so matching correct_action does not clear it.
    correct_elsewhere = set(correct[pressed.notna() & (pressed != correct)].unique())

    def doubt(key: str, is_like_a_code: bool) -> str:
        share = counts.get(key, 0) / max(counts.sum(), 1) * len(keys)
        if is_like_a_code:
            is_real = key in ever_correct and (key in rewarded or key in correct_elsewhere)
            return (
                "" if is_real and (key in counts or key == "0") else "looks like a code for a miss"
            )
        if key not in {*ever_correct, *with_feedback} and len(with_feedback) > 1:
            return "never has a reward, not even a low one"
        if ever_correct and key not in ever_correct and share < RARE_IF_NEVER_CORRECT:
            return "is never correct"
        is_rare = share < RARE_IF_NEVER_REWARDED
        return "is never rewarded" if is_rare and not ever_correct and key not in rewarded else ""

    doubts = {key: doubt(key, _looks_like_a_miss(key)) for key in keys}
    # Keys often count from 0, so it is in doubt only if no other key explains a third one.
    others = [key for key in keys if key != "0" and not doubts[key]]
    if "0" in keys and others != ["1"] and not (any(doubts.values()) and "0" in rewarded):
        doubts["0"] = doubt("0", True)
    strays = [
        key for key in counts.index if key not in rewarded and counts[key] < counts.get("0", 0)
    ]
    if doubts.get("0") and "0" in rewarded and strays:  # a likelier third key than one that pays
        doubts |= {"0": ""} | dict.fromkeys(strays, "is never rewarded")
    doubtful = [key for key in keys if doubts[key]]
    for key in doubtful:
        column, occurs = ("action", pressed) if key in counts else ("correct_action", correct)
        raise InputError(
            f"{table.where(int(np.argmax(occurs == key)))}: {column} {_shown([key])} occurs "
            f"{counted((occurs == key).sum(), 'time')} and {doubts[key]}. Pass "
            f"missing=[{_shown([*misses, *doubtful], MAX_ACTIONS)}] if it is a miss or a stray "
            f"key, or actions=[{_shown(keys, MAX_ACTIONS)}] if it is real."
        )
    _ask_about_withholding(table, pressed, keys, misses, is_paid)


def _payments(table: Table, pressed: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """Each row's reward as the file gives it, and whether it is a better one than the lowest."""
    points = as_numbers(with_words_as_numbers(table, "reward"), table.decimal)[0]
    usual = np.setdiff1d(
        points[pressed.notna().to_numpy()], [*error_codes(points[~np.isnan(points)])]
    )
    usual = usual[~np.isnan(usual)]
    if len(usual) < 2:
        return points, (points > 0) & np.isin(points, usual)
    # A miss often has 0 beside it, even where a loss is below that.
    is_better = (points > usual[0]) & ((points != 0) | (usual[-1] == 0))
    return points, is_better & (points <= usual[-1])


def _ask_about_withholding(
    table: Table, pressed: pd.Series, keys: list[str], misses: list[str], is_paid: np.ndarray
) -> None:
    """In a go/no-go task an empty cell is a choice, which shows in its being rewarded."""
    typed = table.text("action").fillna(EMPTY)
    is_doubtful = (
        is_paid & pressed.isna() & ~typed.str.casefold().isin([*map(str.casefold, misses)])
    )
    if is_doubtful.sum() >= max(2, is_paid.sum() / 10) and not is_paid.all():
        choices = [*keys, *typed[is_doubtful].unique()]
        table.refuse(
            is_doubtful,
            "this trial has no action, but is rewarded. Pass "
            f"actions=[{_shown(choices, MAX_ACTIONS)}] if withholding a response is a choice, or "
            f"actions=[{_shown(keys, MAX_ACTIONS)}] if it is a miss.",
        )


def labels_of(keys: Sequence[str]) -> dict[str, Any]:
    """The label for each key, in sorted order: numbers if all are numbers, and otherwise text."""
    if all(isinstance(_value(key), int | float) for key in keys):
        return {key: _value(key) for key in sorted(keys, key=_value)}
    return {key: key for key in sorted(keys)}


def keys_in(table: Table, column: str, declared: list[str], misses: list[str]) -> pd.Series:
    """A column's cells as keys, spelled as in `declared`; NaN where empty or among `misses`."""
    codes, keys = _spelled(table, column, [*declared, *misses])
    keys = keys.mask(keys.isin([*misses, *(set(NOT_AVAILABLE) - set(declared))]))
    return pd.Series(keys.array.take(codes, allow_fill=True))


def _spelled(table: Table, column: str, known: list[str]) -> tuple[np.ndarray, pd.Series]:
    """Each cell's position among the column's keys, and those keys, spelled as in `known`."""
    text = table.text(column)
    if column in table and ("space" in known or is_jspsych(table)):
        text = text.mask(table.cells[column].isin([" "]), "space")
    if column in table and EMPTY in known:
        text = text.fillna(EMPTY)
    codes, found = pd.factorize(text)
    keys = _canonical(pd.Series(found, dtype="str"), table.decimal)
    by_case = keys.str.casefold().map({key.casefold(): key for key in known})
    return codes, keys.where(keys.isin(known) | by_case.isna(), by_case)


def option_keys(option: Any) -> list[str]:
    """The keys that `actions` or `missing` lists, spelled as cells are."""
    if option is None:
        return []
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


def _looks_like_a_miss(key: str) -> bool:
    is_word = name_key(key) in MISS_WORDS and (name_key(key) != "" or key in ("[]", "-", "--", "."))
    return key in MISS_NUMBERS or is_word
