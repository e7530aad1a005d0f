"""A case-cohort Cox model with 10 covariates, from a data frame to standard errors; and scale.

It needs lifelines and scikit-survival. Of the Python peers, only lifelines takes weights, so the
others are timed on an unweighted fit.
"""

import time
import warnings
from functools import partial

import numpy as np
import pandas as pd
from timing import median_time, peak_megabytes, run_r, show

import twophase as tp

NAMES = [f"x{j}" for j in range(10)]
FORMULA = "Surv(time, died) ~ " + " + ".join(NAMES)


def cohort(sampled, times=5, width=10):
    """A third of the sampled are cases."""
    rng, size = np.random.default_rng(sampled), times * sampled
    frame = pd.DataFrame(rng.normal(size=(size, width)), columns=NAMES[:width])
    event, end = (
        rng.exponential(np.exp(-0.5 * frame["x0"])) * 3.3 * times,
        rng.uniform(0.5, 1.5, size),
    )
    frame["time"], frame["died"] = np.ceil(3650 * np.minimum(event, end)), 1 * (event < end)
    return frame.assign(subcohort=1 * (rng.random(size) < 0.72 / times), z=1 * (frame["x0"] > 0))


def ours(frame):
    return tp.fit(FORMULA, tp.CaseCohortDesign(frame, "died", "subcohort")).bse


def once(function):
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def fastest_python_peer(frame):
    from lifelines import CoxPHFitter
    from sksurv.linear_model import CoxPHSurvivalAnalysis
    from sksurv.util import Surv
    from statsmodels.duration.hazard_regression import PHReg

    rows = frame.query("subcohort == 1 or died == 1")[["time", "died", *NAMES]]
    peers = {
        "lifelines": lambda: CoxPHFitter().fit(
            rows.assign(w=7 - 6 * rows["died"]), "time", "died", weights_col="w"
        ),
        "scikit-survival": lambda: CoxPHSurvivalAnalysis(ties="efron").fit(
            rows[NAMES], Surv.from_dataframe("died", "time", rows)
        ),
    }
    if len(rows) < 20_000:  # it takes minutes beyond that
        peers["statsmodels"] = lambda: (
            PHReg(rows["time"], rows[NAMES], rows["died"], ties="efron").fit().bse
        )
    return min((once(peer), name) for name, peer in peers.items())


def fits():
    for sampled in (1000, 10_000, 100_000):
        frame = cohort(sampled)
        seconds, (peer, name) = median_time(partial(ours, frame)), fastest_python_peer(frame)
        ratios = {
            f"x {program}": theirs / seconds
            for program, theirs in run_r("cox.R", data=frame).items()
        }
        yield {
            "sampled": sampled,
            "ms": 1000 * seconds,
            **ratios,
            "x Python": peer / seconds,
            "which": name,
        }


def scale():
    for sampled in (100_000, 1_000_000):
        frame = cohort(sampled, 3)
        curves = partial(
            tp.CaseCohortDesign(frame, "died", "subcohort").survival, "Surv(time, died) ~ z"
        )
        row = {
            "sampled": sampled,
            "fit, s": once(partial(ours, frame)),
            "fit, MB": peak_megabytes(partial(ours, frame)),
        }
        yield row | {"curves with limits, s": once(lambda c=curves: c().summary())}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    show("Case-cohort fit", list(fits()))
    show("Scale", list(scale()))
    large = cohort(150_000, 33, 1)
    seconds = once(partial(tp.draw_controls, large, "Surv(time, died)", 4, matching="z", seed=1))
    show(
        "draw_controls", [{"cohort": len(large), "cases": large["died"].sum(), "seconds": seconds}]
    )
