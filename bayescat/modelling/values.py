"""Parameter values as users give them, spread over the trials that they apply to."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayescat.data import Trials
from bayescat.data.labels import label_text, listed
from bayescat.errors import InputError, unknown_name
from bayescat.modelling.model import Model, check_pair, fixed_for
from bayescat.modelling.scoring import Scorer
from bayescat.modelling.settings import Slots

type ParameterValues = Mapping[str, Any] | pd.DataFrame

# What `fit_subjects` returns beside the parameters, so that its table can be passed back.
_FIT_COLUMNS = ("log_likelihood", "aic", "bic", "converged", "n_trials")


def log_likelihood(
    model: Model, data: Trials, parameters: ParameterValues, part: str | None = None
) -> pd.Series:
    """Each trial's log-likelihood at given parameter values.

    Parameters
    ----------
    parameters
        On the natural scale: a dict of numbers, or a DataFrame indexed by subject. Its index may
        have more levels, named after columns of the trials, to vary values by condition; so may a
        Series in the dict. It can also set parameters that the model fixes or ties.
    part
        One response's part, such as ``"choice"`` or ``"gaze"``; by default, the sum of all.

    Returns
    -------
    Series
        On the input's index, NaN where a trial is not scored.
    """
    scorer, values = bind(model, data, parameters)
    scores = scorer.log_likelihood(values, scorer.choose_parts(part))
    return scorer.on_input_rows(scores, "log_likelihood")


def latents(model: Model, data: Trials, parameters: ParameterValues) -> pd.DataFrame:
    """Each trial's latent variables at given parameter values, which are as in `log_likelihood`."""
    scorer, values = bind(model, data, parameters)
    return scorer.mean_latents([values])


def bind(model: Model, data: Trials, parameters: ParameterValues) -> tuple[Scorer, np.ndarray]:
    """A scorer that reads these parameters, and their flat vector."""
    check_pair(model, data)
    slots, values = flatten(values_by_trial(fixed_for(model, data), data, parameters))
    scorer = Scorer(model, data, slots)
    scorer.check_policy(values)
    return scorer, values


def flatten(parameters: Mapping[str, np.ndarray]) -> tuple[dict[str, Slots], np.ndarray]:
    """Values along the timeline as one vector of the distinct ones, and the slots into it."""
    slots, values = {}, np.zeros(0)
    for name, by_trial in parameters.items():
        position, distinct = pd.factorize(by_trial.ravel())
        slots[name] = Slots(len(values) + position.reshape(by_trial.shape))
        values = np.append(values, distinct)
    return slots, values


def values_by_trial(
    model: Model,
    data: Trials,
    parameters: ParameterValues,
    ready: Mapping[str, np.ndarray] | None = None,
) -> dict[str, np.ndarray]:
    """The given parameters along the timeline, checked, with any that are `ready` already."""
    values = dict(ready or {})
    given = by_name(model, data, parameters)
    if absent := [name for name in model.free if name not in given | values]:
        raise InputError(f"{model.name} needs a value for {', '.join(absent)}.")
    for name in (name for name in model.parameters | model.free if name in given):
        parameter = model.declared(name)
        if parameter.by:
            elements = parameter.in_order(name, given[name], data)
            values[name] = np.column_stack([spread_over_trials(name, x, data) for x in elements])
        else:
            values[name] = spread_over_trials(name, given[name], data)
        parameter.check(name, values[name])
    return values


def by_name(model: Model, data: Trials, parameters: ParameterValues) -> dict[str, Any]:
    """One entry for each parameter given, with a vector's elements gathered into a dict."""
    if not isinstance(parameters, Mapping | pd.DataFrame | pd.Series):
        raise InputError("parameters must be a dict of numbers, or a DataFrame indexed by subject.")
    if isinstance(parameters, pd.DataFrame):
        parameters = parameters.set_index("subject") if "subject" in parameters else parameters
        parameters = parameters.drop(columns=list(_FIT_COLUMNS), errors="ignore")
    given = dict(parameters.items())
    known = dict.fromkeys([*model.parameters, *model.free])
    for name in (name for name in known if model.declared(name).by):
        parameter = model.declared(name)
        columns = dict(zip(parameter.labels(data), parameter.components(name, data), strict=True))
        if any(column in given for column in columns.values()):
            given[name] = {k: given.pop(column) for k, column in columns.items() if column in given}
        elif isinstance(given.get(name), pd.Series) and given[name].dtype == object:
            given[name] = dict(given[name].apply(pd.Series).items())
        if parameter.is_shares and not isinstance(given.get(name, {}), Mapping):
            kind = "feature level" if parameter.by == "level" else parameter.by
            raise InputError(f"{name} must be a dict by {kind}: {list(columns)}.")
    for name in given.keys() - known:
        raise unknown_name(f"{model.name} has no parameter", name, known)
    # One value for a parameter that is free in several levels stands for each of them.
    for name in model.free.keys() - given.keys():
        if (parameter_name := name.partition("[")[0]) in given:
            given[name] = given[parameter_name]
    return given


def spread_over_trials(name: str, value: Any, data: Trials) -> np.ndarray:
    """A number, or a Series by subject or condition, on each trial of the timeline."""
    if not isinstance(value, pd.Series):
        if not isinstance(value, int | float | np.number):
            raise InputError(
                f"{name}={value!r} must be a number, or a Series whose index is named after a "
                "column of the trials, such as subject. In a simulation, groups can be given as "
                "bc.Population({'control': 0.4, 'patient': 0.2}, sd=0.7, by='group')."
            )
        return np.full(len(data.timeline), float(value))
    columns = [column or "subject" for column in value.index.names]
    for column in set(columns) - set(data.frame):
        raise unknown_name(f"{name} is indexed by, but the trials lack,", column, data.frame)
    keys = pd.MultiIndex.from_frame(value.index.to_frame(index=False).apply(label_text))
    if keys.has_duplicates:
        raise InputError(f"{name} is given twice for {_named(columns, keys[keys.duplicated()])}.")
    cell = data.frame.groupby(columns, sort=False, dropna=False).ngroup().to_numpy()
    cells = data.frame[columns].iloc[np.unique(cell, return_index=True)[1]]
    wanted = pd.MultiIndex.from_frame(cells.apply(label_text))
    found = value.set_axis(keys).reindex(wanted).to_numpy(float)
    if np.isnan(found).any():
        raise InputError(f"{name} has no value for {_named(columns, wanted[np.isnan(found)])}.")
    return found[cell[data.timeline.nearest_row]]


def _named(columns: list, keys: pd.Index) -> str:
    return f"{'/'.join(columns)} {listed(['/'.join(map(str, key)) for key in keys])}"
