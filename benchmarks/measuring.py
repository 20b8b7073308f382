"""Timing, in processor time, so that other programs disturb it less."""

from collections.abc import Callable
from time import process_time

import numpy as np

import bayescat as bc
from bayescat.hierarchy import Hierarchy
from bayescat.modelling.scoring import Scorer
from bayescat.sampling.centring import Centring
from bayescat.sampling.sampler import Sampler


def seconds(function: Callable, *arguments: object, repeats: int = 1) -> float:
    started = process_time()
    for _ in range(repeats):
        function(*arguments)
    return (process_time() - started) / repeats


def gradient_function(
    model: bc.Model, data: bc.Trials, threads: int = 1
) -> tuple[Callable, np.ndarray]:
    """The whole log-density and its gradient, as the sampler calls them, and a typical point."""
    hierarchy = Hierarchy(model, data)
    program = Scorer(model, data, hierarchy.slots).program
    sampler = Sampler(hierarchy, program, cores=1, progress=False, threads=threads)
    density = sampler.density(Centring.none(hierarchy))
    point = np.random.default_rng(0).normal(0, 0.5, density.size)
    centres = [prior.distribution.median() for prior in hierarchy.coefficient_priors]
    point[: len(centres)] += centres
    return density.at, point
