"""Random-effects model selection: different subjects may use different models."""

from dataclasses import dataclass
from html import escape

import numpy as np
import pandas as pd
from scipy.special import expit

from bayescat.comparison.coverage import PartChoice, Parts
from bayescat.comparison.evidence import N_SAMPLES, check_n_samples, subject_evidence
from bayescat.comparison.evidence_table import read_evidence
from bayescat.comparison.groups import subject_table
from bayescat.comparison.lineup import Models, line_up
from bayescat.comparison.random_effects import LARGEST_ERROR, Frequencies
from bayescat.comparison.scores import CrossValidation, Score
from bayescat.comparison.work import once_per_fit
from bayescat.data.labels import listed, quoted
from bayescat.display import shown_whole
from bayescat.errors import InputError, check_whole
from bayescat.fits.result import Fit
from bayescat.fits.statistics import FOR_A_STUDY

_FEWEST_EFFECTIVE_DRAWS = 50


@dataclass(frozen=True, eq=False, repr=False)
class ModelSelection:
    """The result of `select_models`. Its tables by subject have a column for each model.

    Attributes
    ----------
    table
        Indexed by model, or by group and model, most common first: the expected ``frequency`` with
        its 95% interval (``lower``, ``upper``); ``exceedance``, the probability of being the most
        common; ``omnibus_risk``, the probability that all models are equally common;
        ``protected_exceedance``, which allows for that risk; and ``n_subjects``.
    log_evidence, mc_error
        Each subject's log evidence, and its Monte Carlo standard error: NaN for a given table.
    attribution
        The probability that each subject used each model.
    p_same_frequencies
        With groups, the probability that the models are as common in each; otherwise NaN.
    parts
        The parts of the trials that were compared; none for a given table.
    notes
        Reasons, if any, not to trust the result.
    """

    table: pd.DataFrame
    log_evidence: pd.DataFrame
    mc_error: pd.DataFrame
    attribution: pd.DataFrame
    p_same_frequencies: float
    parts: Parts
    notes: tuple[str, ...]

    @shown_whole
    def summary(self) -> pd.DataFrame:
        """A copy of `table`."""
        return self.table.copy()

    def __repr__(self) -> str:
        return "\n".join([self.table.to_string(float_format="{:.3f}".format), *self._remarks()])

    def _repr_html_(self) -> str:
        remarks = "".join(f"<p>{escape(remark)}</p>" for remark in self._remarks())
        return self.table.to_html(float_format="{:.3f}".format) + remarks

    def _remarks(self) -> list[str]:
        remarks = []
        if self.parts:
            remarks.append(
                f"Evidence from {' + '.join(self.parts)}; the Monte Carlo error of a subject's log "
                f"evidence is at most {self.mc_error.max(axis=None):.2f}."
            )
        if not np.isnan(self.p_same_frequencies):
            remarks.append(
                f"P(the groups have the same frequencies) = {self.p_same_frequencies:.3f}."
            )
        return [*remarks, *self.notes]


def select_models(
    fits: Models | pd.DataFrame,
    by: str | None = None,
    *,
    part: PartChoice = None,
    n_samples: int = N_SAMPLES,
    seed: int = 0,
) -> ModelSelection:
    """Estimate how common each model is among subjects, and which is the most common.

    A subject's evidence is the probability of their data with their parameters integrated over
    the population that the other subjects imply. The frequencies have a uniform prior, and their
    exact posterior.

    Parameters
    ----------
    fits
        By name: fits, or results of ``cross_validate(..., by="subject")``. Or a table of log
        evidences, higher being better, with a row for each subject and a column for each model.
    by
        A column that groups subjects, for a selection within each group.
    part
        ``"gaze"`` or ``"choice"``; by default, the parts that every model scores.
    n_samples
        Importance samples of each subject's parameters. Subjects who need more get more.
    seed
        For all the sampling.

    References
    ----------
    Stephan, Penny, Daunizeau, Moran & Friston (2009). Bayesian model selection for group studies.

    Rigoux, Stephan, Friston & Daunizeau (2014). Bayesian model selection for group studies,
    revisited.

    Examples
    --------
    >>> evidence = pd.DataFrame({"RL": [-50.1, -48.0, -61.3], "WM": [-52.4, -47.6, -66.0]})
    >>> select_models(evidence).table["exceedance"].round(2).to_dict()
    {'RL': 0.83, 'WM': 0.17}
    """
    check_n_samples(n_samples)
    check_whole("seed", seed, 0)
    if isinstance(fits, pd.DataFrame):
        if part is not None:
            raise InputError("A table of log evidences has no parts. Leave `part` out.")
        log_evidence, group = read_evidence(fits, by)
        return _selection(log_evidence, log_evidence * np.nan, group, (), [], seed)

    models, coverages = line_up(fits, part)
    coverage = coverages[0]
    people = subject_table(coverages, [] if by is None else [by]).set_index("subject", drop=False)
    _require_whole_subjects(models)
    log_evidence, mc_error = (pd.DataFrame(index=coverage.subjects) for _ in range(2))
    notes = []
    for name, model in models.items():
        if isinstance(model, Fit):
            found = _left_out_evidence(model, coverage.parts, n_samples, seed).loc[
                coverage.subjects
            ]
            log_evidence[name], mc_error[name] = found["log_evidence"], found["mc_error"]
            if len(few := found.index[found["effective_draws"] < _FEWEST_EFFECTIVE_DRAWS]):
                notes.append(
                    f"{quoted(name)}: the evidence of subject {listed(few)} rests on few of the "
                    "fit's draws, so it may be higher than it should be. Call bc.select_models "
                    "with results of cross_validate(..., by='subject')."
                )
        else:
            log_evidence[name], mc_error[name] = model.elpd_i, model["mc_error_i"]
        if not model.converged or model.is_partial:
            notes.append(f"{quoted(name)}: the sampling did not converge, or was cut short.")
    group = None if by is None else people[by]
    return _selection(log_evidence, mc_error, group, coverage.parts, notes, seed)


def _require_whole_subjects(models: dict[str, Fit | Score]) -> None:
    kinds = {"fit" if isinstance(model, Fit) else model.criterion for model in models.values()}
    model = next(iter(models.values()))
    is_evidence = isinstance(model, Fit) or (
        isinstance(model, CrossValidation) and model.is_by_subject
    )
    if len(kinds) > 1 or not is_evidence:
        raise InputError(
            f"select_models needs each subject's evidence, but was given {listed(sorted(kinds))}. "
            "Pass only fits, or only results of cross_validate(..., by='subject')."
        )


@once_per_fit
def _left_out_evidence(fit: Fit, parts: Parts, n_samples: int, seed: int) -> pd.DataFrame:
    subjects = fit.data.subjects
    found = subject_evidence(
        fit.hierarchy,
        fit.scorer,
        parts,
        range(len(subjects)),
        population=fit.draws,
        n_samples=n_samples,
        seed=seed,
        may_refine=FOR_A_STUDY.is_met_by(fit.convergence),
    )
    return pd.DataFrame(found, subjects)


def _selection(
    log_evidence: pd.DataFrame,
    mc_error: pd.DataFrame,
    group: pd.Series | None,
    parts: Parts,
    notes: list[str],
    seed: int,
) -> ModelSelection:
    def tabulated(found: Frequencies) -> pd.DataFrame:
        columns = found.table() | {"n_subjects": len(found.attribution)}
        table = pd.DataFrame(columns, log_evidence.columns.rename("model"))
        return table.sort_values("frequency", ascending=False, kind="stable")

    overall = Frequencies.fit(log_evidence.to_numpy(), seed)
    attribution = pd.DataFrame(overall.attribution, log_evidence.index, log_evidence.columns)
    table, p_same, by_level = tabulated(overall), np.nan, {}
    if group is not None:
        for level, members in log_evidence.groupby(group, dropna=False, observed=True):
            by_level[level] = found = Frequencies.fit(members.to_numpy(), seed)
            attribution.loc[members.index] = found.attribution
        table = pd.concat({k: tabulated(x) for k, x in by_level.items()}, names=[group.name])
    if len(by_level) > 1:
        p_same = expit(overall.log_evidence - sum(x.log_evidence for x in by_level.values()))
    if (error := max(x.error for x in [overall, *by_level.values()])) > LARGEST_ERROR:
        notes = [
            *notes,
            f"With so many models, the table has a Monte Carlo error of up to {error:.3f}. "
            "Compare fewer at a time.",
        ]
    return ModelSelection(
        table, log_evidence, mc_error, attribution, float(p_same), parts, tuple(notes)
    )
