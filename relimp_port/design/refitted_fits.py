"""Read a statsmodels `MixedLM`, and the likelihood fits that statsmodels has to refit."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from relimp_port.arrays import FloatArray, IntArray
from relimp_port.design.sources import TableSource
from relimp_port.design.statsmodels_fits import read_design, read_regression_fit
from relimp_port.errors import RelimpError
from relimp_port.families.registry import resolve_family
from relimp_port.families.statsmodels_likelihood import (
    ContinuousLikelihoodFamily,
    DiscreteLikelihoodFamily,
    RefitSettings,
)
from relimp_port.formula.random_terms import RandomTerm
from relimp_port.formula.syntax import Name, Node
from relimp_port.spec import ModelSpec

# The constructor's keywords that define the likelihood, other than per-row arrays.
_MODEL_KEYWORDS = "family", "loglike_method", "p", "link", "link_precision", "distr"
_DISCRETE_GLM_FAMILIES = "Binomial", "NegativeBinomial", "Poisson"
_MAX_ITERATIONS = 1000


def _add_column(table: pd.DataFrame, name: str, values: FloatArray | IntArray) -> Node:
    """Add `values` to `table` under a name that it does not have yet."""
    while name in table.columns:
        name += "_"
    table[name] = values
    return Name(name)


def _build_random_term(
    table: pd.DataFrame, names: list[str], columns: FloatArray, grouping: Node
) -> RandomTerm:
    is_intercept = (columns == 1).all(axis=0)
    slopes = tuple(
        (_add_column(table, names[index], columns[:, index]),)
        for index in np.flatnonzero(~is_intercept)
    )
    return RandomTerm(bool(is_intercept.any()), slopes, (grouping,))


def _read_variance_component(model: Any, index: int, table: pd.DataFrame) -> RandomTerm:
    """Convert a component whose rows each have one nonzero column: that column is a level."""
    name = str(model.exog_vc.names[index])
    levels, values, level_count = np.zeros(len(table), np.intp), np.zeros(len(table)), 0
    for group, group_matrix in zip(model.group_labels, model.exog_vc.mats[index], strict=True):
        matrix = group_matrix.toarray() if hasattr(group_matrix, "toarray") else group_matrix
        if (np.count_nonzero(matrix, axis=1) > 1).any():
            raise RelimpError(
                f"`model`: the variance component {name!r} has several nonzero columns in one "
                'row. Write each component as one factor or slope, such as "0 + C(g)".'
            )
        rows = model.row_indices[group]
        levels[rows] = level_count + np.argmax(matrix != 0, axis=1)
        values[rows] = matrix.sum(axis=1)
        level_count += matrix.shape[1]
    grouping = _add_column(table, name, levels)
    return _build_random_term(table, [f"{name} slope"], values[:, None], grouping)


def read_mixed_fit(fit: Any) -> TableSource:
    model, design = getattr(fit, "model", fit), read_design(fit)
    if not model.reml:
        raise RelimpError(
            "`model` was fitted with reml=False, but the submodels would be fitted by REML. "
            "Pass the result of .fit()."
        )
    if any(getattr(model, name, None) is not None for name in ("_freepat", "cov_pen", "fe_pen")):
        raise RelimpError(
            "`model` was fitted with `free` or a penalty, which the submodels would not have. "
            "Pass the result of .fit(), or a formula such as y ~ a + (a || g) with the data."
        )
    table = design.table
    terms = [_read_variance_component(model, index, table) for index in range(model.k_vc)]
    if model.k_re:
        grouping = _add_column(table, "groups", np.unique(model.groups, return_inverse=True)[1])
        names = [f"slope {index}" for index in range(model.k_re)]
        terms.insert(0, _build_random_term(table, names, np.asarray(model.exog_re), grouping))
    formula = replace(design.formula, random_terms=tuple(terms))
    family = resolve_family(None, None, formula)
    return TableSource(formula, family, ModelSpec(), table, None, design.terms)


def read_likelihood_fit(fit: Any) -> TableSource:
    """Read a fit whose submodels keep its class, link, offset, weights and other settings."""
    model = getattr(fit, "model", fit)
    is_ordinal = hasattr(model, "distr")
    source = read_regression_fit(fit, "gaussian", requires_intercept=not is_ordinal)
    keywords = {"distr": model.distr} if is_ordinal else model._get_init_kwds()
    row_keywords = {}
    if (precision := keywords.get("exog_precision")) is not None:
        row_keywords["exog_precision"] = tuple(
            _add_column(source.table, "(precision)", column) for column in np.asarray(precision).T
        )
    if is_glm := "family" in keywords:
        fit_keywords = {"scale": getattr(model, "scaletype", None), "maxiter": _MAX_ITERATIONS}
        is_discrete = type(model.family).__name__ in _DISCRETE_GLM_FAMILIES
    else:
        fit_keywords = {"disp": False, "skip_hessian": True, "warn_convergence": False}
        # Newton's method keeps its default of 35 iterations, which detects separation.
        if type(model).__name__ not in {"Probit", "MNLogit"}:
            fit_keywords |= {"method": "bfgs", "maxiter": _MAX_ITERATIONS}
        is_discrete = not row_keywords
    settings = RefitSettings(
        type(model),
        frozendict({name: keywords[name] for name in _MODEL_KEYWORDS if name in keywords}),
        frozendict(fit_keywords),
        frozendict(row_keywords),
        "var_weights" if is_glm else None,
        int(not is_ordinal),
    )
    family_type = DiscreteLikelihoodFamily if is_discrete else ContinuousLikelihoodFamily
    return replace(source, family=family_type(family_type.statistics[0], settings=settings))
