import errno
import pickle
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from cases import random_tables

import bayescat as bc


@pytest.fixture(scope="module")
def fit(fake_fit):
    tables = random_tables("few", 3, seed=0)
    table = tables["source"].sample(frac=1, random_state=0)
    table["subject"] = table["subject"].replace({"s0": "007", "s1": "NA", "s2": "é/<b>"})
    table["half/part"] = np.where(table["trial"] % 2, "odd", "even")
    rate = bc.free("~ `half/part`", prior=bc.Prior("StudentT", 4, 0, 1), bounds=(0.1, 0.9))
    model = bc.RLWM(learning_rate=rate, lapse=0, distance="euclidean", correlated=True)
    return fake_fit(model, bc.read_trials(**tables | {"source": table}))


def answers(fit):
    return [
        fit.summary(),
        fit.subjects(),
        fit.contrast("learning_rate", "half/part"),
        fit.latents(5),
        fit.correlations(),
        fit.model.table(),
        fit.data.frame,
    ]


def test_a_saved_fit_gives_the_same_answers(fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    loaded = bc.load(tmp_path / "fit.nc")
    loaded.save(tmp_path / "fit.nc")
    for ours, theirs in zip(answers(fit), answers(bc.load(tmp_path / "fit.nc")), strict=True):
        pd.testing.assert_frame_equal(ours, theirs, check_exact=True)
    assert (loaded.settings, loaded.versions) == (fit.settings, fit.versions)
    assert bc.loo(loaded).elpd == bc.loo(fit).elpd


def newer(path):
    with h5py.File(path, "r+") as file:
        file.attrs["bayescat_format"] = 99


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda path: path.write_bytes(path.read_bytes()[:50_000]), "cut short"),
        (lambda path: path.write_bytes(b""), "cut short"),
        (lambda path: path.write_text("subject,action\n"), "another kind of file"),
        (
            lambda path: xr.Dataset({"x": 1}).to_netcdf(path, engine="h5netcdf"),
            "another kind of file",
        ),
        (newer, "newer bayescat"),
        (Path.unlink, "no file"),
    ],
)
def test_a_file_that_cannot_be_opened_is_named(fit, tmp_path, damage, message):
    fit.save(path := tmp_path / "mine.nc")
    damage(path)
    with pytest.raises(ValueError, match=message) as error:
        bc.load(path)
    assert "mine.nc" in str(error.value)


def test_a_stored_formula_is_never_run(fit, tmp_path):
    fit.save(path := tmp_path / "fit.nc")
    with h5py.File(path, "r+") as file:
        call = f"open('{(tmp_path / 'ran').as_posix()}', 'w')"
        file.attrs["bayescat"] = file.attrs["bayescat"].replace("~ `half/part`", f"~ {call}")
    with pytest.raises(ValueError, match="not allowed"):
        bc.load(path)
    assert not (tmp_path / "ran").exists()


def test_a_full_disk_leaves_the_earlier_file_whole(fit, tmp_path, monkeypatch):
    def fill(self, content):
        with self.open("wb") as file:
            file.write(content[:100])
        raise OSError(errno.ENOSPC, "No space left on device")

    (path := tmp_path / "fit.nc").write_text("earlier")
    monkeypatch.setattr(Path, "write_bytes", fill)
    with pytest.raises(ValueError, match="No space left"):
        fit.save(path, overwrite=True)
    assert [p.read_text() for p in tmp_path.iterdir()] == ["earlier"]


def test_a_kill_while_writing_leaves_the_earlier_file_whole(tmp_path):
    (path := tmp_path / "fit.nc").write_text("earlier")
    code = "import os, sys; from bayescat.files import replacing\n"
    code += "with replacing(sys.argv[1]) as scratch: scratch.write_text('half'); os._exit(9)"
    assert subprocess.run([sys.executable, "-c", code, path]).returncode == 9
    assert path.read_text() == "earlier"


def define(gain):
    class Mine(bc.RL):
        def policy(self, state, observation, p):
            return bc.softmax_policy(gain * self.rl_values(state, observation, p))

    return Mine


def test_a_users_model_needs_its_class_unchanged_only_to_run(fake_fit, tmp_path):
    fit = fake_fit(define(gain=2)(), bc.read_trials(**random_tables("ids", 2, seed=0)))
    fit.save(path := tmp_path / "fit.nc")
    assert bc.load(path).latents(3).equals(fit.latents(3))
    for change in (lambda: define(gain=3)), bc.Model.defined.popitem:
        change()
        loaded = bc.load(path)
        assert loaded.summary().equals(fit.summary())
        with pytest.raises(ValueError, match="needs the class Mine as it was"):
            bc.loo(loaded)
    loaded.save(path)
    define(gain=2)
    assert bc.load(path).latents(3).equals(fit.latents(3))


@pytest.mark.parametrize(
    "name",
    ["posterior/coefficient", "posterior/spread", "trials/level_0", "sample_stats/diverging"],
)
def test_damaged_values_are_noticed(fit, tmp_path, name):
    fit.save(path := tmp_path / "fit.nc")
    with h5py.File(path, "r+") as file:
        file[name][0, 1] = 1 - file[name][0, 1]
    with pytest.raises(bc.InputError, match=r"damaged.*checksum"):
        bc.load(path)


def test_a_file_that_xarray_has_repacked_still_opens(fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    xr.load_datatree(tmp_path / "fit.nc").to_netcdf(tmp_path / "copy.nc", engine="h5netcdf")
    assert bc.load(tmp_path / "copy.nc").summary().equals(fit.summary())


@pytest.mark.parametrize("kind", ["csv", "netCDF"])
def test_saving_replaces_no_other_kind_of_file_unasked(fit, tmp_path, kind):
    (path := tmp_path / "mine").write_text("subject,action,reward\n")
    if kind == "netCDF":
        xr.Dataset({"x": 1}).to_netcdf(path, engine="h5netcdf")
    before = path.read_bytes()
    with pytest.raises(bc.InputError, match=r"is not a saved fit.*overwrite=True"):
        fit.save(path)
    assert path.read_bytes() == before
    fit.save(path, overwrite=True)
    assert bc.load(path).summary().equals(fit.summary())


def test_results_can_be_pickled_after_use(fit):
    score, prediction = bc.loo(fit), fit.predict("one_step", n_draws=2)
    again, same_score, same_prediction = pickle.loads(pickle.dumps([fit, score, prediction]))
    assert bc.loo(again).elpd == same_score.elpd == score.elpd
    assert same_prediction.curve().equals(prediction.curve())


def test_a_changed_built_in_model_does_not_rescore_a_fit(fit, tmp_path, monkeypatch):
    def update(self, state, observation, action, reward, p, usual=bc.RL.update):
        return usual(self, state, observation, action, 1 - reward, p)

    fit.save(path := tmp_path / "fit.nc")
    monkeypatch.setattr(bc.RL, "update", update)
    loaded = bc.load(path)
    assert loaded.summary().equals(fit.summary())
    assert "cannot be run" in repr(loaded)
    with pytest.raises(bc.InputError, match=r"class RLWM as it was.*has changed"):
        bc.loo(loaded)


@pytest.mark.parametrize("default", [0, "~ 1"])
def test_a_fit_outlives_new_parameters_priors_and_checks(fit, tmp_path, monkeypatch, default):
    def refuse(self, data):
        raise bc.InputError("A newer refusal.")

    fit.save(path := tmp_path / "fit.nc")
    expected, table = bc.loo(fit).elpd, fit.model.table()
    later = {"new": bc.Parameter("logit", default=default), "decay": bc.Parameter("log", centre=5)}
    monkeypatch.setattr(bc.RLWM, "parameters", later | bc.RLWM.parameters | later)
    monkeypatch.setattr(bc.RLWM, "check", refuse)
    loaded = bc.load(path)
    assert bc.loo(loaded).elpd == pytest.approx(expected, abs=1e-9)
    assert loaded.model.table().drop("new").equals(table)


def test_a_fit_keeps_the_initial_value_that_its_rewards_gave_it(fake_fit, tmp_path):
    table = pd.DataFrame({"subject": "a", "action": [1, 2, 1, 1], "reward": [1, -1, 3, 1]})
    fake_fit(bc.RL(), bc.read_trials(table)).save(tmp_path / "fit.nc")
    loaded = bc.load(tmp_path / "fit.nc")
    assert loaded.model.settings["initial_value"] == loaded.data.zero_points == 0.25
