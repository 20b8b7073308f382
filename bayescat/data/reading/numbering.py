"""From the file's trial numbers to positions in the block."""

import numpy as np
import pandas as pd

from bayescat.data.labels import counted
from bayescat.data.reading.table import Table
from bayescat.errors import InputError

MAX_BLOCK_LENGTH, MAX_GAPS = 100_000, 5_000_000
# In a shorter block, misses could fall at a regular step by chance.
MIN_STEPS_IN_A_BLOCK = 5
CLOSE_GAPS = (
    "Pass gaps='ignore' if the numbers only give the order, or gaps='missed' if every gap really "
    "is a missed trial."
)


def read_positions(
    table: Table, block: np.ndarray, gaps: str | None
) -> tuple[np.ndarray, np.ndarray, str]:
    """Each row's number as the file gives it, its position in its block from 1, and a note."""
    if "trial" in table:
        number = table.numbers("trial")
    else:
        number = pd.Series(block).groupby(block).cumcount().to_numpy(float) + 1
        _check_one_file_a_block(table, block)
    order = np.lexsort((number, block))
    opens = np.diff(block[order], prepend=-1) > 0
    step = np.empty(len(table))
    step[order] = np.where(opens, np.nan, np.diff(number[order], prepend=0))
    if (step == 0).any():
        row = int(np.argmax(step == 0))
        first = int(np.argmax((block == block[row]) & (number == number[row])))
        raise InputError(
            f"{table.where(row)}: trial {number[row]:.15g} of this subject and block is also at "
            f"{table.where(first)}. Remove the row if it is a duplicate. If one is practice, "
            "choose the rows to read, as in only={'phase': 'test'}. If the numbering "
            "restarts, add a block or session column, or name it with columns={'block': ...}."
        )
    skipped = np.nansum(step - 1) if (step[step > 0] % 1 == 0).all() else 0
    if gaps == "ignore":
        position = pd.Series(number).groupby(block).rank().to_numpy()
    else:
        problem = "trial {trial} is not a whole number. Correct it, or pass gaps='ignore'."
        table.refuse(number % 1 != 0, problem, trial=number)
        if skipped and gaps is None:
            _check_gaps(table, block, step)
        position = number - number[order][opens][block] + 1
    table.refuse(
        position > MAX_BLOCK_LENGTH,
        f"this block runs past the limit of {MAX_BLOCK_LENGTH:,} trials. Check the subject, block "
        "and trial columns; if the trial numbers only give the order, pass gaps='ignore'.",
    )
    if skipped > MAX_GAPS and gaps != "ignore":
        raise InputError(
            f"{table.name}: the gaps in the trial numbers make {skipped:,.0f} missed trials, and "
            f"the limit is {MAX_GAPS:,}. If the numbers only give the order, pass gaps='ignore'."
        )
    note = ""
    if "trial" not in table:
        note = "There is no trial column, so the rows are taken to be in time order."
    elif skipped:
        meaning = "closed up" if gaps == "ignore" else "taken as missed"
        note = f"Gaps in the numbering ({counted(int(skipped), 'trial')}) were {meaning}."
    return number, position.astype(np.int64), note


def _check_one_file_a_block(table: Table, block: np.ndarray) -> None:
    """Refuse to take the order of a list of files, or a file given twice, for time."""
    if len(table.files) > 1:
        first = pd.Series(table.parts).groupby(block).transform("first").to_numpy()
        table.refuse(
            table.parts != first,
            "this subject and block are also in an earlier file, and there are no trial numbers. "
            "Add a trial, block or session column, or pass columns={'session': 'file'}.",
        )


def _check_gaps(table: Table, block: np.ndarray, step: np.ndarray) -> None:
    follows = ~np.isnan(step)
    whole_step = np.minimum(step[follows], 2**62).astype(np.int64)
    shared = np.zeros(block.max() + 1, np.int64)
    np.gcd.at(shared, block[follows], whole_step)
    rows = np.bincount(block)
    regular = (shared > 1) & (rows > MIN_STEPS_IN_A_BLOCK)
    if np.gcd.reduce(shared) > 1 and len(whole_step) > 1:
        regular = shared > 1
    if (wrong := regular[block] & follows).any():
        row = int(np.argmax(wrong))
        raise InputError(
            f"{table.where(row)}: the trial numbers go up in steps of {shared[block[row]]:,}, "
            f"and each gap would be a missed trial. {CLOSE_GAPS}"
        )
    skipped = np.bincount(block[follows], step[follows] - 1, minlength=len(rows))
    if (wrong := (skipped > rows)[block] & follows).any():
        row = int(np.argmax(np.where(wrong, step, 0)))
        raise InputError(
            f"{table.where(row)}: the trial number jumps by {step[row]:,.0f}, so that this block "
            f"has more gaps ({skipped[block[row]]:,.0f}) than trials ({rows[block[row]]:,}). "
            f"Correct the number if it is a slip. {CLOSE_GAPS}"
        )
