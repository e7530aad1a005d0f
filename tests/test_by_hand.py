"""The small-sample formulas of docs/formulas.md, written out for one study."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, optimize, special, stats

import twophase as tp

SIZES = np.array([900, 60])  # of the controls and the cases in the cohort


@pytest.fixture
def study():
    rng = np.random.default_rng(3)
    sample = pd.DataFrame({"y": np.repeat([0, 1], [14, 20]), "z": rng.normal(size=34)})
    sample["x"] = rng.lognormal(0.5 * sample["y"])
    return sample, tp.TwoPhaseDesign(sample, "y", counts=dict(enumerate(SIZES)))


def variance_rows(a, cells, chances, fractions):
    """Rows whose squares, times their chances, add up to the variance of both phases."""
    of_draw = np.empty_like(a)
    for h in (0, 1):
        q = chances[cells == h]
        factor = (1 - fractions[h]) / (1 - q @ q / q.sum() ** 2)
        of_draw[cells == h] = (a[cells == h] - q @ a[cells == h] / q.sum()) * np.sqrt(factor)
    return np.vstack([of_draw, a * np.sqrt(fractions[cells, None])]), np.tile(chances, 2)


def test_a_weighted_logistic_fit(study):
    sample, design = study
    result = tp.fit("y ~ x + z", design)
    y, x, p = sample["y"].to_numpy(), result.model.data.x, result.predict().to_numpy()
    by_class = SIZES / np.bincount(y)
    w, fractions = by_class[y], 1 / by_class
    bread = linalg.inv((x.T * w * p * (1 - p)) @ x)
    h = np.minimum(w * p * (1 - p) * np.diag(x @ bread @ x.T), 0.5)
    a = x @ bread * (w * (y - p) / np.sqrt(1 - h))[:, None]
    real, _ = variance_rows(a, y, np.ones(34), fractions)
    t = np.diag(a @ linalg.inv(a.T @ a) @ a.T)
    share = 50 / (100 + 2 * 3 * 5 / (3 * t @ t))
    log_odds = special.logit(p) + np.log(by_class[0] / by_class[1])
    shift = optimize.brentq(lambda s: np.sum(y - special.expit(log_odds + s)) - s, -5, 5)
    q = special.expit(log_odds + shift)
    expected = linalg.inv((x.T * ((1 - q) * by_class[0] + q * by_class[1]) * p * (1 - p)) @ x)
    both = np.vstack([x @ expected * (by_class[v] * (v - p))[:, None] for v in (0, 1)])
    redrawn, chances = variance_rows(both, np.repeat([0, 1], 34), np.r_[1 - q, q], fractions)
    total = (1 - share) * real.T @ real + share * (redrawn.T * chances) @ redrawn
    assert_allclose(result.cov_params(), total, rtol=2e-3)

    kurtosis = ((1 - share) * (real**4).sum(axis=0) + share * chances @ redrawn**4) / np.diag(
        total
    ) ** 2
    by_cell = np.array([(real[:34][y == v] ** 2).sum(axis=0) for v in (0, 1)]) * (1 - share)
    satterthwaite = (real**2).sum(axis=0) ** 2 / (1 / np.array([13, 19]) @ by_cell**2)
    assert_allclose(result.df, np.minimum(4 + 6 / kurtosis, satterthwaite).clip(max=30), rtol=3e-3)

    def concentration(parts, whole):
        root = linalg.inv(linalg.sqrtm(whole[1:, 1:]))
        parts = [root @ part[1:, 1:] @ root for part in parts]
        return sum(np.trace(part) ** 2 + np.trace(part @ part) for part in parts) / 6

    cells = [
        real[:34][y == v].T @ real[:34][y == v] * (1 - share) / np.sqrt(n)
        for v, n in enumerate([13, 19])
    ]
    rows = [np.sqrt(1 - share) * np.outer(r, r) for r in real]
    rows += [np.sqrt(share * c) * np.outer(r, r) for r, c in zip(redrawn, chances, strict=True)]
    eta = min(1 / concentration(cells, real.T @ real), 30)
    slopes, test = result.params[1:], result.wald_test("x = 0, z = 0")
    statistic = slopes @ linalg.inv(total[1:, 1:]) @ slopes * (eta - 1) / (2 * eta)
    df = min(eta - 1, 4 + 6 / concentration(rows, total))
    assert_allclose([test.statistic, test.df_denom], [statistic, df], rtol=3e-3)


def test_degrees_of_freedom_are_the_same_for_many_predictions_at_once(study):
    result, new = (
        tp.fit("y ~ x + z", study[1]),
        pd.DataFrame({"x": np.linspace(0, 9, 6000), "z": 1}),
    )
    together = result.get_prediction(new).conf_int()[::1500]
    assert_allclose(together, result.get_prediction(new[::1500]).conf_int(), rtol=1e-5)


def test_a_proportion(study):
    sample, design = study
    hits, w = sample["x"] > 1.5, design.weights
    table = design.total("~ I(1.0 * (x > 1.5)) + I(1.0 * (x <= 1.5)) + I(1.0 + 0 * x)")
    (a, b, _), (v_a, v_b, v_both) = table.estimate, table.se**2
    v_ab, limits = (v_both - v_a - v_b) / 2, []
    for own, other, v_own, v_other, side in ((a, b, v_a, v_b, hits), (b, a, v_b, v_a, ~hits)):
        other, v_other = other + 0.75 * w.max(), v_other + 0.75 * w.max() ** 2
        v = v_own / own**2 + v_other / other**2 - 2 * v_ab / (own * other)
        r = np.array(
            [w[side] @ w[side] / own**2, (w[~side] @ w[~side] + 0.75 * w.max() ** 2) / other**2]
        )
        odds = own / other * stats.f.ppf(0.025, *(2 * r.sum() / v / r))
        limits.append(odds / (1 + odds))
    assert_allclose(design.mean("~ I(x > 1.5)").conf_int().iloc[0], [limits[0], 1 - limits[1]])


def test_calibration_leverage():
    cohort = pd.DataFrame({"a": np.arange(40.0) ** 2, "sampled": np.arange(40) % 5 == 2})
    cohort["v"] = np.sqrt(cohort["a"]) + np.cos(cohort["a"])
    design = tp.TwoPhaseDesign(cohort, None, subset="sampled").calibrate("~ a", method="linear")
    x, v = np.column_stack([np.ones(8), design.data["a"]]), design.data["v"].to_numpy()
    hat = x @ linalg.pinv(x)
    parts = design.weights * (v - hat @ v) / (1 - (np.diag(hat) - 1 / 8))
    expected = 0.8 * 8 * parts.var()
    assert design.total("v").to_frame()["se_phase_two"].item() ** 2 == pytest.approx(expected)


def test_clusters_have_bell_and_mccaffreys_variance():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"g": np.repeat(range(6), [3, 9, 4, 6, 5, 3]), "x": rng.normal(size=30)})
    frame = frame.assign(v=rng.normal(size=30), p=0.5)
    result = tp.fit("v ~ x", tp.WeightedDesign(frame, "p", cluster="g"), family="gaussian")
    x, residuals, totals = result.model.data.x, (frame["v"] - result.predict()).to_numpy(), []
    for rows in frame.groupby("g").indices.values():
        room = np.eye(len(rows)) - (x @ linalg.pinv(x))[np.ix_(rows, rows)]
        totals.append(linalg.pinv(x)[:, rows] @ linalg.inv(linalg.sqrtm(room)) @ residuals[rows])
    assert_allclose(result.cov_params(), 6 * np.cov(totals, rowvar=False, ddof=0))
