"""`Segments`: the results of many models, by key."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from relimp_port.errors import RelimpError, format_names
from relimp_port.rendering.plots import BarChart, Chart
from relimp_port.rendering.view import ResultView
from relimp_port.results.base import ModelMetadata, ModelResult, Result
from relimp_port.results.segment_display import (
    build_heat_map,
    build_segments_chart,
    build_segments_view,
    stack_bars,
    stack_tables,
)

_MAX_BASE_LENGTH = 130


def format_skipped_note(key: Hashable, reason: str) -> str:
    return f"The model for {str(key)!r} was left out. {reason}"


@dataclass(frozen=True, eq=False, repr=False)
class Segments[Part: Result](Result, Mapping[Hashable, Part]):
    """A mapping from each segment, or each response, to its result.

    Attributes
    ----------
    skipped : mapping
        For each model that could not be fitted, the reason.
    unassigned : int
        The number of rows whose segment is missing.
    """

    _index: pd.Index
    _parts: Sequence[Part]
    skipped: frozendict[Hashable, str]
    unassigned: int

    # Mapping's equality would compare results that are rebuilt on each access.
    __eq__, __hash__ = object.__eq__, object.__hash__

    @property
    def index(self) -> pd.Index:
        return self._index.copy(deep=True)

    def __getitem__(self, key: Hashable) -> Part:
        if not isinstance(position := self._index.get_loc(key), int | np.integer):
            raise KeyError(key)
        return self._parts[int(position)]

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self._index)

    def __len__(self) -> int:
        return len(self._index)

    @property
    def results(self) -> Mapping[Hashable, Part]:
        return self

    @property
    def key_noun(self) -> str:
        """What a key identifies: "response" or "segment"."""
        return "response" if self._index.names == ["response"] else "segment"

    @cached_property
    def segment_labels(self) -> frozendict[Any, str]:
        """Each key's value label, or its text."""
        return self.label_keys(self.index)

    def label_keys(self, keys: Iterable[Hashable]) -> frozendict[Any, str]:
        return self._get_metadata(0).annotations.format_segments(keys)

    def _get_metadata(self, position: int) -> ModelMetadata:
        part = self._parts[position]
        assert isinstance(part, ModelResult)
        return part.metadata

    def list_skipped_notes(self) -> list[str]:
        labels = self.label_keys(self.skipped)
        return [format_skipped_note(labels[key], reason) for key, reason in self.skipped.items()]

    def format_base(self) -> str:
        """Return the base sizes as a sentence."""
        counts = [self._get_metadata(position).nobs or 0 for position in range(len(self))]
        sizes = [
            f"{n:,} ({label})"
            for label, n in zip(self.segment_labels.values(), counts, strict=True)
        ]
        text = ", ".join(sizes)
        if len(text) > _MAX_BASE_LENGTH:
            text = f"{min(counts):,} to {max(counts):,} each"
        return f"Base: n = {text}{', weighted' * self._get_metadata(0).annotations.is_weighted}."

    def to_frame(self) -> pd.DataFrame:
        return stack_tables(self.index, [part.to_frame() for part in self._parts])

    def build_view(self) -> ResultView:
        return build_segments_view(self)

    def build_chart(self) -> Chart:
        return build_segments_chart(self)

    def build_bar_chart(self) -> BarChart:
        return stack_bars(self)

    def select_chart(self, kind: str = "main") -> Chart:
        kinds = list(self.list_chart_builders())
        if kind not in kinds and kind in list(self._parts[0].list_chart_builders()):
            raise RelimpError(
                f"`kind` (--plot-kind) {kind!r} plots a single model; got one for each "
                f"{self.key_noun}. Analyse one {self.key_noun} alone, or choose from "
                f"{format_names(kinds)}."
            )
        return super().select_chart(kind)

    def list_chart_builders(self) -> dict[str, Callable[[], Chart]]:
        return super().list_chart_builders() | {"heatmap": lambda: build_heat_map(self)}
