"""A simulated run, written down as the trials of a study."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayescat.data import Trials
from bayescat.data.describe import in_usual_order
from bayescat.data.labels import listed
from bayescat.data.trials import remembering
from bayescat.modelling import Model
from bayescat.modelling.model import known_classes
from bayescat.modelling.steps import Repeats
from bayescat.modelling.trial import AMOUNTS
from bayescat.simulation.script import ADDED, Run, Script
from bayescat.tasks.reactions import rolled


def as_trials(
    model: Model,
    design: Trials,
    repeats: Repeats | None,
    run: Run,
    truth: Mapping[str, np.ndarray],
    dependent: Collection[str],
) -> Trials:
    """The design with the run in the place of whatever its own subjects did."""
    place = design.timeline.place
    columns = {name: as_column(design, name, x[place]) for name, x in run.columns.items()}
    if "correct_action" not in design.frame or "reverse_at" not in design.rules:
        del columns["correct_action"]
    frame = design_columns(design, [name for name in dependent if name not in columns])
    notes = [f"These trials are simulated, by {model.name}. They are not anyone's behaviour."]
    if Script.of(design).was_run:
        notes.append(f"The design, its misses and all other columns are from {design.source}.")
    if dropped := [name for name in design.frame if name not in frame and name != ADDED]:
        notes.append(f"Left out {listed(dropped)}, which described the original responses.")
    if "reverse_at" in design.rules:
        columns["reversals"] = columns["reversals"].astype(int)
        frame = rolled(frame, design.actions, columns["reversals"])
    columns |= {"simulated": True} | {f"true_{name}": x[place] for name, x in truth.items()}
    simulated = replace(
        design,
        frame=frame.assign(**columns),
        fixations=None,
        source=f"simulated {model.name} learners",
        notes=tuple(notes),
        citation="",
    )
    if repeats and run.events:
        simulated = repeats.write(simulated, run.events, repeats.is_forced(run.events))
    frame = simulated.frame
    if run.is_run is not None:
        frame = frame[run.is_run[place]]
        frame = frame.iloc[np.argsort(place[run.is_run[place]])].reset_index(drop=True)
    return remembering(replace(simulated, frame=in_usual_order(frame)))


def as_column(design: Trials, name: str, values: np.ndarray) -> Any:
    """One of `Run.columns` as the trial table holds it: labels, or amounts."""
    if name == "forgone_reward":
        low, high = design.reward_range
        return (
            low + (high - low) * values if design.high_above is None else design.high_above + values
        )
    if name in (*AMOUNTS, "reversals", "rt") or name not in design.frame:
        return values.astype(float)
    positions = np.nan_to_num(values, nan=-1).astype(np.int64)
    return pd.Index(design.labels_of(name)).array.take(positions, allow_fill=True)


def design_columns(design: Trials, dependent: Collection[str]) -> pd.DataFrame:
    """The trial table, without the columns that would contradict simulated responses."""
    return design.frame.drop(columns=[*_earlier_run(design), *dependent, ADDED], errors="ignore")


def _earlier_run(design: Trials) -> list[str]:
    """What an earlier simulation added to the design."""
    if "simulated" not in design.frame:
        return []
    known = {name for kind in known_classes() for name in kind.parameters}
    added = {"forced_decision", *(f"true_{name}" for name in known)}
    return [column for column in design.frame if str(column).partition("[")[0] in added]
