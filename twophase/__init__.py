"""Population-scale estimates, risks and validation from case-control and two-phase samples."""

from typing import TYPE_CHECKING, Any

from twophase import datasets, study
from twophase.checks import FitError, OptionError, TwoPhaseWarning
from twophase.design import (
    CaseCohortDesign,
    CaseControlDesign,
    Design,
    MatchedDesign,
    NestedCaseControlDesign,
    SelectionModelDesign,
    TwoPhaseDesign,
    WeightedDesign,
)
from twophase.fit import fit
from twophase.methods.case_control import CaseControlLogit, ConditionalLogit
from twophase.methods.cox import CoxModel
from twophase.methods.direct import (
    BlendedCorrection,
    MaximumLikelihood,
    PriorCorrection,
    RakedGLM,
    Uncorrected,
    WeightedGLM,
)
from twophase.methods.resampling import (
    Costing,
    IPBagging,
    IPOversampling,
    ModifiedSMOTE,
    ParametricIPBagging,
    StochasticIPOversampling,
)
from twophase.metrics.auc import auc, delong, delong_joint
from twophase.metrics.concordance import concordance
from twophase.metrics.curves import calibration_curve, net_benefit, roc_curve
from twophase.metrics.performance import classification, performance
from twophase.planning.allocation import allocate
from twophase.planning.controls import draw_controls
from twophase.planning.power import power
from twophase.planning.sampling import draw
from twophase.prediction.resampling import Copula, Distribution, Mixture, Normal, StudentT
from twophase.regression.pooled import pool
from twophase.reporting.characteristics import table_one
from twophase.reporting.coefficients import compare_coefficients
from twophase.reporting.crude import fit_each
from twophase.reporting.report import report
from twophase.validation.comparison import compare
from twophase.validation.cross_validation import cross_validate
from twophase.version import __version__

if TYPE_CHECKING:
    from twophase.classifier import CorrectedClassifier

__all__ = [
    "BlendedCorrection",
    "CaseCohortDesign",
    "CaseControlDesign",
    "CaseControlLogit",
    "ConditionalLogit",
    "Copula",
    "CorrectedClassifier",
    "Costing",
    "CoxModel",
    "Design",
    "Distribution",
    "FitError",
    "IPBagging",
    "IPOversampling",
    "MatchedDesign",
    "MaximumLikelihood",
    "Mixture",
    "ModifiedSMOTE",
    "NestedCaseControlDesign",
    "Normal",
    "OptionError",
    "ParametricIPBagging",
    "PriorCorrection",
    "RakedGLM",
    "SelectionModelDesign",
    "StochasticIPOversampling",
    "StudentT",
    "TwoPhaseDesign",
    "TwoPhaseWarning",
    "Uncorrected",
    "WeightedDesign",
    "WeightedGLM",
    "__version__",
    "allocate",
    "auc",
    "calibration_curve",
    "classification",
    "compare",
    "compare_coefficients",
    "concordance",
    "cross_validate",
    "datasets",
    "delong",
    "delong_joint",
    "draw",
    "draw_controls",
    "fit",
    "fit_each",
    "net_benefit",
    "performance",
    "pool",
    "power",
    "report",
    "roc_curve",
    "study",
    "table_one",
]


def __getattr__(name: str) -> Any:
    # It inherits from scikit-learn, which takes longer to import than all the rest.
    if name == "CorrectedClassifier":
        from twophase.classifier import CorrectedClassifier

        return CorrectedClassifier
    raise AttributeError(f"module 'twophase' has no attribute {name!r}")
