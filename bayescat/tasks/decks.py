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


def _forty_cards(losses: dict[int, tuple[int, ...]]) -> tuple[int, ...]:
    """A deck's losses in order, from the positions of the cards that carry each amount."""
    amounts = {card: amount for amount, cards in losses.items() for card in cards}
    return tuple(amounts.get(card, 0) for card in range(1, 41))


_IOWA_LOSSES: list[dict[int, tuple[int, ...]]] = [
    {
        150: (3, 18, 28, 37),
        200: (7, 15, 26, 32),
        250: (9, 14, 27, 33),
        300: (5, 17, 22, 38),
        350: (10, 12, 24, 31),
    },
    {1250: (9, 14, 21, 32)},
    {25: (12, 17, 25, 34, 35), 50: (3, 5, 7, 9, 10, 20, 24, 26, 30, 39), 75: (13, 18, 29, 37, 40)},
    {250: (10, 20, 29, 35)},
]


@dataclass(frozen=True, eq=False)
class IowaTask(DeckTask):
    """The Iowa gambling task. In every ten cards, decks 1 and 2 lose 250, and 3 and 4 gain 250.

    Decks 1 and 3 lose often and little, and decks 2 and 4 seldom and much.

    Parameters
    ----------
    gains, losses, n_trials, groups, sessions
        As in `DeckTask`.
    """

    gains: Sequence[Sequence[float]] = ((100,), (100,), (50,), (50,))
    losses: Sequence[Sequence[float]] = tuple(map(_forty_cards, _IOWA_LOSSES))
