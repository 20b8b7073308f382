"""Repeats of a study, and the tables that set them beside its data."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from bayescat.data import Trials
from bayescat.data.labels import By, counted
from bayescat.display import shown_whole
from bayescat.errors import InputError, unknown_name
from bayescat.modelling import Model
from bayescat.simulation.cells import Cells, earlier_trial
from bayescat.simulation.records import action_labels, design_columns, places_of_rows
from bayescat.simulation.script import Looks, Outcome, Script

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
    action, reward
        As (draw, trial of ``data.timeline``): positions in ``data.actions`` or -1, and rewards.
    looks
        The number of fixations, as (draw, trial, feature), if the model makes any.
    n_forced
        The trials, over all repeats, on which a learner had to be made to decide.
    """

    model: Model
    data: Trials
    mode: str
    action: np.ndarray
    reward: np.ndarray
    looks: np.ndarray | None
    n_forced: int

    @classmethod
    def of(cls, model: Model, data: Trials, mode: str, outcomes: Iterable[Outcome]) -> Prediction:
        actions, rewards, looks, n_forced = [], [], [], 0
        for outcome in outcomes:
            actions.append(outcome.action.astype(np.int16))
            rewards.append(outcome.reward.astype(np.float32))
            if outcome.looks is not None:
                looks.append(outcome.looks.counts(data).astype(np.int16))
            n_forced += 0 if outcome.is_forced is None else int(outcome.is_forced.sum())
        counts = np.array(looks) if looks else None
        return cls(model, data, mode, np.array(actions), np.array(rewards), counts, n_forced)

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
        place, rows = places_of_rows(self.data), np.arange(len(self.data))
        frame = design_columns(self.data).take(np.tile(rows, self.n_draws))
        frame = frame.assign(
            action=action_labels(self.data, self.action[:, place].ravel()),
            reward=self.reward[:, place].ravel().astype(float),
            simulated=True,
            draw=np.repeat(np.arange(self.n_draws), len(rows)),
        )
        if self.looks is not None:
            is_known = np.tile(self._script.has_gaze[place], self.n_draws)
            for k, name in enumerate(self._feature_names):
                counts = self.looks[:, place, k].ravel()
                frame[f"fixations[{name}]"] = np.where(is_known, counts, np.nan)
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
            ``"trial"``; ``"repetition"``, which counts a stimulus's showings in its block from 1;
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
        table = cells.table(measured, "action" if measure == "choice" else None, probability)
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
        if self.looks is None:
            raise InputError(f"{self.model.name} makes no fixations. Use curve, or fit RLAttn.")
        is_used = self._script.is_answered if include_unscored else self._script.is_scored
        cells = Cells(self.data, is_used & self._script.has_gaze, by, x, bin_size, by_subject)
        observed = Looks.of(self.data).counts(self.data)
        measured = {
            name: (observed[:, k], self.looks[..., k]) for k, name in enumerate(self._feature_names)
        }
        table = cells.table(measured, "feature", probability)
        return self._finished(table, "fixations", has_observed=self.data.fixations is not None)

    @cached_property
    def _script(self) -> Script:
        return Script.of(self.data)

    @property
    def _feature_names(self) -> tuple[str, ...]:
        return self.data.features.all_names if self.data.features else ()

    def _measured(self, measure: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The trials on which the measure is known, and its observed and predicted values."""
        timeline, script = self.data.timeline, self._script
        if measure == "accuracy":
            if (correct := timeline.correct_action).max() < 0:
                raise InputError("Accuracy needs a correct_action column. Use measure='reward'.")
            return correct >= 0, timeline.action == correct, self.action == correct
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
