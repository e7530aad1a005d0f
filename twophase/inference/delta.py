"""The one delta method: any smooth function of estimates that know where their error comes from."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from twophase.arrays import Array
from twophase.inference.covariance import Covariance

_STEP = 1e-4  # in standard errors


class Source(ABC):
    """Where an estimate's error comes from. It can hold participants' values, so is not pickled."""

    @abstractmethod
    def combined(self, sources: Sequence[Any], factors: Array) -> "Source":
        """That of a weighted sum. `sources` are all of this kind and from one design."""

    @abstractmethod
    def precision(self) -> tuple[float, float]:
        """The standard error, and its degrees of freedom."""

    def __reduce__(self) -> Any:
        return type(None), ()


@dataclass(frozen=True)
class OfCoefficients(Source):
    covariance: Covariance
    contrast: Array

    def combined(self, sources: Sequence[Any], factors: Array) -> "OfCoefficients":
        return OfCoefficients(self.covariance, factors @ [each.contrast for each in sources])

    def precision(self) -> tuple[float, float]:
        row = self.contrast[None]
        return self.covariance.errors(row).item(), np.asarray(self.covariance.df(row)).item()


def _evaluated(function: Callable[[pd.Series], Any], values: pd.Series) -> pd.Series:
    with np.errstate(all="ignore"):
        found = function(values.copy())
    if isinstance(found, Mapping | pd.Series):
        return pd.Series(found, dtype=float)
    if np.ndim(found) > 1:
        raise ValueError("The function must return a number, or a list, dict or Series of them.")
    return pd.Series(found, None if np.ndim(found) else ["derived"], dtype=float)


def gradients(
    function: Callable[[pd.Series], Any], values: pd.Series, errors: Array
) -> tuple[pd.Series, Array]:
    """The function's values, and a row of central differences for each."""
    found, usable = _evaluated(function, values), np.nan_to_num(errors)
    steps = _STEP * np.where(usable > 0, usable, np.nan_to_num(np.abs(values), posinf=0) + 1e-3)
    columns = []
    for shift, step in zip(np.diag(steps), steps, strict=True):
        above, below = (_evaluated(function, values + each).to_numpy() for each in (shift, -shift))
        columns.append(np.where(above == below, 0, (above - below) / (2 * step)))
    return found, np.transpose(columns)
