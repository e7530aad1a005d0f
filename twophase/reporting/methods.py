"""A methods paragraph, written from what was run."""

from collections.abc import Mapping, Sequence
from typing import Any

from twophase.design.base import Design, core_of
from twophase.models.results import Results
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
    core = core_of(design)
    facts = "".join(f" {name}: {value}." for name, value in core.facts)
    return f"The sampling design was {core.description}.{facts}"


def _model(name: Any, result: Results) -> str:
    model, facts = result.model, dict(result.facts())
    is_logistic = model.is_glm and model.data.family.is_logistic
    learner = "logistic regression" if is_logistic else facts["Model"]
    subgroup = f" in the subgroup {model.subset}" * bool(model.subset)
    source = f" ({model.source})" * bool(model.source)
    details = [
        facts.get("Training sets"),
        _BIAS.get(getattr(model, "bias", "")),
        _ERRORS.get(facts.get("Covariance type", "")),
    ]
    lost = model.data.sample.lost
    return (
        f"The model “{name}” ({model.formula}; {learner}) was fitted{subgroup} with "
        f"{', and '.join(filter(None, [model.title + source, *details]))}."
        + f" It left out {lost}, and reweighted their strata."
        * bool(lost)
    )


def _comparison(comparison: Comparison) -> str:
    variance = "the design's variance" if comparison.outcomes.sample else "DeLong's variance"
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
