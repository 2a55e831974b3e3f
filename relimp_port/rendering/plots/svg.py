"""Deterministic SVG in which text stays text, so that the viewer supplies the glyphs.

matplotlib offers both only through `rcParams`, which all threads share.
"""

import hashlib
import io

from matplotlib.backends.backend_svg import FigureCanvasSVG, RendererSVG
from matplotlib.figure import Figure

_POINTS_PER_INCH = 72


class _TextRenderer(RendererSVG):
    _draw_text_as_path = RendererSVG._draw_text_as_text

    def _make_id(self, prefix: str, content: object) -> str:
        return prefix + hashlib.sha256(str(content).encode()).hexdigest()[:10]


def render_svg(figure: Figure) -> str:
    FigureCanvasSVG(figure)
    figure.set_dpi(_POINTS_PER_INCH)
    output = io.StringIO()
    width, height = figure.get_size_inches() * _POINTS_PER_INCH
    metadata = dict.fromkeys(["Creator", "Date", "Format", "Type"])
    renderer = _TextRenderer(width, height, output, metadata=metadata)  # type: ignore[no-untyped-call]
    figure.draw(renderer)
    renderer.finalize()  # type: ignore[no-untyped-call]
    return output.getvalue()
