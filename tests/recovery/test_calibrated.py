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
from bayescat.recovery import study
from bayescat.sampling import converging

pytestmark = [
    pytest.mark.slow,
    pytest.mark.long,
    pytest.mark.filterwarnings("ignore::bayescat.ConvergenceWarning"),
]


def calibrated(model, task, out, n_studies=200, seed=1, **options):
    sizes = {"n_subjects": N_SUBJECTS, "n_studies": n_studies}
    result = bc.calibrate(model, task, seed=seed, out=out, progress=False, **sizes, **options)
    print(f"\n{result}\n{result.fits['jumps'].sum()} fits used jumps.")
    assert result.n_failed == 0
    return result


@pytest.mark.parametrize(("seed", "name"), list(enumerate(DESIGNS, 1)))
def test_calibration_passes_at_one_level_across_all_models(seed, name, tmp_path):
    result = calibrated(*DESIGNS[name], tmp_path, N_STUDIES, seed)
    assert result.ranks.shape[1] == n_quantities(*DESIGNS[name])
    assert result.summary()["p_value"].min() > level_of_each_quantity()


def test_calibration_fails_for_a_bias_of_a_third_of_a_posterior_sd(tmp_path, monkeypatch):
    class Biased(study.Sampler):
        """Moves the group's learning rate, and no subject's, so the likelihood cannot show it."""

        def sample(self, *arguments):
            draws, statistics = super().sample(*arguments)
            shift = np.array([draws.coefficient[:, 0].std() / 3, 0, 0])
            moved = draws.coefficient + shift, draws.subject_effect - shift
            return replace(draws, coefficient=moved[0], subject_effect=moved[1]), statistics

    monkeypatch.setattr(study, "Sampler", Biased)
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


def test_calibration_passes_with_jumps_in_every_fit(tmp_path, monkeypatch):
    monkeypatch.setattr(converging, "has_missed_a_mode", lambda *_: True)
    result = calibrated(bc.RL(), SCENES, tmp_path)
    assert result.fits["jumps"].all()
    assert result.passed


def test_calibration_fails_for_a_wrong_simulator(tmp_path):
    class TwiceAsSure(bc.RL):
        def policy(self, state, observation, p):
            doubled = vars(p) | {"inverse_temperature": 2 * p.inverse_temperature}
            return super().policy(state, observation, SimpleNamespace(**doubled))

    result = calibrated(bc.RL(), SCENES, tmp_path, 60, simulator=TwiceAsSure())
    assert not result.passed


def test_calibration_fails_for_a_sampler_that_returns_the_prior(tmp_path, monkeypatch):
    class FromPrior:
        def __init__(self, hierarchy, program, **options):
            self.hierarchy = hierarchy

        def sample(self, settings):
            rng, none = np.random.default_rng(settings.seed), np.zeros((1, settings.draws), bool)
            draws = self.hierarchy.prior_draws(settings.draws, rng)
            return draws, xr.Dataset({"diverging": (["chain", "draw"], none)})

    monkeypatch.setattr(study, "Sampler", FromPrior)
    result = calibrated(bc.RL(), SCENES, tmp_path, 30, chains=1, draws=1000)
    assert not result.passed
    assert not result.summary().loc["log_likelihood", "passed"]
