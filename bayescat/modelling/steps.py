"""How trials become a model's steps: one each, unless a response is repeated within a trial."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bayescat.data import Trials


@dataclass(frozen=True)
class Events:
    """The repeated responses of a study, in time order."""

    trial: np.ndarray  # positions in the timeline
    option: np.ndarray

    def counts(self, n_trials: int, n_options: int) -> np.ndarray:
        """How often each option was taken, as (trial, option)."""
        cells = self.trial * n_options + self.option
        return np.bincount(cells, minlength=n_trials * n_options).reshape(n_trials, n_options)


@dataclass(frozen=True)
class Repeats:
    """A response that is made again and again before a trial's others, until its last option.

    Attributes
    ----------
    name
        That of the response, and of its part of the likelihood.
    labels
        Its options. The last one stops the repeats, and is not among `events`.
    events
        What the trials hold of it; None if they do not record it.
    is_known
        For each trial, whether it is recorded. Where it is not, the repeats stop at once.
    most
        After this many repeats they are made to stop, and that is not scored.
    """

    name: str
    labels: tuple[str, ...]
    events: Events | None
    is_known: np.ndarray
    most: int

    @property
    def stop(self) -> int:
        """The position of the option that ends the repeats."""
        return len(self.labels) - 1

    def is_forced(self, events: Events) -> np.ndarray:
        """For each trial, whether its repeats were made to stop."""
        return np.bincount(events.trial, minlength=len(self.is_known)) >= self.most

    def observe(self, trial: Any) -> Any:
        """What the model's methods are given as their observation."""
        return trial

    def require_events(self) -> Events:
        """The recorded events. Raises an `InputError` if there are none to score."""
        raise NotImplementedError

    def write(self, simulated: Trials, events: Events, is_forced: np.ndarray) -> Trials:
        """The simulated trials with these events recorded in them."""
        raise NotImplementedError


@dataclass(frozen=True)
class Steps:
    """The steps that the recorded responses spell out. Each array has a value for every step.

    Attributes
    ----------
    trial
        Its trial's position in the timeline.
    starts
        The first step of each episode, and then the number of steps.
    observed
        The repeated response's option or, on a trial's last step, the action; -1 on a miss.
    has_stopped
        Whether the repeats are over, so that the trial's other responses are made.
    n_repeats, last_repeat, repeated
        Of the trial's repeats before this step: how many, the last one's option or -1, and a bit
        for each option that has been taken.
    """

    trial: np.ndarray
    starts: np.ndarray
    observed: np.ndarray
    has_stopped: np.ndarray
    n_repeats: np.ndarray
    last_repeat: np.ndarray
    repeated: np.ndarray

    @classmethod
    def of(cls, data: Trials, repeats: Repeats | None) -> Steps:
        timeline, n_trials = data.timeline, len(data.timeline)
        if repeats is None:
            none, every = np.zeros(n_trials, np.int64), np.arange(n_trials)
            return cls(every, timeline.starts, timeline.action, none == 0, none, none - 1, none)
        events = repeats.require_events()
        n_events = np.bincount(events.trial, minlength=n_trials)
        n_steps = n_events + 2 * (timeline.action >= 0)  # with the stop, and the action
        firsts = np.append(0, np.cumsum(n_steps))
        trial = np.repeat(np.arange(n_trials), n_steps)
        position = np.arange(len(trial)) - firsts[trial]
        is_event, has_stopped = position < n_events[trial], position > n_events[trial]
        observed = np.where(has_stopped, timeline.action[trial], repeats.stop)
        observed[is_event] = events.option
        repeated = np.zeros(len(trial), np.int64)
        for option in range(repeats.stop):
            is_this = is_event & (observed == option)
            earlier = np.cumsum(is_this) - is_this
            repeated += (earlier > earlier[firsts[trial]]) << option
        last = np.where(np.roll(is_event, 1) & (position > 0), np.roll(observed, 1), -1)
        n_repeats = np.minimum(position, n_events[trial])
        return cls(trial, firsts[timeline.starts], observed, has_stopped, n_repeats, last, repeated)
