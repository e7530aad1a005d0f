"""Errors, warnings and checks of options that the whole package shares."""

import difflib
import functools
import inspect
import numbers
import secrets
import sys
import warnings
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from types import FrameType
from typing import Any, ParamSpec, TypeVar

import numpy as np

P = ParamSpec("P")
T = TypeVar("T")
_IS_QUIET = ContextVar("is_quiet", default=False)


class TwoPhaseWarning(UserWarning):
    """Something about the data that changes how a result should be read."""


class OptionError(ValueError, TypeError):
    """An unknown option, or a value that an option does not take."""


class FitError(ValueError):
    """The estimate does not exist for these data."""


def caller() -> tuple[FrameType, int]:
    """The nearest frame outside this package, and how many frames up it is."""
    frame, depth = sys._getframe(1), 1
    while frame.f_back and frame.f_globals.get("__name__", "").split(".")[0] == "twophase":
        frame, depth = frame.f_back, depth + 1
    return frame, depth


def warn(message: str) -> None:
    """Warn, pointing at the user's own line."""
    if not _IS_QUIET.get():
        warnings.warn(message, TwoPhaseWarning, stacklevel=caller()[1])


@contextmanager
def quietly() -> Iterator[None]:
    """Without our own warnings, for work that repeats. Unlike a filter, it spares other threads."""
    token = _IS_QUIET.set(True)
    try:
        yield
    finally:
        _IS_QUIET.reset(token)


def listing(
    values: Iterable[Any], most: int = 6, *, quote: bool = True, separator: str = ""
) -> str:
    """A few values for a message."""
    plain = [v.item() if isinstance(v, np.generic) else v for v in values]
    separator = separator or (", " if quote else "; ")
    text = separator.join(repr(v) if quote else str(v) for v in plain[:most])
    return text if len(plain) <= most else f"{text} and {len(plain) - most:,} more"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + ("" if number == 1 else "s")


def suggestion(name: Any, candidates: Iterable[Any]) -> str:
    """The nearest spelling as a sentence, or nothing."""
    folded = {str(c).strip().casefold(): c for c in candidates}
    close = difflib.get_close_matches(str(name).casefold(), folded, n=1)
    return f" Did you mean {folded[close[0]]!r}?" if close else ""


def choose(option: str, value: T, valid: Collection[Any]) -> T:
    """Return `value` if it is one of the valid ones."""
    if not (isinstance(value, Hashable) and value in valid):
        raise OptionError(
            f"{option}={value!r} is not valid.{suggestion(value, valid)} "
            f"Choose from {listing(valid, 50)}."
        )
    return value


def unknown_option(unknown: Sequence[str], valid: Iterable[str], owner: str) -> OptionError:
    names = sorted(set(valid))
    return OptionError(
        f"{listing(unknown)} is not an option of {owner}.{suggestion(unknown[0], names)} "
        f"The options are {listing(names, 50)}."
    )


def lists_options(function: Callable[P, T]) -> Callable[P, T]:
    """Answer an unknown keyword with the valid ones, which Python's own error does not."""
    parameters = inspect.signature(function).parameters.values()
    valid = {p.name for p in parameters if p.kind is not p.VAR_POSITIONAL} - {"self"}

    @functools.wraps(function)
    def checked(*args: P.args, **options: P.kwargs) -> T:
        if unknown := [name for name in options if name not in valid]:
            raise unknown_option(unknown, valid, function.__qualname__.removesuffix(".__init__"))
        return function(*args, **options)

    return checked


def whole_number(option: str, value: Any, minimum: int = 1) -> int:
    is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not (is_number and float(value).is_integer() and int(value) >= minimum):
        raise OptionError(f"{option} must be a whole number of {minimum} or more, not {value!r}.")
    return int(value)


def proportion(option: str, value: Any) -> float:
    """Return `value` if it lies strictly between 0 and 1."""
    if not (isinstance(value, numbers.Real) and 0 < float(value) < 1):
        raise OptionError(
            f"{option} must be a proportion strictly between 0 and 1, not {value!r}. "
            "Write 5% as 0.05."
        )
    return float(value)


def resolve_seed(seed: Any) -> int:
    """The seed to use and to record; a fresh one when none is given."""
    if isinstance(seed, np.random.Generator):
        return int(seed.integers(2**32))
    return secrets.randbits(32) if seed is None else whole_number("seed", seed, 0)
