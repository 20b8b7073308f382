"""The PyMC model: its graph, its density, and the sampler's copy of that density."""

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytest
from cases import random_tables, reference_scores
from pymc.logprob.basic import conditional_logp
from pytensor.compile.builders import OpFromGraph
from pytensor.graph import ancestors
from pytensor.scan.op import Scan
from scipy import special, stats

import bayescat as bc
from bayescat.engine.ops import Kernel
from bayescat.hierarchy import Hierarchy
from bayescat.modelling.priors import JointPrior
from bayescat.modelling.scoring import Scorer
from bayescat.sampling.density import Density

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


@pytest.mark.usefixtures("uncompiled")
@pytest.mark.parametrize(
    "prior",
    [
        *(bc.Prior(family, 0.7) for family in ("HalfNormal", "HalfCauchy", "Exponential")),
        *(bc.Prior(x, 0.4, 1.7) for x in ("Normal", "Logistic", "Uniform", "Gamma", "LogNormal")),
        bc.Prior("StudentT", 4, 1, 2),
    ],
    ids=str,
)
def test_the_samplers_priors_are_pymcs(prior):
    x = np.array([1, -0.3, 0.2, 0.5, 1.5, 40])
    expected = pm.logp(getattr(pm, prior.family).dist(**dict(prior.arguments)), x).eval()
    with np.errstate(invalid="ignore"):
        found = JointPrior([prior]).log_density(x[:, None])[:, 0]
    np.testing.assert_allclose(found - found[0], expected - expected[0], atol=1e-6)


@pytest.mark.usefixtures("uncompiled")
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"learning_rate": bc.free("~ group + age", sd="~ group")},
        {"learning_rate": "~ session + (1 | subject)", "lapse": bc.free(pooled=True)},
        {"learning_rate": "~ group * session", "correlated": True},
    ],
)
def test_the_samplers_density_is_pymcs_and_has_the_right_gradient(settings):
    task, rng = (
        bc.tasks.BanditTask(n_trials=4, groups=["a", "b"], sessions=2),
        np.random.default_rng(0),
    )
    frame = bc.simulate(bc.RL(), task, "prior", n_subjects=4, seed=0).frame
    data, model = (
        bc.read_trials(frame.assign(age=frame["subject"].astype(int) ** 2 + 0.5)),
        bc.RL(**settings),
    )
    hierarchy = Hierarchy(model, data)
    density = Density(hierarchy, Scorer(model, data, hierarchy.slots).program)
    root = rng.normal(size=density.precision.shape)
    density.precision, density.pull = root @ root.mT, rng.normal(size=density.shape)
    density.coupling = rng.normal(size=density.coupling.shape)
    points = rng.normal(size=(3, density.spreads.stop + len(density.pairs[0])))
    z = rng.normal(size=(3, *density.shape))

    def whitened(points):
        at = density.population(points)
        standard = density.unwhiten(at, z)
        scores = density.evaluate(points, at.mean + at.sd * standard)
        return at, standard, *density.whitened(at, z, standard, *scores)

    at, standard, heights, force = whitened(points)
    np.testing.assert_allclose(density.whiten(at, standard), z)
    for k, step in enumerate(1e-6 * np.eye(points.shape[1])):
        rise = whitened(points + step)[2] - whitened(points - step)[2]
        np.testing.assert_allclose(force[:, k], rise / 2e-6, rtol=1e-5, atol=1e-5)

    # PyMC's density, in its coordinates, and then the Jacobian from the sampler's to those.
    pymc_model, draws = bc.build_model(model, data), density.draws(at, standard)
    given = {rv: rv.type() for rv in pymc_model.free_RVs}
    observed = pymc_model["action"]
    terms = conditional_logp(given | {observed: pymc_model.rvs_to_values[observed]})
    total = sum(
        x.sum() for value, x in terms.items() if value.ndim < 2 or value is given[pymc_model["z"]]
    )
    log_density = pytensor.function([*given.values()], total)
    expected = []
    for k in range(3):
        values = {"coefficient": draws.coefficient[k], "spread": draws.spread[k]}
        values["z"] = draws.subject_effect[k] / draws.spread[k][hierarchy.spread_of]
        extra = np.log(np.linalg.diagonal(at.frame[k])).sum()
        if hierarchy.is_correlated:
            values["correlation_root"] = root = np.linalg.cholesky(draws.correlation[k])
            values["z"] = np.linalg.solve(root, values["z"].T).T
            extra += log_lkj_in_rows(points[k, density.spreads.stop :], len(root))
            extra -= len(data.subjects) * np.log(np.diag(root)).sum()
        expected.append(log_density(*(values[rv.name] for rv in given)) + extra)
    np.testing.assert_allclose(np.diff(heights), np.diff(expected), atol=1e-7)


def log_lkj_in_rows(free, size):
    """LKJ(2), which is the determinant, times a numerical Jacobian from the root's free entries."""

    def correlations(free):
        root = np.eye(size)
        root[np.tril_indices(size, -1)] = free
        root /= np.linalg.norm(root, axis=1, keepdims=True)
        return root @ root.T

    steps = 1e-6 * np.eye(len(free))
    slopes = [
        (correlations(free + h) - correlations(free - h))[np.tril_indices(size, -1)] for h in steps
    ]
    return np.linalg.slogdet(correlations(free))[1] + np.linalg.slogdet(np.array(slopes) / 2e-6)[1]
