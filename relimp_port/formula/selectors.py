"""Column selectors, named after tidyselect's. Base R has no formula function of these names."""

from collections.abc import Callable, Collection, Sequence
from functools import partial

from relimp_port.errors import RelimpError, build_unknown_name_error, format_names, validate_integer
from relimp_port.formula.evaluation import call_function, evaluate_expression
from relimp_port.formula.syntax import Call, deparse
from relimp_port.formula.values import Value, get_constants, get_flag, get_scalar, get_string
from relimp_port.formula.variables import Variable


def _select_by_prefix(
    columns: Sequence[str], /, match: Value, ignore_case: Value | None = None
) -> list[str]:
    normalize = str.lower if get_flag(ignore_case, True) else str
    prefix = normalize(get_string("match", match))
    return [name for name in columns if normalize(name).startswith(prefix)]


def _select_by_range(
    columns: Sequence[str],
    /,
    prefix: Value,
    range: Value,
    suffix: Value = "",
    width: Value | None = None,
) -> list[str]:
    prefix, suffix = get_string("prefix", prefix), get_string("suffix", suffix)
    digit_count = 0 if width is None else validate_integer("width", get_scalar(width), 0, 20)
    indices = [validate_integer("range", item, 0, 10**15) for item in get_constants(range)]
    names = [f"{prefix}{index:0{digit_count}d}{suffix}" for index in indices]
    if absent := set(names).difference(columns):
        raise build_unknown_name_error(
            "column", next(name for name in names if name in absent), columns
        )
    return names


SELECTORS: frozendict[str, Callable[..., list[str]]] = frozendict(
    starts_with=_select_by_prefix, num_range=_select_by_range
)


def _reject_column(name: str) -> Variable:
    raise RelimpError(f"its arguments must be constants; put {name} in quotes")


def select_columns(call: Call, columns: Sequence[str], excluded: Collection[str] = ()) -> list[str]:
    """Return the names in `columns` that the selector `call` matches, less `excluded`."""
    try:
        values = [evaluate_expression(argument, _reject_column) for argument in call.arguments]
        selector = partial(SELECTORS[call.function], columns)
        if not (names := call_function(selector, call.keywords, values)):
            raise RelimpError(f"it matches none of {format_names(columns)}")
    except RelimpError as error:
        cause = str(error).rstrip(".")
        raise RelimpError(f"Cannot expand {deparse(call)[:200]}: {cause}.") from None
    return [name for name in names if name not in excluded]
