"""The tables in an R file. pyreadr reads plain ones; `r_frames` converts those with attributes."""

import io
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from rdata.parser import CharFlags
lazy import pyreadr

from relimp_port.io import r_frames
from relimp_port.io.r_serialization import RFile, RValue, parse_r_file

type TableReader = Callable[[], pd.DataFrame]


def _is_plain_column(column: RValue) -> bool:
    if column.attributes:
        return False
    if column.type_name == "STR":
        flags = set(column.get_encoded_strings().flags)
        return all(flag & (CharFlags.ASCII | CharFlags.UTF8) for flag in flags)
    return column.type_name in {"REAL", "INT", "LGL"} and not np.ma.is_masked(column.node.value)


def _is_plain_table(value: RValue) -> bool:
    """Return whether `value` has nothing that pyreadr would drop or convert to objects."""
    if not r_frames.is_data_frame(value) or len(value.attributes) != 3:
        return False
    columns = dict(value.iterate_items())
    return (
        0 < len(columns) == len(value.node.value)
        and all(name and name.isascii() for name in columns)
        and all(map(_is_plain_column, columns.values()))
    )


def _read_table(file: RFile, name: str, value: RValue) -> pd.DataFrame:
    if r_frames.is_matrix(value):
        return r_frames.convert_matrix(value)
    if file.is_xdr and name.isascii() and all(map(_is_plain_table, file.objects.values())):
        try:
            table: pd.DataFrame = pyreadr.read_r(io.BytesIO(file.data), name and [name])[
                name or None
            ]
        except pyreadr.PyreadrError, pyreadr.LibrdataError, UnicodeDecodeError:
            return r_frames.convert_data_frame(value)
        table.index = r_frames.get_row_index(value)
        return table
    return r_frames.convert_data_frame(value)


def _iterate_nested_tables(path: str, value: RValue) -> Iterator[tuple[str, RValue]]:
    """Yield the data frames inside plain lists, named as R selects them: `study$survey`."""
    if r_frames.is_data_frame(value):
        yield path, value
    elif value.type_name == "VEC" and (not value.classes or "list" in value.classes):
        for number, (name, item) in enumerate(value.iterate_items(), 1):
            suffix = f"{'$' if path else ''}{name}" if name else f"[[{number}]]"
            yield from _iterate_nested_tables(path + suffix, item)


def _count_columns(value: RValue) -> int:
    is_matrix = r_frames.is_matrix(value)
    return int(value.attributes["dim"].node.value[1]) if is_matrix else len(value.node.value)


def list_r_tables(path: Path, encoding: str | None, include_all: bool) -> dict[str, TableReader]:
    """Return a reader for each table, by name.

    Unless `include_all` is set, top-level tables of several columns hide the other tables.
    """
    file = parse_r_file(path, encoding)
    tables = {
        name: value
        for name, value in file.objects.items()
        if r_frames.is_data_frame(value) or r_frames.is_matrix(value)
    }
    main_tables = {name: value for name, value in tables.items() if _count_columns(value) > 1}
    if main_tables and not include_all:
        tables = main_tables
    else:
        for name, value in file.objects.items():
            tables.update(_iterate_nested_tables(name, value))
    return {
        name or path.stem: partial(_read_table, file, name, value) for name, value in tables.items()
    }
