"""Self-contained HTML pages. Every value is escaped."""

import base64
from dataclasses import replace
from functools import cache
from typing import Any

lazy import jinja2

from relimp_port.rendering.plots import Chart, render_chart
from relimp_port.rendering.view import format_table

_CHART_WIDTH_INCHES = 8.8


def _encode_chart(chart: Chart, width_inches: float = _CHART_WIDTH_INCHES) -> str:
    image = render_chart(replace(chart, page_width=width_inches), "svg")
    return "data:image/svg+xml;base64," + base64.b64encode(image).decode()


@cache
def _create_environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("relimp_port.rendering"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"data_url": _encode_chart, "format_table": format_table}
    return environment


def render_page(template: str, **values: Any) -> str:
    return _create_environment().get_template(template).render(**values)
