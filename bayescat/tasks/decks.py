"""Drawing from decks of cards that are dealt in order (Bechara et al., 1994)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayescat.errors import InputError, check_whole
from bayescat.tasks.base import Layout, Task, potential_column


@dataclass(frozen=True, eq=False)
class DeckTask(Task):
    """Each action is a deck, which gives its next card and starts again when it runs out.

    The reward is ``gain - abs(loss)``.

    Parameters
    ----------
    gains, losses
        For each deck, the amounts on its cards in order. By default no card has a loss.
    n_trials
        Trials in a session.
    groups, sessions
        As in `Task`.
    """

    gains: Sequence[Sequence[float]]
    losses: Sequence[Sequence[float]] = ()
    n_trials: int = 100

    def __post_init__(self) -> None:
        super().__post_init__()
        check_whole("n_trials", self.n_trials)
        decks = [np.asarray(deck) for deck in (*self.gains, *self.losses)]
        are_numbers = all(x.ndim == 1 and x.size and x.dtype.kind in "iuf" for x in decks)
        if not are_numbers or len(self.gains) < 2 or len(self.losses) not in (0, len(self.gains)):
            raise InputError("gains, and any losses, must list the cards of two or more decks.")

    def layout(self, n_runs: int, rng: np.random.Generator) -> Layout:
        gain, loss = (
            np.array([np.resize(deck, self.n_trials) for deck in decks], float)
            for decks in (self.gains, self.losses if len(self.losses) else [[0]] * len(self.gains))
        )
        columns: dict[str, Any] = {"gain": np.nan, "loss": np.nan}
        for name, decks in ("gain", gain), ("loss", loss):
            for action, deck in enumerate(decks, 1):
                columns[potential_column(name, action)] = np.tile(deck, n_runs)
        net = gain - abs(loss)
        if net.min() == net.max():
            raise InputError("Every card is worth the same, so there is nothing to learn.")
        more = {"rules": {"is_dealt": True}, "reward_range": (float(net.min()), float(net.max()))}
        return Layout(np.full((n_runs, 1), self.n_trials), columns, len(gain), more=more)
