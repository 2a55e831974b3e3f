"""Detect a row of totals, means or other statistics from its values or its label."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

import numpy as np

from relimp_port.arrays import FloatArray
from relimp_port.errors import RelimpError
from relimp_port.formula.variables import LOOKS_NUMERIC
from relimp_port.io.row_profiles import Candidates, RowProfile

_MAX_COINCIDENCE_PROBABILITY = 1e-6
_MIN_CELL_PROBABILITY = 3e-4  # One cell is never sufficient evidence.
_WEAK_PROBABILITY = 0.25  # Of all matches in coarse columns together, which may be correlated.
_APPROXIMATE_TOTAL_TOLERANCE = 0.06
_MIN_BODY_ROW_COUNT = 8  # For approximate totals and for counts.
_SUMMARY_LABEL = re.compile(r"(?i)((grand )?totals?|sum|mean|average|median):?")


def _get_rounding_unit(value: float) -> float:
    """Return the unit of the last decimal digit of `value`."""
    decimal_count = next((k for k in range(10) if round(value, k) == value), 10)
    return max(10.0**-decimal_count, 1e-9 * abs(value))


def _match_total(value: float, total: float, count: float, column: FloatArray) -> float | None:
    """Return the probability that `value` equals `total` by chance, or None if it differs."""
    unit = _get_rounding_unit(value)
    # A total may have been computed before its terms were rounded.
    tolerance = unit / 2 + (unit < 1) * min(unit * math.sqrt(count) / 2, 0.01 * abs(value))
    if not value or not abs(value - total) <= tolerance:
        return None
    probability = 2 * tolerance / abs(value)
    is_outlier = abs(value) > 5 * np.median(abs(column))
    return 1.0 if probability > 0.05 else probability * (0.1 if is_outlier else 1)


def _match_statistic(value: float, statistic: float, column: FloatArray) -> float | None:
    """Return the probability that `value` is as near `statistic` by chance; None if it differs."""
    unit, distance = _get_rounding_unit(value), abs(value - statistic)
    if not distance <= 0.501 * unit:
        return None
    low, lower_quartile, upper_quartile, high = np.quantile(column, [0, 0.25, 0.75, 1]).tolist()
    # The centre point of a designed experiment is the midrange of each of its factors.
    if not value or lower_quartile == upper_quartile or math.isclose(value, (low + high) / 2):
        return 1.0
    units = sorted(map(_get_rounding_unit, column[:: len(column) // 20 + 1].tolist()))
    resolution = min(unit, units[len(units) // 3])
    probability = max(
        max(resolution, 2 * distance) / min(high - low, 4 * (upper_quartile - lower_quartile)),
        # `column` can hold the cell twice, beside the observation that a maximum repeats.
        (int((column == value).sum()) - 3) / len(column),
        _MIN_CELL_PROBABILITY,
    )
    is_strong = probability < (0.01 if resolution >= 1 else 0.05)
    return probability if is_strong else min(max(probability, _WEAK_PROBABILITY), 1.0)


def _is_summary(cells: Iterable[tuple[float, float, float, float, FloatArray]]) -> bool:
    """Test a row, given each cell's value, total, count, statistic and sample of its column."""
    probabilities, cell_count, total_count, match_count = {}, 0, 0, 0
    weak_probability = 1.0
    for value, total, count, statistic, sample in cells:
        if math.isfinite(value):
            column = np.append(sample[np.isfinite(sample)], value)
            as_total = _match_total(value, total, count, column)
            probability = as_total or _match_statistic(value, statistic, column)
            cell_count, total_count = cell_count + 1, total_count + (as_total is not None)
            match_count += probability is not None
            if probability is not None and probability < _WEAK_PROBABILITY:
                probabilities[value] = probability  # Duplicate columns add no evidence.
            elif probability is not None:
                weak_probability = min(weak_probability, probability)
    return (
        (match_count == cell_count or 2 * total_count > cell_count)
        and len(probabilities) > 1
        and weak_probability * math.prod(probabilities.values()) < _MAX_COINCIDENCE_PROBABILITY
    )


def _find_rounded_summaries(candidates: Candidates, sample: FloatArray) -> Iterator[FloatArray]:
    """Yield the rows that equal totals or other statistics, up to rounding."""
    rows, totals, _, statistics = candidates
    magnitudes = abs(rows)
    tolerances = np.where(rows == rows.round(), 0.501, 0.0501) + 1e-9 * magnitudes
    is_total = (abs(rows - totals) <= tolerances + 0.01 * magnitudes) & (rows != 0)
    cell_counts = np.isfinite(rows).sum(axis=1)
    match_counts = (is_total | (abs(rows - statistics) <= tolerances)).sum(axis=1)
    is_close = (match_counts == cell_counts) | (2 * is_total.sum(axis=1) > cell_counts)
    for index in np.flatnonzero(is_close & (match_counts > 1)):
        if _is_summary(zip(*(a[index].tolist() for a in candidates), sample.T, strict=True)):
            yield rows[index]


def _find_approximate_totals(candidates: Candidates, sample: FloatArray) -> Iterator[FloatArray]:
    """Yield the rows that are far above every other row, and near the totals in most columns."""
    rows, totals, counts, _ = candidates
    is_near = abs(rows - totals) < _APPROXIMATE_TOTAL_TOLERANCE * abs(rows)
    is_near &= counts >= _MIN_BODY_ROW_COUNT
    for index in np.flatnonzero(is_near.sum(axis=1) > 1):
        row = rows[index]
        is_dominant = ~((3 * abs(sample) > abs(row)) & (sample != row)).any(axis=0)
        matches = row[is_near[index] & is_dominant]
        if len(set(matches)) > 1 and 2 * len(matches) > np.isfinite(row).sum():
            yield row


def _find_counts(candidates: Candidates, sample: FloatArray) -> Iterator[FloatArray]:
    """Yield the rows that equal the number of values in every column, and are atypical in two."""
    rows, _, counts, _ = candidates
    is_count = (rows == counts) & (counts >= _MIN_BODY_ROW_COUNT)
    for row in rows[(is_count | np.isnan(rows)).all(axis=1) & (is_count.sum(axis=1) > 1)]:
        is_fractional = 2 * (sample % 1 > 0).sum(axis=0) > len(sample)
        is_isolated = (abs(sample - row) < row / 2).sum(axis=0) < 2
        if ((is_fractional | is_isolated) & np.isfinite(row)).sum() > 1:
            yield row


def _find_summaries(profile: RowProfile) -> Iterator[FloatArray]:
    candidates, sample = profile.list_table_candidates(), profile.build_sample()
    yield from _find_rounded_summaries(profile.list_subtotal_candidates(), sample)
    yield from _find_rounded_summaries(candidates, sample)
    yield from _find_approximate_totals(candidates, np.vstack([sample, profile.bounds]))
    yield from _find_counts(candidates, sample)


def refuse_summary_values(profiles: Iterable[RowProfile | None]) -> None:
    """Refuse a table with a row that holds statistics of other rows."""
    if not (present := [profile for profile in profiles if profile is not None]):
        return
    with np.errstate(all="ignore"):
        row = next(_find_summaries(RowProfile.concatenate(present)), None)
    if row is not None:
        shown = ", ".join(f"{value:.10g}" for value in row[:6] if value == value)
        raise RelimpError(
            f"the row with the values {shown} holds the totals or means of other rows, or a "
            "statistic such as their count or maximum. Remove every summary row. If it is an "
            "observation, read the file with pandas instead."
        )


def _is_data_row(row: Sequence[str]) -> bool:
    """Return whether `row` has several filled cells and a number, unlike a blank row or a note."""
    cells = list(filter(None, row))
    return len(cells) > 1 and any(LOOKS_NUMERIC.fullmatch(cell[:100]) for cell in cells)


def refuse_summary_label(rows: Iterator[Sequence[str]], sample: Iterable[Sequence[str]]) -> None:
    """Refuse a last data row that is labelled as a summary. `rows` is in reverse order."""
    last_row = next(filter(_is_data_row, rows), ())
    label = next(filter(None, last_row), "")
    other_rows = chain((row for row in sample if row != last_row), rows)
    if _SUMMARY_LABEL.fullmatch(label) and not any(label in row for row in other_rows):
        raise RelimpError(
            f"its last row starts with {label!r}, so it summarises the other rows. Remove that "
            "row, or rename it if it is an observation."
        )
