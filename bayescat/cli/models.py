"""From ``--models`` and ``--set`` to models that are known to run on the trials."""

import importlib
import sys
import traceback
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from inspect import getfile
from pathlib import Path
from types import ModuleType
from typing import Any

from bayescat.cli.words import items, pairs, value
from bayescat.data import Trials
from bayescat.data.cells import name_key
from bayescat.errors import InputError, unknown_name
from bayescat.hierarchy import Hierarchy
from bayescat.modelling import Model
from bayescat.modelling.model import unknown_parameter
from bayescat.modelling.scoring import Scorer
from bayescat.modelling.timed import Timed
from bayescat.registry import MODELS, WRAPPERS, built_in_models


def make_models(words: Sequence[str], settings: Sequence[str] | None) -> dict[str, Model]:
    """The models by their names as typed. ``LABEL=MODEL`` lets one appear with several settings."""
    classes: dict[str, type[Model]] = {}
    wrappers: dict[str, type[Timed]] = {}
    for word in items(words):
        label, _, name = word.rpartition("=")
        label = label or name
        if label.casefold() in map(str.casefold, classes):
            raise InputError(f"{label!r} is given twice. Label each, as in a={name},b={name}.")
        wrapper, _, learner = name.partition("+")
        if wrapper.casefold() in WRAPPERS:
            wrappers[label] = built_in_models(WRAPPERS)[wrapper.casefold()]
            if not (name := learner):
                raise InputError(f"{wrapper} needs a learner, as in {wrapper}+q-learning.")
        classes[label] = _model_class(name)
    if not classes:
        raise InputError(f"Name a model: {', '.join(MODELS)}, or FILE.py:Class.")
    settable = {x: [*cls.parameters, *cls.options, "correlated"] for x, cls in classes.items()}
    learners_own = {label: list(names) for label, names in settable.items()}
    for label, timed in wrappers.items():
        settable[label] += [*timed.names_beside(classes[label].parameters).values(), *timed.options]
    chosen = values_by_model(settings, "--set", settable)
    models = {}
    for label, cls in classes.items():
        with _blaming(label, cls):
            if chosen[label].get("correlated", False) not in (True, False):
                raise InputError("correlated must be true or false.")
            outer = {k: x for k, x in chosen[label].items() if k not in learners_own[label]}
            model = cls(**{k: x for k, x in chosen[label].items() if k not in outer})
            models[label] = wrappers[label](model, **outer) if label in wrappers else model
    return models


def values_by_model(
    words: Sequence[str] | None, flag: str, names: Mapping[str, list[str]]
) -> dict[str, dict[str, Any]]:
    """Deal ``[MODEL:]NAME=VALUE`` words to the models that have those `names`."""
    chosen: dict[str, dict[str, Any]] = {label: {} for label in names}
    # A value for one model comes last, so that it wins over one for all.
    for key, text in sorted(pairs(words, flag).items(), key=lambda pair: ":" in pair[0]):
        target, _, name = key.rpartition(":")
        if target and target not in names:
            raise unknown_name(f"{flag} names no model of this run:", target, names)
        labels = [target] if target else list(names)
        if not (takers := [label for label in labels if name in names[label]]):
            known = dict.fromkeys(known for label in labels for known in names[label])
            raise unknown_parameter(f"For {', '.join(labels)}, {flag} does not take", name, known)
        for label in takers:
            chosen[label][name] = value(text)
    return chosen


def try_on(data: Trials, models: dict[str, Model]) -> dict[str, Scorer]:
    """Bind each model to the trials, which finds those that cannot run before any is sampled."""
    scorers = {}
    for label, model in models.items():
        with _blaming(label, type(model.learner)):
            model.check_estimable(data)
            scorers[label] = Scorer(model, data, Hierarchy(model, data).slots)
            _ = scorers[label].program
    return scorers


def import_file(path: Path) -> ModuleType:
    """Import a user's file under its own name, by which workers and saved fits know its models."""
    if path.suffix != ".py" or not path.is_file():
        raise InputError(f"{path} is not a Python file. Give a model as in my_models.py:Sticky.")
    sys.path.append(str(path.resolve().parent))
    spec = None if "." in path.stem else find_spec(path.stem)
    if spec is None or Path(spec.origin or "").resolve() != path.resolve():
        raise InputError(f"Python cannot import {path} as {path.stem!r}. Rename the file.")
    try:
        return importlib.import_module(path.stem)
    except Exception as error:
        raise _fault_in(path, error) from error


def _model_class(name: str) -> type[Model]:
    file, _, class_name = name.rpartition(":")
    if not file:
        for known, cls in built_in_models().items():
            if name_key(name) == name_key(known):
                return cls
        raise unknown_name("There is no model", name, [*MODELS, "FILE.py:Class"])
    defined = vars(import_file(Path(file).expanduser())).items()
    found = {key: x for key, x in defined if isinstance(x, type) and issubclass(x, Model)}
    if class_name not in found:
        raise unknown_name(f"{file} has no subclass of bayescat.Model called", class_name, found)
    return found[class_name]


@contextmanager
def _blaming(label: str, cls: type[Model]) -> Iterator[None]:
    """Say which model a message is about. A slip in a user's own model is bad input too."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{label}: {error}") from error
    except Exception as error:
        if cls.__module__.startswith("bayescat."):
            raise
        raise _fault_in(Path(getfile(cls)), error) from error


def _fault_in(path: Path, error: Exception) -> InputError:
    frames = traceback.extract_tb(error.__traceback__)
    lines = [f", line {f.lineno}" for f in frames if Path(f.filename).resolve() == path.resolve()]
    return InputError(f"{path}{''.join(lines[-1:])}: {type(error).__name__}: {error}")
