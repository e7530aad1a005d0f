import json
import subprocess
import sys
import time
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import twophase as tp
from twophase import study
from twophase.study.populations import SCENARIOS

SMALL = {
    "classifiers": ["logistic"],
    "methods": ["bagging", "parametric", "prior"],
    "sampled": 200,
    "population_size": 10_000,
    "test_size": 2000,
    "n_estimators": 5,
    "progress": False,
}


def same(first, second):
    pd.testing.assert_frame_equal(*(r.records.drop(columns="seconds") for r in (first, second)))


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_populations_are_as_specified(scenario):
    frame = study.simulate(scenario, 50_000, seed=1)
    assert_allclose(frame[["y", "exposed"]].mean(), 0.1, atol=0.005)
    line = smf.ols("np.log(risk / (1 - risk)) ~ exposed + x1 + x2 + x3 + x4 + x5", frame).fit()
    assert (line.rsquared > 1 - 1e-9) == (scenario != "nonlinear")
    assert (frame["x1"].corr(frame["x2"]) > 0.25) == (scenario == "correlated")
    if scenario != "nonlinear":
        assert line.params["exposed"] == pytest.approx(np.log(0.5))
        assert line.params.iloc[2:].abs().max() <= 0.15


def test_analyses_equal_a_linear_model_and_a_paired_t_test():
    results = study.run(["normal", "poisson"], 5, **SMALL)
    rows = results.records.query("population == 'poisson'")
    line = smf.ols("auc ~ C(method, Treatment('none'))", rows).fit()
    effects = results.effects().loc["poisson"].loc["logistic"].sort_index()
    assert_allclose(effects[["lower", "upper"]], line.conf_int().iloc[1:])
    wide = rows.pivot(index="repetition", columns="method", values="auc")
    limits = stats.ttest_rel(wide["prior"], wide["none"]).confidence_interval()
    assert_allclose(
        results.paired().loc[("poisson", "logistic", "prior"), ["lower", "upper"]], limits
    )
    normal = results.records.query("population == 'normal'")
    wide = normal.pivot(index="repetition", columns="method", values="auc")
    low, high = stats.ttest_rel(wide["parametric"], wide["none"]).confidence_interval()
    verdict = "better" if low > 0 else "worse" if high < 0 else "unclear"
    assert results.table1().to_frame().loc["parametric", "logistic"] == verdict
    assert len(results.plot().axes) == 2
    assert len(results.to_frame()) == 8


def test_every_classifier_and_method_runs_on_an_own_population(cohort):
    cohort = cohort.assign(a=1 * (cohort["age"] < 45), b=1 * (cohort["age"] > 55))  # never both
    population = study.Population(cohort, "y", "z", ["x", "g", "a", "b"])
    records = study.run(population, 1, sampled=150, n_estimators=4, progress=False).records
    assert records.groupby("classifier").size().to_dict() == {
        "forest": 12,
        "interactions": 10,
        "logistic": 10,
        "naive_bayes": 10,
    }
    assert records["auc"].between(0.3, 0.8).all()


def test_a_killed_run_resumes_and_loses_nothing(tmp_path):
    path = tmp_path / "study.jsonl"
    script = (
        f"import twophase as tp; tp.study.run('normal', 10**4, path={str(path)!r}, **{SMALL!r})"
    )
    with subprocess.Popen([sys.executable, "-c", script]) as process:
        while process.poll() is None and not (path.exists() and path.read_text().count("\n") > 3):
            time.sleep(0.01)
        process.kill()
    kept = path.read_text().rpartition("\n")[0]
    path.write_text(kept + '\n{"population":"normal","repeti')
    count = kept.count("\n") + 2
    same(study.run("normal", count, path=path, **SMALL), study.run("normal", count, **SMALL))
    assert path.read_text().startswith(kept)
    assert len(path.read_text().splitlines()) == count + 1
    assert study.read(path).records["repetition"].nunique() == count


def test_other_settings_and_other_files_are_refused(cohort, tmp_path):
    path = tmp_path / "study.jsonl"
    study.run(study.Population(cohort, "y", "z", ["x"]), 1, path=path, **SMALL)
    before = path.read_text()
    with pytest.raises(ValueError, match="sampled was 200 and is now 100"):
        study.run(
            study.Population(cohort, "y", "z", ["x"]), 1, path=path, **SMALL | {"sampled": 100}
        )
    with pytest.raises(ValueError, match="populations was"):
        study.run(study.Population(cohort[1:], "y", "z", ["x"]), 1, path=path, **SMALL)
    assert path.read_text() == before
    path.write_text("my notes")
    with pytest.raises(ValueError, match="not a study file"):
        study.run("normal", 1, path=path, **SMALL)
    assert path.read_text() == "my notes"


def test_the_committed_results_of_format_1_open_whole():
    files = list((Path(__file__).parents[1] / "benchmarks" / "results").glob("*.jsonl"))
    assert files
    for path in files:
        fits = sum(len(json.loads(line)["fits"]) for line in path.read_text().splitlines()[1:])
        assert len(study.read(path).records) == fits > 0


@pytest.mark.filterwarnings("ignore")
def test_serial_parallel_and_dask_agree_though_a_worker_dies(design):
    import os
    import threading

    from distributed import Client, LocalCluster

    def ensemble():
        return tp.fit(
            "y ~ x + g", design, method="parametric", learner="forest", n_estimators=8, seed=1
        ).predict()

    serial, risks = study.run("normal", 30, **SMALL), ensemble()
    same(study.run("normal", 30, n_jobs=2, **SMALL), serial)
    cluster = LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    )
    with cluster, Client(cluster) as client, joblib.parallel_config(backend="dask"):
        victim = min(client.run(os.getpid).values())

        def kill_when_busy():
            deadline = time.monotonic() + 60
            while not any(client.processing().values()) and time.monotonic() < deadline:
                time.sleep(0.01)
            os.kill(victim, 9)

        killer = threading.Thread(target=kill_when_busy)
        killer.start()
        same(study.run("normal", 30, **SMALL), serial)
        killer.join()
        assert cluster.scheduler.n_tasks > 0
        assert_array_equal(ensemble(), risks)


def test_the_hepatitis_path_on_a_made_up_table(monkeypatch):
    from sklearn.utils import Bunch

    made_up = study.simulate("normal", 6000, seed=1)
    names = {"x1": "ALBUMIN", "x2": "ALK_PHOSPHATE", "x3": "PROTIME", "x4": "AGE", "x5": "SGOT"}
    table = made_up[list(names)].rename(columns=names)
    table["SEX"] = pd.Categorical.from_codes(made_up["exposed"], ["female", "male"])
    table["Class"] = pd.Categorical.from_codes(1 - made_up["y"], ["DIE", "LIVE"])
    monkeypatch.setattr(
        "sklearn.datasets.fetch_openml", lambda data_id, **_: {269: Bunch(frame=table)}[data_id]
    )
    assert_array_equal(study.load("hepatitis").frame["died"], made_up["y"])
    result = study.application(classifiers=["logistic", "forest"], sampled=200, n_estimators=5)
    table = result.to_frame()
    assert (table["verdict"] != "").equals(table["pvalue"] < 0.05 / 7)
    assert result.cross_table().to_frame()["sampled"].sum() == 200
    assert (len(result.plot().axes), len(result.plot_features().axes)) == (2, 4)
