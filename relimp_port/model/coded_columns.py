"""The design columns of a factor, stored as one code for each row instead of a dense matrix."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from relimp_port.arrays import BoolArray, FloatArray, IntArray

type RowSelection = slice | IntArray | BoolArray

# With fewer columns, dense cross-products are faster than a contingency table for each pair.
_MIN_SPARSE_WIDTH = 16


@dataclass(frozen=True, eq=False)
class CodedTerm:
    """The columns `values[column, codes] * multiplier`, where `values` is (column, code)."""

    codes: IntArray
    values: FloatArray
    multiplier: FloatArray | None = None

    @property
    def is_sparse(self) -> bool:
        width, code_count = self.values.shape
        return bool(width >= _MIN_SPARSE_WIDTH and code_count <= 2 * width)

    def list_columns(self) -> list[CodedColumn]:
        return [CodedColumn(self, index) for index in range(len(self.values))]

    def select_rows(self, rows: RowSelection) -> Self:
        multiplier = None if self.multiplier is None else self.multiplier[rows]
        return type(self)(self.codes[rows], self.values, multiplier)

    def apply_multiplier(self, weights: FloatArray) -> FloatArray:
        return weights if self.multiplier is None else weights * self.multiplier

    def sum_products_with_column(self, weighted_column: FloatArray) -> FloatArray:
        weights = self.apply_multiplier(weighted_column)
        return self.values @ np.bincount(self.codes, weights, self.values.shape[1])

    def sum_products_with_term(self, other: CodedTerm, weights: FloatArray) -> FloatArray:
        shape = self.values.shape[1], other.values.shape[1]
        weights = other.apply_multiplier(self.apply_multiplier(weights))
        totals = np.bincount(self.codes * shape[1] + other.codes, weights, shape[0] * shape[1])
        return self.values @ totals.reshape(shape) @ other.values.T


@dataclass(frozen=True, eq=False)
class CodedColumn:
    """One column of a `CodedTerm`. Indexing it computes the selected rows."""

    term: CodedTerm
    index: int

    def __len__(self) -> int:
        return len(self.term.codes)

    @np.errstate(over="ignore", invalid="ignore")  # The model's validation names the column.
    def __getitem__(self, rows: RowSelection) -> FloatArray:
        term = self.term
        values: FloatArray = term.values[self.index].take(term.codes[rows])
        return values if term.multiplier is None else values * term.multiplier[rows]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> FloatArray:
        return np.asarray(self[:], dtype)


def select_column_rows(columns: Sequence[Any], rows: RowSelection) -> list[Any]:
    """Return `rows` of each column. Coded columns stay coded."""
    terms = {column.term for column in columns if isinstance(column, CodedColumn)}
    selected = {term: term.select_rows(rows) for term in terms}
    return [
        CodedColumn(selected[column.term], column.index)
        if isinstance(column, CodedColumn)
        else column[rows]
        for column in columns
    ]


def is_sparse_column(column: object) -> bool:
    return isinstance(column, CodedColumn) and column.term.is_sparse


def list_sparse_terms(columns: Sequence[Any]) -> list[tuple[CodedTerm, IntArray]]:
    """Return each sparse term with its indices in `columns`, from 1, and in its `values`."""
    indices_by_term: dict[CodedTerm, list[tuple[int, int]]] = {}
    for index, column in enumerate(columns, 1):
        if is_sparse_column(column):
            indices_by_term.setdefault(column.term, []).append((index, column.index))
    return [(term, np.array(pairs).T) for term, pairs in indices_by_term.items()]


@np.errstate(over="ignore", invalid="ignore")
def fill_sparse_products(
    products: FloatArray, columns: Sequence[Any], origin: FloatArray, weights: FloatArray | None
) -> None:
    """Set the rows and columns of `products` that belong to sparse columns, whose origin is 0.

    Index 0 of `products` is the column of ones.
    """
    weights = np.ones(len(columns[-1])) if weights is None else weights
    terms = list_sparse_terms(columns)
    for index, (column, shift) in enumerate(zip([0.0, *columns], [-1.0, *origin], strict=True)):
        if not is_sparse_column(column):
            weighted_column = (np.asarray(column) - shift) * weights
            for term, (targets, sources) in terms:
                sums = term.sum_products_with_column(weighted_column)[sources]
                products[index, targets] = products[targets, index] = sums
    for position, (term, (targets, sources)) in enumerate(terms):
        for other, (other_targets, other_sources) in terms[position:]:
            sums = term.sum_products_with_term(other, weights)[np.ix_(sources, other_sources)]
            products[np.ix_(targets, other_targets)] = sums
            products[np.ix_(other_targets, targets)] = sums.T
