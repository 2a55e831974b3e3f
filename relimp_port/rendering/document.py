"""`Document`: the content of a report, which a page and a workbook both render."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from relimp_port.rendering.plots import BarChart, Chart

type CellFormat = Literal["name", "text", "count", "decimal", "percent"]

_TEMPLATES = frozendict(count="{:,.0f}", decimal="{:z.3f}", percent="{:z.1f}%")


def format_number(value: float | None, cell_format: CellFormat) -> str:
    if value is None or math.isnan(value):
        return "–"
    return _TEMPLATES[cell_format].format(value).replace("-", "−")


@dataclass(frozen=True)
class Column:
    """With `upper`, `values` are the lower bounds of intervals. `marks` follow the values.

    A percent is out of 100. `shading_limit` is the value that has the darkest background.
    """

    heading: str
    values: tuple[Any, ...]
    cell_format: CellFormat
    upper: tuple[float, ...] | None = None
    marks: tuple[str, ...] | None = None
    shading_limit: float | None = None

    @property
    def is_text(self) -> bool:
        return self.cell_format in {"name", "text"}

    def format_cell(self, row: int) -> str:
        if self.is_text:
            return str(self.values[row])
        text = format_number(self.values[row], self.cell_format)
        if (
            self.upper is None
            or math.isnan(self.values[row])
            or self.upper[row] == self.values[row]
        ):
            return text
        return f"{text} to {format_number(self.upper[row], self.cell_format)}"

    def compute_background(self, row: int) -> str | None:
        """Return a colour from white to a blue that dark text is still legible on."""
        if not self.shading_limit or math.isnan(value := self.values[row]):
            return None
        fraction = min(max(value / self.shading_limit, 0), 1)
        return "#" + "".join(f"{round(255 - fraction * (255 - c)):02x}" for c in (110, 168, 214))


def build_column(
    heading: str,
    values: Iterable[Any],
    cell_format: CellFormat,
    upper: Iterable[float] | None = None,
) -> Column:
    return Column(heading, tuple(values), cell_format, None if upper is None else tuple(upper))


@dataclass(frozen=True)
class Table:
    """`name` is the worksheet's. A page shows an `is_detail` table only on request."""

    name: str
    title: str
    columns: list[Column]
    note: str = ""
    is_detail: bool = False

    @property
    def row_count(self) -> int:
        return len(self.columns[0].values)


@dataclass(frozen=True)
class Section:
    heading: str
    text: str
    blocks: list[Chart | Table]


class Finding(NamedTuple):
    topic: str
    text: str


@dataclass(frozen=True)
class Document:
    title: str
    subtitle: str
    findings: list[Finding]
    chart: BarChart
    sections: list[Section]
    notes: list[str]

    @property
    def tables(self) -> list[Table]:
        blocks = (block for section in self.sections for block in section.blocks)
        return [block for block in blocks if isinstance(block, Table)]
