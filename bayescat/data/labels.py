"""Putting users' labels in order, and listing them in messages."""

import re
from collections.abc import Iterable, Sequence
from pathlib import PureWindowsPath
from typing import Any

import numpy as np
import pandas as pd

type By = str | Sequence[str] | None  # the columns to split by


def as_list(by: By) -> list[str]:
    return [] if by is None else [by] if isinstance(by, str) else list(dict.fromkeys(by))


def natural_sort(labels: Iterable[str]) -> tuple[str, ...]:
    """Sort text as people do, with ``s2`` before ``s10``."""

    def key(label: str) -> tuple[list[Any], str]:
        parts = re.split(r"([0-9]{1,100})", label)
        return [int(part) if i % 2 else part for i, part in enumerate(parts)], label

    return tuple(sorted(labels, key=key))


def distinct(column: pd.Series) -> tuple[str, ...]:
    """The labels in a column of text, in natural order."""
    return natural_sort(column.dropna().unique().tolist())


def encode(column: pd.Series, labels: Iterable[Any]) -> np.ndarray:
    """Each cell's position in `labels`, or -1."""
    codes, found = pd.factorize(column)
    position = {label: i for i, label in enumerate(labels)}
    return np.array([*(position.get(label, -1) for label in found.tolist()), -1])[codes]


def label_text(labels: pd.Series) -> pd.Series:
    """Labels as they are matched: by their text, with the number 1.0 written as 1."""
    if pd.api.types.is_float_dtype(labels):
        return labels.map(lambda x: str(int(x)) if x.is_integer() else str(x), na_action="ignore")
    return labels.astype(str)


def listed(labels: Iterable[Any], most: int = 8) -> str:
    """Labels for a message: the first few, and how many more there are."""
    labels = list(labels)
    shown = ", ".join(quoted(label) for label in labels[:most])
    return shown if len(labels) <= most else f"{shown} and {len(labels) - most:,} more"


def quoted(label: Any) -> str:
    """A label as it would be typed in Python, with control characters spelled out."""
    text = repr(label.item() if isinstance(label, np.generic) else label)
    return text if len(text) <= 60 else f"{text[:57]}..."


def without_folder(path: str) -> str:
    """For text that reaches a report, whose readers need not know its author's folders."""
    return PureWindowsPath(path).name  # splits at either kind of slash


def counted(number: int | np.integer, noun: str) -> str:
    """``1 trial``, ``1,200 trials``."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
