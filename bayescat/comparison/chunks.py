"""Reduces each trial's log-likelihood over the draws, a few trials at a time."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from math import ceil

import numpy as np

from bayescat.comparison.coverage import Parts
from bayescat.comparison.work import in_threads, n_threads
from bayescat.fits.result import Fit

MOST_VALUES = 2**25  # held at once
_BATCH_VALUES = 2**19  # a thread is fastest on arrays that stay in the processor's cache

type Reduction = Callable[[np.ndarray], Sequence[np.ndarray]]


def over_trials(fit: Fit, parts: Parts, reduce: Reduction) -> np.ndarray:
    """As (statistic, scored trial), what `reduce` makes of (trial, draw) log-likelihoods."""
    n_trials, n_draws = int(fit.scorer.scored(parts).sum()), len(fit.draws)
    threads = n_threads(len(fit.scorer.program.data.observed))
    # The threads share each chunk: one each would mean many more, smaller calls into the kernel.
    chunk = np.empty((n_draws, ceil(n_trials / ceil(n_trials * n_draws / MOST_VALUES))))
    results = []
    for trials in _slices(n_trials, chunk.shape[1]):
        scores = chunk[:, : trials.stop - trials.start]
        _fill(scores, fit, parts, trials, threads)
        batches = [scores[:, some].T for some in _slices(scores.shape[1], _BATCH_VALUES // n_draws)]
        results += in_threads(lambda x: np.array(reduce(x.copy(order="C"))), batches, threads)
    return np.hstack(results)


def _fill(scores: np.ndarray, fit: Fit, parts: Parts, trials: slice, threads: int) -> None:
    """Write the log-likelihoods of a run of scored trials, which may split an episode."""
    timeline = fit.data.timeline
    before_episode = np.append(0, np.cumsum(fit.scorer.scored(parts)))[timeline.starts]
    first = int(np.searchsorted(before_episode, trials.start, "right")) - 1
    share = fit.scorer.of_episodes(first, int(np.searchsorted(before_episode, trials.stop)), parts)
    subjects = timeline.subject[share.trials]
    wanted = slice(trials.start - before_episode[first], trials.stop - before_episode[first])

    def fill(draws: slice) -> None:
        values = fit.hierarchy.subject_values(
            fit.draws[draws], subjects[0], subjects[-1] + 1, share.slots
        )
        scores[draws] = share.scores(values)[:, wanted]

    in_threads(fill, _slices(len(scores), _BATCH_VALUES // len(subjects)), threads)


def _slices(length: int, size: int) -> list[slice]:
    return [slice(*ends) for ends in pairwise([*range(0, length, max(size, 1)), length])]
