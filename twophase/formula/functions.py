"""The functions that a formula may call without importing them."""

import builtins
import copy
import inspect
from types import CellType, CodeType, FunctionType, SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import patsy.builtins


class Marked(NamedTuple):
    """What C() returns. Ours, because patsy's own reads the rows in a Python loop."""

    data: Any
    contrast: Any = None
    levels: Any = None


class Remembering:
    """A stateful transform, such as cr(), that learns from the first rows it is given.

    patsy's transforms refuse to be pickled, so only their attributes are kept.
    """

    def __init__(self, kind: type) -> None:
        self.kind = kind
        self.learnt: dict[str, Any] | None = None

    def __call__(self, *args: Any, **options: Any) -> Any:
        transform = self.kind()
        if self.learnt is None:
            transform.memorize_chunk(*args, **options)
            transform.memorize_finish()
            self.learnt = vars(transform)
        vars(transform).update(self.learnt)
        return transform.transform(*args, **options)


class HeldSpline(Remembering):
    """patsy's bs(), keeping its value at the nearest edge outside the fitted range."""

    def __call__(self, x: Any, *args: Any, **options: Any) -> Any:
        x = np.asarray(x, dtype=float)
        if self.learnt is None:
            self.edges = options.get("lower_bound", x.min()), options.get("upper_bound", x.max())
        return super().__call__(np.clip(x, *self.edges), *args, **options)


def frozen(value: Any, module: str, copies: dict[Any, Any]) -> Any:
    """A copy that later assignments do not reach, as when a function reads a loop variable.

    The functions of the user's script and of `module` are copied with the variables that they
    read. A round trip through cloudpickle would be shorter, but rewrites the user's classes.
    """
    if isinstance(value, list | dict | set | np.ndarray | pd.Series | SimpleNamespace):
        return copy.copy(value)
    home = value.__globals__.get("__name__") if inspect.isfunction(value) else None
    if home not in (module, "__main__"):
        return value
    if value not in copies:
        cells = tuple(CellType() for _ in value.__closure__ or ())
        names = {"__name__": home}
        copies[value] = twin = FunctionType(value.__code__, names, None, value.__defaults__, cells)
        twin.__kwdefaults__, twin.__dict__ = value.__kwdefaults__, value.__dict__
        for name in _names_in(value.__code__) & value.__globals__.keys():
            names[name] = frozen(value.__globals__[name], module, copies)
        for cell, original in zip(cells, value.__closure__ or (), strict=True):
            cell.cell_contents = frozen(original.cell_contents, module, copies)
    return copies[value]


def _names_in(code: CodeType) -> set[str]:
    inner = [_names_in(part) for part in code.co_consts if isinstance(part, CodeType)]
    return set(code.co_names).union(*inner)


MATHS = ("log", "log2", "log10", "log1p", "exp", "sqrt")
FUNCTIONS: dict[str, Any] = {
    **{name: getattr(patsy.builtins, name) for name in patsy.builtins.__all__},
    **{name: getattr(np, name) for name in MATHS},
    "C": Marked,
    "factor": Marked,
    "offset": patsy.builtins.I,
    "np": np,
    "pd": pd,
}

R_SPELLINGS = {
    "poly": "x + I(x**2), or bs(x, df=4)",
    "ns": 'cr(x, df=4, constraints="center")',
    "rcs": 'cr(x, df=4, constraints="center")',
    "s": "bs(x, df=4)",
    "relevel": 'C(x, Treatment("reference level"))',
    "ifelse": "np.where(condition, a, b)",
    "cut": "pd.cut(x, [0, 50, 100])",
    "c": "a list, as in [1, 2]",
    "interaction": "a:b",
    "cbind": "a row for each outcome, with frequency= in the design",
    "strata": "it as a term of a Surv() model; or sets= in a MatchedDesign",
    "Surv": "it as the whole outcome, as in Surv(time, died) ~ x",
}


def find_function(name: str, scope: dict[str, Any]) -> Any:
    """What a call means: the user's function, or else ours, or else Python's."""
    function = scope.get(name)
    is_imported = str(getattr(function, "__module__", "")).startswith(("patsy", "math"))
    if not callable(function) or name in ("C", "I") or (is_imported and name in FUNCTIONS):
        function = FUNCTIONS.get(name, getattr(builtins, name, None))
    if function is None:
        remedy = f"Write {R_SPELLINGS[name]}." if name in R_SPELLINGS else "Define or import it."
        raise ValueError(f"The formula calls {name}(), which is not defined. {remedy}")
    return function


def remembering(function: Any) -> Any:
    """A function that keeps what it learns, if it is one of patsy's stateful transforms."""
    kind = inspect.unwrap(function)  # patsy.stateful_transform wraps a class
    if kind is not function and hasattr(kind, "memorize_chunk"):
        return HeldSpline(kind) if function is patsy.bs else Remembering(kind)
    return function
