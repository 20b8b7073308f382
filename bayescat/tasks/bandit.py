"""Choosing among arms that pay by chance."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bayescat.errors import InputError, check_whole
from bayescat.tasks.base import Layout, Task, check_probabilities, shuffled_rows
from bayescat.tasks.reactions import Criterion, criterion_rule


@dataclass(frozen=True, eq=False)
class BanditTask(Task):
    """A bandit with reversals. ``correct_action`` is the arm most likely to pay.

    Parameters
    ----------
    reward_probabilities
        For each arm, the probability that it pays at the start of a block.
    n_trials, n_blocks
        Trials in a block, and blocks in a session.
    reversals
        The trials after which the arms' probabilities are reversed, or how many such trials to
        space evenly. With more than two arms, each takes the probability of the one before it.
        The column ``reversals`` counts those that have passed.
    shuffle_arms
        Whether each block deals the probabilities to the arms at random.
    reverse_at
        A `Criterion` at which they are reversed, each time that the learner meets it.
    drift
        The sd of a random walk that each arm's probability takes on every trial, within `bounds`.
    groups, sessions, stop
        As in `Task`.
    """

    reward_probabilities: Sequence[float] = (0.8, 0.2)
    n_trials: int = 160
    n_blocks: int = 1
    reversals: int | Sequence[int] = 0
    shuffle_arms: bool = False
    reverse_at: Criterion | None = None
    drift: float = 0.0
    bounds: tuple[float, float] = (0.0, 1.0)

    def __post_init__(self) -> None:
        super().__post_init__()
        check_whole("n_trials", self.n_trials)
        check_whole("n_blocks", self.n_blocks)
        if np.ndim(self.reward_probabilities) != 1 or len(self.reward_probabilities) < 2:
            raise InputError("reward_probabilities must list two or more arms, as in (0.8, 0.2).")
        check_probabilities("reward_probabilities", self.reward_probabilities)
        check_probabilities("drift and bounds", [self.drift, *self.bounds])
        after = self._reversed_after()
        if criterion_rule("reverse_at", self.reverse_at):
            best = max(self.reward_probabilities)
            if after or self.drift or list(self.reward_probabilities).count(best) > 1:
                raise InputError("reverse_at needs one best arm, and no other reversals or drift.")
        if len(set(after)) < len(after) or not set(after) <= set(range(1, self.n_trials)):
            raise InputError(
                f"reversals={self.reversals!r} does not fit in {self.n_trials} trials. Give a "
                f"smaller number, or different trials from 1 to {self.n_trials - 1}."
            )

    def layout(self, n_runs: int, rng: np.random.Generator) -> Layout:
        n_arms, n_blocks = len(self.reward_probabilities), n_runs * self.n_blocks
        first = np.asarray(self.reward_probabilities, float)
        first = shuffled_rows(first, n_blocks, rng) if self.shuffle_arms else first[None]
        passed = np.searchsorted(self._reversed_after(), np.arange(self.n_trials), side="right")
        by_block = first[:, (np.arange(n_arms) - passed[:, None]) % n_arms]
        by_block = np.broadcast_to(by_block, (n_blocks, self.n_trials, n_arms))
        if self.drift:
            by_block = drifting(by_block, self.drift, self.bounds, rng)
        table = by_block.reshape(-1, n_arms)
        columns = {"reversals": np.tile(passed, n_blocks)}
        if self.drift or (first[0] == first[0].max()).sum() == 1:
            columns["correct_action"] = table.argmax(axis=1) + 1
        lengths = np.full((n_runs, self.n_blocks), self.n_trials)
        more = {"rules": criterion_rule("reverse_at", self.reverse_at)}
        return Layout(lengths, columns, n_arms, reward_probabilities=table, more=more)

    def _reversed_after(self) -> list[int]:
        if np.ndim(self.reversals):
            return np.sort(self.reversals).tolist()
        check_whole("reversals", self.reversals, least=0)
        ends = np.linspace(0, self.n_trials, np.add(self.reversals, 2))
        return ends[1:-1].round().astype(int).tolist()


def drifting(
    start: np.ndarray, sd: float, bounds: tuple[float, float], rng: np.random.Generator
) -> np.ndarray:
    """Random walks along the second axis, from these values, that are reflected at the bounds."""
    low, high = bounds
    if not low < high or start.min() < low or start.max() > high:
        raise InputError(f"The probabilities must start within bounds={bounds}, low and then high.")
    steps = rng.normal(0, sd, start.shape)
    steps[:, 0] = 0
    folded = (start + steps.cumsum(axis=1) - low) % (2 * (high - low))
    return high - abs(folded - (high - low))
