"""How parameters are given, what is replayed, and what comes back."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytensor.tensor as pt
import pytest
from scipy.special import logit

import bayescat as bc
from bayescat.tasks import BanditTask, GazeTask, SceneTask, SetSizeTask

RL = {"learning_rate": 0.4, "inverse_temperature": 6, "lapse": 0.05}
BANDIT = BanditTask(n_trials=2)


def truth(data, name, by="subject"):
    return data.frame.groupby(by)[f"true_{name}"].first()


def study(**changes):
    """Two subjects in shuffled rows, with a miss, a gap, and a trial without feedback."""
    table = pd.DataFrame(
        {
            "subject": np.repeat(["ann", "bo"], 5),
            "trial": [1, 2, 3, 5, 6] * 2,
            "action": ["j", "k", None, "j", "j", "k", "k", "j", "k", "j"],
            "reward": [1, 0, None, None, 1, 0, 0, 1, 0, 1],
            "correct_action": "j",
            "scored": [1] * 9 + [0],
            "age": np.repeat([30, 41], 5),
        },
        index=list("abcdefghij"),
    )
    table = table.assign(**changes).dropna(axis=1, how="all")
    return bc.read_trials(table.sample(frac=1, random_state=0), actions=["j", "k"])


def test_a_seed_fixes_the_result_whatever_the_order_of_the_parameters():
    given = RL | {"lapse": bc.Population(0.1, 1), "learning_rate": bc.Population(0.3, 1)}
    runs = [(given, 1), (dict(reversed(given.items())), 1), (given, 2)]
    first, same, other = (bc.simulate(bc.RL(), BANDIT, p, seed=s).fingerprint() for p, s in runs)
    assert first == same != other


def test_a_table_by_subject_names_the_subjects_and_drives_each():
    table = pd.DataFrame(RL | {"lapse": [0.0, 1.0], "inverse_temperature": 50}, ["zed", "amy"])
    data = bc.simulate(bc.RL(), BanditTask((1, 0), n_trials=400), table, seed=1)
    assert truth(data, "lapse").to_dict() == {"zed": 0, "amy": 1}
    accuracy = data.summary()["accuracy"]
    assert accuracy["zed"] > 0.95
    assert accuracy["amy"] == pytest.approx(0.5, abs=0.1)


@pytest.mark.parametrize("kind", ["choices", "gaze"])
def test_a_parameter_can_change_within_a_block(kind):
    late = np.arange(1, 41) > 20
    by_trial = pd.Series(late, pd.RangeIndex(1, 41, name="trial")).astype(float)
    if kind == "choices":
        given = RL | {"lapse": by_trial, "inverse_temperature": 50}
        data = bc.simulate(bc.RL(), BanditTask((1, 0), n_trials=40), given, n_subjects=200, seed=1)
        reward = data.frame.groupby("trial")["reward"].mean()
        assert reward[20] == 1
        assert reward[21] == pytest.approx(0.5, abs=0.15)
    else:
        given = {"learning_rate": 0, "reward": 1, "access_cost": 0, "refixation_penalty": 0}
        given["novelty_bias"] = 80 * by_trial - 40
        data = bc.simulate(bc.RLAttn(), GazeTask(n_trials=40), given, n_subjects=2, seed=1)
        seen = data.fixations.groupby("trial")["feature"].nunique()
        assert seen.to_dict() == dict.fromkeys(range(21, 41), 3)


def test_a_population_has_its_medians_and_spreads():
    rate = bc.Population({"a": 0.2, "b": 0.6}, {"a": 0.3, "b": 0.9}, by="group")
    lapse = bc.Population({1: 0.1, 2: 0.3}, 0.4, by="session", condition_sd=0.5)
    task = BanditTask(n_trials=1, groups=["a", "b"], sessions=2)
    given = RL | {"learning_rate": rate, "lapse": lapse}
    data = bc.simulate(bc.RL(), task, given, n_subjects=4000, seed=1)
    rates = logit(truth(data, "learning_rate", ["group", "subject"])).groupby("group")
    np.testing.assert_allclose(rates.mean(), logit([0.2, 0.6]), atol=0.07)
    np.testing.assert_allclose(rates.std(), [0.3, 0.9], rtol=0.06)
    lapses = logit(truth(data, "lapse", ["subject", "session"])).unstack()
    np.testing.assert_allclose(lapses.mean(), logit([0.1, 0.3]), atol=0.04)
    np.testing.assert_allclose(lapses.cov(), 0.4**2 + 0.5**2 * np.eye(2), atol=0.035)


def test_shares_can_come_from_a_population():
    shares = bc.Population({"low": 0.6, "medium": 0.3, "high": 0.1}, 0.5)
    task = SceneTask(n_trials=2, n_features=2)
    data = bc.simulate(bc.FeatureRL(), task, RL | {"level_share": shares}, n_subjects=800, seed=1)
    np.testing.assert_allclose(data.frame.filter(like="true_level_share").sum(axis=1), 1)
    ratio = np.log(truth(data, "level_share[low]") / truth(data, "level_share[high]"))
    assert ratio.mean() == pytest.approx(np.log(6), abs=0.1)
    assert ratio.std() == pytest.approx(0.5 * np.sqrt(2), rel=0.1)


def test_the_prior_is_the_models_own():
    model = bc.RL(learning_rate=bc.free(prior=(2, 0.001), pooled=True))
    rates = truth(bc.simulate(model, BANDIT, "prior", seed=1), "learning_rate")
    np.testing.assert_allclose(logit(rates), 2, atol=0.01)


def test_a_fit_keeps_its_own_subjects_and_draws_new_ones_for_a_task(fake_fit):
    model = bc.RL()
    fit = fake_fit(model, bc.simulate(model, BANDIT, RL, n_subjects=3, seed=1), draws=1, chains=1)
    mean, own = fit.draws.coefficient[0, 0], fit.draws.subject_effect[0, :, 0]
    others = fit.data.select(fit.data.frame["subject"] != "1")
    replayed = truth(bc.simulate(model, others, fit, seed=1), "learning_rate")
    np.testing.assert_allclose(logit(replayed), mean + own[1:])
    fresh = logit(truth(bc.simulate(model, BANDIT, fit, n_subjects=3000, seed=1), "learning_rate"))
    assert not np.isclose(fresh["1"], mean + own[0])
    assert fresh.std() == pytest.approx(fit.draws.spread[0, 0], rel=0.06)
    with pytest.raises(bc.InputError, match="not this model"):
        bc.simulate(bc.WM(), BANDIT, fit)


def test_a_replay_keeps_the_rows_misses_and_rule():
    data = study(correct=lambda table: table["reward"])
    frame = bc.simulate(bc.RL(), data, RL | {"lapse": 1}, seed=3).frame
    kept = ["subject", "trial", "correct_action", "scored", "age"]
    pd.testing.assert_frame_equal(frame[kept], data.frame[kept])
    pd.testing.assert_frame_equal(*(x[["action", "reward"]].isna() for x in (frame, data.frame)))
    told = frame.dropna(subset="reward")
    assert (told["reward"] == (told["action"] == "j")).all()
    assert not frame["action"].equals(data.frame["action"])
    assert "correct" not in frame


def test_simulating_again_leaves_no_earlier_truth():
    first = bc.simulate(bc.RL(), study(true_category="x"), RL, seed=1)
    again = bc.simulate(bc.WM(), first, {"inverse_temperature": 2, "decay": 0.1, "lapse": 0})
    assert set(again.frame.filter(like="true_")) == {
        *("true_category", "true_inverse_temperature", "true_decay", "true_lapse")
    }


def test_more_subjects_share_the_designs_evenly():
    frame = bc.simulate(bc.RL(), study(), RL, n_subjects=6, seed=1).frame
    copies = frame.groupby(["design_subject", "age"])["subject"].nunique()
    assert copies.to_dict() == {("ann", 30): 3, ("bo", 41): 3}


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"correct_action": None}, "no correct_action"),
        ({"correct_action": [None, *"jjjjjjjjj"]}, "empty on 1 trial"),
        ({"reward": [0, 0, None, None, 1, 0, 0, 1, 0, 1]}, "on 1 trial the reward does not follow"),
        ({"reward": [0] * 10}, "does not follow"),
    ],
)
def test_an_unknown_rule_is_asked_for(changes, cause):
    with pytest.raises(bc.InputError, match=f"{cause}.*reward_rule"):
        bc.simulate(bc.RL(), study(**changes), RL)


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ("correct", [1, 0]),
        ((0.7, 0.2), [0.7, 0.2]),
        ({"k": 0.9, "j": "chance"}, [0.4, 0.9]),
        (lambda frame, action, rng: rng.random(len(frame)) * (action == "k"), [0, 0.5]),
    ],
)
def test_a_given_rule_is_followed(rule, expected):
    data = bc.simulate(bc.RL(), study(chance=0.4), RL, n_subjects=2000, seed=1, reward_rule=rule)
    np.testing.assert_allclose(data.frame.groupby("action")["reward"].mean(), expected, atol=0.04)


@pytest.mark.parametrize(
    ("model", "task"),
    [
        (bc.RL(), BanditTask(n_trials=9, reversals=1, sessions=2, groups=["a", "b"])),
        (bc.SetSizeRLWM(), SetSizeTask((2, 3), n_repetitions=3)),
        (bc.FeatureRL(), SceneTask(n_trials=4, n_features=2)),
        (bc.RLAttn(), GazeTask(n_trials=5, n_blocks=2, feedback_validity=0.8)),
    ],
)
def test_written_trials_read_back_the_same_and_still_labelled(model, task, tmp_path):
    data = bc.simulate(model, task, "prior", n_subjects=11, seed=1)
    again = bc.read_trials(**bc.write_trials(data, tmp_path))
    assert "simulated" in data.source
    assert again.frame["simulated"].astype(str).eq("True").all()
    for name, values in vars(data.timeline).items():
        np.testing.assert_array_equal(getattr(again.timeline, name), values, name)
    for level, values in (data.features.levels if data.features else {}).items():
        np.testing.assert_allclose(again.features.levels[level], values)
    assert len(bc.simulate(model, again, "prior", seed=1)) == len(data)
    with pytest.raises(bc.InputError, match="overwrite"):
        bc.write_trials(data, tmp_path)


def test_labels_that_a_spreadsheet_would_run_are_guarded_and_read_back(tmp_path, monkeypatch):
    for variable in "HOME", "USERPROFILE":
        monkeypatch.setenv(variable, str(tmp_path))
    labels = {"action": ["+", "-", "+", "-"], "stimulus": ["-x", "=1+1", "'+", "'-1"]}
    data = bc.read_trials(pd.DataFrame(labels).assign(subject="@a", reward=1), actions=["+", "-"])
    again = bc.read_trials(**bc.write_trials(data, "~/study"))
    assert ",'=1+1," in (tmp_path / "study" / "trials.csv").read_text()
    pd.testing.assert_frame_equal(again.frame, data.frame)


class WinStay(bc.Model):
    parameters = {"strength": bc.Parameter("log")}

    def initial_state(self, observation, p):
        return {"bonus": pt.zeros(observation.n_actions)}

    def policy(self, state, observation, p):
        return bc.softmax_policy(p.strength * state.bonus)

    def update(self, state, observation, action, reward, p):
        return {"bonus": pt.zeros(observation.n_actions)[action].set(reward)}


def test_a_users_model_needs_no_simulator_of_its_own():
    data = bc.simulate(WinStay(), BanditTask(), {"strength": np.log(9)}, n_subjects=100, seed=1)
    before = data.frame.groupby("subject")[["action", "reward"]].shift()
    stays = (data.frame["action"] == before["action"]).groupby(before["reward"]).mean()
    np.testing.assert_allclose(stays, [0.5, 0.9], atol=0.025)


def test_a_policy_that_is_not_one_is_refused():
    class Logits(WinStay):
        def policy(self, state, observation, p):
            return p.strength * state.bonus

    with pytest.raises(bc.InputError, match="do not sum to 1"):
        bc.simulate(Logits(), BANDIT, {"strength": 1})


@pytest.mark.parametrize(
    ("changes", "complaint"),
    [
        ({"model": bc.RL}, "with its brackets"),
        ({"task": BanditTask}, "Give a task"),
        ({"parameters": "posterior"}, "'prior'"),
        ({"parameters": {"lapse": 0}}, "needs a value for learning_rate"),
        ({"parameters": RL | {"laps": bc.Population(0.1, 1)}}, "Did you mean 'lapse'"),
        ({"parameters": RL | {"lapse": bc.Population(0, 1)}}, "strictly between"),
        ({"parameters": RL | {"lapse": bc.Population({"a": 0.1}, 1)}}, "by='group'"),
        ({"parameters": RL | {"lapse": pd.Series({"low": 0.1})}}, "no value for subject"),
        ({"reward_rule": 0.8}, "not understood"),
        ({"reward_rule": {1: 0.5}}, "the actions are"),
        ({"reward_rule": {1: 80, 2: 20}}, "between 0 and 1"),
        ({"reward_rule": lambda frame, action, rng: 1}, "each of the 40 trials"),
        ({"n_subjects": 0}, "whole number"),
    ],
)
def test_bad_input_is_named(changes, complaint):
    with pytest.raises(bc.InputError, match=complaint):
        bc.simulate(**{"model": bc.RL(), "task": BANDIT, "parameters": RL} | changes)


def test_a_negative_spread_is_refused():
    with pytest.raises(bc.InputError, match="0 or more"):
        replace(bc.Population(0.1, 1), sd=-1)
