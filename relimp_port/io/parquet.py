"""Parquet files, loaded or streamed with the same column types."""

import base64
import io
import re
import struct
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from relimp_port.formula.variables import NUMBER
from relimp_port.io.columns import build_unreadable_column, set_metadata

_BATCH_CELL_COUNT = 1 << 21
_SCHEMA_KEY = b"ARROW:schema"


def _narrow_integers(encoded_schema: bytes) -> bytes:
    """Rewrite the 128-bit integers in a serialised Arrow schema as 64-bit ones."""
    message = bytearray(base64.b64decode(encoded_schema))

    def dereference(offset: int) -> int:
        return offset + int(struct.unpack_from("<I", message, offset)[0])

    def get_field_offset(table: int, index: int) -> int:
        vtable = table - struct.unpack_from("<i", message, table)[0]
        return table + int(struct.unpack_from("<H", message, vtable + 4 + 2 * index)[0])

    # The FlatBuffers path is Message.header -> Schema.fields -> Field.type -> Int.bitWidth.
    fields = dereference(get_field_offset(dereference(get_field_offset(dereference(8), 2)), 1))
    for index in range(struct.unpack_from("<I", message, fields)[0]):
        field = dereference(fields + 4 + 4 * index)
        if message[get_field_offset(field, 2)] == 2:
            width = get_field_offset(dereference(get_field_offset(field, 3)), 0)
            message[width] = min(message[width], 64)
    return base64.b64encode(message)


def _read_metadata(path: Path) -> Any:
    try:
        return pyarrow.parquet.read_metadata(path)
    except pa.ArrowNotImplementedError:
        # pyarrow rejects a whole file for one polars Int128 column. That column stays binary.
        with path.open("rb") as file:
            file.seek(-8, io.SEEK_END)
            file.seek(-8 - int.from_bytes(file.read(4), "little"), io.SEEK_END)
            footer = file.read()
        footer = re.sub(rb"/////[A-Za-z0-9+/]+=*", lambda match: _narrow_integers(match[0]), footer)
        return pyarrow.parquet.read_metadata(pa.BufferReader(b"PAR1" + footer))


def _is_convertible(column: Any) -> bool:
    """Return whether pandas can hold `column`. Fixed-size binary is how Int128 is stored."""
    if pa.types.is_time(column.type) or pa.types.is_nested(column.type):
        try:
            column.to_pandas(date_as_object=False)
        except pa.ArrowException, ValueError, OverflowError:
            return False
    return not pa.types.is_fixed_size_binary(column.type)


class ParquetFile:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._metadata = _read_metadata(path)
        self._schema = self._metadata.schema.to_arrow_schema()
        self._categorical_types: dict[str, pd.CategoricalDtype] = {}

    def get_column_names(self) -> list[str]:
        return list(map(str, self._convert(self._schema.empty_table()).columns))

    def read(self) -> pd.DataFrame:
        self._read_levels(self._schema.names)
        with self._open() as file:
            return self._convert(file.read())

    def reduce_parts[Result](
        self,
        column_names: Collection[str],
        reduce: Callable[[Iterator[Iterator[pd.DataFrame]]], Result],
    ) -> Result:
        self._read_levels(column_names)
        metadata = self._convert(self._schema.empty_table()).attrs
        text_columns = dict.fromkeys(filter(self._is_text, column_names), True)
        row_count = max(_BATCH_CELL_COUNT // max(len(column_names), 1), 1)

        def read_row_group(index: int) -> Iterator[pd.DataFrame]:
            with self._open() as file:
                for batch in file.iter_batches(row_count, [index], [*column_names], False):
                    chunk = self._convert(pa.table(batch).replace_schema_metadata())
                    chunk.attrs = metadata
                    yield set_metadata(chunk, text_columns=text_columns)

        return reduce(map(read_row_group, range(self._metadata.num_row_groups)))

    def _open(self) -> Any:
        return pyarrow.parquet.ParquetFile(
            self._path, metadata=self._metadata, buffer_size=1 << 20, pre_buffer=False
        )

    def _iterate_column(self, name: str) -> Iterator[Any]:
        with self._open() as file:
            for batch in file.iter_batches(columns=[name], use_threads=False):
                yield batch.column(0)

    def _is_text(self, name: str) -> bool:
        """Return whether `name` is a string column with a cell that is not a number."""
        string_types = (pa.string(), pa.large_string(), pa.string_view())
        if name not in self._schema.names or self._schema.field(name).type not in string_types:
            return False
        pattern = rf"^\s*(?:{NUMBER})?\s*$"
        return any(
            pc.any(
                pc.invert(pc.match_substring_regex(cells.cast(pa.large_string()), pattern))
            ).as_py()
            for cells in self._iterate_column(name)
        )

    def _read_levels(self, column_names: Collection[str]) -> None:
        """Find the levels of categoricals of numbers, which pyarrow reads as plain numbers."""
        encoded_schema = (self._metadata.metadata or {}).get(_SCHEMA_KEY)
        if encoded_schema is None:
            return
        for field in pa.ipc.read_schema(pa.py_buffer(base64.b64decode(encoded_schema))):
            is_lost = pa.types.is_dictionary(field.type) and not pa.types.is_dictionary(
                self._schema.field(field.name).type
            )
            if is_lost and field.name in column_names:
                chunks = list(map(pc.unique, self._iterate_column(field.name)))
                values = pa.chunked_array(chunks, self._schema.field(field.name).type)
                levels = pc.unique(values).drop_null().sort().to_pandas(date_as_object=False)
                self._categorical_types[field.name] = pd.CategoricalDtype(
                    levels.dropna(), field.type.ordered
                )

    def _convert(self, arrow_table: Any) -> pd.DataFrame:
        unreadable = {}
        for index, field in enumerate(arrow_table.schema):
            if not _is_convertible(arrow_table.column(index)):
                unreadable[field.name] = f"its Parquet type is {field.type}"
                arrow_table = arrow_table.set_column(index, field.name, pa.nulls(len(arrow_table)))
        table: pd.DataFrame = arrow_table.to_pandas(
            date_as_object=False, split_blocks=True, use_threads=False
        )
        # A named pandas index is a column like any other; an unnamed one is only row names.
        if index_names := [name for name in table.index.names if name is not None]:
            table = table.reset_index(index_names)
        for name in table.columns:
            if name in self._categorical_types:
                table[name] = table[name].astype(self._categorical_types[name])
            elif name in unreadable:
                table[name] = build_unreadable_column(unreadable[name], len(table))
        return table
