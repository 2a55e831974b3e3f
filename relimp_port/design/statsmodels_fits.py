"""Read the design of a statsmodels fit, without importing statsmodels."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from relimp_port.arrays import FloatArray
from relimp_port.design.matrix import enforce_design_limits
from relimp_port.design.sources import TableSource
from relimp_port.errors import RelimpError
from relimp_port.families.registry import resolve_family
from relimp_port.formula.algebra import Formula
from relimp_port.formula.syntax import Call, Name
from relimp_port.io.tables import convert_to_table, repeat_rows, resolve_column
from relimp_port.model.terms import Terms
from relimp_port.spec import ModelSpec, SurveyDesign

# By the class names of the statsmodels family and link.
_GLM_FAMILIES: frozendict[str, str] = frozendict(
    {
        "Gaussian(identity)": "gaussian",
        "Binomial(logit)": "binomial",
        "Poisson(log)": "poisson",
    }
)
_OFFSET, _SUCCESSES, _FAILURES = "(offset)", "(successes)", "(failures)"
_INTERCEPT_TOLERANCE = 1e-10


class _TermColumns(NamedTuple):
    names: list[str]
    variables: frozenset[Any]


@dataclass(frozen=True, eq=False)
class FitDesign:
    """The columns of a fit as `table`, a formula with a term for each, and their real `terms`."""

    formula: Formula
    table: pd.DataFrame
    terms: Terms


def validate_fit(fit: Any) -> None:
    """Reject a fit whose coefficients are not the unrestricted estimates."""
    class_name = type(fit).__name__
    if getattr(fit, "regularized", False) or class_name.startswith(("Regularized", "L1")):
        raise RelimpError(
            "`model` is a regularised fit, but the submodels would be fitted without its penalty. "
            "Pass the result of .fit()."
        )
    if hasattr(fit, "k_constr"):
        raise RelimpError(
            "`model` is a constrained fit, but the submodels would be fitted without its "
            "constraints. Pass the result of .fit()."
        )


def _group_columns_by_term(model: Any, names: list[str]) -> dict[str, _TermColumns]:
    """Return each term's columns by its label, in the order of the formula."""
    spec = getattr(model.data, "model_spec", None) or getattr(model.data, "design_info", None)
    if spec is None:
        return {name: _TermColumns([name], frozenset([name])) for name in names}
    terms = {}
    for term, columns in spec.term_slices.items():
        label = term.name() if hasattr(term, "name") else str(term)
        term_names = [name for name in spec.column_names[columns] if name in names]
        terms[label] = _TermColumns(term_names, frozenset(term.factors))

    def normalize_terms(text: str) -> str:
        return f"+{''.join(text.split())}+".translate(str.maketrans("*:", "++"))

    right_side = normalize_terms(str(model.formula).partition("~")[2])

    def get_sort_key(label: str) -> tuple[int, int]:
        degree = len(terms[label].variables)
        return degree, right_side.find(normalize_terms(label)) if degree == 1 else 0

    return {label: terms[label] for label in sorted(terms, key=get_sort_key)}


def _remove_intercept(terms: dict[str, _TermColumns], table: pd.DataFrame) -> bool:
    """Remove from `terms` the column that the intercept replaces; return whether there is one.

    That is a constant column, or the first of a factor's full set of indicators.
    """
    for term in terms.values():
        total = table[term.names].to_numpy().sum(axis=1)
        if total[0] and np.ptp(total) <= _INTERCEPT_TOLERANCE * (len(term.names) - 1):
            del term.names[0]
            return True
    return False


def read_design(fit: Any, requires_intercept: bool = True) -> FitDesign:
    model = getattr(fit, "model", fit)
    design_matrix = np.asarray(model.exog, dtype=float)
    names = list(map(str, model.exog_names[: design_matrix.shape[1]]))
    response = str(model.endog_names)
    values = np.c_[np.asarray(model.endog, dtype=float), design_matrix]
    table = convert_to_table(pd.DataFrame(values, model.data.row_labels, [response, *names]))
    terms = _group_columns_by_term(model, names)
    if not _remove_intercept(terms, table) and requires_intercept:
        raise RelimpError(
            "`model` has no intercept, so its R² is not a proportion of the variance. "
            "Fit it again with one (statsmodels.api.add_constant)."
        )
    terms = {label: term for label, term in terms.items() if term.names}
    formula = Formula.from_columns(response, [n for term in terms.values() for n in term.names])
    data = getattr(model.data, "frame", None)
    if isinstance(data, pd.DataFrame) and data.index.is_unique:  # For `by` and `design`.
        table = table.join(data.drop(columns=table.columns, errors="ignore"))
    if model.data.row_labels is None:
        table = convert_to_table({name: table[name].array for name in table.columns})
    widths = [len(term.names) for term in terms.values()]
    variables = [term.variables for term in terms.values()]
    return FitDesign(formula, table, Terms.from_variables(list(terms), widths, variables))


def _read_weights(model: Any) -> tuple[FloatArray, FloatArray]:
    """Return the weights, and the number of observations that each row stands for."""
    ones = np.ones(len(model.endog))
    if not hasattr(model, "freq_weights"):
        return ones * getattr(model, "weights", 1), ones
    frequencies, weights = ones * model.freq_weights, ones * model.var_weights
    if (frequencies % 1 == 0).all() and (frequencies >= 0).all():
        return weights, frequencies
    return weights * frequencies, ones  # Fractions can only be sampling weights.


def _read_clusters(fit: Any) -> tuple[Any, str | None]:
    """Return each row's cluster, or else describe a dependence that no resampling reproduces."""
    covariance_type = str(getattr(fit, "cov_type", "nonrobust")).lower()
    if not covariance_type.startswith(("cluster", "hac", "nw")):
        return None, None
    groups = np.asarray(fit.cov_kwds.get("groups")).squeeze()
    if groups.shape == (len(fit.model.endog),):
        return groups, None
    return None, "two-way clustered" if covariance_type == "cluster" else "autocorrelation-robust"


def read_regression_fit(fit: Any, family_name: str, requires_intercept: bool = True) -> TableSource:
    """Read a fit with one linear predictor, and its offset, trials, weights and clusters."""
    model, design = getattr(fit, "model", fit), read_design(fit, requires_intercept)
    formula, table = design.formula, design.table
    # statsmodels stores the logarithm of `exposure`.
    offsets = [getattr(model, name, None) for name in ("offset", "exposure")]
    if offsets := [np.asarray(offset) for offset in offsets if offset is not None]:
        table[_OFFSET] = sum(offsets)
        formula = replace(formula, offsets=(Name(_OFFSET),))
    if np.any((trials := np.asarray(getattr(model, "n_trials", 1))) != 1):
        table[_SUCCESSES] = np.round(model.endog * trials, 8)
        table[_FAILURES] = trials - table[_SUCCESSES]
        formula = replace(
            formula, response=Call("cbind", (Name(_SUCCESSES), Name(_FAILURES)), ("", ""))
        )
    weights, frequencies = _read_weights(model)
    if (frequencies != 1).any():
        enforce_design_limits(table.shape[1], int(frequencies.sum()))
        table = repeat_rows(table, frequencies.astype(np.intp))
    clusters, dependence = _read_clusters(fit)
    return TableSource(
        formula,
        resolve_family(family_name, None, formula),
        ModelSpec(design=None if clusters is None else SurveyDesign(clusters)),
        table,
        None if (weights == 1).all() else resolve_column(table, "weights", weights).to_numpy(),
        design.terms,
        dependence,
    )


def read_ordered_fit(fit: Any) -> TableSource | None:
    """Read an `OrderedModel`, which has thresholds for an intercept; None unless it is a logit."""
    if getattr(fit, "model", fit).distr.name != "logistic":
        return None
    return read_regression_fit(fit, "ordinal", requires_intercept=False)


def read_glm_fit(fit: Any) -> TableSource | None:
    """Return None if no family here has the fit's distribution and link."""
    family = getattr(fit, "model", fit).family
    description = f"{type(family).__name__}({type(family.link).__name__.lower()})"
    if description not in _GLM_FAMILIES:
        return None
    return read_regression_fit(fit, _GLM_FAMILIES[description])
