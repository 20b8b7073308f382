import numpy as np
import pytest
import xarray as xr
from scipy.special import softmax

from bayescat.recovery import study


@pytest.fixture
def sampler(monkeypatch):
    """In the place of NUTS, resamples prior draws by their likelihood, with no compiler.

    `runs` lists the fits' seeds. A test may set `before`, or `heat` to 0 to ignore the data.
    """

    class Resampler:
        runs, heat, last = [], 1, None

        def __init__(self, hierarchy, program, stop=None, **options):
            self.hierarchy, self.program, self.stop = hierarchy, program, stop

        def say(self, news):
            pass

        def before(self):
            pass

        def sample(self, settings, deepest_tree=None):
            self.runs.append(settings.seed)
            self.before()
            rng, shape = np.random.default_rng(settings.seed), (settings.chains, settings.draws)
            prior = self.hierarchy.prior_draws(150, rng)
            scores = [
                self.program.run(self.hierarchy.values(prior, k))[0].sum() for k in range(150)
            ]
            chosen = rng.choice(150, np.prod(shape), p=softmax(self.heat * np.array(scores)))
            return prior[chosen], xr.Dataset({"diverging": (["chain", "draw"], np.zeros(shape))})

    monkeypatch.setattr(study, "Sampler", Resampler)
    return Resampler
