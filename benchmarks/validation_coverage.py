"""Coverage of cross-validated metrics, and how often `compare` prefers a useless predictor.

python benchmarks/validation_coverage.py [runs] [forest]

The truth is the population's value for the model that is fitted to the whole sample.
"""

import sys
import warnings
from functools import cache

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy import special

import twophase as tp

COMPARISONS = {
    "a real predictor added": ("binary", "binary + x"),
    "three noise columns added": ("binary + x", "binary + x + a + b + c"),
    "noise added to a binary predictor": ("binary", "binary + a"),
    "two useless models": ("a", "b"),
    "a nearly useless model": ("a", "weak"),
}
METRICS = ["AUC", "Brier score", "observed/expected", "calibration slope"]


def people(size, rng):
    frame = pd.DataFrame(rng.normal(size=(size, 5)), columns=["x", "weak", "a", "b", "c"])
    frame["binary"] = 1 * (rng.random(size) < 0.2)
    frame["risk"] = special.expit(-3.3 + frame["binary"] + 0.6 * frame["x"] + 0.1 * frame["weak"])
    return frame.assign(y=1 * (rng.random(size) < frame["risk"]), high=frame["x"] > 0)


@cache
def census():
    """Each person counts as a case by their risk, and as a control by the rest."""
    frame = people(10_000, np.random.default_rng(0))
    rows = [frame.assign(y=1, w=frame["risk"]), frame.assign(y=0, w=1 - frame["risk"])]
    return tp.WeightedDesign(pd.concat(rows, ignore_index=True), weights="w", small_sample=False)


def covers(limits, truth):
    lower, upper = limits
    return lower <= truth <= upper


def one_run(sampled, number, with_forest):
    warnings.simplefilter("ignore")
    rng, everyone = np.random.default_rng([2027, sampled, number]), census().data
    design = tp.draw(people(15 * sampled, rng), "~ y + high", sampled, seed=number)
    if with_forest:
        options = {"learner": "forest", "n_estimators": 30, "n_jobs": 1, "progress": False}
        forest = tp.fit("y ~ binary + x + weak", design, seed=number, **options)
        truth = tp.auc("y", forest.predict(everyone), census()).estimate
        limits = tp.cross_validate(forest, 5, seed=number).auc.conf_int()
        return {("blend", "AUC covered"): covers(limits, truth)}
    rights = dict.fromkeys(right for pair in COMPARISONS.values() for right in pair)
    fits = {right: tp.fit(f"y ~ {right}", design) for right in rights}
    risks = {right: result.predict(everyone) for right, result in fits.items()}
    areas = {right: tp.auc("y", risk, census()).estimate for right, risk in risks.items()}
    found = {}
    for name, (first, second) in COMPARISONS.items():
        comparison = tp.compare({right: fits[right] for right in (first, second)}, seed=number)
        test, table = comparison.test(second), comparison.metrics(second).conf_int()
        found[name, "AUC covered"] = covers(table.loc["AUC"], areas[second])
        found[name, "difference covered"] = covers(test.conf_int(), areas[second] - areas[first])
        found[name, "called better"] = test.pvalue < 0.05 and test.difference > 0
        found[name, "called worse"] = test.pvalue < 0.05 and test.difference < 0
        if "x" in second:
            truths = tp.performance("y", risks[second], census()).estimate
            found |= {(name, m): covers(table.loc[m], truths[m]) for m in METRICS[1:]}
    return found


def main():
    runs, with_forest = int((sys.argv[1:] or [1000])[0]), "forest" in sys.argv
    for sampled in (120, 800):
        tasks = (delayed(one_run)(sampled, number, with_forest) for number in range(runs))
        shares = 100 * pd.DataFrame(Parallel(-1, "multiprocessing")(tasks)).mean()
        shares.index = pd.MultiIndex.from_tuples(shares.index)
        print(f"\n{sampled} sampled\n{shares.unstack(sort=False).round(1).to_string()}", flush=True)


if __name__ == "__main__":
    main()
