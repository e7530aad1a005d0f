"""The resampling corrections of Krautenbacher, Theis and Fuchs (2017), as model classes."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import partial
from typing import Any, ClassVar

import numpy as np

from twophase.arrays import Array
from twophase.checks import OptionError, choose, whole_number
from twophase.design.base import Design
from twophase.learners.glm import LinearMember
from twophase.limits import MAX_TRAINING_ROWS
from twophase.models.base import Model, Predictor, fold_predictors
from twophase.models.ensemble import Ensemble, fit_ensemble
from twophase.models.recalibration import Rescaled, levelled
from twophase.models.regression import Regression, checked_fit, design_covariance
from twophase.models.regression_results import RegressionResults
from twophase.models.results import Results, ensemble_text
from twophase.parallel import Workers, child_seed, random_stream
from twophase.resampling import corrections, synthetic
from twophase.resampling.corrections import Correction, ip_weights
from twophase.resampling.distributions import read_distribution
from twophase.resampling.training import Observed


class Resampled(Model):
    """The arguments that the resampling corrections share, beyond those of `Model`.

    Parameters
    ----------
    integer_weights : bool
        Round each relative weight, as the paper does. By default each stratum's total is
        rounded, which keeps the population's shares.
    recalibrate : bool
        Check the mean risk on held-out rows, and rescale the risks if it misses the prevalence.
        Flexible learners memorise repeated rows, and then overstate every risk. The ranking,
        and so the AUC, is the same either way.
    """

    source = "Krautenbacher, Theis and Fuchs 2017"
    assumption = "only that the design is as stated"
    default_size = 100
    has_intervals: ClassVar[bool] = True

    def __init__(
        self,
        formula: str,
        design: Design,
        *,
        integer_weights: bool = False,
        recalibrate: bool = True,
        **shared: Any,
    ) -> None:
        super().__init__(formula, design, **shared)
        self.integer_weights = choose("integer_weights", integer_weights, (False, True))
        self.recalibrate = choose("recalibrate", recalibrate, (False, True))
        if not self.data.family.is_binary:
            raise OptionError(
                f"method={self.method!r} is for a binary outcome. Use method='weighted'."
            )

    @abstractmethod
    def _correction(self, observed: Observed, weights: Array, seed: int) -> Correction: ...

    def _ensemble(self, size: int, observed: Observed, seed: int, workers: Workers) -> Ensemble:
        correction = self._correction(observed, ip_weights(observed, self.integer_weights), seed)
        return fit_ensemble(correction, self.learner, size, seed, workers)

    def _levelled(self, ensemble: Ensemble, seed: int, workers: Workers) -> Predictor:
        observed = ensemble.correction.observed
        is_weighted_fit = self.is_glm and isinstance(ensemble.correction, corrections.Oversampling)
        too_few = min(observed.y.sum(), (1 - observed.y).sum()) < 5
        if not self.recalibrate or is_weighted_fit or too_few:
            return ensemble
        if not (self.learner.memorises and ensemble.correction.repeats_rows):
            risks = ensemble.predict(observed.inputs)
            return levelled(ensemble, risks, observed, is_spiky=self.learner.memorises)
        # Only the mean of the members' risks is needed, and a few members give it.
        is_large = isinstance(ensemble.correction, synthetic.Synthetic)
        size = max(self.n_estimators // (25 if is_large else 5), min(self.n_estimators, 2))
        folds = observed.folds(5, random_stream(seed, 2), spread_ties=True)
        threads = self.learner.suits_threads
        held_out, shares = np.empty(len(observed)), []
        train = partial(self._ensemble, size)
        for rows, part in fold_predictors(
            train, observed, folds, child_seed(seed, 3), workers, threads
        ):
            held_out[rows] = part.predict(observed.inputs.take(rows))
            shares.append(part.case_shares.mean())
        if not any(shares):  # folds that drew no case say nothing of the level
            return ensemble
        # How many cases the folds' bags happened to draw says nothing about this ensemble.
        held_out *= ensemble.case_shares.mean() / np.mean(shares)
        return levelled(ensemble, held_out, observed, is_spiky=True)

    def train(self, observed: Observed, seed: int, workers: Workers) -> Predictor:
        return self._levelled(
            self._ensemble(self.n_estimators, observed, seed, workers), seed, workers
        )

    def _facts(self, ensemble: Ensemble) -> list[tuple[str, str]]:
        weights = ensemble.correction.weights
        rounded = "each rounded" if self.integer_weights else "each stratum's total rounded"
        return [("IP weights", f"{weights.min():.4g} to {weights.max():.4g}, {rounded}")]

    def fit(self) -> Results:
        """Fit the model."""
        # Made first, so that collinear terms are refused before any bag is fitted.
        basis = self.data.basis if self.is_glm else None
        ensemble = self._ensemble(self.n_estimators, self.data.observed, self.seed, self.workers)
        predictor = self._levelled(ensemble, self.seed, self.workers)
        notes = []
        if isinstance(predictor, Rescaled):
            notes.append(
                f"The mean risk came to {predictor.mean:.4g}, for a prevalence of "
                f"{predictor.prevalence:.4g}, so the risks are rescaled. Their order is unchanged."
            )
        text = ensemble_text(self, ensemble, self._facts(ensemble), notes)
        if basis is None:
            return Results(self, predictor, **text)
        return RegressionResults(self, self._regression(ensemble), predictor, **text)

    def _regression(self, ensemble: Ensemble) -> Regression:
        """Every correction aims at the weighted fit, and so has that fit's variance."""
        data = self.data
        fit, separation = checked_fit(
            data, ensemble.correction.weights, data.observed.inputs.offset
        )
        influence = partial(fit.influence, data.observed.weights)
        covariance = (
            partial(design_covariance, data.sample, influence) if self.has_intervals else None
        )
        notes = ["Standard errors are the design's, as for a weighted fit."]
        if not self.has_intervals:
            notes = [
                "No standard errors are shown: interpolation shrinks the features' spread, which "
                "biases the coefficients. Use method='weighted' for inference."
            ]
        params = fit.params
        if isinstance(ensemble.correction, synthetic.Synthetic):
            params = np.mean(
                [m.params for m in ensemble.members if isinstance(m, LinearMember)], axis=0
            )
            if self.n_estimators < 20 and self.has_intervals:
                notes.append(
                    "With under 20 bags, the coefficients also carry noise from the draws."
                )
        elif ensemble.correction.is_bagged:
            # A mean over small bags would carry their noise, their bias and any separation.
            notes.append("Coefficients are the limit of the bags pooled; risks are their average.")
        return Regression(params, covariance, separation=separation, notes=tuple(notes))


class IPOversampling(Resampled):
    """Repeat each row by its inverse-probability weight. Arguments: see `Resampled` and `Model`.

    Examples
    --------
    >>> import twophase as tp
    >>> d = tp.TwoPhaseDesign(tp.datasets.leprosy(), "~ leprosy", subset="sampled")
    >>> len(tp.IPOversampling("leprosy ~ age + scar", d).fit().training_set())
    80882
    """

    method = "oversampling"
    title = "inverse-probability oversampling"

    def _correction(self, observed: Observed, weights: Array, seed: int) -> Correction:
        return corrections.Oversampling(observed, weights)


class IPBagging(Resampled):
    """Bootstrap in proportion to the weights. Arguments: see `Resampled` and `Model`.

    Examples
    --------
    >>> import twophase as tp
    >>> d = tp.TwoPhaseDesign(tp.datasets.wilms(), "~ relapse + local_histology", subset="sampled")
    >>> len(tp.IPBagging("relapse ~ stage + histology", d, seed=1).fit().training_set())
    1142
    """

    method = "bagging"
    title = "inverse-probability bagging"

    def _correction(self, observed: Observed, weights: Array, seed: int) -> Correction:
        return corrections.Bagging(observed, weights)


class Costing(Resampled):
    """Zadrozny's rejection sampling, without repeats. Arguments: see `Resampled` and `Model`.

    Examples
    --------
    >>> import twophase as tp
    >>> d = tp.TwoPhaseDesign(tp.datasets.wilms(), "~ relapse + local_histology", subset="sampled")
    >>> tp.Costing("relapse ~ stage + histology", d, seed=1).fit().training_set().index.is_unique
    True
    """

    method = "costing"
    title = "costing"

    def _correction(self, observed: Observed, weights: Array, seed: int) -> Correction:
        return corrections.Costing(observed, weights)


class WithSyntheticRows(Resampled):
    """The arguments of the corrections that make new rows, beyond those of `Resampled`.

    Parameters
    ----------
    max_rows : int
        Larger training sets are thinned to this size, and weighted.
    continuous : list of str
        Two-valued numbers to perturb as if they were continuous, as the paper does.
    """

    def __init__(
        self,
        formula: str,
        design: Design,
        *,
        max_rows: int = 250_000,
        continuous: Sequence[str] = (),
        **shared: Any,
    ) -> None:
        super().__init__(formula, design, **shared)
        self.max_rows = whole_number("max_rows", max_rows)
        self.continuous = [continuous] if isinstance(continuous, str) else list(continuous)
        if max_rows > MAX_TRAINING_ROWS:
            raise OptionError(f"max_rows={max_rows:,} is past the limit of {MAX_TRAINING_ROWS:,}.")
        if not self.data.core.strata.variables:
            raise ValueError(
                f"method={self.method!r} makes rows within strata, and this design has none. Give "
                "it strata=, or use 'prior', 'blend', 'oversampling', 'bagging' or 'costing'."
            )


class ModifiedSMOTE(WithSyntheticRows):
    """Interpolate between neighbours within each stratum, up to its weight.

    Parameters
    ----------
    formula, design, **shared
        See `WithSyntheticRows`, `Resampled` and `Model`.
    k : int
        The number of neighbours.

    Examples
    --------
    >>> import twophase as tp
    >>> d = tp.TwoPhaseDesign(tp.datasets.leprosy(), "~ leprosy", subset="sampled")
    >>> rows = tp.ModifiedSMOTE("leprosy ~ age + scar", d, seed=1).fit().training_set()
    >>> sorted(rows["scar"].unique().tolist())
    [0.0, 1.0]
    """

    method = "smote"
    title = "modified SMOTE"
    assumption = "that points between neighbours in a stratum are plausible rows"
    has_intervals = False

    def __init__(self, formula: str, design: Design, *, k: int = 5, **shared: Any) -> None:
        super().__init__(formula, design, **shared)
        self.k = whole_number("k", k)

    def _correction(self, observed: Observed, weights: Array, seed: int) -> Correction:
        return synthetic.SMOTE(observed, weights, self.max_rows, self.continuous, self.k)


class WithDistribution(WithSyntheticRows):
    """The argument of the corrections that fit a distribution, beyond `WithSyntheticRows`.

    Parameters
    ----------
    distribution : {"normal", "t", "mixture", "copula"} or Distribution
        For the continuous features in each stratum. `plot_synthetic` shows how well it fits.
    """

    _kind: ClassVar[type[synthetic.FromDistribution]]

    def __init__(
        self, formula: str, design: Design, *, distribution: Any = "normal", **shared: Any
    ) -> None:
        super().__init__(formula, design, **shared)
        self.distribution = read_distribution(distribution)

    def _correction(self, observed: Observed, weights: Array, seed: int) -> Correction:
        rng = random_stream(seed, 4)
        return self._kind(observed, weights, self.max_rows, self.continuous, self.distribution, rng)

    def _facts(self, ensemble: Ensemble) -> list[tuple[str, str]]:
        assert isinstance(ensemble.correction, synthetic.FromDistribution)
        drawn = (
            f"{type(self.distribution).__name__}, for {ensemble.correction.features.description}"
        )
        return [*super()._facts(ensemble), ("Distribution", drawn)]


class StochasticIPOversampling(WithDistribution):
    """Oversample, then add noise that restores each stratum's covariance (algorithm 1).

    Arguments: see `WithDistribution` and the classes that it names.

    Examples
    --------
    >>> import twophase as tp
    >>> d = tp.TwoPhaseDesign(tp.datasets.leprosy(), "~ leprosy", subset="sampled")
    >>> result = tp.StochasticIPOversampling("leprosy ~ age", d, n_estimators=5, seed=1).fit()
    >>> result.training_set()["age"].nunique() > 80_000
    True
    """

    method = "stochastic"
    title = "stochastic inverse-probability oversampling"
    assumption = "that the noise suits the continuous features in each stratum"
    _kind = synthetic.StochasticOversampling


class ParametricIPBagging(WithDistribution):
    """Draw every bag afresh from a distribution fitted to each stratum (algorithm 2).

    Arguments: see `WithDistribution` and the classes that it names.

    Examples
    --------
    >>> import twophase as tp
    >>> d = tp.TwoPhaseDesign(tp.datasets.leprosy(), "~ leprosy", subset="sampled")
    >>> model = tp.ParametricIPBagging("leprosy ~ np.log(age)", d, n_estimators=5, seed=1)
    >>> print(model.fit().training_set()["age"].min() > 0)
    True
    """

    method = "parametric"
    title = "parametric inverse-probability bagging"
    assumption = "that the continuous features follow the chosen distribution in each stratum"
    _kind = synthetic.ParametricBagging
