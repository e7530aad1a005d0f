"""Designs that the data contradict. In this file every warning of the check is an error."""

import numpy as np
import pandas as pd
import pytest
from false_alarms import raises_alarm
from numpy.testing import assert_allclose
from scipy import special, stats

import twophase as tp
from twophase.design.balance import _log_tail

STRATA, FORMULA = "~ relapse + local_histology", "relapse ~ stage + histology"
WARNING = tp.TwoPhaseWarning


@pytest.fixture
def children():
    return tp.datasets.wilms()


def two_phase(frame, strata=STRATA, **options):
    return tp.TwoPhaseDesign(frame, strata, subset="sampled", **options)


def odds_ratio(design, **options):
    return np.exp(tp.fit(FORMULA, design, **options).params["histology[T.unfavorable]"])


def test_a_forgotten_outcome_is_refused(children):
    with pytest.warns(WARNING, match="depends on 'relapse'"):
        design = two_phase(children, "~ local_histology")
    for options in ({}, {"learner": "forest"}, {"method": "oversampling"}):
        with pytest.raises(ValueError, match=r"add it to strata=.*phase_two=.*check=False"):
            tp.fit(FORMULA, design, **options)
    with pytest.raises(ValueError, match="contradicts the design"):
        tp.auc("relapse", "stage", design)
    assert odds_ratio(design, method="none") > 0
    assert "depends on 'relapse'" in " ".join(design.mean("relapse").notes)


def test_the_refusal_can_be_overridden_and_the_summary_says_so(children):
    design = two_phase(children, "~ local_histology", check=False)
    assert odds_ratio(design) == pytest.approx(1.34, abs=0.005)
    assert "check=False overrides" in " ".join(tp.fit(FORMULA, design).notes())


def test_a_forgotten_stratum_variable_is_named_once_and_everywhere(children, tmp_path):
    with pytest.warns(WARNING, match="depends on 'local_histology'") as caught:
        result = tp.fit(FORMULA, two_phase(children, "~ relapse"))
    assert len(caught) == 1
    assert "'local_histology'" in " ".join(result.notes())
    page = tp.report(result, path=tmp_path / "r.html").read_text(encoding="utf-8")
    assert "being sampled depends on" in page


def test_a_selection_model_is_checked_too(children):
    with pytest.warns(WARNING, match="'local_histology'.*add it to the selection model"):
        tp.SelectionModelDesign(children, "sampled ~ relapse")
    assert (
        not tp.SelectionModelDesign(children, "sampled ~ relapse*local_histology")
        .check()
        .unbalanced
    )


@pytest.mark.parametrize("size", [3000, 300_000])
@pytest.mark.parametrize("kind", ["tails", "opposite", "level", "date", "gaps"])
def test_other_shapes_of_dependence_are_found(kind, size):
    rng = np.random.default_rng(0)
    v, y = rng.normal(size=size), rng.integers(2, size=size)
    column, favoured = {
        "tails": (v, np.abs(v) > 1.3),
        "opposite": (v, (v > 0) == y),
        "level": (np.digitize(v, [-1, -0.2, 0.2, 1]).astype(str), np.abs(v) < 0.2),
        "date": (pd.Timestamp("2020-01-01") + pd.to_timedelta(100 * v, "D"), v > 0),
        "gaps": (np.where(v > 0.5, np.nan, y), v < 0.5),
    }[kind]
    sampled = rng.random(size) < np.where(favoured, 900, 300) / size
    with pytest.warns(WARNING, match="depends on 'v', which"):
        two_phase(pd.DataFrame({"y": y, "v": column, "sampled": sampled}), "y")


def test_columns_that_result_from_sampling_are_left_out(children):
    flag, rng = children["sampled"], np.random.default_rng(0)
    design = two_phase(
        children.assign(
            assayed=pd.Series(pd.date_range("2020", periods=4088)).where(flag),
            subcohort=flag & ((children["relapse"] == 0) | (rng.random(4088) < 0.1)),
            weight=two_phase(children).weights.reindex(children.index, fill_value=0),
            laboratory=np.where(flag, rng.choice(["a", "b"], 4088), ""),
            number=flag.rank(method="first").astype(int),
            lists=[[i] for i in range(4088)],
        )
    )
    check = design.check()
    assert check.phase_one == ["relapse", "stage", "local_histology", "lists"]


def test_a_placeholder_gets_both_remedies_and_is_never_taken_as_known(children):
    children["bad"] = (children["histology"] == "unfavorable") * 1
    children["code"] = (
        children["bad"].where(children["sampled"], -9) + children["stage"] * children["sampled"]
    )
    with pytest.warns(WARNING, match=r"add it to strata=.*phase_two=\[.*'code'"):
        design = two_phase(children)
    assert {"bad", "code", "histology"} <= set(design.check().phase_two)
    with pytest.raises(ValueError, match="'code' has one value outside"):
        design.calibrate("~ code")
    named = two_phase(children, phase_two=["bad", "code"])
    assert odds_ratio(named) == pytest.approx(5.51, abs=0.005)
    with pytest.raises(ValueError, match="'bad' is missing in 2,946"):
        named.calibrate("~ bad")
    with pytest.raises(tp.OptionError, match="known for everyone"):
        two_phase(children, phase_two="relapse")


def test_the_table_and_its_figure(children):
    design = two_phase(children, "~ relapse", check=False)
    table = design.check().to_frame()
    expected = children.groupby("sampled")["stage"].mean()
    estimate = design.mean("stage").estimate.item()
    assert_allclose(table.loc["stage"][:4], [*expected[::-1], estimate, children["stage"].mean()])
    assert table.loc["local_histology: unfavorable", "weighted gap"] > 1
    assert table.loc["relapse", "weighted gap"] == pytest.approx(0)
    assert [t.get_text() for t in design.check().plot().get_yticklabels()] == list(table.index)


def test_the_bound_holds_for_exact_tails():
    for total, marked, drawn in [(50, 3, 20), (4000, 12, 300), (1000, 500, 100)]:
        law, counts = stats.hypergeom(total, marked, drawn), np.arange(min(marked, drawn) + 1)
        bounds = np.exp(_log_tail(counts - law.mean(), law.var()))
        assert (2 * np.minimum(law.sf(counts - 1), law.cdf(counts)) <= bounds * (1 + 1e-9)).all()


def test_sound_designs_raise_no_alarm():
    assert not any(raises_alarm(number) for number in range(40))


def test_everyone_sampled_names_the_likely_cause(children):
    with pytest.warns(WARNING, match=r"All 1,142 rows.*dropna\(\)"):
        two_phase(children.dropna())
    sample = children.query("sampled")
    with pytest.warns(WARNING, match="counts were made from the sample"):
        tp.TwoPhaseDesign(
            sample, STRATA, counts=sample[["relapse", "local_histology"]].value_counts()
        )


def test_rows_that_a_join_repeated(children):
    children["child"] = children.index
    assays = pd.DataFrame({"run": [1, 2] * 1142}, children.index[children["sampled"]].repeat(2))
    joined = children.join(assays)
    with pytest.raises(ValueError, match="repeated in 'child'"):
        two_phase(joined.reset_index(drop=True), id="child")
    with pytest.warns(WARNING, match="1,142 sampled rows repeat"):
        two_phase(joined.drop(columns="child"))
    sample = joined.query("sampled")
    with pytest.raises(ValueError, match="repeated in 'child'"):
        tp.CaseControlDesign(sample, "relapse", 0.1, id="child")
    stacked = pd.concat(g.reset_index(drop=True) for _, g in sample.groupby("relapse"))
    assert len(tp.CaseControlDesign(stacked, "relapse", 0.1).data) == 2284


def test_weights_that_are_not_counts(children):
    design = two_phase(children)
    with pytest.warns(WARNING, match="most likely probabilities"):
        tp.WeightedDesign(design.data, weights=1 / design.weights)
    scaled = tp.WeightedDesign(design.data, weights=design.weights / design.weights.mean())
    with pytest.raises(ValueError, match="Pass population="):
        scaled.total("relapse")
    assert scaled.total("relapse", population=4088).estimate.item() == pytest.approx(571)


@pytest.mark.parametrize("codes", [[1, 2, 1], [0, 1, 9], [1, 2, 9]])
def test_a_coded_outcome_asks_for_the_event(children, codes):
    children["y"] = np.take(codes, np.where(children.index % 50, children["relapse"], 2))
    design = two_phase(children, check=False)
    with pytest.raises(ValueError, match="event="):
        tp.fit("y ~ histology", design, family="poisson")
    assert tp.fit("I(y) ~ histology", design, family="poisson").nobs == 1142


def test_the_designs_event_is_used():
    sample = tp.datasets.leprosy().query("sampled")
    usual = tp.CaseControlDesign(sample, "leprosy", 0.004)
    turned = tp.CaseControlDesign(
        sample.assign(leprosy=1 - sample["leprosy"]), "leprosy", 0.004, event=0
    )
    assert_allclose(*(tp.fit("leprosy ~ scar", each).predict() for each in (usual, turned)))
    assert_allclose(*(tp.auc("leprosy", "age", each).estimate for each in (usual, turned)))


def test_ml_does_not_advise_adjusting_for_the_outcomes_proxy(children):
    with pytest.raises(ValueError, match=r"Use method='weighted'.*proxy"):
        tp.fit("I(histology == 'unfavorable') ~ stage", two_phase(children), method="ml")


def test_in_sample_risks_are_named(children):
    design = two_phase(children)
    result = tp.fit(FORMULA, design)
    for risks in (result.predict(), result.predict(design.data), result.predict(children)):
        with pytest.warns(WARNING, match="in-sample.*cross_validate"):
            assert "in-sample" in str(tp.auc("relapse", risks, design))
    others = tp.datasets.wilms(complete=True).sample(frac=1, random_state=0, ignore_index=True)
    assert not tp.auc(others["relapse"], result.predict(others)).notes


@pytest.mark.parametrize("is_discrete", [False, True])
def test_compare_names_an_overlap(children, design, is_discrete):
    result = tp.fit(FORMULA, two_phase(children)) if is_discrete else tp.fit("y ~ x", design)
    rows = result.model.design.data
    for test in (rows[1:], rows.sample(frac=1, random_state=0, ignore_index=True)):
        with pytest.warns(WARNING, match="hold rows that 'a' was fitted to"):
            tp.compare({"a": result}, test)


@pytest.mark.parametrize("size", [1000, 60_000])
def test_changing_the_array_behind_a_frame(size):
    rng = np.random.default_rng(0)
    x = rng.normal(size=size)
    columns = {
        "x": x,
        "y": 1 * (rng.random(size) < special.expit(x)),
        "sampled": rng.random(size) < 0.3,
    }
    frame = pd.DataFrame(columns, copy=False)
    designs = two_phase(frame, "y"), tp.WeightedDesign(frame, weights=np.ones(size))
    before = [each.mean("x").estimate.item() for each in (*designs, designs[0].calibrate("x"))]
    x += 1
    assert [each.mean("x").estimate.item() for each in designs] == before[:2]
    if size > 50_000 and int(pd.__version__[0]) >= 3:  # under older pandas, every frame is copied
        with pytest.raises(ValueError, match="'x' has changed"):
            designs[0].calibrate("x")
    else:
        assert designs[0].calibrate("x").mean("x").estimate.item() == before[2]
