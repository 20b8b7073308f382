"""What a posterior, or a prior, expects people to do."""

from typing import Any

import numpy as np

from bayescat.data import Trials
from bayescat.errors import check_whole, unknown_name
from bayescat.hierarchy import Draws, Hierarchy
from bayescat.modelling import Model
from bayescat.modelling.model import check_model
from bayescat.simulation.designs import design_of, with_stop
from bayescat.simulation.one_step import OneStepAhead
from bayescat.simulation.payoffs import RewardRule
from bayescat.simulation.prediction import Prediction
from bayescat.simulation.simulator import Simulator
from bayescat.tasks.base import Seed, Task
from bayescat.tasks.reactions import Stop

MODES: dict[str, Any] = {"free": Simulator, "one_step": OneStepAhead}


def predict(
    hierarchy: Hierarchy,
    draws: Draws,
    *,
    mode: str = "free",
    n_draws: int = 100,
    seed: Seed = 0,
    reward_rule: RewardRule = None,
    stop: Stop = None,
) -> Prediction:
    """Repeat the study once for each of some draws, with the same subjects and design.

    Parameters
    ----------
    mode
        ``"free"``: learners act, and learn from their own outcomes. ``"one_step"``: each choice
        follows from what the subject really did and received until then, which is a weaker check.
    n_draws
        How many repeats. Draws are spaced evenly, and used again if there are too few.
    reward_rule, stop
        As in `simulate`. ``"one_step"`` does without.
    """
    if mode not in MODES:
        raise unknown_name("There is no mode", mode, MODES)
    check_whole("n_draws", n_draws)
    model, data, rng = hierarchy.model, hierarchy.data, np.random.default_rng(seed)
    design = design_of(with_stop(data, stop), None, rng) if mode == "free" else data
    hierarchy = hierarchy if design is data else hierarchy.applied_to(design)
    runner = MODES[mode](model, design, hierarchy.slots, reward_rule)
    runs = (runner.run(hierarchy.values(draws, draw), rng) for draw in draws.spaced(n_draws))
    # The data are judged by the answers that were right for the real subjects.
    shown = data if len(design) == len(data) else design
    return Prediction.of(model, shown, mode, runs, runner.repeats, runner.dependent)


def predict_prior(
    model: Model,
    task: Task | Trials,
    *,
    n_subjects: int | None = None,
    n_draws: int = 100,
    seed: Seed = 0,
    reward_rule: RewardRule = None,
    stop: Stop = None,
) -> Prediction:
    """The behaviour that a model's priors allow: a study of each of `n_draws` populations.

    `task`, `n_subjects`, `reward_rule` and `stop` are as in `simulate`. With a task, the tables
    of the result have nothing under ``observed``.
    """
    check_model(model)
    check_whole("n_draws", n_draws)
    rng = np.random.default_rng(seed)
    hierarchy = Hierarchy(model, design_of(task, n_subjects, rng))
    draws = hierarchy.prior_draws(n_draws, rng)
    return predict(hierarchy, draws, n_draws=n_draws, seed=rng, reward_rule=reward_rule, stop=stop)
