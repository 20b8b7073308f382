"""What is wrong with a fit, in plain words, and what to do about it."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy import stats

from bayescat.data.labels import counted, listed
from bayescat.fits.posterior import subject_table
from bayescat.fits.sensitivity import SENSITIVE, driven_by_priors
from bayescat.fits.statistics import FOR_A_FIT, group_level

if TYPE_CHECKING:
    from bayescat.fits.result import Fit

type Finding = tuple[str, str, str]  # the check, what it found, and what to do

_UNINFORMED, _NEAR_BOUND, _TRADE_OFF, _APART = 0.75, 0.01, 0.7, 2.0


@dataclass(frozen=True, repr=False)
class Diagnosis:
    """Print it to read it.

    Attributes
    ----------
    table
        A row for each finding: ``check``, ``severity``, ``finding`` and ``advice``. A "problem"
        means that the draws cannot be trusted; a "note" bears on how to read them.
    """

    table: pd.DataFrame
    converged: bool

    def __repr__(self) -> str:
        verdict = "The sampler converged." if self.converged else "The fit has NOT converged."
        lines = [f"- {row.finding} {row.advice}" for row in self.table.itertuples()]
        return "\n".join([verdict, *lines])


def diagnose(fit: Fit, *, notes: bool = True) -> Diagnosis:
    rows = [(check, "problem", *rest) for check, *rest in _sampling(fit)]
    if notes:
        checks = _prior_driven, _uninformed, _at_bounds, _trade_offs, _at_chance
        found = [finding for check in checks for finding in check(fit)]
        rows += [(check, "note", *rest) for check, *rest in found]
    table = pd.DataFrame(rows, columns=["check", "severity", "finding", "advice"])
    return Diagnosis(table, fit.converged)


def _sampling(fit: Fit) -> Iterator[Finding]:
    convergence, length = fit.convergence, len(fit.draws) // fit.n_chains
    highest_r_hat, lowest_ess = FOR_A_FIT.highest_r_hat, FOR_A_FIT.lowest_ess
    if fit.is_partial:
        found = f"Sampling was interrupted, so this fit is partial: {length:,} draws a chain."
        yield "partial", found, "Fit it again before reporting it."
    if convergence.divergent >= FOR_A_FIT.most_divergent:
        smaller = (3 + fit.settings.target_accept) / 4
        retry = f"Fit again with target_accept={smaller:.3g}. " * (smaller < 0.999)
        whose = f" of subject {who!r}" if (who := convergence.diverging_subject) else ""
        yield (
            "divergences",
            f"{convergence.divergent:.1%} of transitions{whose} were divergent, so the sampler may "
            "have missed part of the posterior.",
            f"{retry}If they stay, narrow a prior or fix a parameter that the data do not inform.",
        )
    chains = group_level(fit.hierarchy, fit.draws).groupby(np.arange(len(fit.draws)) // length)
    means = chains.mean()
    is_apart = means.max() - means.min() > _APART * chains.std().mean()
    if length >= 100 and is_apart.any():
        yield (
            "modes",
            f"The chains settled in different modes for {listed(means.columns[is_apart])}.",
            "More draws will not help: two accounts fit these data. Look at az.plot_trace("
            "fit.idata), and rule one out with a prior, bounds or a fixed value.",
        )
    longer = (
        "Fit again without setting `draws`, which lets `fit` sample as long as it needs."
        if fit.options["draws"]
        else "Simplify the model: fix a parameter that the data do not inform, or narrow a prior."
    )
    if convergence.torn:
        found = f"The chains disagree about the values of subject {listed(convergence.torn)}"
        yield "subjects", f"{found}, who may have two modes.", longer
    if len(high := convergence.r_hat[convergence.r_hat > highest_r_hat]):
        found = f"R-hat is above {highest_r_hat} (up to {high.max():.3f}) for {listed(high.index)}"
        yield "r_hat", f"{found}: the chains disagree.", longer
    if len(low := convergence.ess[convergence.ess < lowest_ess]):
        found = f"The effective sample size (ESS) is under {lowest_ess} (down to {low.min():.0f})"
        yield "ess", f"{found} for {listed(low.index)}: the intervals are imprecise.", longer


def _prior_driven(fit: Fit) -> Iterator[Finding]:
    if len(driven := driven_by_priors(fit)):
        names = "; ".join(f"{name} ({size:.2f})" for name, size in driven.items())
        yield (
            "prior",
            f"The priors drive {counted(len(driven), 'estimate')}, with a power-scaling "
            f"sensitivity above {SENSITIVE}: {names}.",
            "Before drawing a conclusion from one, fit again with other plausible priors in "
            "bc.free, and report both.",
        )


def _uninformed(fit: Fit) -> Iterator[Finding]:
    widths = np.subtract(*np.quantile(fit.draws.coefficient, [0.9, 0.1], axis=0))
    hierarchy = fit.hierarchy
    for name, prior, width in zip(
        hierarchy.coefficients, hierarchy.coefficient_priors, widths, strict=True
    ):
        if (ratio := width / np.subtract(*prior.distribution.ppf([0.9, 0.1]))) > _UNINFORMED:
            yield (
                "uninformed",
                f"The data hardly inform {name}: it keeps {ratio:.0%} of its prior's width.",
                "Do not interpret it. Fix it, or check the design with bc.recover.",
            )


def _at_bounds(fit: Fit) -> Iterator[Finding]:
    for name, regression in fit.hierarchy.regressions.items():
        if (link := regression.link).kind not in ("logit", "log"):
            continue
        prior = regression.priors[0].distribution
        medians = np.median(_by_subject(fit, name), axis=0)
        # Near a bound on the parameter's own scale, and beyond what the prior thought typical.
        edge = stats.logistic.ppf(_NEAR_BOUND)
        ends = [(-np.inf, medians < min(edge, prior.ppf(0.05)))]
        ends += [(np.inf, medians > max(-edge, prior.ppf(0.95)))] * (link.kind == "logit")
        for end, is_there in ends:
            if is_there.mean() >= 0.5:
                yield (
                    "bound",
                    f"{name} piles up at its bound of {link.to_natural(end):g}, for "
                    f"{is_there.sum()} of {counted(len(medians), 'subject')}.",
                    "Its spread and effects then reflect the prior. Widen the bounds if it can "
                    "lie beyond, or else fix it there and compare.",
                )


def _trade_offs(fit: Fit) -> Iterator[Finding]:
    scores = {}
    for name, regression in fit.hierarchy.regressions.items():
        if len(regression.components) == 1 and regression.coefficients:
            values = _by_subject(fit, name)
            with np.errstate(invalid="ignore", divide="ignore"):
                scores[name] = (values - values.mean(axis=0)) / values.std(axis=0)
    for first, second in combinations(scores, 2):
        if (
            abs(correlation := np.median((scores[first] * scores[second]).mean(axis=0)))
            > _TRADE_OFF
        ):
            yield (
                "trade-off",
                f"{first} and {second} trade off: their draws correlate at {correlation:.2f} "
                "within a typical subject.",
                "An effect on one can pass for an effect on the other. Give both the same "
                "formula, or fix one.",
            )


def _at_chance(fit: Fit) -> Iterator[Finding]:
    timeline, chance = fit.data.timeline, 1 / fit.data.offered.sum(axis=1)

    def by_subject(values: np.ndarray) -> np.ndarray:
        return np.bincount(timeline.subject, values * timeline.scored, len(fit.data.subjects))

    if (is_known := timeline.correct_action >= 0).any():
        n_trials = by_subject(is_known)
        n_correct = by_subject(is_known & (timeline.action == timeline.correct_action))
        mean_chance = by_subject(is_known * chance) / np.maximum(n_trials, 1)
        is_guessing = stats.binom.sf(n_correct - 1, n_trials, mean_chance) > 0.05
        how = "Accuracy is not above chance"
    elif fit.model.is_runnable and "choice" in fit.scorer.parts:
        scores = [fit.scorer.log_likelihood(values, ["choice"]) for values in fit.thinned(20)]
        n_trials = by_subject(np.ones(len(timeline)))
        is_guessing = by_subject(np.nan_to_num(np.mean(scores, axis=0) - np.log(chance))) < 1
        how = "The model predicts choices no better than chance"
    else:
        return
    if len(who := np.array(fit.data.subjects)[is_guessing & (n_trials > 0)]):
        yield (
            "chance",
            f"{how} for {counted(len(who), 'subject')}: {listed(who)}.",
            "Their values come mostly from the group. Check whether conclusions hold without "
            "them: data.exclude(subjects=[...]).",
        )


def _by_subject(fit: Fit, name: str) -> np.ndarray:
    return fit.hierarchy.link_values(fit.draws, name, subject_table(fit.hierarchy, name))[:, :, 0]
