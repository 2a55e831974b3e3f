"""`Chart`: the base class of all charts."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from itertools import zip_longest
from typing import Any, ClassVar, Self

import pandas as pd
lazy import matplotlib.pyplot as plt
lazy from matplotlib.axes import Axes
lazy from matplotlib.figure import Figure
lazy from matplotlib.transforms import blended_transform_factory

from relimp_port.errors import RelimpError, validate_integer
from relimp_port.rendering.plots import style

_SLIDE_SIZES = ((10.0, 5.625), (13.333, 7.5))
_MARGIN_INCHES, _PAGE_CONTENT_INCHES = 1.35, 4.4
_MAX_HEIGHT_INCHES = 60.0
_MAX_TOP = 1000


@dataclass(frozen=True, eq=False)
class Chart(ABC):
    """A table and how to draw it. Each subclass documents the layout of `table`.

    Attributes
    ----------
    caption : str
        A line below the chart, such as the base size.
    labels : mapping
        The display text of the keys that have one.
    value_format : str
        The `str.format` template of the printed values.
    sort, top
        Whether the rows are in descending priority, and how many of the highest are drawn.
    page_width : float, optional
        The figure's width in inches, for a document. The default is a 16:9 slide.
    """

    table: pd.DataFrame
    title: str
    axis_label: str
    _: KW_ONLY
    caption: str = ""
    labels: frozendict[Any, str] = field(default_factory=frozendict)
    value_format: str = "{:z.3f}"
    sort: bool = True
    top: int | None = None
    page_width: float | None = None

    default_top: ClassVar[int] = 60

    @abstractmethod
    def compute_priorities(self) -> pd.Series[float]:
        """Return the value by which `sort` and `top` rank each key, in the table's order."""

    @abstractmethod
    def draw(self, ax: Axes) -> None:
        """Draw the data, the ticks and the legend. `plot` adds the title and the caption."""

    def select_keys(self) -> pd.Index:
        priorities = self.compute_priorities().fillna(-math.inf)
        order = (-priorities.to_numpy()).argsort(kind="stable")[: self.top or self.default_top]
        return priorities.index[order if self.sort else sorted(order)]

    @property
    def content_height(self) -> float:
        """The minimum height of the axes in inches."""
        return 0.2 * len(self.select_keys())

    @property
    def figure_size(self) -> tuple[float, float]:
        if self.page_width is not None:
            height = max(min(1.5 * self.content_height, _PAGE_CONTENT_INCHES), self.content_height)
            return self.page_width, max(height, 1.2) + _MARGIN_INCHES
        height = min(self.content_height + _MARGIN_INCHES, _MAX_HEIGHT_INCHES)
        fitting_sizes = (size for size in _SLIDE_SIZES if height <= size[1])
        return next(fitting_sizes, (_SLIDE_SIZES[-1][0], height))

    def list_footnotes(self) -> list[str]:
        """Return the sentences that explain the chart's marks."""
        shown_count, total_count = len(self.select_keys()), len(self.compute_priorities())
        return [f"{shown_count:,} of {total_count:,} shown."] * (shown_count < total_count)

    def apply_options(
        self, title: str | None = None, sort: bool | None = None, top: int | None = None
    ) -> Self:
        """Return a copy with each option that is not None."""
        if not isinstance(title, str | None):
            raise RelimpError(f"`title` must be a string; got {title!r}.")
        if sort not in (None, True, False):
            raise RelimpError(f"`sort` must be True or False; got {sort!r}.")
        return replace(
            self,
            title=self.title if title is None else title,
            sort=self.sort if sort is None else sort,
            top=self.top if top is None else validate_integer("top", top, 1, _MAX_TOP),
        )

    def plot(
        self,
        ax: Axes | None = None,
        *,
        title: str | None = None,
        sort: bool | None = None,
        top: int | None = None,
    ) -> Axes:
        """Draw on `ax`, or on a new pyplot figure, and return the axes."""
        chart = self.apply_options(title, sort, top)
        if ax is None:
            return chart.draw_figure(plt.figure(figsize=chart.figure_size))
        chart.draw(ax)
        width = measure_axes(ax)[0] / style.CHARACTER_INCHES
        ax.set_title(style.wrap_label(chart.title, width / 1.2), **style.build_text_style(12))
        lines = [ax.get_xlabel(), chart._format_caption(width)]
        ax.set_xlabel("\n".join(filter(None, lines)), **style.build_text_style(9))
        return ax

    def draw_figure(self, figure: Figure) -> Axes:
        """Fill an empty figure, with the title and the caption aligned to its left edge."""
        figure.set_layout_engine("constrained", w_pad=0.1, h_pad=0.08)
        ax = figure.add_subplot()
        self.draw(ax)
        width = figure.get_figwidth() / style.CHARACTER_INCHES
        title_style = style.build_text_style(14)
        title = ax.set_title(style.wrap_label(self.title, width / 1.55), pad=10, **title_style)
        title.set(ha="left", x=0.01)
        title.set_transform(blended_transform_factory(figure.transFigure, title.get_transform()))
        if caption := self._format_caption(width * 1.12):
            caption_style = style.build_text_style(9, style.MUTED_COLOR)
            figure.supxlabel(caption, x=0.01, ha="left", **caption_style)
        return ax

    def _format_caption(self, width: float) -> str:
        return style.wrap_label(" ".join([self.caption, *self.list_footnotes()]), width, 4)

    def get_label(self, key: object) -> str:
        return self.labels.get(key, str(key))

    def format_value(self, value: float) -> str:
        return "" if math.isnan(value) else self.value_format.format(value).replace("-", "−")

    def wrap_row_labels(
        self, ax: Axes, keys: Iterable[object], row_inches: float, width_fraction: float = 0.44
    ) -> list[str]:
        max_lines = min(max(int(row_inches / (0.88 * style.LINE_INCHES)), 1), 3)
        width = width_fraction * measure_axes(ax)[0] / style.CHARACTER_INCHES
        return [self.wrap_row_label(key, width, max_lines) for key in keys]

    def wrap_row_label(self, key: object, width: float, max_lines: int) -> str:
        return style.wrap_label(self.get_label(key), width, max_lines)

    def draw_row_axis(self, ax: Axes, keys: pd.Index, suffixes: Sequence[str] = ()) -> None:
        """Label the rows 0, 1, ... from the top, and label the value axis."""
        row_inches = measure_axes(ax)[1] / max(len(keys), 1)
        font_size = style.FONT_SIZE if row_inches > 0.45 else 9
        labels = self.wrap_row_labels(ax, keys, row_inches, 0.44 if font_size > 9 else 0.55)
        labels = [label + suffix for label, suffix in zip_longest(labels, suffixes, fillvalue="")]
        text_style = style.build_text_style(font_size)
        ax.set_yticks(range(len(keys)), labels, linespacing=1.0, **text_style)
        ax.set_ylim(len(keys) - 0.5, -0.5)
        ax.set_xlabel(self.axis_label, **style.build_text_style())
        ax.tick_params(length=0, labelcolor=style.TEXT_COLOR)
        ax.spines[:].set_visible(False)


def measure_axes(ax: Axes) -> tuple[float, float]:
    """Estimate the width of the axes' grid cell and the height of their data area, in inches."""
    width, height = (pixels / ax.figure.dpi for pixels in ax.figure.bbox.size)
    if (spec := ax.get_subplotspec()) is not None:
        row_count, column_count, *_ = spec.get_geometry()
        width *= len(spec.colspan) / column_count
        height *= len(spec.rowspan) / row_count
    return float(width), max(float(height) - _MARGIN_INCHES, 0.5)


def draw_value_grid(ax: Axes) -> None:
    ax.axvline(0, color=style.TEXT_COLOR, linewidth=0.8, zorder=3)
    ax.grid(axis="x", color=style.GRID_COLOR)
    ax.set_axisbelow(True)


def draw_legend(ax: Axes, handles: Sequence[Any], names: Iterable[object], width: int = 22) -> None:
    labels = [style.wrap_label(name, width, 3) for name in names]
    legend = ax.legend(handles, labels, frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
    for text in legend.get_texts():
        text.set(**style.build_text_style(9))


def draw_annotation(
    ax: Axes, text: str, point: tuple[Any, Any], offset: tuple[float, float], size: float = 9
) -> None:
    """Write `text` at `offset` points from `point`, aligned away from it."""
    x_sign, y_sign = ((value > 0) - (value < 0) for value in offset)
    ax.annotate(
        text,
        point,
        offset,
        textcoords="offset points",
        ha=("center", "left", "right")[x_sign],
        va=("center", "bottom", "top")[y_sign],
        **style.build_text_style(size),
    )
