"""Matched sets, clusters and grouped rows, from a data frame to standard errors."""

import time
from functools import partial

import numpy as np
import pandas as pd
import patsy
from statsmodels.discrete.conditional_models import ConditionalLogit
from timing import cohort, median_time, run_r, show

import twophase as tp

FORMULA = "y ~ g + x1 + x2 + x3"
SIZES = (1000, 10_000, 100_000, 1_000_000)


def matched(frame):
    return tp.fit(FORMULA, tp.MatchedDesign(frame, "y", sets="set")).bse


def clustered(frame):
    return tp.fit(FORMULA, tp.WeightedDesign(frame, weights="w", strata="s", cluster="cluster")).bse


def rows(size):
    return cohort(size, 100)[["y", "g", "s", "x1", "x2", "x3"]]


def matched_fits():
    for size, members, cases in [
        *((size, 4, 1) for size in SIZES),
        (100_000, 2, 1),
        (100_000, 10, 3),
    ]:
        frame = rows(size).assign(set=np.arange(size) // members)
        noise = np.random.default_rng(0).gumbel(size=size)
        frame["y"] = 1 * (
            (0.5 * frame["x1"] + noise).groupby(frame["set"]).rank() > members - cases
        )
        seconds = median_time(partial(matched, frame))
        row = {"rows": size, "sets": f"{cases}:{members - cases}", "ms": 1000 * seconds}
        row["x clogit"] = run_r("case_control.R", "matched", data=frame) / seconds
        if size <= 10_000:  # it takes minutes beyond that
            start = time.perf_counter()
            x = patsy.dmatrix(FORMULA[4:], frame)[:, 1:]
            ConditionalLogit(frame["y"], x, groups=frame["set"]).fit().bse.sum()
            row["x statsmodels"] = (time.perf_counter() - start) / seconds
        yield row


def clustered_fits():
    for size in SIZES:
        frame = rows(size).assign(w=lambda f: 5 - 3 * f["y"], cluster=np.arange(size) // 100)
        seconds = median_time(partial(clustered, frame))
        ratio = run_r("case_control.R", "clustered", data=frame) / seconds
        yield {"rows": size, "ms": 1000 * seconds, "x svyglm": ratio}


def grouped_fit():
    table = pd.DataFrame({"y": [1, 1, 0, 0], "x": [1, 0, 1, 0], "n": [3e6, 1e6, 48e6, 48e6]})
    return tp.fit("y ~ x", tp.CaseControlDesign(table, "y", 0.01, frequency="n")).bse


if __name__ == "__main__":
    show("Conditional logistic regression", list(matched_fits()))
    show("Clusters of 25 in 4 strata", list(clustered_fits()))
    show("A table of 100,000,000 people", [{"ms": 1000 * median_time(grouped_fit)}])
