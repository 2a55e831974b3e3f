"""The keywords that public functions share, and the decorator of those functions."""

import inspect
from annotationlib import Format
from collections.abc import Callable, Iterable
from functools import wraps
from typing import Any, TypedDict

from relimp_port.choices import IntervalType, Method
from relimp_port.design.row_loss import warn_of_row_loss
from relimp_port.kernels.blas import limit_blas_threads
from relimp_port.resampling.r_random import Seed
from relimp_port.spec import ModelOptions


# The overloads, which choose a result type by `by`, take their other keywords from these.
class LmgOptions(ModelOptions, total=False):
    method: Method
    tol: float | None
    seed: Seed


class MetricOptions(LmgOptions, total=False):
    type: str | Iterable[str]
    rela: bool


class DisplayOptions(TypedDict, total=False):
    rank: bool
    diff: bool


class ResamplingOptions(TypedDict, total=False):
    b: int
    fixed: bool


class IntervalOptions(TypedDict, total=False):
    bty: IntervalType
    level: float | Iterable[float]


def _explain_memory_error[**Parameters, Value](
    function: Callable[Parameters, Value],
) -> Callable[Parameters, Value]:
    # With `contextmanager`, warnings would be attributed to contextlib instead of the caller.
    @wraps(function)
    def call_function(*arguments: Parameters.args, **keywords: Parameters.kwargs) -> Value:
        try:
            return function(*arguments, **keywords)
        except MemoryError as error:
            error.add_note(
                "Only a linear model works without the dense design matrix, of 8 bytes for each "
                "row and column. Reduce the number of rows, terms, factor levels or replicates."
            )
            raise

    return call_function


def define_public_function[**Parameters, Value](
    shared_options: Any = None,
) -> Callable[[Callable[Parameters, Value]], Callable[Parameters, Value]]:
    """Limit BLAS threads, and expand `**options` to the keys of the TypedDict `shared_options`."""

    def decorate(function: Callable[Parameters, Value]) -> Callable[Parameters, Value]:
        limited_function = limit_blas_threads(warn_of_row_loss(_explain_memory_error(function)))
        if shared_options is None:
            return limited_function
        signature = inspect.signature(function, annotation_format=Format.STRING)
        parameters = list(signature.parameters.values())[:-1]
        for name in sorted(shared_options.__optional_keys__):
            default = "listwise" if name == "missing" else None
            parameters.append(
                inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default)
            )
        valid_names = {parameter.name for parameter in parameters}

        @wraps(function)
        def call_function(*arguments: Parameters.args, **keywords: Parameters.kwargs) -> Value:
            for name in keywords.keys() - valid_names:
                raise TypeError(
                    f"{function.__name__}() got an unexpected keyword argument {name!r}"
                )
            return limited_function(*arguments, **keywords)

        vars(call_function)["__signature__"] = signature.replace(parameters=parameters)
        return call_function

    return decorate
