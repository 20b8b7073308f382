"""`calibrate`: whether simulator, likelihood, priors and sampler agree (Talts et al., 2018)."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayescat.data import Trials
from bayescat.data.labels import counted, listed
from bayescat.display import shown_whole
from bayescat.errors import InputError
from bayescat.fits.posterior import effect_pairs
from bayescat.fits.result import Fit
from bayescat.fits.settings import Settings
from bayescat.fits.statistics import group_level
from bayescat.hierarchy import Draws, Hierarchy
from bayescat.modelling import Model
from bayescat.modelling.model import check_model
from bayescat.plotting import Figure
from bayescat.recovery.figures import ranks_figure
from bayescat.recovery.folder import Record
from bayescat.recovery.populations import Experiment, Source
from bayescat.recovery.result import StudyResult
from bayescat.recovery.runner import Runner
from bayescat.recovery.study import Job, Plan, Study, study_settings
from bayescat.recovery.uniformity import Uniformity
from bayescat.simulation.designs import with_stop
from bayescat.simulation.payoffs import RewardRule
from bayescat.tasks import Task
from bayescat.tasks.reactions import Stop

FALSE_ALARMS = 0.05  # of the verdict, over all points of all quantities

_THINNING, _MOST_KEPT = 10, 99


def calibrate(
    model: Model,
    task: Task | Trials,
    *,
    n_subjects: int | None = None,
    n_studies: int = 300,
    simulator: Model | None = None,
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
) -> Calibration:
    """Draw the truth from the priors, simulate, fit, and rank the truth among the draws.

    If all is right the ranks are uniform, on a design of any size, so use a small one. Arguments
    that are not listed are as in `recover`.

    Parameters
    ----------
    n_studies
        The number of replicates. With 300, a bias of a third of a posterior sd is caught at least
        nine times in ten, among up to 100 quantities.
    simulator
        A model with the same free parameters that makes the data instead, to see whether
        calibration would notice that mistake.
    draws, chains
        The truth is ranked among evenly spaced draws: 50 for each chain, or a tenth of those asked
        for, and 99 at most.
    """
    simulator = model if simulator is None else simulator
    check_model(model)
    check_model(simulator)
    if _unknowns_of(simulator) != _unknowns_of(model):
        raise InputError(
            "simulator must have the model's free parameters, in its order and with its formulas: "
            f"{listed(model.free)}."
        )
    task = with_stop(task, stop)
    runner = Runner(n_studies, cores, client, out, progress)
    settings = study_settings(draws, tune, chains, seed, target_accept, out, fewest_draws=250)
    source = Source(simulator, task, "prior", n_subjects, reward_rule)
    study = Study(
        [source], [model], settings, partial(_ranks, _n_kept(settings)), draws is not None
    )
    records = runner.run(study, {"kind": "calibration"})
    result = Calibration(study.plan, records)
    result.warn()
    return result


class Calibration(StudyResult):
    """The ranks of the truth, and whether they are uniform.

    Attributes
    ----------
    ranks
        A row for each finished fit. The columns are the group's unknowns, the first subject's
        effects, and ``log_likelihood``, which shows a sampler that ignores the data.
    highest_rank
        The number of draws that the truth was ranked among.
    fits, settings
        How each fit went, and how they were sampled.
    """

    def __init__(self, plan: Plan, records: Mapping[Job, Record]) -> None:
        super().__init__(plan, records)
        self.model = plan.models[0]
        rows = {job.replicate + 1: x["ranks"] for job, x in records.items() if "ranks" in x}
        table = pd.DataFrame.from_dict(rows, orient="index")
        self.ranks = table.rename_axis(index="study", columns="quantity")
        self.highest_rank = _n_kept(plan.settings)
        self._test = Uniformity(len(self.ranks), self.highest_rank)
        self._false_alarms = FALSE_ALARMS / len(self.ranks.columns)

    @property
    def passed(self) -> bool:
        """Whether no fit failed, and every ECDF stays in its band.

        A model that is right fails at most one time in twenty.
        """
        return bool(self.summary()["passed"].all()) and not self.n_failed

    @shown_whole
    def summary(self) -> pd.DataFrame:
        """By quantity: ``mean_rank`` from 0 to 1, its own ``p_value``, and whether it ``passed``.

        The bands share 5% of false alarms equally among the quantities.
        """
        p_value = self.ranks.apply(lambda ranks: self._test.p_value(ranks.to_numpy()))
        table = pd.DataFrame({"mean_rank": self.ranks.mean() / self.highest_rank})
        return self._with_counts(table.assign(p_value=p_value, passed=p_value > self._false_alarms))

    def plot(self) -> Figure:
        """Each quantity's rank ECDF less the uniform one, in its simultaneous band."""
        test, passed = self._test, self.summary()["passed"]

        def excess(counts: np.ndarray) -> np.ndarray:
            return counts / test.n_ranks - test.expected

        curves = {name: excess(test.counts(x.to_numpy())) for name, x in self.ranks.items()}
        lower, upper = map(excess, test.band(self._false_alarms))
        table = pd.DataFrame(curves, test.expected)
        return ranks_figure(table, lower, upper, passed, self._account())

    def _heading(self) -> str:
        outside = self.ranks.columns[~self.summary()["passed"]]
        verdict = "passed" if self.passed else "is incomplete, because fits failed"
        verdict = f"FAILED for {listed(outside)}" if len(outside) else verdict
        size = counted(len(self.fits), "replicate")
        return f"Calibration of {self.model.name} {verdict}: {size}, seed {self.settings.seed}."

    def _tables(self) -> dict[str, pd.DataFrame]:
        table = self.summary()[["mean_rank", "p_value", "passed"]]
        return {f"Ranks of the truth (passing takes p > {self._false_alarms:.2g})": table}


def _unknowns_of(model: Model) -> tuple:
    return model.correlated, [(k, x.formula, x.sd, x.pooled) for k, x in model.free.items()]


def _n_kept(settings: Settings) -> int:
    return min(max(settings.draws * settings.chains // _THINNING, 1), _MOST_KEPT)


def _ranks(n_kept: int, fit: Fit, experiment: Experiment, rng: np.random.Generator) -> Record:
    def quantities(draws: Draws) -> pd.DataFrame:
        scores = [
            fit.scorer.program.run(fit.hierarchy.values(draws, draw))[0].sum()
            for draw in range(len(draws))
        ]
        return _unknowns(fit.hierarchy, draws).assign(log_likelihood=scores)

    kept = quantities(fit.draws[fit.draws.spaced(n_kept)])
    truth = quantities(experiment.truth(fit.hierarchy)).iloc[0]
    # Ties, as in a likelihood that no parameter moves, are broken at random.
    ranks = (kept < truth).sum() + rng.integers((kept == truth).sum() + 1)
    return {"ranks": ranks.to_dict()}


def _unknowns(hierarchy: Hierarchy, draws: Draws) -> pd.DataFrame:
    table = group_level(hierarchy, draws)
    if draws.correlation is not None:
        names = [f"correlation of {a} with {b}" for a, b in effect_pairs(hierarchy)]
        table[names] = draws.correlation[:, *np.triu_indices(len(hierarchy.effects), 1)]
    own = [f"first subject's {effect}" for effect in hierarchy.effects]
    return table.join(pd.DataFrame(draws.subject_effect[:, 0], columns=own))
