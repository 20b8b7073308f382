"""Simulated learners, from the same step as the likelihood, and what they predict."""

from bayescat.simulation.population import Population
from bayescat.simulation.prediction import Prediction
from bayescat.simulation.predictive import predict, predict_prior
from bayescat.simulation.simulate import simulate
from bayescat.simulation.simulator import Simulator
from bayescat.simulation.writing import write_trials

__all__ = [
    "Population",
    "Prediction",
    "Simulator",
    "predict",
    "predict_prior",
    "simulate",
    "write_trials",
]
