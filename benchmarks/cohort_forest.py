"""How much of the AUC gap to a forest that saw everything the cohort's rows close.

python benchmarks/cohort_forest.py [draws] [tuning]
"""

import sys
import warnings

import numpy as np
import pandas as pd
from cohorts import REPORTED, TUNING, split
from joblib import Parallel, delayed
from scipy import stats
from timing import show

import twophase as tp


def one_draw(name, source, seed):
    """A new split, and new expensive predictors chosen at random."""
    warnings.simplefilter("ignore")
    cohort, test = split(source.complete, seed)
    options = {"learner": "forest", "seed": seed, "n_jobs": 1, "progress": False}

    def risks(design, **more):
        return tp.fit(source.formula, design, **options, **more).predict(test).to_numpy()

    everyone = tp.WeightedDesign(cohort, weights=np.ones(len(cohort)))
    best, rows = tp.auc(test["y"], risks(everyone)).estimate, []
    for kind, count in {"half": len(source.names) // 2, "two": 2}.items():
        hidden = np.random.default_rng([seed, count]).permutation(source.names[:-1])[:count]
        design = source.sample(cohort, hidden, seed)
        alone, joined = risks(design, use_cohort=False), risks(design)
        before, after = (tp.auc(test["y"], each).estimate for each in (alone, joined))
        level = joined.mean() / source.complete["y"].mean()
        rows.append((kind, name, best - before, after - before, level))
    return rows


def summary(rows):
    return pd.Series(
        {
            "gap": rows["gap"].mean(),
            "gain": rows["gain"].mean(),
            "closed": rows["gain"].mean() / rows["gap"].mean(),
            "p, worse": stats.ttest_1samp(rows["gain"], 0, alternative="less").pvalue,
            "mean risk": rows["level"].mean(),
            "least": rows["level"].min(),
            "most": rows["level"].max(),
        }
    )


def main():
    draws = int(sys.argv[1]) if len(sys.argv) > 1 else 20
    cohorts = TUNING if "tuning" in sys.argv else REPORTED
    tasks = (delayed(one_draw)(*each, seed) for each in cohorts.items() for seed in range(draws))
    rows = [row for rows in Parallel(-1, "multiprocessing")(tasks) for row in rows]
    frame = pd.DataFrame(rows, columns=["expensive", "cohort", "gap", "gain", "level"])
    table = frame.set_index(["expensive", "cohort"]).groupby(level=[0, 1]).apply(summary)
    show("With 600 sampled. Risks are over the prevalence.", table.reset_index())
    show(
        "The mean over cohorts",
        table["closed"].groupby("expensive").agg(["mean", "sem"]).reset_index(),
    )


if __name__ == "__main__":
    main()
