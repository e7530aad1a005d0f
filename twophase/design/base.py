"""What every design can do."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from twophase.arrays import group_sums, tally
from twophase.checks import listing, lists_options, resolve_seed, warn
from twophase.data.frames import snapshot
from twophase.design.calibration import calibrated
from twophase.design.check_table import DesignCheck, check_table
from twophase.design.cross_table import CrossTable, cross_table
from twophase.design.descriptive import describe, imputed_means
from twophase.design.groups import by_group
from twophase.design.losses import make_up_for, what_losses_depend_on
from twophase.design.multiple_imputation import refuse_unused
from twophase.design.parts import DesignParts
from twophase.design.quantiles import quantiles
from twophase.design.selection_bias import SelectionBias, classify
from twophase.design.survival_curves import SurvivalCurves, survival_curves
from twophase.display.figures import paired_bars
from twophase.display.summary import Summary, Tabular
from twophase.formula.formula import Formula, complete_rows
from twophase.inference.estimates import Estimates

D = TypeVar("D", bound="Design")


class Design(Tabular):
    """How a sample was drawn. Designs are immutable."""

    _parts: DesignParts

    def _with(self: D, **changes: Any) -> D:
        other = copy.copy(self)
        other._parts = replace(self._parts, **changes)
        return other

    @property
    def data(self) -> pd.DataFrame:
        """A copy of the phase-two rows."""
        return snapshot(self._parts.data)

    @property
    def weights(self) -> pd.Series:
        """The weight of each phase-two row; for grouped rows, that of each of its people."""
        return pd.Series(
            self._parts.scheme.weights, self._parts.data.index, name="weight", copy=True
        )

    @property
    def effective_size(self) -> float:
        """Kish's effective sample size."""
        scheme = self._parts.scheme
        return float(scheme.masses.sum() ** 2 / (scheme.masses @ scheme.weights))

    @property
    def table(self) -> pd.DataFrame:
        """For each stratum: `cohort`, `sampled`, `probability` and the mean `weight`.

        `cohort` and `probability` are NaN if the size of the population is unknown.
        """
        parts = self._parts
        sampled = tally(parts.scheme.cells, parts.scheme.counts, len(parts.strata))
        totals = group_sums(parts.scheme.masses, parts.scheme.cells, len(sampled))
        columns = {
            "cohort": parts.sizes,
            "sampled": sampled,
            "probability": sampled / parts.sizes,
            "weight": totals / sampled,
        }
        return pd.DataFrame(columns, index=parts.strata.index.copy())

    def summary(self) -> Summary:
        """The strata table, the effective sample size and the range of the weights."""
        parts, weights = self._parts, self._parts.scheme.weights
        facts = [
            ("Design", parts.description),
            *parts.facts,
            parts.scheme.variance_fact,
            ("Weights", f"{weights.min():.4g} to {weights.max():.4g}"),
            ("Effective size", f"{self.effective_size:,.1f} (Kish)"),
        ]
        table, notes = self.table, (*parts.cautions, *parts.notes)
        if not parts.has_population:
            table, facts = table[["sampled"]], facts[:-3]
        return Summary("Sampling design", table, facts, notes, table["sampled"])

    def check(self) -> DesignCheck:
        """Set the sampled beside the unsampled, with and without the weights.

        A design that holds the cohort runs this test when it is built, and warns of what it finds.

        Returns
        -------
        DesignCheck

        Examples
        --------
        >>> import twophase as tp
        >>> d = tp.TwoPhaseDesign(tp.datasets.wilms(), "~ relapse", subset="sampled", check=False)
        >>> d.check().unbalanced
        ['local_histology']
        """
        return check_table(self._parts)

    def plot(self, ax: Any = None) -> Any:
        """Draw each stratum's share of the population beside its share of the sample.

        Without strata, rows are grouped by their weight. Past 30 strata, the smallest are pooled.
        """
        parts, weights = self._parts, self._parts.scheme.weights
        parts.require_population("This figure")
        cells, names = parts.scheme.cells, [parts.strata.label(h) for h in range(len(parts.strata))]
        if not parts.strata.variables:
            edges = np.unique(np.quantile(weights, np.linspace(0, 1, 6)[1:], method="lower"))
            cells, names = np.searchsorted(edges, weights), [f"weight ≤ {e:.3g}" for e in edges]
        name = "Cohort" if parts.has_phase_one else "Population"
        shares = pd.DataFrame(
            {
                name: np.bincount(cells, parts.scheme.masses),
                "Sample": tally(cells, parts.scheme.counts),
            }
        )
        shares = (100 * shares / shares.sum()).set_axis(names)
        if len(shares) > 30:
            shown = shares.max(axis=1).rank(ascending=False, method="first") < 30
            rest = shares[~shown].sum().rename(f"{(~shown).sum():,} other strata")
            shares = pd.concat([shares[shown], rest.to_frame().T])
        return paired_bars(shares, "Share of rows (%)", ax)

    @lists_options
    def mean(
        self,
        variables: str,
        *,
        by: str | None = None,
        subset: Any = None,
        missing: str = "drop",
        auxiliary: str | Sequence[str] | None = None,
        n_imputations: int | None = None,
        seed: int | None = None,
    ) -> Estimates:
        """Population means, and the share of each level of a factor. R: ``svymean``.

        Parameters
        ----------
        variables : str
            Such as ``"~ age + C(stage)"``. Each loses only its own missing rows.
        by : str, optional
            A column, for each of whose levels there is an estimate. R: ``svyby``.
        subset : str or array, optional
            A subgroup. The variance still uses the whole design.
        missing : {"drop", "raise", "impute"}
            "impute" fills each variable's gaps from the design, the others and `auxiliary`.
        auxiliary, n_imputations, seed : optional
            As in `fit`.

        Returns
        -------
        Estimates

        Examples
        --------
        >>> import twophase as tp
        >>> cohort = tp.datasets.wilms()
        >>> d = tp.TwoPhaseDesign(cohort, "~ relapse + local_histology", subset="sampled")
        >>> print(round(d.mean("~ relapse").estimate["relapse"], 4))
        0.1397
        """
        refuse_unused(missing, auxiliary=auxiliary, n_imputations=n_imputations)
        parts, seed = self._parts, resolve_seed(seed)

        def means(rows: Any) -> Estimates:
            if missing == "impute":
                return imputed_means(parts, variables, rows, auxiliary, n_imputations, seed)
            return describe(parts, variables, rows, missing, total=False)

        return means(subset) if by is None else by_group(parts, by, subset, means)

    @lists_options
    def total(
        self,
        variables: str,
        *,
        by: str | None = None,
        subset: Any = None,
        missing: str = "drop",
        population: float | None = None,
    ) -> Estimates:
        """Population totals. R: ``svytotal``.

        Takes `by`, `subset` and `missing` as `mean` does, but does not impute. `population` is the
        number of people that the design stands for, if its weights are only relative. In a
        two-phase design, `se_phase_two` is the error about this very cohort's total, and `se` also
        counts the cohort as a sample.
        """
        totals = partial(
            describe, self._parts, variables, missing=missing, total=True, population=population
        )
        return totals(subset) if by is None else by_group(self._parts, by, subset, totals)

    @lists_options
    def quantile(
        self,
        variables: str,
        q: Any = 0.5,
        *,
        by: str | None = None,
        subset: Any = None,
        missing: str = "drop",
    ) -> Estimates:
        """The smallest values whose weighted shares reach `q`. R: ``svyquantile``.

        `q` is a share, or a list of them. The other arguments are as in `total`. A limit is
        infinite where the sample has too few rows beyond the quantile to give one.

        Returns
        -------
        Estimates

        Examples
        --------
        >>> import twophase as tp
        >>> cohort = tp.datasets.wilms()
        >>> d = tp.TwoPhaseDesign(cohort, "~ relapse + local_histology", subset="sampled")
        >>> d.quantile("~ stage", by="relapse").estimate.tolist()
        [2.0, 3.0]
        """
        of_rows = partial(quantiles, self._parts, variables, q, missing)
        return of_rows(subset) if by is None else by_group(self._parts, by, subset, of_rows)

    @lists_options
    def crosstab(
        self,
        variables: str | Sequence[str],
        *,
        subset: Any = None,
        missing: str = "drop",
        min_count: int = 5,
    ) -> CrossTable:
        """Two factors against each other, with a test of association. R: ``svychisq``.

        Parameters
        ----------
        variables : str or list of str
            The rows' and the columns', as in ``"~ exposure + outcome"``.
        subset, missing
            As in `total`.
        min_count : int
            As in `table_one`.

        Returns
        -------
        CrossTable

        Examples
        --------
        >>> import twophase as tp
        >>> cohort = tp.datasets.wilms()
        >>> d = tp.TwoPhaseDesign(cohort, "~ relapse + local_histology", subset="sampled")
        >>> d.crosstab("~ histology + relapse").test.pvalue < 0.001
        True
        """
        return cross_table(self._parts, variables, subset, missing, min_count)

    def with_labels(self: D, labels: Mapping[Any, str]) -> D:
        """A new design whose tables, effects, figures and reports use these texts.

        Parameters
        ----------
        labels : dict
            For a column, an expression, or a pair of a column and one of its levels.

        Examples
        --------
        >>> import twophase as tp
        >>> cohort = tp.datasets.wilms()
        >>> d = tp.TwoPhaseDesign(cohort, "~ relapse + local_histology", subset="sampled")
        >>> d = d.with_labels({"stage": "Stage", ("stage", 1): "I"})
        >>> tp.table_one(d, "~ C(stage)").to_frame().index[2]
        'Stage: I'
        """
        updated = self._parts.labels.updated(labels)
        updated.refuse_misspelt(self._parts.data.columns)
        return self._with(labels=updated)

    @lists_options
    def survival(
        self, formula: str, *, subset: Any = None, event: Any = None, missing: str = "drop"
    ) -> SurvivalCurves:
        """Kaplan-Meier curves; or with competing events, cumulative incidence. R: ``svykm``.

        Parameters
        ----------
        formula : str
            Such as ``"Surv(time, died) ~ group"``.
        subset, event, missing : optional
            As in `fit`.

        Returns
        -------
        SurvivalCurves

        Examples
        --------
        >>> import pandas as pd, twophase as tp
        >>> rows = pd.DataFrame({"time": [1, 2, 3, 4], "died": [1, 1, 0, 0], "w": [1, 1, 4, 4]})
        >>> curves = tp.WeightedDesign(rows, weights="w").survival("Surv(time, died) ~ 1")
        >>> curves.at(3)["survival"].round(2).tolist()
        [0.8]
        """
        return survival_curves(self._parts, formula, subset, event, missing)

    def dropna(self: D, columns: str | Sequence[str]) -> D:
        """A new design in which rows that lack any of these columns count as not sampled.

        A fit does this by itself. Do it first to give several models the same rows.

        Parameters
        ----------
        columns : str or list of str
            With a formula such as ``"y ~ a + b"``, lost rows are made up for within the outcome
            as well as the stratum, as in a fit.

        Returns
        -------
        Design

        Examples
        --------
        >>> import twophase as tp
        >>> cohort = tp.datasets.wilms().assign(chosen=lambda f: f.index % 2 == 0)
        >>> d = tp.TwoPhaseDesign(cohort, "~ relapse + local_histology", subset="chosen")
        >>> len(d.dropna("histology").data) < len(d.data)
        True
        """
        parts = self._parts
        available = parts.data.columns
        if isinstance(columns, str) and columns not in available:
            formula = Formula(columns, available)
        else:
            formula = Formula.one_sided(columns, available)
        parts = parts.expanded if formula.outcome else parts
        values = formula.read(parts.data)
        keep, name = complete_rows(values, len(parts.data)), formula.outcome_column
        if keep.all():
            return self
        everyone, outcome = np.ones(len(keep), dtype=bool), values[name] if name else None
        scheme, groups = make_up_for(parts.scheme, ~keep, everyone, ~everyone, outcome)
        cautions, counts = parts.cautions, parts.scheme.counts
        if parts.has_population and (
            caution := what_losses_depend_on(
                parts.without_counts, ~keep, groups, counts, [name or ""]
            )
        ):
            warn(caution)
            cautions += (caution,)
        cohort = replace(parts.cohort, rows=parts.cohort.rows[keep]) if parts.cohort else None
        facts = (
            *parts.facts,
            ("Dropped", f"{int(parts.scheme.counts @ ~keep):,} rows missing {listing(values)}"),
        )
        return self._with(
            data=parts.data[keep], scheme=scheme, cohort=cohort, facts=facts, cautions=cautions
        )

    def bias(self, outcome: str) -> SelectionBias:
        """Which kind of selection the design has for an outcome, and which learners it affects.

        Returns
        -------
        SelectionBias
            Its `kind` is "none", "feature", "label" or "complete".

        References
        ----------
        Zadrozny (2004), Learning and evaluating classifiers under sample selection bias, ICML.

        Examples
        --------
        >>> import twophase as tp
        >>> d = tp.TwoPhaseDesign(tp.datasets.leprosy(), "~ leprosy", subset="sampled")
        >>> d.bias("leprosy").kind
        'label'
        """
        return classify(self._parts, outcome)

    @lists_options
    def calibrate(
        self: D,
        auxiliaries: str,
        *,
        method: str = "raking",
        totals: Any = None,
        impute: str | Sequence[str] | None = None,
    ) -> D:
        """A new design whose weights reproduce totals known for everyone.

        R: ``calibrate(design, formula, phase=2, calfun=method)``.

        Parameters
        ----------
        auxiliaries : str
            Phase-one variables, as in ``"~ age + C(stage)"``; crossed factors post-stratify.
            Or an outcome formula, with `impute`, to calibrate on its influence values.
        method : {"raking", "linear"}
        totals : dict or Series, optional
            The total of each model-matrix column, if the design holds no cohort rows.
        impute : str or list of str, optional
            For each phase-two predictor, a formula that predicts it from phase one.

        Returns
        -------
        Design

        References
        ----------
        Breslow, Lumley, Ballantyne, Chambless and Kulich (2009), Statistics in Biosciences 1:32.

        Examples
        --------
        >>> import twophase as tp
        >>> cohort = tp.datasets.wilms()
        >>> d = tp.TwoPhaseDesign(cohort, "~ relapse + local_histology", subset="sampled")
        >>> better = d.calibrate("relapse ~ stage*histology", impute="histology ~ local_histology")
        >>> for design in (d, better):
        ...     print(round(tp.fit("relapse ~ stage*histology", design).bse["stage"], 2))
        0.08
        0.05
        """
        scheme, description = calibrated(self._parts, auxiliaries, method, totals, impute)
        has_totals = self._parts.has_totals or totals is not None
        return self._with(scheme=scheme, calibration=description, has_totals=has_totals)


def parts_of(design: Any) -> DesignParts:
    """A design's parts, for the layers above."""
    if not isinstance(design, Design):
        raise TypeError(
            f"design must say how the sample was drawn, and a {type(design).__name__} does not. "
            "Build a TwoPhaseDesign, a CaseControlDesign or another of the designs."
        )
    return design._parts
