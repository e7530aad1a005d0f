"""Expressions and subsets mean what they mean to patsy and pandas, but for docs/data.md."""

import pickle
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import patsy
import polars as pl
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import twophase as tp
from twophase.data.binary import read_flag
from twophase.data.frames import as_frame
from twophase.formula.encoder import Encoder
from twophase.formula.formula import Formula
from twophase.formula.syntax import parse

SIZE = 48
GRADES = ["low", "medium", "high"]
ORDERED = pd.CategoricalDtype(GRADES, ordered=True)
SCORES = {"low": 0, "medium": 1, "high": 5}
RNG = np.random.default_rng(0)
PLAIN = pd.DataFrame(
    {
        "x": RNG.permutation(np.resize([0.1, 0.7, 2.3, 5.7, 6.4, 9.9], SIZE)),
        "k": RNG.permutation(np.resize([1, 2, 3, 100], SIZE)),
        "b": RNG.random(SIZE) < 0.5,
        "c": RNG.random(SIZE) < 0.5,
        "g": RNG.permutation(np.resize(GRADES, SIZE)),
    }
)

# Each dtype, and the plain one that patsy is given for it.
DTYPES = {
    "x": {
        **dict.fromkeys(["float64", "Float64", "double[pyarrow]", "object"], "float64"),
        **dict.fromkeys(["float32", "Float32", "float[pyarrow]"], "float32"),
    },
    "k": dict.fromkeys(["int8", "int64", "Int64", "int8[pyarrow]", "object"], "int64"),
    "b": dict.fromkeys(["bool", "boolean", "bool[pyarrow]", "object"], "bool"),
    "g": {
        **dict.fromkeys(["object", "str", "string", "string[pyarrow]"], "object"),
        "category": "category",
        ORDERED: ORDERED,
    },
}
dtypes = st.fixed_dictionaries({n: st.sampled_from(list(kinds)) for n, kinds in DTYPES.items()})


def filled(templates, *parts):
    """Text from a template and its parts. «» marks where a Boolean counts as 0 or 1."""
    return st.builds(str.format, st.sampled_from(templates), *parts)


signs = st.sampled_from(["<", "<=", "==", "!=", ">=", ">"])
comparisons = st.one_of(
    filled(["(x {} 5.7)", "(x {} 0.1)", "(2 * x {} 1.4)", "(k {} 2)", "(g {} 'medium')"], signs),
    st.sampled_from(["b", "c", "x.between(0.7, 5.7)", "k.isin([1, 3])", "g.isin(['low'])"]),
)
conditions = st.recursive(
    comparisons,
    lambda inner: filled(["({} & {})", "({} | {})", "(~{})"], inner, inner),
    max_leaves=3,
)
numbers = st.recursive(
    st.sampled_from(["x", "k", "np.log(x)", "(k ** 2)", "center(x)", "standardize(k)"])
    | filled(["(«{}» + «{}»)", "(«{}» - «{}»)", "(-«{}»)", "np.exp(«{}»)"], conditions, conditions),
    lambda inner: filled(
        [
            "({0} + {1})",
            "({0} * {2})",
            "({0} - «{2}»)",
            "x.where({2}, 0)",
            "np.where({2}, {0}, {1})",
            "np.select([{2}, c], [{0}, {1}])",
        ],
        inner,
        inner,
        conditions,
    ),
    max_leaves=3,
)
factors = st.one_of(
    filled(["I({})"], numbers),
    filled(["I({})", "C({})", "I({} * {})"], conditions, conditions),
    st.sampled_from(["x", "k", "b", "g", "C(x)", "C(k, Sum)", "C(k, Treatment(2))", "C(g, Poly)"]),
    st.sampled_from(["bs(x, df=4)", "cr(x, df=3)", "pd.cut(x, [0, 1, 6, 10])", "g.str.upper()"]),
)
right_sides = filled(["{}", "{} + {}", "{} * {}", "0 + {}:{}", "{} / {}"], factors, factors)


def encoded(right, frame):
    frame = as_frame(frame)
    formula = Formula(f"~ {right}", frame.columns)
    columns = formula.read(frame)
    encoder = Encoder(formula, columns, len(frame))
    return encoder, encoder.matrix(columns, len(frame))


def column(factor, frame):
    return encoded(factor, frame)[1][:, -1]


def count(values):
    return values.astype(float)


@settings(max_examples=250)
@given(right_sides, dtypes)
@example("I(x >= 5.7) + I(k ** 2)", {"x": "Float32", "k": "int8", "b": "bool", "g": "str"})
@example("I(g >= 'medium')", {"x": "float64", "k": "int8", "b": "bool", "g": "category"})
def test_the_matrix_and_its_names_are_patsys(right, kinds):
    frame = PLAIN.astype(kinds)
    plain = PLAIN.astype({name: DTYPES[name][kind] for name, kind in kinds.items()})
    ours = right.replace("«", "").replace("»", "")
    try:
        expected = patsy.dmatrix(right.replace("«", "count(").replace("»", ")"), plain)
    except patsy.PatsyError as error:
        assert "Unordered Categoricals" in str(error)
        with pytest.raises(ValueError, match="Unordered Categoricals"):
            encoded(ours, frame)
        return
    encoder, matrix = encoded(ours, frame)
    spelt = [name.replace("count", "") for name in expected.design_info.column_names]
    assert list(map(unbracketed, encoder.coding.names)) == list(map(unbracketed, spelt))
    assert_allclose(matrix, expected, rtol=1e-10, atol=1e-10)
    columns, _ = encoder.read(frame[:5])
    assert_allclose(encoder.matrix(columns, 5), matrix[:5], rtol=1e-10, atol=1e-10)


def unbracketed(name):
    """Without the brackets and spaces that count() brings."""
    return name.translate(str.maketrans("", "", "() "))


subsets = st.recursive(
    comparisons | filled(["(x {} x.median())", "(x {} @cuts)", "(k {} @cut)"], signs),
    lambda inner: filled(["({} & {})", "({} or {})", "(~{})"], inner, inner),
    max_leaves=3,
)


@settings(max_examples=100)
@given(subsets, dtypes.filter(lambda kinds: kinds["b"] != "object"), st.booleans())
@example("x != 5.7", {"x": "float32"}, True)
@example("(x < @cuts) or b", {"x": "Float64"}, True)
def test_a_subset_is_querys(condition, kinds, has_gaps):
    cut, cuts = 2, np.linspace(0, 10, SIZE)  # noqa: F841
    gaps = (np.arange(SIZE) % 4 == 0) & has_gaps
    frame = PLAIN.assign(x=PLAIN["x"].mask(gaps)).astype(kinds)
    try:
        expected = frame.index.isin(frame.query(condition, engine="python").index)
    except TypeError as error:
        with pytest.raises(ValueError, match=re.escape(str(error))):
            read_flag(condition, frame)
        return
    chosen, unknown = read_flag(condition, frame)
    assert not unknown[~gaps].any()
    assert_array_equal(chosen, expected & ~unknown)


@pytest.mark.parametrize("missing_share", [0.1, 0.7])
@pytest.mark.parametrize("cut", ["m.median()", "m.abs().quantile(0.5)", "(m).median()", "@cuts"])
def test_a_subset_with_gaps_is_as_with_the_number_written_out(missing_share, cut):
    frame = pd.DataFrame({"m": np.arange(100.0)})
    frame.loc[frame["m"] < 100 * missing_share, "m"] = np.nan
    median = frame["m"].median()
    cuts = np.full(100, median)  # noqa: F841
    chosen, unknown = read_flag(f"m > {cut}", frame)
    assert_array_equal(chosen, frame["m"] > median)
    assert_array_equal(unknown, frame["m"].isna())


def test_an_enum_is_compared_in_its_order_and_unordered_levels_are_refused():
    frame = pl.DataFrame({"g": PLAIN["g"].tolist()})
    graded = frame.cast({"g": pl.Enum(GRADES)})
    assert_array_equal(column("I(g >= 'medium')", graded), PLAIN["g"] != "low")
    without_medium = graded.filter(pl.col("g") != "medium")
    assert column("I(g >= 'medium')", without_medium).sum() == SIZE / 3
    for factor in ("I(g >= 'medium')", "g.between('low', 'medium')"):
        with pytest.raises(ValueError, match="Unordered"):
            encoded(factor, frame.cast({"g": pl.Categorical}))


def test_an_unordered_category_is_its_plain_values():
    frame = PLAIN.astype({"g": "category", "k": "category"})
    assert_array_equal(column("I(g.map(SCORES))", frame), PLAIN["g"].map(SCORES))
    assert_array_equal(column("I(k > 2)", frame), PLAIN["k"] > 2)


@pytest.fixture
def dosed(cohort):
    return cohort.assign(dose=np.resize([0.1, 0.3, 5.7], len(cohort)))


def on(frame):
    return tp.TwoPhaseDesign(frame, "y", subset="sampled")


@pytest.mark.parametrize("term", ["I(dose >= 5.7)", "C(dose)"])
@pytest.mark.parametrize("fitted", ["float32", "float64"])
@pytest.mark.parametrize("new", ["float32", "float64"])
def test_float32_fits_and_predicts_as_it_prints(dosed, term, fitted, new):
    result = tp.fit(f"y ~ {term}", on(dosed.astype({"dose": fitted})))
    expected = tp.fit(f"y ~ {term}", on(dosed)).predict(dosed[:3])
    assert_allclose(result.predict(dosed[:3].astype({"dose": new})), expected)


def test_a_level_near_a_float32_is_still_unseen(dosed):
    result = tp.fit("y ~ C(dose)", on(dosed.astype({"dose": "float32"})))
    with pytest.raises(ValueError, match="has not seen"):
        result.predict({"dose": [0.100001]})


def test_a_bare_float32_column_is_computed_with_in_double_precision(dosed):
    single = dosed.astype({"x": "float32", "age": "float32"})
    results = [
        tp.fit("y ~ x + I(age == 50)", on(frame), method="parametric", n_estimators=2, seed=1)
        for frame in (single, single.astype({"x": float, "age": float}))
    ]
    assert_array_equal(results[0].predict(), results[1].predict())


def score(first, second):
    return first + second


def test_booleans_are_counted_in_sums_and_stay_conditions_elsewhere():
    frame = pd.DataFrame({"b": [False, True, False, True], "c": [False, False, True, True]})
    frame = frame.assign(x=[-1.0, 2, -3, 4], z=[-1, -1, 1, 1])
    expected = {
        "I((x > 0) + (z > 0))": [0, 1, 1, 2],
        "I(b + c + (b & c))": [0, 1, 1, 3],
        "score(b, c)": [0, 1, 1, 2],
        "np.add(b, c)": [0, 1, 1, 2],
        "b.add(c)": [0, 1, 1, 2],
        "center(b)": [-0.5, 0.5, -0.5, 0.5],
        "x.where(b, 0)": [0, 2, 0, 4],
        "np.select([b, c], [1, 2])": [0, 1, 2, 1],
    }
    assert {factor: column(factor, frame).tolist() for factor in expected} == expected


@pytest.mark.parametrize("contrast", ["Treatment(1)", "Treatment(reference=1)", "Sum(1)"])
def test_a_reference_level_that_the_subset_removes_is_an_error(cohort, contrast):
    design = on(cohort.assign(k=cohort.index % 3 + 1))
    with pytest.raises(ValueError, match="names the level 1, but the rows used have only 2, 3"):
        tp.fit(f"y ~ C(k, {contrast})", design, subset="k > 1")


def test_a_reference_by_position():
    assert encoded("C(k, Treatment(-1))", PLAIN)[0].coding.names[-1].endswith("[T.3]")
    assert encoded("C(g, Treatment(2))", PLAIN)[0].coding.names[-1].endswith("[T.low]")


def test_a_function_named_offset_is_not_applied_to_the_offset(design):
    expected = tp.fit("y ~ x", design, offset="z").params

    def offset(values):
        return 100 * values

    assert_allclose(tp.fit("y ~ x", design, offset="z").params, expected)


CUT = 0


def is_above(values):
    return np.array([value > CUT for value in values])


def test_a_later_pass_of_a_loop_does_not_change_earlier_predictions(design, monkeypatch):
    def local(values):
        return values > cut

    def through_a_helper(values):
        return is_above(values)

    fits = []
    for cut in (-0.5, 0.5):
        monkeypatch.setitem(globals(), "CUT", cut)
        for function in ("local", "through_a_helper"):
            fits.append(tp.fit(f"y ~ {function}(x)", design))
    for result in fits:
        assert_allclose(result.predict(design.data), result.predict())
    assert not np.allclose(fits[1].params, fits[3].params)


def test_a_result_reaches_another_process_with_its_functions(design):
    def scaled(values):
        return values / divisor

    divisor = 10
    result = tp.fit("y ~ bs(scaled(age), df=4) + I((x > 0) + (z > 0)) + center(x)", design)
    script = (
        "import pickle, sys; result, rows = pickle.load(sys.stdin.buffer); "
        "pickle.dump(result.predict(rows), sys.stdout.buffer)"
    )
    sent = pickle.dumps((result, design.data[:5]))
    done = subprocess.run([sys.executable, "-c", script], input=sent, capture_output=True)
    assert_allclose(pickle.loads(done.stdout), result.predict()[:5])


@pytest.mark.parametrize("odd", ["+ 0", "- 1", "- x3", "- 1 + 1", "* g", ": g", "+ (a + b)**2"])
@pytest.mark.parametrize("at", [0, 49, 50, 51, 109])
def test_a_long_sum_has_patsys_terms(odd, at):
    terms = [f"x{j}" if j % 7 else f"I(x{j} + (z - 1)**2)" for j in range(110)]
    terms[at] += f" {odd}"
    text = "y ~ " + " + ".join(terms)
    expected = patsy.ModelDesc.from_formula(text).rhs_termlist
    assert parse(text, []).terms == tuple(tuple(f.name() for f in t.factors) for t in expected)


@pytest.mark.parametrize("power", ["x**2", "(x)**2", "np.log(x + 1) ** 2", "a:Q('b c')**2"])
def test_the_power_of_one_factor_is_refused(power):
    with pytest.raises(ValueError, match="crossed with itself"):
        parse(f"y ~ x + {power}", [])


def test_a_variable_inside_a_call_is_not_taken_for_a_column():
    height = np.arange(SIZE)  # noqa: F841
    with pytest.raises(ValueError, match="no column 'height'"):
        Formula("~ np.log(height)", PLAIN.columns)
