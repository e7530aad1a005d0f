"""The one entry point."""

from typing import Any, Literal, overload

from twophase.checks import OptionError, choose
from twophase.design.base import Design, parts_of
from twophase.fitting.results import Results
from twophase.formula.formula import is_time_to_event
from twophase.methods import case_control, direct, resampling
from twophase.methods.base import Method
from twophase.methods.cox import CoxModel
from twophase.prediction.penalised import PenalisedResults
from twophase.prediction.results import EnsembleResults
from twophase.regression.kinds import LikelihoodResults, PriorResults, WeightedResults
from twophase.regression.results import RegressionResults

_CLASSES: tuple[type[Method[Any]], ...] = (
    direct.WeightedGLM,
    direct.RakedGLM,
    direct.PriorCorrection,
    direct.MaximumLikelihood,
    direct.Uncorrected,
    resampling.IPOversampling,
    resampling.IPBagging,
    resampling.Costing,
    resampling.ModifiedSMOTE,
    resampling.StochasticIPOversampling,
    resampling.ParametricIPBagging,
    direct.BlendedCorrection,
)
METHODS = {kind.method: kind for kind in _CLASSES}  # for a design that has a population
_ALL_METHODS = METHODS | {
    "unconditional": case_control.CaseControlLogit,
    "conditional": case_control.ConditionalLogit,
}
GLM = Literal["glm"] | None


def model_class(
    method: str | None, learner: Any, design: Design | None = None
) -> type[Method[Any]]:
    if design is not None and not (parts := parts_of(design)).has_population:
        if method is None and parts.sets:
            return case_control.ConditionalLogit
        # Without a prevalence, prior correction and maximum likelihood are both the plain fit.
        if method in (None, "prior", "ml") and learner in (None, "glm") and not parts.sets:
            return case_control.CaseControlLogit
    if method is None:
        defaults = {None: "weighted", "glm": "weighted", "forest": "blend"}
        method = defaults.get(learner, "prior") if isinstance(learner, str | None) else "prior"
    return _ALL_METHODS[choose("method", method, _ALL_METHODS)]


# fmt: off
@overload
def fit(formula: str, design: Design, *, method: Literal["weighted", "raking"] | None = None,
        learner: GLM = None, **options: Any) -> WeightedResults: ...
@overload
def fit(formula: str, design: Design, *, method: Literal["prior"],
        learner: GLM = None, **options: Any) -> PriorResults: ...
@overload
def fit(formula: str, design: Design, *, method: Literal["ml"],
        learner: GLM = None, **options: Any) -> LikelihoodResults: ...
@overload
def fit(formula: str, design: Design, *, method: Literal["none"],
        learner: GLM = None, **options: Any) -> RegressionResults: ...
@overload
def fit(formula: str, design: Design, *, method: str | None = None,
        learner: Literal["forest", "naive_bayes"], **options: Any) -> EnsembleResults: ...
@overload
def fit(formula: str, design: Design, *, method: Literal["prior"] | None = None,
        learner: Literal["lasso", "ridge"], **options: Any) -> PenalisedResults: ...
@overload
def fit(formula: str, design: Design, **options: Any) -> Results: ...
# fmt: on
def fit(
    formula: str, design: Design, *, method: str | None = None, learner: Any = None, **options: Any
) -> Results:
    """Fit a model whose estimates and risks are about the population.

    An option that does nothing for the method and learner is an error.

    Parameters
    ----------
    formula : str
        A patsy formula, such as ``"y ~ x1*x2"``. A ``Surv()`` outcome gives a `CoxModel`.
        ``columns("gene_*")`` stands for all the columns that match.
    design : Design
        How the sample was drawn.
    method : str, optional
        "weighted" (the default for a GLM), "prior" (for most other learners), "blend" (for a
        forest), "raking", "ml" or "none"; or the resampling corrections "oversampling", "bagging",
        "costing", "smote", "stochastic" and "parametric". A design with no prevalence has
        "unconditional", and matched sets have "conditional".
    learner : {"glm", "forest", "lasso", "ridge", "naive_bayes"} or scikit-learn classifier
        "glm" by default, and "forest" for ``method="blend"``.
    **options
        The other parameters below.

    Other Parameters
    ----------------
    subset : str or array
        A subgroup. The variance still uses the whole design.
    event : object
        The outcome's label for a case, where that is unclear.
    missing : {"drop", "raise", "impute", "keep"}
        A regression drops rows with gaps, and makes up for them within stratum and outcome; or it
        imputes them several times, and pools the fits. Other learners keep them.
    auxiliary : str or list of str
        For "raking" and for ``missing="impute"``: more variables to predict the unknown values
        from, as in ``"~ proxy"``.
    n_imputations : int
        For ``missing="impute"``: 20.
    seed : int
        Without one, a fresh seed is drawn and recorded.
    n_jobs : int
        Workers for an ensemble. Results do not depend on it.
    progress : bool
        Show a bar when an ensemble takes more than two seconds.
    family : statsmodels family, or its name
        For a GLM; binomial by default.
    offset, exposure : str or array
        For a GLM: a term with coefficient 1, or the logarithm of one.
    bias : {"king-zeng", "firth"}
        For logistic regression by "prior" or "none": correct small-sample bias. Firth's penalty
        survives separation. "weighted" takes King and Zeng's, given one weight for each outcome.
    ties : {"efron", "breslow"}
        For a Cox model.
    cov_type : {"empirical", "model"}
        For logistic regression by "prior": "empirical" by default, and "model" for Firth's.
    use_cohort : bool
        For "blend", and "prior" with a learner other than a GLM: learn the phase-one predictors
        from the cohort's rows, if others are phase-two ones. On by default.
    penalty : float
        For the lasso or ridge regression; by default, chosen on five folds of the sample.
    n_estimators : int
        The number of trees or bags: 300; or 100 under a resampling correction, and for a blend of
        over 100 features.
    min_samples_split : int
        For a forest: 11, or 6 under "blend".
    min_samples_leaf : int
        For a forest: 1, or 3 under "blend".
    max_features : str or number
        For a forest: "sqrt", or as in scikit-learn. Under "blend" it is "auto", which is more than
        that for over 100 features that mostly have one value.
    max_depth : int
        For a forest: no limit.
    shrinkage : float
        For a forest: pulls each node's risk towards its parent's. 0, or 15 under "blend".
    density : {"kernel", "gaussian"}
        For naive Bayes.
    integer_weights : bool
        For resampling: round each relative weight, as the paper does. By default each stratum's
        total is rounded, which keeps the population's shares.
    recalibrate : bool
        For resampling: check the risks on real rows, and correct their level. On by default.
        The ranking, and so the AUC, is the same either way.
    max_rows : int
        For synthetic rows: larger training sets are thinned to this size, 250,000, and weighted.
    continuous : list of str
        For synthetic rows: two-valued numbers to perturb as if continuous, as the paper does.
    distribution : {"normal", "t", "mixture", "copula"} or Distribution
        For "stochastic" and "parametric": that of the continuous features in each stratum.
    k : int
        For "smote": the number of neighbours, 5.

    Returns
    -------
    Results
        A GLM's have coefficients. Each kind has only the methods that apply to it.

    References
    ----------
    Lumley (2010), Complex Surveys. Breslow and Cain (1988), Biometrika 75:11. Scott and Wild
    (1997), Biometrika 84:57. Krautenbacher, Theis and Fuchs (2017), Computational and
    Mathematical Methods in Medicine 2017:7847531.

    Examples
    --------
    >>> import twophase as tp
    >>> strata = "~ relapse + local_histology + stage"
    >>> d = tp.TwoPhaseDesign(tp.datasets.wilms(), strata, subset="sampled")
    >>> result = tp.fit("relapse ~ C(stage)*histology", design=d)
    >>> print(round(result.params["histology[T.unfavorable]"], 5))
    1.45836
    """
    if is_time_to_event(formula):
        if learner not in (None, "glm"):
            raise OptionError("Only Cox regression takes a Surv() outcome. Leave learner= out.")
        return CoxModel(formula, design, method=method, **options).fit()
    return model_class(method, learner, design)(formula, design, learner=learner, **options).fit()
