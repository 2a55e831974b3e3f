"""Compute the point estimates that `calc_relimp`, `relweights` and `dominance` present."""

from functools import cache
from typing import Any

import numpy as np

from relimp_port.api.segments import collect_skipped
from relimp_port.arrays import MemberArrays
from relimp_port.design.sources import DataSource
from relimp_port.errors import RelimpError, format_names
from relimp_port.metrics.base import MetricContext
from relimp_port.metrics.evaluation import BatchEvaluator
from relimp_port.metrics.request import MetricRequest
from relimp_port.metrics.shares import MIN_DECOMPOSABLE_R2
from relimp_port.model.batch import ModelBatch, ModelCollection
from relimp_port.model.model import Model
from relimp_port.progress import ProgressCallback, scale_progress, track_progress
from relimp_port.resampling.r_random import Seed, create_generator, resolve_seed, validate_seed
from relimp_port.results.batched import (
    BatchedResults,
    ComputedBatch,
    EstimateSegments,
    ResultFactory,
    build_member_result,
)
from relimp_port.results.estimates import EstimateResult


class Estimator[Part: EstimateResult]:
    """One request, for any number of models. They share one seed, drawn when first needed."""

    def __init__(
        self,
        create_result: ResultFactory[Part],
        request: MetricRequest,
        seed: Seed = None,
        keeps_rows: bool = False,
    ) -> None:
        validate_seed(seed)
        self._create_result, self._request, self._keeps_rows = create_result, request, keeps_rows
        self._get_seed = cache(lambda: resolve_seed(seed))

    def _compute_arrays(self, batch: ModelBatch, report_progress: ProgressCallback) -> MemberArrays:
        self._request.validate_model(batch.model)
        tolerance = self._request.choose_tolerance(batch.model)
        context = MetricContext(
            tolerance, lambda: create_generator(self._get_seed()), report_progress
        )
        arrays = BatchEvaluator(batch.model, self._request, context, len(batch)).compute_shares(
            batch
        )
        arrays["var_y"] = batch.response_variance
        if tolerance is not None:
            arrays["seed"] = np.full(len(batch), self._get_seed())
        return arrays

    def _compute_model(
        self, model: Model, report_progress: ProgressCallback
    ) -> tuple[ModelBatch, MemberArrays]:
        """Return the batch of one that a result may keep, and its arrays."""
        arrays = self._compute_arrays(ModelBatch(model), report_progress)
        self._validate_defined(arrays)
        needs_rows = self._keeps_rows and not model.family.uses_moments
        return ModelBatch(model.copy_rows() if needs_rows else model.drop_rows()), arrays

    def estimate_model(self, model: Model) -> Part:
        with track_progress("Relative importance") as report_progress:
            batch, arrays = self._compute_model(model, report_progress)
        model.warn_if_dependent()
        return build_member_result(self._create_result, self._request, batch, arrays, 0)

    def estimate_source[Many: EstimateSegments[Any]](
        self, source: DataSource, segments_type: type[Many]
    ) -> Part | Many:
        if not source.has_many_models:
            return self.estimate_model(source.build_model())
        collection = source.build_collection()
        with track_progress("Models") as report_progress:
            report_models = scale_progress(report_progress, 1 / max(len(collection.keys), 1))
            batches, errors = self._compute_collection(collection, report_models)
        skipped, is_kept = (
            collect_skipped(collection.keys, errors),
            np.ones(len(collection.keys), bool),
        )
        is_kept[list(errors)] = False
        # The last entry maps the -1 of an undefined member to itself.
        positions = np.append(np.cumsum(is_kept) - 1, -1)
        batches = [batch._replace(positions=positions[batch.positions]) for batch in batches]
        parts = BatchedResults(self._create_result, self._request, batches)
        keys = collection.keys[is_kept] if errors else collection.keys
        return segments_type(keys, parts, skipped, collection.unassigned_count)

    def _compute_collection(
        self, collection: ModelCollection, report_models: ProgressCallback
    ) -> tuple[list[ComputedBatch], dict[int, str]]:
        """Return the batches, with key indices as positions, and the errors by key index."""
        batches, errors = [], dict[int, str]()
        is_pending = np.ones(len(collection.keys), dtype=bool)
        for key_indices, batch, batch_errors in collection.batches:
            errors |= batch_errors
            # Batching saves nothing when each member samples orders.
            if len(key_indices) and self._request.choose_tolerance(batch.model) is None:
                arrays = self._compute_arrays(batch, scale_progress(report_models, len(batch)))
                is_defined = ~np.isnan(
                    sum(arrays[name].sum(axis=1) for name in self._request.names)
                )
                is_pending[key_indices[is_defined]] = False
                stored_batch = batch.select_members(slice(None))  # Without the cached matrices.
                batches.append(
                    ComputedBatch(np.where(is_defined, key_indices, -1), stored_batch, arrays)
                )
        is_pending[list(errors)] = False
        dependent_model = None
        for index in np.flatnonzero(is_pending).tolist():
            try:
                model = collection.build_model(index)
                batches.append(
                    ComputedBatch(np.array([index]), *self._compute_model(model, report_models))
                )
                dependent_model = model if model.dependent_columns else dependent_model
            except RelimpError as error:
                errors[index] = str(error)
        if dependent_model is not None:
            dependent_model.warn_if_dependent()
        return batches, errors

    def _validate_defined(self, arrays: MemberArrays) -> None:
        if not (names := [name for name in self._request.names if np.isnan(arrays[name]).any()]):
            return
        if self._request.rela and arrays["r2_decomp"][0] < MIN_DECOMPOSABLE_R2:
            raise RelimpError(
                "The terms explain none of the variance, so there are no percentages of it."
            )
        raise RelimpError(
            f'`type`: {format_names(names)} is not defined for this model. Use type="lmg".'
        )
