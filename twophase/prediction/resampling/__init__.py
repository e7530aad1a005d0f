"""Training sets, and the distributions behind synthetic rows."""

from twophase.prediction.resampling.distributions import (
    Copula,
    Distribution,
    Mixture,
    Normal,
    StudentT,
)

__all__ = ["Copula", "Distribution", "Mixture", "Normal", "StudentT"]
