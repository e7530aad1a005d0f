"""The corrections as a scikit-learn estimator."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.linear_model import LogisticRegression
from sklearn.utils.multiclass import check_classification_targets, type_of_target
from sklearn.utils.validation import check_consistent_length, check_is_fitted, validate_data

from twophase.arrays import Array
from twophase.design import WeightedDesign
from twophase.fit import model_class
from twophase.formula.formula import quoted


class CorrectedClassifier(ClassifierMixin, BaseEstimator):
    """A binary classifier, corrected for an enriched sample; for pipelines and grid searches.

    Parameters
    ----------
    estimator : classifier, or the name of a learner
        Logistic regression by default.
    method : str, optional
        As in `twophase.fit`, with the same defaults.
    n_estimators, n_jobs : int, optional
    random_state : int or RandomState, optional
    options : dict, optional
        More options of the method or learner.

    Attributes
    ----------
    results_ : Results
        The fitted model, with its summary.
    classes_ : array
        The second is the event.

    Examples
    --------
    >>> import twophase as tp
    >>> d = tp.TwoPhaseDesign(tp.datasets.leprosy(), "~ leprosy", subset="sampled")
    >>> X, y = d.data[["age", "scar"]], d.data["leprosy"]
    >>> model = tp.CorrectedClassifier(random_state=1).fit(X, y, sample_weight=d.weights)
    >>> print(model.predict_proba(X)[:, 1].max() < 0.02)
    True
    """

    def __init__(
        self,
        estimator: Any = None,
        *,
        method: str | None = None,
        n_estimators: int | None = None,
        random_state: Any = None,
        n_jobs: int | None = None,
        options: dict[str, Any] | None = None,
    ) -> None:
        self.estimator, self.method, self.n_estimators = estimator, method, n_estimators
        self.random_state, self.n_jobs, self.options = random_state, n_jobs, options

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.input_tags.allow_nan = self.estimator != "glm"
        return tags

    @property
    def _finite(self) -> Any:
        return True if self.estimator == "glm" else "allow-nan"

    def _frame(self, x: Array) -> pd.DataFrame:
        names = getattr(self, "feature_names_in_", [f"x{j}" for j in range(x.shape[1])])
        return pd.DataFrame(x, columns=list(names))

    def fit(self, X: Any, y: Any, sample_weight: Any = None, strata: Any = None) -> Any:
        """Fit to a sample. As everywhere in scikit-learn, rows are matched by position.

        Parameters
        ----------
        X, y : array-like
        sample_weight : array-like, optional
            The design's weights. Without them there is nothing to correct.
        strata : array-like, optional
            Each row's stratum, in one or more columns. The outcome is always one of them.
        """
        x, y = validate_data(
            self, X, y, dtype=float, ensure_min_samples=4, ensure_all_finite=self._finite
        )
        check_classification_targets(y)
        if (kind := type_of_target(y)) != "binary":
            raise ValueError(f"Only binary classification is supported. The target is {kind}.")
        weights = np.ones(len(y)) if sample_weight is None else np.asarray(sample_weight, float)
        if weights.shape != y.shape or not weights.any():
            raise ValueError("sample_weight needs one weight for each row, and not all zero.")
        self.classes_, codes = np.unique(y, return_inverse=True)
        if len(np.unique(codes[weights != 0])) < 2:
            raise ValueError("Both classes are needed, and the rows hold only one class.")
        frame = self._frame(x)
        formula = "Q('(outcome)') ~ " + " + ".join(map(quoted, frame.columns))
        drawn_on = {"(outcome)": codes}
        if strata is not None:
            check_consistent_length(x, strata)
            drawn_on |= {f"(stratum {k})": v.to_numpy() for k, v in pd.DataFrame(strata).items()}
        has_strata = strata is not None or all(np.ptp(weights[codes == c]) == 0 for c in (0, 1))
        rows = pd.concat([frame, pd.DataFrame(drawn_on)], axis=1)[weights != 0]
        names = list(drawn_on) if has_strata else None
        learner = LogisticRegression() if self.estimator is None else self.estimator
        kind, seed = model_class(self.method, learner), self.random_state
        if isinstance(seed, np.random.RandomState):
            seed = int(seed.randint(2**31))
        options = {"seed": seed, "n_jobs": self.n_jobs, "progress": False}
        if "n_estimators" in kind.options(learner):  # a search may try methods that have no bags
            options["n_estimators"] = self.n_estimators
        design = WeightedDesign(rows, weights=weights[weights != 0], strata=names)
        self.results_ = kind(
            formula, design, learner=learner, **options | (self.options or {})
        ).fit()
        return self

    def predict_proba(self, X: Any) -> Array:
        """The population's probability of each class."""
        check_is_fitted(self)
        x = validate_data(self, X, dtype=float, reset=False, ensure_all_finite=self._finite)
        risk = self.results_.predict(self._frame(x)).to_numpy()
        return np.column_stack([1 - risk, risk])

    def predict(self, X: Any) -> Array:
        """The likelier class, which for a rare outcome is nearly always the first."""
        likelier = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likelier]
