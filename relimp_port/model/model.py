"""`Model`: one validated regression model."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

import numpy as np

from relimp_port.errors import RelimpError, format_names, warn
from relimp_port.model import conditioning
from relimp_port.model.annotations import NO_ANNOTATIONS, Annotations
from relimp_port.model.moments import Moments
from relimp_port.model.sample import Sample
from relimp_port.model.terms import Terms

if TYPE_CHECKING:
    from relimp_port.families.base import Family


def validate_row_count(nobs: int, column_count: int, dropped: int) -> None:
    if nobs < column_count + 2:
        suffix = f" after {dropped:,} incomplete ones were dropped" if dropped else ""
        raise RelimpError(
            f"Too few rows: `data` has {nobs:,} usable rows{suffix}, and {column_count:,} "
            f"predictor column(s) need at least {column_count + 2:,}. Use fewer predictors or "
            "more rows."
        )


def build_constant_predictor_error(label: str) -> RelimpError:
    return RelimpError(
        f"The predictor {label!r} is constant in the rows used. Remove it from `model`."
    )


def build_constant_response_error(label: str) -> RelimpError:
    return RelimpError(
        f"The response {label!r} is constant in the rows used, so there is no variance to "
        "explain. Choose another response."
    )


def build_rows_required_error(feature: str) -> RelimpError:
    return RelimpError(
        f"{feature} needs the rows, but `model` is a covariance matrix. Pass the data."
    )


@dataclass(frozen=True, eq=False)
class Model:
    """A response and terms, with their moments, and with their rows if those are in memory."""

    response: str
    column_names: tuple[str, ...]
    terms: Terms
    moments: Moments
    family: Family
    nobs: int | None
    dropped: int = 0
    sample: Sample | None = None
    dependent_columns: tuple[int, ...] = ()
    missing: str = "listwise"
    annotations: Annotations = NO_ANNOTATIONS

    def validate(self) -> Self:
        """Raise if the result would be undefined or inaccurate; record dependent columns."""
        if self.nobs is not None:
            validate_row_count(self.nobs, len(self.column_names), self.dropped)
        if (is_out_of_range := conditioning.find_out_of_range_columns(self.moments)[0]).any():
            names = np.array([*self.column_names, self.response])[is_out_of_range]
            raise RelimpError(
                f"The values of {format_names(names)} are too large or small to square in "
                "double precision. Rescale them."
            )
        is_varying = conditioning.find_varying_columns(self.moments)[0].tolist()
        if not is_varying[-1]:
            raise build_constant_response_error(self.response)
        for term in self.terms.shared:
            if not any(is_varying[column] for column in term.columns):
                raise build_constant_predictor_error(term.label)
        columns = conditioning.find_dependent_columns(self.moments, self.sample, self.column_names)
        return replace(self, dependent_columns=tuple(columns)) if columns else self

    def format_dependent_columns(self) -> str:
        return format_names(self.column_names[column] for column in self.dependent_columns)

    def warn_if_dependent(self) -> None:
        if self.dependent_columns:
            warn(
                f"The columns {self.format_dependent_columns()} are linearly dependent. As in "
                "R's lm, each adds nothing to a model that contains the others."
            )

    def require_sample(self, feature: str) -> Sample:
        if self.sample is None:
            raise build_rows_required_error(feature)
        return self.sample

    def drop_rows(self) -> Self:
        """Return the model without its sample, keeping what results show about the rows."""
        if (sample := self.sample) is None or self.family.uses_moments:
            return replace(self, sample=None)
        annotations = replace(
            self.annotations,
            fitted_slopes=self.family.compute_standardized_slopes(self),
            has_auxiliary=bool(sample.auxiliary),
        )
        return replace(self, sample=None, annotations=annotations)

    def copy_rows(self) -> Self:
        """Return a model that does not view the caller's table, for a result to keep."""
        if (sample := self.sample) is None:
            return self
        copy = replace(sample.select_rows(np.arange(len(sample))), row_indices=sample.row_indices)
        return replace(self, sample=copy)
