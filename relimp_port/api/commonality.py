"""`commonality`: the unique and common parts of R²."""

from typing import Unpack, overload

from relimp_port import limits
from relimp_port.api.bootstrap import booteval_relimp, run_bootstrap
from relimp_port.api.estimation import Estimator
from relimp_port.api.segments import apply_by_segment
from relimp_port.api.signatures import define_public_function
from relimp_port.choices import IntervalType, list_choices
from relimp_port.design.resolution import DataInput, ModelInput, resolve_data_source
from relimp_port.errors import RelimpError, validate_choice, validate_number
from relimp_port.io.tables import Column
from relimp_port.metrics.commonality import COMMONALITY
from relimp_port.metrics.request import MetricRequest
from relimp_port.model.model import Model
from relimp_port.resampling.bootstrap import Resampler
from relimp_port.resampling.r_random import Seed
from relimp_port.results.commonality import Commonality
from relimp_port.results.segments import Segments
from relimp_port.spec import ModelOptions, ModelSpec

_REQUEST = MetricRequest((COMMONALITY,))


def _validate_no_hierarchy(model: Model) -> None:
    if model.terms.constrained:
        raise RelimpError(
            "`commonality` fits every combination of terms, so an interaction would enter without "
            "its lower-order terms. Put it in one group with them, or write it as I(a * b)."
        )


class _CommonalityOptions(ModelOptions, total=False):
    b: int | None
    seed: Seed
    fixed: bool
    bty: IntervalType
    level: float


@overload
def commonality(
    model: ModelInput,
    data: DataInput | None = None,
    *,
    by: None = None,
    **options: Unpack[_CommonalityOptions],
) -> Commonality: ...
@overload
def commonality(
    model: ModelInput,
    data: DataInput | None = None,
    *,
    by: Column,
    **options: Unpack[_CommonalityOptions],
) -> Segments[Commonality]: ...
@define_public_function(ModelOptions)
def commonality(
    model: ModelInput,
    data: DataInput | None = None,
    *,
    b: int | None = None,
    seed: Seed = None,
    fixed: bool = False,
    bty: IntervalType = "perc",
    level: float = 0.95,
    by: Column | None = None,
    **options: Unpack[ModelOptions],
) -> Commonality | Segments[Commonality]:
    """Split R² into the parts that belong to each combination of terms.

    Parameters
    ----------
    model, data, by, responses, always, groups, weights, design, family, statistic, missing
        As for `calc_relimp`.
    b : int, optional
        The number of bootstrap replicates for intervals. Without it, there are none.
    seed, fixed
        As for `boot_relimp`.
    bty, level
        As for `booteval_relimp`, with one level.

    Returns
    -------
    Commonality
        With `coefficients`, `unique` and `common`, and their bounds in `to_frame()` and
        `terms`. With `by`, `Segments` of them.

    Examples
    --------
    >>> import relimp_port as rp
    >>> rp.commonality("mpg ~ wt + hp", "fixtures/mtcars.rda").coefficients.round(4).to_dict()
    {'wt': 0.2243, 'hp': 0.074, 'wt, hp': 0.5285}
    """
    validate_choice("bty", bty, list_choices(IntervalType))
    validate_number("level", level, 0, 1)
    if b is None and fixed:
        raise RelimpError("fixed=True needs `b`, the number of bootstrap replicates.")
    spec, row_feature = (
        ModelSpec.from_options(by, **options),
        None if b is None else "The bootstrap",
    )
    source = resolve_data_source(model, data, spec, row_feature)
    resampler = None if b is None else Resampler(source, b, seed, fixed)

    def analyze(fitted: Model) -> Commonality:
        _validate_no_hierarchy(fitted)
        if resampler is None:
            return Estimator(Commonality, _REQUEST).estimate_model(fitted)
        _REQUEST.validate_model(fitted)
        count, advice = resampler.b << len(fitted.terms), "Lower `b`, or use `groups`."
        limits.enforce_limit(
            count, limits.REPLICATE_VALUES, "replicates times combinations", advice
        )
        run = run_bootstrap(fitted, _REQUEST, resampler)
        intervals = booteval_relimp(run, bty=bty, level=level)
        return Commonality(run.metadata, intervals.estimates, intervals)

    return apply_by_segment(source, analyze, resampler)
