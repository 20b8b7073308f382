"""What formulas and priors mean, checked without sampling."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import bayescat as bc
from bayescat.hierarchy import Hierarchy
from bayescat.modelling.formulas import parse


@pytest.fixture(scope="module")
def table():
    """Twelve subjects in three groups and two sessions. Only patients have symptoms."""
    rng = np.random.default_rng(0)
    people = pd.DataFrame({"subject": [f"s{k}" for k in range(12)], "age": rng.uniform(18, 70, 12)})
    people["group"] = ["control", "patient", "sibling"] * 4
    people["code"] = [1, 2, 3] * 4
    people["symptoms"] = np.where(people["group"] == "patient", rng.uniform(0, 30, 12), np.nan)
    trials = pd.DataFrame({"session": np.repeat(["pre", "post"], 5)})
    table = people.merge(trials, how="cross")
    return table.assign(
        action=rng.integers(1, 3, len(table)), reward=rng.integers(2, size=len(table))
    )


def hierarchy(table, setting, **others):
    model = bc.RL(**{"learning_rate": setting, "inverse_temperature": 5, "lapse": 0} | others)
    return Hierarchy(model, bc.read_trials(table))


def prior_covariance(found):
    """Of every trial's link value, with unit spreads. It is all that a Normal prior can say."""
    scales = [p.distribution.std() for p in found.coefficient_priors]
    matrix = found.matrix.toarray() * np.append(scales, np.ones(found.spread_of.size))
    rows = matrix[found.slots["learning_rate"].by_trial][np.argsort(found.data.timeline.row)]
    return rows @ rows.T


def test_level_order_and_units_change_nothing(table):
    formula = "~ group * session + age"
    renamed = table.replace({"group": {"control": "z"}, "session": {"pre": "a"}})
    other = hierarchy(renamed.assign(age=table["age"] * 365 + 7), formula)
    np.testing.assert_allclose(
        prior_covariance(hierarchy(table, formula)), prior_covariance(other), atol=1e-10
    )


@pytest.mark.parametrize(
    ("setting", "n_effects"),
    [
        ("~ group + age", 1),
        ("~ group * session", 2),
        ("~ session + (1 | subject)", 1),
        ("~ session + (1 + session | subject)", 2),
        (bc.free("~ session", pooled=True), 0),
    ],
)
def test_subjects_get_a_slope_for_what_varies_within_them(table, setting, n_effects):
    assert len(hierarchy(table, setting).effects) == n_effects


def test_each_group_can_have_its_own_spread(table):
    found = hierarchy(table, bc.free("~ group", sd="~ group"))
    groups = table.groupby("subject")["group"].first()[list(found.subjects)]
    assert [found.spreads[k] for k in found.spread_of[:, 0]] == [
        f"learning_rate | group[{g}]" for g in groups
    ]


def test_a_covariate_that_one_group_has_moves_only_that_group(table):
    found = hierarchy(table, "~ group + group:symptoms")
    slope = found.matrix[:, [len(found.coefficients) - 1]].toarray()[:, 0]
    symptoms = found.cells["learning_rate"]["symptoms"]
    np.testing.assert_allclose(slope, ((symptoms - symptoms.mean()) / symptoms.std()).fillna(0))


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("~ code", r"C\(code\) for a factor, or scale\(code\)"),
        ("~ symptoms", "empty for subject 's0'"),
        ("~ gruop", "Did you mean 'group'"),
        ("~ group + C(code)", "cannot tell the effects"),
        ("~ print(age)", "not allowed"),
        ("~ 0 + group", "keep its intercept"),
        ("~ (1 | group)", "only `subject`"),
        ("~ age + (age | subject)", "does not vary within"),
        ("group", "not a formula"),
        (1.5, "from 0 to 1"),
        (bc.tie("lapses"), "Did you mean 'lapse'"),
        (bc.tie("learning_rate"), "in a circle"),
        (bc.free(bounds=(0, 2)), "must lie within"),
    ],
)
def test_what_could_mislead_is_refused(table, setting, message):
    with pytest.raises(ValueError, match=message):
        hierarchy(table, setting)


def test_a_misspelt_parameter_is_named():
    with pytest.raises(ValueError, match="Did you mean 'learning_rate'"):
        bc.RL(learningrate=0.1)


def test_priors_bounds_ties_and_fixed_values_show_in_prior_draws(table):
    setting = bc.free(
        "~ session", prior=(2, 0.3), effect_prior=0.2, sd_prior=0.1, bounds=(0.2, 0.6)
    )
    found = hierarchy(table, setting, lapse=bc.tie("learning_rate"), initial_value=0)
    draws = found.prior_draws(4000, np.random.default_rng(0))
    expected = [stats.norm(2, 0.3), stats.norm(0, 0.2), stats.halfnorm(0, 0.1)]
    for values, prior in zip([*draws.coefficient.T, draws.spread[:, 0]], expected, strict=True):
        assert stats.kstest(values, prior.cdf).pvalue > 1e-3
    assert stats.kstest(draws.subject_effect[:, 3, 0] / draws.spread[:, 0], "norm").pvalue > 1e-3
    on_link = found.values(draws, 0)[found.slots["learning_rate"].by_trial]
    np.testing.assert_allclose(
        found.by_trial(draws, 0)["learning_rate"], 0.2 + 0.4 * special.expit(on_link)
    )

    task = bc.tasks.BanditTask(n_trials=2, sessions=2)
    drawn = bc.simulate(found.model, task, "prior", n_subjects=3, seed=0)
    frame = drawn.frame
    assert frame["true_learning_rate"].between(0.2, 0.6).all()
    rate = frame.groupby(["subject", "session"])["true_learning_rate"].first()
    stated = {"learning_rate": rate, "lapse": rate, "initial_value": 0, "inverse_temperature": 5}
    scores = bc.log_likelihood(found.model, drawn, {"learning_rate": rate})
    np.testing.assert_allclose(scores, bc.log_likelihood(bc.RL(), drawn, stated))


def test_shares_treat_the_levels_alike():
    data = bc.tasks.SceneTask(n_trials=4, n_features=4).design(2, np.random.default_rng(0))
    found = Hierarchy(bc.FeatureRL(), data)
    basis = found.regressions["level_share"].group_matrix(pd.DataFrame(index=[0]))[0]
    np.testing.assert_allclose(basis @ basis.T, np.eye(3) - 1 / 3, atol=1e-12)


@pytest.mark.parametrize(
    ("formula", "cause"),
    [
        ("~ group, age", "from ',' on"),
        ("~ group age", "from 'age' on"),
        ("~ group | subject", r"from '\|' on"),
        ("~ (1 | subject) group", "cannot be read"),
        ("~ age**2", "age is multiplied by itself"),
        ("~ group + (age)**2", "age is multiplied by itself"),
        ("~ age * age", "age is multiplied by itself"),
        ("~ group:age:age", "age is multiplied by itself"),
        ("~ after - before", "names before, but gives it no effect"),
        ("~ I(age**2)", "as a column"),
    ],
)
def test_a_formula_that_would_lose_a_term_is_refused_with_the_model(formula, cause, caplog):
    for setting in formula, bc.free(sd=formula):
        with pytest.raises(bc.InputError, match=cause):
            bc.RL(learning_rate=setting)
    assert not caplog.text


@pytest.mark.parametrize(
    "text",
    ["~ (a + b + c)**2", "~ a * b - a:b", "~ C(`a b`) * scale(c) + (0 + c | subject)", "~ a / b"],
)
def test_a_formula_reads_back_from_its_own_text(text):
    assert parse(str(parse(text))) == parse(text)


def test_an_interaction_is_held_to_the_limit_on_levels():
    cell = np.arange(10_000)
    table = pd.DataFrame({"subject": "s", "a": cell // 100, "b": cell % 100, "reward": 1})
    data = bc.read_trials(table.assign(action=cell % 2))
    tracemalloc.start()
    for formula in "~ C(a) * C(b)", "~ 1 + (C(a):C(b) | subject)":
        with pytest.raises(bc.InputError, match="10,000 combinations of levels; the limit is 100"):
            bc.fit(bc.RL(learning_rate=formula), data)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 50e6
