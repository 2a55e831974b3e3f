"""The distribution of each term's value over many models."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
lazy from matplotlib.axes import Axes

from relimp_port.rendering.plots import style
from relimp_port.rendering.plots.base import Chart, draw_annotation, draw_value_grid


@dataclass(frozen=True, eq=False)
class DistributionChart(Chart):
    """`table` has a row for each model and a column for each term."""

    def compute_priorities(self) -> pd.Series[float]:
        return self.table.median()

    def list_footnotes(self) -> list[str]:
        legend = (
            f"Over {len(self.table):,} models: the median (line and value), the quartiles (box), "
            "and the 5th and 95th percentiles."
        )
        return [legend, *super().list_footnotes()]

    def draw(self, ax: Axes) -> None:
        keys = self.select_keys()
        quantiles = self.table[keys].quantile([0.05, 0.25, 0.5, 0.75, 0.95]).to_numpy()
        lower, first_quartile, median, third_quartile, upper = quantiles
        rows = np.arange(len(keys))
        ax.hlines(rows, lower, upper, style.TEXT_COLOR, linewidth=1.2, zorder=1)
        widths = third_quartile - first_quartile
        ax.barh(
            rows,
            widths,
            0.56,
            first_quartile,
            color=style.LIGHT_COLOR,
            edgecolor=style.PRIMARY_COLOR,
        )
        ax.vlines(median, rows - 0.28, rows + 0.28, style.TEXT_COLOR, linewidth=2)
        for row in rows[np.isfinite(median)]:
            draw_annotation(ax, self.format_value(median[row]), (upper[row], row), (5, 0))
        ax.margins(x=0.12)
        self.draw_row_axis(ax, keys)
        draw_value_grid(ax)
