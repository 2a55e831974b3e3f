"""Assertions that report the largest difference."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from relimp_port.parity import tolerances
from relimp_port.parity.checks import compute_differences
from relimp_port.parity.record import Verification
from relimp_port.parity.verification import verify


def assert_close(
    actual: ArrayLike, expected: ArrayLike, tolerance: float = tolerances.DEFAULT
) -> None:
    """Assert that two arrays have the same shape, and agree within `tolerance`.

    Parameters
    ----------
    actual, expected : array
    tolerance : float
        Absolute for values up to 1, and relative for larger ones.

    Examples
    --------
    >>> from relimp_port.testing import assert_close
    >>> assert_close([0.1, 0.25], [0.1, 0.2])
    Traceback (most recent call last):
    AssertionError: The largest difference is 0.05 (tolerance 1e-10), at 1: 0.25 against 0.2.
    """
    __tracebackhide__ = True
    left, right = np.asarray(actual, dtype=float), np.asarray(expected, dtype=float)
    if left.shape != right.shape or not left.size:
        raise AssertionError(
            f"`actual` and `expected` must have the same, non-empty shape; got {left.shape} and "
            f"{right.shape}."
        )
    differences = compute_differences(left, right).ravel()
    if differences[index := int(differences.argmax())] > tolerance:
        label = actual.index[index] if isinstance(actual, pd.Series) else index
        raise AssertionError(
            f"The largest difference is {differences[index]:.3g} (tolerance {tolerance:g}), at "
            f"{label}: {left.flat[index]} against {right.flat[index]}."
        )


def assert_matches_r(model: Any, data: Any = None, **options: Any) -> Verification:
    """Assert that `verify` passes. Without R it raises, and never passes or skips.

    Parameters
    ----------
    model, data, **options
        As for `verify`.

    Returns
    -------
    Verification

    Examples
    --------
    >>> from relimp_port.testing import assert_matches_r
    >>> assert_matches_r("mpg ~ wt * hp", "fixtures/mtcars.rda", b=20, seed=1).passed
    True
    """
    __tracebackhide__ = True
    result = verify(model, data, **options)
    if failures := [check for check in result.checks if check.verdict == "differed"]:
        largest = max(failures, key=lambda check: float(compute_differences(check.ours, check.r)))
        raise AssertionError(
            f"{len(failures)} value(s) differ from R. The largest difference is in "
            f"{largest.function} {largest.quantity}: {largest.ours} against {largest.r} "
            f"(difference {largest.difference:.3g}, tolerance {largest.tolerance:.3g}). "
            f"{largest.reason}\n\n{result}"
        )
    if not result.passed:
        raise AssertionError(f"Nothing could be checked.\n\n{result}")
    return result
