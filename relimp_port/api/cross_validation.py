"""`shrinkage`: how much of the fit holds on new data."""

from typing import Literal, Unpack, overload

import numpy as np

from relimp_port import limits
from relimp_port.api.segments import apply_by_segment
from relimp_port.api.signatures import define_public_function
from relimp_port.design.resolution import DataInput, ModelInput, resolve_data_source
from relimp_port.design.sources import DataSource
from relimp_port.errors import RelimpError, validate_integer
from relimp_port.io.tables import Column
from relimp_port.model.batch import ModelBatch
from relimp_port.model.model import Model
from relimp_port.progress import track_progress
from relimp_port.resampling.folds import FoldUnits, resolve_folds
from relimp_port.resampling.r_random import Seed, SeedRecord, resolve_random_stream
from relimp_port.results.base import ModelMetadata
from relimp_port.results.segments import Segments
from relimp_port.results.shrinkage import Shrinkage
from relimp_port.spec import FitOptions, ModelSpec

type FoldCount = int | Literal["loo"]


class CrossValidator:
    """The folds and the random stream of one call."""

    def __init__(
        self, source: DataSource, seed: Seed, folds: Column | None = None, repeats: int = 1
    ) -> None:
        self._source, self._folds = source, folds
        self._repeat_count = validate_integer("repeats", repeats, 1, limits.REPEATS)
        self._stream = resolve_random_stream(seed)
        self._seed_record = SeedRecord(self._stream)

    def score_model(self, model: Model, k: FoldCount) -> Shrinkage:
        units = FoldUnits.from_model(self._source, model)
        given_folds = None
        if self._folds is not None:
            given_folds = resolve_folds(self._source, model, self._folds)
            fold_count = int(given_folds.max()) + 1
        elif isinstance(k, str) and k == "loo":
            fold_count = units.count
        else:
            fold_count = validate_integer("k", k, 2, units.count)
        is_random = given_folds is None and fold_count < units.count
        if self._repeat_count > 1 and not is_random:
            raise RelimpError(
                f"`repeats` must be 1 when the folds are not random; got {self._repeat_count}."
            )
        r2 = float(ModelBatch(model).build_scorer().r2[0])
        model.warn_if_dependent()
        scores = []
        with track_progress("Cross-validation") as report_progress:
            for _ in range(self._repeat_count):
                folds = given_folds
                if folds is None:
                    folds = units.draw_folds(fold_count, self._stream)
                scores.append(model.family.cross_validate(model, folds))
                report_progress(1 / self._repeat_count)
        return Shrinkage(
            ModelMetadata.from_model(model),
            r2,
            model.family.statistic.kind,
            fold_count,
            given_folds is None and units.cluster_indices is not None,
            self._seed_record if is_random else None,
            np.array(scores),
        )


class _ShrinkageOptions(FitOptions, total=False):
    k: FoldCount
    seed: Seed
    folds: Column | None
    repeats: int


@overload
def shrinkage(
    model: ModelInput,
    data: DataInput | None = None,
    *,
    by: None = None,
    **options: Unpack[_ShrinkageOptions],
) -> Shrinkage: ...
@overload
def shrinkage(
    model: ModelInput,
    data: DataInput | None = None,
    *,
    by: Column,
    **options: Unpack[_ShrinkageOptions],
) -> Segments[Shrinkage]: ...
@define_public_function(FitOptions)
def shrinkage(
    model: ModelInput,
    data: DataInput | None = None,
    *,
    k: FoldCount = 10,
    seed: Seed = None,
    folds: Column | None = None,
    repeats: int = 1,
    by: Column | None = None,
    **options: Unpack[FitOptions],
) -> Shrinkage | Segments[Shrinkage]:
    """Cross-validate a model's R², with the folds that R draws.

    Parameters
    ----------
    model, data, by, weights, family, statistic, missing
        As for `calc_relimp`.
    k : int or "loo"
        The number of folds, from 2 to the number of rows. "loo" is leave-one-out.
    seed : int, RandomStream or numpy.random.Generator, optional
        Gives the folds of R's `bootstrap::crossval` after `set.seed(seed)`.
    folds : str or array, optional
        Your own fold labels, instead of `k`.
    repeats : int
        Draw the folds this many times, and report the mean and the standard deviation.
    design : SurveyDesign, optional
        Each fold holds out whole clusters.

    Returns
    -------
    Shrinkage
        With `r2`, `r2_cv`, `change`, `predictive_r2`, and `repeats` and `r2_cv_sd`. With
        `by`, `Segments` of them.

    Examples
    --------
    >>> import relimp_port as rp
    >>> fit = rp.lm("Murder ~ Population + Income + Illiteracy + Frost", "fixtures/states.rda")
    >>> round(rp.shrinkage(fit, k=10, seed=1300).r2_cv, 4)
    0.4481
    """
    spec, extra_columns = ModelSpec.from_options(by, **options), [] if folds is None else [folds]
    source = resolve_data_source(model, data, spec, "`shrinkage`", extra_columns)
    validator = CrossValidator(source, seed, folds, repeats)
    return apply_by_segment(source, lambda fitted: validator.score_model(fitted, k))
