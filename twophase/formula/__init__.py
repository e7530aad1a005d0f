"""Formulas to model matrices; the only user of patsy."""
