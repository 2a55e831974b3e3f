"""`permutation_test`: p-values for R² and for each share."""

from dataclasses import dataclass
from typing import Unpack, overload

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from relimp_port import limits
from relimp_port.api.estimation import Estimator
from relimp_port.api.segments import analyze_by_index
from relimp_port.api.signatures import LmgOptions, define_public_function
from relimp_port.arrays import IntArray
from relimp_port.choices import Method
from relimp_port.design.collections import group_table_rows
from relimp_port.design.resolution import DataInput, ModelInput, resolve_data_source
from relimp_port.design.response_batches import ResponseMatrix
from relimp_port.design.sources import TableSource
from relimp_port.errors import RelimpError, validate_integer
from relimp_port.io.tables import Column
from relimp_port.metrics.base import MetricContext
from relimp_port.metrics.evaluation import BatchEvaluator
from relimp_port.metrics.request import MetricRequest
from relimp_port.model.model import Model, build_rows_required_error
from relimp_port.model.sample import Sample
from relimp_port.progress import ignore_progress, track_progress
from relimp_port.resampling import permutations as permuting
from relimp_port.resampling.r_random import (
    RandomStream,
    Seed,
    SeedRecord,
    create_generator,
    resolve_random_stream,
)
from relimp_port.results.base import ModelMetadata
from relimp_port.results.batched import ImportanceSegments
from relimp_port.results.importance import Importance
from relimp_port.results.permutation import PermutationSegments, PermutationTest
from relimp_port.results.segments import Segments
from relimp_port.results.share_charts import format_share_axis
from relimp_port.spec import ModelOptions, ModelSpec


@dataclass(frozen=True, eq=False)
class _PermutationTester:
    request: MetricRequest
    b: int
    indices: ArrayLike | None
    stream: RandomStream
    seed_record: SeedRecord

    def _prepare_group(
        self, model: Model, sample: Sample, values: np.ndarray, is_observed: np.ndarray | None
    ) -> permuting.PermutedResponses:
        member_count, seed = self.b * values.shape[1], self.seed_record.derive_number()
        # The observed and the permuted shares use the same orders, so the test stays exact.
        tolerance = self.request.choose_tolerance(model, self.b) and np.inf
        context = MetricContext(tolerance, lambda: create_generator(seed), ignore_progress)
        evaluator = BatchEvaluator(model, self.request, context, member_count)
        rows: IntArray | None = None if is_observed is None else np.flatnonzero(is_observed)
        if sample.weights is not None and not sample.weights.all():
            weighted_rows = np.flatnonzero(sample.weights)
            rows = weighted_rows if rows is None else rows[weighted_rows]
            sample, values = sample.select_rows(weighted_rows), values[weighted_rows]
        if rows is not None and self.indices is not None:
            raise RelimpError(
                "With `permutations`, every response needs a value and a positive weight in every "
                "row. Remove or fill in the others, and pass indices for the rows that remain."
            )
        fitted, residuals = permuting.split_responses(model, sample, values)
        return permuting.PermutedResponses(model, sample, evaluator, rows, fitted, residuals)

    def _prepare_responses(
        self, source: TableSource, names: pd.Index
    ) -> tuple[list[permuting.PermutedResponses], IntArray, int]:
        """Return the groups, their responses' positions in `names`, and the row count."""
        matrix, groups, group_names = ResponseMatrix.from_source(source), [], []
        for is_observed, responses in matrix.group_by_pattern(
            np.flatnonzero(matrix.names.isin(names))
        ):
            is_complete = bool(is_observed.all())
            subset = matrix if is_complete else matrix.select_rows(is_observed)
            values, mask = subset.read_values(responses), None if is_complete else is_observed
            groups.append(self._prepare_group(subset.model, subset.sample, values, mask))
            group_names.append(responses)
        positions = names.get_indexer(matrix.names[np.concatenate(group_names)])
        return groups, positions, len(matrix.sample)

    def test_source(self, source: TableSource) -> PermutationTest:
        [metric], seed = self.request.names, self.seed_record.derive_number()
        observed = Estimator(Importance, self.request, seed).estimate_source(
            source, ImportanceSegments
        )
        if isinstance(observed, Importance):
            model = source.build_model()
            sample = model.require_sample("`permutation_test`")
            groups = [self._prepare_group(model, sample, sample.columns[-1][:, None], None)]
            order, row_count = np.zeros(1, np.intp), len(sample)
            estimates = np.append(getattr(observed, metric), observed.r2_decomp)[None]
        else:
            groups, positions, row_count = self._prepare_responses(source, observed.index)
            order = np.argsort(positions)
            estimates = np.column_stack([getattr(observed, metric), observed.r2_decomp])
        example = observed if isinstance(observed, Importance) else next(iter(observed.values()))
        indices = None
        if self.indices is not None:
            indices = permuting.validate_permutations(self.indices, row_count)
        b = self.b if indices is None else len(indices)
        _enforce_permutation_limit(b * len(estimates))
        blocks = permuting.iterate_permutations(indices, row_count, b, self.stream)
        with track_progress("Permutations") as report_progress:
            p_values = permuting.compute_p_values(groups, metric, b, blocks, report_progress)
        return PermutationTest(
            ModelMetadata.from_model(groups[0].model),
            metric,
            b,
            observed.index if isinstance(observed, Segments) else None,
            observed.skipped if isinstance(observed, Segments) else frozendict(),
            self.seed_record if indices is None else None,
            estimates,
            permuting.PValues(*(values[order] for values in p_values)),
            format_share_axis(example, [metric], is_percent=False),
        )


def _enforce_permutation_limit(model_count: int) -> None:
    advice = "Lower `b`, or test fewer responses."
    limits.enforce_limit(model_count, limits.PERMUTED_MODELS, "permuted models", advice)


def _validate_source(source: TableSource) -> None:
    spec = source.spec
    if not source.family.uses_moments or spec.missing != "listwise":
        raise RelimpError(
            f'`permutation_test` needs a linear model and missing="listwise"; got a '
            f"{source.family.description} model and missing={spec.missing!r}. Use `noise_test`."
        )
    is_clustered = spec.design is not None and (
        spec.design.ids is not None or spec.design.strata is not None
    )
    if is_clustered or source.dependence:
        raise RelimpError(
            "The rows of a clustered or stratified `design` are not exchangeable. Pass "
            "`permutations` that respect it, and its `weights`, instead."
        )


class _PermutationOptions(LmgOptions, total=False):
    b: int
    permutations: ArrayLike | None
    type: str


@overload
def permutation_test(
    model: ModelInput,
    data: DataInput | None = None,
    *,
    by: None = None,
    **options: Unpack[_PermutationOptions],
) -> PermutationTest: ...
@overload
def permutation_test(
    model: ModelInput,
    data: DataInput | None = None,
    *,
    by: Column,
    **options: Unpack[_PermutationOptions],
) -> Segments[PermutationTest]: ...
@define_public_function(ModelOptions)
def permutation_test(
    model: ModelInput,
    data: DataInput | None = None,
    *,
    b: int = 10_000,
    seed: Seed = None,
    permutations: ArrayLike | None = None,
    type: str = "lmg",
    method: Method = "auto",
    tol: float | None = None,
    by: Column | None = None,
    **options: Unpack[ModelOptions],
) -> PermutationTest | Segments[PermutationTest]:
    """Compute permutation p-values for a linear model's R² and for each share.

    The null hypothesis is that the response is unrelated to all the terms that share R².
    With `always`, the residuals on those terms are permuted (Freedman and Lane), and
    each share is compared as a fraction of the variance that they leave. The rows must be
    exchangeable, so `weights` count as sampling weights: with inverse variances the test is
    conservative.

    Parameters
    ----------
    model, data, method, tol, by, responses, always, groups, weights, statistic
        As for `calc_relimp`. All responses get the same permutations.
    b : int
        The number of permutations.
    seed : int, RandomStream or numpy.random.Generator, optional
        Gives the permutations of `b` calls of R's `sample(n)` after `set.seed(seed)`.
    permutations : array, optional
        Your own indices into the complete rows, with one permutation in each row.
    type : str
        One metric.

    Returns
    -------
    PermutationTest
        `to_frame()` has `term`, `estimate`, `p_value`, and `p_adjusted` by the maximum
        statistic over terms and responses. With `by`, `Segments` of them.

    Examples
    --------
    >>> import relimp_port as rp
    >>> test = rp.permutation_test("mpg ~ wt + qsec", "fixtures/mtcars.rda", b=999, seed=1)
    >>> test.to_frame().set_index("term").loc["wt", "p_adjusted"].item()
    0.001
    """
    request = MetricRequest.from_options(type, False, method, tol)
    if len(request.metrics) > 1:
        raise RelimpError(f"`type` must be one metric; got {len(request.metrics)}.")
    count, spec = (
        validate_integer("b", b, 1, limits.REPLICATES),
        ModelSpec.from_options(by, **options),
    )
    source = resolve_data_source(model, data, spec, "`permutation_test`")
    if not isinstance(source, TableSource):
        raise build_rows_required_error("`permutation_test`")
    _validate_source(source)
    if source.responses is not None and permutations is None:
        _enforce_permutation_limit(count * source.responses.shape[1])
    stream = resolve_random_stream(seed)
    tester = _PermutationTester(request, count, permutations, stream, SeedRecord(stream))
    if not spec.by:
        return tester.test_source(source)
    if permutations is not None:
        raise RelimpError("`permutations` cannot be combined with `by`. Test each segment alone.")
    grouping, row_groups = group_table_rows(source)
    tests = analyze_by_index(
        grouping.keys,
        lambda index: tester.test_source(source.select_rows(row_groups.get_rows(index))),
        row_groups.unassigned_count,
    )
    return PermutationSegments(tests.index, tuple(tests.values()), tests.skipped, tests.unassigned)
