"""`lm` and `load_model`: fit a linear model, or read a fit that R saved."""

import os
from pathlib import Path

import numpy as np

from relimp_port.api.signatures import define_public_function
from relimp_port.design.resolution import DataInput, ModelInput, resolve_data_source
from relimp_port.errors import RelimpError
from relimp_port.io.loading import DataFile
from relimp_port.io.tables import Column
from relimp_port.model.batch import ModelBatch
from relimp_port.model.least_squares import solve_standardized_slopes, unstandardize_slopes
from relimp_port.results.base import ModelMetadata
from relimp_port.results.fit import Fit
from relimp_port.spec import ModelSpec
lazy from relimp_port.design.r_fits import read_r_fit


@define_public_function()
def lm(model: ModelInput, data: DataInput | None = None, *, weights: Column | None = None) -> Fit:
    """Fit a linear model by least squares.

    Parameters
    ----------
    model, data
        A formula and a table, or any other form that `calc_relimp` takes.
    weights : str or array, optional
        A column name, or a weight for each row.

    Returns
    -------
    Fit
        With `coef`, `standardized_coef`, `r2`, `adj_r2`, `coef_table`, `nobs` and `dropped`.

    Examples
    --------
    >>> import relimp_port as rp
    >>> states = rp.load_data("fixtures/states.rda")
    >>> fit = rp.lm("Murder ~ Population + Income + Illiteracy + Frost", states)
    >>> fit.standardized_coef.round(4).tolist()
    [0.2705, 0.0107, 0.684, 0.0082]
    """
    source = resolve_data_source(model, data, ModelSpec(weights), "`lm`")
    if not source.family.uses_moments:
        raise RelimpError(
            f"`lm` fits linear models; got a {source.family.description} one. Pass `model` to "
            "calc_relimp."
        )
    fitted = source.build_model()
    fitted.warn_if_dependent()
    moments = fitted.moments
    slopes, is_aliased = solve_standardized_slopes(moments)
    coefficients = unstandardize_slopes(moments, slopes)[0]
    coefficients[0] += moments.origin[-1] - coefficients[1:] @ moments.origin[:-1]
    r2 = float(np.clip(slopes[0] @ moments.correlation[0, -1, :-1], 0, 1))
    coefficients[1:][is_aliased[0]] = slopes[is_aliased] = np.nan
    metadata = ModelMetadata.from_model(fitted)
    return Fit(metadata, r2, source, fitted.copy_rows(), coefficients, slopes[0])


@define_public_function()
def load_model(path: str | os.PathLike[str], name: str | None = None) -> Fit:
    """Read an `lm` or `glm` fit that R saved. This does not need R.

    Parameters
    ----------
    path : str or path
        An .rds, .rda or .RData file. A glm must be gaussian, binomial or poisson, with its
        default link.
    name : str, optional
        The fit to read, if the file has several.

    Returns
    -------
    Fit
        With R's rows, terms, contrasts, weights and offset.

    Examples
    --------
    >>> import relimp_port as rp
    >>> fit = rp.load_model("fixtures/fits.rda", name="spline")
    >>> rp.calc_relimp(fit).lmg.round(4).to_dict()
    {'splines::ns(wt, 3)': 0.4355, 'hp': 0.274, 'factor(gear)': 0.1779}
    """
    if not isinstance(path, str | os.PathLike):
        raise RelimpError(f"`path` must be a string or a path; got {type(path).__name__}.")
    r_fit = DataFile(Path(path).expanduser(), name).load_fit()
    source = read_r_fit(r_fit)
    if source.family.uses_moments:
        return lm(r_fit)
    fitted = source.build_model()
    fitted.warn_if_dependent()
    scorer = ModelBatch(fitted).build_scorer()
    scorer.validate_fit()
    slopes = r_fit.coefficients[1:] * fitted.moments.standard_deviations[0, :-1]
    metadata = ModelMetadata.from_model(fitted)
    return Fit(metadata, float(scorer.r2[0]), source, fitted, r_fit.coefficients, slopes)
