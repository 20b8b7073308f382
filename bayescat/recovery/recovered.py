"""The result of `recover`."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import pandas as pd
from scipy import stats

from bayescat.data.labels import counted
from bayescat.display import shown_whole
from bayescat.errors import InputError, unknown_name
from bayescat.plotting import Figure
from bayescat.recovery.figures import curves_figure, recovery_figure
from bayescat.recovery.folder import Record
from bayescat.recovery.result import StudyResult
from bayescat.recovery.study import Job, Plan

EFFECT_LABELS = ["parameter", "by", "first", "second"]


class Recovery(StudyResult):
    """How near the estimates came to the truth. Intervals are central, and hold 95%.

    In a study of several sample sizes, every table has ``n_subjects`` as its first level.

    Attributes
    ----------
    population
        The generating ``median`` and link-scale ``sd`` of each parameter.
    estimates
        Every study's ``truth``, ``mean``, ``sd``, ``lower`` and ``upper``, in a table for each of
        ``"subjects"``, ``"group"`` and ``"effects"`` that the model has.
    sizes
        The sample sizes, where a list of them was given; otherwise None.
    fits, settings
        How each fit went, and how they were sampled.
    """

    def __init__(
        self, plan: Plan, records: Mapping[Job, Record], sizes: Sequence[int] | None = None
    ) -> None:
        super().__init__(plan, records)
        self.model, self.population = plan.models[0], plan.populations[0]
        self.sizes = sizes
        if sizes:
            self.fits.insert(1, "n_subjects", [sizes[job.source] for job in records])
        labels = self.fits.filter(["study", "n_subjects"])
        self.estimates = {
            name: _stacked(labels, [*records.values()], name)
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
        if not self.sizes:
            return self._with_counts(table)
        counts = pd.crosstab(self.fits["n_subjects"], self.fits["status"])
        counts = counts.reindex(columns=["failed", "unconverged"], fill_value=0)
        return table.join(counts.add_prefix("n_").rename_axis(columns=None))

    @shown_whole
    def subjects(self) -> pd.DataFrame:
        """How well subjects' values, as `Fit.subjects` gives them, were recovered.

        ``correlation`` is between true and estimated link values within a study, less what the
        formula's groups and covariates explain, averaged over studies. On the natural scale,
        ``bias`` and ``rmse`` are of the posterior mean, and ``coverage`` and ``width`` of the
        interval.
        """
        return self._by_size(self._subjects, _subjects_accuracy)

    @shown_whole
    def group(self) -> pd.DataFrame:
        """The same for the group's values, as `Fit.summary` gives them."""
        return self._by_size(self.estimates["group"], _accuracy)

    @shown_whole
    def effects(self, scale: str = "natural") -> pd.DataFrame:
        """The same for each `Fit.contrast` of the model's formulas, with the power to detect it.

        ``power`` is the share of studies whose interval excludes 0 on the side of the truth, and
        ``false_alarms`` the share that exclude it otherwise: on the wrong side, or with no effect.
        Each has an exact 95% interval (Clopper-Pearson), as ``power_lower`` and ``power_upper``.
        """
        if scale not in ("natural", "link"):
            raise unknown_name("There is no scale", scale, ["natural", "link"])
        if "effects" not in self.estimates:
            raise InputError(
                "The model has no effects to detect. Give a parameter a formula such as '~ group'."
            )
        rows = self.estimates["effects"]
        return self._by_size(rows[rows["scale"] == scale], _detection)

    @shown_whole
    def confusion(self) -> pd.DataFrame:
        """How subjects' true values (rows) correlate with the estimates of each parameter.

        Subjects' parameters are drawn independently by default, so a value far from 0 off the
        diagonal means that one parameter passes for another.
        """
        return self._by_size(self._subjects, _confusion)

    def plot(self) -> Figure:
        """Estimates against the truth for each parameter, and the confusion between them.

        For several sample sizes it draws each effect's power against the size, with its interval;
        false alarms where the effect is 0; and with no effects, the width of the group's intervals.
        """
        if self.sizes:
            return curves_figure(self._curves(), self._account())
        if "subjects" not in self.estimates:
            return recovery_figure(self.estimates["group"], None, self._account())
        return recovery_figure(self._subjects, self.confusion(), self._account())

    def _curves(self) -> dict[str, pd.DataFrame]:
        """By title, a measure and any bounds on it, indexed by sample size."""
        if "effects" not in self.estimates:
            widths = self.group()["width"].unstack(sort=False)
            return {str(k): x.to_frame("width of the group's interval") for k, x in widths.items()}
        curves = {}
        for _, rows in self.effects().reset_index(EFFECT_LABELS).groupby(EFFECT_LABELS, sort=False):
            rate = "power" if rows["power"].notna().any() else "false_alarms"
            title = "{} by {}: {} against {}".format(*rows[EFFECT_LABELS].iloc[0])
            curves[title] = rows[[rate, f"{rate}_lower", f"{rate}_upper"]]
        return curves

    def _by_size(
        self, rows: pd.DataFrame, tabulate: Callable[[pd.DataFrame], pd.DataFrame]
    ) -> pd.DataFrame:
        if not self.sizes:
            return tabulate(rows)
        tables = {size: tabulate(own) for size, own in rows.groupby("n_subjects")}
        return pd.concat(tables, names=["n_subjects"])

    @property
    def _subjects(self) -> pd.DataFrame:
        if "subjects" not in self.estimates:
            raise InputError("Every parameter is pooled, so subjects have no values. See group().")
        return self.estimates["subjects"]

    def _heading(self) -> str:
        size = counted(len(self.fits), "simulated experiment")
        if self.sizes:
            size = counted(self.fits["study"].nunique(), "simulated experiment")
            size += f" at each size of {', '.join(map(str, self.sizes))} subjects"
        elif "subjects" in self.estimates:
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


def _stacked(labels: pd.DataFrame, records: Sequence[Record], name: str) -> pd.DataFrame:
    """The table of this name from every finished fit, each after its row of `labels`."""
    tables = {k: pd.DataFrame(record[name]) for k, record in enumerate(records) if name in record}
    return (
        pd.DataFrame(labels)
        .join(pd.concat(tables).droplevel(1), how="inner")
        .reset_index(drop=True)
    )


def _subjects_accuracy(rows: pd.DataFrame) -> pd.DataFrame:
    table = _accuracy(rows).drop(columns="truth")
    table.insert(0, "correlation", np.diag(_confusion(rows)))
    return table


def _confusion(rows: pd.DataFrame) -> pd.DataFrame:
    names = rows["parameter"].unique()
    wide = rows.pivot(index=["study", "subject"], columns="parameter")
    columns = [(kind, name) for kind in ("own_truth", "own_mean") for name in names]
    by_study = wide[columns].groupby(level="study").corr()["own_mean"]
    table = by_study.xs("own_truth", level=1).groupby(level="parameter").mean()
    return table.loc[names, names].rename_axis(index="true", columns="estimated")


def _detection(rows: pd.DataFrame) -> pd.DataFrame:
    """The accuracy of each effect, and how often its interval excludes 0 rightly and wrongly."""
    side = (rows["lower"] > 0).astype(int) - (rows["upper"] < 0)
    is_right = side == np.sign(rows["truth"])
    found = rows.assign(power=(side != 0) & is_right, false_alarms=(side != 0) & ~is_right)
    by_effect = found.groupby(EFFECT_LABELS, sort=False)
    table = _accuracy(rows, EFFECT_LABELS)
    for rate in "power", "false_alarms":
        tests = [stats.binomtest(int(x.sum()), len(x)) for _, x in by_effect[rate]]
        shares = [(test.statistic, *test.proportion_ci()) for test in tests]
        table[[rate, f"{rate}_lower", f"{rate}_upper"]] = shares
    table.loc[~by_effect["truth"].any(), ["power", "power_lower", "power_upper"]] = np.nan
    return table


def _accuracy(rows: pd.DataFrame, by: Sequence[str] = ("parameter",)) -> pd.DataFrame:
    error = rows["mean"] - rows["truth"]
    measures = {
        "truth": rows["truth"],
        "bias": error,
        "rmse": error**2,
        "coverage": rows["truth"].between(rows["lower"], rows["upper"]),
        "width": rows["upper"] - rows["lower"],
    }
    table = rows[[*by]].assign(**measures).groupby([*by], sort=False).mean()
    return table.assign(rmse=np.sqrt(table["rmse"]))
