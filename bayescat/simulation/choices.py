"""Lets a model act where a trial is one step."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pytensor.tensor as pt

from bayescat.data import Trials
from bayescat.engine import Tensor
from bayescat.modelling.model import Changes, Model, Response, initial_state
from bayescat.modelling.scoring import Scorer, Slots
from bayescat.simulation.script import Script, checked, sample, with_tables


class ChoiceEnvironment:
    """The scorer's steps, with uniform noise in the place of the observed actions."""

    def __init__(
        self, model: Model, design: Trials, slots: Mapping[str, Slots], script: Script
    ) -> None:
        scorer = Scorer(model, design, slots)
        sequences, observation = scorer.steps.sequences, scorer.steps.observation
        self._model, self._is_answered = model, script.is_answered
        self._placeholder = np.zeros((len(design.timeline), observation.n_actions))
        payoffs = sequences.lookup(self._placeholder)[sequences.index(scorer.steps.trial)]
        is_answered, outputs = sequences.column(script.is_answered), []

        def respond(log_probabilities: Tensor) -> Response:
            action, reported = sample(log_probabilities, observation.n_actions, sequences.observed)
            outputs.append(pt.switch(is_answered, reported, -1))
            return Response(pt.switch(is_answered, action, -1), payoffs[action.astype("int64")])

        def advance(state: Changes) -> tuple[Changes, list[Tensor]]:
            return model.step(state, observation, scorer.p, respond)[0], outputs

        self._program = sequences.trace(initial_state(model, observation, scorer.p), advance)

    def run(
        self, values: np.ndarray, payoffs: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, None]:
        """Each trial's action. `payoffs` is (trial, action), with -1 for no feedback."""
        data = with_tables(self._program.data, [(self._placeholder, payoffs)])
        data = replace(data, observed=rng.random(len(payoffs)))
        return checked(self._model, self._program.run(values, data)[0]), None
