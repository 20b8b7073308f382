"""The order of a subject's trials, and the episodes over which their learning carries on."""

import numpy as np
import pandas as pd

from bayescat.data.labels import distinct, encode

type Reset = tuple[str, ...] | None  # the columns whose change ends an episode


def block_columns(frame: pd.DataFrame) -> list[str]:
    """The columns that together name a block."""
    return [name for name in ("subject", "session", "block") if name in frame]


def reset_columns(frame: pd.DataFrame, reset: Reset) -> list[str]:
    """The subject, and the columns that end an episode: by default, the session and the block."""
    return block_columns(frame) if reset is None else list(dict.fromkeys(["subject", *reset]))


def follows_the_file(frame: pd.DataFrame, name: str, reset: Reset) -> bool:
    """Whether learning carries across labels such as train and test, which tell no order."""
    if name in reset_columns(frame, reset):
        return False
    return pd.Series(frame[name].unique()).str.replace("[0-9]+", "0", regex=True).nunique() > 1


def block_codes(frame: pd.DataFrame, reset: Reset = None) -> np.ndarray:
    """Each row's block, numbered from 0 in time order."""
    codes = np.zeros(len(frame), np.int64)
    for name in block_columns(frame):
        rank = encode(frame[name], distinct(frame[name]))
        if follows_the_file(frame, name, reset):
            rank = pd.factorize(codes * len(frame) + rank)[0]
        codes = pd.factorize(codes * len(frame) + rank, sort=True)[0]
    return codes


def episode_codes(frame: pd.DataFrame, reset: Reset) -> np.ndarray:
    """Each row's episode, numbered from 0 in time order."""
    block = block_codes(frame, reset)
    if reset is None:
        return block
    order = np.lexsort((frame["trial"].to_numpy(), block))
    kind = frame.groupby(reset_columns(frame, reset), dropna=False).ngroup().to_numpy()
    codes = np.empty(len(frame), np.int64)
    codes[order] = np.cumsum(np.diff(kind[order], prepend=-1) != 0) - 1
    return codes
