"""One suite for every model of the library, against the reference loops."""

import numpy as np
import pandas as pd
import pytest
from library_cases import CASES, random_study, random_values, reference_scores
from pytensor.compile import Mode

import bayescat as bc

pytestmark = pytest.mark.filterwarnings("error::bayescat.SlowModelWarning")

ONE_OF_EACH = {case.cls: name for name, case in reversed(CASES.items())}.values()


def all_free(name):
    """The case with every parameter free, and its first one varying from trial to trial."""
    case = CASES[name]
    study, settings = random_study(case), dict.fromkeys(case.cls.parameters, "~ 1")
    study["source"]["parity"] = study["source"]["trial"] % 2
    model = case.model(**settings | {next(iter(settings)): "~ parity"})
    likelihood = bc.Likelihood(model, bc.read_trials(**study))
    return likelihood.hierarchy, likelihood.scorer.program


@pytest.mark.parametrize("name", CASES)
def test_each_trial_scores_as_in_the_reference(name):
    case, rng = CASES[name], np.random.default_rng(0)
    model, data = case.model(), bc.read_trials(**(study := random_study(case)))
    for repeat in range(4):
        values = {s: random_values(model, data, rng, at_ends=repeat > 0) for s in data.subjects}
        table = pd.DataFrame.from_dict(values, orient="index")
        for part, expected in reference_scores(case, study, values).items():
            found = bc.log_likelihood(model, data, table, part)
            np.testing.assert_allclose(found, expected, rtol=1e-11, atol=1e-9)


@pytest.mark.parametrize("name", ONE_OF_EACH)
def test_the_gradient_equals_finite_differences_and_is_finite_over_the_priors(name):
    hierarchy, program = all_free(name)
    draws = hierarchy.prior_draws(300, np.random.default_rng(1))
    values = hierarchy.values(draws, 0) / 2
    steps = 1e-5 * np.eye(len(values))
    slopes = [(program.run(values + h)[0] - program.run(values - h)[0]).sum() / 2e-5 for h in steps]
    np.testing.assert_allclose(program.with_gradient(values)[1], slopes, rtol=1e-6, atol=1e-6)
    for draw in range(len(draws)):
        found = program.with_gradient(hierarchy.values(draws, draw))
        assert np.isfinite(np.concatenate(found)).all()


@pytest.mark.slow
@pytest.mark.usefixtures("uncompiled")
@pytest.mark.parametrize("name", CASES)
def test_the_kernel_equals_the_plain_scan(name):
    hierarchy, program = all_free(name)
    values = hierarchy.values(hierarchy.prior_draws(1, np.random.default_rng(2)), 0) / 2
    scan = program.scan_function(gradient=True, mode=Mode("py", None))
    expected = scan(values, np.ones(1), *program.data.arrays)
    for found, wanted in zip(program.with_gradient(values), expected, strict=True):
        np.testing.assert_allclose(found, wanted, rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("name", ONE_OF_EACH)
@pytest.mark.slow
def test_a_saved_fit_comes_back_with_its_class_and_its_latents(name, fake_fit, tmp_path):
    case = CASES[name]
    fit = fake_fit(case.model(), bc.read_trials(**random_study(case)), draws=4)
    fit.save(tmp_path / "fit.nc")
    loaded = bc.load(tmp_path / "fit.nc")
    assert type(loaded.model) is case.cls
    assert repr(loaded.model) == repr(fit.model)
    pd.testing.assert_frame_equal(loaded.latents(), fit.latents())
