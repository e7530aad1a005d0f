"""Simulate candidate designs before paying for one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from twophase.arrays import Array
from twophase.checks import (
    OptionError,
    choose,
    lists_options,
    proportion,
    resolve_seed,
    whole_number,
)
from twophase.display import figures
from twophase.display.summary import Summary, Tabular
from twophase.formula.formula import is_time_to_event
from twophase.inference.intervals import critical_value, upper_tail
from twophase.parallel import Workers, random_stream
from twophase.planning.allocation import ALLOCATIONS, allocation
from twophase.planning.case_control import CaseControlStudies
from twophase.planning.cox_simulation import CoxSimulation
from twophase.planning.frame import SamplingFrame
from twophase.planning.sampling import read_allocation
from twophase.planning.simulation import Candidate, Simulation
from twophase.planning.spread import cohort_model, cohort_spreads, target_influence
from twophase.regression.likelihood import refuse_tiny_strata

_BATCH = 250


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
            "error that a study would report. bias is against the true value. n counts everyone.",
            "A failed fit, from separation or an empty level, counts as not significant.",
        ]
        if "everybody" in self.table.index:
            notes.append("The row 'everybody' is computed from the cohort's fit, not simulated.")
        return Summary("Power of candidate designs", self.table, self.facts, notes)

    def plot(self, ax: Any = None, *, kind: str = "power") -> Any:
        """Draw "power" or "se" against the size of the sample, and return the axes."""
        column = self.table[choose("kind", kind, ("power", "se"))]
        ax = figures.axes(ax, (7.5, 4.4))
        lines = column[column.index.get_level_values(0) != "everybody"].groupby(
            level=[0, 1], sort=False
        )
        for i, (name, line) in enumerate(lines):
            text = figures.label(", ".join(name), 28)
            ax.plot(line.index.get_level_values("n"), line, label=text, **figures.style(i))
        if "everybody" in column.index:
            ax.axhline(column.iloc[-1], color=figures.GREY, label="everybody measured", zorder=0)
        ax.set_ylim(0, 1.02 if kind == "power" else None)
        ylabel = "Power" if kind == "power" else "Standard error"
        return figures.finish(ax, "Number measured in phase two", ylabel, legend=True)


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple | range | np.ndarray) else [value]


@lists_options
def power(
    cohort: Any = None,
    strata: str | Sequence[str] | None = None,
    n: int | Sequence[int] | None = None,
    *,
    formula: str | None = None,
    target: str | None = None,
    odds_ratio: float | None = None,
    exposed: float | None = None,
    cases: int | Sequence[int] | None = None,
    controls: int | Sequence[int] = 1,
    matched: bool = False,
    correlation: float = 0.0,
    allocations: Any = "balanced",
    methods: str | Sequence[str] = "weighted",
    repetitions: int = 1000,
    alpha: float = 0.05,
    small_sample: bool = True,
    event: Any = None,
    seed: int | None = None,
    n_jobs: int | None = None,
    progress: bool = True,
) -> Power:
    """Simulate the standard error and power of a coefficient under candidate designs.

    Each repetition draws a new cohort like this one, then phase two, so both phases' errors
    count. Simple random sampling and measuring everybody are shown beside the candidates.

    For a plain case-control study, give `odds_ratio`, `exposed` and `cases` in place of a cohort.

    Parameters
    ----------
    cohort : DataFrame
        With every variable of the formula filled in: simulate the phase-two ones under the
        effect that the study should detect.
    strata : str or list of str
    n : int or list of int
        Candidate sizes of phase two.
    formula, target : str
        A logistic or Cox model, and the name of its coefficient of interest. For a Cox model,
        case-cohort and nested samples of the same sizes are shown too.
    odds_ratio, exposed : float
        Without a cohort: the effect to detect, and the share of controls who are exposed.
    cases, controls : int or list of int
        Candidate numbers of cases, and of controls for each case.
    matched : bool
        Whether each case has its own controls, and the fit is conditional.
    correlation : float
        That of the exposure between matched controls, which costs power. 0.2 is a usual guess.
    allocations : str, list of str or dict
        Among "balanced", "proportional" and "neyman"; or results of `allocate`, by name.
    methods : str or list of str
        Among "weighted", "prior" and "ml".
    repetitions : int
    alpha : float
        The level of the two-sided Wald test.
    small_sample : bool
        As in `TwoPhaseDesign`: the variance that each simulated study uses.
    event, seed, n_jobs, progress : optional
        As in `fit`.

    Returns
    -------
    Power

    Examples
    --------
    >>> import twophase as tp
    >>> table = tp.power(
    ...     tp.datasets.wilms(complete=True), "~ relapse + local_histology", 300, repetitions=50,
    ...     formula="relapse ~ stage + histology", target="histology[T.unfavorable]", seed=1,
    ... ).to_frame()
    >>> table.index.get_level_values("allocation").tolist()
    ['balanced', 'simple random', 'everybody']
    >>> print(tp.power(odds_ratio=2, exposed=0.2, cases=172, seed=1).table["power"].round(1).item())
    0.8
    """
    methods = [choose("methods", m, ("weighted", "prior", "ml")) for m in _listed(methods)]
    repetitions, seed = whole_number("repetitions", repetitions, 2), resolve_seed(seed)
    alpha = proportion("alpha", alpha)
    has_cohort = any(v is not None for v in (cohort, strata, n, formula, target))
    if odds_ratio is not None and exposed is not None and cases is not None and not has_cohort:
        studies = CaseControlStudies(odds_ratio, exposed, matched, correlation)
        return _of_case_control(studies, cases, controls, repetitions, alpha, seed)
    has_counts = any(v is not None for v in (odds_ratio, exposed, cases)) or matched or correlation
    if has_counts or cohort is None or strata is None or formula is None or target is None:
        raise OptionError(
            "Pass a cohort with strata, n, formula= and target=. Or, for a plain case-control "
            "study, pass only odds_ratio=, exposed= and cases=, with their options."
        )
    frame = SamplingFrame.of(cohort, strata)
    model = cohort_model(formula, frame.rows, event, strata)
    kind, z = (
        CoxSimulation if is_time_to_event(formula) else Simulation,
        target_influence(model, target)[:, 0],
    )
    names = model.exog_names
    simulation = kind(frame, model, choose("target", target, names), seed, small_sample)
    split, truth = simulation.by_outcome, simulation.truth
    lacks_offsets = split is None or ("prior" in methods and split.table.lacks_class.any())
    if lacks_offsets and set(methods) != {"weighted"}:
        raise OptionError(
            "'prior' and 'ml' need the outcome among the strata, and 'prior' needs cases and "
            "controls in every stratum."
        )
    plans = _plans(frame, n, allocations, z)
    if split is not None and "ml" in methods and small_sample:
        for planned in plans.values():
            refuse_tiny_strata(split.table, planned, frame.sizes)
    candidates = [
        Candidate(name, m, size, plans[name, size]) for m in methods for name, size in plans
    ]
    if isinstance(simulation, CoxSimulation):
        if methods != ["weighted"]:
            raise OptionError("A Cox model has only methods='weighted'.")
        candidates += simulation.of_all_cases(sorted({size for _, size in plans}))
    candidates += [
        Candidate("simple random", "unweighted", s) for s in sorted({s for _, s in plans})
    ]
    batches = [range(repetitions)[i : i + _BATCH] for i in range(0, repetitions, _BATCH)]
    tasks = [(candidate, batch) for candidate in candidates for batch in batches]
    done = list(Workers(n_jobs, progress).map(simulation.run, tasks, threads=False, unit="batch"))
    rows, by_candidate = {}, np.split(np.concatenate(done), len(candidates))
    for each, results in zip(candidates, by_candidate, strict=True):
        rows[each.allocation, each.method, each.size] = _row(results, truth, alpha)
    se, cutoff = np.sqrt(z @ z), critical_value(alpha, np.inf)
    chance = upper_tail(cutoff - truth / se, np.inf) + upper_tail(cutoff + truth / se, np.inf)
    rows["everybody", "unweighted", len(z)] = [se, se, 0.0, chance, 0]
    facts = [
        ("Formula", formula),
        ("Target", f"{target} = {truth:.4g}, tested at {alpha:g}"),
        ("Strata", " + ".join(frame.strata.names)),
        ("Repetitions", f"{repetitions:,} (seed {seed})"),
    ]
    return Power(_table(rows), facts, seed)


def _table(rows: Mapping[tuple[str, str, int], list[Any]]) -> pd.DataFrame:
    index = pd.MultiIndex.from_tuples(rows, names=["allocation", "method", "n"])
    return pd.DataFrame(
        list(rows.values()), index, ["se", "reported_se", "bias", "power", "failed"]
    )


def _of_case_control(
    studies: CaseControlStudies,
    cases: Any,
    controls: Any,
    repetitions: int,
    alpha: float,
    seed: int,
) -> Power:
    rows, rng = {}, random_stream(seed)
    method = "conditional" if studies.is_matched else "unconditional"
    for each in (whole_number("controls", v) for v in _listed(controls)):
        for size in sorted(whole_number("cases", v) for v in _listed(cases)):
            results = studies.run(size, each, repetitions, rng)
            rows[f"1:{each}", method, size * (1 + each)] = _row(
                results, np.log(studies.odds_ratio), alpha
            )
    facts = [
        ("Target", f"odds ratio {studies.odds_ratio:g}, tested at {alpha:g}"),
        ("Exposed controls", f"{studies.exposed:.1%}"),
        ("Repetitions", f"{repetitions:,} (seed {seed})"),
    ]
    return Power(_table(rows), facts, seed)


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


def _row(results: Array, truth: float, alpha: float) -> list[Any]:
    estimates, errors, df = results[results[:, 1] > 0].T
    failed = len(results) - len(estimates)
    significant = np.sum(np.abs(estimates) > errors * critical_value(alpha, df)) / len(results)
    if len(estimates) < 2:
        return [np.nan, np.nan, np.nan, significant, failed]
    return [estimates.std(ddof=1), np.median(errors), estimates.mean() - truth, significant, failed]
