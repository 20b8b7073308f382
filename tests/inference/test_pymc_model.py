"""The PyMC model: its graph, its density, and the coordinates in which `fit` samples it."""

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from cases import random_tables, reference_scores
from pytensor.compile.builders import OpFromGraph
from pytensor.graph import ancestors
from pytensor.scan.op import Scan
from scipy import special, stats

import bayescat as bc
from bayescat.engine.ops import Kernel
from bayescat.hierarchy import Hierarchy
from bayescat.modelling.scoring import Scorer
from bayescat.sampling.centring import Centring, standard_effects

TABLES = random_tables("ids", 3, seed=0)
POINT = {
    "coefficient": np.array([-0.5, 1.0, -2.0]),
    "spread_log__": np.log([0.5, 0.3, 0.8]),
    "z": np.random.default_rng(0).normal(size=(3, 3)),
}


@pytest.fixture(scope="module")
def pymc_model():
    return bc.build_model(bc.RL(), bc.read_trials(**TABLES))


def plain_log_density(coefficient, spread_log__, z):
    spread = np.exp(spread_log__)
    link = coefficient + spread * z
    natural = special.expit(link[:, 0]), np.exp(link[:, 1]), special.expit(link[:, 2])
    parameters = pd.DataFrame(dict(zip(bc.RL().free, natural, strict=True)), ["s0", "s1", "s2"])
    scores = reference_scores(bc.RL(), TABLES, parameters.to_dict("index"))["choice"]
    priors = stats.norm([-1, 2, -3], 1.5).logpdf(coefficient) + stats.halfnorm.logpdf(spread)
    return scores.sum() + priors.sum() + spread_log__.sum() + stats.norm.logpdf(z).sum()


def operations(outputs):
    found = [x.owner.op for x in ancestors(outputs) if x.owner]
    return found + [
        y for op in found if isinstance(op, OpFromGraph) for y in operations(op.inner_outputs)
    ]


def test_the_likelihood_is_a_scan_behind_an_observed_variable(pymc_model):
    assert [variable.name for variable in pymc_model.observed_RVs] == ["action"]
    assert any(isinstance(op, Scan) for op in operations([pymc_model.logp()]))


def test_pymcs_own_gradient_function_calls_one_kernel_and_no_scan(pymc_model):
    function = pymc_model.logp_dlogp_function(ravel_inputs=True, initial_point=POINT)
    found = operations(function._pytensor_function.maker.fgraph.outputs)
    assert len({op for op in found if isinstance(op, Kernel)}) == 1
    assert not any(isinstance(op, Scan) for op in found)


@pytest.mark.parametrize(
    "mode",
    ["FAST_COMPILE", "JAX", *(pytest.param(m, marks=pytest.mark.slow) for m in ("NUMBA", "CVM"))],
)
def test_every_backend_gives_the_plain_density_and_its_slope(pymc_model, mode):
    with pytensor.config.change_flags(
        mode="FAST_COMPILE", cxx=pytensor.config.cxx * (mode == "CVM")
    ):
        outputs = [pymc_model.logp(), pymc_model.dlogp()]
        value, gradient = pymc_model.compile_fn(outputs, mode=mode)(POINT)
    assert value == pytest.approx(plain_log_density(**POINT), abs=1e-9)
    direction = {k: np.random.default_rng(1).normal(size=x.shape) for k, x in POINT.items()}
    ends = [
        plain_log_density(**{k: x + h * direction[k] for k, x in POINT.items()})
        for h in (1e-6, -1e-6)
    ]
    along = gradient @ np.concatenate([x.ravel() for x in direction.values()])
    assert along == pytest.approx((ends[0] - ends[1]) / 2e-6, rel=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("sampler", ["nutpie", "pymc"])
def test_a_users_own_pm_sample_works(pymc_model, sampler):
    trace = pm.sample(50, tune=50, chains=1, model=pymc_model, nuts_sampler=sampler, random_seed=0)
    assert trace["posterior"]["learning_rate"].sel(subject="s1").std() > 0


@pytest.mark.usefixtures("uncompiled")
def test_pymcs_predictive_sampling_says_what_to_call(pymc_model):
    with pytest.raises(ValueError, match=r"fit\.predict"):
        pm.draw(pymc_model["action"], mode="FAST_COMPILE")


@pytest.mark.usefixtures("uncompiled")
def test_a_users_priors_reach_pymc():
    setting = bc.free(
        prior=bc.Prior("Uniform", 1, 2), sd_prior=bc.Prior("Gamma", 9, 30), bounds=(0.2, 0.6)
    )
    model = bc.build_model(bc.RL(learning_rate=setting), bc.read_trials(**TABLES))
    names = ["coefficient", "spread", "learning_rate_group"]
    mean, spread, group = pm.draw(
        [model[k] for k in names], 1000, random_seed=0, mode="FAST_COMPILE"
    )
    assert stats.kstest(mean[:, 0], stats.uniform(1, 1).cdf).pvalue > 1e-3
    assert stats.kstest(mean[:, 1], stats.norm(2, 1.5).cdf).pvalue > 1e-3
    assert stats.kstest(spread[:, 0], stats.gamma(9, scale=1 / 30).cdf).pvalue > 1e-3
    np.testing.assert_allclose(group, 0.2 + 0.4 * special.expit(mean[:, 0]))


@pytest.mark.parametrize("correlation", [0, 0.6])
def test_centring_changes_the_coordinates_and_not_the_prior(correlation):
    model, data, rng = bc.RL(), bc.read_trials(**TABLES), np.random.default_rng(0)
    hierarchy = Hierarchy(model, data)
    program = Scorer(model, data, hierarchy.slots).program
    centring = Centring.from_pilot(hierarchy, program, hierarchy.prior_draws(30, rng))
    assert centring.precision.any()
    matrix = correlation + (1 - correlation) * np.eye(3)
    root = pt.constant(np.linalg.cholesky(matrix)) if correlation else None
    z, given = pt.tensor(shape=(3, 3)), {k: pt.constant(x) for k, x in centring.data.items()}
    population = pt.constant(POINT["coefficient"]), pt.constant(rng.uniform(0.2, 2, (3, 3)))
    function = pytensor.function(
        [z], standard_effects(given, *population, root, z), mode="FAST_COMPILE"
    )
    effects, log_density = function(POINT["z"])
    jacobian = [
        (function(POINT["z"] + unit.reshape(3, 3))[0] - effects).ravel() for unit in np.eye(9)
    ]
    expected = (
        stats.multivariate_normal(cov=matrix).logpdf(effects).sum() + np.linalg.slogdet(jacobian)[1]
    )
    assert log_density - 4.5 * np.log(2 * np.pi) == pytest.approx(expected)
