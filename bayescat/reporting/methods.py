"""A methods section, from what the fits record of themselves."""

from collections.abc import Callable, Iterator, Mapping
from importlib.metadata import version
from textwrap import dedent

from bayescat.data import Trials
from bayescat.data.labels import counted
from bayescat.fits.result import Fit
from bayescat.fits.sensitivity import SENSITIVE
from bayescat.fits.statistics import FOR_A_FIT, HIGHEST_SUBJECT_R_HAT
from bayescat.hierarchy.layout import CORRELATION_SHAPE
from bayescat.reporting.analysis import Analysis, Scores
from bayescat.reporting.blocks import Block, Table, Text, named
from bayescat.reporting.predicting import MODES

SIGNATURE = "this page with bayescat"  # by which an earlier report is known

_CRITERIA = {
    "loo": "leave-one-out cross-validation over trials with Pareto-smoothed importance sampling "
    "(PSIS-LOO; Vehtari, Gelman & Gabry, 2017)",
    "waic": "the widely applicable information criterion (WAIC; Watanabe, 2010)",
}
_METHODS = {
    "nuts": "the No-U-Turn Sampler (Hoffman & Gelman, 2014)",
    "default": "Markov chains that alternate Hamiltonian steps with persistent momentum (Horowitz, "
    "1991) for each subject and for the population, and jumps between subjects' modes",
}
_JUMPS = (
    ", alternating with exact jumps between each subject's modes (proposals were fitted to an "
    "earlier run)"
)


def methods(analysis: Analysis) -> Iterator[Block]:
    yield Text(paragraph(analysis))
    for name, fit in analysis.fits.items():
        yield Text(str(name), "heading")
        yield Text(_model(fit))
        if equations := dedent(fit.model.equations).strip("\n").rstrip():
            yield Text(equations, "listing")
        caption = f"The parameters of {name}, and their priors on the link scale."
        yield Table(f"priors: {name}", caption, fit.model.table())


def paragraph(analysis: Analysis) -> str:
    fits, data = analysis.fits, analysis.best.data
    timeline = data.timeline
    n_subjects = (data.summary()["scored"] > 0).sum()
    sentences = [
        f"We fitted {named(list(fits))} to {counted(timeline.scored.sum(), 'trial')} from "
        f"{counted(n_subjects, 'subject')}, by hierarchical Bayesian inference.",
        *_left_out(data),
        *_design(data),
        "On its link scale, each free parameter was a linear function of the terms in its formula, "
        "plus any subject effects, which were normally distributed. Equations and priors follow.",
        f"We sampled with {_each(fits, _method)}: {_each(fits, _sampler)}.",
        f"We required of the group level an R-hat of at most {FOR_A_FIT.highest_r_hat} and bulk "
        f"and tail effective sample sizes of at least {FOR_A_FIT.lowest_ess}, with under "
        f"{FOR_A_FIT.most_divergent:.1%} divergent transitions, and of each subject's effects an "
        f"R-hat of at most {HIGHEST_SUBJECT_R_HAT}. {_outcome(fits)}",
        "Estimates are posterior means with central 95% intervals. We checked their sensitivity "
        f"to the group level's priors by power scaling, with a threshold of {SENSITIVE} "
        "(Kallioinen et al., 2024).",
        *([] if analysis.scores is None else _comparison(analysis.scores)),
        *_predictions(analysis),
        f"The fits were made with {_each(fits, _versions)}, and {SIGNATURE} {version('bayescat')}.",
    ]
    return " ".join(sentences)


def _left_out(data: Trials) -> Iterator[str]:
    is_answered = data.timeline.action >= 0
    if n_missed := (~is_answered).sum():
        yield f"Missed trials ({n_missed:,}) were not scored."
    if n_excluded := (is_answered & ~data.timeline.scored).sum():
        counts = data.exclusions.groupby("reason", sort=False)["trials"].sum()
        reasons = "".join(f"; {reason}: {n:,}" for reason, n in counts.items())
        yield f"Excluded trials ({n_excluded:,}{reasons}) drove learning, but were not scored."
    if n_left_out := len(data.subjects) - len(data.included):
        yield f"{counted(n_left_out, 'further subject')} had no scored trial."


def _design(data: Trials) -> Iterator[str]:
    if data.reset is not None:
        yield f"Learning started afresh with each {named(list(data.reset) or ['subject'])}."
    if data.options:
        yield "Each choice was among the options on offer."
    if data.feedback == "corrective":
        yield "Feedback showed the correct action."


def _each(fits: Mapping[str, Fit], describe: Callable[[Fit], str]) -> str:
    """One description if it holds for all the fits, and otherwise each with its models."""
    names_of: dict[str, list[str]] = {}
    for name, fit in fits.items():
        names_of.setdefault(describe(fit), []).append(name)
    if len(names_of) == 1:
        return next(iter(names_of))
    return "; ".join(f"{words} for {named(names)}" for words, names in names_of.items())


def _method(fit: Fit) -> str:
    return _METHODS[fit.settings.method]


def _sampler(fit: Fit) -> str:
    settings = fit.settings
    if not fit.model.free:
        return "no draws were needed, with no free parameter"
    planned, jumps = " (interrupted)" * fit.is_partial, _JUMPS * settings.jumps
    joined = f", joined from {settings.runs} runs, each" * (settings.runs > 1)
    return (
        f"{counted(fit.n_chains, 'chain')} of {counted(len(fit.draws) // fit.n_chains, 'draw')}"
        f"{planned}{joined} after {counted(settings.tune, 'tuning step')}, with a target "
        f"acceptance of {settings.target_accept:g} and seed {settings.seed}{jumps}"
    )


def _versions(fit: Fit) -> str:
    return named([f"{library} {number}" for library, number in fit.versions.items()])


def _outcome(fits: Mapping[str, Fit]) -> str:
    short = [name for name, fit in fits.items() if not fit.converged]
    return f"{named(short)} did not converge." if short else "Every fit met this."


def _comparison(scores: Scores) -> Iterator[str]:
    criterion = _CRITERIA[scores.ranking["criterion"].iloc[0]]
    yield (
        f"We estimated the expected log predictive density (ELPD) of {named(scores.parts)} by "
        f"{criterion}."
    )
    if len(scores.ranking) > 1 and scores.n_subjects > 1:
        yield (
            "The standard error of a difference was clustered by subject: the standard deviation "
            "of the subjects' summed differences, times the square root of their number. We took "
            "a difference of more than twice this to separate two models."
        )
    if scores.held_out is not None:
        yield f"We also refitted for cross-validation, {scores.held_out['criterion'].iloc[0]}."
    if scores.selection is not None:
        yield (
            "For random-effects model selection (Stephan et al., 2009; Rigoux et al., 2014), each "
            "subject's parameters were integrated out by importance sampling, over the population "
            "that the other subjects imply. The models' frequencies had a uniform prior, and we "
            "computed their posterior without a variational approximation."
        )


def _predictions(analysis: Analysis) -> Iterator[str]:
    if predictions := analysis.predictions:
        modes = named(list(dict.fromkeys(MODES[each.mode] for each in predictions.values())))
        n_draws = next(iter(predictions.values())).n_draws
        yield (
            f"Predictive checks simulated the study {counted(n_draws, 'time')} from the posterior, "
            f"{modes} (seed {analysis.seed})."
        )


def _model(fit: Fit) -> str:
    model, hierarchy = fit.model, fit.hierarchy
    options = [f"{option} = {getattr(model, option)}" for option in model.options]
    sentences = [f"The model {model.name}{f', with {named(options)}' if options else ''}."]
    regressions = hierarchy.regressions.values()
    if terms := list(dict.fromkeys(term for r in regressions for term in r.effect_terms)):
        how = f"correlated, with an LKJ({CORRELATION_SHAPE:g}) prior"
        how = how if hierarchy.is_correlated else "independent"
        sentences.append(f"Subjects had their own effects on {named(terms)}; these were {how}.")
    if any(r.factors for r in regressions):
        sentences.append("Factors were coded by orthogonal contrasts, with levels 1 apart.")
    if any(r.has_effects_by_level for r in regressions):
        sentences.append("Subjects' effects in each level had a spread of their own.")
    if any(len(r.predictors) > len(r.factors) for r in regressions):
        sentences.append("Covariates were standardised.")
    if not model.equations:
        sentences.append("Its class states no equations of its own.")
    return " ".join(sentences)
