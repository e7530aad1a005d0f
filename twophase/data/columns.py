"""A user's column as checked floats or coded levels."""

import numbers
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd

from twophase.arrays import Array, renumber
from twophase.checks import listing

_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_DECORATED_NUMBER = re.compile(r"[<>≤≥=~$€£(−+-]*\s?[\d.,'’\s]*\d[.,]?\s?[%)*]?")
_DECIMAL = re.compile(r"\d[.,]\d")
_NO_VALUE = {".", "..", "-", "--", "?", "na", "n/a", "n.a.", "nan", "null", "#n/a", "nd", "missing"}
_DATE = re.compile(r"\d{1,4}[-/. ]\w{1,9}[-/. ]\d{2,4}")
_UNKNOWN_CODES = {9, 88, 99, 888, 999, 9999, 99999, -9, -88, -99, -999, -9999}
_FEW_LEVELS, _MANY_LEVELS = 12, 100


@dataclass(frozen=True)
class Coded:
    """A categorical column: each row's position in `levels`, or -1 where it is missing.

    A pandas category also keeps its `categories`, including those that no row has.
    """

    codes: Array
    levels: tuple[Any, ...]
    ordered: bool = False
    categories: tuple[Any, ...] = ()

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: Any) -> "Coded":
        return Coded(self.codes[rows], self.levels, self.ordered, self.categories)

    @property
    def is_boolean(self) -> bool:
        return bool(self.levels) and all(isinstance(level, bool) for level in self.levels)

    def trimmed(self) -> "Coded":
        """Without the levels that no row has."""
        used = np.bincount(self.codes + 1, minlength=len(self.levels) + 1)[1:] > 0
        if used.all():
            return self
        positions = np.append(np.cumsum(used) - 1, -1)
        kept = tuple(level for level, keep in zip(self.levels, used, strict=True) if keep)
        return replace(self, codes=positions[self.codes], levels=kept)

    def to_pandas(self) -> pd.Categorical:
        return pd.Categorical.from_codes(self.codes, list(self.levels), ordered=self.ordered)


class Float32Column(np.ndarray):
    """A column that was stored as float32, widened. Expressions see it as float32 again."""

    def __array_wrap__(self, result: Any, *context: Any) -> Any:  # type: ignore[override]
        """What is computed from the column is a plain array or number."""
        return np.asarray(result)[()]


Column = Array | Coded
Columns = dict[str, Column]


def take(columns: Columns, rows: Any) -> Columns:
    return {name: column[rows] for name, column in columns.items()}


def is_missing(column: Column) -> Array:
    return column.codes < 0 if isinstance(column, Coded) else np.isnan(column)


def plain(level: Any) -> Any:
    """A level as a Python value. 2.0 is 2, as one empty cell turns integers into floats."""
    if isinstance(level, np.generic):
        level = level.item()
    if isinstance(level, bytes):  # as read_sas gives text
        return level.decode(errors="backslashreplace")
    return int(level) if isinstance(level, float) and level.is_integer() else level


def code(values: Any) -> Coded:
    """Any vector as levels: in its own order if it is categorical, and otherwise sorted."""
    if isinstance(values, Coded):
        return values
    kind = values.dtype
    if isinstance(kind, pd.CategoricalDtype):
        categorical = pd.Categorical(values)
        levels = tuple(plain(level) for level in categorical.categories.tolist())
        return Coded(categorical.codes.astype(np.intp), levels, bool(categorical.ordered), levels)
    if isinstance(kind, np.dtype) and kind.kind == "b":
        return Coded(np.asarray(values).astype(np.intp), (False, True))
    if isinstance(kind, np.dtype) and kind.kind == "i" and len(values):
        integers = np.asarray(values, dtype=np.intp)
        low, high = int(integers.min()), int(integers.max())
        if high - low < len(integers):
            present, codes = renumber(integers - low if low else integers, high - low + 1)
            return Coded(codes, tuple((present + low).tolist()))
    codes, found = pd.factorize(values)  # its sort=True is slower on short columns
    distinct = [plain(level) for level in found.tolist()]
    keys = [("" if isinstance(v, numbers.Number) else type(v).__name__, v) for v in distinct]
    order = sorted(range(len(keys)), key=lambda i: keys[i])
    positions = np.append(np.argsort(order), -1).astype(np.intp)
    return Coded(positions[codes], tuple(distinct[i] for i in order))


def read_levels(values: Any, name: str) -> Coded:
    """A column as levels. Blank text is missing, as in Stata and SPSS files."""
    coded = code(values)
    blank = [i for i, v in enumerate(coded.levels) if isinstance(v, str) and not v.strip()]
    if blank:
        coded = replace(coded, codes=np.where(np.isin(coded.codes, blank), -1, coded.codes))
    if blank or coded.categories:
        coded = coded.trimmed()
    _refuse_variant_spellings(coded.levels, name)
    return coded


def read_column(values: pd.Series, name: str, *, as_factor: bool = False) -> Column:
    """Numbers as floats and anything else as levels. `as_factor` allows numeric codes in text."""
    if values.dtype == object:
        held = pd.api.types.infer_dtype(values, skipna=True)
        if held in ("integer", "floating", "mixed-integer-float", "decimal", "empty"):
            values = pd.to_numeric(values.where(values.notna(), np.nan))
    if pd.api.types.is_numeric_dtype(values) and not pd.api.types.is_bool_dtype(values):
        floats = values.to_numpy(dtype=float, na_value=np.nan)
        if np.isinf(floats).any():
            raise ValueError(
                f"Column {name!r} is infinite in {np.isinf(floats).sum():,} of its rows. "
                "Correct them, or set them to NaN to leave the rows out."
            )
        is_float32 = getattr(values.dtype, "numpy_dtype", values.dtype) == np.float32
        return floats.view(Float32Column) if is_float32 else floats
    if values.dtype.kind in "mM":
        raise ValueError(
            f"Column {name!r} holds dates or durations. Make a number of it first, such as "
            f"years since entry or frame[{name!r}].dt.year."
        )
    coded = read_levels(values, name)
    _refuse_numbers_as_text(coded, name, as_factor)
    return coded


def read_numbers(values: pd.Series, name: str) -> Array:
    """A column that must be numeric, as floats. Booleans are 0 and 1."""
    return as_numbers(read_column(values, name), name)


def as_numbers(column: Column, name: str) -> Array:
    if not isinstance(column, Coded):
        return np.asarray(column)
    keys = [label_key(level) for level in column.levels]
    text = [v for v, key in zip(column.levels, keys, strict=True) if not isinstance(key, float)]
    if text:
        raise ValueError(f"{name!r} must be numeric, but it holds {listing(text)}.")
    return np.array([*keys, np.nan])[column.codes]


def _refuse_variant_spellings(levels: Sequence[Any], name: str) -> None:
    if not any(isinstance(level, str) for level in levels):
        return
    seen: dict[str, Any] = {}
    for level in levels:
        first = seen.setdefault(" ".join(normalize("NFC", str(level)).split()).casefold(), level)
        if first is not level:
            raise ValueError(
                f"Column {name!r} has the levels {first!r} and {level!r}, which differ only by "
                f"case, spaces, Unicode form or type. Unify them, as with frame[{name!r}]"
                ".str.strip().str.lower().str.normalize('NFC'), or rename one if they differ."
            )


def _refuse_numbers_as_text(coded: Coded, name: str, as_factor: bool) -> None:
    if all(isinstance(level, numbers.Number) for level in coded.levels):
        return
    text = [str(level).strip() for level in coded.levels]
    odd = [t for t in text if not _NUMBER.fullmatch(t)]
    numeric = [t for t in text if _NUMBER.fullmatch(t) or _DECORATED_NUMBER.fullmatch(t)]
    markers = [t for t in odd if t.casefold() in _NO_VALUE]
    if "." in markers or (markers and numeric and len(numeric) + len(markers) == len(text)):
        raise ValueError(
            f"Column {name!r} was read as text and holds {listing(markers)}, which looks like a "
            f"missing value. Use pandas.read_csv(..., na_values={markers!r}), or rename the level."
        )
    if as_factor:
        return
    if 2 * len(numeric) < len(text):
        dates = sum(bool(_DATE.match(t)) for t in text)
        if not coded.categories and (len(text) > _MANY_LEVELS or dates > _FEW_LEVELS):
            raise ValueError(
                f"Column {name!r} is text with {len(text):,} different values, such as "
                f"{listing(text, 3)}. If it is an id, leave it out; if it holds dates or "
                f"measurements, make it numeric. If these are categories, write C({name})."
            )
        return
    has_decimals = any(_DECIMAL.search(t) and (t[0] not in "<>≤≥") for t in numeric)
    if len(numeric) > _FEW_LEVELS or (has_decimals and not coded.categories):
        examples = sorted(odd, key=lambda t: t in numeric) or text
        raise ValueError(
            f"Column {name!r} looks numeric but was read as text; it holds {listing(examples, 4)}. "
            "Convert it with pandas.to_numeric, or read the file with decimal=',', thousands= or "
            f"na_values=. If the values are categories, write C({name})."
        )


def label_key(label: Any) -> Any:
    """One key for 1, 1.0, "1" and True."""
    if isinstance(label, str):
        if label.lower() in ("true", "false"):
            return float(label.lower() == "true")
        return float(label) if _NUMBER.fullmatch(label.strip()) else label
    return float(label) if isinstance(label, numbers.Real | np.bool_) else str(label)


def _rounded_key(label: Any) -> Any:
    """Also one key for 0.1 and for 0.10000000149, which is 0.1 stored as float32."""
    key = label_key(label)
    if isinstance(key, float) and not key.is_integer() and float(np.float32(key)) == key:
        return float(str(np.float32(key)))
    return key


def match_levels(labels: Iterable[Any], levels: Sequence[Any]) -> Array:
    """The position of each label in `levels`, or -1."""
    exact = {level: i for i, level in enumerate(levels)}
    loose = {_rounded_key(level): i for i, level in enumerate(levels)}
    found = [exact[v] if v in exact else loose.get(_rounded_key(v), -1) for v in labels]
    return np.array(found, dtype=np.intp)


def in_levels(values: Column, levels: tuple[Any, ...]) -> Coded:
    """Other rows in these levels. A row with any other level becomes missing."""
    column = code(values)
    if column.levels == levels:
        return column
    positions = np.append(match_levels(column.levels, levels), -1)
    return replace(column, codes=positions[column.codes], levels=levels)


def like(values: Column, model: Column, name: str) -> Column:
    """Other rows of a column, in the type and levels that `model` has."""
    if isinstance(model, Coded):
        return replace(model, codes=in_levels(values, model.levels).codes)
    return as_numbers(values, name) if isinstance(values, Coded) else values


def recode(values: Column, levels: tuple[Any, ...], name: str) -> Coded:
    """New rows in the levels that a model was fitted with."""
    column = code(values)
    if column.levels == levels:
        return column
    column = column.trimmed()
    positions = match_levels(column.levels, levels)
    if (positions < 0).any():
        unseen = [v for v, at in zip(column.levels, positions, strict=True) if at < 0]
        raise ValueError(
            f"{name!r} has the level {listing(unseen)}, which the model has not seen. Its levels "
            f"are {listing(levels, 12)}. Recode these rows, or set them to NaN."
        )
    return Coded(np.append(positions, -1)[column.codes], levels, column.ordered)


def suspected_code(column: Column, name: str) -> str:
    """A warning, if a usual code for unknown lies far beyond the other values."""
    if isinstance(column, Coded):
        return ""
    for end in _UNKNOWN_CODES & {float(column.min()), float(column.max())}:
        others = column[column != end]
        if len(np.unique(others[:1000])) > 1 and np.abs(others - end).min() > 2 * np.ptp(others):
            return (
                f"{name!r} is {end:g} in {len(column) - len(others):,} of the rows, and otherwise "
                f"{others.min():g} to {others.max():g}. If that means unknown, set it to NaN: it "
                "now counts as a value."
            )
    return ""


def refuse_identifier(values: pd.Series, name: str, role: str) -> None:
    """Refuse a column that is different in nearly every row, without reading all of it."""
    first = np.asarray(values.values[:100], dtype=object).tolist()
    if len(set(first)) < len(first) / 2:
        return
    most, share = 20_000, 0.8
    if len(values) > most:
        values = values.iloc[np.random.default_rng(0).choice(len(values), most, replace=False)]
        share = 0.99
    if len(values) > 20 and values.nunique() > share * len(values):
        raise ValueError(
            f"{name!r} has a different value in nearly every row, such as "
            f"{listing(values.dropna().iloc[:3])}, so it cannot be {role}. If it is an id, leave "
            "it out. If it is a measurement or a date, make it numeric or group it."
        )
