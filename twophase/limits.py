"""Sizes past which input is refused at once. docs/limits.md states them for users."""

MAX_LEVELS = 1_000
MAX_COLUMNS = 2_500
MAX_MATRIX_ENTRIES = 400_000_000
MAX_CALIPER_PAIRS = 100_000_000
MAX_EXPANDED_ROWS = 20_000_000
MAX_TRAINING_ROWS = 5_000_000


def check_matrix(rows: int, columns: int, widest: str) -> None:
    if columns > MAX_COLUMNS or rows * columns > MAX_MATRIX_ENTRIES:
        raise ValueError(
            f"The model matrix would have {rows:,} rows and {columns:,} columns; the limits are "
            f"{MAX_COLUMNS:,} columns and {MAX_MATRIX_ENTRIES:,} entries. The widest term is "
            f"{widest!r}. Merge levels, drop terms or use fewer rows."
        )
