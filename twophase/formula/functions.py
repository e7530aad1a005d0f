"""The functions that a formula may call without importing them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import patsy
import patsy.builtins
from patsy.splines import BS


@dataclass(frozen=True)
class Marked:
    """What C() returns. Ours, because patsy's own reads the rows in a Python loop."""

    data: Any
    contrast: Any = None
    levels: Any = None


class HeldSpline(BS):
    """patsy's B-spline, which keeps its value at the nearest edge outside the fitted range."""

    def memorize_chunk(self, x: Any, *args: Any, **options: Any) -> None:
        self.low = options.get("lower_bound", np.min(x))
        self.high = options.get("upper_bound", np.max(x))
        super().memorize_chunk(np.clip(x, self.low, self.high), *args, **options)

    def transform(self, x: Any, *args: Any, **options: Any) -> Any:
        return super().transform(np.clip(np.asarray(x), self.low, self.high), *args, **options)


class Remembering:
    """A stateful transform, such as center(), that learns from the first rows it is given."""

    def __init__(self, kind: type, learnt: dict[str, Any] | None = None) -> None:
        self.state, self.ready = kind(), learnt is not None
        vars(self.state).update(learnt or {})

    def __call__(self, *args: Any, **options: Any) -> Any:
        if not self.ready:
            self.state.memorize_chunk(*args, **options)
            self.state.memorize_finish()
            self.ready = True
        return self.state.transform(*args, **options)

    def __reduce__(self) -> tuple[Any, ...]:
        # patsy's transforms refuse to be pickled, though their state is plain data.
        return Remembering, (type(self.state), vars(self.state) if self.ready else None)


FUNCTIONS: dict[str, Any] = {
    **{name: getattr(patsy.builtins, name) for name in patsy.builtins.__all__},
    **{name: getattr(np, name) for name in ("log", "log2", "log10", "log1p", "exp", "sqrt")},
    "C": Marked,
    "factor": Marked,
    "offset": patsy.builtins.I,
    "bs": patsy.stateful_transform(HeldSpline),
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
    "cbind": "one row for each person, with a 0/1 outcome",
    "strata": "strata= in the design; conditional logistic regression is not supported",
    "Surv": "a binary outcome; time-to-event models are not supported",
}
