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
        frame["second"] = 1 * (frame.get("z0", frame["noise"]) > 0)  # a second exposure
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


@dataclass(frozen=True)
class ClusterStudy(Study):
    """`cell` clusters of 50, which differ in x and in risk. Two-phase designs take `sampled`."""

    @cached_property
    def people(self):
        rng, frame = np.random.default_rng(0), Study.people.func(self)
        frame = frame.iloc[np.argsort(frame["proxy"] + 2 * rng.normal(size=PEOPLE))]
        effects = np.repeat(rng.normal(0, 0.5, PEOPLE // 50), 50)
        frame["risk"] = special.expit(special.logit(frame["risk"]) + effects)
        return frame.assign(noise=frame["noise"] + effects, s=1 * (frame["proxy"] > 0))

    def draw(self, rng, **options):
        rows = (50 * rng.integers(PEOPLE // 50, size=(self.cell, 1)) + np.arange(50)).ravel()
        frame = self.people.take(rows).assign(cluster=np.arange(len(rows)) // 50)
        frame = frame.assign(y=1 * (rng.random(len(rows)) < frame["risk"])).reset_index(drop=True)
        options |= {"subset": "sampled", "check": False}
        if self.design == "whole clusters":  # half of them
            frame["sampled"] = frame["cluster"] % 2 == 0
            return tp.TwoPhaseDesign(frame, None, cluster="cluster", **options)
        if self.design != "cohort":  # a survey, which takes people with a high proxy more often
            frame["p"], frame["region"] = (
                0.4 + 0.6 * frame["s"],
                frame["cluster"] % max(self.cell // 10, 1),
            )
            frame = frame[rng.random(len(frame)) < frame["p"]]
        drawn = tp.draw(frame, "y", min(self.sampled, len(frame)), seed=int(rng.integers(2**31)))
        frame["sampled"] = frame.index.isin(drawn.ids)
        if self.design == "cohort":
            return tp.TwoPhaseDesign(frame, "y", cluster="cluster", **options)
        survey = tp.WeightedDesign(
            frame, "p", strata="region", cluster="cluster", small_sample=options["small_sample"]
        )
        return survey if self.design == "survey" else tp.TwoPhaseDesign(survey, "y", **options)


@dataclass(frozen=True)
class CaseControlStudy(Study):
    """With no prevalence: "unmatched", or "matched" on the stratum in sets of `cell` rows."""

    def draw(self, rng, **options):
        cases = self._cells[0][1].to_numpy()
        if self.design == "unmatched":
            return tp.CaseControlDesign(
                self._rows(np.repeat([0, 1], self.cell), rng), "y", **options
            )
        strata = rng.choice(len(cases), self.sampled // self.cell, p=cases / cases.sum())
        cells = np.column_stack([strata + len(cases), *[strata] * (self.cell - 1)])
        sample = self._rows(cells.ravel(), rng).assign(set=np.arange(cells.size) // self.cell)
        return tp.MatchedDesign(sample, "y", sets="set", **options)


@dataclass(frozen=True)
class CohortStudy(Study):
    """The design holds the cohort, and x is known only in the sample.

    In a "chart review" so is y. Under "cheap gaps" a third lack z0, more of them cases. Under
    "failed assays" x is lost from a third of the sample, by outcome and by its proxy. "lost cases"
    is a sample with weights and no strata, which loses x by outcome alone.
    """

    def draw(self, rng, **options):
        totals = self._cells[0]
        sizes = rng.multinomial(self.cohort_size, totals / totals.sum())
        cohort, chance = (
            self._rows(np.repeat(np.arange(len(sizes)), sizes), rng),
            rng.random(sizes.sum()),
        )
        y, strata, hidden = cohort["y"], ["y", "s"], ["x"]
        if self.design == "chart review":
            cohort["coded"] = np.where(chance < np.where(y, 0.15, 0.02), 1 - y, y)
            strata, hidden = ["coded", "s"], ["x", "y"]
        elif self.design == "cheap gaps":
            cohort["z0"] = cohort["z0"].mask(chance < 0.3 + 0.15 * y)
        elif self.design == "failed assays":
            cohort["x"] = cohort["x"].mask(chance < special.expit(y - 1.5 + 0.6 * cohort["proxy"]))
        elif self.design == "lost cases":
            cohort["x"], cohort["p"] = (
                cohort["x"].mask(chance < 0.1 + 0.4 * y),
                (1 + cohort["s"]) / 2,
            )
            rows = rng.random(len(y)) < cohort["p"] * self.sampled / cohort["p"].sum()
            return tp.WeightedDesign(cohort[rows], weights=4 / cohort["p"][rows], **options)
        cohort = cohort[
            list(dict.fromkeys([*strata, "y", "x", "proxy", "noise", *self.covariates]))
        ]
        flag = cohort.index.isin(
            tp.draw(cohort, strata, self.sampled, seed=int(rng.integers(2**31))).ids
        )
        return tp.TwoPhaseDesign(
            cohort, strata, subset=flag, phase_two=hidden, check=False, **options
        )


def cohort_studies():
    """Studies for raking and for gaps. Nothing was tuned on them."""
    return [
        CohortStudy(60, 0.03, 15, 3, "normal", "right", "marker"),
        CohortStudy(200, 0.03, 50, 8, "normal", "wrong", "marker"),
        CohortStudy(400, 0.1, 10, 5, "rare", "right", "marker"),
        CohortStudy(400, 0.03, 200, 3, "skewed", "right", "marker"),
        CohortStudy(1500, 0.1, 200, 15, "skewed", "wrong", "marker"),
        CohortStudy(200, 0.1, 50, 3, "normal", "right", "chart review"),
        CohortStudy(800, 0.1, 200, 5, "rare", "wrong", "chart review"),
        CohortStudy(400, 0.1, 100, 5, "normal", "wrong", "cheap gaps"),
        CohortStudy(120, 0.1, 60, 3, "normal", "right", "failed assays"),
        CohortStudy(400, 0.1, 100, 5, "rare", "right", "failed assays"),
        CohortStudy(800, 0.1, 200, 3, "skewed", "right", "failed assays"),
        CohortStudy(800, 0.3, 200, 3, "normal", "wrong", "failed assays"),
        CohortStudy(400, 0.3, 100, 3, "normal", "right", "lost cases"),
    ]


def other_designs():
    """Studies of the designs that the grid lacks. Nothing was tuned on them."""
    return [
        ClusterStudy(500, 0.3, 10, 3, "normal", "wrong", "survey"),
        ClusterStudy(1500, 0.1, 30, 5, "skewed", "wrong", "survey"),
        ClusterStudy(200, 0.3, 10, 2, "normal", "wrong", "cohort"),
        ClusterStudy(400, 0.03, 100, 5, "rare", "wrong", "cohort"),
        ClusterStudy(500, 0.3, 20, 3, "normal", "wrong", "whole clusters"),
        ClusterStudy(300, 0.1, 30, 3, "normal", "wrong", "survey subsample"),
        CaseControlStudy(60, 0.005, 2, 2, "normal", "right", "matched"),
        CaseControlStudy(120, 0.005, 4, 3, "rare", "right", "matched"),
        CaseControlStudy(900, 0.03, 3, 8, "skewed", "right", "matched"),
        CaseControlStudy(120, 0.005, 60, 3, "skewed", "right", "unmatched"),
    ]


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
