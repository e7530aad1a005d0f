"""What the benchmarks share: timing, running R, and printing a table."""

import json
import subprocess
import tempfile
import time
from pathlib import Path

import pandas as pd

HERE = Path(__file__).parent


def best_time(function, budget=2.0, most=200):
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


def show(title, rows):
    print(f"\n{title}\n{pd.DataFrame(rows).to_string(index=False, float_format='{:.4g}'.format)}")
