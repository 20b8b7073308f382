"""Reads a formula. It is only parsed: nothing in it is ever run as Python."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import formulae
from formulae.expr import Binary, Call, QuotedName
from formulae.expr import Variable as Name
from formulae.parser import Parser
from formulae.scanner import Scanner
from formulae.terms import Intercept, Term, Variable
from formulae.terms.call_resolver import LazyVariable

from bayescat.errors import InputError

type Columns = tuple[str, ...]  # an interaction of columns; none is the intercept

_MARKERS = {"C": "factor", "scale": "covariate"}
_HOW = (
    "Write it like '~ group * session + age + (1 | subject)', with `backticks` around a name that "
    "has spaces."
)


@dataclass
class Formula:
    terms: list[Columns] = field(default_factory=list)
    subject_terms: list[Columns] = field(default_factory=list)
    kinds: dict[str, str | None] = field(default_factory=dict)  # by column, where stated

    def __str__(self) -> str:
        markers = {kind: marker for marker, kind in _MARKERS.items()}

        def spelled(term: Columns) -> str:
            names = {x if x.isidentifier() else f"`{x}`": self.kinds[x] for x in term}
            return ":".join(f"{markers[kind]}({x})" if kind else x for x, kind in names.items())

        common = [spelled(term) or "1" for term in self.terms]
        own = [
            f"(0 + {spelled(t)} | subject)" if t else "(1 | subject)" for t in self.subject_terms
        ]
        return f"~ {' + '.join(common + own)}"


def parse(text: str) -> Formula:
    """A formula's terms. Anything in the text that they would leave out is an error."""
    with _reading(text):
        parser = Parser(Scanner(f"y {text}").scan())
        tree = parser.parse()
    if not parser.at_end():
        raise InputError(
            f"The formula {text!r} cannot be read from {parser.peek().lexeme!r} on. {_HOW}"
        )
    named = _named(tree.right, text)
    formula = terms_in(text)
    if dropped := sorted(named - {"subject", *formula.kinds}):
        raise InputError(
            f"The formula {text!r} names {dropped[0]}, but gives it no effect. Add it with +, or "
            "take it out. A difference between columns must be a column of its own."
        )
    return formula


def terms_in(text: str) -> Formula:
    """The terms that the library finds, which passes over any text that it cannot use."""
    with _reading(text):
        description = formulae.model_description(f"y {text}")
        common, by_subject = description.common_terms, description.group_terms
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


@contextmanager
def _reading(text: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the parser has no common base for its errors
        raise InputError(f"The formula {text!r} cannot be read. {_HOW}") from error


def _named(node: Any, text: str) -> set[str]:
    """The columns under a node of the syntax tree, of which none may be multiplied by itself."""
    match node:
        case Name():
            return {node.name.lexeme}
        case QuotedName():
            return {node.expression.lexeme.strip("`")}
        case Call():
            return set().union(*(_named(argument, text) for argument in node.args))
        case Binary():
            left, right = _named(node.left, text), _named(node.right, text)
            operator = node.operator.lexeme
            is_power = operator == "**" and len(left) == 1
            is_square = operator in ("*", ":") and len(right) == 1 and right <= left
            if is_power or (is_square and (operator == ":" or left == right)):
                raise InputError(
                    f"In {text!r}, {min(right & left or left)} is multiplied by itself, which a "
                    "formula cannot do. Add its power to your table as a column, and name that."
                )
            return left | right
    inner = getattr(node, "expression", None) or getattr(node, "right", None)
    return _named(inner, text) if inner else set()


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
