"""What the benchmarks share: timing, running R, and printing a table."""

import json
import subprocess
import tempfile
import time
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd

import twophase as tp

HERE = Path(__file__).parent


def median_time(function, budget=2.0, most=200):
    """The median seconds of as many calls as fit in the budget, after one to warm up."""
    function()
    times = []
    while not times or (sum(times) < budget and len(times) < most):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return float(pd.Series(times).median())


def run_r(script, *arguments, **frames):
    """Run a script of benchmarks/r on frames, and return the JSON that it prints."""
    with tempfile.TemporaryDirectory() as folder:
        for name, frame in frames.items():
            frame.to_csv(Path(folder) / f"{name}.csv", index=False)
        command = ["Rscript", str(HERE / "r" / script), *map(str, arguments)]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True)
    return json.loads(done.stdout)


def peak_megabytes(function):
    """The most memory that a call holds at once, beyond its inputs."""
    tracemalloc.start()
    function()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def cohort(size, sampled, *, strata=4, text=False):
    """A cohort with a text exposure `g`, a stratum variable `s`, six numbers and a flag."""
    rng = np.random.default_rng(size)
    frame = pd.DataFrame(rng.normal(size=(size, 3)), columns=["x1", "x2", "x3"])
    frame["s"], frame["g"] = (
        rng.integers(strata, size=size),
        rng.choice(["low", "mid", "high"], size),
    )
    eta = -2.2 + 0.5 * frame["x1"] + 0.4 * (frame["g"] == "high") + 0.5 * frame["s"] / strata
    frame["y"] = 1 * (rng.random(size) < 1 / (1 + np.exp(-eta)))
    frame["sampled"] = frame.index.isin(tp.draw(frame, "~ y + s", sampled, seed=1).ids)
    frame["x4"], frame["x5"], frame["e"] = *rng.normal(size=(2, size)), rng.integers(2, size=size)
    if text:
        frame["s"], frame["y"] = (
            "site " + frame["s"].astype(str),
            frame["y"].map({0: "no", 1: "yes"}),
        )
    return frame


def show(title, rows):
    print(f"\n{title}\n{pd.DataFrame(rows).to_string(index=False, float_format='{:.4g}'.format)}")
