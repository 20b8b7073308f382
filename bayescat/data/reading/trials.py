"""Reading trials. Input is checked here, once, and trusted from then on."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayescat.data.cells import NO_NUMBER, as_covariate
from bayescat.data.describe import TRIAL_COLUMNS, in_usual_order
from bayescat.data.episodes import Reset, block_codes, episode_codes
from bayescat.data.labels import as_list, counted, listed, without_folder
from bayescat.data.reading.actions import unmatched_misses
from bayescat.data.reading.features import read_features
from bayescat.data.reading.gaze import Gaze, gaze_validity
from bayescat.data.reading.joins import check_everyone_looked, join_fixations, join_subjects
from bayescat.data.reading.numbering import read_positions
from bayescat.data.reading.options import read_option_features
from bayescat.data.reading.resets import ask_about_reset, read_reset
from bayescat.data.reading.responses import read_responses
from bayescat.data.reading.rewards import (
    UNIT_RANGE,
    RewardOptions,
    numbers_or_words,
    with_net_reward,
)
from bayescat.data.reading.roles import Roles
from bayescat.data.reading.screens import chosen_rows, other_screens, practice_rows
from bayescat.data.reading.table import Columns, Source, Table, read_table
from bayescat.data.spellings import Spellings, refuse_lookalikes, with_merged_spellings
from bayescat.data.trials import Trials, remembering
from bayescat.errors import InputError, unknown_name

NEEDED = ("subject", "action", "reward")
OPTIONAL = (*(name for name in TRIAL_COLUMNS if name not in NEEDED), "rt")
# Ordinary words too, so a column has these roles only under exactly that name, or by `columns`.
FURTHER = ("forgone_reward", "gain", "loss", "state", "second_action", "left")
MAPPABLE = (*NEEDED, *OPTIONAL, *FURTHER, "option", "order", "feature")
_ASKED_ABOUT = ("session", "block", "stimulus")


def read_trials(
    source: Source,
    *,
    columns: Columns | None = None,
    reset: Sequence[str] | None = None,
    options: Sequence[str] | None = None,
    option_features: Source | None = None,
    feedback: str | None = None,
    features: Any = None,
    fixations: Source | Gaze | None = None,
    subjects: Source | None = None,
    actions: Sequence[Any] | None = None,
    missing: Sequence[Any] | None = None,
    gaps: str | None = None,
    reward_range: tuple[float, float] | None = None,
    high_above: float | None = None,
    scale_features: bool = True,
    only: Mapping[str, Any] | None = None,
    practice: str | None = None,
    empty_reward: float | None = None,
    identify_by: Sequence[str] | None = None,
    spellings: Spellings | None = None,
) -> Trials:
    """Read a study's trials. Whatever could mean two things is an error that says how to settle it.

    Parameters
    ----------
    source
        A DataFrame; or the path of a CSV, xlsx or Parquet file, a pattern such as ``"raw/*.csv"``,
        or a list of those. It needs the columns ``subject``, ``action`` and ``reward``, and may
        have ``session``, ``block``, ``trial``, ``stimulus``, ``correct_action``, ``set_size``,
        ``scored`` and ``gaze_valid``. Other columns are kept.
    columns
        The table's name for any of ours, as in ``{"action": "key"}``. A list gives the names
        in several tables, ``"file"`` stands for each file's name, and None sets a column aside.
    reset
        Learning starts afresh where the subject or any of these columns changes: by default,
        ``session`` and ``block``. With ``[]`` it carries on through all of a subject's trials.
    options
        The columns that hold the labels of the actions on offer. An empty cell offers fewer.
    option_features
        A table with a row for each ``option``, and its value on each dimension.
    feedback
        ``"reward"``, the default; or ``"corrective"``, where ``correct_action`` was shown after
        each trial that has a reward.
    features
        A list of the trials' columns, or a table with a ``stimulus`` column, or a dict of those
        by level.
    fixations
        A table of ``subject``, ``session`` and ``block`` where used, ``trial``, ``order`` and
        ``feature``; or the result of `fixations_from_areas`.
    subjects
        A table of covariates by ``subject``, and by ``session`` where used.
    actions
        The valid actions; by default, those in ``action`` and ``correct_action``. Among them,
        ``"empty"`` makes an empty cell a choice: that of withholding a response.
    missing
        The codes in ``action`` that mark a missed trial, as an empty cell does.
    gaps
        By default a gap in the trial numbers is a missed trial, unless the numbers share a step or
        gaps outnumber trials. ``"ignore"`` closes gaps up, and ``"missed"`` accepts any.
    reward_range
        The rewards that become 0 and 1; by default, the lowest and highest on answered trials.
    high_above
        Rewards above this become 1, and the rest 0.
    scale_features
        False takes the features as already centred and scaled.
    only
        Read just the rows with these values, as in ``{"phase": "learning"}``.
    practice
        ``"drop"`` or ``"keep"`` the rows that a column marks as practice.
    empty_reward
        What an answered trial with an empty reward paid. By default it had no feedback.
    identify_by
        The columns that together name a person, as in ``["group", "subject"]`` where each group
        numbers its own. Their values are joined into the subject's id: ``control/1``.
    spellings
        By column, whether to ``"merge"`` labels that differ only in case, by writing them all in
        lower case, or to ``"keep"`` them apart.

    Examples
    --------
    >>> table = pd.DataFrame({"subject": "a", "action": [1, 2, None], "reward": [-1, 1, 0]})
    >>> read_trials(table).frame["reward"].tolist()
    [0.0, 1.0, nan]
    """
    _check_options(columns := dict(columns or {}), gaps, practice, feedback, spellings or {})
    optional = [*OPTIONAL, *(name for name in FURTHER if name in columns)]
    table = with_net_reward(read_table(source, "trials", NEEDED, optional, columns, strict=True))
    if not len(table):
        raise InputError(f"{table.name} has no rows. Check that it is the right table.")
    earlier = table.cells.attrs.get("bayescat", {})  # where it is the frame of other trials
    identify_by = as_list(identify_by or earlier.get("identify_by"))
    spellings = earlier.get("spellings", {}) | dict(spellings or {})
    practice, feedback = practice or earlier.get("practice"), feedback or earlier.get("feedback")
    reset = earlier.get("reset") if reset is None else reset
    options = earlier.get("options") if options is None else options
    if options is not None:
        options = [table.column(table.ours(name), "of options") for name in as_list(options)]

    def read(source: Source, name: str, needed: list[str], optional: list[str]) -> Table:
        other = read_table(source, name, needed, optional, table.names | columns)
        return _identified(with_merged_spellings(other, spellings), identify_by)

    notes, table = list(table.notes), with_merged_spellings(table, spellings)
    table, gaps = _trial_rows(table, only or {}, practice, spellings, gaps, notes)
    table = _identified(table, identify_by)
    notes.append(unmatched := unmatched_misses(table, missing))
    try:
        scale = RewardOptions(reward_range, high_above, empty_reward)
        frame, labels, points = read_responses(table, actions, missing, options, scale, notes)
    except InputError as error:  # a mistyped code may be its cause
        raise InputError(f"{error} {unmatched}".strip()) from None
    frame = pd.concat([_ids(table, frame["action"].notna(), spellings), frame], axis=1)
    roles = Roles(table, frame, columns, {*columns, *earlier.get("columns", ())})
    if not identify_by:
        roles.ask_who()
    if reset is None:
        roles.ask_where_learning_restarts()
    roles.ask_about_order()
    if features is None and not options:
        roles.ask_about_stimuli()
    if feedback == "corrective":
        is_untold = frame.get("correct_action", table.text("correct_action")).isna()
        problem = "feedback='corrective' needs the correct_action that was shown. Fill it in."
        table.refuse(is_untold & frame["reward"].notna(), problem)
    number, frame["trial"], note = read_positions(table, block_codes(frame), gaps)
    notes.append(note)
    frame["scored"] = _flags(table, "scored", frame["action"].notna().to_numpy())
    if fixations is not None or "gaze_valid" in table:
        frame["gaze_valid"] = _flags(table, "gaze_valid", frame["action"].notna().to_numpy())
    if features is not None:
        features, frame, note = read_features(table, frame, features, read, scale_features)
        notes.append(note)
    if "stimulus" not in frame:
        notes.append("There is no stimulus column, so the task is taken for a bandit.")
    frame = _with_other_columns(table, frame)
    if subjects is not None:
        covariates = read(subjects, "subjects", ["subject"], ["session"])
        frame, note = join_subjects(covariates, table, frame)
        notes.append(note)
    reset = read_reset(table, frame, reset)
    frame = in_usual_order(frame.assign(set_size=_set_sizes(table, frame, reset)))
    if option_features is not None:
        described = read(option_features, "option_features", ["option"], [])
        option_features = read_option_features(described, labels)
    knows_validity = "gaze_valid" in table or isinstance(fixations, Gaze)
    if isinstance(fixations, Gaze):
        valid, note = gaze_validity(fixations, frame.assign(trial=number), table.name)
        frame["gaze_valid"] &= valid
        fixations = fixations.fixations
        notes.append(note)
    if fixations is not None:
        needed, optional = ["subject", "trial", "feature"], ["session", "block", "order"]
        looks = read(fixations, "fixations", needed, optional)
        fixations = join_fixations(looks, table, frame, number, features)
        if not knows_validity:
            check_everyone_looked(fixations, frame, looks.name)
    for name in spellings.keys() - {*frame, *earlier.get("spellings", ())}:
        raise unknown_name("spellings names no column of the trials:", name, frame)

    settled = {
        "columns": {r: r if r in frame else None for r in _ASKED_ABOUT if r in roles.answered},
        "identify_by": ["subject"] * bool(identify_by),
        "spellings": {name: how for name, how in spellings.items() if how == "keep"},
        "practice": "keep" if practice or only else None,
        "feedback": feedback if feedback == "reward" else None,
    }
    settled = {option: answer for option, answer in settled.items() if answer}
    trials = Trials(
        frame.set_axis(table.index),
        labels,
        features,
        fixations,
        table.name,
        tuple(filter(None, notes)),
        reward_range=points,
        high_above=high_above,
        reset=reset,
        options=tuple(options or ()),
        option_features=option_features,
        feedback=feedback or "reward",
        settled=settled | ({"options": []} if options == [] else {}),
    )
    if reset is None and "correct_action" in frame:
        ask_about_reset(trials)
    has_actions = actions is not None or reward_range is not None or "actions" in earlier
    if has_actions or points != UNIT_RANGE or trials.reading_options:
        return remembering(trials, actions=has_actions)
    trials.frame.attrs = {}
    return trials


def _check_options(
    columns: Columns,
    gaps: str | None,
    practice: str | None,
    feedback: str | None,
    spellings: Spellings,
) -> None:
    if unknown := [name for name in columns if name not in MAPPABLE]:
        swap = " Swap the two sides." * any(columns[name] in MAPPABLE for name in unknown)
        raise InputError(
            f"columns maps our names to the file's, as in {{'action': 'key'}}, and "
            f"{listed(unknown)} is not one of ours: {listed(MAPPABLE, 20)}.{swap}"
        )
    if not isinstance(spellings, Mapping):
        raise InputError("spellings is a dict by column, as in {'group': 'merge'}.")
    for option, choice, choices in [
        ("gaps", gaps, ("ignore", "missed")),
        ("feedback", feedback, ("reward", "corrective")),
        ("practice", practice, ("drop", "keep")),
        *((f"spellings[{name!r}]", how, ("merge", "keep")) for name, how in spellings.items()),
    ]:
        if choice not in (None, *choices):
            raise InputError(
                f"{option}={choice!r} is not known. Pass {choices[0]!r} or {choices[1]!r}, or "
                "leave it out."
            )


def _trial_rows(
    table: Table,
    only: Mapping[str, Any],
    practice: str | None,
    spellings: Spellings,
    gaps: str | None,
    notes: list[str],
) -> tuple[Table, str | None]:
    def without(table: Table, rows: np.ndarray, why: str) -> Table:
        if rows.all():
            raise InputError(f"{table.name}: every row is left out {why}. Ask for less.")
        if rows.any():
            first = without_folder(table.where(int(np.argmax(rows))))
            notes.append(f"Left out {counted(rows.sum(), 'row')} {why}, the first at {first}.")
        return table.keep(~rows)

    if only:
        table = without(table, ~chosen_rows(table, only, spellings), f"not matching only={only!r}")
    else:
        numbers = table.text("trial")[is_screen := other_screens(table)]
        if (numbers.notna() & ~numbers.isin(NO_NUMBER)).any():
            gaps = gaps or "ignore"  # the numbers count screens, so their gaps are not trials
        table = without(table, is_screen, "as instructions or other screens")
    return without(table, practice_rows(table, only, practice), "as practice"), gaps


def _identified(table: Table, identify_by: list[str]) -> Table:
    """The table with each subject's id made of these columns' values."""
    if identify_by in ([], ["subject"]) or "subject" not in table:
        return table
    names = [table.column(table.ours(name), "to identify subjects by") for name in identify_by]
    first, *others = map(table.ids, dict.fromkeys([*names, "subject"]))
    return replace(
        table, cells=table.cells.assign(subject=first.str.cat(others, sep="/") if others else first)
    )


def _ids(table: Table, answered: pd.Series, spellings: Spellings) -> pd.DataFrame:
    ids = {name: table.ids(name) for name in ("subject", "session", "block") if name in table}
    if "stimulus" in table:
        shown = table.text("stimulus")
        problem = "stimulus is empty on an answered trial. Fill it in."
        table.refuse(shown.isna() & answered, problem)
        # A filler in a missed trial's cell, such as R's NA, would add a stimulus to its block.
        fillers = {*NO_NUMBER, "-1", "-999"}.difference(shown[answered].unique())
        ids["stimulus"] = shown.mask(shown.isin(fillers))
    for name, column in ids.items():
        refuse_lookalikes(column.dropna().unique(), name, table.name, spellings)
    return pd.DataFrame({"block": "1", **ids})


def _flags(table: Table, column: str, answered: np.ndarray) -> np.ndarray:
    if column not in table:
        return np.ones(len(table), bool)
    values = numbers_or_words(table, column, np.ones(len(table), bool))
    wrong = ~np.isin(values, [0, 1]) & (answered | ~np.isnan(values))
    table.refuse(wrong, f"{column} is {{cell}}. Write 1 or 0.", cell=table.cells[column])
    return values == 1


def _set_sizes(table: Table, frame: pd.DataFrame, reset: Reset) -> np.ndarray:
    if "set_size" not in table:
        if "stimulus" not in frame:
            return np.ones(len(frame), np.int64)
        return (
            frame["stimulus"]
            .groupby(episode_codes(frame, reset))
            .transform("nunique")
            .clip(lower=1)
            .to_numpy()
        )
    sizes = pd.Series(table.numbers("set_size", required=False))
    in_block = sizes.groupby(block_codes(frame)).transform("max").fillna(1)
    sizes = sizes.mask(sizes.isna() & frame["action"].isna(), in_block)
    table.refuse(
        ~sizes.between(1, 2**31) | (sizes % 1 != 0),
        "set_size is {cell}. Write the number of stimuli in the block.",
        cell=table.cells["set_size"],
    )
    return sizes.to_numpy(np.int64)


def _with_other_columns(table: Table, frame: pd.DataFrame) -> pd.DataFrame:
    others = table.cells.columns.difference(frame.columns, sort=False)
    kept = {name: as_covariate(table.cells[name], table.decimal) for name in others}
    return pd.concat([frame, pd.DataFrame(kept, index=frame.index)], axis=1)
