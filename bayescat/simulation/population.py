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
from bayescat.modelling.scoring import shares_by_level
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
        At 0, conditions differ by the same amount on the link scale for everyone.

    Examples
    --------
    >>> learning_rate = Population(0.3, sd=0.7)
    >>> decay = Population({"control": 0.1, "patient": 0.2}, sd=0.7, by="group")
    """

    median: Any
    sd: Any
    by: str | None = None
    condition_sd: float = 0.0

    def __post_init__(self) -> None:
        spreads = pd.Series(self.sd).tolist() if np.ndim(self.sd) < 2 else [None]
        for spread in [*(spreads or [None]), self.condition_sd]:
            if not (isinstance(spread, Real) and 0 <= float(spread) < np.inf):
                raise InputError(f"A Population's sd is {spread!r}; it must be 0 or more.")

    def draw(self, model: Model, name: str, design: Trials, rng: np.random.Generator) -> np.ndarray:
        """The parameter's natural value on each trial of the timeline."""
        link, parameter = model.link(name), model.parameters[name]
        if parameter.is_by_level and not isinstance(self.median, Mapping):
            raise InputError(f"The median of {name} must be a dict of shares by feature level.")
        medians = (
            shares_by_level(name, self.median, design) if parameter.is_by_level else [self.median]
        )
        medians = [self._by_condition(name, median) for median in medians]
        median = np.column_stack([spread_over_trials(name, m, design) for m in medians])
        parameter.check(name, median)
        _check_inside(name, median, link)
        sd = spread_over_trials(f"The sd of {name}", self._by_condition(name, self.sd), design)

        subject = design.timeline.subject
        departure = rng.standard_normal((len(design.subjects), len(medians)))[subject] * sd[:, None]
        if self.condition_sd:
            cell = _cells(name, medians, design)
            draws = rng.standard_normal((cell.max() + 1, len(medians)))
            departure += self.condition_sd * draws[cell]
        values = link.to_natural(link.from_natural(median) + departure)
        return values if parameter.is_by_level else values[:, 0]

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


def _cells(name: str, medians: list[Any], design: Trials) -> np.ndarray:
    """Numbers each subject's conditions, along the timeline."""
    columns = [c for m in medians if isinstance(m, pd.Series) for c in m.index.names if c]
    if not columns:
        raise InputError(f"condition_sd needs a median of {name} that varies by condition.")
    groups = design.frame.groupby(list(dict.fromkeys(["subject", *columns])), dropna=False)
    return groups.ngroup().to_numpy()[design.timeline.nearest_row]
