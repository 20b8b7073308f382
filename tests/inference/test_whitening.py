import numpy as np
import pytensor.tensor as pt
import pytest
from pytensor.gradient import verify_grad

from bayescat.sampling.whitening import Unwhiten


def inputs():
    rng = np.random.default_rng(0)
    return [rng.normal(size=shape) for shape in [(3, 4, 4), (3, 4), (3, 4)]]


def test_values_have_the_stated_mean_and_precision():
    factor, pull, standard = inputs()
    precision = np.eye(4) + factor @ factor.mT
    value, log_jacobian, _ = Unwhiten.function(precision, pull, standard)
    root = np.linalg.cholesky(precision)
    expected = np.matvec(np.linalg.inv(precision), pull) + np.matvec(
        np.linalg.inv(root.mT), standard
    )
    np.testing.assert_allclose(value, expected)
    np.testing.assert_allclose(log_jacobian, -np.linalg.slogdet(precision)[1] / 2)


@pytest.mark.usefixtures("uncompiled")
def test_the_gradient_equals_finite_differences():
    def outputs(factor, pull, standard):
        value, log_jacobian, _ = Unwhiten()(np.eye(4) + factor @ factor.mT, pull, standard)
        return pt.concatenate([value.ravel(), log_jacobian])

    verify_grad(
        outputs,
        inputs(),
        rng=np.random.default_rng(0),
        mode="FAST_COMPILE",
        rel_tol=1e-6,
        abs_tol=1e-6,
    )
