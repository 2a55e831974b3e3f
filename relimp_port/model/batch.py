"""`ModelBatch`: models with the same terms, which are computed together."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np
import pandas as pd

from relimp_port.arrays import FloatArray, IntArray
from relimp_port.model.model import Model
from relimp_port.model.moments import Moments
from relimp_port.model.response_moments import ResponseMoments
from relimp_port.model.row_weights import RowWeights

if TYPE_CHECKING:
    from relimp_port.families.scorer import SubsetScorer


@dataclass(frozen=True, eq=False)
class ModelBatch:
    """Members that share the terms and the family of `model`.

    With neither `row_weights` nor `stacked_moments`, the one member is `model` itself.
    Replicates and folds are `row_weights` on its sample. Groups, responses and simulated
    replicates are `stacked_moments`, which only a family with `uses_moments` accepts.
    The other fields are set where the members differ from the model.
    """

    model: Model
    row_weights: RowWeights | None = None
    stacked_moments: Moments | ResponseMoments | None = None
    member_nobs: IntArray | None = None
    member_dropped: IntArray | None = None
    response_names: pd.Index | None = None

    def __len__(self) -> int:
        members = self.stacked_moments if self.row_weights is None else self.row_weights
        return 1 if members is None else len(members)

    @cached_property
    def moments(self) -> Moments:
        if self.row_weights is not None:
            sample = self.model.require_sample("Resampling")
            return sample.compute_reweighted_moments(self.model.moments, self.row_weights)
        if isinstance(self.stacked_moments, ResponseMoments):
            return self.stacked_moments.to_dense()
        return self.model.moments if self.stacked_moments is None else self.stacked_moments

    @property
    def is_single_model(self) -> bool:
        return self.row_weights is None and self.stacked_moments is None

    @property
    def response_variance(self) -> FloatArray:
        if isinstance(self.stacked_moments, ResponseMoments):
            return self.stacked_moments.extract_response_moments().response_variance
        return self.moments.response_variance

    def get_response_name(self, member: int) -> str:
        names = self.response_names
        return self.model.response if names is None else str(names[member])

    @property
    def nobs(self) -> IntArray:
        """Each member's row count; 0 for a covariance matrix without `n`."""
        return self._broadcast_count(self.member_nobs, self.model.nobs or 0)

    @property
    def dropped(self) -> IntArray:
        return self._broadcast_count(self.member_dropped, self.model.dropped)

    def _broadcast_count(self, member_counts: IntArray | None, model_count: int) -> IntArray:
        return np.full(len(self), model_count) if member_counts is None else member_counts

    def select_members(self, members: slice | IntArray) -> Self:
        if self.is_single_model:
            return self
        weights, moments = self.row_weights, self.stacked_moments
        return replace(
            self,
            row_weights=None if weights is None else weights.select_members(members),
            stacked_moments=None if moments is None else moments.select_members(members),
            member_nobs=None if self.member_nobs is None else self.member_nobs[members],
            member_dropped=None if self.member_dropped is None else self.member_dropped[members],
            response_names=None if self.response_names is None else self.response_names[members],
        )

    def extract_model(self, member: int) -> Model:
        """Return one member of `stacked_moments` as a model without rows."""
        if self.is_single_model:
            return self.model
        batch = self.select_members(slice(member, member + 1))
        nobs, dropped = int(batch.nobs[0]), int(batch.dropped[0])
        moments = replace(batch.moments, origin=batch.moments.origin.ravel())
        response = self.get_response_name(member)
        return replace(
            self.model, response=response, moments=moments, nobs=nobs, dropped=dropped, sample=None
        )

    def build_scorer(self) -> SubsetScorer:
        """Fit the members. A failed fit raises for one model, and is NaN in a larger batch."""
        scorer = self.model.family.build_scorer(self)
        if self.is_single_model:
            scorer.validate_fit()
        return scorer


class KeyedBatch(NamedTuple):
    """Valid members with their indices in a collection's keys, and errors by such an index."""

    key_indices: IntArray
    batch: ModelBatch
    errors: dict[int, str]


@dataclass(frozen=True, eq=False)
class ModelCollection:
    """The models of one call with `by` or with several responses.

    `batches` covers the members that vectorised validation could decide on. `build_model`
    builds any member as a single call would, or raises its error.
    """

    keys: pd.Index
    build_model: Callable[[int], Model]
    batches: Iterable[KeyedBatch] = ()
    unassigned_count: int = 0
