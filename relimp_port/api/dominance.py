"""`dominance` and `rel_weight`: each term's gain at each model size."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Unpack, overload

import pandas as pd

from relimp_port.api.estimation import Estimator
from relimp_port.api.signatures import LmgOptions, define_public_function
from relimp_port.choices import Method
from relimp_port.design.resolution import DataInput, ModelInput, resolve_data_source
from relimp_port.errors import RelimpError, build_unknown_name_error, format_names
from relimp_port.formula.algebra import Formula
from relimp_port.io.tables import Column
from relimp_port.metrics.lmg import LMG_BY_POSITION
from relimp_port.metrics.request import MetricRequest
from relimp_port.resampling.r_random import Seed
from relimp_port.results.batched import DominanceSegments
from relimp_port.results.dominance import Dominance
from relimp_port.spec import FitOptions, ModelOptions, ModelSpec


def build_dominance_request(method: str, tol: float | None) -> MetricRequest:
    return replace(MetricRequest.from_options(method=method, tol=tol), metrics=(LMG_BY_POSITION,))


def create_dominance_estimator(method: str, tol: float | None, seed: Seed) -> Estimator[Dominance]:
    return Estimator(Dominance, build_dominance_request(method, tol), seed, keeps_rows=True)


@overload
def dominance(
    model: ModelInput,
    data: DataInput | None = None,
    *,
    by: None = None,
    **options: Unpack[LmgOptions],
) -> Dominance: ...
@overload
def dominance(
    model: ModelInput, data: DataInput | None = None, *, by: Column, **options: Unpack[LmgOptions]
) -> DominanceSegments: ...
@define_public_function(ModelOptions)
def dominance(
    model: ModelInput,
    data: DataInput | None = None,
    *,
    method: Method = "auto",
    tol: float | None = None,
    seed: Seed = None,
    by: Column | None = None,
    **options: Unpack[ModelOptions],
) -> Dominance | DominanceSegments:
    """Find which terms dominate which: generally, conditionally and completely.

    Parameters
    ----------
    model, data, method, tol, seed, by, always, groups, weights, design, family, statistic, missing
        As for `calc_relimp`.

    Returns
    -------
    Dominance
        With `general`, `conditional`, `complete` (computed when read) and `pairs`. With
        `by`, `Segments` of them.

    Examples
    --------
    >>> import relimp_port as rp
    >>> result = rp.dominance("mpg ~ am + vs + cyl", "fixtures/mtcars.rda")
    >>> result.conditional.loc["cyl"].round(7).tolist()
    [0.72618, 0.3432799, 0.0758948]
    >>> bool(result.complete.loc["cyl", "am"])
    True
    """
    estimator = create_dominance_estimator(method, tol, seed)
    source = resolve_data_source(model, data, ModelSpec.from_options(by, **options))
    return estimator.estimate_source(source, DominanceSegments)


@define_public_function(FitOptions)
def rel_weight(
    xvar: str, yvar: str, vars: Sequence[str], dt: DataInput, **options: Unpack[FitOptions]
) -> pd.Series[float]:
    """Compute the mean gain in R² from adding one predictor, for each model size.

    Parameters
    ----------
    xvar : str
        The predictor of interest.
    yvar : str
        The response.
    vars : list of str
        All predictors, with `xvar` among them. A factor counts as one.
    dt : table
        The data. Incomplete rows are dropped once, for all submodels.
    weights, design, family, statistic, missing
        As for `calc_relimp`.

    Returns
    -------
    Series
        Indexed by model size, largest first as in R. Its mean is the predictor's LMG.
        `attrs` holds `nobs` and `dropped`.

    Examples
    --------
    >>> import relimp_port as rp
    >>> gpa = rp.load_data("fixtures/FirstYearGPA.rda")
    >>> rp.rel_weight("HSGPA", "GPA", ["SATV", "SATM", "HSGPA"], gpa).round(7).to_dict()
    {3: 0.1521946, 2: 0.1657953, 1: 0.1997083}
    """
    names = [str(name) for name in (vars if pd.api.types.is_list_like(vars) else [vars])]
    if len({str(yvar), *names}) <= len(names):
        raise RelimpError(
            f"`vars` must name each predictor once, and not `yvar`; got {format_names(names)}."
        )
    formula, spec = Formula.from_columns(str(yvar), names), ModelSpec.from_options(**options)
    model = resolve_data_source(formula, dt, spec).build_model()
    if str(xvar) not in names:
        raise build_unknown_name_error("predictor in `vars` called", xvar, names)
    result = create_dominance_estimator("exact", None, None).estimate_model(model)
    mean_gains = result.estimates.arrays["mean_gains"][names.index(str(xvar)), ::-1]
    sizes = pd.RangeIndex(len(names), 0, -1, name="size")
    gains = pd.Series(mean_gains, sizes, name=str(xvar), copy=True)
    gains.attrs = {"nobs": result.nobs, "dropped": result.dropped}
    return gains
