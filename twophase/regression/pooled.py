"""One regression, fitted to several imputations."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from twophase.checks import listing, quietly, warn
from twophase.estimators.separation import Separation
from twophase.fitting.exposure import Exposure
from twophase.fitting.model import Model
from twophase.fitting.results import Results
from twophase.inference.coefficients import Coefficients
from twophase.inference.covariance import Covariance
from twophase.inference.estimates import Estimates
from twophase.inference.pooling import PooledCovariance, pooled_estimates, pooled_values
from twophase.regression.coefficient_results import CoefficientResults
from twophase.regression.effect import Effect
from twophase.regression.prediction import Prediction


class PooledResults(CoefficientResults):
    """The results of ``missing="impute"`` and of `pool`, with the tests and tables of the others.

    Attributes
    ----------
    results : list
        The fit to each imputation.
    missing_share : Series
        The part of each coefficient's variance that is due to the gaps.
    """

    def __init__(self, results: Sequence[CoefficientResults]) -> None:
        self.results, first = list(results), results[0]
        Results.__init__(self, first.model, first.predictor)
        self._each = np.array([each._transform @ each._values for each in results])
        itself, separation = np.eye(self._each.shape[1]), None
        if (is_infinite := np.any([each._infinite for each in results], axis=0)).any():
            separation = Separation(np.empty(0), itself[:, is_infinite], np.ones(len(itself)))
        Coefficients.__init__(self, first._coding, itself, self._each.mean(axis=0), separation)
        self.ratio_name, self.cov_type, self.bias = first.ratio_name, first.cov_type, first.bias
        self.use_t, self.df_resid = True, first.df_resid
        self.warnings = list(dict.fromkeys(text for each in results for text in each.warnings))
        self._facts = [*first._facts, ("Pooled", f"{len(results)} imputations, by Rubin's rules")]
        self._notes = list(first._notes)

    def _estimate_covariance(self) -> Covariance:
        first = self.results[0]
        matrices = [r._transform @ r._covariance.matrix @ r._transform.T for r in self.results]
        return PooledCovariance.of(
            self._each, np.array(matrices), first._covariance, first._transform
        )

    @property
    def has_small_sample_variance(self) -> bool:
        return self.results[0].has_small_sample_variance

    @cached_property
    def missing_share(self) -> pd.Series:
        assert isinstance(self._covariance, PooledCovariance)
        shares = self._covariance.missing_share(self._transform)
        return pd.Series(np.where(self._infinite, np.nan, shares), self._names)

    @cached_property
    def _subsampling(self) -> list[tuple[str, str]]:
        shares = self.missing_share
        return [
            ("Due to gaps", f"{shares.min():.0%} to {shares.max():.0%} of a coefficient's variance")
        ]

    def _of_each(self, method: str, *arguments: Any, **options: Any) -> list[Any]:
        if not hasattr(self.results[0], method):
            raise ValueError(f"The fits that were pooled have no {method}().")
        first = getattr(self.results[0], method)(*arguments, **options)
        with quietly():
            return [first, *(getattr(r, method)(*arguments, **options) for r in self.results[1:])]

    def predict(self, frame: Any = None, **options: Any) -> pd.Series:
        """The mean of the imputations' predictions, on the scale of the link."""
        each = self._of_each("predict", frame, **options)
        with np.errstate(all="ignore"):
            eta = np.mean([self.model.family.link(risks.to_numpy()) for risks in each], axis=0)
        return each[0].where(each[0].isna(), self.model.family.predicted(eta))

    def get_prediction(self, frame: Any = None, **options: Any) -> Prediction:
        """Those predictions, with intervals."""
        each = self._of_each("get_prediction", frame, **options)
        eta, errors, df = pooled_values(*np.stack([(p.eta, p.se_eta, p.df) for p in each], axis=1))
        return replace(each[0], eta=eta, se_eta=errors, df=df)

    def standardize(self, exposure: str, **options: Any) -> Estimates:
        """As for one fit, pooled."""
        self.model.require_rows()
        options["values"] = Exposure.of(self.model.data, exposure).values(options.get("values"))
        return pooled_estimates(self._of_each("standardize", exposure, **options))

    def interaction(self, first: str, second: str, **options: Any) -> Any:
        """As for one fit, pooled."""
        if not self.results[0]._has_risks(options.get("time")):
            return super().interaction(first, second, **options)
        return pooled_estimates(self._of_each("interaction", first, second, **options))

    def attributable_fraction(self, exposure: str, **options: Any) -> Estimates:
        """As for one fit, pooled."""
        return pooled_estimates(self._of_each("attributable_fraction", exposure, **options))

    def _drop_rows(self) -> None:
        self._keep_readable_rows()
        for each in self.results:
            each.remove_data()
        self.model = self.results[0].model
        self._keep_only_the_covariance_matrix()


def fit_imputations(model: Model) -> Any:
    """The model's results, pooled if it has imputations."""
    first = model.procedure.fit(model)
    if not model.imputed:
        return first
    with quietly():
        results = PooledResults([first, *(m.procedure.fit(m) for m in model.other_imputations())])
    for message in results.warnings:
        if message not in first.warnings:
            warn(message)
    return results


def _refuse_unlike(first: CoefficientResults, other: CoefficientResults, number: int) -> None:
    ours, theirs = first.model, other.model
    if (ours.formula, ours.title, ours.procedure.description, first.nobs) != (
        theirs.formula,
        theirs.title,
        theirs.procedure.description,
        other.nobs,
    ) or ours.exog_names != theirs.exog_names:
        raise ValueError(
            f"Fit number {number} differs from the first in its formula, method, rows or levels. "
            "Pool one analysis, repeated on each imputation of the same rows."
        )
    expressions = ours.data.encoder.formula.factors.values()
    if learnt := [each.code for each in expressions if each.learns]:
        recoded = theirs.data.encoder.matrix(ours.data.columns, len(ours.data))
        if not np.allclose(recoded, ours.data.x, rtol=1e-9, atol=1e-12):
            raise ValueError(
                f"{listing(learnt)} takes its centre or knots from each imputation, so the "
                "coefficients mean different things. Write those constants into the formula."
            )


def pool(results: Iterable[Any]) -> Any:
    """Combine one analysis of each of your own imputations, by Rubin's rules. R: ``MIcombine``.

    Parameters
    ----------
    results : list
        Fitted regressions, or tables of estimates such as those of `Design.mean`.

    Returns
    -------
    PooledResults or Estimates

    References
    ----------
    Barnard and Rubin (1999), Biometrika 86:948.

    Examples
    --------
    >>> import pandas as pd, twophase as tp
    >>> completed = [pd.DataFrame({"x": [1, 2, 3, guess], "w": 10}) for guess in (2, 4, 6)]
    >>> means = [tp.WeightedDesign(frame, weights="w").mean("~ x") for frame in completed]
    >>> print(tp.pool(means).estimate["x"])
    2.5
    """
    each = list(results.values() if isinstance(results, dict) else results)
    if len(each) < 2:
        raise ValueError("Pooling needs the results of at least 2 imputations.")
    if any(isinstance(table, Effect) for table in each):  # its tests and curve need the fits
        raise TypeError("Pool the fits, and then call effect() on the result.")
    if all(isinstance(table, Estimates) for table in each):
        return pooled_estimates(each)
    if not all(isinstance(r, CoefficientResults) and type(r) is not PooledResults for r in each):
        raise TypeError("pool() takes a list of fitted regressions, or of tables of estimates.")
    for number, result in enumerate(each, 1):
        result.model.require_rows()
        _refuse_unlike(each[0], result, number)
    return PooledResults(each)
