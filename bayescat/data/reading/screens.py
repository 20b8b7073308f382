"""Which rows are trials: experiment software also writes a row for each other screen."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayescat.data.cells import NO_NUMBER, as_labels, name_key
from bayescat.data.labels import counted, listed, quoted
from bayescat.data.reading.table import Table
from bayescat.data.spellings import Spellings, plainly_spelled, refuse_lookalikes
from bayescat.errors import InputError

_STAGE_COLUMNS = "phase|stage|part$|type|task|block|condition|procedure|running"
_PRACTICE, _MOST_STAGES = r"prac(?!ti[cs]ed|tical)|warm.?up|übung", 20
_PRACTICE_FLAG = "(is)?(prac|practi[cs]e)(trial|block)?"


def chosen_rows(table: Table, only: Mapping[str, Any], spellings: Spellings) -> np.ndarray:
    """The rows that have one of the given values in each of the given columns."""
    chosen = np.ones(len(table), bool)
    for name, values in only.items():
        column, wanted = (
            table.column(name, "to choose rows by"),
            pd.Series(as_labels(values), dtype="str"),
        )
        text, plain = table.text(column), plainly_spelled(wanted)
        labels = pd.Series(text.dropna().unique(), dtype="str")
        wanted = plain if spellings.get(column) == "merge" else wanted
        if absent := set(wanted).difference(labels):
            raise InputError(
                f"{table.name}: no row has {listed(sorted(absent))} in column {quoted(name)}. "
                f"Give `only` some of {listed(labels)}."
            )
        if not (alike := labels[plainly_spelled(labels).isin(plain)]).isin(wanted).all():
            refuse_lookalikes(alike, column, table.name, spellings)
        chosen &= text.isin(wanted).to_numpy()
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


def practice_rows(table: Table, only: Mapping[str, Any], practice: str | None) -> np.ndarray:
    """The rows to leave out as practice. Asks, unless `practice` or `only` has said."""
    found = np.zeros(len(table), bool)
    for name in [] if practice == "keep" else table.cells:
        is_flag = re.fullmatch(_PRACTICE_FLAG, name_key(name))
        if not (is_flag or re.search(_STAGE_COLUMNS, name, re.IGNORECASE)):
            continue
        labels = pd.Series((text := table.text(name)).dropna().unique(), dtype="str")
        marks = labels[
            labels.str.contains("^(?:1|true|yes)$" if is_flag else _PRACTICE, case=False)
        ]
        rows = text.isin(marks).to_numpy()
        if not rows.any() or rows.all() or len(labels) > _MOST_STAGES:
            continue
        is_scored = ~table.text("scored")[rows].str.lower().isin(["0", "false", "no"])
        if practice == "drop":
            found |= rows
        elif is_scored.any() and name not in map(table.find, only):
            raise InputError(
                f"{table.name}: column {quoted(name)} has {listed(marks)} in "
                f"{counted(rows.sum(), 'row')}. Pass practice='drop' to leave those out, or "
                "practice='keep' to fit them too, or choose the rows with `only`."
            )
    return found


def is_jspsych(table: Table) -> bool:
    """Whether the table has the columns that jsPsych always writes."""
    return "trial_type" in table and "time_elapsed" in table


def _is_psychopy(table: Table) -> bool:
    return any(name == "psychopyVersion" or ".this" in name for name in table.cells)


def _is_blank(table: Table, column: str) -> pd.Series:
    text = table.text(column)
    return text.isna() | text.isin(NO_NUMBER)
