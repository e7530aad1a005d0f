"""Several models' predictions, side by side."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from twophase.arrays import Array
from twophase.checks import choose, lists_options, resolve_seed, warn
from twophase.data.columns import take
from twophase.data.frames import study_frame
from twophase.design.base import Design, parts_of
from twophase.display.curves import PLOTS
from twophase.display.figures import interval_plot
from twophase.display.summary import Summary, Tabular
from twophase.fitting.model import Model
from twophase.fitting.overlap import shares_rows
from twophase.fitting.results import Results
from twophase.formula.formula import complete_rows
from twophase.formula.gaps import flagged_rows
from twophase.formula.response import SurvivalResponse
from twophase.inference.estimates import Estimates
from twophase.inference.influence import Linearised
from twophase.metrics.auc import AUC, AUCTest, paired_test
from twophase.metrics.curves import POINTS
from twophase.metrics.performance import metric_table, risk_metrics
from twophase.metrics.scored import ScoredRows, read_scored
from twophase.validation.cross_validation import model_of, validated_on

_OTHER_METRICS = {
    "brier": "Brier score",
    "obs/exp": "observed/expected",
    "slope": "calibration slope",
}
ADJUSTMENTS = {
    "bonferroni": "Bonferroni's method",
    "holm": "Holm's method",
    "sidak": "Sidak's method",
    "fdr_bh": "Benjamini and Hochberg's method",
    "none": "",
}


@dataclass(frozen=True, repr=False, eq=False)
class Comparison(Tabular):
    """Metrics and DeLong tests of several models on the same rows.

    Attributes
    ----------
    results : dict
    reference : str
    scheme : str
        What the models were scored on.
    """

    results: Mapping[Any, Results]
    scored: ScoredRows
    risks: Mapping[Any, Array]  # of the first repeat
    _metrics: Mapping[Any, dict[str, Linearised]]
    reference: Any
    adjust: str
    scheme: str
    warnings: tuple[str, ...] = ()

    def metrics(self, name: Any) -> Estimates:
        """One model's metrics, each with its interval."""
        metrics = self._metrics[choose("name", name, self.results)]
        return metric_table(f"Performance of {name}", self.scored, metrics)

    def test(self, name: Any) -> AUCTest:
        """One model's paired DeLong test against the reference, unadjusted."""
        names = choose("name", name, self.results), self.reference
        first, second = (self._metrics[each]["AUC"] for each in names)
        return paired_test(self.scored, first, second)

    @cached_property
    def _table(self) -> pd.DataFrame:
        rows = []
        for name, metrics in self._metrics.items():
            area, test = AUC.of(self.scored, metrics["AUC"]), self.test(name)
            is_other = name != self.reference
            rows.append(
                {
                    "auc": area.estimate,
                    **area.conf_int()._asdict(),
                    "difference": test.difference,
                    "pvalue": test.pvalue if is_other else np.nan,
                    **{
                        short: metrics[name].estimate
                        for short, name in _OTHER_METRICS.items()
                        if name in metrics
                    },
                }
            )
        table = pd.DataFrame(rows, pd.Index(list(self.results), name="model", tupleize_cols=False))
        tested = table["pvalue"].notna()
        if self.adjust != "none" and tested.sum() > 1:
            from statsmodels.stats.multitest import multipletests

            with np.errstate(divide="ignore"):
                adjusted = multipletests(table.loc[tested, "pvalue"], method=self.adjust)[1]
            table.loc[tested, "pvalue"] = adjusted
        return table

    def summary(self) -> Summary:
        """One row for each model."""
        how = f"adjusted by {ADJUSTMENTS[self.adjust]}" if self.adjust != "none" else "unadjusted"
        facts = [
            ("Scored on", self.scheme),
            *self.scored.facts,
            ("Reference", str(self.reference)),
        ]
        notes = [
            *self.warnings,
            *self.scored.notes,
            "lower and upper are the AUC's 95% limits. pvalue is DeLong's test of its difference "
            f"from the reference, {how}.",
            "obs/exp is observed over predicted events, and slope is the calibration slope. Both "
            "are 1 for calibrated risks.",
        ]
        return Summary(
            "Comparison of models",
            self._table,
            facts,
            notes[:-1] if self.scored.no_prevalence else notes,
        )

    def plot(self, ax: Any = None, *, kind: str = "auc") -> Any:
        """Draw "auc" intervals, or "roc", "calibration" or "decision" curves; return the axes."""
        if choose("kind", kind, ["auc", *POINTS]) == "auc":
            line = self._table["auc"].iloc[list(self.results).index(self.reference)]
            xlabel = f"AUC (95% interval); the dashed line is {self.reference}"
            return interval_plot({"": self._table}, xlabel, reference=line, ax=ax)
        points = {name: POINTS[kind](self.scored, risks) for name, risks in self.risks.items()}
        return PLOTS[kind](points, ax)


def named_results(results: Any) -> dict[Any, Results]:
    is_valid = isinstance(results, Mapping) and len(results) > 0
    if not (is_valid and all(isinstance(result, Results) for result in results.values())):
        raise TypeError(
            'Pass fitted results by name, as in {"logit": fit(...), "forest": fit(...)}.'
        )
    return dict(results)


@lists_options
def compare(
    results: Mapping[Any, Results],
    data: Any = None,
    reference: Any = None,
    *,
    time: float | None = None,
    adjust: str | None = "bonferroni",
    folds: int = 10,
    repeats: int = 1,
    seed: int | None = None,
    n_jobs: int | None = None,
) -> Comparison:
    """Compare how well several models predict in the population.

    Parameters
    ----------
    results : dict
        Fitted results by name, all of one outcome.
    data : DataFrame or Design, optional
        An unbiased test frame, or a test sample with its own design. Without it the models are
        cross-validated on shared folds, and must have been fitted to the same rows; if a learner
        also kept rows with gaps, it trains on them, and all are scored on the shared rows.
    reference : optional
        The name of the model that the others are tested against; by default the first.
    adjust : {"bonferroni", "holm", "sidak", "fdr_bh", "none"}
    time, folds, repeats, seed, n_jobs
        As in `cross_validate`.

    Returns
    -------
    Comparison

    Examples
    --------
    >>> import twophase as tp
    >>> d = tp.TwoPhaseDesign(tp.datasets.wilms(), "~ relapse + local_histology", subset="sampled")
    >>> fits = {f: tp.fit(f"relapse ~ {f}", d) for f in ("stage", "stage + histology")}
    >>> print(tp.compare(fits, seed=1).test("stage + histology").pvalue < 0.001)
    True
    """
    results = named_results(results)
    adjust = choose("adjust", adjust or "none", ADJUSTMENTS)
    reference = choose(
        "reference", next(iter(results)) if reference is None else reference, results
    )
    models = {name: model_of(result) for name, result in results.items()}
    if data is None:
        models = {name: model.by_person for name, model in models.items()}
    for name, model in models.items():
        _refuse_other_outcome(name, model, reference, models[reference])
    if data is None:
        seed, judge = (
            resolve_seed(seed),
            min([reference, *models], key=lambda n: len(models[n].data)),
        )
        for name, model in models.items():
            _refuse_other_rows(name, model, judge, models[judge])
        validated = {
            name: validated_on(models[judge], model, folds, time, repeats, seed, n_jobs)
            for name, model in models.items()
        }
        risks = {name: each.rounds[0].risks[each.scored.known] for name, each in validated.items()}
        metrics = {name: each.influences for name, each in validated.items()}
        first = validated[reference]
        return Comparison(results, first.scored, risks, metrics, reference, adjust, first.scheme)
    design = data if isinstance(data, Design) else None
    frame = (
        parts_of(design).expanded.data
        if design
        else study_frame(data, "The test data", is_cohort=True)
    )
    model, horizon = models[reference], {} if time is None else {"time": time}
    predicted = {
        str(name): result.predict(frame, **horizon).to_numpy() for name, result in results.items()
    }
    if isinstance(model.response, SurvivalResponse):
        outcome, event = model.response.name, model.response.event
        scored, scores = read_scored(outcome, predicted, design or frame, event, time)
    else:
        scored, scores = read_scored(_test_outcome(model, frame), predicted, design, None)
    cautions = (_why_misleading(name, model, frame, bool(design)) for name, model in models.items())
    warnings = tuple(dict.fromkeys(filter(None, cautions)))
    for message in warnings:
        warn(message)
    risks = {name: np.clip(score, 0, 1) for name, score in zip(results, scores, strict=True)}
    metrics = {name: risk_metrics(scored, each) for name, each in risks.items()}
    scheme = "a test sample with its own design" if design else "a test frame, taken as unbiased"
    return Comparison(results, scored, risks, metrics, reference, adjust, scheme, warnings)


def _refuse_other_outcome(name: Any, model: Model, other_name: Any, other: Model) -> None:
    is_timed = SurvivalResponse in (type(model.response), type(other.response))
    if model.response.description != other.response.description or (
        is_timed and model.response.name != other.response.name
    ):
        raise ValueError(
            f"{name!r} predicts the outcome {model.response.description}, but {other_name!r} "
            f"predicts {other.response.description}. Compare models of one outcome."
        )


def _refuse_other_rows(name: Any, model: Model, other_name: Any, other: Model) -> None:
    """In one design, a learner may also have rows with gaps, and a raked fit its own weights."""
    a, b, ours, theirs = model.data, other.data, model.domain.rows, other.domain.rows
    if model.design is other.design and model.subset == other.subset:
        has_gap = (
            flagged_rows(a.columns, a.encoder.gappy) if a.encoder.gappy else np.zeros(len(a), bool)
        )
        if np.isin(theirs, ours).all() and np.isin(ours[~has_gap], theirs).all():
            return
    if not (
        model.index.equals(other.index)
        and np.array_equal(a.y, b.y)
        and np.array_equal(a.cells, b.cells)
        and np.allclose(a.weights, b.weights, rtol=1e-9, atol=0)
    ):
        lost = "".join(f"; lost: {m.domain.lost}" for m in (model, other) if m.domain.lost)
        raise ValueError(
            f"{name!r} and {other_name!r} were not fitted to the same rows with the same design "
            f"({len(a):,} and {len(b):,} rows{lost}), so they cannot share folds. Use one design "
            "and subset, after design.dropna() on all the models' columns, or pass test data."
        )


def _test_outcome(model: Model, frame: pd.DataFrame) -> Array:
    """The test rows' outcome, coded as in the fit."""
    columns = model.data.encoder.formula.read(frame, model.response.expression.columns)
    complete = complete_rows(columns, len(frame))
    y = np.full(len(frame), np.nan)
    y[complete] = model.response.read(take(columns, complete))
    return y


def _are_same_rows(part: pd.DataFrame, whole: pd.DataFrame, names: list[str]) -> bool:
    """Whether every row of `part` is in `whole`, with the same label and values."""
    if part.index.equals(whole.index):
        return part[names].equals(whole[names])
    if not whole.index.is_unique or len(part) > len(whole):
        return False
    at = whole.index.get_indexer(part.index)
    return bool((at >= 0).all()) and part[names].equals(whole[names].iloc[at])


def _why_misleading(name: Any, model: Model, frame: pd.DataFrame, has_design: bool) -> str | None:
    """Why these test rows would mislead, if they would."""
    data, cohort = model.data, model.parts.cohort
    names = [column for column in data.encoder.formula.columns if column in frame]
    if shares_rows(model, frame):
        return (
            f"The test data hold rows that {name!r} was fitted to, so its metrics are "
            "optimistic. Leave data= out to cross-validate."
        )
    is_depleted = data.y.sum() > 0.1 * data.weights @ data.y
    if cohort and is_depleted and not has_design and not frame.index.isin(model.index).any():
        known = [column for column in names if column in model.response.expression.columns]
        if _are_same_rows(frame, cohort.frame, known):
            return (
                "The test rows are what the cohort has left after phase two, so they lack its "
                "cases and are not unbiased. Set test rows aside before drawing, or leave data= "
                "out to cross-validate."
            )
    return None
