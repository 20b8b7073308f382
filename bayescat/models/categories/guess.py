"""Responding without regard to the stimulus."""

import pytensor.tensor as pt

from bayescat.modelling.model import Changes, Model, State, Values
from bayescat.modelling.observation import Observation
from bayescat.modelling.parameters import Parameter
from bayescat.modelling.trial import Trial


class Guess(Model):
    """The same preferences on every trial. Nothing is free until ``bias`` is."""

    equations = """
        p[a] is proportional to bias[a], among the options on offer
    """
    parameters = {"bias": Parameter("softmax", default="equal", by="action")}

    def initial_state(self, observation: Observation, p: Values) -> Changes:
        return {}

    def step(self, state: State, trial: Trial, p: Values) -> Changes:
        trial.respond("action", pt.log(p.bias))
        return {}
