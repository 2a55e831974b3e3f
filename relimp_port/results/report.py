"""The result of `report`."""

import html
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from relimp_port.rendering.document import Document
from relimp_port.rendering.files import PathLike, validate_output_path, write_file_atomically
from relimp_port.rendering.plots import BarChart
from relimp_port.rendering.view import ResultView
from relimp_port.rendering.workbook import render_workbook
from relimp_port.results.base import ModelResult


def is_workbook_path(path: Path) -> bool:
    return path.suffix.lower() == ".xlsx"


@dataclass(frozen=True, eq=False, repr=False)
class Report(ModelResult):
    """The result of `report`. `html` is the page; the table and plot are those for all rows."""

    html: str
    seed: int
    _r2: float
    _table: pd.DataFrame
    _document: Document
    _input_paths: tuple[Path, ...]

    @property
    def findings(self) -> list[str]:
        """The sentences that the report starts with."""
        return [finding.text for finding in self._document.findings]

    def save(self, path: PathLike) -> None:
        """Write a workbook if `path` ends in .xlsx, and otherwise the page."""
        target = validate_output_path(path, self._input_paths)
        is_workbook = is_workbook_path(target)
        content = render_workbook(self._document) if is_workbook else self.html.encode()
        write_file_atomically(target, content)

    def to_frame(self) -> pd.DataFrame:
        return self._table.copy()

    def build_view(self) -> ResultView:
        metadata = self.metadata.to_dict() | {"r2": self._r2, "seed": self.seed}
        tables = {"predictors": self.to_frame()}
        view = ResultView("Report", metadata, tables, self.findings, decimals=4)
        return self.metadata.annotate_view(view)

    def build_chart(self) -> BarChart:
        return replace(self._document.chart, top=None)

    def _repr_html_(self) -> str:
        page = html.escape(self.html)
        return f'<iframe sandbox srcdoc="{page}" width="100%" height="700"></iframe>'
