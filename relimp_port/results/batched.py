"""The array-backed results of `calc_relimp`, `relweights` and `dominance` for many models."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, overload

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from relimp_port.arrays import IntArray, MemberArrays
from relimp_port.metrics.request import MetricRequest
from relimp_port.model.batch import ModelBatch
from relimp_port.results.attributes import ShareAttributes, ShareTransform
from relimp_port.results.base import ModelMetadata
from relimp_port.results.dominance import Dominance
from relimp_port.results.estimates import EstimateResult, Estimates
from relimp_port.results.importance import Importance, RelativeWeights
from relimp_port.results.segments import Segments

type ResultFactory[Part] = Callable[[ModelMetadata, Estimates], Part]


class ComputedBatch(NamedTuple):
    """`positions` has each member's position among the results, or -1 if it has none."""

    positions: IntArray
    batch: ModelBatch
    arrays: MemberArrays


def build_member_result[Part](
    create_result: ResultFactory[Part],
    request: MetricRequest,
    batch: ModelBatch,
    arrays: MemberArrays,
    member: int,
) -> Part:
    model = batch.extract_model(member)
    member_arrays = {name: array[member] for name, array in arrays.items()}
    estimates = Estimates.from_arrays(model, request, member_arrays)
    return create_result(ModelMetadata.from_model(model), estimates)


class BatchedResults[Part](Sequence[Part]):
    """Holds arrays, and builds one model's result when it is indexed."""

    def __init__(
        self,
        create_result: ResultFactory[Part],
        request: MetricRequest,
        batches: list[ComputedBatch],
    ) -> None:
        self._create_result, self._request, self._batches = create_result, request, batches
        positions = np.concatenate([batch.positions for batch in batches])
        self._batch_starts = np.cumsum([0, *(len(batch.positions) for batch in batches)])
        # For each result, its index among the members of all batches.
        self._members = np.empty(positions.max() + 1, dtype=np.intp)
        self._members[positions[positions >= 0]] = np.flatnonzero(positions >= 0)

    def __len__(self) -> int:
        return len(self._members)

    @overload
    def __getitem__(self, position: int) -> Part: ...
    @overload
    def __getitem__(self, position: slice) -> list[Part]: ...
    def __getitem__(self, position: int | slice) -> Part | list[Part]:
        if isinstance(position, slice):
            return [self[index] for index in range(len(self))[position]]
        index = int(np.searchsorted(self._batch_starts, self._members[position], "right")) - 1
        _, batch, arrays = self._batches[index]
        member = int(self._members[position] - self._batch_starts[index])
        return build_member_result(self._create_result, self._request, batch, arrays, member)

    def list_array_names(self) -> list[str]:
        return list({name: None for batch in self._batches for name in batch.arrays})

    def stack_array(self, name: str) -> NDArray[Any]:
        """Return a new array with a row for each result. An exact member has no sampling error."""
        if name in {"nobs", "dropped"}:
            blocks = [getattr(computed.batch, name) for computed in self._batches]
        else:
            example = next(batch.arrays[name] for batch in self._batches if name in batch.arrays)
            blocks = [
                arrays.get(name, np.zeros_like(example, shape=(len(batch), *example.shape[1:])))
                for _, batch, arrays in self._batches
            ]
        return np.concatenate(blocks)[self._members]


@dataclass(frozen=True, eq=False, repr=False)
class EstimateSegments[Part: EstimateResult](Segments[Part]):
    _parts: BatchedResults[Part]

    def _build_series(self, name: str, key: str) -> pd.Series[Any]:
        return pd.Series(self._parts.stack_array(key), self.index, name=name, copy=False)

    def _build_frame(self, values: NDArray[Any], columns: pd.Index | None = None) -> pd.DataFrame:
        columns = self._parts[0].metadata.term_index if columns is None else columns
        return pd.DataFrame(values, self.index, columns, copy=False)

    @property
    def r2(self) -> pd.Series[float]:
        return self._build_series("r2", self._parts[0].estimates.get_fit_key("r2"))

    @property
    def r2_decomp(self) -> pd.Series[float]:
        return self._build_series("r2_decomp", self._parts[0].estimates.get_fit_key("r2_decomp"))

    @property
    def r2_conditional(self) -> pd.Series[float] | None:
        is_defined = self._parts[0].r2_conditional is not None
        return self._build_series("r2_conditional", "r2_conditional") if is_defined else None

    @property
    def r2_kind(self) -> str:
        return self._parts[0].r2_kind

    @property
    def nobs(self) -> pd.Series[int]:
        return self._build_series("nobs", "nobs")

    @property
    def dropped(self) -> pd.Series[int]:
        return self._build_series("dropped", "dropped")

    def to_frame(self) -> pd.DataFrame:
        """Return a row for each model and term, with the model's `nobs` and `r2`."""
        example = self._parts[0]
        arrays = {name: self._parts.stack_array(name) for name in self._parts.list_array_names()}
        term_index = example.metadata.term_index
        table = self.index.repeat(len(term_index)).to_frame(index=False)
        columns: dict[str, Any] = {
            "term": term_index.take(np.tile(range(len(term_index)), len(self)))
        }
        columns |= {
            name: values.ravel() for name, values in example.compute_columns(arrays).items()
        }
        for series in (self.nobs, self.r2, self.r2_conditional):
            if series is not None:
                columns[str(series.name)] = series.to_numpy().repeat(len(term_index))
        return pd.concat([table, pd.DataFrame(columns)], axis=1)


@dataclass(frozen=True, eq=False, repr=False)
class ImportanceSegments(EstimateSegments[Importance], ShareAttributes[pd.DataFrame]):
    """The result of `calc_relimp` for many models. `lmg` and its kin are models by terms."""

    def get_shares(self, metric: str, transform: ShareTransform) -> pd.DataFrame:
        columns = self._parts[0].get_shares(metric, transform).index
        return self._build_frame(transform.apply(self._parts.stack_array(metric)), columns)


@dataclass(frozen=True, eq=False, repr=False)
class RelativeWeightsSegments(EstimateSegments[RelativeWeights]):
    """The result of `relweights` for many models."""

    @property
    def weights(self) -> pd.DataFrame:
        return self._build_frame(100 * self._parts.stack_array("genizi"))

    @property
    def raw(self) -> pd.DataFrame:
        return self._build_frame(self._parts.stack_array("genizi")).mul(self.r2_decomp, axis=0)


@dataclass(frozen=True, eq=False, repr=False)
class DominanceSegments(EstimateSegments[Dominance]):
    """The result of `dominance` for many models."""

    @property
    def general(self) -> pd.DataFrame:
        return self._build_frame(self._parts.stack_array("lmg"))

    @property
    def conditional(self) -> pd.DataFrame:
        """A row for each model, and a column for each term and model size."""
        example = self._parts[0].conditional
        columns = pd.MultiIndex.from_product([example.index, example.columns])
        return self._build_frame(
            self._parts.stack_array("mean_gains").reshape(len(self), -1), columns
        )
