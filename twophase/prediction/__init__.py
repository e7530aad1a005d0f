"""Learners, the corrections that train them, and the loop that joins the two."""
