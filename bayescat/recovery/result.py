"""What the results of all studies share: an account of their fits, and a display."""

import warnings
from collections.abc import Mapping
from html import escape

import pandas as pd

from bayescat.data.labels import counted
from bayescat.display import Results
from bayescat.errors import ConvergenceWarning
from bayescat.fits.statistics import FOR_A_STUDY
from bayescat.recovery.folder import Record
from bayescat.recovery.study import Job, Plan


class StudyResult:
    """The outcome of many fits to simulated experiments.

    Attributes
    ----------
    fits
        A row for each fit, failed or not: ``study``, ``status`` (converged, unconverged or
        failed), the group level's worst ``r_hat`` and ``ess_bulk``, the share of ``divergent``
        transitions, the ``draws`` a chain that it took, and any
        ``error``.
    settings
        The sampler's settings, and the study's seed.
    """

    def __init__(self, plan: Plan, records: Mapping[Job, Record]) -> None:
        self.settings, self._is_one_run = plan.settings, plan.is_one_run
        self.fits = Results(
            [
                {"study": job.replicate + 1, "status": _status(record), "error": ""} | record
                for job, record in records.items()
            ],
            columns=[
                "study",
                "status",
                "r_hat",
                "ess_bulk",
                "divergent",
                "draws",
                "error",
            ],
        )

    @property
    def n_failed(self) -> int:
        """The fits that raised an error, and so have no result."""
        return int((self.fits["status"] == "failed").sum())

    @property
    def n_unconverged(self) -> int:
        """The fits that finished without converging. They count in every table."""
        return int((self.fits["status"] == "unconverged").sum())

    def summary(self) -> pd.DataFrame:
        raise NotImplementedError

    def warn(self) -> None:
        if self.n_failed or self.n_unconverged:
            with warnings.catch_warnings():  # forgets earlier warnings, so that a repeat is shown
                warnings.warn(self._account(), ConvergenceWarning, stacklevel=3)

    def _heading(self) -> str:
        raise NotImplementedError

    def _tables(self) -> dict[str, pd.DataFrame]:
        raise NotImplementedError

    def _with_counts(self, table: pd.DataFrame) -> pd.DataFrame:
        return table.assign(n_failed=self.n_failed, n_unconverged=self.n_unconverged)

    def _account(self) -> str:
        account = (
            f"Of {counted(len(self.fits), 'fit')}, {self.n_failed} failed and "
            f"{self.n_unconverged} did not converge."
        )
        if self.n_failed:
            first = self.fits["error"][self.fits["status"] == "failed"].iloc[0]
            account += f" Failed fits have no results; the first said {first!r}."
        if self.n_unconverged:
            advice = (
                "Leave `draws` unset, and each fit will sample as long as it needs."
                if self._is_one_run
                else "If they are many, fix a parameter that the design does not inform."
            )
            account += (
                f" Unconverged fits (R-hat over {FOR_A_STUDY.highest_r_hat}, ESS under "
                f"{FOR_A_STUDY.lowest_ess}, {FOR_A_STUDY.most_divergent:.0%} divergences, or "
                f"chains that disagree on a subject) are included. {advice}"
            )
        return account

    def __repr__(self) -> str:
        tables = [f"{title}\n{x.round(3).to_string()}" for title, x in self._tables().items()]
        return "\n\n".join([f"{self._heading()}\n{self._account()}", *tables])

    def _repr_html_(self) -> str:
        tables = [
            f"<p><b>{escape(title)}</b></p>{table.round(3).to_html()}"
            for title, table in self._tables().items()
        ]
        return f"<p>{escape(self._heading())}<br>{escape(self._account())}</p>{''.join(tables)}"


def _status(record: Record) -> str:
    return "failed" if "error" in record else "converged" if record["converged"] else "unconverged"
