"""Runs a model's own methods on a trial, whichever handler stands behind it."""

from types import SimpleNamespace
from typing import Any

import pytensor.tensor as pt

from bayescat.modelling.equality import refusing_equality
from bayescat.modelling.model import Changes, Model, Values, checked_changes
from bayescat.modelling.trial import Trial


def initial_state(model: Model, trial: Trial, p: Values) -> Changes:
    """The model's state at the start of an episode."""
    with trial.stepping():
        observation = _observed(trial)
        with refusing_equality(model.name):
            return model.initial_state(observation, p)


def advance(model: Model, state: Changes, trial: Trial, p: Values) -> Changes:
    """The state after one step, which is unchanged if the trial lacks what the step required."""
    with trial.stepping():
        observation = _observed(trial)
        with refusing_equality(model.name):
            changes = model.step(SimpleNamespace(**state), observation, p)
    trial.refuse_unfinished_step(model.name)
    changes, is_whole = checked_changes(model, changes, state), trial.is_whole
    if is_whole is not None:
        changes = {name: pt.switch(is_whole, new, state[name]) for name, new in changes.items()}
    return state | changes


def _observed(trial: Trial) -> Any:
    return trial.repeats.observe(trial) if trial.repeats else trial
