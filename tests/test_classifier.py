import numpy as np
import pytest
import sklearn
from conftest import members
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import brier_score_loss, make_scorer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import twophase as tp

NOT_APPLICABLE = {
    "check_sample_weight_equivalence_on_dense_data": "design weights are not repeats",
}


@parametrize_with_checks(
    [tp.CorrectedClassifier(random_state=0), tp.CorrectedClassifier(method="oversampling")],
    expected_failed_checks=lambda _: NOT_APPLICABLE,
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("method", ["oversampling", "parametric"])
def test_it_equals_fit(design, method):
    rows, shared = design.data, {"method": method, "n_estimators": 3}
    model = tp.CorrectedClassifier(LogisticRegression(), random_state=1, **shared)
    model.fit(rows[["x", "z"]], rows["y"], sample_weight=design.weights, strata=rows["z"])
    expected = tp.fit(
        "y ~ x + z",
        design,
        learner=LogisticRegression(),
        seed=1,
        method=method,
        **members(3, method),
    )
    assert_allclose(model.predict_proba(rows[["x", "z"]])[:, 1], expected.predict(), rtol=1e-6)


def test_in_a_pipeline_and_a_grid_search(cohort, design):
    rows = design.data
    with sklearn.config_context(enable_metadata_routing=True):
        model = tp.CorrectedClassifier(LogisticRegression(), random_state=1, n_estimators=3)
        steps = [
            ("scale", StandardScaler().set_fit_request(sample_weight=False)),
            ("model", model.set_fit_request(sample_weight=True, strata=True)),
        ]
        brier = make_scorer(
            brier_score_loss, response_method="predict_proba", greater_is_better=False
        )
        search = GridSearchCV(
            Pipeline(steps),
            {"model__method": ["none", "parametric"], "model__estimator__tol": [1e-3, 1e-4]},
            scoring=brier.set_score_request(sample_weight=True),
            error_score="raise",
        ).fit(rows[["x", "age"]], rows["y"], sample_weight=design.weights, strata=rows["z"])
    assert search.best_params_["model__method"] == "parametric"
    risks = search.predict_proba(cohort[["x", "age"]])[:, 1]
    assert np.mean(risks) == pytest.approx(cohort["y"].mean(), rel=0.1)
