"""The typed attributes `lmg`, `lmg_rank`, `lmg_lower` and so on, for every metric."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self, overload

import numpy as np
import pandas as pd

from relimp_port.arrays import FloatArray
from relimp_port.metrics import pairwise
from relimp_port.results.base import build_term_index


@dataclass(frozen=True)
class ShareTransform:
    """A function of the shares along their last axis, and the index of its values."""

    suffix: str
    apply: Callable[[FloatArray], FloatArray]
    build_index: Callable[[Sequence[str]], pd.Index[str]] = build_term_index


def _build_pair_index(labels: Sequence[str]) -> pd.Index[str]:
    return build_term_index(pairwise.format_pair_labels(labels), "pair")


IDENTITY = ShareTransform("", np.asarray)
RANKS = ShareTransform("_rank", pairwise.compute_ranks)
DIFFERENCES = ShareTransform("_diff", pairwise.compute_differences, _build_pair_index)


@dataclass(frozen=True)
class _ShareAttribute:
    metric: str
    transform: ShareTransform

    @overload
    def __get__(self, instance: None, owner: type) -> Self: ...
    @overload
    def __get__[Table](self, instance: ShareAttributes[Table], owner: type) -> Table: ...
    def __get__(self, instance: Any, owner: type) -> Any:
        return self if instance is None else instance.get_shares(self.metric, self.transform)


@dataclass(frozen=True)
class _BoundAttribute:
    metric: str
    transform: ShareTransform
    side: int

    @overload
    def __get__(self, instance: None, owner: type) -> Self: ...
    @overload
    def __get__(self, instance: BoundAttributes, owner: type) -> pd.DataFrame: ...
    def __get__(self, instance: Any, owner: type) -> Any:
        if instance is None:
            return self
        return instance.get_bound(self.metric, self.transform, self.side)


def _define_shares(metric: str) -> tuple[_ShareAttribute, ...]:
    return tuple(_ShareAttribute(metric, transform) for transform in (IDENTITY, RANKS, DIFFERENCES))


def _define_bounds(metric: str, side: int) -> tuple[_BoundAttribute, ...]:
    transforms = (IDENTITY, RANKS, DIFFERENCES)
    return tuple(_BoundAttribute(metric, transform, side) for transform in transforms)


class ShareAttributes[Table](ABC):
    """Each metric's shares, their ranks, and their pairwise differences."""

    @abstractmethod
    def get_shares(self, metric: str, transform: ShareTransform) -> Table: ...

    lmg, lmg_rank, lmg_diff = _define_shares("lmg")
    pmvd, pmvd_rank, pmvd_diff = _define_shares("pmvd")
    last, last_rank, last_diff = _define_shares("last")
    first, first_rank, first_diff = _define_shares("first")
    betasq, betasq_rank, betasq_diff = _define_shares("betasq")
    pratt, pratt_rank, pratt_diff = _define_shares("pratt")
    genizi, genizi_rank, genizi_diff = _define_shares("genizi")
    car, car_rank, car_diff = _define_shares("car")


class BoundAttributes(ABC):
    """The bounds of each attribute of `ShareAttributes`, with a row for each level."""

    @abstractmethod
    def get_bound(self, metric: str, transform: ShareTransform, side: int) -> pd.DataFrame: ...

    lmg_lower, lmg_rank_lower, lmg_diff_lower = _define_bounds("lmg", 0)
    lmg_upper, lmg_rank_upper, lmg_diff_upper = _define_bounds("lmg", 1)
    pmvd_lower, pmvd_rank_lower, pmvd_diff_lower = _define_bounds("pmvd", 0)
    pmvd_upper, pmvd_rank_upper, pmvd_diff_upper = _define_bounds("pmvd", 1)
    last_lower, last_rank_lower, last_diff_lower = _define_bounds("last", 0)
    last_upper, last_rank_upper, last_diff_upper = _define_bounds("last", 1)
    first_lower, first_rank_lower, first_diff_lower = _define_bounds("first", 0)
    first_upper, first_rank_upper, first_diff_upper = _define_bounds("first", 1)
    betasq_lower, betasq_rank_lower, betasq_diff_lower = _define_bounds("betasq", 0)
    betasq_upper, betasq_rank_upper, betasq_diff_upper = _define_bounds("betasq", 1)
    pratt_lower, pratt_rank_lower, pratt_diff_lower = _define_bounds("pratt", 0)
    pratt_upper, pratt_rank_upper, pratt_diff_upper = _define_bounds("pratt", 1)
    genizi_lower, genizi_rank_lower, genizi_diff_lower = _define_bounds("genizi", 0)
    genizi_upper, genizi_rank_upper, genizi_diff_upper = _define_bounds("genizi", 1)
    car_lower, car_rank_lower, car_diff_lower = _define_bounds("car", 0)
    car_upper, car_rank_upper, car_diff_upper = _define_bounds("car", 1)
