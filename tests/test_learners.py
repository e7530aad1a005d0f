"""Other people's classifiers give the population's risks, and leave no trace."""

import warnings
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
import sklearn
from learner_calibration import ratios
from numpy.testing import assert_allclose
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.metrics import make_scorer, roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
from threadpoolctl import threadpool_info, threadpool_limits

import twophase as tp


@pytest.mark.parametrize("method", ["oversampling", "bagging", "costing", "prior"])
@pytest.mark.parametrize(
    "learner",
    [
        LogisticRegression(class_weight="balanced"),
        SGDClassifier(loss="log_loss", alpha=0.01),
        CalibratedClassifierCV(LinearSVC(), cv=3),
    ],
    ids=str,
)
def test_risks_are_calibrated_overall_and_at_the_top(learner, method):
    overall, top = ratios(learner, method, 0.05, 600, 12)
    assert overall == pytest.approx(1, abs=0.1)
    assert top == pytest.approx(1, abs=0.25)


@pytest.mark.parametrize(
    ("learner", "method"), [("forest", "bagging"), ("naive_bayes", "oversampling")]
)
def test_a_very_rare_outcome_has_the_right_level(learner, method):
    assert 1 / 1.5 < ratios(learner, method, 1e-5, 200, 30)[0] < 1.5


@pytest.mark.parametrize("method", ["smote", "stochastic", "parametric"])
def test_trees_on_synthetic_rows_are_refused_for_a_very_rare_outcome(design, method):
    rare = tp.CaseControlDesign(design.data, "y", 1e-5)
    with pytest.raises(tp.OptionError, match="Use method='blend'"):
        tp.fit("y ~ x + age", rare, learner="forest", method=method)


@pytest.mark.parametrize("method", ["prior", "oversampling"])
@pytest.mark.parametrize(
    "learner",
    [make_pipeline(StandardScaler(), LogisticRegression()), CalibratedClassifierCV(LinearSVC())],
    ids=["pipeline", "calibrated"],
)
def test_a_search_with_routed_weights(design, learner, method):
    rows = design.data
    with sklearn.config_context(enable_metadata_routing=True):
        model = tp.CorrectedClassifier(learner, method=method, random_state=1)
        scorer = make_scorer(roc_auc_score, response_method="predict_proba")
        search = GridSearchCV(
            model.set_fit_request(sample_weight=True, strata=True),
            {"random_state": [1, 2]},
            scoring=scorer.set_score_request(sample_weight=True),
            error_score="raise",
            cv=2,
        )
        search.fit(rows[["x", "age"]], rows["y"], sample_weight=design.weights, strata=rows["z"])
    mean = np.average(search.predict_proba(rows[["x", "age"]])[:, 1], weights=design.weights)
    assert mean == pytest.approx(design.mean("y").estimate.item(), rel=0.1)


@pytest.mark.parametrize("backend", ["loky", "multiprocessing"])
def test_pandas_output_reaches_the_workers(design, backend):
    by_name = make_column_transformer(("passthrough", ["x"]))
    learner = make_pipeline(StandardScaler(), by_name, LogisticRegression())
    options = {"learner": learner, "method": "bagging", "n_estimators": 2, "seed": 1}
    with sklearn.config_context(transform_output="pandas"):
        expected = tp.fit("y ~ x + age", design, **options).predict()
        with joblib.parallel_config(backend):
            result = tp.fit("y ~ x + age", design, n_jobs=2, **options)
    assert_allclose(result.predict(), expected)


def test_categorical_features_by_name(design):
    learner = HistGradientBoostingClassifier(max_iter=3, categorical_features=["g", "z"])
    member = tp.fit("y ~ x + g + z", design, learner=learner, seed=1).ensemble.members[0]
    assert member.classifier.is_categorical_.tolist() == [False, True, True, True, True]


def test_fits_from_two_threads_leave_no_trace(design):
    def fit(seed):
        return tp.fit(
            "y ~ x",
            design,
            learner=LogisticRegression(),
            method="bagging",
            n_estimators=4,
            seed=seed,
        )

    def state():
        blas = [each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"]
        return blas, warnings.showwarning, warnings._showwarnmsg_impl, list(warnings.filters)

    fit(0)
    with threadpool_limits(2, "blas"):
        before = state()
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(fit, range(6)))
        assert state() == before
