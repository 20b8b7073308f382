"""The base of the models that give reaction times to another model's choices."""

from collections.abc import Collection
from functools import partial
from typing import Any, ClassVar, Protocol, Self

import numpy as np
import pandas as pd
import pytensor.tensor as pt

from bayescat.data import Trials
from bayescat.engine import Tensor
from bayescat.errors import InputError
from bayescat.modelling.logarithms import log_add, log_or
from bayescat.modelling.model import Changes, Model, State, Values, check_model
from bayescat.modelling.observation import Observation
from bayescat.modelling.parameters import Parameter
from bayescat.modelling.policies import IMPOSSIBLE
from bayescat.modelling.timing import refuse_trials
from bayescat.modelling.trial import Trial

OUTLIER = Parameter("logit", centre=float(np.log(0.02 / 0.98)), default=0.02)

_LONGEST_WITHOUT_DATA, _LONGEST_DEADLINE = 5.0, 120.0  # seconds


class Process(Protocol):
    """A decision among the options on offer, which it knows by position. Times are from its start.

    Its methods are those of `Timing`, before outliers and the non-decision time.
    """

    @property
    def n_uniforms(self) -> int:
        """How many uniform numbers `draw` takes."""

    def log_in_time(self, limit: Tensor | None) -> Tensor | None:
        """For each option, the log-probability of ending there by `limit`, if that is known."""

    def log_density(self, option: Tensor, time: Tensor) -> Tensor:
        """Of ending at this option at this time, which is positive."""

    def log_survival(self, time: Tensor) -> Tensor:
        """The log-probability of not having ended by this time, which is positive."""

    def draw(self, uniforms: Tensor, limit: Tensor | None) -> tuple[Tensor, Tensor, list[Tensor]]:
        """An option, whether it is reached by `limit`, and the numbers that `times` takes."""

    def times(self, *numbers: np.ndarray) -> np.ndarray:
        """The times of many draws."""


class Timed(Model):
    """Lets a learner's policy drive a decision process. A subclass writes `process`.

    It has the parameters of both. One of its own whose name the learner uses too gets the class's
    name in front, as in ``race_drift_sd``.
    """

    options = {"deadline": (), "longest": ()}
    n_options: ClassVar[int | None] = None  # how many must be on offer, if it matters
    equations = """
        a share `outlier` of responses is an even guess, at a uniform time from 0 to `longest`
        with a deadline, `longest` is the deadline, and a miss has the probability
            (1 - outlier) * P(nothing has finished by then)
    """
    deadline: float | str | None
    longest: float | None

    def __init__(self, model: Model, **settings: Any) -> None:
        check_model(model)
        if isinstance(model, Timed):
            raise InputError(f"{model.name} has reaction times already. Give its learner alone.")
        cls, self.inner = type(self), model
        self._names = cls.names_beside(model.parameters)
        for name in settings.keys() & cls.parameters.keys() & model.parameters.keys():
            raise InputError(
                f"Both {cls.__name__} and {model.name} have a {name}. Write {self._names[name]}= "
                f"for the first, and give the second to {model.name}(...)."
            )
        own = {
            name: self.parameters.get(name, cls.parameters[k]) for k, name in self._names.items()
        }
        stated = (
            f"{model.equations.rstrip()}\n        these probabilities p then drive the response:"
        )
        vars(self).update(
            parameters=model.parameters | own,
            options={name: (getattr(model, name),) for name in model.options} | cls.options,
            equations=stated + cls.equations if model.equations and cls.equations else "",
            needs_binary_rewards=model.needs_binary_rewards,
        )
        super().__init__(**{"correlated": model.correlated, **model.settings, **settings})
        self._share_settings()

    @classmethod
    def names_beside(cls, taken: Collection[str]) -> dict[str, str]:
        """What each of the class's parameters is called, given the names that its learner uses."""
        return {k: f"{cls.__name__.lower()}_{k}" if k in taken else k for k in cls.parameters}

    @property
    def name(self) -> str:
        return f"{type(self).__name__}({self.inner.name})"

    @property
    def learner(self) -> Model:
        return self.inner

    def replaced(self, **settings: Any) -> Self:
        model = super().replaced(**settings)
        model._share_settings()
        return model

    def _share_settings(self) -> None:
        """Keep the learner's settings in step with these, and check the options."""
        self.inner = self.inner.replaced(**{k: self.settings[k] for k in self.inner.parameters})
        if self.deadline is not None and self.longest is not None:
            raise InputError("With a deadline, outliers run up to it. Leave out longest.")
        for name, given in ("deadline", self.deadline), ("longest", self.longest):
            is_column = name == "deadline" and isinstance(given, str)
            is_time = type(given) in (int, float) and 0 < given < np.inf  # type: ignore[operator]
            if not (given is None or is_column or is_time):
                raise InputError(f"{name}={given!r} must be a positive number of seconds.")

    def defaults_for(self, data: Trials) -> dict[str, Any]:
        defaults = self.inner.defaults_for(data)
        if self.deadline is None and self.longest is None:
            rt = pd.to_numeric(data.frame.get("rt", pd.Series(np.nan, data.frame.index)), "coerce")
            rt = rt[data.frame["action"].notna() & (rt > 0) & (rt < np.inf)]
            defaults["longest"] = float(rt.max()) if len(rt) else _LONGEST_WITHOUT_DATA
        return defaults

    def deadlines(self, data: Trials) -> np.ndarray:
        frame, timeline = data.frame, data.timeline
        if not isinstance(self.deadline, str):
            return np.full(len(timeline), self.deadline or np.inf, float)
        if self.deadline not in frame or frame[self.deadline].dtype.kind not in "iuf":
            raise InputError(f"deadline={self.deadline!r} names no column of numbers.")
        return frame[self.deadline].to_numpy(float)[timeline.nearest_row]

    def check(self, data: Trials) -> None:
        self.inner.check(data)
        if self.inner.repeats(data):
            raise self._not_one_choice()
        timeline, is_timed = data.timeline, data.timeline.action >= 0
        if self.deadline is not None:
            is_valid = (self.deadlines(data) > 0) & (self.deadlines(data) <= _LONGEST_DEADLINE)
            in_range = f"needs a deadline in seconds, above 0 and at most {_LONGEST_DEADLINE:g}."
            refuse_trials(data, ~is_valid, in_range)
            gap = "is followed by a missed trial that has no row, and a deadline scores misses."
            refuse_trials(data, timeline.row < 0, f"{gap} Add the rows.")
        if self.deadline is not None or not is_timed.any():
            is_timed = timeline.row >= 0
        if self.n_options:
            is_wrong = is_timed & (data.offered.sum(axis=1) != self.n_options)
            needs = f"does not offer the {self.n_options} options that {type(self).__name__} needs."
            refuse_trials(data, is_wrong, f"{needs} Race takes any number.")

    def check_estimable(self, data: Trials) -> None:
        self.inner.check_estimable(data)
        missed = data.frame[data.frame["action"].isna() & data.frame["subject"].isin(data.included)]
        if self.deadline is not None and len(missed) and not missed["scored"].any():
            raise InputError(
                "With a deadline the misses are evidence of slow decisions, but every one has "
                "scored = 0, which would bias the estimates. Give them scored = 1."
            )

    def process(self, log_p: Tensor, is_offered: Tensor, trial: Trial, p: Values) -> Process:
        """The decision, from the learner's log-probability of each option in the offer's order."""
        raise NotImplementedError(f"{self.name} needs a process method.")

    def initial_state(self, observation: Observation, p: Values) -> Changes:
        return self.inner.initial_state(observation, p)

    def step(self, state: State, trial: Trial, p: Values) -> Changes:
        own = type(p)(**{name: getattr(p, given) for name, given in self._names.items()})
        trial.time_the_action(partial(_WithOutliers, self, trial, own))
        changes = self.inner.step(state, trial, p)
        if len(trial.responses) > 1:
            raise self._not_one_choice()
        return changes

    def _not_one_choice(self) -> InputError:
        return InputError(
            f"{type(self).__name__} needs a model that makes one choice a trial, and "
            f"{self.inner.name} makes several responses."
        )


class _WithOutliers:
    """The `Timing` of a trial: a process after a non-decision time, or else a stray key."""

    def __init__(self, model: Timed, trial: Trial, p: Values, policy: Tensor) -> None:
        self._p, self._n_offered = p, trial.offered.sum()
        self._actions = trial.in_offered_order
        log_p = pt.stack([policy[pt.maximum(action, 0)] for action in self._actions])
        is_offered = pt.stack(self._actions) >= 0
        self._process = model.process(log_p, is_offered, trial, p)
        self.n_uniforms = 3 + self._process.n_uniforms

        if isinstance(given := model.deadline or model.longest, str):
            self._longest = trial.column(given)
        else:  # as data and not a constant, so that the studies of a recovery share one kernel
            self._longest = trial.of_trial(np.full(len(trial.data.timeline), given, float))
        self._limit = None if model.deadline is None else self._longest - p.non_decision_time
        self._log_kept = log_or(1 - p.outlier, IMPOSSIBLE)
        self._log_guess = log_or(p.outlier, IMPOSSIBLE) - pt.log(self._n_offered)

        self.log_choice = None
        if (in_time := self._process.log_in_time(self._positive_limit)) is not None:
            if self._limit is not None:
                in_time = pt.switch(self._limit > 0, in_time, IMPOSSIBLE)
            answered = log_add(self._log_kept + in_time, self._log_guess)
            self.log_choice = pt.zeros(trial.n_actions) + IMPOSSIBLE
            for k, action in enumerate(self._actions):
                share = pt.special.log_softmax(answered, axis=-1)[k]
                is_this = pt.eq(np.arange(trial.n_actions), action)
                self.log_choice = pt.switch(is_this, share, self.log_choice)

    @property
    def _positive_limit(self) -> Tensor | None:
        return None if self._limit is None else pt.switch(self._limit > 0, self._limit, 1.0)

    def log_likelihood(self, action: Tensor, is_answered: Tensor, time: Tensor) -> Tensor:
        option = pt.add(
            *(k * pt.eq(x, action).astype("int64") for k, x in enumerate(self._actions))
        )
        has_begun = time > self._p.non_decision_time
        elapsed = pt.switch(has_begun, time - self._p.non_decision_time, 1.0)
        decided = pt.switch(has_begun, self._process.log_density(option, elapsed), IMPOSSIBLE)
        stray = pt.switch(
            time <= self._longest, self._log_guess - pt.log(self._longest), IMPOSSIBLE
        )
        total = log_add(self._log_kept + decided, stray)
        if self._limit is not None:
            missed = self._log_kept + pt.switch(has_begun, self._process.log_survival(elapsed), 0.0)
            total = pt.switch(is_answered, total, missed)
        return pt.switch(total < IMPOSSIBLE / 2, -np.inf, total)

    def draw(self, uniforms: Tensor) -> tuple[Tensor, list[Tensor]]:
        option, is_in_time, numbers = self._process.draw(uniforms[3:], self._positive_limit)
        if self._limit is not None:
            is_in_time &= self._limit > 0
        is_stray = uniforms[0] < self._p.outlier
        option = pt.switch(is_stray, pt.floor(uniforms[1] * self._n_offered), option)
        action = pt.add(*(pt.eq(option, k) * x for k, x in enumerate(self._actions)))
        stray_time = pt.switch(is_stray, uniforms[2] * self._longest, np.nan)
        latest = pt.constant(np.inf) if self._limit is None else self._longest
        own = [stray_time, self._p.non_decision_time, latest]
        return pt.switch(is_stray | is_in_time, action, -1), [*own, *numbers]

    def times(self, *numbers: np.ndarray) -> np.ndarray:
        stray_time, non_decision_time, latest, *others = numbers
        decided = np.minimum(non_decision_time + self._process.times(*others), latest)  # rounding
        return np.where(np.isnan(stray_time), decided, stray_time)
