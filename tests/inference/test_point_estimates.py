import numpy as np
import pandas as pd
import pytensor.tensor as pt
import pytest
from scipy import optimize, special, stats

import bayescat as bc

LEARNERS = {"learning_rate": 0.3, "inverse_temperature": 5, "lapse": 0}


@pytest.fixture(scope="module")
def data():
    task = bc.tasks.BanditTask(reversals=3, sessions=2, groups=["a", "b"])
    return bc.simulate(bc.RL(), task, LEARNERS, n_subjects=2, seed=0)


@pytest.mark.parametrize("method", ["mle", "map"])
def test_the_estimate_is_the_peak_that_a_plain_search_finds(data, method):
    model = bc.RL(inverse_temperature=5, lapse=0)
    table = bc.fit_subjects(model, data, method, starts=3)
    is_first = data.frame["subject"] == data.subjects[0]

    def loss(x):
        scores = bc.log_likelihood(model, data, {"learning_rate": special.expit(x)})
        return -scores[is_first].sum() - (method == "map") * stats.norm(-1, 1.5).logpdf(x)

    peak = optimize.minimize_scalar(loss, bounds=(-4, 4), options={"xatol": 1e-4}).x
    assert table["learning_rate"].iloc[0] == pytest.approx(special.expit(peak), abs=1e-4)
    totals = bc.log_likelihood(model, data, table).groupby(data.frame["subject"]).sum()
    np.testing.assert_allclose(table["log_likelihood"], totals)
    np.testing.assert_allclose(table["aic"], 2 - 2 * totals)
    np.testing.assert_allclose(table["bic"], np.log(320) - 2 * totals)


def test_effects_within_subjects_are_estimated_and_counted(data):
    model = bc.RL(learning_rate="~ group * session", inverse_temperature=5, lapse=0)
    table = bc.fit_subjects(model, data, starts=3)
    alone = bc.fit_subjects(
        bc.RL(inverse_temperature=5, lapse=0), data.select(data.frame["session"] == "2"), starts=3
    )
    np.testing.assert_allclose(table["learning_rate[session=2]"], alone["learning_rate"], atol=1e-3)
    np.testing.assert_allclose(table["aic"], 4 - 2 * table["log_likelihood"])


def test_subjects_who_set_no_limit_keep_their_score_and_those_without_trials_have_none():
    actions = {"steady": [1] * 20, "absent": [None] * 20, "mixed": [1, 2] * 10}
    table = pd.DataFrame(actions).melt(var_name="subject", value_name="action").assign(reward=1.0)
    with pytest.warns(bc.ConvergenceWarning, match="inverse_temperature for subject 'mixed', 'st"):
        found = bc.fit_subjects(bc.RL(), bc.read_trials(table), starts=3)
    assert not found["converged"].any()
    assert found.loc["steady", "log_likelihood"] == pytest.approx(np.log(0.5), abs=1e-3)
    assert found.loc["absent"].iloc[:6].isna().all()


def test_an_estimate_that_runs_away_along_a_ridge_is_flagged():
    class Linear(bc.RL):
        parameters = bc.RL.parameters | {"inverse_temperature": bc.Parameter("identity", 3)}

    actions = {"ridge": [1, 2, 1, 1, 1, 1, 1, 1], "peak": [1, 2, 1, 1, 2, 1, 1, 1, 2, 1, 2, 1]}
    table = pd.Series(actions).explode().rename_axis("subject").rename("action").reset_index()
    data = bc.read_trials(table.assign(reward=table["action"] == 1))
    for model in bc.RL(lapse=0), Linear(lapse=0):
        with pytest.warns(bc.ConvergenceWarning, match="inverse_temperature for subject 'ridge',"):
            found = bc.fit_subjects(model, data)
        assert found["converged"].to_dict() == {"peak": True, "ridge": False}
        product = found.loc["ridge", ["learning_rate", "inverse_temperature"]].prod()
        assert product == pytest.approx(1.02, abs=0.02)
    assert bc.fit_subjects(bc.RL(lapse=0), data, "map")["converged"].all()


def test_a_search_that_fails_gives_no_estimate(data):
    class Broken(bc.RL):
        def policy(self, state, observation, p):
            return super().policy(state, observation, p) + pt.log(p.learning_rate - 2)

    found = bc.fit_subjects(Broken(), data, starts=2)
    assert not found["converged"].any()
    assert found[["learning_rate", "log_likelihood"]].isna().all(axis=None)
