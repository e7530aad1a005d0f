"""The paper's data application (section 5): one sample, one test set, and DeLong tests."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from twophase.checks import lists_options
from twophase.display import figures
from twophase.display.summary import Summary, Table, Tabular
from twophase.study.populations import Population
from twophase.study.protocol import CLASSIFIERS, PAPER_METHODS, Trial
from twophase.study.real import load
from twophase.study.runner import make_settings
from twophase.validation.comparison import Comparison, compare

# The paper makes seven tests against no correction.
LEVEL = 0.05 / 7


@dataclass(frozen=True, repr=False, eq=False)
class Application(Tabular):
    """The results of `application`.

    Attributes
    ----------
    comparisons : dict
        For each classifier, its methods' `Comparison` on the test rows.
    """

    trial: Trial
    comparisons: dict[str, Comparison]

    def summary(self) -> Summary:
        """Every AUC, and its DeLong test against no correction at the paper's level."""
        parts = {name: each.to_frame() for name, each in self.comparisons.items()}
        table = pd.concat(parts, names=["classifier", "method"]).drop(columns=["brier", "slope"])
        errors = [each.test(m).se for each in self.comparisons.values() for m in each.results]
        table.insert(4, "difference_se", errors)
        verdicts = table["difference"].gt(0).map({True: "better", False: "worse"})
        table["verdict"] = verdicts.where(table["pvalue"] < LEVEL, "")
        facts = [
            ("Sample", self.trial.design.summary().facts[0][1]),
            ("Test rows", f"{len(self.trial.test):,}"),
        ]
        note = f"p-values are unadjusted, and a verdict needs one below 0.05/7 = {LEVEL:.4f}."
        return Summary("Data application", table, facts, [note])

    def cross_table(self) -> Table:
        """The paper's figure 8: the strata before and after the selection."""
        return Table(self.trial.design.summary())

    def plot_features(self) -> Any:
        """The paper's figure 7: normal quantile plots of the continuous features."""
        test = self.trial.test[list(self.trial.population.features)].select_dtypes("number")
        names = [name for name in test if test[name].nunique() > 2]
        if not names:
            raise ValueError("The population has no continuous feature to plot.")
        panels = figures.grid(1, len(names), (2.6 * len(names), 2.8))[0]
        for name, ax in zip(names, panels, strict=True):
            scores, values = figures.quantile_points(test[name].to_numpy(), 300)
            ax.plot(scores, values, "o", color=figures.COLOURS[0], markersize=2)
            ax.plot(scores, test[name].mean() + test[name].std() * scores, color=figures.GREY)
            figures.finish(ax, "Normal quantile", name)
        return panels[0].figure

    def plot(self, ax: Any = None) -> Any:
        """The paper's figure 9: AUC intervals, a panel for each classifier. Returns the figure."""
        if ax is not None:
            frames = {name: each.to_frame() for name, each in self.comparisons.items()}
            return figures.interval_plot(frames, "AUC (95% interval)", ax=ax).figure
        rows = -(-len(self.comparisons) // 2)
        panels = figures.grid(rows, min(len(self.comparisons), 2), (10, 3.5 * rows))
        for panel, (name, each) in zip(panels.flat, self.comparisons.items(), strict=False):
            each.plot(panel).set_title(name)
        for panel in panels.flat[len(self.comparisons) :]:
            panel.remove()
        return panels[0, 0].figure


@lists_options
def application(
    population: str | Population = "hepatitis",
    *,
    classifiers: Sequence[str] = tuple(CLASSIFIERS),
    methods: Sequence[str] = (*PAPER_METHODS, "prior", "ml", "blend"),
    sampled: int = 2000,
    test_size: int = 10_000,
    n_estimators: int = 100,
    seed: int = 0,
    n_jobs: int | None = None,
) -> Application:
    """Run the paper's data application on a real population.

    Parameters
    ----------
    population : str or Population
        A name for `load`, or your own. One with under 30,000 rows gives a third as test rows.
    classifiers, methods, sampled, test_size, n_estimators, seed, n_jobs
        As in `run`.

    Examples
    --------
    >>> from twophase import study
    >>> result = study.application("randhie", classifiers=["logistic"], methods=["prior"])
    >>> result.to_frame().index.get_level_values("method").tolist()
    ['none', 'prior']
    """
    source = load(population) if isinstance(population, str) else population
    sizes = {"sampled": sampled, "population_size": len(source.frame), "test_size": test_size}
    settings = make_settings(classifiers, methods, seed, n_estimators=n_estimators, **sizes)
    trial = Trial.drawn("application", source, 0, settings)
    comparisons = {
        name: compare(dict(trial.fits(name, n_jobs)), trial.test, "none", adjust="none")
        for name in settings.classifiers
    }
    return Application(trial, comparisons)
