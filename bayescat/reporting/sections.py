"""The sections of a report on the data, the scores, the parameters and the sampling."""

from collections.abc import Iterator

from bayescat.comparison import differences
from bayescat.data.describe import describe
from bayescat.data.labels import without_folder
from bayescat.reporting import columns, plots, tables
from bayescat.reporting.analysis import Analysis
from bayescat.reporting.blocks import Block, Plots, Table, Text, named


def data(analysis: Analysis) -> Iterator[Block]:
    by_subject = analysis.best.data.summary()
    by_subject["excluded"] = by_subject["trials"] - by_subject["scored"] - by_subject["missed"]
    totals = by_subject[["trials", "scored", "missed", "excluded"]].sum().to_frame("all").T
    totals.insert(0, "subjects", len(by_subject))
    caption = "Excluded trials were answered, and teach, but are left out of the likelihood."
    yield Table("data", caption, totals, columns.SUBJECTS)
    readings: dict[str, list[str]] = {}
    for name, fit in analysis.fits.items():
        file = without_folder(fit.data.source)
        used = [column for r in fit.hierarchy.regressions.values() for column in r.columns]
        reading = describe(fit.data, [*used, *analysis.conditions])
        readings.setdefault(reading.replace(fit.data.source, file), []).append(name)
    for reading, names in readings.items():
        if len(readings) > 1:
            yield Text(f"As read for {named(names)}:")
        yield Text(reading, "listing")
    yield Table("subjects", "Each subject's trials", by_subject, columns.SUBJECTS, is_folded=True)


def ranking(analysis: Analysis) -> Iterator[Block]:
    if (scores := analysis.scores) is None:
        return
    table, best = scores.ranking, scores.ranking.iloc[0]
    caption = (
        f"{best['criterion'].upper()} of {named(scores.parts)} on {best['n_trials']:,} trials. A "
        "higher expected log predictive density (ELPD) is better. The standard error (SE) by trial "
        "treats trials as independent."
    )
    if len(table) > 1:
        caption += (
            " Report the SE by subject (dse_subject). A stacking weight is a share in the best "
            "mixture, not the probability of a model."
        )
    shown = columns.RANKING if len(table) > 1 else columns.ALONE
    yield Table("ranking", caption, table, shown)
    caption = "The likelihood per trial is the geometric mean probability of what happened."
    yield Plots(caption, {"ranking": plots.ranking(table)})
    if scores.held_out is not None:
        caption = f"Cross-validation, {scores.held_out['criterion'].iloc[0]}, with refitting."
        yield Table("held out", caption, scores.held_out, shown)
        yield Plots(caption, {"held out": plots.ranking(scores.held_out)})


def subjects(analysis: Analysis) -> Iterator[Block]:
    if (scores := analysis.scores) is None:
        return
    conditions = analysis.conditions if len(scores.by_model) > 1 else []
    figures = {"best by subject": plots.best_by_subject(scores.by_model)}
    figures |= {f"differences by {x}": plots.differences(scores.by_model, x) for x in conditions}
    caption = f"Scores by {named(['subject', *conditions])}. Further right is better."
    yield Plots(caption + " Bars are twice the SE by subject." * bool(conditions), figures)
    by_subject = tables.by_model(scores.by_subject["elpd"])
    yield Table("ELPD by subject", "Each subject's ELPD", by_subject, is_folded=True)
    for column in conditions:
        table, name = differences(scores.by_model, column), f"differences by {column}"
        yield Table(name, f"The {name}", table, columns.RANKING, is_folded=True)
    if (selection := scores.selection) is not None:
        error = selection.mc_error.max(axis=None)
        caption = (
            "Random-effects selection: the share of the population that uses each model, and the "
            "probability that it is the most common, allowing for the risk that none is. The Monte "
            f"Carlo error of a subject's log evidence is at most {error:.2f}."
        )
        yield Table("selection", caption, selection.table, columns.SELECTION)
        if selection.notes:
            yield Text(" ".join(selection.notes), "warning")
    for by, selection in scores.selections.items():
        if by is not None:
            caption = (
                f"The same within each level of {by}. The probability that the levels have the "
                f"same frequencies is {selection.p_same_frequencies:.3f}."
            )
            yield Table(f"selection by {by}", caption, selection.table, columns.SELECTION)


def parameters(analysis: Analysis) -> Iterator[Block]:
    yield Text(
        "The group's value is that of the median subject. Other factors are averaged with equal "
        "weights. Subjects' means are drawn towards the group, so test effects with the contrasts, "
        f"not with them. Factors of more than {tables.MOST_LEVELS} levels are not split."
    )
    for name, fit in analysis.fits.items():
        yield Text(str(name), "heading")
        caption = f"The group's parameters under {name}."
        if not fit.model.free:
            yield Text(f"{name} has no free parameter.")
            continue
        yield Table(f"parameters: {name}", caption, tables.parameters(fit), columns.PARAMETERS)
        figures = {f"parameters: {name}": plots.parameters(fit)}
        if len(contrasts := tables.contrasts(fit)):
            caption = f"Contrasts under {name}, on the parameters' own scales."
            yield Table(f"contrasts: {name}", caption, contrasts, columns.CONTRASTS)
            figures[f"contrasts: {name}"] = plots.contrasts(fit)
        yield Plots(f"Posterior means under {name}, with 95% intervals.", figures)


def diagnostics(analysis: Analysis) -> Iterator[Block]:
    table = tables.convergence(analysis.fits)
    if analysis.scores is not None:
        table = table.join(analysis.scores.ranking.filter(like="pareto_k"))
    caption = "R-hat and the effective sample size (ESS) are those of the group level."
    if "pareto_k_bad" in table:
        caption += " The Pareto k columns count the trials for which LOO is unreliable."
    yield Table("diagnostics", caption, table, columns.DIAGNOSTICS)
    for name, fit in analysis.fits.items():
        findings = fit.diagnose().table
        if len(findings):
            yield Text(str(name), "heading")
        for row in findings.itertuples():
            kind = "warning" if row.severity == "problem" else "paragraph"
            yield Text(f"{row.finding} {row.advice}", kind)
