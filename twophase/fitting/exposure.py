"""A predictor, with the values to set it to."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from twophase.arrays import Array
from twophase.checks import OptionError, listing, suggestion
from twophase.data.columns import Coded, Column, Columns, code, match_levels, recode
from twophase.fitting.data import ModelData
from twophase.formula.gaps import flag_of, flagged_rows
from twophase.formula.population import weighted_quantile

_FEW = 12  # a number with no more values is shown at each
_PERCENTILES = (0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 0.95)


@dataclass(frozen=True)
class Exposure:
    """A column of the formula, or one of its factors such as ``pd.qcut(x, 4)``."""

    data: ModelData
    name: str

    @classmethod
    def of(cls, data: ModelData, name: Any, *, may_be_term: bool = False) -> "Exposure":
        encoder, formula = data.encoder, data.encoder.formula
        encoder.require_rowwise()
        if isinstance(name, str) and name in formula.factors:
            name = formula.factors[name].name
        is_term = may_be_term and isinstance(name, str) and name in encoder.levels
        if not (is_term or (isinstance(name, str) and name in formula.predictors)):
            raise ValueError(
                f"{name!r} is not a predictor.{suggestion(name, formula.predictors)} The formula "
                f"uses {listing(formula.predictors, 20)}."
            )
        return cls(data, name)

    @property
    def is_column(self) -> bool:
        return self.name in self.data.encoder.formula.predictors

    @cached_property
    def observed(self) -> Column:
        """On the fitted rows."""
        if self.is_column:
            return self.data.columns[self.name]
        return self.data.encoder.factor_values(self.data.columns, len(self.data))[self.name]

    @cached_property
    def is_factor(self) -> bool:
        if (
            isinstance(self.observed, Coded)
            or self.name in self.data.encoder.formula.factor_columns
        ):
            return True
        return len(np.unique(self.observed)) <= 2

    @cached_property
    def has_few_values(self) -> bool:
        return self.is_factor or len(np.unique(np.asarray(self.observed))) <= _FEW

    def quantiles(self, shares: Any) -> list[float]:
        """The population's, rounded so that they are easy to read and nobody's own."""
        known = ~flagged_rows(self.data.columns, [self.name])
        values, masses = np.asarray(self.observed)[known], self.data.masses[known]
        spread = np.ptp(weighted_quantile(values, masses, [0.05, 0.95])) or np.ptp(values)
        found = weighted_quantile(values, masses, shares)
        if self.has_few_values:
            return found.tolist()
        rounded = np.round(found, 1 - int(np.floor(np.log10(spread))))
        # Rounding must not leave the range where the formula is defined, as to log(0).
        return np.where(
            (rounded < values.min()) | (rounded > values.max()), found, rounded
        ).tolist()

    @cached_property
    def reference(self) -> Any:
        """The formula's reference level, or the first; of a measurement, its median."""
        if not self.is_factor:
            return self.quantiles([0.5])[0]
        encoder = self.data.encoder
        for block in encoder.coding.blocks:
            for text, contrast in block.items():
                expression = encoder.formula.factors.get(text)
                is_own = contrast is not None and expression and expression.name == self.name
                if is_own and contrast is not None and not contrast.any(axis=1).all():
                    return encoder.levels[text][contrast.any(axis=1).argmin()]
        return code(self.observed).levels[0]

    def values(self, given: Any = None) -> list[Any]:
        """Those given; or else its levels, or some percentiles."""
        if given is None and self.has_few_values:
            return list(code(self.observed).levels)
        if given is None:
            return sorted(set(self.quantiles(_PERCENTILES)))
        values = list(np.atleast_1d(np.array(given, dtype=object)))
        column = self.column(values)
        if not values or len(code(column).trimmed().levels) < len(values):
            raise OptionError(
                f"The values of {self.name!r} must differ, and are {listing(values)}."
            )
        return values

    def position(self, value: Any, among: Sequence[Any]) -> int:
        """-1 if it is not among them."""
        return int(match_levels([value], among)[0])

    def column(self, values: Sequence[Any]) -> Column:
        """The values, in the column's own coding."""
        if isinstance(self.observed, Coded):
            own = recode(
                Coded(np.arange(len(values)), tuple(values)), self.observed.levels, self.name
            )
            return Coded(own.codes, own.levels, self.observed.ordered, self.observed.categories)
        try:
            numbers = np.array(values, dtype=float)
        except (TypeError, ValueError):
            numbers = np.full(1, np.nan)
        if not np.isfinite(numbers).all():
            raise OptionError(
                f"{self.name!r} is a number, so it cannot be set to {listing(values)}."
            )
        return numbers.view(type(self.observed))

    def for_everyone(self, value: Any) -> Columns:
        """What to put in place of the fitted rows' columns."""
        rows: Array = np.zeros(len(self.data), dtype=np.intp)
        flag = flag_of(self.name)
        flags = {flag: Coded(rows, (False, True))} if flag in self.data.columns else {}
        return {self.name: self.column([value])[rows], **flags}

    def beyond_range(self, values: Sequence[Any]) -> list[str]:
        """A note, if the model is asked about values that no row comes near."""
        if self.is_factor:
            return []
        low, high = np.min(np.asarray(self.observed)), np.max(np.asarray(self.observed))
        if not (beyond := [value for value in values if not low <= value <= high]):
            return []
        return [f"{self.name} = {listing(beyond)} is extrapolated beyond the fitted rows."]
