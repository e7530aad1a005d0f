"""Learners on many features, and on rows with gaps."""

import numpy as np
import pandas as pd
import pytest
from conftest import members
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import special
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import twophase as tp
from twophase.estimators.penalised import Lasso, Ridge


def panel(seed, size, features):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(size, features))).add_prefix("gene_")
    eta = -2.5 + frame.iloc[:, :3] @ [0.8, -0.8, 0.8]
    return frame.assign(y=1 * (rng.random(size) < special.expit(eta)), eta=eta)


@given(st.integers(0, 1000), st.sampled_from([4, 90]), st.sampled_from([Lasso, Ridge]))
def test_a_penalised_fit_meets_its_optimality_conditions(seed, features, kind):
    rng = np.random.default_rng(seed)
    x, offset, weights = (
        rng.normal(3, 5, (60, features)),
        rng.normal(size=60),
        rng.uniform(1, 3, 60),
    )
    y, shares = (
        1.0 * (rng.random(60) < special.expit(0.2 * x[:, 0] + offset)),
        weights / weights.sum(),
    )
    fit = kind(x, y, weights, offset).at(0.05)
    residuals = shares * (y - special.expit(fit.intercept + x @ fit.params + offset))
    spreads = np.sqrt(shares @ (x - shares @ x) ** 2)
    gradient, active = residuals @ x / spreads, fit.params != 0
    pull = np.sign(fit.params) if kind is Lasso else fit.params * spreads
    assert abs(residuals.sum()) < 1e-4
    assert_allclose(gradient[active], 0.05 * pull[active], atol=1e-3)
    assert (np.abs(gradient[~active]) < 0.051).all()


def test_ridge_equals_scikit_learns_logistic_regression():
    frame = panel(0, 300, 5)
    x = frame.filter(like="gene")
    design = tp.WeightedDesign(frame, weights=np.ones(300))
    result = tp.fit('y ~ columns("gene_*")', design, learner="ridge", penalty=0.02)
    theirs = LogisticRegression(C=1 / (0.02 * 300), tol=1e-10).fit(x / x.std(ddof=0), frame["y"])
    assert_allclose(result.params, [*theirs.intercept_, *(theirs.coef_[0] / x.std(ddof=0))], 1e-4)


def test_a_lassos_coefficients_are_the_populations(wilms):
    result = tp.fit(
        "relapse ~ stage + histology", wilms, learner="lasso", penalty=1e-7, use_cohort=False
    )
    truth = tp.fit("relapse ~ stage + histology", wilms)
    assert (
        abs(result.params - truth.params[["Intercept", "stage", "histology[T.unfavorable]"]].values)
        < 0.1
    ).all()


def test_few_of_many_features():
    frame, test = panel(1, 5000, 600), panel(2, 3000, 600)
    design, formula = tp.draw(frame, "y", 400, seed=1), 'y ~ columns("gene_*")'
    fits = {n: tp.fit(formula, design, learner=n, seed=1) for n in ("lasso", "ridge", "forest")}
    aucs = {name: tp.auc(test["y"], fit.predict(test)).estimate for name, fit in fits.items()}
    assert set(fits["lasso"].selected[:3]) == {"gene_0", "gene_1", "gene_2"}
    assert aucs["forest"] > aucs["lasso"] - 0.01 > aucs["ridge"] > 0.55
    for fit in fits.values():
        assert fit.predict(test).mean() == pytest.approx(frame["y"].mean(), rel=0.15)
    assert "lasso of" in str(fits["forest"])
    assert len(fits["ridge"].summary().frame) == 31
    assert fits["lasso"].plot().get_yticklabels()[0].get_text() in ("gene_0", "gene_1", "gene_2")


def test_trees_try_more_of_many_sparse_features():
    frame = panel(5, 300, 400)
    sparse = (frame > 1.28).astype(int).assign(y=frame["y"])
    tried = [
        tp.fit(
            'y ~ columns("gene_*")',
            tp.WeightedDesign(each, weights=np.ones(300)),
            learner="forest",
            n_estimators=3,
        ).ensemble.learner.max_features
        for each in (frame, sparse)
    ]
    assert tried == ["sqrt", 0.25]


def test_more_features_than_a_regression_takes():
    design = tp.WeightedDesign(panel(3, 120, 3000), weights=np.ones(120))
    assert len(tp.fit('y ~ columns("gene_*")', design, learner="lasso").params) == 3001
    with pytest.raises(ValueError, match="learner='lasso' or 'forest' takes more"):
        tp.fit('y ~ columns("gene_*")', design)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('columns("gene_?")', "gene_0 gene_1 gene_2"),
        ('gene_1 + columns("*", exclude=["eta", "my*"])', "gene_1 gene_0 gene_2"),
        ("columns(chosen) - 1", "gene_2 my_x"),
        ('eta:columns("gene_0", "gene_1")', "eta:gene_0 eta:gene_1"),
    ],
)
def test_naming_many_columns(text, expected):
    frame, chosen = panel(4, 300, 3).assign(**{"my x": np.arange(300)}), ["gene_2", "my x"]  # noqa: F841
    names = tp.fit(f"y ~ {text}", tp.WeightedDesign(frame, weights=np.ones(300))).params.index
    assert [n.replace(" ", "_") for n in names if n != "Intercept"] == expected.split()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('columns("gen_*")', "no column 'gen_\\*'"),
        ('columns("*") - eta', "exclude="),
        ("columns(nothing)", "neither"),
        ("columns()", "Write columns"),
    ],
)
def test_mistakes_in_naming_them(text, message):
    with pytest.raises(ValueError, match=message):
        tp.fit(f"y ~ {text}", tp.WeightedDesign(panel(4, 50, 3), weights=np.ones(50)))


def gappy(seed, size=6000):
    """A gap in `a` triples the odds."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"a": rng.lognormal(size=size), "b": rng.normal(size=size)})
    frame["g"], gap = rng.choice(["u", "v", "w", None], size), rng.random(size) < 0.3
    risk = special.expit(-2.5 + 0.8 * frame["b"] + np.where(gap, 1.1, 0.5 * np.log(frame["a"])))
    return frame.assign(a=frame["a"].mask(gap), y=1 * (rng.random(size) < risk), risk=risk)


@pytest.mark.parametrize(
    ("learner", "method"),
    [
        *(
            (name, None)
            for name in ("forest", "lasso", "ridge", "naive_bayes", LogisticRegression())
        ),
        *(("forest", method) for method in ("prior", "bagging", "smote", "parametric")),
        ("lasso", "oversampling"),
    ],
)
def test_learners_keep_rows_with_gaps_and_learn_from_them(learner, method):
    design, test = tp.draw(gappy(0), "y", 800, seed=1), gappy(1)
    options = {"learner": learner, "method": method, "seed": 1, **members(15, method, learner)}
    result = tp.fit("y ~ np.log(a) + b + g", design, **options)
    risks, gaps = result.predict(test), test["a"].isna()
    assert result.nobs == 800
    assert risks.notna().all()
    assert_allclose(risks.groupby(gaps).mean(), test["risk"].groupby(gaps).mean(), rtol=0.3)
    assert_allclose(result.predict(), result.predict(design.data))
    with pytest.warns(tp.TwoPhaseWarning, match="in-sample"):
        tp.auc("y", result.predict(design.data), design)


@pytest.mark.parametrize(
    ("classifier", "takes_gaps"),
    [
        (HistGradientBoostingClassifier(max_iter=5), True),
        (make_pipeline(SimpleImputer(), LogisticRegression()), True),
        (LogisticRegression(), False),
    ],
)
def test_a_classifier_that_takes_nan_gets_it(classifier, takes_gaps):
    design = tp.draw(gappy(2), "y", 300, seed=1)
    result = tp.fit("y ~ a + b", design, learner=classifier, seed=1)
    x = result.ensemble.learner.prepare(result.model.data.x)
    expected = design.data[["a", "b"]]
    if not takes_gaps:
        median = expected["a"].quantile(0.5, interpolation="higher")
        expected = expected.fillna(median).assign(gap=1.0 * expected["a"].isna())
    assert_allclose(x, expected)
    assert result.ensemble.members[0].classifier.n_features_in_ == expected.shape[1]


def test_a_stand_in_never_reaches_the_risks():
    frame = gappy(3).assign(c=lambda f: f["a"].fillna(50) + 0.01)
    design = tp.draw(frame, "y", 300, seed=1)
    result = tp.fit("y ~ np.log(c - a) + a:b + b", design, learner="lasso", seed=1)
    rows = design.data[design.data["a"].isna()]
    assert_allclose(result.predict(rows), result.predict(rows.assign(c=1000.0)))
    importance = tp.fit("y ~ a + b", design, learner="ridge", seed=1).importance(folds=3).estimate
    assert (importance > 0.02).all()
    assert len(importance) == 2
    assert result.predict({"a": [np.nan], "b": [np.nan], "c": [np.nan]}).isna().all()
    with pytest.warns(tp.TwoPhaseWarning, match="Left out"):
        assert tp.fit("y ~ a + b", design, learner="lasso", missing="drop").nobs < 250


def test_a_learner_and_a_regression_are_compared_on_their_shared_rows():
    design = tp.draw(gappy(4), "y", 400, seed=1)
    with pytest.warns(tp.TwoPhaseWarning, match="Left out"):
        logit = tp.fit("y ~ a + b", design)
    comparison = tp.compare(
        {"ridge": tp.fit("y ~ a + b", design, learner="ridge"), "logit": logit}, folds=3, seed=1
    )
    assert {len(risks) for risks in comparison.risks.values()} == {logit.nobs}
    alone = tp.cross_validate(logit, 3, seed=1).auc.estimate
    assert comparison.to_frame().iloc[:, 0].tolist() == [pytest.approx(alone, abs=0.02), alone]
