"""The result of `recover`."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from bayescat.data.labels import counted
from bayescat.display import shown_whole
from bayescat.errors import InputError, unknown_name
from bayescat.plotting import Figure
from bayescat.recovery.figures import recovery_figure
from bayescat.recovery.folder import Record
from bayescat.recovery.result import StudyResult, stacked
from bayescat.recovery.study import Job, Plan

EFFECT_LABELS = ["parameter", "by", "first", "second"]


class Recovery(StudyResult):
    """How near the estimates came to the truth. Intervals are central, and hold 95%.

    Attributes
    ----------
    population
        The generating ``median`` and link-scale ``sd`` of each parameter.
    estimates
        Every study's ``truth``, ``mean``, ``sd``, ``lower`` and ``upper``, in a table for each of
        ``"subjects"``, ``"group"`` and ``"effects"`` that the model has.
    fits, settings
        How each fit went, and how they were sampled.
    """

    def __init__(self, plan: Plan, records: Mapping[Job, Record]) -> None:
        super().__init__(plan, records)
        self.model, self.population = plan.models[0], plan.populations[0]
        self.estimates = {
            name: stacked(records, name)
            for name in ("subjects", "group", "effects")
            if any(name in record for record in records.values())
        }

    @shown_whole
    def summary(self) -> pd.DataFrame:
        """By parameter, `subjects` and then `group`, with the fits that went wrong."""
        table = self.group()[["truth", "bias", "rmse", "coverage"]].add_prefix("group_")
        if "subjects" in self.estimates:
            own = self.subjects()[["correlation", "bias", "rmse", "coverage"]]
            table = own.reindex(table.index).join(table)
        return self._with_counts(table)

    @shown_whole
    def subjects(self) -> pd.DataFrame:
        """How well subjects' values, as `Fit.subjects` gives them, were recovered.

        ``correlation`` is between true and estimated link values within a study, less what the
        formula's groups and covariates explain, averaged over studies. On the natural scale,
        ``bias`` and ``rmse`` are of the posterior mean, and ``coverage`` and ``width`` of the
        interval.
        """
        confusion = self.confusion()
        table = _accuracy(self._subjects, ["parameter"]).drop(columns="truth")
        table.insert(0, "correlation", np.diag(confusion))
        return table

    @shown_whole
    def group(self) -> pd.DataFrame:
        """The same for the group's values, as `Fit.summary` gives them."""
        return _accuracy(self.estimates["group"], ["parameter"])

    @shown_whole
    def effects(self, scale: str = "natural") -> pd.DataFrame:
        """The same for each `Fit.contrast` of the model's formulas, with the power to detect it.

        ``power`` is the share of studies whose interval excludes 0 on the side of the truth, and
        ``false_alarms`` the share that exclude it otherwise: on the wrong side, or with no effect.
        """
        if scale not in ("natural", "link"):
            raise unknown_name("There is no scale", scale, ["natural", "link"])
        if "effects" not in self.estimates:
            raise InputError(
                "The model has no effects to detect. Give a parameter a formula such as '~ group'."
            )
        rows = self.estimates["effects"][self.estimates["effects"]["scale"] == scale]
        side = (rows["lower"] > 0).astype(int) - (rows["upper"] < 0)
        is_right = side == np.sign(rows["truth"])
        found = rows.assign(power=(side != 0) & is_right, false_alarms=(side != 0) & ~is_right)
        shares = found.groupby(EFFECT_LABELS, sort=False)[["power", "false_alarms"]].mean()
        table = _accuracy(rows, EFFECT_LABELS).join(shares)
        has_effect = (rows["truth"] != 0).groupby([rows[k] for k in EFFECT_LABELS]).any()
        return table.assign(power=table["power"].where(has_effect))

    @shown_whole
    def confusion(self) -> pd.DataFrame:
        """How subjects' true values (rows) correlate with the estimates of each parameter.

        Subjects' parameters are drawn independently by default, so a value far from 0 off the
        diagonal means that one parameter passes for another.
        """
        names = self._subjects["parameter"].unique()
        wide = self._subjects.pivot(index=["study", "subject"], columns="parameter")
        columns = [(kind, name) for kind in ("own_truth", "own_mean") for name in names]
        by_study = wide[columns].groupby(level="study").corr()["own_mean"]
        table = by_study.xs("own_truth", level=1).groupby(level="parameter").mean()
        return table.loc[names, names].rename_axis(index="true", columns="estimated")

    def plot(self) -> Figure:
        """Estimates against the truth for each parameter, and the confusion between them."""
        if "subjects" not in self.estimates:
            return recovery_figure(self.estimates["group"], None, self._account())
        return recovery_figure(self._subjects, self.confusion(), self._account())

    @property
    def _subjects(self) -> pd.DataFrame:
        if "subjects" not in self.estimates:
            raise InputError("Every parameter is pooled, so subjects have no values. See group().")
        return self.estimates["subjects"]

    def _heading(self) -> str:
        size = counted(len(self.fits), "simulated experiment")
        if "subjects" in self.estimates:
            size += f" of {counted(self._subjects['subject'].nunique(), 'subject')}"
        heading = f"Parameter recovery of {self.model.name}: {size}, seed {self.settings.seed}."
        if (self.estimates["group"].groupby("parameter")["truth"].nunique() > 1).any():
            heading += " Each has a truth of its own, by which it is judged; `truth` is their mean."
        return heading

    def _tables(self) -> dict[str, pd.DataFrame]:
        tables = {"Generating population (sd on the link scale)": self.population}
        if "subjects" in self.estimates:
            title = "Subjects (correlations are within groups, and NaN where the sd above is 0)"
            tables[title] = self.subjects()
        tables["Group"] = self.group()
        if "effects" in self.estimates:
            effects, title = self.effects(), "Effects, second minus first"
            if effects["power"].isna().all():
                title += (
                    ". None was simulated, so there is no power. State one in the truth, as in "
                    "Population({'control': 0.4, 'patient': 0.2}, sd=0.7, by='group')"
                )
            tables[title] = effects
        return tables


def _accuracy(rows: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    error = rows["mean"] - rows["truth"]
    measures = {
        "truth": rows["truth"],
        "bias": error,
        "rmse": error**2,
        "coverage": rows["truth"].between(rows["lower"], rows["upper"]),
        "width": rows["upper"] - rows["lower"],
    }
    table = rows[by].assign(**measures).groupby(by, sort=False).mean()
    return table.assign(rmse=np.sqrt(table["rmse"]))
