"""What a paper reports of a regression, beyond its coefficients."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from twophase.arrays import Array
from twophase.checks import OptionError, lists_options
from twophase.display.figures import interval_plot
from twophase.fitting.results import Results
from twophase.fitting.standardised import Standardization
from twophase.inference.coefficients import Coefficients
from twophase.inference.estimates import Estimates
from twophase.regression.attributable import attributable_fraction
from twophase.regression.effect import Effect, effect, two_sided
from twophase.regression.interaction import Interaction, interaction
from twophase.regression.readable import Row, readable_rows


class Effects(Coefficients, Results):
    """Effects, and the rows of a table."""

    @lists_options
    def effect(
        self, exposure: str, *, by: Any = None, reference: Any = None, values: Any = None
    ) -> Effect:
        """An exposure's ratio across its levels, or along its curve. R: ``comparisons``.

        Parameters
        ----------
        exposure : str
            A column of the formula, or one of its factors, such as ``"pd.qcut(x, 4)"``.
        by : str, list or dict, optional
            Modifiers, within whose levels to give it. A dict gives a number's values, which are
            otherwise its quartiles.
        reference : optional
            By default, the formula's reference level, or a measurement's median. Without this and
            `values`, a straight line has its ratio per unit.
        values : list, optional
            By default, all the levels or some percentiles.

        Returns
        -------
        Effect

        Examples
        --------
        >>> import twophase as tp
        >>> cohort = tp.datasets.wilms()
        >>> d = tp.TwoPhaseDesign(cohort, "~ relapse + local_histology", subset="sampled")
        >>> effect = tp.fit("relapse ~ stage*histology", d).effect("stage", by="histology")
        >>> effect.estimate.round(1).tolist()
        [1.3, 1.8]
        """
        self.model.require_rows()
        return effect(self, self.model, exposure, by, reference, values)

    def _has_risks(self, time: float | None) -> bool:
        """Whether effects come from standardised risks. A Cox model's need a horizon."""
        has_horizon = self.model.data.follow_up is not None
        can_standardize = (
            isinstance(self, Standardization) and self.model.is_corrected and self.use_t
        )
        if time is not None and not (has_horizon and can_standardize):
            raise OptionError("time= is for a weighted or raked Cox model.")
        return can_standardize and (time is not None or not has_horizon)

    @lists_options
    def interaction(
        self,
        first: str,
        second: str,
        *,
        values: Mapping[str, Any] | None = None,
        time: float | None = None,
    ) -> Interaction:
        """The joint effects of two exposures, with the relative excess risk due to interaction.

        They come from standardised risks where the design gives those, and otherwise from odds or
        hazard ratios. The table says which.

        Parameters
        ----------
        first, second : str
            Columns of the formula, which should have their interaction.
        values : dict, optional
            For either, the values to compare, the reference first. A number needs them.
        time : float, optional
            For a Cox model: use the risks by then, and not the hazard ratios.

        Returns
        -------
        Interaction

        References
        ----------
        Knol and VanderWeele (2012), International Journal of Epidemiology 41:514.

        Examples
        --------
        >>> import twophase as tp
        >>> cohort = tp.datasets.wilms()
        >>> d = tp.TwoPhaseDesign(cohort, "~ relapse + local_histology", subset="sampled")
        >>> result = tp.fit("relapse ~ stage*histology", d)
        >>> joint = result.interaction("stage", "histology", values={"stage": [1, 4]})
        >>> joint.estimate["RERI"].round(1).tolist()
        [4.2]
        """
        self.model.require_rows()
        return interaction(
            self, self.model, (first, second), values or {}, time, self._has_risks(time)
        )

    @lists_options
    def attributable_fraction(
        self, exposure: str, *, reference: Any = None, time: float | None = None
    ) -> Estimates:
        """The share of the population's cases that would not occur if everyone had `reference`.

        It comes from standardised risks; or in a case-control or conditional fit, from the ratios
        and the cases' exposures.

        Parameters
        ----------
        exposure : str
        reference : optional
            By default, a factor's reference level.
        time : float
            For a weighted Cox model: the horizon.

        Returns
        -------
        Estimates

        Examples
        --------
        >>> import twophase as tp
        >>> cohort = tp.datasets.wilms()
        >>> d = tp.TwoPhaseDesign(cohort, "~ relapse + local_histology", subset="sampled")
        >>> result = tp.fit("relapse ~ stage + histology", d)
        >>> print(round(result.attributable_fraction("histology").estimate.iloc[0], 2))
        0.24
        """
        self.model.require_rows()
        influence = None if self._has_risks(time) else self._influence_of_rows()
        return attributable_fraction(self, self.model, exposure, reference, time, influence)

    def _influence_of_rows(self) -> Array:
        """On the working coefficients, in a fit that has no risks."""
        if self.model.is_corrected and self.model.data.follow_up is not None:
            raise OptionError("Pass time=, by which the cases are to be counted.")
        raise OptionError("This fit has no population risks. Use method='weighted'.")

    def readable(
        self, exp: bool, values: dict[str, Any]
    ) -> tuple[list[tuple[Row, pd.Series]], list[str]]:
        """Each row of a paper's table with its numbers, and the terms that have none."""
        rows, left_out = (
            self._readable_rows if not self.model.has_rows else readable_rows(self.model, values)
        )
        rows, found = [row for row in rows if row.parts or not exp], []
        plain = self.to_frame().set_axis(range(len(self._names)))[
            ["estimate", "lower", "upper", "pvalue", "se"]
        ]
        contrasts = np.reshape([row.contrast for row in rows], (len(rows), len(self._names)))
        for row, estimate in zip(rows, self._estimates(contrasts @ self._transform), strict=True):
            numbers = pd.Series(
                [estimate.value, *estimate.limits(), two_sided(estimate), estimate.se],
                plain.columns,
            )
            if np.abs(row.contrast).sum() == row.contrast.max() == 1:  # it may have profile limits
                numbers = plain.loc[row.contrast.argmax()].copy()
            if exp:
                with np.errstate(over="ignore"):
                    numbers.iloc[:3] = np.exp(numbers.iloc[:3])
            found.append((row, numbers))
        return found, left_out

    @cached_property
    def _readable_rows(self) -> tuple[list[Row], list[str]]:
        return readable_rows(self.model, {})

    def plot(self, ax: Any = None) -> Any:
        """Draw a forest plot, of ratios where the link gives them, and return the axes.

        A curve is shown at some percentiles, against its median.
        """
        exp, labels = self.ratio_name is not None, self.model.labels
        rows = {
            row.text(labels): numbers for row, numbers in self.readable(exp, {})[0] if row.parts
        }
        frame = pd.DataFrame(list(rows.values()), list(rows), ["estimate", "lower", "upper"])
        text = f"{self.ratio_name or 'coefficient'} (95% interval)".capitalize()
        return interval_plot({"": frame}, text, reference=float(exp), log=exp, ax=ax)
