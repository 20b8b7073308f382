"""The vectorised smoothing against ArviZ's, which takes one trial at a time."""

import numpy as np
import pytest
from arviz_stats.base import array_stats
from scipy.special import logsumexp

from bayescat.comparison.psis import leave_one_out


def unsmoothed(log_likelihood):
    return np.log(log_likelihood.shape[1]) - logsumexp(-log_likelihood, axis=1)


@pytest.mark.parametrize(("n_draws", "r_eff"), [(60, 1), (200, 0.3), (1000, 1.7), (4000, 0.4)])
def test_scores_and_k_equal_arviz(n_draws, r_eff):
    rng = np.random.default_rng(n_draws)
    spread = np.geomspace(1e-6, 20, 60)[:, None]
    logits = rng.standard_t(5, (60, n_draws)) * spread + rng.normal(size=(60, 1))
    repeated = logits[:, np.arange(n_draws) // 2]  # as where a sampler rejects a move
    log_likelihood = -np.logaddexp(0, np.vstack([logits, repeated]))
    elpd, k = leave_one_out(log_likelihood, r_eff)

    expected_elpd, expected_k, _ = array_stats.loo(log_likelihood[:, None], r_eff=r_eff)
    is_smoothed = np.isfinite(expected_k)
    assert expected_k[is_smoothed].min() < 0.3 < 1 < expected_k[is_smoothed].max()
    np.testing.assert_allclose(elpd, expected_elpd, rtol=0, atol=1e-9)
    np.testing.assert_allclose(k[is_smoothed], expected_k[is_smoothed], rtol=0, atol=1e-9)
    assert not np.isfinite(k[~is_smoothed]).any()


def test_a_flat_tail_is_left_alone():
    rng = np.random.default_rng(1)
    constant = np.full(1000, -np.log(3))
    rounded = constant + np.spacing(1.0) * rng.integers(-1, 2, 1000)
    floored = np.maximum(rng.normal(-1, 0.3, 1000), -1)
    log_likelihood = np.array([constant, rounded, floored])
    elpd, k = leave_one_out(log_likelihood, 1.0)
    np.testing.assert_allclose(elpd, [-np.log(3), -np.log(3), unsmoothed(log_likelihood)[2]], 1e-14)
    assert np.isnan(k).all()


@pytest.mark.parametrize(("n_draws", "outlier"), [(25, -3), (400, -2000)])
def test_weights_that_cannot_be_judged_are_flagged(n_draws, outlier):
    log_likelihood = np.random.default_rng(2).uniform(-2, -1, (1, n_draws))
    log_likelihood[0, 7] = outlier
    elpd, k = leave_one_out(log_likelihood, 1.0)
    np.testing.assert_allclose(elpd, unsmoothed(log_likelihood))
    assert k[0] == np.inf
