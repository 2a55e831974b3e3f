"""`boot_relimp` and `booteval_relimp`."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Unpack, overload

import numpy as np

from relimp_port.api.estimation import Estimator
from relimp_port.api.segments import apply_by_segment
from relimp_port.api.signatures import (
    DisplayOptions,
    IntervalOptions,
    MetricOptions,
    ResamplingOptions,
    define_public_function,
)
from relimp_port.choices import IntervalType, Method, list_choices
from relimp_port.design.resolution import DataInput, ModelInput, resolve_data_source
from relimp_port.errors import RelimpError, validate_boolean, validate_choice, warn
from relimp_port.io.tables import Column
from relimp_port.metrics.request import MetricRequest
from relimp_port.model.model import Model
from relimp_port.resampling.bootstrap import Resampler, compute_replicate_shares
from relimp_port.resampling.influence import InfluenceEstimator, get_regression_counts
from relimp_port.resampling.intervals import validate_levels
from relimp_port.resampling.plans import ReweightingPlan
from relimp_port.resampling.r_random import Seed, create_generator
from relimp_port.results.bootstrap import BootRun
from relimp_port.results.estimates import freeze_arrays
from relimp_port.results.importance import Importance
from relimp_port.results.intervals import Intervals
from relimp_port.results.segment_intervals import SegmentIntervals
from relimp_port.results.segments import Segments
from relimp_port.spec import ModelOptions, ModelSpec


def run_bootstrap(model: Model, request: MetricRequest, resampler: Resampler) -> BootRun:
    seed = resampler.seed_record.derive_number()
    request.validate_model(model)
    tolerance, plan = request.choose_tolerance(model, resampler.b), resampler.draw_plan(model)
    estimate = Estimator(Importance, request, seed).estimate_model(model)
    generator = create_generator(seed + 1)
    arrays, degenerate_count = compute_replicate_shares(
        plan, model, request, tolerance, lambda: generator
    )
    for name in request.names:
        if np.count_nonzero(~np.isnan(arrays[name][:, 0])) < 2:
            raise RelimpError(
                f'Nearly every resample leaves {name} undefined. Raise `b`, or use type="lmg".'
            )
    run = BootRun(
        estimate.metadata,
        estimate,
        len(plan),
        degenerate_count,
        freeze_arrays(arrays),
        plan.variance_factor if isinstance(plan, ReweightingPlan) else 1.0,
        resampler.seed_record,
        InfluenceEstimator(
            model.copy_rows(), request, tolerance, plan.name, get_regression_counts(plan), seed
        ),
    )
    for note in run.degeneracy_notes:
        warn(note)
    return run


class _BootOptions(MetricOptions, ResamplingOptions, DisplayOptions): ...


@overload
def boot_relimp(
    model: ModelInput,
    data: DataInput | None = None,
    *,
    by: None = None,
    **options: Unpack[_BootOptions],
) -> BootRun: ...
@overload
def boot_relimp(
    model: ModelInput, data: DataInput | None = None, *, by: Column, **options: Unpack[_BootOptions]
) -> Segments[BootRun]: ...
@define_public_function(ModelOptions)
def boot_relimp(
    model: ModelInput,
    data: DataInput | None = None,
    *,
    b: int = 1000,
    seed: Seed = None,
    fixed: bool = False,
    type: str | Iterable[str] = "lmg",
    rela: bool = False,
    method: Method = "auto",
    tol: float | None = None,
    rank: bool = True,
    diff: bool = True,
    by: Column | None = None,
    **options: Unpack[ModelOptions],
) -> BootRun | Segments[BootRun]:
    """Bootstrap the metrics, with the resamples that relaimpo's `boot.relimp` draws.

    Parameters
    ----------
    model, data, type, rela, method, tol, by, always, groups, weights, family, statistic, missing
        As for `calc_relimp`. A covariance matrix with its `n` gives normal-theory replicates.
    b : int
        The number of replicates.
    seed : int, RandomStream or numpy.random.Generator, optional
        Gives R's replicates after `set.seed(seed)`.
    fixed : bool
        Keep the predictors fixed, and resample the residuals.
    design : SurveyDesign, optional
        Resample clusters within strata.
    rank, diff : bool
        Show the intervals for ranks, or for pairwise differences, when those are printed.

    Returns
    -------
    BootRun
        Or, with `by`, `Segments` of them. Pass either to `booteval_relimp`.

    Examples
    --------
    >>> import relimp_port as rp
    >>> run = rp.boot_relimp("Fertility ~ .", "fixtures/swiss.rda", b=1000, seed=1)
    >>> run.replicates["lmg"].shape
    (1000, 5)
    """
    request = MetricRequest.from_options(type, rela, method, tol)
    rank, diff = validate_boolean("rank", rank), validate_boolean("diff", diff)
    source = resolve_data_source(
        model, data, ModelSpec.from_options(by, **options), "The bootstrap"
    )
    resampler = Resampler(source, b, seed, fixed)

    def analyze(fitted: Model) -> BootRun:
        run = run_bootstrap(fitted, request, resampler)
        return replace(run, shows_ranks=rank, shows_differences=diff)

    return apply_by_segment(source, analyze, resampler)


@overload
def booteval_relimp(run: BootRun, **options: Unpack[IntervalOptions]) -> Intervals: ...
@overload
def booteval_relimp(
    run: Segments[BootRun], **options: Unpack[IntervalOptions]
) -> SegmentIntervals: ...
def booteval_relimp(
    run: BootRun | Segments[BootRun],
    *,
    bty: IntervalType = "perc",
    level: float | Iterable[float] = 0.95,
) -> Intervals | SegmentIntervals:
    """Compute bootstrap confidence intervals, as relaimpo's `booteval.relimp` does.

    Parameters
    ----------
    run : BootRun
        The result of `boot_relimp`.
    bty : {"perc", "basic", "norm", "bca"}
        The kind of interval, as in R's `boot.ci`.
    level : float or list of float
        One or more confidence levels.

    Returns
    -------
    Intervals
        `to_frame()` has the shares, and `differences` and `ranks` are like it. For
        segments, `SegmentIntervals`, whose `differences` compares the segments.

    Examples
    --------
    >>> import relimp_port as rp
    >>> run = rp.boot_relimp("Fertility ~ .", "fixtures/swiss.rda", b=1000, seed=1)
    >>> table = rp.booteval_relimp(run, bty="bca").to_frame().set_index("term")
    >>> table.loc["Education", ["lower", "upper"]].astype(float).round(4).tolist()
    [0.1013, 0.4156]
    """
    bty, levels = validate_choice("bty", bty, list_choices(IntervalType)), validate_levels(level)
    if isinstance(run, Segments):
        parts = tuple(booteval_relimp(part, bty=bty, level=levels) for part in run.values())
        return SegmentIntervals(run.index, parts, run.skipped, run.unassigned)
    if not isinstance(run, BootRun):
        raise RelimpError(f"`run` must be the result of boot_relimp; got {type(run).__name__}.")
    if bty == "bca":
        _ = run.influence  # Any error belongs to this call, not to a later print.
    return Intervals(run.metadata, run.estimate.estimates, levels, run, bty)
