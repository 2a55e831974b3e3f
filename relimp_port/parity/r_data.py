"""`RData`: the columns of a model and of its options, as R code."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import pandas as pd

from r_reference import Code, format_call, to_r
from relimp_port.design.sources import TableSource
from relimp_port.formula.algebra import Formula
from relimp_port.formula.syntax import Call, Constant, Name, iterate_nodes
from relimp_port.formula.variables import Factor, convert_column, format_level
from relimp_port.io.tables import Column, resolve_column

# A call with `by` or several responses compares this many of its models.
MAX_CASE_COUNT = 50

_FACTOR_FUNCTIONS = {"factor", "as.factor", "ordered", "as.ordered", "relevel", "interaction"}
_COMPARISONS = {"==", "!=", "<", "<=", ">", ">=", "%in%"}


def _find_text_uses(formula: Formula) -> set[str]:
    """Return the names that `formula` makes factors of, or compares with a string."""
    names: set[str] = set()
    for node in formula.nodes:
        if not isinstance(node, Call):
            continue
        has_string = any(
            isinstance(child, Constant) and isinstance(child.value, str)
            for child in iterate_nodes(node)
        )
        if node.function in _FACTOR_FUNCTIONS or (node.function in _COMPARISONS and has_string):
            names.update(child.name for child in node.arguments if isinstance(child, Name))
    return names


def _convert_column(name: str, column: pd.Series[Any], is_used_as_text: bool) -> tuple[Any, bool]:
    """Return the values with the type that the model gives them, and whether they are dates."""
    variable = convert_column(name, column)
    if not isinstance(variable, Factor) and is_used_as_text and variable.source_text is not None:
        variable = Factor.from_variable(variable)
    if isinstance(variable, Factor):
        levels = pd.Index([format_level(level) for level in variable.levels])
        return pd.Categorical.from_codes(variable.codes, levels, variable.ordered), False
    values = pd.Series(variable.values).astype("boolean" if variable.logical else float)
    return values, variable.time_scale is not None


def _list_option_columns(source: TableSource) -> dict[str, Column]:
    spec = source.spec
    weights = spec.weights if isinstance(spec.weights, str) else source.weights
    options: dict[str, Column | None] = {"weights": weights}
    if spec.design is not None:
        options |= {"ids": spec.design.ids, "strata": spec.design.strata}
    options |= {f"by {number}": column for number, column in enumerate(spec.by, 1)}
    return {option: column for option, column in options.items() if column is not None}


def _format_contrasts(name: str, contrasts: dict[str, Any]) -> str:
    cells = [cell for row in contrasts["matrix"] for cell in row]
    matrix = format_call("matrix", cells, len(contrasts["levels"]), byrow=True)
    return f'attr(data[[{to_r(name)}]], "contrasts") <- {matrix}'


@dataclass(frozen=True, eq=False)
class RData:
    """`table` is R's `data`, and `option_names` its column for "weights", "ids", "by 1" and so on.

    `source_names` are the columns that come unchanged from the user's table.
    """

    table: pd.DataFrame
    source_names: list[str]
    option_names: dict[str, str]
    attribute_code: list[str]

    @classmethod
    def from_source(cls, source: TableSource) -> Self:
        table = source.table
        columns = {name: table[name] for name in table.columns.intersection(source.formula.names)}
        if source.responses is not None:
            columns |= {n: source.responses[n] for n in source.responses.columns[:MAX_CASE_COUNT]}
        option_names = {}
        for option, column in _list_option_columns(source).items():
            name = option_names[option] = column if isinstance(column, str) else f"<{option}>"
            columns[name] = resolve_column(table, option, column)
        formula_text_names = _find_text_uses(source.formula)
        text_names = formula_text_names | {
            name for option, name in option_names.items() if option != "weights"
        }
        arrays, attribute_code = {}, []
        for name, values in columns.items():
            arrays[name], is_date = _convert_column(name, values, name in text_names)
            if is_date and name in formula_text_names:
                attribute_code.append(f'class(data[[{to_r(name)}]]) <- "Date"')
            if contrasts := table.attrs.get("contrasts", {}).get(name):
                attribute_code.append(_format_contrasts(name, contrasts))
        source_names = [n for n in columns if n in table.columns and columns[n].equals(table[n])]
        return cls(pd.DataFrame(arrays), source_names, option_names, attribute_code)

    @cached_property
    def code(self) -> str:
        return "\n".join([f"data <- {to_r(self.table)}", *self.attribute_code])

    def select_option(self, option: str, rows: str = "") -> Code | None:
        """Return the R expression for the column of `option`, or None if it was not given."""
        name = self.option_names.get(option)
        return None if name is None else Code(f"data[[{to_r(name)}]]{rows and f'[{rows}]'}")
