"""Starts the chains, searches for modes, and learns the posterior's shape."""

from collections.abc import Callable, Iterator

import numpy as np

from bayescat.sampling.chains import Chains
from bayescat.sampling.density import Density, finite
from bayescat.sampling.mixtures import Mixtures, covariance

_WINDOWS = np.cumsum([0, 6, 6, 12, 24, 24, 8]) / 80  # the last one tunes only the step sizes
_SEARCH_BEFORE, _STARTS, _CLIMBING_STEPS, _TYPICAL_SHARE = 3, 32, 40, 0.6


def starting_points(density: Density, n_chains: int, rng: np.random.Generator) -> np.ndarray:
    """Near the best distinct peaks of a study without subject effects.

    Chains then disagree where there is a mode that all subjects must enter together.
    """
    own, prior = density.coefficients, density.prior
    spreads = np.tile(prior.centre[density.spreads], (_STARTS // 2, 1))

    def pooled(z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        point = np.hstack([prior.centre[own] + prior.scale[own] * z, spreads])
        score, slope = density.evaluate(point, density.normals(point)[0])
        heights, slopes = (x[:, own] for x in prior.with_slopes(point))
        slopes += slope[..., : density.size].reshape(len(z), -1) @ density.loading
        slopes[:, density.shared] += slope[..., density.size :].sum(axis=1)
        return score.sum(axis=1) + heights.sum(axis=1), np.where(np.isfinite(heights), slopes, -z)

    z, heights = _climb(pooled, rng.uniform(-1, 1, (len(spreads), own.stop)))
    z = z[np.argsort(-heights)]
    is_new = [k == 0 or abs(z[:k] - z[k]).max(axis=1).min() > 1 for k in range(len(z))]
    z = np.resize(z[is_new][: -(-n_chains // 2)], (n_chains, own.stop))
    # Short of the peak, since a pooled fit explains by extremes what subjects' differences would.
    z = np.clip(0.8 * z, -1.5, 1.5) + rng.uniform(-0.2, 0.2, z.shape)
    z = np.hstack([z, rng.uniform(-0.5, 0.5, (n_chains, spreads.shape[1]))])
    return np.hstack([prior.near_centre(z), np.zeros((n_chains, len(density.pairs[0])))])


def warm_up(chains: Chains, n_draws: int) -> Iterator[None]:
    """Yields after each draw."""
    peaks = np.empty((chains.density.shape[0], 0, chains.density.size))
    for window, length in enumerate(np.diff(np.ceil(n_draws * _WINDOWS).astype(int))):
        if len(chains.seen) >= 8:
            if window >= _SEARCH_BEFORE:
                _replace_stragglers(chains)
            if window == _SEARCH_BEFORE and chains.density.size:
                peaks = _search(chains)
            _learn(chains, peaks)
        for count in range(length):
            chains.tuning_rate = (1 + count) ** -0.5
            chains.draw()
            yield
    chains.tuning_rate, chains.seen = 0.0, []
    chains.n_divergent[:] = 0


def _replace_stragglers(chains: Chains) -> None:
    """A chain that lies hopelessly far below the best starts again from there."""
    heights = np.array([state[-1] for state in chains.seen[len(chains.seen) // 2 :]])
    best, level = heights.mean(axis=0).argmax(), heights.mean(axis=0)
    is_lost = level < level[best] - 10 - 4 * heights[:, best].std()
    source = np.where(is_lost, best, np.arange(len(level)))
    chains.place(chains.positions[source], chains.at.point[source])
    chains.seen = [tuple(part[source] for part in state) for state in chains.seen]


def _search(chains: Chains) -> np.ndarray:
    """Each subject's best peak away from where the chains are. Half of them take a better one."""
    density, positions = chains.density, chains.positions
    point = chains.at.point.mean(axis=0, keepdims=True).repeat(_STARTS, axis=0)
    # A subject's other mode may count only under a wider population than the chains have met.
    means, sds = density.normals(np.concatenate([state[0] for state in chains.seen]))
    mean, sd = means.mean(axis=0), np.hypot(abs(sds).max(axis=0), 2 * means.std(axis=0))

    def landscape(z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        score, slope = density.evaluate(point, mean + sd * z)
        return score - np.vecdot(z, z) / 2, sd * slope[..., : density.size] - z

    z, heights = _climb(landscape, 1.5 * chains.rng.standard_normal((_STARTS, *density.shape)))
    seen = np.concatenate([state[1] for state in chains.seen])
    is_new = (abs(mean + sd * z - seen.mean(axis=0)) > 3 * seen.std(axis=0)).any(axis=-1)
    best = np.where(is_new, heights, heights - 20).argmax(axis=0), np.arange(len(mean))
    known = chains.score - (((positions - mean) / sd) ** 2).sum(axis=-1) / 2
    is_missed = is_new[best] & (heights[best] > known.max(axis=0))
    positions[::2, is_missed] = (mean + sd * z[best])[is_missed]
    chains.place(positions)
    return (mean + sd * z[best])[:, None]


def _climb(landscape: Callable, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rprop (Riedmiller & Braun, 1993), which uses only the slopes' signs. Gives ends, heights."""
    step, earlier = np.full(z.shape, 0.1), np.zeros(z.shape)
    for _ in range(_CLIMBING_STEPS):
        uphill = np.sign(landscape(z)[1])
        agreement = uphill * earlier
        step = np.minimum(step * np.select([agreement > 0, agreement < 0], [1.2, 0.5], 1), 0.5)
        earlier = uphill * (agreement >= 0)
        z = z + step * earlier
    return z, landscape(z)[0]


def _learn(chains: Chains, peaks: np.ndarray) -> None:
    """Fit the population's metric, the approximations and the proposal to the last window."""
    density, settled = chains.density, zip(*chains.seen[len(chains.seen) // 4 :], strict=True)
    point, positions, slope, force, _ = map(np.concatenate, settled)
    chains.seen = []
    if not density.hierarchy.is_correlated:  # one metric suits only spreads of one sign
        force *= density.signs(point)
        chains.place(chains.positions, chains.at.point * density.signs(chains.at.point))

    # Rare visits to a wall or a narrow mode have slopes that would swamp any average, and shorten
    # every step. So fit the typical draws, and leave the rest to the other moves.
    typical_force = 1.48 * np.median(abs(finite(force, 0.0)), axis=0) + 1e-3
    curvature = covariance(np.clip(finite(force, 0.0) / typical_force, -3, 3))
    doubt = min(1.0, 2 * len(curvature) / len(force) + 0.02)
    curvature = (1 - doubt) * curvature + doubt * np.eye(len(curvature))
    chains.population_metric = _power(curvature, -0.5) / typical_force[:, None]
    chains.population_step = 0.5
    if not density.size:
        return

    mean, sd = density.normals(point)
    breadth = np.sqrt((sd**2).mean(axis=0) + mean.var(axis=0))
    positions, slope = positions.swapaxes(0, 1), slope[..., : density.size].swapaxes(0, 1)
    chains.proposal = Mixtures.covering(positions, peaks, mean.mean(axis=0), breadth)
    gap = abs(slope - np.median(slope, axis=1, keepdims=True))
    oddness = ((gap / (np.median(gap, axis=1, keepdims=True) + 1e-12)) ** 2).sum(axis=-1)
    typical = oddness.argsort(axis=1)[:, : int(_TYPICAL_SHARE * len(point))]
    positions, slope = (np.take_along_axis(x, typical[..., None], 1) for x in (positions, slope))

    # For a Normal likelihood, precision @ cov(positions) @ precision = cov(slopes).
    root, inverse = (_power(covariance(positions), exponent) for exponent in (0.5, -0.5))
    precision = inverse @ _power(root @ covariance(slope) @ root, 0.5) @ inverse
    density.precision = precision = (precision + precision.mT) / 2
    pull, shared = slope + positions @ precision, point[typical][..., density.shared]
    offsets = shared - shared.mean(axis=1, keepdims=True)
    coupling = -np.linalg.solve(covariance(shared), offsets.mT @ pull / pull.shape[1])
    density.pull = (pull + shared @ coupling).mean(axis=1)
    density.coupling = coupling.mT.reshape(density.coupling.shape)
    chains.at = density.population(chains.at.point)


def _power(matrices: np.ndarray, exponent: float) -> np.ndarray:
    values, vectors = np.linalg.eigh(matrices)
    return (vectors * np.maximum(values, 1e-18)[..., None, :] ** exponent) @ vectors.mT
