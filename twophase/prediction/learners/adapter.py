"""Any scikit-learn classifier or pipeline as a learner."""

import copy
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import cloudpickle
import numpy as np
import pandas as pd
from numpy.random import Generator

from twophase.arrays import Array
from twophase.checks import FitError
from twophase.fitting.data import ModelData, ModelMatrix
from twophase.formula.gaps import flag_of
from twophase.prediction.learners.base import Learner

_MOST_COPIES = 250_000
# Their losses are sums over rows that are minimised in full, so a weight equals copies.
_WEIGHTS_ARE_COPIES = {
    *("LogisticRegression", "GaussianNB", "BernoulliNB", "MultinomialNB", "CategoricalNB"),
    *("DecisionTreeClassifier", "RandomForestClassifier", "ExtraTreesClassifier"),
    *("GradientBoostingClassifier", "XGBClassifier", "StandardScaler"),
}
# Where scikit-learn's nearest neighbours, kernel machines and Gaussian processes keep rows.
_STORED_ROWS = (b"_fit_X", b"support_vectors_", b"X_train_", b"label_distributions_")
# Catching warnings swaps the interpreter's handlers, so two threads must not do it at once.
_CATCHING = threading.RLock()


@contextmanager
def _running(settings: dict[str, Any]) -> Iterator[None]:
    """Under the user's scikit-learn settings, in any worker. We route the weights ourselves."""
    import sklearn

    with _CATCHING, sklearn.config_context(**settings | {"enable_metadata_routing": False}):
        yield


@dataclass(frozen=True)
class ClassifierMember:
    classifier: Any
    names: tuple[str, ...] | None
    settings: dict[str, Any]
    odds_factor: float
    warned: tuple[str, ...]

    def predict(self, x: Array, offset: Array | float) -> Array:
        with _running(self.settings):
            risk = np.asarray(self.classifier.predict_proba(_features(x, self.names)), float)[:, 1]
        if np.isnan(risk).any():
            raise FitError(
                f"{type(self.classifier).__name__} gave NaN for {np.isnan(risk).sum():,} risks. "
                "Scale the features, change its settings, or use method='prior'."
            )
        return self.odds_factor * risk / (1 + (self.odds_factor - 1) * risk)

    @property
    def keeps_rows(self) -> bool:
        pickled = cloudpickle.dumps(self.classifier)
        return any(name in pickled for name in _STORED_ROWS)


def _features(x: Array, names: tuple[str, ...] | None) -> Any:
    """A copy, since a transformer may work in place."""
    return np.array(x) if names is None else pd.DataFrame(x, columns=list(names), copy=True)


def _parameters(classifier: Any) -> dict[str, Any]:
    return classifier.get_params(deep=True) if hasattr(classifier, "get_params") else {}


@dataclass(frozen=True)
class Classifier(Learner):
    """Counts are passed as `sample_weight` where that equals copying, and copied elsewhere."""

    suits_threads = False  # libsvm, for one, shares its random state between threads
    is_calibrated = False

    classifier: Any
    settings: dict[str, Any]
    takes_gaps: bool = False
    _names: tuple[str, ...] | None = None
    _blanks: tuple[tuple[slice, int], ...] = ()  # a term's columns, and an indicator of its gaps
    _width: int | None = None  # without those indicators

    @classmethod
    def of(cls, learner: Any, **options: Any) -> "Classifier":
        from sklearn import clone, get_config

        return cls(clone(learner, safe=False), get_config())

    @property
    def description(self) -> str:
        return " ".join(repr(self.classifier).split())

    def for_gaps(self, real: ModelData) -> "Classifier":
        """Tags do not say whether a pipeline takes NaN, so it is tried."""
        trial = replace(self, takes_gaps=True).adapted(real, bagged=False)
        x = trial.prepare(real.x)
        firsts = [np.flatnonzero(real.y == label)[:250] for label in (0, 1)]
        rows = np.union1d(np.concatenate(firsts), np.isnan(x).argmax(axis=0))
        try:
            member = trial.fit(
                ModelMatrix({}, x[rows], 0.0), real.y[rows], None, np.random.default_rng(0)
            )
            member.predict(x[rows], 0.0)
        except ValueError:
            return self
        return replace(self, takes_gaps=True)

    def prepare(self, x: Array) -> Array:
        if not self.takes_gaps:
            return x
        blanked = x[:, : self._width].copy(order="F")
        for columns, indicator in self._blanks:
            blanked[x[:, indicator] == 1, columns] = np.nan
        return blanked

    def adapted(self, real: ModelData, *, bagged: bool) -> "Classifier":
        parts = _parameters(self.classifier).values()
        picks_by_name = any(hasattr(part, "transformers") for part in parts)
        encoder, slices = real.encoder, real.encoder.coding.slices
        width = real.x.shape[1] - (len(encoder.gappy) if self.takes_gaps else 0)
        gappy = encoder.terms_with_gaps.items()
        blanks = tuple((slices[t], slices[flag_of(n)].start) for t, own in gappy for n in own)
        classifier, names = copy.deepcopy(self.classifier), encoder.coding.names[:width]
        for setting, value in _parameters(classifier).items():
            if setting.endswith("categorical_features") and _are_names(value):
                # A factor arrives as indicators, each of which is then a category of two levels.
                own = [n for n in names if n.split("=")[0] in (*value, *(f"C({v})" for v in value))]
                classifier.set_params(**{setting: own or value})
                picks_by_name = True
        wants_frames = picks_by_name or self.settings["transform_output"] != "default"
        return replace(
            self,
            classifier=classifier,
            _names=names if wants_frames else None,
            _blanks=blanks,
            _width=width,
        )

    def fit(
        self, rows: ModelMatrix, y: Array, mass: Array | None, rng: Generator
    ) -> ClassifierMember:
        from sklearn.base import clone

        classifier = clone(self.classifier, safe=False)
        for name, value in _parameters(classifier).items():
            if name.split("__")[-1] == "random_state" and value is None:
                classifier.set_params(**{name: int(rng.integers(2**31))})
        x, keywords, odds_factor = rows.x, _weight_keywords(classifier), 1.0
        are_counts = mass is not None and mass.mean() > 1.01  # and not weights with a mean of 1
        if mass is not None and not (
            keywords and (_weights_equal_copies(classifier) or not are_counts)
        ):
            copies, true_odds = _copies(mass, y, rng), (mass @ y) / (mass @ (1 - y))
            x, y, mass = x[copies], y[copies], None
            odds_factor = true_odds / (y.sum() / (1 - y).sum())
        with _running(self.settings), warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            weights = {} if mass is None else dict.fromkeys(keywords, mass)
            classifier.fit(_features(x, self._names), y.astype(int), **weights)
        warned = tuple(dict.fromkeys(str(w.message).strip().split("\n")[0] for w in caught))
        return ClassifierMember(classifier, self._names, self.settings, odds_factor, warned)


def _are_names(value: Any) -> bool:
    return np.ndim(value) == 1 and all(isinstance(each, str) for each in value)


def _weight_keywords(classifier: Any) -> list[str]:
    """The keywords that take weights to every step; none if the last step takes none."""
    from sklearn.utils.validation import has_fit_parameter

    if not hasattr(classifier, "steps"):
        return ["sample_weight"] if has_fit_parameter(classifier, "sample_weight") else []
    if any(hasattr(step, "fit_resample") for _, step in classifier.steps):  # it changes the rows
        return []
    steps = [(name, _weight_keywords(s)) for name, s in classifier.steps if hasattr(s, "fit")]
    return [f"{name}__{key}" for name, keys in steps for key in keys] if steps[-1][1] else []


def _weights_equal_copies(classifier: Any) -> bool:
    """Only where that is known, and then not under settings that count or draw rows."""
    steps = [step for _, step in getattr(classifier, "steps", [("", classifier)])]
    if not {type(step).__name__ for step in steps} <= _WEIGHTS_ARE_COPIES:
        return False
    neutral = {"min_samples_leaf": 1, "min_samples_split": 2, "subsample": 1}
    for name, value in _parameters(classifier).items():
        setting = name.split("__")[-1]
        if np.isscalar(value) and (setting, value) in (
            ("bootstrap", True),
            ("solver", "sag"),
            ("solver", "saga"),
        ):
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
