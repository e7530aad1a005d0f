"""Simulate candidate designs before paying for one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from twophase.arrays import Array, ratio, take_rows
from twophase.checks import (
    FitError,
    OptionError,
    choose,
    lists_options,
    proportion,
    resolve_seed,
    whole_number,
)
from twophase.design.variance import Stratified
from twophase.display import figures
from twophase.display.estimates import critical_value, upper_tail
from twophase.display.summary import Summary, Tabular
from twophase.estimators.glm import fit_glm
from twophase.estimators.linear import invert
from twophase.estimators.prior import OutcomeTable, prior_covariance, prior_shifts
from twophase.estimators.profile import maximise
from twophase.estimators.semiparametric import ProfileLikelihood
from twophase.estimators.separation import find_separation
from twophase.models.data import ModelData
from twophase.models.outcome_strata import OutcomeStrata, outcome_strata
from twophase.models.regression import checked_fit
from twophase.parallel import Workers, random_stream
from twophase.planning.allocation import ALLOCATIONS, allocation
from twophase.planning.frame import SamplingFrame
from twophase.planning.sampling import read_allocation
from twophase.planning.spread import cohort_model, cohort_spreads, target_influence

_RANDOM, _EVERYONE = "simple random", "everybody"
_CHUNK = 250


@dataclass(frozen=True)
class _Simulation:
    """Studies drawn from a population that is distributed as the cohort is."""

    frame: SamplingFrame
    data: ModelData
    by_outcome: OutcomeStrata | None
    contrast: Array
    truth: Array

    def _fit(self, rows: Array, weights: Array | None, shift: Array | float = 0.0) -> Any:
        offset = np.broadcast_to(self.data.observed.inputs.offset, len(self.frame.cells))[rows]
        x, y = take_rows(self.data.basis.x, rows), self.data.observed.y[rows]
        fit = fit_glm(x, y, weights, offset=offset + shift, start=self.truth, tolerance=1e-7)
        rank = np.vdot(fit.bread, fit.information)
        if not fit.converged or rank < len(self.truth) - 0.5 or find_separation(fit):
            raise FitError("The coefficients are not all finite.")
        return fit, offset

    def _estimate(self, method: str, rows: Array, cells: Array, sizes: Array, drawn: Array) -> Any:
        weights = sizes / drawn
        if method == "weighted":
            fit = self._fit(rows, weights[cells])[0]
            scheme = Stratified(self.frame.strata, cells, fit.weights, sizes)
            z = fit.x @ (fit.bread @ self.contrast) * fit.moments.score
            return self.contrast @ fit.params, scheme.variance(z[:, None]).total[0, 0]
        assert self.by_outcome
        strata, is_case = self.by_outcome.of_cell, self.by_outcome.is_case
        count = len(self.by_outcome.strata)
        cohort, sampled = (self.by_outcome.arranged(each) for each in (sizes, drawn))
        shifts = prior_shifts(is_case, weights, strata, count)[0]
        fit, offset = self._fit(rows, None, -shifts[strata[cells]])
        if method == "prior":
            table = OutcomeTable(strata[cells], cohort, sampled, sampled, sampled)
            params, covariance = fit.params, prior_covariance(fit, table, "empirical")
        else:
            best = maximise(
                ProfileLikelihood(fit.x, fit.y, offset, strata[cells], cohort), fit.params
            )
            params, covariance = best.params, invert(best.information)
        return self.contrast @ params, self.contrast @ covariance @ self.contrast

    def run(self, seed: int, task: tuple[Any, Sequence[str], int, int]) -> Array:
        """Estimates and variances by repetition and method; NaN for a failed fit."""
        planned, methods, chunk, repetitions = task
        rng, sizes = random_stream(seed, chunk), self.frame.sizes
        order, starts = np.concatenate(self.frame.members), np.cumsum(sizes) - sizes
        results = np.full((repetitions, len(methods), 2), np.nan)
        for result in results:
            if np.ndim(planned):
                new_sizes = np.maximum(rng.multinomial(len(order), sizes / len(order)), 1)
                drawn = np.where(planned == sizes, new_sizes, np.minimum(planned, new_sizes))
                cells = np.repeat(np.arange(len(sizes)), drawn)
                rows = order[
                    starts[cells] + (rng.random(len(cells)) * sizes[cells]).astype(np.intp)
                ]
            for j, method in enumerate(methods):
                try:
                    if np.ndim(planned):
                        result[j] = self._estimate(method, rows, cells, new_sizes, drawn)
                    else:
                        fit = self._fit(rng.integers(len(order), size=planned), None)[0]
                        result[j] = (
                            self.contrast @ fit.params,
                            self.contrast @ fit.bread @ self.contrast,
                        )
                except FitError:
                    continue
        return results


@dataclass(frozen=True, repr=False, eq=False)
class Power(Tabular):
    """The precision and power of candidate designs.

    Attributes
    ----------
    seed : int
    """

    table: pd.DataFrame
    facts: Sequence[tuple[str, str]]
    seed: int

    def summary(self) -> Summary:
        """One row for each allocation, estimator and size."""
        notes = [
            "se is the spread of the simulated estimates, and reported_se the typical standard "
            "error that a study would report. bias is against the whole cohort's fit.",
            "A failed fit, from separation or an empty level, counts as not significant.",
            f"The row {_EVERYONE!r} is computed from the cohort's own fit, not simulated.",
        ]
        return Summary("Power of candidate designs", self.table, self.facts, notes)

    def plot(self, ax: Any = None, *, kind: str = "power") -> Any:
        """Draw "power" or "se" against the size of the sample, and return the axes."""
        column = self.table[choose("kind", kind, ("power", "se"))]
        ax = figures.axes(ax, (7.5, 4.4))
        lines = column.iloc[:-1].groupby(level=[0, 1], sort=False)
        for i, (name, line) in enumerate(lines):
            text = figures.label(", ".join(name), 28)
            ax.plot(line.index.get_level_values("n"), line, label=text, **figures.style(i))
        ax.axhline(column.iloc[-1], color=figures.GREY, label="everybody measured", zorder=0)
        ax.set_ylim(0, 1.02 if kind == "power" else None)
        ylabel = "Power" if kind == "power" else "Standard error"
        return figures.finish(ax, "Number measured in phase two", ylabel, legend=True)


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple | range | np.ndarray) else [value]


@lists_options
def power(
    cohort: Any,
    strata: str | Sequence[str],
    n: int | Sequence[int] | None = None,
    *,
    formula: str,
    target: str,
    allocations: Any = "balanced",
    methods: str | Sequence[str] = "weighted",
    repetitions: int = 1000,
    alpha: float = 0.05,
    event: Any = None,
    seed: int | None = None,
    n_jobs: int | None = None,
) -> Power:
    """Simulate the standard error and power of a coefficient under candidate designs.

    Each repetition draws a new cohort like this one, then phase two, so both phases' errors
    count. Simple random sampling and measuring everybody are shown beside the candidates.

    Parameters
    ----------
    cohort : DataFrame
        With every variable of the formula filled in: simulate the phase-two ones under the
        effect that the study should detect.
    strata : str or list of str
    n : int or list of int
        Candidate sizes of phase two.
    formula, target : str
        A logistic model, and the name of its coefficient of interest.
    allocations : str, list of str or dict
        Among "balanced", "proportional" and "neyman"; or results of `allocate`, by name.
    methods : str or list of str
        Among "weighted", "prior" and "ml".
    repetitions : int
    alpha : float
        The level of the two-sided Wald test.
    event, seed, n_jobs : optional
        As in `fit`.

    Examples
    --------
    >>> import twophase as tp
    >>> table = tp.power(
    ...     tp.datasets.wilms(complete=True), "~ relapse + local_histology", 300, repetitions=50,
    ...     formula="relapse ~ stage + histology", target="histology[T.unfavorable]", seed=1,
    ... ).to_frame()
    >>> table.index.get_level_values("allocation").tolist()
    ['balanced', 'simple random', 'everybody']
    """
    methods = [choose("methods", m, ("weighted", "prior", "ml")) for m in _listed(methods)]
    repetitions, seed = whole_number("repetitions", repetitions, 2), resolve_seed(seed)
    frame = SamplingFrame.of(cohort, strata)
    data = cohort_model(formula, frame.rows, event, strata)
    names = data.encoder.coding.names
    contrast = data.basis.transform[names.index(choose("target", target, names))]
    census, separation = checked_fit(data, None, data.observed.inputs.offset)
    by_outcome = outcome_strata(data)
    if separation:
        raise ValueError("The formula has separation even in the whole cohort. Merge levels.")
    if methods != ["weighted"] and (
        not by_outcome or ("prior" in methods and by_outcome.lacks_class.any())
    ):
        raise OptionError(
            "'prior' and 'ml' need the outcome among the strata, and 'prior' needs cases and "
            "controls in every stratum."
        )
    z = target_influence(data, target)
    plans = _plans(frame, n, allocations, z)
    sizes = sorted({size for _, size in plans})
    plans |= {(_RANDOM, size): size for size in sizes}
    chunks = [(i, min(_CHUNK, repetitions - i)) for i in range(0, repetitions, _CHUNK)]
    used = {key: ["unweighted"] if key[0] == _RANDOM else methods for key in plans}
    tasks = [(plans[key], used[key], *chunk) for key in plans for chunk in chunks]
    simulation = _Simulation(frame, data, by_outcome, contrast, census.params)
    done = Workers(n_jobs).map(partial(simulation.run, seed), tasks, threads=False, unit="batch")
    results = np.concatenate([each.reshape(-1, 2) for each in done])
    truth, rows, start = contrast @ census.params, {}, 0
    for (name, size), own in used.items():
        block = results[start : start + repetitions * len(own)].reshape(repetitions, len(own), 2)
        start += repetitions * len(own)
        df = np.inf if name == _RANDOM else max(size - len(frame.strata) + 1 - len(names), 1)
        for j, method in enumerate(own):
            rows[name, method, size] = _row(block[:, j], truth, critical_value(alpha, df))
    se, cutoff = np.sqrt(z @ z), critical_value(proportion("alpha", alpha), np.inf)
    chance = upper_tail(cutoff - truth / se, np.inf) + upper_tail(cutoff + truth / se, np.inf)
    rows[_EVERYONE, "unweighted", len(z)] = [se, se, 0.0, chance, 0]
    table = pd.DataFrame(
        list(rows.values()),
        pd.MultiIndex.from_tuples(rows, names=["allocation", "method", "n"]),
        ["se", "reported_se", "bias", "power", "failed"],
    )
    facts = [
        ("Formula", formula),
        ("Target", f"{target} = {truth:.4g}, tested at {alpha:g}"),
        ("Strata", " + ".join(frame.strata.names)),
        ("Repetitions", f"{repetitions:,} (seed {seed})"),
    ]
    return Power(table, facts, seed)


def _plans(frame: SamplingFrame, n: Any, allocations: Any, z: Array) -> dict[tuple[str, int], Any]:
    if isinstance(allocations, Mapping) != (n is None):
        raise OptionError(
            "Pass n with named allocations, or only allocations={name: allocate(...)}."
        )
    if n is None:
        own = {str(name): read_allocation(each, frame) for name, each in allocations.items()}
        if any((sizes < np.minimum(frame.sizes, 2)).any() for sizes in own.values()):
            raise OptionError("An allocation must take at least 2 from every stratum.")
        return {(name, int(sizes.sum())): sizes for name, sizes in own.items()}
    spreads = {"neyman": cohort_spreads(frame, z) + 1e-100}
    return {
        (name, size): allocation(frame, size, name, spreads=spreads.get(name))
        for name in [choose("allocations", each, ALLOCATIONS) for each in _listed(allocations)]
        for size in sorted(whole_number("n", each) for each in _listed(n))
    }


def _row(results: Array, truth: float, cutoff: float) -> list[Any]:
    estimates, variances = results[np.isfinite(results).all(axis=1) & (results[:, 1] > 0)].T
    failed = len(results) - len(estimates)
    significant = float(np.sum(ratio(estimates**2, variances) > cutoff**2)) / len(results)
    if len(estimates) < 2:
        return [np.nan, np.nan, np.nan, significant, failed]
    typical = np.sqrt(np.median(variances))
    return [estimates.std(ddof=1), typical, estimates.mean() - truth, significant, failed]
