"""Frames, columns and flags, as users bring them."""
