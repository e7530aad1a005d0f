"""The resampling corrections of Krautenbacher, Theis and Fuchs (2017)."""

from functools import partial
from typing import Any

from twophase.checks import OptionError
from twophase.fitting.model import Model, Procedure
from twophase.methods.base import Method, Route
from twophase.prediction.resampled import ResampledLearner
from twophase.prediction.resampling import corrections, synthetic
from twophase.prediction.results import EnsembleResults
from twophase.regression.resampled import ResampledGLM

_PAPER = "Krautenbacher, Theis and Fuchs 2017"


def _routes(
    correction: type[corrections.Correction], assumption: str = "only that the design is as stated"
) -> list[Route]:
    def build(kind: type[ResampledLearner], model: Model, learner: Any, **given: Any) -> Procedure:
        if not model.data.is_binary:
            raise OptionError("Resampling is for a binary outcome. Use method='weighted'.")
        return kind(correction, learner, **given)

    options = ("integer_weights", "recalibrate", *correction.options)
    if correction.is_bagged:
        options += ("n_estimators",)
    return [Route(partial(build, k), options, assumption) for k in (ResampledGLM, ResampledLearner)]


class _Resampling(Method[EnsembleResults]):
    draws_rows, pools = True, False


class IPOversampling(_Resampling):
    """Repeat each row by its inverse-probability weight.

    Parameters
    ----------
    formula, design, **options
        As in `fit`.
    integer_weights, recalibrate
        As in `fit`.

    Examples
    --------
    >>> import twophase as tp
    >>> d = tp.TwoPhaseDesign(tp.datasets.leprosy(), "~ leprosy", subset="sampled")
    >>> len(tp.IPOversampling("leprosy ~ age + scar", d).fit().training_set())
    80882
    """

    method, title, source = "oversampling", "inverse-probability oversampling", _PAPER
    for_glm, for_learner = _routes(corrections.Oversampling)


class IPBagging(_Resampling):
    """Bootstrap in proportion to the weights.

    Parameters
    ----------
    formula, design, **options
        As in `fit`.
    n_estimators, integer_weights, recalibrate
        As in `fit`.

    Examples
    --------
    >>> import twophase as tp
    >>> d = tp.TwoPhaseDesign(tp.datasets.wilms(), "~ relapse + local_histology", subset="sampled")
    >>> len(tp.IPBagging("relapse ~ stage + histology", d, seed=1).fit().training_set())
    1142
    """

    method, title, source = "bagging", "inverse-probability bagging", _PAPER
    for_glm, for_learner = _routes(corrections.Bagging)


class Costing(_Resampling):
    """Zadrozny's rejection sampling, without repeats.

    Parameters
    ----------
    formula, design, **options
        As in `fit`.
    n_estimators, integer_weights, recalibrate
        As in `fit`.

    Examples
    --------
    >>> import twophase as tp
    >>> d = tp.TwoPhaseDesign(tp.datasets.wilms(), "~ relapse + local_histology", subset="sampled")
    >>> tp.Costing("relapse ~ stage + histology", d, seed=1).fit().training_set().index.is_unique
    True
    """

    method, title, source = "costing", "costing", _PAPER
    for_glm, for_learner = _routes(corrections.Costing)


class ModifiedSMOTE(_Resampling):
    """Interpolate between neighbours within each stratum, up to its weight.

    Parameters
    ----------
    formula, design, **options
        As in `fit`.
    integer_weights, recalibrate, max_rows, continuous
        As in `fit`.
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

    method, title, source = "smote", "modified SMOTE", _PAPER
    for_glm, for_learner = _routes(
        synthetic.SMOTE, "that points between neighbours in a stratum are plausible rows"
    )


class StochasticIPOversampling(_Resampling):
    """Oversample, then add noise that restores each stratum's covariance (algorithm 1).

    Parameters
    ----------
    formula, design, **options
        As in `fit`.
    n_estimators, integer_weights, recalibrate, max_rows, continuous, distribution
        As in `fit`.

    Examples
    --------
    >>> import twophase as tp
    >>> d = tp.TwoPhaseDesign(tp.datasets.leprosy(), "~ leprosy", subset="sampled")
    >>> result = tp.StochasticIPOversampling("leprosy ~ age", d, n_estimators=5, seed=1).fit()
    >>> result.training_set()["age"].nunique() > 80_000
    True
    """

    method, title, source = "stochastic", "stochastic inverse-probability oversampling", _PAPER
    for_glm, for_learner = _routes(
        synthetic.StochasticOversampling,
        "that the noise suits the continuous features in each stratum",
    )


class ParametricIPBagging(_Resampling):
    """Draw every bag afresh from a distribution fitted to each stratum (algorithm 2).

    Parameters
    ----------
    formula, design, **options
        As in `fit`.
    n_estimators, integer_weights, recalibrate, max_rows, continuous, distribution
        As in `fit`.

    Examples
    --------
    >>> import twophase as tp
    >>> d = tp.TwoPhaseDesign(tp.datasets.leprosy(), "~ leprosy", subset="sampled")
    >>> model = tp.ParametricIPBagging("leprosy ~ np.log(age)", d, n_estimators=5, seed=1)
    >>> print(model.fit().training_set()["age"].min() > 0)
    True
    """

    method, title, source = "parametric", "parametric inverse-probability bagging", _PAPER
    for_glm, for_learner = _routes(
        synthetic.ParametricBagging,
        "that the continuous features follow the chosen distribution in each stratum",
    )
