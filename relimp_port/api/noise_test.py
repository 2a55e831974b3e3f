"""`noise_test`: test each share against that of a noise predictor."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Unpack, overload

import numpy as np

from relimp_port.api.bootstrap import booteval_relimp, run_bootstrap
from relimp_port.api.segments import apply_by_segment
from relimp_port.api.signatures import (
    IntervalOptions,
    MetricOptions,
    ResamplingOptions,
    define_public_function,
)
from relimp_port.choices import IntervalType, Method, list_choices
from relimp_port.design.resolution import DataInput, ModelInput, resolve_data_source
from relimp_port.errors import RelimpError, validate_choice
from relimp_port.io.tables import Column
from relimp_port.metrics.request import MetricRequest
from relimp_port.model.model import Model
from relimp_port.model.terms import Term
from relimp_port.resampling.bootstrap import Resampler
from relimp_port.resampling.intervals import validate_levels
from relimp_port.resampling.r_random import Seed, create_generator
from relimp_port.results.attributes import ShareTransform
from relimp_port.results.base import ModelMetadata
from relimp_port.results.interval_tables import build_interval_table
from relimp_port.results.intervals import NoiseTest
from relimp_port.results.segments import Segments
from relimp_port.spec import ModelOptions, ModelSpec

# No user's simulation has this key, so the noise cannot equal data drawn from the same seed.
_NOISE_SPAWN_KEY = (0x6E6F6973, 1)


def _add_noise_term(model: Model, width: int, generator: np.random.Generator) -> Model:
    """Add one term of `width` standard-normal columns."""
    if not model.family.uses_design_columns:
        raise RelimpError(
            "`statistic` must not be a function in `noise_test`, which cannot add a column to its "
            "model. Add a noise column to `data`, and compare the shares with `booteval_relimp`."
        )
    sample, terms = model.require_sample("`noise_test`"), model.terms
    noise = generator.standard_normal((width, len(sample)))
    sample = replace(sample, columns=[*sample.columns[:-1], *noise, sample.columns[-1]])
    label = max(terms.labels, key=len) + " (noise)"  # Longer than any other, so it is unique.
    start = len(model.column_names)
    term = Term(label, tuple(range(start, start + width)))
    return replace(
        model,
        column_names=(*model.column_names, *[label] * width),
        terms=replace(terms, shared=(*terms.shared, term)),
        moments=sample.compute_moments(),
        sample=sample,
    ).validate()


class _NoiseOptions(MetricOptions, ResamplingOptions, IntervalOptions): ...


@overload
def noise_test(
    model: ModelInput,
    data: DataInput | None = None,
    *,
    by: None = None,
    **options: Unpack[_NoiseOptions],
) -> NoiseTest: ...
@overload
def noise_test(
    model: ModelInput,
    data: DataInput | None = None,
    *,
    by: Column,
    **options: Unpack[_NoiseOptions],
) -> Segments[NoiseTest]: ...
@define_public_function(ModelOptions)
def noise_test(
    model: ModelInput,
    data: DataInput | None = None,
    *,
    type: str | Iterable[str] | None = None,
    rela: bool = False,
    b: int = 1000,
    seed: Seed = None,
    fixed: bool = False,
    bty: IntervalType = "perc",
    level: float | Iterable[float] = 0.95,
    method: Method = "auto",
    tol: float | None = None,
    by: Column | None = None,
    **options: Unpack[ModelOptions],
) -> NoiseTest | Segments[NoiseTest]:
    """Test each term's share against that of a predictor that is pure noise.

    A share is never negative, so its own interval excludes 0 even for noise. This adds a
    standard-normal predictor and bootstraps each share minus that one's. A term is
    significant when the lower bound is above 0. A factor or group is compared with as
    many noise columns as it has.

    Parameters
    ----------
    model, data, type, rela, b, seed, fixed, method, tol, by
        As for `boot_relimp`. The default `type` is "genizi", Johnson's relative weight, or
        "lmg" for a family that has none.
    always, groups, weights, design, family, statistic, missing
        As for `boot_relimp`.
    bty, level
        As for `booteval_relimp`.

    Returns
    -------
    NoiseTest
        With `significant`, and the intervals in `to_frame()`. With `by`, `Segments` of them.

    Examples
    --------
    >>> import relimp_port as rp
    >>> test = rp.noise_test("GPA ~ SATV + SATM + HSGPA", "fixtures/FirstYearGPA.rda", seed=1)
    >>> test.significant.to_dict()
    {'SATV': True, 'SATM': False, 'HSGPA': True}
    """
    levels = validate_levels(level)
    validate_choice("bty", bty, list_choices(IntervalType))
    source = resolve_data_source(model, data, ModelSpec.from_options(by, **options), "`noise_test`")
    default_type = "lmg" if source.family.linear_statistic is None else "genizi"
    request = MetricRequest.from_options(default_type if type is None else type, rela, method, tol)
    resampler = Resampler(source, b, seed, fixed)
    generator = create_generator(resampler.seed_record.derive_number(), *_NOISE_SPAWN_KEY)

    def analyze(fitted: Model) -> NoiseTest:
        # More columns explain more by chance, so each term is compared with noise of its width.
        widths, noise_indices = np.unique(fitted.terms.widths, return_inverse=True)
        noisy_model, term_count = fitted, len(fitted.terms)
        for width in widths.tolist():
            noisy_model = _add_noise_term(noisy_model, width, generator)
        run = run_bootstrap(noisy_model, request, resampler)
        intervals = booteval_relimp(run, bty=bty, level=levels)
        excess = ShareTransform(
            "_excess",
            lambda shares: shares[..., :term_count] - shares[..., term_count + noise_indices],
        )
        table = build_interval_table(
            {"term": fitted.terms.labels},
            levels,
            {metric: intervals.compute_interval(metric, excess) for metric in request.names},
        )
        run_metadata = run.describe_run() | {"bty": bty}
        del run_metadata["r2"], run_metadata["r2_decomp"]
        return NoiseTest(
            ModelMetadata.from_model(fitted),
            run.degenerate,
            run.seed_record,
            frozendict(run_metadata),
            tuple(run.notes),
            table.assign(significant=table["lower"] > 0),
        )

    return apply_by_segment(source, analyze, resampler)
