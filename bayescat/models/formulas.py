"""Reads a formula. It is only parsed: nothing in it is ever run as Python."""

from dataclasses import dataclass, field
from typing import Any

import formulae
from formulae.terms import Intercept, Term, Variable
from formulae.terms.call_resolver import LazyVariable

from bayescat.errors import InputError

type Columns = tuple[str, ...]  # an interaction of columns; none is the intercept

_MARKERS = {"C": "factor", "scale": "covariate"}


@dataclass
class Formula:
    terms: list[Columns] = field(default_factory=list)
    subject_terms: list[Columns] = field(default_factory=list)
    kinds: dict[str, str | None] = field(default_factory=dict)  # by column, where stated


def parse(text: str) -> Formula:
    try:
        description = formulae.model_description(f"y {text}")
        common, by_subject = description.common_terms, description.group_terms
    except Exception as error:  # the parser has no common base for its errors
        raise InputError(
            f"The formula {text!r} cannot be read. Write it like '~ group * session + age', "
            "with `backticks` around a name that has spaces."
        ) from error
    formula = Formula()

    def columns(term: Any) -> Columns:
        if isinstance(term, Intercept):
            return ()
        if not isinstance(term, Term):
            raise InputError(f"The formula {text!r} must keep its intercept: remove the 0 or -1.")
        return tuple(dict.fromkeys(_column(part, formula, text) for part in term.components))

    formula.terms = _distinct([columns(term) for term in common])
    if () not in formula.terms:
        raise InputError(f"The formula {text!r} must keep its intercept: remove the 0 or -1.")
    for term in by_subject:
        if term.factor.name != "subject":
            raise InputError(
                f"In {text!r}, only `subject` may follow the bar, as in (1 | subject)."
            )
    formula.subject_terms = _distinct([columns(term.expr) for term in by_subject])
    return formula


def _column(part: Any, formula: Formula, text: str) -> str:
    if isinstance(part, Variable) and part.reference is None:
        name, kind = str(part.name), None
    else:
        call = getattr(part, "call", None)
        is_marker = call and call.callee in _MARKERS and not call.kwargs and len(call.args) == 1
        if not (call and is_marker and isinstance(call.args[0], LazyVariable)):
            raise InputError(
                f"In {text!r}, {part.name} is not allowed: a formula holds columns, C(column) for "
                "a factor and scale(column) for a covariate. Compute anything else as a column."
            )
        name, kind = call.args[0].name, _MARKERS[call.callee]
    if kind and formula.kinds.get(name) not in (None, kind):
        raise InputError(f"In {text!r}, {name} is both a factor and a covariate. Choose one.")
    formula.kinds[name] = kind or formula.kinds.get(name)
    return name


def _distinct(terms: list[Columns]) -> list[Columns]:
    return sorted({frozenset(term): term for term in terms}.values(), key=len)
