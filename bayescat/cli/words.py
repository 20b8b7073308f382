"""From the words typed after a flag to Python's values. None of them is run as code."""

import ast
import re
from argparse import Namespace
from collections.abc import Iterable
from typing import Any

import bayescat as bc
from bayescat.errors import InputError

CALLS = ("free", "tie", "by", "Prior", "Population", "Criterion")


def given(args: Namespace, *names: str) -> dict[str, Any]:
    """The options that were typed, so that the rest keep the library's defaults."""
    return {name: getattr(args, name) for name in names if getattr(args, name) is not None}


def given_lists(args: Namespace, *names: str) -> dict[str, Any]:
    """The same for options that are lists."""
    return {name: items(words) for name, words in given(args, *names).items()}


def items(words: Iterable[str]) -> list[str]:
    """A list typed with spaces or commas. A comma by itself is the comma key."""
    parts = (part for word in words for part in ([word] if word == "," else word.split(",")))
    return [part.strip() for part in parts if part.strip()]


def pairs(words: Iterable[str] | None, flag: str) -> dict[str, str]:
    """``NAME=VALUE`` words. A value may hold commas, so long as no other name follows one."""
    found: dict[str, str] = {}
    for word in words or ():
        for pair in [word] if "(" in word else re.split(r",\s*(?=[\w:.-]+=)", word):
            name, equals, text = (part.strip() for part in pair.partition("="))
            if not (name and equals):
                raise InputError(
                    f"{flag} takes NAME=VALUE, and {pair!r} is not like that. Put quotes around "
                    'one that has spaces, as in "learning_rate=~ group".'
                )
            if name in found:
                raise InputError(f"{flag} gives {name!r} twice. Keep one.")
            found[name] = text
    return found


def value(text: str) -> Any:
    """A formula, a word, a Python literal, or one of `CALLS` on those."""
    if text.startswith("~"):
        return text
    try:
        return _evaluate(ast.parse(text, mode="eval").body)
    except InputError:
        raise
    except (SyntaxError, ValueError, TypeError) as error:
        raise InputError(
            f"{text!r} is not understood. Give a number such as 0.5, a word, a formula such as "
            f"'~ group', or a call of {', '.join(CALLS)} with arguments as in Python."
        ) from error


def _evaluate(node: ast.expr) -> Any:
    match node:
        case ast.Name(id=word):
            return {"true": True, "false": False}.get(word.lower(), word)
        case ast.Tuple(elts=parts) | ast.List(elts=parts):
            return tuple(map(_evaluate, parts))
        case ast.Dict(keys=keys, values=values):
            return {
                key and _evaluate(key): _evaluate(x) for key, x in zip(keys, values, strict=True)
            }
        case ast.Call() if (name := ast.unparse(node.func).removeprefix("bc.")) in CALLS:
            keywords = {str(keyword.arg): _evaluate(keyword.value) for keyword in node.keywords}
            return getattr(bc, name)(*map(_evaluate, node.args), **keywords)
    return ast.literal_eval(node)
