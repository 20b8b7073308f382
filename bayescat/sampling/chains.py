"""Chains in which NUTS takes turns with jumps. nutpie cannot take turns, so this NUTS is PyMC's."""

from collections.abc import Callable
from concurrent.futures import Executor, ThreadPoolExecutor
from itertools import repeat
from threading import Event
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr
from pymc.step_methods.hmc.quadpotential import QuadPotentialDiag
from rich.console import Console
from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

from bayescat.files import holding_ctrl_c
from bayescat.fits.settings import Settings
from bayescat.hierarchy import Draws
from bayescat.sampling.centring import Centring
from bayescat.sampling.compiling import building
from bayescat.sampling.jumps import Jumps, jumps_suffice
from bayescat.sampling.sampler import STATISTICS, Sampler

_ROUND = 125
_PYMC_NAMES = {"logp": "model_logp", "n_steps": "tree_size"}


class Chain:
    """One chain, which keeps each draw's point and statistics."""

    def __init__(self, jumps: Jumps, start: np.ndarray, rng: Any, **options: Any) -> None:
        self._jumps, self._point, self._rng = jumps, start, rng
        self.density = jumps.density
        self.values: list[np.ndarray] = []
        self.points: list[np.ndarray] = []
        self.statistics: list[dict[str, Any]] = []
        with building, pm.Model():
            pm.Potential("density", jumps.density(pm.Flat("point", shape=len(start)))[0])
            self._nuts = pm.NUTS(
                initial_point={"point": start},
                rng=rng.spawn(1)[0],
                compile_kwargs={"mode": "FAST_COMPILE"},
                **options,
            )

    def advance(self, *, is_warm_up: bool) -> None:
        self._nuts.tune = is_warm_up
        with np.errstate(all="ignore"):  # a proposal far out may overflow, and is then rejected
            moved, (found,) = self._nuts.step({"point": self._jumps(self._point, self._rng)})
        self._point = moved["point"]
        if not is_warm_up:
            self.points.append(self._point)
            self.values.append(self.density.expand(self._point))
            self.statistics.append({k: found[_PYMC_NAMES.get(k, k)] for k in STATISTICS})


def sample_with_jumps(
    sampler: Sampler, settings: Settings, is_enough: Callable[[Draws, xr.Dataset], bool]
) -> tuple[Draws, xr.Dataset]:
    """Go on from the sampler's last run, in rounds until there is enough or Ctrl-C is pressed."""
    # The run's length is not known in advance, so there is no share done to show.
    count = TextColumn("{task.completed:,.0f} draws with jumps between modes, {task.description}")
    columns = SpinnerColumn(), TimeElapsedColumn(), count
    bar = Progress(*columns, console=Console(stderr=True), disable=not sampler.progress)
    task = bar.add_task("warming up", total=None)
    is_over = Event()

    def advance(chain: Chain, n_draws: int, is_warm_up: bool) -> None:
        for _ in range(n_draws):
            if is_over.is_set() or sampler.stop.is_set():
                raise KeyboardInterrupt
            chain.advance(is_warm_up=is_warm_up)
            bar.advance(task)

    with (
        ThreadPoolExecutor(settings.chains * sampler.threads) as spare,
        ThreadPoolExecutor(sampler.cores or settings.chains) as pool,
        bar,
    ):
        chains = _chains(sampler, settings, spare if sampler.threads > 1 else None)
        try:
            list(pool.map(advance, chains, repeat(settings.tune), repeat(True)))
            bar.update(task, completed=0, description="until it converges")
            for done in range(0, settings.draws, _ROUND):
                more = min(_ROUND, settings.draws - done)
                list(pool.map(advance, chains, repeat(more), repeat(False)))
                if is_enough(*_gather(chains)):
                    break
        except KeyboardInterrupt:
            if not all(chain.statistics for chain in chains):
                raise
            sampler.stop.set()
        finally:
            is_over.set()
    with holding_ctrl_c() as pressed:
        draws, statistics = _gather(chains)
        length = statistics.sizes["draw"]
        sampler.remember(draws, np.vstack([chain.points[:length] for chain in chains]))
    if pressed.is_set():
        sampler.stop.set()
    return draws, statistics


def _chains(sampler: Sampler, settings: Settings, spare: Executor | None) -> list[Chain]:
    assert sampler.last, "jumps are learned from an earlier run"
    (draws, _), hierarchy, program = sampler.last, sampler.hierarchy, sampler.program
    centring = Centring.from_pilot(hierarchy, program, draws)
    density = sampler.density(centring)
    prior = sampler.density(Centring.none(hierarchy), program.data.between(0, 0))
    jumps = Jumps(hierarchy, program, centring, (density, prior), sampler.last, spare)
    points = jumps.points
    # The scales that nutpie would adapt to.
    variance = points.std(axis=0) / np.std([density.at(x)[1] for x in points], axis=0)
    depth = 3 if jumps_suffice(hierarchy, draws) else 5
    rngs = np.random.default_rng([settings.seed, len(draws)]).spawn(settings.chains)
    return [
        Chain(
            jumps,
            part[-1],
            rng,
            potential=QuadPotentialDiag(variance, rng=rng.spawn(1)[0]),
            target_accept=settings.target_accept,
            max_treedepth=depth,
            early_max_treedepth=depth,
        )
        for part, rng in zip(np.array_split(points, settings.chains), rngs, strict=True)
    ]


def _gather(chains: list[Chain]) -> tuple[Draws, xr.Dataset]:
    length = min(len(chain.statistics) for chain in chains)
    draws = chains[0].density.draws(np.vstack([chain.values[:length] for chain in chains]))
    statistics = {
        name: (["chain", "draw"], [[row[name] for row in c.statistics[:length]] for c in chains])
        for name in STATISTICS
    }
    return draws, xr.Dataset(statistics)
