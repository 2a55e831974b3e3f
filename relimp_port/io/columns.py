"""Assemble a table from columns, with the metadata that its file declares."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd


@dataclass
class UnreadableValue:
    """A cell of a column that cannot be converted. Being unhashable, it cannot become a level."""

    reason: str


def build_unreadable_column(reason: str, row_count: int) -> Any:
    """Return a placeholder column, which raises an error only in a model that uses it."""
    return np.full(row_count, UnreadableValue(reason), dtype=object)


def build_table(names: Sequence[str], columns: Sequence[Any], index: Any = None) -> pd.DataFrame:
    """Return a DataFrame that shares memory with `columns` and keeps duplicate `names`."""
    if len(set(names)) == len(names):
        return pd.DataFrame(dict(zip(names, columns, strict=True)), index, copy=False)
    return pd.DataFrame(dict(enumerate(columns)), index, copy=False).set_axis(list(names), axis=1)


def set_metadata(table: pd.DataFrame, **metadata: Mapping[str, Any]) -> pd.DataFrame:
    """Store each non-empty mapping of column names in `table.attrs`, and return `table`."""
    for key, by_column in metadata.items():
        if entries := {name: entry for name, entry in by_column.items() if name in table.columns}:
            table.attrs[key] = entries
    return table
