"""Category structures: tables with a row for each stimulus, its features and its ``category``."""

from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd

from bayescat.data import Trials, read_trials
from bayescat.data.describe import TRIAL_COLUMNS
from bayescat.data.labels import listed
from bayescat.errors import InputError

# The categories of the stimuli 000, 001, ..., 111 (Shepard, Hovland & Jenkins, 1961).
SHEPARD = {
    "I": "AAAABBBB",
    "II": "AABBBBAA",
    "III": "AAABBABB",
    "IV": "AAABABBB",
    "V": "AAABBBBA",
    "VI": "ABBABAAB",
}
_FIVE_FOUR = {
    "A": "1110 1010 1011 1101 0111",
    "B": "1100 0110 0001 0000",
    None: "1001 1000 1111 0010 0101 0011 0100",
}
_DISTORTIONS = {"old": 3.0, "prototype": 0.0, "low": 1.0, "medium": 2.0, "high": 3.0}
_N_PATTERNS = {"old": 5, "prototype": 1, "low": 3, "medium": 3, "high": 3}  # in each category
_GRID, _CLOUD_SIZE, _CLOUD_SEPARATION, _CLOUD_LENGTH = 30, 50, 4.0, 4.0


def binary(categories: str) -> pd.DataFrame:
    """Three binary features, with these categories for the stimuli from 000 to 111."""
    table = pd.DataFrame(product((0, 1), repeat=3), columns=["f1", "f2", "f3"])
    return table.assign(category=list(categories))


def five_four() -> pd.DataFrame:
    """The nine training stimuli of Medin & Schaffer (1978), and seven with no category."""
    rows = [(*map(int, x), name) for name, some in _FIVE_FOUR.items() for x in some.split()]
    return pd.DataFrame(rows, columns=["f1", "f2", "f3", "f4", "category"])


def dots(rng: np.random.Generator) -> pd.DataFrame:
    """Distortions of three prototypes of nine dots. Those whose ``pattern`` is old are trained."""
    pattern = np.tile(np.repeat(list(_N_PATTERNS), list(_N_PATTERNS.values())), 3)
    category = np.arange(3).repeat(len(pattern) // 3)
    names = [f"{axis}{dot}" for dot in range(1, 10) for axis in "xy"]
    prototypes = rng.uniform(0, _GRID, (3, len(names)))
    places = rng.normal(prototypes[category], [[_DISTORTIONS[name]] for name in pattern])
    return pd.DataFrame(places, columns=names).assign(category=category, pattern=pattern)


def clouds(angle: float, rng: np.random.Generator) -> pd.DataFrame:
    """Two long Normal clouds side by side, whose means differ in this direction from the x axis."""
    category = np.arange(2).repeat(_CLOUD_SIZE)
    across = rng.normal(_CLOUD_SEPARATION * (category - 0.5))
    points = (across + 1j * rng.normal(0, _CLOUD_LENGTH, len(across))) * np.exp(1j * angle)
    return pd.DataFrame({"x": points.real, "y": points.imag, "category": category})


def as_stimuli(table: pd.DataFrame, described_by: tuple[str, ...] = ()) -> Trials:
    """Each row of a structure as a trial, so that its features are read like anyone's.

    The actions 1, 2, ... are the categories in sorted order. `described_by` are not features.
    """
    names = [name for name in table if name not in ("category", *described_by)]
    if "category" not in table or not names or table["category"].nunique() < 2:
        raise InputError(
            "structure needs a column for each feature, and a column `category` with two or "
            f"more categories. It has {listed(table)}."
        )
    if table[names].isna().any(axis=None):
        raise InputError("structure has an empty cell. Give every feature and category.")
    if taken := [name for name in names if name in (*TRIAL_COLUMNS, "group", *described_by)]:
        raise InputError(f"A feature cannot be called {listed(taken)}. Rename or drop it.")
    key = pd.factorize(table["category"], sort=True)[0] + 1
    trials = table[names].assign(subject="structure", action=np.maximum(key, 1), reward=1)
    stimuli = read_trials(trials, features=names, actions=sorted({*key} - {0}))
    correct = key if key.all() else np.where(key, key, np.nan)
    others = {name: table[name] for name in table if name not in names}
    return replace(stimuli, frame=stimuli.frame.assign(correct_action=correct, **others))
