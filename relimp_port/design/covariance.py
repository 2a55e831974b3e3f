"""A covariance or correlation matrix instead of data."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from relimp_port.arrays import FloatArray
from relimp_port.errors import RelimpError, validate_integer
from relimp_port.families.base import Family
from relimp_port.formula.algebra import Formula, format_label
from relimp_port.formula.syntax import Name
from relimp_port.io.tables import convert_to_table
from relimp_port.model.model import Model, build_rows_required_error
from relimp_port.model.moments import Moments
from relimp_port.model.terms import Terms

_ROUNDING_TOLERANCE = 1e-10


@dataclass(frozen=True, eq=False)
class Covariance:
    """The result of `from_covariance`: a validated matrix, and its row count `n`."""

    matrix: FloatArray
    names: tuple[str, ...]
    n: int | None

    def build_model(self, formula: Formula, family: Family) -> Model:
        are_names = all(
            isinstance(node, Name) and node.name in self.names for node in formula.nodes
        )
        if not are_names or formula.offsets or len(formula.terms[-1]) > 1:
            raise build_rows_required_error("A transform, an offset or an interaction")
        nodes = [*(formula.variables[term[0]] for term in formula.terms), formula.response]
        labels = [format_label(node) for node in nodes]
        order = [self.names.index(label) for label in labels]
        moments = Moments.from_covariance(self.matrix[np.ix_(order, order)][None])
        variable_sets = [frozenset(term) for term in formula.terms]
        terms = Terms.from_variables(formula.labels, [1] * len(variable_sets), variable_sets)
        return Model(labels[-1], tuple(formula.labels), terms, moments, family, self.n)


def from_covariance(matrix: Any, n: int | None = None) -> Covariance:
    """Use a covariance or correlation matrix as a model.

    Parameters
    ----------
    matrix : DataFrame or array
        Square, with the response first. A DataFrame's columns name the variables.
    n : int, optional
        The number of observations that it was computed from. Intervals need it.

    Returns
    -------
    Covariance
        Pass it as the model, or as the data of a formula of plain names.

    Examples
    --------
    >>> import relimp_port as rp
    >>> states = rp.load_data("fixtures/states.rda")
    >>> imp = rp.calc_relimp(rp.from_covariance(states.corr(), n=50))
    >>> round(imp.r2, 4)
    0.567
    """
    table = convert_to_table(matrix)
    size = len(table)
    if table.shape != (size, size) or size < 2:
        raise RelimpError(
            f"`matrix` must be square, with a response and a predictor; got {size} by "
            f"{table.shape[1]}. Keep the variable names out of its cells."
        )
    names = table.columns.tolist()
    if names == [str(index) for index in range(size)]:
        names = ["y", *(f"X{index}" for index in range(1, size))]
    objects = table.to_numpy(dtype=object, copy=True, na_value=np.nan)
    cells = pd.to_numeric(objects.ravel(), errors="coerce")
    values, row_names = cells.astype(float).reshape(size, size), list(map(str, table.index))
    if sorted(row_names) == sorted(names):
        row_indices = {name: index for index, name in enumerate(row_names)}
        values = values[[row_indices[name] for name in names]]
    _validate_covariance(values, names)
    row_count = None if n is None else validate_integer("n", n, 3, 10**15)
    symmetric = (values + values.T) / 2
    symmetric.flags.writeable = False
    return Covariance(symmetric, tuple(names), row_count)


def _validate_covariance(values: FloatArray, names: list[str]) -> None:
    for row, column in np.argwhere(~np.isfinite(values)):
        raise RelimpError(
            f"`matrix` has no finite number for {names[row]!r} and {names[column]!r}. "
            "Fill in both triangles."
        )
    for index in np.flatnonzero(np.diagonal(values) <= 0):
        raise RelimpError(
            f"`matrix`: the variance of {names[index]!r} is not positive. Leave it out."
        )
    standard_deviations = np.sqrt(np.diagonal(values))
    correlation = values / standard_deviations / standard_deviations[:, None]
    for row, column in np.argwhere(np.abs(correlation - correlation.T) > _ROUNDING_TOLERANCE):
        raise RelimpError(
            f"`matrix` is not symmetric: {names[row]!r} and {names[column]!r} have both "
            f"{values[row, column]:g} and {values[column, row]:g}. Correct one of them."
        )
    if (min_eigenvalue := np.linalg.eigvalsh(correlation)[0]) < -_ROUNDING_TOLERANCE:
        raise RelimpError(
            f"`matrix` is not positive semi-definite (it has the eigenvalue {min_eigenvalue:.3g}). "
            "Pairwise deletion and coarse rounding cause this: compute it from complete rows."
        )


def refuse_matrix_as_data(table: pd.DataFrame) -> None:
    if 1 < len(table) == table.shape[1] and all(dtype.kind in "fiu" for dtype in table.dtypes):
        values = table.to_numpy(dtype=float, na_value=np.nan)
        if np.allclose(values, values.T) and (np.diagonal(values) > 0).all():
            raise RelimpError(
                "`data` is square and symmetric, so it is a covariance or correlation matrix. "
                "Pass from_covariance(matrix, n=...), or --matrix to the command."
            )
