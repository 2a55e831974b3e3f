"""Differences with their intervals."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
lazy from matplotlib.axes import Axes

from relimp_port.rendering.plots import style
from relimp_port.rendering.plots.base import Chart, draw_annotation, draw_value_grid

_MAX_SINGLE_LINE_LENGTH = 45


@dataclass(frozen=True, eq=False)
class DifferenceChart(Chart):
    """`table` has a row for each difference.

    Its columns are first and second (the label's two parts), priority, estimate, lower, upper,
    simultaneous_lower, simultaneous_upper and significant.
    """

    default_top = 15

    def compute_priorities(self) -> pd.Series[float]:
        return self.table["priority"].reset_index(drop=True)

    @cached_property
    def _label_length(self) -> int:
        return int((self.table["first"].str.len() + self.table["second"].str.len()).max()) + 1

    @property
    def content_height(self) -> float:
        return len(self.select_keys()) * (
            0.34 if self._label_length > _MAX_SINGLE_LINE_LENGTH else 0.24
        )

    def list_footnotes(self) -> list[str]:
        legend = (
            "Thick line: this comparison alone. Thin line: all comparisons at once. "
            "Filled dot: significant, as the thin line excludes 0."
        )
        return [legend, *super().list_footnotes()]

    def wrap_row_label(self, key: object, width: float, max_lines: int) -> str:
        parts = self.table[["first", "second"]].iloc[key].tolist()  # type: ignore[call-overload]
        if max_lines == 1 or self._label_length <= min(width, _MAX_SINGLE_LINE_LENGTH):
            return style.wrap_label(" ".join(parts), width, 1)
        return "\n".join(style.wrap_label(part, width, 1) for part in parts)

    def draw(self, ax: Axes) -> None:
        keys = self.select_keys()
        rows, positions = self.table.iloc[keys], np.arange(len(keys))
        lower, upper = rows["simultaneous_lower"], rows["simultaneous_upper"]
        ax.hlines(positions, lower, upper, style.TEXT_COLOR, linewidth=1, zorder=3)
        ax.hlines(positions, rows["lower"], rows["upper"], style.LIGHT_COLOR, linewidth=7)
        colors = np.where(rows["significant"], style.TEXT_COLOR, "white").tolist()
        ax.scatter(rows["estimate"], positions, 55, colors, edgecolors=style.TEXT_COLOR, zorder=4)
        ends = np.fmax(upper, rows["upper"])
        for position, estimate, end in zip(positions, rows["estimate"], ends, strict=True):
            draw_annotation(ax, self.format_value(estimate), (end, position), (5, 0))
        self.draw_row_axis(ax, keys)
        draw_value_grid(ax)
        ax.margins(x=0.14)
