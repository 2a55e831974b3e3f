"""The registry of readers for models that another library has fitted."""

from collections.abc import Callable
from typing import Any

from relimp_port.design.refitted_fits import read_likelihood_fit, read_mixed_fit
from relimp_port.design.sources import TableSource
from relimp_port.design.statsmodels_fits import (
    read_glm_fit,
    read_ordered_fit,
    read_regression_fit,
    validate_fit,
)
from relimp_port.errors import RelimpError, format_names
lazy from relimp_port.design.r_fits import read_r_fit

type FitReader = Callable[[Any], TableSource]

# By the class name of the statsmodels model.
STATSMODELS_READERS: frozendict[str, FitReader] = frozendict(
    OLS=lambda fit: read_regression_fit(fit, "gaussian"),
    WLS=lambda fit: read_regression_fit(fit, "gaussian"),
    Logit=lambda fit: read_regression_fit(fit, "binomial"),
    Poisson=lambda fit: read_regression_fit(fit, "poisson"),
    OrderedModel=lambda fit: read_ordered_fit(fit) or read_likelihood_fit(fit),
    GLM=lambda fit: read_glm_fit(fit) or read_likelihood_fit(fit),
    MixedLM=read_mixed_fit,
    Probit=read_likelihood_fit,
    NegativeBinomial=read_likelihood_fit,
    NegativeBinomialP=read_likelihood_fit,
    GeneralizedPoisson=read_likelihood_fit,
    MNLogit=read_likelihood_fit,
    BetaModel=read_likelihood_fit,
)


def _read_statsmodels_fit(fit: Any) -> TableSource:
    class_name = type(getattr(fit, "model", fit)).__name__
    if class_name not in STATSMODELS_READERS:
        raise RelimpError(
            f"`model` is a statsmodels {class_name}, which is not supported. Use one of "
            f"{format_names(STATSMODELS_READERS)}."
        )
    validate_fit(fit)
    return STATSMODELS_READERS[class_name](fit)


# By the top-level package that defines the class of the fit, so that none has to be imported.
FIT_READERS: frozendict[str, FitReader] = frozendict(
    statsmodels=_read_statsmodels_fit,
)


def read_fit(model: Any) -> TableSource | None:
    """Return the source of a fitted `model`, or None if no reader is registered for it."""
    if type(model).__name__ == "RFit":  # Importing the class would load the R parser.
        return read_r_fit(model)
    reader = FIT_READERS.get(type(model).__module__.partition(".")[0])
    return None if reader is None else reader(model)
