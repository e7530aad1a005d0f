"""Gather designs, models and comparisons into one self-contained page."""

import base64
import io
import os
import platform
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from importlib import metadata, resources
from pathlib import Path
from typing import Any

from twophase.checks import lists_options
from twophase.design.base import Design, parts_of
from twophase.display.curves import TITLES
from twophase.display.summary import Summary, Tabular
from twophase.files import write_atomically
from twophase.fitting.results import Results
from twophase.formula.formula import quoted
from twophase.metrics.curves import ROCCurve
from twophase.regression.coefficient_results import CoefficientResults
from twophase.regression.prediction import Prediction
from twophase.reporting.characteristics import table_one
from twophase.reporting.methods import methods_paragraph
from twophase.validation.coefficients import CoefficientComparison
from twophase.validation.comparison import Comparison
from twophase.validation.cross_validation import CrossValidation
from twophase.version import __version__

_LIBRARIES = ("numpy", "scipy", "pandas", "patsy", "statsmodels", "scikit-learn")
_CAPTIONS = {"auc": "AUCs, with 95% limits", **TITLES}


@dataclass
class _Section:
    heading: str
    tables: list[Summary]
    figures: dict[str, str] = field(default_factory=dict)  # caption: PNG in base 64

    def protected(self, least: int) -> "_Section":
        """Without small cells, or the figures that would show them."""
        tables = [table.without_small_cells(least) for table in self.tables]
        is_whole = all(new is old for new, old in zip(tables, self.tables, strict=True))
        return _Section(self.heading, tables, self.figures if is_whole else {})

    def add_figure(self, caption: str, plot: Callable[[], Any]) -> None:
        import matplotlib.pyplot as plt

        with plt.ioff():
            figure = plot().figure
        self.figures[caption] = _png(figure)
        plt.close(figure)


def _png(figure: Any) -> str:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=130, metadata={"Software": None})
    return base64.b64encode(buffer.getvalue()).decode()


@dataclass
class _Contents:
    """Each design and result once, whether it was passed or is part of something passed."""

    designs: list[Design] = field(default_factory=list)
    results: dict[str, Results] = field(default_factory=dict)
    others: list[tuple[str | None, Any]] = field(default_factory=list)

    def add(self, item: Any, name: Any = None) -> None:
        if isinstance(item, Mapping):
            for key, value in item.items():
                self.add(value, key)
        elif isinstance(item, Design):
            if not any(item is design for design in self.designs):
                self.designs.append(item)
        elif isinstance(item, Results):
            self._add_result(item, name)
        elif isinstance(item, Tabular | Summary) and not isinstance(item, Prediction):
            if isinstance(item, Comparison | CoefficientComparison):
                self.add(item.results)
            if isinstance(item, CrossValidation):
                self.add(item.model.design)
            self.others.append((name, item))
        elif hasattr(getattr(item, "figure", None), "savefig"):
            self.others.append((name, item))
        else:
            raise TypeError(
                f"A report cannot hold a {type(item).__name__}. It takes designs, results, tables "
                "of this package and figures, but nothing with a row for each participant."
            )

    def _add_result(self, result: Results, name: Any) -> None:
        self.add(result.model.design)
        for old, known in list(self.results.items()):
            if known is result:
                if name is None or not old.startswith("Model "):
                    return
                del self.results[old]
        label = f"Model {len(self.results) + 1}" if name is None else str(name)
        while label in self.results:
            label += "'"
        self.results[label] = result


def _design_sections(
    design: Design, results: Sequence[Results], variables: Any, least: int
) -> list[_Section]:
    parts, section = parts_of(design), _Section("Design", [design.summary()])
    if parts.has_population:
        section.add_figure("Each stratum's share of the population and of the sample", design.plot)
    models = [result.model for result in results if result.model.design is design]
    expressions = [
        (m.data.encoder.formula.times or [m.response.expression])[-1]
        for m in models
        if m.data.is_binary
    ]
    outcomes = [expression.column for expression in expressions]
    by = parts.outcome or next(filter(None, outcomes), None)
    if variables is None:
        changing = parts.intervals.changing if parts.intervals else []
        expressions = [e for m in models for e in m.data.encoder.formula.factors.values()]
        expressions += parts.drawn_on or ()
        factors = {e.column for e in expressions if e.is_marked or e in parts.strata.variables}
        names = dict.fromkeys(
            name for e in expressions for name in e.columns if name not in (by, *changing)
        )
        terms = [f"C({quoted(name)})" if name in factors else quoted(name) for name in names]
        variables = "~ " + " + ".join(["1", *terms])
    return [
        section,
        _Section("Table 1", [table_one(design, variables, by=by, min_count=least).summary()]),
    ]


def _model_section(name: str, result: Results) -> _Section:
    section = _Section(name if name.startswith("Model ") else f"Model: {name}", [result.summary()])
    if isinstance(result, CoefficientResults) and result.df_model:
        if result.ratio_name:
            ratios = result.to_frame(exp=True).drop("Intercept", errors="ignore")
            section.tables.append(Summary(f"Each {result.ratio_name}, with 95% limits", ratios))
        section.add_figure("Estimates, with 95% limits", result.plot)
    return section


def _other_section(name: str | None, item: Any) -> _Section:
    if not isinstance(item, Tabular | Summary):
        return _Section(name or "Figure", [], {name or "Figure": _png(item.figure)})
    summary = item if isinstance(item, Summary) else item.summary()
    # An ROC table's thresholds are the participants' own scores.
    tables = [] if isinstance(item, ROCCurve) else [summary if name else replace(summary, title="")]
    section = _Section(name or summary.title, tables)
    if isinstance(item, Comparison | CrossValidation):
        for kind in _CAPTIONS if isinstance(item, Comparison) else TITLES:
            if kind in ("auc", "roc") or not item.scored.no_prevalence:
                section.add_figure(_CAPTIONS[kind], partial(item.plot, kind=kind))
    elif hasattr(item, "plot"):
        section.add_figure(summary.title, item.plot)
    return section


def _warnings(contents: _Contents) -> list[str]:
    found = [text for design in contents.designs for text in parts_of(design).cautions]
    for name, result in contents.results.items():
        texts = [
            text for text in (*result.warnings, *result.model.domain.notes) if text not in found
        ]
        if result.model.ignores_weights:
            texts.append("Not corrected for the design, so it does not describe the population.")
        found += [f"{name}: {text}" for text in texts]
    return found + [text for _, item in contents.others for text in getattr(item, "warnings", ())]


@lists_options
def report(
    *objects: Any,
    path: str | os.PathLike[str],
    title: str = "Analysis of a two-phase sample",
    variables: str | Sequence[str] | None = None,
    min_count: int = 5,
) -> Path:
    """Write one self-contained HTML file for a co-author. It holds no participant's row.

    Parameters
    ----------
    *objects
        Designs, results, comparisons, other tables of this package, and matplotlib figures;
        alone or in a dict that names them. A comparison brings its models and their design.
    path : str
        If writing fails, a file that is already there stays as it was.
    title : str
    variables : str or list of str, optional
        For Table 1; by default, the models' predictors and the stratum variables.
    min_count : int
        Cells that describe fewer sampled people are hidden.

    Returns
    -------
    Path

    Examples
    --------
    >>> import tempfile, twophase as tp
    >>> d = tp.TwoPhaseDesign(tp.datasets.wilms(), "~ relapse + local_histology", subset="sampled")
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     page = tp.report(tp.fit("relapse ~ histology", d), path=f"{folder}/wilms.html")
    ...     "Table 1" in page.read_text(encoding="utf-8")
    True
    """
    import jinja2

    if not objects:
        raise ValueError("Pass something to report: a design, a result or a comparison.")
    contents = _Contents()
    for item in objects:
        contents.add(item)
    results, others = contents.results, [item for _, item in contents.others]
    sections = []
    for design in contents.designs:
        sections += _design_sections(design, list(results.values()), variables, min_count)
    sections += [_model_section(name, result) for name, result in results.items()]
    sections += [_other_section(name, item) for name, item in contents.others]
    seeds = [f"{name}: {r.seed}" for name, r in results.items() if "Seed" in dict(r.facts())]
    seeds += [item.scheme for item in others if "seed" in getattr(item, "scheme", "")]
    versions = {"twophase": __version__, "Python": platform.python_version()}
    versions |= {name: metadata.version(name) for name in _LIBRARIES}
    source = (resources.files("twophase.reporting") / "template.html").read_text(encoding="utf-8")
    page = jinja2.Template(source, autoescape=True).render(
        title=title,
        methods=methods_paragraph(contents.designs, results, others),
        warnings=_warnings(contents),
        sections=[section.protected(min_count) for section in sections],
        seeds=seeds,
        versions=versions,
    )
    write_atomically(Path(path), page)
    return Path(path).expanduser()
