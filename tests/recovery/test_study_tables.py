"""The numbers that studies report, against plain NumPy and against known answers."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit, logit

import bayescat as bc
from bayescat.hierarchy import Hierarchy
from bayescat.recovery import ModelRecovery, Recovery
from bayescat.recovery.populations import Source
from bayescat.recovery.study import Job, Study
from bayescat.recovery.uniformity import Uniformity

pytestmark = pytest.mark.filterwarnings("ignore::bayescat.ConvergenceWarning")

TASK = bc.tasks.BanditTask(n_trials=40, groups=["control", "$patient$"], sessions=2)
QUIET = {"seed": 1, "progress": False, "cores": 1}
CONVERGED = {"converged": True, "r_hat": 1.0, "ess_bulk": 500, "divergent": 0}


def study_of(*models):
    return Study([Source(x, TASK, None, 4, None) for x in models], models, None, None, True).plan


def test_recovery_of_a_stated_effect(sampler):
    model = bc.RL(learning_rate="~ group * session", lapse=0)
    medians = pd.Series(
        [0.2, 0.2, 0.5, 0.5],
        pd.MultiIndex.from_product([["control", "$patient$"], [1, 2]], names=["group", "session"]),
    )
    given = {"learning_rate": bc.Population(medians, 0.5, condition_sd=0.3)}
    result = bc.recover(model, TASK, given, n_subjects=6, n_studies=2, **QUIET)

    assert result.effects()["truth"].tolist() == pytest.approx([0.3, 0, 0])
    assert result.effects("link")["truth"].tolist() == pytest.approx([-logit(0.2), 0, 0])
    assert result.effects()["power"].isna().tolist() == [False, True, True]
    assert result.group()["truth"].tolist() == pytest.approx([expit(logit(0.2) / 2), np.exp(2)])
    assert result.population.loc["inverse_temperature"].tolist() == ["7.39", "0.4"]

    rows = result.estimates["subjects"]
    for name, own in rows.groupby("parameter"):
        error = (own["mean"] - own["truth"]).to_numpy()
        by_study = [
            stats.pearsonr(x["own_truth"], x["own_mean"])[0] for _, x in own.groupby("study")
        ]
        covered = (own["lower"] <= own["truth"]) & (own["truth"] <= own["upper"])
        expected = [np.mean(by_study), error.mean(), np.sqrt(np.mean(error**2)), covered.mean()]
        assert result.summary().loc[name].tolist()[:4] == pytest.approx(expected)
    true = rows["own_truth"][rows["parameter"] == "learning_rate"].to_numpy().reshape(2, 6)
    found = rows["own_mean"][rows["parameter"] != "learning_rate"].to_numpy().reshape(2, 6)
    assert result.confusion().loc["learning_rate", "inverse_temperature"] == pytest.approx(
        stats.pearsonr(true, found, axis=1)[0].mean()
    )
    assert len(result.plot().axes) == 3


@pytest.mark.parametrize("origin", ["default", "prior", "fit", "table", "bound"])
def test_the_truth_gives_back_the_values_that_were_simulated(origin, fake_fit):
    model, rng = bc.RL(learning_rate="~ group + session"), np.random.default_rng(0)
    table = pd.DataFrame(rng.uniform(0.1, 0.9, (4, 3)), [*"abcd"], [*model.free])
    given = {"default": None, "prior": "prior", "table": table, "bound": {"lapse": 0}}.get(origin)
    if origin == "fit":
        given = fake_fit(model, bc.simulate(model, TASK, "prior", n_subjects=6, seed=0))
    experiment = Source(model, TASK, given, 4, None).draw(rng)
    hierarchy = Hierarchy(model, experiment.data)
    truth = experiment.truth(hierarchy)
    for name, values in hierarchy.by_trial(truth, 0).items():
        assert values == pytest.approx(experiment.data.frame[f"true_{name}"].to_numpy(), abs=1e-9)
    if origin == "fit":
        assert np.abs(given.draws.coefficient - truth.coefficient).max(axis=1).min() < 1e-9


def test_shares_are_recovered_by_level(sampler):
    model = bc.FeatureRL(learning_rate=0.3, inverse_temperature=5, lapse=0)
    task = bc.tasks.SceneTask(n_trials=4, blocks_per_level=1, levels=["a", "b"], n_features=2)
    given = {"level_share": bc.Population({"a": 0.8, "b": 0.2}, 0.5)}
    result = bc.recover(model, task, given, n_subjects=3, n_studies=1, **QUIET)
    assert result.group()["truth"].to_dict() == pytest.approx(
        {"level_share[a]": 0.8, "level_share[b]": 0.2}
    )


def test_power_counts_only_intervals_on_the_side_of_the_truth():
    labels = {"parameter": "lapse", "by": "group", "first": "a", "second": "b", "scale": "natural"}
    records = {}
    for k, (lower, upper) in enumerate([(1, 3), (3, 4), (-1, 3), (-2, -1)]):
        row = labels | {"truth": [2], "mean": [0], "lower": [lower], "upper": [upper]}
        records[Job(k, 0, 0)] = CONVERGED | {"effects": row}
    found = Recovery(study_of(bc.RL()), records).effects().iloc[0]
    assert found[["power", "false_alarms", "coverage"]].tolist() == [0.5, 0.25, 0.5]


def test_confusion_and_inversion_keep_an_undecided_experiment():
    scores = {0: [(0, -1), (0, -3), (0, -5), (-2, 0)], 1: [(-1, 0), (-1, 0), (0, -1), (0, None)]}
    records = {
        Job(k, source, model): {"error": "no"} if elpd is None else CONVERGED | {"elpd": elpd}
        for source, pairs in scores.items()
        for k, pair in enumerate(pairs)
        for model, elpd in enumerate(pair)
    }
    result = ModelRecovery(study_of(bc.WM(), bc.RL()), records, ["WM", "RL"], "loo")
    assert result.confusion().to_numpy().tolist() == [[0.75, 0.25, 0], [0.25, 0.5, 0.25]]
    assert result.inversion().to_numpy() == pytest.approx(np.array([[9, 3], [4, 8]]) / [13, 11])
    assert result.margins().to_numpy().tolist() == [[0, -2], [-1, 0]]
    assert result.summary()["n_failed"].tolist() == [0, 1]
    assert len(result.plot().axes) == 2


@pytest.mark.parametrize("ic", ["loo", "waic"])
def test_a_learner_is_told_from_a_guesser(sampler, ic):
    pooled = bc.free(pooled=True)
    models = {
        "learner": bc.RL(learning_rate=pooled, inverse_temperature=8, lapse=0),
        "guesser": bc.RL(learning_rate=pooled, inverse_temperature=0.01, lapse=0),
    }
    given = {"learning_rate": 0.5}
    result = bc.recover_models(models, TASK, given, n_subjects=2, n_studies=1, ic=ic, **QUIET)
    assert result.confusion().to_numpy().tolist() == [[1, 0], [0, 1]]
    assert result.fits["elpd"].iloc[-1] == pytest.approx(160 * np.log(0.5), abs=0.2)
    assert result.population["median"].tolist() == ["0.5", "0.5"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"models": [bc.RL()]}, "two or more"),
        ({"models": [bc.RL(), bc.RL(lapse=0)]}, "share names"),
        ({"ic": "bic"}, "no criterion"),
        ({"parameters": {"decai": 0.1}}, "Did you mean 'decay'"),
        ({"parameters": {"RL": {}, "decay": 0.1}}, "either by model"),
    ],
)
def test_bad_model_recovery_is_refused(change, message):
    with pytest.raises(bc.InputError, match=message):
        bc.recover_models(**{"models": [bc.RL(), bc.WM()], "task": TASK} | change)


def test_only_the_log_likelihood_exposes_a_sampler_that_ignores_the_data(sampler):
    model = bc.RL(learning_rate=0.5, inverse_temperature=bc.free(prior=(0, 1.5)), lapse=0)
    options = QUIET | {"n_subjects": 2, "n_studies": 10}
    sampler.heat = 0
    result = bc.calibrate(model, TASK, **options)
    assert result.summary()["passed"].tolist() == [True, True, True, False]
    assert "FAILED for 'log_likelihood'" in str(result)
    assert not result.passed
    assert [panel.get_title().endswith("OUTSIDE") for panel in result.plot().axes] == [0, 0, 0, 1]
    with pytest.raises(bc.InputError, match="free parameters"):
        bc.calibrate(model, TASK, simulator=bc.WM())


def test_p_values_and_bands_match_every_possible_set_of_ranks():
    test, every = Uniformity(6, 3), np.array(list(product(range(4), repeat=6)))
    counts = (every[:, :, None] <= np.arange(3)).sum(axis=1)
    binomial = stats.binom(6, [0.25, 0.5, 0.75])
    extremes = np.minimum(binomial.cdf(counts), binomial.sf(counts - 1)).min(axis=1)
    p_values = (extremes <= extremes[:, None] + 1e-12).mean(axis=1)
    assert [test.p_value(ranks) for ranks in every[::41]] == pytest.approx(p_values[::41])
    for false_alarms in (0.01, 0.05, 0.3):
        lower, upper = test.band(false_alarms)
        is_inside = ((lower <= counts) & (counts <= upper)).all(axis=1)
        assert is_inside.tolist() == (p_values > false_alarms).tolist()


def test_uniform_ranks_leave_the_band_at_its_stated_rate():
    test, rng = Uniformity(200, 99), np.random.default_rng(0)
    lower, upper = test.band(0.05)
    counts = rng.multinomial(200, np.full(100, 0.01), 20_000).cumsum(axis=1)[:, :-1]
    assert ((counts < lower) | (counts > upper)).any(axis=1).mean() == pytest.approx(
        0.05, abs=0.006
    )


def test_a_group_difference_does_not_pass_for_the_recovery_of_individuals(sampler):
    model = bc.RL(learning_rate="~ group", inverse_temperature=5, lapse=0)
    apart = bc.Population({"control": 0.9, "$patient$": 0.02}, 0.1, by="group")
    result = bc.recover(model, TASK, {"learning_rate": apart}, n_subjects=8, n_studies=1, **QUIET)
    rows = result.estimates["subjects"]
    truth = logit(rows["truth"].to_numpy()).reshape(2, 4)
    within = (truth - truth.mean(axis=1, keepdims=True)).ravel()
    np.testing.assert_allclose(rows["own_truth"], within, atol=1e-8)
    np.testing.assert_allclose(rows["own_mean"].to_numpy().reshape(2, 4).sum(axis=1), 0, atol=1e-8)
