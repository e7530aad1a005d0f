"""Run many repetitions, in parallel and resumably."""

import hashlib
import os
import time
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from twophase.checks import OptionError, TwoPhaseWarning, choose, lists_options, whole_number
from twophase.metrics.performance import risk_metrics
from twophase.metrics.scored import ScoredRows
from twophase.parallel import Workers
from twophase.study import store
from twophase.study.analysis import StudyResults
from twophase.study.populations import PAPER_FAMILIES, SCENARIOS, Population
from twophase.study.protocol import CLASSIFIERS, METHODS, Settings, Trial
from twophase.study.real import LOADERS, load


def _repetition(settings: Settings, task: tuple[str, Population | None, int]) -> dict[str, Any]:
    name, source, number = task
    trial = Trial.drawn(name, source, number, settings)
    scored, rows = ScoredRows(trial.test[trial.population.outcome].to_numpy() == 1), []
    # A thousand repetitions would repeat each notice about a small stratum a thousand times.
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", TwoPhaseWarning)
        for classifier in settings.classifiers:
            start = time.perf_counter()
            for method, result in trial.fits(classifier):
                risks = result.predict(trial.test).to_numpy()
                seconds = time.perf_counter() - start
                metrics = risk_metrics(scored, risks)
                area, brier, slope = (
                    metrics[m].estimate for m in ("AUC", "Brier score", "calibration slope")
                )
                values = (
                    round(float(v), 6) if np.isfinite(v) else None
                    for v in (area, brier, risks.mean(), slope)
                )
                rows.append([classifier, method, *values, round(seconds, 2)])
                start = time.perf_counter()
    prevalence = round(float(trial.population.frame[trial.population.outcome].mean()), 6)
    return {"population": name, "repetition": number, "prevalence": prevalence, "fits": rows}


def _sources(populations: Any) -> dict[str, Population | None]:
    if isinstance(populations, Population):
        populations = {"population": populations}
    if isinstance(populations, Mapping):
        if not all(isinstance(each, Population) for each in populations.values()):
            raise OptionError(
                "Wrap each frame as study.Population(frame, outcome, exposure, features)."
            )
        return {str(name): each for name, each in populations.items()}
    names = checked_names("populations", populations, [*SCENARIOS, *LOADERS])
    return {name: None if name in SCENARIOS else load(name) for name in names}


def _fingerprint(population: Population | None) -> str:
    if population is None:
        return "simulated"
    frame = population.frame
    digest = hashlib.sha256(repr(list(frame.columns)).encode())
    digest.update(pd.util.hash_pandas_object(frame, index=False).to_numpy().tobytes())
    return digest.hexdigest()[:16]


def checked_names(option: str, given: Any, valid: Sequence[str]) -> tuple[str, ...]:
    names = [given] if isinstance(given, str) else list(given)
    if isinstance(given, pd.DataFrame) or not names:
        raise OptionError(f"{option} must be names from {list(valid)}, or a study.Population.")
    return tuple(dict.fromkeys(choose(option, name, valid) for name in names))


def make_settings(classifiers: Any, methods: Any, seed: int, **sizes: int) -> Settings:
    return Settings(
        checked_names("classifiers", classifiers, list(CLASSIFIERS)),
        tuple(dict.fromkeys(("none", *checked_names("methods", methods, METHODS)))),
        seed=whole_number("seed", seed, 0),
        **{name: whole_number(name, value) for name, value in sizes.items()},
    )


@lists_options
def run(
    populations: Any = PAPER_FAMILIES,
    repetitions: int = 1000,
    *,
    classifiers: Sequence[str] = tuple(CLASSIFIERS),
    methods: Sequence[str] = METHODS,
    sampled: int = 2000,
    population_size: int = 100_000,
    test_size: int = 10_000,
    n_estimators: int = 100,
    seed: int = 0,
    path: str | os.PathLike[str] | None = None,
    n_jobs: int | None = None,
    progress: bool = True,
) -> StudyResults:
    """Compare the corrections over repeated two-phase samples, as in the paper's section 4.

    The defaults are the paper's whole study, which takes days of processor time.

    Parameters
    ----------
    populations : list of str, Population, or dict of Population
        Scenarios of `simulate`, names for `load`, or your own.
    repetitions : int
    classifiers : list of str
        Among "logistic", "forest", "interactions" and "naive_bayes".
    methods : list of str
        The paper's "none", "oversampling", "bagging", "costing", "smote", "stochastic",
        "parametric" and "population"; and "prior", "ml", "blend", "tuned none" and
        "tuned parametric". Each runs with the classifiers that it suits; "none" always runs.
    sampled, population_size, test_size, n_estimators, seed : int
    path : str, optional
        A file to which each repetition is added as it finishes. Running again resumes it, with
        the same settings only; `repetitions` may be raised.
    n_jobs : int, optional
        Repetitions at a time. A ``joblib.parallel_config(backend="dask")`` block works too.
    progress : bool

    Examples
    --------
    >>> from twophase import study
    >>> results = study.run("normal", 3, classifiers=["logistic"], methods=["prior"])
    >>> len(results.records)
    6
    """
    sizes = {"sampled": sampled, "population_size": population_size, "test_size": test_size}
    settings = make_settings(classifiers, methods, seed, n_estimators=n_estimators, **sizes)
    sources, count = _sources(populations), whole_number("repetitions", repetitions)
    described = asdict(settings) | {"populations": {n: _fingerprint(p) for n, p in sources.items()}}
    file = None if path is None else Path(path).expanduser()
    finished = store.open_store(file, described) if file else []
    done = {(each["population"], each["repetition"]) for each in finished}
    tasks = [(n, p, r) for r in range(count) for n, p in sources.items() if (n, r) not in done]
    task = partial(_repetition, settings)
    for each in Workers(n_jobs, progress).map(
        task, tasks, threads=False, ordered=False, unit="repetition"
    ):
        if file:
            store.append(file, each)
        finished.append(each)
    return StudyResults.of(described, [each for each in finished if each["repetition"] < count])


def read(path: str | os.PathLike[str]) -> StudyResults:
    """The results in a file that `run` wrote, finished or not."""
    return StudyResults.of(*store.read_store(Path(path).expanduser()))
