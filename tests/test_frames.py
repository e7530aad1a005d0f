"""Frames as users bring them, through every entry point."""

import io

import numpy as np
import pandas as pd
import polars as pl
import pyreadstat
import pytest
from numpy.testing import assert_allclose

import twophase as tp

FORMULA = "y ~ x + g"


def flagged(frame):
    return tp.TwoPhaseDesign(frame, "~ y + g", subset="sampled")


def fitted():
    from conftest import REFERENCE

    return tp.fit(FORMULA, flagged(pd.read_csv(REFERENCE / "cohort.csv")))


pytestmark = pytest.mark.filterwarnings("ignore:The test data hold rows")

ENTRY_POINTS = {
    "two-phase": lambda f: tp.fit(FORMULA, flagged(f)).to_frame(),
    "case-control": lambda f: tp.fit(FORMULA, tp.CaseControlDesign(f, "y", 0.01)).params,
    "weighted": lambda f: tp.fit(FORMULA, tp.WeightedDesign(f, probs="p")).params,
    "selection": lambda f: tp.SelectionModelDesign(f, "sampled ~ y + x + g").table,
    "mean": lambda f: flagged(f).mean("~ x + g").to_frame(),
    "calibrate": lambda f: flagged(f).calibrate("~ x").table,
    "table one": lambda f: [len(tp.table_one(flagged(f), "~ x + g").to_csv())],
    "auc": lambda f: tp.auc("y", "x", flagged(f)).to_frame(),
    "predict": lambda f: fitted().predict(f).dropna(),
    "compare": lambda f: tp.compare({"a": fitted()}, relabelled(f)).to_frame(),
    "allocate": lambda f: tp.allocate(f, "~ y + g", 200, method="neyman", target="x"),
    "draw": lambda f: tp.draw(f, "~ y + g", 60, seed=1).mean("x").estimate,
    "power": lambda f: tp.power(
        f, "y", 200, formula=FORMULA, target="x", repetitions=3, seed=1
    ).to_frame(),
}


def relabelled(frame):
    """So that the rows do not pass for the training rows."""
    frame = frame.to_pandas() if isinstance(frame, pl.DataFrame) else frame
    return frame.set_axis(np.arange(len(frame)) + 10_000)


def through_file(write, read):
    def convert(frame, path):
        write(frame, path)
        return read(path)

    return convert


def with_empty_rows(frame, path):
    lines = frame.to_csv(index=False).splitlines()
    blank = "," * (frame.shape[1] - 1)
    return pd.read_csv(io.StringIO("\n".join([*lines[:9], blank, *lines[9:], blank, blank])))


CLEAN = {
    "excel": through_file(
        lambda f, p: f.to_excel(f"{p}.xlsx"), lambda p: pd.read_excel(f"{p}.xlsx")
    ),
    "stata": through_file(lambda f, p: f.astype({"g": "category"}).to_stata(p), pd.read_stata),
    "spss": through_file(
        lambda f, p: pyreadstat.write_sav(f, str(p)), lambda p: pyreadstat.read_sav(p)[0]
    ),
    "polars": lambda f, p: pl.from_pandas(f),
    "polars enum": lambda f, p: pl.from_pandas(f).cast({"g": pl.Enum(["a", "b", "c", "unused"])}),
    "nullable": lambda f, p: f.convert_dtypes(),
    "arrow": lambda f, p: f.convert_dtypes(dtype_backend="pyarrow"),
    "object": lambda f, p: f.astype(object),
    "repeated index": lambda f, p: f.set_axis(np.arange(len(f)) % 7),
    "empty rows": with_empty_rows,
}


@pytest.mark.parametrize("form", CLEAN)
def test_the_clean_result(cohort, tmp_path, form):
    converted = CLEAN[form](cohort, tmp_path / "cohort")
    for name, call in ENTRY_POINTS.items():
        assert_allclose(call(converted), call(cohort), rtol=1e-9, err_msg=name)


def with_value(column, value):
    def change(frame):
        frame = frame.astype({column: str})
        frame.loc[frame.query("sampled").index[::3], column] = value
        return frame

    return change


def reread(**options):
    return lambda frame: pd.read_csv(io.StringIO(frame.to_csv(index=False, **options)))


FAULTY = {
    "decimal comma": (with_value("x", "1,5"), "'(x|score)' looks numeric.*'1,5'"),
    "dot": (with_value("x", "."), r"'(x|score)' .* holds '\.'"),
    "censored": (with_value("x", "<0.1"), "'(x|score)' looks numeric.*'<0.1'"),
    "n/a": (with_value("x", "n/a"), "'(x|score)' .* 'n/a'"),
    "case": (with_value("g", "A"), "'A' and 'a'"),
    "space": (with_value("g", "a "), "'a' and 'a '"),
    "semicolons": (reread(sep=";"), "sep=';'"),
    "tabs": (reread(sep="\t"), "wrong separator"),
    "title": (
        lambda f: pd.read_csv(io.StringIO("Study" + "," * 11 + "\n" + f.to_csv())),
        "skiprows",
    ),
}


@pytest.mark.parametrize("entry", ENTRY_POINTS)
@pytest.mark.parametrize("fault", FAULTY)
def test_an_error_that_names_the_cause(cohort, fault, entry):
    change, message = FAULTY[fault]
    if entry in ("predict", "compare") and fault in ("case", "space"):
        message += "|has not seen"
    with pytest.raises(ValueError, match=message):
        ENTRY_POINTS[entry](change(cohort))


@pytest.mark.parametrize("gap", [False, True])
@pytest.mark.parametrize(
    "kind",
    ["str", "string", "category", "Int64", "Float64", "boolean", "int64[pyarrow]", "bool[pyarrow]"],
)
def test_every_dtype_gives_the_same_fit(small, kind, gap):
    x = small["x"].astype("Int64")
    converted = x.astype(kind).where(x.notna()) if gap else x.fillna(0).astype(kind)
    frame = small.assign(x=converted)
    result = tp.fit("y ~ x", tp.TwoPhaseDesign(frame, "y", subset="sampled"))
    assert_allclose(result.params, [-3.6243409, 1.0986123], atol=1e-7)
    assert_allclose(result.predict(frame[:80]), result.predict(small[:80]))


def test_legitimate_text_levels_are_kept(cohort):
    for levels in (
        ["1", "2", "4S"],
        ["0", "1-2", ">2"],
        ["-", "+", "unknown"],
        ["<18.5", "18.5-25", ">25"],
    ):
        frame = cohort.assign(g=cohort["g"].map(dict(zip("abc", levels, strict=True))))
        assert len(tp.fit("y ~ g", flagged(frame)).params) == 3


def test_blank_text_is_missing(cohort):
    cohort.loc[cohort.query("sampled").index[0], "g"] = ""
    with pytest.warns(tp.TwoPhaseWarning, match="1 sampled row"):
        assert len(tp.fit("y ~ g", tp.TwoPhaseDesign(cohort, "y", subset="sampled")).params) == 3


def test_odd_column_names(cohort):
    frame = cohort.rename(
        columns={"y": "is case", "x": "blood.pressure", "g": "région", "age": "µg"}
    )
    design = tp.TwoPhaseDesign(frame, ["is case", "région"], subset="sampled")
    result = tp.fit("Q('is case') ~ blood.pressure + région + log(µg)", design, method="prior")
    assert_allclose(
        result.params, tp.fit("y ~ x + g + log(age)", flagged(cohort), method="prior").params
    )
    with pytest.raises(ValueError, match=r"Q\("):
        tp.fit("Q('is case') ~ I(2 * is case)", design)


def test_a_series_on_another_index_is_aligned_or_refused(design):
    rows = design.data
    assert tp.auc("y", rows["x"][::-1], design).estimate == tp.auc("y", "x", design).estimate
    assert tp.auc(rows["y"], rows["x"][::-1]).estimate == tp.auc(rows["y"], rows["x"]).estimate
    with pytest.raises(ValueError, match="matched by index label"):
        tp.WeightedDesign(rows, probs=rows["p"].reset_index(drop=True))


def test_a_subgroup_does_not_miss_a_variant_spelling(cohort):
    design = tp.TwoPhaseDesign(with_value("g", "A")(cohort), "y", subset="sampled")
    with pytest.raises(ValueError, match="'A' and 'a'"):
        tp.fit("y ~ x", design, subset="g == 'a'")


def test_an_unknown_option_lists_the_valid_ones(cohort):
    with pytest.raises(TypeError, match=r"Did you mean 'subset'.*'counts'"):
        tp.TwoPhaseDesign(cohort, "y", subsets="sampled")


def test_dates_and_infinite_values(cohort):
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(cohort["age"], "D")
    with pytest.raises(ValueError, match="'x' is text with 41 different values"):
        tp.fit(FORMULA, flagged(cohort.assign(x=days.dt.strftime("%d/%m/%Y"))))
    with pytest.raises(ValueError, match="'x' holds dates"):
        tp.fit(FORMULA, flagged(cohort.assign(x=pd.Timestamp("2020-01-01"))))
    with pytest.raises(ValueError, match="'x' is infinite"):
        tp.fit(FORMULA, flagged(cohort.assign(x=np.inf)))


def test_limits():
    size = 60_000
    frame = pd.DataFrame({"id": np.arange(size), "y": np.arange(size) % 2, "sampled": True})
    frame = frame.assign(
        name=frame["id"].map("P{}".format), a=frame["id"] % 601, b=frame["id"] % 1499
    )
    for column in ("id", "name"):
        with pytest.raises(ValueError, match=f"'{column}' has a different value .* a stratum"):
            tp.TwoPhaseDesign(frame, ["y", column], subset="sampled")
    design = tp.TwoPhaseDesign(frame, "y", subset="sampled")
    for right, message in [
        ("name", "'name' has a different value"),
        ("C(b)", "1,499 levels"),
        ("C(a):C(id % 7)", "limits are 2,500 columns"),
    ]:
        with pytest.raises(ValueError, match=message):
            tp.fit(f"y ~ {right}", design)
    with pytest.raises(ValueError, match="past the limit"):
        tp.fit("y ~ a", design, method="smote", max_rows=10**9)
