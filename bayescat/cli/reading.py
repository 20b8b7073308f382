"""The flags that say how to read the trials, and ``bayescat check``."""

from argparse import Namespace
from os.path import isfile
from pathlib import Path
from typing import Any

from bayescat.cli.hints import with_flags
from bayescat.cli.words import given, given_lists, items, pairs
from bayescat.data import Trials, read_trials
from bayescat.errors import InputError

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".xlsm", ".parquet", ".pq")


def check(args: Namespace) -> None:
    print(with_flags(read(args).describe()))


def read(args: Namespace) -> Trials:
    """The trials that the flags name, less any exclusions."""
    trials = read_trials(
        args.trials,
        columns={ours: _names(text) for ours, text in pairs(args.columns, "--columns").items()},
        features=args.features and feature_sources(args.features),
        scale_features=args.scale_features,
        only={name: items([text]) for name, text in pairs(args.only, "--only").items()},
        spellings=pairs(args.spellings, "--spellings"),
        **given_lists(
            args, "actions", "missing", "reward_range", "identify_by", "reset", "options"
        ),
        **given(args, "fixations", "subjects", "gaps", "high_above", "empty_reward", "practice"),
        **given(args, "option_features", "feedback"),
    )
    limits = given(
        args, "rt_below", "rt_above", "accuracy_below", "reward_rate_below", "misses_above"
    )
    if args.exclude_subjects:
        limits["subjects"] = items(args.exclude_subjects)
    if limits:
        return trials.exclude(**limits, by=args.exclusions_by)
    return trials


def _names(text: str) -> Any:
    """A column's name, which may hold a comma; or its names in several tables."""
    return [text, *items([text])] if "," in text else text or None


def feature_sources(words: list[str]) -> Any:
    """Column names, a file, or either for each level. Several files are named by their stems."""
    levels: dict[str, list[str]] = {}
    level = ""
    for word in words:
        names_a_file = isfile(word) or isfile(word.partition("=")[2])
        for item in [word] if names_a_file else items([word]):
            if "=" in item and not isfile(item):
                level, _, item = item.partition("=")
                if level in levels:
                    raise InputError(f"--features gives the level {level!r} twice. Keep one.")
            levels.setdefault(level, []).append(item)
    if "" not in levels:
        return {level: _source(names) for level, names in levels.items()}
    if len(levels) > 1:
        raise InputError("--features names some levels. Name all: low=low.csv high=high.csv.")
    if len(names := levels[""]) > 1 and all(map(_is_table, names)):
        return feature_sources([f"{Path(name).stem}={name}" for name in names])
    return _source(names)


def _source(names: list[str]) -> str | list[str]:
    if not any(map(_is_table, names)):
        return names
    if len(names) > 1:
        raise InputError(
            f"--features has {' '.join(names)} in one level. Give each level one file, or else "
            "columns of the trials: low=low.csv high=f1,f2."
        )
    return names[0]


def _is_table(name: str) -> bool:
    return Path(name).suffix.lower() in TABLE_SUFFIXES
