"""`Check`: one quantity's value in R and in Python, and the verdict."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from relimp_port.arrays import FloatArray

type Verdict = Literal["agreed", "deliberate", "differed", "not checked"]

_MAX_ERROR_LENGTH = 300


@dataclass(frozen=True)
class Check:
    """The fields are the columns of `Verification.to_frame`; `ours` is Python's value."""

    function: str
    quantity: str
    verdict: Verdict
    r: float = np.nan
    ours: float = np.nan
    difference: float = np.nan
    tolerance: float = np.nan
    reason: str = ""


# A comparison queues its R calls and returns this, to be called once all calls are queued.
type DeferredComparison = Callable[[], list[Check]]


@dataclass(frozen=True)
class ROutcome:
    """The value or the error message of one R call."""

    value: Any = None
    error: str = ""

    @property
    def short_error(self) -> str:
        return self.error.strip()[:_MAX_ERROR_LENGTH]

    def get_numbers(self, count: int) -> FloatArray:
        """Return the value as an array, which is all NaN unless it has `count` elements."""
        values = np.array(self.value if self.value is not None else [], dtype=float)
        return values if values.shape == (count,) else np.full(count, np.nan)

    def get_item(self, key: str) -> ROutcome:
        return self if self.value is None else ROutcome(self.value[key])


def compute_differences(actual: ArrayLike, expected: ArrayLike) -> FloatArray:
    """Return differences that are absolute up to 1 and relative above. NaN equals only NaN."""
    left, right = np.asarray(actual, dtype=float), np.asarray(expected, dtype=float)
    with np.errstate(invalid="ignore"):
        scaled = np.abs(left - right) / np.maximum(np.abs(right), 1)
    is_equal = (left == right) | (np.isnan(left) & np.isnan(right))
    return np.where(is_equal, 0, np.where(np.isnan(scaled), np.inf, scaled))


def is_close(actual: FloatArray, expected: ROutcome, tolerance: float | FloatArray) -> bool:
    differences = compute_differences(actual, expected.get_numbers(len(actual)))
    return not expected.error and bool(np.all(differences <= tolerance))


def compare_values(
    function: str,
    quantities: Sequence[str],
    actual: ArrayLike,
    expected: ROutcome,
    tolerance: float | FloatArray,
    known_difference: str = "",
) -> list[Check]:
    """Return a check for each quantity. Pass `known_difference` only if it has been confirmed."""
    values, r_values = np.asarray(actual, dtype=float), expected.get_numbers(len(quantities))
    is_agreed = (compute_differences(values, r_values) <= tolerance) & (not expected.error)
    absolute_tolerances = tolerance * np.fmax(np.abs(r_values), 1)
    verdict: Verdict = "deliberate" if known_difference else "differed"
    reason = known_difference or (expected.error and f"R stopped: {expected.short_error}")
    columns = (array.tolist() for array in (is_agreed, r_values, values, absolute_tolerances))
    return [
        Check(function, quantity, "agreed", r, value, value - r, allowed)
        if agrees
        else Check(function, quantity, verdict, r, value, value - r, allowed, reason)
        for quantity, agrees, r, value, allowed in zip(quantities, *columns, strict=True)
    ]


def skip_check(function: str, reason: str, quantity: str = "all") -> list[Check]:
    return [Check(function, quantity, "not checked", reason=reason)]


def skip_comparison(function: str, reason: str, quantity: str = "all") -> DeferredComparison:
    return lambda: skip_check(function, reason, quantity)
