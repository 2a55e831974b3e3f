"""`VerificationCase`: one model under verification, and its counterpart in R."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from r_reference import Code, format_call
from relimp_port.design.sources import DataSource, TableSource
from relimp_port.errors import RelimpError
from relimp_port.model.model import Model
from relimp_port.parity import tolerances
from relimp_port.parity.r_data import RData
from relimp_port.parity.r_session import PendingOutcome, RSession
from relimp_port.parity.request import VerificationRequest

# The R variables of the current case: its model, and the same model as an `lm` fit.
R_MODEL, R_FIT = Code("model"), Code("fit")

# Rows times squared columns, summed over `lm` fits: about a minute of R's time.
_WORK_BUDGET = 3 * 10**10
_MIN_EFFECTIVE_ROW_COUNT, _COLUMN_OVERHEAD = 2000, 5


@dataclass(frozen=True, eq=False)
class VerificationContext:
    """What the cases of one call share. `fitter` is the result of `RSession.describe_fitter`."""

    source: DataSource
    request: VerificationRequest
    session: RSession
    data: RData | None
    fitter: dict[str, Any]
    _results: dict[Hashable, Any] = field(default_factory=dict, init=False)

    def call_function(self, function: Callable[..., Any], **options: Any) -> Any:
        """Call a public function once for all cases, as a user would."""
        if (key := (function, frozendict(options))) not in self._results:
            spec = self.source.spec
            self._results[key] = function(
                self,
                by=spec.by or None,
                always=spec.always,
                groups=spec.groups,
                missing=spec.missing,
                **options,
            )
        return self._results[key]


@dataclass(frozen=True, eq=False)
class VerificationCase:
    """`model` has `always`, `groups` and a fit's own terms applied; `source` has none of them.

    `key` identifies the model among the `case_count` of a source that has many.
    """

    context: VerificationContext
    source: DataSource
    model: Model
    key: Hashable = None
    case_count: int = 1

    @property
    def request(self) -> VerificationRequest:
        return self.context.request

    @property
    def session(self) -> RSession:
        return self.context.session

    @cached_property
    def formula_model(self) -> Model:
        return self.source.build_formula_model()

    @cached_property
    def metrics(self) -> list[str]:
        return self.request.list_metrics(self.model)

    @property
    def has_fitted_terms(self) -> bool:
        """Whether R receives a fit's design columns, which do not show how they form terms."""
        source = self.context.source
        return isinstance(source, TableSource) and source.terms is not None

    @property
    def non_lm_feature(self) -> str:
        """What prevents a plain `lm` fit from representing the model, or ""."""
        family, missing = self.model.family, self.source.spec.missing
        if not family.has_least_squares_coefficients:
            return f"a {family.description} model's {family.statistic.symbol}"
        if not isinstance(self.source, TableSource):
            return "a covariance matrix"
        return "" if missing == "listwise" else f"missing={missing!r}"

    @cached_property
    def tolerance(self) -> float:
        return self.compute_tolerance(tolerances.DEFAULT)

    def compute_tolerance(self, base: float, unit: float = 1) -> float:
        if self.source.formula.random_terms:
            base = max(base, tolerances.REML)
        elif not self.model.family.uses_moments or self.source.spec.missing == "em":
            base = max(base, tolerances.ITERATIVE)
        return tolerances.compute_model_tolerance(self.model, base, unit)

    def compute_result(self, function: Callable[..., Any], **options: Any) -> Any:
        """Return this model's part of the result of a public function."""
        result = self.context.call_function(function, **options)
        if not self.context.source.has_many_models:
            return result
        if self.key in result.skipped:
            raise RelimpError(result.skipped[self.key])
        return result[self.key]

    def queue_call(self, function: str, *arguments: Any, **keywords: Any) -> PendingOutcome:
        return self.session.queue(function, format_call(function, *arguments, **keywords))

    def get_term_numbers(self, columns: tuple[int, ...]) -> list[int]:
        """Return R's numbers of the formula's terms that `columns` belong to, in their order."""
        terms = self.formula_model.terms.shared
        numbers = {term.columns[0]: number for number, term in enumerate(terms, 1)}
        return [numbers[column] for column in columns if column in numbers]

    def is_within_budget(self, fit_count: int) -> bool:
        row_count = 0 if self.model.sample is None else len(self.model.sample)
        column_count = len(self.model.column_names) + _COLUMN_OVERHEAD
        work = max(row_count, _MIN_EFFECTIVE_ROW_COUNT) * column_count**2
        cost = int(self.context.fitter["cost"])
        return fit_count * work * cost * self.case_count <= _WORK_BUDGET

    @property
    def can_enumerate_subsets(self) -> bool:
        return self.is_within_budget(1 << len(self.model.terms))
