"""A simulated run, written down as the trials of a study."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from bayescat.data import Trials
from bayescat.data.describe import TRIAL_COLUMNS, in_usual_order
from bayescat.data.labels import counted, listed
from bayescat.data.timeline import block_columns
from bayescat.data.trials import remembering
from bayescat.modelling import Model
from bayescat.modelling.gaze_steps import FORCED_DECISION_AFTER
from bayescat.modelling.model import known_classes
from bayescat.simulation.script import Looks, Outcome, Script
from bayescat.tasks.base import text_at


def as_trials(
    model: Model, design: Trials, script: Script, outcome: Outcome, truth: Mapping[str, np.ndarray]
) -> Trials:
    """The design with the outcome in the place of whatever its own subjects did."""
    place = places_of_rows(design)
    columns = {
        "action": action_labels(design, outcome.action[place]),
        "reward": outcome.reward[place],
        "simulated": True,
    }
    notes = [f"These trials are simulated, by {model.name}. They are not anyone's behaviour."]
    if script.was_run:
        notes.append(f"The design, its misses and all other columns are from {design.source}.")
    frame = design_columns(design)
    if dropped := [name for name in design.frame if name not in frame]:
        notes.append(f"Left out {listed(dropped)}, which described the original responses.")

    fixations = None
    if outcome.looks is not None and outcome.is_forced is not None:
        fixations = _fixation_table(design, outcome.looks)
        columns |= {
            "gaze_valid": script.has_gaze[place],
            "forced_decision": outcome.is_forced[place],
        }
        notes.append(
            f"A decision was forced, after {FORCED_DECISION_AFTER} fixations, on "
            f"{counted(int(outcome.is_forced.sum()), 'trial')}."
        )
    columns |= {f"true_{name}": values[place] for name, values in truth.items()}
    frame = in_usual_order(frame.assign(**columns))
    simulated = replace(
        design,
        frame=frame,
        fixations=fixations,
        source=f"simulated {model.name} learners",
        notes=tuple(notes),
        citation="",
    )
    return remembering(simulated)


def design_columns(design: Trials) -> pd.DataFrame:
    """The trial table, without the columns that would contradict simulated responses."""
    return design.frame.drop(columns=[*_earlier_run(design), *_copies_of_responses(design)])


def places_of_rows(data: Trials) -> np.ndarray:
    """Each row's position in the timeline."""
    row = data.timeline.row
    place = np.empty(len(data), np.int64)
    place[row[row >= 0]] = np.flatnonzero(row >= 0)
    return place


def action_labels(data: Trials, actions: np.ndarray) -> np.ndarray:
    """The labels of these positions, and empty for -1."""
    return pd.Index(data.actions).array.take(actions, allow_fill=True)


def _fixation_table(design: Trials, looks: Looks) -> pd.DataFrame:
    keys = design.frame[[*block_columns(design.frame), "trial"]]
    table = keys.take(design.timeline.row[looks.trial]).reset_index(drop=True)
    n_looks = np.bincount(looks.trial)
    order = np.arange(len(table)) - (np.cumsum(n_looks) - n_looks)[looks.trial] + 1
    names = design.features.all_names if design.features else ()
    return table.assign(order=order, feature=text_at(names, looks.feature))


def _earlier_run(design: Trials) -> list[str]:
    """What an earlier simulation added to the design."""
    if "simulated" not in design.frame:
        return []
    known = {name for kind in known_classes() for name in kind.parameters}
    added = {"forced_decision", *(f"true_{name}" for name in known)}
    return [column for column in design.frame if str(column).partition("[")[0] in added]


def _copies_of_responses(design: Trials) -> list[str]:
    """Columns such as ``correct``, which would describe the original beside simulated actions."""
    frame = design.frame[design.frame["reward"].notna()]
    responses = [frame["reward"]]
    if "correct_action" in frame:
        responses.append(frame["action"] == frame["correct_action"])
    responses = [response for response in responses if response.nunique() > 1]
    ours = [*TRIAL_COLUMNS, *(design.features.all_names if design.features else ())]
    others = frame.select_dtypes(["number", "bool"]).drop(columns=ours, errors="ignore")
    return [
        name
        for name, column in others.items()
        if any(column.astype(float).equals(response.astype(float)) for response in responses)
    ]
