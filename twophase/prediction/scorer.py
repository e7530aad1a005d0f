"""A learner that is fitted to the enriched rows, and gives the population's log-odds."""

from abc import abstractmethod
from typing import Any, Protocol

from twophase.arrays import Array
from twophase.fitting.data import ModelData, ModelMatrix
from twophase.fitting.model import Model, Procedure
from twophase.fitting.results import Results
from twophase.parallel import Workers


class Scorer(Protocol):
    @property
    def facts(self) -> list[tuple[str, str]]: ...

    def log_odds(self, matrix: ModelMatrix) -> Array: ...

    def predict(self, matrix: ModelMatrix) -> Array: ...

    def remove_data(self) -> None: ...


class ScoringProcedure(Procedure):
    is_linear = False  # in the columns of the model matrix

    @abstractmethod
    def on_sample(self, data: ModelData, seed: int, workers: Workers) -> tuple[Scorer, Array]:
        """The fit, and each row's held-out log-odds."""

    @abstractmethod
    def results(self, model: Model, scorer: Scorer, own: Any) -> Results:
        """`own` is what `on_sample` fitted. `scorer` is that, or that joined to the cohort's."""

    def train(self, data: ModelData, seed: int, workers: Workers) -> Scorer:
        return self.on_sample(data, seed, workers)[0]

    def fit(self, model: Model) -> Results:
        scorer = self.train(model.data, model.seed, model.workers)
        return self.results(model, scorer, scorer)
