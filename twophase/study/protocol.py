"""One repetition of the paper's experiment: a population, a sample, the fits and a test set."""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from twophase.design import Design, WeightedDesign
from twophase.estimators.linear import Basis
from twophase.fit import fit, model_class
from twophase.fitting.folds import held_out_risks
from twophase.fitting.results import Results
from twophase.formula.formula import quoted
from twophase.methods.direct import WeightedGLM
from twophase.metrics.ranking import auc_influence
from twophase.parallel import child_seed, random_stream
from twophase.planning.sampling import draw
from twophase.prediction.enriched import out_of_bag_risks
from twophase.study.populations import FEATURES, Population, simulate

CLASSIFIERS: dict[str, dict[str, Any]] = {
    "logistic": {"learner": "glm"},
    "forest": {"learner": "forest"},
    "interactions": {"learner": "glm"},
    # The paper's text describes kernel densities, but its software fits Gaussian ones.
    "naive_bayes": {"learner": "naive_bayes", "density": "gaussian"},
}
SYNTHETIC = ("smote", "stochastic", "parametric")
CORRECTIONS = ("oversampling", "bagging", "costing", *SYNTHETIC)
PAPER_METHODS = ("none", *CORRECTIONS, "population")
OWN_METHODS = {
    "logistic": ("prior", "ml"),
    "forest": ("prior", "blend", "tuned none", "tuned parametric"),
    "interactions": ("prior", "ml"),
    "naive_bayes": ("prior", "blend"),
}
METHODS = (*PAPER_METHODS, "prior", "ml", "blend", "tuned none", "tuned parametric")


@dataclass(frozen=True)
class Settings:
    """Everything that a repetition's results depend on, besides its population and number."""

    classifiers: tuple[str, ...]
    methods: tuple[str, ...]
    sampled: int
    population_size: int
    test_size: int
    n_estimators: int
    seed: int


@dataclass(frozen=True)
class Trial:
    """A two-phase sample, the population that it came from, and unbiased test rows."""

    population: Population
    rows: pd.DataFrame
    design: Design
    test: pd.DataFrame
    is_simulated: bool
    settings: Settings
    seed: int

    @classmethod
    def drawn(
        cls, name: str, source: Population | None, repetition: int, settings: Settings
    ) -> "Trial":
        """`source` is None for a simulated scenario. A small real one gives a third for testing."""
        seed = child_seed(settings.seed, zlib.crc32(name.encode()), repetition)
        test_size, population = settings.test_size, source
        if population is None:
            frame = simulate(name, settings.population_size + test_size, seed=seed)
            population = Population(frame, "y", "exposed", FEATURES)
        else:
            test_size = min(test_size, len(population.frame) // 3)
        order = random_stream(seed, 1).permutation(len(population.frame))
        test, rows = (population.frame.iloc[np.sort(part)] for part in np.split(order, [test_size]))
        strata = [population.outcome, population.exposure]
        design = draw(rows, strata, settings.sampled, seed=child_seed(seed, 2))
        return cls(population, rows, design, test, source is None, settings, child_seed(seed, 3))

    def _formula(self, classifier: str) -> str:
        population = self.population
        terms = " + ".join(quoted(name) for name in (population.exposure, *population.features))
        formula = f"{quoted(population.outcome)} ~ ({terms})"
        if classifier != "interactions":
            return formula
        # Real features can make a product empty or redundant, as with exclusive indicators.
        data = WeightedGLM(f"{formula}**2", self.design).data
        x, kept, redundant = data.x, np.ones(0, dtype=np.intp), []
        slices = data.encoder.coding.slices
        for term in sorted(slices, key=lambda name: ":" in name):
            columns = np.r_[kept, slices[term]]
            if ":" in term and Basis.of(x[:, columns]).aliased.any():
                redundant.append(term)
            else:
                kept = columns
        return " - ".join([f"{formula}**2", *redundant])

    def _options(self, classifier: str, method: str, n_jobs: int | None) -> dict[str, Any]:
        options = CLASSIFIERS[classifier] | {"seed": self.seed, "n_jobs": n_jobs, "progress": False}
        if "n_estimators" in model_class(method, None).options(options["learner"]):
            options["n_estimators"] = self.settings.n_estimators
        if "use_cohort" in model_class(method, None).options(options["learner"]):
            options["use_cohort"] = False  # the paper's methods see only the sample
        if method in CORRECTIONS:
            options |= {"integer_weights": True, "recalibrate": False}
        if method in SYNTHETIC and self.is_simulated:
            options["continuous"] = FEATURES  # the paper perturbs even Bernoulli features
        return options

    def _tuned_leaf(self, formula: str, method: str, options: dict[str, Any]) -> int:
        """The forest's leaf size, chosen on the sample alone."""

        def loss(leaf: int) -> float:
            small: dict[str, Any] = options | {
                "min_samples_leaf": leaf,
                "n_estimators": 50 if method == "none" else 4,
            }
            model = model_class(method, "forest")(formula, self.design, **small)
            if method != "none":
                data, seed = model.data, child_seed(self.seed, 1, 0)
                folds = data.folds(3, random_stream(self.seed, 0, 0))
                risks = held_out_risks(
                    model.fold_predictors(data, folds, seed, model.workers), data
                )
                return -auc_influence(data.y == 1, risks, data.weights)[0]
            return float(np.mean((out_of_bag_risks(model.fit().ensemble) - model.data.y) ** 2))

        return min((1, 5, 10, 20, 40) if method == "none" else (1, 20, 100, 400), key=loss)

    def fits(self, classifier: str, n_jobs: int | None = 1) -> Iterator[tuple[str, Results]]:
        """Each method that the settings name and that applies to the classifier."""
        formula = self._formula(classifier)
        for name in self.settings.methods:
            if name not in (*PAPER_METHODS, *OWN_METHODS[classifier]):
                continue
            method, design = name.removeprefix("tuned "), self.design
            if name == "population":
                method, design = "none", WeightedDesign(self.rows, weights=np.ones(len(self.rows)))
            options = self._options(classifier, method, n_jobs)
            if name.startswith("tuned "):
                options["min_samples_leaf"] = self._tuned_leaf(formula, method, options)
            yield name, fit(formula, design, method=method, **options)
