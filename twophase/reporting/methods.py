"""A methods paragraph, written from what was run."""

from collections.abc import Mapping, Sequence
from typing import Any

from twophase.design.base import Design, parts_of
from twophase.estimators.families import LOGISTIC
from twophase.fitting.results import Results
from twophase.prediction.results import EnsembleResults
from twophase.regression.coefficient_results import CoefficientResults
from twophase.validation.comparison import ADJUSTMENTS, Comparison
from twophase.validation.cross_validation import CrossValidation
from twophase.version import __version__

_ERRORS = {
    "design-based": "design-based standard errors",
    "nonrobust": "model-based standard errors",
    "model": "model-based standard errors that allow for the sampling",
    "empirical": "robust standard errors that allow for the sampling",
    "inverse profile information": "standard errors from the profile likelihood",
}
_BIAS = {"firth": "Firth's penalty", "king-zeng": "King and Zeng's bias correction"}


def _design(design: Design) -> str:
    parts = parts_of(design)
    facts = "".join(f" {name}: {value}." for name, value in parts.facts)
    return f"The sampling design was {parts.description}.{facts}"


def _model(name: Any, result: Results) -> str:
    model, learner = result.model, result.model.procedure.description
    details = [f"{model.title} ({model.source})" if model.source else model.title]
    if isinstance(result, EnsembleResults):
        details.append(result.training_sets)
    if isinstance(result, CoefficientResults):
        learner = learner.replace(LOGISTIC.description, "logistic regression")
        details += [_BIAS.get(result.bias or "", ""), _ERRORS.get(result.cov_type, "")]
        if result.has_small_sample_variance:
            details[-1] += ", corrected for small samples, with degrees of freedom for each term"
    where = f" in the subgroup {model.subset}" if model.subset else ""
    text = f"The model “{name}” ({model.formula}; {learner}) was fitted{where} with "
    text += f"{', and '.join(filter(None, details))}."
    if model.domain.lost:
        text += f" It left out {model.domain.lost}, and reweighted their strata."
    return text


def _comparison(comparison: Comparison) -> str:
    variance = "the design's variance" if comparison.scored.domain else "DeLong's variance"
    adjusted = ADJUSTMENTS[comparison.adjust]
    return (
        f"Predictions were judged by {comparison.scheme}. AUCs were tested against that of "
        f"“{comparison.reference}” by DeLong's method (1988), using {variance}, "
        + (f"with p-values adjusted by {adjusted}." if adjusted else "without adjustment.")
    )


def methods_paragraph(
    designs: Sequence[Design], results: Mapping[Any, Results], others: Sequence[Any]
) -> str:
    sentences = [*map(_design, designs), *(_model(*pair) for pair in results.items())]
    for each in others:
        if isinstance(each, Comparison):
            sentences.append(_comparison(each))
        elif isinstance(each, CrossValidation):
            sentences.append(f"The model {each.model.formula} was validated by {each.scheme}.")
    return " ".join([*sentences, f"Analyses used the Python package twophase {__version__}."])
