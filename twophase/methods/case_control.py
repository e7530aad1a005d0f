"""The methods for a case-control sample that stands for no population."""

from twophase.design.parts import DesignParts
from twophase.methods.base import Method
from twophase.methods.direct import regression_route
from twophase.regression.ratios import (
    OddsRatioResults,
    case_control_regression,
    conditional_regression,
)


class CaseControlLogit(Method[OddsRatioResults]):
    """The standard odds ratios of a case-control study. R: ``glm(family=binomial)``.

    It is the default for a `CaseControlDesign` with no prevalence. Each stratum gets an
    intercept, which is not shown.

    Parameters
    ----------
    formula, design, **options
        As in `fit`.
    bias : {None, "king-zeng", "firth"}

    Examples
    --------
    >>> import twophase as tp
    >>> d = tp.CaseControlDesign(tp.datasets.leprosy().query("sampled"), "leprosy")
    >>> tp.CaseControlLogit("leprosy ~ scar", d).fit().params.round(1).to_dict()
    {'scar': -0.6}
    """

    method, title, source = "unconditional", "maximum likelihood", "Prentice and Pyke 1979"
    for_glm = regression_route(case_control_regression, "that the logistic model is right", "bias")

    def _require_suited(self, parts: DesignParts, is_glm: bool) -> None:
        if parts.has_population or parts.sets:
            raise ValueError(
                "method='unconditional' is for a CaseControlDesign with no prevalence."
            )


class ConditionalLogit(Method[OddsRatioResults]):
    """Exact conditional logistic regression, the default for matched sets. R: ``clogit``.

    Parameters
    ----------
    formula, design, **options
        As in `fit`.
    bias : {None, "firth"}

    Examples
    --------
    >>> import pandas as pd, twophase as tp
    >>> pairs = pd.DataFrame({"set": [1, 1, 2, 2, 3, 3], "y": [1, 0] * 3, "x": [1, 0, 1, 0, 0, 1]})
    >>> result = tp.ConditionalLogit("y ~ x", tp.MatchedDesign(pairs, "y", sets="set")).fit()
    >>> print(round(result.to_frame(exp=True).loc["x", "odds ratio"], 6))
    2.0
    """

    method, title, source = (
        "conditional",
        "the exact conditional likelihood",
        "Breslow and Day 1980",
    )
    for_glm = regression_route(conditional_regression, "that the logistic model is right", "bias")
    for_learner = "fits only learner='glm', as other learners cannot condition on matched sets."

    def _require_suited(self, parts: DesignParts, is_glm: bool) -> None:
        """The procedure asks for the sets."""
