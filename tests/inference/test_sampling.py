"""The default sampler, against exact answers and against NUTS."""

import itertools
import pickle
import signal
import subprocess
import sys
import warnings

import arviz as az
import numpy as np
import pandas as pd
import pytensor.tensor as pt
import pytest
from arviz_stats.base import array_stats
from scipy import special, stats

import bayescat as bc
from bayescat.fits.statistics import group_level
from bayescat.sampling import fitting, running
from bayescat.sampling.chains import Chains

pytestmark = pytest.mark.filterwarnings("ignore::bayescat.ConvergenceWarning")

MODEL = bc.RL(inverse_temperature=5, lapse=0)
QUIET = {"progress": False}


def study(seed, n_trials=40, n_subjects=3):
    task, learners = (
        bc.tasks.BanditTask(n_trials=n_trials, reversals=2),
        {"learning_rate": bc.Population(0.3, 1)},
    )
    return bc.simulate(MODEL, task, learners, n_subjects=n_subjects, seed=seed)


@pytest.fixture(scope="module")
def fit():
    return bc.fit(MODEL, study(0), seed=1, log_likelihood=True, **QUIET)


def test_the_posterior_equals_quadrature(fit):
    grid, means, spreads = (
        np.linspace(-12, 12, 241),
        np.linspace(-6, 4, 101),
        np.linspace(0.025, 4.975, 100),
    )
    data = fit.data
    likelihood = np.ones((len(grid), 3))
    for k, (_, rows) in enumerate(data.frame.groupby("subject")):
        values = np.zeros((len(grid), 2))
        for action, reward in zip(
            rows["action"].map(data.actions.index), rows["reward"], strict=True
        ):
            likelihood[:, k] *= special.softmax(5 * values, axis=1)[:, action]
            values[:, action] += special.expit(grid) * (reward - values[:, action])
    population = stats.norm.pdf(grid, means[:, None, None], spreads[:, None])
    population /= population.sum(axis=-1, keepdims=True)
    weight = (population @ likelihood).prod(axis=-1) * stats.halfnorm.pdf(spreads)
    weight *= stats.norm(-1, 1.5).pdf(means)[:, None]
    for table, values, margin in [
        (fit.coefficients(), means, weight.sum(1)),
        (fit.spreads(), spreads, weight.sum(0)),
    ]:
        row, mean = table.iloc[0], np.average(values, weights=margin)
        assert row["mean"] == pytest.approx(mean, abs=4 * row["sd"] / np.sqrt(row["ess_bulk"]))
        assert row["sd"] == pytest.approx(
            np.sqrt(np.average((values - mean) ** 2, weights=margin)), rel=0.1
        )
    assert fit.converged


def test_arviz_reads_the_draws(fit):
    assert f"learning_rate[{fit.data.subjects[0]}]" in az.summary(fit.idata).index
    scores = fit.idata["log_likelihood"]["action"].isel(chain=1, draw=7)
    rates = fit.idata["posterior"]["learning_rate"].isel(chain=1, draw=7).to_series()
    expected = bc.log_likelihood(MODEL, fit.data, {"learning_rate": rates})
    np.testing.assert_allclose(scores, expected.iloc[scores["position"]])


def test_arviz_scores_trials_that_every_draw_scores_alike(fit):
    first_trial = fit.idata["log_likelihood"]["action"].isel(position=0)
    np.testing.assert_allclose(first_trial, np.log(0.5), rtol=1e-11)
    found = az.loo(fit.idata, pointwise=True)
    assert found.pareto_k[0] < 0.5
    assert found.elpd == pytest.approx(bc.loo(fit).elpd, abs=1e-6)


def test_a_fresh_fit_can_be_pickled(fit):
    assert bc.loo(pickle.loads(pickle.dumps(fit))).elpd == bc.loo(fit).elpd


@pytest.mark.parametrize(("owner", "name"), [(running, "_as_fit"), (fitting, "diagnose")])
def test_ctrl_c_after_the_last_draw_loses_nothing(monkeypatch, owner, name):
    usual = getattr(owner, name)

    def interrupted(*arguments, **options):
        signal.raise_signal(signal.SIGINT)
        return usual(*arguments, **options)

    monkeypatch.setattr(owner, name, interrupted)
    fit = bc.fit(MODEL, study(0), draws=20, tune=20, seed=1, **QUIET)
    assert len(fit.draws) == 80


def test_a_seed_gives_the_same_draws_on_any_number_of_cores():
    data = study(0, n_trials=1000, n_subjects=13)  # enough for three threads
    first, again, other = (
        bc.fit(MODEL, data, draws=5, tune=10, seed=seed, cores=cores, **QUIET).draws.subject_effect
        for seed, cores in [(1, 3), (1, 1), (2, 3)]
    )
    np.testing.assert_array_equal(first, again)
    assert not np.array_equal(first, other)


def test_a_failure_to_converge_is_shown_every_time(recwarn):
    warnings.simplefilter("default")
    for _ in range(2):
        bc.fit(MODEL, study(0), draws=20, tune=20, seed=1, **QUIET)
    assert sum("NOT converged" in str(warning.message) for warning in recwarn) == 2


def test_draws_that_are_too_few_are_kept_and_added_to(fit, monkeypatch, capsys):
    monkeypatch.setitem(fitting.DEFAULTS["default"], "draws", 10)
    longer = bc.fit(MODEL, fit.data, seed=1)
    assert longer.converged
    assert 10 < longer.settings.draws < running.MOST_DRAWS
    means = (x.idata["posterior"]["coefficient"][:, :50] for x in (longer, fit))
    np.testing.assert_array_equal(*means)
    assert "lowest ESS" in capsys.readouterr().err


def test_a_saved_fit_knows_the_options_that_repeat_it(tmp_path):
    fit = bc.fit(MODEL, study(0), draws=20, tune=20, target_accept=0.7, chains=2, **QUIET)
    fit.save(tmp_path / "fit.nc")
    again = bc.fit(MODEL, study(0), **bc.load(tmp_path / "fit.nc").options, **QUIET)
    np.testing.assert_array_equal(again.draws.coefficient, fit.draws.coefficient)


def test_ctrl_c_keeps_every_finished_draw(monkeypatch, tmp_path):
    draw, counter = Chains.draw, itertools.count(1)

    def draw_or_press(chains):
        if next(counter) == 10 + 31:
            signal.raise_signal(signal.SIGINT)
        return draw(chains)

    monkeypatch.setattr(Chains, "draw", draw_or_press)
    fit = bc.fit(MODEL, study(0), tune=10, seed=1, **QUIET)
    assert len(fit.draws) == 4 * 30
    fit.save(tmp_path / "fit.nc")
    assert "PARTIAL" in repr(bc.load(tmp_path / "fit.nc"))


def test_chains_that_disagree_on_a_correlation_have_not_converged(fake_fit):
    fit = fake_fit(bc.RL(lapse=0, correlated=True), study(0), draws=500, chains=4)
    noise = np.random.default_rng(0).normal(0, 0.05, 2000)
    fit.draws.correlation[:, [0, 1], [1, 0]] = (np.repeat([-0.8, 0.8], 1000) + noise)[:, None]
    assert fit.convergence.r_hat.idxmax().startswith("correlation")
    assert not fit.converged


class Preference(bc.Model):
    """Takes the second action with log-odds that are some function of `bias`."""

    parameters = {"bias": bc.Parameter("identity")}

    def initial_state(self, observation, p):
        return {}

    def policy(self, state, observation, p):
        return bc.softmax_policy(pt.stack([0, self.log_odds(p.bias, pt.exp)]))

    def update(self, state, observation, action, reward, p):
        return {}


class Mirrored(Preference):
    @staticmethod
    def log_odds(bias, exp):
        return bias**2 - 1


class Hidden(Preference):
    @staticmethod
    def log_odds(bias, exp):
        """Nearly right at 2.2, beyond a trough, and indifferent around 0."""
        return 1.3 * exp(-8 * (bias - 2.2) ** 2) - 3 * exp(-8 * (bias - 1.3) ** 2)


class Crowded(Hidden):
    parameters = Hidden.parameters | {f"idle_{k}": bc.Parameter("identity") for k in range(11)}


def choosing(actions, n_subjects=1):
    subjects = np.repeat(range(n_subjects), len(actions))
    table = pd.DataFrame({"subject": subjects, "action": actions * n_subjects, "reward": 1})
    return bc.read_trials(table)


def exact(model, n_second, mean):
    grid = np.linspace(-5, 5, 4000)
    likelihood = stats.binom(200, special.expit(model.log_odds(grid, np.exp))).pmf(n_second)
    weight = likelihood * stats.norm.pdf(grid, mean)
    return grid, weight / weight.sum()


def known(mean):
    return bc.free(prior=(mean, 0.01), sd_prior=bc.Prior("Gamma", 10_000, 10_000))


def test_each_of_a_subjects_two_modes_gets_its_exact_mass():
    fit = bc.fit(Mirrored(bias=known(0.3)), choosing([1, 2] * 100, 2), seed=1, **QUIET)
    grid, weight = exact(Mirrored, 100, 0.3)
    is_positive = 1.0 * (fit.idata["posterior"]["bias"].sel(subject="0").to_numpy() > 0)
    error = array_stats.mcse(is_positive)
    assert is_positive.mean() == pytest.approx(weight[grid > 0].sum(), abs=4 * error)
    assert error < 0.025


@pytest.mark.parametrize("kind", [Hidden, Crowded])
def test_a_mode_beyond_a_trough_is_found(kind):
    model = kind(**dict.fromkeys(kind.parameters, known(0)))
    fit = bc.fit(model, choosing([1, 2, 2, 2, 2] * 40), seed=1, **QUIET)
    assert fit.subjects()["mean"].iloc[0] == pytest.approx(np.dot(*exact(kind, 160, 0)), abs=0.01)


def test_modes_that_all_must_enter_together_are_not_passed_over(monkeypatch):
    monkeypatch.setattr(running, "MOST_DRAWS", 250)
    model = Mirrored(bias=bc.free(sd_prior=0.05))
    fit = bc.fit(model, choosing([1, 2] * 100, 20), seed=1, **QUIET)
    assert 0.2 < (fit.draws.coefficient > 0).mean() < 0.8
    assert "different modes" in str(fit.diagnose())
    assert not fit.converged


def test_trials_that_a_model_cannot_give_are_refused():
    class Undefined(Preference):
        def policy(self, state, observation, p):
            return pt.log(pt.stack([1, 0 * p.bias]))

    with pytest.raises(bc.InputError, match=r"no probability.*subject '0'"):
        bc.fit(Undefined(), choosing([1, 2]), tune=10, **QUIET)


KINDS = {
    "groups": {"learning_rate": bc.free("~ group", sd="~ group")},
    "slopes and a pooled parameter": {
        "learning_rate": "~ session",
        "inverse_temperature": bc.free(pooled=True, prior=bc.Prior("Uniform", 0, 3)),
    },
    "correlations": {"learning_rate": "~ session", "correlated": True},
    "one subject": {},
    "many effects": dict.fromkeys(bc.RL().free, "~ session * C(block)"),
}


@pytest.mark.slow
@pytest.mark.parametrize(
    "kind", [pytest.param(x, marks=[pytest.mark.long] * (x != "correlations")) for x in KINDS]
)
def test_the_default_sampler_agrees_with_nuts(kind):
    n_subjects, groups = (1, []) if kind == "one subject" else (6, ["a", "b"])
    task = bc.tasks.BanditTask(n_trials=20, n_blocks=2, reversals=1, groups=groups, sessions=2)
    learners = {"learning_rate": bc.Population(0.3, 1), "inverse_temperature": 5, "lapse": 0.05}
    data = bc.simulate(bc.RL(), task, learners, n_subjects=n_subjects, seed=1)
    model, values = bc.RL(**KINDS[kind]), []
    for options in {}, {"sampler": "nuts", "tune": 500, "target_accept": 0.95}:
        fit = bc.fit(model, data, draws=1000, seed=1, **options, **QUIET)
        unknowns = group_level(fit.hierarchy, fit.draws).to_numpy()
        values.append(np.hstack([unknowns, fit.draws.subject_effect[:, 0]]))
    for power in 1, 2:
        first, second = ((x**power).T.reshape(-1, 4, 1000) for x in values)
        error = np.hypot(array_stats.mcse(first), array_stats.mcse(second))
        assert (abs((first - second).mean(axis=(1, 2))) < 4 * error).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"draws": 10**8}, "GB of memory"),
        ({"draws": 0}, "1 or more"),
        ({"seed": -1}, "0 or more"),
    ],
)
def test_impossible_settings_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        bc.fit(MODEL, study(0), **options)


@pytest.mark.parametrize("call", [bc.fit, bc.fit_subjects, bc.build_model])
def test_arguments_of_the_wrong_kind_are_named(call):
    data = study(0)
    for arguments, message in [
        ((MODEL, data.frame), "data is a DataFrame. Read it first"),
        ((bc.RL, data), "the class RL"),
        (("rl", data), "the text 'rl'"),
        ((data, MODEL), "comes first"),
    ]:
        with pytest.raises(ValueError, match=message):
            call(*arguments)


@pytest.mark.slow
def test_a_default_fit_gives_the_same_draws_in_a_new_process_and_does_without_pymc():
    code = """if True:
        import sys, bayescat as bc
        model = bc.RL(learning_rate="~ group", lapse=0)
        data = bc.simulate(model, bc.tasks.SetSizeTask(groups=["a", "b"]), "prior", seed=0)
        print(bc.fit(model, data, draws=5, tune=10, seed=1, progress=False).draws.spread.tolist())
        assert "pymc" not in sys.modules
    """
    first, second = (subprocess.check_output([sys.executable, "-c", code]) for _ in range(2))
    assert first == second
