"""The two types of variable, and the conversion of a table's column to one of them."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import filterfalse
from typing import Any, Self

import numpy as np
import pandas as pd

from relimp_port import limits
from relimp_port.arrays import BoolArray, FloatArray, IntArray
from relimp_port.errors import RelimpError, format_names
from relimp_port.formula.collation import find_locale_dependent_pair, get_collation_key
from relimp_port.formula.contrasts import Contrasts
from relimp_port.formula.labelled_codes import LabelledCodes
from relimp_port.formula.syntax import format_number
from relimp_port.formula.times import TimeScale

type Variable = Numeric | Factor
type Level = str | float

NUMBER = r"[-+]?(?:(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?|(?i:inf|infinity))"
LOOKS_NUMERIC = re.compile(rf"{NUMBER}|[-+−(]?[$€£]? ?[0-9][0-9.,' \xa0]*[%$€£)]?")
_NUMBER_WITH_UNIT = re.compile(
    r"(?:[A-Z]{3}|Fr\.|R\$|kr\.?|[¥₹])\s?[-−]?[\d'’ ]+[.,][\d.,]+"
    r"|(?:[A-Z]{3}|Fr\.|R\$|kr\.?)\s[-−]?[1-9][\d'’]*|[-−]?\d[\d.,'’]*\s\D{1,4}"
)
_NUMBER_OR_BLANK = re.compile(rf"\s*(?:{NUMBER}\s*)?")
_SUSPICIOUS_FRACTION = 0.75
_MAX_BULK_CONVERSION_CELLS = 1 << 17
_NUMERIC_INFERRED_TYPES = "boolean empty floating integer mixed-integer-float decimal".split()


@dataclass(frozen=True, eq=False)
class Numeric:
    """One number for each row, or several (`poly`). NaN is missing; a logical is 0 or 1.

    `source_text` has the strings that the numbers were parsed from, and `time_scale` is set for
    dates and times. They and `labelled_codes` matter only while an expression is evaluated.
    """

    values: FloatArray
    logical: bool = False
    source_text: Factor | None = None
    time_scale: TimeScale | None = None
    labelled_codes: LabelledCodes | None = None

    @property
    def missing(self) -> BoolArray:
        missing = np.isnan(self.values)
        return missing.any(axis=1) if missing.ndim > 1 else missing

    def take(self, rows: BoolArray | IntArray) -> Numeric:
        return Numeric(self.values[rows], self.logical)


@dataclass(frozen=True, eq=False)
class Factor:
    """Indices into `levels`, where -1 is missing.

    `is_sorted` is true if the levels have no declared order and are sorted. `is_declared` is true
    if the formula asked for a factor. `all_levels` is set once unused levels have been dropped.
    `locale_dependent_pair` is inherited from a sorted factor that this one was derived from.
    `na_level` is the level that R's `addNA` made of the missing values.
    """

    codes: IntArray
    levels: tuple[Level, ...]
    ordered: bool = False
    is_sorted: bool = False
    is_declared: bool = False
    all_levels: tuple[Level, ...] = ()
    contrasts: Contrasts | None = None
    locale_dependent_pair: tuple[str, str] | None = None
    na_level: str | None = None

    @classmethod
    def from_variable(cls, variable: Variable) -> Factor:
        if isinstance(variable, Factor):
            return variable
        if variable.source_text is not None:
            return variable.source_text.sort_levels()
        codes, values = pd.factorize(variable.values, sort=True)
        levels: list[Level]
        if variable.logical:
            levels = [format_level(bool(value)) for value in values]
        elif variable.time_scale is not None:
            levels = [*variable.time_scale.format_values(values)]
        else:  # As in R, numbers that print alike are one level.
            levels = [v if v.is_integer() else float(format_number(v)) for v in values.tolist()]
        factor = cls(codes, tuple(levels), is_sorted=True)
        distinct = list(dict.fromkeys(levels))
        return factor if len(distinct) == len(levels) else factor.with_levels(distinct)

    @property
    def missing(self) -> BoolArray:
        return self.codes < 0

    @property
    def counts(self) -> IntArray:
        return np.bincount(np.ravel(self.codes) + 1, minlength=len(self.levels) + 1)[1:]

    def take(self, rows: BoolArray | IntArray) -> Self:
        return replace(self, codes=self.codes[rows])

    def with_levels(self, levels: Sequence[Level]) -> Self:
        """Recode to `levels`; rows with any other level become missing."""
        indices = {format_level(level): index for index, level in enumerate(levels)}
        recoded = np.array([*(indices.get(format_level(level), -1) for level in self.levels), -1])
        return replace(self, codes=recoded[self.codes], levels=tuple(levels))

    def sort_levels(self) -> Self:
        return self.with_levels(sorted(set(self.levels), key=get_level_sort_key))

    def without_unused_levels(self) -> Self:
        used = [level for level, count in zip(self.levels, self.counts, strict=True) if count]
        if len(used) == len(self.levels):
            return self
        return replace(self.with_levels(used), all_levels=self.all_levels or self.levels)

    def find_locale_dependent_pair(self) -> tuple[str, str] | None:
        if not self.is_sorted:
            return self.locale_dependent_pair
        texts = (level for level in self.levels if isinstance(level, str))
        return find_locale_dependent_pair(text for text in texts if text != self.na_level)


def format_level(level: Level) -> str:
    if isinstance(level, bool):
        return str(level).upper()
    return level if isinstance(level, str) else format_number(level)


def get_na_level_name(levels: Collection[object]) -> str:
    """Return the name for the level that holds the missing values, as after R's `addNA`."""
    return "<NA>" if "NA" in levels else "NA"


def get_level_sort_key(level: Level) -> tuple[float, str, str]:
    """Sort numbers by value, and text as R does in an English locale."""
    return (np.inf, *get_collation_key(level)) if isinstance(level, str) else (level, "", "")


def format_non_numeric_values(factor: Factor) -> str:
    """Quote a few of the values that prevent a column from being numeric."""
    texts = [format_level(level).strip() for level in factor.all_levels or factor.levels]
    non_numbers = [text for text in texts if not re.fullmatch(NUMBER, text)] or texts
    # A formatted number such as "$ 2.00" is text only because of the other values.
    return format_names([*filterfalse(LOOKS_NUMERIC.fullmatch, non_numbers)] or non_numbers, 3)


def validate_level_order(label: str, factor: Factor) -> None:
    """Reject `factor` if the order of its levels in R depends on the locale."""
    if pair := factor.find_locale_dependent_pair():
        raise RelimpError(
            f"The result depends on the order of the levels of {label}, and locales disagree on "
            f"the order of {format_names(pair)}. State it with factor({label}, levels = c(...))."
        )


def validate_level_count(label: str, count: int) -> None:
    advice = "If it is an identifier, or numbers with stray text, remove it or correct it."
    limits.enforce_limit(count, limits.LEVELS, f"levels in {label!r}", advice)


def _normalize_spelling(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).casefold().removesuffix(".").split())


def validate_categories(label: str, factor: Factor, counts: IntArray) -> None:
    """Reject a column that dummy coding would misinterpret. `counts` has each level's rows."""
    advice = f"If it really holds categories, write factor({label})."
    row_count = counts.sum()
    if factor.is_sorted and not factor.is_declared:
        texts = [format_level(level).strip() for level in factor.levels]
        is_numeric = np.array([bool(LOOKS_NUMERIC.fullmatch(text)) for text in texts])
        if max(counts[is_numeric].sum() / row_count, is_numeric.mean()) >= _SUSPICIOUS_FRACTION:
            raise RelimpError(
                f"The column {label!r} is nearly all numbers, but holds text such as "
                f"{format_non_numeric_values(factor)}. Correct those values. {advice}"
            )
        spellings = defaultdict(list)
        for level, text in zip(factor.levels, texts, strict=True):
            spellings[_normalize_spelling(text)].append(level)
        if len(variants := max(spellings.values(), key=len)) > 1:
            raise RelimpError(
                f"The column {label!r} has values that differ only in case, spaces or form: "
                f"{format_names(variants)}. Use one spelling. {advice}"
            )
    if not factor.is_declared and len(counts) > _SUSPICIOUS_FRACTION * row_count:
        if all(_NUMBER_WITH_UNIT.fullmatch(format_level(level)[:50]) for level in factor.levels):
            raise RelimpError(
                f"The column {label!r} is text, because its numbers have a currency or a unit, as "
                f"in {format_names(factor.levels[:1])}. Remove that from the cells. {advice}"
            )
        raise RelimpError(
            f"The column {label!r} has {len(counts):,} different values in {row_count:,} rows, "
            f"so it looks like an identifier. Remove it from the model. {advice}"
        )
    validate_level_count(label, len(counts))
    if factor.ordered:  # Chunks can each pass this check, and their union fail it.
        validate_level_order("x", factor)


def build_column_reader(table: pd.DataFrame) -> Callable[[str], Variable]:
    """Return a function that converts the columns of `table` by name, each at most once."""
    # Indexing a DataFrame column by column would dominate the time of a small call.
    if (
        len(table.index) * len(table.columns) <= _MAX_BULK_CONVERSION_CELLS
        and not table.attrs.get("value_labels")
        and all(isinstance(d, np.dtype) and d.kind in "fiu" for d in table.dtypes.tolist())
    ):
        columns = map(Numeric, table.to_numpy(dtype=float).T)
        return dict(zip(table.columns.tolist(), columns, strict=True)).__getitem__

    @cache
    def read_column(name: str) -> Variable:
        variable, attrs = convert_column(name, table[name]), table.attrs
        if isinstance(variable, Factor):
            stored = attrs.get("contrasts", {}).get(name)
            contrasts = None if stored is None else Contrasts.from_attribute(stored)
            na_level = attrs.get("na_levels", {}).get(name)
            return replace(variable, contrasts=contrasts, na_level=na_level)
        if name in attrs.get("text_columns", ()):  # Other chunks have text that is not numbers.
            return Factor.from_variable(variable)
        codes = LabelledCodes.from_column(name, variable.values, attrs)
        return variable if codes is None else replace(variable, labelled_codes=codes)

    return read_column


def convert_column(name: str, column: pd.Series[Any]) -> Variable:
    dtype = column.dtype
    if isinstance(dtype, np.dtype) and dtype.kind in "fiub":
        return Numeric(np.asarray(column.values, dtype=float), dtype.kind == "b")
    if isinstance(dtype, pd.ArrowDtype) and hasattr(dtype.pyarrow_dtype, "index_type"):
        return convert_column(name, column.array.__arrow_array__().to_pandas())
    if isinstance(dtype, pd.CategoricalDtype):
        categorical: Any = column.array
        levels = tuple(map(_convert_category, dtype.categories.tolist()))
        return Factor(categorical.codes.astype(np.intp), levels, bool(dtype.ordered))
    try:
        if dtype.kind == "m":
            return Numeric(pd.TimedeltaIndex(column).total_seconds().to_numpy())
        inferred_type = "floating" if dtype.kind in "fiu" else pd.api.types.infer_dtype(column)
        if dtype.kind == "M" or inferred_type in {"date", "datetime"}:
            times = pd.DatetimeIndex(column)
            time_scale = TimeScale(times.tz)
            return Numeric(time_scale.convert_times(times), time_scale=time_scale)
        if inferred_type in _NUMERIC_INFERRED_TYPES:
            values = column.to_numpy(dtype=float, na_value=np.nan)
            return Numeric(values, inferred_type == "boolean")
        if inferred_type != "complex":
            return _convert_text(column, inferred_type == "string")
    except TypeError, ValueError, OverflowError, NotImplementedError:
        pass
    reason = getattr(next(iter(column), None), "reason", None)  # Set by a file reader.
    raise RelimpError(
        f"The column {name!r} holds values that are neither real numbers nor categories"
        f"{f': {reason}' if reason else ''}. "
        "Convert it, or remove it from the model."
    )


def _convert_category(category: object) -> Level:
    if isinstance(category, bool):
        return format_level(category)
    if isinstance(category, float) or (isinstance(category, int) and abs(category) < 10**15):
        return float(category)
    return str(category)


def _convert_text(column: pd.Series[Any], is_all_strings: bool) -> Variable:
    codes, values = pd.factorize(column)
    texts = [str(value) for value in values.tolist()]
    factor = Factor(codes, tuple(texts), is_sorted=True)
    if not all(map(_NUMBER_OR_BLANK.fullmatch, texts)):
        return factor.sort_levels()
    numbers = np.array([*(float(text.strip() or "nan") for text in texts), np.nan])
    return Numeric(numbers[codes], source_text=factor if is_all_strings else None)
