"""Which estimates the priors drive, and what behaviour the default priors imply."""

from dataclasses import replace

import arviz as az
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import special, stats

import bayescat as bc
from bayescat.fits.posterior import natural_values
from bayescat.fits.sensitivity import driven_by_priors
from bayescat.hierarchy import Hierarchy
from bayescat.registry import built_in_models

# Three tasks have no correct action, and a bound's prior is symmetric about chance.
UNJUDGED = (bc.PVL, bc.ORL, bc.TwoStep, bc.DecisionBound)
TASKS = {
    "RL": bc.tasks.SceneTask(),
    "FeatureRL": bc.tasks.SceneTask(),
    "WM": bc.tasks.SceneTask(),
    "RLWM": bc.tasks.SceneTask(),
    "SetSizeRLWM": bc.tasks.SetSizeTask(),
    "RLAttn": bc.tasks.GazeTask(),
    "CueAttn": bc.tasks.GazeTask(),
    "QLearning": bc.tasks.SelectionTask(),
    "KalmanFilter": bc.tasks.BanditTask(drift=0.03),
    "WinStayLoseShift": bc.tasks.BanditTask(),
    "GoNoGo": bc.tasks.GoNoGoTask(),
    "GCM": bc.tasks.CategoryTask("IV"),
    "Prototype": bc.tasks.CategoryTask("IV"),
    "ALCOVE": bc.tasks.CategoryTask("IV"),
    "DimensionRL": bc.tasks.DimensionsTask(),
}


@pytest.fixture(scope="module")
def data():
    task = bc.tasks.BanditTask(n_trials=40, groups=["a", "b"])
    truth = {"learning_rate": 0.4, "inverse_temperature": 8, "lapse": 0}
    return bc.simulate(bc.RL(), task, truth, n_subjects=4, seed=0)


@pytest.fixture
def fit_with(data, fake_fit):
    """A fit whose unknowns are tightly informed, but for one that follows its prior."""

    def make(loose):
        fit = fake_fit(bc.RL(learning_rate="~ group", lapse=0), data, draws=1000)
        rng = np.random.default_rng(0)
        values = rng.normal([-1, 0.2, 2, 0.6, 0.4], 0.03, (2000, 5))
        prior = fit.hierarchy.prior_draws(2000, rng)
        values[:, loose] = np.hstack([prior.coefficient, prior.spread])[:, loose]
        draws = replace(fit.draws, coefficient=values[:, :3], spread=values[:, 3:])
        return bc.Fit(fit.hierarchy, draws, fit.sample_stats, fit.settings)

    return make


@pytest.mark.parametrize(
    ("loose", "name"),
    [
        (1, "learning_rate by group: b minus a"),
        (2, "inverse_temperature"),
        (3, "sd of learning_rate"),
    ],
)
def test_an_estimate_that_follows_its_prior_is_named_alone(fit_with, loose, name):
    fit = fit_with([loose])
    assert driven_by_priors(fit).index.tolist() == [name]
    assert f": {name} (" in fit.diagnose().table.set_index("check").loc["prior", "finding"]
    assert fit.prior_sensitivity().query("prior > 0.05").index.tolist() == [name]


def test_informed_estimates_are_not_named(fit_with):
    assert "prior" not in set(fit_with([]).diagnose().table["check"])


def test_the_sensitivity_is_arvizs(fit_with):
    fit = fit_with([1])
    (rate, effect, _), spreads = fit.draws.coefficient.T, fit.draws.spread
    log_prior = stats.norm.logpdf(fit.draws.coefficient, [-1, 0, 2], [1.5, 1, 1.5]).sum(axis=1)
    log_prior += stats.halfnorm.logpdf(spreads).sum(axis=1)
    contrast = special.expit(rate + effect / 2) - special.expit(rate - effect / 2)
    groups = {"posterior": contrast, "log_prior": log_prior}
    tree = {k: xr.Dataset({"x": (["chain", "draw"], x[None])}) for k, x in groups.items()}
    expected = az.psense(xr.DataTree.from_dict(tree))["x"].item()
    assert driven_by_priors(fit).item() == pytest.approx(expected)


def test_a_prior_that_fights_the_data_is_named_though_the_posterior_is_narrow(data, fake_fit):
    # A Normal(0, 0.2) prior and a likelihood of Normal(2, 0.1) give Normal(1.6, 0.089).
    model = bc.RL(
        learning_rate=0.3, inverse_temperature=bc.free(prior=(0, 0.2), pooled=True), lapse=0
    )
    fit = fake_fit(model, data, draws=500)
    draws = replace(fit.draws, coefficient=np.random.default_rng(0).normal(1.6, 0.089, (1000, 1)))
    table = bc.Fit(fit.hierarchy, draws, fit.sample_stats, fit.settings).diagnose().table
    assert table["check"].tolist() == ["prior"]


def test_flat_priors_have_nothing_to_scale(data, fake_fit):
    flat = bc.free(prior=bc.Prior("Uniform", -9, 9), pooled=True)
    fit = fake_fit(bc.RL(learning_rate=flat, inverse_temperature=5, lapse=0), data, draws=500)
    assert "prior" not in set(fit.diagnose().table["check"])
    with pytest.raises(bc.InputError, match="not flat"):
        fit.prior_sensitivity()


def test_the_report_names_them_in_its_verdict_and_diagnostics(fit_with, tmp_path):
    bc.report(fit_with([3]), tmp_path / "page.html", n_draws=2)
    page = (tmp_path / "page.html").read_text()
    assert "sensitive to the priors: sd of learning_rate." in page
    assert "The priors drive 1 estimate" in page


def at_chance_and_perfect(model, task, n_learners=200):
    """Simulate one learner from each of many populations of the prior, and judge their accuracy.

    Returns the shares within a tenth of the range from chance and from perfect, in the second
    half of each block.
    """
    hierarchy = Hierarchy(model, task.design(1, seed=0))
    draws = hierarchy.prior_draws(n_learners, np.random.default_rng(0))
    learner, columns = pd.DataFrame({"subject": hierarchy.subjects}), {}
    for name, regression in hierarchy.regressions.items():
        values = natural_values(hierarchy, draws, name, learner)[:, 0]
        columns |= zip(regression.components, values.T, strict=True)
    data = bc.simulate(model, task, pd.DataFrame(columns), seed=0)
    frame, chance = data.frame, 1 / len(data.actions)
    late = frame[frame.groupby([*frame.filter(["subject", "block"])])["trial"].rank(pct=True) > 0.5]
    accuracy = (late["action"] == late["correct_action"]).groupby(late["subject"]).mean()
    gain = (accuracy - chance) / (1 - chance)
    return (gain < 0.1).mean(), (gain > 0.9).mean()


@pytest.mark.slow
@pytest.mark.parametrize(
    "cls", [x for x in built_in_models().values() if x().free and x not in UNJUDGED]
)
def test_default_priors_imply_neither_all_chance_nor_all_perfect(cls):
    shares = at_chance_and_perfect(cls(), TASKS[cls.__name__])
    print(f"\n{cls.__name__}: {shares[0]:.0%} at chance, {shares[1]:.0%} perfect")
    assert max(shares) < 0.75


@pytest.mark.slow
@pytest.mark.parametrize(("centre", "end"), [(-4, 0), (5, 1)])
def test_implausible_priors_would_be_noticed(centre, end):
    model = bc.RL(inverse_temperature=bc.free(prior=(centre, 0.5)), lapse=0)
    assert at_chance_and_perfect(model, bc.tasks.BanditTask((1, 0)))[end] > 0.75
