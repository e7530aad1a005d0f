"""One factor of a formula, such as np.log(x), bound to columns and to the user's functions."""

import ast
import builtins
from collections import ChainMap
from collections.abc import Collection
from typing import Any
from unicodedata import normalize

import cloudpickle
import numpy as np
import pandas as pd

from twophase.arrays import Array
from twophase.checks import listing
from twophase.data.columns import Coded, Column, Columns, Float32Column, code, plain, recode
from twophase.data.frames import no_such_column
from twophase.formula import functions, population

_COUNTING = ast.Add | ast.Sub | ast.Div | ast.FloorDiv | ast.Mod | ast.Pow | ast.USub
_LEARNING = functions.Remembering | population.Standardize
_ORDERING = {"Lt", "LtE", "Gt", "GtE", "between", "lt", "le", "gt", "ge"}  # operators and methods


class _Booleans(pd.Series):
    """A Boolean column whose sums count, even in the user's functions. NumPy adds as "or"."""

    def __add__(self, other: Any, **options: Any) -> pd.Series:
        return self.astype(float).add(other, **options)

    add = __radd__ = __add__


def _as_count(value: Any) -> Any:
    is_boolean = pd.api.types.is_bool_dtype(getattr(value, "dtype", None))
    return value.astype(float) if is_boolean else value


class _Binder(ast.NodeTransformer):
    """Give columns and functions private names, so that neither can hide the other."""

    def __init__(self, available: Collection[str], scope: dict[str, Any], tree: ast.Expression):
        self.available, self.scope, self.root = available, scope, tree.body
        self.outside = ChainMap(scope, functions.FUNCTIONS, vars(builtins))
        self.last_variable: str | None = None
        self.aliases: dict[str, str] = {}
        self.bindings: dict[str, Any] = {}
        self.local = {n.arg for n in ast.walk(tree) if isinstance(n, ast.arg)}  # of a lambda
        variables = (n for n in ast.walk(tree) if isinstance(n, ast.Name))
        self.local |= {n.id for n in variables if isinstance(n.ctx, ast.Store)}  # of a loop

    def _spelling(self, name: str) -> str:
        """The column's own: Python normalises names, so that µ in a formula arrives as μ."""
        alike = (c for c in self.available if normalize("NFKC", c) == normalize("NFKC", name))
        return name if name in self.available else next(alike, name)

    def _column(self, name: str) -> ast.Name:
        if name not in self.available:
            raise no_such_column(name, self.available)
        return ast.Name(self.aliases.setdefault(name, f"_column{len(self.aliases)}"), ast.Load())

    def _bind(self, value: Any) -> ast.Name:
        alias = f"_value{len(self.bindings)}"
        self.bindings[alias] = functions.frozen(value, self.scope.get("__name__", ""), {})
        return ast.Name(alias, ast.Load())

    def _counted(self, operand: ast.expr) -> ast.Call:
        return ast.Call(self._bind(_as_count), [self.visit(operand)], [])

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        visit = self._counted if isinstance(node.op, _COUNTING) else self.visit
        return ast.BinOp(visit(node.left), node.op, visit(node.right))

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        visit = self._counted if isinstance(node.op, _COUNTING) else self.visit
        return ast.UnaryOp(node.op, visit(node.operand))

    def visit_Name(self, node: ast.Name) -> ast.AST:
        if node.id in self.local:
            return node
        name = self._spelling(node.id)
        if name not in self.available and name in self.outside:
            self.last_variable = name
            return self._bind(self.outside[name])
        return self._column(name)

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        dotted = self._spelling(ast.unparse(node))
        return self._column(dotted) if dotted in self.available else self.generic_visit(node)

    def _population_version(self, node: ast.Call) -> Any:
        """For pd.qcut(x, 4) or x.mean(), whose x then becomes the first argument."""
        names = {self._spelling(n.id) for n in ast.walk(node) if isinstance(n, ast.Name)}
        names |= {
            str(n.value) for n in ast.walk(node) if isinstance(n, ast.Constant)
        }  # as in Q("x")
        names |= {ast.unparse(n) for n in ast.walk(node) if isinstance(n, ast.Attribute)}
        if (
            not isinstance(node.func, ast.Attribute)
            or self.local
            or names.isdisjoint(self.available)
        ):
            return None
        owner, method = node.func.value, node.func.attr
        module = (
            None if ast.unparse(owner) in self.available else self.outside.get(ast.unparse(owner))
        )
        if module is not None:
            return population.population_version(getattr(module, method, None))
        if method not in population.METHODS:
            return None
        node.args.insert(0, owner)
        return population.Summary(method)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        name = ast.unparse(node.func)
        if name == "Q" and node.args and isinstance(node.args[0], ast.Constant):
            return self._column(self._spelling(str(node.args[0].value)))
        # Given Booleans, NumPy's exp() would answer in float16, and center() would fail.
        takes_numbers = name.removeprefix("np.") in functions.MATHS
        if isinstance(node.func, ast.Name) and name not in self.local:
            # offset= is written into the formula, so a function of the user's must not catch it.
            is_offset = name == "offset" and node is self.root
            function = functions.find_function(name, {} if is_offset else self.scope)
            function = population.population_version(function) or functions.remembering(function)
            takes_numbers = takes_numbers or isinstance(function, _LEARNING)
            node.func = self._bind(function)
        elif (function := self._population_version(node)) is not None:
            node.func = self._bind(function)
        else:
            node.func = self.visit(node.func)
        arguments = map(self._counted if takes_numbers else self.visit, node.args)
        return ast.Call(node.func, list(arguments), [self.visit(k) for k in node.keywords])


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
    name : str
        That column, or else the code.
    is_marked : bool
        Whether it is wrapped in ``C()``.
    """

    def __init__(self, text: str, available: Collection[str], scope: dict[str, Any]) -> None:
        self.code = self.name = text
        self.column: str | None = text
        self.columns: tuple[str, ...] = (text,)
        self.is_marked = self.has_held_spline = False
        self._bindings: dict[str, Any] = {}
        if text in available:
            return
        try:
            tree = ast.parse(text, mode="eval")
        except SyntaxError:
            raise ValueError(
                f"{text!r} in the formula is neither a column nor Python code. Write an "
                f'unusual column name as Q("..."). {no_such_column(text, available)}'
            ) from None
        binder = _Binder(available, scope, tree)
        body = binder.visit(tree).body
        if not binder.aliases:
            raise no_such_column(binder.last_variable or text, available)
        self.columns, self._bindings = tuple(binder.aliases), binder.bindings
        self._source = ast.unparse(body)
        operations = {getattr(node, "attr", type(node).__name__) for node in ast.walk(body)}
        self._compares_order = not operations.isdisjoint(_ORDERING)
        called = ast.unparse(body.func) if isinstance(body, ast.Call) and body.args else ""
        self.is_marked = self._bindings.get(called) is functions.Marked
        inner = body.args[0] if self.is_marked else body
        self.column = self.columns[0] if isinstance(inner, ast.Name) else None
        self.name = self.column or text
        self.has_held_spline = functions.HeldSpline in map(type, self._bindings.values())

    @property
    def learns(self) -> bool:
        """Whether it takes constants from the first rows that it is given."""
        kinds = functions.Remembering | population.PopulationFunction
        return any(isinstance(function, kinds) for function in self._bindings.values())

    def weigh(self, weights: Array | None) -> None:
        """Give the weights of the rows that means and quantiles are about to be learnt from."""
        for function in self._bindings.values():
            if isinstance(function, population.PopulationFunction):
                function.weights = weights

    def evaluate(self, columns: Columns) -> tuple[Column, Any]:
        """The factor's values on complete rows, and its contrast if C() names one."""
        if self.column is not None and not self.is_marked:
            column = columns[self.column]
            return (column if isinstance(column, Coded) else np.asarray(column)), None
        names = dict(self._bindings)
        for i, name in enumerate(self.columns):
            names[f"_column{i}"] = columns[name] if self.column else self._series(columns[name])
        try:
            with np.errstate(all="ignore"):
                value = eval(self._source, names)
        except Exception as error:
            raise ValueError(
                f"{self.code!r} could not be computed from {listing(self.columns)}: {error}"
            ) from error
        self.weigh(None)
        if not isinstance(value, functions.Marked):
            return self._as_column(value, len(columns[self.columns[0]])), None
        coded = code(np.array(value.data) if isinstance(value.data, list | tuple) else value.data)
        if value.levels is not None:
            coded = recode(coded, tuple(map(plain, value.levels)), self.code)
        return coded, value.contrast

    def _series(self, column: Column) -> pd.Series:
        """The column as pandas holds it, except that integers are floats and cannot overflow."""
        if not isinstance(column, Coded):
            kind = np.float32 if isinstance(column, Float32Column) else float
            return pd.Series(np.array(column, dtype=kind))
        if column.is_boolean:
            return _Booleans(np.array(column.levels)[column.codes])
        series = pd.Series(column.to_pandas())
        is_text = not pd.api.types.is_numeric_dtype(series.cat.categories)
        # Only a category knows the order of its levels, or that they have none.
        if column.ordered or (column.categories and is_text and self._compares_order):
            return series.cat.set_categories(column.categories or column.levels)
        return series.astype(series.cat.categories.dtype)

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
