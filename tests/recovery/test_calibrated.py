"""Simulation-based calibration of the real sampler. Run with -s to see the tables."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import xarray as xr
from calibration_designs import (
    DESIGNS,
    N_STUDIES,
    N_SUBJECTS,
    SCENES,
    level_of_each_quantity,
    n_quantities,
)
from scipy import stats

import bayescat as bc
from bayescat.sampling import running

pytestmark = [
    pytest.mark.slow,
    pytest.mark.long,
    pytest.mark.filterwarnings("ignore::bayescat.ConvergenceWarning"),
]


def calibrated(model, task, out, n_studies=200, seed=1, **options):
    sizes = {"n_subjects": N_SUBJECTS, "n_studies": n_studies}
    result = bc.calibrate(model, task, seed=seed, out=out, progress=False, **sizes, **options)
    print(f"\n{result}")
    assert result.n_failed == 0
    return result


@pytest.mark.parametrize(("seed", "name"), list(enumerate(DESIGNS, 1)))
def test_calibration_passes_at_one_level_across_all_models(seed, name, tmp_path):
    result = calibrated(*DESIGNS[name], tmp_path, N_STUDIES, seed)
    assert result.ranks.shape[1] == n_quantities(*DESIGNS[name])
    assert result.summary()["p_value"].min() > level_of_each_quantity()


def test_calibration_fails_for_a_bias_of_a_third_of_a_posterior_sd(tmp_path, monkeypatch):
    sample = running.sample

    def biased(*arguments, **options):
        """Moves the group's learning rate, and no subject's, so the likelihood cannot show it."""
        fit = sample(*arguments, **options)
        shift = np.array([fit.draws.coefficient[:, 0].std() / 3, 0, 0])
        moved = fit.draws.coefficient + shift, fit.draws.subject_effect - shift
        fit.draws = replace(fit.draws, coefficient=moved[0], subject_effect=moved[1])
        return fit

    monkeypatch.setattr(running, "sample", biased)
    result = calibrated(*DESIGNS["RL"], tmp_path, N_STUDIES)
    assert result.summary().loc["learning_rate", "p_value"] < level_of_each_quantity()


def test_groups_that_do_not_differ_raise_one_false_alarm_in_twenty(tmp_path):
    model = bc.RL(learning_rate="~ group", inverse_temperature="~ group", lapse=0)
    task = bc.tasks.BanditTask(n_trials=60, reversals=2, groups=["control", "patient"])
    options = {"n_subjects": 40, "n_studies": 200, "seed": 1, "out": tmp_path, "progress": False}
    result = bc.recover(model, task, **options)
    print(f"\n{result}")
    assert result.n_failed == 0
    assert result.effects()["truth"].tolist() == [0, 0]
    for share in result.effects()["false_alarms"]:
        assert stats.binomtest(round(200 * share), 200, 0.05).pvalue > 0.025


def test_calibration_fails_for_a_wrong_simulator(tmp_path):
    class TwiceAsSure(bc.RL):
        def policy(self, state, observation, p):
            doubled = vars(p) | {"inverse_temperature": 2 * p.inverse_temperature}
            return super().policy(state, observation, SimpleNamespace(**doubled))

    result = calibrated(bc.RL(), SCENES, tmp_path, 60, simulator=TwiceAsSure())
    assert not result.passed


def test_calibration_fails_for_a_sampler_that_returns_the_prior(tmp_path, monkeypatch):
    def from_prior(density, settings, standard, stop):
        rng, none = np.random.default_rng(settings.seed), np.zeros((1, settings.draws), bool)
        draws = density.hierarchy.prior_draws(settings.draws, rng)
        statistics = xr.Dataset({"diverging": (["chain", "draw"], none)})
        return bc.Fit(density.hierarchy, draws, statistics, settings)

    monkeypatch.setattr(running, "sample", from_prior)
    result = calibrated(bc.RL(), SCENES, tmp_path, 30, chains=1, draws=1000)
    assert not result.passed
    assert not result.summary().loc["log_likelihood", "passed"]
