"""A model as plain data, and back."""

from collections.abc import Iterator
from dataclasses import astuple, fields
from itertools import product
from typing import Any, NoReturn

import numpy as np

from bayescat.errors import InputError
from bayescat.modelling.formulas import parse, terms_in
from bayescat.modelling.links import Link
from bayescat.modelling.model import Model, known_classes
from bayescat.modelling.parameters import (
    ByLevel,
    EqualShares,
    Free,
    Parameter,
    Setting,
    Tie,
    ZeroPoints,
)
from bayescat.modelling.priors import Prior
from bayescat.registry import built_in_models


def describe_model(model: Model) -> dict[str, Any]:
    """A model's name and settings in JSON's types. What it computes is told by its scores."""
    if isinstance(model, DescribedModel):
        return model.description
    return {
        "name": model.name,
        "module": type(model).__module__,
        "equations": model.equations,
        "correlated": model.correlated,
        "options": {option: getattr(model, option) for option in model.options},
        "parameters": {
            name: {"link": [*astuple(p.link)], "centre": p.centre, "limits": [*p.limits]}
            | ({} if p.by in (None, "level" if p.is_shares else None) else {"by": p.by})
            | ({"among": [*p.among]} if p.among else {})
            for name, p in model.parameters.items()
        },
        "settings": {name: _plain(setting) for name, setting in model.settings.items()},
    } | ({} if model.learner is model else {"learner": describe_model(model.learner)})


def has_same_settings(saved: dict[str, Any], current: dict[str, Any]) -> bool:
    """Whether two descriptions agree, but for options and fixed parameters that were gained."""
    gained = [x for name, x in current["settings"].items() if name not in saved["settings"]]
    return (
        all(saved[key] == current[key] for key in ("name", "correlated"))
        and all(
            saved[k].items() <= current[k].items() for k in ("options", "parameters", "settings")
        )
        and not any("formula" in setting for setting in gained)
    )


def from_format_1(description: dict[str, Any]) -> dict[str, Any]:
    """A description as format 2 has it, which says only what was really fitted.

    Format 1 could hold a formula of which a part was ignored, and a parent class's equations.
    """
    settings = {
        name: plain | {key: _as_fitted(plain[key]) for key in ("formula", "sd") if key in plain}
        for name, plain in description["settings"].items()
    }
    is_inherited = not description["module"].startswith("bayescat.") and any(
        cls.equations == description["equations"] for cls in built_in_models().values()
    )
    kept = {key: value for key, value in description.items() if key != "code"}
    return kept | {"settings": settings} | ({"equations": ""} if is_inherited else {})


def classes_named(description: dict[str, Any]) -> list[type[Model]]:
    """The classes of the described model's name that are defined, that of its own module first."""
    classes = [cls for cls in known_classes() if cls.__name__ == description["name"].split("(")[0]]
    return sorted(classes, key=lambda cls: cls.__module__ != description["module"])


def rebuilt_models(cls: type[Model], description: dict[str, Any]) -> Iterator[Model]:
    """The class with the described settings, links and priors, in each way that may be right.

    A parameter that the class has gained since keeps its default. If that is to be free, it has
    no draws, so it is fixed at 0 and then at 1: the values at which a new term usually vanishes.
    """
    saved = _parameters(description)
    if inner := description.get("learner"):
        inherited = inner["options"] | inner["settings"]
        arguments = {k: x for k, x in _arguments(description).items() if k not in inherited}
        for learner in (x for kind in classes_named(inner) for x in rebuilt_models(kind, inner)):
            model = cls.__new__(cls)
            vars(model)["parameters"] = {k: x for k, x in saved.items() if k not in inherited}
            cls.__init__(model, learner, **arguments)  # type: ignore[arg-type, call-arg]
            yield model
        return
    gained = {
        name: np.clip([0, 1], *parameter.limits).tolist()
        for name, parameter in cls.parameters.items()
        if name not in saved and isinstance(parameter.default, str | Free)
    }
    for values in product(*gained.values()):
        model = cls.__new__(cls)
        vars(model)["parameters"] = saved | cls.parameters | saved  # saved first, and unchanged
        cls.__init__(model, **_arguments(description), **dict(zip(gained, values, strict=True)))
        yield model


class DescribedModel(Model):
    """Stands in for a saved model whose class is missing or has changed. It cannot be run.

    `obstacle` says why not.
    """

    is_runnable = False

    def __init__(self, description: dict[str, Any], obstacle: str, check_value: float) -> None:
        self.description, self.obstacle, self.check_value = description, obstacle, check_value
        vars(self).update(
            equations=description["equations"],
            options={name: (choice,) for name, choice in description["options"].items()},
            parameters=_parameters(description),
        )
        super().__init__(**_arguments(description))

    @property
    def name(self) -> str:
        return self.description["name"]

    def initial_state(self, *_: Any) -> NoReturn:
        raise InputError(self.obstacle)


def _as_fitted(formula: str) -> str:
    try:
        parse(formula)
    except InputError:
        return str(terms_in(formula))
    return formula


def _parameters(description: dict[str, Any]) -> dict[str, Parameter]:
    return {
        name: Parameter(
            Link(*p["link"]),
            p["centre"],
            limits=tuple(p["limits"]),
            by=p.get("by"),
            among=p.get("among", ()),
        )
        for name, p in description["parameters"].items()
    }


def _arguments(description: dict[str, Any]) -> dict[str, Any]:
    settings = {name: _setting(plain) for name, plain in description["settings"].items()}
    return {"correlated": description["correlated"], **description["options"], **settings}


def _plain(setting: Setting) -> dict[str, Any]:
    if isinstance(setting, ByLevel):
        return {"by": setting.column, "levels": {k: _plain(x) for k, x in setting.settings.items()}}
    if isinstance(setting, ZeroPoints):
        return {"zero_points": True}
    if isinstance(setting, EqualShares):
        return {"equal_shares": True}
    if not isinstance(setting, Free):
        return {"tie": setting.target} if isinstance(setting, Tie) else {"fixed": setting}
    given = {field.name: getattr(setting, field.name) for field in fields(setting)}
    priors = {
        name: {"family": prior.family, **dict(prior.arguments)}
        for name, prior in given.items()
        if isinstance(prior, Prior)
    }
    return given | priors | {"bounds": setting.bounds and [*setting.bounds]}


def _setting(plain: dict[str, Any]) -> Setting:
    if "by" in plain:
        return ByLevel(plain["by"], {level: _setting(x) for level, x in plain["levels"].items()})
    if "zero_points" in plain:
        return ZeroPoints()
    if "equal_shares" in plain:
        return EqualShares()
    if "formula" not in plain:
        return Tie(plain["tie"]) if "tie" in plain else plain["fixed"]
    priors = {name: Prior(**value) for name, value in plain.items() if isinstance(value, dict)}
    given: dict[str, Any] = plain | priors | {"bounds": plain["bounds"] and tuple(plain["bounds"])}
    return Free(**given)
