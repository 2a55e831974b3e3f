"""`DataSource`: a formula, a family and a spec, bound to data."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import pandas as pd

from relimp_port.arrays import FloatArray, IntArray
from relimp_port.design.covariance import Covariance
from relimp_port.design.frame import build_model_frame
from relimp_port.design.matrix import build_model
from relimp_port.errors import RelimpError
from relimp_port.families.base import Family
from relimp_port.formula.algebra import Formula
from relimp_port.formula.syntax import Name
from relimp_port.model.annotations import Annotations
from relimp_port.model.batch import ModelCollection
from relimp_port.model.model import Model, build_rows_required_error
from relimp_port.model.terms import Terms
from relimp_port.spec import ModelSpec
lazy from relimp_port.design.collections import collect_table_models
lazy from relimp_port.design.missing import build_incomplete_model


@dataclass(frozen=True, eq=False)
class DataSource(ABC):
    formula: Formula
    family: Family
    spec: ModelSpec

    @abstractmethod
    def build_formula_model(self) -> Model:
        """Return the validated model of all rows, before `always` and `groups`."""

    @abstractmethod
    def build_collection(self) -> ModelCollection:
        """Return one model for each segment or response."""

    @property
    def has_many_models(self) -> bool:
        return bool(self.spec.by)

    def apply_term_options(self, model: Model) -> Model:
        terms = model.terms.apply_options(self.spec.always, self.spec.groups)
        return replace(model, terms=terms, annotations=self.build_annotations())

    def build_annotations(self) -> Annotations:
        return Annotations(self.spec.weights is not None)

    def build_model(self) -> Model:
        return self.apply_term_options(self.build_formula_model())


@dataclass(frozen=True, eq=False)
class TableSource(DataSource):
    """Rows in memory. `terms` replaces the formula's terms if a fit supplies them.

    `dependence` describes a fit's covariance type if resampling rows would contradict it.
    `responses` replaces the formula's response in a call that has several.
    `segment_column` is the column of `by`, in the source of one segment.
    `dropped` counts the incomplete rows that a fit had already removed.
    """

    table: pd.DataFrame
    weights: FloatArray | None
    terms: Terms | None = None
    dependence: str | None = None
    responses: pd.DataFrame | None = None
    segment_column: str | None = None
    dropped: int = 0
    _model_cache: list[Model] = field(default_factory=list, init=False)

    def build_formula_model(self) -> Model:
        if self.responses is not None:
            raise RelimpError(f"This function takes one response; got {self.responses.shape[1]:,}.")
        if not self._model_cache:
            is_listwise = self.spec.missing == "listwise"
            self._model_cache.append(
                self.build_unvalidated_model().validate()
                if is_listwise
                else replace(build_incomplete_model(self), missing=self.spec.missing)
            )
        return self._model_cache[0]

    def build_unvalidated_model(self) -> Model:
        frame = build_model_frame(self.formula, self.table, self.weights, self.family)
        model = build_model(frame, self.family)
        if self.terms is None:
            return model
        return replace(model, terms=self.terms, dropped=model.dropped + self.dropped)

    @property
    def has_many_models(self) -> bool:
        return bool(self.spec.by) or self.responses is not None

    def build_annotations(self) -> Annotations:
        attrs, by = self.table.attrs, self.spec.by
        return Annotations(
            self.weights is not None,
            attrs.get("variable_labels", frozendict()),
            attrs.get("value_labels", frozendict()),
            by[0] if len(by) == 1 and isinstance(by[0], str) else self.segment_column,
        )

    def with_spec(self, spec: ModelSpec, family: Family, weights: FloatArray | None) -> Self:
        source = replace(self, spec=spec, family=family, weights=weights)
        if (family, spec.missing) == (self.family, self.spec.missing) and weights is self.weights:
            source._model_cache.extend(self._model_cache)
        return source

    @cached_property
    def _formula_table(self) -> pd.DataFrame:
        if not self.family.uses_moments:  # A score function can read any column.
            return self.table
        return self.table[[name for name in self.formula.names if name in self.table.columns]]

    def select_rows(self, rows: IntArray) -> Self:
        """Return the source of a single call on `rows`, without the columns of the options."""
        return replace(
            self,
            spec=replace(self.spec, by=()),
            segment_column=self.build_annotations().segment_column,
            dropped=0,
            table=self._formula_table.iloc[rows],
            weights=None if self.weights is None else self.weights[rows],
            responses=None if self.responses is None else self.responses.iloc[rows],
        )

    def with_response(self, response: pd.Series[Any]) -> Self:
        """Return the source of a single call on `response`, paired with the rows by position."""
        table, name = self._formula_table.copy(deep=False), str(response.name)
        table[name] = response.array
        formula = replace(self.formula, response=Name(name))
        return replace(self, formula=formula, table=table, responses=None)

    def build_collection(self) -> ModelCollection:
        return collect_table_models(self)


@dataclass(frozen=True, eq=False)
class MatrixSource(DataSource):
    covariance: Covariance

    def build_formula_model(self) -> Model:
        return self.covariance.build_model(self.formula, self.family).validate()

    def build_collection(self) -> ModelCollection:
        raise build_rows_required_error("`by`")
