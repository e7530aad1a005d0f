"""One factor of a formula, such as np.log(x), bound to columns and to the user's functions."""

import ast
import builtins
import copy
import unicodedata
from collections.abc import Collection, Mapping
from functools import lru_cache
from types import CodeType
from typing import Any

import cloudpickle
import numpy as np
import pandas as pd

from twophase.checks import listing
from twophase.data.columns import Coded, Column, Columns, as_numbers, code, plain, recode
from twophase.data.frames import no_such_column
from twophase.formula.functions import FUNCTIONS, R_SPELLINGS, HeldSpline, Marked, Remembering


class _Binder(ast.NodeTransformer):
    """Give columns and functions private names, so that neither can hide the other."""

    def __init__(self, available: Collection[str], scope: Mapping[str, Any], tree: ast.AST):
        # Python normalises identifiers, so that µ in a formula arrives as μ.
        self.available = {unicodedata.normalize("NFKC", c): c for c in available}
        self.scope = scope
        self.aliases: dict[str, str] = {}
        self.bindings: dict[str, Any] = {}
        self.outside: list[str] = []
        self.local = {n.arg for n in ast.walk(tree) if isinstance(n, ast.arg)} | {
            n.id for n in ast.walk(tree) if isinstance(n, ast.Name) and type(n.ctx) is ast.Store
        }

    def _column(self, name: str) -> ast.Name:
        column = self.available.get(unicodedata.normalize("NFKC", name))
        if column is None:
            raise no_such_column(name, self.available.values())
        return ast.Name(self.aliases.setdefault(column, f"_column{len(self.aliases)}"), ast.Load())

    def _bind(self, value: Any) -> ast.Name:
        alias = f"_value{len(self.bindings)}"
        self.bindings[alias] = value
        return ast.Name(alias, ast.Load())

    def visit_Name(self, node: ast.Name) -> ast.AST:
        if node.id in self.local:
            return node
        if node.id not in self.available:
            for source in (self.scope, FUNCTIONS, vars(builtins)):
                if node.id in source:
                    self.outside.append(node.id)
                    value = source[node.id]
                    mutable = isinstance(value, list | dict | set | np.ndarray)
                    return self._bind(copy.copy(value) if mutable else value)
        return self._column(node.id)

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        dotted = ast.unparse(node)
        return self._column(dotted) if dotted in self.available else self.generic_visit(node)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        if not isinstance(node.func, ast.Name) or node.func.id in self.local:
            return self.generic_visit(node)
        name = node.func.id
        if name == "Q" and node.args and isinstance(node.args[0], ast.Constant):
            return self._column(str(node.args[0].value))
        function = self._function(name)
        if hasattr(function, "__patsy_stateful_transform__"):
            function = Remembering(function.__patsy_stateful_transform__)
        arguments = [self.visit(argument) for argument in node.args]
        return ast.Call(self._bind(function), arguments, [self.visit(k) for k in node.keywords])

    def _function(self, name: str) -> Any:
        own = self.scope.get(name)
        replaced = str(getattr(own, "__module__", "")).startswith(("patsy", "math"))
        if name in FUNCTIONS and (name in ("C", "I") or replaced or not callable(own)):
            return FUNCTIONS[name]
        if callable(own) or hasattr(builtins, name):
            return own if callable(own) else getattr(builtins, name)
        remedy = f"Write {R_SPELLINGS[name]}." if name in R_SPELLINGS else "Define or import it."
        raise ValueError(f"The formula calls {name}(), which is not defined. {remedy}")


@lru_cache(maxsize=1024)
def _compiled(source: str) -> CodeType:
    return compile(source, "<formula>", "eval")


class Expression:
    """A factor of a formula.

    Attributes
    ----------
    code : str
        As the user wrote it.
    columns : tuple of str
        The columns that it reads.
    column : str or None
        The column, if the factor is only that, as in ``x``, ``Q("x")`` or ``C(x)``.
    is_marked : bool
        Whether it is wrapped in ``C()``.
    """

    def __init__(self, text: str, available: Collection[str], scope: Mapping[str, Any]) -> None:
        self.code = text
        self.column: str | None = text
        self.columns: tuple[str, ...] = (text,)
        self.is_marked = self._uses_logic = False
        self._source: str | None = None
        self._bindings: dict[str, Any] = {}
        if text not in available:
            self._bind(available, scope)

    def _bind(self, available: Collection[str], scope: Mapping[str, Any]) -> None:
        try:
            tree = ast.parse(self.code, mode="eval")
        except SyntaxError:
            raise ValueError(
                f"{self.code!r} in the formula is neither a column nor Python code. Write an "
                f'unusual column name as Q("..."). {no_such_column(self.code, available)}'
            ) from None
        binder = _Binder(available, scope, tree)
        body = binder.visit(tree).body
        if not binder.aliases:
            raise no_such_column((binder.outside or [self.code])[-1], available)
        self.columns, self._bindings = tuple(binder.aliases), binder.bindings
        self._source = None if isinstance(body, ast.Name) else ast.unparse(body)
        self._uses_logic = any(
            isinstance(node, ast.BitAnd | ast.BitOr | ast.Invert) for node in ast.walk(body)
        )
        if isinstance(body, ast.Call) and body.args:
            self.is_marked = self._bindings.get(getattr(body.func, "id", "")) is Marked
        inner = body.args[0] if self.is_marked else body
        self.column = self.columns[0] if isinstance(inner, ast.Name) else None

    @property
    def name(self) -> str:
        return self.column or self.code

    @property
    def has_held_spline(self) -> bool:
        states = (getattr(value, "state", None) for value in self._bindings.values())
        return any(isinstance(state, HeldSpline) for state in states)

    def evaluate(self, columns: Columns) -> tuple[Column, Any]:
        """The factor's values on complete rows, and its contrast if C() names one."""
        if self._source is None:
            return columns[self.columns[0]], None
        names = dict(self._bindings)
        for i, name in enumerate(self.columns):
            names[f"_column{i}"] = columns[name] if self.column else self._series(columns[name])
        try:
            with np.errstate(all="ignore"):
                value = eval(_compiled(self._source), names)
        except Exception as error:
            raise ValueError(
                f"{self.code!r} could not be computed from {listing(self.columns)}: {error}"
            ) from error
        if not isinstance(value, Marked):
            return self._as_column(value, len(columns[self.columns[0]])), None
        data = value.data
        coded = code(data if isinstance(data, Coded) or hasattr(data, "dtype") else np.array(data))
        if value.levels is not None:
            coded = recode(coded, tuple(plain(level) for level in value.levels), self.code)
        return coded, value.contrast

    def _series(self, column: Column) -> pd.Series:
        if not isinstance(column, Coded):
            return pd.Series(column, copy=True)
        if column.is_boolean:
            # NumPy adds Booleans as "or"; a user means them to count.
            numbers = as_numbers(column, self.code)
            return pd.Series(numbers.astype(bool) if self._uses_logic else numbers)
        series = pd.Series(column.to_pandas())
        return series if column.ordered else series.astype(series.cat.categories.dtype)

    def _as_column(self, value: Any, size: int) -> Column:
        if not isinstance(getattr(value, "dtype", None), pd.CategoricalDtype):
            value = np.asarray(value)
        if value.ndim not in (1, 2) or len(value) != size:
            raise ValueError(f"{self.code!r} must give one value for each row.")
        if value.dtype.kind not in "iuf":
            return code(value)
        value = value.astype(float, copy=False)
        return value[:, 0] if value.ndim == 2 and value.shape[1] == 1 else value

    def __getstate__(self) -> dict[str, Any]:
        # By value, so that a notebook's own function reaches another process.
        return {**vars(self), "_bindings": cloudpickle.dumps(self._bindings)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _bindings=cloudpickle.loads(state["_bindings"]))
