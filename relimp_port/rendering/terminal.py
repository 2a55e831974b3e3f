"""A result as plain text that fits the terminal's width."""

from typing import NamedTuple
lazy import shutil
lazy import textwrap

import pandas as pd

from relimp_port.rendering.text import (
    elide_text,
    escape_control_characters,
    format_single_line,
    measure_width,
)
from relimp_port.rendering.view import (
    ResultView,
    find_numeric_columns,
    format_table,
)

_WIDTH_WITHOUT_TERMINAL = 120
_GAP, _MIN_TEXT_WIDTH = 2, 8
# The widths to which a variable label and a segment's label are elided to avoid a split.
_MIN_LABEL_WIDTH, _MIN_KEY_WIDTH = 20, 14
# A column with one of these suffixes qualifies the previous column, and stays in its block.
_DEPENDENT_SUFFIXES = ("lower", "upper", "_ci", "_se", "_percent", "significant", "p_adjusted")
# These identify a row, so each block of a split table repeats them.
_KEY_COLUMNS = frozenset({"segment", "response", "metric", "kind", "term", "other", "level"})


class _Column(NamedTuple):
    """`cells` starts with the heading."""

    cells: list[str]
    is_numeric: bool
    width: int

    @property
    def heading(self) -> str:
        return self.cells[0]

    def find_distinct_width(self, minimum: int, maximum: int) -> int:
        """Return the least width from `minimum` at which distinct cells remain distinct."""
        cells = set(self.cells[1:])
        for width in range(minimum, min(self.width, maximum)):
            if len({elide_text(cell, width) for cell in cells}) == len(cells):
                return width
        return self.width

    def format_cells(self) -> list[str]:
        cells = [elide_text(cell, self.width) for cell in self.cells]
        paddings = [" " * (self.width - measure_width(cell)) for cell in cells]
        pairs = zip(cells, paddings, strict=True)
        return [padding + cell if self.is_numeric else cell + padding for cell, padding in pairs]


def _measure_block(columns: list[_Column]) -> int:
    return sum(column.width + _GAP for column in columns) - _GAP


def _shrink_text_columns(columns: list[_Column], width: int) -> list[_Column]:
    """Narrow the widest text columns until the block fits."""
    limit = min(max(column.width for column in columns), width)
    while _measure_block(columns) > width and limit >= _MIN_TEXT_WIDTH:
        columns = [c if c.is_numeric else c._replace(width=min(c.width, limit)) for c in columns]
        limit -= 1
    return columns


def _elide_labels(
    columns: list[_Column], width: int, minimum_widths: dict[str, int]
) -> list[_Column]:
    """Narrow the columns in `minimum_widths`, widest first, until the block fits."""
    for limit in range(width, 0, -1):
        if _measure_block(columns) <= width:
            break
        columns = [
            c._replace(width=min(c.width, max(limit, minimum_widths.get(c.heading, c.width))))
            for c in columns
        ]
    return columns


def _find_key_columns(columns: list[_Column]) -> list[_Column]:
    """The columns before `term` are the levels of the models' index, under any name."""
    headings = [column.heading for column in columns]
    leading_count = headings.index("term") if "term" in headings else 0
    names = _KEY_COLUMNS.union(headings[:leading_count])
    return [column for column in columns if column.heading in names] or columns[:1]


def _group_columns(columns: list[_Column]) -> list[list[_Column]]:
    """Keep each estimate with its bounds, and the labels with the first estimate."""
    groups: list[list[_Column]] = []
    for column in columns:
        if groups and (
            column.heading.endswith(_DEPENDENT_SUFFIXES)
            or groups[-1][-1].heading in {"label", "direction"}
        ):
            groups[-1].append(column)
        else:
            groups.append([column])
    return groups


def _split_into_blocks(columns: list[_Column], width: int) -> list[list[_Column]]:
    if _measure_block(columns) <= width:
        return [columns]
    keys = _find_key_columns(columns)
    segments = [c for c in keys if not c.is_numeric and c.heading not in {"term", "combination"}]
    preferred_widths, minimum_widths = (
        {c.heading: c.find_distinct_width(key_width, width) for c in segments}
        | {"label": label_width}
        for key_width, label_width in [
            (_MIN_KEY_WIDTH, _MIN_LABEL_WIDTH),
            (_MIN_TEXT_WIDTH, _MIN_TEXT_WIDTH),
        ]
    )

    def can_fit(block: list[_Column]) -> bool:
        return _measure_block(_elide_labels(block, width, preferred_widths)) <= width

    def shrink_block(block: list[_Column]) -> list[_Column]:
        block = _elide_labels(_elide_labels(block, width, preferred_widths), width, minimum_widths)
        return _shrink_text_columns(block, width)

    if can_fit(columns):
        return [shrink_block(columns)]
    blocks = [list(keys)]
    for group in _group_columns([column for column in columns if column not in keys]):
        is_too_wide = _measure_block(shrink_block([*keys, *group])) > width
        for part in [[column] for column in group] if is_too_wide else [group]:
            if len(blocks[-1]) > len(keys) and not can_fit([*blocks[-1], *part]):
                blocks.append(list(keys))
            blocks[-1] += part
    return [shrink_block(block) for block in blocks]


def format_text_table(table: pd.DataFrame, width: int, decimals: int) -> str:
    """A table that is too wide is split into blocks of columns, as R prints it."""
    if table.empty:
        return "(none)"
    columns = []
    formatted_columns = format_table(table, decimals).items()
    for (name, values), is_numeric in zip(
        formatted_columns, find_numeric_columns(table), strict=True
    ):
        cells = [format_single_line(cell) for cell in [name, *values]]
        columns.append(_Column(cells, is_numeric, max(map(measure_width, cells))))
    texts = []
    for block in _split_into_blocks(columns, width):
        rows = zip(*(column.format_cells() for column in block), strict=True)
        texts.append("\n".join((" " * _GAP).join(row).rstrip() for row in rows))
    return "\n\n".join(texts)


def _get_terminal_width() -> int:
    return shutil.get_terminal_size((_WIDTH_WITHOUT_TERMINAL, 0)).columns


def wrap_line(text: str) -> str:
    return textwrap.fill(
        text, _get_terminal_width(), break_long_words=False, break_on_hyphens=False
    )


def format_text(view: ResultView) -> str:
    width = _get_terminal_width()
    blocks = ["\n".join([view.title, *view.metadata_lines])]
    for heading, table, notice in view.iterate_printed_tables():
        body = format_text_table(table, width, view.decimals)
        blocks.append("\n".join(filter(None, [heading, body, notice])))
    return escape_control_characters("\n\n".join(filter(None, [*blocks, "\n".join(view.notes)])))
