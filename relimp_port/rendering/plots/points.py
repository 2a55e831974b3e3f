"""Charts with two value axes. The terms are named in a key, where long labels cannot overlap."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd
lazy from matplotlib.axes import Axes
lazy from matplotlib.ticker import MaxNLocator

from relimp_port.arrays import FloatArray
from relimp_port.rendering.plots import style
from relimp_port.rendering.plots.base import Chart, draw_legend, measure_axes
from relimp_port.rendering.text import measure_width

_QUADRANTS = (
    ("More important, lower mean", 0.01, 0.99, "left", "top"),
    ("More important, higher mean", 0.99, 0.99, "right", "top"),
    ("Less important, lower mean", 0.01, 0.01, "left", "bottom"),
    ("Less important, higher mean", 0.99, 0.01, "right", "bottom"),
)
_MARKER_POINTS = 15
_MARKER_SPACING_INCHES = 0.26
_Y_AXIS_INCHES = 0.9


def _separate_markers(points: FloatArray, spacing: FloatArray) -> FloatArray:
    """Move each point to the nearest free position. `spacing` is the minimum distance by axis."""
    radius = 2 * math.isqrt(len(points)) + 4
    steps = np.arange(-radius, radius + 1) / 2
    offsets = np.stack(np.meshgrid(steps, steps), axis=-1).reshape(-1, 2)
    offsets = offsets[np.linalg.norm(offsets, axis=1).argsort(kind="stable")]
    positions = points / spacing
    for index in range(1, len(points)):
        candidates = positions[index] + offsets
        distances = np.linalg.norm(candidates[:, None] - positions[:index], axis=2)
        positions[index] = candidates[np.argmax(distances.min(axis=1) >= 1)]
    return positions * spacing


def _draw_frame(ax: Axes, x_label: str, y_label: str) -> None:
    ax.set_xlabel(x_label, **style.build_text_style())
    ax.set_ylabel(y_label, **style.build_text_style())
    ax.spines[["top", "right"]].set_visible(False)


@dataclass(frozen=True, eq=False)
class PerformanceMatrix(Chart):
    """`table` is indexed by term, with the columns estimate, mean and direction.

    The optional column number replaces the points' numbers, which are otherwise their ranks.
    """

    default_top = 30

    def compute_priorities(self) -> pd.Series[float]:
        return self.table["estimate"]

    @property
    def content_height(self) -> float:
        return max(2.6, 0.17 * len(self.select_keys()))

    def list_footnotes(self) -> list[str]:
        has_negative = bool((self.table["direction"] < 0).any())
        notes = ["The dashed lines are the averages over the drivers."]
        notes += ["A marker that would hide another is moved, with a line to its position."]
        notes += ["Square, with (−): the outcome falls as the driver rises."] * has_negative
        return notes + super().list_footnotes()

    def _draw_key(self, ax: Axes, rows: pd.DataFrame) -> float:
        """Draw the numbered labels, and return their estimated width in inches."""
        width, height = measure_axes(ax)
        entries, max_lines = [], 2 if height / len(rows) > 2 * style.LINE_INCHES else 1
        for key, row in rows.iterrows():
            label_width = 0.52 * width / style.CHARACTER_INCHES
            label = style.wrap_label(self.get_label(key), label_width, max_lines)
            label += " (−)" * bool(row["direction"] < 0)
            entries.append(f"{row['number']:.0f}  {label}".replace("\n", "\n     "))
        font_size, key_text = 9 if len(rows) <= 20 else 8, "\n".join(entries)
        key_style = style.build_text_style(font_size)
        ax.text(1.03, 1, key_text, transform=ax.transAxes, va="top", linespacing=1.3, **key_style)
        character_inches = style.CHARACTER_INCHES * font_size / style.FONT_SIZE
        return character_inches * max(map(measure_width, key_text.splitlines()))

    def _draw_markers(self, ax: Axes, rows: pd.DataFrame, key_inches: float) -> None:
        points = rows[["mean", "estimate"]].to_numpy(dtype=float)
        ax.scatter(points[:, 0], points[:, 1], 6, style.TEXT_COLOR, zorder=2)
        ax.update_datalim([self.table[["mean", "estimate"]].mean()])
        ax.margins(0.12, 0.17)
        width, height = measure_axes(ax)
        axes_inches = [max(width - key_inches - _Y_AXIS_INCHES, 1), height]
        limits = np.array([ax.get_xlim(), ax.get_ylim()]).T
        spacing = _MARKER_SPACING_INCHES * (limits[1] - limits[0]) / axes_inches
        positions = _separate_markers(points, spacing)
        # Automatic margins around the moved markers would shrink their spacing.
        extents = np.vstack([limits, positions - spacing / 2, positions + spacing / 2])
        ax.set_xlim(extents[:, 0].min(), extents[:, 0].max())
        ax.set_ylim(extents[:, 1].min(), extents[:, 1].max())
        for point, position, (_, row) in zip(points, positions, rows.iterrows(), strict=True):
            marker, fill, edge, text_color = "o", style.PRIMARY_COLOR, "white", "white"
            if row["direction"] < 0:
                marker, fill, edge = "s", style.NEGATIVE_FILL, style.NEGATIVE_COLOR
                text_color = style.TEXT_COLOR
            ax.plot(*np.c_[point, position], color=style.TEXT_COLOR, linewidth=0.6)
            ax.plot(*position, marker, markersize=_MARKER_POINTS, color=fill, mec=edge, zorder=3)
            text_style = style.build_text_style(8, text_color)
            (x, y), number = position, f"{row['number']:.0f}"
            ax.text(x, y, number, ha="center", va="center_baseline", zorder=3, **text_style)

    def draw(self, ax: Axes) -> None:
        rows = self.table.loc[self.select_keys()]
        rows = rows.assign(number=rows.get("number", np.arange(1, len(rows) + 1)))
        self._draw_markers(ax, rows, self._draw_key(ax, rows))
        line_style = {"color": style.MUTED_COLOR, "linewidth": 0.8, "linestyle": "--"}
        ax.axvline(self.table["mean"].mean(), **line_style)  # type: ignore[arg-type]
        ax.axhline(self.table["estimate"].mean(), **line_style)  # type: ignore[arg-type]
        text_style = style.build_text_style(7.5, style.MUTED_COLOR)
        for text, x, y, horizontal, vertical in _QUADRANTS:
            text = text.replace(", ", ",\n")
            ax.text(x, y, text, transform=ax.transAxes, ha=horizontal, va=vertical, **text_style)
        _draw_frame(ax, "Performance (mean rating)", self.axis_label)


@dataclass(frozen=True, eq=False)
class GainChart(Chart):
    """`table` has a row for each term and a column for each model size."""

    default_top = 6

    def compute_priorities(self) -> pd.Series[float]:
        return self.table.mean(axis=1)

    @property
    def content_height(self) -> float:
        return 2.0

    def list_footnotes(self) -> list[str]:
        notes = ["A line that is above another at every size dominates it conditionally."]
        has_others = len(self.select_keys()) < len(self.table)
        return notes + ["The other drivers are grey."] * has_others

    def draw(self, ax: Axes) -> None:
        keys, sizes, handles = self.select_keys(), self.table.columns.to_numpy(), []
        if len(others := self.table.drop(index=keys)):
            ax.plot(sizes, others.to_numpy().T, color="#c9ced2", linewidth=0.8)
        for index, key in enumerate(keys):
            color = style.LINE_COLORS[index % len(style.LINE_COLORS)]
            marker = style.LINE_MARKERS[index % len(style.LINE_MARKERS)]
            step = int(np.ceil(len(sizes) / 15))
            handles += ax.plot(
                sizes, self.table.loc[key], color=color, marker=marker, markevery=step
            )
        ax.axhline(0, color=style.TEXT_COLOR, linewidth=0.8)
        ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        _draw_frame(ax, "Number of drivers in the model", self.axis_label)
        draw_legend(ax, handles, map(self.get_label, keys), 36)
