import json
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
import pytest
from hypothesis import settings

import twophase as tp
from twophase.fit import model_class

matplotlib.use("Agg")
settings.register_profile("quick", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("quick")

REFERENCE = Path(__file__).parent / "reference"


def members(count, method, learner=None):
    """`n_estimators`, for the methods and learners that have bags or trees."""
    has_members = "n_estimators" in model_class(method, learner).options(learner)
    return {"n_estimators": count} if has_members else {}


def pytest_collection_modifyitems(items):
    """Many tests of other things take coarse strata, or everyone, on purpose."""
    for item in items:
        if item.path.name.startswith("test_") and item.path.stem not in ("test_check", "test_docs"):
            for start in ("Beyond what the design says", "All .* rows count as sampled"):
                item.add_marker(pytest.mark.filterwarnings(f"ignore:{start}"))


@pytest.fixture(autouse=True)
def close_figures():
    yield
    import matplotlib.pyplot as plt

    plt.close("all")


@pytest.fixture(scope="session")
def r_values():
    return json.loads((REFERENCE / "r_values.json").read_text())


@pytest.fixture
def cohort():
    """1,500 simulated people, with everything measured and a flag drawn on y and z."""
    return pd.read_csv(REFERENCE / "cohort.csv")


@pytest.fixture
def followed():
    """900 simulated people with tied times, a competing event and a subcohort drawn on z."""
    return pd.read_csv(REFERENCE / "follow_up.csv")


@pytest.fixture
def design(cohort):
    return tp.TwoPhaseDesign(cohort, "~ y + z", subset="sampled")


@pytest.fixture
def first_order(cohort):
    """`design`, with R's variances."""
    return tp.TwoPhaseDesign(cohort, "~ y + z", subset="sampled", small_sample=False)


@pytest.fixture
def wilms():
    strata = "~ relapse + local_histology + stage"
    return tp.TwoPhaseDesign(tp.datasets.wilms(), strata, subset="sampled")


@pytest.fixture
def small():
    """All 40 cases, 20 exposed; 40 of 1,000 controls, 10 exposed. The odds ratio is 3."""
    x = np.repeat([1, 0, 1, 0, np.nan], [20, 20, 10, 30, 960])
    return pd.DataFrame({"y": np.repeat([1, 0], [40, 1000]), "x": x, "sampled": ~np.isnan(x)})
