"""Simulating a study in one call."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayescat.data import Trials
from bayescat.data.labels import label_text
from bayescat.errors import InputError
from bayescat.hierarchy import Hierarchy
from bayescat.modelling import Model
from bayescat.modelling.model import check_model, check_pair, fixed_for
from bayescat.modelling.values import flatten, values_by_trial
from bayescat.simulation.designs import design_of, is_replayed, with_stop
from bayescat.simulation.payoffs import RewardRule
from bayescat.simulation.population import Population
from bayescat.simulation.simulator import Simulator
from bayescat.tasks.base import Seed, Task
from bayescat.tasks.reactions import Stop


def simulate(
    model: Model,
    task: Task | Trials,
    parameters: Any,
    *,
    n_subjects: int | None = None,
    seed: Seed = None,
    reward_rule: RewardRule = None,
    stop: Stop = None,
) -> Trials:
    """Let simulated learners do a task.

    Parameters
    ----------
    task
        From `tasks`, or trials whose design is replayed: their stimuli, misses, trials without
        feedback and lost gaze.
    parameters
        On the natural scale, a dict in which each is a number, a Series by subject or condition,
        or a `Population`; or a DataFrame indexed by subject. ``"prior"`` draws one population from
        the model's priors, and a `Fit` one from its posterior. A fit's own subjects keep their
        values on their own trials, and anyone else is drawn afresh.
    n_subjects
        By default the subjects that the trials or `parameters` name, or as in `Task.design`.
        With trials, another number deals their subjects' designs to new subjects.
    seed
        The same seed gives the same trials.
    reward_rule
        Needed where the trials do not tell what another action would have paid. ``"correct"``:
        only ``correct_action`` pays. ``(0.8, 0.2)``: the chances that it and any other action pay.
        A dict: for each action a chance, or a column of chances. Or a function
        ``(frame, action, rng)`` that returns that action's reward, from 0 to 1, for every row.
    stop
        A `Criterion` at which each learner ends an episode. One who needs more trials than the
        design has gets further shuffled passes through its stimuli. False keeps the lengths.

    Returns
    -------
    Trials
        With the column ``simulated``, and the generating values as ``true_learning_rate`` and
        so on. RLAttn adds fixations, and ``forced_decision`` where it was made to decide.

    Examples
    --------
    >>> import bayescat as bc
    >>> learners = {"learning_rate": bc.Population(0.3, 0.7), "inverse_temperature": 5, "lapse": 0}
    >>> bc.simulate(bc.RL(), bc.tasks.BanditTask(), learners, n_subjects=10, seed=1)
    <Trials: 1,600 trials, 10 subjects, actions 1, 2>
    """
    check_model(model)
    rng = np.random.default_rng(seed)
    named = _subjects_named(parameters)
    takes_ids = named and (
        n_subjects == len(named) or (n_subjects is None and isinstance(task, Task))
    )
    subjects = named if takes_ids else n_subjects
    design = design_of(with_stop(task, stop), subjects, rng)
    model = fixed_for(model, design)

    if isinstance(parameters, str):
        if parameters != "prior":
            raise InputError(f"parameters={parameters!r} is not understood. Did you mean 'prior'?")
        hierarchy = Hierarchy(model, design)
        by_trial = hierarchy.by_trial(hierarchy.prior_draws(1, rng), 0)
    elif hasattr(parameters, "hierarchy") and not isinstance(parameters, pd.DataFrame):
        design, by_trial = _from_posterior(
            model, design, parameters, is_replayed(task, subjects), rng
        )
    else:
        by_trial = _from_values(model, design, parameters, rng)
    slots, values = flatten(by_trial)
    return Simulator(model, design, slots, reward_rule).trials(values, rng)


def _subjects_named(parameters: Any) -> list[str]:
    """The ids in the first table by subject, in their order."""
    if isinstance(parameters, pd.DataFrame):
        indexes = [
            parameters.set_index("subject").index if "subject" in parameters else parameters.index
        ]
    else:
        values = parameters.values() if isinstance(parameters, Mapping) else []
        # Unnamed text, such as low and high, more likely means conditions than subjects.
        indexes = [x.index for x in values if isinstance(x, pd.Series)]
        indexes = [x for x in indexes if any(x.names) or pd.api.types.is_numeric_dtype(x)]
    for index in indexes:
        for level, name in enumerate(index.names):
            if name in ("subject", None):
                return label_text(index.unique(level).to_series()).tolist()
    return []


def _from_values(
    model: Model, design: Trials, parameters: Any, rng: np.random.Generator
) -> dict[str, np.ndarray]:
    check_pair(model, design)
    drawn = {}
    if isinstance(parameters, Mapping):
        # In the model's order, so that the order of the dict does not change the result.
        for name in model.parameters | model.free:
            if isinstance(population := parameters.get(name), Population):
                drawn[name] = population.draw(model, name, design, rng)
        parameters = {name: value for name, value in parameters.items() if name not in drawn}
    return values_by_trial(model, design, parameters, drawn)


def _from_posterior(
    model: Model, design: Trials, fit: Any, are_its_own: bool, rng: np.random.Generator
) -> tuple[Trials, dict[str, np.ndarray]]:
    fitted: Hierarchy = fit.hierarchy
    if model.name != fitted.model.name or model.free.keys() != fitted.model.free.keys():
        raise InputError(
            f"The fit is of {fitted.model.name} with {', '.join(fitted.model.free)} free, which is "
            "not this model. Simulate fit.model, or give values from fit.subjects()."
        )
    hierarchy = fitted.applied_to(design)
    draw = fit.draws[rng.integers(len(fit.draws), size=1)]
    position = pd.Index(fitted.subjects).get_indexer(design.subjects)
    effects = hierarchy.new_subjects(draw, rng).subject_effect
    if are_its_own:
        effects[:, position >= 0] = draw.subject_effect[:, position[position >= 0]]
    return hierarchy.data, hierarchy.by_trial(replace(draw, subject_effect=effects), 0)
