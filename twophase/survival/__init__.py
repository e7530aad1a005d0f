"""Cox models, their risks and their checks."""
