"""Horizontal bar charts."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
lazy from matplotlib import colormaps
lazy from matplotlib.axes import Axes
lazy from matplotlib.patches import Patch

from relimp_port.rendering.plots import style
from relimp_port.rendering.plots.base import (
    Chart,
    draw_annotation,
    draw_legend,
    draw_value_grid,
    measure_axes,
)

_DARK_SERIES, _DARKEST_SERIES = {0, 2, 5}, 2  # Indices in `SERIES_COLORS`.
DIRECTION_MARKS = frozendict({-1: " (−)", 0: " (±)"})
_DIRECTION_NOTES = frozendict(
    {
        -1: "Hatched, with (−): the outcome falls as the driver rises.",
        0: "(±): the sign reverses when the other drivers are held constant.",
    }
)


@dataclass(frozen=True, eq=False)
class BarChart(Chart):
    """`table` has the columns label, series and estimate, and optionally lower and upper.

    The optional column direction marks a bar as negative (-1) or mixed (0), and the optional
    column suffix has text to append to its value.
    """

    def compute_priorities(self) -> pd.Series[float]:
        return self.table.groupby("label", sort=False)["estimate"].mean()

    @property
    def content_height(self) -> float:
        return len(self.select_keys()) * max(0.2, 0.15 * self.table["series"].nunique() + 0.05)

    def select_rows(self) -> pd.DataFrame:
        """Return the rows that are drawn, with every optional column and their `position`."""
        defaults: dict[str, Any] = {
            "lower": np.nan,
            "upper": np.nan,
            "direction": np.nan,
            "suffix": "",
        }
        rows = self.table.assign(**{k: v for k, v in defaults.items() if k not in self.table})
        positions = self.select_keys().get_indexer(pd.Index(rows["label"]))
        return rows.assign(position=positions)[positions >= 0]

    def list_footnotes(self) -> list[str]:
        directions = set(self.select_rows()["direction"].dropna())
        footnotes = [note for value, note in _DIRECTION_NOTES.items() if value in directions]
        return footnotes + super().list_footnotes()

    def draw(self, ax: Axes) -> None:
        keys, rows = self.select_keys(), self.select_rows()
        groups = list(rows.groupby("series", sort=False))
        colors: list[Any] = list(style.SERIES_COLORS)
        if len(groups) > len(colors):
            colors = list(colormaps["viridis"](np.linspace(0, 1, len(groups))))
        # With few rows, a bar is no thicker than about half an inch.
        row_inches = measure_axes(ax)[1] / max(len(keys), 1)
        thickness = min(0.78 / max(len(groups), 1), 0.55 / row_inches)
        font_size = float(np.clip(72 * thickness * row_inches, 7, style.FONT_SIZE))
        for index, (_, group) in enumerate(groups):
            centers = group["position"].to_numpy() + (index - (len(groups) - 1) / 2) * thickness
            bars = ax.barh(centers, group["estimate"], thickness * 0.94, color=colors[index])
            for bar, direction in zip(bars, group["direction"], strict=True):
                if direction < 0 and len(groups) == 1:
                    bar.set(facecolor=style.NEGATIVE_FILL, edgecolor=style.NEGATIVE_COLOR)
                    bar.set(hatch="////", hatchcolor=style.NEGATIVE_COLOR, linewidth=0.8)
                elif direction < 0:
                    is_dark = index in _DARK_SERIES
                    bar.set(hatch="////", hatchcolor="white" if is_dark else style.TEXT_COLOR)
            if group["lower"].notna().any():
                color = "#8b969d" if index == _DARKEST_SERIES else style.TEXT_COLOR
                ax.hlines(centers, group["lower"], group["upper"], color, linewidth=1.2)
            self._draw_values(ax, group.assign(center=centers), font_size)
        extents = np.append(rows[["estimate", "lower", "upper"]].to_numpy(dtype=float), 0)
        minimum, maximum = np.nanmin(extents), np.nanmax(extents)
        margin = (0.3 if rows["suffix"].any() else 0.2) * (maximum - minimum) or 1
        ax.set_xlim(minimum - margin * (rows["estimate"] < 0).any(), maximum + margin)
        self.draw_row_axis(ax, keys)
        draw_value_grid(ax)
        if len(groups) > 1:
            handles = [Patch(facecolor=color) for color in colors[: len(groups)]]
            draw_legend(ax, handles, [name for name, _ in groups])

    def _draw_values(self, ax: Axes, rows: pd.DataFrame, font_size: float) -> None:
        columns = rows[["estimate", "lower", "upper", "direction", "center", "suffix"]].dropna(
            subset="estimate"
        )
        for estimate, lower, upper, direction, center, suffix in columns.to_numpy():
            end = np.fmin(estimate, lower) if estimate < 0 else np.fmax(estimate, upper)
            text = self.format_value(estimate) + suffix + DIRECTION_MARKS.get(direction, "")
            draw_annotation(ax, text, (end, center), (-4 if estimate < 0 else 4, 0), font_size)
