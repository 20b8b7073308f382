"""From a task or a study's trials to the design that is simulated."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from bayescat.data import Trials
from bayescat.data.exclude import no_exclusions
from bayescat.data.labels import encode
from bayescat.errors import InputError
from bayescat.tasks import Task
from bayescat.tasks.base import names_or_numbers, text_at


def design_of(
    task: Task | Trials, n_subjects: int | Sequence[str] | None, rng: np.random.Generator
) -> Trials:
    """A task's design, or the trials themselves, or their designs dealt to other subjects."""
    if isinstance(task, Task):
        return task.design(n_subjects, rng)
    if not isinstance(task, Trials):
        raise InputError(
            f"task is a {type(task).__name__}. Give a task such as bc.tasks.SceneTask(), or the "
            "result of bc.read_trials."
        )
    if n_subjects is None:
        return task
    subjects = names_or_numbers("n_subjects", n_subjects)
    if len(subjects) == len(task.subjects) == len(task.included):
        return task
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
