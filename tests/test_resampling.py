"""One set of checks on every correction, then each one's own properties."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from conftest import members
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

import twophase as tp

SYNTHETIC = ["smote", "stochastic", "parametric"]
CORRECTIONS = ["oversampling", "bagging", "costing", *SYNTHETIC]
LEARNERS = {
    "glm": "glm",
    "forest": "forest",
    "naive_bayes": "naive_bayes",
    "boosting": GradientBoostingClassifier(n_estimators=10),
    "tree": DecisionTreeClassifier(),
    "svm": CalibratedClassifierCV(SVC(), ensemble=False, cv=2),
    "unweighted pipeline": make_pipeline(StandardScaler(), KNeighborsClassifier(25)),
}
FORMULA = "y ~ z + x + age + g"


def fit(design, method, formula=FORMULA, n_estimators=5, **options):
    size = members(n_estimators, method, options.get("learner"))
    return tp.fit(formula, design, method=method, **{"seed": 1, **size, **options})


def mean_risk(result, design):
    return np.average(result.predict(design.data), weights=design.weights)


@pytest.mark.parametrize("learner", LEARNERS)
@pytest.mark.parametrize("method", ["prior", *CORRECTIONS])
def test_every_learner_gives_population_risks(cohort, design, method, learner):
    result = fit(design, method, learner=LEARNERS[learner])
    risks = pickle.loads(pickle.dumps(result)).predict(cohort)
    assert risks.between(0, 1).all()
    assert risks.mean() == pytest.approx(cohort["y"].mean(), rel=0.4)  # uncorrected, it is 4 times
    assert "Seed" in str(result) or (method, learner) == ("prior", "glm")


@pytest.mark.parametrize("method", CORRECTIONS)
def test_training_sets_have_the_populations_stratum_shares(cohort, design, method):
    result = fit(design, method, n_estimators=60)
    rows = pd.concat(result.training_set(b) for b in range(len(result.ensemble.members)))
    mass = rows.assign(weight=rows.get("weight", 1)).groupby(["y", "z"])["weight"].sum()
    assert_allclose(mass / mass.sum(), cohort.groupby(["y", "z"]).size() / len(cohort), rtol=0.12)
    assert set(rows["g"]) == set("abc")


@pytest.mark.parametrize("integer", [False, True])
@pytest.mark.parametrize("method", ["oversampling", *SYNTHETIC])
def test_size_is_that_of_equation_3(design, method, integer):
    table = design.table
    weights = table["weight"] / table["weight"].min()
    expected = (
        table["sampled"] * weights.round() if integer else (table["sampled"] * weights).round()
    )
    rows = fit(design, method, integer_weights=integer).training_set()
    assert rows.groupby(["y", "z"]).size().tolist() == expected.tolist()


@pytest.mark.parametrize("method", ["prior", "blend", *CORRECTIONS])
def test_a_seed_gives_the_same_result_for_any_n_jobs(cohort, method):
    design = tp.draw(pd.concat([cohort] * 8, ignore_index=True), "~ y + z", 1600, seed=1)
    risks = [fit(design, method, learner="forest", n_jobs=n).predict(cohort) for n in (1, 2)]
    assert_array_equal(*risks)


def test_processes_give_the_same_result_and_an_unseeded_run_records_its_seed(design):
    options = {"learner": DecisionTreeClassifier(max_features=1)}
    first = fit(design, "parametric", seed=None, n_jobs=2, **options)
    assert str(first.seed) in str(first)
    assert_array_equal(
        first.predict(), fit(design, "parametric", seed=first.seed, **options).predict()
    )
    assert not first.predict().equals(fit(design, "parametric", seed=None, **options).predict())


@pytest.mark.parametrize("learner", ["glm", "forest", "naive_bayes"])
@pytest.mark.parametrize("method", ["prior", *CORRECTIONS])
def test_mean_risk_for_a_rare_outcome(method, learner):
    design = tp.TwoPhaseDesign(tp.datasets.leprosy(), "~ leprosy + age", subset="sampled")
    size = 10 if method in SYNTHETIC else 200
    result = fit(design, method, "leprosy ~ age + scar", learner=learner, n_estimators=size)
    assert mean_risk(result, design) == pytest.approx(260 / 80882, rel=0.25)


@pytest.mark.parametrize("method", ["prior", *CORRECTIONS])
def test_weights_of_1_and_100_000(method):
    rng = np.random.default_rng(0)
    y = np.repeat([0, 1], 200)
    sample = pd.DataFrame({"y": y, "x": rng.normal(0.5 * y), "w": np.where(y, 1, 100_000)})
    design = tp.WeightedDesign(sample, weights="w", strata="y")
    tracemalloc.start()
    result = fit(design, method, "y ~ x", n_estimators=4 if method in SYNTHETIC else 100)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 150e6
    assert mean_risk(result, design) == pytest.approx(1e-5, rel=0.2)


def test_oversampling_is_the_weighted_glm_with_its_weights(design):
    rounded = (design.weights / design.weights.min()).round()
    expected = tp.fit(FORMULA, tp.WeightedDesign(design.data, weights=rounded))
    result = fit(design, "oversampling", integer_weights=True)
    assert_allclose(result.params, expected.params, atol=1e-9)
    assert_allclose(result.predict(), expected.predict(), atol=1e-9)


@pytest.mark.parametrize("method", CORRECTIONS)
def test_standard_errors_are_the_designs(design, method):
    result = fit(design, method, n_estimators=50)
    if method == "smote":
        assert result.bse.isna().all()
        assert "No standard errors" in str(result)
    else:
        weighted = tp.fit(FORMULA, design)
        assert_allclose(result.bse, weighted.bse, rtol=0.01)
        assert ((result.params - weighted.params).abs() < 0.6 * weighted.bse).all()


def test_covariances_of_equations_b2_and_9(design):
    def stratum(frame):
        return frame.query("y == 0 and z == 0")[["x", "proxy"]]

    real, options = stratum(design.data), {"integer_weights": True, "n_estimators": 150}
    copies = stratum(fit(design, "oversampling", "y ~ x + proxy", **options).training_set())
    n, w = len(real), len(copies) / len(real)
    assert_allclose(copies.cov(), w * (n - 1) / (w * n - 1) * real.cov())
    noisy, fresh = (
        fit(design, m, "y ~ x + proxy", **options) for m in ("stochastic", "parametric")
    )
    noise = pd.concat(stratum(noisy.training_set(b)) - copies for b in range(150))
    assert_allclose(noise.cov(), (w - 1) / (w * n - 1) * real.cov(), rtol=0.02)
    draws = pd.concat(stratum(fresh.training_set(b)) for b in range(150))
    assert_allclose(draws.cov(), real.cov(), rtol=0.012)
    assert_allclose(draws.mean(), real.mean(), atol=0.01)


def test_costing_accepts_by_weight_without_repeats(design):
    result = fit(design, "costing", n_estimators=300)
    bags = [result.training_set(b) for b in range(300)]
    assert all(bag.index.is_unique and bag.groupby(["y", "z"]).ngroups == 4 for bag in bags)
    accepted = pd.concat(bags).groupby(["y", "z"])["weight"].sum() / 300
    table = design.table
    assert_allclose(accepted / table["sampled"], table["weight"] / table["weight"].max(), rtol=0.08)


def test_bags_without_a_case_are_counted():
    design = tp.TwoPhaseDesign(tp.datasets.leprosy(), "~ leprosy", subset="sampled")
    result = fit(design, "bagging", "leprosy ~ age + scar", n_estimators=200)
    empty = sum(result.training_set(b)["leprosy"].sum() == 0 for b in range(200))
    assert 20 < empty < 60
    assert f"{empty} of 200 bags held one class" in str(result)
    assert result.params.abs().max() < 10


@pytest.mark.parametrize("distribution", ["normal", "t", "mixture", "copula"])
@pytest.mark.parametrize("method", ["stochastic", "parametric"])
def test_synthetic_rows_respect_formula_levels_and_associations(cohort, method, distribution):
    cohort["x"] += 2 * (cohort["g"] == "b")
    cohort["smoker"], cohort["k"] = 1 * (cohort["proxy"] > 0.3), cohort["age"] * cohort["z"]
    design = tp.TwoPhaseDesign(cohort, "~ y + z", subset="sampled")
    formula = "y ~ g + x*smoker + I(x**2) + np.log(cost) + np.sqrt(count) + bs(age, df=4) + k"
    result = fit(design, method, formula, distribution=distribution)
    rows, real = result.training_set(), design.data.query("y == 0 and z == 0")
    assert set(rows["smoker"]) == {0, 1}
    assert rows["cost"].min() > 0
    assert rows["count"].min() >= 0
    assert (rows.query("z == 0")["k"] == 0).all()
    assert rows["x"].nunique() > 2 * len(design.data)
    new = rows.query("y == 0 and z == 0")
    for name in ("g", "smoker"):
        assert_allclose(*(f.groupby(name)["x"].mean() for f in (new, real)), atol=0.3)


class Spy(ClassifierMixin, BaseEstimator):
    def fit(self, X, y, sample_weight=None):
        self.X, self.weights, self.classes_ = X, sample_weight, np.array([0, 1])
        return self

    def predict_proba(self, X):
        return np.tile([0.9, 0.1], (len(X), 1))


@pytest.mark.parametrize("method", SYNTHETIC)
def test_products_and_squares_are_those_of_the_synthetic_values(design, method):
    result = fit(design, method, "y ~ x*age + I(x**2)", learner=Spy(), recalibrate=False)
    x, age, product, square = result.ensemble.members[0].classifier.X.T
    assert_allclose([product, square], [x * age, x**2])
    assert_allclose(x, result.training_set()["x"])


def test_counts_are_passed_only_where_they_are_known_to_equal_copies(design):
    known, unknown = (
        fit(design, "oversampling", learner=each, integer_weights=True)
        .ensemble.members[0]
        .classifier
        for each in (DecisionTreeClassifier(), Spy())
    )
    copies = (design.weights / design.weights.min()).round().sum()
    assert known.tree_.n_node_samples[0] == len(design.data)
    assert known.tree_.weighted_n_node_samples[0] == len(unknown.X) == copies


def test_stratum_variables_and_tested_values_are_never_perturbed(cohort):
    design = tp.TwoPhaseDesign(cohort, "~ y + I(age > 50)", subset="sampled")
    rows = fit(design, "parametric", "y ~ age + I(count == 0) + x").training_set()
    assert set(rows["age"]) <= set(cohort["age"])
    assert set(rows["count"]) <= set(cohort["count"])


def test_a_term_of_two_columns_stays_defined(cohort):
    design = tp.TwoPhaseDesign(
        cohort.assign(top=cohort["x"] + cohort["time"]), "y", subset="sampled"
    )
    rows = fit(design, "parametric", "y ~ np.log(top - x)").training_set()
    assert (rows["top"] > rows["x"]).all()


def test_distributions_have_their_shapes():
    rng = np.random.default_rng(0)
    sample = pd.DataFrame(
        {"y": np.arange(1200) % 2, "two": rng.normal(8 * rng.integers(2, size=1200))}
    )
    sample["skewed"] = rng.exponential(size=1200)
    design = tp.CaseControlDesign(sample, "y", 0.02)

    def draws(column, distribution):
        return fit(design, "parametric", f"y ~ {column}", distribution=distribution).training_set()[
            column
        ]

    class Box:
        def fit(self, values, weights, rng):
            return self

        def sample(self, size, rng):
            return rng.uniform(2, 3, (size, 1))

    assert (
        draws("two", "mixture").between(3, 5).mean()
        < 0.01
        < draws("two", "normal").between(3, 5).mean()
    )
    assert stats.ks_2samp(draws("skewed", "copula"), sample["skewed"]).statistic < 0.04
    assert stats.kurtosis(draws("two", tp.StudentT(df=10))) == pytest.approx(1, abs=0.35)
    assert draws("two", Box()).between(2, 3).all()


def test_small_strata_get_a_notice(cohort):
    sizes = {(0, 0): 60, (0, 1): 3, (1, 0): 40, (1, 1): 20}
    design = tp.draw(cohort, "~ y + z", sizes, seed=1)
    with pytest.warns(tp.TwoPhaseWarning, match="k=5 is reduced"):
        fit(design, "smote")
    with pytest.warns(tp.TwoPhaseWarning, match="shrunk"):
        rows = fit(design, "parametric", "y ~ x + age + proxy + time").training_set()
    assert (
        np.linalg.matrix_rank(rows.query("y == 0 and z == 1")[["x", "age", "proxy", "time"]].cov())
        == 4
    )


def test_smote_does_not_depend_on_units(cohort, design):
    other = tp.TwoPhaseDesign(
        cohort.assign(age=cohort["age"] * 365.25), "~ y + z", subset="sampled"
    )
    rows = [fit(each, "smote").training_set() for each in (design, other)]
    assert_allclose(rows[0]["x"], rows[1]["x"])
    assert set(design.data["x"]) <= set(rows[0]["x"])


@pytest.mark.parametrize("method", ["prior", "blend", *CORRECTIONS])
def test_designs_without_strata(cohort, method):
    design = tp.SelectionModelDesign(cohort, "sampled ~ y*z + age")
    if method in SYNTHETIC:
        with pytest.raises(ValueError, match="this design has none"):
            fit(design, method)
    else:
        risks = fit(design, method, learner="forest", n_estimators=40).predict(cohort)
        assert risks.mean() == pytest.approx(cohort["y"].mean(), rel=0.3)


def test_gaussian_naive_bayes_equals_scikit_learns(design):
    rows = design.data
    options = {"learner": "naive_bayes", "density": "gaussian", "recalibrate": False}
    result = fit(design, "oversampling", "y ~ x + age", integer_weights=True, **options)
    copies = result.training_set()
    expected = GaussianNB(var_smoothing=0).fit(copies[["x", "age"]], copies["y"])
    assert_allclose(result.predict(), expected.predict_proba(rows[["x", "age"]])[:, 1])


def test_kernel_naive_bayes_equals_scipys_densities(design):
    rows, grid = design.data, np.linspace(-1, 1.5, 9)
    odds = rows["y"].mean() / (1 - rows["y"].mean())
    controls, cases = (
        stats.gaussian_kde(v, 0.9 * len(v) ** -0.2 * v.std(ddof=0) / v.std())(grid)
        for _, v in rows.groupby("y")["x"]
    )
    risks = fit(design, "none", "y ~ x", learner="naive_bayes").predict({"x": grid})
    assert_allclose(risks, special.expit(np.log(odds * cases / controls)), atol=0.01)
    by_level = fit(design, "none", "y ~ g", learner="naive_bayes").predict({"g": list("abc")})
    assert_allclose(by_level, rows.groupby("g")["y"].mean(), atol=0.01)


def test_a_tree_on_counts_equals_the_tree_on_copies(design):
    result = fit(design, "bagging", "y ~ x", learner="forest", n_estimators=1, recalibrate=False)
    copies = result.training_set()
    tree = DecisionTreeClassifier(min_samples_split=11).fit(copies[["x"]], copies["y"])
    assert_allclose(result.predict(copies), tree.predict_proba(copies[["x"]])[:, 1], atol=1e-12)


def test_a_pipeline_can_pick_columns_by_name_and_is_left_unfitted(design):
    pipeline = make_pipeline(
        make_column_transformer((StandardScaler(), ["x"])), LogisticRegression()
    )
    result = fit(design, "oversampling", learner=pipeline)
    assert result.predict().corr(design.data["x"], method="spearman") == pytest.approx(1)
    assert not hasattr(pipeline[-1], "coef_")
    with pytest.raises(ValueError, match="CalibratedClassifierCV"):
        fit(design, "prior", learner=SVC())


def test_a_learners_warning_is_given_once(design):
    with pytest.warns(tp.TwoPhaseWarning, match="In 5 fits") as caught:
        fit(design, "bagging", learner=LogisticRegression(max_iter=1))
    assert len(caught) == 1


def test_importance_finds_the_signal():
    population = tp.study.simulate("normal", 20_000, seed=3)
    population["signal"] = special.logit(population["risk"])
    population["noise"] = np.random.default_rng(0).normal(size=len(population))
    design = tp.draw(population, "~ y", 1000, seed=1)
    for learner in ("glm", "forest"):
        table = (
            fit(design, "prior", "y ~ noise + signal", learner=learner, n_estimators=30)
            .importance()
            .to_frame()
        )
        assert table.loc["signal", "lower"] > 0.03 > abs(table.loc["noise", "estimate"])


def test_synthetic_figure_has_a_panel_for_each_stratum_and_feature(design):
    figure = fit(design, "parametric").plot_synthetic()
    assert [len(ax.lines) for ax in figure.axes] == [2] * 8
    with pytest.raises(ValueError, match="drawn anew are: 'x', 'age'"):
        fit(design, "parametric").plot_synthetic(["g"])


@pytest.mark.parametrize("method", ["stochastic", "parametric"])
def test_rare_spikes_in_a_trees_risks_do_not_mislead_the_rescaling(method):
    rng, y = np.random.default_rng(0), np.repeat([0, 1], 200)
    sample = pd.DataFrame({"y": y, "x": rng.normal(0.5 * y), "u": rng.normal(size=400)})
    design = tp.CaseControlDesign(sample, "y", 1e-5)
    result = fit(design, method, "y ~ x + u", learner=DecisionTreeClassifier(), max_rows=20_000)
    risks = result.predict(pd.DataFrame(rng.normal(size=(50_000, 2)), columns=["x", "u"]))
    assert 1 / 4 < risks.mean() / 1e-5 < 4  # unchecked, it is off by hundreds


def test_folds_that_drew_no_case_leave_the_risks_alone(design, monkeypatch):
    from twophase.prediction.resampling.corrections import Bagging, TrainingSet

    real_draw = Bagging.draw

    def draw(self, rng):
        is_fold = len(self.data) < len(design.data)
        return TrainingSet(np.flatnonzero(self.data.y == 0)) if is_fold else real_draw(self, rng)

    monkeypatch.setattr(Bagging, "draw", draw)
    risks = [
        fit(design, "bagging", learner="forest", recalibrate=r).predict() for r in (True, False)
    ]
    assert_array_equal(*risks)
