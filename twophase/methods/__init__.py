"""The public model classes: each method, for a GLM and for other learners."""
