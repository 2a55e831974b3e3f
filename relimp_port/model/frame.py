"""`ModelFrame`: a formula's variables on the complete rows of a table."""

from dataclasses import dataclass

import pandas as pd

from relimp_port.arrays import FloatArray, IntArray
from relimp_port.formula.algebra import Formula
from relimp_port.formula.syntax import Node
from relimp_port.formula.variables import Variable


@dataclass(frozen=True, eq=False)
class ModelFrame:
    """The input of `Family.encode_response` and of the design matrix.

    `table` has all rows, and `row_indices` the complete ones (None means all). `responses`
    has several variables for `cbind`. `predictors` has the variables that some term uses,
    by their index in the formula, and `auxiliary` those that the family asked for.
    """

    formula: Formula
    table: pd.DataFrame
    row_indices: IntArray | None
    responses: list[Variable]
    offsets: list[Variable]
    predictors: dict[int, Variable]
    auxiliary: dict[Node, Variable]
    weights: FloatArray | None
    empty_labels: list[str]

    def __len__(self) -> int:
        return len(self.table if self.row_indices is None else self.row_indices)

    @property
    def dropped(self) -> int:
        return len(self.table) - len(self)
