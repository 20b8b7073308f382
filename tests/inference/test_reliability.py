"""Reliability over three or more sessions. All learners are simulated."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayescat as bc
from bayescat.hierarchy import Draws, Hierarchy

FIXED = {"learning_rate": 0.3, "lapse": 0}
MODEL = bc.RL(**FIXED, inverse_temperature="~ session", correlated=True)
PLANTED = np.array([[1, 0.9, 0.3], [0.9, 1, 0.3], [0.3, 0.3, 1]])


def design(n_sessions):
    frame = (
        bc.tasks.BanditTask(n_trials=12, sessions=[*"abcd"[:n_sessions]]).design(3, seed=0).frame
    )
    trial = np.arange(len(frame))
    more = {"drug": np.array([*"xyz"])[trial % 3], "hand": np.array([*"lr"])[trial % 2]}
    return bc.read_trials(
        frame[["subject", "session"]].assign(action=1 + trial % 2, reward=trial % 2, **more)
    )


@pytest.mark.parametrize(
    ("formula", "n_effects", "rank"),
    [
        ("~ session", 3, 3),
        ("~ session + hand", 4, 4),
        ("~ session * hand", 6, 6),
        ("~ session * drug", 9, 9),
        ("~ session + drug", 6, 5),
        ("~ session + (0 + session | subject)", 3, 3),
    ],
)
def test_correlated_effects_span_the_formula_each_with_its_own_spread(formula, n_effects, rank):
    found = Hierarchy(bc.RL(**FIXED, inverse_temperature=formula, correlated=True), design(3))
    regression, cells = found.regressions["inverse_temperature"], found.cells["inverse_temperature"]
    own, group = regression.subject_matrix(cells)[:, 0], regression.group_matrix(cells)[:, 0]
    assert len(found.effects) == len(found.spreads) == n_effects
    assert np.linalg.matrix_rank(own) == np.linalg.matrix_rank(np.hstack([own, group])) == rank


def test_the_prior_treats_every_pair_of_sessions_alike(fake_fit):
    fit = fake_fit(MODEL, design(4))
    prior = fit.hierarchy.prior_draws(40_000, np.random.default_rng(0))
    table = bc.Fit(fit.hierarchy, prior, fit.sample_stats, fit.settings).reliability(
        "inverse_temperature"
    )
    marginal = stats.beta(3, 3, -1, 2)  # of LKJ(2) in four dimensions
    expected = [0, marginal.std(), *marginal.interval(0.95)]
    np.testing.assert_allclose(table[["mean", "sd", "lower", "upper"]], [expected] * 6, atol=0.015)


def test_any_covariance_is_reported_as_new_subjects_show_it(fake_fit):
    fit = fake_fit(MODEL, design(3))
    one = Draws(np.zeros((1, 3)), np.array([[0.3, 0.6, 1]]), np.zeros((1, 3, 3)), PLANTED[None])
    many = fit.hierarchy.new_subjects(one[np.zeros(20_000, int)], np.random.default_rng(0))
    where = pd.DataFrame({"subject": fit.data.subjects[0], "session": [*"abc"]})
    values = fit.hierarchy.link_values(many, "inverse_temperature", where)[:, :, 0]
    np.testing.assert_allclose(np.corrcoef(values.T), PLANTED, atol=0.02)
    table = bc.Fit(fit.hierarchy, many, fit.sample_stats, fit.settings).reliability(
        "inverse_temperature"
    )
    assert table["mean"].tolist() == pytest.approx([0.9, 0.3, 0.3])


def test_independent_effects_do_not_pass_for_each_pairs_reliability(fake_fit):
    fit = fake_fit(bc.RL(**FIXED, inverse_temperature="~ session"), design(3))
    with pytest.raises(bc.InputError, match="correlated=True"):
        fit.reliability("inverse_temperature")


def test_a_fit_by_level_is_saved_as_one(fake_fit, tmp_path):
    (fit := fake_fit(MODEL, design(3))).save(tmp_path / "fit.nc")
    tables = (x.reliability("inverse_temperature") for x in (fit, bc.load(tmp_path / "fit.nc")))
    pd.testing.assert_frame_equal(*tables)


@pytest.mark.slow
@pytest.mark.long
@pytest.mark.filterwarnings("ignore::bayescat.ConvergenceWarning")
def test_planted_reliabilities_are_recovered_under_any_labels():
    noise = np.random.default_rng(1).standard_normal((60, 3))
    noise -= noise.mean(axis=0)
    white = noise @ np.linalg.inv(np.linalg.cholesky(np.cov(noise.T))).T
    link = 1 + 0.6 * white @ np.linalg.cholesky(PLANTED).T  # with exactly these correlations
    index = pd.MultiIndex.from_product([range(60), [1, 2, 3]], names=["subject", "session"])
    task = bc.tasks.BanditTask(n_trials=400, reversals=10, sessions=3)
    truth = {"inverse_temperature": pd.Series(np.exp(link.ravel()), index)}
    frame = bc.simulate(MODEL, task, truth, seed=1).frame
    means = []
    for labels in "abc", "bca":
        data = bc.read_trials(
            frame.assign(session=frame["session"].map(dict(zip("123", labels, strict=True))))
        )
        fit = bc.fit(MODEL, data, draws=300, chains=2, seed=1, progress=False)
        table = fit.reliability("inverse_temperature").set_index(["first", "second"])
        table = table.loc[[tuple(sorted(labels[k] for k in x)) for x in [(0, 1), (0, 2), (1, 2)]]]
        print(f"\n{table}")
        assert (fit.correlations()["r_hat"] < 1.05).all()
        assert (table["lower"] < [0.9, 0.3, 0.3]).all()
        assert (table["upper"] > [0.9, 0.3, 0.3]).all()
        assert table["lower"].iloc[0] > table["upper"].iloc[1:].max()
        means.append(table["mean"])
    np.testing.assert_allclose(*means, atol=0.02)
