"""A seeded slice of the coverage benchmarks. Each case must fail with the first-order variance."""

import pytest
from coverage_grid import coverage
from hard_studies import Study
from known_failures import percent


@pytest.mark.parametrize(
    ("study", "name"),
    [
        (Study(200, 0.0005, 100, 5, "skewed"), "weighted"),
        (Study(60, 0.005, 2, 3, "normal"), "weighted"),
        (Study(400, 0.005, 10, 8, "normal"), "ml"),
        (Study(200, 0.1, 50, 2, "rare"), "Gaussian"),
    ],
    ids=str,
)
def test_the_grid(study, name):
    ours, first_order = (coverage(study, 400, [name], flag)["covered"] for flag in (True, False))
    assert ours.min() >= 93 > first_order.min()


@pytest.mark.parametrize(
    "name",
    ["400 + 400, a lognormal marker", "a null exposure of 3%, 400", "a prevalence after a pilot"],
)
def test_known_failures(name):
    assert percent(name, 200) >= 93 > percent(name, 200, small_sample=False)


def test_check_model_keeps_its_level():
    assert percent("check_model, the lognormal marker", 200) >= 93
