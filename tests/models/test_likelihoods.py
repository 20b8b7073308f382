"""One suite for every model and option."""

import numpy as np
import pandas as pd
import pytest
from cases import CASES, random_parameters, random_tables, reference_scores
from pytensor.compile import Mode

import bayescat as bc
from bayescat.hierarchy import Hierarchy
from bayescat.modelling.scoring import Scorer

every_case = pytest.mark.parametrize("case", CASES)


def study(case, n_actions=3, seed=0, **settings):
    cls, options, kind = CASES[case]
    tables = random_tables(kind, n_actions, seed, graded=not cls.needs_binary_rewards)
    return cls(**options, **settings), tables


def all_free(case):
    """The case with every parameter free, and one of them varying from trial to trial."""
    names = list(CASES[case][0].parameters)
    varying = "decay" if "decay" in names else names[0]
    model, tables = study(case, **dict.fromkeys(names, "~ 1") | {varying: "~ parity"})
    tables["source"]["parity"] = tables["source"]["trial"] % 2
    hierarchy = Hierarchy(model, data := bc.read_trials(**tables))
    return hierarchy, Scorer(model, data, hierarchy.slots).program


def by_subject(parameters):
    return pd.DataFrame.from_dict(parameters, orient="index")


@pytest.mark.parametrize("n_actions", [2, 3, 4, 5])
@every_case
def test_each_trial_scores_as_in_the_reference(case, n_actions):
    model, tables = study(case, n_actions, seed=n_actions)
    data, rng = bc.read_trials(**tables), np.random.default_rng(n_actions)
    for repeat in range(4):
        parameters = {s: random_parameters(model, rng, at_ends=repeat > 0) for s in data.subjects}
        expected = reference_scores(model, tables, parameters)
        parts = {None: expected.sum(axis=1, min_count=1)}
        parts |= dict(expected.items()) if isinstance(model, bc.RLAttn) else {}
        for part, scores in parts.items():
            found = bc.log_likelihood(model, data, by_subject(parameters), part)
            np.testing.assert_allclose(found, scores, rtol=0, atol=1e-9)


@every_case
def test_the_gradient_equals_finite_differences(case):
    hierarchy, program = all_free(case)
    values = hierarchy.values(hierarchy.prior_draws(1, np.random.default_rng(1)), 0) / 2
    scores, gradient = program.with_gradient(values)
    steps = 1e-5 * np.eye(len(values))
    slopes = [(program.run(values + h)[0] - program.run(values - h)[0]).sum() / 2e-5 for h in steps]
    np.testing.assert_allclose(scores, program.run(values)[0], atol=1e-12)
    np.testing.assert_allclose(gradient, slopes, rtol=1e-6, atol=1e-6)


@pytest.mark.usefixtures("uncompiled")
@every_case
def test_the_kernel_equals_the_plain_scan(case):
    hierarchy, program = all_free(case)
    assert program.kernel_code(gradient=True) is not None
    values = hierarchy.values(hierarchy.prior_draws(1, np.random.default_rng(2)), 0) / 2
    scan = program.scan_function(gradient=True, mode=Mode("py", None))
    expected = scan(values, np.ones(1), *program.data.arrays)
    for found, wanted in zip(program.with_gradient(values), expected, strict=True):
        np.testing.assert_allclose(found, wanted, rtol=1e-9, atol=1e-9)


@every_case
def test_value_and_gradient_stay_finite_over_the_priors(case):
    hierarchy, program = all_free(case)
    draws = hierarchy.prior_draws(1000, np.random.default_rng(3))
    for draw in range(len(draws)):
        assert np.isfinite(
            np.concatenate(program.with_gradient(hierarchy.values(draws, draw)))
        ).all()


@every_case
def test_a_trials_actions_sum_to_one_and_leave_earlier_trials_alone(case):
    model, tables = study(case)
    table, row = tables["source"].assign(scored=1), 12
    parameters = random_parameters(model, np.random.default_rng(4))
    scores = []
    for action in tables["actions"]:
        table.loc[row, ["action", "reward"]] = action, 1
        data = bc.read_trials(**tables | {"source": table})
        scores.append(bc.log_likelihood(model, data, parameters, "choice").to_numpy())
    assert np.exp(scores)[:, row].sum() == pytest.approx(1, abs=1e-12)
    np.testing.assert_array_equal(scores[0][:row], scores[1][:row])
    assert not np.array_equal(scores[0][row + 1 :], scores[1][row + 1 :], equal_nan=True)


@every_case
def test_scores_and_latents_keep_the_index_of_shuffled_rows(case):
    model, tables = study(case)
    parameters = random_parameters(model, np.random.default_rng(5))
    shuffled = tables["source"].sample(frac=1, random_state=0)
    for function in bc.log_likelihood, bc.latents:
        expected = function(model, bc.read_trials(**tables), parameters).loc[shuffled.index]
        assert function(model, bc.read_trials(**tables | {"source": shuffled}), parameters).equals(
            expected
        )


def test_the_euclidean_gradient_is_finite_at_a_perfect_match():
    table = pd.DataFrame({"subject": "a", "stimulus": 1, "action": [1, 1, 2], "reward": [1, 1, 0]})
    model, data = bc.WM(distance="euclidean"), bc.read_trials(table)
    hierarchy = Hierarchy(model, data)
    program = Scorer(model, data, hierarchy.slots).program
    assert np.isfinite(program.with_gradient(np.array([1.0, -800, 0]))[1]).all()


@every_case
def test_vectors_in_lanes_score_as_each_does_alone(case):
    model, tables = study(case)
    likelihood = bc.Likelihood(model, bc.read_trials(**tables))
    hierarchy, program = likelihood.hierarchy, likelihood.scorer.program
    assert program.kernel_code(gradient=True, width=4)
    x = np.random.default_rng(0).normal(size=(3, 3, len(likelihood.effects)))
    totals, slopes = likelihood.gradient(x)
    by_effect = hierarchy.matrix[:, len(hierarchy.coefficients) :]
    for k, effects in enumerate(x):
        scores, gradient = program.with_gradient(by_effect @ effects.ravel())
        assert totals[k].sum() == pytest.approx(scores.sum(), rel=1e-12)
        np.testing.assert_allclose(slopes[k].ravel(), gradient @ by_effect, rtol=1e-9, atol=1e-11)
