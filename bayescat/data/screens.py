"""Which rows are trials: experiment software also writes a row for each other screen."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayescat.data.cells import NO_NUMBER, as_labels
from bayescat.data.labels import counted, listed, quoted
from bayescat.data.table import Table
from bayescat.errors import InputError

_STAGE_COLUMNS = "phase|stage|part$|type|task|block|condition|procedure|running"
_PRACTICE, _MOST_STAGES = "prac|warm.?up|übung", 20


def chosen_rows(table: Table, only: Mapping[str, Any]) -> np.ndarray:
    """The rows that have one of the given values in each of the given columns."""
    chosen = np.ones(len(table), bool)
    for name, values in only.items():
        text = table.text(table.column(name, "to choose rows by"))
        if absent := set(as_labels(values)).difference(text.unique()):
            raise InputError(
                f"{table.name}: no row has {listed(sorted(absent))} in column {quoted(name)}. "
                f"Give `only` some of {listed(text.dropna().unique())}."
            )
        chosen &= text.isin(as_labels(values)).to_numpy()
    return chosen


def other_screens(table: Table) -> np.ndarray:
    """The rows of instructions and the like: no reward, no correct action, and no known stimulus.

    That alone could be a missed trial, so the row must also lack its block or trial number, or
    come from software that is known to write such rows.
    """
    idle = _is_blank(table, "reward") & _is_blank(table, "correct_action")
    if not idle.any() or idle.all():
        return np.zeros(len(table), bool)

    def familiar(column: str) -> pd.Series:
        text = table.text(column)
        return text.isin(set(text[~idle].dropna().unique()) - {"null", "None"})

    idle_screen = idle & ~familiar("stimulus")
    unplaced = np.zeros(len(table), bool)
    for column in {"block", "trial"}.intersection(table.cells):
        unplaced |= _is_blank(table, column).to_numpy()
    if not (is_jspsych(table) or _is_psychopy(table)):
        return (idle_screen & unplaced).to_numpy()
    table.refuse(
        idle_screen & ~unplaced & familiar("action"),
        "{key} was pressed with no reward, so this is either an instruction screen or a trial "
        "without feedback. Say which rows are trials, as in only={'task': 'response'}.",
        key=table.text("action"),
    )
    return idle_screen.to_numpy()


def practice_rows(table: Table) -> str:
    """A note on rows that a column calls practice, which are read like any other."""
    for name in table.cells:
        if not re.search(_STAGE_COLUMNS, name, re.IGNORECASE):
            continue
        labels = pd.Series((text := table.text(name)).dropna().unique(), dtype="str")
        is_practice = labels.str.contains(_PRACTICE, case=False)
        if is_practice.any() and not is_practice.all() and len(labels) <= _MOST_STAGES:
            return (
                f"Column {quoted(name)} has {listed(labels[is_practice])} in "
                f"{counted(text.isin(labels[is_practice]).sum(), 'row')}. To leave those out, pass "
                f"only={{{name!r}: {labels[~is_practice].tolist()}}}."
            )
    return ""


def is_jspsych(table: Table) -> bool:
    """Whether the table has the columns that jsPsych always writes."""
    return "trial_type" in table and "time_elapsed" in table


def _is_psychopy(table: Table) -> bool:
    return any(name == "psychopyVersion" or ".this" in name for name in table.cells)


def _is_blank(table: Table, column: str) -> pd.Series:
    text = table.text(column)
    return text.isna() | text.isin(NO_NUMBER)
