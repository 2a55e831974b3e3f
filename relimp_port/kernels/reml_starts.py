"""Start values for REML, whose criterion can have several local minima in a small sample."""

from collections.abc import Sequence

import numpy as np

from relimp_port.arrays import FloatArray, IntArray
from relimp_port.kernels.random_effects import RandomEffect
from relimp_port.kernels.reml_optimizer import Factors, count_parameters

# By the number of terms: the point count and spacing of each axis, in asinh of a factor's scale.
_GRID_AXES = frozendict({1: (12, 0.4), 2: (7, 0.6), 3: (4, 1.0), 4: (3, 1.2)})
# With fewer levels for each covariance parameter, a term's minima can differ in correlation.
_MIN_LEVELS_PER_PARAMETER = 8
_CORRELATED_START_SCALES = 3.0, 10.0, 30.0


def _find_grid_minima(values: FloatArray) -> tuple[IntArray, FloatArray]:
    """Find the points of (fit, axis, axis, ...) `values` that no adjacent point is below.

    Return their fit indices, and their (axis, point) positions after parabolic interpolation.
    """
    is_minimum = np.isfinite(values)
    offsets = np.zeros((values.ndim - 1, *values.shape))
    for axis, axis_offsets in enumerate(offsets, 1):
        marks = np.moveaxis(is_minimum, axis, 0)
        with np.errstate(all="ignore"):
            slopes = np.diff(np.moveaxis(values, axis, 0), axis=0)
            vertices = (slopes[:-1] + slopes[1:]) / (2 * (slopes[:-1] - slopes[1:]))
        marks[1:] &= slopes < 0
        marks[:-1] &= slopes >= 0
        np.moveaxis(axis_offsets, axis, 0)[1:-1] = vertices
    fits, *indices = np.nonzero(is_minimum)
    return fits, np.array(indices) + np.nan_to_num(offsets[:, is_minimum])


def count_correlated_starts(effects: Sequence[RandomEffect]) -> int:
    """Return the number of starts that each fit gets in addition to its grid minima."""
    parameter_counts = [count_parameters([len(effect.columns)]) for effect in effects]
    return 2 * sum(
        count
        for count, effect in zip(parameter_counts, effects, strict=True)
        if count > 1 and effect.level_count < _MIN_LEVELS_PER_PARAMETER * count
    )


class StartValues:
    """A grid of uncorrelated factors, and for terms with few levels some correlated ones."""

    def __init__(self, effects: Sequence[RandomEffect]) -> None:
        self._sizes = sizes = [len(effect.columns) for effect in effects]
        # With more terms than `_GRID_AXES` lists, they all share one axis.
        axis_count = len(sizes) if len(sizes) in _GRID_AXES else 1
        point_count, self._spacing = _GRID_AXES[axis_count]
        self._shape = [point_count] * axis_count
        self.grid = self._build_uncorrelated(np.indices(self._shape).reshape(axis_count, -1))
        count = count_correlated_starts(effects)
        generator = np.random.default_rng(0)
        scales = np.resize(_CORRELATED_START_SCALES, count)[:, None, None]
        # Each further column is smaller, so that a start is close to a boundary of low rank.
        self._correlated: Factors = [
            scales * generator.normal(size=(count, size, size)) * 0.1 ** np.arange(size)
            for size in sizes
        ]

    def _build_uncorrelated(self, positions: FloatArray | IntArray) -> Factors:
        scales = np.sinh(self._spacing * positions)
        return [
            scales[index % len(scales), :, None, None] * np.eye(size)
            for index, size in enumerate(self._sizes)
        ]

    def select_starts(self, grid_values: FloatArray) -> tuple[IntArray, Factors]:
        """Return the fit index and the factors of each start, given (fit, point) `grid_values`."""
        grid_fits, positions = _find_grid_minima(grid_values.reshape(-1, *self._shape))
        uncorrelated = self._build_uncorrelated(positions)
        other_fits, others = np.indices((len(grid_values), len(self._correlated[0]))).reshape(2, -1)
        return np.concatenate([grid_fits, other_fits]), [
            np.concatenate([first, second[others]])
            for first, second in zip(uncorrelated, self._correlated, strict=True)
        ]
