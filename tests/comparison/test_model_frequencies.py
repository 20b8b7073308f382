"""Random-effects selection, against closed forms, enumeration, quadrature and brute force."""

from itertools import product
from math import factorial, prod

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import bayescat as bc
from bayescat.comparison import random_effects
from bayescat.comparison.random_effects import Frequencies
from bayescat.reporting.verdict import _most_common


def exact_risk(log_evidence):
    """Sum over every assignment of models to subjects."""
    n_subjects, n_models = log_evidence.shape
    unknown = equal = 0.0
    for used in product(range(n_models), repeat=n_subjects):
        likelihood = np.exp(log_evidence[np.arange(n_subjects), used].sum())
        ways = prod(factorial(used.count(model)) for model in range(n_models))
        unknown += (
            likelihood * ways * factorial(n_models - 1) / factorial(n_subjects + n_models - 1)
        )
        equal += likelihood / n_models**n_subjects
    return equal / (equal + unknown)


def decisive(counts):
    return np.repeat(60 * (np.eye(len(counts)) - 1), counts, axis=0)


@pytest.mark.parametrize("counts", [(9, 1), (4, 4), (5, 2, 0), (2, 2, 2)])
def test_decisive_evidence_gives_the_exact_posterior_and_risk(counts):
    found = Frequencies.fit(decisive(counts))
    alpha = np.add(counts, 1)
    np.testing.assert_allclose(found.frequency, alpha / alpha.sum(), atol=1e-9)
    bounds = stats.beta.interval(0.95, alpha, alpha.sum() - alpha)
    np.testing.assert_allclose([found.lower, found.upper], bounds, atol=1e-9)
    assert found.omnibus_risk == pytest.approx(exact_risk(decisive(counts)), abs=1e-9)


@pytest.mark.parametrize("counts", [(0, 1), (7, 3), (160, 140), (0, 3000)])
def test_two_models_exceed_each_other_as_a_beta_variable_exceeds_a_half(counts):
    table = Frequencies.fit(decisive(counts)).table()
    first = stats.beta.sf(0.5, counts[0] + 1, counts[1] + 1)
    np.testing.assert_allclose(table["exceedance"], [first, 1 - first], atol=1e-8)
    risk = table["omnibus_risk"]
    assert table["protected_exceedance"][0] == pytest.approx(
        first * (1 - risk) + risk / 2, abs=1e-8
    )


def weighted_prior(log_evidence, points):
    """The posterior at points that cover the simplex evenly, with plain weights."""
    likelihood = np.exp(log_evidence - log_evidence.max(axis=1, keepdims=True))
    log_weights = sum(np.log(points @ row) for row in likelihood)
    weights, n_models = special.softmax(log_weights), points.shape[1]
    evidence = special.logsumexp(log_weights) - np.log(len(points))
    bounds = np.quantile(points, [0.025, 0.975], 0, weights=weights, method="inverted_cdf")
    table = {
        "frequency": weights @ points,
        "lower": bounds[0],
        "upper": bounds[1],
        "exceedance": np.bincount(points.argmax(axis=1), weights, n_models),
        "omnibus_risk": special.expit(np.log(likelihood.mean(axis=1)).sum() - evidence),
    }
    attribution = [row * (weights / (points @ row) @ points) for row in likelihood]
    return pd.DataFrame(table), np.array(attribution), evidence


def simplex(n_models, power=18):
    """The gaps between sorted Sobol points, which are uniform on the simplex."""
    cuts = np.sort(stats.qmc.Sobol(n_models - 1, rng=0).random_base2(power), axis=1)
    return np.diff(cuts, prepend=0, append=1)


def assert_matches_quadrature(log_evidence, points):
    group = np.arange(len(log_evidence)) % 2
    expected, attribution, evidence = weighted_prior(log_evidence, points)
    apart = sum(weighted_prior(log_evidence[group == k], points)[2] for k in (0, 1))
    table = pd.DataFrame(log_evidence - 5000)
    found, by_group = bc.select_models(table), bc.select_models(table.assign(g=group), "g")
    gaps = [
        (found.table[expected.columns] - expected).abs().max(axis=None),
        abs(found.attribution.to_numpy() - attribution).max(),
        abs(by_group.p_same_frequencies - special.expit(evidence - apart)),
    ]
    print(f"{log_evidence.shape}: largest gap {max(gaps):.4f}")
    assert max(gaps) < 0.01
    assert not found.notes


def test_weak_evidence_gives_a_wide_posterior():
    evidence = np.tile([0.1, 0], (20, 1))
    density = np.polynomial.Polynomial([1, np.expm1(0.1)]) ** 20
    below = density.integ() / density.integ()(1)
    found = bc.select_models(pd.DataFrame(evidence)).table.loc[0]
    assert below(found[["lower", "upper"]].to_numpy()) == pytest.approx([0.025, 0.975])
    assert found["frequency"] == pytest.approx(1 - below.integ()(1))
    assert found["exceedance"] == pytest.approx(1 - below(0.5))
    assert found["omnibus_risk"] == pytest.approx(1 / (1 + density.integ()(1) / density(0.5)))


def test_the_risk_on_ambiguous_evidence_equals_enumeration():
    evidence = np.random.default_rng(3).normal([1.5, 0.5, 0], 2, (8, 3))
    assert Frequencies.fit(evidence).omnibus_risk == pytest.approx(exact_risk(evidence), abs=1e-9)


@pytest.mark.parametrize(("n_subjects", "n_models", "sd"), [(30, 3, 0.3), (30, 4, 2), (24, 6, 1)])
def test_every_result_equals_quadrature(n_subjects, n_models, sd):
    evidence = np.random.default_rng(0).normal(0, sd, (n_subjects, n_models))
    assert_matches_quadrature(evidence, simplex(n_models))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("n_subjects", "n_models", "sd"), [(300, 3, 0.5), (100, 4, 3), (100, 5, 0.5), (30, 8, 1)]
)
def test_larger_studies_equal_quadrature(n_subjects, n_models, sd):
    evidence = np.random.default_rng(0).normal(0, sd, (n_subjects, n_models))
    assert_matches_quadrature(evidence[evidence[:, 0].argsort()], simplex(n_models, 20))


@pytest.mark.parametrize(("n_subjects", "n_models"), [(40, 2), (100, 3), (60, 5)])
def test_no_evidence_leaves_the_prior(n_subjects, n_models):
    table = pd.DataFrame(np.zeros((n_subjects, n_models))).assign(g=np.arange(n_subjects) % 2)
    found = bc.select_models(table, by="g")
    assert found.p_same_frequencies == pytest.approx(0.5)
    prior = [*stats.beta.interval(0.95, 1, n_models - 1), 1 / n_models, 0.5]
    columns = ["lower", "upper", "exceedance", "omnibus_risk"]
    np.testing.assert_allclose(found.table[columns], [prior] * 2 * n_models, atol=0.01)


@pytest.mark.slow
@pytest.mark.parametrize("separation", [0.3, 3])
def test_intervals_cover_frequencies_drawn_from_the_prior(separation):
    """Under model k, a subject's one observation is Normal around `separation` along axis k."""
    rng, n_studies, is_covered = np.random.default_rng(0), 600, []
    for truth in rng.dirichlet(np.ones(3), n_studies):
        seen = rng.normal(separation * np.eye(3)[rng.choice(3, 20, p=truth)])
        found = Frequencies.fit(separation * seen)
        is_covered.append(found.lower[0] < truth[0] < found.upper[0])
    print(f"separation {separation}: {np.mean(is_covered):.1%} covered")
    assert stats.binomtest(sum(is_covered), n_studies, 0.95).pvalue > 0.01


def test_runs_that_never_agree_are_reported(monkeypatch):
    monkeypatch.setattr(random_effects, "_MOST_COUNTS", 4)
    monkeypatch.setattr(random_effects, "_MOST_RUNS", 8)
    found = bc.select_models(pd.DataFrame(np.random.default_rng(0).normal(size=(20, 3))))
    assert "Monte Carlo error of up to" in str(found)


def test_a_table_may_name_its_subjects_and_groups_in_columns_or_its_index():
    table = pd.DataFrame(
        {"subject": [7, 8, 9], "arm": [*"xxy"], "a": [0, -np.inf, -50], "b": [-50.0, 0, 0]}
    )
    for given in table, table.set_index("subject"), table.set_index(["subject", "arm"]):
        found = bc.select_models(given, by="arm")
        np.testing.assert_allclose(found.attribution, [[1, 0], [0, 1], [0, 1]], atol=1e-9)
        assert found.attribution.index.get_level_values("subject").tolist() == [7, 8, 9]
        assert found.table.loc[("y", "b"), "frequency"] == pytest.approx(2 / 3)
    for given, options, message in [
        (table, {}, "pass by='arm'"),
        (table, {"by": "arms"}, "Did you mean 'arm'"),
        (table, {"by": "arm", "part": "gaze"}, "no parts"),
        (table.assign(b=[0, 0, np.nan]), {"by": "arm"}, "subject '?9'? is empty"),
        (table.assign(subject=7), {"by": "arm"}, "two rows for subject"),
        (table[["a", "a"]], {}, "two columns"),
        (table[:0], {}, "a row for each subject"),
    ]:
        with pytest.raises(bc.InputError, match=message):
            bc.select_models(given, **options)


def test_one_model_is_everyones():
    table = Frequencies.fit(np.full((4, 1), -80.0)).table()
    assert table["frequency"] == table["lower"] == 1
    assert table["protected_exceedance"] == pytest.approx(1)


def test_a_poor_third_model_does_not_decide_between_two_that_are_alike():
    rng = np.random.default_rng(0)
    evidence = pd.DataFrame({"a": rng.normal(0.2, 0.2, 16), "b": 0.0, "poor": -10.0})
    share = np.linspace(0, 1, 2001)[:, None]
    exact = (share * np.exp(evidence["a"].to_numpy()) + 1 - share).prod(axis=1)
    selection = bc.select_models(evidence)
    found = selection.table.loc["a", "protected_exceedance"]
    assert found == pytest.approx(exact[1000:].sum() / exact.sum(), abs=0.02)
    assert "leaves open" in _most_common(selection)
