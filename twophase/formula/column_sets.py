"""columns("gene_*") in a formula, which stands for many columns at once."""

import ast
import fnmatch
import itertools
import re
from collections.abc import Collection
from typing import Any

from twophase.data.frames import no_such_column
from twophase.formula.syntax import Syntax

_USAGE = 'Write columns("gene_*"), or columns(names) for a list; exclude= takes the same.'


def _matching(node: ast.expr, available: Collection[str], scope: dict[str, Any]) -> list[str]:
    """The columns that a pattern or a list gives. * stands for any text, and ? for a character."""
    try:
        given = scope[node.id] if isinstance(node, ast.Name) else ast.literal_eval(node)
        patterns = [given] if isinstance(given, str) else [str(each) for each in given]
    except (KeyError, ValueError, TypeError):
        raise ValueError(f"{ast.unparse(node)} is neither a pattern nor a list. {_USAGE}") from None
    names = []
    for pattern in patterns:
        found = (
            [pattern]
            if pattern in available
            else [c for c in available if fnmatch.fnmatchcase(c, pattern)]
        )
        if not found:
            raise no_such_column(pattern, available)
        names += found
    return names


def _members(code: str, available: Collection[str], scope: dict[str, Any]) -> list[str]:
    call = ast.parse(code, mode="eval").body
    if (
        not isinstance(call, ast.Call)
        or not call.args
        or any(k.arg != "exclude" for k in call.keywords)
    ):
        raise ValueError(_USAGE)
    excluded = {name for k in call.keywords for name in _matching(k.value, available, scope)}
    names = (name for each in call.args for name in _matching(each, available, scope))
    return [name for name in names if name not in excluded]


def with_column_sets(
    syntax: Syntax, text: str, available: Collection[str], scope: dict[str, Any]
) -> Syntax:
    """With a term for each member. This comes after patsy, which is slow on thousands of terms."""
    codes = {code for term in syntax.terms for code in term if code.startswith("columns(")}
    if not codes:
        return syntax
    if re.search(r"-\s*[^\s01]", re.sub(r"\w\([^()]*\)", "f", text.split("~")[-1])):
        raise ValueError(
            'A minus does not reach inside columns(). Write columns("*", exclude="id").'
        )
    of_outcome = set(re.findall(r"\w+", syntax.outcome or "")) | set(
        re.findall(r"Q\(.(.*?).\)", syntax.outcome or "")
    )
    members = {c: [n for n in _members(c, available, scope) if n not in of_outcome] for c in codes}
    terms: dict[frozenset[str], tuple[str, ...]] = {}
    for term in syntax.terms:
        for factors in itertools.product(*(members.get(code, [code]) for code in term)):
            terms.setdefault(frozenset(factors), tuple(dict.fromkeys(factors)))
    return syntax._replace(terms=tuple(terms.values()))
