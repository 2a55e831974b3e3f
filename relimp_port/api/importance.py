"""`calc_relimp` and `relweights`."""

from collections.abc import Iterable
from functools import partial
from typing import Unpack, overload

from relimp_port.api.estimation import Estimator
from relimp_port.api.signatures import DisplayOptions, MetricOptions, define_public_function
from relimp_port.choices import Method
from relimp_port.design.resolution import DataInput, ModelInput, resolve_data_source
from relimp_port.errors import RelimpError, validate_boolean
from relimp_port.io.tables import Column
from relimp_port.metrics.request import MetricRequest
from relimp_port.resampling.r_random import Seed
from relimp_port.results.batched import ImportanceSegments, RelativeWeightsSegments
from relimp_port.results.importance import Importance, RelativeWeights
from relimp_port.spec import ModelOptions, ModelSpec

RELATIVE_WEIGHTS = MetricRequest.from_options("genizi", rela=True)


class _CalcOptions(MetricOptions, DisplayOptions): ...


@overload
def calc_relimp(
    model: ModelInput,
    data: DataInput | None = None,
    *,
    by: None = None,
    **options: Unpack[_CalcOptions],
) -> Importance: ...
@overload
def calc_relimp(
    model: ModelInput, data: DataInput | None = None, *, by: Column, **options: Unpack[_CalcOptions]
) -> ImportanceSegments: ...
@define_public_function(ModelOptions)
def calc_relimp(
    model: ModelInput,
    data: DataInput | None = None,
    *,
    type: str | Iterable[str] = "lmg",
    rela: bool = False,
    method: Method = "auto",
    tol: float | None = None,
    seed: Seed = None,
    rank: bool = False,
    diff: bool = False,
    by: Column | None = None,
    **options: Unpack[ModelOptions],
) -> Importance | ImportanceSegments:
    """Share a regression's R² among its terms, as relaimpo's `calc.relimp` does.

    Parameters
    ----------
    model, data
        A formula and a table; a fit from `lm` or statsmodels; a table with the response
        first; `y` and `X`; or `from_covariance`. A table is a pandas, polars, Arrow or
        Dask one, a file's path, or an iterable of tables.
    type : str or list of str
        Any of "lmg", "pmvd", "last", "first", "betasq", "pratt", "genizi" and "car".
    rela : bool
        Scale each metric to sum to 1.
    method : {"auto", "exact", "sample"}
        "auto" is exact if that takes a few seconds at most (about 32 terms of a linear
        model), and otherwise samples orders.
    tol : float, optional
        When sampling, the largest standard error to accept, in units of R². The default
        is 1e-4 for a linear model, and otherwise 5e-4.
    seed : int, RandomStream or numpy.random.Generator, optional
        For sampling.
    rank, diff : bool
        Show ranks, or pairwise differences, when printing. `lmg_rank` and `lmg_diff`
        are there either way.
    by : str, list of str or array, optional
        Fit one model for each segment of the rows.
    responses : str or list of str, optional
        Fit one model for each of these columns. `gene_*` is a pattern. A 2-D `y`, or
        `cbind(y1, y2)` in the formula, does the same.
    always : list of str, optional
        Terms to adjust for. They get no share.
    groups : dict, optional
        Terms to treat as one, as `{"name": ["a", "b"]}`.
    weights : str or array, optional
        A column name, or a weight for each row.
    design : SurveyDesign, optional
        Only its weights matter here.
    family : {"gaussian", "binomial", "poisson", "ordinal"}, optional
        The kind of model. A fit implies its own.
    statistic : str or callable, optional
        What to share: "r2" or "adjusted_r2" for a linear model; "mcfadden", "cox_snell" or
        "nagelkerke" for the other families; or `score(data, terms) -> float`.
    missing : {"listwise", "pairwise", "em"}
        Drop incomplete rows, or estimate a linear model's covariances from all rows.

    Returns
    -------
    Importance
        Or, for many models, `ImportanceSegments`, whose `lmg` is models by terms.

    References
    ----------
    Grömping, U. (2006). Relative importance for linear regression in R: the package
    relaimpo. Journal of Statistical Software, 17(1).

    Examples
    --------
    >>> import relimp_port as rp
    >>> gpa = rp.load_data("fixtures/FirstYearGPA.rda")
    >>> rp.calc_relimp("GPA ~ SATV + SATM + HSGPA", gpa).lmg.round(7).to_dict()
    {'SATV': 0.0581296, 'SATM': 0.0157037, 'HSGPA': 0.1725661}
    """
    create_result = partial(
        Importance,
        shows_ranks=validate_boolean("rank", rank),
        shows_differences=validate_boolean("diff", diff),
    )
    estimator = Estimator(create_result, MetricRequest.from_options(type, rela, method, tol), seed)
    source = resolve_data_source(model, data, ModelSpec.from_options(by, **options))
    return estimator.estimate_source(source, ImportanceSegments)


@overload
def relweights(
    model: ModelInput,
    data: DataInput | None = None,
    *,
    by: None = None,
    **options: Unpack[ModelOptions],
) -> RelativeWeights: ...
@overload
def relweights(
    model: ModelInput, data: DataInput | None = None, *, by: Column, **options: Unpack[ModelOptions]
) -> RelativeWeightsSegments: ...
@define_public_function(ModelOptions)
def relweights(
    model: ModelInput,
    data: DataInput | None = None,
    *,
    by: Column | None = None,
    **options: Unpack[ModelOptions],
) -> RelativeWeights | RelativeWeightsSegments:
    """Compute Johnson's relative weights: each term's percent of R².

    Parameters
    ----------
    model, data, by, always, groups, weights, design, family, statistic, missing
        As for `calc_relimp`.

    Returns
    -------
    RelativeWeights
        With `weights` (percent of R²), `raw` and `r2`. With `by`, `Segments` of them.

    References
    ----------
    Johnson, J. W. (2000). Multivariate Behavioral Research, 35, 1-19.

    Examples
    --------
    >>> import relimp_port as rp
    >>> states = rp.load_data("fixtures/states.rda")
    >>> fit = rp.lm("Murder ~ Population + Illiteracy + Income + Frost", states)
    >>> rp.relweights(fit).weights.round(2).tolist()
    [14.72, 59.0, 5.49, 20.79]
    """
    source = resolve_data_source(model, data, ModelSpec.from_options(by, **options))
    if (family := source.family).linear_statistic is None:
        raise RelimpError(
            f"Relative weights are not defined for a {family.description} model's "
            f"{family.statistic.symbol}. Use calc_relimp, whose LMG is."
        )
    return Estimator(RelativeWeights, RELATIVE_WEIGHTS).estimate_source(
        source, RelativeWeightsSegments
    )
