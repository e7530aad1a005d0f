"""Every public call, on a small and a large cohort whose outcome and strata are text."""

import tempfile
import warnings

import matplotlib.pyplot as plt
import pandas as pd
from timing import cohort, median_time

import twophase as tp

FORMULA, STRATA = "y ~ g*x1 + x2 + x3 + s", "~ y + s"


def calls(frame, folder):
    design, n = tp.TwoPhaseDesign(frame, STRATA, subset="sampled"), int(frame["sampled"].sum())
    rows, result = design.data, tp.fit(FORMULA, design)
    ml, risk = tp.fit(FORMULA, design, method="ml"), result.predict()
    few = {"n_estimators": 10, "seed": 1, "progress": False}
    forest, test = (
        tp.fit(FORMULA, design, learner="forest", **few),
        frame.set_axis(-1 - frame.index),
    )
    fits = {"weighted": result, "ml": ml}
    comparison, drawn = tp.compare(fits), tp.draw(frame.drop(columns="x3"), STRATA, n)
    measured, counts = frame.loc[drawn.ids, ["x3"]], frame[["y", "s"]].value_counts()
    hidden = tp.TwoPhaseDesign(frame, STRATA, subset="sampled", phase_two="x3")
    gappy = tp.WeightedDesign(
        rows.assign(x3=rows["x3"].mask(rows["x4"] > 1)), weights=design.weights
    )
    curved, both = (
        tp.fit("y ~ g*cr(x1, df=3, constraints='center') + s", design),
        tp.fit("y ~ g*e + s", design),
    )
    lasso, imputed = (
        tp.fit(FORMULA, design, learner="lasso"),
        tp.fit(FORMULA, gappy, missing="impute", n_imputations=5),
    )
    table_two = {"crude": tp.fit_each(FORMULA, design), "adjusted": result}
    named = {
        "TwoPhaseDesign, flag": lambda: tp.TwoPhaseDesign(frame, STRATA, subset="sampled"),
        "TwoPhaseDesign, counts": lambda: tp.TwoPhaseDesign(rows, STRATA, counts=counts),
        "CaseControlDesign": lambda: tp.CaseControlDesign(rows, "y", 0.01),
        "WeightedDesign": lambda: tp.WeightedDesign(rows, weights=design.weights),
        "SelectionModelDesign": lambda: tp.SelectionModelDesign(frame, "sampled ~ y*s + x1"),
        "design summary, bias": lambda: (str(design), design.bias("y")),
        "mean": lambda: design.mean("~ x1 + g", subset="x2 > 0"),
        "calibrate": lambda: design.calibrate("~ g + x1"),
        "calibrate, influence": lambda: design.calibrate(FORMULA, impute="x3 ~ x1 + g"),
        "summary": lambda: str(result),
        "predict the cohort": lambda: result.predict(frame),
        "get_prediction": lambda: result.get_prediction(frame).to_frame(),
        "predict the cohort, forest": lambda: forest.predict(frame),
        "standardize": lambda: result.standardize("g"),
        "check_model, lr_test": lambda: (ml.check_model(), ml.lr_test("g")),
        "importance": lambda: result.importance(),
        "auc": lambda: tp.auc("y", risk, design),
        "performance": lambda: tp.performance("y", risk, design),
        "three curves": lambda: [
            f("y", risk, design) for f in (tp.roc_curve, tp.calibration_curve, tp.net_benefit)
        ],
        "cross_validate": lambda: str(tp.cross_validate(result)),
        "compare": lambda: str(tp.compare(fits)),
        "compare on the cohort": lambda: str(tp.compare(fits, test)),
        "report": lambda: tp.report(comparison, path=f"{folder}/report.html"),
        "report, Word": lambda: tp.report(comparison, path=f"{folder}/report.docx"),
        "mean by group": lambda: design.mean("~ x1 + e", by="g"),
        "quantile by group": lambda: design.quantile("~ x1", [0.25, 0.5, 0.75], by="g"),
        "crosstab": lambda: str(design.crosstab("~ g + e")),
        "effect, three curves": lambda: str(curved.effect("x1", by="g")),
        "interaction": lambda: str(both.interaction("g", "e")),
        "attributable_fraction": lambda: result.attributable_fraction("g"),
        "derive": lambda: result.derive(lambda b: b["x1"] / b["x2"]),
        "standardize, lasso": lambda: lasso.standardize("g"),
        "performance by group": lambda: tp.performance("y", risk, design, by="g"),
        "table_one": lambda: str(
            tp.table_one(hidden, "~ g + x1 + x2 + x3 + e", by="y", median="x1")
        ),
        "fit_each": lambda: tp.fit_each(FORMULA, design),
        "compare_coefficients": lambda: str(tp.compare_coefficients(table_two, exp=True)),
        "to_docx": lambda: result.to_docx(f"{folder}/table.docx"),
        "pool, 5 fits": lambda: tp.pool(imputed.results).to_frame(),
        "fit, 5 imputations": lambda: tp.fit(FORMULA, gappy, missing="impute", n_imputations=5),
        "fit, raking": lambda: tp.fit(FORMULA, hidden, method="raking"),
        "fit, lasso": lambda: tp.fit(FORMULA, design, learner="lasso"),
        "fit, ridge": lambda: tp.fit(FORMULA, design, learner="ridge"),
        "fit, blend with the cohort": lambda: tp.fit(FORMULA, hidden, learner="forest", **few),
        "allocate, Neyman": lambda: tp.allocate(
            frame, STRATA, n, method="neyman", formula=FORMULA, target="x1"
        ),
        "draw": lambda: tp.draw(frame, STRATA, n).ids,
        "join": lambda: drawn.join(measured),
        "fit, Firth, with summary": lambda: str(
            tp.fit(FORMULA, design, method="prior", bias="firth")
        ),
    }
    for method in ("weighted", "prior", "ml", "oversampling", "smote"):
        named[f"fit, {method}"] = lambda m=method: tp.fit(FORMULA, design, method=m, seed=1)
    for method in ("bagging", "costing", "stochastic", "parametric", "blend"):
        named[f"fit, {method}"] = lambda m=method: tp.fit(FORMULA, design, method=m, **few)
    named["fit, naive Bayes"] = lambda: tp.fit(FORMULA, design, learner="naive_bayes")
    return named


def main():
    warnings.simplefilter("ignore", tp.TwoPhaseWarning)
    plt.switch_backend("Agg")
    table = {}
    with tempfile.TemporaryDirectory() as folder:
        for size, sampled in ((4000, 1000), (1_000_000, 80_000)):
            named = calls(cohort(size, sampled, text=True), folder)
            table[f"{size:,}/{sampled:,}"] = {
                k: 1000 * median_time(f, 0.3) for k, f in named.items()
            }
    print("Milliseconds; ensembles have 10 members\n", pd.DataFrame(table).round(1).to_string())


if __name__ == "__main__":
    main()
