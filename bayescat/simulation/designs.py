"""From a task or a study's trials to the design that is simulated."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayescat.data import Trials
from bayescat.data.exclude import no_exclusions
from bayescat.data.labels import encode
from bayescat.errors import InputError
from bayescat.simulation.stopping import lengthened
from bayescat.tasks import Task
from bayescat.tasks.base import names_or_numbers, text_at
from bayescat.tasks.reactions import Stop, criterion_rule, rolled


def design_of(
    task: Task | Trials, n_subjects: int | Sequence[str] | None, rng: np.random.Generator
) -> Trials:
    """A task's design, or the trials themselves, or their designs dealt to other subjects.

    What a task's rules let learners change is undone, or made room for.
    """
    if isinstance(task, Task):
        design = task.design(n_subjects, rng)
    else:
        design = task if is_replayed(task, n_subjects) else _dealt(task, n_subjects, rng)
    if "reverse_at" in design.rules and design.frame["reversals"].any():
        frame = rolled(design.frame, design.actions, -design.frame["reversals"].to_numpy())
        design = replace(design, frame=frame.assign(reversals=0))
    return lengthened(design, rng)


def with_stop[Design](task: Design, stop: Stop) -> Design:
    """The task or trials with this rule for when a learner stops, unless it is None."""
    if not (rule := criterion_rule("stop", stop)) or not isinstance(task, Task | Trials):
        return task
    changes: dict[str, Any] = (
        {"stop": stop} if isinstance(task, Task) else {"rules": task.rules | rule}
    )
    return replace(task, **changes)


def is_replayed(task: Any, n_subjects: int | Sequence[str] | None) -> bool:
    """Whether these are trials whose own subjects are to be simulated."""
    if isinstance(task, Task):
        return False
    if not isinstance(task, Trials):
        raise InputError(
            f"task is a {type(task).__name__}. Give a task such as bc.tasks.SceneTask(), or the "
            "result of bc.read_trials."
        )
    if n_subjects is None:
        return True
    return (
        len(names_or_numbers("n_subjects", n_subjects)) == len(task.subjects) == len(task.included)
    )


def _dealt(task: Trials, n_subjects: Any, rng: np.random.Generator) -> Trials:
    subjects = names_or_numbers("n_subjects", n_subjects)
    # Every included subject's design is used once before any is used again.
    included = encode(pd.Series(task.included), task.subjects)
    originals = np.resize(rng.permutation(included), len(subjects))
    return copy_subjects(task, np.sort(originals), subjects)


def copy_subjects(data: Trials, originals: np.ndarray, subjects: Sequence[str]) -> Trials:
    """New subjects, each with the trials of the subject at that position in `originals`."""

    def copied(table: pd.DataFrame) -> pd.DataFrame:
        owner = encode(table["subject"], data.subjects)
        sizes = np.bincount(owner, minlength=len(data.subjects))
        rows = np.split(np.argsort(owner, kind="stable"), np.cumsum(sizes)[:-1])
        table = table.take(np.concatenate([rows[k] for k in originals])).reset_index(drop=True)
        copy = np.repeat(np.arange(len(originals)), sizes[originals])
        return table.assign(subject=text_at(subjects, copy))

    frame = copied(data.frame.assign(design_subject=data.frame["subject"]))
    fixations = None if data.fixations is None else copied(data.fixations)
    return replace(data, frame=frame, fixations=fixations, exclusions=no_exclusions())
