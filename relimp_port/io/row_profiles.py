"""Column statistics of a table, accumulated over its blocks, and the rows that may repeat them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from relimp_port.arrays import FloatArray

_MAX_COLUMN_COUNT = 16
_LEADING_ROW_COUNT = 200  # Searched for subtotals.
_EDGE_ROW_COUNT = 10  # Searched for statistics, at each end of the table.
_MIN_SUMMARIZED_COUNT = 3
# Each edge row, paired with each number of edge rows that the summary may exclude.
_EDGE_CUTS, _EDGE_ROWS = np.tril_indices(_EDGE_ROW_COUNT)


class Candidates(NamedTuple):
    """Rows, each with the totals, counts and one other statistic of the rows it may summarise."""

    rows: FloatArray
    totals: FloatArray
    counts: FloatArray
    statistics: FloatArray


@dataclass(frozen=True)
class RowProfile:
    """`moments` has each column's count, sum and sum of squares.

    `bounds` has the minima and maxima of the rows above `trailing_rows`.
    """

    moments: FloatArray
    bounds: FloatArray
    leading_rows: FloatArray
    trailing_rows: FloatArray
    extreme_rows: FloatArray

    @classmethod
    def from_columns(cls, columns: Sequence[FloatArray]) -> Self | None:
        if len(columns) < 2 or not len(columns[0]):
            return None
        values = np.array(columns[:_MAX_COLUMN_COUNT])
        is_finite = np.isfinite(values)
        if is_finite.all():
            finite, counts = values, np.full(len(values), float(values.shape[1]))
        else:
            finite, counts = np.where(is_finite, values, 0), is_finite.sum(axis=1, dtype=float)
        with np.errstate(all="ignore"):
            moments = np.array([counts, finite.sum(axis=1), np.einsum("ij,ij->i", finite, finite)])
        rows = values.T
        return cls(
            moments,
            _compute_bounds(rows[:-_EDGE_ROW_COUNT]),
            rows[:_LEADING_ROW_COUNT].copy(),
            rows[-_EDGE_ROW_COUNT:].copy(),
            rows[abs(finite[:3]).argmax(axis=1)],
        )

    @classmethod
    def concatenate(cls, profiles: Sequence[Self]) -> Self:
        if len(profiles) == 1:
            return profiles[0]
        trailing_rows = np.vstack([profile.trailing_rows for profile in profiles])
        bounds = [profile.bounds for profile in profiles]
        return cls(
            np.sum([profile.moments for profile in profiles], axis=0),
            _compute_bounds(np.vstack([*bounds, trailing_rows[:-_EDGE_ROW_COUNT]])),
            np.vstack([profile.leading_rows for profile in profiles])[:_LEADING_ROW_COUNT],
            trailing_rows[-_EDGE_ROW_COUNT:],
            np.vstack([profile.extreme_rows for profile in profiles]),
        )

    def build_sample(self) -> FloatArray:
        """Return the leading and trailing rows, each once."""
        later_count = int(self.moments[0].max()) - len(self.leading_rows)
        return np.vstack([self.leading_rows, self.trailing_rows[::-1][: max(later_count, 0)]])

    def list_subtotal_candidates(self) -> Candidates:
        """Pair each leading row with the rows above it."""
        counts, totals, _ = _accumulate_moments(self.leading_rows[:-1])
        return _build_candidates(self.leading_rows[1:], totals, counts, np.nan * totals)

    def list_table_candidates(self) -> Candidates:
        """Pair each edge row and each extreme row with the body of the table."""
        return Candidates(*map(np.concatenate, zip(*self._iterate_candidates(), strict=True)))

    def _iterate_candidates(self) -> Iterator[Candidates]:
        rows = self.extreme_rows
        counts = self.moments[0] - np.isfinite(rows)
        yield _build_candidates(rows, self.moments[1] - rows, counts, np.nan * rows)
        is_present = len(self.trailing_rows) > _EDGE_CUTS
        cuts, indices = _EDGE_CUTS[is_present], _EDGE_ROWS[is_present]
        for edge in (self.leading_rows[:_EDGE_ROW_COUNT], self.trailing_rows[::-1]):
            rows = edge[indices]
            counts, totals, squares = self.moments[:, None] - _accumulate_moments(edge)[:, cuts]
            yield _build_candidates(rows, totals, counts, totals / counts)
        # The other statistics are searched for at the end of the table only.
        variances = (squares - totals**2 / counts) / (counts - 1)
        yield _build_candidates(rows, np.nan * totals, counts, np.sqrt(variances))
        if self._may_end_with_medians():
            yield _build_candidates(rows, np.nan * totals, counts, self._compute_medians()[cuts])
        for ufunc, bound in zip((np.fmin, np.fmax), self.bounds, strict=True):
            bounds = ufunc.accumulate(np.vstack([bound, self.trailing_rows[:-1]]))[::-1][cuts]
            is_equal = ((rows == bounds) | np.isnan(rows)).all(axis=1)
            # The last cut is skipped, as the row above it is not kept.
            for index in np.flatnonzero(is_equal & (cuts < _EDGE_ROW_COUNT - 1)):
                # An observation that is recorded twice can equal the minima or the maxima.
                row = rows[index, None]
                if all((row == kept).all(axis=1).sum() < 2 for kept in (edge, self.leading_rows)):
                    yield _build_candidates(row, np.nan * row, counts[index, None], row)

    def _may_end_with_medians(self) -> bool:
        """Return whether all rows are kept, and a trailing one is central in every column."""
        counts, rows = self.moments[0], self.trailing_rows
        if counts.max() > len(self.leading_rows):
            return False
        ranks = counts // 2 + np.array([[-_EDGE_ROW_COUNT], [_EDGE_ROW_COUNT]])
        indices = ranks.clip(0, (counts - 1).clip(0)).astype(np.intp)
        lower, upper = np.take_along_axis(np.sort(self.leading_rows, axis=0), indices, axis=0)
        return not ((rows < lower) | (rows > upper)).any(axis=1).all()

    def _compute_medians(self) -> FloatArray:
        """Return the medians of the table without its last 1, 2, ... rows."""
        rows, cut_count = self.leading_rows, len(self.trailing_rows)
        is_kept = np.arange(len(rows)) < len(rows) - 1 - np.arange(cut_count)[:, None]
        ordered = np.sort(np.where(is_kept[:, :, None], rows, np.nan), axis=1)
        counts = (~np.isnan(ordered)).sum(axis=1, keepdims=True)
        middle_indices = np.hstack([(counts - 1) // 2, counts // 2])
        return np.asarray(np.take_along_axis(ordered, middle_indices, axis=1).mean(axis=1))


def _build_candidates(
    rows: FloatArray, totals: FloatArray, counts: FloatArray, statistics: FloatArray
) -> Candidates:
    mask = np.where(counts < _MIN_SUMMARIZED_COUNT, np.nan, 1)
    return Candidates(rows, totals * mask, counts, statistics * mask)


def _compute_bounds(rows: FloatArray) -> FloatArray:
    return np.array([ufunc.reduce(rows, axis=0, initial=np.nan) for ufunc in (np.fmin, np.fmax)])


def _accumulate_moments(rows: FloatArray) -> FloatArray:
    is_finite = np.isfinite(rows)
    finite = np.where(is_finite, rows, 0)
    return np.array([is_finite, finite, finite**2]).cumsum(axis=1)
