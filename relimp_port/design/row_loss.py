"""Warn, once for each public call, when listwise deletion drops many rows."""

from collections import Counter
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from functools import wraps
from typing import NamedTuple

from relimp_port.errors import format_names, warn

_MAX_DROPPED_FRACTION = 0.2
_MAX_COLUMNS_IN_WARNING = 6


class RowLoss(NamedTuple):
    """The listwise deletion in one table, segment or chunk. `missing_counts` is by variable."""

    row_count: int
    dropped: int
    missing_counts: Mapping[str, int]
    can_estimate_covariance: bool


_row_losses: ContextVar[list[RowLoss] | None] = ContextVar("row_losses", default=None)


def record_row_loss(loss: RowLoss) -> None:
    if (losses := _row_losses.get()) is not None:
        losses.append(loss)


def _warn_if_excessive(losses: list[RowLoss]) -> None:
    row_count = sum(loss.row_count for loss in losses)
    if (dropped := sum(loss.dropped for loss in losses)) <= _MAX_DROPPED_FRACTION * row_count:
        return
    counts = sum((Counter(loss.missing_counts) for loss in losses), Counter[str]())
    columns = ", ".join(
        f"{format_names([label])} ({count / row_count:.1%})"
        for label, count in counts.most_common(_MAX_COLUMNS_IN_WARNING)
    )
    if (omitted_count := len(counts) - _MAX_COLUMNS_IN_WARNING) > 0:
        columns += f" and {omitted_count:,} more"
    advice = (
        'run the analysis with missing="em" or missing="pairwise" (--missing)'
        if all(loss.can_estimate_covariance for loss in losses)
        else "impute them and pass the tables to mianalyze_relimp or report (`relimp mianalyze`, "
        "or `relimp report --imputed`); `missing` is for linear models"
    )
    warn(
        f"Listwise deletion dropped {dropped / row_count:.1%} of the rows, for missing values in "
        f"{columns}. To use those rows, {advice}."
    )


def warn_of_row_loss[**Arguments, Value](
    function: Callable[Arguments, Value],
) -> Callable[Arguments, Value]:
    """Total the losses that `function` records, unless an enclosing call does."""

    @wraps(function)
    def call_and_warn(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Value:
        if _row_losses.get() is not None:
            return function(*arguments, **keywords)
        losses: list[RowLoss] = []
        with _row_losses.set(losses):
            result = function(*arguments, **keywords)
        _warn_if_excessive(losses)
        return result

    return call_and_warn
