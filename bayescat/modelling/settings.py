"""From a model's settings, and the values given for the free ones, to `p` on each step."""

from collections.abc import Mapping
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pytensor.tensor as pt

from bayescat.data import Trials
from bayescat.data.labels import encode, label_text, listed
from bayescat.engine import Tensor
from bayescat.errors import InputError, unknown_name
from bayescat.modelling.formulas import parse
from bayescat.modelling.links import Link
from bayescat.modelling.model import Model, Values
from bayescat.modelling.observation import Observation
from bayescat.modelling.parameters import ByLevel, Setting, Tie, ZeroPoints


@dataclass(frozen=True)
class Slots:
    """Where a parameter's value on each trial stands in a flat vector of values.

    With a `link`, the vector holds link-scale values.
    """

    by_trial: np.ndarray  # (trial,), or (trial, element)
    link: Link | None = None

    def natural(self, values: np.ndarray) -> np.ndarray:
        """The parameter's natural value on each trial."""
        return self.link.to_natural(values[self.by_trial]) if self.link else values[self.by_trial]


def complete(model: Model, trial: Observation, given: Mapping[str, Tensor]) -> Values:
    """All of a model's parameters: those given, and those that are fixed or tied."""
    data = trial.data

    def value(name: str) -> Tensor:
        setting = model.settings[name]
        if not isinstance(setting, ByLevel) or (name in given and not setting.names(name)):
            return given[name] if name in given else assumed(name, setting)
        names = setting.names(name)
        result, *others = (
            given[names[level]] if level in names else assumed(name, each)
            for level, each in setting.settings.items()
        )
        level = trial.of_trial(level_codes(name, setting, data)[data.timeline.nearest_row])
        for position, other in enumerate(others, 1):
            result = pt.switch(pt.eq(level, position), other, result)
        return result

    def assumed(name: str, setting: Setting) -> Tensor:
        if isinstance(setting, Tie):
            return value(setting.target)
        fixed = data.zero_points if isinstance(setting, ZeroPoints) else setting
        parameter = model.parameters[name]
        return pt.constant(
            parameter.in_order(name, fixed, data) if parameter.by else fixed, dtype="float64"
        )

    return SimpleNamespace(**{name: value(name) for name in model.parameters})


def level_codes(name: str, setting: ByLevel, data: Trials) -> np.ndarray:
    """For each row of the trials, its level's position among those of a `by` setting."""
    frame, column = data.frame, setting.column
    if column not in frame:
        raise unknown_name(f"{data.source} has no column", column, frame.columns)
    levels = label_text(frame[column])
    codes = encode(levels, list(setting.settings))
    if (is_unset := (codes < 0) & (levels.notna() | frame["action"].notna()).to_numpy()).any():
        raise InputError(
            f"{name} is set for {column} {listed(setting.settings)}, but the trials also have "
            f"{listed(levels[is_unset].fillna('an empty cell').unique())}. Give each a setting."
        )
    return codes


def rows_where_free(model: Model, name: str, data: Trials) -> np.ndarray:
    """For each row of the trials, whether this one of `Model.free` applies to it."""
    parameter = name.partition("[")[0]
    if not isinstance(setting := model.settings[parameter], ByLevel):
        return np.ones(len(data), bool)
    (level,) = (level for level, own in setting.names(parameter).items() if own == name)
    return level_codes(parameter, setting, data) == list(setting.settings).index(level)


def columns_in_settings(model: Model) -> list[str]:
    """The columns of the trials on which the model's parameters depend."""
    texts = [text for setting in model.free.values() for text in (setting.formula, setting.sd)]
    columns = [column for text in texts for column in parse(text).kinds]
    return columns + [x.column for x in model.settings.values() if isinstance(x, ByLevel)]
