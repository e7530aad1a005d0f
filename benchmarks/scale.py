"""A cohort of 10,000,000, with 500,000 sampled, 1,000 strata, 200 predictors."""

import time

import numpy as np
import pandas as pd
from timing import cohort, peak_megabytes, show

import twophase as tp

STRATA = "~ y + s"


def measured(name, function):
    start = time.perf_counter()
    function()
    return {"call": name, "seconds": time.perf_counter() - start, "MB": peak_megabytes(function)}


def refused(function):
    def call():
        try:
            function()
        except ValueError as error:
            return error
        raise AssertionError("The call was not refused.")

    return call


def main():
    frame = cohort(10_000_000, 500_000, strata=500)
    frame["id"] = "P" + frame.index.astype(str)
    flagged = tp.TwoPhaseDesign(frame, STRATA, subset="sampled")
    names = [f"v{j}" for j in range(197)]
    values = np.random.default_rng(0).normal(size=(500_000, len(names)))
    sample = flagged.data.join(pd.DataFrame(values, flagged.data.index, names))
    design = tp.TwoPhaseDesign(sample, STRATA, counts=flagged.table["cohort"])
    formula = "y ~ " + " + ".join(["x1", "x2", "x3", *names])
    result = tp.fit(formula, design)
    calls = {
        "TwoPhaseDesign": lambda: tp.TwoPhaseDesign(frame, STRATA, subset="sampled"),
        "draw": lambda: tp.draw(frame, STRATA, 500_000),
        "calibrate": lambda: flagged.calibrate("~ x1 + x2 + g"),
        **{
            m: lambda m=m: str(tp.fit(formula, design, method=m))
            for m in ("weighted", "prior", "ml")
        },
        "predict": lambda: result.predict(sample),
        "auc": lambda: tp.auc("y", "x1", design),
        "refuse an id as a stratum": refused(
            lambda: tp.TwoPhaseDesign(frame, "y + id", subset="sampled")
        ),
        "refuse an id as a factor": refused(lambda: tp.fit("y ~ id", flagged)),
    }
    show("Time, and peak memory beyond the inputs", [measured(*pair) for pair in calls.items()])


if __name__ == "__main__":
    main()
