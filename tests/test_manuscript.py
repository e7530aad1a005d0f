"""Tables 1 and 2, the exports and the report."""

import io
import pickle

import docx
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import twophase as tp
from twophase.display.numbers import with_limits
from twophase.reporting.flow import flow_diagram
from twophase.reporting.references import REFERENCES

STRATA, FORMULA = "~ relapse + local_histology", "relapse ~ C(stage) + histology"
HOSTILE = "<b>&_$x^2$ \\input{y} \x01=1+1"


@pytest.fixture
def coarse():
    return tp.TwoPhaseDesign(tp.datasets.wilms(), STRATA, subset="sampled")


def text_of(path):
    document = docx.Document(path)
    cells = [cell.text for table in document.tables for row in table.rows for cell in row.cells]
    return "\n".join([*(paragraph.text for paragraph in document.paragraphs), *cells])


def test_table_one_counts_the_cohort_and_estimates_the_rest(cohort):
    cohort["age"] = cohort["age"].mask(cohort.index % 10 == 0)
    design = tp.TwoPhaseDesign(cohort, "~ y + z", subset="sampled", phase_two="x")
    table = tp.table_one(design, "~ age + g + cost + x", by="y", median="cost")
    frame, (controls, cases) = table.to_frame(), (rows for _, rows in cohort.groupby("y"))
    assert (
        frame.loc["g: a", "y = 1"]
        == f"{(cases['g'] == 'a').sum()} ({(cases['g'] == 'a').mean():.1%})"
    )
    assert (
        frame.loc["age, mean (SD)", "All"]
        == f"{cohort['age'].mean():.1f} ({cohort['age'].std():.1f})"
    )
    assert frame.loc["age: rows missing", "All"] == "150"
    median = float(frame.loc["cost, median (IQR)", "y = 0"].split()[0])
    assert median == pytest.approx(controls["cost"].median(), abs=0.05)
    spread = np.sqrt((cases["age"].var() + controls["age"].var()) / 2)
    assert float(frame.loc["age, mean (SD)", "SMD"]) == pytest.approx(
        abs(cases["age"].mean() - controls["age"].mean()) / spread, abs=0.006
    )
    assert frame.loc["x, mean (SD)", "All"].startswith(f"{design.mean('x').estimate['x']:.2f}")
    assert "Estimated from the sample: x." in str(table)


def test_table_one_sets_the_sampled_beside_the_rest(coarse):
    frame = tp.table_one(coarse, "~ C(stage) + histology", sampled=True).to_frame()
    assert frame.loc["stage: 1"].tolist()[:3] == ["1,596 (39.0%)", "313 (27.4%)", "1,283 (43.6%)"]
    assert frame.loc["histology: unfavorable"].tolist() == ["391 (11.6%)", "391 (34.2%)", "", ""]


def test_table_one_does_not_count_a_placeholder():
    cohort = tp.datasets.wilms().assign(marker=lambda f: 1 * (f["histology"] == "unfavorable"))
    frame = tp.table_one(tp.TwoPhaseDesign(cohort, STRATA, subset="sampled"), "marker").to_frame()
    assert frame.loc["marker: 1", "All"] == "391 (11.6%)"


def test_table_two(coarse):
    design = coarse.with_labels({"stage": "Stage", ("stage", 4): "IV"})
    crude, adjusted = tp.fit_each(FORMULA, design), tp.fit(FORMULA, design)
    table = tp.compare_coefficients(
        {"Crude": crude, "Adjusted": adjusted}, exp=True, labels={"histology": "H"}
    )
    frame, rows = table.summary().frame, design.data.query("stage == 2")
    assert frame.index.tolist() == [
        "Stage: 1",
        "Stage: 2",
        "Stage: 3",
        "Stage: IV",
        "H: favorable",
        "H: unfavorable",
        "No. analysed",
    ]
    expected = [str(rows["relapse"].sum()), str((rows["relapse"] == 0).sum())]
    for result in (tp.fit("relapse ~ C(stage)", design), adjusted):
        ratio, lower, upper, pvalue, _ = result.to_frame(exp=True).loc["C(stage)[T.2]"]
        expected += [
            f"{ratio:.2f} ({lower:.2f} to {upper:.2f})",
            f"{pvalue:.3f}" if pvalue > 0.001 else "<0.001",
        ]
    assert frame.loc["Stage: 2"].tolist() == expected
    assert frame.loc["No. analysed"].tolist() == ["", "", "1,142", "", "1,142", ""]
    axes = table.plot()
    assert [text.get_text() for text in axes.get_yticklabels()] == frame.index[:-1].tolist()
    assert_allclose(axes.lines[1].get_xdata()[1:4], np.exp(adjusted.params[1:4]))
    assert adjusted.params.index[1] == "C(stage)[T.2]"


def test_separate_fits_keep_their_adjustment_out_of_the_table(cohort, design):
    fits = tp.fit_each(
        "count ~ x*g + I(x**2) + offset(np.log(time))", design, adjust="~ age", family="poisson"
    )
    assert repr(fits).split("\n") == [
        f"count ~ {own} + offset(np.log(time)) + age" for own in ("x + I(x ** 2)", "g")
    ]
    frame = tp.compare_coefficients({"Each": fits}, exp=True).summary().frame
    assert [name.split(":")[0] for name in frame.index[:-1]] == ["x"] * 5 + ["g"] * 3


def test_what_varies_along_a_curve_has_no_row(design):
    table = tp.compare_coefficients(tp.fit("y ~ bs(x, df=3)*z + g", design), exp=True).summary()
    assert {name.split(":")[0] for name in table.frame.index[:-1]} == {"x", "g"}
    assert "'z', 'bs(x, df=3):z' is not shown" in str(table)


def test_table_two_of_sets_has_firths_limits_and_no_matching_variable():
    pairs = pd.DataFrame({"x": [1, 0] * 12 + [0, 1] * 6 + [1, 1] * 5, "y": [1, 0] * 23})
    pairs = pairs.assign(set=pairs.index // 2, sex=np.where(pairs.index // 2 % 2, "f", "m"))
    with pytest.warns(tp.TwoPhaseWarning, match="does not vary"):
        result = tp.fit("y ~ C(x) + sex", tp.MatchedDesign(pairs, "y", sets="set"), bias="firth")
    frame = tp.compare_coefficients(result, exp=True).summary().frame
    assert frame.index.tolist() == ["x: 0", "x: 1", "No. analysed"]
    assert frame.iloc[1, 2] == with_limits(*result.to_frame(exp=True).iloc[0, :3])


def test_table_two_hides_small_counts_and_survives_removing_the_data(cohort):
    cohort.loc[cohort.query("sampled").groupby("y").head(3).index, "g"] = "d"
    result = tp.fit("y ~ g + bs(x, df=3)", tp.TwoPhaseDesign(cohort, "~ y + z", subset="sampled"))
    table = tp.compare_coefficients(result, exp=True)
    assert table.summary().frame.loc["g: d", "Cases"] == "hidden"
    assert (table.summary().frame["Cases"] == "hidden").sum() == 2
    result.remove_data()
    again = tp.compare_coefficients(pickle.loads(pickle.dumps(result)), exp=True)
    assert again.summary().frame.iloc[:4].equals(table.summary().frame.iloc[:4])


@pytest.mark.parametrize(
    ("numbers", "text"),
    [
        ((1.5, 1.2, 1.9), "1.50 (1.20 to 1.90)"),
        ((1.00003, 1.00001, 1.00005), "1.000030 (1.000010 to 1.000050)"),
        ((np.inf, np.nan, np.nan), "not estimable"),
        ((1234.5, 20, np.inf), "1,234.50 (20.00 to inf)"),
    ],
)
def test_even_digits(numbers, text):
    assert with_limits(*numbers) == text


def tables(design):
    result = tp.fit("relapse ~ C(stage)*histology", design)
    return [
        tp.table_one(design, "~ C(stage)", by="histology"),
        tp.compare_coefficients({HOSTILE: result}, exp=True),
        result.effect("histology", by="stage"),
        result.interaction("stage", "histology"),
        design.crosstab("~ stage + histology"),
    ]


def test_users_text_stays_text_in_every_export(coarse, tmp_path):
    for table in tables(coarse.with_labels({"stage": HOSTILE, "histology": "=cmd()"})):
        table.to_docx(tmp_path / "table.docx")
        assert HOSTILE.replace("\x01", " ") in text_of(tmp_path / "table.docx")
        assert "<b>" not in table.to_html()
        assert "\\input" not in table.to_latex()
        cells = pd.read_csv(io.StringIO(table.to_csv()), header=None, dtype=str).fillna("")
        assert not cells.map(lambda cell: cell.startswith("=")).any(axis=None)


def test_exports_take_a_path_as_in_pandas(coarse, tmp_path):
    for table in (coarse, coarse.mean("stage"), tp.fit(FORMULA, coarse).summary(exp=True)):
        for kind in ("csv", "html", "latex"):
            export, buffer = getattr(table, f"to_{kind}"), io.StringIO()
            assert export(tmp_path / kind) is export(buffer) is None
            assert (tmp_path / kind).read_text(encoding="utf-8") == buffer.getvalue() == export()
        table.to_docx(tmp_path / "a.docx")
        assert len(docx.Document(tmp_path / "a.docx").tables[0].rows) == len(table.to_frame()) + 1


def test_the_report_in_word(coarse, tmp_path):
    fits = {"Naive": tp.fit(FORMULA, coarse, method="none"), "Crude": tp.fit_each(FORMULA, coarse)}
    fits["Adjusted"] = tp.fit(FORMULA, coarse)
    effect, labels = (
        fits["Adjusted"].effect("stage"),
        {"stage": "Tumor stage", "relapse": "Relapse"},
    )
    path = tp.report(
        tp.compare_coefficients(fits, exp=True), effect, path=tmp_path / "r.docx", labels=labels
    )
    document, text = docx.Document(path), text_of(path)
    headings = [p.text for p in document.paragraphs if p.style.name == "Heading 1"]
    methods = document.paragraphs[2].text
    assert document.paragraphs[0].text == "Analysis of a two-phase study"
    assert headings[2:] == [
        "Design",
        "Table 1",
        "Table 2",
        "Odds ratios for Tumor stage",
        "Model: Adjusted",
        "References",
        "Versions and seeds",
    ]
    assert (
        methods.count("inverse-probability weighting") == methods.count("logistic regression") == 1
    )
    assert "tumor stage and histology" in methods
    assert REFERENCES["Horvitz and Thompson 1952"] in text
    assert REFERENCES["Firth 1993"] not in text
    assert text.count("Tumor stage: 2") == 3
    assert len(document.inline_shapes) == 4


def test_every_methods_source_is_listed():
    from twophase.fit import _ALL_METHODS
    from twophase.methods.cox import _METHODS

    sources = [kind.source for kind in _ALL_METHODS.values()] + [
        each[1] for each in _METHODS.values()
    ]
    cited = {name for source in sources if source[-1:].isdigit() for name in source.split("; ")}
    assert cited <= set(REFERENCES)


def test_the_flow_diagram_follows_the_people(cohort):
    cohort["x"] = cohort["x"].mask(cohort.index.isin(cohort.query("sampled").index[:20]))
    design = tp.TwoPhaseDesign(cohort, "~ y + z", subset="sampled", check=False)
    with pytest.warns(tp.TwoPhaseWarning, match="Left out"):
        result = tp.fit("y ~ x", design)
    texts = [each.get_text() for each in flow_diagram(design._parts, {"a": result}, 5).texts]
    assert list(filter(None, texts)) == [
        f"Cohort\nn = 1,500 ({cohort['y'].sum()} cases)",
        "Not sampled\nn = 1,261",
        f"Sampled\nn = 239 ({design.data['y'].sum()} cases)",
        "Left out\n20 with missing values",
        f"Analysed\nn = 219 ({design.data.dropna(subset='x')['y'].sum()} cases)",
    ]


def test_mistakes(coarse, tmp_path):
    with pytest.raises(tp.OptionError, match="Did you mean 'stage'"):
        coarse.with_labels({"Stage": "Stage"})
    with pytest.raises(tp.OptionError, match="dict of texts"):
        coarse.with_labels({"stage": {1: "I"}})
    with pytest.raises(tp.OptionError, match="median= names 'age'"):
        tp.table_one(coarse, "stage", median="age")
    with pytest.raises(ValueError, match="HTML or Word"):
        tp.report(coarse, path=tmp_path / "report.pdf")
