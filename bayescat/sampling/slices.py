"""Slice sampling (Neal, 2003) along fixed directions."""

from collections.abc import Callable

import numpy as np

_SLICE_WIDTH = 6  # in lengths of the direction


def principal_axes(points: np.ndarray, coordinates: list[int]) -> np.ndarray:
    """The principal axes of the points in these coordinates, each as long as their spread on it."""
    centred = points[:, coordinates] - points[:, coordinates].mean(axis=0)
    variances, vectors = np.linalg.eigh(centred.T @ centred / len(points))
    axes = np.zeros((len(coordinates), points.shape[1]))
    axes[:, coordinates] = (vectors * np.sqrt(abs(variances))).T
    return axes


def walk(
    log_density: Callable[[np.ndarray], tuple],
    point: np.ndarray,
    directions: list[np.ndarray],
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """One step along each direction. Returns the end, and what else the density gave there."""
    height, rest = log_density(point)
    for direction in directions:
        level, low = height - rng.exponential(), -_SLICE_WIDTH * rng.random()
        high = low + _SLICE_WIDTH
        while high - low > 1e-9:
            distance = rng.uniform(low, high)
            found = log_density(moved := point + distance * direction)
            if found[0] > level:
                point, (height, rest) = moved, found
                break
            low, high = (distance, high) if distance < 0 else (low, distance)
    return point, rest
