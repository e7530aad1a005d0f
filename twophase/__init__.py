"""Population-scale estimates, risks and validation from case-control and two-phase samples."""

from twophase import datasets, study
from twophase.checks import FitError, OptionError, TwoPhaseWarning
from twophase.design import (
    CaseControlDesign,
    Design,
    SelectionModelDesign,
    TwoPhaseDesign,
    WeightedDesign,
)
from twophase.models.blend import BlendedCorrection
from twophase.models.fit import fit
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
from twophase.version import __version__
from twophase.metrics.auc import auc, delong, delong_joint
from twophase.metrics.curves import calibration_curve, net_benefit, roc_curve
from twophase.metrics.performance import classification, performance
from twophase.planning.allocation import allocate
from twophase.planning.power import power
from twophase.planning.sampling import draw
from twophase.validation.coefficients import compare_coefficients
from twophase.validation.comparison import compare
from twophase.validation.cross_validation import cross_validate
