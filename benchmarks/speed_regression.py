"""Design, fit and standard errors against statsmodels and survey; maximum likelihood; power."""

import subprocess
import sys
from functools import partial

import numpy as np
import statsmodels.api as sm
import statsmodels.formula.api as smf
from timing import cohort, median_time, peak_megabytes, run_r, show

import twophase as tp

FORMULA = "y ~ g*x1 + x2 + x3"
FORMULAS = [FORMULA, "y ~ e + x1*x2 + x3 + x4 + x5", "y ~ x1", "y ~ C(s)*e + x1 + I(x1**2)"]


def ours(frame, formula):
    return tp.fit(formula, tp.TwoPhaseDesign(frame, "~ y + s", subset="sampled")).bse


def by_hand(frame, formula):
    weights = 1 / frame.groupby(["y", "s"])["sampled"].transform("mean")[frame["sampled"]]
    return statsmodels_errors(frame[frame["sampled"]], weights, formula)


def statsmodels_errors(sample, weights, formula=FORMULA):
    model = smf.glm(formula, sample, family=sm.families.Binomial(), var_weights=weights)
    return model.fit(cov_type="HC0").bse


def weighted_fits():
    for size, sampled in ((5000, 1000), (100_000, 8000), (1_500_000, 100_000)):
        frame = cohort(size, sampled)
        for formula in FORMULAS:
            seconds = median_time(partial(ours, frame, formula))
            row = {"cohort": size, "formula": formula, "ms": 1000 * seconds}
            row["x statsmodels"] = median_time(partial(by_hand, frame, formula)) / seconds
            row["MB"] = peak_megabytes(partial(ours, frame, formula))
            if formula == FORMULA:
                row["x survey"] = run_r("survey.R", cohort=frame) / seconds
            yield row


def likelihood_fits():
    for sampled, strata in ((1000, 4), (10_000, 20), (100_000, 4), (100_000, 100)):
        design = tp.TwoPhaseDesign(
            cohort(10 * sampled, sampled, strata=strata), "~ y + s", subset="sampled"
        )
        ml, weighted = (
            median_time(lambda d=design, m=method: tp.fit(FORMULA + " + s", d, method=m).bse)
            for method in ("ml", "weighted")
        )
        yield {
            "sampled": sampled,
            "strata": 2 * strata,
            "ms": 1000 * ml,
            "/ weighted": ml / weighted,
        }


def power_loop(frame, sampled, repetitions):
    """What power() does: a stratified and a simple random sample in each repetition."""
    rng, sizes = np.random.default_rng(0), tp.allocate(frame, "~ y + s", sampled)
    members = frame.groupby(["y", "s"]).indices
    weights = np.repeat([len(members[key]) / n for key, n in sizes.items()], sizes)
    for _ in range(repetitions):
        rows = np.concatenate([rng.choice(members[key], n) for key, n in sizes.items()])
        statsmodels_errors(frame.iloc[rows], weights)
        simple = frame.iloc[rng.integers(len(frame), size=sampled)]
        smf.glm(FORMULA, simple, family=sm.families.Binomial()).fit().bse.sum()


def powers():
    for size, sampled in ((4000, 400), (20_000, 1000), (100_000, 4000)):
        frame = cohort(size, sampled)
        seconds = median_time(
            partial(tp.power, frame, "~ y + s", sampled, formula=FORMULA, target="x1")
        )
        loop = 20 * median_time(partial(power_loop, frame, sampled, 50))
        yield {"sampled": sampled, "seconds": seconds, "x smf.glm loop": loop / seconds}


def imports():
    for module in ("twophase", "statsmodels.api"):
        command = [sys.executable, "-c", f"import {module}"]
        yield {"module": module, "seconds": median_time(partial(subprocess.run, command), 4)}


if __name__ == "__main__":
    show("Design, weighted fit and standard errors", list(weighted_fits()))
    show("Maximum likelihood", list(likelihood_fits()))
    show("power, 1,000 repetitions; the loop's time is from 50", list(powers()))
    show("Start and import", list(imports()))
