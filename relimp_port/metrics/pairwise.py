"""Ranks of the terms, and differences between pairs of them, along the last axis."""

from collections.abc import Sequence

import numpy as np

from relimp_port.arrays import FloatArray, IntArray

_TIE_TOLERANCE = 1e-12


def compute_ranks(values: FloatArray) -> FloatArray:
    """Rank from the largest. Values that are equal within rounding get their mean rank."""
    margins = _TIE_TOLERANCE * np.abs(values).max(axis=-1, keepdims=True)
    ranks = np.full(values.shape, 0.5)
    for term in range(values.shape[-1]):
        differences = values[..., [term]] - values
        ranks += 0.5 * (differences > margins) + 0.5 * (differences >= -margins)
    return np.where(np.isnan(values), np.nan, ranks)


def get_pair_indices(term_count: int) -> tuple[IntArray, IntArray]:
    """Return the pairs in relaimpo's order: 1-2, 1-3, 2-3."""
    return np.triu_indices(term_count, 1)


def compute_differences(values: FloatArray) -> FloatArray:
    first, second = get_pair_indices(values.shape[-1])
    return values[..., first] - values[..., second]


def format_pair_labels(labels: Sequence[str]) -> list[str]:
    pairs = zip(*get_pair_indices(len(labels)), strict=True)
    return [f"{labels[first]}-{labels[second]}" for first, second in pairs]
