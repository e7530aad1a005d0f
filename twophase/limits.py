"""Sizes past which input is refused at once. docs/limits.md states them for users."""

MAX_LEVELS = 1_000
MAX_COLUMNS = 2_500
MAX_FEATURES = 50_000  # a learner's columns
MAX_MATRIX_ENTRIES = 400_000_000
MAX_CALIPER_PAIRS = 100_000_000
MAX_EXPANDED_ROWS = 20_000_000
MAX_TRAINING_ROWS = 5_000_000


def check_matrix(rows: int, columns: int, widest: str, is_for_learner: bool = False) -> None:
    most = MAX_FEATURES if is_for_learner else MAX_COLUMNS
    if columns > most or rows * columns > MAX_MATRIX_ENTRIES:
        advice = " For prediction, learner='lasso' or 'forest' takes more columns."
        raise ValueError(
            f"The model matrix would have {rows:,} rows and {columns:,} columns; the limits are "
            f"{most:,} columns and {MAX_MATRIX_ENTRIES:,} entries. The widest term is "
            f"{widest!r}. Merge levels, drop terms or use fewer rows."
            + (advice if most < columns <= MAX_FEATURES else "")
        )
