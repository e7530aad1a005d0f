"""What every fit with coefficients can do, whether or not it predicts."""

from functools import cached_property

from twophase.checks import listing
from twophase.design.known import unused_columns
from twophase.display.summary import Summary
from twophase.inference.coefficients import Coefficients
from twophase.inference.covariance import Covariance, SmallSampleCovariance
from twophase.inference.estimates import DECIDING
from twophase.regression.effects import Effects
from twophase.regression.estimator import Estimator, Solution


class CoefficientResults(Effects):
    """A fitted model with coefficients.

    Attributes
    ----------
    cov_type : str
        The kind of covariance.
    bias : str or None
        The small-sample correction of the coefficients.
    """

    _separation_remedy = "Merge levels, drop the term, or use method='prior' with bias='firth'."

    def _add_coefficients(self, estimator: Estimator, solution: Solution) -> None:
        model = self.model
        Coefficients.__init__(
            self, model.coding, model.basis.transform, solution.params, solution.separation
        )
        self.estimator, self.solution = estimator, solution
        self.cov_type, self.bias, self.use_t = estimator.cov_type, estimator.bias, estimator.use_t
        self.df_resid = (model.domain.df + 1 if self.use_t else self.nobs) - len(solution.params)
        self._facts.append(("Covariance type", self.cov_type))
        if self.use_t and self.cov_type != "model":
            self._facts.append(model.parts.scheme.variance_fact)
        self._notes += estimator.notes
        if self.separated:
            self._warn(self._separation_message())

    @property
    def has_small_sample_variance(self) -> bool:
        return isinstance(self._covariance, SmallSampleCovariance)

    def _separation_message(self) -> str:
        data = self.model.data
        cases, others = data.x[data.y > 0], data.x[data.y == 0]
        apart = (cases.min(axis=0) > others.max(axis=0)) | (cases.max(axis=0) < others.min(axis=0))
        alone = data.encoder.coding.terms_of(apart)
        extent = f" (all of them, by {listing(alone)} alone)" if alone else ""
        return (
            f"Separation in {listing(self.separated, 12)}: some rows are predicted perfectly"
            f"{extent}, so {listing(self._names[self._infinite])} has no finite estimate and no "
            f"p-value. {self._separation_remedy}"
        )

    def _estimate_covariance(self) -> Covariance:
        covariance = self.estimator.covariance(self.solution, self.model.domain)
        domain = self.model.domain
        has_own_df = domain.units is not None and domain.scheme.small_sample and domain.df > 0
        if self.df_resid < 1 and not has_own_df:
            raise ValueError(
                f"The rows, or their clusters, leave no degrees of freedom for {len(self._names)} "
                "coefficients and the strata. Use fewer terms or fewer strata."
            )
        return covariance

    def summary(self, alpha: float = 0.05, *, exp: bool = False) -> Summary:
        """The coefficients, with the design, the method and its assumption."""
        table = self._summary_table(alpha, exp)
        facts = [*self.facts(), ("Df residuals", f"{self.df_resid:,}"), *self._subsampling]
        return Summary(self.title, table, facts, self.notes())

    @cached_property
    def _subsampling(self) -> list[tuple[str, str]]:
        return []

    def _keep_readable_rows(self) -> None:
        vars(self)["_readable_rows"] = self._readable_rows

    def _drop_rows(self) -> None:
        self._keep_readable_rows()
        super()._drop_rows()
        self._keep_only_the_covariance_matrix()
        del self.solution, self.estimator

    def notes(self) -> list[str]:
        """What the summary states below its table."""
        return [*super().notes(), *self._variance_notes, *self._cohort_notes]

    @cached_property
    def _cohort_notes(self) -> list[str]:
        model = self.model
        if getattr(model, "method", "") != "weighted" or model.parts.calibration:
            return []
        if not (names := unused_columns(model.parts, model.data.encoder.formula.columns)):
            return []
        return [
            f"This fit leaves unused what the cohort knows of {listing(names)} outside the sample. "
            "method='raking' uses it, with no more assumptions, and is often much more precise."
        ]

    @cached_property
    def _variance_notes(self) -> list[str]:
        notes, shares = [], self._covariance.deciding_share(self._transform)
        if (decided := (shares > DECIDING) & ~self._infinite).any():
            remedy = "sampling more rows like them, where allocate() puts them"
            if self.model.data.units is not None:
                remedy = "more clusters"
            elif self.cov_type == "design-based" and self.ratio_name == "odds ratio":
                remedy = f"method='ml' or 'prior', if the model is right; or {remedy}"
            notes.append(
                f"A few rows decide {listing(self._names[decided])}: three hold up to "
                f"{shares[decided].max():.0%} of the variance. The intervals allow for that. More "
                f"precise would be {remedy}."
            )
        if (lacking := self.bse.isna() & ~self._infinite).any() and self.cov_type:
            notes.append(
                f"{listing(self._names[lacking])} rests on a single row or cluster, which leaves "
                "no degrees of freedom for a standard error. Merge levels."
            )
        return notes
