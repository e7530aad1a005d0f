"""Coverage on one ordinary study, for each kind of design and each correction.

python benchmarks/design_coverage.py [estimators | resampling] [studies]
"""

import sys
import warnings

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy import special

import twophase as tp

FORMULA = "y ~ x + z"
TRUTH = pd.Series({"Intercept": -3.0, "x": 0.5, "z": 0.6})
STRATA = "~ y + z"


def population(size, rng):
    """7% are cases and 20% have z. proxy is a cheap measure of x."""
    z = 1 * (rng.random(size) < 0.2)
    x = rng.normal(0.5 * z)
    risk = special.expit(TRUTH["Intercept"] + TRUTH["x"] * x + TRUTH["z"] * z)
    frame = pd.DataFrame({"y": 1 * (rng.random(size) < risk), "z": z, "x": x, "risk": risk})
    frame["proxy"] = x + rng.normal(0, 0.7, size)
    return frame.assign(high=frame["proxy"] > 0.5, half=rng.random(size) < 0.5)


def true_values(big):
    risks = [
        special.expit(TRUTH["Intercept"] + TRUTH["x"] * big["x"] + TRUTH["z"] * z).mean()
        for z in (0, 1)
    ]
    return {
        "prevalence": big["risk"].mean(),
        "by stratum": big.groupby("z")["risk"].mean(),
        "standardised": np.array([*risks, risks[1] - risks[0], risks[1] / risks[0]]),
    }


def covers(limits, truth):
    lower, upper = np.asarray(limits, dtype=float).reshape(-1, 2).T
    return (lower <= np.asarray(truth)) & (np.asarray(truth) <= upper)


def coefficients(design, **options):
    return covers(tp.fit(FORMULA, design, **options).conf_int(), TRUTH)


def estimators(rng, known):
    cohort, seed = population(15_000, rng), int(rng.integers(2**31))
    two = tp.draw(cohort, STRATA, 800, seed=seed)
    by_proxy = tp.draw(cohort, "~ y + high", 800, seed=seed)
    cases = cohort.query("y == 1").head(400)
    controls = cohort.query("y == 0")
    matched = pd.concat(
        [controls[controls["z"] == z].head(n) for z, n in cases["z"].value_counts().items()]
    )
    cohort["p"] = special.expit(-3.2 + 3 * cohort["y"] + 0.8 * cohort["z"] + 0.3 * cohort["proxy"])
    cohort["sampled"] = rng.random(len(cohort)) < cohort["p"]
    phase_one = pd.concat([cohort.query("y == 1").head(800), controls.head(3000)])
    flag = phase_one.index.isin(tp.draw(phase_one, STRATA, 800, seed=seed).ids)
    designs = {
        "two-phase": two,
        "two-phase, on a proxy": by_proxy,
        "case-control": tp.CaseControlDesign(
            pd.concat([cases, controls.head(400)]), "y", known["prevalence"]
        ),
        "frequency-matched": tp.CaseControlDesign(
            pd.concat([cases, matched]), "y", known["by stratum"], strata="z"
        ),
        "case-control phase one": tp.TwoPhaseDesign(
            phase_one, STRATA, subset=flag, outcome="y", prevalence=known["prevalence"]
        ),
        "known probabilities": tp.WeightedDesign(cohort.query("sampled"), probs="p"),
        "selection model": tp.SelectionModelDesign(cohort, "sampled ~ y + z + proxy"),
    }
    found = {}
    for name, design in designs.items():
        found[name, "mean"] = covers(design.mean("~ x").conf_int(), 0.1)
        for method in ("weighted", "prior", "ml")[: 2 + (len(design.table) > 1)]:
            result = tp.fit(FORMULA, design, method=method)
            found[name, method] = covers(result.conf_int(), TRUTH)
            if name in ("two-phase, on a proxy", "case-control phase one"):
                found[name, f"{method}, standardised"] = covers(
                    result.standardize("z").conf_int(), known["standardised"]
                )
            if method != "weighted" and name in (
                "two-phase",
                "two-phase, on a proxy",
                "case-control",
            ):
                found[name, f"{method}, model check"] = [result.check_model().pvalue > 0.05]
    found["two-phase", "ml, likelihood ratio"] = [
        tp.fit(FORMULA, two, method="ml").lr_test("x = 0.5, z = 0.6").pvalue > 0.05
    ]
    found["two-phase", "prior, model variance"] = coefficients(
        two, method="prior", cov_type="model"
    )
    for name in ("two-phase", "case-control"):
        for bias in ("king-zeng", "firth"):
            found[name, f"prior, {bias}"] = coefficients(designs[name], method="prior", bias=bias)
    found["case-control", "weighted, king-zeng"] = coefficients(
        designs["case-control"], bias="king-zeng"
    )
    for method in ("raking", "linear"):
        found["two-phase", method] = coefficients(two.calibrate("~ y*(z + proxy)", method=method))
    found["two-phase", "influence values"] = coefficients(
        two.calibrate(FORMULA, impute="x ~ proxy + z")
    )
    gappy = cohort.assign(x=cohort["x"].mask(rng.random(len(cohort)) < 0.1 + 0.2 * cohort["y"]))
    lossy = tp.draw(gappy, STRATA, 1200, seed=seed)
    for method in ("weighted", "prior"):
        found["two-phase", f"{method}, subgroup with losses"] = coefficients(
            lossy, method=method, subset="half"
        )
    modelled = tp.SelectionModelDesign(gappy, "sampled ~ y + z + proxy")
    found["selection model", "weighted, subgroup with losses"] = coefficients(
        modelled, subset="half"
    )
    return found


def resampling(rng, known):
    seed = int(rng.integers(2**31))
    design = tp.draw(population(10_000, rng), STRATA, 800, seed=seed)
    sizes = {
        "oversampling": None,
        "bagging": 100,
        "costing": 100,
        "stochastic": 20,
        "parametric": 20,
    }
    options = {"seed": seed, "n_jobs": 1, "progress": False}
    found = {m: coefficients(design, method=m, n_estimators=n, **options) for m, n in sizes.items()}
    # SMOTE shows no intervals. This is what the design's would cover, with five features.
    noise = pd.DataFrame(rng.normal(size=(800, 4)), design.data.index, list("abcd"))
    wide = tp.TwoPhaseDesign(design.data.join(noise), STRATA, counts=design.table["cohort"])
    smote, weighted = (
        tp.fit(FORMULA + " + a + b + c + d", wide, method=m, **options)
        for m in ("smote", "weighted")
    )
    errors = (smote.params[TRUTH.index] - TRUTH) / weighted.bse[TRUTH.index]
    found["smote, were it given intervals"] = errors.abs() < 1.963
    return found


def one_study(experiment, number, known):
    warnings.simplefilter("ignore", tp.TwoPhaseWarning)
    return experiment(np.random.default_rng([2027, number]), known)


def main():
    experiments = {f.__name__: f for f in (estimators, resampling)}
    names, studies = sys.argv[1:2] or experiments, int((sys.argv[2:] or [2000])[0])
    everyone = population(4_000_000, np.random.default_rng(1))
    known = true_values(everyone)
    for name in names:
        found = Parallel(-1)(
            delayed(one_study)(experiments[name], i, known) for i in range(studies)
        )
        print(f"\n{name}: percent covered, or not rejected, for each quantity")
        for key in dict.fromkeys(key for study in found for key in study):
            hits = np.array([np.asarray(study[key]) for study in found if key in study])
            shares = "  ".join(f"{100 * share:.1f}" for share in hits.mean(axis=0))
            label = key if isinstance(key, str) else ": ".join(key)
            print(f"{label:<58}{len(hits):>5}  {shares}", flush=True)


if __name__ == "__main__":
    main()
