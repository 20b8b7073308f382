"""Real sampling. Nearly all of it uses one shape of model, which is compiled once."""

import _thread
import itertools
import os
import pickle
import signal
import subprocess
import sys
import threading
import warnings

import arviz as az
import numpy as np
import pytest
from scipy import special, stats

import bayescat as bc
from bayescat.fits.statistics import Standard
from bayescat.hierarchy import Hierarchy
from bayescat.modelling.scoring import Scorer
from bayescat.sampling import chains, compiling, converging, fitting
from bayescat.sampling import sampler as sampling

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


@pytest.mark.parametrize("jumps", [False, True])
def test_the_posterior_equals_quadrature(fit, jumps, monkeypatch):
    if jumps:
        monkeypatch.setattr(converging, "_FEWEST_STEPS_FOR_JUMPS", 0)
        fit = bc.fit(MODEL, fit.data, seed=1, **QUIET)
    assert fit.settings.jumps == jumps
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


@pytest.mark.filterwarnings("error:Estimated shape parameter")
def test_arviz_scores_trials_that_every_draw_scores_alike(fit):
    first_trial = fit.idata["log_likelihood"]["action"].isel(position=0)
    np.testing.assert_allclose(first_trial, np.log(0.5), rtol=1e-11)
    assert az.loo(fit.idata).elpd == pytest.approx(bc.loo(fit).elpd, abs=1e-6)


def test_a_fresh_fit_can_be_pickled(fit):
    assert bc.loo(pickle.loads(pickle.dumps(fit))).elpd == bc.loo(fit).elpd


@pytest.mark.parametrize(("owner", "name"), [(sampling.Sampler, "remember"), (fitting, "diagnose")])
def test_ctrl_c_after_the_last_draw_loses_nothing(monkeypatch, owner, name):
    usual = getattr(owner, name)

    def interrupted(*arguments, **options):
        signal.raise_signal(signal.SIGINT)
        return usual(*arguments, **options)

    monkeypatch.setattr(owner, name, interrupted)
    fit = bc.fit(MODEL, study(0), draws=20, tune=20, seed=1, **QUIET)
    assert len(fit.draws) == 80


def test_a_seed_gives_the_same_draws_on_any_number_of_cores():
    first, again, other = (
        bc.fit(
            MODEL, study(0), draws=20, tune=20, seed=seed, cores=cores, **QUIET
        ).draws.coefficient
        for seed, cores in [(1, None), (1, 1), (2, None)]
    )
    np.testing.assert_array_equal(first, again)
    assert not np.array_equal(first, other)


def test_another_study_reuses_the_compiled_model_but_not_its_data(fit, monkeypatch):
    monkeypatch.setattr(compiling, "_compile", None)
    data = study(1, n_trials=2000, n_subjects=4)
    found = bc.fit(MODEL, data, draws=200, seed=1, **QUIET).subjects()
    truth = data.frame.groupby("subject")["true_learning_rate"].first().to_numpy()
    assert (abs(found["mean"] - truth) < 4 * found["sd"]).all()
    assert found["sd"].max() < fit.subjects()["sd"].min()


def test_a_failure_to_converge_is_shown_every_time(recwarn):
    warnings.simplefilter("default")
    for _ in range(2):
        bc.fit(MODEL, study(0), draws=20, tune=20, seed=1, **QUIET)
    assert sum("NOT converged" in str(warning.message) for warning in recwarn) == 2


@pytest.mark.slow
def test_the_last_run_of_nuts_alone_is_also_searched_for_modes(monkeypatch):
    monkeypatch.setattr(converging, "_MOST_RUNS_ALONE", 1)
    monkeypatch.setattr(converging, "_MOST_RUNS_WITH_JUMPS", 1)
    monkeypatch.setattr(converging, "MOST_DRAWS", 250)
    monkeypatch.setattr(converging, "has_missed_a_mode", lambda *_: True)
    assert bc.fit(MODEL, study(0), chains=2, seed=1, **QUIET).settings.jumps


def test_a_small_study_takes_smaller_steps_before_jumps_and_says_why(capsys):
    assert not bc.fit(MODEL, study(0), target_accept=0.3, seed=1).settings.jumps
    assert "diverged. Sampling again, with smaller steps." in capsys.readouterr().err


def test_sound_draws_that_are_too_few_are_kept_and_added_to():
    first = bc.fit(MODEL, study(0), draws=100, target_accept=0.99, seed=1, **QUIET)
    sampler = sampling.Sampler(first.hierarchy, first.scorer.program, cores=None, **QUIET)
    beyond_reach = Standard(1.01, 10_000, 0.5)
    options = {"expects_modes": False, "tune_with_jumps": 100}
    longer = converging.Converging(sampler, first.settings, beyond_reach, **options).fit()
    assert (longer.settings.draws, longer.settings.runs, longer.is_partial) == (800, 4, False)
    means = longer.idata["posterior"]["coefficient"]
    np.testing.assert_array_equal(means[:, :100], first.idata["posterior"]["coefficient"])
    assert len(np.unique(means)) > 2800


def test_a_saved_fit_knows_the_options_that_repeat_it(tmp_path):
    fit = bc.fit(MODEL, study(0), target_accept=0.3, chains=2, seed=1, **QUIET)
    fit.save(tmp_path / "fit.nc")
    again = bc.fit(MODEL, study(0), **bc.load(tmp_path / "fit.nc").options, **QUIET)
    assert fit.settings.target_accept > 0.3, "a run that diverges is repeated with smaller steps"
    np.testing.assert_array_equal(again.draws.coefficient, fit.draws.coefficient)


def test_ctrl_c_early_in_a_later_run_keeps_the_finished_one(fake_fit, monkeypatch):
    finished, begun = fake_fit(MODEL, study(0), draws=100), fake_fit(MODEL, study(0), draws=6)
    begun.settings = finished.settings
    monkeypatch.setattr(converging.Converging, "_runs", lambda _: iter([finished, begun]))
    kept = bc.fit(MODEL, study(0), **QUIET)
    assert (len(kept.draws), kept.is_partial) == (200, True)


def test_ctrl_c_keeps_the_draws_so_far(monkeypatch, tmp_path):
    real, pressed = sampling.nutpie.sample, threading.Event()

    def press(chains):
        if min(chain.finished_draws for chain in chains) > 100 and not pressed.is_set():
            pressed.set()
            _thread.interrupt_main()

    def sample(*arguments, **options):
        watch = {"progress_callback": press} if options["draws"] > 50 else {}
        return real(*arguments, **options, **watch)

    monkeypatch.setattr(sampling.nutpie, "sample", sample)
    fit = bc.fit(MODEL, study(0), draws=100_000, tune=50, chains=2, seed=1, **QUIET)
    assert 100 <= len(fit.draws) < 200_000
    assert np.isfinite(fit.summary()["mean"]).all()
    fit.save(tmp_path / "fit.nc")
    assert "PARTIAL" in repr(bc.load(tmp_path / "fit.nc"))


def test_ctrl_c_between_jumps_keeps_the_draws_so_far(monkeypatch):
    advance, counter = chains.Chain.advance, itertools.count()

    def advance_then_press(chain, *, is_warm_up):
        advance(chain, is_warm_up=is_warm_up)
        if not is_warm_up and next(counter) == 2 * 125 + 10:
            _thread.interrupt_main()

    monkeypatch.setattr(chains.Chain, "advance", advance_then_press)
    monkeypatch.setattr(converging, "_FEWEST_STEPS_FOR_JUMPS", 0)
    fit = bc.fit(MODEL, study(0), chains=2, tune=10, seed=1, **QUIET)
    assert fit.is_partial
    assert 250 <= len(fit.draws) <= 500


@pytest.mark.slow
def test_jumps_on_a_studys_threads_are_repeatable_and_can_be_stopped(monkeypatch):
    monkeypatch.setattr(converging, "has_missed_a_mode", lambda *_: True)
    options = {"n_subjects": 3, "n_studies": 2, "chains": 1, "seed": 1} | QUIET
    alone, shared = (bc.recover(MODEL, study(0), cores=n, **options) for n in (1, 2))
    assert alone.fits["jumps"].all()
    assert alone.estimates["group"].equals(shared.estimates["group"])

    hierarchy = Hierarchy(MODEL, study(0))
    program = Scorer(MODEL, study(0), hierarchy.slots).program
    sampler = sampling.Sampler(hierarchy, program, cores=1, **QUIET)
    sampler.sample(alone.settings)
    sampler.stop.set()
    with pytest.raises(KeyboardInterrupt):
        chains.sample_with_jumps(sampler, alone.settings, lambda *_: False)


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
def test_a_seed_gives_the_same_draws_from_fresh_code_as_from_the_cache(tmp_path):
    code = """if True:
        import bayescat as bc
        task = bc.tasks.SetSizeTask(groups=["a", "b"])
        model = bc.RL(learning_rate="~ group", lapse=0)
        data = bc.simulate(model, task, "prior", n_subjects=12, seed=0)
        print(bc.fit(model, data, draws=20, tune=50, seed=1, progress=False).draws.spread.tolist())
    """
    environment = os.environ | {"PYTENSOR_FLAGS": f"base_compiledir={tmp_path}"}
    fresh, cached = (
        subprocess.check_output([sys.executable, "-c", code], env=environment) for _ in range(2)
    )
    assert fresh == cached


@pytest.mark.slow
def test_two_processes_share_an_empty_cache_and_an_edit_gets_a_new_kernel(tmp_path):
    code = """if True:
        import sys, bayescat as bc
        class Mine(bc.RL):
            def policy(self, state, observation, p):
                return bc.softmax_policy(float(sys.argv[1]) * self.rl_values(state, observation, p))
        learners = {"learning_rate": 0.3, "inverse_temperature": 5, "lapse": 0}
        data = bc.simulate(bc.RL(), bc.tasks.BanditTask(), learners, n_subjects=2, seed=0)
        model = Mine(learning_rate=bc.free(pooled=True), inverse_temperature=1, lapse=0)
        print(bc.fit(model, data, draws=50, seed=1, progress=False).sample_stats.logp.mean().item())
    """
    environment = os.environ | {"PYTENSOR_FLAGS": f"base_compiledir={tmp_path}"}

    def start(gain):
        return subprocess.Popen(
            [sys.executable, "-c", code, gain], env=environment, stdout=subprocess.PIPE
        )

    first, second = (float(process.communicate()[0]) for process in [start("5"), start("5")])
    assert first == second
    assert float(start("0.1").communicate()[0]) < first - 50
