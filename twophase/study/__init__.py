"""The experiments of Krautenbacher, Theis and Fuchs (2017), on their populations or yours."""

from twophase.study.analysis import StudyResults
from twophase.study.applied import Application, application
from twophase.study.populations import Population, simulate
from twophase.study.real import load
from twophase.study.runner import read, run

__all__ = [
    "Application",
    "Population",
    "StudyResults",
    "application",
    "load",
    "read",
    "run",
    "simulate",
]
