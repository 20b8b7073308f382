"""A parameter that differs from subject to subject."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from bayescat.data import Trials
from bayescat.errors import InputError
from bayescat.modelling import Link, Model
from bayescat.modelling.values import spread_over_trials


@dataclass(frozen=True, eq=False)
class Population:
    """Subjects' values of one parameter: Normal on its link scale.

    Parameters
    ----------
    median
        The median subject's value, on the natural scale. To vary it by condition, give a dict
        together with `by`, or a Series whose index is named after columns of the trials.
        For ``level_share`` it is a dict by feature level.
    sd
        The spread between subjects, on the link scale. It can vary by condition like `median`.
    by
        The column whose values are the keys of a dict.
    condition_sd
        The spread of each subject's further departure in each of the conditions that they meet.
        By default it is half of `sd` where subjects meet several of the median's conditions, since
        real effects differ between people. At 0 an effect is the same for everyone on the link
        scale, which flatters power.

    Examples
    --------
    >>> learning_rate = Population(0.3, sd=0.7)
    >>> decay = Population({"control": 0.1, "patient": 0.2}, sd=0.7, by="group")
    """

    median: Any
    sd: Any
    by: str | None = None
    condition_sd: float | None = None

    def __post_init__(self) -> None:
        spreads = pd.Series(self.sd).tolist() if np.ndim(self.sd) < 2 else [None]
        for spread in [*(spreads or [None]), self.condition_sd or 0]:
            if not (isinstance(spread, Real) and 0 <= float(spread) < np.inf):
                raise InputError(f"A Population's sd is {spread!r}; it must be 0 or more.")

    def draw(self, model: Model, name: str, design: Trials, rng: np.random.Generator) -> np.ndarray:
        """The parameter's natural value on each trial of the timeline."""
        link, parameter = model.link(name), model.declared(name)
        medians = self._medians(model, name, design)
        median = np.column_stack([spread_over_trials(name, m, design) for m in medians])
        parameter.check(name, median)
        _check_inside(name, median, link)
        sd = spread_over_trials(f"The sd of {name}", self._by_condition(name, self.sd), design)

        subject = design.timeline.subject
        departure = rng.standard_normal((len(design.subjects), len(medians)))[subject] * sd[:, None]
        if self.varies_by_condition(model, name, design):
            cell = _cells(medians, design)
            draws = rng.standard_normal((cell.max() + 1, len(medians)))
            departure += (self.condition_sd or sd[:, None] / 2) * draws[cell]
        values = link.to_natural(link.from_natural(median) + departure)
        return values if parameter.by else values[:, 0]

    def varies_by_condition(self, model: Model, name: str, design: Trials) -> bool:
        """Whether subjects depart further from the median in each condition of this design."""
        medians = self._medians(model, name, design)
        if self.condition_sd is None:
            return len(np.unique(_cells(medians, design))) > len(design.subjects)
        if self.condition_sd and not _columns(medians):
            raise InputError(f"condition_sd needs a median of {name} that varies by condition.")
        return self.condition_sd > 0

    def _medians(self, model: Model, name: str, design: Trials) -> list[Any]:
        """One median, or one for each share: a number, or a Series by condition."""
        if not (parameter := model.declared(name)).by:
            return [self._by_condition(name, self.median)]
        if parameter.is_shares and not isinstance(self.median, Mapping):
            kind = "feature level" if parameter.by == "level" else parameter.by
            raise InputError(f"The median of {name} must be a dict of shares by {kind}.")
        return [self._by_condition(name, x) for x in parameter.in_order(name, self.median, design)]

    def _by_condition(self, name: str, value: Any) -> Any:
        if not isinstance(value, Mapping):
            return value
        if self.by is None:
            raise InputError(
                f"The Population of {name} has a dict by condition. Name its column, as in "
                "by='group'."
            )
        return pd.Series(value).rename_axis(self.by)


def _check_inside(name: str, median: np.ndarray, link: Link) -> None:
    low, high = link.range
    if (is_outside := (median <= low) | (median >= high)).any():
        raise InputError(
            f"The median of {name} is {median[is_outside][0]:g}, but a Population's must lie "
            f"strictly between {low:g} and {high:g}. For one value for everyone, give a number."
        )


def _columns(medians: list[Any]) -> list[str]:
    return [c for m in medians if isinstance(m, pd.Series) for c in m.index.names if c]


def _cells(medians: list[Any], design: Trials) -> np.ndarray:
    """Numbers each subject's conditions, along the timeline."""
    groups = design.frame.groupby([*dict.fromkeys(["subject", *_columns(medians)])], dropna=False)
    return groups.ngroup().to_numpy()[design.timeline.nearest_row]
