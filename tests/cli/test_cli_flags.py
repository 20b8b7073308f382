"""What is typed reaches the library as the same call in Python would."""

import shlex
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import bayescat as bc
from bayescat.cli import stimuli
from bayescat.cli.hints import with_flags
from bayescat.cli.models import make_models
from bayescat.cli.parser import COMMANDS, parse
from bayescat.cli.reading import feature_sources, read
from bayescat.fits.storage import describe_model

# Made up.
ODD = """who;phase;n;picture;key;points;size;tilt;rt
a;learn;1;x;f;5;0;0;0,1
a;learn;3;y;j;-5;1;1;0,6
a;learn;4;x;-1;0;0;0;
a;test;5;x;f;99;0;0;0,4
b;learn;1;y;999;0;1;1;
b;learn;2;x;j;1;0;0;2,5
b;learn;3;y;j;5;1;1;0,5
"""


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "bayescat", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert all(name in result.stdout for name in COMMANDS)
    assert "argparse" in result.stderr
    assert "numpy" not in result.stderr


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_has_help(command, capsys):
    with pytest.raises(SystemExit, match="0"):
        parse([command, "--help"])
    assert f"usage: bayescat {command} " in capsys.readouterr().out


@pytest.mark.parametrize("separator", [" ", ","])
def test_every_option_of_reading(bayescat, separator):
    Path("odd.csv").write_text(ODD)
    Path("people.csv").write_text("who,group\na,old\nb,young\n")
    Path("looks.csv").write_text("who,n,order,feature\na,3,1,tilt\n")
    line = (
        "check odd.csv --columns subject=who+trial=n+stimulus=picture+action=key+reward=points "
        "--only phase=learn --features size+tilt --no-scale-features --fixations looks.csv "
        "--subjects people.csv --actions f+j+k --missing -1+999 --gaps ignore "
        "--reward-range -10+10 --high-above 2 --rt-below 0.2 --rt-above 2 --misses-above 0.9"
    ).replace("+", separator)
    ours = ["subject", "trial", "stimulus", "action", "reward"]
    expected = bc.read_trials(
        "odd.csv",
        columns=dict(zip(ours, ["who", "n", "picture", "key", "points"], strict=True)),
        only={"phase": ["learn"]},
        features=["size", "tilt"],
        scale_features=False,
        fixations="looks.csv",
        subjects="people.csv",
        actions=["f", "j", "k"],
        missing=[-1, 999],
        gaps="ignore",
        reward_range=(-10, 10),
        high_above=2,
    ).exclude(rt_below=0.2, rt_above=2, misses_above=0.9)
    assert read(parse(line.split())).fingerprint() == expected.fingerprint()
    assert bayescat(line).strip() == with_flags(expected.describe())


@pytest.mark.parametrize(
    ("typed", "features"),
    [
        ("f1,f2", ["f1", "f2"]),
        ("f1", ["f1"]),
        ("all.csv", "all.csv"),
        ("low=a.csv high=b.xlsx", {"low": "a.csv", "high": "b.xlsx"}),
        ("low=a.csv,high=f1,f2", {"low": "a.csv", "high": ["f1", "f2"]}),
        ("x/low.csv x/high.csv", {"low": "x/low.csv", "high": "x/high.csv"}),
        ("'n=2, b.csv'", "n=2, b.csv"),
        ("'low=n=2, b.csv'", {"low": "n=2, b.csv"}),
    ],
)
def test_features(bayescat, typed, features):
    Path("n=2, b.csv").touch()
    assert feature_sources(shlex.split(typed)) == features


def test_settings_reach_the_models_that_have_them():
    typed = [
        "loose:lapse=free('~ group', prior=Prior('StudentT', 4, mu=-2, sigma=1), bounds=(0, 0.5))",
        "lapse=0,correlated=true",
        "rl_weight=~ level + (1 + level | subject)",
        "wm:distance=euclidean",
        "loss_weight=tie(decay)",
        "level_share={low: 0.25, high: 0.75}",
    ]
    shared = {"lapse": 0, "correlated": True}
    prior = bc.Prior("StudentT", 4, -2, 1)
    expected = {
        "loose": bc.RL(lapse=bc.free("~ group", prior=prior, bounds=(0, 0.5)), correlated=True),
        "wm": bc.WM(distance="euclidean", loss_weight=bc.tie("decay"), **shared),
        "RLWM": bc.RLWM(rl_weight=typed[2][10:], loss_weight=bc.tie("decay"), **shared),
        "feature-rl": bc.FeatureRL(level_share={"low": 0.25, "high": 0.75}, **shared),
    }
    models = make_models(["loose=rl,wm", "RLWM", "feature-rl"], typed)
    assert list(models) == list(expected)
    assert [*map(describe_model, models.values())] == [*map(describe_model, expected.values())]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--models rl,rlmw", "no model 'rlmw'. Did you mean 'rlwm'"),
        ("--models rl,RL", "'RL' is given twice"),
        ("--models ,", "no model ','"),
        ("--models rl,rlattn", "rlattn: "),
        ("--models rl,feature-rl", "Pass --features low=... high=..., or use RL"),
        ("--models rl --set lapse", "NAME=VALUE"),
        ("--models rl --set lapse=2", "rl: lapse is 2"),
        ("--models rl --set lapse=0 lapse=1", "twice"),
        ("--models rl --set correlated=no", "true or false"),
        ("--models rl --set laps=0", "Did you mean 'lapse'"),
        ("--models rl --set wm:decay=0", "no model of this run: 'wm'"),
        ("--models rl,wm --set 'decay=~ gruop'", "Did you mean 'group'"),
        ("""--models rl --set 'lapse=open("made", "w")'""", "not understood"),
        ("--models rl --part gaze", "cannot be compared on 'gaze'"),
        ("--models rl --columns action=key", "no column 'key'"),
        ("--models rl --actions 1,2", "pass --missing 3 if it marks a miss"),
        ("--models rl --features a.csv,f1", "in one level"),
        ("--models rl --reward-range 1", "must be"),
        ("--models absent.py:Mine", "absent.py is not a Python file"),
        ("--models rl --out trials.csv/results", "Cannot write in trials.csv/results"),
    ],
)
def test_bad_input_is_found_before_sampling(bayescat, sampler, flags, message):
    assert message in bayescat(f"compare trials.csv --out results {flags}", status=1)
    assert sampler.fitted == []
    assert [path.name for path in Path().iterdir()] == ["trials.csv"]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("class Mine(bc.RL:", "lab_models.py: SyntaxError"),
        ("1 / 0", "lab_models.py, line 2: ZeroDivisionError"),
        ("class Mien(bc.RL): pass", "Did you mean 'Mien'"),
        ("class Mine(bc.RL):\n def policy(s, *_): return q", "lab_models.py, line 3: NameError"),
    ],
)
def test_slips_in_a_users_model(bayescat, sampler, own_model, source, message):
    own_model(source)
    assert message in bayescat("compare trials.csv --models rl,lab_models.py:Mine --out x", 1)
    assert sampler.fitted == []


def test_a_model_file_named_like_a_library(bayescat, own_model):
    Path("pandas.py").touch()
    assert "Rename the file" in bayescat("fit trials.csv --model pandas.py:Mine --out x", 1)


@pytest.mark.parametrize(
    ("python", "flags"),
    [
        (
            "missing=[-1, 'too slow'] or actions=[1, 2].",
            "--missing -1 'too slow' or --actions 1 2.",
        ),
        ("missing=['[]', 'None']", "--missing '[]' None"),
        ("columns={'action': ...}, gaps='ignore'", "--columns action=..., --gaps ignore"),
        ("columns={'stimulus': None} to", "--columns stimulus= to"),
        ("reward_range=(-999, 1) or", "--reward-range -999 1 or"),
        ("reward_range=(low, high).", "--reward-range LOW HIGH."),
        ("Pass high_above=x to read_trials, in", "Pass --high-above X, in"),
        ("such as draws=3000.", "such as --draws 3000."),
    ],
)
def test_messages_name_flags(python, flags):
    assert with_flags(python) == flags


def test_the_flags_of_features(bayescat, monkeypatch):
    calls = []

    def extract(images, **options):
        calls.append((images, options))
        return {"top": pd.DataFrame({"stimulus": ["a.png"], "unit": [0.5]})}

    monkeypatch.setattr("bayescat.stimuli.commands.extract_features", extract)
    line = "features photos --out f --model net --layers top=layer4 --crop --batch-size 2"
    bayescat(line)
    typed = {"layers": {"top": "layer4"}, "model": "net", "crop": True, "batch_size": 2}
    assert calls == [(Path("photos"), typed | {"progress": True})]
    assert Path("f/top.csv").read_text() == "stimulus,unit\na.png,0.5\n"
    assert "with --overwrite" in bayescat(line, status=1)


@pytest.mark.parametrize(
    ("typed", "features"), [("v1.2", "v1.2"), ("a=a.csv b=b.csv", {"a": "a.csv", "b": "b.csv"})]
)
def test_the_flags_of_categories(bayescat, monkeypatch, typed, features):
    Path("v1.2").mkdir()
    calls = []
    monkeypatch.setattr(stimuli, "write_categories", lambda **options: calls.append(options))
    bayescat(f"categories {typed} --out e --keys f,j,k --n-trials 5 --tolerance 0.1")
    typed = {"features": features, "out": Path("e"), "keys": ["f", "j", "k"], "n_trials": 5}
    assert calls == [typed | {"tolerance": 0.1, "overwrite": False, "accept_closest": False}]


def test_mistakes_of_a_newcomer_lead_to_the_fix(bayescat):
    table = pd.read_csv("trials.csv").rename(columns={"stimulus": "image", "group": "Dx Group"})
    table.to_csv("mine.csv", index=False)
    Path("people.csv").write_text("Nr,age\n1,20\n2,30\n27,40\n28,50\n")
    assert "Pass --columns stimulus=image" in bayescat("check mine.csv", status=1)
    table.drop(columns="image").to_csv("mine.csv", index=False)
    line = "check mine.csv --subjects people.csv"
    assert "--columns subject=subject,..." in bayescat(line, status=1)
    assert "'age': 4 numbers" in bayescat(f"{line} --columns subject=subject,Nr")
    for flags, message in {
        "set-size-rlwm": "which stimulus each trial showed. Name that column with --columns",
        "rlwm --set wm_weight=0.5": "'wm_weight', which belongs to SetSizeRLWM",
        "rl --set 'lapse=~ Dx Group'": "`backticks` around a name that has spaces",
    }.items():
        assert message in bayescat(f"fit mine.csv --out x --model {flags}", status=1)
