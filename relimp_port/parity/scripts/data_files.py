"""The files in a migration's data directory, and the code that loads them.

Each column is stored once, however many calls received it.
"""

import json
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from relimp_port.parity.scripts.models import Columns, build_table, make_unique_name
from relimp_port.parity.scripts.python_source import Code, Namespace
from relimp_port.parity.scripts.recording import Column

_MAX_LITERAL_ITEMS = 12
# Stacking pads the columns that a table lacks. Beyond this growth, each table gets its own file.
_MAX_PADDING_FACTOR = 4


def _get_row_count(columns: Columns) -> int:
    return len(next(iter(columns.values())).values)


def merge_columns(tables: Sequence[Columns]) -> dict[str, Column] | None:
    """Return one table with the columns of all `tables`, or None if their rows may differ."""
    merged = dict(tables[0])
    for columns in tables[1:]:
        matches = [merged[name] is column for name, column in columns.items() if name in merged]
        if not matches or not all(matches):
            return None
        merged |= columns
    return merged


def can_stack(tables: Sequence[Columns]) -> bool:
    kinds = {
        (name, column.levels is None) for columns in tables for name, column in columns.items()
    }
    names = {name for name, _ in kinds}
    padded_count = len(names) * len(tables)
    return len(names) == len(kinds) and padded_count <= _MAX_PADDING_FACTOR * sum(map(len, tables))


def _stack_column(parts: Sequence[Column | None], row_counts: Sequence[int]) -> Column:
    present = [part for part in parts if part is not None]
    levels = pd.Index(dict.fromkeys(chain.from_iterable(part.levels or () for part in present)))

    def recode(part: Column | None, row_count: int) -> Any:
        if part is None or part.levels is None:
            return np.full(row_count, np.nan) if part is None else part.values
        codes = np.append(np.nan, levels.get_indexer(pd.Index(part.levels)) + 1)
        return codes[np.nan_to_num(part.values).astype(np.int64)]

    values = np.concatenate(list(map(recode, parts, row_counts, strict=True)))
    return Column(values, tuple(levels) or None, present[0].ordered)


class DataDirectory:
    """Collects the files. `statements` has the assignments that load the tables."""

    def __init__(self, namespace: Namespace) -> None:
        self._namespace = namespace
        self._tables: dict[str, dict[str, Column]] = {}
        self._extensible_names: list[str] = []
        self._json_values: dict[str, object] = {}
        self.statements: list[str] = []

    @property
    def has_json(self) -> bool:
        return bool(self._json_values)

    def _add_file(self, columns: Columns, name: str) -> str:
        self._tables[name] = dict(columns)
        return f'rp.load_data(DATA / "{name}.parquet")'

    def add_table(self, columns: Columns, hint: str | None, *, is_extensible: bool = True) -> Code:
        """Return the variable of a table that has `columns`, and others if it is extensible."""
        for name in self._extensible_names if is_extensible else ():
            if (merged := merge_columns([self._tables[name], columns])) is not None:
                self._tables[name] = merged
                return Code(name)
        name = self._namespace.allocate_name(hint, "table")
        self._extensible_names += [name] * is_extensible
        self.statements.append(f"{name} = {self._add_file(columns, name)}")
        return Code(name)

    def add_stacked_table(
        self, tables: Sequence[Columns], key_name: str, keys: Sequence[str], hint: str | None
    ) -> tuple[Code, str]:
        """Return the variable of all `tables` in one, and its column that has `keys`."""
        names = dict.fromkeys(chain.from_iterable(tables))
        row_counts = list(map(_get_row_count, tables))
        shared = {n: c for n, c in tables[0].items() if all(t.get(n) is c for t in tables)}
        if len(shared) * (len(tables) - 1) <= _MAX_LITERAL_ITEMS:
            shared = {}  # A few copies cost less than a join.
        key_name = make_unique_name(key_name, names)
        codes = np.repeat(np.arange(1.0, len(keys) + 1), row_counts)
        stacked = {key_name: Column(codes, tuple(keys))} | {
            name: _stack_column([table.get(name) for table in tables], row_counts)
            for name in names
            if name not in shared
        }
        variable = self._namespace.allocate_name(hint, "table")
        if not shared:
            self.statements.append(f"{variable} = {self._add_file(stacked, variable)}")
            return Code(variable), key_name
        row_name = make_unique_name("row", {key_name, *names})
        rows = np.arange(1.0, row_counts[0] + 1)
        common = self.add_table(
            {row_name: Column(rows)} | shared, f"{variable}_shared", is_extensible=False
        )
        load = self._add_file(stacked | {row_name: Column(np.tile(rows, len(tables)))}, variable)
        self.statements.append(f'{variable} = {load}.merge({common}, how="left", on="{row_name}")')
        return Code(variable), key_name

    def add_table_files(self, tables: Sequence[Columns], hint: str | None) -> Code:
        """Return the expression for a list of `tables`, each in its own file."""
        name = self._namespace.allocate_name(hint, "tables")
        for number, columns in enumerate(tables, 1):
            self._add_file(columns, f"{name}/{number:0{len(str(len(tables)))}}")
        return Code(f'[rp.load_data(path) for path in sorted(DATA.glob("{name}/*.parquet"))]')

    def add_json(self, value: object, hint: str) -> Code:
        name = self._namespace.allocate_name(hint)
        self._json_values[name] = value
        return Code(f'read_json("{name}.json")')

    def add_list(self, values: Sequence[object], hint: str) -> object:
        """Return `values` if they are few enough for a literal, and else the code to read them."""
        return list(values) if len(values) <= _MAX_LITERAL_ITEMS else self.add_json(values, hint)

    def iterate_files(self) -> Iterator[tuple[str, bytes]]:
        for name, columns in self._tables.items():
            yield f"{name}.parquet", build_table(columns).to_parquet(index=False)
        for name, value in self._json_values.items():
            yield f"{name}.json", json.dumps(value).encode()
