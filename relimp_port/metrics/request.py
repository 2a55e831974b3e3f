"""Validate the metrics that a call asks for, and choose between exact and sampled LMG."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from relimp_port import limits
from relimp_port.choices import Method, list_choices
from relimp_port.errors import (
    RelimpError,
    format_names,
    validate_boolean,
    validate_choice,
    validate_number,
)
from relimp_port.families.base import Family
from relimp_port.families.cost_model import is_exact_within_budget
from relimp_port.families.statistics import Statistic
from relimp_port.metrics.base import Metric
from relimp_port.metrics.registry import METRICS
from relimp_port.model.hierarchy import get_hierarchy
from relimp_port.model.model import Model

# In a replicate, the tolerance is at least this over √n: small beside the data's own error.
_REPLICATE_TOLERANCE_SCALE = 0.05


@dataclass(frozen=True)
class MetricRequest:
    """The options `type`, `rela`, `method` and `tol`, validated."""

    metrics: tuple[Metric, ...]
    rela: bool = False
    method: Method = "auto"
    tol: float | None = None

    @classmethod
    def from_options(
        cls,
        type: str | Iterable[str] = "lmg",
        rela: bool = False,
        method: str = "auto",
        tol: float | None = None,
    ) -> Self:
        names = list(type) if isinstance(type, Iterable) and not isinstance(type, str) else [type]
        if not names:
            raise RelimpError(f"`type` is empty. Choose from {format_names(METRICS)}.")
        unique_names = dict.fromkeys(validate_choice("type", name, METRICS) for name in names)
        return cls(
            tuple(METRICS[name] for name in unique_names),
            validate_boolean("rela", rela),
            validate_choice("method", method, list_choices(Method)),
            None if tol is None else validate_number("tol", tol, 0, 1),
        )

    @property
    def needs_gain_table(self) -> bool:
        return any(metric.needs_gain_table for metric in self.metrics)

    @property
    def names(self) -> list[str]:
        return [metric.name for metric in self.metrics]

    def validate_model(self, model: Model) -> None:
        for metric in self.metrics:
            _validate_metric(metric, model)

    def choose_tolerance(self, model: Model, replicate_count: int = 0) -> float | None:
        """Return None for exact LMG, and otherwise the largest standard error to accept."""
        if not any(metric.can_sample_orders for metric in self.metrics):
            return None
        if self.method == "exact":
            _enforce_exact_limits(model)
            return None
        tolerance = self.tol or model.family.default_tolerance
        if replicate_count:
            tolerance = max(self.tol or 0, _REPLICATE_TOLERANCE_SCALE / (model.nobs or 1) ** 0.5)
        if self.method == "auto" and is_exact_within_budget(model, tolerance, replicate_count or 1):
            return None
        return tolerance


def get_divided_statistic(metric: Metric, family: Family) -> Statistic:
    """Return the statistic that the shares of `metric` are fractions of."""
    return (metric.needs_linear_form and family.linear_statistic) or family.statistic


def _supports_family(metric: Metric, family: Family) -> bool:
    return not (
        (metric.needs_least_squares and not family.has_least_squares_coefficients)
        or (metric.needs_linear_form and family.linear_statistic is None)
        or (metric.needs_monotone_statistic and not family.statistic.is_monotone)
    )


def _validate_metric(metric: Metric, model: Model) -> None:
    family = model.family
    if not _supports_family(metric, family):
        supported = [name for name, other in METRICS.items() if _supports_family(other, family)]
        raise RelimpError(
            f"`type`: {metric.name} is not defined for a {family.description} model's "
            f"{family.statistic.symbol}. Choose from {format_names(supported)}."
        )
    if model.terms.constrained and not metric.allows_hierarchy:
        raise RelimpError(
            f"`type`: {metric.name} cannot make an interaction follow its lower-order terms. "
            'Use "lmg", or put those terms in `always` or in one group with the interaction.'
        )
    if metric.needs_inverse:
        validate_independent_terms(model, metric.name)
    if metric.max_terms is not None:
        limit = min(metric.max_terms, family.max_exact_terms)
        advice = "Combine terms with `groups`, or move some to `always`."
        limits.enforce_limit(len(model.terms), limit, f"terms for {metric.name}", advice)


def validate_independent_terms(model: Model, feature: str) -> None:
    """Refuse linear dependence between terms. Within one term it changes no result."""
    if not (dependent_columns := set(model.dependent_columns)):
        return
    term_count = sum(not dependent_columns.isdisjoint(t.columns) for t in model.terms.shared)
    involves_always = not dependent_columns.isdisjoint(model.terms.always_columns)
    if term_count > 1 or (term_count and involves_always):
        raise RelimpError(
            f"The columns {model.format_dependent_columns()} are linearly dependent, so "
            f'{feature} is not defined. Drop one of them, put them in one group, or use type="lmg".'
        )


def _enforce_exact_limits(model: Model) -> None:
    advice = 'Use method="sample", or `groups`.'
    limit = model.family.max_exact_terms
    limits.enforce_limit(len(model.terms), limit, "terms for exact LMG", advice)
    limits.enforce_limit(
        len(get_hierarchy(model.terms).states),
        limits.HIERARCHY_STATES,
        "admissible sets of interacting terms",
        advice,
    )
