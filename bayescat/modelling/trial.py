"""The trial that a model's step is given. Handlers supply its responses and outcomes."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
import pytensor.tensor as pt

from bayescat.data import Trials
from bayescat.engine import Sequences, Tensor
from bayescat.errors import InputError
from bayescat.modelling.observation import Observation
from bayescat.modelling.policies import offering, over_the_offer
from bayescat.modelling.steps import Repeats
from bayescat.modelling.stimulus import OfTrial
from bayescat.modelling.timing import Timing

REWARDS = ("reward", "forgone_reward")  # on the scale from 0 to 1
AMOUNTS = (*REWARDS, "gain", "loss")  # the outcomes that are numbers, and not positions


@dataclass(frozen=True)
class Progress:
    """How far a trial's repeated response has come. The fields are as in `Steps`."""

    has_stopped: Tensor
    n_repeats: Tensor
    last_repeat: Tensor
    repeated: Tensor


@dataclass(frozen=True)
class Response:
    """One response of a step: the policy as the model gave it, and over the options on offer.

    For a timed action the second is that of the decision process, where it has a closed form.
    """

    labels: tuple[Any, ...]
    policy: Tensor
    log_probabilities: Tensor
    chosen: Tensor


def part_name(column: str) -> str:
    """A response's part of the likelihood: ``choice`` for ``action``, and so on."""
    return f"{column.removesuffix('action')}choice" if column.endswith("action") else column


class Trial(Observation):
    """An observation that also gives the trial's responses and outcomes, by column.

    Where a column is empty, as on a miss or without feedback, its value is 0 and the step changes
    nothing, unless the step has asked `has` about that column.
    """

    progress: Progress
    timing: Timing | None = None
    _timer: Callable[[Tensor], Timing] | None = None

    def __init__(
        self, data: Trials, sequences: Sequences, of_trial: OfTrial, repeats: Repeats | None
    ) -> None:
        super().__init__(data, sequences, of_trial)
        self.repeats = repeats
        self.responses: dict[str, Response] = {}
        self._values: dict[str, Tensor] = {}
        self._masks: dict[str, Tensor] = {}
        self._guarded: set[str] = set()

    def respond(self, column: str, log_probabilities: Tensor) -> Tensor:
        """The response in this column, as a position among its sorted labels.

        Scoring takes it from the data, and simulation draws it with these log-probabilities.
        """
        policy, repeats = pt.as_tensor(log_probabilities), self.repeats
        is_repeated = repeats is not None and column == repeats.name
        labels = repeats.labels if repeats and is_repeated else self.data.labels_of(column)
        # A repeated response and the next may share a policy, of which each takes the first part.
        n_options = policy.type.shape[0] if policy.ndim == 1 else 0
        if n_options not in (None, len(labels)) and not (repeats and n_options > len(labels)):
            raise InputError(
                f"The policy must return one log-probability for each {column}: {list(labels)}."
            )
        if column in self.responses:
            raise InputError(f"A step can ask for the response in {column!r} only once.")
        offered = policy
        if column == "action" and self.data.options:
            if repeats:
                raise InputError(f"A model of {repeats.name} cannot run on trials with options.")
            offered = over_the_offer(policy, self.offered)
        if column == "action" and self._timer:
            self.timing = self._timer(offered)
            offered = offered if self.timing.log_choice is None else self.timing.log_choice
        chosen, self._masks[column] = self._respond(column, offered, len(labels))
        self._values[column] = pt.maximum(chosen, 0).astype("int64")
        self.responses[column] = Response(labels, policy, offered, self._values[column])
        return self._values[column]

    def time_the_action(self, timer: Callable[[Tensor], Timing]) -> None:
        """Give the action a reaction time. `timer` makes their distribution from its policy."""
        self._timer = timer

    def outcome(self, column: str) -> Tensor:
        """What followed the responses so far.

        ``reward`` and ``forgone_reward`` lie from 0 to 1, and ``gain`` and ``loss`` are in the
        file's units. Any other outcome is a position among its column's sorted labels.
        """
        self._require_a_response(column)
        if column not in self._values:
            value, self._masks[column] = self._outcome(column)
            self._values[column] = value if column in AMOUNTS else value.astype("int64")
            if column not in self._guarded:
                self._is_recording = self._is_recording & self._masks[column]
        return self._values[column]

    def has(self, column: str) -> Tensor:
        """Whether the trial has this response or outcome. Asking leaves that case to the step."""
        self._guarded.add(column)
        if column not in self._masks:
            self.outcome(column)
        return self._masks[column]

    @property
    def correct_action(self) -> Tensor:
        """The correct action, counted like actions; -1 where it is not known."""
        self._require_a_response("correct_action")
        return self._correct_action().astype("int64")

    @property
    def taught(self) -> Tensor:
        """The action that the feedback shows to be right; -1 where it shows none.

        That is the correct action under corrective feedback. Otherwise it is the action that was
        taken if that paid in full, and if it paid nothing, the other of two on offer.
        """
        reward = self.outcome("reward")
        taught, action = self.correct_action, self._values["action"]
        if self.data.feedback != "corrective":
            others = (self.offered * np.arange(self.n_actions)).sum() - action
            other = pt.switch(pt.eq(self.offered.sum(), 2) & pt.eq(reward, 0), others, -1)
            taught = pt.switch(pt.eq(reward, 1), action, other)
        return pt.switch(self._masks["reward"], taught, -1).astype("int64")

    @property
    def points(self) -> Tensor:
        """The reward in the file's units."""
        if self.data.high_above is not None:
            raise InputError("This model learns from points. Read the trials without high_above.")
        low, high = self.data.reward_range
        points = low + (high - low) * self.outcome("reward")
        # Rounding must not give 0 points a sign.
        return pt.switch(abs(points) < 1e-12 * (high - low), 0.0, points)

    def column(self, name: str) -> Tensor:
        """This trial's value in a numeric column of the trial table."""
        if name == "reward":
            return self.outcome(name)
        if name in ("action", "correct_action"):
            self._require_a_response(name)
            if self.data.actions != tuple(range(self.n_actions)):
                instead = "observation.correct_action" if name != "action" else "the action given"
                raise InputError(
                    f"The column {name!r} holds labels, {list(self.data.actions)}, but a model "
                    f"counts actions from 0. Use {instead}, which is counted that way."
                )
            return self._values[name] if name == "action" else self.correct_action
        return super().column(name)

    @contextmanager
    def stepping(self) -> Iterator[None]:
        """Begin a step afresh. Until its action is taken, policies run over the offer."""
        self.responses, self._values, self._masks, self._guarded = {}, {}, {}, set()
        self.latents, self.latents_by_action, self._is_recording = {}, {}, pt.constant(True)
        is_limited = bool(self.data.options)
        with offering(lambda: self.offered if is_limited and not self.responses else None):
            yield

    @property
    def required(self) -> list[str]:
        """The columns that the step has used without asking whether they are there."""
        return [column for column in self._masks if column not in self._guarded]

    @property
    def is_whole(self) -> Tensor | None:
        """Whether the trial has all the `required` columns; None if there are none."""
        masks = [self._masks[column] for column in self.required]
        return reduce(pt.and_, masks) if masks else None

    def causes(self) -> tuple[str, ...]:
        """The columns on which the next outcome depends: the last response, and its situation."""
        known = [name for name in self._values if name not in AMOUNTS]
        responses = [k for k, name in enumerate(known) if name in self.responses]
        first = responses[-2] + 1 if len(responses) > 1 else 0
        return tuple(known[first : responses[-1] + 1])

    def refuse_unfinished_step(self, model_name: str) -> None:
        """Raise unless the step has made an action, and has used the exemplars rightly."""
        if "action" not in self.responses:
            raise InputError(f"{model_name}.step must call trial.respond('action', ...).")
        self._refuse_unmasked_padding(model_name)

    def _require_a_response(self, column: str) -> None:
        if not self.responses:
            raise InputError(
                f"The model reads {column!r} before it has responded, which would let it see the "
                "future. Read it in `update`, and keep what `policy` needs in the state."
            )

    def _respond(self, column: str, log_p: Tensor, n_options: int) -> tuple[Tensor, Tensor]:
        """The response, and whether there is one."""
        raise NotImplementedError

    def _outcome(self, column: str) -> tuple[Tensor, Tensor]:
        """The outcome or else 0, and whether there is one."""
        raise NotImplementedError

    def _correct_action(self) -> Tensor:
        return self.of_trial(self.data.timeline.correct_action)


def recorded_outcome(data: Trials, column: str) -> np.ndarray:
    """An outcome along the timeline as `Trial.outcome` gives it, and NaN where there was none."""
    timeline = data.timeline
    if column == "reward":
        return timeline.reward
    labels = data.labels_of(column)
    if column not in AMOUNTS:
        values = data.choices(column, labels)
        return np.where((values >= 0) & (timeline.action >= 0), values, np.nan)
    if data.frame[column].dtype.kind not in "iuf":
        raise InputError(f"The model reads the outcome {column!r}, which must hold numbers.")
    values = np.where(
        timeline.action >= 0, data.frame[column].to_numpy(float)[timeline.row], np.nan
    )
    return data.as_rewards(values) if column in REWARDS else values
