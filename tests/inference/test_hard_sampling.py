"""The sampler's less common paths, each of which compiles a model of its own."""

import numpy as np
import pandas as pd
import pytensor.tensor as pt
import pytest
from arviz_stats.base import array_stats
from scipy import special, stats

import bayescat as bc
from bayescat.fits.settings import Settings
from bayescat.hierarchy import Hierarchy
from bayescat.modelling.scoring import Scorer
from bayescat.sampling.centring import Centring
from bayescat.sampling.chains import sample_with_jumps
from bayescat.sampling.sampler import Sampler

pytestmark = pytest.mark.slow


def sampler_of(model, data, **options):
    hierarchy = Hierarchy(model, data)
    program = Scorer(model, data, hierarchy.slots).program
    return Sampler(hierarchy, program, cores=None, progress=False, **options)


def test_by_default_modes_that_nuts_cannot_cross_get_their_right_weights():
    class Mirrored(bc.Model):
        parameters = {"bias": bc.Parameter("identity")}

        def initial_state(self, observation, p):
            return {}

        def policy(self, state, observation, p):
            return bc.softmax_policy(pt.stack([0, p.bias**2 - 1]))

        def update(self, state, observation, action, reward, p):
            return {}

    model = Mirrored(bias=bc.free(prior=(0.3, 0.01), sd_prior=bc.Prior("Gamma", 10_000, 10_000)))
    table = pd.DataFrame({"subject": np.repeat(["a", "b"], 200), "action": [1, 2] * 200})
    fit = bc.fit(model, bc.read_trials(table.assign(reward=1)), chains=8, seed=1, progress=False)
    grid = np.linspace(-3, 3, 2000)
    weight = stats.norm(0.3, 1).pdf(grid) * stats.binom(200, special.expit(grid**2 - 1)).pmf(100)
    is_positive = 1.0 * (fit.idata["posterior"]["bias"].sel(subject="a").to_numpy() > 0)
    expected = weight[grid > 0].sum() / weight.sum()
    assert is_positive.mean() == pytest.approx(expected, abs=4 * array_stats.mcse(is_positive))
    assert array_stats.mcse(is_positive) < 0.02


def test_jumps_agree_with_nuts_alone_on_slopes_correlations_and_pooled_parameters():
    task = bc.tasks.BanditTask(n_trials=30, reversals=1, groups=["a", "b"], sessions=2)
    model = bc.RL(
        learning_rate=bc.free("~ group + session", sd="~ group"),
        inverse_temperature=bc.free(pooled=True, prior=bc.Prior("Uniform", 0, 3)),
        lapse=0,
        correlated=True,
    )
    learners = {"learning_rate": bc.Population(0.3, 1), "inverse_temperature": 5}
    sampler = sampler_of(model, bc.simulate(model, task, learners, n_subjects=6, seed=1))
    settings = Settings(draws=1500, tune=200, chains=2, seed=1, target_accept=0.95)
    runs = [sampler.sample(settings)[0], sample_with_jumps(sampler, settings, lambda *_: False)[0]]
    values = [
        np.hstack([x.coefficient, x.spread, x.correlation[:, 0, 1:], x.subject_effect[:, 0]])
        for x in runs
    ]
    for power in 1, 2:
        first, second = ((x**power).T.reshape(-1, 2, 1500) for x in values)
        error = np.hypot(array_stats.mcse(first), array_stats.mcse(second))
        assert (abs((first - second).mean(axis=(1, 2))) < 4 * error).all()


def test_spare_cores_give_the_same_density():
    data = bc.simulate(bc.RL(), bc.tasks.SetSizeTask(), "prior", n_subjects=21, seed=1)
    samplers = [sampler_of(bc.RL(), data, threads=threads) for threads in (1, 2)]
    if samplers[0].compiled is samplers[1].compiled:
        pytest.skip("this machine has one core, or Numba has no thread-safe layer")
    densities = [sampler.density(Centring.none(sampler.hierarchy)) for sampler in samplers]
    point = np.random.default_rng(0).normal(size=densities[0].size)
    alone, shared = (density.at(point) for density in densities)
    np.testing.assert_allclose(np.append(*shared), np.append(*alone), rtol=1e-10)
