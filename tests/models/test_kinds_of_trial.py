"""Episodes, options, several responses and settings by level, against plain loops."""

import numpy as np
import pandas as pd
import pytensor.tensor as pt
import pytest
import reference_library
from test_user_models import Q, from_manual, variant

import bayescat as bc

pytestmark = pytest.mark.filterwarnings("error::bayescat.SlowModelWarning")

RL = {"learning_rate": 0.3, "inverse_temperature": 5, "lapse": 0}
TWO_STEP = {
    "learning_rate": 0.4,
    "trace": 0.6,
    "planning_weight": 0.3,
    "inverse_temperature": 4,
    "stickiness": 0.2,
}


def listed(values, first=0):
    return [None if pd.isna(x) else int(x) - first for x in values]


def first_subjects(real_data, study, n):
    table = pd.read_csv(real_data / study / "trials.csv")
    return table[table["subject"].isin(table["subject"].unique()[:n])]


@pytest.fixture(scope="module")
def pairs(real_data):
    table = first_subjects(real_data, "turi2017", 2)
    return bc.read_trials(table, options=["first", "second"], reset=["session"])


@pytest.fixture(scope="module")
def four_trials():
    table = pd.DataFrame({"subject": "a", "action": [1, 2, 1, 1], "reward": [1, 0, 1, 1]})
    return table.assign(correct_action=1)


@pytest.mark.realdata
def test_learning_carries_across_blocks_when_reset_says_so(real_data):
    table = first_subjects(real_data, "nosofsky1994", 1).eval("stimulus = 4*f1 + 2*f2 + f3")
    data = bc.read_trials(table, reset=["session"])
    assert bc.log_likelihood(bc.RL(), data, RL).sum() == pytest.approx(-27.53, abs=0.005)


@pytest.mark.realdata
def test_transfer_is_predicted_from_training(real_data):
    table, features = first_subjects(real_data, "hu2022", 3), real_data / "hu2022/features.csv"
    data = bc.read_trials(table, features=features, reset=[], feedback="corrective")
    latents = bc.latents(bc.RL(), data, RL)[table["phase"] == "transfer"]
    correct = table["correct_action"][latents.index].to_numpy() - 1
    assert latents.filter(like="probability").to_numpy()[range(len(correct)), correct].mean() > 0.5


def test_only_the_options_on_offer_are_scored():
    table = pd.DataFrame({"left": [*"ACAC"], "right": [*"BDBD"], "action": [*"ACBD"]})
    table = table.assign(subject="a", reward=[1, 1, 0, 0])
    with pytest.raises(bc.InputError, match="options="):
        bc.read_trials(table)
    data = bc.read_trials(table, options=["left", "right"])
    assert bc.log_likelihood(bc.RL(), data, RL).sum() == pytest.approx(-4.789, abs=5e-4)
    own_policy = variant(policy=lambda _, s, o, p: pt.special.log_softmax(p.b * s.Q, axis=-1))
    assert bc.log_likelihood(own_policy, data, {"b": 5}).sum() == pytest.approx(-4.789, abs=5e-4)


@pytest.mark.realdata
def test_pairs_with_a_lapse_and_a_test_phase_match_the_reference(pairs):
    p = RL | {"lapse": 0.1}
    found = bc.log_likelihood(bc.RL(), pairs, p)
    for _, rows in pairs.frame.groupby(["subject", "session"]):
        codes = rows[["action", "first", "second"]].map("ABCDEF".index, na_action="ignore")
        expected = reference_library.q_learning(
            [0] * len(rows),
            listed(codes["action"]),
            listed(rows["reward"]),
            6,
            offered=codes[["first", "second"]].to_numpy(int).tolist(),
            **p,
        )
        np.testing.assert_allclose(found[rows.index], expected, atol=1e-10)
    probabilities = bc.latents(bc.RL(), pairs, p).filter(like="probability").to_numpy()
    offered = pairs.offered[pairs.timeline.place]
    np.testing.assert_allclose((probabilities * offered).sum(axis=1), 1)
    assert not probabilities[~offered].any()


@pytest.mark.realdata
def test_a_fit_of_the_learning_phase_scores_the_test(pairs, fake_fit):
    is_test = pairs.frame["phase"] != "learning"
    fit = fake_fit(bc.RL(learning_rate="~ session"), pairs.select(~is_test), draws=5)
    assert bc.compare({"rl": fit})["chance"].item() == pytest.approx(0.5)
    scorer_of_all = fit.hierarchy.applied_to(pairs)
    each = []
    for draw in range(len(fit.draws)):
        by_trial = pd.DataFrame(scorer_of_all.by_trial(fit.draws, draw)).take(pairs.timeline.place)
        keys = pd.MultiIndex.from_frame(pairs.frame[["subject", "session"]])
        values = by_trial.set_axis(keys).groupby(level=[0, 1]).first()
        each.append(np.exp(bc.log_likelihood(bc.RL(), pairs, values)))
    scores = fit.score(pairs)
    np.testing.assert_allclose(scores, np.log(np.mean(each, axis=0)))
    assert scores[is_test].mean() > np.log(0.5)
    with pytest.raises(bc.InputError, match="no estimates for subject"):
        fit.score(bc.read_trials(pairs.frame.assign(subject="x" + pairs.frame["subject"])))


@pytest.mark.realdata
def test_a_users_two_step_model_matches_the_reference(real_data):
    table = first_subjects(real_data, "kool2016", 6)
    table.loc[table.index[5::40], "reward"] = np.nan
    assert (table["action"].notna() & table["second_action"].isna()).any()
    model, data = from_manual("PlanOrRepeat")(), bc.read_trials(table)
    parts = [bc.log_likelihood(model, data, TWO_STEP, x) for x in ("choice", "second_choice")]
    for _, rows in table.groupby("subject"):
        history = (listed(rows[name], 1) for name in ("action", "state", "second_action"))
        expected = reference_library.two_step(*history, listed(rows["reward"]), **TWO_STEP)
        np.testing.assert_allclose([x[rows.index] for x in parts], expected, atol=1e-9)


def test_a_two_step_simulation_follows_its_task_and_its_likelihood():
    model, task = from_manual("PlanOrRepeat")(), bc.tasks.TwoStepTask(n_trials=100)
    data = bc.simulate(model, task, TWO_STEP, n_subjects=200, seed=0)
    frame = data.frame
    assert (frame["action"] == frame["state"]).mean() == pytest.approx(0.7, abs=0.015)
    chances = frame.filter(like="reward_probability").to_numpy()
    taken = (2 * frame["state"] + frame["second_action"] - 3).to_numpy(int)
    assert np.polyfit(chances[range(len(frame)), taken], frame["reward"], 1)[0] == pytest.approx(
        1, abs=0.1
    )
    # At the generating values, the score has a mean of 0.
    likelihood = bc.Likelihood(model, data)
    truth = [model.link(name).from_natural(TWO_STEP[name]) for name in likelihood.effects]
    (slopes,) = likelihood.gradient(np.tile(truth, (1, 200, 1)))[1]
    assert (abs(slopes.mean(axis=0)) < 3.5 * slopes.std(axis=0) / np.sqrt(200)).all()


def test_the_likelihood_by_subject_has_the_right_value_and_gradient():
    task = bc.tasks.BanditTask(n_trials=30, sessions=["a", "b"])
    data = bc.simulate(bc.RL(), task, RL, n_subjects=3, seed=0)
    likelihood = bc.Likelihood(bc.RL(learning_rate="~ session", lapse=0), data)
    assert len(likelihood.effects) == 3
    x = np.random.default_rng(0).normal(size=(2, 3, 3))
    totals, slopes = likelihood.gradient(x)
    for k, step in enumerate(1e-6 * np.eye(3)):
        rise = likelihood.by_subject(x + step) - likelihood.by_subject(x - step)
        np.testing.assert_allclose(slopes[..., k], rise / 2e-6, rtol=1e-5)
    rates = 1 / (1 + np.exp(-x[0, :, :1] - x[0, :, 1:2] * [-0.5, 0.5]))
    cells = pd.MultiIndex.from_product([data.subjects, ["a", "b"]], names=["subject", "session"])
    values = pd.DataFrame({"learning_rate": rates.ravel(), "lapse": 0}, cells)
    values["inverse_temperature"] = np.exp(x[0, :, 2]).repeat(2)
    expected = bc.log_likelihood(bc.RL(), data, values).groupby(data.frame["subject"]).sum()
    np.testing.assert_allclose(totals[0], expected)
    with pytest.raises(bc.InputError, match="vector, subject, effect"):
        likelihood.by_subject(x[0])


@pytest.fixture(scope="module")
def phases():
    task = bc.tasks.SetSizeTask(set_sizes=(3, 6), groups=("a", "b"))
    frame = bc.simulate(bc.SetSizeRLWM(), task, "prior", n_subjects=4, seed=0).frame
    frame = frame.drop(columns=frame.filter(like="true_"))
    return bc.read_trials(frame.assign(phase=np.where(frame["trial"] > 24, "test", "learning")))


def test_by_sets_a_parameter_in_each_level(phases):
    model = bc.SetSizeRLWM(wm_weight=bc.by("phase", {"learning": "~ group", "test": 0}))
    p = {name: model.link(name).to_natural(model.declared(name).centre) for name in model.free}
    by_phase = pd.Series({"learning": p["wm_weight"], "test": 0}).rename_axis("phase")
    expected = bc.log_likelihood(bc.SetSizeRLWM(), phases, p | {"wm_weight": by_phase})
    np.testing.assert_allclose(bc.log_likelihood(model, phases, p), expected)
    assert model.table().loc["wm_weight[phase=test]", "setting"] == "fixed at 0.0"
    with pytest.raises(bc.InputError, match="also have 'test'"):
        bc.log_likelihood(bc.SetSizeRLWM(wm_weight=bc.by("phase", {"learning": "~ 1"})), phases, p)


def test_levels_that_are_free_are_estimated_apart_and_saved(phases, fake_fit, tmp_path):
    model = bc.RL(learning_rate=bc.by("phase", {"learning": "~ group", "test": "~ 1"}))
    fit = fake_fit(model, phases, draws=10)
    names = ["learning_rate[phase=learning]", "learning_rate[phase=test]"]
    assert list(fit.summary().index[:2]) == names
    assert len(fit.contrast(names[0], "group")) == 1
    fit.save(tmp_path / "fit.nc")
    pd.testing.assert_series_equal(bc.load(tmp_path / "fit.nc").score(phases), fit.score(phases))
    simulated = bc.simulate(model, phases, fit, seed=0)
    assert {f"true_{name}" for name in names} <= set(simulated.frame)


class Biased(Q):
    parameters = Q.parameters | {"bias": bc.Parameter("identity", by="action")}

    @staticmethod
    def logits(s, p):
        return p.b * s.Q + p.bias


def test_a_vector_by_action_is_given_and_summarised_by_label(four_trials, fake_fit):
    data = bc.read_trials(four_trials)
    scores = bc.log_likelihood(Biased(), data, {"b": 0, "bias": {2: np.log(3), 1: 0}})
    np.testing.assert_allclose(np.exp(scores), [0.25, 0.75, 0.25, 0.25])
    assert list(fake_fit(Biased(), data).summary().index) == ["b", "bias[1]", "bias[2]"]
    table = bc.fit_subjects(Biased(), data, "map", starts=2)
    assert bc.log_likelihood(Biased(), data, table).sum() == pytest.approx(
        table["log_likelihood"].item()
    )


def test_a_model_with_nothing_free_is_fitted_compared_and_saved(phases, fake_fit, tmp_path):
    fit = bc.fit(bc.RL(**RL), phases)
    exact = bc.log_likelihood(bc.RL(), phases, RL)
    assert fit.summary().empty
    assert ", converged" in repr(fit)
    fit.save(tmp_path / "fit.nc")
    fits = {"fixed": bc.load(tmp_path / "fit.nc"), "free": fake_fit(bc.RL(), phases)}
    assert bc.compare(fits).loc["fixed", "elpd"] == pytest.approx(exact.sum())
    assert bc.waic(fit).elpd == pytest.approx(exact.sum())
    evidence = bc.select_models(fits, n_samples=100).log_evidence["fixed"]
    np.testing.assert_allclose(evidence, exact.groupby(phases.frame["subject"]).sum())
    page = bc.report(fits, tmp_path / "report.html", n_draws=5, random_effects=False)
    assert "no free parameter" in page.path.read_text()


def test_a_masked_action_has_no_probability_and_a_finite_slope(four_trials):
    data = bc.read_trials(four_trials, actions=[1, 2, 3])
    model = variant(logits=staticmethod(lambda s, p: p.b * pt.switch([1, 1, 0], s.Q, -np.inf)))
    total, slope = bc.Likelihood(model, data).gradient([[[np.log(5)]]])
    assert (total.item(), slope.item() / 5) == pytest.approx((-2.671, -0.154), abs=5e-4)
    lapsing = variant(policy=lambda _, s, o, p: bc.softmax_policy(p.b * s.Q + [0, 0, -1e9], 0.3))
    assert bc.latents(lapsing, data, {"b": 5}).iloc[0].tolist() == pytest.approx([0.5, 0.5, 0])


def test_the_correct_action_counts_like_actions_and_only_after_the_response(four_trials):
    def taught_by(read):
        return variant(
            update=lambda _, s, o, *__: {"Q": s.Q + 0.3 * (pt.eq(pt.arange(2), read(o)) - s.Q)}
        )

    data = bc.read_trials(four_trials)
    for read in lambda o: o.correct_action, lambda o: o.taught:
        score = bc.log_likelihood(taught_by(read), data, {"b": 5}).sum()
        assert score == pytest.approx(-2.507, abs=5e-4)
    with pytest.raises(bc.InputError, match=r"observation\.correct_action"):
        bc.log_likelihood(taught_by(lambda o: o.column("correct_action")), data, {"b": 5})
    peeking = variant(policy=lambda _, s, o, p: bc.softmax_policy(s.Q * o.points))
    with pytest.raises(bc.InputError, match="see the future"):
        bc.log_likelihood(peeking, data, {"b": 5})


def test_after_tells_the_moves_apart_when_scoring():
    class Probe(bc.RLAttn):
        def policy(self, state, o, p):
            is_same = pt.eq(o.after(pt.constant(0)), o.after(pt.constant(1)))
            return bc.softmax_policy(o.restrict(20.0 * is_same * (np.arange(3) == o.decide)))

    table = pd.DataFrame(
        {"subject": "a", "f": [0, 1], "g": [0, 1], "action": [1, 2], "reward": [1, 0]}
    )
    looks = pd.DataFrame({"subject": "a", "trial": [1, 2], "feature": "f"})
    data = bc.read_trials(table, features=["f", "g"], fixations=looks)
    scores = bc.log_likelihood(Probe(), data, dict.fromkeys(Probe.parameters, 0.5), "gaze")
    assert scores[0] == pytest.approx(2 * np.log(1 / 3))


@pytest.mark.parametrize("n_other_stimuli", [0, 2, 3])
def test_exemplars_are_a_subjects_own(n_other_stimuli):
    other = [(0, 0.5, 0), (0.5, 0, 0.5), (0.5, 0.5, 0)][:n_other_stimuli]
    table = pd.DataFrame([(0, 0, 0), (0.5, 0.5, 0.5)] * 3 + other * 2, columns=[*"xyz"])
    table = table.assign(subject=np.where(table.index < 6, "a", "b"), action=table.index % 2 + 1)
    data = bc.read_trials(
        table.assign(reward=1), features=[*"xyz"], scale_features=False, reward_range=(0, 1)
    )
    p = {"specificity": 6, "decisiveness": 2, "weight_rate": 0.3, "attention_rate": 0.03}
    scores = bc.log_likelihood(from_manual("ALCOVE")(), data, p)
    assert scores[:6].sum() == pytest.approx(-3.028, abs=5e-4)
    if n_other_stimuli == 3:
        careless = variant(policy=lambda _, s, o, p: bc.softmax_policy(s.Q * o.exemplars.sum()))
        with pytest.raises(bc.InputError, match="is_exemplar"):
            bc.log_likelihood(careless, data, {"b": 1})
