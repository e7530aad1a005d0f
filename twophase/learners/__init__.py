"""The learners that fit one training set."""

from dataclasses import fields
from typing import Any

from twophase.checks import OptionError, choose
from twophase.estimators.families import Logistic
from twophase.learners.adapter import Classifier
from twophase.learners.base import Learner
from twophase.learners.glm import GLMLearner
from twophase.learners.naive_bayes import NaiveBayes
from twophase.learners.tree import Tree

_WITH_OPTIONS: dict[str, Any] = {"forest": Tree, "naive_bayes": NaiveBayes}


def learner_options(learner: Any) -> list[str]:
    """The names of the settings that a learner takes."""
    if not isinstance(learner, str):
        return []
    kind = _WITH_OPTIONS.get(choose("learner", learner, ["glm", *_WITH_OPTIONS]))
    return [field.name for field in fields(kind) if field.name[0] != "_"] if kind else []


def make_learner(learner: Any, family: Logistic, options: dict[str, Any]) -> Learner:
    if isinstance(learner, str):
        return GLMLearner(family) if learner == "glm" else _WITH_OPTIONS[learner](**options)
    if isinstance(learner, type) or not hasattr(learner, "predict_proba"):
        raise OptionError(
            "learner must be 'glm', 'forest', 'naive_bayes' or an instance of a scikit-learn "
            f"classifier with predict_proba, which {learner!r} is not. Wrap one that gives only "
            "scores, such as an SVM, in sklearn.calibration.CalibratedClassifierCV."
        )
    from sklearn.base import clone

    return Classifier(clone(learner, safe=False))
