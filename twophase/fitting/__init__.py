"""What regressions and learners share: a model's data, its folds and its results."""
