"""`recover`: how well a design tells a model's parameters."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayescat.data import Trials
from bayescat.errors import InputError, check_whole
from bayescat.fits.contrasts import contrasts
from bayescat.fits.posterior import subject_table
from bayescat.fits.result import Fit
from bayescat.fits.statistics import interval
from bayescat.hierarchy import Draws, Hierarchy
from bayescat.modelling import Model
from bayescat.modelling.formulas import parse
from bayescat.modelling.model import check_model
from bayescat.recovery.folder import Record
from bayescat.recovery.populations import Experiment, Source
from bayescat.recovery.recovered import EFFECT_LABELS, Recovery
from bayescat.recovery.runner import Runner
from bayescat.recovery.study import N_STUDIES, Study, study_settings
from bayescat.simulation.designs import with_stop
from bayescat.simulation.payoffs import RewardRule
from bayescat.tasks import Task
from bayescat.tasks.reactions import Stop

_DIGITS = 12  # of a true value, so that the rounding in "no effect" does not pass for an effect


def recover(
    model: Model,
    task: Task | Trials,
    parameters: Any = None,
    *,
    n_subjects: int | Sequence[int] | None = None,
    n_studies: int = N_STUDIES,
    seed: int | None = None,
    reward_rule: RewardRule = None,
    stop: Stop = None,
    draws: int | None = None,
    tune: int | None = None,
    chains: int = 4,
    target_accept: float | None = None,
    cores: int | None = None,
    client: Any = None,
    out: str | Path | None = None,
    progress: bool = True,
) -> Recovery:
    """Simulate an experiment many times, fit each, and compare the estimates with the truth.

    Parameters
    ----------
    task, reward_rule, stop
        As in `simulate`: a task, or trials whose design is replayed.
    parameters
        As in `simulate`. By default, and for any free parameter that a dict leaves out, subjects
        vary around the centre of the parameter's prior, with a link-scale sd of 0.7, or 0.4 on a
        log link. State an effect as ``Population({"control": 0.1, "patient": 0.2}, 0.7,
        by="group")``, and give the model the formula that should find it.
    n_subjects
        The subjects in each experiment, over all groups. A list of sample sizes runs a study at
        each: the tables then gain the level ``n_subjects``, and `Recovery.plot` draws power
        against sample size.
    n_studies
        How many experiments at each size, each with new subjects and a new order of trials.
    seed
        The same seed gives the same results, on any number of cores or workers.
    draws, tune, chains, target_accept
        As in `fit`, but to a looser standard of convergence. A fit that falls short is counted.
    cores
        The most to use on this machine; by default, all.
    client
        A ``dask.distributed.Client``, whose workers run the fits instead.
    out
        A folder that keeps each finished fit's results. The same call resumes from it, and one
        with a larger `n_studies` extends it. A folder that holds another study is refused.
    """
    check_model(model)
    task = with_stop(task, stop)
    runner = Runner(n_studies, cores, client, out, progress)
    settings = study_settings(draws, tune, chains, seed, target_accept, out)
    sizes = _sample_sizes(n_subjects) if pd.api.types.is_list_like(n_subjects) else None
    each_size: list[Any] = sizes or [n_subjects]
    sources = [Source(model, task, parameters, size, reward_rule) for size in each_size]
    study = Study(sources, [model], settings, _estimates, draws is not None)
    records = runner.run(study, {"kind": "parameter recovery", "sample sizes": sizes})
    result = Recovery(study.plan, records, sizes)
    result.warn()
    return result


def _sample_sizes(given: Any) -> list[int]:
    for size in (given := list(given)):
        check_whole("A sample size in n_subjects", size)
    if not 0 < len(given) == len(set(given)):
        raise InputError(f"n_subjects is {given!r}. List each sample size once, as in [20, 40].")
    return sorted(map(int, given))


def _estimates(fit: Fit, experiment: Experiment, _: np.random.Generator) -> Record:
    hierarchy, draws = fit.hierarchy, fit.draws
    truth = experiment.truth(hierarchy)
    subjects: list[pd.DataFrame] = []
    group: list[pd.DataFrame] = []
    for name, regression in hierarchy.regressions.items():
        group += _values(hierarchy, truth, draws, name, pd.DataFrame(index=[0]))
        if regression.effects:
            people = subject_table(hierarchy, name)
            subjects += _values(hierarchy, truth, draws, name, people)
    tables = {"subjects": subjects, "group": group, "effects": [*_effects(hierarchy, truth, draws)]}
    return {name: pd.concat(parts).to_dict("list") for name, parts in tables.items() if parts}


def _values(
    hierarchy: Hierarchy, truth: Draws, draws: Draws, name: str, table: pd.DataFrame
) -> Iterator[pd.DataFrame]:
    regression = hierarchy.regressions[name]
    true_link, link = (hierarchy.link_values(x, name, table) for x in (truth, draws))
    true, natural = map(regression.link.to_natural, (true_link[0], link))
    for k, component in enumerate(regression.components):
        labels = table.filter(["subject"]).assign(parameter=component)
        # A difference between groups would flatter the recovery of individuals, so it is taken out.
        design = regression.group_matrix(table)[:, k]
        pair = np.column_stack([true_link[0, :, k], link[:, :, k].mean(axis=0)])
        own = (pair - design @ np.linalg.lstsq(design, pair)[0]).round(_DIGITS - 3)
        rows = _beside(labels, true[:, k], natural[:, :, k])
        yield rows.assign(own_truth=own[:, 0], own_mean=own[:, 1])


def _effects(hierarchy: Hierarchy, truth: Draws, draws: Draws) -> Iterator[pd.DataFrame]:
    """The contrasts of each predictor, and of each interaction of two."""
    for name, regression in hierarchy.regressions.items():
        terms = parse(regression.setting.formula).terms
        crossed = [t for t in terms if len(t) == 2 and all((column,) in terms for column in t)]
        for by in [*((column,) for column in regression.predictors), *crossed]:
            for scale in ("natural", "link"):
                true, found = (
                    contrasts(hierarchy, x, name, by, None, scale) for x in (truth, draws)
                )
                parameter = found.labels.get("share", name)
                labels = found.labels.assign(parameter=parameter, by=":".join(by), scale=scale)
                yield _beside(labels[[*EFFECT_LABELS, "scale"]], true.values[0], found.values)


def _beside(labels: pd.DataFrame, truth: np.ndarray, draws: np.ndarray) -> pd.DataFrame:
    return labels.assign(truth=truth.round(_DIGITS), **interval(draws))
