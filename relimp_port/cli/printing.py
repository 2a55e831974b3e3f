"""Write a result to stdout, and its plot to a file."""

import sys
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from relimp_port.errors import validate_choice, validate_suffix
from relimp_port.rendering.files import (
    find_input_files,
    validate_output_path,
    write_file_atomically,
)
from relimp_port.rendering.text import escape_control_characters
lazy from relimp_port.rendering.paper import format_latex, format_markdown
lazy from relimp_port.rendering.plots import Chart, render_chart, resolve_image_format
lazy from relimp_port.rendering.terminal import format_text, wrap_line
lazy from relimp_port.rendering.view import (
    FULL_DECIMALS,
    ResultView,
    flatten_index,
    format_csv,
    format_json,
)
lazy from relimp_port.results.base import Result


def validate_plot_path(path: Path | None, *input_paths: Path) -> None:
    if path is not None:
        resolve_image_format(validate_output_path(path, find_input_files(*input_paths)).suffix)


def save_chart(path: Path, chart: Chart) -> None:
    write_file_atomically(path, render_chart(chart, resolve_image_format(path.suffix)))


def print_to_stderr(message: str) -> None:
    print(escape_control_characters(message), file=sys.stderr)


@Parameter(name="*", group="Output")
@dataclass(kw_only=True, frozen=True)
class OutputOptions:
    format: Literal["table", "csv", "json", "markdown", "latex"] = "table"
    """csv and json have full precision. markdown and latex give one table, for a paper."""
    table: str | None = None
    """Print only this table, in full, such as differences."""
    plot: Path | None = None
    """Save the plot to this .png, .svg or .pdf file."""
    plot_kind: str = "main"
    """Which plot: main, performance, heatmap, differences, gains or relations."""
    title: str | None = None
    """The plot's title."""
    top: int | None = None
    """Plot only this many of the largest rows."""

    def validate_paths(self, *input_paths: Path) -> None:
        """Validate the output paths, so that an error precedes the computation."""
        validate_plot_path(self.plot, *input_paths)

    def write_result(self, result: Result, view: ResultView | None = None) -> None:
        view = view or result.build_view()
        if self.table is not None:
            table = view.tables[validate_choice("--table", self.table, view.tables)]
            view = replace(
                view,
                tables={self.table: table},
                summary=None,
                max_rows=None,
                decimals=FULL_DECIMALS,
            )
        if self.plot is not None:
            chart = result.select_chart(self.plot_kind)
            save_chart(self.plot, chart.apply_options(self.title, top=self.top))
        self._write_view(view)

    def _write_view(self, view: ResultView) -> None:
        match self.format:
            case "csv":
                sys.stdout.write(format_csv(next(iter(view.tables.values()))))
                print_to_stderr("\n".join(["; ".join(view.metadata_lines), *view.notes]))
            case "json":
                print(format_json(view))
            case "markdown":
                print(format_markdown(view))
            case "latex":
                print(format_latex(view))
            case "table":
                print(format_text(view))
                if names := [name for name in view.tables if name not in view.display_tables]:
                    print_to_stderr(wrap_line(f"More with --table: {', '.join(names)}"))


@Parameter(name="*", group="Output")
@dataclass(kw_only=True, frozen=True)
class ExportOptions(OutputOptions):
    output: Annotated[Path | None, Parameter(alias="-o")] = None
    """Write the first table, or that of --table, to this .csv or .parquet file."""

    def validate_paths(self, *input_paths: Path) -> None:
        super().validate_paths(*input_paths)
        if self.output is not None:
            suffix = validate_output_path(self.output, find_input_files(*input_paths)).suffix
            validate_suffix("--output", suffix, [".csv", ".parquet"])

    def _write_view(self, view: ResultView) -> None:
        if self.output is None:
            super()._write_view(view)
            return
        table = flatten_index(next(iter(view.tables.values())))
        if self.output.suffix.lower() == ".csv":
            content = format_csv(table).encode()
        else:  # Parquet needs one type in a column, which a segment's keys may not have.
            text_columns = dict.fromkeys(table.columns[table.dtypes == "object"], "str")
            content = table.astype(text_columns).to_parquet(index=False)
        write_file_atomically(self.output, content)
        print_to_stderr("\n".join([*view.notes, f"Wrote {len(table):,} rows to {self.output}"]))
