"""Each model of the library on its classic task: the simulator must agree with the likelihood."""

import numpy as np
import pandas as pd
import pytest

import bayescat as bc
from bayescat import tasks

pytestmark = pytest.mark.filterwarnings("error::bayescat.SlowModelWarning")

DRIFTING = tasks.BanditTask((0.3, 0.5, 0.7), n_trials=60, drift=0.05)
CLASSIC = {
    "QLearning": (bc.QLearning(loss_rate="~ 1"), tasks.SelectionTask(n_repetitions=15)),
    "KalmanFilter": (bc.KalmanFilter(), DRIFTING),
    "WinStayLoseShift": (bc.WinStayLoseShift(), DRIFTING),
    "GoNoGo": (bc.GoNoGo(), tasks.GoNoGoTask(n_repetitions=15)),
    "PVL": (bc.PVL(), tasks.IowaTask()),
    "ORL": (bc.ORL(), tasks.IowaTask()),
    "TwoStep": (bc.TwoStep(key_stickiness="~ 1"), tasks.TwoStepTask(n_trials=60)),
    "GCM": (bc.GCM(), tasks.CategoryTask(n_passes=4)),
    "Prototype": (bc.Prototype(), tasks.CategoryTask("dots", n_passes=2)),
    "ALCOVE": (bc.ALCOVE(), tasks.CategoryTask(n_passes=4)),
    "DecisionBound": (bc.DecisionBound(), tasks.CategoryTask("information-integration", 1)),
    "Guess": (bc.Guess(bias="~ 1"), DRIFTING),
    "DimensionRL": (bc.DimensionRL(), tasks.DimensionsTask(n_blocks=3)),
}


def typical(model, design):
    """Values a little off the priors' centres, on the link scale and on the natural one."""
    likelihood = bc.Likelihood(model, design)
    hierarchy = likelihood.hierarchy
    point = np.array([prior.distribution.median() + 0.3 for prior in hierarchy.coefficient_priors])
    values = {}
    for name, regression in hierarchy.regressions.items():
        matrix = regression.group_matrix(pd.DataFrame(index=[0]))[0]
        natural = regression.link.to_natural(matrix @ point[hierarchy.coefficients_of[name]])
        values |= dict(zip(regression.components, natural, strict=True))
    return point, values


def assert_the_mean_score_is_zero(model, data, point):
    """That holds at the generating values only if the trials follow the likelihood."""
    n_subjects = len(data.subjects)
    (slopes,) = bc.Likelihood(model, data).gradient(np.tile(point, (1, n_subjects, 1)))[1]
    assert (abs(slopes.mean(axis=0)) < 4 * slopes.std(axis=0) / np.sqrt(n_subjects)).all()


@pytest.mark.parametrize("name", CLASSIC)
@pytest.mark.slow
def test_simulated_learners_follow_the_likelihood(name):
    model, task = CLASSIC[name]
    point, values = typical(model, task.design(2, seed=0))
    data = bc.simulate(model, task, values, n_subjects=300, seed=0)
    assert_the_mean_score_is_zero(model, data, point)


def test_selection_trains_three_pairs_and_tests_all_without_feedback(tmp_path):
    values = {"learning_rate": 0.2, "inverse_temperature": 3}
    data = bc.simulate(bc.QLearning(), tasks.SelectionTask(), values, n_subjects=40, seed=0)
    frame = data.frame
    pair = np.minimum(frame["first"], frame["second"]) + np.maximum(frame["first"], frame["second"])
    is_test = frame["phase"] == "test"
    assert pair[~is_test].value_counts().to_dict() == dict.fromkeys(["AB", "CD", "EF"], 40 * 80)
    assert pair[is_test].value_counts().tolist() == [40 * 6] * 15
    assert frame["reward"].isna().equals(is_test)
    paid = frame.groupby("action")["reward"].mean()
    np.testing.assert_allclose(paid, [0.8, 0.2, 0.7, 0.3, 0.6, 0.4], atol=0.05)
    again = bc.read_trials(**bc.write_trials(data, tmp_path))
    scores = [bc.log_likelihood(bc.QLearning(), x, values).sum() for x in (data, again)]
    assert scores[0] == pytest.approx(scores[1])


def test_a_pavlovian_bias_helps_go_to_win_and_no_go_to_avoid():
    model = bc.GoNoGo(go_bias=0, lapse=0, reward_sensitivity=2, punishment_sensitivity=2)
    values = {"learning_rate": 0.2, "pavlovian_bias": 1}
    frame = bc.simulate(model, tasks.GoNoGoTask(), values, n_subjects=60, seed=0).frame
    is_correct = frame["action"] == frame["correct_action"]
    accuracy = is_correct.groupby(frame["stimulus"]).mean()
    assert accuracy["go to win"] > accuracy["no-go to win"] + 0.2
    assert accuracy["no-go to avoid"] > accuracy["go to avoid"] + 0.1
    points = (2 * frame["reward"] - 1).groupby([frame["valence"], is_correct]).mean()
    np.testing.assert_allclose(points, [-0.8, -0.2, 0.2, 0.8], atol=0.04)


def test_every_ten_iowa_cards_lose_or_gain_250():
    task = tasks.IowaTask()
    net = np.array(task.gains) - np.array(task.losses)
    assert net.reshape(4, 4, 10).sum(axis=2).T.tolist() == [[-250, -250, 250, 250]] * 4


@pytest.mark.parametrize(
    ("model", "changes", "message"),
    [
        (bc.GoNoGo(), {}, r"GoNoGo\(go=1\)"),
        (bc.GoNoGo(go="press"), {}, "names no action"),
        (bc.GoNoGo(), {"action": [1, 2, 3, 1]}, "two actions"),
        (bc.WinStayLoseShift(), {"reward": [0, 0.5, 1, 1]}, "low or high"),
        (bc.GCM(), {}, "GCM needs the stimuli's features"),
        (bc.ALCOVE(), {}, "ALCOVE needs the stimuli's features"),
        (bc.DimensionRL(), {}, "option_features="),
        (bc.TwoStep(), {}, "needs the column 'state'"),
        (bc.TwoStep(), {"state": [1, 2] * 2, "second_action": [1, 3, 2, 4]}, "two values"),
        (
            bc.TwoStep(key_stickiness=0.2),
            {"state": [1, 2] * 2, "second_action": [1, 1, 2, 2]},
            "'left'",
        ),
    ],
)
def test_trials_that_a_model_cannot_use_are_refused(model, changes, message):
    table = pd.DataFrame({"subject": "a", "action": [1, 2, 2, 1], "reward": [1, 0, 1, 1]} | changes)
    with pytest.raises(bc.InputError, match=message):
        bc.Likelihood(model, bc.read_trials(table))


@pytest.mark.parametrize("cls", [bc.GCM, bc.Prototype, bc.ALCOVE])
def test_three_categories_need_to_be_told_what_the_feedback_showed(cls):
    table = pd.DataFrame({"subject": "a", "x": [0, 1, 2, 1], "action": [1, 3, 2, 2]})
    table = table.assign(correct_action=table["x"] + 1, reward=[1, 0, 0, 1])
    with pytest.raises(bc.InputError, match="feedback='corrective'"):
        bc.Likelihood(cls(), bc.read_trials(table, features=["x"]))
    for feedback in "reward", "corrective":
        data = bc.read_trials(table, features=["x"], feedback=feedback)
        assert "specificity" in bc.Likelihood(cls(), data).effects


def test_attention_is_free_only_with_few_features():
    few, many = (tasks.CategoryTask(name).design(1, seed=0) for name in ("5-4", "dots"))
    assert len(bc.Likelihood(bc.Prototype(), few).effects) == 2 + 3
    assert len(bc.Likelihood(bc.Prototype(attention="equal"), few).effects) == 2
    assert len(bc.Likelihood(bc.Prototype(), many).effects) == 2
    assert len(bc.Likelihood(bc.Prototype(attention="~ 1"), many).effects) == 2 + 17


def test_transfer_shows_every_stimulus_without_feedback():
    data = bc.simulate(bc.Guess(), tasks.CategoryTask(), {}, n_subjects=2, seed=0)
    phases = data.frame.groupby("phase")
    assert phases["stimulus"].nunique().to_dict() == {"training": 9, "transfer": 16}
    assert phases["reward"].count().to_dict() == {"training": 2 * 16 * 9, "transfer": 0}
    with pytest.raises(bc.InputError, match="n_transfer_passes=0"):
        tasks.CategoryTask(stop=bc.Criterion(9))


def test_one_of_three_options_has_the_target_and_pays_most():
    data = bc.simulate(bc.Guess(), tasks.DimensionsTask(), {}, n_subjects=10, seed=0)
    frame, described = data.frame, data.option_features
    shown = np.array([described.loc[frame[slot]] for slot in data.options])
    assert (np.sort(shown, axis=0).T == [1, 2, 3]).all()
    for target, rows in frame.groupby("target"):
        dimension, value = target.split("=")
        assert (described.loc[rows["correct_action"], dimension] == int(value)).all()
    paid = frame.groupby(frame["action"] == frame["correct_action"])["reward"].mean()
    np.testing.assert_allclose(paid, [0.25, 0.75], atol=0.035)
