"""Estimators of coefficients, and their results."""
