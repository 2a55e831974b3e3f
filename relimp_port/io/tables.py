"""Convert the tables and columns that users pass to pandas objects, and pair up their rows."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
lazy import pyarrow

from relimp_port.arrays import FloatArray, IntArray
from relimp_port.errors import RelimpError, build_unknown_name_error, format_names
from relimp_port.formula.variables import Numeric, convert_column, format_non_numeric_values
from relimp_port.io.columns import build_unreadable_column
from relimp_port.io.live_objects import convert_live_object

type Column = str | ArrayLike

# In `attrs`: the table came without row labels, so its index is only a row number.
_UNLABELLED = "relimp_unlabelled_rows"
# In `attrs`: the table that `repeat_rows` was given, and the source of each row in it.
_REPEATED = "relimp_repeated_rows"


class _ColumnMetadata(dict[Any, Any]):
    """A value of `attrs`. pandas deep-copies those in every operation; this copy is shallow."""

    def __deepcopy__(self, memo: object) -> Self:
        return type(self)(self)


def is_table(value: object) -> bool:
    if isinstance(value, list) and value:
        return isinstance(value[0], list | tuple | np.ndarray)
    return isinstance(value, pd.DataFrame | np.ndarray | Mapping) or (
        hasattr(value, "__arrow_c_stream__") and hasattr(value, "shape")
    )


def validate_unique_names(names: Iterable[str]) -> None:
    if duplicates := [name for name, count in Counter(names).items() if count > 1]:
        raise RelimpError(
            f"More than one column is named {format_names(duplicates)}. Rename one of them."
        )


def convert_to_table(value: Any) -> pd.DataFrame:
    """Return a frame with distinct string names, which later changes to `value` do not affect."""
    if isinstance(value := convert_live_object(value), pd.DataFrame):
        table = pd.DataFrame(value)  # A copy-on-write copy without `attrs`.
        for key, item in value.attrs.items():
            table.attrs[key] = _ColumnMetadata(item) if type(item) is dict else item
    else:
        table = _build_frame(value)
        members = value.values() if isinstance(value, Mapping) else [value]
        if _is_default_index(table.index) and not any(isinstance(m, pd.Series) for m in members):
            table.attrs[_UNLABELLED] = True
    names = table.columns.tolist()
    if not all(isinstance(name, str) for name in names):
        table.columns = names = [str(name) for name in names]
    if len(set(names)) < len(names):
        validate_unique_names(names)
    return table


def _build_frame(value: Any) -> pd.DataFrame:
    if not is_table(value):
        raise RelimpError(
            f"`data` must be a pandas, polars or Arrow table; got {type(value).__name__}."
        )
    if hasattr(value, "__arrow_c_stream__") and len(value.shape) == 2:
        return _convert_arrow_table(value)
    if _is_arrow_column(value):
        value = {getattr(value, "name", None) or 0: value}
    if isinstance(value, Mapping):
        value = {
            k: _convert_arrow_column(v) if _is_arrow_column(v) else v for k, v in value.items()
        }
        if any(isinstance(item, pd.Series) for item in value.values()):
            value = _align_members(value)
    try:
        return pd.DataFrame(value, copy=True)
    except (ValueError, TypeError) as error:
        raise RelimpError(f"`data` cannot be converted to a table: {error}.") from None


def _align_members(columns: dict[Any, Any]) -> dict[Any, Any]:
    """Put each Series of `columns` in the row order of the first."""
    series = {name: item for name, item in columns.items() if isinstance(item, pd.Series)}
    index = next(iter(series.values())).index
    return columns | {name: align_rows(item, index, str(name)) for name, item in series.items()}


def _convert_arrow_table(value: Any) -> pd.DataFrame:
    names = list(getattr(value, "column_names", None) or value.columns)
    validate_unique_names(names)
    try:
        table: pd.DataFrame = pyarrow.table(value).to_pandas(
            date_as_object=False, split_blocks=True
        )
    except pyarrow.ArrowException, ValueError, OverflowError:
        table = pd.DataFrame({name: _convert_arrow_column(value[name]) for name in names})
    return table


def _is_arrow_column(value: object) -> bool:
    return not isinstance(value, pd.Series | pd.DataFrame) and (
        hasattr(value, "__arrow_c_stream__") or hasattr(value, "__arrow_c_array__")
    )


def _convert_arrow_column(column: Any) -> Any:
    """Return a pandas array. A type that Arrow cannot convert fails only if a model uses it."""
    try:
        chunks = [column] if isinstance(column, pyarrow.Array) else column
        return pyarrow.chunked_array(chunks).to_pandas(date_as_object=False).array
    except pyarrow.ArrowException, ValueError, OverflowError:
        items = (
            column.to_list()
            if hasattr(column, "to_list")
            else build_unreadable_column(f"its type is {column.type}", len(column))
        )
        return pd.Series(items, dtype=object).array


def _is_default_index(index: pd.Index[Any]) -> bool:
    return index.equals(pd.RangeIndex(len(index)))


def has_row_labels(table: pd.DataFrame) -> bool:
    return _UNLABELLED not in table.attrs


def align_rows[Rows: (pd.Series[Any], pd.DataFrame)](
    rows: Rows, index: pd.Index[Any], parameter: str, reference: pd.Series[Any] | None = None
) -> Rows:
    """Return `rows` in the order of `index`, the labels of the rows that they belong to.

    A default index is paired by position with labels that it cannot refer to. Beside its own
    permutation it is ambiguous, unless pairing by label gives the values of `reference`.
    """
    if rows.index.equals(index):
        return rows
    is_unique = rows.index.is_unique and index.is_unique
    is_shared = index.isin(rows.index) if index.nlevels == rows.index.nlevels else np.zeros(1, bool)
    has_default = _is_default_index(index) or _is_default_index(rows.index)
    if is_unique and len(rows) == len(index) and is_shared.all():
        by_label = rows.reindex(index)
        is_column = reference is not None and by_label.equals(reference)
        if not has_default or is_column or by_label.equals(rows.set_axis(index)):
            return by_label
        raise RelimpError(
            f"`{parameter}` and the data have the same row labels in different orders, and one of "
            "them has the default index 0, 1, 2, ..., so the pairing of their rows is ambiguous. "
            f"To pair by position, call .to_numpy() on `{parameter}`. To pair by label, call "
            f".sort_index() on both, or .loc[data.index] on `{parameter}`."
        )
    if has_default and len(rows) == len(index) and not (is_unique and is_shared.any()):
        return rows.set_axis(index)
    cause = f"{is_shared.sum():,} of the {len(index):,} match" if is_unique else "some are repeated"
    raise RelimpError(
        f"`{parameter}` has row labels that differ from those of the data: {cause}. Give both the "
        "same index, or call .to_numpy() on it to pair the rows by position."
    )


def repeat_rows(table: pd.DataFrame, counts: IntArray) -> pd.DataFrame:
    """Repeat each row `counts` times. A column argument can still have the original length."""
    rows = np.repeat(np.arange(len(table)), counts)
    repeated = table.iloc[rows]
    repeated.attrs[_REPEATED] = _ColumnMetadata(original=table, rows=rows)
    return repeated


def resolve_column(table: pd.DataFrame, parameter: str, column: Column) -> pd.Series[Any]:
    """Return a column argument, a name or one value for each row, in the order of `table`."""
    if isinstance(column, str):
        if column not in table.columns:
            raise build_unknown_name_error(f"column for {parameter} called", column, table.columns)
        return table[column]
    if (converted := convert_live_object(column)) is not column:
        column = getattr(converted, "array", converted)  # An R vector has no row labels.
    shape = (len(column),) if isinstance(column, list | tuple) else np.shape(column)
    if (source := table.attrs.get(_REPEATED)) and shape == (len(source["original"]),):
        return resolve_column(source["original"], parameter, column).take(source["rows"])
    if not pd.api.types.is_list_like(column) or shape != (len(table),):
        raise RelimpError(
            f"`{parameter}` must be a column name or hold one value for each of the "
            f"{len(table):,} rows; got {type(column).__name__} of shape {shape}."
        )
    if not isinstance(column, pd.Series):
        values = _convert_arrow_column(column) if _is_arrow_column(column) else column
        return pd.Series(values, table.index, copy=True)
    if has_row_labels(table):
        reference = table.get(column.name) if isinstance(column.name, str) else None
        return align_rows(column, table.index, parameter, reference).copy(deep=False)
    return column.set_axis(table.index)


def resolve_weights(table: pd.DataFrame, weights: Column | None) -> FloatArray | None:
    if weights is None:
        return None
    name = weights if isinstance(weights, str) else "weights"
    variable = convert_column(name, resolve_column(table, "weights", weights))
    if not isinstance(variable, Numeric):
        raise RelimpError(
            f"The weights must be numbers, but {name!r} holds text or categories: "
            f"{format_non_numeric_values(variable)}. Correct those values."
        )
    return variable.values.copy()


def convert_predictors(x: Any, y: Any) -> pd.DataFrame:
    """Return `x` as a table. If it has no row labels, it takes those of the response `y`."""
    if isinstance(x, pd.Series):
        x = x.to_frame()
    table = convert_to_table(x if is_table(x) else {0: x})
    if table.columns.tolist() == [str(index) for index in range(table.shape[1])]:
        table.columns = [f"X{index + 1}" for index in range(table.shape[1])]
    if (
        isinstance(y, pd.Series | pd.DataFrame)
        and not has_row_labels(table)
        and len(y) == len(table)
    ):
        table.index = y.index
        del table.attrs[_UNLABELLED]
    return table


def join_response_and_predictors(y: Any, x: Any) -> pd.DataFrame:
    """Join a response and its predictors into one table, with the response first."""
    if len(shape := np.shape(y)) == 2 and shape[1] == 1:
        y = y.iloc[:, 0] if isinstance(y, pd.DataFrame) else np.asanyarray(y)[:, 0]
    table = convert_predictors(x, y)
    name = str(getattr(y, "name", None) or "y")
    validate_unique_names([name, *table.columns])
    table.insert(0, name, resolve_column(table, "y", y).array)
    for key, by_column in getattr(y, "attrs", {}).items():
        if isinstance(by_column, dict) and name in by_column:
            table.attrs[key] = _ColumnMetadata(table.attrs.get(key, {}) | {name: by_column[name]})
    return table
