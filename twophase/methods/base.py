"""A method's options, and the procedure that it takes for the learner."""

from collections.abc import Callable
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

from twophase.checks import OptionError, unknown_option
from twophase.design.base import Design, parts_of
from twophase.design.multiple_imputation import refuse_unused
from twophase.design.parts import DesignParts
from twophase.estimators.families import LOGISTIC
from twophase.fitting.model import Model, Procedure
from twophase.fitting.results import Results
from twophase.prediction.learners import GLMLearner, learner_class
from twophase.prediction.learners.base import Learner
from twophase.regression.pooled import fit_imputations
from twophase.regression.ratios import refuse_tiny_groups

R = TypeVar("R", bound=Results)

_SHARED = ("subset", "event", "missing", "seed", "n_jobs", "progress")


class Route(NamedTuple):
    """`build` makes a procedure from the model, the learner and any of these `options`."""

    build: Callable[..., Procedure]
    options: tuple[str, ...]
    assumption: str


class Method(Model, Generic[R]):
    """A model with a way to fit it. Its arguments are those of `fit`."""

    method: ClassVar[str]
    default_learner: ClassVar[str] = "glm"
    draws_rows: ClassVar[bool] = False
    pools: ClassVar[bool] = True  # so that a GLM's gaps can be imputed
    learner_defaults: ClassVar[dict[str, dict[str, Any]]] = {}
    for_glm: ClassVar[Route | str]  # or why there is none
    for_learner: ClassVar[Route | str] = (
        "fits only learner='glm'. For other learners use 'prior', 'blend' or one of the "
        "resampling corrections."
    )

    @classmethod
    def _route(cls, kind: type[Learner]) -> Route:
        route = cls.for_glm if kind is GLMLearner else cls.for_learner
        if isinstance(route, str):
            raise OptionError(f"method={cls.method!r} {route}")
        return route._replace(options=(*route.options, "n_estimators")) if kind.is_bagged else route

    @classmethod
    def _shared(cls, kind: type[Learner]) -> tuple[str, ...]:
        """The options that `Model` takes."""
        imputing = ("auxiliary", "n_imputations") if kind is GLMLearner and cls.pools else ()
        return (*_SHARED, *kind.model_options, *imputing)

    @classmethod
    def options(cls, learner: Any = None) -> tuple[str, ...]:
        """The names of the options that do something with this learner."""
        kind = learner_class(cls.default_learner if learner is None else learner)
        return (*cls._shared(kind), *kind.options, *cls._route(kind).options, "learner")

    def __init__(
        self, formula: str, design: Design, *, learner: Any = None, **options: Any
    ) -> None:
        kind = learner_class(self.default_learner if learner is None else learner)
        route, valid, shared = (
            self._route(kind),
            self.options(learner),
            self._shared(kind),
        )
        # None means the default, except to a learner, as in max_features=None.
        given = {n: v for n, v in options.items() if v is not None or n in kind.options}
        if unknown := [name for name in given if name not in valid]:
            raise unknown_option(unknown, valid, f"method={self.method!r} with this learner")

        if given.get("missing") == "impute" and "n_imputations" not in valid:
            raise OptionError(
                "missing='impute' is for a regression without resampling. Learners keep rows with "
                "gaps by themselves."
            )
        imputing = {
            n: given.get(n) for n in ("auxiliary", "n_imputations") if n not in route.options
        }
        refuse_unused(given.get("missing"), **imputing)

        def among(names: tuple[str, ...]) -> dict[str, Any]:
            return {name: given[name] for name in names if name in given}

        settings = self.learner_defaults.get(kind.noun, {}) | among(kind.options)
        self.learner, self.assumption = kind.of(learner, **settings), route.assumption
        self._require_suited(parts_of(design), isinstance(self.learner, GLMLearner))
        if isinstance(self.learner, GLMLearner):
            super().__init__(
                formula, design, self.learner.family, by_person=self.draws_rows, **among(shared)
            )
            if self.family.is_binary and given.get("bias") != "firth":
                for term, levels in self.data.encoder.levels.items():
                    refuse_tiny_groups(repr(term), len(levels), self.domain.people)
        else:
            reading: dict[str, Any] = {"missing": "keep"} | among(shared)
            super().__init__(formula, design, LOGISTIC, indicators=True, by_person=True, **reading)
            if self.data.encoder.formula.offsets:
                raise OptionError("Offsets apply only to learner='glm'.")
            if self.data.encoder.gappy:
                self.learner = self.learner.for_gaps(self.data)
        self._settings = among(route.options)
        self._prepare()

    def _prepare(self) -> None:
        self.procedure = self._route(type(self.learner)).build(self, self.learner, **self._settings)

    def _require_suited(self, parts: DesignParts, is_glm: bool) -> None:
        """Without a prevalence, a learner can still rank people."""
        if self.is_corrected and (is_glm or self.draws_rows or parts.sets or len(parts.strata) > 2):
            parts.require_population(f"method={self.method!r} with this learner")

    def fit(self) -> R:
        """Fit the model to the whole sample."""
        return fit_imputations(self)
