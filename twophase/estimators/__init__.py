"""Numerical code on arrays."""
