"""What each release saved opens whole, and gives the answers that that release gave."""

import json
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
import recipes
import xarray as xr

import bayescat as bc
from bayescat.cli import main
from bayescat.fits import storage
from bayescat.hierarchy import Hierarchy
from bayescat.recovery import folder, study

HERE = Path(__file__).parent
FORMATS = [f"format-{k + 1}" for k in range(max(storage.FORMAT_VERSION, folder.FORMAT_VERSION))]
FITS = ["rl", "feature-rl", "wm", "rlwm", "set-size-rlwm", "rlattn"]
FITS += ["own-model", "formula", "correlated"]
STUDIES = ["recovery", "calibration", "model-recovery"]

pytestmark = pytest.mark.filterwarnings("ignore::bayescat.ConvergenceWarning")


def assert_same_answers(found, version, name):
    expected = json.loads((HERE / version / "answers.json").read_text())[name]
    assert found.keys() == expected.keys()
    for key, values in expected.items():
        np.testing.assert_allclose(found[key], values, rtol=1e-9, atol=1e-12, err_msg=key)


def edit(path, old, new):
    with h5py.File(path, "r+") as file:
        assert old in file.attrs["bayescat"]
        file.attrs["bayescat"] = file.attrs["bayescat"].replace(old, new)


@pytest.mark.parametrize("version", FORMATS)
@pytest.mark.parametrize("name", FITS)
def test_a_fit_opens_whole_and_can_be_saved_again(version, name, tmp_path):
    path = HERE / version / f"{name}.nc"
    bc.load(path).save(tmp_path / "again.nc")
    fit, stored = bc.load(tmp_path / "again.nc"), xr.load_datatree(path)
    assert_same_answers(recipes.answers(fit), version, name)
    for group in set(stored.children) - {"trials"}:
        xr.testing.assert_identical(fit.idata[group].to_dataset(), stored[group].to_dataset())
    assert len(fit.predict("one_step", n_draws=2).curve()) > 0


def test_a_fit_of_rewards_from_minus_1_keeps_its_initial_value():
    values = [bc.load(HERE / x / "rl.nc").model.settings["initial_value"] for x in FORMATS[:2]]
    assert values == [0, 0.5]


def test_a_fit_with_made_up_draws_opens():
    fit = bc.load(HERE / "format-1" / "made-up-draws.nc")
    expected = json.loads((HERE / "format-1" / "made-up-draws.json").read_text())
    found = {
        "rl_weight": fit.summary().loc["rl_weight", "mean"],
        "contrast": fit.contrast("rl_weight", "group")["mean"].item(),
        "loo": bc.loo(fit).elpd,
    }
    assert found == pytest.approx({key: expected[key] for key in found}, abs=1e-9)


@pytest.mark.parametrize("formula", ["~ group, age", "~ group age", "~ group**2"])
def test_a_formula_that_is_now_refused_opens_as_it_was_fitted(formula, tmp_path):
    edit(path := shutil.copy(HERE / "format-1" / "rl.nc", tmp_path), "~ group", formula)
    fit = bc.load(path)
    assert fit.model.free["learning_rate"].formula == "~ 1 + group"
    assert_same_answers(recipes.answers(fit), "format-1", "rl")


@pytest.mark.parametrize("name", ["coefficient", "subject_effect"])
def test_damaged_draws_are_noticed_without_a_checksum(name, tmp_path):
    with h5py.File(path := shutil.copy(HERE / "format-1" / "rl.nc", tmp_path), "r+") as file:
        file["posterior"][name][1, 3] *= -1
    with pytest.raises(bc.InputError, match="damaged"):
        bc.load(path)


@pytest.mark.parametrize("version", FORMATS)
def test_the_command_line_reuses_a_fit_whichever_python_made_it(version, tmp_path, capsys):
    out = shutil.copytree(HERE / version / "command", tmp_path / "out")
    assert main(recipes.COMMAND.format(out.as_posix()).split()) == 0
    assert "Reusing" in capsys.readouterr().out


@pytest.mark.parametrize("version", FORMATS)
@pytest.mark.parametrize("name", STUDIES)
def test_a_study_opens(version, name):
    opened = bc.load(HERE / version / name)
    assert_same_answers(recipes.study_answers(opened), version, name)
    assert opened.plot().axes


@pytest.mark.parametrize("name", STUDIES)
def test_a_study_resumes_with_no_new_fit(name, tmp_path, monkeypatch):
    monkeypatch.delattr(study, "running")
    out = shutil.copytree(HERE / "format-2" / name, tmp_path / name)
    opened, resumed = bc.load(out), recipes.run_study(name, out)
    assert_same_answers(recipes.study_answers(resumed), "format-2", name)
    assert (opened.settings, repr(opened)) == (resumed.settings, repr(resumed))


def test_a_study_by_another_sampler_opens_but_is_not_extended(tmp_path):
    out = shutil.copytree(HERE / "format-1" / "recovery", tmp_path / "study")
    with pytest.raises(bc.InputError, match=r"sampler gave other draws.*bc.load"):
        recipes.run_study("recovery", out, n_studies=3)
    assert len(bc.load(out).fits) == 2


def test_a_fit_that_a_folder_lacks_is_counted(tmp_path):
    out = shutil.copytree(HERE / "format-1" / "recovery", tmp_path / "study")
    (out / "study-fits" / "0001-1-1.json").unlink()
    assert bc.load(out).fits["status"].tolist()[0] == "failed"
    with pytest.raises(bc.InputError, match="holds no study"):
        bc.load(tmp_path)


def test_a_fit_of_three_sessions_keeps_its_own_hierarchy(tmp_path):
    bc.load(HERE / "format-1" / "three-sessions.nc").save(tmp_path / "again.nc")
    fit = bc.load(tmp_path / "again.nc")
    with pytest.warns(UserWarning, match=r"depend on their order.*bc.fit\(fit.model, fit.data\)"):
        found = recipes.session_answers(fit)
    expected = json.loads((HERE / "format-1" / "three-sessions.json").read_text())
    for key, values in expected.items():
        np.testing.assert_allclose(found[key], values, rtol=1e-9, atol=1e-12, err_msg=key)
    assert (
        len(bc.simulate(fit.model, fit.data, fit, reward_rule=(0.8, 0.2), n_subjects=5).subjects)
        == 5
    )
    assert len(fit.hierarchy.spreads) == 2
    assert len(Hierarchy(fit.model, fit.data).spreads) == 3  # as a new fit of it would have
