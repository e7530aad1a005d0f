"""A grid of hard two-phase studies, each with a population whose true values are known."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import optimize, special

import twophase as tp

PEOPLE = 100_000
AUXILIARIES = [f"aux{j}" for j in range(10)]
FACTORS = {
    "sampled": [60, 120, 200, 400, 800, 1500, 3000],
    "prevalence": [0.0005, 0.005, 0.03, 0.1, 0.3],
    "cell": [2, 3, 10, 50, 200, 500],
    "coefficients": [2, 3, 5, 8, 15],
    "marker": ["normal", "skewed", "rare"],
    "model": ["right", "right", "wrong"],
    "design": ["plain", "plain", "plain", "calibrated", "waves"],
}


@dataclass(frozen=True)
class Study:
    """Half of the `sampled` are cases, in strata of a proxy of the marker x, `cell` rows a cell."""

    sampled: int
    prevalence: float
    cell: int
    coefficients: int
    marker: str
    model: str = "right"
    design: str = "plain"

    def __str__(self):
        return " ".join(str(getattr(self, name)) for name in FACTORS)

    @property
    def is_feasible(self):
        """At least 15 rows a coefficient. Designs that need the cohort's rows keep it small."""
        has_rows = self.sampled >= max(15 * self.coefficients, 2 * self.cell)
        if self.design == "plain":
            return has_rows
        return has_rows and self.cohort_size <= 30_000 and self.cell >= 10

    @property
    def cohort_size(self):
        return int(max(self.sampled / self.prevalence, 8 * self.sampled))

    @property
    def covariates(self):
        return [f"z{j}" for j in range(self.coefficients - 2)]

    @property
    def formula(self):
        return " + ".join(["y ~ x", *self.covariates])

    @cached_property
    def people(self):
        """The population is these people, each a case with the chance `risk`."""
        rng = np.random.default_rng(list(str(self).encode()))
        latent = rng.normal(size=PEOPLE)
        x, right, wrong = {
            "normal": (latent, 0.7 * latent, 0.7 * latent - 0.2 * latent**2),
            "skewed": (np.exp(0.8 * latent), 0.4 * np.exp(0.8 * latent), 0.8 * latent),
            "rare": (1.0 * (latent > 1.645), 1.0 * (latent > 1.645), 0.5 * latent),
        }[self.marker]
        frame = pd.DataFrame({"x": x, "proxy": latent + rng.normal(size=PEOPLE)})
        eta = right if self.model == "right" else wrong
        for j, name in enumerate(self.covariates):  # every third is binary; two have an effect
            frame[name] = (
                1.0 * (rng.random(PEOPLE) < 0.3) if j % 3 == 1 else rng.normal(size=PEOPLE)
            )
            eta = eta + (0.3 if j < 2 else 0) * frame[name].to_numpy()
        if self.design == "calibrated":
            for j, name in enumerate(AUXILIARIES):
                frame[name] = (latent if j < 2 else 0) + rng.normal(size=PEOPLE)
        shift = optimize.brentq(lambda a: special.expit(a + eta).mean() - self.prevalence, -60, 9)
        strata = self.sampled // (2 * self.cell)
        frame["s"] = (frame["proxy"].rank().to_numpy(int) - 1) * strata // PEOPLE
        # Two fixed risk scores to validate. Each has its own error, so their AUCs are equal.
        for name in ("score", "twin"):
            frame[name] = special.expit(shift + eta + 0.3 * rng.normal(size=PEOPLE))
        frame["noise"] = rng.normal(size=PEOPLE) * (1 + (latent > 1.645))  # wider where x is high
        return frame.assign(risk=special.expit(shift + eta), exposed=1 * (latent > 1))

    @cached_property
    def outcomes(self):
        """Each person as a control and as a case, by cell, with the chance of being that row."""
        people = self.people
        rows = [
            people.assign(y=0, chance=1 - people["risk"]),
            people.assign(y=1, chance=people["risk"]),
        ]
        return pd.concat(rows).sort_values(["y", "s"], kind="stable").reset_index(drop=True)

    @cached_property
    def census(self):
        """A design whose estimates are the true values."""
        return tp.WeightedDesign(self.outcomes, weights="chance", small_sample=False)

    @cached_property
    def _cells(self):
        totals = self.outcomes.groupby(["y", "s"])["chance"].sum()
        return totals, self.outcomes["chance"].cumsum().to_numpy()

    def _rows(self, cells, rng):
        totals, cumulative = self._cells
        points = totals.cumsum().to_numpy()[cells] - totals.to_numpy()[cells] * rng.random(
            len(cells)
        )
        rows = np.minimum(np.searchsorted(cumulative, points), len(cumulative) - 1)
        return self.outcomes.take(rows).reset_index(drop=True)

    def draw(self, rng, **options):
        """A new cohort, and a sample of it."""
        totals = self._cells[0]
        sizes = rng.multinomial(self.cohort_size, totals / totals.sum())
        if self.design == "plain":
            sample = self._rows(np.repeat(np.arange(len(sizes)), np.minimum(sizes, self.cell)), rng)
            counts = pd.Series(sizes, totals.index)
            return tp.TwoPhaseDesign(sample, "~ y + s", counts=counts, **options)
        cohort = self._rows(np.repeat(np.arange(len(sizes)), sizes), rng)
        options["seed"] = int(rng.integers(2**31))
        if self.design == "calibrated":
            design = tp.draw(cohort, "~ y + s", self.sampled, **options)
            return design.calibrate(" + ".join(["~ y", *AUXILIARIES]))
        pilot = tp.draw(cohort, "~ y + s", self.sampled // 3, **options)
        target = {"formula": self.formula, "target": "x", "pilot": pilot, "previous": pilot}
        more = tp.allocate(cohort, "~ y + s", self.sampled * 2 // 3, method="neyman", **target)
        return tp.draw(cohort, "~ y + s", more, previous=pilot, **options)


def grid(size=48):
    """Feasible studies at random, with each size and design in turn. Even ones are for tuning."""
    rng, studies = np.random.default_rng(11), []
    while len(studies) < size:
        levels = {name: values[rng.integers(len(values))] for name, values in FACTORS.items()}
        for name in ("sampled", "design"):
            levels[name] = FACTORS[name][len(studies) // 2 % len(FACTORS[name])]
        if (study := Study(**levels)).is_feasible and study not in studies:
            studies.append(study)
    return studies
