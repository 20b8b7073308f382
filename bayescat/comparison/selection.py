"""Random-effects model selection: different subjects may use different models."""

from dataclasses import dataclass
from html import escape

import numpy as np
import pandas as pd
from scipy.special import expit

from bayescat.comparison.coverage import PartChoice, Parts, scored_parts
from bayescat.comparison.evidence import N_SAMPLES, Evidence, check_n_samples, given_population
from bayescat.comparison.groups import subject_table
from bayescat.comparison.lineup import Models, line_up
from bayescat.comparison.random_effects import Frequencies
from bayescat.comparison.scores import CrossValidation, Score
from bayescat.comparison.work import once_per_fit
from bayescat.data.labels import listed, quoted
from bayescat.display import shown_whole
from bayescat.errors import InputError
from bayescat.fits.result import Fit

SURE = 0.95
_FEWEST_EFFECTIVE_DRAWS = 10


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
        Each subject's log evidence, and its Monte Carlo standard error.
    attribution
        The probability that each subject used each model.
    p_same_frequencies
        With groups, the probability that the models are as common in each; otherwise NaN.
    parts
        The parts of the trials that were compared.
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
        remarks = [
            f"Evidence from {' + '.join(self.parts)}; the Monte Carlo error of a subject's log "
            f"evidence is at most {self.mc_error.max(axis=None):.2f}."
        ]
        if not np.isnan(self.p_same_frequencies):
            remarks.append(
                f"P(the groups have the same frequencies) = {self.p_same_frequencies:.3f}."
            )
        return [*remarks, *self.notes]


def select_models(
    fits: Models,
    by: str | None = None,
    *,
    part: PartChoice = None,
    n_samples: int = N_SAMPLES,
    seed: int = 0,
) -> ModelSelection:
    """Estimate how common each model is among subjects, and which is the most common.

    A subject's evidence is the probability of their data with their parameters integrated over
    the population that the other subjects imply.

    Parameters
    ----------
    fits
        By name: fits, or results of ``cross_validate(..., by="subject")``.
    by
        A column that groups subjects, for a selection within each group.
    part
        ``"gaze"`` or ``"choice"``; by default, the parts that every model scores.
    n_samples, seed
        For the importance sampling of each subject's parameters.

    References
    ----------
    Stephan, Penny, Daunizeau, Moran & Friston (2009). Bayesian model selection for group studies.

    Rigoux, Stephan, Friston & Daunizeau (2014). Bayesian model selection for group studies,
    revisited.
    """
    check_n_samples(n_samples)
    models, coverages = line_up(fits, part)
    coverage = coverages[0]
    people = subject_table(coverages, [] if by is None else [by]).set_index("subject", drop=False)
    _require_whole_subjects(models)
    log_evidence, mc_error = (pd.DataFrame(index=coverage.subjects) for _ in range(2))
    notes = []
    for name, model in models.items():
        if isinstance(model, Fit):
            evidence = _left_out_evidence(model, coverage.parts, n_samples, seed)
            found = pd.DataFrame(vars(evidence), model.data.subjects).loc[coverage.subjects]
            log_evidence[name], mc_error[name] = found["log_evidence"], found["mc_error"]
            if len(few := found.index[found["effective_draws"] < _FEWEST_EFFECTIVE_DRAWS]):
                notes.append(
                    f"{quoted(name)}: the evidence of subject {listed(few)} rests on few draws, so "
                    "it may be further off than its error says. Call bc.select_models with a "
                    "larger n_samples, or with results of cross_validate(..., by='subject')."
                )
        else:
            log_evidence[name], mc_error[name] = model.elpd_i, model["mc_error_i"]
        if not model.converged or model.is_partial:
            notes.append(f"{quoted(name)}: the sampling did not converge, or was cut short.")

    table, attribution, p_same = _select(log_evidence, None if by is None else people[by])
    if by is None and (tie := hidden_tie(log_evidence, table)):
        first, second, chance = tie
        notes.append(
            f"That {quoted(first)} is more common than {quoted(second)} is not established. "
            "A third model that fits poorly inflates the table's protected exceedance, so "
            f"report that between those two alone: {chance:.2f}."
        )
    return ModelSelection(
        table, log_evidence, mc_error, attribution, p_same, coverage.parts, tuple(notes)
    )


def hidden_tie(log_evidence: pd.DataFrame, table: pd.DataFrame) -> tuple[str, str, float] | None:
    """A sure winner, the runner-up, and the winner's chance between the two, if that is not sure.

    One poor model takes the omnibus risk to 0, which then protects no comparison among the rest.
    """
    if len(table) < 3 or table["protected_exceedance"].iloc[0] < SURE:
        return None
    first, second = table.index[:2]
    pair = Frequencies.fit(log_evidence[[first, second]].to_numpy()).table()
    chance = float(np.ravel(pair["protected_exceedance"])[0])
    return (first, second, chance) if chance < SURE else None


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
def _left_out_evidence(fit: Fit, parts: Parts, n_samples: int, seed: int) -> Evidence:
    def integrated(parts: Parts) -> np.ndarray:
        return given_population(
            fit.hierarchy,
            fit.scorer,
            parts,
            population=fit.draws,
            guide=fit.draws,
            n_samples=n_samples,
            seed=seed,
        )

    # Dividing by all that a subject's data said of the population leaves what the others' said.
    everything = scored_parts(fit.scorer)
    whole = integrated(everything)
    is_whole = set(parts) == set(everything)
    return Evidence.average(whole if is_whole else integrated(parts), log_weights=-whole)


def _select(
    log_evidence: pd.DataFrame, group: pd.Series | None
) -> tuple[pd.DataFrame, pd.DataFrame, float]:
    """The table, the attributions, and the probability that groups have the same frequencies."""
    models = log_evidence.columns.rename("model")

    def table(found: Frequencies) -> pd.DataFrame:
        columns = found.table() | {"n_subjects": len(found.attribution)}
        return pd.DataFrame(columns, models).sort_values(
            "frequency", ascending=False, kind="stable"
        )

    overall = Frequencies.fit(log_evidence.to_numpy())
    attribution = pd.DataFrame(overall.attribution, log_evidence.index, log_evidence.columns)
    if group is None:
        return table(overall), attribution, np.nan
    tables, free_energy = {}, 0.0
    for level, members in log_evidence.groupby(group, dropna=False, observed=True):
        found = Frequencies.fit(members.to_numpy())
        tables[level], attribution.loc[members.index] = table(found), found.attribution
        free_energy += found.free_energy
    p_same = expit(overall.free_energy - free_energy) if len(tables) > 1 else np.nan
    return pd.concat(tables, names=[group.name]), attribution, float(p_same)
