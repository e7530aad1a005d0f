"""The one entry point."""

from typing import Any

from twophase.checks import choose
from twophase.design.base import Design
from twophase.models.base import Model
from twophase.models.blend import BlendedCorrection
from twophase.models.likelihood import MaximumLikelihood
from twophase.models.prior import PriorCorrection
from twophase.models.resampled import (
    Costing,
    IPBagging,
    IPOversampling,
    ModifiedSMOTE,
    ParametricIPBagging,
    StochasticIPOversampling,
)
from twophase.models.unweighted import Uncorrected
from twophase.models.weighted import WeightedGLM

_CLASSES: tuple[type[Model], ...] = (
    WeightedGLM,
    PriorCorrection,
    MaximumLikelihood,
    Uncorrected,
    IPOversampling,
    IPBagging,
    Costing,
    ModifiedSMOTE,
    StochasticIPOversampling,
    ParametricIPBagging,
    BlendedCorrection,
)
METHODS = {kind.method: kind for kind in _CLASSES}


def model_class(method: str | None, learner: Any) -> type[Model]:
    if method is None:
        defaults = {"glm": "weighted", "forest": "blend"}
        method = defaults.get(learner, "prior") if isinstance(learner, str) else "prior"
    return METHODS[choose("method", method, METHODS)]


def fit(
    formula: str,
    design: Design,
    *,
    method: str | None = None,
    learner: Any = None,
    family: Any = None,
    subset: Any = None,
    event: Any = None,
    seed: int | None = None,
    n_jobs: int | None = None,
    **options: Any,
) -> Any:
    """Fit a model whose estimates and risks are about the population.

    Parameters
    ----------
    formula : str
        A patsy formula, such as ``"y ~ x1*x2"``.
    design : Design
        How the sample was drawn.
    method : str, optional
        "weighted" (the default for a GLM), "prior" (for most other learners), "blend" (for a
        forest), "ml", "none", "oversampling", "bagging", "costing", "smote", "stochastic" or
        "parametric".
    learner : {"glm", "forest", "naive_bayes"} or scikit-learn classifier
        "glm" by default, and "forest" for ``method="blend"``.
    family, subset, event, seed, n_jobs, **options
        See `Model`, and the method's own class.

    Returns
    -------
    Results
        `RegressionResults` for a GLM.

    Examples
    --------
    >>> import twophase as tp
    >>> strata = "~ relapse + local_histology + stage"
    >>> d = tp.TwoPhaseDesign(tp.datasets.wilms(), strata, subset="sampled")
    >>> result = tp.fit("relapse ~ C(stage)*histology", design=d)
    >>> print(round(result.bse["histology[T.unfavorable]"], 5))
    0.3178
    """
    kind = model_class(method, "glm" if learner is None else learner)
    shared = {"family": family, "subset": subset, "event": event, "seed": seed, "n_jobs": n_jobs}
    return kind(formula, design, learner=learner, **shared, **options).fit()
