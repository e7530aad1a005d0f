"""Intervals, tests and tables of estimates, whatever made them."""
