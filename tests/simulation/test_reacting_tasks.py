"""Tasks that react to the learner, and replays that copy nothing of the real subjects'."""

import numpy as np
import pandas as pd
import pytensor.tensor as pt
import pytest

import bayescat as bc

RL = {"learning_rate": 0.3, "inverse_temperature": 5, "lapse": 0}
STOP = bc.Criterion(32, every=8, longest=224)


def assert_stopped_at(criterion, frame, keys):
    for _, rows in frame.groupby(keys):
        rows = rows.set_index("trial").reindex(range(1, rows["trial"].max() + 1))  # gaps are misses
        is_correct = (rows["action"] == rows["correct_action"]).to_numpy()
        checks = range(criterion.every, len(rows) + 1, criterion.every)
        met = [
            n
            for n in checks
            if n >= criterion.in_a_row and is_correct[:n][-criterion.in_a_row :].all()
        ]
        assert len(rows) == [*met, criterion.longest][0]


def test_a_task_stops_each_learner_at_the_criterion():
    stop = bc.Criterion(6, every=2, longest=60)
    task = bc.tasks.SetSizeTask(set_sizes=(2, 3), n_repetitions=4)
    frame = bc.simulate(bc.RL(), task, RL, n_subjects=30, seed=0, stop=stop).frame
    assert_stopped_at(stop, frame, ["subject", "block"])
    assert frame["trial"].max() > 12
    assert frame.groupby(["subject", "block", "stimulus"])["correct_action"].nunique().max() == 1


@pytest.mark.realdata
def test_a_replay_asks_about_the_criterion_at_which_people_stopped(real_data, fake_fit, tmp_path):
    table = pd.read_csv(real_data / "nosofsky1994/trials.csv").query("subject == 1")
    data = bc.read_trials(table.eval("stimulus = 4*f1 + 2*f2 + f3"), reset=["session"])
    slow = RL | {"learning_rate": 0.001}
    with pytest.raises(bc.InputError, match=r"stop=bc\.Criterion"):
        bc.simulate(bc.RL(), data, slow)
    assert len(bc.simulate(bc.RL(), data, slow, stop=False)) == len(data)
    assert len(bc.simulate(bc.RL(), data, slow, stop=STOP, seed=0)) == 2 * 224
    page = bc.report(fake_fit(bc.RL(), data), tmp_path / "report.html", n_draws=3)
    assert "stopped at a criterion" in page.path.read_text()


@pytest.mark.realdata
def test_gaze_learners_stop_as_people_did(real_data, fake_fit):
    trials, looks = (
        pd.read_csv(real_data / f"rehder2005/{name}.csv").query("subject <= 6")
        for name in ("trials", "fixations")
    )
    data = bc.read_trials(trials, features=["f1", "f2", "f3"], fixations=looks)
    p = {"learning_rate": 0.3, "reward": 12, "access_cost": 0.05}
    p |= {"novelty_bias": 5, "refixation_penalty": 1}
    simulated = bc.simulate(bc.RLAttn(), data, p, stop=STOP, seed=0)
    assert_stopped_at(STOP, simulated.frame, "subject")
    assert np.isfinite(bc.log_likelihood(bc.RLAttn(), simulated, p).sum())

    prediction = fake_fit(bc.RLAttn(), data).predict(stop=STOP, n_draws=4)
    assert_stopped_at(STOP, prediction.frame.sort_values("trial"), ["draw", "subject"])
    scored = data.frame[data.frame["scored"]].dropna(subset="action")
    people = (scored["action"] == scored["correct_action"]).groupby(scored["trial"]).mean()
    curve = prediction.curve().set_index("trial")["observed"].dropna()
    np.testing.assert_allclose(curve, people)


def test_a_reversal_follows_the_learners_own_run():
    task = bc.tasks.BanditTask((1, 0), n_trials=80, reverse_at=bc.Criterion(5))
    data = bc.simulate(bc.RL(), task, RL, n_subjects=10, seed=0)
    replayed = bc.simulate(bc.RL(), data, RL | {"learning_rate": 0.1}, seed=1)
    for _, rows in pd.concat([data.frame, replayed.frame], keys=[0, 1]).groupby(
        [np.repeat([0, 1], len(data)), "subject"]
    ):
        correct, run = 1, 0
        for row in rows.itertuples():
            assert (row.correct_action, row.reward) == (correct, row.action == correct)
            run = run + 1 if row.action == correct else 0
            correct, run = (3 - correct, 0) if run == 5 else (correct, run)
    assert data.frame["reversals"].max() > 2
    as_a_file = data.frame[["subject", "action", "reward", "correct_action"]].to_dict()
    with pytest.raises(bc.InputError, match="reversals followed the real subjects"):
        bc.simulate(bc.RL(), bc.read_trials(pd.DataFrame(as_a_file)), RL)


def test_each_deck_is_dealt_in_order():
    gains, losses = [[10, 20, 30], [5]], [[0, -50], [0, 0, -1]]
    frame = bc.simulate(bc.RL(), bc.tasks.DeckTask(gains, losses, 40), RL, seed=0).frame
    for (_, action), rows in frame.groupby(["subject", "action"]):
        assert rows["gain"].tolist() == np.resize(gains[action - 1], len(rows)).tolist()
        assert rows["loss"].tolist() == np.resize(losses[action - 1], len(rows)).tolist()
    np.testing.assert_allclose(frame["reward"] * 70 - 40, frame["gain"] + frame["loss"])


class Repeater(bc.Model):
    parameters = {"b": bc.Parameter("log")}

    def initial_state(self, o, p):
        return {}

    def policy(self, s, o, p):
        return bc.softmax_policy(p.b * pt.eq(pt.arange(1, 3), o.column("previous")))

    def update(self, s, o, a, r, p):
        return {}


def test_nothing_that_the_real_subject_made_is_read_or_copied():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"subject": "a", "action": rng.integers(1, 3, 200), "correct_action": 1})
    table["reward"] = (table["action"] == 1).astype(int)
    table["previous"] = table["action"].shift(fill_value=0)
    table = table.assign(total=table["reward"].cumsum(), rt=rng.random(200), noise=rng.random(200))
    data = bc.read_trials(table)
    with pytest.raises(bc.InputError, match="history in the model's state"):
        bc.simulate(Repeater(), data, {"b": 20})
    with pytest.raises(bc.InputError, match="depends on what the real subjects did"):
        bc.simulate(bc.RL(lapse="~ scale(total)"), data, "prior")
    kept = set(bc.simulate(bc.RL(), data, RL, seed=0).frame)
    assert kept & {"noise", "previous", "total", "rt"} == {"noise"}


def test_simulated_choices_stay_within_the_offer():
    table = pd.DataFrame({"left": [*"AC"] * 30, "right": [*"BD"] * 30})
    table = table.assign(subject="a", action=table["left"], reward=[1, 0, 0] * 20)
    data = bc.read_trials(table, options=["left", "right"])
    with pytest.raises(bc.InputError, match="reward_rule"):
        bc.simulate(bc.RL(), data, RL)
    rule = {"A": 1, "B": 0, "C": 0, "D": 1}
    frame = bc.simulate(bc.RL(), data, RL | {"lapse": 0.5}, reward_rule=rule, seed=0).frame
    assert ((frame["action"] == frame["left"]) | (frame["action"] == frame["right"])).all()
    assert (frame["reward"] == frame["action"].map(rule)).all()


def test_a_studys_transitions_are_replayed_for_any_number_of_subjects():
    study = bc.simulate(bc.TwoStep(), bc.tasks.TwoStepTask(n_trials=80), "prior", seed=0).frame
    study = bc.read_trials(study.drop(columns=study.filter(like="state_probability")))
    frame = bc.simulate(bc.TwoStep(), study, "prior", n_subjects=400, seed=0).frame
    common = (study.frame["action"] == study.frame["state"]).mean()
    assert (frame["action"] == frame["state"]).mean() == pytest.approx(common, abs=0.02)


@pytest.mark.realdata
def test_blocks_that_often_but_not_always_end_well_keep_their_lengths(real_data):
    data = bc.read_trials(real_data / "collins2014/trials.csv")
    assert len(bc.simulate(bc.RL(), data, RL, seed=0)) == len(data)
