"""Tests, intervals and tables of any model's coefficients, under statsmodels' names."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from twophase.arrays import Array
from twophase.checks import OptionError, choose
from twophase.display.summary import Summary, Table
from twophase.estimators.separation import Separation
from twophase.formula.coding import Coding
from twophase.formula.constraints import read_constraints
from twophase.inference.covariance import Covariance, StoredCovariance
from twophase.inference.delta import OfCoefficients
from twophase.inference.estimates import Contrasts, Estimate, Estimates
from twophase.inference.intervals import interval, upper_tail
from twophase.inference.joint_test import Test


class Coefficients:
    """Coefficients that were fitted in a working basis: the user's are ``transform @ values``.

    `ratio_name` says what an exponentiated coefficient is, if anything.
    """

    df_resid: int
    use_t: bool
    ratio_name: str | None

    def __init__(
        self, coding: Coding, transform: Array, values: Array, separation: Separation | None
    ) -> None:
        self._coding, self._names = coding, pd.Index(coding.names)
        self._transform, self._values, self._separation = transform, values, separation
        self._infinite = self._is_infinite(transform)
        self.separated = coding.terms_of(self._infinite)
        self.df_model = len(values) - ("Intercept" in coding.names)

    @abstractmethod
    def _estimate_covariance(self) -> Covariance:
        """That of the working coefficients. Some designs give estimates but no variance."""

    @cached_property
    def _covariance(self) -> Covariance:
        return self._estimate_covariance()

    @cached_property
    def _df(self) -> Array:
        df = self._covariance.df(self._transform)
        return np.where(np.isnan(self._errors(self._transform)), np.nan, df)

    def _keep_only_the_covariance_matrix(self) -> None:
        """The sources of the degrees of freedom hold a row for each person."""
        full, to_users = self._covariance, np.linalg.pinv(self._transform)
        self._covariance = StoredCovariance(full.matrix, full.most_df, to_users, self._df)
        if self._separation:
            self._separation = replace(self._separation, rows=np.empty(0))

    def _is_infinite(self, contrasts: Array) -> Array:
        if self._separation is None:
            return np.zeros(len(contrasts), dtype=bool)
        return self._separation.touches(contrasts)

    def _effects(self, contrasts: Array) -> Array:
        effects = contrasts @ self._values
        return np.where(self._is_infinite(contrasts), np.copysign(np.inf, effects), effects)

    def _errors(self, contrasts: Array) -> Array:
        return np.where(self._is_infinite(contrasts), np.nan, self._covariance.errors(contrasts))

    def _estimates(self, contrasts: Array) -> list[Estimate]:
        df = np.broadcast_to(self._covariance.df(contrasts), len(contrasts))
        parts = zip(self._effects(contrasts), self._errors(contrasts), df, contrasts, strict=True)
        return [
            Estimate(v, se, own, source=OfCoefficients(self._covariance, c))
            for v, se, own, c in parts
        ]

    def _joint_test(self, title: str, contrasts: Array) -> Test:
        """That they are all 0."""
        gaps = np.where(np.isnan(self._errors(contrasts)), np.nan, contrasts @ self._values)
        return Test.wald(title, gaps, contrasts, self._covariance)

    def _constraints(self, hypothesis: Any) -> tuple[Array, Array, list[str]]:
        matrix, values, labels = read_constraints(hypothesis, self._coding)
        return matrix @ self._transform, values, labels

    @property
    def params(self) -> pd.Series:
        return pd.Series(self._effects(self._transform), self._names)

    @property
    def bse(self) -> pd.Series:
        return pd.Series(self._errors(self._transform), self._names)

    @property
    def df(self) -> pd.Series:
        """The degrees of freedom of each coefficient's test and interval."""
        return pd.Series(self._df, self._names, copy=True)

    @property
    def tvalues(self) -> pd.Series:
        return self.params / self.bse

    @property
    def pvalues(self) -> pd.Series:
        return 2 * upper_tail(self.tvalues.abs(), self._df)

    def cov_params(self) -> pd.DataFrame:
        """The covariance of the coefficients."""
        covariance = self._transform @ self._covariance.matrix @ self._transform.T
        undefined = np.isnan(self._errors(self._transform))
        covariance[undefined] = covariance[:, undefined] = np.nan
        return pd.DataFrame(covariance, self._names, self._names)

    def conf_int(self, alpha: float = 0.05, *, method: str | None = None) -> pd.DataFrame:
        """Wald's confidence limits, in the columns 0 and 1."""
        if choose("method", method, (None, "wald", "profile")) == "profile":
            raise OptionError("Profile limits need a likelihood: bias='firth', or method='ml'.")
        return pd.DataFrame(interval(self.params, self.bse, self._df, alpha), self._names)

    def t_test(self, r_matrix: Any) -> Contrasts:
        """Test linear combinations one by one: text such as ``"x1 = x2"``, or rows of a matrix."""
        contrasts, values, labels = self._constraints(r_matrix)
        rows = dict(zip(labels, self._estimates(contrasts), strict=True))
        if len(rows) < len(labels):
            raise ValueError("A hypothesis is given twice. Drop the repeat.")
        return Contrasts("Linear contrasts", rows, null=values)

    def derive(self, function: Callable[[pd.Series], Any], *, scale: str = "plain") -> Estimates:
        """Any smooth function of `params`, by the delta method. It is as `Estimates.derive`."""
        rows = dict(zip(self._names, self._estimates(self._transform), strict=True))
        return Estimates("", rows).derive(function, scale=scale)

    def wald_test(self, r_matrix: Any, *, use_f: bool | None = None, scalar: bool = True) -> Test:
        """Test linear combinations jointly. Takes what `t_test` does, or the name of a term.

        `scalar` is there for code written for statsmodels; results are always scalars.
        """
        contrasts, values, labels = self._constraints(r_matrix)
        covariance, use_f = self._covariance, self.use_t if use_f is None else use_f
        if not use_f or not self.use_t:
            covariance = Covariance(covariance.matrix, self.df_resid if use_f else np.inf)
        gaps = np.where(
            np.isnan(self._errors(contrasts)), np.nan, contrasts @ self._values - values
        )
        facts = [("Hypothesis", ", ".join(labels))]
        return Test.wald("Wald test", gaps, contrasts, covariance, facts)

    def f_test(self, r_matrix: Any) -> Test:
        """`wald_test` in its F form."""
        return self.wald_test(r_matrix, use_f=True)

    def wald_test_terms(self, *, skip_single: bool = False, scalar: bool = True) -> Table:
        """A Wald test of all the coefficients of each term. R: ``regTermTest``."""
        rows = {}
        for term, columns in self._coding.slices.items():
            if not (skip_single and columns.stop - columns.start == 1):
                test = self.wald_test(np.eye(len(self._names))[columns])
                rows[term] = (test.statistic, test.pvalue, test.df_num, test.df_denom)
        names = ["statistic", "pvalue", "df_constraint", "df_denom"]
        frame = pd.DataFrame(list(rows.values()), list(rows), names)
        if self.use_t:
            return Table(Summary("Wald F tests of terms", frame))
        return Table(Summary("Wald chi2 tests of terms", frame.drop(columns="df_denom")))

    def to_frame(self, exp: bool = False, *, alpha: float = 0.05) -> pd.DataFrame:
        """The coefficient table. With ``exp=True``, odds, risk or rate ratios."""
        limits = self.conf_int(alpha).set_axis(["lower", "upper"], axis=1)
        df = {"df": self.df} if self.use_t else {}
        if not exp:
            columns = {"estimate": self.params, "se": self.bse, "statistic": self.tvalues}
            return pd.DataFrame({**columns, "pvalue": self.pvalues, **limits, **df})
        if self.ratio_name is None:
            raise OptionError("exp=True gives ratios only under a logit or log link.")
        with np.errstate(over="ignore"):
            ratios = np.exp(pd.DataFrame({self.ratio_name: self.params, **limits}))
        return ratios.assign(pvalue=self.pvalues, **df)

    def _summary_table(self, alpha: float, exp: bool) -> pd.DataFrame:
        letter = "t" if self.use_t else "z"
        names = {"estimate": "coef", "se": "std err", "statistic": letter}
        names |= {"pvalue": f"P>|{letter}|"}
        names |= {"lower": f"[{alpha / 2:g}", "upper": f"{1 - alpha / 2:g}]"}
        return self.to_frame(exp, alpha=alpha).rename(columns=names).dropna(axis=1, how="all")
