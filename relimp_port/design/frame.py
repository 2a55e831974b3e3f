"""Evaluate a formula's variables on the complete rows of a table."""

import math

import numpy as np
import pandas as pd

from relimp_port.arrays import FloatArray
from relimp_port.design.row_loss import RowLoss, record_row_loss
from relimp_port.errors import RelimpError
from relimp_port.families.base import Family
from relimp_port.formula.algebra import BUILT_IN, Formula, format_label
from relimp_port.formula.evaluation import evaluate_expression
from relimp_port.formula.syntax import Name, Node
from relimp_port.formula.variables import (
    Factor,
    Numeric,
    Variable,
    build_column_reader,
    convert_column,
)
from relimp_port.model.frame import ModelFrame

_MIN_WEIGHT, _MAX_WEIGHT = 1e-100, 1e100


def evaluate_variables(nodes: list[Node], table: pd.DataFrame) -> list[Variable]:
    """Evaluate each expression on all rows of `table`."""
    read_column, shape = build_column_reader(table), (len(table),)

    def lookup_name(name: str) -> Variable:
        if name in BUILT_IN and name not in table.columns:
            return Numeric(np.asarray(float(BUILT_IN[name])), isinstance(BUILT_IN[name], bool))
        return read_column(name)

    def evaluate_variable(node: Node) -> Variable:
        value = evaluate_expression(node, lookup_name)
        if not isinstance(value, Numeric | Factor) or _get_shape(value)[:1] != shape:
            raise RelimpError(
                f"{format_label(node)} has no value for each row. Use a column in it."
            )
        return value

    return list(map(evaluate_variable, nodes))


def _evaluate_removed_variable(node: Node, table: pd.DataFrame) -> Variable:
    """Evaluate a variable that `-` removed. Only its missing rows matter, not its type."""
    if not (isinstance(node, Name) and node.name in table.columns):
        return evaluate_variables([node], table)[0]
    try:
        return convert_column(node.name, table[node.name])
    except RelimpError:
        return Numeric(np.where(table[node.name].isna(), np.nan, 0.0))


def build_model_frame(
    formula: Formula,
    table: pd.DataFrame,
    weights: FloatArray | None,
    family: Family,
    keep_incomplete_rows: bool = False,
) -> ModelFrame:
    """Drop the incomplete rows; with `keep_incomplete_rows`, only those without a weight."""
    responses, auxiliary_nodes = formula.response_nodes, family.list_auxiliary_nodes(formula)
    if len(responses) > 1 and not family.has_matrix_response:
        raise RelimpError(f"This function takes one response; got {len(responses):,} in cbind().")
    used_indices = sorted({index for term in formula.terms for index in term})
    nodes = [*responses, *formula.offsets, *auxiliary_nodes]
    nodes += [formula.variables[index] for index in used_indices]
    variables, used_count = evaluate_variables(nodes, table), len(nodes)
    for index in set(range(len(formula.variables))).difference(used_indices):
        nodes.append(formula.variables[index])
        variables.append(_evaluate_removed_variable(nodes[-1], table))
    if weights is not None:
        variables.append(Numeric(weights))

    def get_label(index: int) -> str:
        return format_label(nodes[index]) if index < len(nodes) else "weights"

    suspect_indices = _find_possibly_incomplete(variables)
    missing_masks = {index: variables[index].missing for index in suspect_indices}
    if keep_incomplete_rows:
        is_incomplete = missing_masks.get(len(nodes), np.zeros(0, dtype=bool))
    else:
        is_incomplete = np.logical_or.reduce(list(missing_masks.values()))
        counts = {get_label(k): int(np.count_nonzero(mask)) for k, mask in missing_masks.items()}
        dropped = int(np.count_nonzero(is_incomplete))
        record_row_loss(RowLoss(len(table), dropped, counts, family.uses_moments))
    row_indices = None
    if is_incomplete.any():
        row_indices = np.flatnonzero(~is_incomplete)
        variables = [variable.take(row_indices) for variable in variables[:used_count]]
        weights = None if weights is None else weights[row_indices]
    auxiliary_start = len(responses) + len(formula.offsets)
    predictor_start = auxiliary_start + len(auxiliary_nodes)
    for index in suspect_indices:
        if index < used_count:
            _validate_finite(get_label(index), variables[index])
    predictors = map(_convert_predictor, variables[predictor_start:used_count])
    if weights is not None:
        validate_weights(weights)
    return ModelFrame(
        formula=formula,
        table=table,
        row_indices=row_indices,
        responses=variables[: len(responses)],
        offsets=variables[len(responses) : auxiliary_start],
        predictors=dict(zip(used_indices, predictors, strict=True)),
        auxiliary=dict(zip(auxiliary_nodes, variables[auxiliary_start:], strict=False)),
        weights=weights,
        empty_labels=[get_label(index) for index, mask in missing_masks.items() if mask.all()],
    )


@np.errstate(all="ignore")
def _find_possibly_incomplete(variables: list[Variable]) -> list[int]:
    """A finite sum rules out missing and infinite values in one pass."""
    sums = (math.nan if isinstance(v, Factor) else v.values.sum() for v in variables)
    return [index for index, total in enumerate(sums) if not math.isfinite(total)]


def _get_shape(variable: Variable) -> tuple[int, ...]:
    return variable.codes.shape if isinstance(variable, Factor) else variable.values.shape


def _convert_predictor(variable: Variable) -> Variable:
    if isinstance(variable, Numeric) and not variable.logical:
        return variable
    return Factor.from_variable(variable).without_unused_levels()


def _validate_finite(label: str, variable: Variable) -> None:
    if isinstance(variable, Numeric) and (count := np.isinf(variable.values).sum()):
        raise RelimpError(
            f"{label!r} has {count:,} infinite value(s). Remove those rows or make the values "
            "missing; a log or a division gives one for a zero."
        )


def validate_weights(weights: FloatArray) -> None:
    if (invalid := weights[(weights < 0) | (weights > _MAX_WEIGHT)]).size:
        raise RelimpError(
            f"`weights` must be finite and not negative; got {invalid[0]:g}. Correct it, or "
            "use 0 to leave a row out."
        )
    if 0 < weights.max(initial=0) < _MIN_WEIGHT:
        raise RelimpError(f"`weights` are all below {_MIN_WEIGHT:g}. Scale them up.")
