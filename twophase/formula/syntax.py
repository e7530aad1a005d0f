"""Parse a formula with patsy, refusing spellings that would silently mean another model."""

import re
from collections.abc import Collection
from functools import lru_cache
from typing import Any, NamedTuple

import patsy
from patsy.parse_formula import parse_formula

from twophase.data.frames import no_such_column

_QUOTED = re.compile(r"\"[^\"]*\"|'[^']*'")
_R_HABITS = (
    (r"\^", "Write ** for ^: (a + b)**2 for all two-way interactions, and I(x**2) for a square."),
    (r"`", 'Write Q("my column") for `my column`.'),
    (r"%in%", "Write a/b for b nested in a, and I(x.isin([1, 2])) for membership."),
    (r"\bas\.factor\(", "Write C(x) for as.factor(x)."),
    (r"\bas\.(numeric|integer)\(", "Convert the column in pandas, or write I(1.0 * x)."),
    (r"\(\s*[01]\s*(\+[^()|]*)?\|", "Random effects are not supported."),
)


class Syntax(NamedTuple):
    outcome: str | None
    terms: tuple[tuple[str, ...], ...]  # each term's factors; the intercept has none


def parse(text: Any, columns: Collection[str]) -> Syntax:
    if not isinstance(text, str):
        raise TypeError(f'A formula is text, such as "y ~ x", not {type(text).__name__}.')
    unquoted = _QUOTED.sub('""', text)
    for pattern, remedy in _R_HABITS:
        if re.search(pattern, unquoted):
            raise ValueError(f"The formula {text!r} has R's spelling. {remedy}")
    if re.search(r"[~+(]\s*\.\s*($|[-+*:)])", unquoted):
        left = text.split("~")[0].strip()
        names = [c if c.isidentifier() else f"Q({c!r})" for c in columns if c != left]
        raise ValueError(
            "A dot does not stand for the other columns, as these often include ids and sampling "
            f"flags. Name the predictors: {left} ~ {' + '.join(names[:30])}"
        )
    try:
        return _parse(text)
    except patsy.PatsyError as error:
        odd = [c for c in columns if c in text and not c.isidentifier()]
        hint = f"\nWrite the column {odd[0]!r} as Q({odd[0]!r})." if odd else ""
        if len(columns) == 1:
            hint += f"\n{no_such_column(text, columns)}"
        raise ValueError(f"The formula could not be read. {error}{hint}") from None


@lru_cache(maxsize=256)
def _parse(text: str) -> Syntax:
    tree = parse_formula(text)
    tree.args[-1] = _balanced(tree.args[-1])
    _refuse_idle_powers(tree)
    description = patsy.ModelDesc.from_formula(tree)
    outcomes = [factor.code for term in description.lhs_termlist for factor in term.factors]
    if len(outcomes) > 1:
        raise ValueError(f"The formula {text!r} has several outcomes. Fit one at a time.")
    terms = tuple(tuple(f.code for f in term.factors) for term in description.rhs_termlist)
    return Syntax(outcomes[0] if outcomes else None, terms)


def _balanced(node: Any) -> Any:
    """A long sum as a shallow tree, as patsy recurses once for each + and fails near 300."""
    terms = []
    while (
        node.type == "+" and len(node.args) == 2 and node.args[1].type in ("PYTHON_EXPR", ":", "*")
    ):
        plus, node = node, node.args[0]
        terms.append(plus.args[1])
    if not terms:
        if node.type in ("+", "-") and len(node.args) == 2:
            node.args[0] = _balanced(node.args[0])
        return node

    def joined(parts: list[Any]) -> Any:
        if len(parts) == 1:
            return parts[0]
        halves = [joined(parts[: len(parts) // 2]), joined(parts[len(parts) // 2 :])]
        return type(plus)("+", plus.token, halves, plus.origin)

    return type(plus)("+", plus.token, [_balanced(node), joined(terms[::-1])], plus.origin)


def _refuse_idle_powers(node: Any) -> None:
    if node.type == "**" and node.args[0].type == "PYTHON_EXPR":
        base, power = (argument.origin.relevant_code() for argument in node.args)
        raise ValueError(
            f"In a formula, {base}**{power} is {base} crossed with itself, which is just {base}. "
            f"Write I({base}**{power}) for the power."
        )
    for argument in node.args:
        _refuse_idle_powers(argument)
