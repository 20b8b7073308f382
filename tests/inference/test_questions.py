"""Summaries, contrasts and diagnoses of draws whose right answers are known."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import bayescat as bc

COLUMNS = ["mean", "sd", "lower", "upper", "ess_bulk", "r_hat"]


@pytest.fixture(scope="module")
def data():
    task = bc.tasks.BanditTask(n_trials=60, groups=["a", "b"], sessions=["pre", "post"])
    learners = {"learning_rate": 0.4, "inverse_temperature": 8, "lapse": 0}
    frame = bc.simulate(bc.RL(), task, learners, n_subjects=8, seed=0).frame
    number = pd.factorize(frame["subject"])[0]
    frame = frame.assign(
        age=20 + 3.5 * number, score=np.where(frame["group"] == "b", number**2.5, np.nan)
    )
    return bc.read_trials(frame[(number > 0) | (frame["session"] == "pre")])


@pytest.fixture(scope="module")
def fit(data, fake_fit):
    return fake_fit(bc.RL(learning_rate="~ group * session + age", lapse=0), data, draws=500)


def with_draws(fit, **changes):
    return bc.Fit(fit.hierarchy, replace(fit.draws, **changes), fit.sample_stats, fit.settings)


def cell(fit, group=0, session=0, age=0):
    """The link value, with a factor's levels at -1/2 and 1/2 in sorted order, and 0 between."""
    return fit.draws.coefficient[:, :5] @ [1, group, session, age, group * session]


def assert_summarizes(row, values):
    expected = [values.mean(), *np.quantile(values, [0.025, 0.975])]
    np.testing.assert_allclose(row[["mean", "lower", "upper"]].astype(float), expected, atol=1e-12)


def test_the_group_value_is_the_inverse_link_of_the_mean(fit):
    assert list(fit.summary()) == COLUMNS
    assert list(fit.summary().index) == ["learning_rate", "inverse_temperature"]
    assert_summarizes(fit.summary().loc["learning_rate"], expit(cell(fit)))
    by_cell = fit.summary(by=["group", "session"])
    assert_summarizes(by_cell.loc["learning_rate", "b", "post"], expit(cell(fit, 0.5, -0.5)))


def test_subjects_values_are_those_that_score_their_trials(fit):
    by_trial = np.array(
        [fit.hierarchy.by_trial(fit.draws, k)["learning_rate"] for k in range(1000)]
    )
    trials = fit.data.frame.iloc[fit.data.timeline.row].reset_index()
    table = fit.subjects(by="session")
    cells = trials.groupby(["subject", "session"]).indices
    assert len(table) == 2 * len(cells) == 2 * 15
    for (subject, session), rows in cells.items():
        assert_summarizes(table.loc[subject, "learning_rate", session], by_trial[:, rows[0]])
    assert fit.subjects().index.names == ["subject", "parameter"]


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"by": "group"}, lambda f: f(0.5) - f(-0.5)),
        ({"by": "group", "at": {"session": "pre"}}, lambda f: f(0.5, 0.5) - f(-0.5, 0.5)),
        ({"by": "age"}, lambda f: f(age=0.5) - f(age=-0.5)),
        (
            {"by": ["group", "session"]},
            lambda f: f(0.5, 0.5) - f(0.5, -0.5) - f(-0.5, 0.5) + f(-0.5, -0.5),
        ),
    ],
)
@pytest.mark.parametrize("scale", ["natural", "link"])
def test_contrasts_are_second_minus_first(fit, arguments, expected, scale):
    inverse = expit if scale == "natural" else np.asarray
    values = expected(lambda *at, **named: inverse(cell(fit, *at, **named)))
    ((_, row),) = fit.contrast("learning_rate", scale=scale, **arguments).iterrows()
    assert_summarizes(row, values)
    assert row["p_positive"] == (values > 0).mean()


def test_a_slope_that_one_group_has_is_taken_in_that_group(data, fake_fit):
    fit = fake_fit(bc.RL(learning_rate="~ group + group:score"), data)
    mean, group, slope = fit.draws.coefficient[:, :3].T
    expected = expit(mean + group / 2 + slope / 2) - expit(mean + group / 2 - slope / 2)
    assert_summarizes(fit.contrast("learning_rate", "score").iloc[0], expected)
    with pytest.raises(ValueError, match="'a' has no score"):
        fit.contrast("learning_rate", "score", at={"group": "a"})


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda fit: fit.contrast("inverse_temperature", "group"), "cannot differ by 'group'"),
        (lambda fit: fit.contrast("lapse", "group"), "was fixed"),
        (lambda fit: fit.contrast("learning_rate", "group", at={"session": "x"}), "no level 'x'"),
        (lambda fit: fit.summary(by="trial"), "No parameter's formula"),
        (lambda fit: fit.subjects(by="trial"), "No parameter's formula"),
        (lambda fit: fit.reliability("learning_rate", "group"), "within subjects"),
    ],
)
def test_questions_that_the_fit_cannot_answer_are_refused(fit, ask, message):
    with pytest.raises(ValueError, match=message):
        ask(fit)


def test_two_parameters_are_compared_draw_by_draw(data, fake_fit):
    fit = fake_fit(bc.RL(learning_rate="~ group"), data)
    rate, effect, _, lapse = fit.draws.coefficient.T
    table = fit.difference("lapse", "learning_rate")
    assert list(table) == list(fit.contrast("learning_rate", "group"))
    assert table["contrast"].tolist() == ["learning_rate minus lapse"]
    assert_summarizes(table.iloc[0], expit(rate) - expit(lapse))
    in_one_group = fit.difference("learning_rate", "lapse", {"group": "b"}, "link")
    assert_summarizes(in_one_group.iloc[0], lapse - rate - effect / 2)
    for arguments, message in [
        (("lapse", "inverse_temperature", None, "link"), "different links"),
        (("lapse", "learning_rate", {"session": "pre"}), "Neither lapse nor"),
        (("lapse", "initial_value"), "was fixed"),
    ]:
        with pytest.raises(bc.InputError, match=message):
            fit.difference(*arguments)
    tied = fake_fit(bc.RL(lapse=bc.tie("learning_rate")), data)
    with pytest.raises(bc.InputError, match="one parameter"):
        tied.difference("lapse", "learning_rate")


def test_two_shares_are_compared(fake_fit):
    fit = fake_fit(bc.FeatureRL(), bc.tasks.SceneTask(n_trials=4, n_features=4).design(2, seed=0))
    shares = fit.idata.posterior["level_share_group"]
    expected = shares.sel(feature_level="high") - shares.sel(feature_level="low")
    found = fit.difference("level_share[low]", "level_share[high]")
    assert_summarizes(found.iloc[0], expected.to_numpy().ravel())
    with pytest.raises(bc.InputError, match=r"choices are: level_share\[low\]"):
        fit.difference("level_share", "lapse")


def test_reliability_is_the_correlation_of_new_subjects_values(data, fake_fit):
    fit = fake_fit(bc.RL(learning_rate="~ session", correlated=True), data)
    same = fit.draws[np.zeros(len(fit.draws), int)]
    many = fit.hierarchy.new_subjects(fit.draws[np.zeros(20_000, int)], np.random.default_rng(0))
    where = pd.DataFrame({"subject": data.subjects[1], "session": ["pre", "post"]})
    expected = np.corrcoef(fit.hierarchy.link_values(many, "learning_rate", where)[:, :, 0].T)[0, 1]
    found = with_draws(fit, **vars(same)).reliability("learning_rate")
    assert found["mean"].item() == pytest.approx(expected, abs=0.02)


def test_a_contrast_that_follows_its_prior_is_sensitive_to_it(fit):
    def sensitivity(sd):
        coefficient = fit.draws.coefficient.copy()
        coefficient[:, 1] = np.random.default_rng(0).normal(0, sd, len(coefficient))
        table = with_draws(fit, coefficient=coefficient).prior_sensitivity("learning_rate", "group")
        return table["prior"].item()

    assert sensitivity(0.1) < 0.05 < sensitivity(1)


def checks(fit):
    return set(fit.diagnose().table["check"])


def test_sound_draws_raise_no_finding(data, fake_fit):
    assert checks(fake_fit(bc.RL(), data, draws=1000, chains=4)) == set()


@pytest.mark.parametrize(
    ("check", "change"),
    [
        ("modes", lambda x, rng: x + np.outer(np.arange(len(x)) < 500, [3, 0, 0])),
        ("r_hat", lambda x, rng: x + np.outer(np.arange(len(x)) < 500, [0.15, 0, 0])),
        ("ess", lambda x, rng: np.repeat(x[::20], 20, axis=0)),
        ("uninformed", lambda x, rng: x + np.outer(rng.normal(0, 1.5, len(x)), [0, 0, 1])),
        ("bound", lambda x, rng: x + np.array([9, 0, 0])),
        ("trade-off", lambda x, rng: x + np.outer(rng.normal(0, 0.6, len(x)), [1, -1, 0])),
    ],
)
def test_each_fault_in_the_draws_is_found(data, fake_fit, check, change):
    fit = fake_fit(bc.RL(), data, draws=500)
    faulty = with_draws(fit, coefficient=change(fit.draws.coefficient, np.random.default_rng(0)))
    assert check in checks(faulty) - checks(fit)


def test_chains_that_disagree_on_one_subject_have_not_converged(data, fake_fit):
    fit = fake_fit(bc.RL(), data, draws=1000, chains=4)
    effects = fit.draws.subject_effect.copy()
    effects[:1000, 2, 0] += 1
    torn = with_draws(fit, subject_effect=effects)
    assert fit.converged
    assert not torn.converged
    assert f"subject {data.subjects[2]!r}, who" in str(torn.diagnose())


def test_divergences_mean_no_convergence(data, fake_fit):
    fit = fake_fit(bc.RL(), data, draws=1000, chains=4)
    fit.sample_stats["diverging"][0, :4] = True
    assert not fit.converged
    assert "target_accept" in str(fit.diagnose())


def test_a_subject_who_guesses_is_named(data, fake_fit):
    frame, guesser = data.frame.copy(), data.subjects[2]
    is_guess = frame["subject"] == guesser
    frame.loc[is_guess, "action"] = np.resize(data.actions, is_guess.sum())
    table = fake_fit(bc.RL(), bc.read_trials(frame)).diagnose().table
    assert f"1 subject: {guesser!r}" in table.set_index("check").loc["chance", "finding"]


@pytest.mark.parametrize("chains", [1, 4])
def test_a_subject_who_moves_between_one_run_and_the_next_is_torn(data, fake_fit, chains):
    fit = fake_fit(bc.RL(), data, draws=1000, chains=chains)
    effects = fit.draws.subject_effect.copy()
    effects.reshape(chains, 1000, 8, -1)[:, 500:, 2, 0] += 1
    assert fit.convergence.torn == []
    assert with_draws(fit, subject_effect=effects).convergence.torn == [data.subjects[2]]


def test_advice_can_be_followed_and_was_not_already_taken(data, fake_fit):
    fit = fake_fit(bc.RL(), data)
    fit.sample_stats["diverging"][:] = True
    assert "target_accept=0.95." in str(fit.diagnose())
    assert "without setting `draws`" in str(fit.diagnose())
    fit.settings, fit.options["draws"] = replace(fit.settings, target_accept=0.9984375), None
    assert "Fit again" not in str(fit.diagnose())


def test_a_printed_fit_and_contrast_say_what_they_leave_out_and_which_way_they_go(fit):
    assert "lapse fixed at 0" in repr(fit)
    assert ".contrast('learning_rate', 'group')" in repr(fit)
    assert fit.contrast("learning_rate", "group")["contrast"].tolist() == ["b minus a"]
