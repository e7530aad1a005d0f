"""Columns and formulas to checked arrays; the only user of patsy."""
