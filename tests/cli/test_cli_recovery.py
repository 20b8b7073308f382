"""`bayescat recover` gives what the same study gives in Python."""

from pathlib import Path

import pandas as pd
import pytest

import bayescat as bc
from bayescat.recovery import recover

SMALL = "--n-subjects 4 --n-studies 2 --cores 1 --seed 5 --no-progress"


@pytest.fixture
def study_sampler(monkeypatch, fake_fit):
    fitted = []

    def sample(density, settings, standard, stop):
        model, data = density.hierarchy.model, density.hierarchy.data
        fitted.append(model.name)
        return fake_fit(model, data, settings.draws, settings.chains, settings.seed)

    monkeypatch.setattr("bayescat.sampling.running.sample", sample)
    return fitted


def test_parameter_recovery_on_a_task(bayescat, study_sampler):
    line = (
        f"recover --model rl --set lapse=0 --task bandit --design n_trials=20 groups=a,b {SMALL} "
        "--truth 'learning_rate=Population({a: 0.2, b: 0.4}, 0.5, by=group)' --out study"
    )
    assert "Parameter recovery of RL" in bayescat(line)
    bayescat(line)
    assert study_sampler == ["RL", "RL"]
    assert Path("study/recovery.png").read_bytes().startswith(b"\x89PNG")
    assert "another study" in bayescat(f"{line} --draws 9 --overwrite", status=1)

    assert "larger study, with --n-studies 2" in bayescat(f"{line} --n-studies 1", status=1)

    task = bc.tasks.BanditTask(n_trials=20, groups=("a", "b"))
    truth = {"learning_rate": bc.Population({"a": 0.2, "b": 0.4}, 0.5, by="group")}
    expected = recover(bc.RL(lapse=0), task, truth, n_subjects=4, n_studies=2, cores=1, seed=5)
    pd.testing.assert_frame_equal(
        expected.summary(), pd.read_csv("study/recovery.csv", index_col=0)
    )


def test_the_power_is_saved(bayescat, study_sampler):
    bayescat(
        "recover --model rl --set 'learning_rate=~ group' --task bandit --design groups=a,b "
        f"--truth 'learning_rate=Population({{a: 0.2, b: 0.4}}, 0.5, by=group)' {SMALL} --out study"
    )
    (row,) = pd.read_csv("study/recovery-effects.csv").itertuples()
    assert (row.parameter, row.first, row.second) == ("learning_rate", "a", "b")
    assert row.truth == pytest.approx(0.2)


def test_a_formula_without_an_effect_says_how_to_state_one(bayescat, study_sampler):
    line = f"recover trials.csv --model rl --set 'learning_rate=~ group' {SMALL}"
    assert "None was simulated, so there is no power" in bayescat(line)
    assert "as Population({" in bayescat(f"{line} --truth learning_rate=0.2,0.4", status=1)


def test_model_recovery_on_a_file(bayescat, study_sampler):
    printed = bayescat(
        f"recover trials.csv --models a=rl,b=rl --truth b:lapse=0.5 --ic waic {SMALL}"
    )
    assert "Model recovery by WAIC" in printed
    assert len(study_sampler) == 8


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("", "either a file of trials"),
        ("trials.csv --design n_trials=5", "--design is for a --task"),
        ("--task bandit --design trials=5", "Did you mean 'n_trials'"),
        ("--task bandit --missing 0", "--missing is for a file"),
        ("--task bandit --truth decay=0.1", "--truth does not take 'decay'"),
    ],
)
def test_mistakes(bayescat, study_sampler, flags, message):
    assert message in bayescat(f"recover {flags} --model rl", status=1)
