import numpy as np
import pytest
import xarray as xr
from scipy.special import softmax

from bayescat.fits.result import Fit
from bayescat.sampling import running


@pytest.fixture
def sampler(monkeypatch):
    """In the place of the sampler, resamples prior draws by their likelihood, which is quicker.

    `runs` lists the fits' seeds. A test may set `before`, or `heat` to 0 to ignore the data.
    """

    class Resampler:
        runs, heat = [], 1

        def __init__(self, stop):
            self.stop = stop

        def before(self):
            pass

    def sample(density, settings, standard, stop=None):
        Resampler.runs.append(settings.seed)
        Resampler(stop).before()
        rng, shape = np.random.default_rng(settings.seed), (settings.chains, settings.draws)
        hierarchy = density.hierarchy
        prior = hierarchy.prior_draws(150, rng)
        positions = (
            density.normals(np.hstack([prior.coefficient, prior.spread]))[0] + prior.subject_effect
        )
        scores = density.likelihood(density.own(prior.coefficient, positions)).sum(axis=1)
        chosen = rng.choice(150, np.prod(shape), p=softmax(Resampler.heat * scores))
        statistics = xr.Dataset({"diverging": (["chain", "draw"], np.zeros(shape))})
        return Fit(hierarchy, prior[chosen], statistics, settings)

    monkeypatch.setattr(running, "sample", sample)
    return Resampler
