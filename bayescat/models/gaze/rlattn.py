"""Learning where to look (Barnes, McColeman, Stepanova, Blair & Walshe, 2014)."""

from typing import Any

import numpy as np
import pytensor.tensor as pt

from bayescat.data import Trials
from bayescat.engine import Tensor
from bayescat.modelling.model import Changes, Model, State, Values, elapse_and_update
from bayescat.modelling.parameters import Parameter
from bayescat.models.gaze.knowledge import CATEGORY, MOVE, GazeObservation
from bayescat.models.gaze.looks import Looks


class RLAttn(Model[GazeObservation]):
    """An actor and a critic over knowledge states, which learn fixations and categories together.

    A step is a move (a fixation, or "decide") or, after "decide", the choice of a category.
    With `generalize=True` a new knowledge state starts from what the others have learned.
    """

    equations = """
        p(move) = softmax(Q[k] + novelty_bias * [feature unknown]
                          - refixation_penalty * [feature just fixated])
        p(category) = softmax(C[k])
        fixate: delta = V[k'] - access_cost - V[k], where k' is k with the feature revealed
        decide: delta = +-reward - V[k];  C[k, category] += learning_rate * delta
        either: Q[k, move] += learning_rate * delta;  V[k] += learning_rate * delta
        with generalize, rows start when first used: C[k] at the mean of the rows of C in use, and
            Q[k, decide] at D, where each outcome gives D += learning_rate * (+-reward - D)
    """
    parameters = {
        "learning_rate": Parameter("logit", centre=-2),
        "reward": Parameter("log", centre=1.5),
        "access_cost": Parameter("log", centre=-2.5),
        "novelty_bias": Parameter("identity", centre=1),
        "refixation_penalty": Parameter("identity", centre=1),
    }
    options = {"generalize": (False, True)}
    needs_binary_rewards = True
    generalize: bool

    def initial_state(self, observation: GazeObservation, p: Values) -> Changes:
        n_states, n_options = observation.n_states, observation.n_options
        return {
            "preferences": pt.zeros((n_states, 2, n_options)),  # Q[k] at MOVE, C[k] at CATEGORY
            "V": pt.zeros(n_states),
            # The rest is read only when generalizing.
            "is_used": pt.zeros((n_states, 2)),
            "decision_value": 0.0,
            "category_total": pt.zeros(n_options),
            "n_category_rows": 0.0,
        }

    def repeats(self, data: Trials) -> Looks:
        return Looks.of(data)

    def step(self, state: State, trial: Any, p: Values) -> Changes:
        policy = self.policy(state, trial, p)
        move, category = trial.respond("gaze", policy), trial.respond("action", policy)
        action = pt.switch(trial.has("gaze"), move, pt.switch(trial.has("action"), category, -1))
        return elapse_and_update(self, state, trial, action, p)

    def preferences(self, state: State, observation: GazeObservation) -> Tensor:
        """Q[k] or C[k], whichever this step chooses from."""
        row = observation.knowledge, observation.phase
        if not self.generalize:
            return state.preferences[row]
        fresh = pt.switch(
            observation.is_choosing,
            state.category_total / pt.maximum(state.n_category_rows, 1),
            state.decision_value * (np.arange(observation.n_options) == observation.decide),
        )
        return pt.switch(state.is_used[row], state.preferences[row], fresh)

    def policy(self, state: State, observation: GazeObservation, p: Values) -> Tensor:
        bias = p.novelty_bias * observation.unknown - p.refixation_penalty * observation.just_seen
        logits = self.preferences(state, observation) + pt.switch(observation.is_choosing, 0, bias)
        log_probabilities = pt.special.log_softmax(observation.restrict(logits), axis=-1)
        with observation.recording_only_if(observation.is_choosing):
            observation.record("decision_value", state.V[observation.knowledge])
        return log_probabilities

    def elapse(
        self, state: State, observation: GazeObservation, action: Tensor, p: Values
    ) -> Changes:
        """A fixation teaches by itself; "decide" waits for the category's outcome."""
        k, move = observation.knowledge, pt.maximum(action, 0).astype("int64")
        is_fixation = ~observation.is_choosing & (action >= 0) & (action < observation.decide)
        delta = state.V[observation.after(move)] - p.access_cost - state.V[k]
        change = is_fixation * p.learning_rate * delta
        changes = self._start_row(state, observation, action >= 0) if self.generalize else {}
        preferences = changes.get("preferences", state.preferences)
        return changes | {
            "preferences": preferences[k, MOVE, move].inc(change),
            "V": state.V[k].inc(change),
        }

    def _start_row(self, state: State, observation: GazeObservation, is_used: Tensor) -> Changes:
        row, values = (
            (observation.knowledge, observation.phase),
            self.preferences(state, observation),
        )
        is_new_category_row = is_used * observation.is_choosing * (1 - state.is_used[row])
        return {
            "preferences": state.preferences[row].set(values),
            "is_used": state.is_used[row].set(pt.maximum(state.is_used[row], is_used)),
            "category_total": state.category_total + is_new_category_row * values,
            "n_category_rows": state.n_category_rows + is_new_category_row,
        }

    def update(
        self, state: State, observation: GazeObservation, action: Tensor, reward: Tensor, p: Values
    ) -> Changes:
        k, outcome = observation.knowledge, p.reward * (2 * reward - 1)
        change = p.learning_rate * observation.record("prediction_error", outcome - state.V[k])
        preferences = state.preferences[k, CATEGORY, action].inc(change)
        average = state.decision_value
        return {
            "preferences": preferences[k, MOVE, observation.decide].inc(change),
            "V": state.V[k].inc(change),
            "decision_value": average + p.learning_rate * (outcome - average),
            "category_total": state.category_total[action].inc(change),
        }
