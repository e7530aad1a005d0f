"""Studies, outside the grid, in which first-order inference fails badly.

python benchmarks/known_failures.py [runs]

Each gives the percent of runs in which the interval covered, or the test did not reject.
"""

import sys
import warnings
from functools import cache, partial

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy import optimize, special
from statsmodels.genmod import families

import twophase as tp


def covers(limits, truth):
    lower, upper = np.ravel(limits)
    return bool(lower <= truth <= upper)


@cache
def marker_population(is_right):
    """A prevalence of 1%, and the slope that a fit to everyone would have."""
    x = np.random.default_rng(0).lognormal(size=400_000)
    eta = 0.3 * x if is_right else np.log(x)
    risk = special.expit(
        eta + optimize.brentq(lambda a: special.expit(a + eta).mean() - 0.01, -20, 0)
    )
    both = pd.DataFrame(
        {"y": np.repeat([0, 1], len(x)), "x": np.tile(x, 2), "w": np.r_[1 - risk, risk]}
    )
    slope = tp.fit("y ~ x", tp.WeightedDesign(both, weights="w")).params["x"]
    return x, np.cumsum([1 - risk, risk], axis=1), slope


def marker_study(rng, options, is_right=True):
    x, cumulative, slope = marker_population(is_right)
    rows = [np.searchsorted(each, each[-1] * rng.random(400)) for each in cumulative]
    sample = pd.DataFrame({"y": np.repeat([0, 1], 400), "x": x[np.concatenate(rows)]})
    return tp.CaseControlDesign(sample, "y", 0.01, **options), slope


def lognormal_marker(rng, options, is_right=True):
    design, slope = marker_study(rng, options, is_right)
    return covers(tp.fit("y ~ x", design).conf_int().loc["x"], slope)


def marker_model_check(rng, options):
    return (
        tp.fit("y ~ x", marker_study(rng, options)[0], method="prior").check_model().pvalue > 0.05
    )


def null_cohort(rng, sampled, options):
    size = 12 * sampled
    cohort = pd.DataFrame({"z": 1 * (rng.random(size) < 0.15), "v": rng.normal(size=size)})
    cohort["y"] = 1 * (rng.random(size) < 0.05 + 0.1 * cohort["z"])
    cohort["level"], cohort["rare"] = rng.integers(10, size=size), 1 * (rng.random(size) < 0.03)
    return tp.draw(cohort, "~ y + z", sampled, seed=int(rng.integers(2**31)), **options)


def null_factor(rng, options, sampled):
    result = tp.fit("y ~ z + C(level)", null_cohort(rng, sampled, options))
    return not result.wald_test("C(level)").pvalue < 0.05


def null_rare_exposure(rng, options, sampled):
    result = tp.fit("v ~ rare", null_cohort(rng, sampled, options), family=families.Gaussian())
    return not result.pvalues["rare"] < 0.05


def top_predictive_value(rng, options):
    """The top 1% have a risk of 0.3."""
    cohort = pd.DataFrame({"top": 1 * (rng.random(5000) < 0.01)})
    cohort["y"] = 1 * (rng.random(5000) < np.where(cohort["top"], 0.3, 0.02))
    design = tp.draw(cohort, "y", 100, seed=int(rng.integers(2**31)), **options)
    table = tp.classification("y", "top", design, threshold=1)
    return covers(table.conf_int().loc["positive predictive value"], 0.3)


def raked_mean(rng, options):
    cohort = pd.DataFrame(rng.normal(size=(2000, 10))).add_prefix("a")
    formula = "~ " + " + ".join(cohort.columns)
    cohort["v"], cohort["z"] = rng.normal(cohort["a0"]), 1 * (rng.random(2000) < 0.2)
    design = tp.draw(cohort, "z", 100, seed=int(rng.integers(2**31)), **options)
    return covers(design.calibrate(formula).mean("v").conf_int(), 0)


def prevalence_after_a_pilot(rng, options):
    shares, risks = np.array([0.8, 0.1, 0.05, 0.05]), np.array([0.01, 0.05, 0.3, 0.9])
    cohort = pd.DataFrame({"flag": rng.choice(4, 10_000, p=shares)})
    cohort["y"] = 1 * (rng.random(10_000) < risks[cohort["flag"]])
    pilot = tp.draw(cohort, "flag", 200, seed=int(rng.integers(2**31)), **options)
    target = {"formula": "y ~ 1", "target": "Intercept", "pilot": pilot, "previous": pilot}
    more = tp.allocate(cohort, "flag", 400, method="neyman", **target)
    design = tp.draw(cohort, "flag", more, previous=pilot, seed=int(rng.integers(2**31)))
    return covers(design.mean("y").conf_int(), shares @ risks)


def wilms_model_check(rng, options):
    """New cohorts like the real one, in which the local reading says nothing more."""
    full = tp.datasets.wilms(complete=True)
    risks = full.groupby(["stage", "histology"], observed=True)["relapse"].transform("mean")
    cohort = full.assign(relapse=1 * (rng.random(len(full)) < risks))
    misread = np.where(full["histology"] == "unfavorable", 0.25, 0.02) > rng.random(len(full))
    cohort["local"] = (full["histology"] == "unfavorable") ^ misread
    cohort["sampled"] = (cohort["relapse"] == 1) | cohort["local"] | (rng.random(len(full)) < 0.1)
    design = tp.TwoPhaseDesign(cohort, "~ relapse + local + stage", subset="sampled", **options)
    return (
        tp.fit("relapse ~ C(stage)*histology", design, method="prior").check_model().pvalue > 0.05
    )


STUDIES = {
    "400 + 400, a lognormal marker": lognormal_marker,
    "the same, a wrong model": partial(lognormal_marker, is_right=False),
    **{
        f"a null factor of 10 levels, {n}": partial(null_factor, sampled=n) for n in (200, 400, 800)
    },
    **{
        f"a null exposure of 3%, {n}": partial(null_rare_exposure, sampled=n)
        for n in (200, 400, 800)
    },
    "predictive value of the top 1%": top_predictive_value,
    "a mean raked on 10 auxiliaries": raked_mean,
    "a prevalence after a pilot": prevalence_after_a_pilot,
    "check_model, the lognormal marker": marker_model_check,
    "check_model, Wilms": wilms_model_check,
}


def percent(name, runs, small_sample=True):
    """Of the runs in which the estimate exists."""
    hits = []
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for number in range(runs):
            try:
                hits.append(
                    STUDIES[name](
                        np.random.default_rng([2027, number]), {"small_sample": small_sample}
                    )
                )
            except ValueError:
                continue
    return 100 * np.mean(hits)


def main():
    runs = int((sys.argv[1:] or [2000])[0])
    tasks = (delayed(percent)(name, runs, flag) for name in STUDIES for flag in (True, False))
    table = np.reshape(Parallel(-1, "multiprocessing")(tasks), (-1, 2))
    print(pd.DataFrame(table, list(STUDIES), ["default", "first-order"]).round(1).to_string())


if __name__ == "__main__":
    main()
