"""The library's likelihoods on public data, against other programs and published fits."""

import numpy as np
import pandas as pd
import pytest

import bayescat as bc

pytestmark = [pytest.mark.realdata, pytest.mark.filterwarnings("error::bayescat.SlowModelWarning")]

TWO_RATES = {"learning_rate": 0.3, "loss_rate": 0.1, "inverse_temperature": 3}
FORGETFUL = {"learning_rate": 0.3, "inverse_temperature": 3, "forgetting": 0.2, "lapse": 0.1}
KALMAN = {"inverse_temperature": 3, "drift_sd": 0.03, "reversion": 0.1}
GO = {"learning_rate": 0.2, "reward_sensitivity": 3, "punishment_sensitivity": 5, "go_bias": 0.5}
PVL = {"learning_rate": 0.2, "curvature": 0.5, "loss_aversion": 1.5, "inverse_temperature": 2}
ORL = {"learning_rate": 0.2, "loss_rate": 0.1, "decay": 0.6, "frequency_weight": 1.5}


def hbayesdm(real_data, name):
    columns = {"gng": {"action": "keyPressed", "stimulus": "cue", "trial": "trialNum"}}.get(name)
    return bc.read_trials(real_data / "hbayesdm" / f"{name}_exampleData.txt", columns=columns)


def total(model, data, values):
    return bc.log_likelihood(model, data, values).sum()


@pytest.mark.parametrize(
    ("file", "cls", "values", "expected"),
    [
        ("prl", bc.QLearning, TWO_RATES, -1250.7898),
        ("prl", bc.QLearning, TWO_RATES | {"counterfactual": 1}, -1253.8978),
        ("bandit4arm", bc.QLearning, FORGETFUL, -2659.3714),
        ("bandit4arm", bc.KalmanFilter, KALMAN, -2619.4234),
        ("gng", bc.GoNoGo, GO | {"pavlovian_bias": 0.3, "lapse": 0.1}, -926.5133),
        ("igt", bc.PVL, PVL, -452.1654),
        ("igt", bc.ORL, ORL | {"stickiness": 0.5}, -401.5110),
    ],
)
def test_hbayesdms_stan_programs(real_data, file, cls, values, expected):
    assert total(cls(), hbayesdm(real_data, file), values) == pytest.approx(expected, abs=5e-5)


def test_the_shares_of_stays_and_shifts_are_the_maximum(real_data):
    likelihood = bc.Likelihood(bc.WinStayLoseShift(), data := hbayesdm(real_data, "prl"))
    logits = np.log([822 / (1063 - 822), 535 / (917 - 535)])
    totals, slopes = likelihood.gradient(np.tile(logits, (1, len(data.subjects), 1)))
    assert totals.sum() == pytest.approx(-1205.6564, abs=5e-5)
    np.testing.assert_allclose(slopes.sum(axis=1), 0, atol=1e-9)


def test_all_of_kool_cushman_and_gershmans_fits(real_data):
    data = bc.read_trials(real_data / "kool2016" / "trials.csv")
    published = pd.read_csv(real_data / "kool2016" / "published_fits.csv", dtype={"subject": str})
    assert len(published) == 1200
    for _, fits in published.set_index("subject").groupby("variant"):
        scores = bc.log_likelihood(bc.TwoStep(), data, fits.drop(columns="variant"))
        found = scores.groupby(data.frame["subject"]).sum()[fits.index]
        np.testing.assert_allclose(found, fits["log_likelihood"], rtol=0, atol=1e-8)


def test_the_iowa_decks_are_those_of_hbayesdms_example(real_data):
    table = hbayesdm(real_data, "igt").frame
    card = table.groupby(["subject", "action"]).cumcount() % 40
    losses = np.array(bc.tasks.IowaTask().losses)[table["action"].astype(int) - 1, card]
    np.testing.assert_array_equal(losses, table["loss"].abs())


def nosofsky1989(real_data, condition, teaching=None):
    """One unscored row to teach each stimulus, and then a row for each counted response."""
    counts = pd.read_csv(real_data / "nosofsky1989" / "counts.csv")
    counts = counts[counts["condition"] == condition]
    taught = counts.dropna().astype({"category": int})[["size", "angle", "category"]]
    taught = (teaching(taught) if teaching else taught).rename(columns={"category": "action"})
    responses = [
        counts.loc[counts.index.repeat(counts[f"count_{k}"]), ["size", "angle"]].assign(action=k)
        for k in (1, 2)
    ]
    table = pd.concat([taught.assign(reward=1), *responses], ignore_index=True)
    table = table.assign(subject="pooled", scored=table["reward"].isna().astype(int))
    options = {"features": ["size", "angle"], "scale_features": False, "reward_range": (0, 1)}
    return bc.read_trials(table, **options)


NOSOFSKY = {"metric": "euclidean", "similarity": "gaussian", "background": 0, "decisiveness": 1}


@pytest.mark.parametrize(
    ("condition", "expected"),
    [("size", [1.602, 0.897, 0.500, -814.688]), ("angle", [3.201, 0.018, 0.428, -1050.486])],
)
def test_nosofskys_fits_of_the_gcm(real_data, condition, expected):
    model, data = bc.GCM(**NOSOFSKY, bias="~ 1"), nosofsky1989(real_data, condition)
    found = bc.fit_subjects(model, data, starts=4).iloc[0]
    names = ["specificity", "attention[size]", "bias[1]", "log_likelihood"]
    np.testing.assert_allclose(found[names].astype(float), expected, rtol=0, atol=1e-3)


def test_a_prototype_is_an_exemplar_at_the_categorys_mean(real_data):
    values = {"specificity": 1.6, "attention": {"size": 0.9, "angle": 0.1}}
    found = total(bc.Prototype(**NOSOFSKY), nosofsky1989(real_data, "size"), values)
    means = nosofsky1989(real_data, "size", lambda x: x.groupby("category").mean().reset_index())
    assert found == pytest.approx(-849.5221, abs=5e-5)
    assert found == pytest.approx(total(bc.GCM(**NOSOFSKY), means, values), abs=1e-9)


def test_catlearns_alcove(real_data):
    options = {"features": ["f1", "f2", "f3"], "scale_features": False, "reset": ["session"]}
    data = bc.read_trials(real_data / "nosofsky1994" / "trials.csv", **options)
    values = {"specificity": 6, "decisiveness": 2, "learning_rate": 0.1, "attention_rate": 0.1}
    assert total(bc.ALCOVE(), data, values) == pytest.approx(-16117.8763, abs=5e-5)


def test_a_linear_bound_is_probit_regression(real_data):
    found = bc.fit_subjects(bc.DecisionBound(), nosofsky1989(real_data, "diag"), starts=4).iloc[0]
    found = found[["intercept", "slope[size]", "slope[angle]", "log_likelihood"]].astype(float)
    np.testing.assert_allclose(found, [0.5127, 0.7514, -1.1429, -1363.1158], rtol=0, atol=1e-4)


def test_dimension_rl_on_the_study_of_niv_and_others(real_data):
    folder, options = real_data / "niv2015", ["first", "second", "third"]
    data = bc.read_trials(
        folder / "trials.csv", options=options, option_features=folder / "options.csv"
    )
    values = {"learning_rate": 0.122, "decay": 0.466, "inverse_temperature": 10.33}
    assert total(bc.DimensionRL(), data, values) == pytest.approx(-11466.6027, abs=5e-5)
