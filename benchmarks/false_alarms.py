"""How often the design check objects to a sound design with many awkward columns.

python benchmarks/false_alarms.py [designs]
"""

import sys

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy import special

import twophase as tp


def raises_alarm(number):
    rng = np.random.default_rng([2027, number])
    size, width = rng.choice([400, 3000, 12_000]), rng.choice([1, 4, 40])
    risk = rng.normal(size=size)
    columns = {
        "y": 1 * (rng.random(size) < special.expit(risk - 2)),
        "s": rng.integers(3, size=size),
    }
    for j in range(width):  # all go with the outcome, and so with the flag across strata
        v = risk + rng.normal(size=size)
        columns[f"skewed{j}"], columns[f"rare{j}"] = np.exp(2 * v), v > rng.uniform(2, 5)
        columns[f"gappy{j}"], columns[f"count{j}"] = (
            np.where(v > 1, np.nan, v),
            rng.poisson(np.exp(v - 2)),
        )
        columns[f"level{j}"] = pd.Categorical((3 * v).astype(int))
    cohort = pd.DataFrame(columns).sort_values("skewed0", ignore_index=True)
    if number % 3:
        drawn = tp.draw(cohort, "~ y + s", int(size * rng.choice([0.04, 0.2, 0.7])), seed=number)
        cohort["sampled"] = cohort.index.isin(drawn.ids)
        design = tp.TwoPhaseDesign(cohort, "~ y + s", subset="sampled", check=False)
    else:
        cohort["sampled"] = rng.random(size) < special.expit(
            2 * cohort["y"] + 0.4 * cohort["s"] - 2.5
        )
        design = tp.SelectionModelDesign(cohort, "sampled ~ y + s", check=False)
    return bool(design._parts.balance.unbalanced)


if __name__ == "__main__":
    count = int((sys.argv[1:] or [10_000])[0])
    alarms = Parallel(-1)(delayed(raises_alarm)(number) for number in range(count))
    print(f"{sum(alarms)} alarms in {count:,} sound designs")
