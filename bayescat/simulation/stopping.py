"""Episodes that end at a criterion: each is run to its longest, and then cut where it was met."""

from dataclasses import replace

import numpy as np
import pandas as pd

from bayescat.data import Trials
from bayescat.errors import InputError
from bayescat.modelling.steps import Events
from bayescat.simulation.script import ADDED, Run
from bayescat.tasks.reactions import Criterion


def correct_in_a_row(is_correct: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """For each trial, the length of the run of correct answers that it ends within its episode."""
    position = np.arange(1, len(is_correct) + 1)
    broken_at = np.where(is_correct, 0, position)
    broken_at[starts[:-1]] = np.maximum(broken_at[starts[:-1]], starts[:-1])
    return position - np.maximum.accumulate(broken_at)


def lengthened(design: Trials, rng: np.random.Generator) -> Trials:
    """The design with every episode as long as its criterion allows, if it has one.

    The trials that are added make further passes through the episode's stimuli, each shuffled.
    """
    if not design.rules.get("stop"):
        return design
    timeline, frame, stop = design.timeline, design.frame, Criterion(**design.rules["stop"])
    if (timeline.correct_action < 0).all():
        raise InputError(f"stop needs a correct_action column in {design.source}. Add one.")
    lengths = np.diff(timeline.starts)
    parts, longest = [], stop.longest or lengths.max()
    for first, length in zip(timeline.starts[:-1], lengths, strict=True):
        if (n_more := longest - length) > 0:
            places = np.arange(first, first + length)[::-1]
            places = places[timeline.row[places] >= 0]
            latest = places[np.unique(timeline.stimulus[places], return_index=True)[1]]
            passes = rng.permuted(np.tile(latest, (-(-n_more // len(latest)), 1)), axis=1)
            more = frame.take(timeline.row[passes.ravel()[:n_more]])
            parts.append(more.assign(**_numbers_after(frame.take(timeline.row[places]), n_more)))
    if not parts:
        return design
    added = pd.concat(parts).assign(action=np.nan, reward=np.nan, scored=True, **{ADDED: True})
    frame = pd.concat([frame.assign(**{ADDED: False}), added], ignore_index=True)
    return replace(design, frame=frame)


def stopped(design: Trials, run: Run) -> Run:
    """The run without the trials that came after its learners had met the design's criterion."""
    if not design.rules.get("stop"):
        return run
    stop, starts = Criterion(**design.rules["stop"]), design.timeline.starts
    action, episode = run.columns["action"], design.timeline.episode
    number = np.arange(1, len(action) + 1) - starts[episode]
    in_a_row = correct_in_a_row((action == run.columns["correct_action"]) & (action >= 0), starts)
    is_met = (in_a_row >= stop.in_a_row) & (number % stop.every == 0)
    last = np.minimum.reduceat(np.where(is_met, number, stop.longest or len(action)), starts[:-1])
    is_run = number <= last[episode]
    columns = {
        name: np.where(is_run, values, -1 if values.dtype.kind == "i" else np.nan)
        for name, values in run.columns.items()
    }
    events = run.events and Events(
        *(x[is_run[run.events.trial]] for x in vars(run.events).values())
    )
    return Run(columns, events, is_run)


def _numbers_after(last_first: pd.DataFrame, n_more: int) -> dict:
    """The session, block and trial of further trials. Where blocks count passes, so do these."""
    last, later = last_first.iloc[0], np.arange(n_more)
    numbers = last[last.index.intersection(["session", "block"])].to_dict()
    if last_first["block"].nunique() == 1 or not last["block"].isdecimal():
        return numbers | {"trial": last["trial"] + 1 + later}
    block, trial = np.divmod(last["trial"] + later, last_first["trial"].max())
    return numbers | {"block": (int(last["block"]) + block).astype(str), "trial": trial + 1}
