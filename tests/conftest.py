import os
import signal
from pathlib import Path

import numpy as np
import pytensor
import pytest
import xarray as xr

from bayescat.fits.result import Fit
from bayescat.fits.settings import Settings
from bayescat.hierarchy import Draws, Hierarchy


@pytest.fixture(scope="session")
def real_data():
    folder = Path(os.environ.get("BAYESCAT_DATA") or Path(__file__).parents[2] / "shared" / "data")
    if not folder.is_dir():
        pytest.skip("the real data are not here")
    return folder


@pytest.fixture(scope="session")
def fake_fit():
    """Makes a Fit without sampling: its draws are noise around one point of the prior."""

    def make(model, data, draws=50, chains=2, seed=0):
        hierarchy, rng = Hierarchy(model, data), np.random.default_rng(seed)
        point = hierarchy.prior_draws(1, rng)[np.zeros(draws * chains, int)]
        centres = np.array([p.distribution.median() for p in hierarchy.coefficient_priors])

        def noise(like):
            return rng.normal(0, 0.15, like.shape)

        made = Draws(
            centres + 0.3 * (point.coefficient - centres) + noise(point.coefficient),
            point.spread * np.exp(noise(point.spread)),
            0.5 * point.subject_effect + noise(point.subject_effect),
            point.correlation,
        )
        statistics = xr.Dataset({"diverging": (["chain", "draw"], np.zeros((chains, draws), bool))})
        return Fit(hierarchy, made, statistics, Settings(draws, 100, chains, seed, 0.8))

    return make


@pytest.fixture
def uncompiled():
    """PyTensor runs graphs in Python, inner ones too, which is quicker for a few small calls."""
    with pytensor.config.change_flags(mode="FAST_COMPILE", cxx=""):
        yield


def pytest_configure():
    # A shell starts background jobs with Ctrl-C ignored, and some tests press it.
    signal.signal(signal.SIGINT, signal.default_int_handler)
