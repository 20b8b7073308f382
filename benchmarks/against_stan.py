"""Gradients and whole fits, side by side with tuned Stan, in processor time."""

from collections.abc import Iterator
from pathlib import Path
from time import process_time

import numpy as np
from arviz_stats.base import array_stats
from cmdstan import StanProgram
from measuring import gradient_function, gradients_in_lanes, seconds
from workloads import WORKLOADS, Workload

import bayescat as bc
from bayescat.fits.statistics import group_level

CHAINS, TUNE, DRAWS, SUBJECTS_IN_A_FIT = 4, 400, 1000, 10


def gradients(home: Path) -> Iterator[dict]:
    for name, make in WORKLOADS.items():
        for workload in make(), make(1):
            stan = StanProgram(workload.stan_name, workload.stan_data, home)
            ours, point = gradient_function(workload.model, workload.data)
            _check_same_density(workload, stan, ours, point)
            n = len(workload.model.free)
            start = {"mu": point[:n], "sigma": np.exp(point[n : 2 * n]), "z": point[2 * n :]}
            start["z"] = start["z"].reshape(-1, n)
            in_lanes = gradients_in_lanes(workload.model, workload.data)
            rounds = [
                (
                    stan.seconds_per_gradient(start),
                    seconds(ours, point, repeats=100),
                    seconds(in_lanes, repeats=20) / 8,
                )
                for _ in range(5)
            ]
            theirs, one, each = np.median(rounds, axis=0) * 1000
            size = {"model": name, "subjects": len(workload.data.subjects), "Stan, ms": theirs}
            yield size | {"one vector, ratio": theirs / one, "each of 8, ratio": theirs / each}


def whole_fits(home: Path) -> Iterator[dict]:
    for name, make in WORKLOADS.items():
        workload = make(SUBJECTS_IN_A_FIT)
        stan = StanProgram(workload.stan_name, workload.stan_data, home)
        chains, their_seconds = stan.sample(CHAINS, TUNE, DRAWS)
        theirs = np.array([chain.filter(regex=r"^(mu|sigma)\.") for chain in chains])
        theirs = theirs.transpose(2, 0, 1)

        started = process_time()
        settings = {"chains": CHAINS, "draws": DRAWS, "cores": 1, "progress": False}
        fit = bc.fit(workload.model, workload.data, seed=1, **settings)
        own_seconds = process_time() - started
        own = group_level(fit.hierarchy, fit.draws).to_numpy().T.reshape(theirs.shape)

        their_ess, own_ess = array_stats.ess(theirs).min(), array_stats.ess(own).min()
        error = np.hypot(array_stats.mcse(theirs), array_stats.mcse(own))
        yield {
            "model": name,
            "Stan, s": their_seconds,
            "Stan ESS": their_ess,
            "bayescat, s": own_seconds,
            "bayescat ESS": own_ess,
            "ratio": (own_ess / own_seconds) / (their_ess / their_seconds),
            "largest gap, MCSE": np.abs((own - theirs).mean(axis=(1, 2)) / error).max(),
        }


def _check_same_density(workload: Workload, stan: StanProgram, ours, point: np.ndarray) -> None:
    """Stan drops constants, so the two are compared by their differences and gradients."""
    n, positions = len(workload.model.free), np.arange(len(point))
    by_column = np.append(positions[: 2 * n], positions[2 * n :].reshape(-1, n).T)
    offsets = []
    for x in point, point / 2:
        (own, own_gradient), (theirs, their_gradient) = ours(x), stan.log_density(x[by_column])
        np.testing.assert_allclose(own_gradient[by_column], their_gradient, rtol=1e-7, atol=1e-7)
        offsets.append(own - theirs)
    np.testing.assert_allclose(*offsets, rtol=0, atol=1e-6)
