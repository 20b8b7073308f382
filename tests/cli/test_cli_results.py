"""Results are kept as they finish, reused when unchanged, and replaced only on request."""

import signal
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest

import bayescat as bc

COMPARE = "compare trials.csv --out results --models "
MINE = "class Mine(bc.RL):\n def rl_values(s, *a): return {} * bc.RL.rl_values(s, *a)"


def contents(folder="results"):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def test_compare_ranks_models_under_the_names_given(bayescat, sampler):
    line = f"{COMPARE}RL,no.lapse=rl --set no.lapse:lapse=0 --ic waic --draws 60 --tune 9 --seed 3"
    assert "did not converge" in bayescat(line)
    assert sampler.options == [{"draws": 60, "tune": 9, "seed": 3, "progress": True}] * 2
    fits = {"RL": bc.load("results/RL.nc"), "no.lapse": bc.load("results/no%2Elapse.nc")}
    elpd = pd.Series({name: bc.waic(fit).elpd for name, fit in fits.items()})
    table = pd.read_csv("results/comparison.csv", index_col=0)
    assert list(table.index) == list(elpd.sort_values(ascending=False).index)
    assert table["elpd"].to_dict() == pytest.approx(elpd.to_dict())
    assert Path("results/report.html").read_text() == "RL no.lapse"

    bayescat("report results --out page.html")
    assert Path("page.html").read_text() == "RL no.lapse"
    assert "page.html already exists" in bayescat("report results --out page.html", status=1)


def test_a_rerun_samples_only_what_is_new(bayescat, sampler):
    bayescat(f"{COMPARE}rl")
    before = contents()
    pd.read_csv("trials.csv")[::-1].to_csv("trials.csv", index=False)
    assert "Reusing results/rl.nc" in bayescat(f"{COMPARE}rl --seed 7")
    assert contents() == before
    bayescat(f"{COMPARE}rl,second=rl")
    assert len(sampler.fitted) == 2
    assert len(pd.read_csv("results/comparison.csv")) == 2
    assert "comparison.csv is from another analysis" in bayescat(f"{COMPARE}rl", status=1)


def test_nothing_is_replaced_unless_asked(bayescat, sampler):
    bayescat(f"{COMPARE}rl --draws 60")
    before = contents()
    for change, cause in {
        "rl": "a fit with --draws 60",
        "rl --draws 60 --seed 1": "a fit with --seed 7",
        "rl --draws 60 --set lapse=0": "a fit of another model",
        "rl --draws 60 --only group=control": "a fit of other data",
        "rl --draws 60 --ic waic": "comparison.csv is from another analysis",
        "other=rl": "comparison.csv is from another analysis",
    }.items():
        assert cause in bayescat(COMPARE + change, status=1)
    assert (contents(), sampler.fitted) == (before, ["RL"])
    bayescat(f"{COMPARE}rl --overwrite")
    assert all(
        content != before[name] for name, content in contents().items() if ".html" not in name
    )


@pytest.mark.parametrize("name", ["rl.nc", "rl-subjects.csv", "comparison.csv", "report.html"])
def test_other_files_are_not_replaced(bayescat, sampler, name):
    Path("results").mkdir()
    Path("results", name).write_text("mine")
    assert name in bayescat(f"{COMPARE}rl", status=1)
    assert (contents(), sampler.fitted) == ({name: b"mine"}, [])


def test_an_interrupted_fit_is_kept_but_never_reused(bayescat, sampler):
    def interrupt_the_second(fit):
        if len(sampler.fitted) == 2:
            fit.settings = replace(fit.settings, draws=1000)

    sampler.after, line = (
        interrupt_the_second,
        "fit trials.csv --out results --models a=rl,b=rl,c=rl",
    )
    assert "b.partial-1.nc, marked as partial" in bayescat(line, status=130)
    assert sorted(name for name in contents() if name.endswith(".nc")) == ["a.nc", "b.partial-1.nc"]
    assert bc.load("results/b.partial-1.nc").is_partial
    Path("results/b.partial-1.nc").rename("results/b.nc")
    assert "holds a partial fit" in bayescat(line, status=1)


def test_ctrl_c_while_saving_keeps_the_finished_fit(bayescat, sampler, monkeypatch):
    def interrupted(*arguments, usual=bc.Fit.save, **options):
        signal.raise_signal(signal.SIGINT)
        usual(*arguments, **options)

    line = "fit trials.csv --out results --models a=rl,b=rl"
    with monkeypatch.context() as patched:
        patched.setattr(bc.Fit, "save", interrupted)
        assert "Saved results/a.nc" in bayescat(line, status=130)
    assert "Reusing results/a.nc" in bayescat(line)
    assert len(sampler.fitted) == 2


def test_fit_writes_a_file_and_its_tables(bayescat, sampler):
    printed = bayescat("fit trials.csv --model rl --set 'lapse=~ group' --out new/one.nc")
    assert "group[patient vs control]" in printed
    expected = bc.load("new/one.nc").subjects()["mean"]
    assert pd.read_csv("new/one-subjects.csv")["mean"].tolist() == pytest.approx(expected.tolist())


def test_an_edited_model_is_not_reused(bayescat, sampler, own_model):
    line = (
        "fit trials.csv --model lab_models.py:Mine --set lab_models.py:Mine:lapse=0 --out results"
    )
    own_model(f"GAIN = 2\n{MINE.format('GAIN')}")
    bayescat(line)
    assert "Reusing" in bayescat(line)
    own_model(f"GAIN = 3\n{MINE.format('GAIN')}")
    assert "a fit of another model" in bayescat(line, status=1)
    assert sampler.fitted == ["Mine"]


def test_a_fit_with_a_formula_shows_and_saves_its_contrasts(bayescat, sampler):
    line = "fit trials.csv --model rl --out results --exclude-subjects 1"
    assert "group: patient minus control" in bayescat(f"{line} --set learning_rate=~group")
    fit = bc.load("results/rl.nc")
    assert fit.data.summary()["scored"].eq(0).tolist() == [True, False, False, False]
    saved = pd.read_csv("results/rl-contrasts.csv")["mean"]
    assert saved.tolist() == pytest.approx(fit.contrast("learning_rate", "group")["mean"].tolist())
    assert "group: patient" in Path("results/rl-conditions.csv").read_text()
    bayescat(f"{line} --overwrite")
    assert set(contents()) == {"rl.nc", "rl-summary.csv", "rl-subjects.csv"}
