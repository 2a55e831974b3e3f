"""`first` and `last`: a term's gain alone, and after all the others."""

from relimp_port.arrays import FloatArray
from relimp_port.families.scorer import SubsetScorer
from relimp_port.metrics.base import Metric, MetricContext


def compute_first(scorer: SubsetScorer, context: MetricContext) -> FloatArray:
    return scorer.clip_gains(scorer.compute_first_gains())


def compute_last(scorer: SubsetScorer, context: MetricContext) -> FloatArray:
    return scorer.clip_gains(scorer.compute_last_gains())


FIRST = Metric("first", compute_first, needs_inverse=False)
LAST = Metric("last", compute_last)
