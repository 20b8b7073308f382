"""Exceedance probabilities and the omnibus risk, against closed forms and brute force."""

from itertools import product
from math import factorial, prod

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

from bayescat.comparison import ModelSelection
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
    np.testing.assert_allclose(found.alpha, np.add(counts, 1), atol=1e-9)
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


def test_ambiguous_evidence_against_sampling_and_enumeration():
    rng = np.random.default_rng(3)
    log_evidence = rng.normal([1.5, 0.5, 0], 2, (8, 3))
    found = Frequencies.fit(log_evidence - 5000)
    shares = rng.dirichlet(found.alpha, 400_000)
    wins = np.bincount(shares.argmax(axis=1)) / len(shares)
    np.testing.assert_allclose(found.exceedance, wins, atol=0.003)

    # The free energy by its definition: the mean of log p(data, unknowns) - log q(unknowns).
    used = found.attribution
    bound = (
        (used * (log_evidence + np.log(shares).mean(axis=0) - np.log(used))).sum()
        + stats.dirichlet.logpdf([1 / 3] * 3, np.ones(3))
        + stats.dirichlet.entropy(found.alpha)
    )
    null = np.log(np.exp(log_evidence).mean(axis=1)).sum()
    assert found.omnibus_risk == pytest.approx(special.expit(null - bound), abs=0.003)
    assert found.omnibus_risk > exact_risk(log_evidence)  # a lower bound errs towards caution


def test_one_model_is_everyones():
    table = Frequencies.fit(np.full((4, 1), -80.0)).table()
    assert table["frequency"] == table["lower"] == 1
    assert table["protected_exceedance"] == pytest.approx(1)


def test_a_poor_third_model_does_not_decide_between_two_that_are_alike():
    rng = np.random.default_rng(0)
    evidence = pd.DataFrame({"a": rng.normal(0.2, 0.2, 16), "b": 0.0, "poor": -10.0})
    table = pd.DataFrame(Frequencies.fit(evidence.to_numpy()).table(), evidence.columns)
    assert table.loc["a", "protected_exceedance"] > 0.95
    share = np.linspace(0, 1, 2001)[:, None]
    exact = (share * np.exp(evidence["a"].to_numpy()) + 1 - share).prod(axis=1)
    assert exact[1000:].sum() / exact.sum() < 0.9
    selection = ModelSelection(table, evidence, 0 * evidence, evidence, np.nan, ("choice",), ())
    assert "leaves open whether a or b" in _most_common(selection)
