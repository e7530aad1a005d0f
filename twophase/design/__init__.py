"""Strata, weights, calibration and the variance."""

from twophase.design.base import Design
from twophase.design.case_cohort import CaseCohortDesign
from twophase.design.case_control import CaseControlDesign
from twophase.design.matched import MatchedDesign
from twophase.design.nested import NestedCaseControlDesign
from twophase.design.selection_model import SelectionModelDesign
from twophase.design.two_phase import TwoPhaseDesign
from twophase.design.weighted import WeightedDesign

__all__ = [
    "CaseCohortDesign",
    "CaseControlDesign",
    "Design",
    "MatchedDesign",
    "NestedCaseControlDesign",
    "SelectionModelDesign",
    "TwoPhaseDesign",
    "WeightedDesign",
]
