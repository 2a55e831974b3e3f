"""The syntax tree of an R expression, and the text that R prints for it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

type Node = Name | Constant | MissingValue | Call | Sum

_SYNTACTIC_NAME = re.compile(r"(?:[^\W\d_]|\.(?!\d))[\w.]*")
MISSING_VALUE_SPELLINGS = frozenset(
    {"NA", "NaN", "NA_real_", "NA_integer_", "NA_character_", "NULL"}
)
_RESERVED_WORDS = MISSING_VALUE_SPELLINGS.union(
    "if else repeat while function for in next break TRUE FALSE Inf".split()
)
ESCAPED_CHARACTERS = frozendict(n="\n", r="\r", t="\t")
_ESCAPES = {ord(value): f"\\{letter}" for letter, value in ESCAPED_CHARACTERS.items()}
_UNSPACED_OPERATORS = frozenset({"^", "/", ":", "%%", "%/%"})


@dataclass(frozen=True)
class Name:
    name: str


@dataclass(frozen=True)
class Constant:
    value: float | bool | str


@dataclass(frozen=True)
class MissingValue:
    """One of `MISSING_VALUE_SPELLINGS`."""

    spelling: str


@dataclass(frozen=True)
class Call:
    """A function, an operator or `(`. An argument's keyword is "" where it has none."""

    function: str
    arguments: tuple[Node, ...]
    keywords: tuple[str, ...] = ()


@dataclass(frozen=True)
class Sum:
    """A chain of `+` and `-`, kept flat so that thousands of terms need no recursion."""

    arguments: tuple[Node, ...]
    signs: tuple[str, ...]


def iterate_nodes(node: Node) -> Iterator[Node]:
    """Yield `node` and its descendants in pre-order."""
    yield node
    if isinstance(node, Call | Sum):
        for argument in node.arguments:
            yield from iterate_nodes(argument)


def quote_name(name: str) -> str:
    """Return `name`, in backticks if it is not syntactic in R."""
    if _SYNTACTIC_NAME.fullmatch(name) and name not in _RESERVED_WORDS:
        return name
    return _quote_text(name, "`")


def _quote_text(text: str, quote: str) -> str:
    escaped = text.replace("\\", "\\\\").replace(quote, f"\\{quote}").translate(_ESCAPES)
    return f"{quote}{escaped}{quote}"


def format_number(value: float) -> str:
    """Format `value` as R does: 15 digits at most, in the shorter of the two notations."""
    if abs(value) < 100_000 and value == int(value):
        return str(int(value))
    if abs(value) == float("inf"):
        return "Inf" if value > 0 else "-Inf"
    digits, exponent = f"{value + 0.0:.14e}".split("e")
    digits = digits.rstrip("0").rstrip(".")
    decimals = len(digits.partition(".")[2]) - int(exponent)
    fixed, scientific = f"{value + 0.0:.{max(decimals, 0)}f}", f"{digits}e{exponent}"
    return fixed if len(fixed) <= len(scientific) else scientific


def deparse(node: Node) -> str:
    match node:
        case Name(name):
            return quote_name(name)
        case MissingValue(spelling):
            return spelling.partition("_")[0]  # R's term labels omit the type.
        case Constant(bool(value)):
            return str(value).upper()
        case Constant(str(value)):
            return _quote_text(value, '"')
        case Constant(value):
            return format_number(float(value))
        case Sum((first, *rest), signs):
            pairs = zip(signs[1:], rest, strict=True)
            return deparse(first) + "".join(f" {sign} {deparse(item)}" for sign, item in pairs)
        case Call("(", (inner,)):
            return f"({deparse(inner)})"
        case Call(function, arguments, keywords) if function[0].isalpha():
            pairs = zip(keywords, arguments, strict=True)
            texts = (f"{key} = {deparse(item)}" if key else deparse(item) for key, item in pairs)
            return f"{function}({', '.join(texts)})"
        case Call(operator, arguments):
            if len(arguments) == 1:
                return operator + deparse(arguments[0])
            return (operator if operator in _UNSPACED_OPERATORS else f" {operator} ").join(
                map(deparse, arguments)
            )
    raise TypeError(node)
