"""Coverage over hard case-cohort and nested studies, measured as in coverage_grid.py.

python benchmarks/survival_coverage.py [runs] [results/file.csv]
"""

import sys
import warnings
from dataclasses import astuple, dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from coverage_grid import COLUMNS, overview, summarised
from joblib import Parallel, delayed
from scipy import special

import twophase as tp

OUTCOME, HORIZON = "Surv(time, status)", 5


@dataclass(frozen=True)
class Study:
    """`others` is the subcohort's size, or the number of controls for each case."""

    design: str
    cases: int
    others: int
    risk: float
    marker: str
    competing: bool = False

    def __str__(self):
        return " ".join(map(str, astuple(self)))

    def people(self, size, rng):
        latent, z = rng.normal(size=size), rng.integers(2, size=size)
        x, eta = {
            "normal": (latent, 0.6 * latent),
            "skewed": (np.exp(0.8 * latent), 0.3 * np.minimum(np.exp(0.8 * latent), 12)),
            "rare": (1.0 * (latent > 1.3), 1.0 * (latent > 1.3)),
        }[self.marker]
        x, hazard = np.minimum(x, 12), np.exp(eta + 0.3 * z)
        rates = [self.risk / 10 * hazard, 0.05 * np.exp(0.3 * z) * self.competing + 1e-12]
        times = np.array([rng.uniform(2, 12, size), *(rng.exponential(1 / r) for r in rates)])
        frame = pd.DataFrame(
            {"x": x, "z": z, "time": times.min(axis=0), "status": times.argmin(axis=0)}
        )
        frame["score"] = -np.expm1(-HORIZON * rates[0] * np.exp(0.3 * rng.normal(size=size)))
        return frame.assign(noise=rng.integers(3, size=size))

    @cached_property
    def truths(self):
        rng = np.random.default_rng(0)
        everyone = self.people(1_500_000, rng).assign(chosen=lambda f: f.index < 150_000)
        design = tp.CaseCohortDesign(everyone, "status", "chosen", event=1, small_sample=False)
        return {name: table["estimate"] for name, table in estimates(self, design, False).items()}

    def draw(self, rng, small_sample):
        cohort, options = (
            self.people(int(self.cases / self.risk), rng),
            {"event": 1, "small_sample": small_sample},
        )
        if self.design == "nested":
            return tp.draw_controls(
                cohort,
                OUTCOME,
                self.others,
                phase_two="x",
                seed=int(rng.integers(2**31)),
                **options,
            )
        return tp.CaseCohortDesign(
            cohort, "status", cohort.index < self.others, check=False, phase_two="x", **options
        )


def estimates(study, design, with_tests=True):
    result = tp.fit(f"{OUTCOME} ~ x + z", design, method="weighted")
    risks = (
        result.get_prediction({"x": [0, 1], "z": [0, 1]}, time=HORIZON)
        .to_frame()
        .iloc[:, [0, 2, 3]]
    )
    curves = (
        design.survival(f"{OUTCOME} ~ z")
        .at([2, HORIZON], kind="risk")
        .rename(columns={"risk": "estimate"})
    )
    tables = {
        "Cox": result.to_frame(),
        "absolute risk": special.logit(risks.set_axis(COLUMNS, axis=1)),
        "standardised": result.standardize("z", time=HORIZON).to_frame(),
        "curve": special.logit(curves[COLUMNS]).reset_index(drop=True),
        "at a horizon": tp.performance(OUTCOME, "score", design, time=HORIZON).to_frame(),
        "concordance": tp.concordance(OUTCOME, "score", design).to_frame(),
    }
    if with_tests:
        tables["proportional hazards"] = result.check_model()
        tables["log-rank"] = design.survival(f"{OUTCOME} ~ noise").test()
        tables["Cox, raking"] = tp.fit(f"{OUTCOME} ~ x + z", design, method="raking").to_frame()
        if study.design == "nested":
            tables["conditional"] = tp.fit(f"{OUTCOME} ~ x + z", design).to_frame()
    return tables


def one_run(study, number, small_sample):
    rng = np.random.default_rng([2027, number, *str(study).encode()])
    try:
        found = estimates(study, study.draw(rng, small_sample))
    except ValueError:  # separation
        return
    for name, table in found.items():
        if not isinstance(table, pd.DataFrame):
            yield name, "size", np.nan, np.nan, table.pvalue < 0.05
            continue
        truths = study.truths["Cox" if name in ("conditional", "Cox, raking") else name]
        for (quantity, truth), (estimate, lower, upper) in zip(
            truths.items(), table[COLUMNS].values, strict=True
        ):
            if np.isfinite(estimate):
                yield (
                    name,
                    quantity,
                    estimate - truth,
                    (upper - lower) / 2,
                    not lower <= truth <= upper,
                )


def coverage(study, runs, small_sample=True):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return summarised(
            study, [row for number in range(runs) for row in one_run(study, number, small_sample)]
        )


STUDIES = [
    Study("case-cohort", 40, 40, 0.05, "normal"),
    Study("case-cohort", 150, 150, 0.02, "skewed"),
    Study("case-cohort", 100, 200, 0.05, "rare", competing=True),
    Study("case-cohort", 400, 400, 0.1, "normal"),
    Study("nested", 40, 1, 0.05, "normal"),
    Study("nested", 150, 2, 0.03, "skewed", competing=True),
]


if __name__ == "__main__":
    runs = int((sys.argv[1:] or [1000])[0])
    table = pd.concat(
        Parallel(-1, "multiprocessing")(delayed(coverage)(study, runs) for study in STUDIES)
    )
    for path in sys.argv[2:]:
        table.round(2).to_csv(path, index=False)
    print(overview(table).to_string())
