"""`Family`: everything that depends on the kind of model."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

from numpy.typing import NDArray

from relimp_port.arrays import FloatArray, IntArray
from relimp_port.errors import RelimpError
from relimp_port.families.scorer import SubsetScorer
from relimp_port.families.statistics import Statistic
from relimp_port.formula.algebra import Formula
from relimp_port.formula.syntax import Node
from relimp_port.formula.variables import Factor, Variable, format_non_numeric_values
from relimp_port.model.batch import ModelBatch
from relimp_port.model.frame import ModelFrame
from relimp_port.model.least_squares import solve_standardized_slopes
from relimp_port.model.model import Model


@dataclass(frozen=True, eq=False)
class EncodedResponse:
    """The last column, the weights and the auxiliary arrays of the model's `Sample`."""

    values: FloatArray
    weights: FloatArray | None
    auxiliary: frozendict[str, NDArray[Any]] = field(default_factory=frozendict)


class LmgCost(NamedTuple):
    """Estimated seconds for one member. They use no timer, so that results are reproducible."""

    exact_seconds: float
    sampled_seconds: float


class HoldoutScores(NamedTuple):
    r2_cv: float
    predictive_r2: float


@dataclass(frozen=True)
class Family(ABC):
    """A kind of model, with the statistic that its terms share."""

    statistic: Statistic

    name: ClassVar[str]
    # The adjective in "a logistic model".
    description: ClassVar[str]
    # The valid values of `statistic`; the first is the default.
    statistics: ClassVar[tuple[Statistic, ...]]
    default_tolerance: ClassVar[float] = 5e-4
    max_exact_terms: ClassVar[int]
    # Whether the moments are sufficient statistics, so that the rows are not needed.
    uses_moments: ClassVar[bool] = False
    # Whether the scorer fits the sample's columns, so that a column added to them counts.
    uses_design_columns: ClassVar[bool] = True
    # Whether `cbind(a, b)` is one response, not two models.
    has_matrix_response: ClassVar[bool] = False

    @property
    def linear_statistic(self) -> Statistic | None:
        """What the scorer's `linear_form` divides; None if it has no such form."""
        return None

    @property
    def has_least_squares_coefficients(self) -> bool:
        return self.linear_statistic == self.statistic

    def list_auxiliary_nodes(self, formula: Formula) -> list[Node]:
        """Return further expressions for the model frame to evaluate."""
        return []

    @abstractmethod
    def encode_response(self, frame: ModelFrame) -> EncodedResponse: ...

    @abstractmethod
    def build_scorer(self, batch: ModelBatch) -> SubsetScorer: ...

    @abstractmethod
    def estimate_lmg_cost(self, model: Model, tolerance: float) -> LmgCost:
        """Called only for at most `max_exact_terms` terms."""

    def estimate_member_size(self, model: Model) -> int:
        """Return the number of doubles that a scorer holds for each member."""
        row_count = 0 if self.uses_moments else model.nobs or 0
        return (len(model.column_names) + 2) ** 2 + row_count

    def get_cluster_indices(self, model: Model) -> IntArray | None:
        """Return each row's cluster, from 0, if resampling must keep clusters whole."""
        return None

    def compute_standardized_slopes(self, model: Model) -> FloatArray:
        """Return the full model's coefficient for one standard deviation of each column."""
        return solve_standardized_slopes(model.moments)[0].ravel()

    def cross_validate(self, model: Model, fold_indices: IntArray) -> HoldoutScores:
        """Score the held-out predictions. The folds are numbered from 0, and none is empty."""
        raise RelimpError(f"Cross-validation is not defined for a {self.description} model.")


def require_numeric(description: str, variable: Variable) -> FloatArray:
    """Return the one numeric column of `variable`, which `description` names in errors."""
    if isinstance(variable, Factor):
        raise RelimpError(
            f"{description} must be numeric; got text or categories such as "
            f'{format_non_numeric_values(variable)}. Correct them, or use family="binomial" '
            "for a yes/no response."
        )
    if variable.values.ndim > 1:
        raise RelimpError(f"{description} must be one numeric column. Remove the poly().")
    return variable.values
