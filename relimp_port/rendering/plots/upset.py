"""An UpSet plot: a bar for each combination of terms, above a matrix of its members."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
lazy from matplotlib.axes import Axes

from relimp_port.rendering.plots import style
from relimp_port.rendering.plots.base import Chart, draw_annotation, measure_axes


@dataclass(frozen=True, eq=False)
class UpSetChart(Chart):
    """`table` has the column estimate, and optionally lower and upper.

    `membership` has the same rows, and a boolean column for each term.
    """

    membership: pd.DataFrame = field(kw_only=True)

    default_top = 20

    def compute_priorities(self) -> pd.Series[float]:
        return self.table["estimate"].abs().reset_index(drop=True)

    @property
    def content_height(self) -> float:
        return 2.4 + 0.2 * self.membership.shape[1]

    def list_footnotes(self) -> list[str]:
        return ["The dots mark the terms of each combination.", *super().list_footnotes()]

    def draw(self, ax: Axes) -> None:
        keys = self.select_keys()
        values = self.table.iloc[keys].reindex(columns=["estimate", "lower", "upper"])
        estimate, lower, upper = values.to_numpy(dtype=float).T
        is_member = self.membership.iloc[keys].to_numpy(dtype=bool)
        columns, term_count = np.arange(len(keys)), is_member.shape[1]
        bars = ax.bar(columns, estimate, 0.7, color=style.PRIMARY_COLOR)
        ax.vlines(columns, lower, upper, style.TEXT_COLOR, linewidth=1.2)
        ends = np.where(estimate < 0, np.fmin(estimate, lower), np.fmax(estimate, upper))
        for column, bar, value, end in zip(columns, bars, estimate, ends, strict=True):
            if value < 0:
                bar.set(facecolor=style.NEGATIVE_FILL, edgecolor=style.NEGATIVE_COLOR, hatch="////")
            offset = (0, -3 if value < 0 else 3)
            draw_annotation(ax, self.format_value(value), (column, end), offset, 8)
        ax.axhline(0, color=style.TEXT_COLOR, linewidth=0.8)

        # The matrix shares the bars' axes, below the lowest bar.
        extents = np.r_[estimate, lower, upper, 0]
        minimum, maximum = np.nanmin(extents), np.nanmax(extents)
        span, height = (maximum - minimum) or 1.0, measure_axes(ax)[1]
        row_inches = min(0.32, 0.62 * height / term_count)
        step = 1.2 * span * row_inches / (height - row_inches * term_count)
        rows = minimum - 0.1 * span - step * (np.arange(term_count) + 0.5)
        for column, members in zip(columns, is_member, strict=True):
            ax.plot([column] * members.sum(), rows[members], color=style.TEXT_COLOR, zorder=1)
        grid_columns, grid_rows = np.meshgrid(columns, rows, indexing="ij")
        colors = np.where(is_member, style.TEXT_COLOR, style.GRID_COLOR).ravel().tolist()
        sizes = np.where(is_member, 1, 0.4) * min(60, (50 * row_inches) ** 2)
        ax.scatter(grid_columns, grid_rows, sizes, colors, zorder=0.9)
        labels = self.wrap_row_labels(ax, self.membership.columns, row_inches, 0.28)
        ax.set_yticks(rows, labels, **style.build_text_style(9))
        ax.set(xticks=[], ylim=(rows[-1] - step / 2, maximum + 0.1 * span))
        ax.set_xlabel(self.axis_label, **style.build_text_style())
        ax.tick_params(length=0)
        ax.spines[:].set_visible(False)
