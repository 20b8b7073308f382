"""Pairs of image categories that differ at one level of abstraction."""

import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist, pdist

from bayescat.data.labels import listed
from bayescat.errors import InputError, check_whole
from bayescat.stimuli.criteria import Criteria
from bayescat.stimuli.distances import standard_points
from bayescat.stimuli.result import SIDES, Categories
from bayescat.stimuli.search import search
from bayescat.stimuli.tables import read_levels


def make_categories(
    features: Mapping[str, pd.DataFrame | str | Path] | str | Path,
    *,
    images: str | Path | None = None,
    pairs_per_level: int = 2,
    n_trials: int = 30,
    n_examples: int = 8,
    min_separation: float = 1.5,
    max_other_separation: float = 1.25,
    tolerance: float = 0.05,
    attempts: int = 5,
    accept_closest: bool = False,
    seed: int = 0,
) -> Categories:
    """Sort images into matched pairs of categories, using none twice.

    Separation is the mean Euclidean distance between a pair's two categories over the mean
    distance within them. Each pair is well separated at its own level and poorly at the others.
    The aim is that of Ehrlich and Collins, "Reinforcement learning over complex naturalistic
    scenes". They give no algorithm; ours is described in docs/stimuli.md.

    Parameters
    ----------
    features
        A table or a file for each level, as from `extract_features`, or the folder that
        ``bayescat features`` wrote.
    images
        The folder of images, for the contact sheet and the experiment's copies.
    pairs_per_level
        Each pair becomes one block.
    n_trials, n_examples
        Images in each category: for trials, and to show beforehand as labelled examples.
    min_separation, max_other_separation
        The bounds on a pair's separation at its own level, and at every other.
    tolerance
        By what proportion the largest may exceed the smallest, among the pairs' separations and
        among the categories' within distances, each at its own level.
    attempts
        How many fresh starts to try.
    accept_closest
        Where the bounds cannot be met, return the closest set with a warning, not an error.
    seed
        Fixes the categories and their trial lists.

    Examples
    --------
    >>> categories = make_categories(extract_features("photos"), images="photos")  # doctest: +SKIP
    >>> categories.save("experiment")  # doctest: +SKIP
    """
    criteria = Criteria(min_separation, max_other_separation, tolerance)
    criteria.check()
    check_whole("pairs_per_level", pairs_per_level, least=1)
    check_whole("n_trials", n_trials, least=2)
    check_whole("n_examples", n_examples, least=0)
    check_whole("attempts", attempts, least=1)
    check_whole("seed", seed, least=0)
    stimuli, values = _without_copies(*read_levels(features))
    levels = list(values)
    own = np.repeat(np.arange(len(levels)), pairs_per_level)
    size = n_trials + n_examples
    if 2 * len(own) * size > len(stimuli):
        raise InputError(
            f"{2 * len(own)} categories of {size} need {2 * len(own) * size:,} different images, "
            f"and there are {len(stimuli):,}: enough for {len(stimuli) // (2 * len(own))} in each "
            "at the very most, and the search needs about as many again to choose from. "
            "Add images, or lower n_trials, n_examples or pairs_per_level."
        )

    points = [standard_points(level, values[level]) for level in levels]
    rng = np.random.default_rng(seed)
    members, found = _closest(points, own, size, criteria, attempts, rng)
    if criteria.shortfall(found) > 0:
        news = f"No categories were found with a {criteria}. The closest have a {found}."
        if not accept_closest:
            raise InputError(
                f"{news} Take those with accept_closest=True (--accept-closest), add images, "
                "lower n_trials or pairs_per_level, or raise attempts."
            )
        warnings.warn(news, stacklevel=2)

    # Shuffled, or the examples would be the images nearest to each seed.
    members = rng.permuted(members, axis=2)
    return Categories(
        assignment=_assignment(stimuli[members], levels, own, n_trials),
        measures=_measures(points, members, levels, own),
        images=None if images is None else Path(images).expanduser(),
        seed=seed,
    )


def _without_copies(
    stimuli: np.ndarray, values: dict[str, np.ndarray]
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """One photograph saved under two names must not be shown twice."""
    fingerprints = pd.DataFrame(
        {level: [hash(row.tobytes()) for row in rows] for level, rows in values.items()}
    )
    is_copy = fingerprints.duplicated().to_numpy()
    if not is_copy.any():
        return stimuli, values
    warnings.warn(
        f"Left out, as having the same features as an earlier image: {listed(stimuli[is_copy])}.",
        stacklevel=3,
    )
    return stimuli[~is_copy], {level: rows[~is_copy] for level, rows in values.items()}


def _closest(
    points: Sequence[np.ndarray],
    own: np.ndarray,
    size: int,
    criteria: Criteria,
    attempts: int,
    rng: np.random.Generator,
) -> tuple[np.ndarray, Criteria]:
    tried = []
    for _ in range(attempts):
        members = search(points, own, size, criteria, rng)
        found = Criteria.met_by(*_mean_distances(points, members), own)
        tried.append((members, found))
        if criteria.shortfall(found) <= 0:
            break
    return min(tried, key=lambda attempt: criteria.shortfall(attempt[1]))


def _mean_distances(
    points: Sequence[np.ndarray], members: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Within (pair, category, level) and between (pair, level), apart from the search's sums."""
    within = [
        [[pdist(level[rows]).mean() for level in points] for rows in pair] for pair in members
    ]
    between = [[cdist(*level[pair]).mean() for level in points] for pair in members]
    return np.array(within), np.array(between)


def _assignment(
    stimuli: np.ndarray, levels: list[str], own: np.ndarray, n_trials: int
) -> pd.DataFrame:
    pair, side, member = np.indices(stimuli.shape).reshape(3, -1)
    return pd.DataFrame(
        {
            "stimulus": stimuli.ravel(),
            "pair": pair + 1,
            "level": np.take(levels, own[pair]),
            "category": np.take(SIDES, side),
            "role": np.where(member < n_trials, "trial", "example"),
        }
    )


def _measures(
    points: Sequence[np.ndarray], members: np.ndarray, levels: list[str], own: np.ndarray
) -> pd.DataFrame:
    within, between = _mean_distances(points, members)
    pair, level = np.indices(between.shape).reshape(2, -1)
    return pd.DataFrame(
        {
            "pair": pair + 1,
            "level": np.take(levels, own[pair]),
            "measured_at": np.take(levels, level),
            "within_a": within[:, 0].ravel(),
            "within_b": within[:, 1].ravel(),
            "between": between.ravel(),
            "separation": (between / within.mean(axis=1)).ravel(),
            "misplaced": [_misplaced(*at[rows]) for rows in members for at in points],
        }
    )


def _misplaced(a: np.ndarray, b: np.ndarray) -> int:
    """How many images are on average nearer to the other category than to the rest of their own."""
    is_misplaced = [
        cdist(own, other).mean(axis=1) < cdist(own, own).sum(axis=1) / (len(own) - 1)
        for own, other in [(a, b), (b, a)]
    ]
    return int(np.concatenate(is_misplaced).sum())
