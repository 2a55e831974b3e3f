"""REML fits of many subsets of the fixed columns of a linear mixed model, and their R²."""

from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import product
from typing import NamedTuple

import numpy as np

from relimp_port.arrays import BoolArray, FloatArray, IntArray
from relimp_port.kernels.products import RowProducts
from relimp_port.kernels.random_effects import (
    RandomEffect,
    RandomEffectsSystem,
    split_nested_effects,
)
from relimp_port.kernels.reml_optimizer import (
    Factors,
    count_parameters,
    count_stencil_points,
    minimize_factors,
)
from relimp_port.kernels.reml_starts import StartValues, count_correlated_starts
from relimp_port.kernels.reml_units import FactorUnits
from relimp_port.kernels.threads import map_in_threads, split_range

_BATCH_CELLS = 1 << 17
_GRID_CELLS = 1 << 22
_MAX_BATCH_FITS = 2048
_MIN_PARTS_PER_THREAD = 4
# A pivot below this share of its diagonal element marks a linearly dependent column.
_MIN_RELATIVE_PIVOT = 1e-11
_CELL_SECONDS, _PRODUCT_SECONDS = 6e-9, 3e-11
_EPSILON = float(np.finfo(float).eps)


class RemlFits(NamedTuple):
    """Arrays with shape (subset, member), or (column, subset, member). A failed fit is NaN."""

    marginal_r2: FloatArray
    conditional_r2: FloatArray
    standardized_slopes: FloatArray


def _eliminate_columns(
    matrix: FloatArray, active: BoolArray, min_relative_pivot: float | None = None
) -> FloatArray:
    """Run Gaussian elimination in place on the `active` (column, fit) pivots of `matrix`.

    Return the pivots, with infinity for each skipped column.
    """
    pivots = np.empty(active.shape)
    diagonal = np.einsum("iif->if", matrix).copy()
    for index, is_active in enumerate(active):
        if min_relative_pivot is not None:
            is_active = is_active & (matrix[index, index] > min_relative_pivot * diagonal[index])
        pivots[index] = np.where(is_active, matrix[index, index], np.inf)
        row = matrix[index, index + 1 :]
        matrix[index + 1 :, index + 1 :] -= (row / pivots[index])[:, None] * row
    return pivots


def _map_parts[Output](function: Callable[[slice], Output], parts: list[slice]) -> list[Output]:
    return list(map_in_threads(function, parts, len(parts) // _MIN_PARTS_PER_THREAD))


def _move_fits_last(matrices: FloatArray) -> FloatArray:
    return matrices.transpose(1, 2, 0).copy()


def estimate_fit_seconds(effects: Sequence[RandomEffect], column_count: int) -> float:
    """Estimate the time to fit one subset, from the sizes alone."""
    nested, crossed = split_nested_effects(effects)
    nested_count = sum(effect.effect_count for effect in nested)
    width = sum(effect.effect_count for effect in crossed) + column_count + 2
    product_count = (nested_count + width / 3) * width**2
    cell_count = (nested_count + width) * width + column_count**3 / 10
    evaluation_seconds = _CELL_SECONDS * cell_count + _PRODUCT_SECONDS * product_count
    parameter_count = count_parameters([len(effect.columns) for effect in effects])
    iteration_count = min(1 + 2 * parameter_count, 12) * (1 + count_correlated_starts(effects))
    return iteration_count * (count_stencil_points(parameter_count) + 1) * evaluation_seconds


class RemlProblem:
    """A linear mixed model with an intercept, for one or more members.

    `columns` is (column, row), with the response last and without the intercept. `weights` are
    positive precisions; their scale has no effect. `row_counts` is (member, row), and constant
    within each level of each effect: a level with count 2 enters as two independent levels.
    """

    def __init__(
        self,
        columns: FloatArray,
        effects: Sequence[RandomEffect],
        weights: FloatArray | None = None,
        row_counts: FloatArray | None = None,
    ) -> None:
        row_count = columns.shape[1]
        counts = np.ones((1, row_count)) if row_counts is None else np.asarray(row_counts, float)
        weights = np.ones(row_count) if weights is None else weights / weights.mean()
        root_weights = np.sqrt(weights)
        centered = columns - columns.mean(axis=1, keepdims=True)
        centered[np.ptp(columns, axis=1) == 0] = 0
        scales = np.abs(centered).max(axis=1, keepdims=True)
        design = np.vstack([np.ones(row_count), centered / np.where(scales > 0, scales, 1)])
        self._weighted_design, self._row_counts = design * root_weights, counts
        self._effects = [
            RandomEffect(effect.columns * root_weights, effect.level_indices).whiten_columns()
            for effect in effects
        ]
        nested, crossed = split_nested_effects(self._effects)
        self._system = RandomEffectsSystem(nested, crossed, self._weighted_design, counts)
        self._starts = StartValues(nested + crossed)
        self._units = FactorUnits(nested + crossed)
        self._grid_cache: tuple[IntArray, FloatArray, FloatArray] | None = None

        self._sample_sizes = counts.sum(axis=1)
        self._mean_weights = counts @ weights / self._sample_sizes
        sizes = self._sample_sizes[:, None, None]
        row_products = RowProducts(design)
        self._products = row_products.sum_weighted_products(counts * weights)
        sums = (
            self._products if (weights == 1).all() else row_products.sum_weighted_products(counts)
        )
        self._covariances = (sums - sums[:, :1].mT * sums[:, :1] / sizes) / (sizes - 1)
        self._effect_moments = [
            RowProducts(effect.columns / root_weights).sum_weighted_products(counts) / sizes
            for effect in nested + crossed
        ]

    def __len__(self) -> int:
        return len(self._products)

    @cached_property
    def independent_columns(self) -> BoolArray:
        """(member, column): whether the earlier columns, intercept first, do not span it."""
        active = np.ones(self._products.shape[1::-1], dtype=bool)
        matrix = _move_fits_last(self._products)
        return np.isfinite(_eliminate_columns(matrix, active, _MIN_RELATIVE_PIVOT)).T

    @cached_property
    def confounded_effects(self) -> BoolArray:
        """(member, term): whether the fixed columns span a random coefficient in every level.

        The REML criterion does not depend on the variance of such a coefficient.
        """
        is_used = self.independent_columns[:, :-1]
        used_pairs = is_used[:, :, None] & is_used[:, None]
        identity = np.eye(is_used.shape[1])
        cholesky = np.linalg.cholesky(np.where(used_pairs, self._products[:, :-1, :-1], identity))
        whitening = np.linalg.inv(cholesky) * used_pairs
        is_confounded = np.zeros((len(self), len(self._effects)), dtype=bool)
        for index, effect in enumerate(self._effects):
            products = effect.sum_by_level(effect.columns)
            fixed_products = effect.sum_by_level(self._weighted_design[:-1])
            level_counts = self._row_counts[:, effect.find_level_rows()]
            for members in split_range(len(self), _BATCH_CELLS // fixed_products.size):
                projected = whitening[members, None] @ fixed_products
                residual = products - np.einsum("micg,mjcg->mijg", projected, projected)
                total = np.einsum("mijg,mg->mij", residual, level_counts[members])
                smallest = np.linalg.eigvalsh(total)[:, 0]
                is_confounded[members, index] = smallest < 1e-8 * effect.level_count
        return is_confounded

    def fit_subsets(self, included: BoolArray, members: IntArray | None = None) -> RemlFits:
        """Fit each (subset, column) row of `included`, which does not cover the response."""
        members = np.arange(len(self)) if members is None else members
        active = np.hstack([np.ones((len(included), 1), dtype=bool), included])
        results = np.empty((2 + included.shape[1], len(included), len(members)))
        member_step = min(
            _MAX_BATCH_FITS // max(len(included), 1),
            _GRID_CELLS // (len(self._starts.grid[0]) * self._products[0].size),
        )
        for subsets, part in product(
            split_range(len(included), _MAX_BATCH_FITS), split_range(len(members), member_step)
        ):
            results[:, subsets, part] = self._fit_batch(active[subsets], members[part])
        return RemlFits(results[0], results[1], results[2:])

    def _fit_batch(self, subsets: BoolArray, batch_members: IntArray) -> FloatArray:
        member_indices = np.tile(np.arange(len(batch_members)), len(subsets))
        members = batch_members[member_indices]
        active = np.repeat(subsets, len(batch_members), axis=0).T
        if not self.independent_columns[batch_members, :-1].all():
            matrix = _move_fits_last(self._products[members])
            active = np.isfinite(_eliminate_columns(matrix, active, _MIN_RELATIVE_PIVOT))
        fits, start = self._find_starts(active, batch_members, member_indices)

        def compute_objective(factors: Factors, indices: IntArray) -> tuple[FloatArray, FloatArray]:
            selected = fits[indices]

            def evaluate_part(part: slice) -> FloatArray:
                part_members = members[selected[part]]
                reduced = self._reduce([factor[part] for factor in factors], part_members)
                return self._compute_deviance(*reduced, active[:, selected[part]], part_members)

            deviance, rounding_errors = np.hstack(
                _map_parts(evaluate_part, self._split_fits(len(indices)))
            )
            return deviance, rounding_errors

        results = np.full((1 + len(active), len(members)), np.nan)
        if len(fits):
            factors, deviance, converged = minimize_factors(
                compute_objective, start, self._units.compute_units
            )
            # A run that stalls at the same minimum as a converged run must not displace it.
            order = np.lexsort((deviance + 1e-6 * ~converged, fits))
            best = order[np.flatnonzero(np.diff(fits[order], prepend=-1))]
            best = best[converged[best]]
            for part in self._split_fits(len(best)):
                selected = fits[best[part]]
                results[:, selected] = self._summarize_fits(
                    [factor[best[part]] for factor in factors],
                    active[:, selected],
                    members[selected],
                )
        return results.reshape(-1, len(subsets), len(batch_members))

    def _split_fits(self, fit_count: int) -> list[slice]:
        return split_range(fit_count, _BATCH_CELLS // self._system.cell_count)

    def _reduce_grid(self, members: IntArray) -> tuple[FloatArray, FloatArray]:
        """Eliminate the random effects at each (member, grid point), once for all subsets."""
        cached = self._grid_cache
        if cached is None or not np.array_equal(cached[0], members):
            grid = self._starts.grid
            indices, points = np.indices((len(members), len(grid[0]))).reshape(2, -1)

            def reduce_part(part: slice) -> tuple[FloatArray, FloatArray]:
                return self._reduce([f[points[part]] for f in grid], members[indices[part]])

            parts = _map_parts(reduce_part, self._split_fits(len(points)))
            matrices, log_determinants = zip(*parts, strict=True)
            cached = members, np.concatenate(matrices, axis=-1), np.concatenate(log_determinants)
            self._grid_cache = cached
        return cached[1:]

    def _find_starts(
        self, active: BoolArray, batch_members: IntArray, member_indices: IntArray
    ) -> tuple[IntArray, Factors]:
        point_count = len(self._starts.grid[0])
        matrices, log_determinants = self._reduce_grid(batch_members)
        fits, points = np.divmod(np.arange(len(member_indices) * point_count), point_count)
        sources = member_indices[fits] * point_count + points

        def evaluate_part(part: slice) -> FloatArray:
            deviance, _ = self._compute_deviance(
                matrices.take(sources[part], axis=-1),
                log_determinants[sources[part]],
                active[:, fits[part]],
                batch_members[member_indices[fits[part]]],
            )
            return np.asarray(deviance)

        slices = split_range(len(fits), _BATCH_CELLS // self._products[0].size)
        deviance = np.concatenate(_map_parts(evaluate_part, slices))
        return self._starts.select_starts(deviance.reshape(-1, point_count))

    def _reduce(self, factors: Factors, members: IntArray) -> tuple[FloatArray, FloatArray]:
        matrices, log_determinant = self._system.eliminate_effects(
            factors, members, self._products[members]
        )
        return _move_fits_last(matrices), log_determinant

    @np.errstate(all="ignore")
    def _compute_deviance(
        self, matrix: FloatArray, log_determinant: FloatArray, active: BoolArray, members: IntArray
    ) -> FloatArray:
        """Return the REML deviance up to a constant, and an estimate of its rounding error."""
        pivots = _eliminate_columns(matrix, active)
        residual_df = self._sample_sizes[members] - active.sum(axis=0)
        diagonal = np.einsum("mii->im", self._products)[:, members]
        relative_residual = matrix[-1, -1] / diagonal[-1]
        deviance = log_determinant + residual_df * np.log(relative_residual)
        deviance += np.log(np.where(active, pivots, 1)).sum(axis=0)
        cancellation = residual_df / relative_residual + (diagonal[:-1] / pivots).sum(axis=0)
        is_valid = np.isfinite(deviance) & (relative_residual > _MIN_RELATIVE_PIVOT)
        rounding_error = 8 * _EPSILON * (cancellation + log_determinant + np.abs(deviance))
        return np.array([np.where(is_valid, deviance, np.inf), rounding_error])

    def _summarize_fits(self, factors: Factors, active: BoolArray, members: IntArray) -> FloatArray:
        """Stack the fields of `RemlFits`. R² is Nakagawa's, with Johnson's term for slopes."""
        matrix, _ = self._reduce(factors, members)
        pivots = _eliminate_columns(matrix, active)
        coefficients = np.zeros(active.shape)
        for index in reversed(range(1, len(active))):
            explained = (matrix[index, index + 1 : -1] * coefficients[index + 1 :]).sum(axis=0)
            coefficients[index] = (matrix[index, -1] - explained) / pivots[index]
        covariances = self._covariances[members, :-1, :-1]
        fixed_variance = np.vecdot(coefficients.T, np.matvec(covariances, coefficients.T))
        dispersion = matrix[-1, -1] / (self._sample_sizes[members] - active.sum(axis=0))
        random_variance = dispersion * sum(
            np.einsum("fij,fij->f", factor, moments[members] @ factor)
            for factor, moments in zip(factors, self._effect_moments, strict=True)
        )
        total = fixed_variance + random_variance + dispersion / self._mean_weights[members]
        variances = np.maximum(np.einsum("mii->im", self._covariances)[:, members], 0)
        slopes = coefficients[1:] * np.sqrt(variances[1:-1] / variances[-1])
        r2 = np.maximum([fixed_variance, fixed_variance + random_variance], 0) / total
        return np.vstack([r2, slopes])
