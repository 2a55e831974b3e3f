"""Base classes for the families that fit each subset separately."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from relimp_port import limits
from relimp_port.arrays import BoolArray, FloatArray, IntArray
from relimp_port.errors import RelimpError, format_names
from relimp_port.families.base import Family, LmgCost
from relimp_port.families.order_sampling import estimate_order_count
from relimp_port.families.scorer import SubsetScorer
from relimp_port.kernels.threads import raise_if_cancelled
from relimp_port.model.batch import ModelBatch
from relimp_port.model.hierarchy import get_hierarchy
from relimp_port.model.model import Model
from relimp_port.model.row_weights import ResampledWeights

# The typical standard deviation of one order's estimate of a share.
_ORDER_DEVIATION = 1e-2
# A statsmodels fit to 1,000 rows. A user's function is assumed to cost the same.
_EXTERNAL_FIT_SECONDS = 1e-2


class RefittingScorer(SubsetScorer):
    """A subclass needs only `score_members`."""

    @abstractmethod
    def score_members(self, included: BoolArray, members: IntArray) -> FloatArray:
        """Map (subset, term) to (subset, member), for the given members only."""

    def score_subsets(self, included: BoolArray) -> FloatArray:
        return self.score_members(included, np.arange(len(self)))

    def compute_prefix_gains(self, member: int, orders: IntArray) -> FloatArray:
        """Score each distinct prefix once, all in one call."""
        term_count = orders.shape[1]
        prefixes = np.argsort(orders, axis=1)[:, None] <= np.arange(term_count)[:, None]
        subsets, indices = np.unique(prefixes.reshape(-1, term_count), axis=0, return_inverse=True)
        scores = self.score_members(subsets, np.array([member]))[:, 0]
        return np.asarray(scores[indices].reshape(orders.shape) - self.baseline[member])

    def select_columns(self, included: BoolArray) -> BoolArray:
        """Map (subset, term) to (subset, design column), with the `always` columns."""
        is_selected = np.ones((len(included), len(self.batch.model.column_names)), dtype=bool)
        is_selected[:, self.terms.columns] = np.repeat(included, self.terms.widths, axis=1)
        return is_selected

    def list_term_labels(self, is_included: BoolArray) -> tuple[str, ...]:
        """Return the `always` terms and then the subset's, with each group as its members."""
        shared = [self.terms.shared[index] for index in np.flatnonzero(is_included)]
        terms = [*self.terms.always, *shared]
        return tuple(label for term in terms for label in term.members or [term.label])

    def format_subset(self, is_included: BoolArray) -> str:
        labels = self.list_term_labels(is_included)
        return f"the subset ({format_names(labels, 100)})" if labels else "the empty subset ()"


class ExternalScorer(RefittingScorer):
    """Scores one subset at a time with another library's code, and never the same one twice."""

    fits_per_block = 8

    def __init__(self, batch: ModelBatch) -> None:
        super().__init__(batch)
        self.sample = batch.model.require_sample(f"A {batch.model.family.description} model")
        self._scores: dict[tuple[int, bytes], float] = {}
        weights = batch.row_weights
        if isinstance(weights, ResampledWeights) and weights.scale is not None:
            # A factor that is the same in every stratum changes no estimate.
            weights = replace(weights, scale=weights.scale / weights.scale[0])
        multipliers = np.ones((1, len(self.sample))) if weights is None else weights.to_dense()
        self._row_counts = np.rint(multipliers).astype(np.intp)
        if not np.allclose(self._row_counts, multipliers, rtol=0, atol=1e-9):
            raise RelimpError(
                f"A {batch.model.family.description} model is refitted on repeated rows, but "
                "Rao-Wu resampling of unequal strata gives fractional weights. Pass `design` with "
                'resampling="naive".'
            )

    @abstractmethod
    def build_subset_function(self, member: int, rows: IntArray) -> Callable[[BoolArray], float]:
        """Return the function that scores a subset on the member's `rows`, which may repeat."""

    def score_members(self, included: BoolArray, members: IntArray) -> FloatArray:
        scores = np.empty((len(included), len(members)))
        for column, member in enumerate(members.tolist()):
            rows = np.repeat(np.arange(len(self.sample)), self._row_counts[member])
            score_subset = self.build_subset_function(member, rows)
            for index, is_included in enumerate(included):
                if (key := (member, is_included.tobytes())) not in self._scores:
                    raise_if_cancelled()
                    self._scores[key] = score_subset(is_included)
                scores[index, column] = self._scores[key]
        return scores


@dataclass(frozen=True)
class ExternalFamily(Family):
    """A family whose scorer is an `ExternalScorer`."""

    max_exact_terms = limits.EXACT_REFITTED_TERMS

    def estimate_lmg_cost(self, model: Model, tolerance: float) -> LmgCost:
        fit_seconds = _EXTERNAL_FIT_SECONDS * max((model.nobs or 0) / 1000, 1)
        return estimate_refitting_cost(model, tolerance, fit_seconds)

    def estimate_member_size(self, model: Model) -> int:
        """A large size keeps the blocks of replicates small, so that progress is smooth."""
        return max(super().estimate_member_size(model), 1 << 17)


def estimate_refitting_cost(model: Model, tolerance: float, fit_seconds: float) -> LmgCost:
    sampled_fit_count = estimate_order_count(_ORDER_DEVIATION, tolerance) * len(model.terms)
    exact_fit_count = get_hierarchy(model.terms).subset_count
    return LmgCost(exact_fit_count * fit_seconds, sampled_fit_count * fit_seconds)
