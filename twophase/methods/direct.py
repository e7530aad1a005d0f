"""The methods that fit the real rows once."""

from collections.abc import Callable
from typing import Any, ClassVar

from twophase.checks import choose
from twophase.fitting.cohort_rows import add_cohort_rows
from twophase.fitting.model import Model, Procedure
from twophase.fitting.results import Results
from twophase.methods.base import Method, Route
from twophase.prediction.blend import BlendedLearner, cohort_blend
from twophase.prediction.enriched import ShiftedLearner, UncorrectedLearner
from twophase.prediction.learners.base import Learner
from twophase.prediction.learners.penalised import PenalisedLearner
from twophase.prediction.learners.smooth import WIDE
from twophase.prediction.penalised import PenalisedProcedure
from twophase.prediction.results import EnsembleResults
from twophase.prediction.scorer import ScoringProcedure
from twophase.prediction.with_cohort import CohortProcedure
from twophase.regression.kinds import LikelihoodResults, WeightedResults
from twophase.regression.likelihood import likelihood_regression
from twophase.regression.prior import prior_regression
from twophase.regression.procedure import uncorrected_regression, weighted_regression
from twophase.regression.raking import raked_regression

_ANY_MODEL = "only that the design is as stated; the model may be wrong"
_RIGHT_MODEL = "that the logistic model is right, and any stratum variable outside it irrelevant"
_CALIBRATED = "that the risks are calibrated, once adjusted on held-out rows"
_RANDOM = "a simple random sample; otherwise results describe the sample, not the population"


def regression_route(build: Callable[..., Procedure], assumption: str, *options: str) -> Route:
    return Route(lambda model, learner, **given: build(model, **given), options, assumption)


def _scoring(kind: Callable[..., ScoringProcedure]) -> Route:
    """For a learner on the enriched rows, joined to the cohort's model where there is one."""

    def build(model: Model, learner: Learner, use_cohort: bool = True, **given: Any) -> Procedure:
        of_sample: ScoringProcedure
        if isinstance(learner, PenalisedLearner) and kind is ShiftedLearner:
            of_sample = PenalisedProcedure(learner)
        else:
            if kind is BlendedLearner and learner.is_bagged and model.data.x.shape[1] > WIDE:
                given = {"n_estimators": 100} | given  # there the trees cost much, and add little
            of_sample = kind(learner, **given)
        if choose("use_cohort", use_cohort, (True, False)):
            add_cohort_rows(model)
        if model.data.cohort is None:
            return of_sample
        if isinstance(of_sample, PenalisedProcedure):
            return CohortProcedure(of_sample, PenalisedProcedure(type(of_sample.learner)()))
        trees = [given["n_estimators"]] if "n_estimators" in given else []
        return CohortProcedure(of_sample, cohort_blend(len(model.data.cohort.data), *trees))

    return Route(build, ("use_cohort",), _CALIBRATED)


class WeightedGLM(Method[WeightedResults]):
    """A GLM with inverse-probability weights and the design's variance. R: ``svyglm``.

    It estimates what the whole cohort would have given, even if the model is wrong. On a
    case-control design this is King and Zeng's weighting.

    Parameters
    ----------
    formula, design, **options
        As in `fit`.
    bias : {None, "king-zeng"}
        Correct small-sample bias. It is defined only for one weight for each outcome.

    Examples
    --------
    >>> import twophase as tp
    >>> strata = "~ relapse + local_histology + stage"
    >>> d = tp.TwoPhaseDesign(tp.datasets.wilms(), strata, subset="sampled")
    >>> result = tp.WeightedGLM("relapse ~ C(stage)*histology", d).fit()
    >>> print(round(result.params["histology[T.unfavorable]"], 5))
    1.45836
    """

    method, title = "weighted", "inverse-probability weighting"
    source = "Horvitz and Thompson 1952"
    for_glm = regression_route(weighted_regression, _ANY_MODEL, "bias")


class RakedGLM(Method[WeightedResults]):
    """A weighted GLM that also uses what is known of the unsampled rows.

    It predicts the phase-two variables for everyone, works out what each person would then add
    to the fit, and rakes the weights to those totals. Wrong predictions cost only precision. The
    summary lists the columns that it took as known for everyone. It needs no seed.

    Parameters
    ----------
    formula, design, **options
        As in `fit`. The outcome may be a phase-two variable.
    auxiliary : str or list of str, optional
        More phase-one variables to predict from, as in ``"~ proxy"``.

    References
    ----------
    Breslow, Lumley, Ballantyne, Chambless and Kulich (2009), Statistics in Biosciences 1:32. Han,
    Shaw and Lumley (2021), Statistics in Medicine 40:6777.

    Examples
    --------
    >>> import twophase as tp
    >>> d = tp.TwoPhaseDesign(tp.datasets.wilms(), "~ relapse + local_histology", subset="sampled")
    >>> for model in (tp.WeightedGLM, tp.RakedGLM):
    ...     print(round(model("relapse ~ stage + histology", d).fit().bse["stage"], 2))
    0.07
    0.05
    """

    method, title = "raking", "generalised raking on the cohort's expected scores"
    source = "Breslow et al. 2009; Han, Shaw and Lumley 2021"
    draws_rows = True
    for_glm = regression_route(raked_regression, _ANY_MODEL, "auxiliary")


class PriorCorrection(Method[Results]):
    """Fit the enriched sample without weights, then shift the log-odds to the population.

    For logistic regression this is King and Zeng's intercept shift, or Breslow and Cain's offset
    for each stratum. R: ``osDesign::tps(method="PL")``. Any other learner is first calibrated on
    held-out rows, since a shift is right only for calibrated risks.

    Parameters
    ----------
    formula, design, **options
        As in `fit`.
    bias : {None, "king-zeng", "firth"}
        For logistic regression: correct small-sample bias. Firth's penalty survives separation.
    cov_type : {"empirical", "model"}, optional
        "empirical" by default, and "model" with Firth's penalty.

    Examples
    --------
    >>> import twophase as tp
    >>> strata = "~ relapse + local_histology + stage"
    >>> d = tp.TwoPhaseDesign(tp.datasets.wilms(), strata, subset="sampled")
    >>> result = tp.PriorCorrection("relapse ~ C(stage)*histology", d).fit()
    >>> print(round(result.params["histology[T.unfavorable]"], 5))
    1.37997
    """

    method, title = "prior", "prior correction"
    source = "Breslow and Cain 1988; King and Zeng 2001"
    for_glm = regression_route(prior_regression, _RIGHT_MODEL, "bias", "cov_type")
    for_learner = _scoring(ShiftedLearner)


class MaximumLikelihood(Method[LikelihoodResults]):
    """Logistic regression that also uses the phase-one counts (Scott and Wild 1997).

    It is the most precise fit if the model is right. R: ``osDesign::tps(method="ML")``,
    ``missreg3::bin2stg``. Results have `lr_test` and ``conf_int(method="profile")``.

    Parameters
    ----------
    formula, design, **options
        As in `fit`. A subgroup must consist of whole strata.

    Examples
    --------
    >>> import twophase as tp
    >>> d = tp.TwoPhaseDesign(tp.datasets.leprosy(), "~ leprosy + age", subset="sampled")
    >>> result = tp.MaximumLikelihood("leprosy ~ I(100/(age + 7.5)**2) + scar", d).fit()
    >>> print(round(result.params["scar"], 4), round(result.bse["scar"], 4))
    -0.4212 0.1787
    """

    method, title = "ml", "semiparametric maximum likelihood"
    source = "Scott and Wild 1997; Breslow and Holubkov 1997"
    for_glm = regression_route(likelihood_regression, _RIGHT_MODEL)


class Uncorrected(Method[Results]):
    """Any learner on the sample as it is: the baseline. Its risks are not the population's.

    Parameters
    ----------
    formula, design, **options
        As in `fit`.
    bias : {None, "king-zeng", "firth"}
        For logistic regression: correct small-sample bias, which is not selection bias.

    Examples
    --------
    >>> import twophase as tp
    >>> d = tp.TwoPhaseDesign(tp.datasets.leprosy(), "~ leprosy", subset="sampled")
    >>> print(round(tp.Uncorrected("leprosy ~ scar", d).fit().predict().mean(), 3))
    0.5
    """

    method, title, is_corrected = "none", "no correction (uncorrected baseline)", False
    for_glm = regression_route(uncorrected_regression, _RANDOM, "bias")
    for_learner = Route(
        lambda model, learner, **given: UncorrectedLearner(learner, **given), (), _RANDOM
    )


class BlendedCorrection(Method[EnsembleResults]):
    """A forest on the real rows, blended with a smooth model and shifted to the population.

    Parametric IP bagging helps a forest by smoothing the sample, through synthetic rows. This
    fits the smooth part directly: a penalised logistic model of lines, curves and pairwise
    products, whose penalties come from its marginal likelihood. Held-out predictions set the two
    parts' shares and calibrate their sum. Where the risk is smooth the forest's share is small,
    and where it is rugged the forest dominates; the summary gives both. From 15 features a lasso
    is a third part. Phase-one predictors are learnt from the whole cohort, where there is one.

    Parameters
    ----------
    formula, design, **options
        As in `fit`. The learner is "forest" by default, here with ``min_samples_leaf=3`` and
        ``shrinkage=15``; naive Bayes and scikit-learn classifiers work too.

    Examples
    --------
    >>> import twophase as tp
    >>> d = tp.TwoPhaseDesign(tp.datasets.wilms(), "~ relapse + local_histology", subset="sampled")
    >>> forest = tp.BlendedCorrection("relapse ~ stage + histology", d, seed=1).fit()
    >>> print(round((forest.predict() * d.weights).sum() / 4088, 2))
    0.14
    """

    method, title, default_learner = "blend", "blended correction", "forest"
    source = "combined on held-out rows with a penalised smooth logistic model"
    learner_defaults: ClassVar[dict[str, dict[str, Any]]] = {
        "forest": {
            "min_samples_split": 6,
            "min_samples_leaf": 3,
            "shrinkage": 15,
            "max_features": "auto",
        }
    }
    for_glm = (
        "adds a smooth model to a rugged learner, and a GLM is smooth already. Use "
        "learner='forest', or method='weighted', 'prior' or 'ml'."
    )
    for_learner = _scoring(BlendedLearner)
