"""Parse the text of a formula with R's grammar and precedence."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from relimp_port import limits
from relimp_port.errors import RelimpError
from relimp_port.formula.syntax import (
    ESCAPED_CHARACTERS,
    MISSING_VALUE_SPELLINGS,
    Call,
    Constant,
    MissingValue,
    Name,
    Node,
    Sum,
)

_TOKEN = re.compile(
    r"""\s*(?:
      (?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)L?
    | (?P<name>(?:[^\W\d_]|\.)[\w.\u0300-\u036f\u0900-\u0eff]*)
    | `(?P<backticked>(?:[^`\\]|\\.)+)`
    | (?P<string>"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')
    | (?P<operator>%in%|%/%|%%|\*\*|\|\||[<>=!]=|[-+*/^:~()<>!&|,=])
    | (?P<end>\Z)
    | (?P<other>.)
    )""",
    re.VERBOSE | re.DOTALL,
)
_SUM_PRECEDENCE, _POWER_PRECEDENCE = 6, 11
_BINARY_PRECEDENCE = (
    {
        "|": 2,
        "||": 2,
        "&": 3,
        "+": _SUM_PRECEDENCE,
        "-": _SUM_PRECEDENCE,
        "*": 7,
        "/": 7,
        ":": 9,
        "^": _POWER_PRECEDENCE,
    }
    | dict.fromkeys(["<", ">", "<=", ">=", "==", "!="], 5)
    | dict.fromkeys(["%in%", "%%", "%/%"], 8)
)
_PREFIX_PRECEDENCE = {"!": 4, "+": 10, "-": 10}
_ESCAPE = re.compile(r"\\(?:u(?P<code_point>[0-9a-fA-F]{1,4})|(?P<character>.))", re.DOTALL)
_CONSTANTS: dict[str, float | bool] = {"TRUE": True, "FALSE": False, "Inf": float("inf")}


class _Token(NamedTuple):
    kind: str
    text: str
    position: int


def _decode_escape(match: re.Match[str]) -> str:
    if digits := match["code_point"]:
        return chr(int(digits, 16))
    return ESCAPED_CHARACTERS.get(match["character"], match["character"])


def _unescape_text(text: str) -> str:
    return _ESCAPE.sub(_decode_escape, text)


def _tokenize_text(text: str) -> Iterator[_Token]:
    for match in _TOKEN.finditer(text.rstrip()):
        kind = match.lastgroup or ""
        yield _Token(kind, match[kind], match.start(kind))
        if kind == "other":  # Parsing fails here, and rescanning unclosed quotes is quadratic.
            return


class _Parser:
    def __init__(self, text: str) -> None:
        self._text = text
        self._tokens = list(_tokenize_text(text))[::-1]

    def parse_sides(self) -> tuple[Node, Node]:
        response = self._parse_expression(0, 0)
        self._expect_operator("~")
        right = self._parse_expression(0, 0)
        if self._tokens[-1].kind != "end":
            raise self._build_error("an operator")
        return response, right

    def _build_error(self, expected: str) -> RelimpError:
        token = self._tokens[-1]
        actual = "the end" if token.kind == "end" else repr(token.text[:40])
        context = self._text[max(token.position - 40, 0) : token.position + 20]
        return RelimpError(
            f"Cannot parse the formula at character {token.position + 1} of {context!r}: expected "
            f'{expected}; got {actual}. A formula looks like "y ~ a + b"; put a name with '
            "spaces or symbols in `backticks`."
        )

    def _peek_operator(self, offset: int = 0) -> str:
        token = self._tokens[-1 - offset]
        return token.text.replace("**", "^") if token.kind == "operator" else ""

    def _accept_operator(self, operator: str) -> bool:
        return self._peek_operator() == operator and bool(self._tokens.pop())

    def _expect_operator(self, operator: str) -> None:
        if not self._accept_operator(operator):
            raise self._build_error(repr(operator))

    def _parse_expression(self, min_precedence: int, depth: int) -> Node:
        left = self._parse_operand(depth)
        while (
            precedence := _BINARY_PRECEDENCE.get(operator := self._peek_operator(), 0)
        ) > min_precedence:
            depth += 1
            if precedence == _SUM_PRECEDENCE:
                operands, signs = [left], ["+"]
                while self._peek_operator() in {"+", "-"}:
                    signs.append(self._tokens.pop().text)
                    operands.append(self._parse_expression(_SUM_PRECEDENCE, depth))
                left = Sum(tuple(operands), tuple(signs))
            else:
                self._tokens.pop()
                right = self._parse_expression(
                    precedence - (precedence == _POWER_PRECEDENCE), depth
                )
                left = Call(operator, (left, right))
        return left

    def _parse_operand(self, depth: int) -> Node:
        limits.enforce_limit(
            depth, limits.FORMULA_NESTING, "levels of nesting in the formula", "Simplify it."
        )
        if (operator := self._peek_operator()) in _PREFIX_PRECEDENCE:
            self._tokens.pop()
            return Call(
                operator, (self._parse_expression(_PREFIX_PRECEDENCE[operator], depth + 1),)
            )
        if self._accept_operator("("):
            inner = self._parse_expression(0, depth + 1)
            self._expect_operator(")")
            return Call("(", (inner,))
        if self._tokens[-1].kind in {"operator", "end", "other"}:
            raise self._build_error("a name or a number")
        kind, text, _ = self._tokens.pop()
        match kind:
            case "number":
                return Constant(float(text))
            case "string":
                return Constant(_unescape_text(text[1:-1]))
            case "backticked":
                return Name(_unescape_text(text))
        if text[0].isalpha() and self._accept_operator("("):
            return self._parse_call(text, depth + 1)
        if text in MISSING_VALUE_SPELLINGS:
            return MissingValue(text)
        return Constant(_CONSTANTS[text]) if text in _CONSTANTS else Name(text)

    def _parse_call(self, function: str, depth: int) -> Call:
        arguments: list[Node] = []
        keywords = []
        while not self._accept_operator(")"):
            if arguments and not self._accept_operator(","):
                raise self._build_error("',' or ')'")
            has_keyword = self._tokens[-1].kind == "name" and self._peek_operator(1) == "="
            keywords.append(self._tokens.pop().text if has_keyword else "")
            if has_keyword:
                self._tokens.pop()
            arguments.append(self._parse_expression(0, depth))
        return Call(function, tuple(arguments), tuple(keywords))


@lru_cache(maxsize=64)
def parse_formula(text: str) -> tuple[Node, Node]:
    """Return the left and right sides of the formula `text`."""
    advice = 'Use "y ~ ." for all columns.'
    limits.enforce_limit(len(text), limits.FORMULA_CHARACTERS, "characters in the formula", advice)
    return _Parser(text).parse_sides()
