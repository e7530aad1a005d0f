"""A GLM's mean prediction over the population, with its influence values."""

from collections.abc import Sequence

from twophase.checks import OptionError, warn
from twophase.fitting.standardised import Scenario, Standardization
from twophase.inference.estimates import Estimate
from twophase.inference.influence import Influence, Linearised, weighted_mean
from twophase.regression.estimator import Estimator, Solution


class GLMStandardization(Standardization):
    """For the results of an estimator that has influence values."""

    estimator: Estimator
    solution: Solution

    def _averaged(
        self, scenarios: Sequence[Scenario], time: float | None, notes: list[str]
    ) -> list[Estimate]:
        if time is not None:
            raise OptionError("time= is for a Cox model.")
        domain, count = self.model.domain, len(self.model.exog_names)
        of_coefficients = self.estimator.influence(self.solution, domain)
        return [
            domain.estimate(self._mean(each, of_coefficients, notes), count) for each in scenarios
        ]

    def _mean(self, scenario: Scenario, of_coefficients: Influence, notes: list[str]) -> Linearised:
        model, data, solution = self.model, self.model.data, self.solution
        everyone, masses = data.columns | scenario.changes, data.masses * scenario.among
        factors = data.encoder.factor_values(everyone, len(data))
        coding, used = data.encoder.coding.without_zeros(factors)
        x, transform = coding.build(factors, len(data)), model.basis.transform[used]
        if solution.separation and solution.separation.touches(x @ transform)[masses > 0].any():
            raise ValueError("Under separation these risks have no interval. Use bias='firth'.")
        eta, is_risk = (
            x @ (transform @ solution.params) + data.encoder.offset(everyone),
            self._noun == "risk",
        )
        if is_risk and (past := model.family.mean(eta) > 1 + 1e-9).any():
            notes.append(
                f"With the exposure set, the model's risk is above 1 for {past.mean():.0%} of the "
                "rows, so it does not hold there. For risks, use logistic regression."
            )
            warn(notes[-1])
        mean = weighted_mean(model.family.predicted(eta), masses)
        gradient = (masses * model.family.slope(eta)) @ x @ transform / masses.sum()
        influence = Influence(mean.influence.values * scenario.among) + of_coefficients @ gradient
        return Linearised(mean.estimate, influence, "logit" if is_risk else "plain")
