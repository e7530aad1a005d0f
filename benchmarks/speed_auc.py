"""The paired DeLong test against pROC."""

from functools import partial

import numpy as np
import pandas as pd
from timing import median_time, peak_megabytes, run_r, show

import twophase as tp


def tests():
    for size, decimals in (
        (10_000, 12),
        (10_000, 2),
        (1_000_000, 12),
        (1_000_000, 2),
        (10_000_000, 12),
    ):
        rng = np.random.default_rng(size)
        y = 1 * (rng.random(size) < 0.2)
        a, b = rng.normal(y, 1, (2, size)).round(decimals)
        frame = pd.DataFrame({"y": y, "a": a, "b": b})
        test = partial(tp.delong, frame["y"], frame["a"], frame["b"])
        seconds = median_time(test)
        yield {
            "rows": size,
            "ties": decimals == 2,
            "ms": 1000 * seconds,
            "x pROC": run_r("delong.R", scores=frame) / seconds if size <= 1_000_000 else np.nan,
            "MB": peak_megabytes(test),
        }


if __name__ == "__main__":
    show("Paired DeLong test", list(tests()))
