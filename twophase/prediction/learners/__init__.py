"""The learners that fit one training set."""

from typing import Any

from twophase.checks import OptionError, choose, listing
from twophase.prediction.learners.adapter import Classifier
from twophase.prediction.learners.base import Learner
from twophase.prediction.learners.glm import GLMLearner
from twophase.prediction.learners.naive_bayes import NaiveBayes
from twophase.prediction.learners.penalised import LassoLearner, RidgeLearner
from twophase.prediction.learners.tree import Tree

LEARNERS: dict[str, type[Learner]] = {
    "glm": GLMLearner,
    "forest": Tree,
    "naive_bayes": NaiveBayes,
    "lasso": LassoLearner,
    "ridge": RidgeLearner,
}


def learner_class(learner: Any) -> type[Learner]:
    """From a learner's name, or a scikit-learn classifier."""
    if isinstance(learner, str):
        return LEARNERS[choose("learner", learner, LEARNERS)]
    if isinstance(learner, type) or not hasattr(learner, "predict_proba"):
        raise OptionError(
            f"learner must be {listing(LEARNERS)} or an instance of a scikit-learn "
            f"classifier with predict_proba, which {learner!r} is not. Wrap one that gives only "
            "scores, such as an SVM, in sklearn.calibration.CalibratedClassifierCV."
        )
    return Classifier
