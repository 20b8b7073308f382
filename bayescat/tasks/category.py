"""Learning categories from corrective feedback, and then a transfer test."""

from dataclasses import dataclass
from math import pi

import numpy as np
import pandas as pd

from bayescat.errors import InputError, check_whole, unknown_name
from bayescat.tasks import structures
from bayescat.tasks.base import Layout, Task, shuffled_rows, text_at

_ANGLES = {"rule-based": 0.0, "information-integration": -pi / 4}
STRUCTURES = ("5-4", *structures.SHEPARD, "dots", *_ANGLES)


@dataclass(frozen=True, eq=False)
class CategoryTask(Task):
    """Shuffled passes through the training stimuli, and then through all stimuli without feedback.

    The actions 1, 2, ... are the categories in sorted order. ``phase`` is ``training`` or
    ``transfer``, and ``pattern`` is ``old`` for the training stimuli.

    Parameters
    ----------
    structure
        ``"5-4"`` (Medin & Schaffer, 1978). ``"I"`` to ``"VI"`` (Shepard, Hovland & Jenkins, 1961).
        ``"dots"``: three categories of nine dots, with five high distortions each to train on, and
        the prototype and new ``low``, ``medium`` and ``high`` distortions at transfer.
        ``"rule-based"`` or ``"information-integration"``: two clouds of 50 stimuli, divided by x
        or by the diagonal. Or a table with a row for each stimulus, a column for each feature and
        ``category``; rows with no category, or with a ``pattern`` other than ``old``, are shown
        only at transfer. Dots and clouds are drawn once for all of a study's subjects.
    n_passes
        Passes through the training stimuli. By default 3 for clouds, and otherwise 16.
    n_transfer_passes
        Passes at transfer. By default 2 if some stimuli are new there, and otherwise 0.
    groups, sessions, stop
        As in `Task`. A stop needs a design without transfer.
    """

    structure: str | pd.DataFrame = "5-4"
    n_passes: int | None = None
    n_transfer_passes: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.n_passes is not None:
            check_whole("n_passes", self.n_passes)
        if self.n_transfer_passes is not None:
            check_whole("n_transfer_passes", self.n_transfer_passes, least=0)
        self.layout(1, np.random.default_rng(0))

    def layout(self, n_runs: int, rng: np.random.Generator) -> Layout:
        table = self._table(rng)
        stimuli = structures.as_stimuli(table, ("pattern", "phase"))
        frame, has_category = stimuli.frame, stimuli.frame["correct_action"].notna()
        if "pattern" not in frame:
            frame = frame.assign(pattern=np.where(has_category, "old", "new"))
        if not len(trained := np.flatnonzero(has_category & (frame["pattern"] == "old"))):
            raise InputError("structure has nothing to train on. Give some rows the pattern 'old'.")
        is_cloud = isinstance(self.structure, str) and self.structure in _ANGLES
        n_passes, n_transfer = self.n_passes or (3 if is_cloud else 16), self.n_transfer_passes
        n_transfer = 2 * (len(trained) < len(frame)) if n_transfer is None else n_transfer
        if self.stop and n_transfer:
            raise InputError("A learner who stops would miss transfer. Set n_transfer_passes=0.")

        phases = [
            shuffled_rows(rows, n_runs * n, rng).reshape(n_runs, n * len(rows))
            for rows, n in [(trained, n_passes), (np.arange(len(frame)), n_transfer)]
        ]
        order = np.hstack(phases)
        is_transfer = np.tile(np.arange(order.shape[1]) >= phases[0].shape[1], n_runs)
        names = dict.fromkeys(["stimulus", "correct_action", "pattern", *table])
        columns = {name: frame[name].array.take(order.ravel()) for name in names} | {
            "phase": text_at(["training", "transfer"], is_transfer.astype(int)),
            "has_feedback": ~is_transfer,
            "set_size": len(trained),
        }
        lengths, more = np.full((n_runs, 1), order.shape[1]), {"feedback": "corrective"}
        return Layout(lengths, columns, len(stimuli.actions), stimuli.features, more=more)

    def _table(self, rng: np.random.Generator) -> pd.DataFrame:
        name = self.structure
        if isinstance(name, pd.DataFrame):
            return name.rename(columns=str).reset_index(drop=True)
        if not isinstance(name, str) or name not in STRUCTURES:
            raise unknown_name("Give a DataFrame: there is no structure", name, STRUCTURES)
        if name in structures.SHEPARD:
            return structures.binary(structures.SHEPARD[name])
        if name in _ANGLES:
            return structures.clouds(_ANGLES[name], rng)
        return structures.dots(rng) if name == "dots" else structures.five_four()
