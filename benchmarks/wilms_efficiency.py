"""Variance of each allocation and estimator on the Wilms cohort, over repeated draws."""

import warnings

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

import twophase as tp

FORMULA = "relapse ~ C(stage)*histology"
IMPUTE = "histology ~ local_histology*relapse + C(stage)"
STRATA = "~ relapse + local_histology + stage"
TARGET = [
    f"{stage}histology[T.unfavorable]" for stage in ["", *(f"C(stage)[T.{s}]:" for s in "234")]
]
SIZE, DRAWS = 1142, 1000


def one_draw(cohort, allocations, seed):
    warnings.simplefilter("ignore", tp.TwoPhaseWarning)
    pilot = tp.draw(cohort, STRATA, 400, seed=seed)
    more = tp.allocate(
        cohort.drop(columns="histology"),
        STRATA,
        SIZE - 400,
        method="neyman",
        formula=FORMULA,
        target=TARGET,
        pilot=pilot,
        impute=IMPUTE,
        previous=pilot,
        seed=seed,
    )
    designs = {name: tp.draw(cohort, STRATA, n, seed=seed) for name, n in allocations.items()}
    designs["neyman, two waves"] = tp.draw(cohort, STRATA, more, seed=seed, previous=pilot)
    found = {}
    for name, design in designs.items():
        for method in ("weighted", "prior", "ml"):
            found[name, method] = tp.fit(FORMULA, design, method=method).params
    return pd.DataFrame(found).T.filter(like="histology")


def main():
    cohort = tp.datasets.wilms(complete=True)
    allocations = {
        m: tp.allocate(cohort, STRATA, SIZE, method=m) for m in ("balanced", "proportional")
    }
    allocations["neyman, oracle"] = tp.allocate(
        cohort, STRATA, SIZE, method="neyman", formula=FORMULA, target=TARGET
    )
    draws = pd.concat(Parallel(-1)(delayed(one_draw)(cohort, allocations, s) for s in range(DRAWS)))
    draws.columns = ["histology", "x stage 2", "x stage 3", "x stage 4"]
    groups = draws.where(np.isfinite(draws)).groupby(level=[0, 1], sort=False)
    census = tp.fit(FORMULA, tp.TwoPhaseDesign(cohort, None, subset="relapse >= 0"))
    for title, extra in (
        ("given this cohort", 0),
        ("with phase one's", census.bse.iloc[4:].to_numpy() ** 2),
    ):
        variances = groups.var() + extra
        table = (variances / variances.loc["balanced", "weighted"]).round(2)
        print(f"\nRelative variance, {title}")
        print(table.assign(separated=DRAWS - groups.count().min(axis=1)).to_string())


if __name__ == "__main__":
    main()
