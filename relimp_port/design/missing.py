"""Linear models of incomplete rows: `missing="pairwise"` and `missing="em"`."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar, NamedTuple, NoReturn

import numpy as np

from relimp_port import limits
from relimp_port.arrays import BoolArray, FloatArray, IntArray
from relimp_port.design.frame import build_model_frame
from relimp_port.design.matrix import build_model
from relimp_port.errors import RelimpError, format_names
from relimp_port.formula.algebra import Formula, format_label
from relimp_port.formula.variables import Factor, Variable
from relimp_port.kernels.pairwise_covariance import PairwiseEstimator
from relimp_port.kernels.threads import split_range
from relimp_port.model.conditioning import MIN_EIGENVALUE
from relimp_port.model.frame import ModelFrame
from relimp_port.model.model import Model, build_constant_predictor_error
from relimp_port.model.moments import Moments
from relimp_port.model.row_weights import RowWeights
from relimp_port.model.sample import Sample
lazy from relimp_port.kernels.em_covariance import MAX_ITERATIONS, EMEstimator, EMStatus

if TYPE_CHECKING:
    from relimp_port.design.sources import TableSource

_MAX_DENSE_WEIGHTS, _MIN_BLOCK_MEMBERS = 1 << 22, 32
_MIN_PAIR_ROWS = 3

_NOT_POSITIVE_DEFINITE = (
    'With missing="pairwise", the correlation matrix is not positive definite, or a correlation '
    'is undefined. Use missing="em", or remove a predictor that depends on the others.'
)
_SINGULAR = (
    'With missing="em", the estimated covariance matrix is singular: some columns are linearly '
    "dependent in the rows that observe them, or those rows are too few. Remove a redundant or "
    "rarely observed predictor."
)


class _Estimates(NamedTuple):
    """The first axis is the weighting. `errors` has a message for each failed estimate."""

    mean_offsets: FloatArray
    covariance: FloatArray
    errors: dict[int, str]


@dataclass(frozen=True, eq=False)
class IncompleteSample(Sample, ABC):
    """A sample whose columns have NaN for a missing value, so that its moments are estimates."""

    requires_response: ClassVar[bool]
    # Whether recoding a factor, or shifting a variable of an interaction, preserves each R².
    is_coding_invariant: ClassVar[bool]

    @abstractmethod
    def _estimate(self, weightings: FloatArray) -> _Estimates:
        """Estimate under each row of `weightings`, which is (weighting, weighted row)."""

    @cached_property
    def _weighted_rows(self) -> slice | IntArray:
        return slice(None) if self.weights is None else np.flatnonzero(self.weights)

    def stack_columns(self) -> FloatArray:
        """Return the rows that have a positive weight, as (column, row)."""
        return np.array([column[self._weighted_rows] for column in self.columns])

    @cached_property
    def origin(self) -> FloatArray:
        return np.asarray(np.nanmedian(self.stack_columns(), axis=1))

    def build_block(
        self, rows: slice | IntArray = slice(None), origin: FloatArray | None = None
    ) -> NoReturn:
        raise RelimpError(
            f"`missing` must be 'listwise' here; got {self.missing!r}. This analysis needs each "
            "row's residual (as fixed=True does), and an incomplete row has none."
        )

    def _estimate_products(self, multipliers: FloatArray) -> tuple[FloatArray, dict[int, str]]:
        """Return the products and the errors. A failed member has only constant columns."""
        weightings = multipliers if self.weights is None else multipliers * self.weights
        offsets, covariance, errors = self._estimate(weightings[:, self._weighted_rows])
        means = np.column_stack([np.ones(len(offsets)), offsets])
        products = means[:, :, None] * means[:, None, :]
        products[:, 1:, 1:] += covariance
        products[list(errors)] = 0
        products[:, 0, 0] = 1
        return products * weightings.sum(axis=1)[:, None, None], errors

    def compute_moments(self) -> Moments:
        products, errors = self._estimate_products(np.ones((1, len(self))))
        if errors:
            raise RelimpError(errors[0])
        squares = len(self) if self.weights is None else np.square(self.weights).sum()
        return Moments(self.origin, products, float(squares))

    def compute_reweighted_moments(self, moments: Moments, row_weights: RowWeights) -> Moments:
        step = max(_MAX_DENSE_WEIGHTS // len(self), _MIN_BLOCK_MEMBERS)
        blocks = [
            self._estimate_products(row_weights.select_members(members).to_dense())[0]
            for members in split_range(len(row_weights), step)
        ]
        return moments.with_products(np.concatenate(blocks))


class PairwiseSample(IncompleteSample):
    missing = "pairwise"
    requires_response = True
    is_coding_invariant = False

    @cached_property
    def _estimator(self) -> PairwiseEstimator:
        return PairwiseEstimator(self.stack_columns() - self.origin[:, None])

    def _estimate(self, weightings: FloatArray) -> _Estimates:
        estimate = self._estimator.estimate(weightings)
        is_undefined = np.isnan(estimate.correlation).any(axis=(1, 2))
        eigenvalues = np.linalg.eigvalsh(np.nan_to_num(estimate.correlation))
        failures = np.flatnonzero(is_undefined | (eigenvalues[:, 0] < MIN_EIGENVALUE))
        errors = dict.fromkeys(failures.tolist(), _NOT_POSITIVE_DEFINITE)
        return _Estimates(estimate.means, estimate.covariance, errors)


class EMSample(IncompleteSample):
    missing = "em"
    requires_response = False
    is_coding_invariant = True

    @cached_property
    def _estimator(self) -> EMEstimator:
        return EMEstimator(self.stack_columns() - self.origin[:, None])

    def _estimate(self, weightings: FloatArray) -> _Estimates:
        means, covariance, status = self._estimator.estimate(weightings)
        not_converged = (
            f'With missing="em", the estimate did not converge in {MAX_ITERATIONS:,} iterations. '
            "Remove the predictors with the most missing values."
        )
        errors = {
            member: not_converged if status[member] == EMStatus.NOT_CONVERGED else _SINGULAR
            for member in np.flatnonzero(status != EMStatus.CONVERGED).tolist()
        }
        return _Estimates(means, covariance, errors)


_SAMPLE_TYPES: frozendict[str, type[IncompleteSample]] = frozendict(
    pairwise=PairwiseSample, em=EMSample
)


def _validate_source(source: TableSource) -> None:
    family, missing = source.family, source.spec.missing
    if source.terms is not None:
        raise RelimpError(
            f"missing={missing!r} needs the incomplete rows, which the fit in `model` has "
            "dropped. Pass a formula and `data`."
        )
    if not family.uses_moments:
        raise RelimpError(
            f"`missing` must be 'listwise' for a {family.description} model, which covariances do "
            f"not determine; got {missing!r}. Impute the values, and pass the tables to "
            "mianalyze_relimp or report (`relimp mianalyze`, or `relimp report --imputed`)."
        )
    if not family.has_least_squares_coefficients:
        raise RelimpError(
            f"`statistic` must be 'r2' with missing={missing!r}: incomplete rows give no single "
            "row count for the degrees of freedom."
        )


def _find_missing_responses(frame: ModelFrame) -> BoolArray:
    return np.any([variable.missing for variable in [*frame.responses, *frame.offsets]], axis=0)


def _select_rows(frame: ModelFrame, is_selected: BoolArray) -> ModelFrame:
    if is_selected.all():
        return frame
    rows = np.flatnonzero(is_selected)
    predictors = {index: variable.take(rows) for index, variable in frame.predictors.items()}
    return replace(
        frame,
        row_indices=rows if frame.row_indices is None else frame.row_indices[rows],
        responses=[variable.take(rows) for variable in frame.responses],
        offsets=[variable.take(rows) for variable in frame.offsets],
        predictors={
            index: variable.without_unused_levels() if isinstance(variable, Factor) else variable
            for index, variable in predictors.items()
        },
        weights=None if frame.weights is None else frame.weights[rows],
    )


def _fill_placeholders(frame: ModelFrame) -> ModelFrame:
    """Replace each missing value with an observed one, so that the design matrix can be built."""
    is_weighted = True if frame.weights is None else frame.weights > 0

    def fill_variable(label: str, variable: Variable) -> Variable:
        is_missing = variable.missing
        if not (is_observed := ~is_missing & is_weighted).any():
            raise RelimpError(
                f"There are no values in {label!r}: all are missing in the rows used. Remove it."
            )
        return variable.take(np.where(is_missing, np.argmax(is_observed), np.arange(len(frame))))

    response_label, nodes = format_label(frame.formula.response), frame.formula.variables
    return replace(
        frame,
        responses=[fill_variable(response_label, variable) for variable in frame.responses],
        offsets=[fill_variable("offset", variable) for variable in frame.offsets],
        predictors={
            index: fill_variable(format_label(nodes[index]), variable)
            for index, variable in frame.predictors.items()
        },
        empty_labels=[],
    )


def _validate_single_column_terms(model: Model, formula: Formula) -> None:
    for term, variables in zip(model.terms.shared, formula.terms, strict=True):
        if len(term.columns) > 1 or len(variables) > 1:
            raise RelimpError(
                f'missing="pairwise" cannot use the term {term.label!r}: for an interaction, or a '
                "factor with over two levels, the result would depend on the centring or on the "
                'baseline level. Use missing="em".'
            )


def _validate_observed_values(sample: IncompleteSample, model: Model) -> None:
    columns, names = sample.stack_columns(), [*model.column_names, model.response]
    is_observed = np.asarray(~np.isnan(columns), dtype=float)
    pair_counts = is_observed @ is_observed.T
    i, j = sorted(np.unravel_index(pair_counts.argmin(), pair_counts.shape))
    if pair_counts[i, j] < _MIN_PAIR_ROWS:
        raise RelimpError(
            f"Only {pair_counts[i, j]:.0f} row(s) have values in "
            f"{' and '.join(format_names([names[k]]) for k in sorted({i, j}))}; "
            f"missing={sample.missing!r} needs {_MIN_PAIR_ROWS} for each pair of columns. Remove "
            "a rarely observed predictor."
        )
    if (is_constant := np.nanmin(columns, axis=1) == np.nanmax(columns, axis=1)).any():
        raise build_constant_predictor_error(names[is_constant.argmax()])
    if model.dependent_columns:
        raise RelimpError(
            f"The columns {model.format_dependent_columns()} are linearly dependent, which "
            f"missing={sample.missing!r} does not allow. Remove one of them."
        )


def build_incomplete_model(source: TableSource) -> Model:
    """Return the validated model that keeps the incomplete rows, by `source.spec.missing`."""
    _validate_source(source)
    formula, family, missing = source.formula, source.family, source.spec.missing
    sample_type = _SAMPLE_TYPES[missing]
    frame = build_model_frame(
        formula, source.table, source.weights, family, keep_incomplete_rows=True
    )
    is_usable = ~_find_missing_responses(frame)
    if not sample_type.requires_response:
        for variable in frame.predictors.values():
            is_usable |= ~variable.missing
    frame = _select_rows(frame, is_usable)
    is_response_missing = _find_missing_responses(frame)
    masks = {index: variable.missing for index, variable in frame.predictors.items()}
    if not (is_response_missing.any() or any(mask.any() for mask in masks.values())):
        return build_model(frame, family).validate()

    model = build_model(_fill_placeholders(frame), family)
    advice = 'Use fewer terms, or missing="listwise".'
    description = f"columns for missing={missing!r}"
    limits.enforce_limit(len(model.column_names), limits.INCOMPLETE_COLUMNS, description, advice)
    if not sample_type.is_coding_invariant:
        _validate_single_column_terms(model, formula)
    model = model.validate()
    filled = model.require_sample("`missing`")
    columns = [*filled.columns[:-1], np.where(is_response_missing, np.nan, filled.columns[-1])]
    for term, variables in zip(model.terms.shared, formula.terms, strict=True):
        is_missing = np.any([masks[index] for index in variables], axis=0)
        for column in term.columns:
            columns[column] = np.where(is_missing, np.nan, columns[column])
    sample = sample_type(columns, filled.weights, filled.row_indices)
    _validate_observed_values(sample, model)
    return replace(model, sample=sample, moments=sample.compute_moments())
