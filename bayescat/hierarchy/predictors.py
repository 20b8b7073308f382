"""The columns that a formula names, as factors and covariates."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.linalg import helmert

from bayescat.data import Trials
from bayescat.data.episodes import block_codes
from bayescat.data.labels import distinct, encode, label_text, listed
from bayescat.errors import InputError, unknown_name

_MOST_CODES = 8  # whole numbers with more distinct values than this are taken for a quantity
MOST_LEVELS = 100


@dataclass(frozen=True)
class Factor:
    name: str
    is_within: bool
    levels: tuple[str, ...]

    def coding(self, *, contrasts: bool) -> tuple[np.ndarray, list[str]]:
        """A row for each level, and the columns' labels.

        The contrasts are orthogonal, and put every pair of levels 1 apart. With the same prior on
        each, no level is special and the order of the levels changes nothing.
        """
        if not contrasts:
            return np.eye(len(self.levels)), [f"{self.name}[{level}]" for level in self.levels]
        labels = [
            f"{self.name}[{level} vs {', '.join(self.levels[:k])}]"
            for k, level in enumerate(self.levels)
        ]
        return -helmert(len(self.levels)).T / np.sqrt(2), labels[1:]

    def knows(self, values: pd.Series) -> pd.Series:
        return label_text(values).isin(self.levels)

    def codes(self, table: pd.DataFrame) -> np.ndarray:
        refuse_gaps(table, self, table[self.name].isna().to_numpy())
        labels = label_text(table[self.name])
        codes = encode(labels, self.levels)
        if (codes < 0).any():
            raise unknown_name(f"{self.name} has no level", labels[codes < 0].iloc[0], self.levels)
        return codes


@dataclass(frozen=True)
class Covariate:
    name: str
    is_within: bool
    centre: float
    scale: float

    def knows(self, values: pd.Series) -> pd.Series:
        return np.isfinite(pd.to_numeric(values, errors="coerce").astype(float))

    def standardized(self, values: pd.Series) -> np.ndarray:
        return (pd.to_numeric(values).to_numpy(float, na_value=np.nan) - self.centre) / self.scale


type Predictor = Factor | Covariate


def predictor_table(data: Trials, columns: list[str]) -> pd.DataFrame:
    """The subject and these columns for each row. A miss's gaps take a neighbour's value."""
    frame = data.frame
    if unknown := [name for name in columns if name not in frame]:
        error = unknown_name(f"{data.source} has no column", unknown[0], frame.columns)
        for name in frame:
            if " " in name and unknown[0].lower() in name.lower().split():
                hint = f"In a formula, write '~ `{name}`', with those single quotes."
                raise InputError(f"{error} {hint}")
        raise error
    table = frame[list(dict.fromkeys(["subject", *columns]))].reset_index(drop=True)
    is_missed = frame["action"].isna().to_numpy()
    if table[is_missed].isna().any(axis=None):
        order = data.timeline.row[data.timeline.row >= 0]
        filled = table.iloc[order]
        for group in (block_codes(frame)[order], table["subject"].to_numpy()[order]):
            filled = filled.groupby(group).ffill().groupby(group).bfill()
        table[is_missed] = filled.sort_index()[is_missed]
    return table


def describe(table: pd.DataFrame, name: str, kind: str | None) -> Predictor:
    """Decide what a column is, and measure it."""
    if name == "subject":
        raise InputError(
            "Subjects have their own effects already. Write (1 | subject), or nothing."
        )
    known = table[["subject", name]].dropna()
    is_within = bool((known.groupby("subject")[name].nunique() > 1).any())
    values = (known if is_within else known.drop_duplicates("subject"))[name]
    if (n_values := values.nunique()) < 2:
        raise InputError(f"The column {name!r} does not vary, so it can have no effect. Remove it.")

    # A column of numbers is text if a subject who was left out had a word in it.
    numbers = pd.to_numeric(values, errors="coerce")
    is_numeric = (
        numbers.notna().all() and values.dtype.name != "category" and values.dtype.kind != "M"
    )
    if kind is None and is_numeric and n_values > 2:
        kind = "covariate"
        if n_values <= min(_MOST_CODES, len(values) - 1) and (numbers % 1 == 0).all():
            raise InputError(
                f"The column {name!r} holds {listed(np.unique(numbers))}, which could be groups or "
                f"amounts. Write C({name}) for a factor, or scale({name}) for a covariate."
            )
    is_stray = numbers.isna() | np.isinf(numbers.astype(float))
    is_mostly_numbers = 0 < is_stray.mean() < 0.5 and numbers.nunique() > 2
    if is_stray.any() and (kind == "covariate" or (kind is None and is_mostly_numbers)):
        raise InputError(
            f"The column {name!r} holds {values[is_stray].iloc[0]!r} for subject "
            f"{known['subject'][values.index[is_stray][0]]!r}, among numbers. Correct it, or write "
            f"C({name}) if the column is a factor."
        )
    if kind == "covariate":
        return Covariate(name, is_within, float(numbers.mean()), float(numbers.std()))
    if n_values > MOST_LEVELS:
        raise InputError(
            f"The factor {name!r} has {n_values:,} levels; the limit is {MOST_LEVELS}."
        )
    if isinstance(values.dtype, pd.CategoricalDtype):
        values = values.cat.remove_unused_categories()
        return Factor(name, is_within, tuple(label_text(values.cat.categories.to_series())))
    if pd.api.types.is_numeric_dtype(values):
        return Factor(name, is_within, tuple(label_text(values.drop_duplicates().sort_values())))
    return Factor(name, is_within, distinct(label_text(values)))


def refuse_gaps(table: pd.DataFrame, predictor: Predictor, is_gap: np.ndarray) -> None:
    if is_gap.any():
        name = predictor.name
        who = (
            f" for subject {listed(table['subject'][is_gap].unique())}"
            if "subject" in table
            else ""
        )
        nested = f" If only one group has it, write '~ group + group:{name}'."
        raise InputError(
            f"The column {name!r} is empty{who}. Fill it in, or leave them out with "
            f"data.exclude(subjects=[...]).{nested if isinstance(predictor, Covariate) else ''}"
        )
