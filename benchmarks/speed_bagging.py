"""Parametric IP bagging against a plain R loop, and the blend against parametric IP bagging."""

import numpy as np
import pandas as pd
from timing import median_time, run_r, show

import twophase as tp

BAGS = 100


def problem(population_size, sampled, features, test_size):
    size = population_size + test_size
    frame = tp.study.simulate("normal", size, seed=7).drop(columns="risk")
    noise = np.random.default_rng(7).normal(size=(size, features - 5))
    frame = frame.join(pd.DataFrame(noise, columns=[f"x{j}" for j in range(6, features + 1)]))
    design = tp.draw(frame.iloc[test_size:], "~ y + exposed", sampled, seed=7)
    return "y ~ " + " + ".join(frame.columns.drop("y")), design, frame.iloc[:test_size]


def seconds(formula, design, test, **options):
    options |= {"n_estimators": BAGS, "seed": 1, "n_jobs": 2, "progress": False}
    return median_time(lambda: tp.fit(formula, design, **options).predict(test))


def main():
    problems = {
        "paper": problem(100_000, 2000, 5, 10_000),
        "small": problem(20_000, 200, 5, 1000),
        "wide": problem(100_000, 600, 50, 5000),
    }
    rows = []
    for name, (formula, design, test) in problems.items():
        sample = design.data.assign(weight=(design.weights / design.weights.min()).round())
        for learner in ("glm", "naive_bayes", "forest"):
            options = {"method": "parametric", "learner": learner, "integer_weights": True}
            if learner == "naive_bayes":
                options["density"] = "gaussian"
            ours = seconds(formula, design, test, **options)
            theirs = BAGS * run_r("bagging.R", learner, 5, sample=sample, test=test)
            rows.append({"problem": name, "learner": learner, "ours": ours, "R": theirs})
            rows[-1]["ratio"] = theirs / ours
        blend = seconds(formula, design, test, method="blend")
        print(f"{name}: the blend takes {blend:.2f} s, {blend / ours:.3f} of parametric IP bagging")
    show(f"Fit and predict with {BAGS} bags, in seconds; R's is from 5 bags", rows)


if __name__ == "__main__":
    main()
