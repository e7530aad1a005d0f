"""The one loop that runs work in parallel, through joblib."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from enum import IntEnum
from functools import cache, partial
from typing import Any, TypeVar

import numpy as np

from twophase.checks import OptionError

T = TypeVar("T")


class Stream(IntEnum):
    """What a fit draws random numbers for. A seed's results depend on these values."""

    BAGS = 0
    SINGLE_SET = 1
    FOLDS = 2
    FOLD_FITS = 3
    DISTRIBUTIONS = 4
    IMPUTATIONS = 5
    COHORT = 6


def random_stream(seed: int, *key: int) -> np.random.Generator:
    """The generator of one task, the same whichever worker runs it."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=key))


def child_seed(seed: int, *key: int) -> int:
    return int(random_stream(seed, *key).integers(2**32))


@cache
def _libraries() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


class _BlasLimit:
    """The first thread to enter sets the limit, and the last to leave lifts it."""

    def __init__(self) -> None:
        self.lock, self.users, self.limit = threading.Lock(), 0, ExitStack()

    @contextmanager
    def held(self) -> Iterator[None]:
        with self.lock:
            if not self.users:
                self.limit.enter_context(_libraries().limit(limits=1, user_api="blas"))
            self.users += 1
        try:
            yield
        finally:
            with self.lock:
                self.users -= 1
                if not self.users:
                    self.limit.close()


# BLAS adds in another order on more threads, so results would depend on n_jobs.
one_blas_thread = _BlasLimit().held


def _run(function: Callable[[Any], T], item: Any) -> T:
    with one_blas_thread():
        return function(item)


_this_thread = threading.local()


def _run_in_thread(stop: threading.Event, function: Callable[[Any], T], item: Any) -> T:
    _this_thread.stop = stop
    try:
        return function(item)
    finally:
        _this_thread.stop = None


def _serially(function: Callable[[Any], T], items: Sequence[Any]) -> Iterator[T]:
    """A thread cannot be killed, so a loop inside one ends itself when its caller has gone."""
    for item in items:
        if (stop := getattr(_this_thread, "stop", None)) and stop.is_set():
            raise CancelledError
        yield function(item)


@dataclass(frozen=True)
class Workers:
    """How to run tasks.

    With ``n_jobs=None``, an enclosing ``joblib.parallel_config`` decides. Without one, work that
    suits threads uses every core, and other work runs serially.
    """

    n_jobs: int | None = None
    progress: bool = True

    def __post_init__(self) -> None:
        if not (self.n_jobs is None or (isinstance(self.n_jobs, int | np.integer) and self.n_jobs)):
            raise OptionError(f"n_jobs must be a number of workers, or -1, not {self.n_jobs!r}.")

    def map(
        self,
        function: Callable[[Any], T],
        items: Sequence[Any],
        *,
        threads: bool,
        worthwhile: bool = True,
        local: bool = False,
        ordered: bool = True,
        unit: str = "",
    ) -> Iterator[T]:
        """Results as they come.

        Parameters
        ----------
        threads, worthwhile : bool
            Whether the work suits threads, and whether a task is long enough for one.
        local : bool
            Stay in this process, whatever back end is configured.
        unit : str
            What a task is called. With it, a bar appears after two seconds.
        """
        stop = threading.Event()
        with one_blas_thread(), ExitStack() as cleanup:
            results: Any = _serially(function, items)
            if self.n_jobs != 1 and len(items) > 1:
                import joblib

                hints = {"prefer": "threads" if threads else None}
                hints["require"] = "sharedmem" if local else None
                backend = joblib.parallel.get_active_backend(**hints)[0]
                is_threaded = getattr(backend, "uses_threads", False)
                if worthwhile or not is_threaded:
                    n_jobs = self.n_jobs or joblib.parallel.get_active_backend()[1]
                    task = partial(_run_in_thread, stop) if is_threaded else _run
                    streams = "generator" if ordered else "generator_unordered"
                    done = joblib.Parallel(
                        n_jobs or (-1 if is_threaded else None),
                        return_as=streams if backend.supports_return_generator else "list",
                        **hints,
                    )(joblib.delayed(task)(function, item) for item in items)
                    results = (each for each in done) if isinstance(done, list) else done
            cleanup.callback(results.close)
            cleanup.callback(stop.set)
            if self.progress and unit and len(items) > 1:
                from tqdm import tqdm

                results = tqdm(results, total=len(items), unit=unit, delay=2, leave=False)
            yield from results


SERIAL = Workers(1, progress=False)
