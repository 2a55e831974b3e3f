"""Convert parsed R data frames and matrices to pandas, keeping what their attributes mean."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from relimp_port.arrays import FloatArray
from relimp_port.formula.variables import get_na_level_name
from relimp_port.io.columns import build_table, build_unreadable_column, set_metadata
from relimp_port.io.r_serialization import RValue

_NUMERIC_TYPES = {"REAL", "INT"}


def is_data_frame(value: RValue) -> bool:
    return value.type_name == "VEC" and "row.names" in value.attributes


def is_matrix(value: RValue) -> bool:
    dimensions = value.attributes.get("dim")
    return value.type_name != "VEC" and dimensions is not None and len(dimensions.node.value) == 2


def _convert_factor(value: RValue) -> Any:
    levels = value.get_string_attribute("levels")
    na_name = get_na_level_name(levels)
    level_codes, names = pd.factorize(
        pd.Index([na_name if level is None else level for level in levels], dtype="str")
    )
    codes = np.append(-1, level_codes)[np.ma.filled(value.node.value, 0)]
    return pd.Categorical.from_codes(codes, names, "ordered" in value.classes)


def _convert_times(seconds: FloatArray, unit: str) -> Any:
    ticks = np.round(seconds * (np.timedelta64(1, "s") / np.timedelta64(1, unit)))  # type: ignore[call-overload]
    return pd.array(np.where(abs(ticks) < 2**63, ticks, np.nan).astype(f"datetime64[{unit}]"))


def _convert_broken_down_times(value: RValue) -> Any:
    """Convert POSIXlt to its clock time."""
    fields = [item.get_numbers() for _, item in list(value.iterate_items())[:6]]
    second, minute, hour, day, month, year = fields
    months = (12 * (year - 70) + month).astype("datetime64[M]")
    days = (months - np.datetime64(0, "D")) / np.timedelta64(1, "D") + day - 1
    return _convert_times(((days * 24 + hour) * 60 + minute) * 60 + second, "us")


def _convert_numbers(value: RValue) -> Any:
    classes, attributes, raw = value.classes, value.attributes, value.node.value
    if "integer64" in classes:  # The bits of each double are a 64-bit integer.
        integers = raw.view(raw.dtype.str.replace("f", "i"))
        return np.where(integers == np.iinfo(np.int64).min, np.nan, integers)
    numbers = value.get_numbers()
    if "Date" in classes:
        return _convert_times(numbers * 86400, "s")
    if "POSIXct" in classes:
        times = _convert_times(numbers, "us").tz_localize("UTC")
        with suppress(KeyError, ValueError):
            return times.tz_convert([*value.get_string_attribute("tzone"), ""][0] or "UTC")
        return times
    if "na_values" in attributes:
        numbers[np.isin(numbers, attributes["na_values"].get_numbers())] = np.nan
    if "na_range" in attributes:
        low, high = attributes["na_range"].get_numbers()
        numbers[(low <= numbers) & (numbers <= high)] = np.nan
    is_integer = value.type_name == "INT" and not np.isnan(numbers).any()
    return numbers.astype(np.int32) if is_integer else numbers


def convert_vector(value: RValue, length: int) -> Any:
    """Return an R vector as an array, or a placeholder of `length` if pandas has no such type."""
    if value.type_name == "INT" and "levels" in value.attributes:
        return _convert_factor(value)
    if value.type_name in _NUMERIC_TYPES:
        return _convert_numbers(value)
    if value.type_name == "LGL":
        logicals = value.node.value
        is_masked = np.ma.is_masked(logicals)
        return pd.arrays.BooleanArray(logicals.data, logicals.mask) if is_masked else logicals
    if value.type_name == "STR":
        strings: Any = pd.array(value.decode_strings(), dtype="str")
        strings[strings.isin(value.get_string_attribute("na_values"))] = None
        return strings
    if "POSIXlt" in value.classes:
        return _convert_broken_down_times(value)
    return build_unreadable_column(f"its R type is {value.type_name}", length)


def _get_dimension_names(matrix: RValue, axis: int) -> list[str | None]:
    dimnames = matrix.attributes.get("dimnames")
    names = dimnames and list(dimnames.iterate_items())[axis][1]
    return names.decode_strings() if names and names.type_name == "STR" else []


def _split_matrix(matrix: RValue) -> Iterator[tuple[str, Any]]:
    row_count, column_count = matrix.attributes["dim"].node.value
    values = convert_vector(matrix, row_count * column_count)
    for index, name in enumerate(_get_dimension_names(matrix, 1) or range(column_count)):
        yield str(name), values[index * row_count : (index + 1) * row_count]


def _iterate_columns(frame: RValue, row_count: int) -> Iterator[tuple[str, Any]]:
    """Yield names and arrays. A matrix or data frame column yields one for each of its columns."""
    for name, column in frame.iterate_items():
        if is_data_frame(column) or is_matrix(column):
            is_nested = is_data_frame(column)
            parts = list(
                _iterate_columns(column, row_count) if is_nested else _split_matrix(column)
            )
            for suffix, values in parts:  # `scale` returns a matrix of one column.
                yield name if len(parts) == 1 else f"{name}.{suffix}", values
        elif len(values := convert_vector(column, row_count)) == row_count:
            yield name, values
        else:
            yield name, build_unreadable_column("it is an array of several dimensions", row_count)


def get_row_index(frame: RValue) -> pd.Index[Any]:
    row_names = frame.attributes["row.names"]
    if row_names.type_name == "STR":
        return pd.Index(row_names.decode_strings(), dtype="str")
    numbers = row_names.node.value
    is_compact = len(numbers) == 2 and np.ma.is_masked(numbers)  # R stores 1:n as c(NA, -n).
    return pd.RangeIndex(abs(int(numbers[1])) if is_compact else len(numbers))


def _build_named_contrasts(function_name: str | None, count: int) -> FloatArray | None:
    identity, rows = np.eye(count), np.arange(count, dtype=float)
    match function_name:
        case "contr.treatment":
            return identity[:, 1:]
        case "contr.SAS":
            return identity[:, :-1]
        case "contr.sum":
            return identity[:, :-1] - identity[:, -1:]
        case "contr.helmert":
            return (np.diag(rows) - np.triu(np.ones((count, count)), 1))[:, 1:]
        case "contr.poly":
            q, r = np.linalg.qr(np.vander(rows - rows.mean(), increasing=True))
            return np.asarray(q * np.sign(np.diag(r)))[:, 1:]
    return None


def convert_contrasts(contrasts: RValue, levels: list[str]) -> dict[str, Any] | None:
    names: list[Any] = []
    if is_matrix(contrasts) and contrasts.type_name != "STR":
        matrix = contrasts.get_numbers().reshape(-1, len(levels)).T
        names = _get_dimension_names(contrasts, 1)
    else:
        function_name = contrasts.decode_strings()[0] if contrasts.type_name == "STR" else None
        if (matrix := _build_named_contrasts(function_name, len(levels))) is None:
            return None
        degrees = [".L", ".Q", ".C", *(f"^{degree}" for degree in range(4, len(levels)))]
        by_function = {"contr.treatment": levels[1:], "contr.SAS": levels, "contr.poly": degrees}
        names = by_function.get(str(function_name), [])[: len(levels) - 1]
    names = names or [str(index + 1) for index in range(matrix.shape[1])]
    return {"levels": levels, "matrix": matrix.tolist(), "names": names}


def _convert_value_labels(labels: RValue) -> dict[Any, str]:
    codes = labels.decode_strings() if labels.type_name == "STR" else labels.get_numbers().tolist()
    pairs = zip(codes, labels.get_string_attribute("names"), strict=False)
    return {code: label for code, label in pairs if label and code is not None and code == code}


def convert_data_frame(frame: RValue) -> pd.DataFrame:
    """Convert an R data frame, with its labels and contrasts in `attrs`."""
    index = get_row_index(frame)
    columns = list(_iterate_columns(frame, len(index)))
    table = build_table([name for name, _ in columns], [values for _, values in columns], index)
    arrays = dict(columns)
    metadata: defaultdict[str, dict[str, Any]] = defaultdict(dict)
    for name, column in frame.iterate_items():
        attributes = column.attributes
        if any(label := column.get_string_attribute("label")):
            metadata["variable_labels"][name] = label[0]
        if isinstance(values := arrays.get(name), pd.Categorical):
            if None in (levels := column.get_string_attribute("levels")):
                metadata["na_levels"][name] = get_na_level_name(levels)
            if "contrasts" in attributes and (
                contrasts := convert_contrasts(attributes["contrasts"], list(values.categories))
            ):
                metadata["contrasts"][name] = contrasts
        elif labels := attributes.get("labels") or attributes.get("value.labels"):
            is_vector = labels.type_name in {*_NUMERIC_TYPES, "STR"}
            if is_vector and (value_labels := _convert_value_labels(labels)):
                metadata["value_labels"][name] = value_labels
    return set_metadata(table, **metadata)


def convert_matrix(matrix: RValue) -> pd.DataFrame:
    columns = list(_split_matrix(matrix))
    row_names = _get_dimension_names(matrix, 0) or None
    return build_table([name for name, _ in columns], [values for _, values in columns], row_names)
