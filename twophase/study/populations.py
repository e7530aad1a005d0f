"""Populations to draw two-phase samples from: the paper's simulated ones, and real ones."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from twophase.arrays import Array
from twophase.checks import choose, resolve_seed, whole_number
from twophase.data.binary import encode_event
from twophase.data.columns import read_levels
from twophase.data.frames import column_of, study_frame
from twophase.parallel import random_stream

PAPER_FAMILIES = ("normal", "t", "poisson", "bernoulli")
SCENARIOS = (*PAPER_FAMILIES, "correlated", "mixed", "nonlinear")
FEATURES = ("x1", "x2", "x3", "x4", "x5")


def _feature(family: str, normal: Array, rng: np.random.Generator) -> Array:
    size = len(normal)
    if family == "t":
        return rng.standard_t(rng.integers(10, 101), size)
    if family == "poisson":
        return rng.poisson(rng.integers(1, 6), size).astype(float)
    if family == "bernoulli":
        return (rng.random(size) < rng.uniform(0.4, 0.6)).astype(float)
    if family == "lognormal":
        return np.exp(1 + 0.6 * normal)
    return rng.uniform(1, 10) + rng.uniform(1, 5) * normal


def simulate(
    scenario: str = "normal", size: int = 100_000, *, seed: int | None = None
) -> pd.DataFrame:
    """A population as in the paper's section 4.1, with its parameters drawn at random.

    One in ten is `exposed`, which halves the odds, and one in ten is a case (`y`). The effects of
    `x1` to `x5` are uniform on ±0.15. `risk` is each row's true risk.

    Parameters
    ----------
    scenario : str
        The paper's "normal", "t", "poisson" or "bernoulli". Or "correlated" (normal, with
        neighbouring features correlated by 0.3 to 0.8), "mixed" (one feature of each family and
        a lognormal one) or "nonlinear" (normal, plus a square, a product and a step).
    size : int
    seed : int, optional

    Examples
    --------
    >>> from twophase import study
    >>> print(round(study.simulate("poisson", 10_000, seed=1)["risk"].mean(), 6))
    0.1
    """
    from scipy.optimize import brentq

    choose("scenario", scenario, SCENARIOS)
    rng = random_stream(resolve_seed(seed), 0)
    z = rng.standard_normal((len(FEATURES), whole_number("size", size)))
    if scenario == "correlated":
        rho = rng.uniform(0.3, 0.8)
        for j in range(1, len(z)):
            z[j] = rho * z[j - 1] + np.sqrt(1 - rho**2) * z[j]
    families = [*PAPER_FAMILIES, "lognormal"] if scenario == "mixed" else [scenario] * len(z)
    x = np.array(
        [_feature(family, normal, rng) for family, normal in zip(families, z, strict=True)]
    )
    exposed = np.where(rng.random(z.shape[1]) < 0.1, 1, 0)
    eta = np.log(0.5) * exposed + rng.uniform(-0.15, 0.15, len(x)) @ x
    if scenario == "nonlinear":
        eta += rng.uniform(0.5, 1, 3) @ [0.4 * z[0] ** 2, 0.7 * z[1] * z[2], 1.0 * (z[3] > 1)]
    intercept = brentq(lambda b: special.expit(b + eta).mean() - 0.1, -50, 50, xtol=1e-10)
    risk = special.expit(intercept + eta)
    y = (rng.random(len(risk)) < risk).astype(int)
    return pd.DataFrame(
        {"y": y, "exposed": exposed, **dict(zip(FEATURES, x, strict=True)), "risk": risk}
    )


@dataclass(frozen=True, eq=False)
class Population:
    """A fully measured population, for comparing methods where the truth is known.

    Parameters
    ----------
    frame : DataFrame
        Rows with a missing value in the named columns are left out.
    outcome, exposure : str
        The two stratum variables. The exposure is a predictor too.
    features : list of str
        The other predictors.
    event : optional
        The label of a case, where that is unclear.

    Examples
    --------
    >>> import twophase as tp
    >>> wilms = tp.datasets.wilms(complete=True)
    >>> len(tp.study.Population(wilms, "relapse", "local_histology", ["stage", "histology"]).frame)
    4088
    """

    frame: Any
    outcome: str
    exposure: str
    features: Sequence[str]
    event: Any = None

    def __post_init__(self) -> None:
        features = [self.features] if isinstance(self.features, str) else list(self.features)
        frame = study_frame(self.frame, "The population")
        names = [self.outcome, self.exposure, *features]
        rows = pd.concat([column_of(frame, name) for name in dict.fromkeys(names)], axis=1)
        y = encode_event(read_levels(rows[self.outcome], self.outcome), self.outcome, self.event)[0]
        rows = rows.assign(**{self.outcome: y}).dropna().astype({self.outcome: int})
        object.__setattr__(self, "frame", rows.reset_index(drop=True))
        object.__setattr__(self, "features", tuple(features))
