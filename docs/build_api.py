"""Write api.md from the docstrings. Run: python docs/build_api.py"""

import inspect
import re
from pathlib import Path

import twophase as tp
from twophase.display.estimates import Estimates, Test
from twophase.display.summary import Tabular
from twophase.metrics.auc import AUC, AUCTest
from twophase.metrics.curves import Curve, ROCCurve
from twophase.models import resampled
from twophase.models.base import Model
from twophase.models.contrasts import Contrasts, Prediction
from twophase.models.fit import METHODS
from twophase.models.regression_results import RegressionResults
from twophase.models.results import Results
from twophase.planning.power import Power
from twophase.validation.comparison import Comparison
from twophase.validation.cross_validation import CrossValidation

PATH = Path(__file__).with_name("api.md")
SHARED = [resampled.Resampled, resampled.WithSyntheticRows, resampled.WithDistribution]
RETURNED = [Tabular, Results, RegressionResults, Estimates, Test, Contrasts, Prediction, AUC]
RETURNED += [AUCTest, Curve, ROCCurve, CrossValidation, Comparison, Power]


def public(module, *names):
    return [getattr(module, name) for name in " ".join(names).split() or module.__all__]


SECTIONS = {
    "Designs": public(
        tp, "TwoPhaseDesign CaseControlDesign WeightedDesign SelectionModelDesign Design"
    ),
    "Models": [tp.fit, Model, *METHODS.values(), *SHARED, tp.CorrectedClassifier],
    "Distributions": public(tp, "Distribution Normal StudentT Mixture Copula"),
    "Validation": public(
        tp,
        "auc delong delong_joint performance classification roc_curve calibration_curve",
        "net_benefit cross_validate compare compare_coefficients",
    ),
    "Planning and reports": public(tp, "allocate draw power table_one report"),
    "What the calls return": RETURNED,
    "Errors and warnings": public(tp, "OptionError FitError TwoPhaseWarning"),
    "twophase.study": public(tp.study),
    "twophase.datasets": public(tp.datasets),
}


def signature(function):
    parameters = [
        p.replace(annotation=p.empty)
        for p in inspect.signature(function).parameters.values()
        if p.name != "self"
    ]
    return str(inspect.Signature(parameters))


def markdown(docstring):
    """NumPy-style sections as Markdown."""
    text, *parts = re.split(r"^(\w+)\n-+\n", inspect.cleandoc(docstring), flags=re.MULTILINE)
    blocks = [text.strip()]
    for heading, body in zip(parts[::2], parts[1::2], strict=True):
        if heading == "Examples":
            blocks.append(f"```pycon\n{body.strip()}\n```")
            continue
        items = []
        for first, *rest in (item.split("\n") for item in re.split(r"\n(?=\S)", body.strip())):
            name, _, kind = first.partition(" : ")
            described = " ".join(line.strip() for line in rest)
            items.append(f"- `{name}`" + f" ({kind})" * bool(kind) + f": {described}" * bool(rest))
        blocks.append(f"{heading}:\n\n" + "\n".join(items))
    return "\n\n".join(blocks)


def entry(item):
    is_abstract = item in (
        *RETURNED,
        tp.Design,
        tp.Distribution,
        tp.study.StudyResults,
        tp.study.Application,
    )
    is_error = inspect.isclass(item) and issubclass(item, Exception)
    call = "" if is_abstract or is_error else f"`{item.__name__}{signature(item)}`\n\n"
    blocks = [f"### {item.__name__}\n\n{call}{markdown(item.__doc__)}"]
    if inspect.isclass(item) and not issubclass(item, Model):
        for name, member in vars(item).items():
            is_method = inspect.isfunction(member)
            is_own = is_method and member.__module__.startswith("twophase")
            if name[0] != "_" and (is_own or isinstance(member, property)) and member.__doc__:
                arguments = signature(member) if is_method else ""
                blocks.append(
                    f"**`{item.__name__}.{name}{arguments}`**\n\n{markdown(member.__doc__)}"
                )
    return "\n\n".join(blocks)


def page():
    blocks = ["# API reference\n\nBuilt from the docstrings by `python docs/build_api.py`."]
    for heading, items in SECTIONS.items():
        blocks += [f"## {heading}", *map(entry, items)]
    return "\n\n".join(blocks) + "\n"


if __name__ == "__main__":
    PATH.write_text(page(), encoding="utf-8")
