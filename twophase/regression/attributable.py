"""The share of the population's cases that would not occur without an exposure."""

from typing import Any

import numpy as np

from twophase.arrays import Array
from twophase.checks import OptionError
from twophase.fitting.exposure import Exposure
from twophase.fitting.model import Model
from twophase.fitting.standardised import Scenario, Standardization, of_two
from twophase.inference.coefficients import Coefficients
from twophase.inference.estimates import Estimate, Estimates, shifted
from twophase.regression.contrasts import of_coefficients


def _from_cases(
    result: Coefficients, model: Model, exposure: Exposure, reference: Any, influence: Array
) -> Estimate:
    """The cases' mean of 1/ratio (Bruzzi et al. 1985). `influence` is each row's on the fit."""
    data, masses = model.data, model.data.counts * model.data.y
    unexposed = data.encoder.matrix(data.columns | exposure.for_everyone(reference), len(data))
    contrasts = of_coefficients(model, unexposed - data.x) @ result._transform
    if result._is_infinite(contrasts[masses > 0]).any():
        raise ValueError("Under separation this has no interval. Use bias='firth'.")
    shares, inverses = masses / masses.sum(), np.exp(contrasts @ result._values)
    mean, gradient = shares @ inverses, (shares * inverses) @ contrasts
    # The same cases give the exposure's distribution and the ratios (Benichou and Gail 1990).
    of_cases = shares @ (inverses - mean) ** 2 / max(masses.sum() - 1, 1)
    shared = (shares * (inverses - mean)) @ influence @ gradient
    variance = gradient @ result._covariance.matrix @ gradient + of_cases + 2 * shared
    return Estimate(float(mean), float(np.sqrt(max(variance, 0))), np.inf, "log")


def attributable_fraction(
    result: Coefficients,
    model: Model,
    name: str,
    reference: Any,
    time: float | None,
    influence: Array | None,
) -> Estimates:
    """From standardised risks; or, given the rows' `influence` on the fit, from the cases."""
    exposure = Exposure.of(model.data, name)
    if reference is None and not exposure.is_factor:
        raise OptionError(
            f"{name!r} is a number. Say what everyone would have instead, with reference=."
        )
    reference = exposure.reference if reference is None else exposure.values([reference])[0]
    notes, rows = exposure.beyond_range([reference]), {}
    if influence is None:
        assert isinstance(result, Standardization)
        scenarios = [Scenario({}), Scenario(exposure.for_everyone(reference))]
        observed, unexposed = result._averaged(scenarios, time, notes)
        left = of_two(unexposed, observed, np.divide, "log")
        rows = {f"{result._noun} as it is": observed, f"{result._noun} at the reference": unexposed}
    else:
        left = _from_cases(result, model, exposure, reference, influence)
        notes.append(
            f"It comes from {result.ratio_name}s and the cases' exposures. That takes the outcome "
            "to be rare, and the cases to be typical of all."
        )
    facts = [
        ("Formula", model.formula),
        ("Method", model.title),
        ("Reference", model.parts.labels.of_level(exposure.name, reference)),
    ]
    notes.append("It is causal only if the formula holds all confounders.")
    rows = {"attributable fraction": shifted(left, 1.0, -1.0), **rows}
    return Estimates("Population attributable fraction", rows, facts, [*model.cautions, *notes])
