"""Each regression's results, with the methods that apply to it."""

from twophase.checks import OptionError
from twophase.estimators.profile import Profile
from twophase.inference.likelihood_ratio import ProfiledCoefficients
from twophase.regression.coefficient_results import CoefficientResults
from twophase.regression.model_check import ModelCheck
from twophase.regression.results import RegressionResults
from twophase.regression.standardization import GLMStandardization


class WeightedResults(GLMStandardization, RegressionResults):
    """The results of ``method="weighted"``. Those of every other GLM are alike.

    Only "weighted", "prior" and "ml" have `standardize`.

    Attributes
    ----------
    params, bse, tvalues, pvalues : Series
        Under separation, ±inf with no standard error or p-value.
    df_resid : int
        n - H + 1 - k, for n rows, H strata and k coefficients.
    separated : list of str
        The terms with separation.
    nobs : int
        The phase-two rows used.
    warnings : list of str
        What the fit warned of.
    """


class PriorResults(ModelCheck, GLMStandardization, RegressionResults):
    """A prior-corrected logistic regression. It has all that `WeightedResults` has."""


class ProfiledResults(ProfiledCoefficients, CoefficientResults):
    """The results of an estimator that maximises a likelihood."""

    @property
    def _profiles_by_default(self) -> bool:  # type: ignore[override]
        return self.bias == "firth"

    @property
    def _profile(self) -> Profile:
        self.model.require_rows()
        if self.solution.profile is None or self.separated:
            raise OptionError(
                "There is no profile likelihood under separation or 'king-zeng'. Use bias='firth'."
            )
        return self.solution.profile


class FirthResults(ProfiledResults, RegressionResults):
    """The results of ``method="none"`` with Firth's penalty."""


class LikelihoodResults(FirthResults, PriorResults):
    """The results of "ml", and of "prior" with Firth's penalty: all that `PriorResults` has.

    Firth's fit with ``method="none"`` has these two methods too.
    """
