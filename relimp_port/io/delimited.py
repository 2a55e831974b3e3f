"""Delimited text files, loaded or streamed under one schema.

A pass converts each block under the schema known so far, and collects the traits of its cells.
If those change the schema, the result is discarded and the file is read again.
"""

import io
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from relimp_port.errors import RelimpError
from relimp_port.io import text_blocks
from relimp_port.io.block_parser import BlockParser
from relimp_port.io.cells import Trait, classify_cells
from relimp_port.io.columns import set_metadata
from relimp_port.io.dialect import detect_separator, iterate_rows, validate_quotes
from relimp_port.io.encodings import detect_encoding
from relimp_port.io.layout import SAMPLE_ROW_COUNT, Layout, trim_rows
from relimp_port.io.na_values import NaValues
from relimp_port.io.row_profiles import RowProfile
from relimp_port.io.schema import Schema
from relimp_port.io.summary_rows import refuse_summary_label, refuse_summary_values
from relimp_port.io.typed_columns import classify_column, concatenate_blocks, convert_column
from relimp_port.kernels.threads import map_in_threads

type Columns = dict[int, Any]
type Parts[Item] = Iterator[Iterator[Item]]

_MIN_SAMPLE_ROW_COUNT = 30
_MIN_SAMPLE_CELL_COUNT = 300
_TAIL_BYTE_COUNT = 1 << 14


@dataclass
class _PassState:
    """The findings of one pass. Reading threads only append to it or set its keys."""

    schema: Schema
    parses_all_columns: bool
    traits: list[list[Trait]] = field(default_factory=list)
    profiles: dict[int, RowProfile | None] = field(default_factory=dict)
    is_contradicted: bool = False
    encoding: str | None = None
    tail: bytes = b""


class DelimitedFile:
    def __init__(
        self, path: Path, decimal: str | None, encoding: str | None, na_values: NaValues
    ) -> None:
        self._path = path
        text, self._encoding, has_more = text_blocks.read_head(path, encoding)
        # ASCII rows do not determine the encoding of the later ones.
        self._is_encoding_fixed = encoding is not None or not text.isascii()
        lines = io.StringIO(text, newline="")
        declaration = re.match(r'\ufeff?(?:"?sep=([ -~\t])"?\1*(?=\r?\n))?', text)
        assert declaration
        lines.seek(declaration.end())
        separator = declaration[1] or detect_separator(text[declaration.end() :])
        rows, offsets = _read_sample(lines, separator, len(text) if has_more else None)
        if '"' in text:
            width = max(map(len, rows), default=0)
            validate_quotes(text[offsets[0] : offsets[-1]], separator, width)
        self._sample = trim_rows(rows)
        self._layout = layout = Layout.from_sample(self._sample)
        self._body_offset = len(text[: offsets[layout.body_start]].encode())
        header_lines = [
            text[offsets[index] : offsets[index + 1]].strip().encode()
            for index in range(max(layout.body_start - 4, 0), layout.body_start)
            if sum(map(bool, self._sample[index])) > 1
        ]
        self._parser = BlockParser(separator, layout, header_lines, na_values)
        columns = layout.split_columns(self._sample[layout.body_start :], layout.body_start + 1)
        traits = [classify_cells(c, self._parser.get_na_texts(k)) for k, c in enumerate(columns)]
        self._schema = Schema.from_sample(traits, separator, decimal)

    def get_column_names(self) -> list[str]:
        layout = self._layout
        if undecided := set(range(layout.width)).difference(self._get_used_indices()):
            self._reduce_blocks(sorted(undecided), _collect_blocks)
        return [layout.get_name(k) for k in self._get_used_indices() if k != layout.index_column]

    def read(self) -> pd.DataFrame:
        blocks = self._reduce_blocks(range(self._layout.width), _collect_blocks)
        return self._layout.build_table(
            {
                index: concatenate_blocks([block.pop(index) for block in blocks])
                for index in self._get_used_indices()
            }
        )

    def reduce_parts[Result](
        self, column_names: Collection[str], reduce: Callable[[Parts[pd.DataFrame]], Result]
    ) -> Result:
        layout, selected_names = self._layout, set(column_names)
        indices = [k for k in self._get_used_indices() if layout.get_name(k) in selected_names]

        def build_chunk(columns: Columns) -> pd.DataFrame:
            # A chunk of a text column may hold only cells that look like numbers.
            names = [layout.get_name(k) for k in indices if self._schema.types[k] == "text"]
            return set_metadata(
                layout.build_table(columns), text_columns=dict.fromkeys(names, True)
            )

        return self._reduce_blocks(
            indices, lambda parts: reduce(map(build_chunk, part) for part in parts)
        )

    def _get_used_indices(self) -> list[int]:
        """Return the indices of the columns that have a name or a value."""
        pairs = zip(self._layout.names, self._schema.traits, strict=True)
        return [k for k, (name, traits) in enumerate(pairs) if name or Trait.VALUE in traits]

    def _reduce_blocks[Result](
        self, indices: Sequence[int], reduce: Callable[[Parts[Columns]], Result]
    ) -> Result:
        while True:
            state = _PassState(self._schema, self._schema.requires_all_columns(indices))
            blocks = text_blocks.iterate_blocks(
                self._path, self._encoding, self._body_offset, self._parser.separator
            )
            result = reduce(self._iterate_parts(blocks, indices, state))
            if state.encoding:
                self._encoding, self._is_encoding_fixed = state.encoding, True
                continue
            for traits in state.traits:
                self._schema = self._schema.widen(traits)
            is_complete = state.parses_all_columns or not self._schema.requires_all_columns(indices)
            if (
                is_complete
                and not state.is_contradicted
                and self._schema.is_equivalent(state.schema)
            ):
                self._schema.validate_decimal({k: self._layout.get_name(k) for k in indices})
                self._validate_rows(state)
                return result

    def _iterate_parts(
        self, blocks: Iterator[bytes], indices: Sequence[int], state: _PassState
    ) -> Parts[Columns]:
        for number, block in enumerate(blocks):
            state.tail = (state.tail + block[-_TAIL_BYTE_COUNT:])[-_TAIL_BYTE_COUNT:]
            yield self._convert_block(block, number, indices, state)

    def _convert_block(
        self, block: bytes, number: int, indices: Sequence[int], state: _PassState
    ) -> Iterator[Columns]:
        """Yield the block's columns unless the schema is wrong. Runs in the consuming thread."""
        if not block.isascii():
            if not self._is_encoding_fixed and (encoding := detect_encoding(block)) != "utf_8":
                state.encoding = encoding
            if state.encoding:
                return
            block.decode()  # Arrow is told not to validate.
        schema = state.schema
        parsed_indices = range(self._layout.width) if state.parses_all_columns else indices
        types = _select_arrow_types(schema, parsed_indices, block)
        first_number = None if number else self._layout.body_start + 1
        columns = self._parser.parse(block, types, schema.decimal, first_number)
        traits = [Trait.NONE] * self._layout.width
        for index, column in columns.items():
            columns[index], traits[index] = classify_column(column, index, schema)
        state.traits.append(traits)
        if not schema.widen(traits).is_equivalent(schema):
            state.is_contradicted = True
        if state.is_contradicted or not len(next(iter(columns.values()), ())):
            return
        converted = {
            k: convert_column(columns[k], schema.types[k], schema.decimal) for k in indices
        }
        numeric = [k for k in indices if schema.types[k] == "number"]
        state.profiles[number] = RowProfile.from_columns(
            [converted[k] for k in numeric if k != self._layout.index_column]
        )
        yield converted

    def _validate_rows(self, state: _PassState) -> None:
        if not state.profiles:
            raise RelimpError("it has a header but no rows. Add the data below the header.")
        last_lines = reversed(state.tail.splitlines())
        refuse_summary_label(chain.from_iterable(map(self._split_line, last_lines)), self._sample)
        refuse_summary_values(state.profiles[number] for number in sorted(state.profiles))

    def _split_line(self, line: bytes) -> list[Sequence[str]]:
        return self._parser.split_rows(line.decode(errors="replace"))


def _read_sample(
    lines: io.StringIO, separator: str, cut_offset: int | None
) -> tuple[list[list[str]], list[int]]:
    """Return the first rows and their offsets, without a row that is cut at `cut_offset`."""
    rows, offsets, cell_count = [], [lines.tell()], 0
    for row in islice(iterate_rows(lines, separator), SAMPLE_ROW_COUNT):
        if lines.tell() == cut_offset:
            break
        rows.append(row)
        offsets.append(lines.tell())
        cell_count += len(row) - row.count("")
        if len(rows) >= _MIN_SAMPLE_ROW_COUNT and cell_count >= _MIN_SAMPLE_CELL_COUNT:
            break
    return rows, offsets


def _has_hexadecimal_prefix(block: bytes) -> bool:
    # Searching for one byte is many times faster than searching for two.
    return any(letter in block and b"0" + letter in block for letter in (b"x", b"X"))


def _select_arrow_types(schema: Schema, indices: Sequence[int], block: bytes) -> dict[int, Any]:
    """Return the fastest Arrow type for each column that loses none of the traits of its cells."""
    # Integers are the same under either decimal mark, but Arrow also accepts hexadecimal ones.
    allows_integers = not (schema.is_decimal_certain or _has_hexadecimal_prefix(block))

    def select_type(index: int) -> Any:
        traits = schema.traits[index]
        if schema.types[index] != "number" or Trait.FORMATTED in traits:
            return pa.string()
        if schema.is_decimal_certain or Trait.NOT_COMMA_NUMBER in traits:
            return pa.float64()
        has_marks = traits & (Trait.POINT | Trait.COMMA)
        return pa.int64() if allows_integers and not has_marks else pa.string()

    return {index: select_type(index) for index in indices}


def _collect_blocks(parts: Parts[Columns]) -> list[Columns]:
    # A list of one part is read without starting threads.
    first_parts = list(islice(parts, 2))
    all_parts = first_parts if len(first_parts) < 2 else chain(first_parts, parts)
    return list(chain.from_iterable(map_in_threads(list, all_parts)))
