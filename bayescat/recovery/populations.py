"""The populations that simulated subjects come from, and one experiment drawn from them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse.linalg import lsqr

from bayescat.data import Trials
from bayescat.errors import InputError, check_whole
from bayescat.fits.result import Fit
from bayescat.hierarchy import Draws, Hierarchy
from bayescat.modelling import Model
from bayescat.modelling.model import fixed_for
from bayescat.simulation import Population, Simulator, simulate
from bayescat.simulation.designs import design_of
from bayescat.simulation.payoffs import RewardRule
from bayescat.tasks import Task

SD, SD_OF_LOG = 0.7, 0.4
_FARTHEST = 30.0  # stands for the infinite link value at the end of a range


@dataclass(frozen=True, eq=False)
class Source:
    """Learners, and the task that they do. The fields are the arguments of `simulate`."""

    model: Model
    task: Task | Trials
    parameters: Any
    n_subjects: int | None
    reward_rule: RewardRule

    def __post_init__(self) -> None:
        if pd.api.types.is_list_like(self.n_subjects):  # `simulate` would take it for ids
            raise InputError(
                f"n_subjects is {self.n_subjects!r}, but only bc.recover takes a list of sample "
                "sizes. Give one number, and run a study for each size."
            )
        if self.n_subjects is not None:
            check_whole("n_subjects", self.n_subjects)

    def draw(self, rng: np.random.Generator) -> Experiment:
        model, given = self.model, self.parameters
        if isinstance(given, str) and given == "prior":
            design = design_of(self.task, self.n_subjects, rng)
            hierarchy = Hierarchy(model, design)
            truth = hierarchy.prior_draws(1, rng)
            simulator = Simulator(model, design, hierarchy.slots, self.reward_rule)
            return Experiment(model, simulator.trials(hierarchy.values(truth, 0), rng), truth)
        if isinstance(given, Fit):
            draw = given.draws[rng.integers(len(given.draws), size=1)]
            given = SimpleNamespace(hierarchy=given.hierarchy, draws=draw)
        elif given is None or isinstance(given, Mapping):
            given = self._with_defaults(given or {})
        options: dict[str, Any] = {"n_subjects": self.n_subjects, "reward_rule": self.reward_rule}
        return Experiment(model, simulate(model, self.task, given, seed=rng, **options), given)

    def table(self) -> pd.DataFrame:
        """Each parameter's generating ``median`` and link-scale ``sd``, in words where need be."""
        given, rows = self.parameters, {}
        if given is None or isinstance(given, Mapping):
            for name, value in self._with_defaults(given or {}).items():
                rows[name] = self._in_words(name, value)
        else:
            origin = {str: "from the prior", Fit: "from the fit"}.get(type(given), "as given")
            rows = dict.fromkeys(self.model.free, (origin, origin))
        table = pd.DataFrame.from_dict(rows, orient="index", columns=["median", "sd"])
        return table.rename_axis("parameter")

    def _in_words(self, name: str, value: Any) -> tuple[str, str]:
        if not isinstance(value, Population):
            return _words(value), "0"
        sd = _words(value.sd)
        if value.varies_by_condition(self.model, name, self._design):
            more = f"{value.condition_sd:g}" if value.condition_sd else "half of that"
            sd += f", and {more} by condition"
        return _words(value.median), sd

    @cached_property
    def _design(self) -> Trials:
        return design_of(self.task, self.n_subjects, np.random.default_rng(0))

    def _with_defaults(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """A free parameter that is not given varies around the centre of its prior."""
        model, defaults = fixed_for(self.model, self._design), {}
        for name, setting in model.free.items():
            if any(
                name.partition("[")[0] == key or f"{key}[".startswith(f"{name}[") for key in given
            ):
                continue
            link = model.link(name)
            if model.declared(name).is_shares:
                model.check(self._design)
                labels = model.declared(name).labels(self._design)
                median: Any = dict.fromkeys(labels, 1 / max(len(labels), 1))
            else:
                median = float(link.to_natural(model.prior(name).distribution.median()))
            sd = 0 if setting.pooled else SD_OF_LOG if link.kind == "log" else SD
            defaults[name] = Population(median, sd)
        return defaults | dict(given)


@dataclass(frozen=True, eq=False)
class Experiment:
    """Simulated trials, with the values or the population behind them."""

    model: Model
    data: Trials
    origin: Any

    def truth(self, hierarchy: Hierarchy) -> Draws:
        """The unknowns that come nearest, on the link scale, to the generating values.

        Whatever is computed from a posterior's draws can then be computed from the truth.
        """
        if isinstance(self.origin, Draws):
            return self.origin
        rows, own = self.data.timeline.nearest_row, {}
        for name, regression in hierarchy.regressions.items():
            columns = [f"true_{component}" for component in regression.components]
            own[name] = self.data.frame[columns].to_numpy(float)[rows]
        group, subjects = (_in_cells(hierarchy, x) for x in (own | self._medians(), own))
        n_coefficients = len(hierarchy.coefficients)
        shared = hierarchy.matrix[:, :n_coefficients].toarray()
        coefficient = np.linalg.lstsq(shared, group)[0]
        departure, by_effect = subjects - shared @ coefficient, hierarchy.matrix[:, n_coefficients:]
        effects = lsqr(by_effect, departure, atol=1e-14, btol=1e-14, iter_lim=10_000)[0]
        spread = np.full((1, len(hierarchy.spreads)), np.nan)
        return Draws(
            coefficient[None], spread, effects.reshape(1, *hierarchy.spread_of.shape), None
        )

    def _medians(self) -> dict[str, np.ndarray]:
        """By trial, the median subject's values, where subjects were drawn from a population."""
        if isinstance(self.origin, SimpleNamespace):
            fitted = self.origin.hierarchy
            hierarchy = Hierarchy(fitted.model, self.data, fitted)
            nobody = np.zeros((1, *hierarchy.spread_of.shape))
            return hierarchy.by_trial(replace(self.origin.draws, subject_effect=nobody), 0)
        rng = np.random.default_rng(0)
        return {
            name: replace(value, sd=0, condition_sd=0).draw(self.model, name, self.data, rng)
            for name, value in self.origin.items()
            if isinstance(value, Population)
        }


def _in_cells(hierarchy: Hierarchy, by_trial: Mapping[str, np.ndarray]) -> np.ndarray:
    """Natural values by trial as the hierarchy's flat vector, averaged within each cell."""
    totals, counts = np.zeros((2, hierarchy.n_values))
    for name, regression in hierarchy.regressions.items():
        low, high = regression.link.range
        natural, slots = by_trial[name].ravel(), hierarchy.slots[name].by_trial.ravel()
        if (is_outside := (natural < low) | (natural > high)).any():
            raise InputError(
                f"{name} is simulated at {natural[is_outside][0]:g}, but fitted between {low:g} "
                f"and {high:g}, so it cannot be recovered. Widen it with bc.free(bounds=...)."
            )
        link = np.nan_to_num(
            regression.link.from_natural(natural), posinf=_FARTHEST, neginf=-_FARTHEST
        )
        np.add.at(totals, slots, link)
        np.add.at(counts, slots, 1)
    return totals / counts


def _words(value: Any) -> str:
    if not isinstance(value, Mapping | pd.Series):
        return f"{value:.3g}"
    if len(value) > 6:
        return "as given"
    return ", ".join(f"{key}: {_words(item)}" for key, item in value.items())
