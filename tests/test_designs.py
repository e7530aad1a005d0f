import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import twophase as tp


def two_phase(frame, strata="~ y"):
    return tp.TwoPhaseDesign(frame, strata, subset="sampled")


def test_table_weights_and_effective_size(small):
    design = two_phase(small)
    assert design.table.to_numpy().tolist() == [[1000, 40, 0.04, 25], [40, 40, 1, 1]]
    assert design.weights.index.equals(design.data.index)
    assert design.effective_size == pytest.approx(1040**2 / (40 * 625 + 40))
    assert "1 to 25" in str(design)


def test_total_of_a_subgroup_keeps_the_whole_design(small):
    design = two_phase(small.assign(marked=(small["y"] == 0) & (small["x"] == 1)))
    for table in (design.total("~ marked"), design.total("~ x", subset="y == 0")):
        row = table.to_frame().iloc[0]
        assert (row["estimate"], round(row["se_phase_two"], 2)) == (250, 67.94)


def test_variance_is_that_of_all_possible_samples():
    from itertools import combinations

    values = np.array([1.0, 4, 2, 8, 5, 7])
    frame, estimates, variances = pd.DataFrame({"v": values}), [], []
    for rows in combinations(range(6), 3):
        row = tp.TwoPhaseDesign(frame, None, subset=np.isin(range(6), rows)).total("v").to_frame()
        estimates.append(row["estimate"].item())
        variances.append(row["se_phase_two"].item() ** 2)
    assert np.mean(estimates) == pytest.approx(values.sum())
    assert np.mean(variances) == pytest.approx(np.var(estimates))


COUNTS = {
    "frame": lambda c: c.groupby(["y", "g"]).size().reset_index(name="count")[::-1],
    "value_counts": lambda c: c[["g", "y"]].value_counts(),
    "crosstab": lambda c: pd.crosstab(c["g"], c["y"]),
    "transposed": lambda c: pd.crosstab(c["y"], c["g"]),
    "finer": lambda c: c[["z", "g", "y"]].value_counts(),
    "floats": lambda c: c.astype({"y": float})[["y", "g"]].value_counts(),
    "text": lambda c: c.astype({"y": str})[["y", "g"]].value_counts(),
    "dict": lambda c: c[["y", "g"]].value_counts().to_dict(),
}


@pytest.mark.parametrize("form", COUNTS)
def test_counts_are_matched_by_label(cohort, form):
    flagged = two_phase(cohort, "~ y + g")
    counted = tp.TwoPhaseDesign(flagged.data, "~ y + g", counts=COUNTS[form](cohort))
    pd.testing.assert_frame_equal(counted.table, flagged.table)


@pytest.mark.parametrize(
    ("counts", "message"),
    [
        ({0: 1000}, r"no entry for the stratum \(y=1\)"),
        ({0: 1000, 1: 30}, r"\(y=1\) has 40 sampled rows"),
        ({0: 1000, 1: 40, 2: 5}, "y=2"),
        ({"no": 1000, "yes": 40}, "y='no'"),
        ({0: 0.96, 1: 0.04}, "whole numbers"),
        ([1000, 40], "by label"),
        (pd.DataFrame({"y": [0, 1, 1], "count": [1000, 20, 20]}), "more than once"),
        (pd.DataFrame({"y": [0, 1], "n": [1000, 40]}), "no column 'count'"),
    ],
)
def test_bad_counts(small, counts, message):
    with pytest.raises((ValueError, TypeError), match=message):
        tp.TwoPhaseDesign(small.query("sampled"), "~ y", counts=counts)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda f: f.assign(sampled=f["y"] == 1), r"Nobody was sampled in the stratum \(y=0\)"),
        (lambda f: f.assign(y=f["y"].where(f.index != 500)), "'y' is missing in 1 of"),
        (lambda f: f.assign(sampled=f["sampled"].where(f.index != 500)), "'sampled' is missing"),
        (lambda f: f.assign(sampled=f["sampled"] + 1), "'sampled' must be .* 1, 2"),
    ],
)
def test_bad_strata_and_flags(small, change, message):
    with pytest.raises(ValueError, match=message):
        two_phase(change(small))


def test_flag_forms_agree(small):
    frame = small.assign(word=np.where(small["sampled"], "Yes", "No"), number=1 * small["sampled"])
    forms = ["word", "number", "number == 1", "x.notna()", frame["sampled"][::-1]]
    for flag in [*forms, frame["sampled"].tolist()]:
        assert tp.TwoPhaseDesign(frame, "y", subset=flag).data.index.tolist() == list(range(80))
    with pytest.raises(ValueError, match="missing in 960 rows"):
        tp.TwoPhaseDesign(frame, "y", subset="x >= 0")


@pytest.mark.parametrize("method", ["weighted", "prior", "ml"])
def test_one_sampled_row_is_refused_only_when_a_variance_is_asked_for(small, method):
    extra = pd.DataFrame({"y": [0] * 50 + [1], "x": 1.0, "z": 1})
    frame = pd.concat([small.assign(z=0), extra.assign(sampled=extra.index >= 49)])
    result = tp.fit("y ~ x", two_phase(frame, "~ y + z"), method=method)
    assert np.isfinite(result.params).all()
    with pytest.raises(ValueError, match=r"stratum \(y=0, z=1\) has only 1 .* Merge"):
        result.bse  # noqa: B018
    one_of_one = frame[(frame["z"] == 0) | frame["sampled"]]
    assert np.isfinite(tp.fit("y ~ x", two_phase(one_of_one, "~ y + z"), method=method).bse).all()


def test_designs_are_immutable(small):
    design = two_phase(small)
    before = tp.fit("y ~ x", design).params
    small.loc[:30, "x"] = 0
    data, weights = design.data, design.weights
    data.loc[:, "x"], weights.iloc[:] = 1.0, 7.0
    with pytest.raises(AttributeError):
        design.weights = weights
    assert_allclose(tp.fit("y ~ x", pickle.loads(pickle.dumps(design))).params, before)


@pytest.mark.parametrize("prevalence", [0, 1, 5, -0.1, "5%", np.nan])
def test_bad_prevalence(small, prevalence):
    with pytest.raises(ValueError, match="strictly between 0 and 1"):
        tp.CaseControlDesign(small.query("sampled"), "y", prevalence)


@pytest.mark.parametrize(
    ("kind", "value"),
    [("probs", 1.5), ("probs", 0), ("weights", 0), ("weights", -1), ("weights", np.nan)],
)
def test_bad_weights(kind, value):
    with pytest.raises(ValueError, match=f"{kind} must be .* 'w' has"):
        tp.WeightedDesign(pd.DataFrame({"w": [1, value], "y": [0, 1]}), **{kind: "w"})


def test_a_design_asks_for_what_it_cannot_know(small):
    sample = small.query("sampled")
    design = tp.CaseControlDesign(sample, "y", 40 / 1040)
    with pytest.raises(ValueError, match="population="):
        design.total("~ x")
    with pytest.raises(ValueError, match="totals="):
        design.calibrate("~ x")
    with pytest.raises(ValueError, match="strata="):
        tp.WeightedDesign(sample, weights=design.weights).bias("y")
    assert design.total("~ x", population=1040).estimate["x"] == pytest.approx(270)
    sized = tp.CaseControlDesign(sample, "y", 40 / 1040, population=1040)
    assert_allclose(sized.table, two_phase(small).table)


def test_frequency_matching_recovers_the_population(cohort):
    sample = cohort[(cohort["y"] == 1) | cohort["sampled"]]
    rates, expected = cohort.groupby("z")["y"].mean(), cohort[["y", "z"]].mean()
    from_cases = tp.CaseControlDesign(sample, "y", rates, strata="~ z")
    sized = tp.CaseControlDesign(
        sample, "y", rates, strata="z", population=cohort["z"].value_counts()
    )
    for design in (from_cases, sized):
        assert_allclose(design.mean("~ y + z").estimate, expected)
    # The share of a stratum is uncertain only where it comes from the cases.
    share, cases = expected["z"], cohort.groupby("z")["y"].sum()
    binomial_error = share * (1 - share) * np.sqrt((1 / cases).sum())
    assert from_cases.mean("z").se["z"] == pytest.approx(binomial_error)
    assert sized.mean("z").se["z"] < 1e-12
    with pytest.raises(ValueError, match="in each stratum"):
        tp.CaseControlDesign(sample, "y", 0.1, strata="~ z")


@pytest.mark.parametrize(("small_sample", "tolerance"), [(False, 0.01), (True, 0.02)])
def test_a_saturated_selection_model_is_the_stratified_design(cohort, small_sample, tolerance):
    modelled = tp.SelectionModelDesign(cohort, "sampled ~ y*z", small_sample=small_sample)
    design = tp.TwoPhaseDesign(cohort, "~ y + z", subset="sampled", small_sample=small_sample)
    assert_allclose(modelled.weights, design.weights, rtol=1e-8)
    ours, theirs = (tp.fit("y ~ x + g", each) for each in (modelled, design))
    assert_allclose(ours.params, theirs.params, atol=1e-8)
    assert_allclose(ours.bse, theirs.bse, rtol=tolerance)  # n against n - 1 in each stratum


def test_selection_model_refuses_a_group_that_cannot_be_sampled(cohort):
    cohort["sampled"] &= cohort["g"] != "c"
    with pytest.raises(ValueError, match=r"no chance of being sampled .* 'g'"):
        tp.SelectionModelDesign(cohort, "sampled ~ y + g")


@pytest.mark.parametrize(
    ("rates", "kind"),
    [
        ([0.3, 0.3, 0.3, 0.3], "none"),
        ([0.1, 0.1, 0.9, 0.9], "label"),
        ([0.1, 0.8, 0.1, 0.8], "feature"),
        ([0.1, 0.5, 0.6, 1.0], "complete"),
    ],
)
def test_kinds_of_selection(cohort, rates, kind):
    sizes = (cohort[["y", "z"]].value_counts().sort_index() * rates).round()
    found = tp.draw(cohort, "~ y + z", sizes, seed=1).bias("y")
    assert found.kind == kind
    assert "local" in str(found)
    assert "global" in str(found)


@pytest.mark.parametrize(
    ("terms", "kind"), [("1", "none"), ("y", "label"), ("z", "feature"), ("y + z", "complete")]
)
def test_kinds_of_selection_in_a_model(cohort, terms, kind):
    assert tp.SelectionModelDesign(cohort, f"sampled ~ {terms}").bias("y").kind == kind


def test_plot_shows_the_shares(small, cohort):
    widths = [bar.get_width() for bar in two_phase(small).plot().patches]
    assert_allclose(widths, [100 * 1000 / 1040, 100 * 40 / 1040, 50, 50])
    unstratified = tp.WeightedDesign(cohort, probs="p").plot()
    assert sum(bar.get_width() for bar in unstratified.patches) == pytest.approx(200)


@pytest.mark.parametrize("method", ["raking", "linear"])
def test_calibration_meets_totals(cohort, design, method):
    calibrated = design.calibrate("~ age", method=method).calibrate("~ proxy", method=method)
    table = calibrated.total("~ age + proxy").to_frame()
    assert_allclose(table["estimate"], cohort[["age", "proxy"]].sum())
    assert_allclose(table["se_phase_two"], 0, atol=1e-6)
    counted = tp.TwoPhaseDesign(design.data, "~ y + z", counts=design.table["cohort"])
    stated = counted.calibrate(
        "~ age + proxy", method=method, totals=cohort[["age", "proxy"]].sum()
    )
    assert_allclose(stated.weights, calibrated.weights)
    assert tp.auc("y", "x", calibrated).se < tp.auc("y", "x", design).se


def test_totals_that_cannot_be_met_are_named(cohort):
    design = two_phase(cohort.assign(rare=(~cohort["sampled"] & (cohort["age"] > 68)) * 1))
    with pytest.raises(ValueError, match="totals of 'rare'"):
        design.calibrate("~ age + rare")
    with pytest.raises(ValueError, match="'age'"):
        design.calibrate("~ age", totals={"age": 1500 * 90})
