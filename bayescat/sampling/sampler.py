"""Runs nutpie's NUTS on the hierarchical model."""

import sys
from contextlib import suppress
from threading import Event
from typing import Any

import numpy as np
import nutpie
import xarray as xr

from bayescat.engine import Program, StepData
from bayescat.engine.threads import useful_threads
from bayescat.files import holding_ctrl_c
from bayescat.fits.settings import Settings
from bayescat.hierarchy import Draws, Hierarchy
from bayescat.sampling.centring import Centring
from bayescat.sampling.compiling import compile_model
from bayescat.sampling.density import Density

MOST_BYTES_OF_DRAWS = 8 * 2**30

STATISTICS = ["diverging", "energy", "logp", "n_steps", "depth", "step_size"]
_PILOT = {"tune": 70, "draws": 50, "maxdepth": 5}


class Sampler:
    """NUTS on one study. Setting `stop` acts as Ctrl-C, which reaches only the main thread."""

    def __init__(
        self,
        hierarchy: Hierarchy,
        program: Program,
        *,
        cores: int | None,
        progress: bool,
        stop: Event | None = None,
        threads: int = 1,  # that each chain may use
    ) -> None:
        self.hierarchy, self.program = hierarchy, program
        self.cores, self.progress = cores, progress
        self.threads = useful_threads(len(program.data.observed), threads)
        self.say(f"Fitting {hierarchy.model.name}. A model's first fit compiles for half a minute.")
        self.compiled, self.stop = compile_model(hierarchy, program, self.threads), stop or Event()
        self.last: tuple[Draws, np.ndarray] | None = None  # some draws, and their coordinates

    def say(self, news: str) -> None:
        if self.progress:
            print(news, file=sys.stderr, flush=True)

    def sample(self, settings: Settings, deepest_tree: int = 10) -> tuple[Draws, xr.Dataset]:
        """Draws, chain after chain, and the sampler's statistics. Ctrl-C returns those so far."""
        hierarchy, centring = self.hierarchy, Centring.none(self.hierarchy)
        pilot_seed, seed = map(int, np.random.SeedSequence(settings.seed).generate_state(2))
        # Chains share the cores rather than queue for them, so an interrupted fit has them all.
        options = {"cores": self.cores or settings.chains, "save_warmup": False}
        if hierarchy.effects:
            # Chains start near the modes that the pilot found, so it searches as widely as they.
            searching = options | {"chains": max(2, settings.chains)}
            pilot = self.last[0] if self.last else self._pilot(pilot_seed, searching)
            centring = Centring.from_pilot(hierarchy, self.program, pilot)
        density = self.density(centring)
        run = nutpie.sample(
            density.for_nutpie(),
            draws=settings.draws,
            tune=settings.tune,
            chains=settings.chains,
            target_accept=settings.target_accept,
            maxdepth=deepest_tree,
            seed=seed,
            progress_bar=self.progress,
            blocking=False,
            store_unconstrained=True,
            **options,
        )
        try:
            trace = self._wait(run)
        except KeyboardInterrupt:
            trace = run.abort()
        with holding_ctrl_c() as pressed:
            result = self._gather(trace, density)
        if pressed.is_set():
            self.stop.set()
        return result

    def _gather(self, trace: xr.DataTree, density: Density) -> tuple[Draws, xr.Dataset]:
        if "values" not in trace.posterior or not trace.posterior.sizes["draw"]:
            raise KeyboardInterrupt
        is_made = np.isfinite(trace.posterior["values"].to_numpy()[:, :, 0])
        chains = np.flatnonzero(is_made.any(axis=1))
        if not chains.size:
            raise KeyboardInterrupt
        made = {"chain": chains, "draw": slice(is_made[chains].sum(axis=1).min())}
        draws = density.draws(np.vstack(trace.posterior["values"].isel(made).to_numpy()))
        statistics = trace.sample_stats.to_dataset().isel(made)
        # A chain that is stuck would mislead the next run about every scale.
        divergent = statistics["diverging"].mean("draw").to_numpy()
        is_sound = np.repeat(divergent <= divergent.min() + 0.05, statistics.sizes["draw"])
        points = np.vstack(statistics["unconstrained_draw"].to_numpy())
        self.remember(draws[is_sound], points[is_sound])
        kept = {name: (["chain", "draw"], statistics[name].to_numpy()) for name in STATISTICS}
        return draws, xr.Dataset(kept)

    def remember(self, draws: Draws, points: np.ndarray) -> None:
        """Keep some draws of this run, from which the next learns the posterior's shape."""
        some = slice(None, None, max(1, len(draws) // 1000))
        self.last = draws[some], points[some].copy()

    def density(self, centring: Centring, steps: StepData | None = None) -> Density:
        return Density(self.compiled, self.hierarchy, steps or self.program.data, centring)

    def _pilot(self, seed: int, options: dict[str, Any]) -> Draws:
        # Not blocking, so that Ctrl-C here is raised rather than taken for a finished pilot.
        density = self.density(Centring.none(self.hierarchy))
        run = nutpie.sample(
            density.for_nutpie(), **_PILOT, **options, seed=seed, progress_bar=False, blocking=False
        )
        try:
            return density.draws(np.vstack(self._wait(run).posterior["values"].to_numpy()))
        except KeyboardInterrupt:
            run.cancel()
            raise

    def _wait(self, run: Any) -> xr.DataTree:
        while not self.stop.is_set():
            with suppress(TimeoutError):
                return run.wait(timeout=0.2)
        raise KeyboardInterrupt


def bytes_of_draws(hierarchy: Hierarchy, settings: Settings, n_scores: int) -> int:
    """The memory that sampling needs, with `n_scores` log-likelihoods kept from each draw."""
    n_unknowns = hierarchy.spread_of.size + len(hierarchy.coefficients) + len(hierarchy.spreads)
    # The sampler keeps two forms of each unknown, warm-up included, and copies them once.
    by_chain = 4 * n_unknowns * (settings.draws + settings.tune) + n_scores * settings.draws
    return 8 * settings.chains * by_chain
