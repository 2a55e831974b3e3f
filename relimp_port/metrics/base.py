"""`Metric`: how a metric is computed, and what it requires of a model."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from relimp_port.arrays import FloatArray, MemberArrays
from relimp_port.families.scorer import SubsetScorer
from relimp_port.progress import ProgressCallback

type GeneratorFactory = Callable[[], np.random.Generator]


class MetricContext(NamedTuple):
    """`tolerance` is None for exact LMG, and otherwise the largest standard error to accept."""

    tolerance: float | None
    get_generator: GeneratorFactory
    report_progress: ProgressCallback


type MetricFunction = Callable[[SubsetScorer, MetricContext], FloatArray | MemberArrays]


@dataclass(frozen=True)
class Metric:
    """`compute` returns the shares as (member, term), alone or under `name` among other arrays."""

    name: str
    compute: MetricFunction
    # Whether the shares are fractions of R², which are then also shown as percentages.
    sums_to_r2: bool = False
    allows_hierarchy: bool = False
    needs_inverse: bool = True
    needs_monotone_statistic: bool = False
    needs_linear_form: bool = False
    needs_least_squares: bool = False
    # Set if it holds every subset's gain in memory.
    max_terms: int | None = None
    # Whether a linear model's shares are quadratic forms in its response.
    is_quadratic: bool = True
    can_sample_orders: bool = False

    @property
    def needs_gain_table(self) -> bool:
        return self.max_terms is not None
