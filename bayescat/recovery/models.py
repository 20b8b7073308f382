"""`recover_models`: how well a design tells models apart."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayescat.comparison.coverage import PartChoice, Parts, shared_parts
from bayescat.comparison.criteria import criterion_named
from bayescat.data import Trials
from bayescat.data.labels import counted, listed
from bayescat.display import shown_whole
from bayescat.errors import InputError, unknown_name
from bayescat.fits.result import Fit
from bayescat.hierarchy import Hierarchy
from bayescat.modelling import Model
from bayescat.modelling.model import check_model
from bayescat.modelling.scoring import Scorer
from bayescat.plotting import Figure
from bayescat.recovery.figures import matrices_figure
from bayescat.recovery.folder import Record
from bayescat.recovery.populations import Experiment, Source
from bayescat.recovery.result import StudyResult
from bayescat.recovery.runner import Runner
from bayescat.recovery.study import N_STUDIES, Job, Plan, Study, study_settings
from bayescat.simulation.designs import with_stop
from bayescat.simulation.payoffs import RewardRule
from bayescat.tasks import Task
from bayescat.tasks.reactions import Stop

UNDECIDED = "(a fit failed)"


def recover_models(
    models: Mapping[str, Model] | Sequence[Model],
    task: Task | Trials,
    parameters: Any = None,
    *,
    n_subjects: int | None = None,
    n_studies: int = N_STUDIES,
    ic: str = "loo",
    part: PartChoice = None,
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
) -> ModelRecovery:
    """Simulate each model, fit all of them to its data, and count which one wins.

    Arguments that are not listed are as in `recover`.

    Parameters
    ----------
    models
        A dict by name, or a list.
    parameters
        A dict by model of what `recover` takes; or one dict of parameters, of which each model
        takes those that it has free; or ``"prior"``.
    n_studies
        Experiments from each model. M models make M * M * `n_studies` fits.
    ic, part
        As in `compare`. The model with the highest score wins, however small its lead.
    """
    named = _by_name(models)
    criterion_named(ic)
    task = with_stop(task, stop)
    runner = Runner(n_studies, cores, client, out, progress)
    settings = study_settings(draws, tune, chains, seed, target_accept, out)
    given = _by_model(named, parameters)
    sources = [Source(x, task, given[name], n_subjects, reward_rule) for name, x in named.items()]
    # Any model's own data show which parts it scores.
    offered = {
        name: _parts(source.model, source.draw(np.random.default_rng(0)).data)
        for name, source in zip(named, sources, strict=True)
    }
    parts = shared_parts(offered, part)
    score = partial(_score, ic, parts)
    study = Study(sources, list(named.values()), settings, score, draws is not None)
    about = {"kind": "model recovery", "criterion": [ic, *parts], "names": list(named)}
    records = runner.run(study, about)
    result = ModelRecovery(study.plan, records, list(named), ic)
    result.warn()
    return result


class ModelRecovery(StudyResult):
    """Which model won on each model's data.

    Attributes
    ----------
    fits
        As for any study, with the ``simulated`` and ``fitted`` model, its ``elpd``, and the
        criterion's own ``warning``.
    population
        The generating ``median`` and link-scale ``sd``, by model and parameter.
    """

    def __init__(
        self, plan: Plan, records: Mapping[Job, Record], names: list[str], ic: str
    ) -> None:
        super().__init__(plan, records)
        self.names, self.ic = names, ic
        self.fits.insert(1, "simulated", [names[job.source] for job in records])
        self.fits.insert(2, "fitted", [names[job.model] for job in records])
        self.fits.insert(3, "elpd", [record.get("elpd", np.nan) for record in records.values()])
        self.fits.insert(
            4, "warning", [record.get("warning", False) for record in records.values()]
        )
        self.population = pd.concat(plan.populations, keys=names, names=["model"])

    @shown_whole
    def summary(self) -> pd.DataFrame:
        """`confusion`, with the fits to each model's data that went wrong."""
        counts = {
            f"n_{status}": (self.fits["status"] == status).groupby(self.fits["simulated"]).sum()
            for status in ("failed", "unconverged")
        }
        return self.confusion().assign(**counts)

    @shown_whole
    def confusion(self) -> pd.DataFrame:
        """For each simulated model (rows), the share of its experiments that each model won.

        An experiment in which any fit failed has no winner, and counts in a column of its own.
        """
        scores = self._scores()
        winner = scores.dropna().idxmax(axis=1).reindex(scores.index, fill_value=UNDECIDED)
        table = pd.crosstab(scores.index.get_level_values("simulated"), winner.to_numpy())
        columns = [*self.names, *[UNDECIDED] * (UNDECIDED in table)]
        table = table.reindex(index=self.names, columns=columns, fill_value=0)
        return table.div(table.sum(axis=1), axis=0).rename_axis(index="simulated", columns="winner")

    @shown_whole
    def inversion(self) -> pd.DataFrame:
        """Given the winner (columns), the probability that each model made the data.

        The models are taken as equally likely beforehand. One that never won has an empty column.
        """
        wins = self.confusion()[self.names]
        wins = wins.div(wins.sum(axis=1), axis=0)
        return wins / wins.sum()

    @shown_whole
    def margins(self) -> pd.DataFrame:
        """The median of each fitted model's score, less that of the simulated model (rows)."""
        scores = self._scores()
        rows = {name: scores.loc[name].sub(scores.loc[name][name], axis=0) for name in self.names}
        table = pd.DataFrame({name: leads.median() for name, leads in rows.items()}).T
        return table.rename_axis(index="simulated", columns="fitted")

    def plot(self) -> Figure:
        """The confusion and inversion matrices."""
        return matrices_figure(self._tables(), self._account())

    def _scores(self) -> pd.DataFrame:
        table = self.fits.pivot(index=["simulated", "study"], columns="fitted", values="elpd")
        return table[self.names]

    def _heading(self) -> str:
        size = counted(self.fits["study"].nunique(), "simulated experiment")
        return (
            f"Model recovery by {self.ic.upper()}: {size} from each model, seed "
            f"{self.settings.seed}. {self.ic.upper()} doubts its own accuracy in "
            f"{counted(self.fits['warning'].sum(), 'fit')}."
        )

    def _tables(self) -> dict[str, pd.DataFrame]:
        return {
            "Confusion: p(winner | simulated)": self.confusion(),
            "Inversion: p(simulated | winner)": self.inversion(),
        }


def _parts(model: Model, data: Trials) -> Parts:
    return Scorer(model, data, Hierarchy(model, data).slots).parts


def _score(ic: str, parts: Parts, fit: Fit, _: Experiment, __: np.random.Generator) -> Record:
    score = criterion_named(ic)(fit, parts)
    return {"elpd": float(score.elpd), "warning": bool(score.warning)}


def _by_name(models: Any) -> dict[str, Model]:
    if not isinstance(models, Mapping | list | tuple) or len(models) < 2:
        raise InputError("Give two or more models, as in {'RL': bc.RL(), 'WM': bc.WM()}.")
    for model in models.values() if isinstance(models, Mapping) else models:
        check_model(model)
    pairs = models.items() if isinstance(models, Mapping) else [(x.name, x) for x in models]
    if len(named := {str(name): model for name, model in pairs}) < len(models):
        names = listed(name for name, _ in pairs)
        raise InputError(f"The models {names} share names. Pass a dict of name: model.")
    return named


def _by_model(models: Mapping[str, Model], parameters: Any) -> dict[str, Any]:
    if not isinstance(parameters, Mapping):
        return dict.fromkeys(models, parameters)
    given = {str(key): value for key, value in parameters.items()}
    is_by_model = bool(given.keys() & models.keys())
    free = dict.fromkeys(name for model in models.values() for name in model.free)
    if unknown := [key for key in given if key not in (models if is_by_model else free)]:
        raise unknown_name(
            "parameters is a dict either by model or by free parameter, and cannot hold",
            unknown[0],
            models if is_by_model else [*models, *free],
        )
    if is_by_model:
        return {name: given.get(name) for name in models}
    return {k: {p: given[p] for p in model.free if p in given} for k, model in models.items()}
