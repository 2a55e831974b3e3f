"""`VerificationRequest`: the options of `verify` that say what to compare, validated."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

from relimp_port import limits
from relimp_port.choices import IntervalType, SampleKind, list_choices
from relimp_port.errors import RelimpError, validate_boolean, validate_choice, validate_integer
from relimp_port.metrics.registry import METRICS
from relimp_port.metrics.request import MetricRequest
from relimp_port.model.model import Model
from relimp_port.resampling.intervals import validate_levels
from relimp_port.resampling.r_random import RandomStream, Seed, SeedRecord, resolve_seed


def _is_defined(metric: str, model: Model) -> bool:
    try:
        MetricRequest.from_options(metric).validate_model(model)
    except RelimpError:
        return False
    return True


@dataclass(frozen=True)
class VerificationRequest:
    """`parts` has "share", and "rank" and "diff" if they were requested."""

    metrics: MetricRequest
    has_explicit_type: bool
    parts: tuple[str, ...]
    includes_ave_coeffs: bool
    k: int | None
    b: int
    fixed: bool
    bty: IntervalType
    levels: tuple[float, ...]
    seed: int
    sample_kind: SampleKind

    @classmethod
    def from_options(
        cls,
        metrics: MetricRequest,
        *,
        has_explicit_type: bool,
        rank: bool,
        diff: bool,
        ave_coeffs: bool,
        k: int | None,
        b: int,
        fixed: bool,
        bty: str,
        level: float | Iterable[float],
        seed: Seed,
    ) -> Self:
        sample_kind: SampleKind = (
            seed.sample_kind if isinstance(seed, RandomStream) else "Rejection"
        )
        flags = {"rank": validate_boolean("rank", rank), "diff": validate_boolean("diff", diff)}
        return cls(
            metrics,
            has_explicit_type,
            ("share", *(part for part, is_requested in flags.items() if is_requested)),
            validate_boolean("ave_coeffs", ave_coeffs),
            k,
            validate_integer("b", b, 2, limits.REPLICATES),
            validate_boolean("fixed", fixed),
            validate_choice("bty", bty, list_choices(IntervalType)),
            validate_levels(level),
            SeedRecord(seed).derive_number()
            if isinstance(seed, RandomStream)
            else resolve_seed(seed),
            sample_kind,
        )

    def create_stream(self) -> RandomStream:
        return RandomStream(self.seed, self.sample_kind)

    def list_metrics(self, model: Model) -> list[str]:
        """Return the metrics in `type`, or without it all that are defined for `model`."""
        if self.has_explicit_type:
            return self.metrics.names
        return [metric for metric in METRICS if _is_defined(metric, model)]

    @property
    def bootstrap_metrics(self) -> MetricRequest:
        return replace(self.metrics, method="exact")
