"""The base classes of all results."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, Self

import numpy as np
import pandas as pd
lazy from matplotlib.axes import Axes

from relimp_port.arrays import FloatArray
from relimp_port.errors import validate_choice
from relimp_port.model.annotations import Annotations
from relimp_port.model.model import Model
from relimp_port.rendering.plots import BarChart, Chart
from relimp_port.rendering.terminal import format_text
from relimp_port.rendering.view import ResultView, flatten_index, format_html
from relimp_port.results.term_profile import TermProfile

_TEXT_DTYPE = pd.StringDtype(na_value=np.nan)  # An explicit dtype avoids pandas' inference.


@lru_cache(maxsize=8)
def _get_cached_index(labels: tuple[str, ...], name: str) -> pd.Index[str]:
    return pd.Index(list(labels), dtype=_TEXT_DTYPE, name=name)


def build_term_index(labels: Sequence[str], name: str = "term") -> pd.Index[str]:
    """Copying an index takes a fraction of the time of converting its strings again."""
    return _get_cached_index(tuple(labels), name).copy(deep=True)


@dataclass(frozen=True)
class ModelMetadata:
    """The description of a model that its results show. It holds no rows."""

    response: str
    term_labels: tuple[str, ...]
    always_labels: tuple[str, ...]
    nobs: int | None
    dropped: int
    missing: str
    profile: TermProfile = field(compare=False, repr=False)

    @classmethod
    def from_model(cls, model: Model) -> Self:
        model = model if model.family.uses_moments else model.drop_rows()
        terms, annotations = model.terms, model.annotations
        return cls(
            model.response,
            tuple(terms.labels),
            tuple(term.label for term in terms.always),
            model.nobs,
            model.dropped,
            model.missing,
            TermProfile(
                terms, model.column_names, model.moments, annotations, model.dependent_columns
            ),
        )

    @property
    def annotations(self) -> Annotations:
        return self.profile.annotations

    @property
    def response_label(self) -> str:
        return self.annotations.format_term(self.response)

    def to_dict(self) -> dict[str, Any]:
        missing, label = self.missing, self.response_label
        return (
            {"response": self.response}
            | ({} if label == self.response else {"response_label": label})
            | ({"label_stem": stem} if (stem := self.profile.label_stem) else {})
            | {"nobs": self.nobs, "dropped": self.dropped}
            | ({"weighted": True} if self.annotations.is_weighted else {})
            | {"missing": None if missing == "listwise" else missing}
            | {"always": list(self.always_labels) or None}
        )

    def format_base(self) -> str:
        """Return the base size as a sentence."""
        if self.nobs is None:
            return ""
        return f"Base: n = {self.nobs:,}{', weighted' * self.annotations.is_weighted}."

    def format_stem(self) -> str:
        stem = self.profile.label_stem
        return stem and f"Labels with … start with “{stem}”."

    def annotate_view(self, view: ResultView) -> ResultView:
        """Return `view` with a summary whose main table has `annotate_table`'s columns."""
        name, table = next(iter(view.tables.items()))
        return replace(view, summary=lambda: view.tables | {name: self.annotate_table(table)})

    def build_chart_options(self, *sentences: str) -> dict[str, Any]:
        """Return the `labels` and the `caption` of a chart of the terms."""
        always = ", ".join(map(self.annotations.format_term, self.always_labels))
        parts = [
            self.format_base(),
            *sentences,
            always and f"Adjusted for {always}.",
            self.format_stem(),
        ]
        return {"labels": self.profile.signed_labels, "caption": " ".join(filter(None, parts))}

    def annotate_table(self, table: pd.DataFrame, has_directions: bool = True) -> pd.DataFrame:
        """Return `table` with each term's label and direction, where the terms have any."""
        table = flatten_index(table)
        index, profile = table.columns.tolist().index("term") + 1, self.profile
        if has_directions and any((directions := profile.format_directions()).values()):
            table.insert(index, "direction", table["term"].map(directions).fillna(""))
        if any(term != label for term, label in profile.labels.items()):
            table.insert(index, "label", table["term"].map(dict(profile.labels)).fillna(""))
        return table

    @property
    def term_index(self) -> pd.Index[str]:
        return build_term_index(self.term_labels)

    def build_series(self, values: FloatArray, name: str) -> pd.Series[float]:
        return pd.Series(values, self.term_index, name=name, copy=True)


class Result(ABC):
    """A frozen result. Each table that it returns is a new copy."""

    @abstractmethod
    def to_frame(self) -> pd.DataFrame:
        """Return the main table."""

    @abstractmethod
    def build_view(self) -> ResultView:
        """Return the metadata, tables and notes that printing shows."""

    @abstractmethod
    def build_chart(self) -> Chart:
        """Return the values that `plot` draws."""

    def build_bar_chart(self) -> BarChart:
        """Return the main values as bars, which is the form in which many models are compared."""
        chart = self.build_chart()
        assert isinstance(chart, BarChart), "A result with another chart overrides this method."
        return chart

    def list_chart_builders(self) -> dict[str, Callable[[], Chart]]:
        """Return a builder for each value of `kind`."""
        return {"main": self.build_chart}

    def select_chart(self, kind: str = "main") -> Chart:
        builders = self.list_chart_builders()
        return builders[validate_choice("kind", kind, builders)]()

    def plot(
        self,
        ax: Axes | None = None,
        *,
        kind: str = "main",
        title: str | None = None,
        sort: bool | None = None,
        top: int | None = None,
    ) -> Axes:
        """Draw the chart on `ax`, or on a new figure, and return the axes.

        `kind` names one of the result's other charts, such as "performance". `sort=False` keeps
        the model's order of terms, and `top` draws only that many of the largest.
        """
        return self.select_chart(kind).plot(ax, title=title, sort=sort, top=top)

    def __repr__(self) -> str:
        return format_text(self.build_view())

    def _repr_html_(self) -> str:
        return format_html(self.build_view())


@dataclass(frozen=True, eq=False, repr=False)
class ModelResult(Result):
    metadata: ModelMetadata

    @property
    def nobs(self) -> int | None:
        """The number of rows used; None for a covariance matrix without `n`."""
        return self.metadata.nobs

    @property
    def dropped(self) -> int:
        """The number of incomplete rows dropped."""
        return self.metadata.dropped


def build_bar_table(labels: Sequence[str], series: Mapping[Any, FloatArray]) -> pd.DataFrame:
    tables = [
        pd.DataFrame({"label": labels, "series": name, "estimate": values})
        for name, values in series.items()
    ]
    return pd.concat(tables, ignore_index=True)
