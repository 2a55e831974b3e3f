"""Bind an R `lm` or `glm` fit to a `TableSource`."""

from dataclasses import replace

import numpy as np

from relimp_port.design.sources import TableSource
from relimp_port.families.registry import resolve_family
from relimp_port.formula.algebra import Formula
from relimp_port.formula.syntax import Call, Name
from relimp_port.io.r_fits import RFit
from relimp_port.io.tables import convert_to_table, validate_unique_names
from relimp_port.model.terms import Terms
from relimp_port.spec import ModelSpec

_OFFSET, _COUNT_NAMES = "(offset)", ("(successes)", "(failures)")


def read_r_fit(fit: RFit) -> TableSource:
    names = [name for term in fit.terms for name in term.column_names]
    validate_unique_names([fit.response_label, *names])
    formula = Formula.from_columns(fit.response_label, names)
    family, response, weights = (
        resolve_family(fit.family_name, None, formula),
        fit.response,
        fit.weights,
    )
    if family.has_matrix_response and response.shape[1] == 1 and (response % 1).any():
        # glm takes the weights of proportions as their numbers of trials.
        trials = 1 if weights is None else weights[:, None]
        response, weights = np.round(np.c_[response, 1 - response] * trials, 8), None
    response_names: tuple[str, ...] = (fit.response_label,)
    if response.shape[1] > 1:
        response_names = _COUNT_NAMES
        formula = replace(formula, response=Call("cbind", tuple(map(Name, _COUNT_NAMES)), ("", "")))
    columns = dict(zip([*response_names, *names], np.c_[response, fit.design].T, strict=True))
    if fit.offset is not None:
        columns[_OFFSET] = fit.offset
        formula = replace(formula, offsets=(Name(_OFFSET),))
    # The model frame's other columns are for `by` and `design`.
    others = {str(name): column.array for name, column in fit.frame.items() if name not in columns}
    table = convert_to_table(columns | others)
    terms = Terms.from_variables(
        [term.label for term in fit.terms],
        [len(term.column_names) for term in fit.terms],
        [term.variables for term in fit.terms],
    )
    return TableSource(formula, family, ModelSpec(), table, weights, terms, dropped=fit.dropped)
