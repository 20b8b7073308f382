"""The way in which Barnes et al. (2014) fitted RLAttn: by matching accuracy, trial by trial."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
import pandas as pd
from scipy.optimize import minimize

from bayescat.data import Trials
from bayescat.errors import InputError, check_whole
from bayescat.modelling.settings import Slots
from bayescat.models.gaze.criterion import correctness, end_of_first_run
from bayescat.models.gaze.rlattn import RLAttn
from bayescat.simulation.designs import copy_subjects
from bayescat.simulation.payoffs import RewardRule
from bayescat.simulation.script import Script
from bayescat.simulation.simulate import simulate
from bayescat.simulation.simulator import Simulator
from bayescat.tasks.base import Seed

GRID = {"learning_rate": (0.02, 0.05, 0.1, 0.2, 0.4, 0.7), "reward": (1, 2, 4, 8, 16, 32)}
_FIRST_SIMPLEX = 0.5 * np.array([(0, 0), (1, 0), (0, 1)])  # on the link scale


@dataclass(frozen=True, eq=False, repr=False)
class AccuracyMatch:
    """The result of `match_accuracy`. A match is the share of trials with the same accuracy.

    Attributes
    ----------
    subjects
        By subject: ``learning_rate`` and ``reward``; ``best_match``, the search's best value, which
        luck flatters; ``match``, that of the simulations kept; ``always_correct``, that of a
        learner who never errs; ``forced_share``, of the trials of those kept; and
        ``n_kept`` and ``n_dropped``.
    simulations
        Those kept, or None. ``design_subject`` names the person whom each one stands for.
    """

    subjects: pd.DataFrame
    simulations: Trials | None

    def summary(self) -> pd.DataFrame:
        """The mean and standard deviation over subjects of each kind of match."""
        return self.subjects[["match", "best_match", "always_correct"]].agg(["mean", "std"]).T

    def __repr__(self) -> str:
        kept, dropped = self.subjects[["n_kept", "n_dropped"]].sum()
        forced = self.simulations.frame["forced_decision"].mean() if self.simulations else 0
        return (
            f"{self.summary().round(3)}\nSimulations: {kept:,} kept, and {dropped:,} dropped "
            f"for never deciding. Those kept were forced to decide on {forced:.1%} of trials."
        )


def match_accuracy(
    data: Trials,
    *,
    generalize: bool = False,
    access_cost: float = 0.1,
    grid: Mapping[str, Sequence[float]] = GRID,
    n_runs: int = 3,
    n_simulations: int = 5,
    stuck_after: int = 10,
    max_evaluations: int = 400,
    seed: Seed = None,
    reward_rule: RewardRule = None,
) -> AccuracyMatch:
    """Fit each subject's `learning_rate` and `reward` as the RLAttn paper did. It needs no gaze.

    A grid and then a simplex search for the values at which simulated learners are right and wrong
    on the same trials as the subject. The measure is weak, so prefer `fit` where there is gaze.

    Parameters
    ----------
    generalize, access_cost
        As in `RLAttn`. Its two biases are 0, as in the paper.
    grid
        The values of each parameter to try first.
    n_runs
        The runs averaged in each evaluation.
    n_simulations
        The runs at each subject's best values.
    stuck_after
        A simulation counts as never deciding, and is dropped, once its decision has had to be
        forced on this many trials in a row. At 1, any forced decision drops it.
    max_evaluations
        For each subject's simplex. The match is noisy, so the simplex seldom stops sooner.
    reward_rule
        As in `simulate`.
    """
    model = RLAttn(
        generalize=generalize, access_cost=access_cost, novelty_bias=0, refixation_penalty=0
    )
    counts = {"n_runs": n_runs, "n_simulations": n_simulations, "max_evaluations": max_evaluations}
    for name, count in (counts | {"stuck_after": stuck_after}).items():
        check_whole(name, count)
    points, rng = _grid_points(model, grid), np.random.default_rng(seed)
    # The learners make fixations of their own on every trial, whatever the tracker saw.
    frame = data.frame.drop(columns="gaze_valid", errors="ignore")
    data = replace(data, frame=frame, fixations=None, rules=data.rules | {"stop": False})
    if "correct_action" not in frame:
        raise InputError(f"Matching accuracy needs a correct_action column in {data.source}.")

    rows = []
    for position, subject in enumerate(data.subjects):
        runs = copy_subjects(data, np.full(n_runs, position), [*map(str, range(n_runs))])
        if np.isnan(_scored_accuracy(runs)).all():
            raise InputError(f"Subject {subject!r} has no scored trial. Use Trials.select.")
        rows.append(_search(model, runs, points, max_evaluations, reward_rule, rng))
    subjects = pd.DataFrame(rows, pd.Index(data.subjects, name="subject"))

    person = np.repeat(np.arange(len(subjects)), n_simulations)
    names = [*map(str, range(1, len(person) + 1))]
    design, best = copy_subjects(data, person, names), subjects[list(GRID)].take(person)
    simulated = simulate(model, design, best.set_axis(names), seed=rng, reward_rule=reward_rule)
    in_time = simulated.frame.take(design.timeline.row[design.timeline.row >= 0])
    forced = in_time.groupby("subject", sort=False)["forced_decision"]
    is_kept = forced.apply(lambda run: end_of_first_run(run.to_numpy(), stuck_after)).isna()
    is_kept_row = simulated.frame["subject"].map(is_kept)
    agrees = pd.Series(1 - abs(correctness(simulated) - _scored_accuracy(design)))
    match = agrees.groupby(design.timeline.subject).mean().set_axis(names)
    for name, by_simulation in ("match", match), ("forced_share", forced.mean()):
        subjects[name] = by_simulation.where(is_kept).groupby(person).mean().to_numpy()
    subjects["n_kept"] = np.bincount(person[is_kept], minlength=len(subjects))
    subjects["n_dropped"] = n_simulations - subjects["n_kept"]
    return AccuracyMatch(subjects, simulated.select(is_kept_row) if is_kept.any() else None)


def _scored_accuracy(data: Trials) -> np.ndarray:
    return np.where(Script.of(data).is_scored, correctness(data), np.nan)


def _grid_points(model: RLAttn, grid: Mapping[str, Sequence[float]]) -> np.ndarray:
    """Every combination, on the link scale."""
    if set(grid) != set(GRID) or not all(np.ndim(x) == 1 and len(x) for x in grid.values()):
        raise InputError(f"grid must list values for each parameter, as in {GRID}.")
    for name, values in grid.items():
        model.parameters[name].check(name, values)
    points = np.array(list(product(*(model.link(name).from_natural(grid[name]) for name in GRID))))
    if not np.isfinite(points).all():
        raise InputError("The grid must lie inside the parameters' ranges, not at their ends.")
    return points


def _search(
    model: RLAttn,
    runs: Trials,
    points: np.ndarray,
    max_evaluations: int,
    reward_rule: RewardRule,
    rng: np.random.Generator,
) -> dict[str, float]:
    """The best values for one subject, whose trials `runs` holds once for each run."""
    timeline, accuracy = runs.timeline, _scored_accuracy(runs)
    slots = {n: Slots(np.full(len(timeline), k), model.link(n)) for k, n in enumerate(GRID)}
    simulator = Simulator(model, runs, slots, reward_rule)

    def mismatch(point: np.ndarray) -> float:
        is_correct = simulator.run(point, rng).columns["action"] == timeline.correct_action
        return float(np.nanmean(abs(is_correct - accuracy)))

    start = min(points, key=mismatch)
    options = {"initial_simplex": start + _FIRST_SIMPLEX, "maxfev": max_evaluations}
    found = minimize(mismatch, start, method="Nelder-Mead", options=options)
    values = {name: float(model.link(name).to_natural(found.x[k])) for k, name in enumerate(GRID)}
    return values | {"best_match": 1 - found.fun, "always_correct": float(np.nanmean(accuracy))}
