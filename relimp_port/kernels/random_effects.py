"""Eliminate the random effects of a linear mixed model from its cross-products.

With relative covariance V = W⁻¹ + ZΛΛ'Z', REML needs only log|Λ'Z'WZΛ + I| and A'V⁻¹A for the
fixed columns and response A. Terms that form a nested sequence are eliminated level by level,
innermost first, in time linear in the level count. The others form one dense block.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from relimp_port.arrays import FloatArray, IntArray

_MIN_RELATIVE_SINGULAR_VALUE = 1e-10


class RandomEffect(NamedTuple):
    """One `(columns | factor)` term: (coefficient, row) values and each row's level.

    `level_indices` takes every value from 0 to `level_count - 1`.
    """

    columns: FloatArray
    level_indices: IntArray

    @property
    def level_count(self) -> int:
        return int(self.level_indices.max()) + 1

    @property
    def effect_count(self) -> int:
        return len(self.columns) * self.level_count

    def find_level_rows(self) -> IntArray:
        """Return the index of one row of each level."""
        row_indices = np.empty(self.level_count, dtype=np.intp)
        row_indices[self.level_indices] = np.arange(len(self.level_indices))
        return row_indices

    def is_nested_in(self, outer: RandomEffect) -> bool:
        parents = outer.level_indices[self.find_level_rows()]
        return np.array_equal(parents[self.level_indices], outer.level_indices)

    def whiten_columns(self) -> RandomEffect:
        """Return a basis of the columns whose products average to the identity over the levels.

        The covariance of a term is unstructured, so its basis changes no fitted value.
        """
        maxima = np.abs(self.columns).max(axis=1, keepdims=True)
        scaled = self.columns / np.where(maxima > 0, maxima, 1)
        _, singular_values, basis = np.linalg.svd(scaled, full_matrices=False)
        basis = basis[singular_values > _MIN_RELATIVE_SINGULAR_VALUE * singular_values[0]]
        return RandomEffect(basis * np.sqrt(self.level_count), self.level_indices)

    def sum_by_level(self, columns: FloatArray) -> FloatArray:
        """Return the products with `columns` in each level, as (coefficient, column, level)."""
        return np.array(
            [
                [np.bincount(self.level_indices, coefficient * column) for column in columns]
                for coefficient in self.columns
            ]
        )


def split_nested_effects(
    effects: Sequence[RandomEffect],
) -> tuple[list[RandomEffect], list[RandomEffect]]:
    """Return the nested sequence with the most effects, innermost first, and the other terms."""
    ordered = sorted(effects, key=lambda effect: -effect.level_count)

    def count_effects(indices: list[int]) -> int:
        return sum(ordered[index].effect_count for index in indices)

    sequences: list[list[int]] = []
    for index, effect in enumerate(ordered):
        prefixes = [prefix for prefix in sequences if ordered[prefix[-1]].is_nested_in(effect)]
        sequences.append([*max(prefixes, key=count_effects, default=[]), index])
    nested_indices = max(sequences, key=count_effects)
    return (
        [ordered[index] for index in nested_indices],
        [effect for index, effect in enumerate(ordered) if index not in nested_indices],
    )


def _sort_levels(nested: list[RandomEffect]) -> list[RandomEffect]:
    """Renumber the levels so that those within one outer level are consecutive."""
    sorted_effects = [nested[-1]]
    for effect in reversed(nested[:-1]):
        parents = sorted_effects[0].level_indices[effect.find_level_rows()]
        ranks = np.argsort(np.argsort(parents, kind="stable"))
        sorted_effects.insert(0, RandomEffect(effect.columns, ranks[effect.level_indices]))
    return sorted_effects


def _multiply_blocks(left: FloatArray, right: FloatArray) -> FloatArray:
    """Multiply (fit, i, j, level) by (fit, j, column, level), with broadcasting."""
    product = left[:, :, 0, None] * right[:, None, 0]
    for index in range(1, left.shape[2]):
        product += left[:, :, index, None] * right[:, None, index]
    return product


def _factor_blocks(products: FloatArray, factor: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return L⁻¹Λ' and log|LL'| for each level, where LL' = Λ' `products` Λ + I."""
    transposed = factor.mT[..., None]
    matrix = _multiply_blocks(transposed, _multiply_blocks(products, factor[..., None]))
    solution = np.broadcast_to(transposed, matrix.shape).copy()
    determinant = np.ones_like(matrix[:, 0, 0])
    for index in range(matrix.shape[1]):
        pivot = 1 + matrix[:, index, index]
        determinant *= pivot
        rest = slice(index + 1, None)
        multipliers = matrix[:, rest, index, None] / pivot[:, None, None]
        matrix[:, rest, rest] -= multipliers * matrix[:, None, index, rest]
        solution[:, rest] -= multipliers * solution[:, None, index]
        solution[:, index] /= np.sqrt(pivot)[:, None]
    return solution, np.log(determinant)


class RandomEffectsSystem:
    """The cross-products of the random effects with each other and with `columns`.

    The columns of every effect and `columns` are already multiplied by the root of the weights.
    `row_counts` is (member, row). It is constant within each level of each effect: a count of 2
    stands for two independent copies of that level.
    """

    def __init__(
        self,
        nested: list[RandomEffect],
        crossed: list[RandomEffect],
        columns: FloatArray,
        row_counts: FloatArray,
    ) -> None:
        nested = _sort_levels(nested)
        self._nested, self._crossed = nested, crossed
        self._crossed_count = sum(effect.effect_count for effect in crossed)
        self._width = self._crossed_count + len(columns)
        self._is_resampled = bool((row_counts != 1).any())
        level_rows = [effect.find_level_rows() for effect in nested]
        self._level_counts = [row_counts[:, rows] for rows in level_rows]
        self._nested_products = [
            np.concatenate(
                [effect.sum_by_level(outer.columns) for outer in nested[index:]]
                + [self._compute_dense_products(effect, columns)],
                axis=1,
            )[None]
            for index, effect in enumerate(nested)
        ]
        self._segment_starts = [
            [
                np.flatnonzero(np.diff(outer.level_indices[rows], prepend=-1))
                for outer in nested[index + 1 :]
            ]
            for index, rows in enumerate(level_rows)
        ]
        if crossed:
            self._crossed_products = np.concatenate(
                [np.concatenate(self._compute_dense_products(e, columns).mT) for e in crossed]
            )
            crossed_rows = [np.tile(e.find_level_rows(), len(e.columns)) for e in crossed]
            self._crossed_counts = row_counts[:, np.concatenate(crossed_rows)]

    @property
    def cell_count(self) -> int:
        """The number of array elements that `eliminate_effects` holds for one fit."""
        return self._width**2 + sum(products.size for products in self._nested_products)

    def _compute_dense_products(self, effect: RandomEffect, columns: FloatArray) -> FloatArray:
        """Return (coefficient, crossed effect or column, level) products of `effect`."""
        blocks: list[FloatArray] = []
        for other in self._crossed:
            shape = other.level_count, effect.level_count
            cells = other.level_indices * shape[1] + effect.level_indices
            sums = [
                [np.bincount(cells, left * right, shape[0] * shape[1]) for right in other.columns]
                for left in effect.columns
            ]
            blocks.append(np.reshape(sums, (len(effect.columns), -1, shape[1])))
        return np.concatenate([*blocks, effect.sum_by_level(columns)], axis=1)

    def eliminate_effects(
        self, factors: Sequence[FloatArray], members: IntArray, products: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """Return A'V⁻¹A and the log-determinant for each fit, given `products` = A'WA.

        `factors` holds Λ as (fit, coefficient, coefficient) for the nested, then crossed, terms.
        """
        nested_count = len(self._nested)
        update, log_determinant = self._eliminate_nested(factors[:nested_count], members)
        if not self._crossed:
            return products - update, log_determinant
        count = self._crossed_count
        counts = self._crossed_counts[members]
        matrix = np.negative(update, out=update)
        matrix[:, :count] += self._crossed_products * (
            counts[:, :, None] if self._is_resampled else 1
        )
        matrix[:, count:, :count] = matrix[:, :count, count:].mT
        products = products + matrix[:, count:, count:]
        self._scale_crossed_block(matrix, factors[nested_count:])
        prior = np.where(counts > 0, counts, 1)
        diagonal = np.einsum("fii->fi", matrix)
        diagonal[:, :count] += prior
        # Only the first `count` columns of the factor are used, so the last block is arbitrary:
        # this one keeps the matrix positive definite when the fixed columns are dependent.
        matrix[:, count:, count:] = products
        diagonal[:, count:] += np.einsum("fii->f", products)[:, None] + 1
        cholesky = np.linalg.cholesky(matrix)
        pivots = np.einsum("fii->fi", cholesky)[:, :count] ** 2
        solved = cholesky[:, count:, :count]
        log_determinant += np.vecdot(np.log(pivots / prior), counts)
        return products - solved @ solved.mT, log_determinant

    def _eliminate_nested(
        self, factors: Sequence[FloatArray], members: IntArray
    ) -> tuple[FloatArray, FloatArray]:
        """Return the amount to subtract from the dense block, and the log-determinant."""
        remaining = list(self._nested_products)
        update = np.zeros((len(members), self._width, self._width))
        log_determinant = np.zeros(len(members))
        for index, factor in enumerate(factors):
            size = factor.shape[1]
            solution, log_determinants = _factor_blocks(remaining[index][:, :, :size], factor)
            solved = _multiply_blocks(solution, remaining[index][:, :, size:])
            for outer_index, starts in enumerate(self._segment_starts[index], index + 1):
                outer_size = factors[outer_index].shape[1]
                outer_update = _multiply_blocks(solved[:, :, :outer_size].swapaxes(1, 2), solved)
                remaining[outer_index] = remaining[outer_index] - np.add.reduceat(
                    outer_update, starts, axis=-1
                )
                solved = solved[:, :, outer_size:]
            if self._is_resampled:
                counts = self._level_counts[index][members]
                solved *= np.sqrt(counts)[:, None, None]
                log_determinants *= counts
            for coefficient in range(size):
                update += solved[:, coefficient] @ solved[:, coefficient].mT
            log_determinant += log_determinants.sum(axis=1)
        return update, log_determinant

    def _scale_crossed_block(self, matrix: FloatArray, factors: Sequence[FloatArray]) -> None:
        """Replace `matrix` by Λ' `matrix` Λ in the rows and columns of the crossed effects."""
        for view in matrix, matrix.mT:
            start = 0
            for effect, factor in zip(self._crossed, factors, strict=True):
                block = view[:, start : start + effect.effect_count]
                start += effect.effect_count
                if factor.shape[1] == 1:
                    block *= factor
                else:
                    stacked = block.reshape(len(block), factor.shape[1], -1)
                    block[:] = (factor.mT @ stacked).reshape(block.shape)
