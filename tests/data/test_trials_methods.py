"""Excluding, selecting, describing and storing trials."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from bayescat.data import read_trials
from bayescat.data.storage import from_tree, to_tree
from bayescat.errors import InputError


@pytest.fixture
def trials(clean):
    clean["size"] = clean["stimulus"].map({"a": 0, "b": 1, "c": 2, "d": 5})
    looks = clean[["subject", "block", "trial"]].assign(feature="size")
    return read_trials(clean, features={"low/é": ["size"]}, fixations=looks)


def test_summary(trials):
    summary = trials.summary()
    assert summary.loc["s2"].tolist() == [2, 6, 1, 1 / 6, 5, 3 / 5, 3 / 5]
    assert summary.loc["s10"].tolist() == [2, 6, 0, 0, 6, 4 / 5, 5 / 6]


def test_describe(trials):
    text = trials.describe()
    assert "12: 11 scored, 0 unscored, 1 missed" in text
    assert "1 (6 times), 2 (5 times)" in text
    assert "1 answer without feedback" in text
    assert repr(trials) == "<Trials: 12 trials, 2 subjects, actions 1, 2>"


def test_html_is_escaped(clean):
    html = read_trials(clean.assign(**{"<script>": "<script>"}))._repr_html_()
    assert "<script>" not in html
    assert "&lt;script&gt;" in html


def test_excluded_trials_are_unscored_but_still_teach(trials):
    fewer = trials.exclude(rt_below=0.2, rt_above=3)
    assert np.flatnonzero(~fewer.timeline.scored).tolist() == [1, 2, 8, 11]
    np.testing.assert_array_equal(fewer.timeline.action, trials.timeline.action)
    np.testing.assert_array_equal(fewer.timeline.reward, trials.timeline.reward)
    assert trials.timeline.scored.sum() == 11
    assert fewer.exclusions.to_numpy().tolist() == [
        ["rt below 0.2", "contrôle", 1, 1],
        ["rt below 0.2", "patient", 1, 1],
        ["rt above 3", "contrôle", 1, 1],
        ["rt above 3", "patient", 0, 0],
    ]


@pytest.mark.parametrize("limit", [{"accuracy_below": 0.7}, {"misses_above": 0.1}])
def test_subjects_are_excluded_and_trials_counted_once(trials, limit):
    fewer = trials.exclude(rt_below=0.2).exclude(**limit)
    assert fewer.summary()["scored"].tolist() == [0, 5]
    assert fewer.exclusions["trials"].tolist() == [1, 1, 0, 4]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "exclude needs"),
        ({"accuracy_below": 60}, "share from 0 to 1"),
        ({"rt_below": 150}, "seconds or milliseconds"),
        ({"rt_below": 1, "rt": "latency"}, "no column 'latency'"),
        ({"rt_below": 1, "rt": "group"}, "not a reaction time"),
    ],
)
def test_mistaken_exclusions(trials, options, message):
    with pytest.raises(InputError, match=message):
        trials.exclude(**options)


def test_select_keeps_actions_and_scaling(trials):
    part = trials.select((trials.frame["block"] == "2") & (trials.frame["subject"] == "s10"))
    assert (part.subjects, part.actions, len(part.fixations)) == (("s10",), (1, 2), 3)
    assert part.features.prepared["low/é"][part.timeline.stimulus].tolist() == [[0], [1], [0]]
    with pytest.raises(InputError, match="splits one"):
        trials.select(trials.frame["trial"] > 1)
    with pytest.raises(InputError, match="index"):
        trials.select((trials.frame["block"] == "2")[::-1])


def test_the_fingerprint_follows_the_content(trials):
    frame, features = trials.frame, trials.features
    changed = [
        trials.exclude(rt_below=0.2),
        replace(trials, actions=(1, 2, 3)),
        replace(trials, frame=frame.assign(group="patient")),
        replace(trials, fixations=trials.fixations[1:]),
        replace(trials, features=replace(features, scale=False)),
        replace(trials, features=replace(features, levels={"low/é": np.eye(4, 1)})),
    ]
    assert len({study.fingerprint() for study in [trials, *changed]}) == 7
    moved = replace(trials, frame=frame.iloc[::-1, ::-1], source="elsewhere")
    assert moved.fingerprint() == trials.fingerprint()


@pytest.mark.parametrize(
    "index",
    [
        pd.RangeIndex(12),
        pd.Index(["x", 1, (2, "y")] * 4, name="subject"),
        pd.MultiIndex.from_product([["a", "b"], range(6)], names=["a/b", None]),
        pd.date_range("2020", periods=12, tz="UTC")[np.arange(12) % 5],
    ],
)
def test_storage_loses_nothing(trials, index, tmp_path):
    odd = {"a/b\n": pd.Categorical([3, 1] * 6, [3, 1]), "": [None, "NA"] * 6, "n": [1, "1"] * 6}
    trials = replace(
        trials.exclude(rt_below=0.2),
        frame=trials.frame.assign(**odd).set_axis(index),
        features=trials.features.scaled_like(trials.features),
        notes=("é",),
    )
    to_tree(trials).to_netcdf(tmp_path / "trials.nc", engine="h5netcdf")
    back = from_tree(xr.load_datatree(tmp_path / "trials.nc", engine="h5netcdf"))
    for table in "frame", "fixations", "exclusions":
        pd.testing.assert_frame_equal(
            getattr(back, table), getattr(trials, table), check_exact=True
        )
    assert (back.fingerprint(), back.describe()) == (trials.fingerprint(), trials.describe())


def test_a_selection_keeps_only_counts_of_exclusions_that_still_hold(trials):
    fewer = trials.exclude(rt_above=3)
    assert fewer.select(fewer.frame["subject"] == "s10").exclusions["trials"].sum() == 1
    other = fewer.select(fewer.frame["subject"] == "s2")
    assert other.exclusions.empty
    assert "excluded for 'rt above 3'" in other.describe()


def test_notes_name_no_folder(clean, tmp_path):
    paths = [tmp_path / name for name in ("a.csv", "b.csv", "people.csv")]
    for path, (_, table) in zip(paths, clean.groupby("subject"), strict=False):
        table.to_csv(path, index=False)
    pd.DataFrame({"subject": ["s2", "s10", "s11"], "age": 20}).to_csv(paths[2], index=False)
    notes = " ".join(read_trials(paths[:2], subjects=paths[2], only={"block": 1}).notes)
    assert "at a.csv, row" in notes
    assert "people.csv also lists" in notes
    assert tmp_path.name not in notes
