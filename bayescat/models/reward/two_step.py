"""Planning against habit (Daw et al., 2011), as fitted by Kool, Cushman & Gershman (2016)."""

from math import log

import pytensor.tensor as pt

from bayescat.data import Trials
from bayescat.data.labels import counted, listed
from bayescat.engine import Tensor
from bayescat.errors import InputError
from bayescat.modelling.links import Link
from bayescat.modelling.model import Changes, Model, State, Values
from bayescat.modelling.observation import Observation
from bayescat.modelling.parameters import Parameter, tie
from bayescat.modelling.policies import softmax_policy
from bayescat.modelling.trial import Trial


class TwoStep(Model):
    """A mixture of model-based and model-free values, for the two-step task.

    A trial has an ``action``, the ``state`` that it led to, a ``second_action`` and a reward.
    ``key_stickiness`` also needs ``left``, the action that was shown on the left. The likelihood's
    parts are ``choice`` and ``second_choice``.
    """

    equations = """
        T[a, state] = common for the pairing seen more often so far, 1 - common for the other,
                      and 0.5 on a tie
        planned[a] = sum over states of T[a, state] * max(Q2[state])
        p(action) = softmax(inverse_temperature * (planning_weight * planned
                    + (1 - planning_weight) * Q1 + stickiness * [last action]
                    + key_stickiness * [on the side last pressed]))
        p(second_action) = softmax(second_inverse_temperature * Q2[state])
        d1 = Q2[state, second_action] - Q1[a];  d2 = r - Q2[state, second_action]
        Q1[a] += learning_rate * (d1 + trace * d2)
        Q2[state, second_action] += second_learning_rate * d2
        Q1 and Q2 start at 0; a trial that lacks either action is skipped
    """
    parameters = {
        "learning_rate": Parameter("logit"),
        "trace": Parameter("logit"),
        "planning_weight": Parameter("logit"),
        "inverse_temperature": Parameter("log", centre=1),
        "stickiness": Parameter(Link("identity", scale=0.3)),
        "second_learning_rate": Parameter("logit", default=tie("learning_rate")),
        "second_inverse_temperature": Parameter("log", 1, default=tie("inverse_temperature")),
        "key_stickiness": Parameter(Link("identity", scale=0.3), default=0),
        "common": Parameter("logit", centre=log(0.7 / 0.3), default=0.7),
    }

    def check(self, data: Trials) -> None:
        frame = data.frame
        for column in "action", "state", "second_action":
            if column not in frame:
                raise InputError(
                    f"TwoStep needs the column {column!r}, which {data.source} lacks. Name yours "
                    f"with columns={{{column!r}: ...}}."
                )
            if len(labels := data.labels_of(column)) != 2:
                raise InputError(
                    f"TwoStep needs two values of {column}, and {data.source} has "
                    f"{listed(labels)}. Number each state's second actions alike, and leave the "
                    "cells of a miss empty."
                )
        if n_empty := int((frame["second_action"].notna() & frame["state"].isna()).sum()):
            raise InputError(f"state is empty on {counted(n_empty, 'trial')} with a second_action.")

    def initial_state(self, observation: Observation, p: Values) -> Changes:
        # `lead` counts transitions from action i to state i, less the others. A side is -1 or 1.
        values = {"Q1": pt.zeros(2), "Q2": pt.zeros((2, 2))}
        return values | {"lead": 0.0, "is_last": pt.zeros(2), "last_side": 0.0}

    def step(self, state: State, trial: Trial, p: Values) -> Changes:
        same = 0.5 + pt.sign(state.lead) * (p.common - 0.5)
        best, side = state.Q2.max(axis=1), sides(trial, p)
        planned = trial.record("planned_value", same * best + (1 - same) * best[::-1])
        Q1 = trial.record("cached_value", state.Q1)
        values = p.planning_weight * planned + (1 - p.planning_weight) * Q1
        values += p.stickiness * state.is_last + p.key_stickiness * (side * state.last_side > 0)
        first = trial.respond("action", softmax_policy(p.inverse_temperature * values))

        reached = trial.outcome("state")
        logits = p.second_inverse_temperature * state.Q2[reached]
        second = trial.respond("second_action", softmax_policy(logits))

        Q2, has_feedback = state.Q2[reached, second], trial.has("reward")
        with trial.recording_only_if(has_feedback):
            d1 = trial.record("prediction_error", Q2 - Q1[first])
            d2 = trial.record("second_prediction_error", trial.outcome("reward") - Q2)
        return {
            "Q1": Q1[first].inc(has_feedback * p.learning_rate * (d1 + p.trace * d2)),
            "Q2": Q2.inc(has_feedback * p.second_learning_rate * d2),
            "lead": state.lead + 2 * pt.eq(first, reached) - 1,
            "is_last": pt.eq(pt.arange(2), first),
            "last_side": side[first],
        }


def sides(trial: Trial, p: Values) -> Tensor:
    """For each action, -1 if it is on the left and else 1; or 0 where sides play no part."""
    if isinstance(p.key_stickiness, pt.TensorConstant) and not p.key_stickiness.data:
        return pt.zeros(2)
    data = trial.data
    left = data.choices("left", data.actions) if "left" in data.frame else None
    if left is None or (left[data.timeline.action >= 0] < 0).any():
        raise InputError(
            "key_stickiness needs the column 'left': on every answered trial, the action that was "
            f"shown on the left, as {listed(data.actions)}."
        )
    return pt.switch(pt.eq(pt.arange(2), trial.of_trial(left)), -1.0, 1.0)
