"""The metrics by name."""

from relimp_port.metrics import coefficients, lmg, orthogonal, pmvd, single_term
from relimp_port.metrics.base import Metric

METRICS: frozendict[str, Metric] = frozendict(
    (metric.name, metric)
    for metric in (
        lmg.LMG,
        pmvd.PMVD,
        single_term.LAST,
        single_term.FIRST,
        coefficients.BETASQ,
        coefficients.PRATT,
        orthogonal.GENIZI,
        orthogonal.CAR,
    )
)
