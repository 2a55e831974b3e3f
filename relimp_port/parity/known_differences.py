"""The features of a model that trigger a deliberate difference from R.

Each `find_*` function returns the reason, or "" if the model has no such feature.
"""

import re
from dataclasses import dataclass
from typing import Self

import numpy as np

from relimp_port.design.frame import build_model_frame
from relimp_port.design.sources import TableSource
from relimp_port.formula.syntax import Name, quote_name
from relimp_port.formula.variables import Factor, Numeric
from relimp_port.parity.case import VerificationCase

# The `tol` of R's `lm`.
_LM_TOLERANCE = 1e-7
_MAX_RELAIMPO_SCALE_RATIO = 1e6


@dataclass(frozen=True)
class ModelFeatures:
    """`interaction_orders` has the number of variables in each interaction."""

    has_factor: bool
    has_matrix: bool
    has_weights: bool
    has_offset: bool
    has_removed_variable: bool
    interaction_orders: list[int]

    @classmethod
    def from_case(cls, case: VerificationCase) -> Self:
        source, formula = case.source, case.source.formula
        assert isinstance(source, TableSource)
        frame = build_model_frame(formula, source.table, source.weights, source.family)
        variables = frame.predictors.values()
        return cls(
            any(isinstance(variable, Factor) for variable in variables),
            any(isinstance(v, Numeric) and v.values.ndim > 1 for v in variables),
            source.weights is not None,
            bool(formula.offsets),
            len(formula.variables) > len(variables),
            [len(term) for term in formula.terms if len(term) > 1],
        )


def _select_reason(reasons: dict[str, object]) -> str:
    return next((reason for reason, applies in reasons.items() if applies), "")


def find_large_mean_difference(case: VerificationCase) -> str:
    moments = case.model.moments
    deviations = moments.standard_deviations[0]
    if np.any((deviations > 0) & (deviations < _LM_TOLERANCE * np.abs(moments.origin))):
        return "R's lm aliases a column of very large mean with the intercept; here it is centred."
    return ""


def find_rel_weight_difference(case: VerificationCase) -> str:
    formula = case.source.formula
    nodes = [formula.response, *(formula.variables[term[0]] for term in formula.terms)]
    labels = formula.labels
    has_unsafe_name = any(
        not isinstance(node, Name) or quote_name(node.name) != node.name for node in nodes
    ) or any(re.search(label, other) for label in labels for other in labels if label != other)
    if has_unsafe_name:
        return "The listing reads names as code and as patterns; here they match exactly."
    if case.model.dropped:
        return "The listing drops incomplete rows separately for each submodel; here once for all."
    return ""


def find_model_frame_difference(features: ModelFeatures) -> str:
    effect = _select_reason(
        {
            "fails on a factor": features.has_factor,
            "omits an interaction": features.interaction_orders,
            "uses the weights as a predictor": features.has_weights,
            "uses an offset as a predictor": features.has_offset,
            "splits a poly()": features.has_matrix,
            "keeps a variable that the formula removes": features.has_removed_variable,
        }
    )
    return effect and (
        f"The listing reads the model frame, and so {effect}; here it is the design matrix."
    )


def find_relaimpo_difference(case: VerificationCase, features: ModelFeatures) -> str:
    model, terms, orders = case.model, case.model.terms, features.interaction_orders
    has_groups = len(terms) + len(terms.always) < len(case.formula_model.terms)
    is_dependent = model.dependent_columns or not model.moments.standard_deviations.all()
    effect = _select_reason(
        {
            "ignores the hierarchy when there is an `always`": orders and terms.always,
            "can misidentify an interaction's terms when the formula removes a variable": (
                orders and features.has_removed_variable
            ),
            "refuses groups with interactions": orders and has_groups,
            "refuses three-way terms": max(orders, default=0) > 2,
            "ignores offsets; here they are subtracted": features.has_offset,
            "splits a poly() into separate predictors; here it is one term": features.has_matrix,
            "refuses a single predictor": len(terms) == 1,
            "refuses dependent columns; LMG is still defined": is_dependent,
        }
    )
    return effect and f"relaimpo {effect}."


def find_scale_difference(case: VerificationCase) -> str:
    deviations = case.model.moments.standard_deviations[0]
    if deviations.max() > _MAX_RELAIMPO_SCALE_RATIO * deviations[deviations > 0].min():
        return "relaimpo fails on columns of very different scales; here they are standardised."
    return ""
