"""Asks about columns that seem to have another role in the task than the one they were read in.

Each of these misreadings changes every estimate, and leaves no other trace.
"""

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from bayescat.data.cells import as_numbers, name_key
from bayescat.data.episodes import block_codes, block_columns
from bayescat.data.labels import listed, quoted
from bayescat.data.reading.table import Columns, Table
from bayescat.data.spellings import plainly_spelled
from bayescat.errors import InputError

_COUNTING = "n|nb|no|nr|num|number|count|counter|idx|index"
_BEFORE = "this|current|cur|n|num|i|task|mini|learning|training|age|patient|subject|stim|cue"
_AFTER = "thisn|thisrepn|id|name|label|type|file|filename|path|url|list|listcycle|order"
_AROUND = rf"({_BEFORE})?({{}})s?({_COUNTING}|{_AFTER})?"
# The usual headers for each role, as `name_key` spells them.
_HEADERS = {
    "group": _AROUND.format(
        "group|grp|diagnosis|dx|cohort|site|sample|study|experiment|sex|gender|population|treatment"
    ),
    "session": _AROUND.format("session|sess|ses|visit|day|wave|timepoint"),
    "block": _AROUND.format("block|blk|blockloop|round|game|run|episode|problem|casino"),
    "trial": rf"(n|num|i)?(trial|iter)s?(thisn|{_COUNTING}|inblock)?",
    "stimulus": _AROUND.format(
        "stimulus(image)?|stimuli|stim|img|image|pic|picture|photo|cue|item|symbol|fractal|pair"
    ),
}
_FEEDBACK = r"\b(wins?|won|loss|lose|lost|(in)?correct|wrong|error|reward|feedback|points?)\b"
_BY_LUCK = 0.02  # a pattern less likely than this has a cause


@dataclass(frozen=True)
class Roles:
    """`frame` holds the ids and responses of `table`, and `answered` the roles not to ask about."""

    table: Table
    frame: pd.DataFrame
    columns: Columns  # the user's, which any advice must keep
    answered: set[str]

    def ask_who(self) -> None:
        """Ask whether one id in two groups is one person."""
        for name in self._headed_like("group"):
            text = self.table.text(name)
            if self._divides_blocks(plainly_spelled(text).ffill().bfill()):
                subject = self.frame["subject"][self._varies(text)].iloc[0]
                groups = text[self.frame["subject"] == subject].dropna().unique()
                raise InputError(
                    f"{self.table.name}: subject {quoted(subject)} has {listed(groups)} in the "
                    f"column {quoted(name)}. Pass identify_by={[name, 'subject']} if ids are used "
                    "again for other people, or identify_by=['subject'] if this is one person. "
                    "If it is a slip, correct the cell."
                )

    def ask_where_learning_restarts(self) -> None:
        """Ask about sessions and blocks under other names, and about those of one trial."""
        for role in "session", "block":
            for name in self._candidates(role):
                if self._divides_blocks(self.table.text(name)):
                    self._ask(role, name, "learning starts afresh in each", "it carries on")
        for role in "block", "session":
            if role in self.table and role not in self.answered and self._has_one_trial_each(role):
                name = self.table.names[role]
                raise InputError(
                    f"{self.table.name}: nearly every {role} in the column {quoted(name)} has one "
                    f"trial, so nothing could be learned. Pass {self._option(role, None)} if it "
                    f"counts trials, as E-Prime's Block does, or {self._option(role, name)} if "
                    f"learning really starts afresh in each.{self._rivals(role)}"
                )

    def ask_about_order(self) -> None:
        """Ask about trial numbers under another name, where the rows do not follow them."""
        for name in self._candidates("trial"):
            number = pd.Series(as_numbers(self.table.cells[name], self.table.decimal)[0])
            is_unique = not number.hasnans and not self._repeats(number)
            is_restarting = (number == number.min()) & (number.groupby(self._block).diff() < 0)
            if (
                not is_unique
                and is_restarting.any()
                and "block" not in {*self.table.names, *self.answered}
            ):
                raise InputError(
                    f"{self.table.name} has no block column, but the numbers in {quoted(name)} "
                    "start again. Add a block column if learning starts afresh there, or pass "
                    f"{self._option('block', None)} if it carries on."
                )
            if is_unique and (number.groupby(self._block).diff() < 0).any():
                self._ask("trial", name, "it gives the trials' order", "the rows are in order")

    def ask_about_stimuli(self) -> None:
        """Ask about stimuli under another name, and about a column of feedback that has ours."""
        for name in self._candidates("stimulus"):
            shown = self.table.text(name)
            is_filled = shown[self.frame["action"].notna()].notna().mean() > 0.5
            if is_filled and self._varies(shown).any() and not self._gives_reward_away(shown):
                self._ask("stimulus", name, "people learned about each", "the task is a bandit")
        is_open = "stimulus" in self.table and "stimulus" not in self.answered
        if is_open and self._gives_reward_away(self.frame["stimulus"]):
            name = self.table.names["stimulus"]
            raise InputError(
                f"{self.table.name}: the column {quoted(name)} gives each trial's reward away, as "
                f"a feedback screen would. Pass {self._option('stimulus', None)} if it is that, "
                f"naming any real stimulus column there, or {self._option('stimulus', name)} if "
                f"it was shown before the choice.{self._rivals('stimulus')}"
            )

    def _ask(self, role: str, name: str, if_so: str, if_not: str) -> None:
        raise InputError(
            f"{self.table.name} has no {role} column, but {quoted(name)} looks like one. Pass "
            f"{self._option(role, name)} if {if_so}, or {self._option(role, None)} if {if_not}."
        )

    def _rivals(self, role: str) -> str:
        """Setting a column aside ends all questions about its role, so others are named at once."""
        others = self._headed_like(role)
        return (
            f" If {quoted(others[0])} is the {role}, pass {self._option(role, others[0])}."
            if others
            else ""
        )

    def _option(self, role: str, name: str | None) -> str:
        return f"columns={ {**self.columns, role: name} }"

    def _candidates(self, role: str) -> list[str]:
        return [] if role in self.table or role in self.answered else self._headed_like(role)

    def _headed_like(self, role: str) -> list[str]:
        others = self.table.cells.columns.difference([*self.table.names, *self.frame], sort=False)
        return [name for name in others if re.fullmatch(_HEADERS[role], name_key(name))]

    @cached_property
    def _block(self) -> np.ndarray:
        return block_codes(self.frame)

    def _varies(self, column: pd.Series) -> pd.Series:
        return column.groupby(self._block).transform("nunique") > 1

    def _repeats(self, *columns: pd.Series) -> bool:
        return pd.MultiIndex.from_arrays([self._block, *columns]).has_duplicates

    def _divides_blocks(self, column: pd.Series) -> bool:
        """Whether its values cut what was read as a block into unbroken runs of several trials."""
        parts = column.groupby([self._block, column.fillna("")]).ngroup()
        if not self._varies(column).any() or 2 * parts.nunique() > len(parts):
            return False
        time = np.arange(len(parts))
        if "trial" in self.table:
            time = as_numbers(self.table.cells["trial"], self.table.decimal)[0]
            if self._repeats(time):
                return not self._repeats(parts, time)
        in_order = parts.to_numpy()[np.lexsort((time, self._block))]
        return np.count_nonzero(np.diff(in_order)) + 1 == parts.nunique()

    def _has_one_trial_each(self, role: str) -> bool:
        keys = block_columns(self.frame)
        sizes = self.frame.groupby(keys[: keys.index(role) + 1]).size()
        return len(sizes) >= 2 * sizes.index.droplevel(role).nunique() and (sizes == 1).mean() > 0.9

    def _gives_reward_away(self, shown: pd.Series) -> bool:
        reward = self.frame["reward"].dropna()
        by_label = reward.groupby(shown).agg(["nunique", "size", "first"])
        if by_label["first"].nunique() < 2 or (by_label["nunique"] > 1).any():
            return False
        words = by_label.index.str.replace("_", " ")
        chance = by_label["first"].map(reward.value_counts(normalize=True))
        is_no_accident = (chance ** (by_label["size"] - 1)).prod() < _BY_LUCK
        return is_no_accident or any(re.search(_FEEDBACK, word, re.IGNORECASE) for word in words)
