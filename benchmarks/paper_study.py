"""The run of the paper's study that docs/paper.md reports. It resumes where it was stopped.

python benchmarks/paper_study.py            the committed run: about an hour on two cores
python benchmarks/paper_study.py --full     the paper's 1,000 repetitions: days
"""

import sys
from pathlib import Path

from twophase import study

RESULTS = Path(__file__).parent / "results"
PAPER = ["normal", "t", "poisson", "bernoulli"]
ADDED = ["correlated", "mixed", "nonlinear"]
REAL = ["nafld1", "flights", "randhie"]
RIVALS = ["parametric", "prior", "blend", "tuned none", "tuned parametric"]
SHARED = {"sampled": 500, "n_estimators": 100, "seed": 2017, "n_jobs": -1}


def main():
    if "--full" in sys.argv:
        print(study.run(path="full-study.jsonl", n_jobs=-1))
        return
    forest = {"classifiers": ["forest"], **SHARED}
    study.run(ADDED + REAL, 30, methods=RIVALS, path=RESULTS / "forests-added.jsonl", **forest)
    study.run(PAPER, 30, path=RESULTS / "forests.jsonl", **forest)
    others = ["logistic", "interactions", "naive_bayes"]
    study.run(PAPER + ADDED, 100, classifiers=others, path=RESULTS / "linear.jsonl", **SHARED)


if __name__ == "__main__":
    main()
