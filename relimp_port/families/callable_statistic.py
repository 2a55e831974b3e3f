"""A user's function as the statistic, for any model that Python can fit."""

import math
import numbers
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Self, cast

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from relimp_port.arrays import BoolArray, FloatArray, IntArray
from relimp_port.errors import RelimpError
from relimp_port.families.base import EncodedResponse
from relimp_port.families.refitting import ExternalFamily, ExternalScorer
from relimp_port.families.statistics import Statistic
from relimp_port.formula.algebra import Formula
from relimp_port.formula.variables import Factor
from relimp_port.model.batch import ModelBatch
from relimp_port.model.frame import ModelFrame
from relimp_port.model.model import Model

type ScoreFunction = Callable[[pd.DataFrame, tuple[str, ...]], float]


@dataclass(frozen=True, eq=False)
class _TableRows:
    """A table that `Sample` can index by row, as it does an auxiliary array."""

    table: pd.DataFrame

    def __getitem__(self, rows: IntArray | BoolArray) -> _TableRows:
        return _TableRows(self.table.iloc[rows])


class CallableScorer(ExternalScorer):
    def __init__(self, batch: ModelBatch, function: ScoreFunction) -> None:
        super().__init__(batch)
        self._function = function
        self._table = cast("_TableRows", self.sample.auxiliary["table"]).table

    def build_subset_function(self, member: int, rows: IntArray) -> Callable[[BoolArray], float]:
        table = self._table.iloc[rows]

        def score_subset(is_included: BoolArray) -> float:
            labels, location = self.list_term_labels(is_included), self.format_subset(is_included)
            if not self.batch.is_single_model:
                location += " of a resample"
            try:
                # With copy-on-write, a shallow copy keeps one call's changes from the next.
                score: Any = self._function(table.copy(deep=False), labels)
            except Exception as error:
                raise RelimpError(
                    f"`statistic` raised {type(error).__name__} for {location}: {error}"
                ) from error
            value: Any = score[()] if isinstance(score, np.ndarray) else score
            is_real = isinstance(value, numbers.Real)
            if not is_real or (self.batch.is_single_model and not math.isfinite(value)):
                raise RelimpError(
                    f"`statistic` must return a finite number; got {value!r:.80} for {location}."
                )
            return float(value) if math.isfinite(value) else math.nan

        return score_subset


@dataclass(frozen=True)
class CallableFamily(ExternalFamily):
    function: ScoreFunction = field(kw_only=True)

    name = "callable"
    description = "user-defined"
    statistics = ()
    uses_design_columns = False
    has_matrix_response = True

    @classmethod
    def from_function(cls, function: ScoreFunction, formula: Formula) -> Self:
        if formula.random_terms:
            raise RelimpError(
                "`model` must have no random terms when `statistic` is a function. Fit them inside "
                "the function, and pass `design=SurveyDesign(ids=...)` to resample whole groups."
            )
        name = str(getattr(function, "__name__", type(function).__name__))
        label = "score" if name == "<lambda>" else name
        return cls(Statistic(label, label, label, is_monotone=False), function=function)

    def encode_response(self, frame: ModelFrame) -> EncodedResponse:
        if frame.weights is not None:
            raise RelimpError(
                "`weights` must be None when `statistic` is a function, which would not receive "
                "them. Read the weight column from `data` inside the function."
            )
        # The function reads the table. These values serve only the checks on the response.
        response = frame.responses[0]
        values = response.codes.astype(float) if isinstance(response, Factor) else response.values
        rows = _TableRows(frame.table)
        rows = rows if frame.row_indices is None else rows[frame.row_indices]
        first_column = values if values.ndim == 1 else values[:, 0]
        return EncodedResponse(first_column, None, frozendict(table=cast("NDArray[Any]", rows)))

    def build_scorer(self, batch: ModelBatch) -> CallableScorer:
        return CallableScorer(batch, self.function)

    def compute_standardized_slopes(self, model: Model) -> FloatArray:
        return np.full(len(model.column_names), np.nan)
