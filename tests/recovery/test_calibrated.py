"""Simulation-based calibration of the real sampler. Run with -s to see the tables."""

from types import SimpleNamespace

import numpy as np
import pytest
import xarray as xr

import bayescat as bc
from bayescat.recovery import study
from bayescat.sampling import converging

pytestmark = [
    pytest.mark.slow,
    pytest.mark.long,
    pytest.mark.filterwarnings("ignore::bayescat.ConvergenceWarning"),
]

SCENES = bc.tasks.SceneTask(n_trials=12, blocks_per_level=1, n_features=16)
GAZE = bc.tasks.GazeTask(n_trials=32)


def calibrated(model, task, out, n_studies=200, **options):
    sizes = {"n_subjects": 4, "n_studies": n_studies}
    result = bc.calibrate(model, task, seed=1, out=out, progress=False, **sizes, **options)
    print(f"\n{result}\n{result.fits['jumps'].sum()} fits used jumps.")
    assert result.n_failed == 0
    return result


@pytest.mark.parametrize("name", ["RL", "WM", "RLWM", "RLAttn"])
def test_calibration_passes(name, tmp_path):
    result = calibrated(getattr(bc, name)(), GAZE if name == "RLAttn" else SCENES, tmp_path)
    assert "log_likelihood" in result.ranks
    assert result.passed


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
