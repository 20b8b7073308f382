"""Repeats of a study, and the tables that set them beside its data."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from bayescat.data import Trials
from bayescat.data.labels import By, counted
from bayescat.display import shown_whole
from bayescat.errors import InputError, check_whole, unknown_name
from bayescat.modelling import Model
from bayescat.modelling.observation import action_named
from bayescat.modelling.steps import Repeats
from bayescat.simulation import measures
from bayescat.simulation.cells import Cells, Measured
from bayescat.simulation.measures import Behaviour
from bayescat.simulation.records import as_column, design_columns
from bayescat.simulation.script import Run, Script, as_nearby
from bayescat.tasks.base import check_probabilities

MEASURES = ("accuracy", "reward", "stay", "choice")


@dataclass(frozen=True, eq=False, repr=False)
class Prediction:
    """Simulated repeats of a study, one for each draw of the parameters.

    `curve` and the other tables give a row for each point, with these columns after `by` and `x`:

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
            for that stimulus and offer (or the last of all, if none returns); or ``"choice"``, the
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
        cells = Cells(self.data, is_used & self._is_known(measure), by, x, bin_size, by_subject)

        def measured(run: Behaviour) -> Measured:
            if measure != "choice":
                return {(): getattr(run, measure)()}
            return {(x,): run.where(True, run.action == k) for k, x in enumerate(self.data.actions)}

        return self._table(
            measure, measured, ["action"] * (measure == "choice"), cells, probability
        )

    @shown_whole
    def win_stay_lose_shift(
        self, by: By = None, *, by_subject: bool = False, probability: float = 0.95
    ) -> pd.DataFrame:
        """The share of stays after a win, and of shifts after any other outcome, by ``strategy``.

        A win is a reward above 0 points, on the last trial with the same stimulus and offer.

        Parameters
        ----------
        by, by_subject, probability
            As in `curve`.
        """
        cells = self._cells(by, by_subject)
        return self._table("share", measures.win_stay_lose_shift, ["strategy"], cells, probability)

    @shown_whole
    def stay_by_transition(
        self, by: By = None, *, by_subject: bool = False, probability: float = 0.95
    ) -> pd.DataFrame:
        """In the two-step task, stays by the last complete trial's ``outcome`` and ``transition``.

        The common transitions are those that each subject met more often.

        Parameters
        ----------
        by, by_subject, probability
            As in `curve`.
        """
        if "second_action" not in self.columns or "state" not in self.data.frame:
            raise InputError("stay_by_transition needs a model of two steps, such as TwoStep.")
        columns, subject = self._observed.columns, self.data.timeline.subject
        lead = np.where(columns["state"] >= 0, (columns["state"] == columns["action"]) - 0.5, 0)
        is_straight = (np.bincount(subject, lead) >= 0)[subject]
        measured = partial(measures.stay_by_transition, is_straight=is_straight)
        cells = self._cells(by, by_subject)
        return self._table("stay", measured, ["outcome", "transition"], cells, probability)

    @shown_whole
    def choose_and_avoid(
        self,
        by: By = None,
        *,
        best: Any = "A",
        worst: Any = "B",
        by_subject: bool = False,
        probability: float = 0.95,
    ) -> pd.DataFrame:
        """In a selection task's test, how often the best option is chosen and the worst avoided.

        The test is the trials without feedback. Those that offer both options are left out.

        Parameters
        ----------
        best, worst
            The labels of the two options.
        by, by_subject, probability
            As in `curve`.
        """
        is_test = ~as_nearby(self.data, ~np.isnan(self._observed.reward()))
        is_test = is_test if self._script.was_run else ~self._script.has_feedback
        if not self.data.options or not is_test.any():
            raise InputError("choose_and_avoid needs trials with options and without feedback.")
        best, worst = action_named("best", best, self.data), action_named("worst", worst, self.data)
        measured = partial(measures.choose_and_avoid, best=best, worst=worst, is_test=is_test)
        return self._table(
            "share", measured, ["strategy"], self._cells(by, by_subject), probability
        )

    @shown_whole
    def around_reversals(
        self,
        by: By = None,
        *,
        before: int = 5,
        after: int = 10,
        by_subject: bool = False,
        probability: float = 0.95,
    ) -> pd.DataFrame:
        """Accuracy by ``from_reversal``, which is 0 where a stimulus's correct action changes.

        Parameters
        ----------
        before, after
            How many showings of the stimulus to cover on each side.
        by, by_subject, probability
            As in `curve`.
        """
        check_whole("before", before, least=0)
        check_whole("after", after)
        self._is_known("accuracy")
        measured = partial(measures.around_reversals, before=before, after=after)
        cells = self._cells(by, by_subject)
        table = self._table("accuracy", measured, ["from_reversal"], cells, probability)
        if not table["n_trials"].any():
            raise InputError(
                "correct_action never changes within an episode: there is no reversal."
            )
        return table

    @shown_whole
    def rt_quantiles(
        self,
        by: By = None,
        x: str | None = None,
        *,
        quantiles: Sequence[float] = (0.1, 0.3, 0.5, 0.7, 0.9),
        by_accuracy: bool | None = None,
        bin_size: float | None = None,
        by_subject: bool = False,
        probability: float = 0.95,
    ) -> pd.DataFrame:
        """Each subject's quantiles of reaction time, averaged over subjects, by ``quantile``.

        Parameters
        ----------
        quantiles
            Their levels, from 0 to 1.
        by_accuracy
            Whether to split by ``answer``, correct or error; by default, if that is known.
        by, x, bin_size, by_subject, probability
            As in `curve`. ``x="trial"`` with a `bin_size` shows the times over learning.
        """
        if "rt" not in self.columns:
            raise InputError(f"{self.model.name} has no reaction times. Use Diffusion or Race.")
        if np.ndim(quantiles) != 1 or not len(quantiles):
            raise InputError("quantiles must be a list, such as [0.1, 0.5, 0.9].")
        check_probabilities("quantiles", quantiles)
        by_accuracy = self.measure == "accuracy" if by_accuracy is None else by_accuracy
        if by_accuracy:
            self._is_known("accuracy")
        measured = partial(measures.reaction_times, by_accuracy=by_accuracy)
        cells = self._cells(by, by_subject, x, bin_size)
        return self._table(
            "rt", measured, ["answer"] * by_accuracy, cells, probability, [*quantiles]
        )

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
        names = repeats.labels[:-1]

        def measured(run: Behaviour) -> Measured:
            return {(x,): run.where(True, run.columns["looks"][:, k]) for k, x in enumerate(names)}

        table = self._table("fixations", measured, ["feature"], cells, probability)
        if self.data.fixations is None:
            table[["observed", "observed_se"]] = np.nan
        return table

    @cached_property
    def _script(self) -> Script:
        return Script.of(self.data)

    @cached_property
    def _observed(self) -> Behaviour:
        """What the subjects did. Before a study, the first repeat stands in to count the trials."""
        if not self._script.was_run:
            return next(self._repeated())
        data, timeline = self.data, self.data.timeline
        columns = {name: getattr(timeline, name) for name in ("action", "reward", "correct_action")}
        if "second_action" in self.columns:
            columns |= {k: data.choices(k, data.labels_of(k)) for k in ("state", "second_action")}
        if "rt" in self.columns:
            rt = data.frame.get("rt", np.full(len(data), np.nan))
            columns["rt"] = np.asarray(rt, float)[timeline.row]
        if self.looks is not None and self._repeats:
            events, shape = self._repeats.events, self.looks.shape[1:]
            columns["looks"] = events.counts(*shape) if events else np.zeros(shape)
        return Behaviour(data, columns)

    def _repeated(self) -> Iterator[Behaviour]:
        columns = self.columns | ({} if self.looks is None else {"looks": self.looks})
        history = None if self.mode == "free" else self._observed
        for draw in range(self.n_draws):
            yield Behaviour(self.data, {name: x[draw] for name, x in columns.items()}, history)

    def _is_known(self, measure: str) -> np.ndarray:
        """The trials on which the measure has a meaning. Raises if it has none anywhere."""
        timeline, script = self.data.timeline, self._script
        if measure == "accuracy":
            if timeline.correct_action.max() < 0:
                raise InputError("Accuracy needs a correct_action column. Use measure='reward'.")
            return timeline.correct_action >= 0
        if measure == "reward":
            if np.isnan(self.reward[0]).all():
                raise InputError(
                    "What the predicted actions would have paid is not known. Pass reward_rule to "
                    "predict, or use measure='stay' or 'choice'."
                )
            return script.has_feedback
        return self._observed.last >= 0 if measure == "stay" else script.is_answered

    def _cells(
        self, by: By, by_subject: bool, x: str | None = None, bin_size: float | None = None
    ) -> Cells:
        is_used = Script.of(self.data, self.model.deadlines(self.data)).is_scored
        return Cells(self.data, is_used, by, x, bin_size, by_subject)

    def _table(
        self,
        measure: str,
        measured: Callable[[Behaviour], Measured],
        names: list[str],
        cells: Cells,
        probability: float,
        quantiles: Sequence[float] | None = None,
    ) -> pd.DataFrame:
        repeats = map(measured, self._repeated())
        table = cells.table(measured(self._observed), repeats, names, probability, quantiles)
        if not self._script.was_run:
            table[["observed", "observed_se"]] = np.nan
        table.attrs = {"measure": measure, "mode": self.mode}
        return table


def _compact(values: np.ndarray) -> np.ndarray:
    return values.astype(np.int16 if values.dtype.kind == "i" else np.float32)
