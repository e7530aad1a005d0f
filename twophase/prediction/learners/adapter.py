"""Any scikit-learn classifier or pipeline as a learner."""

import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator

from twophase.arrays import Array
from twophase.fitting.data import ModelData, ModelMatrix
from twophase.prediction.learners.base import Learner

_MOST_COPIES = 250_000


@dataclass(frozen=True)
class ClassifierMember:
    classifier: Any
    names: tuple[str, ...] | None
    odds_factor: float
    warned: tuple[str, ...]

    def predict(self, x: Array, offset: Array | float) -> Array:
        risk = np.asarray(self.classifier.predict_proba(_features(x, self.names)), float)[:, 1]
        return self.odds_factor * risk / (1 + (self.odds_factor - 1) * risk)


def _features(x: Array, names: tuple[str, ...] | None) -> Any:
    """A copy, since a transformer may work in place."""
    return np.array(x) if names is None else pd.DataFrame(x, columns=list(names), copy=True)


def _parameters(classifier: Any) -> dict[str, Any]:
    return classifier.get_params(deep=True) if hasattr(classifier, "get_params") else {}


@dataclass(frozen=True)
class Classifier(Learner):
    """Counts are passed as `sample_weight` where that equals copying, and copied elsewhere."""

    suits_threads = False  # libsvm, for one, shares its random state between threads

    classifier: Any
    _names: tuple[str, ...] | None = None

    @classmethod
    def of(cls, learner: Any, **options: Any) -> "Classifier":
        from sklearn.base import clone

        return cls(clone(learner, safe=False))

    @property
    def description(self) -> str:
        return " ".join(repr(self.classifier).split())

    def adapted(self, real: ModelData, *, bagged: bool) -> "Classifier":
        parts = _parameters(self.classifier).values()
        picks_by_name = any(hasattr(part, "transformers") for part in parts)
        return replace(self, _names=real.encoder.coding.names if picks_by_name else None)

    def fit(
        self, rows: ModelMatrix, y: Array, mass: Array | None, rng: Generator
    ) -> ClassifierMember:
        from sklearn.base import clone

        classifier = clone(self.classifier, safe=False)
        for name, value in _parameters(classifier).items():
            if name.split("__")[-1] == "random_state" and value is None:
                classifier.set_params(**{name: int(rng.integers(2**31))})
        x, keywords, odds_factor = rows.x, _weight_keywords(classifier), 1.0
        if mass is not None and not (keywords and _weights_equal_copies(classifier)):
            copies, true_odds = _copies(mass, y, rng), (mass @ y) / (mass @ (1 - y))
            x, y, mass = x[copies], y[copies], None
            odds_factor = true_odds / (y.sum() / (1 - y).sum())
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            weights = {} if mass is None else dict.fromkeys(keywords, mass)
            classifier.fit(_features(x, self._names), y.astype(int), **weights)
        warned = tuple(dict.fromkeys(str(w.message).strip().split("\n")[0] for w in caught))
        return ClassifierMember(classifier, self._names, odds_factor, warned)


def _weight_keywords(classifier: Any) -> list[str]:
    """The keywords that take weights to every step; none if the last step takes none."""
    from sklearn.utils.validation import has_fit_parameter

    if not hasattr(classifier, "steps"):
        return ["sample_weight"] if has_fit_parameter(classifier, "sample_weight") else []
    steps = [(name, _weight_keywords(s)) for name, s in classifier.steps if hasattr(s, "fit")]
    return [f"{name}__{key}" for name, keys in steps for key in keys] if steps[-1][1] else []


def _weights_equal_copies(classifier: Any) -> bool:
    """False for settings that count or draw rows, and for libsvm's unweighted Platt scaling."""
    neutral = {"min_samples_leaf": 1, "min_samples_split": 2, "subsample": 1}
    for name, value in _parameters(classifier).items():
        setting = name.split("__")[-1]
        if setting in ("bootstrap", "probability") and value is True:
            return False
        if setting in neutral and value not in (None, neutral[setting]):
            return False
    return True


def _copies(mass: Array, y: Array, rng: Generator) -> Array:
    """Row numbers, repeated in proportion to their mass within each class.

    Past the limit the larger class is thinned, which a shift of the odds then undoes.
    """
    rows = []
    for members in (np.flatnonzero(y == 0), np.flatnonzero(y == 1)):
        edges = np.cumsum(mass[members])
        count = int(np.clip(round(edges[-1]), 1, max(_MOST_COPIES, len(members))))
        points = (np.arange(count) + rng.uniform(0.01, 0.99)) * (edges[-1] / count)
        rows.append(members[np.searchsorted(edges, points)])
    return np.sort(np.concatenate(rows))
