"""Results with coefficients, under statsmodels' names."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from twophase.arrays import Array
from twophase.checks import OptionError, choose, listing, warn
from twophase.display.estimates import Estimates, Table, Test, critical_value, interval, upper_tail
from twophase.display.figures import interval_plot
from twophase.display.summary import Summary
from twophase.estimators.glm import GLMFit
from twophase.estimators.linear import quadratic_form, row_variances
from twophase.estimators.profile import likelihood_ratio, profile_limit
from twophase.estimators.rare_events import king_zeng_risk
from twophase.formula.constraints import read_constraints
from twophase.models.base import Model, Predictor
from twophase.models.contrasts import Contrasts, Prediction
from twophase.models.marginal import model_check, standardised_risks
from twophase.models.regression import Linear, Profile, Regression
from twophase.models.results import Results
from twophase.resampling.training import Inputs


class RegressionResults(Results):
    """A fitted model with coefficients.

    Attributes
    ----------
    params, bse, tvalues, pvalues : Series
        A coefficient with no finite estimate is ±inf, and has no standard error or p-value.
    df_resid : int
        n - H + 1 - k, for n rows, H strata and k coefficients.
    separated : list of str
        The terms with separation.
    """

    def __init__(
        self, model: Model, regression: Regression, predictor: Predictor | None = None, **text: Any
    ) -> None:
        data = model.data
        self._regression, self._transform = regression, data.basis.transform
        linear = Linear(data.family, self._transform, regression.params)
        super().__init__(model, predictor or linear, **text)
        self._names, width = pd.Index(model.exog_names), len(regression.params)
        self.use_t = regression.use_t
        self._profile_limits: dict[float, list[list[float]]] = {}
        self.df_resid = (data.sample.df + 1 if self.use_t else self.nobs) - width
        self.df_model = width - ("Intercept" in self._names)
        self._infinite = self._is_infinite(self._transform)
        self.separated = data.encoder.coding.terms_of(self._infinite)
        if self.separated:
            self.warnings.append(self._separation_message())
            warn(self.warnings[-1])

    def _separation_message(self) -> str:
        observed = self.model.data.observed
        cases, others = observed.inputs.x[observed.y > 0], observed.inputs.x[observed.y == 0]
        apart = (cases.min(axis=0) > others.max(axis=0)) | (cases.max(axis=0) < others.min(axis=0))
        alone = observed.encoder.coding.terms_of(apart)
        return (
            f"Separation in {listing(self.separated, 12)}: some rows are predicted perfectly"
            f"{f' (all of them, by {listing(alone)} alone)' * bool(alone)}, so "
            f"{listing(self._names[self._infinite])} has no finite estimate and no p-value. Merge "
            "levels, drop the term, or use method='prior' with bias='firth'."
        )

    def _is_infinite(self, working: Array) -> Array:
        separation = self._regression.separation
        return separation.touches(working) if separation else np.zeros(len(working), dtype=bool)

    @cached_property
    def _covariance(self) -> Array:
        if self._regression.covariance is None:
            return np.full(self._transform.shape, np.nan)
        covariance = self._regression.covariance()
        if self.df_resid < 1:
            raise ValueError(
                f"{self.nobs} rows leave no degrees of freedom for {len(self._names)} coefficients "
                "and the strata. Use fewer terms or fewer strata."
            )
        return covariance

    @property
    def _df(self) -> float:
        return self.df_resid if self.use_t else np.inf

    def _errors(self, working: Array) -> Array:
        errors = np.sqrt(row_variances(working, self._covariance))
        return np.where(self._is_infinite(working), np.nan, errors)

    def _effects(self, working: Array) -> Array:
        effects = working @ self._regression.params
        return np.where(self._is_infinite(working), np.copysign(np.inf, effects), effects)

    @property
    def params(self) -> pd.Series:
        return pd.Series(self._effects(self._transform), self._names)

    @property
    def bse(self) -> pd.Series:
        return pd.Series(self._errors(self._transform), self._names)

    @property
    def tvalues(self) -> pd.Series:
        return self.params / self.bse

    @property
    def pvalues(self) -> pd.Series:
        if self._profiles_by_default:
            return pd.Series(self._profile_pvalues, self._names, copy=True)
        return 2 * upper_tail(self.tvalues.abs(), self._df)

    @cached_property
    def _profile_pvalues(self) -> list[float]:
        return [self.lr_test(row).pvalue for row in np.eye(len(self._names))]

    @property
    def _profiles_by_default(self) -> bool:
        return bool(self._regression.profile and self._regression.profile.is_default)

    @property
    def fittedvalues(self) -> pd.Series:
        return self.predict()

    @property
    def subsampling_share(self) -> pd.Series:
        """The share of each coefficient's variance that measuring the whole cohort would remove."""
        data, regression = self.model.data, self._regression
        if not data.core.has_phase_one or self.model.method == "none":
            return pd.Series(np.nan, self._names)
        x, observed = data.basis.x, data.observed
        eta = x @ regression.params + observed.inputs.offset
        directions = regression.separation.determined if regression.separation else None
        census = GLMFit(
            x, observed.y, observed.weights, data.family, regression.params, eta, True, directions
        )
        phase_one = row_variances(self._transform, data.sample.phase_one(census.influence()))
        return (1 - phase_one / self.bse**2).clip(0, 1)

    def cov_params(self) -> pd.DataFrame:
        """The covariance of the coefficients."""
        covariance = self.model.data.basis.covariance(self._covariance)
        covariance[self._infinite] = covariance[:, self._infinite] = np.nan
        return pd.DataFrame(covariance, self._names, self._names)

    def conf_int(self, alpha: float = 0.05, *, method: str | None = None) -> pd.DataFrame:
        """Confidence limits, in the columns 0 and 1.

        `method` is "wald" or, for Firth's and the maximum-likelihood fit, "profile". The default
        is "profile" for Firth's.
        """
        choose("method", method, (None, "wald", "profile"))
        if method == "wald" or not (method or self._profiles_by_default):
            limits = interval(self.params, self.bse, self._df, alpha)
        else:
            profile, cutoff = self._profile(), critical_value(alpha, np.inf)
            if alpha not in self._profile_limits:
                self._profile_limits[alpha] = [
                    [
                        profile_limit(profile.likelihood, profile.best, row, side * root)
                        for side in (-1, 1)
                    ]
                    for row in self._transform
                    for root in [cutoff * np.sqrt(self._design_effect(row[None]))]
                ]
            limits = np.array(self._profile_limits[alpha])
        return pd.DataFrame(limits, self._names)

    def _profile(self) -> Profile:
        if self._regression.profile is None or self.separated:
            raise OptionError(
                "Profile likelihood needs bias='firth', or method='ml' without separation. "
                "Otherwise use wald_test and Wald intervals."
            )
        return self._regression.profile

    def _design_effect(self, working: Array) -> float:
        """How much of the likelihood's variance is real: fixed sample sizes remove some of it."""
        implied = working @ self._profile().covariance @ working.T
        return np.trace(np.linalg.solve(implied, working @ self._covariance @ working.T)) / len(
            working
        )

    def _constraints(self, hypothesis: Any) -> tuple[Array, Array, list[str]]:
        matrix, values, labels = read_constraints(hypothesis, self.model.data.encoder.coding)
        return matrix @ self._transform, values, labels

    def t_test(self, r_matrix: Any) -> Contrasts:
        """Test linear combinations one by one: text such as ``"x1 = x2"``, or rows of a matrix."""
        working, values, labels = self._constraints(r_matrix)
        effects, errors = self._effects(working), self._errors(working)
        return Contrasts(
            "Linear contrasts",
            pd.Series(effects, labels),
            pd.Series(errors, labels),
            self._df,
            null=values,
        )

    def wald_test(self, r_matrix: Any, *, use_f: bool | None = None, scalar: bool = True) -> Test:
        """Test linear combinations jointly. Takes what `t_test` does, or the name of a term.

        `scalar` is there for code written for statsmodels; results are always scalars.
        """
        working, values, labels = self._constraints(r_matrix)
        chi2, rank = np.nan, len(working)
        if not np.isnan(self._errors(working)).any():
            effects = working @ self._regression.params - values
            chi2, rank = quadratic_form(effects, working @ self._covariance @ working.T)
        df = self.df_resid if (self.use_t if use_f is None else use_f) else np.inf
        return Test.from_chi2(
            "Wald test", chi2, rank, df, facts=[("Hypothesis", ", ".join(labels))]
        )

    def f_test(self, r_matrix: Any) -> Test:
        """`wald_test` in its F form."""
        return self.wald_test(r_matrix, use_f=True)

    def wald_test_terms(self, *, skip_single: bool = False, scalar: bool = True) -> Table:
        """A Wald test of all the coefficients of each term. R: ``regTermTest``."""
        rows = {}
        for term, columns in self.model.data.encoder.coding.slices.items():
            if columns.stop - columns.start > skip_single:
                test = self.wald_test(np.eye(len(self._names))[columns])
                rows[term] = (test.statistic, test.pvalue, test.df_num, self.df_resid)
        names = ["statistic", "pvalue", "df_constraint", "df_denom"]
        frame = pd.DataFrame(list(rows.values()), list(rows), names).iloc[:, : 3 + self.use_t]
        return Table(Summary(f"Wald {'F' if self.use_t else 'chi2'} tests of terms", frame))

    def lr_test(self, r_matrix: Any) -> Test:
        """The profile likelihood-ratio test of what `wald_test` takes."""
        profile = self._profile()
        working, values, labels = self._constraints(r_matrix)
        if np.linalg.matrix_rank(working / np.linalg.norm(working, axis=1)[:, None]) < len(working):
            raise ValueError("One of the constraints follows from the others. Drop it.")
        chi2 = likelihood_ratio(profile.likelihood, profile.best, working, values)
        facts = [("Hypothesis", ", ".join(labels))]
        statistic = chi2 / self._design_effect(working)
        return Test("Profile likelihood-ratio test", statistic, len(working), facts=facts)

    def _corrected(self, inputs: Inputs) -> Array:
        if self.ensemble or not self.model.data.family.is_logistic or self._profiles_by_default:
            raise OptionError(
                "correction='king-zeng' is defined only for logistic regression without "
                "resampling or Firth's penalty."
            )
        variance = self._errors(inputs.x @ self._transform) ** 2
        return king_zeng_risk(self.predictor.predict(inputs), variance)

    def get_prediction(
        self, frame: Any = None, *, offset: Any = None, exposure: Any = None
    ) -> Prediction:
        """Predicted risks, or means, with intervals built on the link's scale."""
        inputs, complete, index = self._rows(frame, offset, exposure)
        eta, errors = np.full((2, len(index)), np.nan)
        family, predictor = self.model.data.family, self.predictor
        if complete.any():
            if isinstance(predictor, Linear):
                eta[complete] = predictor.eta(inputs)
            else:
                eta[complete] = family.link(predictor.predict(inputs))
            errors[complete] = self._errors(inputs.x @ self._transform)
        return Prediction(family, eta, errors, self._df, index)

    def standardize(self, exposure: str, *, values: Any = None) -> Estimates:
        """The population's risk if everyone had each exposure, with differences and ratios.

        R: ``svypredmeans``. The estimates are causal only if the formula holds all confounders.

        Parameters
        ----------
        exposure : str
            A column that the formula uses.
        values : list, optional
            The values to set, the reference first; by default, all its levels.
        """
        return standardised_risks(self.model, self._regression, exposure, values)

    def check_model(self) -> Test:
        """Test this prior-corrected or maximum-likelihood fit against the weighted one.

        They agree if the model is right. If they differ, only the weighted fit still estimates
        what the whole cohort would have given.
        """
        return model_check(self.model, self._regression)

    @property
    def ratio_name(self) -> str | None:
        """What an exponentiated coefficient is, if anything."""
        family = self.model.data.family
        if family.link_name == "Log":
            is_risk = np.isin(self.model.data.observed.y, (0, 1)).all()
            if is_risk and not self.model.data.encoder.formula.offsets:
                return "risk ratio"
            return "rate ratio" if family.has_fixed_scale else "ratio of means"
        return "odds ratio" if family.is_logistic else None

    def to_frame(self, exp: bool = False, *, alpha: float = 0.05) -> pd.DataFrame:
        """The coefficient table. With ``exp=True``, odds, risk or rate ratios."""
        limits = self.conf_int(alpha).set_axis(["lower", "upper"], axis=1)
        if not exp:
            columns = {"estimate": self.params, "se": self.bse, "statistic": self.tvalues}
            return pd.DataFrame({**columns, "pvalue": self.pvalues, **limits})
        if self.ratio_name is None:
            raise OptionError("exp=True gives ratios only under a logit or log link.")
        with np.errstate(over="ignore"):
            ratios = np.exp(pd.DataFrame({self.ratio_name: self.params, **limits}))
        return ratios.assign(pvalue=self.pvalues)

    def summary(self, alpha: float = 0.05, *, exp: bool = False) -> Summary:
        """The coefficients, with the design, the method and its assumption."""
        letter = "t" if self.use_t else "z"
        names = {
            "estimate": "coef",
            "se": "std err",
            "statistic": letter,
            "pvalue": f"P>|{letter}|",
        }
        names |= {"lower": f"[{alpha / 2:g}", "upper": f"{1 - alpha / 2:g}]"}
        table = self.to_frame(exp, alpha=alpha).rename(columns=names).dropna(axis=1, how="all")
        facts = [*self.facts(), ("Df residuals", f"{self.df_resid:,}")]
        shares = self.subsampling_share.dropna()
        if len(shares):
            text = f"{shares.min():.0%} to {shares.max():.0%} of a coefficient's variance"
            facts.append(("Subsampling", f"{text} (median {shares.median():.0%})"))
        elif self.model.method != "none" and not self.model.data.core.has_phase_one:
            facts.append(("Subsampling", "100% of the variance, as there is no phase one"))
        return Summary(self.title, table, facts, [*self.notes(), *self._regression.notes])

    def plot(self, ax: Any = None) -> Any:
        """Draw a forest plot, of ratios where the link gives them, and return the axes."""
        name = self.ratio_name
        frame = self.to_frame(bool(name)).drop("Intercept", errors="ignore")
        label = f"{name or 'coefficient'} (95% interval)".capitalize()
        return interval_plot({"": frame}, label, reference=bool(name), log=bool(name), ax=ax)
