"""`mianalyze_relimp`: pool the metrics over multiply imputed tables."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, Unpack, overload

import numpy as np

from relimp_port.api.bootstrap import run_bootstrap
from relimp_port.api.segments import analyze_by_index
from relimp_port.api.signatures import MetricOptions, define_public_function
from relimp_port.choices import Method
from relimp_port.design.resolution import resolve_data_source
from relimp_port.design.sources import DataSource
from relimp_port.errors import RelimpError, format_names
from relimp_port.io.tables import Column, is_table
from relimp_port.metrics.request import MetricRequest
from relimp_port.model.model import Model
from relimp_port.resampling.bootstrap import Resampler
from relimp_port.resampling.intervals import validate_levels
from relimp_port.resampling.r_random import Seed, resolve_random_stream
from relimp_port.results.bootstrap import BootRun
from relimp_port.results.estimates import Estimates, freeze_arrays
from relimp_port.results.intervals import PooledIntervals
from relimp_port.results.segments import Segments
from relimp_port.spec import ModelOptions, ModelSpec, SurveyDesign


@contextmanager
def _name_imputation_in_errors(index: int) -> Iterator[None]:
    try:
        yield
    except RelimpError as error:
        raise RelimpError(f"In imputation {index + 1}: {error}") from None


def resolve_imputed_sources(
    implist: Iterable[Any], formula: str | None, spec: ModelSpec
) -> list[DataSource]:
    tables = implist.values() if isinstance(implist, Mapping) else implist
    is_one_table = isinstance(tables, str) or not isinstance(tables, Iterable) or is_table(tables)
    if is_one_table or len(tables := list(tables)) < 2:
        raise RelimpError(
            "`implist` must be a list of at least two imputed tables. For one, use boot_relimp."
        )
    sources = []
    for index, table in enumerate(tables):
        model, data = (table, None) if formula is None else (formula, table)
        with _name_imputation_in_errors(index):
            source = resolve_data_source(model, data, spec, "Multiple imputation")
        # Without clusters, relaimpo's resample is valid, so the default reproduces it.
        if source.spec.design is None and not source.formula.random_terms:
            design = SurveyDesign(resampling="naive")
            source = replace(source, spec=replace(source.spec, design=design))
        sources.append(source)
    return sources


def _average_estimates(runs: Sequence[BootRun]) -> Estimates:
    parts = [run.estimate.estimates for run in runs]
    arrays = dict(parts[0].arrays)
    for name in arrays.keys() - {"seed", "order_count"}:
        arrays[name] = np.mean([part.arrays.get(name, 0 * arrays[name]) for part in parts], axis=0)
    models = tuple(model for part in parts for model in part.models)
    return replace(parts[0], arrays=freeze_arrays(arrays), models=models)


def pool_imputations(
    sources: Sequence[DataSource],
    request: MetricRequest,
    b: int,
    seed: Seed,
    levels: tuple[float, ...],
) -> PooledIntervals | Segments[PooledIntervals]:
    stream = resolve_random_stream(seed)
    resamplers = [Resampler(source, b, stream) for source in sources]

    def pool_models(build_model: Callable[[int], Model]) -> PooledIntervals:
        runs: list[BootRun] = []
        for index, resampler in enumerate(resamplers):
            with _name_imputation_in_errors(index):
                runs.append(run_bootstrap(build_model(index), request, resampler))
                _validate_same_model(runs[0], runs[-1], sources[0].has_many_models)
        return PooledIntervals(runs[0].metadata, _average_estimates(runs), levels, tuple(runs))

    if not sources[0].has_many_models:
        return pool_models(lambda index: sources[index].build_model())
    collections = [source.build_collection() for source in sources]

    def build_segment_model(index: int, key_index: int) -> Model:
        if (key := collections[0].keys[key_index]) not in collections[index].keys:
            raise RelimpError("The segment has no rows.")
        return collections[index].build_model(collections[index].keys.tolist().index(key))

    return analyze_by_index(
        collections[0].keys,
        lambda key_index: pool_models(lambda i: build_segment_model(i, key_index)),
        collections[0].unassigned_count,
    )


def _validate_same_model(first: BootRun, other: BootRun, is_segment: bool) -> None:
    """Zero weights, and the rows of an imputed segment, may differ between imputations."""
    first_count, row_count = (
        len(run.fitted_model.require_sample("Multiple imputation")) for run in (first, other)
    )
    labels = other.metadata.term_labels
    if labels != first.metadata.term_labels or (row_count != first_count and not is_segment):
        raise RelimpError(
            f"The table differs from the first in its rows or terms: it has {row_count:,} complete "
            f"rows and {format_names(labels)}. Pass completed copies of one table."
        )


class _PoolingOptions(MetricOptions, total=False):
    b: int
    level: float | Iterable[float]


@overload
def mianalyze_relimp(
    implist: Iterable[Any],
    formula: str | None = None,
    *,
    by: None = None,
    **options: Unpack[_PoolingOptions],
) -> PooledIntervals: ...
@overload
def mianalyze_relimp(
    implist: Iterable[Any],
    formula: str | None = None,
    *,
    by: Column,
    **options: Unpack[_PoolingOptions],
) -> Segments[PooledIntervals]: ...
@define_public_function(ModelOptions)
def mianalyze_relimp(
    implist: Iterable[Any],
    formula: str | None = None,
    *,
    b: int = 50,
    level: float | Iterable[float] = 0.95,
    seed: Seed = None,
    type: str | Iterable[str] = "lmg",
    rela: bool = False,
    method: Method = "auto",
    tol: float | None = None,
    by: Column | None = None,
    **options: Unpack[ModelOptions],
) -> PooledIntervals | Segments[PooledIntervals]:
    """Pool the metrics over imputed data sets by Rubin's rules.

    Parameters
    ----------
    implist : list of tables
        Two or more completed copies of the same rows.
    formula : str, optional
        Without it, the response is the first column.
    b : int
        The bootstrap replicates that estimate the variance within each imputation.
    level : float or list of float
        One or more confidence levels.
    seed : int, RandomStream or numpy.random.Generator, optional
        Without a design, gives relaimpo's intervals after `set.seed(seed)`.
    type, rela, method, tol, by, always, groups, weights, design, family, statistic, missing
        As for `boot_relimp`.

    Returns
    -------
    PooledIntervals
        With the pooled `lmg`, `r2` and so on, `to_frame()` and `differences`. With `by`,
        `Segments` of them.

    Examples
    --------
    >>> import relimp_port as rp
    >>> swiss = rp.load_data("fixtures/swiss.rda")
    >>> tables = [swiss.replace({"Education": {53: value}}) for value in (30, 40, 50)]
    >>> rp.mianalyze_relimp(tables, formula="Fertility ~ .", seed=1).lmg.idxmax()
    'Education'
    """
    request, levels = MetricRequest.from_options(type, rela, method, tol), validate_levels(level)
    sources = resolve_imputed_sources(implist, formula, ModelSpec.from_options(by, **options))
    return pool_imputations(sources, request, b, seed, levels)
