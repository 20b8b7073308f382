"""What a comparison shows, in plain words, with the reasons to doubt it first."""

from collections.abc import Iterator, Mapping

import pandas as pd

from bayescat.comparison import ModelSelection
from bayescat.comparison.coverage import scored_parts
from bayescat.data.labels import counted
from bayescat.fits.result import Fit
from bayescat.fits.sensitivity import driven_by_priors
from bayescat.reporting.analysis import Analysis, Scores
from bayescat.reporting.blocks import Text, named
from bayescat.reporting.tables import by_model

_FEW_SUBJECTS, _MANY_TRIALS, _SURE = 15, 0.01, 0.95
_SMALL_LEAD = " A lead under 4 is small, though, and its standard error is not reliable."
_GAZE_COMES_FIRST = " It predicts each choice from the real fixations before it."


def verdict(analysis: Analysis) -> list[Text]:
    doubts = [*_sampling(analysis.fits)]
    if (scores := analysis.scores) is None:
        doubts.append(
            f"The class {analysis.best.model.name} is not defined, or has changed since the fit, "
            "so this page has no scores and no predictions. Import it and load the fit again."
        )
        return [Text(doubt, "warning") for doubt in doubts]
    if scores.held_out is not None and not (settled := scores.held_out["converged"]).all():
        doubts.append(f"A refit of {named(settled.index[~settled])} has not converged.")
    findings = [" ".join(_findings(scores)), " ".join(_people(scores)), *_scope(analysis, scores)]
    findings.insert(2, _priors(analysis.fits))
    if scores.held_out is not None and len(table := scores.held_out) > 1:
        findings.insert(1, f"In cross-validation ({table['criterion'].iloc[0]}): {ranked(table)}")
    warnings = [Text(doubt, "warning") for doubt in doubts]
    return [*warnings, *(Text(finding) for finding in findings if finding), *_reliability(scores)]


def ranked(table: pd.DataFrame) -> str:
    """Whether the first model of a table from `compare` stands apart from the others."""
    best, others = table.index[0], table.iloc[1:]
    is_clustered = others["dse_subject"].notna().all()
    gap, error = others["elpd_diff"].abs(), others["dse_subject" if is_clustered else "dse"]
    which = "standard error by " + ("subject" if is_clustered else "trial")
    is_close = ~(gap > 2 * error)

    def behind(names: pd.Index) -> str:
        return named([f"{name} by {gap[name]:,.1f} (SE {error[name]:,.1f})" for name in names])

    close, clear = others.index[is_close], others.index[~is_close]
    if not len(close):
        return (
            f"{best} predicts best. In expected log predictive density (ELPD) it leads "
            f"{behind(clear)}: more than twice the {which}."
        ) + _SMALL_LEAD * bool(gap.min() < 4)
    return (
        f"{best} cannot be told apart from {named(close)}. In expected log predictive density "
        f"(ELPD) it leads {behind(close)}: within twice the {which}."
    ) + (f" It clearly leads {behind(clear)}." if len(clear) else "")


def _sampling(fits: Mapping[str, Fit]) -> Iterator[str]:
    if partial := [name for name, fit in fits.items() if fit.is_partial]:
        yield f"The sampling of {named(partial)} was interrupted, which left a partial fit."
    if unsettled := [name for name, fit in fits.items() if not fit.converged]:
        yield (
            f"{named(unsettled)} {'has' if len(unsettled) == 1 else 'have'} not converged, so the "
            "results below cannot be trusted yet. The diagnostics say what to do."
        )


def _priors(fits: Mapping[str, Fit]) -> str:
    """For the best model, whose estimates are the ones to be read."""
    name, fit = next(iter(fits.items()))
    if not len(driven := driven_by_priors(fit)):
        return ""
    return f"Under {name}, these estimates are sensitive to the priors: {'; '.join(driven.index)}."


def _reliability(scores: Scores) -> Iterator[Text]:
    if not (doubtful := [name for name, score in scores.by_model.items() if score.warning]):
        return
    table = scores.ranking.loc[doubtful]
    if "pareto_k_bad" not in table:
        yield Text(f"WAIC is unreliable for some trials under {named(doubtful)}.", "warning")
        return
    counts, n_trials = table["pareto_k_bad"] + table["pareto_k_very_bad"], table["n_trials"].max()
    where = named([f"{n:,} under {name}" for name, n in counts.items()])
    yield Text(
        f"Of the {counted(n_trials, 'trial')}, LOO is unreliable (a high Pareto k) for {where}.",
        "warning" if counts.max() > _MANY_TRIALS * n_trials else "paragraph",
    )


def _findings(scores: Scores) -> Iterator[str]:
    table = scores.ranking
    name, best = table.index[0], table.iloc[0]
    yield ranked(table) if len(table) > 1 else f"{name} is the only model, so nothing is ranked."
    kind = "density" if {"rt", "response"} & set(scores.parts) else "probability"
    likelihood = f"{name} gives a typical trial's {named(scores.parts)} a {kind} of "
    likelihood += f"{best['likelihood_per_trial']:#.3g}"
    if pd.isna(chance := best["chance"]):
        yield f"{likelihood}."
    elif best["likelihood_per_trial"] > chance:
        yield f"{likelihood}, where guessing gives {chance:#.3g}."
    else:
        yield f"{likelihood}, which is no better than guessing ({chance:#.3g})."


def _people(scores: Scores) -> Iterator[str]:
    if len(scores.ranking) == 1:
        return
    if scores.n_subjects == 1:
        yield (
            "There is one subject, so this says nothing of other people, and the standard error "
            "treats trials as independent, which usually makes it too small."
        )
        return
    wins = by_model(scores.by_subject["best"]).sum()
    counts = named(
        [f"{name} for {'all' if n == scores.n_subjects else n}" for name, n in wins.items() if n]
    )
    yield f"Among the {scores.n_subjects:,} subjects, the best-fitting model is {counts}."
    if scores.selection is not None:
        yield _most_common(scores.selection)
    if scores.n_subjects < _FEW_SUBJECTS:
        yield "With so few subjects the standard error is itself uncertain, so allow it more room."


def _most_common(selection: ModelSelection) -> str:
    chances = selection.table["protected_exceedance"]
    name, chance = chances.idxmax(), chances.max()
    size = "above 0.99" if chance > 0.99 else f"{chance:.2f}"
    found = f"finds {name}" if chance >= _SURE else "leaves open which is"
    doubt = ", with the cautions given below" if selection.notes else ""
    return (
        f"Random-effects selection {found} the most common (protected exceedance probability of "
        f"{name}: {size}){doubt}."
    )


def _scope(analysis: Analysis, scores: Scores) -> Iterator[str]:
    for name, fit in analysis.fits.items():
        compared = fit.scorer.choose_parts(scores.parts)
        if others := [part for part in scored_parts(fit.scorer) if part not in compared]:
            yield (
                f"Only {named(scores.parts)} is scored here, though {name} also predicts "
                f"{named(others)}." + _GAZE_COMES_FIRST * ("gaze" in others)
            )
    if len({fit.model.name for fit in analysis.fits.values()}) < len(analysis.fits):
        yield "Where one model appears with several formulas, judge an effect by its contrast."
    if "stimulus" not in analysis.best.data.frame:
        yield "The trials name no stimuli, so they were modelled as a bandit task."
    if "simulated" in (frame := analysis.best.data.frame) and frame["simulated"].eq(True).any():
        yield "These data are simulated."
