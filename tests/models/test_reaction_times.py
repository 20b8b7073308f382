"""Diffusion and Race: their densities, their simulators, and their place among other models."""

import numpy as np
import pandas as pd
import pytest
from library_cases import Case, listed, loop_arguments, random_study, run_loop
from scipy import integrate, stats

import bayescat as bc
from bayescat.cli.models import make_models

pytestmark = pytest.mark.filterwarnings("error::bayescat.SlowModelWarning")

LEARNING = {"learning_rate": 0.4, "inverse_temperature": 3}
WIENER = {"boundary": 1.6, "non_decision_time": 0.25, "start": 0.4, "drift_scale": 1.2}
BALLISTIC = {"start_range": 0.6, "gap": 0.5, "drift": 2, "base_drift": 0.3}
VALUES = {bc.Diffusion: WIENER, bc.Race: BALLISTIC | {"non_decision_time": 0.25, "drift_sd": 0.8}}
BIAS = {"bias": {1: 0.3, 2: 0.7}}
both = pytest.mark.parametrize("cls", VALUES)


def timed_study(cls, deadline):
    case = Case(bc.QLearning, "q_learning", 4, 2 if cls is bc.Diffusion else 3)
    study = random_study(case, fewest_offered=2 if cls is bc.Diffusion else 1)
    table, rng = study["source"], np.random.default_rng(1)
    table["limit"] = rng.choice([0.3, 0.9, 3.0], len(table))
    times = rng.random(len(table)) ** 2 * (table["limit"] if deadline else 6)
    table["rt"] = np.where(table["action"].notna(), times, np.nan)
    return study


def lone_trials(**columns):
    """Each row as a subject with one trial."""
    table = pd.DataFrame(columns).rename_axis("subject").reset_index().assign(reward=np.nan)
    table["reward"] = np.where(table["action"].notna(), 1, np.nan)
    actions = range(1, max(2, int(table["action"].max())) + 1)
    return bc.read_trials(table, actions=list(actions), reward_range=(0, 1))


@both
@pytest.mark.parametrize("deadline", [None, "limit"])
def test_each_trial_scores_as_in_the_reference(cls, deadline):
    data = bc.read_trials(**(study := timed_study(cls, deadline)))
    model, table = cls(bc.QLearning(), deadline=deadline), study["source"]
    parts = ["choice", "rt", "response"] if cls is bc.Diffusion else ["response"]
    extremes = {"a": {}, "b": {"boundary": 5, "drift_scale": 4, "start_range": 1e-4, "drift": 9}}
    extremes["c"] = {"boundary": 0.4, "start": 0.9, "base_drift": -6, "non_decision_time": 0.35}
    own = {s: {k: x.get(k, v) for k, v in VALUES[cls].items()} for s, x in extremes.items()}
    values = pd.DataFrame.from_dict(own, orient="index").assign(**LEARNING)
    found = pd.DataFrame({part: bc.log_likelihood(model, data, values, part) for part in parts})
    for (subject, _), rows in table.groupby(["subject", "block"]):
        given = loop_arguments(study, rows) | {"rts": listed(rows["rt"], float)}
        policy = run_loop("q_learning", **given, **LEARNING, whole_policy=True)
        given |= {"deadline": deadline and rows["limit"].tolist(), "longest": table["rt"].max()}
        expected = run_loop(cls.__name__.lower(), policy=policy, **given, **own[subject])
        expected = np.where(rows["scored"], np.atleast_2d(expected), np.nan).T
        np.testing.assert_allclose(found.loc[rows.index], expected, rtol=1e-10, atol=1e-9)


@both
@pytest.mark.slow
def test_the_gradient_is_right_at_very_short_and_very_long_times(cls):
    times = 0.25 + np.array([1e-4, 1e-2, 0.12, 0.14, 0.7, 0.8, 5, 100])
    actions = np.repeat([1, 2, np.nan], len(times))
    data = lone_trials(action=actions, rt=np.tile(times, 3) + 0 * actions, limit=np.tile(times, 3))
    data = bc.read_trials(
        pd.concat([data.frame, data.frame.assign(trial=2, action=1, reward=1, rt=0.25, limit=1)])
        .reset_index(drop=True)
        .pipe(lambda x: x.assign(rt=x["rt"].mask(x["trial"] == 2, 0.6)))
    )
    free = dict.fromkeys(VALUES[cls], "~ 1")
    model = cls(bc.Guess(bias="~ 1"), deadline="limit", outlier=0, **free)
    likelihood = bc.Likelihood(model, data)
    natural = [model.link(k).from_natural(VALUES[cls][k]) for k in likelihood.effects[1:]]
    for bias in 0, 1, -9:
        x = np.tile([bias, *natural], (1, len(data.subjects), 1))
        totals, slopes = likelihood.gradient(x)
        assert np.isfinite(totals).all()
        for k, name in enumerate(likelihood.effects):
            step = (1e-8 if name == "non_decision_time" else 1e-5) * np.eye(x.shape[2])[k]
            rise = likelihood.by_subject(x + step) - likelihood.by_subject(x - step)
            rounding = 1e-14 * (10 + abs(totals)) / step[k]
            assert (
                abs(slopes[..., k] - rise / (2 * step[k])) < 1e-6 * abs(slopes[..., k]) + rounding
            ).all()


@both
def test_the_density_and_the_chance_of_a_miss_sum_to_one(cls):
    nodes, weights = np.polynomial.legendre.leggauss(40)
    edges = np.append(0, 0.25 + np.append(0, np.geomspace(1e-3, 0.75, 12)))
    times = (edges[:-1, None] + np.diff(edges)[:, None] * (nodes + 1) / 2).ravel()
    widths = (np.diff(edges)[:, None] * weights / 2).ravel()
    table = {"action": [*np.repeat([1, 2], len(times)), np.nan], "rt": [*times, *times, np.nan]}
    data = bc.read_trials(pd.DataFrame(table).assign(subject="a", reward=lambda x: x["action"] - 1))
    scores = bc.log_likelihood(cls(bc.Guess(), deadline=1), data, VALUES[cls] | BIAS)
    assert scores.iloc[-1] > np.log(0.05)
    assert np.exp(scores) @ [*widths, *widths, 1] == pytest.approx(1, abs=1e-12)


@both
@pytest.mark.parametrize("deadline", [None, 1.0])
@pytest.mark.slow
def test_simulated_answers_times_and_misses_follow_the_density(cls, deadline):
    model = cls(bc.Guess(), deadline=deadline, longest=None if deadline else 3, outlier=0.1)
    values, task = VALUES[cls] | BIAS, bc.tasks.BanditTask(n_trials=1000)
    frame = bc.simulate(model, task, values, n_subjects=100, seed=0).frame
    assert frame["reward"].isna().equals(frame["action"].isna())
    grid, n_bins = np.linspace(0, deadline or 3, 6001), 20
    table = pd.DataFrame({"action": np.repeat([1, 2], len(grid)), "rt": np.tile(grid, 2)})
    data = bc.read_trials(table.assign(subject="a", reward=table["action"] - 1))
    density = np.exp(bc.log_likelihood(model, data, values)).to_numpy().reshape(2, -1)
    mass = integrate.cumulative_simpson(density, x=grid, initial=0)[:, :: 6000 // n_bins]
    edges = grid[:: 6000 // n_bins]
    counts = np.ravel([np.histogram(frame["rt"][frame["action"] == k], edges)[0] for k in (1, 2)])
    expected = np.diff(mass).ravel() * len(frame)
    rest = len(frame) - counts.sum(), len(frame) - expected.sum()
    assert stats.chisquare([*counts, rest[0]], [*expected, rest[1]]).pvalue > 0.001


@both
@pytest.mark.slow
def test_a_deadline_leaves_the_score_of_simulated_learners_unbiased(cls):
    values = LEARNING | {k: x for k, x in VALUES[cls].items() if k in cls(bc.Guess()).free}
    model = cls(bc.QLearning(), deadline=1.4 if cls is bc.Diffusion else 0.95)
    task = bc.tasks.SelectionTask(n_repetitions=20, n_test_repetitions=1)
    data = bc.simulate(model, task, values, n_subjects=400, seed=0)
    assert 0.05 < data.frame["action"].isna().mean() < 0.2
    likelihood = bc.Likelihood(model, data)
    truth = [model.link(name).from_natural(values[name]) for name in likelihood.effects]
    (slopes,) = likelihood.gradient(np.tile(truth, (1, 400, 1)))[1]
    assert (abs(slopes.mean(axis=0)) < 3.5 * slopes.std(axis=0) / np.sqrt(400)).all()


@pytest.mark.realdata
def test_the_densities_equal_those_of_r(real_data):
    table = pd.read_csv(real_data / "densities" / "wiener.csv")
    data = lone_trials(action=1 + (table["boundary"] == "upper"), rt=table["rt"])
    values = table[["separation", "relative_start", "non_decision_time"]].set_axis(
        ["boundary", "start", "non_decision_time"], axis=1
    )
    values["bias[1]"], values["bias[2]"] = (1 / (1 + np.exp(s * table["drift"])) for s in (1, -1))
    found = bc.log_likelihood(bc.Diffusion(bc.Guess(), outlier=0), data, values)
    np.testing.assert_allclose(np.exp(found), table["density"], rtol=1e-13)

    table = pd.read_csv(real_data / "densities" / "lba.csv")
    data, drifts = lone_trials(action=table["action"], rt=table["rt"]), table.filter(regex=r"_\d")
    values = table[["start_range", "non_decision_time", "drift_sd"]].assign(
        gap=table["threshold"] - table["start_range"], drift=drifts.sum(axis=1)
    )
    values[["bias[1]", "bias[2]", "bias[3]"]] = drifts.div(values["drift"], axis=0)
    found = bc.log_likelihood(bc.Race(bc.Guess(), outlier=0, base_drift=0), data, values)
    np.testing.assert_allclose(np.exp(found), table["density"], rtol=1e-12)


@pytest.mark.realdata
def test_hbayesdms_rlddm(real_data):
    columns = {"stimulus": "cond", "reward": "feedback", "rt": "RT", "trial": None}
    data = bc.read_trials(real_data / "hbayesdm" / "pstRT_exampleData.txt", columns=columns)
    model = bc.Diffusion(bc.QLearning(initial_value=0.5), outlier=0)
    values = {"learning_rate": 0.05, "inverse_temperature": 3, "boundary": 1.8}
    scores = bc.log_likelihood(model, data, values | {"non_decision_time": 0.15})
    assert scores.sum() == pytest.approx(-1713.0509, abs=5e-5)


@pytest.fixture(scope="module")
def bandit():
    model, task = bc.Diffusion(bc.QLearning()), bc.tasks.BanditTask(n_trials=30)
    return bc.simulate(model, task, LEARNING | WIENER, n_subjects=3, seed=0)


@pytest.mark.filterwarnings("ignore:Estimated shape")
def test_models_are_saved_and_compared_on_the_parts_that_they_share(bandit, fake_fit, tmp_path):
    models = {"choices": bc.QLearning(), "diffusion": bc.Diffusion(bc.QLearning(), lapse=0.1)}
    models["race"] = bc.Race(bc.KalmanFilter(), race_drift_sd=0.9)
    fits = {name: fake_fit(model, bandit, draws=20) for name, model in models.items()}
    for name in "diffusion", "race":
        fits[name].save(tmp_path / f"{name}.nc")
        loaded = bc.load(tmp_path / f"{name}.nc")
        assert type(loaded.model) is type(models[name])
        assert repr(loaded.model) == repr(fits[name].model)
        assert loaded.model.longest == bandit.frame["rt"].max()
    table = bc.compare({name: fits[name] for name in ("choices", "diffusion")}, ic="waic")
    assert table["parts"].tolist() == ["choice"] * 2
    table = bc.compare({name: fits[name] for name in ("diffusion", "race")}, ic="waic")
    assert table["elpd"]["diffusion"] == pytest.approx(bc.waic(fits["diffusion"]).elpd)
    with pytest.raises(bc.InputError, match="cannot be compared"):
        bc.compare(fits)
    for mode in "free", "one_step":
        assert (fits["diffusion"].predict(mode, n_draws=2).frame["rt"] > 0).all()


def test_the_command_line_names_a_wrapper_with_its_learner():
    words = ["diffusion+q-learning,race+kalman-filter"]
    first, second = make_models(words, ["boundary=2", "deadline=3", "drift_sd=0.1"]).values()
    assert repr(first) == repr(bc.Diffusion(bc.QLearning(), boundary=2, deadline=3))
    assert repr(second) == repr(bc.Race(bc.KalmanFilter(drift_sd=0.1), deadline=3))


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({"rt": [0.5, np.nan, 0.4]}, {}, "trial 2 has an answer but no rt"),
        ({"rt": [500, 600, 400]}, {}, "divide the column by 1000"),
        ({"rt": [0.5, 0.6, 2.5]}, {"deadline": 2}, "trial 3 has an rt past its deadline"),
        ({}, {"deadline": 2000}, "deadline in seconds"),
        ({"action": [1, 2, 3]}, {}, "Race takes any number"),
    ],
)
def test_times_that_cannot_be_scored_are_refused(changes, options, message):
    table = {"subject": "a", "action": [1, 2, 1], "reward": [1, 0, 1], "rt": 0.5} | changes
    with pytest.raises(bc.InputError, match=message):
        bc.Likelihood(bc.Diffusion(bc.RL(), **options), bc.read_trials(pd.DataFrame(table)))


def test_a_learner_with_two_choices_is_refused():
    with pytest.raises(bc.InputError, match="one choice a trial"):
        bc.simulate(bc.Diffusion(bc.TwoStep()), bc.tasks.TwoStepTask(), "prior")
