"""Evaluate a request on a batch of any size, in bounded memory."""

from functools import partial

import numpy as np

from relimp_port.arrays import MemberArrays
from relimp_port.kernels.threads import split_range
from relimp_port.metrics.base import MetricContext
from relimp_port.metrics.quadratic_forms import QuadraticForms, count_probes
from relimp_port.metrics.request import MetricRequest
from relimp_port.metrics.shares import compute_raw_shares, normalize_shares
from relimp_port.model.batch import ModelBatch
from relimp_port.model.batch_validation import find_well_conditioned_members
from relimp_port.model.model import Model
from relimp_port.model.response_moments import ResponseMoments
from relimp_port.progress import ignore_progress, scale_progress

_BLOCK_ENTRIES = 1 << 20
# The probes' matrices grow with the fourth power of the number of columns.
_MAX_QUADRATIC_COLUMNS = 64


def concatenate_arrays(blocks: list[MemberArrays]) -> MemberArrays:
    if len(blocks) == 1:
        return blocks[0]
    return {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}


def estimate_member_size(model: Model, needs_gain_table: bool) -> int:
    return model.family.estimate_member_size(model) + (needs_gain_table << len(model.terms))


def _compute_in_blocks(
    request: MetricRequest, context: MetricContext, batch: ModelBatch
) -> MemberArrays:
    model, blocks = batch.model, []
    member_size = estimate_member_size(model, request.needs_gain_table)
    for members in split_range(len(batch), _BLOCK_ENTRIES // member_size):
        block = (
            batch if members.stop - members.start == len(batch) else batch.select_members(members)
        )
        report_progress = scale_progress(context.report_progress, len(block) / len(batch))
        block_context = context._replace(report_progress=report_progress)
        blocks.append(compute_raw_shares(block.build_scorer(), request, block_context))
    return concatenate_arrays(blocks)


class BatchEvaluator:
    """Evaluates batches of `model`. `member_count` is their total size."""

    def __init__(
        self, model: Model, request: MetricRequest, context: MetricContext, member_count: int
    ) -> None:
        self._model, self._request, self._context = model, request, context
        self._member_count = member_count
        self._forms: QuadraticForms | None = None

    def _should_use_forms(self) -> bool:
        column_count = len(self._model.column_names)
        return bool(
            self._context.tolerance is None
            and all(metric.is_quadratic for metric in self._request.metrics)
            and column_count <= _MAX_QUADRATIC_COLUMNS
            and self._member_count > count_probes(column_count)
            and find_well_conditioned_members(self._model.moments)[0]
        )

    def compute_shares(self, batch: ModelBatch) -> MemberArrays:
        moments = batch.stacked_moments
        if not (isinstance(moments, ResponseMoments) and (self._forms or self._should_use_forms())):
            arrays = _compute_in_blocks(self._request, self._context, batch)
            return normalize_shares(arrays, self._request)
        if self._forms is None:
            context = self._context._replace(report_progress=ignore_progress)
            compute_arrays = partial(_compute_in_blocks, self._request, context)
            self._forms = QuadraticForms(self._model, compute_arrays)
        arrays = self._forms.evaluate_responses(moments)
        self._context.report_progress(1)
        return normalize_shares(arrays, self._request)
