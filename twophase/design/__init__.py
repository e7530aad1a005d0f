"""Strata, weights, calibration and the variance."""

from twophase.design.base import Design
from twophase.design.case_control import CaseControlDesign
from twophase.design.matched import MatchedDesign
from twophase.design.selection_model import SelectionModelDesign
from twophase.design.two_phase import TwoPhaseDesign
from twophase.design.weighted import WeightedDesign

__all__ = [
    "CaseControlDesign",
    "Design",
    "MatchedDesign",
    "SelectionModelDesign",
    "TwoPhaseDesign",
    "WeightedDesign",
]
