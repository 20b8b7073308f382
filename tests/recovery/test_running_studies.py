"""What all studies share: seeds, workers, folders, failures and Ctrl-C."""

import _thread
import shutil
import time
from threading import Event

import pandas as pd
import pytest

import bayescat as bc
from bayescat.recovery import study

MODEL = bc.RL(learning_rate=bc.free(pooled=True), inverse_temperature=5, lapse=0)
TASK = bc.tasks.BanditTask(n_trials=10)


def recover(model=MODEL, task=TASK, parameters=None, **options):
    usual = {"n_subjects": 2, "n_studies": 3, "seed": 1, "cores": 1, "progress": False}
    return bc.recover(model, task, parameters, **usual | options)


def assert_same(first, second):
    pd.testing.assert_frame_equal(first.fits, second.fits, check_exact=True)
    tables = first.estimates["group"], second.estimates["group"]
    pd.testing.assert_frame_equal(*tables, check_exact=True)


def test_a_seed_gives_the_same_results_on_any_workers(sampler):
    distributed = pytest.importorskip("distributed")
    alone = recover()
    assert alone.estimates["group"]["mean"].nunique() == 3
    assert_same(alone, recover(cores=3))
    options = {"processes": False, "n_workers": 2, "dashboard_address": None}
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster) as client:
        assert_same(alone, recover(client=client))
    assert recover(seed=2, n_studies=1).estimates["group"]["mean"][0] not in set(
        alone.estimates["group"]["mean"]
    )


def test_a_fit_that_has_been_used_can_be_a_clusters_population(sampler, fake_fit):
    distributed = pytest.importorskip("distributed")
    fit = fake_fit(MODEL, bc.simulate(MODEL, TASK, {"learning_rate": 0.3}, n_subjects=2, seed=1))
    bc.loo(fit)
    options = {"processes": False, "n_workers": 1, "dashboard_address": None}
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster) as client:
        assert_same(recover(parameters=fit, client=client), recover(parameters=fit))


def test_a_rerun_makes_only_the_fits_that_are_missing_or_damaged(sampler, tmp_path):
    first = recover(out=tmp_path, seed=None, n_studies=2)
    next((tmp_path / "study-fits").iterdir()).write_text('{"study": ')
    sampler.runs.clear()
    resumed = recover(out=tmp_path, seed=None)
    assert len(sampler.runs) == 2
    assert_same(resumed, recover(seed=first.settings.seed))


def test_another_studys_folder_is_refused_and_left_alone(sampler, tmp_path):
    recover(out=tmp_path, n_studies=1)
    before = {path: path.read_bytes() for path in tmp_path.rglob("*.json")}
    wider = bc.RL(learning_rate=bc.free(pooled=True, prior=(-1, 3)), inverse_temperature=5, lapse=0)
    for change, cause in [
        ({"seed": 2}, "seed"),
        ({"draws": 400}, "draws"),
        ({"n_subjects": 3}, "simulated trials"),
        ({"parameters": {"learning_rate": 0.27}}, "simulated trials"),
        ({"task": bc.tasks.BanditTask((0.8, 0.2001), n_trials=10)}, "simulated trials"),
        ({"model": wider}, "models"),
    ]:
        with pytest.raises(bc.InputError, match=f"another study.*{cause}"):
            recover(out=tmp_path, **change)
    with pytest.raises(bc.InputError, match=r"another study.*kind"):
        bc.calibrate(MODEL, TASK, n_subjects=2, seed=1, out=tmp_path)
    assert before == {path: path.read_bytes() for path in tmp_path.rglob("*.json")}
    (tmp_path / "study.json").unlink()
    with pytest.raises(bc.InputError, match="missing or damaged"):
        recover(out=tmp_path)


def test_a_folder_notices_an_edit_to_a_models_constant(sampler, tmp_path):
    class Mine(bc.RL):
        gain = 1

        def rl_values(self, state, observation, p):
            return self.gain * super().rl_values(state, observation, p)

    model = Mine(learning_rate=bc.free(pooled=True), inverse_temperature=5, lapse=0)
    options = {"simulator": MODEL, "n_subjects": 2, "n_studies": 1, "seed": 1, "out": tmp_path}
    bc.calibrate(model, TASK, **options)
    Mine.gain = 2
    with pytest.raises(bc.InputError, match="another study"):
        bc.calibrate(model, TASK, **options)


def test_a_fit_copied_from_another_study_is_not_used(sampler, tmp_path):
    mine, _ = (recover(out=tmp_path / str(seed), seed=seed, n_studies=1) for seed in (1, 2))
    shutil.copytree(tmp_path / "2/study-fits", tmp_path / "1/study-fits", dirs_exist_ok=True)
    assert_same(mine, recover(out=tmp_path / "1", n_studies=1))


def test_a_failed_fit_is_counted_shown_and_tried_again(sampler, tmp_path, capsys):
    def fail_once(self):
        if len(self.runs) == 2:
            raise MemoryError("<too large>")

    sampler.before = fail_once
    with pytest.warns(bc.ConvergenceWarning, match="1 failed.*too large"):
        result = recover(out=tmp_path, progress=True)
    assert "1 fit failed" in capsys.readouterr().err
    assert result.fits["status"].tolist() == ["converged", "failed", "converged"]
    assert result.summary()["n_failed"].tolist() == [1]
    assert "1 failed" in str(result)
    assert "&lt;too large&gt;" in result._repr_html_()
    assert "1 failed" in result.plot().get_supxlabel()
    assert recover(out=tmp_path).n_failed == 0
    assert len(sampler.runs) == 4

    sampler.before = lambda self: 1 / 0
    with pytest.raises(bc.InputError, match=r"Every fit failed.*ZeroDivisionError"):
        recover(n_studies=1)


def test_unconverged_fits_are_counted_and_included(sampler):
    with pytest.warns(bc.ConvergenceWarning, match="2 did not converge"):
        result = recover(draws=10, n_studies=2)
    assert result.summary()["n_unconverged"].tolist() == [2]
    assert len(result.estimates["group"]) == 2


def test_by_default_a_fit_goes_on_until_it_converges(monkeypatch):
    monkeypatch.setattr(study.study_settings, "__defaults__", (5,))
    fits = recover(n_studies=2).fits
    assert (fits["status"] == "converged").all()
    assert (fits["draws"] > 5).all()


def test_ctrl_c_stops_the_running_fit_and_keeps_only_finished_ones(sampler, tmp_path):
    was_stopped = Event()

    def interrupt_the_second(self):
        if len(self.runs) == 2:
            while not list(tmp_path.glob("study-fits/*.json")):
                time.sleep(0.01)
            _thread.interrupt_main()
            if self.stop.wait(60):
                was_stopped.set()
            raise KeyboardInterrupt

    sampler.before = interrupt_the_second
    with pytest.raises(KeyboardInterrupt):
        recover(out=tmp_path)
    assert was_stopped.wait(60)
    assert len(sampler.runs) == 2
    assert len(list(tmp_path.glob("study-fits/*.json"))) == 1


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model": bc.RL}, "with its brackets"),
        ({"task": bc.tasks.BanditTask}, "Give a task"),
        ({"n_studies": 0}, "n_studies"),
        ({"cores": 0}, "cores"),
        ({"draws": 0}, "draws"),
        ({"client": "cluster"}, "Client"),
        ({"parameters": {"learning_rat": 0.3}}, "Did you mean 'learning_rate'"),
        ({"model": bc.RL(learning_rate="~ group")}, "no column 'group'"),
        ({"model": bc.RL(learning_rate=0.1, inverse_temperature=5, lapse=0)}, "is fixed"),
        (
            {"model": bc.RL(lapse=bc.free(bounds=(0, 0.2))), "parameters": {"lapse": 0.5}},
            "cannot be recovered",
        ),
    ],
)
def test_bad_input_is_refused_before_any_work(sampler, tmp_path, change, message):
    with pytest.raises(bc.InputError, match=message):
        recover(out=tmp_path / "study", **change)
    assert not sampler.runs
    assert not (tmp_path / "study").exists()
