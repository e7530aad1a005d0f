"""Coverage of 95% intervals, and the size of 5% tests, over a grid of hard studies.

python benchmarks/coverage_grid.py [--half tuning] [--runs 1000] [--save results/coverage.csv]

To add an estimator, list it in INTERVALS or TESTS. survival_coverage.py has the times to event.
"""

import argparse
import warnings
from functools import cache

import numpy as np
import pandas as pd
from hard_studies import CaseControlStudy, CohortStudy, cohort_studies, grid, other_designs
from joblib import Parallel, delayed
from scipy import special
from statsmodels.genmod import families

import twophase as tp

COLUMNS = ["estimate", "lower", "upper"]


class Analysis:
    """One sample of a study, with the fits that several estimates share."""

    def __init__(self, study, design):
        self.study, self.design, self._fits = study, design, {}

    def fit(self, method="weighted"):
        if method not in self._fits:
            options = {"auxiliary": "proxy"} if method == "raking" else {}
            self._fits[method] = tp.fit(self.study.formula, self.design, method=method, **options)
        return self._fits[method]


@cache
def cut_points(study):
    return study.people["score"].quantile([0.5, 0.9]).to_numpy()


def prediction(a):
    """For someone with a high x, on the scale of the link."""
    person = {"x": [1 if a.study.marker == "rare" else 2]} | dict.fromkeys(a.study.covariates, 0)
    if a.fit().separated:
        raise ValueError("The estimate does not exist.")
    risks = a.fit().get_prediction(person).to_frame().iloc[:, [0, 2, 3]]
    return special.logit(risks).set_axis(COLUMNS, axis=1).set_axis(["log-odds"])


def standardised(a, method="weighted"):
    """Risks and their ratio are on the scales on which their limits are symmetric."""
    table = a.fit(method).standardize("x", values=[0, 1]).to_frame()[COLUMNS]
    return pd.concat([special.logit(table[:2]), table[2:3], np.log(table[3:])])


def calibration_curve(a):
    groups = np.digitize(a.design.data["score"], cut_points(a.study)) / 10
    curve = tp.calibration_curve("y", groups, a.design).to_frame()
    return curve.set_index(curve["predicted"].round(1)).rename(columns={"observed": "estimate"})


def net_benefit(a):
    curve = tp.net_benefit("y", "score", a.design, thresholds=cut_points(a.study)[1:])
    return curve.to_frame().rename(columns={"net_benefit": "estimate"}).set_axis(["top tenth"])


def on_log_scale(table):
    return np.log(table.to_frame()[COLUMNS].astype(float))


def curved(a, name="x"):
    """The effect of a number that has a square term too. A rare exposure has none."""
    square = "" if name == "x" and a.study.marker == "rare" else f" + I({name}**2)"
    return tp.fit(a.study.formula + " + " + name + square, a.design).effect(
        name, reference=0, values=[1]
    )


def joint_effects(a):
    table = tp.fit("y ~ exposed*second", a.design).interaction("exposed", "second").to_frame()
    table = table.droplevel([1, 2])[COLUMNS].drop(
        ["risk", "risk ratio", "odds ratio"], errors="ignore"
    )
    table.loc["ratio of ratios"] = np.log(table.loc["ratio of ratios"])
    return table


def attributable(a, method="weighted"):
    return a.fit(method).attributable_fraction("x", reference=0).to_frame()[:1]


def ratio_of_risks(a):
    risks = a.design.mean("~ y", by="second")
    return on_log_scale(risks.derive(lambda r: r.iloc[1] / r.iloc[0], scale="log"))


def by_learner(name, **options):
    def estimate(a):
        result = tp.fit(
            a.study.formula, a.design, learner=name, seed=0, n_jobs=1, progress=False, **options
        )
        table = result.standardize("x", values=[0, 1]).to_frame()[COLUMNS]
        return pd.concat([special.logit(table[:2]), table[2:3], np.log(table[3:])])

    return estimate


def other_family(formula, family):
    return lambda a: tp.fit(formula, a.design, family=family).to_frame().iloc[1:]


INTERVALS = {
    "weighted": lambda a: a.fit().to_frame(),
    "prior": lambda a: a.fit("prior").to_frame(),
    "ml": lambda a: a.fit("ml").to_frame(),
    "odds ratios": lambda a: a.fit(None).to_frame(),
    "Poisson": other_family("y ~ exposed", families.Poisson()),
    "Gaussian": other_family("noise ~ x", families.Gaussian()),
    "prediction": prediction,
    "standardised": standardised,
    "mean": lambda a: a.design.mean("~ x" if a.study.marker != "rare" else "~ noise").to_frame(),
    "proportion": lambda a: a.design.mean("~ exposed + y").to_frame(),
    "performance": lambda a: tp.performance("y", "score", a.design).to_frame(),
    "classification": lambda a: tp.classification(
        "y", "score", a.design, threshold=cut_points(a.study)[1]
    ).to_frame(),
    "calibration curve": calibration_curve,
    "net benefit": net_benefit,
    "dose-response": lambda a: on_log_scale(curved(a))[1:],
    "joint effects": joint_effects,
    "attributable fraction": attributable,
    "derived": ratio_of_risks,
    "quantile": lambda a: a.design.quantile("~ noise", [0.5, 0.9]).to_frame(),
    "mean by group": lambda a: a.design.mean("~ noise", by="second").to_frame(),
    "subgroup AUC": lambda a: tp.performance(
        "y", "score", a.design, subset="second == 1"
    ).to_frame()[:1],
}
# The outcome is rare in these studies, so they share the truth of the risks.
WITHOUT_RISKS = {
    "odds ratios, joint effects": ("joint effects", joint_effects),
    "odds ratios, attributable": ("attributable fraction", lambda a: attributable(a, None)),
}
# These are slow, and run only when they are named.
OF_LEARNERS = {
    "ridge, standardised": ("standardised", by_learner("ridge")),
    "forest, standardised": ("standardised", by_learner("forest", n_estimators=50)),
}

IMPUTING = {"missing": "impute", "auxiliary": "proxy", "seed": 0}
# Each with the entry above whose truth it shares.
WITH_THE_COHORT = {
    "raking": ("weighted", lambda a: a.fit("raking").to_frame()),
    "raking, standardised": ("standardised", lambda a: standardised(a, "raking")),
    "raking, Gaussian": (
        "Gaussian",
        lambda a: (
            tp.fit("noise ~ x", a.design, family="gaussian", method="raking", auxiliary="proxy")
            .to_frame()
            .iloc[1:]
        ),
    ),
    "imputed": ("weighted", lambda a: tp.fit(a.study.formula, a.design, **IMPUTING).to_frame()),
    "imputed mean": ("mean of x", lambda a: a.design.mean("~ x", **IMPUTING).to_frame()),
    "rows dropped": ("weighted", lambda a: a.fit().to_frame()),
}
SHARING = WITH_THE_COHORT | WITHOUT_RISKS | OF_LEARNERS
INTERVALS |= {name: estimate for name, (_, estimate) in SHARING.items()}


def at_truth(a):
    """That all the slopes have their true values."""
    slopes = truths(a.study)["weighted"].iloc[1:]
    return np.eye(len(slopes) + 1)[1:], slopes.to_numpy()


TESTS = {
    "joint Wald": lambda a: a.fit().wald_test(at_truth(a)),
    "DeLong": lambda a: tp.delong("y", "score", "twin", a.design),
    "likelihood ratio": lambda a: a.fit("ml").lr_test(at_truth(a)),
    "odds ratios, joint": lambda a: a.fit(None).lr_test((at_truth(a)[0][:, 1:], at_truth(a)[1])),
    "check_model": lambda a: a.fit("prior").check_model(),
    "trend": lambda a: curved(a, "noise").tests.loc["trend"],
    "non-linearity": lambda a: curved(a).tests.reindex(["non-linearity"]).iloc[0],
    "association": lambda a: a.design.crosstab("~ I(noise > 0) + I((proxy > 0) + exposed)").test,
}
NEED_A_RIGHT_MODEL = (
    "prior",
    "ml",
    "likelihood ratio",
    "check_model",
    "non-linearity",
    *OF_LEARNERS,
)
USUAL = [name for name in (*INTERVALS, *TESTS) if name not in OF_LEARNERS]


def applies(name, study):
    if isinstance(study, CohortStudy):
        start = {"failed assays": "imputed", "lost cases": "rows"}.get(study.design, "raking")
        return name.startswith(start)
    if name in WITH_THE_COHORT or (
        name == "odds ratios, joint effects" and study.design == "matched"
    ):
        return False  # matched odds ratios of a cruder model are not the population's
    if isinstance(study, CaseControlStudy) or name.startswith("odds ratios"):
        return isinstance(study, CaseControlStudy) and name.startswith("odds ratios")
    return name not in NEED_A_RIGHT_MODEL or (
        study.model == "right" and study.design != "calibrated"
    )


@cache
def truths(study):
    census = Analysis(study, study.census)
    names = [name for name in INTERVALS if name not in (*NEED_A_RIGHT_MODEL, *SHARING)]
    known = {name: INTERVALS[name](census)["estimate"] for name in names}
    known["mean of x"] = study.census.mean("~ x").estimate
    known |= {name: known[shared] for name, (shared, _) in SHARING.items()}
    return known | {"prior": known["weighted"], "ml": known["weighted"]}


def one_run(study, number, names, small_sample):
    """Rows of name, quantity, error, half-width and whether it missed. A refusal gives none."""
    rng = np.random.default_rng([2027, number, *str(study).encode()])
    try:
        analysis = Analysis(study, study.draw(rng, small_sample=small_sample))
    except ValueError:  # totals that no weights can meet
        return
    for name in filter(lambda name: applies(name, study), names):
        try:
            found = (INTERVALS | TESTS)[name](analysis)
        except ValueError:
            continue
        if name in TESTS:
            if not np.isnan(found.statistic):
                yield name, "size", np.nan, np.nan, found.pvalue < 0.05
            continue
        for quantity, (estimate, lower, upper) in zip(
            found.index, found[COLUMNS].values, strict=True
        ):
            truth = truths(study)[name][quantity]
            if np.isfinite(estimate):  # a missing interval is then a miss
                missed = not lower - 1e-12 <= truth <= upper + 1e-12
                yield name, quantity, estimate - truth, (upper - lower) / 2, missed


def coverage(study, runs, names=USUAL, small_sample=True):
    """For each quantity: its runs, the percent that covered or did not reject, and the width.

    `width` is the median half-width over 1.96 true standard deviations.
    """
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        rows = [
            row for number in range(runs) for row in one_run(study, number, names, small_sample)
        ]
    return summarised(study, rows)


def summarised(study, rows):
    frame = pd.DataFrame(rows, columns=["name", "quantity", "error", "half_width", "missed"])
    groups = frame.groupby(["name", "quantity"], sort=False)
    columns = {
        "runs": groups.size(),
        "covered": 100 - 100 * groups["missed"].mean(),
        "width": groups["half_width"].median() / 1.96 / groups["error"].std(),
        "bias": groups["error"].mean() / groups["error"].std(),
    }
    return pd.DataFrame(columns).reset_index().assign(study=str(study))


def with_survey(study, runs, names):
    """Beside survey's first-order intervals on the same samples, for what survey can estimate."""
    shared = [name for name in names if name in ("weighted", "Gaussian", "mean", "joint Wald")]
    ours = coverage(study, runs, names)
    if not shared or isinstance(study, CaseControlStudy | CohortStudy):
        return ours
    theirs = coverage(study, runs, shared, small_sample=False).rename(columns={"covered": "survey"})
    return ours.merge(theirs[["name", "quantity", "survey"]], how="left")


def overview(table):
    table = table[table["runs"] >= 0.2 * table["runs"].max()]
    is_metric = table["name"] == "performance"
    groups = table.groupby(table["name"].mask(is_metric, table["quantity"]), sort=False)
    columns = {
        "intervals": groups.size(),
        "least": groups["covered"].min(),
        "median": groups["covered"].median(),
        "most": groups["covered"].max(),
        "under 93": groups["covered"].agg(lambda covered: (covered < 93).sum()),
        "widest": groups["width"].max(),
        "over 1.4": groups["width"].agg(lambda width: (width > 1.4).sum()),
    }
    if "survey" in table:
        columns |= {f"survey {how}": groups["survey"].agg(how) for how in ("min", "median")}
    return pd.DataFrame(columns).round(2)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--half", choices=["tuning", "reported", "designs", "cohorts"], default="reported"
    )
    parser.add_argument("--studies", type=int, nargs="*", help="positions in the half")
    parser.add_argument("--names", nargs="*", default=USUAL)
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--jobs", type=int, default=-1)
    parser.add_argument("--save")
    options = parser.parse_args()
    studies = grid()[0 if options.half == "tuning" else 1 :: 2]
    studies = {"designs": other_designs(), "cohorts": cohort_studies()}.get(options.half, studies)
    studies = [studies[i] for i in options.studies] if options.studies else studies
    tasks = (delayed(with_survey)(study, options.runs, options.names) for study in studies)
    table = pd.concat(Parallel(options.jobs, "multiprocessing")(tasks), ignore_index=True)
    if options.save:
        table.round(2).to_csv(options.save, index=False)
    print(overview(table).to_string())


if __name__ == "__main__":
    main()
