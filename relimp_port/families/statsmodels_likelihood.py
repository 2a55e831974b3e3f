"""Any other likelihood model of statsmodels, which refits each subset itself."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from relimp_port.arrays import BoolArray, FloatArray, IntArray
from relimp_port.errors import RelimpError
from relimp_port.families.base import EncodedResponse, require_numeric
from relimp_port.families.refitting import ExternalFamily, ExternalScorer
from relimp_port.families.statistics import COX_SNELL, PSEUDO_R2_STATISTICS, compute_pseudo_r2
from relimp_port.formula.algebra import Formula
from relimp_port.formula.syntax import Node
from relimp_port.model.batch import ModelBatch
from relimp_port.model.frame import ModelFrame
from relimp_port.model.model import Model

_MIN_RELATIVE_SINGULAR_VALUE = 1e-8


@dataclass(frozen=True, eq=False)
class RefitSettings:
    """The arguments of `model_type(endog, exog, ...).fit(...)`.

    `row_keywords` has the constructor's matrices with one row for each observation, as the
    table's columns. `weight_keyword` is None if the model has no weights. `intercept_count` is
    0 if it has thresholds instead.
    """

    model_type: Callable[..., Any]
    model_keywords: frozendict[str, Any]
    fit_keywords: frozendict[str, Any]
    row_keywords: frozendict[str, tuple[Node, ...]]
    weight_keyword: str | None
    intercept_count: int


class _Refit(NamedTuple):
    log_likelihood: float
    slopes: FloatArray


class LikelihoodScorer(ExternalScorer):
    def __init__(self, batch: ModelBatch, settings: RefitSettings) -> None:
        super().__init__(batch)
        self._settings = settings
        self._design = self.sample.build_block()[1:-1].T
        self._null_log_likelihoods: dict[int, float] = {}

    @np.errstate(all="ignore")
    def refit(self, rows: IntArray, columns: BoolArray) -> _Refit:
        """Fit an orthonormal basis of `columns`, so that their scale cannot stall the optimizer."""
        settings, weights = self._settings, self.sample.weights
        rows = rows if weights is None else rows[weights[rows] > 0]
        design = self._design[:, columns][rows]
        is_varying = np.ptp(design, axis=0) > 0
        design = (design - design.mean(axis=0)) / np.where(is_varying, design.std(axis=0), np.inf)
        _, singular_values, axes = np.linalg.svd(design, full_matrices=False)
        is_kept = singular_values > _MIN_RELATIVE_SINGULAR_VALUE * math.sqrt(len(rows))
        transform = axes[is_kept].T * math.sqrt(len(rows)) / singular_values[is_kept]
        arrays = {keyword: array[rows] for keyword, array in self.sample.auxiliary.items()}
        if weights is not None and settings.weight_keyword is not None:
            arrays[settings.weight_keyword] = weights[rows]
        exog = np.c_[np.ones((len(rows), settings.intercept_count)), design @ transform]
        slopes = np.full(design.shape[1], np.nan)
        try:
            model = settings.model_type(
                exog=exog if exog.size else None, **arrays, **settings.model_keywords
            )
            fit = model.fit(**settings.fit_keywords)
        except ValueError:  # Includes LinAlgError: the optimizer left the parameter space.
            return _Refit(math.nan, slopes)
        has_converged = fit.converged if hasattr(fit, "converged") else fit.mle_retvals["converged"]
        if not (has_converged and math.isfinite(fit.llf)):
            return _Refit(math.nan, slopes)
        if fit.params.ndim == 1:  # A multinomial model has no single coefficient for a column.
            slopes = transform @ fit.params[settings.intercept_count : exog.shape[1]]
        return _Refit(float(fit.llf), slopes)

    def build_subset_function(self, member: int, rows: IntArray) -> Callable[[BoolArray], float]:
        name, weights = self.batch.model.family.statistic.name, self.sample.weights
        statistic = next(option for option in PSEUDO_R2_STATISTICS if option.name == name)
        row_count = len(rows) if weights is None else np.count_nonzero(weights[rows])

        def compute_log_likelihood(columns: BoolArray, description: str) -> float:
            value = self.refit(rows, columns).log_likelihood
            if math.isnan(value) and self.batch.is_single_model:
                raise RelimpError(
                    f"The statsmodels fit of {description} did not converge. Check for a term that "
                    "predicts the response perfectly, or use another link."
                )
            return value

        def score_subset(is_included: BoolArray) -> float:
            columns = self.select_columns(is_included[None])[0]
            if member not in self._null_log_likelihoods:
                self._null_log_likelihoods[member] = compute_log_likelihood(
                    np.zeros_like(columns), "the null model"
                )
            if not columns.any():
                return 0.0
            value = compute_log_likelihood(columns, self.format_subset(is_included))
            null = self._null_log_likelihoods[member]
            return float(compute_pseudo_r2(statistic, *np.array([value, null]) / row_count))

        return score_subset


@dataclass(frozen=True)
class DiscreteLikelihoodFamily(ExternalFamily):
    settings: RefitSettings = field(kw_only=True)

    name = "statsmodels"
    description = "refitted statsmodels"
    statistics = PSEUDO_R2_STATISTICS
    has_matrix_response = True

    def list_auxiliary_nodes(self, formula: Formula) -> list[Node]:
        return [node for nodes in self.settings.row_keywords.values() for node in nodes]

    def encode_response(self, frame: ModelFrame) -> EncodedResponse:
        if frame.weights is not None and self.settings.weight_keyword is None:
            raise RelimpError(
                f"`weights` must be None, because statsmodels' {self.settings.model_type.__name__} "
                "has none. Fit a GLM instead."
            )
        responses = [require_numeric("The response", variable) for variable in frame.responses]
        arrays: dict[str, NDArray[Any]] = {
            keyword: np.column_stack([require_numeric(keyword, frame.auxiliary[n]) for n in nodes])
            for keyword, nodes in self.settings.row_keywords.items()
        }
        arrays["endog"] = responses[0] if len(responses) == 1 else np.column_stack(responses)
        if frame.offsets:
            arrays["offset"] = require_numeric("The offset", frame.offsets[0])
        values = responses[0]
        if len(responses) > 1:
            values = values / np.maximum(np.sum(responses, axis=0), 1)
        return EncodedResponse(values, frame.weights, frozendict(arrays))

    def build_scorer(self, batch: ModelBatch) -> LikelihoodScorer:
        return LikelihoodScorer(batch, self.settings)

    def compute_standardized_slopes(self, model: Model) -> FloatArray:
        scorer = self.build_scorer(ModelBatch(model))
        columns = np.ones(len(model.column_names), dtype=bool)
        return scorer.refit(np.arange(len(scorer.sample)), columns).slopes


@dataclass(frozen=True)
class ContinuousLikelihoodFamily(DiscreteLikelihoodFamily):
    """A density depends on the response's unit, which cancels only in Cox and Snell's R².

    A GLM's dispersion is not its maximum-likelihood estimate, so a term can lower the likelihood.
    """

    description = "continuous statsmodels"
    statistics = (replace(COX_SNELL, is_monotone=False),)  # type: ignore[assignment]
