"""A methods paragraph, written from what was run."""

from collections.abc import Mapping, Sequence
from typing import Any

from twophase.design.base import Design, core_of
from twophase.models.regression_results import RegressionResults
from twophase.models.results import Results
from twophase.validation.comparison import ADJUSTMENTS, Comparison
from twophase.validation.cross_validation import CrossValidation
from twophase.version import __version__


def _design(design: Design) -> str:
    core = core_of(design)
    facts = "".join(f" {name}: {value}." for name, value in core.facts)
    return f"The design was: {core.description}.{facts}"


def _model(name: Any, result: Results) -> str:
    model, facts = result.model, dict(result.facts())
    source = f" ({model.source})" * bool(model.source)
    text = (
        f"The model {str(name)!r}, {model.formula} ({facts['Model']}), used {model.title}{source}"
    )
    if "Subgroup" in facts:
        text += f", in the subgroup {facts['Subgroup']}"
    if "Training sets" in facts:
        text += f", with {facts['Training sets']}"
    if bias := getattr(model, "bias", None):
        text += ", with " + (
            "Firth's penalty" if bias == "firth" else "King and Zeng's bias correction"
        )
    if isinstance(result, RegressionResults) and "Covariance type" in facts:
        text += f"; its covariance is of the type {facts['Covariance type']!r}"
    lost = model.data.sample.lost
    return f"{text}." + f" It left out {lost}, and reweighted their strata." * bool(lost)


def _comparison(comparison: Comparison) -> str:
    variance = "the design's variance" if comparison.outcomes.sample else "DeLong's variance"
    adjusted = ADJUSTMENTS[comparison.adjust]
    return (
        f"Predictions were scored on {comparison.scheme}. AUCs were tested against that of "
        f"{str(comparison.reference)!r} by DeLong's method (1988), using {variance}, "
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
