import numpy as np
import pandas as pd
import pytest
import reference

import bayescat as bc
from bayescat.hierarchy import Hierarchy
from bayescat.simulation import Prediction, predict

RL = {"learning_rate": 0.5, "inverse_temperature": 4.0, "lapse": 0.1}
ATTENTION = {
    "learning_rate": 0.4,
    "reward": 3.0,
    "access_cost": 0.3,
    "novelty_bias": 1.0,
    "refixation_penalty": 1.0,
}


def at_fixed_values(model, data, **options):
    hierarchy = Hierarchy(model, data)
    return predict(hierarchy, hierarchy.prior_draws(1, np.random.default_rng(0)), **options)


def small_study(**changes):
    table = pd.DataFrame(
        {
            "subject": ["s2"] * 5 + ["s10"] * 2,
            "trial": [1, 2, 3, 5, 6, 1, 2],
            "stimulus": [*"abaab", *"aa"],
            "action": [1, 1, 2, 1, 2, 2, 2],
            "correct_action": [1, 2, 1, 1, 2, 1, 1],
            "reward": [1, 0, 0, 1, 1, 0, 0],
            "scored": [1, 1, 1, 1, 0, 1, 1],
        }
    )
    return bc.read_trials(table.assign(**changes).dropna(axis=1, how="all").iloc[::-1])


@pytest.fixture
def by_hand():
    """Two repeats: one always presses the first key, and one the second."""
    data = small_study()
    action = np.where(data.timeline.action >= 0, [[0], [1]], -1)
    reward = np.where(action >= 0, action == data.timeline.correct_action, np.nan)
    correct = np.tile(data.timeline.correct_action, (2, 1))
    columns = {"action": action, "reward": reward, "correct_action": correct}
    return Prediction(bc.RL(), data, "free", columns, None, 0)


def test_each_subject_weighs_the_same_in_a_point(by_hand):
    (point,) = by_hand.curve(x=None, probability=0.5).to_dict("records")
    # Accuracy is 2/4 and 0/2 in the data, 3/4 and 2/2 in one repeat, 1/4 and 0/2 in the other.
    assert point == pytest.approx(
        {
            "observed": 0.25,
            "observed_se": 0.25,
            "predicted": 0.5,
            "lower": 0.3125,
            "upper": 0.6875,
            "n_subjects": 2,
            "n_trials": 6,
        }
    )
    assert by_hand.curve(x=None, include_unscored=True)["observed"].item() == pytest.approx(0.3)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"x": "repetition"}, [("s2", 1, 0.5), ("s2", 2, 0), ("s2", 3, 1), ("s10", 1, 0)]),
        ({"x": "delay"}, [("s2", 2, 0.5), ("s10", 1, 0)]),
        ({"x": "trial", "bin_size": 2}, [("s2", 1.5, 0.5), ("s2", 3, 0), ("s2", 5.5, 1)]),
        ({"x": "stimulus", "measure": "stay"}, [("s2", "a", 0), ("s10", "a", 1)]),
    ],
)
def test_curves_by_subject_count_as_a_person_would(by_hand, options, expected):
    table = by_hand.curve(by_subject=True, **options)[["subject", options["x"], "observed"]]
    assert list(table.itertuples(index=False, name=None))[: len(expected)] == expected


def test_the_frame_holds_each_repeat_on_the_inputs_index(by_hand):
    second = by_hand.frame.query("draw == 1")
    assert second.index.equals(by_hand.data.frame.index)
    assert (second["action"] == 2).all()
    assert (second["reward"] == (second["correct_action"] == 2)).all()


def test_one_step_follows_the_real_history_and_free_running_does_not():
    table = pd.DataFrame({"subject": "a", "action": 2, "reward": 0, "correct_action": [1] * 8})
    table.loc[2, ["action", "reward"]] = 1
    data = bc.read_trials(table)
    own = reference.rlwm(
        np.ones((8, 1)), table["action"] - 1, table["reward"], 2, rl_weight=1, **RL
    )
    expected = np.where(table["action"] == 1, np.exp(own), 1 - np.exp(own))
    one_step, free = (
        at_fixed_values(bc.RL(**RL), data, mode=mode, n_draws=2000).curve()["predicted"]
        for mode in ("one_step", "free")
    )
    np.testing.assert_allclose(one_step, expected, atol=0.04)
    assert free[2] > expected[2] + 0.15


def test_without_a_correct_action_one_step_needs_no_rule():
    data, model = small_study(correct_action=None), bc.RL(**RL)
    ahead = at_fixed_values(model, data, mode="one_step")
    assert ahead.curve().attrs["measure"] == "stay"
    assert ahead.curve(x=None, measure="choice")["predicted"].sum() == pytest.approx(1)
    with pytest.raises(bc.InputError, match="reward_rule"):
        ahead.curve(measure="reward")
    with pytest.raises(bc.InputError, match="reward_rule"):
        at_fixed_values(model, data)
    for mode in ("free", "one_step"):
        paid = at_fixed_values(model, data, mode=mode, reward_rule={1: 1, 2: 1}).curve()
        assert paid.attrs["measure"] == "reward"
        assert (paid["predicted"] == 1).all()


@pytest.mark.parametrize("mode", ["free", "one_step"])
def test_the_true_model_predicts_its_own_gaze(mode):
    model = bc.RLAttn(**ATTENTION)
    design = bc.tasks.GazeTask(n_trials=60).design(40, seed=1)
    is_tracked = design.frame["trial"] % 4 > 0
    design = bc.read_trials(design.frame.assign(gaze_valid=is_tracked), features=["f1", "f2", "f3"])
    data = bc.simulate(model, design, {}, seed=1)
    prediction = at_fixed_values(model, data, mode=mode, n_draws=200)
    looks = prediction.fixations(bin_size=20, probability=0.99)
    in_first_bin = data.fixations.query("trial <= 20")["feature"].value_counts() / (40 * 15)
    assert looks.groupby("feature")["observed"].first().to_dict() == pytest.approx(
        in_first_bin.to_dict()
    )
    for table in (looks, prediction.curve(bin_size=20, probability=0.99)):
        width = table["upper"] - table["lower"]
        assert (abs(table["observed"] - table["predicted"]) < width).all()
        assert (width < 0.5 * table["predicted"]).all()


def test_a_fit_predicts_from_all_of_its_draws(fake_fit):
    data = bc.simulate(bc.RL(), bc.tasks.BanditTask((1, 0)), RL, n_subjects=3, seed=1)
    fit = fake_fit(bc.RL(learning_rate=0.5, inverse_temperature=50), data)
    fit.draws.coefficient[:, 0] = np.repeat([-30, 30], 50)  # one chain never lapses, one always
    accuracy = fit.predict(n_draws=10).frame.groupby("draw")["reward"].mean()
    assert (accuracy > 0.9).tolist() == [True] * 5 + [False] * 5


def test_prior_predictions_start_at_chance_and_have_no_data():
    task = bc.tasks.SetSizeTask((2, 6), n_repetitions=6)
    table = bc.predict_prior(bc.SetSizeRLWM(), task).curve("set_size", "repetition")
    assert table["observed"].isna().all()
    means = table.pivot(index="repetition", columns="set_size", values="predicted")
    np.testing.assert_allclose(means.loc[1], 1 / 3, atol=0.05)
    assert means.loc[6, 2] > means.loc[6, 6] > 0.4


@pytest.mark.parametrize(
    ("ask", "complaint"),
    [
        (lambda p: p.curve("stimuls"), "Did you mean 'stimulus'"),
        (lambda p: p.curve(measure="speed"), "no measure"),
        (lambda p: p.curve(x="stimulus", bin_size=2), "x that is a number"),
        (lambda p: p.curve(probability=95), "between 0 and 1"),
        (lambda p: p.fixations(), "makes no fixations"),
        (lambda p: at_fixed_values(bc.RL(**RL), p.data, mode="onestep"), "Did you mean 'one_step'"),
    ],
)
def test_bad_requests_are_named(by_hand, ask, complaint):
    with pytest.raises(bc.InputError, match=complaint):
        ask(by_hand)
