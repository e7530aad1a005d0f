"""The paper's analysis of a study's results, and the paired one."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from twophase.checks import choose
from twophase.display import figures
from twophase.display.summary import Summary, Table, Tabular
from twophase.study.protocol import CORRECTIONS, METHODS
from twophase.study.store import COLUMNS

_KEYS = ["population", "classifier", "method"]
# The left half of the paper's table 1: weights, covariance restored, n′ rows.
_PROPERTIES = {
    "none": ("no", "no", "no"),
    "oversampling": ("yes", "no", "yes"),
    "bagging": ("yes", "yes", "no"),
    "costing": ("yes", "yes", "no"),
    "smote": ("yes", "partly", "yes"),
    "stochastic": ("yes", "yes", "yes"),
    "parametric": ("yes", "yes", "yes"),
}


def _with_limits(gain: pd.Series, se: pd.Series, df: pd.Series) -> pd.DataFrame:
    margin = special.stdtrit(df.where(df > 0), 0.975) * se
    return pd.DataFrame({"gain": gain, "se": se, "lower": gain - margin, "upper": gain + margin})


@dataclass(frozen=True, repr=False, eq=False)
class StudyResults(Tabular):
    """The results of `run`.

    Attributes
    ----------
    records : DataFrame
        One row for each fit: `auc`, `brier`, `mean_risk` and calibration `slope` on the test
        rows, the population's `prevalence`, and `seconds` to fit and predict.
    settings : dict
    """

    settings: dict[str, Any]
    records: pd.DataFrame

    @classmethod
    def of(cls, settings: dict[str, Any], repetitions: list[dict[str, Any]]) -> "StudyResults":
        order = list(settings["populations"])
        ordered = sorted(repetitions, key=lambda r: (order.index(r["population"]), r["repetition"]))
        keys = ["population", "repetition", "prevalence"]
        rows = [[*(each[k] for k in keys), *fit] for each in ordered for fit in each["fits"]]
        frame = pd.DataFrame(rows, columns=[*keys, *COLUMNS])
        return cls(settings, frame.astype(dict.fromkeys(COLUMNS[2:], float)))

    def paired(self, reference: str = "none", metric: str = "auc") -> pd.DataFrame:
        """Each method's mean difference from the reference within repetitions, with 95% limits.

        Pairing removes the spread between populations, so it needs far fewer repetitions.
        """
        records, shared = self.records, ["population", "classifier", "repetition"]
        choose("metric", metric, ("auc", "brier"))
        choose("reference", reference, records["method"].unique().tolist())
        base = records[records["method"] == reference].set_index(shared)[metric].rename("base")
        joined = records.join(base, on=shared, how="inner").query("method != @reference")
        gains = (joined[metric] - joined["base"]).groupby([joined[k] for k in _KEYS], sort=False)
        return _with_limits(gains.mean(), gains.sem(), gains.count() - 1)

    def effects(self) -> pd.DataFrame:
        """The paper's linear model of AUC on method: coefficients against no correction.

        There is one model for each population and classifier, with one residual variance.
        """
        cells = self.records.groupby(_KEYS, sort=False)["auc"].agg(["mean", "var", "count"])
        models = [cells.index.get_level_values(k) for k in _KEYS[:2]]
        df = (cells["count"] - 1).groupby(models).transform("sum")
        variance = (cells["var"] * (cells["count"] - 1)).groupby(models).transform("sum") / df
        base = cells.xs("none", level="method").reindex(cells.index.droplevel("method"))
        se = np.sqrt(variance * (1 / cells["count"] + 1 / base["count"].to_numpy()))
        table = _with_limits(cells["mean"] - base["mean"].to_numpy(), se, df)
        return table.assign(baseline=base["mean"].to_numpy()).drop("none", level="method")

    def means(self) -> pd.DataFrame:
        """Mean AUC, Brier score, calibration slope, predicted over true prevalence, and time."""
        records = self.records.assign(
            risk_ratio=self.records["mean_risk"] / self.records["prevalence"]
        )
        columns = ["auc", "brier", "slope", "risk_ratio", "seconds"]
        return records.groupby(_KEYS, sort=False)[columns].mean()

    def table1(self, population: str = "normal", *, paired: bool = True) -> Table:
        """The paper's table 1: each correction's properties, and whether it beats no correction."""
        choose("population", population, self.settings["populations"])
        gains = (self.paired() if paired else self.effects()).xs(population)
        verdicts = pd.Series("unclear", gains.index).mask(gains["lower"] > 0, "better")
        verdicts = verdicts.mask(gains["upper"] < 0, "worse").unstack("classifier")
        table = pd.DataFrame(_PROPERTIES, ["weights", "covariance", "enlarged"]).T
        table = table.join(verdicts.reindex(CORRECTIONS)).rename_axis("method")
        note = f"Verdicts are from the 95% limits of the {'paired' if paired else 'linear'} model."
        return Table(
            Summary(f"Corrections against no correction: {population}", table, notes=[note])
        )

    def summary(self) -> Summary:
        """Mean AUCs, paired gains over no correction, and calibration."""
        means = self.means()
        table = means[["auc"]].join(self.paired().drop(columns="se")) if len(means) > 1 else means
        table = table.join(means[["brier", "risk_ratio"]], rsuffix="_").loc[means.index]
        counts = self.records.groupby("population")["repetition"].nunique()
        sizes = ", ".join(f"{k}={self.settings[k]}" for k in ("sampled", "n_estimators", "seed"))
        span = " to ".join(f"{count:,}" for count in sorted({counts.min(), counts.max()}))
        notes = [
            "gain is the paired difference in AUC from no correction, with 95% limits. risk_ratio "
            "is the mean predicted risk over the prevalence."
        ]
        return Summary("Study results", table, [("Repetitions", span), ("Settings", sizes)], notes)

    def plot(self, ax: Any = None, *, classifier: str | None = None, paired: bool = True) -> Any:
        """Draw one classifier's AUC gains, as in the paper's figures 3 to 6; return the figure.

        There is a panel for each population; given `ax`, they share it. ``paired=False`` gives the
        paper's own, wider intervals.
        """
        classifiers = self.settings["classifiers"]
        classifier = choose("classifier", classifier or classifiers[0], classifiers)
        gains = (self.paired() if paired else self.effects()).xs(classifier, level="classifier")
        frames = {name: gains.xs(name) for name in gains.index.unique("population")}
        xlabel = "AUC gain over no correction (95% interval)"
        if ax is not None:
            return figures.interval_plot(frames, xlabel, reference=0, ax=ax).figure
        columns, methods = (
            min(len(frames), 2),
            [m for m in METHODS if m in gains.index.unique("method")],
        )
        rows = -(-len(frames) // columns)
        panels = figures.grid(rows, columns, (4.8 * columns, rows * (1.3 + 0.22 * len(methods))))
        baselines = self.means()["auc"].xs((classifier, "none"), level=["classifier", "method"])
        for panel, (name, frame) in zip(panels.flat, frames.items(), strict=False):
            figures.interval_plot({"": frame.loc[methods]}, xlabel, reference=0, ax=panel)
            title = f"{name}, {classifier}: AUC {baselines[name]:.3f} uncorrected"
            panel.set_title(figures.label(title, 60), fontsize="medium")
            panel.locator_params(axis="x", nbins=5)
        for panel in panels.flat[len(frames) :]:
            panel.remove()
        return panels[0, 0].figure
