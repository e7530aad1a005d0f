"""Cox models, risks and curves, against R and against values worked by hand."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from conftest import REFERENCE
from numpy.testing import assert_allclose
from scipy import special

import twophase as tp

R = json.loads((REFERENCE / "survival.json").read_text())
FORMULA, NEW = "Surv(time, died) ~ x + z", pd.DataFrame({"x": [0, 1.5], "z": [0, 1]})
MODELS = {
    "plain": FORMULA,
    "entry": "Surv(age, age + time, died) ~ x + z + strata(site)",
    "offset": "Surv(time, died) ~ x + C(site) + offset(shift)",
}


@pytest.fixture
def eight():
    times, died = [1, 2, 2, 2, 3, 4, 5, 6], np.array([1, 1, 1, 0, 1, 0, 1, 0])
    return pd.DataFrame(
        {
            "id": range(8),
            "time": times,
            "died": died,
            "x": [1, 1, 0, 1, 0, 1, 0, 0],
            "w": 4 - 3 * died,
        }
    )


def everyone(frame, **options):
    return tp.TwoPhaseDesign(
        frame, None, subset="x == x", small_sample=False, check=False, **options
    )


def case_cohort(frame, **options):
    return tp.CaseCohortDesign(
        frame, outcome="died", subcohort="subcohort", strata="~ z", **options
    )


@pytest.mark.parametrize("method", ["weighted", "none"])
@pytest.mark.parametrize("ties", ["efron", "breslow"])
@pytest.mark.parametrize("name", MODELS)
def test_equal_to_r(followed, name, ties, method):
    result = tp.fit(
        MODELS[name], case_cohort(followed, small_sample=False), ties=ties, method=method
    )
    order = np.roll(range(3), 1) if name == "offset" else range(2)  # patsy puts factors first
    assert_allclose(result.params.iloc[order], R[method][name][ties]["params"], atol=1e-8)
    assert_allclose(result.cov_params().iloc[order, order], R[method][name][ties]["cov"], atol=1e-8)


def test_eight_rows(eight):
    for ties, expected in [("efron", [0.4262896, 0.9025359]), ("breslow", [0.4136310, 0.8621851])]:
        result = tp.fit("Surv(time, died) ~ x", everyone(eight), ties=ties)
        assert_allclose([result.params["x"], result.bse["x"]], expected, atol=1e-7)
        assert ties.title() in str(result)
    design = tp.TwoPhaseDesign(eight, "died", counts={0: 12, 1: 5}, small_sample=False)
    result = tp.fit("Surv(time, died) ~ x", design)
    assert_allclose([result.params["x"], result.bse["x"]], [-0.1202547, 1.3052368], atol=1e-7)
    row = design.survival("Surv(time, died)").at(3).iloc[0]
    assert_allclose(
        row[["survival", "rows at risk", "weighted at risk"]], [0.7411765, 4, 10], atol=1e-7
    )


@pytest.mark.parametrize(
    "times", [[0, 2, 2, 2, 3, 4, 5, 6], [0.1, 0.2, 0.2, 0.3 - 0.1, 0.3, 0.4, 0.5, 0.6]]
)
def test_a_time_of_zero_and_a_tie_in_floating_point(eight, times):
    result = tp.fit("Surv(time, died) ~ x", everyone(eight.assign(time=times)))
    assert result.params["x"] == pytest.approx(0.4262896)


def split(frame, at):
    later = frame[frame["time"] > at]
    early = frame.assign(
        start=0, time=frame["time"].clip(upper=at), died=frame["died"] * (frame["time"] <= at)
    )
    return pd.concat([later.assign(start=at), early], ignore_index=True)


def test_a_persons_intervals_count_as_one_person(eight, followed):
    formula = "Surv(start, time, died) ~ x"
    assert tp.fit(formula, everyone(split(eight, 1.5), id="id")).bse["x"] == pytest.approx(
        0.9025359
    )
    options, long = {"small_sample": False, "id": "id"}, split(followed, 3)
    whole, design = tp.fit(FORMULA, case_cohort(followed, **options)), case_cohort(long, **options)
    assert_allclose(tp.fit(formula + " + z", design).to_frame(), whole.to_frame())
    changing = tp.fit(
        "Surv(start, time, died) ~ I(x * (start == 0)) + I(x * (start > 0))",
        case_cohort(long, id="id"),
    )
    later = tp.fit("Surv(time, died) ~ x", case_cohort(followed), subset="time > 3")
    assert changing.params.iloc[1] == pytest.approx(later.params["x"])
    assert changing.check_model().df_num == 2
    with pytest.raises(ValueError, match="'time' changes over"):
        design.mean("time")
    with pytest.raises(ValueError, match="or after the event"):
        tp.fit(
            formula,
            case_cohort(long.assign(died=long.groupby("id")["died"].transform("max")), id="id"),
        )
    with pytest.raises(ValueError, match="do not overlap"):
        case_cohort(long.assign(start=long["start"] / 2), id="id")


def test_the_sampled_rows_with_the_cohorts_size(followed):
    sample, sizes = followed.query("subcohort or died == 1"), followed["z"].value_counts()
    assert_allclose(
        *(
            tp.fit(FORMULA, d).to_frame()
            for d in (case_cohort(followed), case_cohort(sample, cohort_size=sizes))
        )
    )
    several = tp.CaseCohortDesign(followed, "status", "subcohort", "z", event=1)
    assert_allclose(several.weights, case_cohort(followed).weights)


def test_a_late_entrant_with_a_huge_hazard_does_not_cancel_the_rest(eight):
    late = pd.DataFrame({"start": 10, "time": [11, 12], "died": [1, 0], "x": 0, "shift": 60})
    frame = pd.concat([eight.assign(start=0, shift=0), late], ignore_index=True)
    result = tp.fit("Surv(start, time, died) ~ x + offset(shift)", everyone(frame))
    assert_allclose([result.params["x"], result.bse["x"]], [0.4262896, 0.9025359], atol=1e-7)


def test_risks_equal_survfit(followed):
    design = case_cohort(followed)
    pure = tp.fit(FORMULA, design, ties="breslow")
    assert_allclose(pure.predict(NEW, time=5), R["risk"], rtol=1e-7)
    absolute = tp.fit("Surv(time, status) ~ x + z", design, event=1, ties="breslow")
    assert_allclose(absolute.predict(NEW, time=5), R["absolute_risk"], rtol=1e-6)
    for result in (pure, absolute):
        table = result.get_prediction(NEW, time=5).to_frame()
        assert (table["mean_ci_lower"] < table["mean"]).all()
        result.remove_data()
        assert_allclose(pickle.loads(pickle.dumps(result)).predict(NEW, time=5), table["mean"])


def test_curves_equal_survfit(followed):
    two = case_cohort(followed)
    design = tp.WeightedDesign(two.data, weights=two.weights, small_sample=False)
    scale = np.sqrt(1 - 1 / len(two.data))  # survfit has no n/(n - 1)
    km = design.survival("Surv(time, died) ~ z").at([2, 5])
    assert_allclose(
        [km["survival"], scale * km["se"], km["weighted at risk"]], list(R["km"].values())
    )
    aj = design.survival("Surv(age, age + time, status) ~ 1", event=1).at([55, 60])
    assert_allclose([aj["risk"], scale * aj["se"]], list(R["aj"].values()))
    index = tp.concordance("Surv(time, died)", two.data["x"].round(), two)
    assert index.estimate.item() == pytest.approx(R["concordance"])


def test_curves_have_a_test_a_figure_and_limits_before_any_event(followed, tmp_path):
    design = case_cohort(followed)
    curves = design.survival("Surv(time, died) ~ z")
    wald = tp.fit("Surv(time, died) ~ z", design).tvalues["z"] ** 2
    assert curves.test().statistic == pytest.approx(wald, rel=0.2)
    assert 0.9 < curves.at(0.1)["lower"].max() < 1
    assert [t.get_text() for t in curves.plot().get_legend().get_texts()] == ["z=0", "z=1"]
    fits = {f: tp.fit(f"Surv(time, died) ~ {f}", design) for f in ("z", "z + x")}
    comparison = tp.compare(fits, time=5, folds=5, seed=1)
    assert comparison.test("z + x").difference > 0.03
    page = tp.report(comparison, curves, fits["z"].check_model(), path=tmp_path / "r.html")
    assert "hazard ratio" in page.read_text(encoding="utf-8")


def test_a_changing_hazard_ratio_is_found():
    rng = np.random.default_rng(0)
    cohort = pd.DataFrame({"z": rng.integers(2, size=6000), "x": rng.normal(size=6000)})
    times = 30 * rng.weibull(np.where(cohort["z"], 0.7, 1.4))
    cohort = cohort.assign(time=times.clip(max=3), died=times < 3, subcohort=rng.random(6000) < 0.1)
    check = tp.fit(FORMULA, case_cohort(cohort)).check_model()
    assert check.terms.loc["z", "pvalue"] < 1e-4 < 0.01 < check.terms.loc["x", "pvalue"]
    first, *_, last = check.periods.xs("z", level=1)["estimate"]
    assert first > last + 0.5
    assert check.plot().get_xscale() == "log"


def test_metrics_at_a_horizon(eight, followed):
    assert tp.auc(
        "Surv(time, died)", [8, 2, 7, 5, 4, 6, 1, 3], eight, time=3
    ).estimate == pytest.approx(0.7450980)
    # With a risk of a half for all, twice observed/expected is one less Kaplan and Meier's curve.
    design = case_cohort(followed, small_sample=False)
    ratio = tp.performance(
        "Surv(time, died)", 0 * design.weights + 0.5, design, time=6.1
    ).to_frame()
    curve = design.survival("Surv(time, died)").at(6.1, kind="risk")
    assert_allclose(ratio.loc["observed/expected"][:2] / 2, curve.iloc[0, :2])
    uncensored = followed.query("status == 1 or time >= 2").assign(
        risk=lambda f: special.expit(f["x"])
    )
    binary = tp.performance(
        (uncensored["died"] == 1) & (uncensored["time"] <= 2), uncensored["risk"]
    )
    assert_allclose(
        tp.performance("Surv(time, died)", "risk", uncensored, time=2).estimate, binary.estimate
    )


@pytest.mark.parametrize(
    ("change", "formula", "message"),
    [
        ({"died": lambda f: f["died"] + 1}, FORMULA, "Say which one is the event"),
        ({}, "Surv(time, status) ~ x", "name the cause with event="),
        ({"time": lambda f: f["time"] - 1}, FORMULA, "'time' is negative in the rows"),
        ({}, "Surv(age, time, died) ~ x", "not after the entry 'age'"),
        ({"time": pd.Timestamp("2020")}, FORMULA, "'time' holds dates"),
        ({}, "Surv(time) ~ x", r"Write Surv\(time, status\)"),
    ],
)
def test_bad_times_and_statuses(followed, change, formula, message):
    with pytest.raises(ValueError, match=message):
        tp.fit(formula, everyone(followed.assign(**change)))


def test_what_is_refused(followed):
    design = case_cohort(followed)
    with pytest.raises(tp.OptionError, match="Only Cox regression"):
        tp.fit(FORMULA, design, learner="forest")
    for time, message in [(None, "Pass time="), (365, "past all follow-up")]:
        with pytest.raises(tp.OptionError, match=message):
            tp.fit(FORMULA, design).predict(NEW, time=time)


def test_a_level_with_no_event(followed):
    followed["safe"] = (followed["died"] == 0) & (followed["site"] == 1)
    with pytest.warns(tp.TwoPhaseWarning, match="Separation in 'safe'"):
        result = tp.fit("Surv(time, died) ~ safe + x", case_cohort(followed))
    expected = tp.fit("Surv(time, died) ~ x", case_cohort(followed), subset="not safe")
    assert_allclose(result.params, [-np.inf, expected.params["x"]], rtol=1e-6)


def test_clusters_and_grouped_rows(followed):
    followed = followed.assign(clinic=followed["id"] % 20, n=1 + followed["id"] % 3)
    assert tp.fit(FORMULA, case_cohort(followed, cluster="clinic")).df.max() <= 19
    expanded = followed.loc[followed.index.repeat(followed["n"])].reset_index(drop=True)
    designs = case_cohort(followed, frequency="n"), case_cohort(expanded, check=False)
    assert_allclose(*(tp.fit(FORMULA, d).to_frame() for d in designs), rtol=1e-6)
