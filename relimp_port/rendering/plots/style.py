"""The colours and text properties of all charts. Nothing here writes to `rcParams`."""

import textwrap
from functools import cache
from typing import Any

lazy from matplotlib import font_manager

from relimp_port.rendering.text import elide_text, escape_control_characters, measure_width

PRIMARY_COLOR, NEGATIVE_COLOR, NEGATIVE_FILL = "#2f6f9f", "#a8480f", "#fbe6d4"
LIGHT_COLOR = "#a3c6e3"
TEXT_COLOR, MUTED_COLOR, GRID_COLOR = "#1d2428", "#55626a", "#e3e6e8"
# The luminances differ, so that the series are distinct in greyscale.
SERIES_COLORS = ("#3a7cae", "#f2b866", "#17344d", "#d3dde4", "#6fae7f", "#96403f")
LINE_COLORS = ("#17344d", "#d9822b", "#3a7cae", "#4f9463", "#96403f", "#7b66a8")
LINE_MARKERS = "osD^vP"
FONT_SIZE = 10
CHARACTER_INCHES, LINE_INCHES = 0.076, 0.16

_CJK_FONT_PREFIXES = (
    "Noto Sans CJK",
    "Source Han Sans",
    "PingFang",
    "Microsoft YaHei",
    "Arial Unicode",
)
# Naming matplotlib's placeholder font stops its warning for each missing glyph.
_PLACEHOLDER_FONT = "Last Resort High-Efficiency"


@cache
def list_font_families() -> tuple[str, ...]:
    """Return the default font, then an installed CJK font if any, then the placeholder font."""
    installed = sorted(font_manager.get_font_names())
    cjk_families = [name for name in installed if name.startswith(_CJK_FONT_PREFIXES)]
    return "sans-serif", *cjk_families[:1], _PLACEHOLDER_FONT


def find_missing_glyphs(text: str) -> list[str]:
    characters = set(text)
    for family in list_font_families()[:-1]:
        path = font_manager.findfont(font_manager.FontProperties(family=[family]))
        characters -= set(map(chr, font_manager.get_font(path).get_charmap()))
    return sorted(filter(str.isprintable, characters))


def build_text_style(size: float = FONT_SIZE, color: str = TEXT_COLOR) -> dict[str, Any]:
    """Return text properties under which a label is never parsed as mathematics or TeX."""
    return {
        "fontfamily": list(list_font_families()),
        "fontsize": size,
        "color": color,
        "parse_math": False,
        "usetex": False,
    }


def wrap_label(label: object, width: float, max_lines: int = 2) -> str:
    """Wrap to `width` characters, and elide what exceeds `max_lines`."""
    text = escape_control_characters(" ".join(str(label).split()))
    width = max(int(width), 6)
    line_length = max(width * len(text) // max(measure_width(text), 1), 3)
    total_width = width * max_lines
    while len(lines := textwrap.wrap(elide_text(text, total_width), line_length)) > max_lines:
        total_width -= 1
    return "\n".join(lines)
