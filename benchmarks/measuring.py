"""Timing, in processor time, so that other programs disturb it less."""

from collections.abc import Callable
from functools import partial
from time import process_time

import numpy as np

import bayescat as bc


def seconds(function: Callable, *arguments: object, repeats: int = 1) -> float:
    started = process_time()
    for _ in range(repeats):
        function(*arguments)
    return (process_time() - started) / repeats


def gradient_function(model: bc.Model, data: bc.Trials) -> tuple[Callable, np.ndarray]:
    """The whole log-density and its gradient, as `pm.sample` calls them, and a typical point."""
    pymc_model = bc.build_model(model, data)
    function = pymc_model.logp_dlogp_function(ravel_inputs=True)
    function.set_extra_values({})
    centres = pymc_model.initial_point()
    point = np.random.default_rng(0).normal(0, 0.5, sum(x.size for x in centres.values()))
    point[: len(model.free)] += centres["coefficient"]
    return function, point


def gradients_in_lanes(model: bc.Model, data: bc.Trials, n_vectors: int = 8) -> Callable:
    """A call of `Likelihood.gradient` at typical values, after one that has made its kernel."""
    likelihood = bc.Likelihood(model, data)
    centres = [
        likelihood.hierarchy.coefficient_priors[k].distribution.median()
        for k in likelihood.coefficients
    ]
    shape = n_vectors, len(data.subjects), len(centres)
    function = partial(likelihood.gradient, np.random.default_rng(0).normal(centres, 0.5, shape))
    function()
    return function
