"""Charts of plain tables. Importing this package does not load matplotlib."""

from relimp_port.rendering.plots.bars import BarChart
from relimp_port.rendering.plots.base import Chart
from relimp_port.rendering.plots.differences import DifferenceChart
from relimp_port.rendering.plots.distribution import DistributionChart
from relimp_port.rendering.plots.export import render_chart, resolve_image_format
from relimp_port.rendering.plots.matrices import HeatMap, RelationMatrix
from relimp_port.rendering.plots.points import GainChart, PerformanceMatrix
from relimp_port.rendering.plots.upset import UpSetChart

__all__ = [
    "BarChart",
    "Chart",
    "DifferenceChart",
    "DistributionChart",
    "GainChart",
    "HeatMap",
    "PerformanceMatrix",
    "RelationMatrix",
    "UpSetChart",
    "render_chart",
    "resolve_image_format",
]
