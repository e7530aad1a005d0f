"""Parse a formula with patsy, refusing spellings that would silently mean another model."""

import re
from collections.abc import Collection
from functools import lru_cache
from typing import Any, NamedTuple

import patsy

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
_POWER_OF_ONE_FACTOR = re.compile(r"(?<![\w.])([\w.]+|\(\s*[\w.]+\s*\))\s*\*\*\s*([\w.]+)")
# A term that starts with a name, as brackets would change the meaning of a 0 or 1.
_TERM = r"\s*[^\W\d][^-+~()]*"
_FIFTY_TERMS = re.compile(rf"[\w)]\s*\+((?:{_TERM}\+){{49}}{_TERM})(?=[-+)]|$)")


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
    outline = _outline(text)
    if match := _POWER_OF_ONE_FACTOR.search(outline):
        base, power = text[match.start(1) : match.end(1)], match[2]
        raise ValueError(
            f"In a formula, {base}**{power} is {base} crossed with itself, which is just {base}. "
            f"Write I({base}**{power}) for the power."
        )
    # patsy recurses once for each + and fails near 300, so long sums are bracketed in parts.
    for match in reversed(list(_FIFTY_TERMS.finditer(outline))):
        start, end = match.span(1)
        text = f"{text[:start]}({text[start:end]}){text[end:]}"
    description = patsy.ModelDesc.from_formula(text)
    outcomes = [factor.name() for term in description.lhs_termlist for factor in term.factors]
    if len(outcomes) > 1:
        raise ValueError(f"The formula {text!r} has several outcomes. Fit one at a time.")
    terms = tuple(tuple(f.name() for f in term.factors) for term in description.rhs_termlist)
    return Syntax(outcomes[0] if outcomes else None, terms)


def _outline(text: str) -> str:
    """The formula with underscores over its Python code: "log(a + b):c" is "log_______:c"."""
    outline, depth = "", 0
    for character in _QUOTED.sub(lambda quoted: "_" * len(quoted[0]), text):
        is_call = character == "(" and (depth > 0 or re.match(r"\w", outline.rstrip()[-1:]))
        if is_call or character in "[{":
            depth += 1
        outline += "_" if depth else character
        if depth and character in ")]}":
            depth -= 1
    return outline
