"""`Estimates`: the computed values of one model, which several results present."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from relimp_port import limits
from relimp_port.arrays import FloatArray, MemberArrays
from relimp_port.errors import RelimpError, format_names
from relimp_port.families.statistics import Statistic
from relimp_port.kernels.blas import limit_blas_threads
from relimp_port.metrics.coefficients import compute_average_coefficients
from relimp_port.metrics.request import (
    MetricRequest,
    get_divided_statistic,
    validate_independent_terms,
)
from relimp_port.model.model import Model
from relimp_port.results.base import ModelResult


def freeze_arrays(arrays: MemberArrays) -> frozendict[str, NDArray[Any]]:
    frozen = {name: np.asarray(array).view() for name, array in arrays.items()}
    for array in frozen.values():
        array.flags.writeable = False
    return frozendict(frozen)


def build_missing_metric_error(metric: str, request: MetricRequest) -> AttributeError:
    return AttributeError(
        f"{metric} was not computed. Add it to `type`; got {format_names(request.names)}."
    )


@dataclass(frozen=True, eq=False)
class Estimates:
    """`arrays` is one member of the output of `compute_shares`.

    `statistics` has what each metric divides, and `headline_metric` is the one whose
    statistic the result reports. `models` has one model for each imputation.
    """

    arrays: frozendict[str, NDArray[Any]]
    request: MetricRequest
    statistics: frozendict[str, Statistic]
    headline_metric: str
    models: tuple[Model, ...]

    @classmethod
    def from_arrays(cls, model: Model, request: MetricRequest, arrays: MemberArrays) -> Self:
        family = model.family
        statistics = {m.name: get_divided_statistic(m, family) for m in request.metrics}
        headline_metric = min(statistics, key=lambda name: statistics[name] != family.statistic)
        return cls(
            freeze_arrays(arrays), request, frozendict(statistics), headline_metric, (model,)
        )

    def get_shares(self, metric: str) -> FloatArray:
        if metric not in self.statistics:
            raise build_missing_metric_error(metric, self.request)
        return self.arrays[metric]

    def get_fit_key(self, name: str, metric: str | None = None) -> str:
        """Return the key of "r2" or "r2_decomp" for the statistic that `metric` divides."""
        key = f"{metric or self.headline_metric}_{name}"
        return key if key in self.arrays else name

    def get_fit_value(self, name: str, metric: str | None = None) -> float:
        return float(self.arrays[self.get_fit_key(name, metric)])

    @property
    def statistic(self) -> Statistic:
        return self.statistics[self.headline_metric]

    @property
    def is_sampled(self) -> bool:
        return "order_count" in self.arrays

    @cached_property
    @limit_blas_threads
    def average_coefficients(self) -> FloatArray:
        for model in self.models:
            if not model.family.has_least_squares_coefficients:
                raise RelimpError('`ave_coeffs` needs a linear model with statistic="r2".')
            advice = "Use `groups`, or put some terms in `always`."
            limit = limits.AVE_COEFFS_TERMS
            limits.enforce_limit(len(model.terms), limit, "terms for ave_coeffs", advice)
            validate_independent_terms(model, "ave_coeffs")
        tables = [compute_average_coefficients(model.moments, model.terms) for model in self.models]
        return np.asarray(np.mean(tables, axis=0))


@dataclass(frozen=True, eq=False, repr=False)
class EstimateResult(ModelResult):
    """A result that divides a fit statistic among the terms."""

    estimates: Estimates

    @property
    def r2(self) -> float:
        """The full model's fit statistic, which `r2_kind` names."""
        return self.estimates.get_fit_value("r2")

    @property
    def r2_decomp(self) -> float:
        """The part of `r2` that the terms share: all of it, unless there are `always` terms."""
        return self.estimates.get_fit_value("r2_decomp")

    @property
    def r2_kind(self) -> str:
        return self.estimates.statistic.kind

    @property
    def r2_conditional(self) -> float | None:
        """The R² of the fixed and random effects together; None without random effects."""
        value = self.estimates.arrays.get("r2_conditional")
        return None if value is None else float(value)

    @property
    def method(self) -> str:
        """Either "exact" or "sampled"."""
        return "sampled" if self.estimates.is_sampled else "exact"

    @property
    def order_seed(self) -> int | None:
        """The seed of the sampled orders; None for exact results."""
        return int(self.estimates.arrays["seed"]) if self.estimates.is_sampled else None

    def compute_columns(self, arrays: Mapping[str, FloatArray]) -> dict[str, FloatArray]:
        """Return the columns of the main table from `arrays`, for one model or a stack of them."""
        return {name: arrays[name] for name in self.estimates.request.names}

    def to_frame(self) -> pd.DataFrame:
        columns = self.compute_columns(self.estimates.arrays)
        return pd.DataFrame(columns, self.metadata.term_index, copy=True)

    def describe_fit(self) -> dict[str, Any]:
        """Return the metadata that printing shows."""
        entries = self.metadata.to_dict() | {
            "r2": self.r2,
            "r2_decomp": self.r2_decomp if self.metadata.always_labels else None,
            "r2_kind": self.r2_kind,
        }
        if self.r2_conditional is not None:
            entries["r2_conditional"] = self.r2_conditional
        if "lmg" in self.estimates.statistics:
            entries["method"] = self.method
        if self.estimates.is_sampled:
            entries |= {
                "orders": int(self.estimates.arrays["order_count"]),
                "seed": self.order_seed,
            }
        return entries
