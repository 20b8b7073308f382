"""The base of every model: an agent that acts, lets time pass, and learns."""

from collections.abc import Iterable, Mapping
from copy import copy
from html import escape
from inspect import isroutine
from itertools import takewhile
from types import SimpleNamespace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import pytensor.tensor as pt

from bayescat.data import Trials
from bayescat.display import shown_whole
from bayescat.engine import Tensor
from bayescat.errors import InputError, unknown_name
from bayescat.modelling.links import Link
from bayescat.modelling.parameters import ByLevel, Free, Parameter, Setting, Tie, ZeroPoints
from bayescat.modelling.priors import Prior
from bayescat.modelling.steps import Repeats
from bayescat.modelling.trial import Trial
from bayescat.registry import MODELS, WRAPPERS, built_in_models

type State = SimpleNamespace
type Values = SimpleNamespace
type Changes = dict[str, Tensor]

MEAN_PRIOR_SD = 1.5

_NOT_IN_EQUATIONS = {"__init__", "__annotate_func__", "check", "check_estimable"}


class Model[Seen]:
    """An agent, written once in PyTensor, from which its likelihood and simulator both follow.

    A subclass declares `parameters` and writes `initial_state`, `policy` and `update`; or, for
    trials with several responses, `initial_state` and `step`. In them, `p` has the parameters as
    attributes, and `state` whatever `initial_state` named.

    Parameters
    ----------
    correlated
        Whether subject effects may be correlated with each other.
    **settings
        For each parameter, a number to fix it, a formula such as ``"~ group"``, `tie`, `free` or
        `by`; and any of the model's `options`.
    """

    parameters: ClassVar[dict[str, Parameter]] = {}
    options: ClassVar[dict[str, tuple]] = {}  # choices, default first; none allows any value
    needs_binary_rewards: ClassVar[bool] = False
    equations: ClassVar[str] = ""  # for the methods section of a report
    is_runnable: ClassVar[bool] = True
    defined: ClassVar[dict[str, type[Model]]] = {}
    saved_trials: Trials | None = None  # a loaded fit's, which no later check may refuse

    def initial_state(self, observation: Seen, p: Values) -> Changes:
        """The state at the start of every episode, by name."""
        raise NotImplementedError(f"{self.name} needs an initial_state method.")

    def policy(self, state: State, observation: Seen, p: Values) -> Tensor:
        """The log-probability of each action."""
        raise NotImplementedError(f"{self.name} needs a policy method.")

    def elapse(self, state: State, observation: Seen, action: Tensor, p: Values) -> Changes:
        """What changes on every trial, before any learning. `action` is -1 on a miss."""
        return {}

    def update(
        self, state: State, observation: Seen, action: Tensor, reward: Tensor, p: Values
    ) -> Changes:
        """What an action and its reward teach. Skipped on a miss, and without feedback."""
        raise NotImplementedError(f"{self.name} needs an update method.")

    def step(self, state: State, trial: Any, p: Values) -> Changes:
        """One trial: ask `trial` for each response and outcome, and return what changes."""
        action = trial.respond("action", self.policy(state, trial, p))
        return elapse_and_update(self, state, trial, pt.switch(trial.has("action"), action, -1), p)

    def repeats(self, data: Trials) -> Repeats | None:
        """The response, if any, that is made several times in a trial, with a step for each."""
        return None

    def deadlines(self, data: Trials) -> np.ndarray | None:
        """If the model has reaction times, each trial's deadline along the timeline, or inf."""
        return None

    def check_estimable(self, data: Trials) -> None:
        """Raise an `InputError` if the model runs on these trials, but cannot be fitted to them."""

    def defaults_for(self, data: Trials) -> dict[str, Any]:
        """The settings and options that are left to the trials, as these trials decide them."""
        return {k: data.zero_points for k, x in self.settings.items() if isinstance(x, ZeroPoints)}

    def __init_subclass__(cls) -> None:
        Model.defined[f"{cls.__module__}.{cls.__qualname__}"] = cls
        # Equations are inherited only with all the methods that they describe.
        for kind in takewhile(lambda kind: "equations" not in vars(kind), cls.__mro__):
            if {k for k, x in vars(kind).items() if isroutine(x)} - _NOT_IN_EQUATIONS:
                cls.equations = ""
                break

    def __init__(self, *, correlated: bool = False, **settings: Any) -> None:
        if correlated not in (False, True):
            raise InputError(f"correlated={correlated!r} must be True or False.")
        self.correlated = bool(correlated)
        self.settings: dict[str, Setting] = {}
        defaults = {name: parameter.default for name, parameter in self.parameters.items()}
        defaults |= {name: next(iter(choices), None) for name, choices in self.options.items()}
        self._set(defaults | settings)

    def replaced(self, **settings: Any) -> Self:
        """A copy of the model with these settings in the place of its own."""
        model = copy(self)
        model._set(settings)
        return model

    def _set(self, settings: Mapping[str, Any]) -> None:
        for name, given in settings.items():
            if name in self.parameters:
                self.settings = self.settings | {name: self.parameters[name].read(name, given)}
            elif name not in self.options:
                known = [*self.parameters, *self.options]
                raise unknown_parameter(f"{self.name} has no parameter", name, known)
            elif (choices := self.options[name]) and given not in choices:
                raise InputError(f"{name}={given!r} is not one of {choices}.")
            else:  # an open choice is held in the types that a saved fit gives back
                setattr(self, name, given if choices else np.asarray(given).tolist())
        for name in self.parameters:
            self._check_ties([name])

    @property
    def name(self) -> str:
        return type(self).__name__

    @property
    def learner(self) -> Model:
        """The model whose methods make the policy: itself, unless it wraps another."""
        return self

    @property
    def free(self) -> dict[str, Free]:
        """What a fit estimates: the free parameters, and each free level of a `by` setting."""
        free: dict[str, Free] = {}
        for name, setting in self.settings.items():
            if isinstance(setting, ByLevel):
                free |= {own: setting.settings[k] for k, own in setting.names(name).items()}
            elif isinstance(setting, Free):
                free[name] = setting
        return free

    def declared(self, name: str) -> Parameter:
        """The declaration behind a parameter, or behind a name in `free`."""
        return self.parameters[name.partition("[")[0]]

    def source(self, name: str) -> str:
        """The parameter that gives `name` its value: itself, unless it is tied."""
        setting = self.settings[name]
        return self.source(setting.target) if isinstance(setting, Tie) else name

    def _check_ties(self, chain: list[str]) -> None:
        """Follow each tie from the chain's end, and hold what it reaches to the first's range."""
        name, source = chain[0], chain[-1]
        parameter, given = self.parameters[name], self.settings[source]
        for setting in given.settings.values() if isinstance(given, ByLevel) else [given]:
            if isinstance(setting, Tie):
                if setting.target not in self.settings:
                    raise unknown_name(
                        f"{self.name} has no parameter", setting.target, self.settings
                    )
                if setting.target in chain:
                    circle = " -> ".join([*chain, setting.target])
                    raise InputError(f"The ties go in a circle: {circle}. Free or fix one of them.")
                self._check_ties([*chain, setting.target])
            elif source != name:
                ends = getattr(setting, "bounds", None) or self.parameters[source].link.range
                low, high = (setting, setting) if isinstance(setting, float) else ends
                is_vector = parameter.by or self.parameters[source].by
                if is_vector or low < parameter.limits[0] or high > parameter.limits[1]:
                    raise InputError(
                        f"{name} cannot be tied to {source}, whose range it does not share."
                    )

    def link(self, name: str) -> Link:
        """A parameter's link, with any bounds that the user set."""
        bounds = getattr(self.free.get(name), "bounds", None)
        return Link.between(*bounds) if bounds else self.declared(name).link

    def prior(self, name: str) -> Prior:
        """The prior of a free parameter's group mean, on the link scale."""
        declared = self.declared(name)
        centre = declared.centre if self.link(name).kind == declared.link.kind else 0.0
        return self.free[name].prior or Prior("Normal", centre, MEAN_PRIOR_SD)

    def check(self, data: Trials) -> None:
        """Raise if the model cannot be run on these trials."""
        if self.needs_binary_rewards:
            data.require_binary_rewards(self.name)

    @shown_whole
    def table(self) -> pd.DataFrame:
        """Each parameter's setting, link and priors."""
        rows = {}
        for name, setting in self._settings_by_level().items():
            if isinstance(setting, Free):
                spread = "pooled" if setting.pooled else str(setting.sd_prior)
                spread += "" if setting.sd == "~ 1" else f" {setting.sd}"
                effects = "" if setting.formula == "~ 1" else str(setting.effect_prior)
                priors = [str(self.prior(name)), effects, spread]
                rows[name] = [setting.formula, str(self.link(name)), *priors]
            else:
                said = (
                    f"tied to {setting.target}"
                    if isinstance(setting, Tie)
                    else f"fixed at {setting}"
                )
                rows[name] = [said, "", "", "", ""]
        columns = ["setting", "link", "mean prior", "effect prior", "sd prior"]
        return pd.DataFrame.from_dict(rows, orient="index", columns=columns).rename_axis(
            "parameter"
        )

    def _settings_by_level(self) -> dict[str, Setting]:
        flat: dict[str, Setting] = {}
        for name, setting in self.settings.items():
            if not isinstance(setting, ByLevel):
                flat[name] = setting
                continue
            for level, each in setting.settings.items():
                flat[setting.names(name).get(level, f"{name}[{setting.column}={level}]")] = each
        return flat

    def _heading(self) -> str:
        options = "".join(f", {option}={getattr(self, option)!r}" for option in self.options)
        effects = "correlated" if self.correlated else "independent"
        return f"{self.name}{options}, with {effects} subject effects"

    def __repr__(self) -> str:
        return f"{self._heading()}\n{self.table().to_string()}"

    def _repr_html_(self) -> str:
        return f"<p>{escape(self._heading())}</p>{self.table().to_html()}"


def elapse_and_update(
    model: Model, state: State, trial: Trial, action: Tensor, p: Values
) -> Changes:
    """The changes from `Model.elapse` and then, where there is feedback, from `Model.update`."""
    now = vars(state)
    changes = checked_changes(model, model.elapse(state, trial, action, p), now)
    now, has_feedback = now | changes, trial.has("reward")
    with trial.recording_only_if(has_feedback):
        # The update is worked out even where it is discarded, so it needs a valid action.
        chosen, reward = pt.maximum(action, 0).astype("int64"), trial.outcome("reward")
        taught = model.update(SimpleNamespace(**now), trial, chosen, reward, p)
    for name, changed in checked_changes(model, taught, now).items():
        changes[name] = pt.switch(has_feedback, changed, now[name])
    return changes


def checked_changes(model: Model, changes: Changes, state: Changes) -> Changes:
    """The changes as tensors of floats. Raises if one names no part of the state."""
    if not isinstance(changes, Mapping):
        raise InputError(f"{model.name} must return its changes as a dict, such as {{'Q': Q}}.")
    for name in changes.keys() - state.keys():
        raise unknown_name(f"The initial state of {model.name} has no", name, state)
    return {name: pt.as_tensor(value).astype(float) for name, value in changes.items()}


def fixed_for(model: Model, data: Trials) -> Model:
    """The model with whatever it leaves to the trials decided by these ones."""
    return model.replaced(**defaults) if (defaults := model.defaults_for(data)) else model


def known_classes() -> list[type[Model]]:
    """The built-in models, and every other that has been defined."""
    return list(
        dict.fromkeys([*built_in_models(MODELS | WRAPPERS).values(), *Model.defined.values()])
    )


def unknown_parameter(complaint: str, name: str, known: Iterable[str]) -> InputError:
    """Another model's parameter is no misspelling: ``wm_weight`` does not mean ``rl_weight``."""
    if owners := [cls.__name__ for cls in known_classes() if name in cls.parameters]:
        return InputError(
            f"{complaint} {name!r}, which belongs to {', '.join(owners)}. The choices are: "
            f"{', '.join(known)}."
        )
    return unknown_name(complaint, name, known)


def check_model(model: Any) -> None:
    if not isinstance(model, Model):
        shown = f"the class {model.__name__}" if isinstance(model, type) else _kind(model)
        raise InputError(
            f"The model comes first, and here it is {shown}. Give one such as bc.RL(), with its "
            "brackets."
        )


def check_pair(model: Any, data: Any) -> None:
    """Raise unless these are a model and trials on which it can run."""
    check_model(model)
    if not isinstance(data, Trials):
        raise InputError(f"data is {_kind(data)}. Read it first: data = bc.read_trials(...).")
    if data is not model.saved_trials:
        model.check(data)


def _kind(value: Any) -> str:
    return f"the text {value!r}" if isinstance(value, str) else f"a {type(value).__name__}"
