"""Each task's usual summary, against counts made by hand; and fitted decision bounds."""

import numpy as np
import pandas as pd
import pytest

import bayescat as bc

STATISTICS = ["observed", "predicted"]


def test_win_stay_and_lose_shift_are_the_generating_values():
    model = bc.WinStayLoseShift(win_stay=0.9, lose_shift=0.6)
    data = bc.simulate(model, bc.tasks.SetSizeTask(), {}, n_subjects=40, seed=0)
    for mode in "free", "one_step":
        table = bc.fit(model, data).predict(mode, n_draws=3).win_stay_lose_shift()
        assert table["strategy"].tolist() == ["win-stay", "lose-shift"]
        np.testing.assert_allclose(table[STATISTICS].T, [[0.9, 0.6]] * 2, atol=0.025)


def test_accuracy_is_aligned_to_each_reversal():
    model, task = bc.WinStayLoseShift(win_stay=1, lose_shift=1), {"n_trials": 40, "reversals": 3}
    data = bc.simulate(model, bc.tasks.BanditTask((1, 0), **task), {}, n_subjects=3, seed=0)
    table = bc.fit(model, data).predict(n_draws=2).around_reversals(before=2, after=3)
    assert table["from_reversal"].tolist() == [-2, -1, 0, 1, 2]
    assert table[STATISTICS].T.to_numpy().tolist() == [[1, 1, 0, 1, 1]] * 2
    assert table["n_trials"].tolist() == [9] * 5


def test_quantiles_are_each_subjects_own_and_reach_the_report(fake_fit, tmp_path):
    model = bc.Race(bc.QLearning())
    data = bc.simulate(model, bc.tasks.BanditTask(n_trials=60), "prior", n_subjects=4, seed=0)
    fit = fake_fit(model, data, draws=10)
    prediction = fit.predict(n_draws=3)
    table = prediction.rt_quantiles(quantiles=[0.1, 0.7])

    def by_hand(frame, *keys):
        is_error = (frame["action"] != frame["correct_action"]).rename("is_error")
        own = frame.groupby([is_error, "subject", *keys])["rt"].quantile([0.1, 0.7])
        return own.groupby(level=[0, -1]).mean()

    np.testing.assert_allclose(table["observed"], by_hand(data.frame))
    repeats = prediction.frame.reset_index(drop=True)
    np.testing.assert_allclose(table["predicted"], by_hand(repeats, "draw"), rtol=1e-6)
    figure = bc.plots.rt_quantiles(prediction, x="trial", bin_size=20)
    assert figure.axes[0].get_ylabel() == "Reaction time (s)"
    page = bc.report({"race": fit}, tmp_path / "report.html", n_draws=3, ic="waic")
    assert "Rt by quantile" in page.path.read_text()


@pytest.mark.realdata
def test_the_observed_summaries_of_published_studies(real_data, fake_fit):
    def pooled(table):
        hits = (table["observed"] * table["n_trials"]).groupby(keys(table), sort=False).sum()
        return hits / table["n_trials"].groupby(keys(table), sort=False).sum()

    def keys(table):
        return [table[x] for x in table.filter(["outcome", "transition", "strategy"])]

    steps = bc.read_trials(real_data / "kool2016" / "trials.csv")
    table = fake_fit(bc.TwoStep(), steps, draws=2).predict(n_draws=2).stay_by_transition("subject")
    np.testing.assert_allclose(pooled(table), [0.752, 0.686, 0.627, 0.681], atol=5e-4)
    options = {"options": ["first", "second"], "reset": ["session"]}
    pairs = bc.read_trials(real_data / "turi2017" / "trials.csv", **options)
    prediction = fake_fit(bc.QLearning(), pairs, draws=2).predict("one_step", n_draws=2)
    np.testing.assert_allclose(
        pooled(prediction.choose_and_avoid("subject")), [0.738, 0.696], atol=5e-4
    )


def test_a_criterion_and_its_noise_are_in_the_features_own_units(fake_fit):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal([50, 0], [10, 3], (40, 2)), columns=["size", "tilt"])
    table = table.assign(subject="a", action=np.arange(40) % 2, reward=rng.integers(2, size=40))
    data = bc.read_trials(table, features=["size", "tilt"])
    fit = fake_fit(bc.DecisionBound(features=["size"], slope=4, intercept=-1), data, draws=4)
    evidence = fit.latents()["evidence"]
    criterion, noise = bc.decision_bounds(fit).loc["a", "median"]
    np.testing.assert_allclose((table["size"] - criterion) / noise, evidence)
    drawn = bc.plots.decision_bound(fit, "a").axes[0].collections[-1].get_paths()[0]
    np.testing.assert_allclose(drawn.vertices[:, 0], criterion)
    corner = fake_fit(bc.DecisionBound(rule="conjunctive"), data, draws=4)
    assert len(bc.decision_bounds(corner)) == 4
