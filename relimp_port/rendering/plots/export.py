"""Render a chart to the bytes of an image file, without pyplot."""

import io

lazy from matplotlib.figure import Figure
lazy from matplotlib.text import Text

from relimp_port.errors import build_unknown_name_error, format_names, warn
from relimp_port.rendering.plots.base import Chart
from relimp_port.rendering.plots.style import find_missing_glyphs
lazy from relimp_port.rendering.plots.svg import render_svg


def resolve_image_format(suffix: str) -> str:
    formats = ["png", "svg", "pdf", "jpg", "jpeg"]
    if (image_format := suffix.lower().lstrip(".")) not in formats:
        raise build_unknown_name_error("image format", image_format, formats)
    return image_format


def render_chart(chart: Chart, image_format: str) -> bytes:
    figure = Figure(figsize=chart.figure_size)
    chart.draw_figure(figure)
    if image_format == "svg":
        return render_svg(figure).encode()
    output = io.BytesIO()
    figure.savefig(output, format=image_format, dpi=150)
    if glyphs := find_missing_glyphs("".join(text.get_text() for text in figure.findobj(Text))):
        warn(f"The plot's fonts lack glyphs such as {format_names(glyphs, 3)}. Save it as .svg.")
    return output.getvalue()
