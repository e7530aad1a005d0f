"""Metrics of given scores, through the design's variance."""
