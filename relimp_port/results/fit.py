"""The result of `lm` and `load_model`."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
lazy from scipy.special import stdtr

from relimp_port.arrays import FloatArray
from relimp_port.design.sources import DataSource
from relimp_port.errors import RelimpError
from relimp_port.kernels.blas import limit_blas_threads
from relimp_port.model.least_squares import compute_residuals, solve_residual_coefficients
from relimp_port.model.model import Model
from relimp_port.rendering.plots import BarChart
from relimp_port.rendering.view import ResultView
from relimp_port.results.base import ModelResult, build_bar_table, build_term_index


@dataclass(frozen=True, eq=False, repr=False)
class Fit(ModelResult):
    """A fitted model. Pass it as `model` to any other function."""

    r2: float
    source: DataSource
    _model: Model
    _coefficients: FloatArray
    _standardized_slopes: FloatArray

    @property
    def coef(self) -> pd.Series[float]:
        """The coefficients, intercept first. As in R, an aliased column's is NaN."""
        index = build_term_index(["(Intercept)", *self._model.column_names])
        return pd.Series(self._coefficients, index, name="coef", copy=True)

    @property
    def standardized_coef(self) -> pd.Series[float]:
        """The slopes when every column has a standard deviation of 1."""
        index = build_term_index(self._model.column_names)
        return pd.Series(self._standardized_slopes, index, name="standardized_coef", copy=True)

    @property
    def _has_t_tests(self) -> bool:
        return self._model.family.uses_moments and self.nobs is not None

    def _count_degrees_of_freedom(self, attribute: str) -> int:
        if self.nobs is None:
            raise RelimpError(f"`{attribute}` needs the row count: from_covariance(matrix, n=...).")
        if not self._has_t_tests:
            description = self._model.family.description
            raise RelimpError(f"`{attribute}` needs a linear model; got a {description} one.")
        return self.nobs - int(np.count_nonzero(~np.isnan(self._coefficients)))

    @property
    def adj_r2(self) -> float:
        """R², adjusted for the number of coefficients."""
        degrees_of_freedom = self._count_degrees_of_freedom("adj_r2")
        return 1 - (1 - self.r2) * ((self.nobs or 0) - 1) / degrees_of_freedom

    def _compute_mean_squared_residual(self) -> float:
        moments, sample = self._model.moments, self._model.sample
        if sample is None:
            return float((1 - self.r2) * moments.covariance[0, -1, -1])
        # 1 - R² would lose the digits of a nearly exact fit.
        residuals = compute_residuals(sample, solve_residual_coefficients(moments)[0])
        return float(np.average(residuals**2, weights=sample.weights))

    @property
    @limit_blas_threads
    def coef_table(self) -> pd.DataFrame:
        """The table of R's `summary.lm`: `estimate`, `se`, `t_value` and `p_value`.

        As in R, it has no row for an aliased column.
        """
        degrees_of_freedom = self._count_degrees_of_freedom("coef_table")
        moments, estimates = self._model.moments, self.coef.dropna()
        columns = np.flatnonzero(~np.isnan(self._standardized_slopes))
        scales = moments.inverse_deviations[0, columns]
        inverse = np.linalg.inv(moments.correlation[0][np.ix_(columns, columns)])
        means = (moments.origin + moments.mean_offsets[0])[columns] * scales
        variances = np.append(1 + means @ inverse @ means, np.diag(inverse) * scales**2)
        if not moments.squared_weight_sum:  # A covariance matrix has no means.
            variances[0] = np.nan
        errors = np.sqrt(variances * self._compute_mean_squared_residual() / degrees_of_freedom)
        table = pd.DataFrame({"estimate": estimates, "se": errors, "t_value": estimates / errors})
        return table.assign(p_value=2 * stdtr(degrees_of_freedom, -table["t_value"].abs()))

    def to_frame(self) -> pd.DataFrame:
        return self.coef.to_frame().assign(standardized_coef=np.r_[0, self._standardized_slopes])

    @property
    def _title(self) -> str:
        return f"{self._model.family.description.capitalize()} model"

    def build_view(self) -> ResultView:
        metadata, table = self.metadata.to_dict() | {"r2": self.r2}, self.to_frame()
        if self._has_t_tests:
            metadata["adj_r2"] = self.adj_r2
            table = table.join(self.coef_table.drop(columns="estimate"))
        elif not self._model.family.uses_moments:
            metadata["r2_kind"] = self._model.family.statistic.kind
        return ResultView(self._title, metadata, {"coefficients": table})

    def build_chart(self) -> BarChart:
        table = build_bar_table(self._model.column_names, {"": self._standardized_slopes})
        title = f"{self._title} of {self.metadata.response}"
        return BarChart(table, title, "standardised coefficient")
