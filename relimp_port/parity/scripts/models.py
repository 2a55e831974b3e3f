"""A recorded model: the columns that R evaluated, and the formula that relates them."""

from collections.abc import Container, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, count, product

import numpy as np
import pandas as pd

from relimp_port.arrays import FloatArray
from relimp_port.formula.syntax import quote_name
from relimp_port.parity.scripts.recording import Column, ColumnReader, Event, get_scalar

type Columns = Mapping[str, Column]
type Term = tuple[str, ...]


def make_unique_name(name: str, used_names: Container[str]) -> str:
    """Return `name`, with the lowest numeric suffix that keeps it out of `used_names`."""
    candidates = chain([name], (f"{name}_{number}" for number in count(2)))
    return next(candidate for candidate in candidates if candidate not in used_names)


def build_table(columns: Columns) -> pd.DataFrame:
    def convert_column(column: Column) -> FloatArray | pd.Categorical[str]:
        if column.levels is None:
            return column.values
        codes = np.nan_to_num(column.values).astype(np.int64) - 1
        return pd.Categorical.from_codes(codes, pd.Index(column.levels), column.ordered)

    return pd.DataFrame({name: convert_column(column) for name, column in columns.items()})


@dataclass(frozen=True, eq=False)
class Model:
    """All names are keys of `columns`, whose first item is the response.

    `r_terms` maps each label that R knows to the terms that stand for it: a matrix variable has
    one for each column. `frame_names` lists R's model frame, and `design` maps the parameters of
    `SurveyDesign` to columns.
    """

    columns: frozendict[str, Column]
    r_terms: frozendict[str, tuple[Term, ...]]
    frame_names: frozendict[str, str]
    offsets: tuple[str, ...] = ()
    weights: str | None = None
    design: frozendict[str, str] | None = None
    has_intercept: bool = True
    is_covariance: bool = False

    @property
    def response(self) -> str:
        return next(iter(self.columns))

    @cached_property
    def labels(self) -> dict[Term, str]:
        """The label that results give each term, in formula order."""
        terms = list(chain.from_iterable(self.r_terms.values()))
        order = list(dict.fromkeys(chain.from_iterable(terms)))
        return {
            term: ":".join(map(quote_name, sorted(term, key=order.index))) if term[1:] else term[0]
            for term in terms
        }

    @property
    def has_interactions(self) -> bool:
        return any(len(term) > 1 for term in self.labels)

    @property
    def has_factors(self) -> bool:
        return any(self.columns[name].levels is not None for term in self.labels for name in term)

    @property
    def predictor_formula(self) -> str:
        terms = [":".join(map(quote_name, term)) for term in self.labels]
        offsets = [f"offset({quote_name(name)})" for name in self.offsets]
        return " + ".join(terms + offsets) + ("" if self.has_intercept else " - 1")

    @property
    def formula(self) -> str:
        return f"{quote_name(self.response)} ~ {self.predictor_formula}"

    @property
    def used_columns(self) -> dict[str, Column]:
        """The columns that the Python call reads."""
        design_names = (self.design or {}).values()
        names = chain([self.response], *self.labels, self.offsets, [self.weights], design_names)
        return {name: self.columns[name] for name in names if name is not None}

    def rename_response(self, name: str) -> Model:
        response, *others = self.columns.items()
        return replace(self, columns=frozendict([(name, response[1]), *others]))

    def encode_term(self, term: Term) -> list[FloatArray]:
        """Return the design-matrix columns of `term`, with treatment contrasts for factors."""

        def encode_column(column: Column) -> list[FloatArray]:
            if column.levels is None:
                return [column.values]
            mask = np.where(np.isnan(column.values), np.nan, 1)
            return [mask * (column.values == code) for code in range(2, len(column.levels) + 1)]

        encoded = (encode_column(self.columns[name]) for name in term)
        return [np.prod(factors, axis=0) for factors in product(*encoded)]

    def build_design_matrix(self) -> FloatArray:
        return np.column_stack([part for term in self.labels for part in self.encode_term(term)])


def _read_variable(variable: Event, reader: ColumnReader) -> list[tuple[str, str, Column]]:
    """Return R's name, the Python name and the values of each column of `variable`."""
    r_name, name = get_scalar(variable, "name"), get_scalar(variable, "column_name")
    levels = variable["levels"] and tuple(level or "NA" for level in variable["levels"])
    columns = [
        reader.read_column(position, levels or None, "ordered" in variable)
        for position in variable["columns"]
    ]
    if len(columns) == 1:
        return [(r_name, "weights" if name == "(weights)" else name, columns[0])]
    suffixes = variable.get("column_names") or map(str, range(1, len(columns) + 1))
    return [
        (f"{r_name}.{suffix}", suffix if suffix[:1].isalpha() else f"{name}.{suffix}", column)
        for suffix, column in zip(suffixes, columns, strict=True)
    ]


def read_model(description: Event, reader: ColumnReader) -> Model:
    """Build a model from the output of the R function `describe_frame` or `describe_table`."""
    columns: dict[str, Column] = {}
    frame_names: dict[str, str] = {}

    def add_column(name: str, column: Column) -> str:
        name = make_unique_name(name, columns)
        columns[name] = column
        return name

    def add_auxiliary_column(name: str, position: list[int]) -> str:
        column = reader.read_column(position[0])
        return name if columns.get(name) is column else add_column(name, column)

    names_by_variable = []
    for variable in description["variables"]:
        parts = _read_variable(variable, reader)
        names = [add_column(name, column) for _, name, column in parts]
        frame_names |= zip((r_name for r_name, _, _ in parts), names, strict=True)
        names_by_variable.append(names)
    labels = description["labels"]
    r_terms = {
        make_unique_name(label, labels[:index]): tuple(
            product(*(names_by_variable[number - 1] for number in numbers))
        )
        for index, (label, numbers) in enumerate(zip(labels, description["terms"], strict=True))
    }
    weights, design = description["weights"], description.get("design")
    if design:
        weights = None  # The design's weights replace those of the fit.
        design = {part: add_auxiliary_column(part, position) for part, position in design.items()}
    return Model(
        weights=weights and add_auxiliary_column("weights", weights),
        columns=frozendict(columns),
        r_terms=frozendict(r_terms),
        frame_names=frozendict(frame_names),
        offsets=tuple(names_by_variable[n - 1][0] for n in description.get("offsets") or ()),
        design=frozendict(design) if design else None,
        has_intercept=get_scalar(description, "intercept"),
        is_covariance=get_scalar(description, "is_covariance", False),
    )
