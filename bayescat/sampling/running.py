"""One loop: warm up, and then draw until there are enough draws or they have converged."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from threading import Event

import numpy as np
import xarray as xr
from rich.console import Console
from rich.progress import Progress

from bayescat.data.labels import listed
from bayescat.errors import InputError
from bayescat.files import holding_ctrl_c
from bayescat.fits.result import Fit
from bayescat.fits.settings import Settings
from bayescat.fits.statistics import Standard
from bayescat.hierarchy import Draws, Hierarchy
from bayescat.sampling.chains import ROUNDS, Chains
from bayescat.sampling.density import Density
from bayescat.sampling.warm_up import starting_points, warm_up

MOST_DRAWS, MOST_BYTES_OF_DRAWS = 5000, 8 * 2**30
_GROWTH = 1.12  # of the chains between one test of convergence and the next


def bytes_of_a_draw(hierarchy: Hierarchy, n_chains: int, n_scores: int = 0) -> int:
    """The memory for a draw of every chain, with the copies that are made of it."""
    n_unknowns = hierarchy.spread_of.size + len(hierarchy.coefficients) + len(hierarchy.spreads)
    return 8 * n_chains * (3 * n_unknowns + n_scores)


@np.errstate(all="ignore")  # a step into the impossible is rejected like any other
def sample(
    density: Density,
    settings: Settings,
    standard: Standard | None,
    *,
    most_draws: int = MOST_DRAWS,
    progress: bool = False,
    stop: Event | None = None,
) -> Fit:
    """``settings.draws`` draws a chain and then, given a `standard`, as many more as meet it.

    Ctrl-C, or setting `stop`, returns the draws so far, marked as partial.
    """
    hierarchy, rng = density.hierarchy, np.random.default_rng(settings.seed)
    made: list[tuple[Draws, np.ndarray, np.ndarray]] = []
    wanted = settings.draws
    with _showing(hierarchy.model.name, progress, stop) as show, suppress(KeyboardInterrupt):
        show("warming up", 0, settings.tune + wanted)
        points = starting_points(density, settings.chains, rng)
        chains = Chains(density, points, settings.target_accept, rng)
        for count, _ in enumerate(warm_up(chains, settings.tune), 1):
            show("warming up", count, settings.tune + wanted)
        _refuse_the_impossible(hierarchy, chains.score)
        news, expected = "sampling", wanted
        while len(made) < wanted:
            before = chains.n_divergent.sum(axis=1)
            made.append(
                (chains.draw(), chains.score.sum(axis=1), chains.n_divergent.sum(axis=1) > before)
            )
            if standard and len(made) == wanted:
                found = _as_fit(chains, made, settings).convergence
                news = f"lowest ESS {found.ess.min():.0f} of {standard.lowest_ess}"
                if standard.needs_more_draws(found):
                    wanted = max(wanted, min(int(wanted * _GROWTH) + 1, most_draws))
                    needed = len(made) * standard.lowest_ess / max(found.ess.min(), 1)
                    expected = max(wanted, min(int(needed), most_draws))
            show(news, settings.tune + len(made), settings.tune + max(expected, wanted))
    if not made:
        raise KeyboardInterrupt
    with holding_ctrl_c():
        return _as_fit(chains, made, replace(settings, draws=wanted))


def _as_fit(chains: Chains, made: Sequence[tuple], settings: Settings) -> Fit:
    def chain_after_chain(by_draw: Sequence[np.ndarray]) -> np.ndarray:
        return np.stack(by_draw, axis=1).reshape(settings.chains * len(made), *by_draw[0].shape[1:])

    draws, scores, is_divergent = zip(*made, strict=True)
    fields = zip(*(vars(each).values() for each in draws), strict=True)
    whole = Draws(*(None if x[0] is None else chain_after_chain(x) for x in fields))  # type: ignore[arg-type]
    *by_subject, by_population = chains.n_divergent.mean(axis=0) / (ROUNDS * len(made))
    statistics = {
        "diverging": (["chain", "draw"], np.transpose(is_divergent)),
        "log_likelihood_total": (["chain", "draw"], np.transpose(scores)),
        "population_divergent": by_population,
        "subject_divergent": ("subject", by_subject),
    }
    return Fit(chains.density.hierarchy, whole, xr.Dataset(statistics), settings)


def _refuse_the_impossible(hierarchy: Hierarchy, scores: np.ndarray) -> None:
    if len(who := np.array(hierarchy.subjects)[~(scores > -1e100).any(axis=0)]):
        raise InputError(
            f"{hierarchy.model.name} gives no probability, or an undefined one, to the trials of "
            f"subject {listed(who)}. Find them with bc.log_likelihood, or free a lapse."
        )


@contextmanager
def _showing(name: str, progress: bool, stop: Event | None) -> Iterator[Callable[..., None]]:
    with Progress(console=Console(stderr=True), disable=not progress) as bar:
        row = bar.add_task(name)

        def show(news: str, done: int, total: int) -> None:
            if stop and stop.is_set():
                raise KeyboardInterrupt
            bar.update(row, description=f"{name}: {news}", completed=done, total=total)

        yield show
