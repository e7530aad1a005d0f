"""The population's risk, had everyone had one exposure."""

from typing import Any

import numpy as np

from twophase.checks import OptionError, listing, suggestion, warn
from twophase.data.columns import Coded, Column, code, recode
from twophase.fitting.data import ModelData
from twophase.fitting.model import Model
from twophase.inference.estimates import Estimate, LevelsAndContrasts, with_limits_of_parts
from twophase.inference.influence import Linearised, weighted_mean
from twophase.regression.estimator import Estimator, Solution


def exposure_settings(data: ModelData, exposure: str, values: Any) -> tuple[list[Any], Column]:
    """The labels of the values to set, and the values in the column's own coding."""
    if exposure not in data.columns:
        raise ValueError(
            f"{exposure!r} is not a predictor.{suggestion(exposure, data.columns)} The formula "
            f"uses {listing(data.columns, 20)}."
        )
    data.encoder.require_rowwise()
    column = data.columns[exposure]
    if values is None:
        values = code(column).levels
        if len(values) > 12 and not isinstance(column, Coded):
            raise OptionError(f"{exposure!r} is continuous. Say which values= to compare.")
    values = list(np.atleast_1d(np.array(values, dtype=object)))
    if isinstance(column, Coded):
        return values, recode(Coded(np.arange(len(values)), tuple(values)), column.levels, exposure)
    return values, np.array(values, dtype=float)


class Standardization:
    """For the results of an estimator that has influence values."""

    model: Model
    estimator: Estimator
    solution: Solution

    def standardize(self, exposure: str, *, values: Any = None) -> LevelsAndContrasts:
        """The population's risk if everyone had each exposure, with differences and ratios.

        R: ``svypredmeans``. The estimates are causal only if the formula holds all confounders.

        Parameters
        ----------
        exposure : str
            A column that the formula uses.
        values : list, optional
            The values to set, the reference first; by default, all its levels.

        Returns
        -------
        Estimates
            Its `plot` draws the risks, or with `kind=` their "differences" or "ratios".
        """
        self.model.require_rows()
        model, data, solution = self.model, self.model.data, self.solution
        labels, settings = exposure_settings(data, exposure, values)
        is_risk = np.isin(data.y, (0, 1)).all()
        noun, scale = ("risk", "logit") if is_risk else ("mean", "plain")
        coefficient_influence, notes = (
            self.estimator.influence(solution, model.domain),
            [],
        )

        def risk_at(position: int) -> Linearised:
            everyone = data.columns | {exposure: settings[np.full(len(data), position)]}
            factors = data.encoder.factor_values(everyone, len(data))
            coding, used = data.encoder.coding.without_zeros(factors)
            x, transform = coding.build(factors, len(data)), model.basis.transform[used]
            if solution.separation and solution.separation.touches(x @ transform).any():
                raise ValueError("Under separation these risks have no interval. Use bias='firth'.")
            eta = x @ (transform @ solution.params) + data.encoder.offset(everyone)
            if noun == "risk" and (past := model.family.mean(eta) > 1 + 1e-9).any():
                notes.append(
                    f"At {exposure}={labels[position]} the model's risk is above 1 for "
                    f"{past.mean():.0%} of the rows, so it does not hold there. For risks, use "
                    "logistic regression."
                )
                warn(notes[-1])
            mean = weighted_mean(model.family.predicted(eta), data.masses)
            gradient = (data.masses * model.family.slope(eta)) @ x @ transform / data.masses.sum()
            return Linearised(
                mean.estimate, mean.influence + coefficient_influence @ gradient, scale
            )

        risks = [risk_at(position) for position in range(len(labels))]
        return levels_and_contrasts(model, exposure, labels, risks, notes)


def levels_and_contrasts(
    model: Model, exposure: str, labels: list[Any], risks: list[Linearised], notes: list[str]
) -> LevelsAndContrasts:
    def estimate(linearised: Linearised) -> Estimate:
        return model.domain.estimate(linearised, len(model.exog_names))

    noun, levels = (
        "risk" if risks[0].scale == "logit" else "mean",
        [estimate(risk) for risk in risks],
    )
    estimates = {f"{noun}, {exposure}={n}": e for n, e in zip(labels, levels, strict=True)}
    for label, risk, level in zip(labels[1:], risks[1:], levels[1:], strict=True):
        difference = estimate(risk - risks[0])
        if noun == "risk" and model.domain.scheme.small_sample:
            difference = with_limits_of_parts(difference, level, levels[0])
        estimates[f"{noun} difference, {label} vs {labels[0]}"] = difference
        estimates[f"{noun} ratio, {label} vs {labels[0]}"] = estimate(risk / risks[0])
    facts = [("Formula", model.formula), ("Method", model.title), model.parts.scheme.variance_fact]
    return LevelsAndContrasts(
        f"Population-standardised {noun}s", estimates, facts, [*model.cautions, *notes]
    )
