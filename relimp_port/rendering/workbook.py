"""A report as an Excel workbook with a native chart."""

import io
import math
import sys
from dataclasses import replace
from datetime import datetime
from importlib.util import find_spec
from typing import Any

lazy import xlsxwriter

from relimp_port.errors import RelimpError
from relimp_port.rendering.document import Column, Document, Table
from relimp_port.rendering.plots import BarChart, style
from relimp_port.rendering.plots.bars import DIRECTION_MARKS
from relimp_port.rendering.text import elide_text, measure_width

_NUMBER_FORMATS = frozendict(count="#,##0", decimal="0.000", percent="0.0%")
_TITLE = frozendict(bold=True, font_size=15, font_color="#17344d")
_NOTE = frozendict(font_color=style.MUTED_COLOR, text_wrap=True)
_HEADING = frozendict(bold=True, font_color="white", bg_color="#17344d", text_wrap=True)
_CELL = frozendict(bottom=1, bottom_color="#dde2e5", text_wrap=True)
_LINE_POINTS, _HEADING_ROW, _MAX_LANDSCAPE_ROWS = 15, 2, 20
_MAX_TEXT_WIDTH, _NUMBER_WIDTH, _TOPIC_WIDTH, _PARAGRAPH_WIDTH = 60, 13, 16, 110
# LibreOffice does not scale a single column to the page, so this width must fit unscaled.
_METHOD_WIDTH = 85
_CHART_SHEET = "Chart data"


def require_workbook_library() -> None:
    if find_spec("xlsxwriter") is None:
        raise RelimpError(
            f"An .xlsx `output` needs XlsxWriter. Run: {sys.executable} -m pip install XlsxWriter"
        )


def _count_lines(text: str, width: float) -> int:
    return max(math.ceil(measure_width(text) / width), 1)


def _split_intervals(columns: list[Column]) -> list[Column]:
    """Give each bound a column, so that it stays a number."""
    flat_columns = []
    for column in columns:
        if column.upper is None:
            flat_columns.append(column)
            continue
        for side, values in [("from", column.values), ("to", column.upper)]:
            flat_columns.append(Column(f"{column.heading}: {side}", values, column.cell_format))
    return flat_columns


class _WorkbookWriter:
    """All text goes through `write_string`, which never makes a formula or a link."""

    def __init__(self, output: io.BytesIO, title: str) -> None:
        self.workbook = xlsxwriter.Workbook(output, {"in_memory": True})
        # A fixed date makes the file a function of its content.
        self.workbook.set_properties({"title": title[:255], "created": datetime(2000, 1, 1)})
        self._formats: dict[frozendict[str, Any], Any] = {}

    def _get_format(self, properties: frozendict[str, Any], **overrides: Any) -> Any:
        key = frozendict(valign="top") | properties | overrides
        if key not in self._formats:
            self._formats[key] = self.workbook.add_format(dict(key))
        return self._formats[key]

    def _add_sheet(self, name: str, title: str) -> Any:
        sheet = self.workbook.add_worksheet(name)
        sheet.hide_gridlines(2)
        sheet.set_landscape()
        sheet.fit_to_pages(1, 0)
        sheet.set_row(0, 24)
        sheet.write_string(0, 0, title, self._get_format(_TITLE))
        return sheet

    def _write_note(self, sheet: Any, row: int, text: str, widths: list[int]) -> None:
        note_format = self._get_format(_NOTE)
        sheet.merge_range(row, 0, row, len(widths) - 1, "", note_format)
        sheet.write_string(row, 0, text, note_format)
        sheet.set_row(row, _LINE_POINTS * _count_lines(text, sum(widths)) + 6)

    def _write_cell(self, sheet: Any, row: int, index: int, column: Column) -> None:
        value, cell = column.values[row], (_HEADING_ROW + 1 + row, index)
        if column.is_text:
            sheet.write_string(*cell, str(value), self._get_format(_CELL, align="left", indent=1))
        elif value is None or not math.isfinite(value):
            sheet.write_blank(*cell, None, self._get_format(_CELL))
        else:
            mark = column.marks[row] if column.marks else ""
            options = {
                "num_format": _NUMBER_FORMATS[column.cell_format] + f'" {mark}"' * bool(mark)
            }
            if background := column.compute_background(row):
                options |= {"bg_color": background, "align": "center"}
            number = value / 100 if column.cell_format == "percent" else value
            sheet.write_number(*cell, number, self._get_format(_CELL, **options))

    def write_table(self, table: Table) -> None:
        sheet, columns = self._add_sheet(table.name, table.title), _split_intervals(table.columns)
        widths, line_counts = [], [1] * table.row_count
        for index, column in enumerate(columns):
            texts = list(map(str, column.values)) if column.is_text else []
            width = min(
                max([_NUMBER_WIDTH, *(measure_width(t) + 3 for t in texts)]), _MAX_TEXT_WIDTH
            )
            for row, text in enumerate(texts):
                line_counts[row] = max(line_counts[row], _count_lines(text, width - 3))
            widths.append(width)
            sheet.set_column(index, index, width)
            alignment = "left" if column.is_text else "center" if column.marks else "right"
            heading_format = self._get_format(_HEADING, align=alignment, indent=int(column.is_text))
            sheet.write_string(_HEADING_ROW, index, column.heading, heading_format)
            for row in range(table.row_count):
                self._write_cell(sheet, row, index, column)
        pairs = zip(columns, widths, strict=True)
        line_counts.insert(0, max(_count_lines(c.heading, width - 3) for c, width in pairs))
        for row, line_count in enumerate(line_counts, _HEADING_ROW):
            sheet.set_row(row, _LINE_POINTS * line_count + 2)
        if table.note:
            self._write_note(sheet, 1, table.note, widths)
        sheet.freeze_panes(_HEADING_ROW + 1, 0)
        if table.row_count > _MAX_LANDSCAPE_ROWS:
            sheet.set_portrait()
        sheet.repeat_rows(_HEADING_ROW)

    def write_summary(self, document: Document) -> Any:
        sheet = self._add_sheet("Summary", document.title)
        sheet.set_portrait()
        sheet.set_column(0, 0, _TOPIC_WIDTH)
        sheet.set_column(1, 1, _PARAGRAPH_WIDTH)
        self._write_note(sheet, 1, document.subtitle, [_TOPIC_WIDTH, _PARAGRAPH_WIDTH])
        for row, (topic, text) in enumerate(document.findings, 2):
            sheet.write_string(row, 0, topic, self._get_format(_CELL, bold=True))
            sheet.write_string(row, 1, text, self._get_format(_CELL))
            sheet.set_row(row, _LINE_POINTS * _count_lines(text, _PARAGRAPH_WIDTH - 5) + 6)
        return sheet

    def write_notes(self, notes: list[str]) -> None:
        sheet = self._add_sheet("Method", "Method")
        sheet.set_column(0, 0, _METHOD_WIDTH)
        for row, note in enumerate(notes, 2):
            sheet.write_string(row, 0, note, self._get_format(_CELL))
            sheet.set_row(row, _LINE_POINTS * _count_lines(note, _METHOD_WIDTH - 5) + 6)

    def create_chart(self, bars: BarChart) -> Any:
        """Write the chart's data to a sheet, and return a chart that refers to it."""
        rows = replace(bars, top=None).select_rows().sort_values("position")
        labels = [
            elide_text(bars.get_label(key), 70) + DIRECTION_MARKS.get(direction, "")
            for key, direction in zip(rows["label"], rows["direction"], strict=True)
        ]
        is_percent = "%" in bars.value_format
        values = Column(
            bars.axis_label, tuple(rows["estimate"]), "percent" if is_percent else "decimal"
        )
        self.write_table(
            Table(_CHART_SHEET, bars.title, [Column("Driver", tuple(labels), "name"), values])
        )
        first, last = _HEADING_ROW + 1, _HEADING_ROW + len(rows)
        pattern = {
            "pattern": "wide_upward_diagonal",
            "fg_color": style.NEGATIVE_COLOR,
            "bg_color": style.NEGATIVE_FILL,
        }
        chart = self.workbook.add_chart({"type": "bar"})
        series = {
            "categories": [_CHART_SHEET, first, 0, last, 0],
            "values": [_CHART_SHEET, first, 1, last, 1],
            "fill": {"color": style.PRIMARY_COLOR},
            "points": [{"pattern": pattern} if value < 0 else None for value in rows["direction"]],
            "data_labels": {"value": True, "num_format": _NUMBER_FORMATS[values.cell_format]},
            "gap": 40,
        }
        chart.add_series(series)
        chart.set_title({"name": [_CHART_SHEET, _HEADING_ROW, 1], "name_font": {"size": 12}})
        chart.set_y_axis({"reverse": True, "label_position": "low", "interval_unit": 1})
        chart.set_x_axis({"visible": False, "major_gridlines": {"visible": False}})
        chart.set_legend({"none": True})
        chart.set_chartarea({"border": {"none": True}})
        chart.set_size({"width": 880, "height": 90 + 32 * len(rows)})
        return chart


def render_workbook(document: Document) -> bytes:
    require_workbook_library()
    output = io.BytesIO()
    writer = _WorkbookWriter(output, document.title)
    summary_sheet = writer.write_summary(document)
    for table in sorted(
        document.tables, key=lambda table: (table.is_detail, table.name != "Drivers")
    ):
        writer.write_table(table)
    writer.write_notes(document.notes)
    summary_sheet.insert_chart(len(document.findings) + 3, 0, writer.create_chart(document.chart))
    writer.workbook.close()
    return output.getvalue()
