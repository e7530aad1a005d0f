"""Gather designs, models and comparisons into one document."""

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
from twophase.design.cross_table import CrossTable
from twophase.display.curves import TITLES
from twophase.display.labels import Labels
from twophase.display.summary import Summary, Tabular
from twophase.display.word import WordDocument
from twophase.files import write_atomically
from twophase.fitting.results import Results
from twophase.formula.formula import quoted
from twophase.metrics.curves import ROCCurve
from twophase.regression.coefficient_results import CoefficientResults
from twophase.reporting.characteristics import Characteristics, table_one
from twophase.reporting.coefficients import CoefficientComparison, compare_coefficients
from twophase.reporting.contents import Contents
from twophase.reporting.crude import SeparateFits
from twophase.reporting.flow import flow_diagram
from twophase.reporting.methods import methods_paragraph, study_kind
from twophase.reporting.references import cited_in
from twophase.validation.comparison import Comparison
from twophase.validation.cross_validation import CrossValidation
from twophase.version import __version__

_MOST_VARIABLES = 60  # in a Table 1 that nobody chose
_LIBRARIES = ("numpy", "scipy", "pandas", "patsy", "statsmodels", "scikit-learn")
_CAPTIONS = {"auc": "AUCs, with 95% limits", **TITLES}


@dataclass
class _Section:
    heading: str
    tables: list[Summary]
    figures: dict[str, bytes] = field(default_factory=dict)  # caption: PNG
    safe: set[str] = field(default_factory=set)  # the captions of those that hide small counts

    def protected(self, least: int) -> "_Section":
        """Without small cells, or the figures that would show them."""
        tables = [table.without_small_cells(least) for table in self.tables]
        is_whole = all(new is old for new, old in zip(tables, self.tables, strict=True))
        figures = {
            caption: png
            for caption, png in self.figures.items()
            if is_whole or caption in self.safe
        }
        return _Section(self.heading, tables, figures)

    def add_figure(self, caption: str, plot: Callable[[], Any], is_safe: bool = False) -> None:
        import matplotlib.pyplot as plt

        with plt.ioff():
            figure = plot().figure
        self.figures[caption] = _png(figure)
        plt.close(figure)
        if is_safe:
            self.safe.add(caption)


def _png(figure: Any) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=150, metadata={"Software": None})
    return buffer.getvalue()


def _default_table_one(
    design: Design, results: Sequence[Results], variables: Any, least: int
) -> Any:
    """By the first binary outcome, of the models' predictors and the stratum variables."""
    parts, models = parts_of(design), [result.model for result in results]
    formulas = [model.data.encoder.formula for model in models]
    outcomes = [
        (f.times or [m.response.expression])[-1].column
        for f, m in zip(formulas, models, strict=True)
        if m.data.is_binary
    ]
    by = parts.outcome or next(filter(None, outcomes), None)
    if variables is None:
        skipped = {by, *(parts.intervals.changing if parts.intervals else ())}
        expressions = [
            *(e for formula in formulas for e in formula.factors.values()),
            *(parts.drawn_on or ()),
        ]
        factors = {e.column for e in expressions if e.is_marked or e in parts.strata.variables}
        names = list(dict.fromkeys(n for e in expressions for n in e.columns if n not in skipped))
        terms = [
            f"C({quoted(name)})" if name in factors else quoted(name)
            for name in names[:_MOST_VARIABLES]
        ]
        variables = "~ " + " + ".join(["1", *terms])
    return table_one(design, variables, by=by, min_count=least)


def _design_sections(
    design: Design, contents: Contents, labels: Labels, variables: Any, least: int
) -> list[_Section]:
    parts, section = parts_of(design), _Section("Design", [design.summary()])
    results = {
        name: r
        for name, r in contents.results.items()
        if parts_of(r.model.design).scheme is parts.scheme
    }
    section.add_figure(
        "From the cohort to the analysis"
        if parts.has_phase_one
        else "From the sample to the analysis",
        partial(flow_diagram, parts, results, least),
        is_safe=True,
    )
    if parts.has_population:
        section.add_figure("Each stratum's share of the population and of the sample", design.plot)
    if any(isinstance(item, Characteristics) for _, item in contents.others):
        return [section]
    table = _default_table_one(design, list(results.values()), variables, least)
    return [section, _Section("Table 1", [_labelled(table, labels).summary()])]


def _labelled(item: Any, labels: Labels) -> Any:
    """With the report's labels."""
    if not isinstance(getattr(item, "labels", None), Labels):
        return item
    return replace(item, labels=item.labels.updated(labels.texts))


def _model_section(
    name: str, result: Results, labels: Labels, least: int, has_table: bool
) -> _Section:
    section = _Section(name if name.startswith("Model ") else f"Model: {name}", [result.summary()])
    if isinstance(result, CoefficientResults) and result.df_model and not has_table:
        options = {"exp": result.ratio_name is not None, "min_count": least}
        table = _labelled(compare_coefficients({"": result}, **options), labels)  # type: ignore[arg-type]
        section.tables.insert(0, table.summary())
        section.add_figure("Estimates, with 95% limits", table.plot)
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
    elif hasattr(item, "plot") and "attributable fraction" not in getattr(item, "rows", ()):
        section.add_figure(summary.title, item.plot)
    return section


def _sections(contents: Contents, labels: Labels, variables: Any, least: int) -> list[_Section]:
    """In a paper's order. The models' own summaries come last, and a baseline has none."""
    sections = [
        s for d in contents.designs for s in _design_sections(d, contents, labels, variables, least)
    ]
    tabled = [
        r
        for _, item in contents.others
        if isinstance(item, CoefficientComparison)
        for r in item.results.values()
    ]
    others = list(contents.others)
    for name, entry in contents.entries.items():
        if isinstance(entry, SeparateFits) and not any(entry is each for each in tabled):
            exp = getattr(next(iter(entry.values())), "ratio_name", None) is not None
            others.append((name, compare_coefficients({name: entry}, exp=exp)))
    for title, item in sorted(others, key=lambda pair: not isinstance(pair[1], Characteristics)):
        if isinstance(item, CoefficientComparison | CrossTable):
            item = replace(item, least=max(item.least, least))
        default = (
            "Table 1"
            if isinstance(item, Characteristics)
            else "Table 2"
            if isinstance(item, CoefficientComparison)
            else None
        )
        is_taken = any(section.heading == default for section in sections)
        sections.append(
            _other_section(title or (None if is_taken else default), _labelled(item, labels))
        )
    has_corrected = any(result.model.is_corrected for result in contents.results.values())
    for name, result in contents.results.items():
        if not (has_corrected and result.model.ignores_weights):
            sections.append(
                _model_section(name, result, labels, least, any(result is each for each in tabled))
            )
    return [section.protected(least) for section in sections]


def _as_html(**parts: Any) -> str:
    import jinja2

    source = (resources.files("twophase.reporting") / "template.html").read_text(encoding="utf-8")
    return jinja2.Template(source, autoescape=True).render(**parts, base64=base64)


def _as_word(
    title: str,
    methods: str,
    references: list[str],
    warnings: list[str],
    sections: list[_Section],
    versions: str,
    seeds: list[str],
) -> bytes:
    document = WordDocument()
    document.add_text(title, "Title")
    texts = {"Methods": [methods], "Warnings": warnings}
    closing = {"References": references, "Versions and seeds": [versions, *seeds]}

    def add_texts(paragraphs: dict[str, list[str]]) -> None:
        for heading, own in paragraphs.items():
            for text, style in (
                [(heading, "Heading 1"), *((text, "Normal") for text in own)] if own else ()
            ):
                document.add_text(text, style)

    add_texts(texts)
    for section in sections:
        document.add_text(section.heading, "Heading 1")
        for table in section.tables:
            document.add_table(table.layout())
        for caption, png in section.figures.items():
            document.add_figure(png, caption)
    add_texts(closing)
    return document.as_bytes()


@lists_options
def report(
    *objects: Any,
    path: str | os.PathLike[str],
    title: str | None = None,
    variables: str | Sequence[str] | None = None,
    labels: Mapping[Any, str] | None = None,
    min_count: int = 5,
) -> Path:
    """Write a methods paragraph, tables and figures as Word or HTML, with no participant's row.

    Parameters
    ----------
    *objects
        Designs, results, comparisons, other tables of this package, and matplotlib figures;
        alone or in a dict that names them. A comparison brings its models and their design.
    path : str
        Word if it ends in .docx, and otherwise one self-contained HTML file. If writing fails, a
        file that is already there stays as it was.
    title : str, optional
        By default, the kind of study.
    variables : str or list of str, optional
        For Table 1; by default, the models' predictors and the stratum variables. A
        `table_one` among the objects takes its place.
    labels : dict, optional
        As in `Design.with_labels`, for every table and figure that the report draws.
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
    if not objects:
        raise ValueError("Pass something to report: a design, a result or a comparison.")
    if (suffix := Path(path).suffix.lower()) in (".doc", ".pdf", ".tex", ".odt", ".rtf"):
        raise ValueError(
            f"A report is HTML or Word, and not {suffix}. End its path in .html or .docx."
        )
    contents, texts = Contents(), Labels()
    for item in objects:
        contents.add(item)
    designs, others = list(map(parts_of, contents.designs)), [item for _, item in contents.others]
    for each in (
        *(d.labels for d in designs),
        *(r.model.labels for r in contents.results.values()),
    ):
        texts = texts.updated(each.texts)
    texts = texts.updated(labels)
    seeds = [
        f"{name}: {r.seed}"
        for name, r in contents.results.items()
        if "Seed" in dict(r.facts()) or r.model.imputed
    ]
    seeds += [item.scheme for item in others if "seed" in getattr(item, "scheme", "")]
    versions = {"twophase": __version__, "Python": platform.python_version()}
    versions |= {name: metadata.version(name) for name in _LIBRARIES}
    methods = methods_paragraph(designs, contents.entries, others, texts)
    page = (_as_word if suffix == ".docx" else _as_html)(
        title=title or (f"Analysis of a {study_kind(designs[0])}" if designs else "Analysis"),
        methods=methods,
        references=cited_in(methods),
        warnings=contents.warnings,
        sections=_sections(contents, texts, variables, min_count),
        versions=", ".join(f"{name} {version}" for name, version in versions.items()) + ".",
        seeds=seeds,
    )
    write_atomically(Path(path), page)
    return Path(path).expanduser()
