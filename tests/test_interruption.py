import subprocess
import sys

import pytest

# The interpreter stays alive after the interrupt, as a notebook's does.
SCRIPT = """
import multiprocessing, os, signal, sys, threading, time
from sklearn.tree import DecisionTreeClassifier
import twophase as tp

design = tp.draw(tp.study.simulate(size=20_000, seed=1), "~ y + exposed", 200, seed=1)
learner = "forest" if sys.argv[1] == "threads" else DecisionTreeClassifier()
model = tp.ParametricIPBagging("y ~ x1 + x2", design, learner=learner, n_estimators=10**5, n_jobs=2)
threading.Timer(3, os.kill, (os.getpid(), signal.SIGINT)).start()
try:
    tp.cross_validate(model)
except KeyboardInterrupt:
    def is_busy():
        start = time.process_time()
        time.sleep(0.3)
        return time.process_time() - start > 0.01 or multiprocessing.active_children()

    print("busy" if all(is_busy() for _ in range(40)) else "idle", flush=True)
    os._exit(0)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
@pytest.mark.parametrize("backend", ["threads", "processes"])
def test_an_interrupt_leaves_no_workers(backend):
    output = subprocess.check_output(
        [sys.executable, "-c", SCRIPT, backend], text=True, timeout=120
    )
    assert output.strip() == "idle"
