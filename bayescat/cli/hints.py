"""The library's messages name Python's options. Here they become the flags to type."""

import ast
import os
import re
import shlex
import subprocess
from typing import Any

_WITH_VALUES = (
    *("actions", "missing", "columns", "only", "features", "gaps", "reward_range", "high_above"),
    *("empty_reward", "practice", "identify_by", "spellings", "reward_rate_below"),
    *("reset", "options", "feedback", "stop"),
    *("draws", "tune", "chains", "seed", "target_accept", "n_subjects", "n_studies", "reward_rule"),
    *("pairs_per_level", "n_trials", "n_examples", "min_separation", "max_other_separation"),
    *("tolerance", "attempts", "n_lists", "keys", "layers", "batch_size", "device"),
)
_VALUE = r"""\[(?:'[^']*'|[^]])*\]|\{[^}]*\}|\([^)]*\)|'[^']*'|-?\d+(?:\.\d+)?|x\b|False"""
_OPTION = re.compile(rf"\b({'|'.join(_WITH_VALUES)})=({_VALUE})")
_PHRASES = {
    " to read_trials": "",
    "fixations=...": "--fixations FILE",
    "pass high_above": "pass --high-above",
    "scale_features=False": "--no-scale-features",
    "overwrite=True (--overwrite)": "--overwrite",
    "pass overwrite=True": "add --overwrite",
    "`only`": "--only",
    "accept_closest=True": "--accept-closest",
    "data.exclude(subjects=[...])": "--exclude-subjects ID ...",
    "as in {'action': 'key'}": "as in action=key",
    "or a Series whose index is named after a column of the trials, such as subject. In a "
    "simulation, groups": "or a Population. Groups",
    "bc.Population(": "Population(",
    "Pass rt= ": "Give --columns rt=NAME with ",
    "Pass by= ": "Give --exclusions-by ",
}


def with_flags(message: str) -> str:
    """Rewrite ``missing=[-1, 'None']`` as ``--missing -1 None``, and the like."""
    message = _OPTION.sub(_as_flag, message)
    for phrase, flag in _PHRASES.items():
        message = message.replace(phrase, flag)
    return message


def typed(word: object) -> str:
    """Quoted as this system's shell needs it."""
    return subprocess.list2cmdline([str(word)]) if os.name == "nt" else shlex.quote(str(word))


def _as_flag(option: re.Match[str]) -> str:
    flag = f"--{option[1].replace('_', '-')}"
    try:
        value = ast.literal_eval(option[2])
    except ValueError, SyntaxError:  # a placeholder, such as (low, high)
        return f"{flag} {option[2].strip('()[]').replace(',', '').upper()}"
    if isinstance(value, dict):
        return " ".join([flag, *(f"{key}={_word(item)}" for key, item in value.items())])
    return " ".join([flag, *map(_word, value if isinstance(value, list | tuple) else [value])])


def _word(value: Any) -> str:
    if isinstance(value, list):
        return ",".join(map(_word, value))
    return "..." if value is ... else "" if value is None else typed(value)
