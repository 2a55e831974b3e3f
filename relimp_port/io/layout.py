"""The position of the header, the row names and the data rows in a grid of text cells."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice, pairwise, zip_longest
from typing import Any, Self

import numpy as np
import pandas as pd

from relimp_port.errors import RelimpError, format_names
from relimp_port.formula.variables import LOOKS_NUMERIC
from relimp_port.io.cells import MISSING_IN_NUMBERS, WHITESPACE
from relimp_port.io.columns import build_table, set_metadata

type Row = Sequence[str]

SAMPLE_ROW_COUNT = 100
_MAX_EXTRA_HEADER_COUNT = 3
_INDEX_HEADERS = frozenset({"", "Unnamed: 0", "...1", "rownames", "row.names"})


def trim_rows(rows: Iterable[Row]) -> list[Row]:
    return [[cell.strip(WHITESPACE) for cell in row] for row in rows]


def _get_filled_cells(row: Row) -> tuple[str, ...]:
    return tuple(filter(None, row))


def _count_numbers(cells: Iterable[str]) -> int:
    return sum(len(cell) < 100 and bool(LOOKS_NUMERIC.fullmatch(cell)) for cell in cells)


def _is_numeric(cells: Iterable[str]) -> bool:
    """Return whether most non-missing `cells` are numbers."""
    values = list(islice((cell for cell in cells if cell not in MISSING_IN_NUMBERS), 9))
    return 2 * _count_numbers(values) > len(values)


def _get_column(rows: Iterable[Row], index: int) -> Iterable[str]:
    return (row[index] for row in rows if index < len(row))


def _precedes_header(next_rows: Sequence[Row], min_name_count: int) -> bool:
    """Return whether `next_rows` start with a gap and then a row of names."""
    cells = _get_filled_cells(next(filter(any, next_rows), ()))
    names = set(cells) - MISSING_IN_NUMBERS
    return len(names) >= min_name_count and not any(next_rows[0]) and not _count_numbers(names)


def _has_row_names(header: Row, body: Sequence[Row]) -> bool:
    """Return whether `header` has a name for each column of `body` but a first one of row names."""
    names, body = _get_filled_cells(header), [row for row in body if len(row) > 1]
    if not body or len(body[0]) != len(set(names)) + 1 or tuple(header[-len(names) :]) != names:
        return False
    labels = [row[0] for row in body]
    is_numbered = any(labels == list(map(str, range(k, k + len(body)))) for k in (0, 1))
    return all(labels) and (is_numbered or not _is_numeric(labels))


def _uncomment_header(rows: Sequence[Row]) -> Sequence[Row]:
    """Remove the `# ` that `numpy.savetxt` writes before the header."""
    for index, (row, next_row) in enumerate(pairwise(rows)):
        if row and row[0].partition(" ")[0] != "#":
            break
        if row and next_row and not next_row[0].startswith("#") and _count_numbers(next_row):
            names = _get_filled_cells([row[0][1:].lstrip(), *row[1:]])
            if len(names) == len(next_row) > 1 and not _count_numbers(names):
                return [*rows[:index], names, *rows[index + 1 :]]
    return rows


def _find_header(rows: Sequence[Row]) -> int:
    """Return the index of the row with the most names, among those above the first numbers."""
    filled_count = max((len(row) - row.count("") for row in rows), default=0)
    width = Counter(len(row) for row in rows if row).most_common(1)[0][0] if filled_count else 0
    name_counts: dict[int, int] = {}
    for index, row in enumerate(rows):
        cells = _get_filled_cells(row)
        if not cells or cells[0].startswith("# "):
            continue
        number_count = _count_numbers(cells)
        name_count = sum(cell not in MISSING_IN_NUMBERS for cell in cells) - number_count
        if (
            number_count == len(cells) > 1
            and not name_counts
            and _has_row_names(row, rows[index + 1 :])
        ):
            return index
        is_wide = len(cells) > max(filled_count / 2, 2) or len(cells) == filled_count
        if number_count and is_wide and len(row) >= width - 1:
            if not name_counts and _precedes_header(rows[index + 1 :], len(cells)):
                continue
            header = max(name_counts, key=lambda k: (name_counts[k], any(rows[k + 1])), default=-1)
            # Below a mere title, this row is itself a header with numeric names such as years.
            if name_count and name_counts.get(header, 0) < max(filled_count / 2, 2):
                is_index_header = header >= 0 and not rows[header][0] and filled_count == 2
                return header if is_index_header else index
            if header >= 0:
                return header
            break
        if name_count:
            name_counts[index] = name_count
    else:
        if name_counts:  # In a table of text, the header has no cell above the row names.
            return max(
                name_counts,
                key=lambda k: name_counts[k] + (not rows[k][0] or len(rows[k]) == width - 1),
            )
    raise RelimpError("it has no header. Add a row of column names above the data.")


def _is_split_header(upper: Row, lower: Row) -> bool:
    """Return whether `upper` holds questions and `lower` their options, as in SurveyMonkey."""
    if len(upper) != len(lower) or len(upper) < 3 or lower[0] or not upper[0]:
        return False
    has_options = any(option and not name for name, option in zip(upper, lower, strict=True))
    return has_options and ("Response" in lower or bool(upper[1] and not lower[1]))


def _merge_split_header(upper: Row, lower: Row) -> list[str]:
    """Name each option of a question that spans several columns "question - option"."""
    names, question = [], ""
    for name, option, next_name in zip(upper, lower, [*upper[1:], "end"], strict=True):
        question = name or question
        names.append(f"{question} - {option}" if option and not (name and next_name) else name)
    return names


def _count_extra_headers(body: Sequence[Row]) -> int:
    """Count the rows of question texts, units or import identifiers at the start of `body`."""
    for index, row in enumerate(body[:_MAX_EXTRA_HEADER_COUNT]):
        if row and row[0].startswith('{"ImportId"'):
            return index + 1
    for count, row in enumerate(body[: _MAX_EXTRA_HEADER_COUNT + 1]):
        if _count_numbers(row):
            return count
        rest = body[count + 1 :]
        labelled = [k for k, cell in enumerate(row) if cell not in MISSING_IN_NUMBERS]
        numeric_count = sum(_is_numeric(_get_column(rest, k)) for k in labelled)
        if numeric_count < 2 or any(row[k] in _get_column(rest, k) for k in labelled):
            return count
    return 0


@dataclass(frozen=True)
class Layout:
    """The structure of a table. A column without a header cell has the name ""."""

    names: tuple[str, ...]
    variable_labels: Mapping[str, str]
    body_start: int
    header_rows: frozenset[tuple[str, ...]]
    first_column: int
    is_first_column_numeric: bool

    @classmethod
    def from_sample(cls, rows: Sequence[Row]) -> Self:
        """Infer the layout from the first trimmed `rows` of a file."""
        original_rows, rows = rows, _uncomment_header(rows)
        header = _find_header(rows)
        names, body_start = list(rows[header]), header + 1
        for upper in range(max(header - 1, 0), min(header + 1, len(rows) - 1)):
            if _is_split_header(rows[upper], rows[upper + 1]) and not _count_numbers(
                rows[upper + 1][:2]
            ):
                names, body_start = _merge_split_header(rows[upper], rows[upper + 1]), upper + 2
        extra_count = _count_extra_headers(rows[body_start:])
        labels = zip(names, rows[body_start], strict=False) if extra_count else ()
        variable_labels = {name: label for name, label in labels if label}
        body_start += extra_count
        body = [row for row in rows[body_start:] if any(row)]
        longer_rows = [row for row in body if len(row) == len(names) + 1]
        if 2 * len(longer_rows) > sum(len(row) > 1 for row in body):
            names = ["", *names] if any(row[-1] for row in longer_rows) else [*names, ""]
        first = next(k for k, name in enumerate(names) if name or any(_get_column(body, k)))
        return cls(
            tuple(names),
            variable_labels,
            body_start,
            frozenset(map(_get_filled_cells, original_rows[:body_start])),
            first,
            _is_numeric(_get_column(body, first)),
        )

    @property
    def index_column(self) -> int | None:
        has_row_names = self.names[self.first_column] in _INDEX_HEADERS
        return self.first_column if has_row_names and self.first_column + 1 < self.width else None

    @property
    def width(self) -> int:
        return len(self.names)

    def get_name(self, column_index: int) -> str:
        return self.names[column_index] or f"V{column_index + 1}"

    def split_columns(self, rows: Iterable[Row], first_number: int | None = None) -> list[Row]:
        """Return the columns of trimmed `rows`, without blank rows, notes and repeated headers.

        `first_number` is the file's row number of the first of `rows`, if it is known.
        """
        body, follows_gap = [], False
        min_width = max((k + 1 for k, name in enumerate(self.names) if name), default=0)
        for number, row in enumerate(rows, first_number or 0):
            cells = _get_filled_cells(row)
            follows_gap = not cells or (len(cells) == 1 and self._is_note(row, follows_gap))
            if follows_gap or cells in self.header_rows:
                continue
            if len(row) < min_width or any(row[self.width :]):
                raise RelimpError(
                    f"{f'row {number}' if first_number else 'a row'} has {len(row)} cell(s) where "
                    f"the header has {self.width}: {format_names(row, 6)}. Correct or remove it."
                )
            body.append(row)
        columns: list[Row] = [*islice(zip_longest(*body, fillvalue=""), self.width)]
        return columns + [[""] * len(body)] * (self.width - len(columns))

    def _is_note(self, row: Row, follows_gap: bool) -> bool:
        """Return whether `row`, which has one filled cell, is a note instead of an observation."""
        text = "".join(row[: self.first_column + 1])
        if self.width - self.first_column < 2 or text in MISSING_IN_NUMBERS:
            return False
        is_out_of_place = len(row) == 1 or follows_gap or self.is_first_column_numeric
        return is_out_of_place and not _count_numbers([text])

    def build_table(self, columns: Mapping[int, Any]) -> pd.DataFrame:
        """Assemble `columns`, keyed by index, with any row names as the DataFrame's index."""
        data, index = dict(columns), None
        if self.index_column is not None and self.index_column in data:
            labels = data.pop(self.index_column)
            is_integer = labels.dtype == float and np.all(
                (abs(labels) < 2**53) & (labels == labels.round())
            )
            index = pd.Index(labels.astype(int) if is_integer else labels)
        table = build_table(list(map(self.get_name, data)), list(data.values()), index)
        return set_metadata(table, variable_labels=self.variable_labels)
