"""Raking against the weighted fit: squared error about the full cohort's fit, on real cohorts.

python benchmarks/raking_precision.py [draws] [tuning]
"""

import sys
import warnings

import numpy as np
import pandas as pd
from cohorts import REPORTED, TUNING
from joblib import Parallel, delayed
from timing import cohort, median_time, show

import twophase as tp


def precision(name, source, draws):
    warnings.simplefilter("ignore")
    frame, hidden = source.complete, source.names[: source.expensive]
    everyone = tp.WeightedDesign(frame, weights=np.ones(len(frame)))
    truth = tp.fit(source.formula, everyone).params.drop("Intercept")
    errors, failed, doubted = [], 0, 0
    for seed in range(draws):
        design = source.sample(frame, hidden, seed)
        weighted = tp.fit(source.formula, design).params
        try:
            raked = tp.fit(source.formula, design, method="raking")
            facts = dict(raked.facts())
            assert np.isfinite(raked.bse).equals(np.isfinite(weighted))
        except (ValueError, AssertionError):
            failed += 1
            continue
        doubted += len(facts["Phase two"].split(", ")) > len(hidden)
        errors.append([(each - truth)[truth.index] for each in (weighted, raked.params)])
    squares = np.ma.masked_invalid(np.array(errors) ** 2).mean(axis=0)
    ratios = np.array(squares[1] / squares[0])
    is_hidden = truth.index.str.split("[").str[0].isin(hidden)
    return {
        "cohort": name,
        "rows": len(frame),
        "phase one": ratios[~is_hidden].mean(),
        "phase two": ratios[is_hidden].mean(),
        "failed": failed,
        "doubted a column": doubted,
    }


def speed(size):
    frame = cohort(size, 600)
    design = tp.TwoPhaseDesign(frame, "~ y + s", subset="sampled", phase_two=["x1", "g"])
    formula = "y ~ x1 + g + x2 + x3 + x4 + e"
    seconds = median_time(lambda: tp.fit(formula, design, method="raking").bse)
    return {"cohort": size, "seconds": seconds}


def main():
    draws = int(sys.argv[1]) if len(sys.argv) > 1 else 1000
    cohorts = TUNING if "tuning" in sys.argv else REPORTED
    rows = Parallel(-1)(delayed(precision)(*each, draws) for each in cohorts.items())
    means = pd.DataFrame(rows)[["phase one", "phase two"]].mean()
    show("Mean squared error over the weighted fit's", [*rows, {"cohort": "mean", **means}])
    show("600 sampled, with two phase-two predictors", [speed(10**k) for k in (4, 5, 6)])


if __name__ == "__main__":
    main()
