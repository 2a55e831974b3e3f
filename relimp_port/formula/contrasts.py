"""Contrast matrices: how the levels of a factor become columns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from relimp_port.arrays import FloatArray


@dataclass(frozen=True, eq=False)
class Contrasts:
    """R's `contrasts` attribute: `matrix` has a row for each of `levels`, and named columns."""

    levels: tuple[str, ...]
    matrix: FloatArray
    names: Sequence[str]

    @classmethod
    def from_attribute(cls, attribute: Mapping[str, Any]) -> Self:
        levels = tuple(map(str, attribute["levels"]))
        matrix = np.asarray(attribute["matrix"], dtype=float).reshape(len(levels), -1)
        names = attribute.get("names") or range(1, matrix.shape[1] + 1)
        return cls(levels, matrix, [str(name) for name in names])


def compute_orthogonal_polynomials(values: FloatArray, degree: int) -> FloatArray:
    """Return R's `poly`: unit-length columns, each with a positive leading coefficient."""
    centred = values - values.mean()
    centred /= np.abs(centred).max()
    basis = np.full((degree + 1, len(values)), len(values) ** -0.5)
    for power in range(1, degree + 1):
        column = centred * basis[power - 1]
        for _ in range(2):  # The second pass restores the orthogonality that rounding loses.
            column -= (basis[:power] @ column) @ basis[:power]
        basis[power] = column / np.linalg.norm(column)
    return basis[1:].T
