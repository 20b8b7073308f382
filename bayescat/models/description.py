"""A model as plain data, and back."""

from collections.abc import Iterator
from dataclasses import astuple, fields
from hashlib import sha256
from types import CodeType
from typing import Any, NoReturn

from bayescat.errors import InputError
from bayescat.models.base import Model
from bayescat.models.links import Link
from bayescat.models.parameters import Free, Parameter, Setting, Tie
from bayescat.models.priors import Prior


def describe_model(model: Model) -> dict[str, Any]:
    """All that sets a model apart, in JSON's types."""
    if isinstance(model, DescribedModel):
        return model.description | {"code": None}
    methods = [
        _instructions(member.__code__)
        for cls in type(model).__mro__
        for member in vars(cls).values()
        if hasattr(member, "__code__")
    ]
    return {
        "name": model.name,
        "module": type(model).__module__,
        "code": sha256(repr(methods).encode()).hexdigest(),
        "equations": model.equations,
        "correlated": model.correlated,
        "options": {option: getattr(model, option) for option in model.options},
        "parameters": {
            name: {"link": [*astuple(p.link)], "centre": p.centre, "limits": [*p.limits]}
            for name, p in model.parameters.items()
        },
        "settings": {name: _plain(setting) for name, setting in model.settings.items()},
    }


def rebuilt_models(description: dict[str, Any]) -> Iterator[Model]:
    """The description applied to each class of its name that is defined, its own module first."""
    classes = [cls for cls in Model.defined.values() if cls.__name__ == description["name"]]
    is_built_in = description["module"].startswith("bayescat.")
    for cls in sorted(classes, key=lambda cls: cls.__module__ != description["module"]):
        try:
            model = cls(**_arguments(description))
        except TypeError, InputError:
            continue
        is_alike = describe_model(model)["parameters"] == description["parameters"]
        if model.is_built_in == is_built_in and is_alike:
            yield model


class DescribedModel(Model):
    """Stands in for a user's model whose class is missing or has changed. It cannot be run."""

    is_runnable = False

    def __init__(self, description: dict[str, Any], check_value: float) -> None:
        self.description, self.check_value = description, check_value
        vars(self).update(
            equations=description["equations"],
            options={name: (choice,) for name, choice in description["options"].items()},
            parameters={
                name: Parameter(Link(*p["link"]), p["centre"], limits=tuple(p["limits"]))
                for name, p in description["parameters"].items()
            },
        )
        super().__init__(**_arguments(description))

    @property
    def name(self) -> str:
        return self.description["name"]

    def initial_state(self, *_: Any) -> NoReturn:
        raise InputError(
            f"This needs the class {self.name} as it was when the fit was made, and it is not "
            "defined or has changed. Define or import it, then load the fit again."
        )


def _arguments(description: dict[str, Any]) -> dict[str, Any]:
    settings = {name: _setting(plain) for name, plain in description["settings"].items()}
    return {"correlated": description["correlated"], **description["options"], **settings}


def _plain(setting: Setting) -> dict[str, Any]:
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
    if "formula" not in plain:
        return Tie(plain["tie"]) if "tie" in plain else plain["fixed"]
    priors = {name: Prior(**value) for name, value in plain.items() if isinstance(value, dict)}
    given: dict[str, Any] = plain | priors | {"bounds": plain["bounds"] and tuple(plain["bounds"])}
    return Free(**given)


def _instructions(code: CodeType) -> tuple:
    """What a function does, wherever it stands in its file."""
    constants = [
        _instructions(c) if isinstance(c, CodeType) else sorted(c) if type(c) is frozenset else c
        for c in code.co_consts
    ]
    return code.co_code, code.co_names, constants
