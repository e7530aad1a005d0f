"""The coefficients of several fits, side by side."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from twophase.checks import OptionError, lists_options
from twophase.display.figures import interval_plot
from twophase.display.summary import Summary, Tabular, format_number
from twophase.regression.coefficient_results import CoefficientResults
from twophase.validation.comparison import named_results


@dataclass(frozen=True, repr=False, eq=False)
class CoefficientComparison(Tabular):
    """Several coefficient tables.

    Attributes
    ----------
    results : dict
    """

    results: Mapping[Any, CoefficientResults]
    exp: bool

    def _frames(self) -> dict[Any, pd.DataFrame]:
        return {name: result.to_frame(self.exp) for name, result in self.results.items()}

    @property
    def _quantity(self) -> str:
        first = next(iter(self.results.values()))
        return (first.ratio_name or "") if self.exp else "coefficient"

    def to_frame(self) -> pd.DataFrame:
        """The numbers, with columns by model and then by quantity."""
        return pd.concat(self._frames(), axis=1, sort=False)

    def summary(self) -> Summary:
        """Each coefficient with its standard error, or each ratio with its 95% limits."""

        def cell(row: pd.Series) -> str:
            if self.exp:
                estimate, spread = f"{row.iloc[0]:.3g}", f"{row['lower']:.3g} to {row['upper']:.3g}"
            else:
                estimate, spread = (format_number(row[c], "coef") for c in ("estimate", "se"))
            return f"{estimate} ({spread})" if pd.notna(row["lower"]) else estimate

        cells = {name: frame.apply(cell, axis=1) for name, frame in self._frames().items()}
        title = f"Each {self._quantity} ({'95% limits' if self.exp else 'standard error'})"
        notes = [
            f"{name!r} is not corrected for the sampling design."
            for name, result in self.results.items()
            if result.model.ignores_weights
        ]
        return Summary(title, pd.concat(cells, axis=1, sort=False), notes=notes)

    def plot(self, ax: Any = None) -> Any:
        """Draw a forest plot, and return the axes."""
        frames = {n: f.drop("Intercept", errors="ignore") for n, f in self._frames().items()}
        xlabel = f"{self._quantity} (95% interval)".capitalize()
        return interval_plot(frames, xlabel, reference=float(self.exp), log=self.exp, ax=ax)


@lists_options
def compare_coefficients(results: Mapping[Any, Any], *, exp: bool = False) -> CoefficientComparison:
    """Set the coefficients of several fits side by side, as a table and a forest plot.

    Parameters
    ----------
    results : dict
        Fitted GLMs by name.
    exp : bool
        Show odds, risk or rate ratios.

    Returns
    -------
    CoefficientComparison
        With `to_frame`, `summary` and `plot`.

    Examples
    --------
    >>> import twophase as tp
    >>> d = tp.TwoPhaseDesign(tp.datasets.wilms(), "~ relapse + local_histology", subset="sampled")
    >>> fits = {m: tp.fit("relapse ~ histology", d, method=m) for m in ("none", "weighted")}
    >>> table = tp.compare_coefficients(fits, exp=True).to_frame()
    >>> table.xs("odds ratio", axis=1, level=1).iloc[1].round(1).tolist()
    [1.0, 5.9]
    """
    checked = {}
    for name, result in named_results(results).items():
        if not isinstance(result, CoefficientResults):
            raise OptionError(f"{name!r} has no coefficients. Use compare() for its predictions.")
        checked[name] = result
    if exp and len({result.ratio_name for result in checked.values()}) > 1:
        raise OptionError("exp=True would put different kinds of ratio in one table.")
    return CoefficientComparison(checked, exp)
