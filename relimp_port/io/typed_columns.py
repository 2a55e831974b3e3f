"""Classify and convert Arrow columns of cells under a schema."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from relimp_port.io import cells
from relimp_port.io.cells import Trait
from relimp_port.io.schema import ColumnType, Schema


def classify_column(column: Any, index: int, schema: Schema) -> tuple[Any, Trait]:
    """Return `column`, already as floats if that was the fastest test, and its traits."""
    known_traits = schema.traits[index]
    if Trait.TEXT in known_traits:
        return column, Trait.TEXT
    is_plain = schema.types[index] == "number" and Trait.FORMATTED not in known_traits
    has_decimal_point = schema.is_decimal_certain and schema.decimal == "."
    if column.type == pa.string() and is_plain and has_decimal_point:
        with suppress(pa.ArrowInvalid):
            column = column.cast(pa.float64())
    if column.type == pa.string():
        return column, cells.classify_cells(pc.unique(column).drop_null().to_pylist())
    if column.null_count == len(column):
        return column, Trait.NONE
    return column, Trait.PLAIN_NUMBER | (Trait.INTEGER if column.type == pa.int64() else Trait.NONE)


def convert_column(column: Any, column_type: ColumnType, decimal: str) -> Any:
    """Return numbers as a NumPy array, and logicals and text as a pandas array."""
    if column_type == "text":
        return pd.array(column, dtype="str")
    if column_type == "logical":
        return pd.BooleanDtype().__from_arrow__(cells.parse_logicals(column))  # type: ignore[attr-defined]
    if column.type == pa.string():
        column = cells.parse_numbers(column, decimal)
    return column.to_numpy(zero_copy_only=False).astype(float, copy=False)


def concatenate_blocks(blocks: Sequence[Any]) -> Any:
    """Join the converted blocks of one column into a writable array."""
    if isinstance(blocks[0], np.ndarray):
        return np.concatenate(blocks)
    column = blocks[0] if len(blocks) == 1 else pd.concat(map(pd.Series, blocks)).array
    is_complete_logical = column.dtype == "boolean" and not column.isna().any()
    return column.to_numpy(bool) if is_complete_logical else column
