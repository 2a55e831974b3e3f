"""Parse one block of delimited text into Arrow columns."""

import io
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from relimp_port.io import cells
from relimp_port.io.dialect import iterate_rows, validate_quotes
from relimp_port.io.layout import Layout, Row, trim_rows
from relimp_port.io.na_values import NaValues

type ArrowColumns = dict[int, Any]

_ARROW_CHUNK_BYTE_COUNT = 1 << 20
_CARRIAGE_RETURN_TO_LINE_FEED = bytes.maketrans(b"\r", b"\n")


@dataclass(frozen=True)
class BlockParser:
    """`header_lines` are the lines above the data, which concatenated files repeat."""

    separator: str
    layout: Layout
    header_lines: Sequence[bytes]
    na_values: NaValues

    def split_rows(self, text: str) -> list[Row]:
        return trim_rows(iterate_rows(io.StringIO(text, newline=""), self.separator))

    def get_na_texts(self, column_index: int) -> tuple[str, ...]:
        return self.na_values.get_texts(self.layout.get_name(column_index))

    def parse(
        self, block: bytes, types: Mapping[int, Any], decimal: str, first_number: int | None
    ) -> ArrowColumns:
        """Return the columns keyed in `types`, as those Arrow types or else as trimmed strings.

        Arrow parses regular rows. A block with any other row goes through `Layout`.
        """
        string_types = dict.fromkeys(types, pa.string())
        if self._is_arrow_dialect(block):
            for attempt in (types, string_types):
                with suppress(pa.ArrowInvalid):
                    columns = self._parse_with_arrow(block, attempt, decimal)
                    if self._has_irregular_row(block, columns):
                        break
                    return columns
        text = block.decode()
        validate_quotes(text, self.separator, self.layout.width)
        texts = self.layout.split_columns(self.split_rows(text), first_number)
        return {
            index: cells.trim_cells(pa.array(texts[index], pa.string()), self.get_na_texts(index))
            for index in types
        }

    def _is_arrow_dialect(self, block: bytes) -> bool:
        if any(line in block for line in self.header_lines):
            return False
        # Arrow treats a quote after leading spaces as an ordinary character.
        if b'"' not in block or self.separator == " " or b' "' not in block:
            return True
        return not re.search(f'(?m)(?:^|{re.escape(self.separator)}) +"'.encode(), block)

    def _parse_with_arrow(
        self, block: bytes, types: Mapping[int, Any], decimal: str
    ) -> ArrowColumns:
        has_quotes = b'"' in block
        table = pyarrow.csv.read_csv(
            pa.BufferReader(block),
            pyarrow.csv.ReadOptions(
                column_names=list(map(str, range(self.layout.width))),
                use_threads=False,
                block_size=len(block) + 1 if has_quotes else _ARROW_CHUNK_BYTE_COUNT,
            ),
            pyarrow.csv.ParseOptions(delimiter=self.separator, newlines_in_values=has_quotes),
            pyarrow.csv.ConvertOptions(
                column_types={str(index): arrow_type for index, arrow_type in types.items()},
                include_columns=list(map(str, types)),
                null_values=[*cells.MISSING_IN_NUMBERS, *(self.na_values.default or ())],
                decimal_point=decimal,
                check_utf8=False,
            ),
        )
        if has_quotes and table.num_rows != block.count(b"\n") + (not block.endswith(b"\n")):
            validate_quotes(block.decode(), self.separator, self.layout.width)
        return {
            index: cells.trim_cells(column, self.get_na_texts(index))
            if column.type == pa.string()
            else column
            for index, column in zip(types, table.columns, strict=True)
        }

    def _has_irregular_row(self, block: bytes, columns: ArrowColumns) -> bool:
        """Return whether Arrow may have read a header, a blank row or a note as data."""
        names, first = self.layout.names, self.layout.first_column
        name_matches = [
            pc.equal(column, names[index])
            for index, column in columns.items()
            if names[index] and column.type == pa.string()
        ]
        if name_matches and pc.any(reduce(pc.and_, name_matches)).as_py():
            return True
        others = [column for index, column in columns.items() if index > first]
        if not all(column.null_count for column in others):
            return False
        if others and not pc.any(reduce(pc.and_, map(pc.is_null, others))).as_py():
            return False
        return _has_empty_ending(block, self.separator.encode(), len(names) - first - 1)


def _has_empty_ending(block: bytes, separator: bytes, cell_count: int) -> bool:
    """Return whether a line of `block` ends in `cell_count` empty cells."""
    padding = f'{cells.WHITESPACE}"'.encode().translate(None, b"\r\n" + separator)
    # The last bytes of each line rule out most blocks, without copying them.
    data = np.frombuffer(block, np.uint8)
    line_ends = np.append(np.flatnonzero(data <= ord("\r")), len(data))
    endings = data.take(line_ends[:, None] - np.arange(1, min(cell_count, 4) + 1), mode="clip")
    if not np.isin(endings, list(padding + separator)).all(axis=1).any():
        return False
    compact = block.translate(_CARRIAGE_RETURN_TO_LINE_FEED, padding)
    empty_cells = separator * cell_count
    return empty_cells + b"\n" in compact or compact.endswith(empty_cells)
