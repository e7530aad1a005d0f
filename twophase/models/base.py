"""What every model class shares: its input checks, and fitting on a fold."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, TypeVar

import numpy as np

from twophase.arrays import Array
from twophase.checks import (
    OptionError,
    resolve_seed,
    unknown_option,
    whole_number,
)
from twophase.design.base import Design, core_of
from twophase.estimators.families import read_family
from twophase.learners import GLMLearner, Tree, learner_options, make_learner
from twophase.models.data import ModelData
from twophase.parallel import SERIAL, Workers, child_seed
from twophase.resampling.training import Inputs, Observed

if TYPE_CHECKING:
    from twophase.models.results import Results


class Predictor(Protocol):
    def predict(self, inputs: Inputs) -> Array: ...


P = TypeVar("P", bound=Predictor)
Trainer = Callable[[Observed, int, Workers], P]


class Model(ABC):
    """The arguments that every model class takes.

    Parameters
    ----------
    formula : str
        A patsy formula, such as ``"y ~ x1*x2"``.
    design : Design
    learner : {"glm", "forest", "naive_bayes"} or scikit-learn classifier
    family : statsmodels family, optional
        For a GLM; binomial by default.
    subset : str or array, optional
        A subgroup. The variance still uses the whole design.
    event : optional
        The outcome's label for a case, where that is unclear.
    missing : {"drop", "raise"}
        Dropped rows count as not sampled, and their strata's weights are recomputed.
    offset, exposure : str or array, optional
        For a GLM: a term with coefficient 1, or the logarithm of one.
    n_estimators : int, optional
        The number of bags or trees, where there are any.
    seed : int, optional
        Without one, a fresh seed is drawn and recorded.
    n_jobs : int, optional
        Workers for an ensemble. Results do not depend on it.
    progress : bool
        Show a bar when an ensemble takes more than two seconds.
    **settings
        For a forest, `min_samples_split` (11), `min_samples_leaf` (1), `max_features` ("sqrt"),
        `max_depth` and `shrinkage` (0). For naive Bayes, `density` ("kernel" or "gaussian").
    """

    method: ClassVar[str]
    title: ClassVar[str]
    assumption: str
    source: ClassVar[str] = ""
    takes_any_learner: ClassVar[bool] = True
    default_learner: ClassVar[str] = "glm"
    default_size: ClassVar[int] = 300
    forest_defaults: ClassVar[dict[str, Any]] = {}

    def __init__(
        self,
        formula: str,
        design: Design,
        *,
        learner: Any = None,
        family: Any = None,
        subset: Any = None,
        event: Any = None,
        missing: str = "drop",
        offset: Any = None,
        exposure: Any = None,
        n_estimators: int | None = None,
        seed: int | None = None,
        n_jobs: int | None = None,
        progress: bool = True,
        **settings: Any,
    ) -> None:
        learner = self.default_learner if learner is None else learner
        self._refuse_unknown(settings, learner_options(learner))
        response = read_family(family)
        defaults = self.forest_defaults if isinstance(learner, str) and learner == "forest" else {}
        self.learner = make_learner(learner, response, defaults | settings)
        self.is_glm = isinstance(self.learner, GLMLearner)
        self.is_forest = isinstance(self.learner, Tree)
        if not (self.is_glm or self.takes_any_learner):
            raise OptionError(
                f"method={self.method!r} fits only learner='glm'. For other learners use 'prior', "
                "'blend' or one of the resampling corrections."
            )
        self.formula, self.design = formula, design
        self.subset = subset if isinstance(subset, str) or subset is None else "a Boolean array"
        size = self.default_size if n_estimators is None else n_estimators
        self.n_estimators = whole_number("n_estimators", size)
        self.seed, self.workers = resolve_seed(seed), Workers(n_jobs, progress)
        self.data = ModelData.prepare(
            formula,
            core_of(design),
            response,
            indicators=not self.is_glm,
            subset=subset,
            event=event,
            missing=missing,
            offsets={"offset": offset, "exposure": exposure},
        )
        if not self.is_glm and (self.data.encoder.formula.offsets or not response.is_logistic):
            raise OptionError("family=, offsets and exposures apply only to learner='glm'.")

    def _refuse_unknown(self, given: dict[str, Any], allowed: list[str]) -> None:
        unknown = [name for name in given if name not in allowed]
        if not unknown:
            return
        valid = allowed + [
            parameter.name
            for kind in type(self).__mro__
            for parameter in inspect.signature(kind.__init__).parameters.values()  # type: ignore[misc]
            if parameter.kind is parameter.KEYWORD_ONLY
        ]
        raise unknown_option(unknown, valid, f"method={self.method!r} with this learner")

    def _require_logistic(self, what: str) -> None:
        if not (self.is_glm and self.data.family.is_logistic):
            raise OptionError(
                f"{what} is defined only for logistic regression. For another family or link, "
                "use method='weighted' without it."
            )

    @property
    def ignores_weights(self) -> bool:
        """Whether this is an uncorrected fit to a sample that needs a correction."""
        return self.method == "none" and bool(self.data.observed.weights.std() > 0)

    @property
    def endog_names(self) -> str:
        return self.data.outcome.name

    @property
    def exog_names(self) -> list[str]:
        return list(self.data.encoder.coding.names)

    @abstractmethod
    def fit(self) -> "Results":
        """Fit the model to the whole sample."""

    @abstractmethod
    def train(self, observed: Observed, seed: int, workers: Workers) -> Predictor:
        """Fit to some rows, for prediction only. All tuning and resampling happens in here."""

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.formula!r})"


def _train_without(
    train: Trainer[P], observed: Observed, folds: Array, seed: int, fold: int
) -> tuple[Array, P]:
    predictor = train(observed.keep(folds != fold), child_seed(seed, fold), SERIAL)
    return np.flatnonzero(folds == fold), predictor


def fold_predictors(
    train: Trainer[P], observed: Observed, folds: Array, seed: int, workers: Workers, threads: bool
) -> Iterator[tuple[Array, P]]:
    """Each fold's rows, with a predictor that has not seen them."""
    observed.encoder.require_rowwise()
    rarer = int(min(observed.y.sum(), len(observed) - observed.y.sum()))
    if observed.is_binary and rarer < 2:
        raise ValueError("Holding rows out needs at least 2 cases and 2 controls.")
    task = partial(_train_without, train, observed, folds, seed)
    worthwhile = observed.inputs.x.size > 5_000
    return workers.map(
        task, np.unique(folds).tolist(), threads=threads, worthwhile=worthwhile, unit="fold"
    )


def held_out_risks(
    train: Trainer[P], observed: Observed, folds: Array, seed: int, workers: Workers, threads: bool
) -> Array:
    risks = np.empty(len(observed))
    for rows, predictor in fold_predictors(train, observed, folds, seed, workers, threads):
        risks[rows] = predictor.predict(observed.inputs.take(rows))
    return risks
