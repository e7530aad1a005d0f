"""The model classes and their results."""
