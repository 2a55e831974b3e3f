"""`SubsetScorer`: the fit statistic of any subset of the terms, for each member of a batch."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import cached_property
from typing import ClassVar, NamedTuple, Self

import numpy as np

from relimp_port.arrays import BoolArray, FloatArray, IntArray
from relimp_port.kernels.threads import split_range
from relimp_port.model.batch import ModelBatch
from relimp_port.model.hierarchy import enumerate_admissible_masks, get_hierarchy
from relimp_port.model.least_squares import LinearSystem
from relimp_port.model.moments import Moments
from relimp_port.progress import ProgressCallback

type SizeSums = Iterator[tuple[IntArray, FloatArray]]


class LinearForm(NamedTuple):
    """A linear model whose shares, times `scale`, divide the statistic `r2`."""

    system: LinearSystem
    scale: FloatArray
    r2: FloatArray


class SubsetScorer(ABC):
    """A subclass needs only `score_subsets`. It overrides the rest for speed.

    A subset's score is the statistic of the model with it and the `always` terms. Its gain
    is that score minus the score of the empty subset.
    """

    # Whether threads can sample the orders of different members at once.
    is_thread_safe: ClassVar[bool] = False
    # The number of fits between two progress reports.
    fits_per_block = 512

    def __init__(self, batch: ModelBatch) -> None:
        self.batch = batch
        self.terms = batch.model.terms
        self.is_monotone = batch.model.family.statistic.is_monotone

    def __len__(self) -> int:
        return len(self.batch)

    @abstractmethod
    def score_subsets(self, included: BoolArray) -> FloatArray:
        """Map (subset, term) to (subset, member). A failed fit is NaN."""

    def validate_fit(self) -> None:  # noqa: B027  # Most families have nothing to check.
        """Raise if the fit of a batch of one has no valid solution."""

    @cached_property
    def baseline(self) -> FloatArray:
        return self.score_subsets(np.zeros((1, len(self.terms)), dtype=bool)).ravel()

    @cached_property
    def r2(self) -> FloatArray:
        return self.score_subsets(np.ones((1, len(self.terms)), dtype=bool)).ravel()

    @property
    def r2_decomp(self) -> FloatArray:
        return self.clip_gains(self.r2 - self.baseline)

    @property
    def r2_conditional(self) -> FloatArray | None:
        """The full model's statistic with its random effects, if it has any."""
        return None

    @property
    def is_undefined(self) -> BoolArray:
        """Whether a member has no statistic at all, as with a constant response."""
        return np.isnan(self.r2)

    @property
    def defect_counts(self) -> IntArray:
        """A replicate is degenerate if its count is above that of the data."""
        return self.is_undefined.astype(int)

    @property
    def linear_form(self) -> LinearForm:
        """Implemented if the family has a `linear_statistic`."""
        raise NotImplementedError

    @property
    def control_moments(self) -> Moments | None:
        """The moments of a linear model whose R² is a control variate for sampled orders."""
        return None

    def relax_precision(self, tolerance: float) -> Self:
        """Return a scorer whose errors need only be small beside `tolerance`."""
        return self

    def clip_gains(self, gains: FloatArray) -> FloatArray:
        """Remove the negative rounding error from the gains of a monotone statistic."""
        return np.maximum(gains, 0) if self.is_monotone else gains

    def compute_first_gains(self) -> FloatArray:
        return (self.score_subsets(np.eye(len(self.terms), dtype=bool)) - self.baseline).T

    def compute_last_gains(self) -> FloatArray:
        return (self.r2 - self.score_subsets(~np.eye(len(self.terms), dtype=bool))).T

    def choose_tail_length(self) -> int:
        """Return how many of the last free terms `sum_gains_by_size` should sum over."""
        return 0

    def sum_gains_by_size(
        self, head: list[int], tail: list[int], report_progress: ProgressCallback
    ) -> SizeSums:
        """Yield blocks that cover each admissible subset of the terms in `head`.

        A block is their masks, and the gains of their extensions by `tail`, summed as in
        `sum_r2_by_size`, with shape (term, size, subset, member).
        """
        masks = enumerate_admissible_masks(self.terms, head)
        for block in split_range(len(masks), self.fits_per_block // len(self)):
            included = masks[block, None] >> np.arange(len(self.terms)) & 1 == 1
            gains = self.score_subsets(included) - self.baseline
            report_progress(len(included) / len(masks))
            yield masks[block], gains[None, None]

    def compute_gain_table(self, report_progress: ProgressCallback) -> FloatArray:
        """Return each subset's gain by its mask, as (subset, member); NaN if inadmissible."""
        order = get_hierarchy(self.terms).enumeration_order
        table = np.full((1 << len(order), len(self)), np.nan)
        for masks, sums in self.sum_gains_by_size(order, [], report_progress):
            table[masks] = sums[0, 0]
        return table

    def compute_prefix_gains(self, member: int, orders: IntArray) -> FloatArray:
        """Return the gain of the first 1, 2, ... terms of each order, as (order, position)."""
        if len(self) > 1:
            return self._get_member_scorer(member).compute_prefix_gains(0, orders)
        positions = np.argsort(orders, axis=1)
        scores = [self.score_subsets(positions <= last)[:, 0] for last in range(orders.shape[1])]
        return np.transpose(scores) - self.baseline

    def _get_member_scorer(self, member: int) -> SubsetScorer:
        return self.batch.select_members(slice(member, member + 1)).build_scorer()

    def compute_order_gains(
        self, member: int, orders: IntArray, position_totals: FloatArray | None
    ) -> FloatArray:
        """Return an unbiased estimate of LMG from each order, as (order, term).

        Add each term's gain at each position, weighted, to `position_totals[0]`, and the
        weight to `position_totals[1]`.
        """
        order_count, term_count = orders.shape
        # The rotations of an order put each term at each position.
        is_rotated = position_totals is not None and not self.terms.constrained
        shifts = range(term_count if is_rotated else 1)
        orders = np.concatenate([np.roll(orders, shift, axis=1) for shift in shifts])
        steps = np.diff(self.compute_prefix_gains(member, orders), axis=1, prepend=0)
        if position_totals is not None:
            np.add.at(position_totals[0], (orders, np.arange(term_count)), steps)
            np.add.at(position_totals[1], (orders, np.arange(term_count)), 1)
        gains = np.take_along_axis(steps, np.argsort(orders, axis=1), axis=1)
        return np.asarray(gains.reshape(-1, order_count, term_count).mean(axis=0))
