"""Excel and OpenDocument workbooks, through calamine."""

import datetime
from collections.abc import Callable, Collection, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from python_calamine import CalamineWorkbook

from relimp_port.errors import RelimpError
from relimp_port.io.cells import WHITESPACE, Trait, classify_cells, trim_cells
from relimp_port.io.layout import SAMPLE_ROW_COUNT, Layout, Row
from relimp_port.io.na_values import NaValues
from relimp_port.io.row_profiles import RowProfile
from relimp_port.io.schema import Schema
from relimp_port.io.summary_rows import refuse_summary_label, refuse_summary_values
from relimp_port.io.typed_columns import concatenate_blocks, convert_column


class _TypedCell(str):
    """The text of a number or date cell, which also keeps its value."""

    __slots__ = ("value",)
    value: Any


def _format_cell(value: Any) -> str:
    if isinstance(value, str | bool):
        return str(value).strip(WHITESPACE)
    cell = _TypedCell(int(value) if isinstance(value, float) and value.is_integer() else value)
    cell.value = value
    return cell


def _classify_column(column: Row, na_texts: Collection[str]) -> Trait:
    """Return the traits of `column`. Typed numbers are no evidence of a decimal mark."""
    traits = classify_cells((cell for cell in column if type(cell) is str), na_texts)
    value_types = {type(cell.value) for cell in column if isinstance(cell, _TypedCell)}
    if value_types - {int, float}:
        return Trait.TEXT
    return traits | Trait.PLAIN_NUMBER if value_types else traits


def _convert_column(column: Row, index: int, schema: Schema, na_texts: Collection[str]) -> Any:
    def convert_texts(texts: Sequence[str]) -> Any:
        cells = trim_cells(pa.array(texts, pa.string()), na_texts)
        return concatenate_blocks([convert_column(cells, schema.types[index], schema.decimal)])

    values = [cell.value if isinstance(cell, _TypedCell) else None for cell in column]
    if schema.types[index] == "number":
        parsed = convert_texts(["" if isinstance(cell, _TypedCell) else cell for cell in column])
        return np.where(np.isnan(parsed), np.array(values, dtype=float), parsed)
    converted = convert_texts(column)
    present = [value for value, is_na in zip(values, pd.isna(converted), strict=True) if not is_na]
    if present and all(isinstance(value, datetime.date) for value in present):
        return pd.to_datetime(pd.Series(values)).array
    return converted


def _is_code_column(column: Row, values: Any) -> bool:
    """Return whether `column` is text that would change as numbers: 02139, or 1.1 and 1.10."""
    if any(isinstance(cell, _TypedCell) for cell in column):
        return False
    codes = {cell for cell, value in zip(column, values, strict=True) if not np.isnan(value)}
    is_plain = all(code.replace(".", "", 1).isdecimal() for code in codes)
    has_leading_zero = any(code[0] == "0" and code[1:2].isdecimal() for code in codes)
    return is_plain and (has_leading_zero or len(codes) > np.unique(values[values == values]).size)


def _read_sheet(values: list[list[Any]], decimal: str | None, na_values: NaValues) -> pd.DataFrame:
    rows = [list(map(_format_cell, row)) for row in values]
    layout = Layout.from_sample([list(map(str, row)) for row in rows[:SAMPLE_ROW_COUNT]])
    cells = layout.split_columns(rows[layout.body_start :], layout.body_start + 1)
    if not cells[0]:
        raise RelimpError("it has a header but no rows. Add the data below the header.")
    refuse_summary_label(reversed(rows), ())
    na_texts = [na_values.get_texts(layout.get_name(index)) for index in range(layout.width)]
    schema = Schema.from_sample(
        list(map(_classify_column, cells, na_texts, strict=True)), "", decimal
    )
    schema.validate_decimal(dict(enumerate(layout.names)))
    columns = {
        index: _convert_column(cells[index], index, schema, na_texts[index])
        for index, name in enumerate(layout.names)
        if name or Trait.VALUE in schema.traits[index]
    }
    numeric = [k for k in columns if schema.types[k] == "number" and k != layout.index_column]
    refuse_summary_values([RowProfile.from_columns([columns[index] for index in numeric])])
    for index in numeric:
        if schema.decimal == "." and _is_code_column(cells[index], columns[index]):
            texts = pd.Series(cells[index], dtype="str")
            columns[index] = texts.mask(np.isnan(columns[index])).array
    return layout.build_table(columns)


def list_sheets(
    path: Path, decimal: str | None, na_values: NaValues
) -> dict[str, Callable[[], pd.DataFrame]]:
    """Return a reader for each sheet with at least two rows and two columns."""
    with CalamineWorkbook.from_path(path) as workbook:
        get_sheet = partial(workbook.get_sheet_by_name, load_merged_cells=False)
        sheets = {name: get_sheet(name).to_python() for name in workbook.sheet_names}
    return {
        name: partial(_read_sheet, rows, decimal, na_values)
        for name, rows in sheets.items()
        if len(rows) > 1 and len(rows[0]) > 1
    }
