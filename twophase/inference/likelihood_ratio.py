"""Tests and intervals from a profile likelihood."""

from abc import abstractmethod
from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from twophase.arrays import Array
from twophase.checks import choose
from twophase.estimators.profile import Profile, likelihood_ratio, profile_limit
from twophase.inference.coefficients import Coefficients
from twophase.inference.intervals import critical_value
from twophase.inference.joint_test import Test


def _with_progress(contrasts: Array) -> Iterable[Array]:
    from tqdm import tqdm

    return tqdm(contrasts, unit="coefficient", delay=2, leave=False)


class ProfiledCoefficients(Coefficients):
    """Coefficients that maximise a likelihood."""

    _profiles_by_default: bool

    @property
    @abstractmethod
    def _profile(self) -> Profile: ...

    def _design_effect(self, contrasts: Array) -> float:
        """How much of the likelihood's variance is real (Rao and Scott 1984).

        Fixed sample sizes remove some of it.
        """
        implied, real = (
            contrasts @ each @ contrasts.T
            for each in (self._profile.covariance, self._covariance.matrix)
        )
        return np.trace(np.linalg.solve(implied, real)) / len(contrasts)

    def lr_test(self, r_matrix: Any) -> Test:
        """The profile likelihood-ratio test of what `wald_test` takes."""
        likelihood, best, _ = self._profile
        contrasts, values, labels = self._constraints(r_matrix)
        unit_rows = contrasts / np.linalg.norm(contrasts, axis=1)[:, None]
        if np.linalg.matrix_rank(unit_rows) < len(contrasts):
            raise ValueError("One of the constraints follows from the others. Drop it.")
        chi2 = likelihood_ratio(likelihood, best, contrasts, values) / self._design_effect(
            contrasts
        )
        facts = [("Hypothesis", ", ".join(labels))]
        return Test("Profile likelihood-ratio test", chi2, len(contrasts), facts=facts)

    @cached_property
    def _profile_pvalues(self) -> list[float]:
        return [self.lr_test(row).pvalue for row in _with_progress(np.eye(len(self._names)))]

    @property
    def pvalues(self) -> pd.Series:
        if self._profiles_by_default:
            return pd.Series(self._profile_pvalues, self._names, copy=True)
        return super().pvalues

    @cached_property
    def _limits_by_alpha(self) -> dict[float, list[list[float]]]:
        return {}

    def _profile_limits(self, contrast: Array, alpha: float) -> list[float]:
        likelihood, best, _ = self._profile
        root = critical_value(alpha, np.inf) * np.sqrt(self._design_effect(contrast[None]))
        return [profile_limit(likelihood, best, contrast, side * root) for side in (-1, 1)]

    def conf_int(self, alpha: float = 0.05, *, method: str | None = None) -> pd.DataFrame:
        """Confidence limits, in the columns 0 and 1.

        `method` is "wald" or "profile". The default is "profile" for Firth's fit.
        """
        if method is None:
            method = "profile" if self._profiles_by_default else "wald"
        if choose("method", method, ("wald", "profile")) == "wald":
            return super().conf_int(alpha)
        if alpha not in self._limits_by_alpha:
            self._limits_by_alpha[alpha] = [
                self._profile_limits(c, alpha) for c in _with_progress(self._transform)
            ]
        return pd.DataFrame(self._limits_by_alpha[alpha], self._names)
