"""Repeats of a study, and the tables that set them beside its data."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from bayescat.data import Trials
from bayescat.data.labels import By, counted
from bayescat.display import shown_whole
from bayescat.errors import InputError, unknown_name
from bayescat.modelling import Model
from bayescat.modelling.steps import Repeats
from bayescat.simulation.cells import Cells, earlier_trial
from bayescat.simulation.records import as_column, design_columns
from bayescat.simulation.script import Run, Script

MEASURES = ("accuracy", "reward", "stay", "choice")


@dataclass(frozen=True, eq=False, repr=False)
class Prediction:
    """Simulated repeats of a study, one for each draw of the parameters.

    `curve` and `fixations` give a row for each point, with these columns after `by` and `x`:

    ============== ====================================================================
    observed       The mean over subjects of each subject's mean; empty before a study
    observed_se    Its standard error over subjects
    predicted      The same mean in the repeats, averaged over them
    lower, upper   The central interval of that mean over the repeats
    n_subjects     How many subjects are behind the point
    n_trials       How many trials
    ============== ====================================================================

    Attributes
    ----------
    model, data, mode
        What was repeated, and how.
    columns
        Each simulated response and outcome as (draw, trial of ``data.timeline``). A response is a
        position among its labels, and -1 on a miss or after a learner has stopped.
    looks
        The number of fixations, as (draw, trial, feature), if the model makes any.
    n_forced
        The trials, over all repeats, on which a learner had to be made to decide.
    obstacle
        Why a report could not let the model run freely, if it could not.
    """

    model: Model
    data: Trials
    mode: str
    columns: dict[str, np.ndarray]
    looks: np.ndarray | None
    n_forced: int
    _repeats: Repeats | None = None
    _dependent: Collection[str] = ()
    obstacle: str = ""

    @classmethod
    def of(
        cls,
        model: Model,
        data: Trials,
        mode: str,
        runs: Iterable[Run],
        repeats: Repeats | None,
        dependent: Collection[str],
    ) -> Prediction:
        compact, looks, n_forced = [], [], 0
        for run in runs:
            compact.append({name: _compact(values) for name, values in run.columns.items()})
            if repeats and run.events:
                looks.append(_compact(run.events.counts(len(data.timeline), repeats.stop)))
                n_forced += int(repeats.is_forced(run.events).sum()) * (mode == "free")
        columns = {name: np.array([run[name] for run in compact]) for name in compact[0]}
        counts = np.array(looks) if looks else None
        return cls(model, data, mode, columns, counts, n_forced, repeats, dependent)

    @property
    def action(self) -> np.ndarray:
        """As (draw, trial of ``data.timeline``), positions in ``data.actions`` or -1."""
        return self.columns["action"]

    @property
    def reward(self) -> np.ndarray:
        """As (draw, trial of ``data.timeline``), the rewards or NaN."""
        return self.columns["reward"]

    def __repr__(self) -> str:
        how = "free-running" if self.mode == "free" else "one step ahead"
        forced = f", {counted(self.n_forced, 'forced decision')}" if self.n_forced else ""
        return (
            f"<Prediction of {self.model.name}, {how}: {counted(self.n_draws, 'simulated repeat')} "
            f"of {counted(len(self.data), 'trial')}{forced}>"
        )

    @property
    def n_draws(self) -> int:
        return len(self.action)

    @property
    def measure(self) -> str:
        """What `curve` shows by default: the first of accuracy, reward and stay that is known."""
        if (self.data.timeline.correct_action >= 0).any():
            return "accuracy"
        return "stay" if np.isnan(self.reward[0]).all() else "reward"

    @cached_property
    def frame(self) -> pd.DataFrame:
        """The trial table once for each ``draw``, with simulated actions and rewards."""
        place, rows = self.data.timeline.place, np.arange(len(self.data))
        frame = design_columns(self.data, self._dependent).take(np.tile(rows, self.n_draws))
        columns = {
            name: as_column(self.data, name, values[:, place].ravel())
            for name, values in self.columns.items()
            if name != "correct_action" or "reverse_at" in self.data.rules
        }
        draw = np.repeat(np.arange(self.n_draws), len(rows))
        frame = frame.assign(**columns, simulated=True, draw=draw)
        if self.looks is not None and self._repeats:
            is_known = np.tile(self._repeats.is_known[place], self.n_draws)
            for k, name in enumerate(self._repeats.labels[:-1]):
                counts = self.looks[:, place, k].ravel()
                frame[f"fixations[{name}]"] = np.where(is_known, counts, np.nan)
        if self.data.rules.get("stop") and self.mode == "free":
            frame = frame[~np.isnan(self.columns["correct_action"][:, place].ravel())]
        return frame

    @shown_whole
    def curve(
        self,
        by: By = None,
        x: str | None = "trial",
        *,
        measure: str | None = None,
        bin_size: float | None = None,
        by_subject: bool = False,
        probability: float = 0.95,
        include_unscored: bool = False,
    ) -> pd.DataFrame:
        """Learning curves of the data and of the repeats, on the same answered trials.

        Parameters
        ----------
        by
            The columns whose values get a curve each.
        x
            ``"trial"``; ``"repetition"``, which counts a stimulus's showings in its episode from 1;
            ``"delay"``, the trials since its last showing; any column; or None for one point.
        measure
            ``"accuracy"``; ``"reward"``; ``"stay"``, the share of choices that repeat the last one
            for that stimulus (or the last of all, where no stimulus returns); or ``"choice"``, the
            share of each ``action``. By default, `measure`. The table's ``attrs`` name it.
        bin_size
            Pools `x` into bins this wide, each labelled by the middle of its values.
        by_subject
            Whether each subject gets curves of their own.
        probability
            That of the interval.
        include_unscored
            Whether to count trials that were left out of the likelihood.
        """
        measure = measure or self.measure
        if measure not in MEASURES:
            raise unknown_name("There is no measure", measure, MEASURES)
        is_used = self._script.is_answered if include_unscored else self._script.is_scored
        timeline = self.data.timeline
        measured: dict = {}
        if measure == "choice":
            for k, label in enumerate(self.data.actions):
                measured[label] = timeline.action == k, self.action == k
        else:
            is_known, *measured[measure] = self._measured(measure)
            is_used = is_used & is_known
        cells = Cells(self.data, is_used, by, x, bin_size, by_subject)
        name = "action" if measure == "choice" else None
        table = cells.table(measured, name, probability, self._has_answers)
        return self._finished(table, measure, has_observed=self._script.was_run)

    @shown_whole
    def fixations(
        self,
        by: By = None,
        x: str | None = "trial",
        *,
        bin_size: float | None = None,
        by_subject: bool = False,
        probability: float = 0.95,
        include_unscored: bool = False,
    ) -> pd.DataFrame:
        """Fixations a trial to each ``feature``, where gaze was tracked. Options as in `curve`."""
        if self.looks is None or (repeats := self._repeats) is None:
            raise InputError(f"{self.model.name} makes no fixations. Use curve, or fit RLAttn.")
        is_used = self._script.is_answered if include_unscored else self._script.is_scored
        cells = Cells(self.data, is_used & repeats.is_known, by, x, bin_size, by_subject)
        observed = np.zeros(self.looks.shape[1:])
        if repeats.events:
            observed = repeats.events.counts(*observed.shape)
        measured = {
            name: (observed[:, k], self.looks[..., k]) for k, name in enumerate(repeats.labels[:-1])
        }
        table = cells.table(measured, "feature", probability, self._has_answers)
        return self._finished(table, "fixations", has_observed=self.data.fixations is not None)

    @cached_property
    def _script(self) -> Script:
        return Script.of(self.data)

    @property
    def _has_answers(self) -> tuple[np.ndarray, np.ndarray]:
        """The trials that the subjects did, and those that each repeat's learners did."""
        return self._script.is_answered & ~self._script.is_added, self.action >= 0

    def _measured(self, measure: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The trials on which the measure is known, and its observed and predicted values."""
        timeline, script = self.data.timeline, self._script
        if measure == "accuracy":
            if (correct := timeline.correct_action).max() < 0:
                raise InputError("Accuracy needs a correct_action column. Use measure='reward'.")
            return (
                correct >= 0,
                timeline.action == correct,
                self.action == self.columns["correct_action"],
            )
        if measure == "reward":
            if np.isnan(self.reward[0]).all():
                raise InputError(
                    "What the predicted actions would have paid is not known. Pass reward_rule to "
                    "predict, or use measure='stay' or 'choice'."
                )
            return script.has_feedback, timeline.reward, self.reward
        last = earlier_trial(timeline, script.is_answered, timeline.stimulus)
        if last.max() < 0:
            last = earlier_trial(timeline, script.is_answered, np.zeros_like(last))
        before = self.action[:, last] if self.mode == "free" else timeline.action[last]
        return last >= 0, timeline.action == timeline.action[last], self.action == before

    def _finished(self, table: pd.DataFrame, measure: str, *, has_observed: bool) -> pd.DataFrame:
        if not has_observed:
            table[["observed", "observed_se"]] = np.nan
        table.attrs = {"measure": measure, "mode": self.mode}
        return table


def _compact(values: np.ndarray) -> np.ndarray:
    return values.astype(np.int16 if values.dtype.kind == "i" else np.float32)
