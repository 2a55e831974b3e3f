"""Resolve a public function's `model` and `data` to a `DataSource`."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import pandas as pd

from relimp_port.design import responses
from relimp_port.design.chunked import ChunkedSource, is_dask_frame
from relimp_port.design.collections import find_whole_column_call
from relimp_port.design.covariance import Covariance, refuse_matrix_as_data
from relimp_port.design.fitted import read_fit
from relimp_port.design.sources import DataSource, MatrixSource, TableSource
from relimp_port.errors import RelimpError, build_unknown_name_error
from relimp_port.families.base import Family
from relimp_port.families.registry import apply_statistic, resolve_family
from relimp_port.formula.algebra import BUILT_IN, Formula, expand_formula
from relimp_port.io import tables
from relimp_port.io.live_objects import convert_live_object
from relimp_port.io.loading import DataFile
from relimp_port.io.tables import Column
from relimp_port.model.model import build_rows_required_error
from relimp_port.spec import ModelSpec
lazy from relimp_port.io.r_fits import RFit


class SupportsArrowStream(Protocol):
    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


class HasSource(Protocol):
    @property
    def source(self) -> DataSource: ...


class HasModel(Protocol):
    """A statsmodels fit."""

    @property
    def model(self) -> Any: ...


type DataInput = str | os.PathLike[str] | Iterable[Any] | SupportsArrowStream | Covariance
type ModelInput = DataInput | Formula | HasSource | HasModel | RFit
type _FormulaBinder = Callable[[Sequence[str]], tuple[Formula, Family]]


def resolve_data_source(
    model: ModelInput,
    data: DataInput | None,
    spec: ModelSpec,
    row_feature: str | None = None,
    extra_columns: Sequence[Column] = (),
) -> DataSource:
    """Bind `spec` to the data.

    `row_feature` names the analysis if it cannot work from the moments alone. Columns in
    `extra_columns`, like those in the options, are not part of `.`.
    """
    model, data = convert_live_object(model), convert_live_object(data)
    if data is None and (r_file := _find_r_file(model)) is not None:
        model = r_file.load_table_or_fit()
    if isinstance(source := getattr(model, "source", None), TableSource | MatrixSource):
        return _rebind_fit(source, data, spec)
    if (source := read_fit(model)) is not None:
        return _rebind_fit(source, data, spec)
    response_table = None
    if data is not None and responses.is_response_matrix(model):
        response_table, data = responses.pair_responses(model, data)
        model = f"`{responses.PLACEHOLDER}` ~ ."
    formula, data = _split_formula_and_data(model, data)
    option_columns = [*spec.option_columns, *extra_columns]
    reserved_names = tuple(column for column in option_columns if isinstance(column, str))
    bind_formula = partial(_bind_formula, formula, reserved_names, spec)
    if isinstance(data, Covariance):
        return _build_matrix_source(*bind_formula(data.names), spec, data)
    if len(reserved_names) < len(option_columns):
        row_feature = row_feature or "An array instead of a column name"
    if spec.responses or response_table is not None:
        row_feature = row_feature or "A call with several responses"
    if isinstance(data, DataFile):
        if not row_feature and data.is_worth_streaming:
            expanded, family = bind_formula(names := data.get_column_names())
            if not _find_row_feature(expanded, family, spec) and not find_whole_column_call(
                expanded
            ):
                used_names = _list_used_columns(expanded, reserved_names, names)
                return ChunkedSource(expanded, family, spec, partial(data.reduce_parts, used_names))
        data = data.load()
    if _is_chunked(data):
        return _build_chunked_source(data, bind_formula, reserved_names, spec, row_feature)
    table = tables.convert_to_table(data)
    refuse_matrix_as_data(table)
    names, weights = table.columns.tolist(), tables.resolve_weights(table, spec.weights)
    if spec.responses:
        expanded, response_table = responses.select_responses(formula, table, spec, reserved_names)
        family = resolve_family(spec.family, spec.statistic, expanded)
    elif response_table is not None:
        expanded, family = bind_formula([*names, responses.PLACEHOLDER])
    else:
        expanded, family = bind_formula(names)
        if responses.has_bound_responses(expanded, family):
            expanded, response_table = responses.read_bound_responses(expanded, table)
    return TableSource(expanded, family, spec, table, weights, responses=response_table)


def _find_r_file(model: object) -> DataFile | None:
    if not isinstance(model, str | os.PathLike) or not os.path.isfile(os.path.expanduser(model)):
        return None
    file = model if isinstance(model, DataFile) else DataFile(Path(model).expanduser())
    return file if file.format_name == "R" else None


def _find_row_feature(formula: Formula, family: Family, spec: ModelSpec) -> str | None:
    """Name the option, if any, for which the moments are not sufficient."""
    if not family.uses_moments:
        return f"A {family.description} model"
    if spec.responses or responses.has_bound_responses(formula, family):
        return "A call with several responses"
    return None if spec.missing == "listwise" else f"missing={spec.missing!r}"


def _split_formula_and_data(model: Any, data: Any) -> tuple[str | Formula | None, Any]:
    """Without a formula, the response is the first column."""
    formula = None
    if isinstance(model, Formula) or (isinstance(model, str) and not os.path.isfile(model)):
        if data is None:
            raise RelimpError(
                f"`model`: {str(model)[:80]!r} is not a file, and as a formula it needs `data`."
            )
        formula = model
    elif data is None:
        data = model
    elif (
        isinstance(model, pd.Series | np.ndarray | list | tuple)
        or np.ndim(model) == 1
        or np.shape(model)[1:] == (1,)
    ):
        data = tables.join_response_and_predictors(model, data)
    else:
        raise RelimpError(
            f"With `data`, `model` must be a formula or the response; got {type(model).__name__}."
        )
    if isinstance(data, str | os.PathLike) and not isinstance(data, DataFile):
        data = DataFile(Path(data).expanduser())
    return formula, data


def _bind_formula(
    formula: str | Formula | None,
    reserved_names: tuple[str, ...],
    spec: ModelSpec,
    column_names: Sequence[str],
) -> tuple[Formula, Family]:
    if isinstance(formula, str):
        expanded = expand_formula(formula, tuple(column_names), reserved_names)
    elif formula is not None:
        expanded = formula.validate_columns(column_names)
    else:
        names = [name for name in column_names if name not in reserved_names]
        expanded = Formula.from_columns("".join(names[:1]), names[1:])
    return expanded, resolve_family(spec.family, spec.statistic, expanded)


def _build_matrix_source(
    formula: Formula, family: Family, spec: ModelSpec, covariance: Covariance
) -> MatrixSource:
    if (
        feature := "`weights`"
        if spec.weights is not None
        else _find_row_feature(formula, family, spec)
    ):
        raise build_rows_required_error(feature)
    return MatrixSource(formula, family, spec, covariance)


def _rebind_fit(source: TableSource | MatrixSource, data: object, spec: ModelSpec) -> DataSource:
    if data is not None:
        raise RelimpError(
            f"`data` must be None when `model` is a fitted model; got {type(data).__name__}."
        )
    if spec.responses:
        raise RelimpError("`responses` needs a formula and a table; got a fitted model.")
    if spec.family not in {None, source.family.name}:
        raise RelimpError(
            f"`family` is {spec.family!r}, but `model` is a {source.family.name} fit. Pass a "
            "formula and the data."
        )
    family = source.family
    if spec.statistic is not None:
        family = apply_statistic(family, spec.statistic, source.formula)
    if isinstance(source, MatrixSource):
        return _build_matrix_source(source.formula, family, spec, source.covariance)
    weights = tables.resolve_weights(source.table, spec.weights)
    if weights is None:
        weights = source.weights
    elif source.weights is not None and not np.array_equal(source.weights, weights, equal_nan=True):
        raise RelimpError("`weights` differs from the other weights of the fit. Pass them once.")
    if (design := source.spec.design) is not None:
        if spec.design is not None:
            ids = design.ids if spec.design.ids is None else spec.design.ids
            design = replace(spec.design, ids=ids)
        spec = replace(spec, design=design)
    return source.with_spec(spec, family, weights)


def _is_chunked(data: Any) -> bool:
    if isinstance(data, list | tuple) and data:
        return tables.is_table(data[0]) and not isinstance(data[0], list | np.ndarray)
    if tables.is_table(data) or hasattr(data, "dtype"):
        return False
    return is_dask_frame(data) or isinstance(data, Iterable)


def _list_used_columns(
    formula: Formula, reserved_names: tuple[str, ...], column_names: Sequence[str]
) -> list[str]:
    for name in reserved_names:
        if name not in column_names:
            raise build_unknown_name_error("column", name, column_names)
    names = [name for name in formula.names if name in column_names or name not in BUILT_IN]
    return list(dict.fromkeys([*names, *reserved_names]))


def _build_chunked_source(
    data: Any,
    bind_formula: _FormulaBinder,
    reserved_names: tuple[str, ...],
    spec: ModelSpec,
    row_feature: str | None,
) -> ChunkedSource:
    if row_feature:
        raise _build_chunked_data_error(row_feature)
    if is_dask_frame(data):
        formula, family = bind_formula(names := list(data.columns))
        parts = data[_list_used_columns(formula, reserved_names, names)]
    else:
        chunks: Iterator[pd.DataFrame] = map(tables.convert_to_table, data)
        if (first_chunk := next(chunks, None)) is None:
            raise RelimpError("`data` yields no tables. A generator can be read only once.")
        formula, family = bind_formula(first_chunk.columns.tolist())
        parts = ([chunk] for chunk in chain([first_chunk], chunks))
    if feature := _find_row_feature(formula, family, spec):
        raise _build_chunked_data_error(feature)
    return ChunkedSource(formula, family, spec, parts)


def _build_chunked_data_error(feature: str) -> RelimpError:
    return RelimpError(
        f"{feature} needs all rows at once, and `data` comes in chunks. Pass one table in "
        "memory: a sample of the rows, if there are too many."
    )
