"""Every estimator's and metric's influence values are its derivative in the weights.

To cover a new estimator, list it in ESTIMATORS.
"""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special
from statsmodels.genmod import families

import twophase as tp
from twophase.design.schemes.scheme import Scheme
from twophase.metrics.ranking import within_fold_auc

COPIES = 60  # of each row, so that one copy more or less is a small step in its weight
WEIGHTS = {(0, 0): 9, (0, 1): 4, (1, 0): 2, (1, 1): 1}


def people():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame([cell for cell in WEIGHTS for _ in range(10)], columns=["y", "z"])
    frame["x"] = rng.normal(0.8 * frame["y"] + 0.3 * frame["z"])
    frame["e"] = np.tile([0, 1, 1, 0, 0], 8)
    frame["count"] = rng.poisson(np.exp(0.3 * frame["x"]))
    frame["cost"] = rng.gamma(4, np.exp(0.2 * frame["x"]))
    frame["risk"] = special.expit(0.7 * frame["x"] - 1.5)
    frame["time"], frame["status"] = rng.integers(1, 9, 40), np.where(frame["y"], 1, 2 * frame["e"])
    return frame.assign(other=rng.normal(frame["y"]), w=np.repeat(list(WEIGHTS.values()), 10))


def design_of(rows):
    counts = rows.groupby(["y", "z"])["w"].sum()
    return tp.TwoPhaseDesign(rows, "~ y + z", counts=counts, small_sample=False)


def coefficients(formula, **options):
    def estimate(design):
        result = tp.fit(formula, design, **options)
        assert np.isfinite(result.bse).all()
        return result.params

    return estimate


def standardised(**options):
    return lambda design: tp.fit("y ~ x + e", design, **options).standardize("e").estimate


def column(name, curve, **options):
    return lambda design: curve("y", "risk", design, **options).to_frame()[name]


def roc_limits(design):
    table = tp.roc_curve("y", "risk", design).intervals([0.2])
    return table[["sensitivity", "specificity"]].iloc[0]


def fold_auc(design):
    rows, domain = design.data, tp.fit("y ~ 1", design).model.domain
    area = within_fold_auc(
        rows["y"].values == 1, rows["x"].values, domain.weights, rows["e"].values
    )
    return [domain.estimate(area).value]


def cox(design, status="y"):
    return tp.fit(f"Surv(time, {status}) ~ x + e", design, ties="breslow", event=1)


ESTIMATORS = {
    "Cox": coefficients("Surv(time / 3, time, y) ~ x + strata(e)", ties="breslow"),
    "standardised risk": lambda d: cox(d).standardize("e", time=5).estimate,
    "absolute risk": lambda d: cox(d, "status").standardize("e", time=5).estimate,
    "incidence": lambda d: d.survival("Surv(time, status) ~ e", event=1).at([3, 6])["risk"],
    "concordance": lambda d: tp.concordance("Surv(time, y)", "count", d).estimate,
    "at a horizon": lambda d: tp.performance("Surv(time, y)", "risk", d, time=4.5).estimate,
    "standardised in groups": lambda d: (
        tp.fit("y ~ x*e", d)
        .standardize("x", values=[0, 1], by="e")
        .estimate.iloc[[0, 1, 4, 5, 2, 3, 6, 7]]
    ),
    "attributable fraction": lambda d: (
        tp.fit("y ~ x + e", d).attributable_fraction("e").estimate.iloc[[1, 2, 0]] * [1, 1, -1]
    ),
    "mean": lambda d: d.mean("~ x").estimate,
    "shares": lambda d: d.mean("~ C(e)").estimate,
    "total": lambda d: d.total("~ x").estimate,
    "mean of a subgroup": lambda d: d.mean("~ x", subset="e == 1").estimate,
    "logistic": coefficients("y ~ x + e"),
    "logistic in a subgroup": coefficients("y ~ x", subset="e == 0"),
    "Poisson": coefficients("count ~ x", family=families.Poisson(), exposure="cost"),
    "Gaussian": coefficients("cost ~ x + y", family=families.Gaussian()),
    "Gamma": coefficients("cost ~ e", family=families.Gamma(families.links.Log())),
    "standardised, weighted": standardised(),
    "standardised, prior": standardised(method="prior"),
    "standardised, ml": standardised(method="ml"),
    "auc": lambda d: [tp.auc("y", "x", d).estimate],
    "auc with ties": lambda d: [tp.auc("y", "count", d).estimate],
    "auc within folds": fold_auc,
    "delong": lambda d: [tp.delong("y", "x", "other", d).difference],
    "performance": lambda d: tp.performance("y", "risk", d).estimate,
    "classification": lambda d: tp.classification("y", "x", d, threshold=0.3).estimate,
    "roc_curve": roc_limits,
    "calibration_curve": lambda d: tp.calibration_curve("y", d.data["e"] / 2, d).to_frame()[
        "observed"
    ],
    "net_benefit": column("net_benefit", tp.net_benefit, thresholds=[0.1, 0.25]),
}


@pytest.mark.parametrize("name", ESTIMATORS)
def test_influence_is_the_derivative_in_the_weights(name, monkeypatch):
    estimator, distinct = ESTIMATORS[name], people()
    rows = pd.concat([distinct] * COPIES, ignore_index=True)
    handed_over, variance = [], Scheme.variance_of_sums

    def record(scheme, weighted):
        handed_over.append(weighted / rows[["w"]].to_numpy())
        return variance(scheme, weighted)

    with monkeypatch.context() as patch:
        patch.setattr(Scheme, "variance_of_sums", record)
        estimator(design_of(rows))
    influence = np.hstack(handed_over)
    if name.startswith(("mean", "shares", "total")):  # each is handed over again, for se_phase_two
        influence = influence[:, ::2]
    for row in range(1, len(distinct), 5):
        more, less = pd.concat([rows, rows.iloc[[row]]], ignore_index=True), rows.drop(row)
        change = np.subtract(estimator(design_of(more)), estimator(design_of(less)))
        derivative = np.asarray(change) / (2 * rows["w"][row])
        size = np.abs(influence).max(axis=0)
        assert_allclose(influence[row] / size, derivative / size, atol=2e-4)
