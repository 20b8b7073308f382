"""One fit of a study: simulate, sample, and keep a few numbers. Its seed fixes all three."""

import secrets
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from importlib.metadata import version
from itertools import product
from pathlib import Path
from threading import Event, Lock
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayescat.errors import InputError
from bayescat.fits.result import Fit
from bayescat.fits.settings import SAMPLER_VERSION, Settings
from bayescat.fits.statistics import FOR_A_STUDY
from bayescat.hierarchy import Hierarchy
from bayescat.modelling import Model
from bayescat.modelling.description import describe_model
from bayescat.modelling.model import fixed_for
from bayescat.modelling.scoring import Scorer
from bayescat.recovery.folder import Record, described_in
from bayescat.recovery.populations import Experiment, Source
from bayescat.sampling import running
from bayescat.sampling.density import Density
from bayescat.sampling.fitting import DEFAULTS

N_STUDIES, FEWEST_DRAWS = 20, 100
UNTIL_CONVERGED = "until converged"

_building = Lock()  # PyTensor's graphs cannot be built on two threads at once


class Job(NamedTuple):
    """Positions in a `Study`: which model is fitted to which replicate of which source."""

    replicate: int
    source: int
    model: int

    @property
    def name(self) -> str:
        """That of its file in a study's folder."""
        return f"{self.replicate + 1:04}-{self.source + 1}-{self.model + 1}"


class Plan(NamedTuple):
    """What a study's result needs to know of it, all of which its folder keeps."""

    settings: Settings
    is_one_run: bool
    models: Sequence[Model]
    populations: Sequence[pd.DataFrame]  # for each source


@dataclass(frozen=True, eq=False)
class Study:
    """Every one of `models` is fitted to experiments from each of `sources`.

    `measure` says what is kept of a fit, in JSON's types. Unless `is_one_run`, each fit goes on
    from `settings` until it converges.
    """

    sources: Sequence[Source]
    models: Sequence[Model]
    settings: Settings
    measure: Callable[[Fit, Experiment, np.random.Generator], Record]
    is_one_run: bool

    @property
    def plan(self) -> Plan:
        populations = [source.table() for source in self.sources]
        return Plan(self.settings, self.is_one_run, self.models, populations)

    def experiment(self, job: Job) -> Experiment:
        key = job.replicate, job.source, 0
        return self.sources[job.source].draw(self._generator(key))

    def check(self) -> list[Experiment]:
        """Each source's first experiment. Bad input is raised here, and not by every fit."""
        firsts = [self.experiment(Job(0, source, 0)) for source in range(len(self.sources))]
        for model, experiment in product(self.models, firsts):
            hierarchy, scorer = _bind(model, experiment)
            if not hierarchy.coefficients:
                raise InputError(f"Every parameter of {model.name} is fixed. Free one to fit it.")
            if not scorer.scored(scorer.parts).any():
                raise InputError("The design has no trial to score: all are missed or excluded.")
            if model is experiment.model:
                experiment.truth(hierarchy)
        return firsts

    def run(self, job: Job, cores: int = 1, stop: Event | None = None) -> Record:
        rng = self._generator((job.replicate, job.source, 1 + job.model))
        settings = replace(self.settings, seed=int(rng.integers(2**32)))
        with _building:
            experiment = self.experiment(job)
            hierarchy, scorer = _bind(self.models[job.model], experiment)
            density = Density(hierarchy, scorer.program, cores)
        fit = running.sample(density, settings, None if self.is_one_run else FOR_A_STUDY, stop=stop)
        if fit.is_partial:
            raise RuntimeError("Sampling stopped before its end.")
        fit.scorer, convergence = scorer, fit.convergence
        return {
            "converged": FOR_A_STUDY.is_met_by(convergence),
            "r_hat": float(convergence.r_hat.max()),
            "ess_bulk": float(convergence.ess.min()),
            "divergent": convergence.divergent,
            "draws": fit.settings.draws,
        } | self.measure(fit, experiment, rng)

    def describe(self, experiments: Sequence[Experiment]) -> dict[str, Any]:
        """All that sets a study apart. Its first experiments stand for its task and population."""
        rules = [source.reward_rule for source in self.sources]
        data, simulating = experiments[0].data, [source.model for source in self.sources]
        scores = [_check_values(model, experiments[0]) for model in self.models]
        regressions = [r for x in self.models for r in Hierarchy(x, data).regressions.values()]
        return {
            "bayescat version": version("bayescat"),
            "sampler": SAMPLER_VERSION,
            "models": [describe_model(fixed_for(model, data)) for model in self.models],
            "models' scores": [at_equal for at_equal, _ in scores],
            "models' scores at unequal values": [at_unequal for _, at_unequal in scores],
            "subject effects by level": any(r.has_effects_by_level for r in regressions),
            "simulating models": [describe_model(fixed_for(model, data)) for model in simulating],
            "populations": [table.to_dict("index") for table in self.plan.populations],
            "simulated trials": [experiment.data.fingerprint() for experiment in experiments],
            "reward rule": ["a function" if callable(rule) else repr(rule) for rule in rules],
            **asdict(self.settings),
            "draws": self.settings.draws if self.is_one_run else UNTIL_CONVERGED,
            "fewest draws": self.settings.draws,
        }

    def _generator(self, key: tuple[int, ...]) -> np.random.Generator:
        return np.random.default_rng(np.random.SeedSequence(self.settings.seed, spawn_key=key))


def study_settings(
    draws: int | None,
    tune: int | None,
    chains: int,
    seed: int | None,
    target_accept: float | None,
    out: str | Path | None,
    fewest_draws: int = FEWEST_DRAWS,
) -> Settings:
    """Without a seed, a study takes that of the folder it resumes, or else a new one."""
    if seed is None:
        earlier = None if out is None else described_in(out)
        seed = earlier["seed"] if earlier else secrets.randbits(32)
    asked = {"draws": draws, "tune": tune, "target_accept": target_accept}
    chosen: dict[str, Any] = DEFAULTS["default"] | {"draws": fewest_draws}
    chosen |= {name: value for name, value in asked.items() if value is not None}
    return Settings(**chosen, chains=chains, seed=seed, method="default")


def _bind(model: Model, experiment: Experiment) -> tuple[Hierarchy, Scorer]:
    hierarchy = Hierarchy(model, experiment.data)
    return hierarchy, Scorer(model, experiment.data, hierarchy.slots)


def _check_values(model: Model, experiment: Experiment) -> list[str]:
    """Two log-likelihoods, which show an edit to a model's class whichever Python runs it."""
    hierarchy, scorer = _bind(model, experiment)
    points = np.full(hierarchy.n_values, 0.3), np.linspace(-1, 1, hierarchy.n_values)
    return [f"{scorer.program.run(values)[0].sum():.8g}" for values in points]
