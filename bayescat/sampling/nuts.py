"""nutpie's NUTS on the PyMC model: slower, and an independent check on the default sampler."""

import numpy as np
import nutpie
import xarray as xr

from bayescat.fits.posterior import from_posterior
from bayescat.fits.result import Fit
from bayescat.fits.settings import Settings
from bayescat.hierarchy import Hierarchy
from bayescat.hierarchy.pymc_model import build_model

_STATISTICS = ["diverging", "energy", "logp", "n_steps", "depth", "step_size"]


def sample_by_nuts(hierarchy: Hierarchy, settings: Settings, cores: int, progress: bool) -> Fit:
    """One run. After Ctrl-C it keeps the chains that give the most draws of equal length."""
    trace = nutpie.sample(
        nutpie.compile_pymc_model(build_model(hierarchy.model, hierarchy.data)),
        **{name: getattr(settings, name) for name in ("draws", "tune", "chains", "target_accept")},
        seed=int(np.random.SeedSequence(settings.seed).generate_state(1)[0]),
        cores=cores,
        save_warmup=False,
        progress_bar=progress,
    )
    posterior = trace.posterior.to_dataset()
    if "coefficient" not in posterior or not posterior["coefficient"].notnull().any():
        raise KeyboardInterrupt
    lengths = posterior["coefficient"][..., 0].notnull().sum("draw").to_numpy()
    length = max(lengths, key=lambda n: n * (lengths >= n).sum())
    made = {"chain": np.flatnonzero(lengths >= length), "draw": slice(length)}
    posterior = posterior.isel(made)
    if hierarchy.is_correlated:
        root, upper = (
            posterior["correlation_root"].to_numpy(),
            np.triu_indices(len(hierarchy.effects), 1),
        )
        posterior["correlation"] = ["chain", "draw", "pair"], (root @ root.mT)[..., *upper]
    statistics = {
        x: (["chain", "draw"], trace.sample_stats[x].isel(made).data) for x in _STATISTICS
    }
    return Fit(hierarchy, from_posterior(hierarchy, posterior), xr.Dataset(statistics), settings)
