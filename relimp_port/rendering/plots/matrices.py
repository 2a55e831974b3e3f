"""Charts with one cell for each row and column of a table."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
lazy from matplotlib import colormaps
lazy from matplotlib.axes import Axes

from relimp_port.arrays import FloatArray
from relimp_port.rendering.plots import style
from relimp_port.rendering.plots.base import Chart, measure_axes

_MAX_COLUMNS = 60
_RELATION_STYLES = frozendict(
    {"": (0.0, ""), "general": (0.35, "○"), "conditional": (0.65, "◐"), "complete": (1.0, "●")}
)
_MIN_CELL_INCHES_FOR_TEXT = 0.36


def _draw_cells(ax: Axes, intensities: FloatArray, texts: list[list[str]], size: float) -> None:
    """Shade each cell by its intensity in [0, 1], light enough for its text to be legible."""
    row_count, column_count = intensities.shape
    edges = np.arange(column_count + 1) - 0.5, np.arange(row_count + 1) - 0.5
    shading = {"cmap": colormaps["Blues"], "vmin": 0, "vmax": 1.75}
    ax.pcolormesh(*edges, intensities, edgecolors="white", linewidth=0.6, **shading)  # type: ignore[arg-type]
    for row, row_texts in enumerate(texts):
        for column, text in enumerate(row_texts):
            if text:
                text_style = style.build_text_style(size)
                ax.text(column, row, text, ha="center", va="center", in_layout=False, **text_style)
    ax.xaxis.tick_top()
    ax.grid(False)


@dataclass(frozen=True, eq=False)
class HeatMap(Chart):
    """`table` has a row for each term and a column for each model or segment.

    `suffixes`, of the same shape, has text to append to each value; `suffix_note` explains it.
    """

    suffixes: pd.DataFrame | None = None
    suffix_note: str = ""

    def compute_priorities(self) -> pd.Series[float]:
        return self.table.mean(axis=1)

    @property
    def content_height(self) -> float:
        return 0.19 * len(self.select_keys()) + 0.4

    def list_footnotes(self) -> list[str]:
        column_count = self.table.shape[1]
        truncation = [f"The first {_MAX_COLUMNS} of {column_count:,} columns are shown."]
        notes = [self.suffix_note, *truncation * (column_count > _MAX_COLUMNS)]
        return notes + super().list_footnotes()

    def draw(self, ax: Axes) -> None:
        keys = self.select_keys()
        table = self.table.loc[keys].iloc[:, :_MAX_COLUMNS]
        values = table.to_numpy(dtype=float)
        label_length = max(len(self.get_label(key)) for key in keys)
        width = measure_axes(ax)[0]
        cell_inches = max(width - label_length * style.CHARACTER_INCHES, width / 2) / table.shape[1]
        maximum = float(np.nanmax(values, initial=0)) or 1.0
        texts = [[self.format_value(value) for value in row] for row in values]
        if self.suffixes is not None:
            texts = np.char.add(
                texts, self.suffixes.loc[keys].values[:, :_MAX_COLUMNS].astype(str)
            ).tolist()
        has_text = cell_inches >= _MIN_CELL_INCHES_FOR_TEXT
        font_size = 7 if cell_inches < 0.6 else 9 if len(keys) > 12 else 11
        _draw_cells(ax, values / maximum, texts * has_text, font_size)
        is_rotated = cell_inches < 0.6
        label_width = 18 if is_rotated else cell_inches / style.CHARACTER_INCHES
        names = [style.wrap_label(name, label_width, 1 if is_rotated else 5) for name in table]
        ax.set_xticks(
            range(len(names)), names, rotation=90 * is_rotated, **style.build_text_style(9)
        )
        self.draw_row_axis(ax, keys)
        if not has_text:
            scale = f"{self.axis_label} (white: 0; darkest: {self.format_value(maximum)})"
            ax.set_xlabel(scale, **style.build_text_style())


@dataclass(frozen=True, eq=False)
class RelationMatrix(Chart):
    """`table` is term by term: "general", "conditional", "complete" or "".

    It has the strongest kind of dominance of the row's term over the column's.
    """

    default_top = 30

    def compute_priorities(self) -> pd.Series[float]:
        return (self.table != "").sum(axis=1).astype(float)

    @property
    def content_height(self) -> float:
        return 0.19 * len(self.select_keys()) + 0.2

    def list_footnotes(self) -> list[str]:
        legend = (
            "The row's driver adds more than the column's: ● in every submodel (complete), "
            "◐ at every model size (conditional), ○ on average (general)."
        )
        return [legend, *super().list_footnotes()]

    def draw(self, ax: Axes) -> None:
        keys = self.select_keys()
        kinds = self.table.loc[keys, keys].to_numpy()
        intensities = np.array([[_RELATION_STYLES[kind][0] for kind in row] for row in kinds])
        texts = [[_RELATION_STYLES[kind][1] for kind in row] for row in kinds]
        _draw_cells(ax, intensities, texts, 14 if len(keys) <= 10 else 8)
        numbers = [str(number) for number in range(1, len(keys) + 1)]
        ax.set_xticks(range(len(keys)), numbers, fontsize=10 if len(keys) <= 15 else 6.5)
        self.draw_row_axis(ax, keys, [f"  {number}" for number in numbers])
