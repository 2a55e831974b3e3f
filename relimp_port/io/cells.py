"""Classify text cells, and convert them to numbers, logicals or trimmed text."""

import re
from collections.abc import Collection, Iterable
from enum import Flag, auto
from functools import lru_cache
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from relimp_port.formula.variables import NUMBER

WHITESPACE = " \t\r\n\xa0\u202f\ufeff"
_SPREADSHEET_ERRORS = "#N/A #NULL! #DIV/0! #VALUE! #REF! #NAME? #NUM!"
MISSING_IN_TEXT = frozenset(["", *f"NA N/A n/a NaN nan <NA> {_SPREADSHEET_ERRORS}".split()])
MISSING_IN_NUMBERS = MISSING_IN_TEXT | {"-", ".", "NULL", "null", "na"}

_DIGITS_TO_ONES = str.maketrans("0123456789", "1" * 10)
_UNIT_PATTERN = re.compile(r"^([-+]?)[$€£] ?|[ \xa0\u202f]?[%$€£]$")
_GROUP_SEPARATORS = " '\xa0\u202f\u2019"


class Trait(Flag):
    """A property of at least one cell. A column's traits are the union over its blocks."""

    NONE = 0
    VALUE = auto()
    NOT_LOGICAL = auto()
    NOT_POINT_NUMBER = auto()
    NOT_COMMA_NUMBER = auto()
    INTEGER = auto()
    POINT = auto()
    COMMA = auto()
    DIGIT_GROUPS = auto()
    AMBIGUOUS_MARK = auto()  # 1,234 or 1.234
    NOT_CODE_LIST = auto()  # A comma cell that cannot list the answers 1 and 3, as "1,3" can.
    NO_UNIT = auto()
    PERCENT = auto()
    DOLLAR = auto()
    EURO = auto()
    POUND = auto()
    FORMATTED = auto()  # Arrow's float parser rejects it under either decimal mark.

    TEXT = VALUE | NOT_LOGICAL | NOT_POINT_NUMBER | NOT_COMMA_NUMBER
    PLAIN_NUMBER = VALUE | NOT_LOGICAL | NO_UNIT


UNIT_TRAITS = {"%": Trait.PERCENT, "$": Trait.DOLLAR, "€": Trait.EURO, "£": Trait.POUND}
NOT_NUMBER_TRAITS = {".": Trait.NOT_POINT_NUMBER, ",": Trait.NOT_COMMA_NUMBER}


@lru_cache(maxsize=4096)
def _classify_shape(shape: str) -> Trait:
    """Return the traits of a cell whose digits have all been replaced by 1."""
    if shape in MISSING_IN_NUMBERS:
        return Trait.NONE if shape in MISSING_IN_TEXT else Trait.NOT_LOGICAL
    if shape.lower() in {"t", "f", "true", "false"}:
        return Trait.TEXT & ~Trait.NOT_LOGICAL
    # A trailing minus needs decimals before it, since "2-" is a school grade.
    signed = re.sub(r"^\((.*)\)$|^(.*[.,]1+)-$", r"-\1\2", shape.replace("−", "-"))
    number = _UNIT_PATTERN.sub(r"\1", signed)
    traits = Trait.VALUE | Trait.NOT_LOGICAL
    for mark, other_mark in (".,", ",."):
        groups = re.match(rf"[-+]?1{{1,3}}(?:[{other_mark}{_GROUP_SEPARATORS}]111)+(?!1)", number)
        ungrouped = "1" + number[groups.end() :] if groups else number
        is_number = re.fullmatch(f"{NUMBER}|(?i:[-+]?nan)", ungrouped.replace(mark, "."))
        if other_mark in ungrouped or not is_number:
            traits |= NOT_NUMBER_TRAITS[mark]
        elif groups:
            traits |= Trait.DIGIT_GROUPS
    if Trait.TEXT in traits:
        return Trait.TEXT
    units = [trait for unit, trait in UNIT_TRAITS.items() if unit in shape]
    for trait, is_present in [
        *((unit, True) for unit in units or [Trait.NO_UNIT]),
        (Trait.INTEGER, number.lstrip("-+").isdecimal()),
        (Trait.POINT, "." in number),
        (Trait.COMMA, "," in number),
        (Trait.AMBIGUOUS_MARK, re.fullmatch(r"[-+]?1{1,3}[.,]111", number)),
        (Trait.NOT_CODE_LIST, "," in number and not re.fullmatch("11?,11?", shape)),
        (Trait.FORMATTED, not re.fullmatch(NUMBER, shape.replace(",", "."))),
    ]:
        if is_present:
            traits |= trait
    return traits


def classify_cells(cells: Iterable[str], na_texts: Collection[str] = ()) -> Trait:
    """Return the traits of the trimmed `cells`, where `na_texts` count as missing."""
    values = set(cells).difference(na_texts, MISSING_IN_TEXT)
    text, traits = "\0".join(values), Trait.NONE
    if values and text.count("\0") >= len(values):
        return Trait.TEXT
    # A column has few distinct shapes, however many distinct values it has.
    for shape in set(text.translate(_DIGITS_TO_ONES).split("\0")):
        traits |= _classify_shape(shape) if len(shape) < 1000 else Trait.TEXT
        if Trait.TEXT in traits:
            return Trait.TEXT
    if Trait.DIGIT_GROUPS in traits:  # Grouped digits never start with 0.
        pattern = rf"\0[^\d\0.,]*0\d*([.,{_GROUP_SEPARATORS}])\d"
        for separator in set(re.findall(pattern, "\0" + text)):
            for mark in {".", ","} - {separator}:
                traits |= NOT_NUMBER_TRAITS[mark]
    if Trait.COMMA in traits and Trait.NOT_CODE_LIST not in traits:
        pairs = re.findall(r"(\d+),(\d+)", text)
        if not all(0 < int(left) < int(right) and right[0] != "0" for left, right in pairs):
            traits |= Trait.NOT_CODE_LIST
    return traits


def mask_cells(cells: Any, missing_texts: Iterable[str]) -> Any:
    """Return the Arrow strings `cells`, with `missing_texts` as nulls."""
    return pc.if_else(pc.is_in(cells, pa.array(missing_texts, pa.string())), None, cells)


def trim_cells(cells: Any, na_texts: Collection[str]) -> Any:
    """Return the Arrow strings `cells` without outer whitespace, and null where missing."""
    return mask_cells(pc.utf8_trim(cells, WHITESPACE), [*MISSING_IN_TEXT, *na_texts])


def parse_logicals(cells: Any) -> Any:
    return pc.starts_with(cells, "t", ignore_case=True)


def parse_numbers(cells: Any, decimal: str) -> Any:
    """Convert trimmed Arrow strings whose traits allow numbers with the mark `decimal`."""
    cells = mask_cells(cells, MISSING_IN_NUMBERS)
    signed = pc.replace_substring_regex(cells, "[(−]|^(.*)[-−]$", r"-\1")
    plain = pc.replace_substring_regex(signed, f"[^-+0-9a-zA-Z{decimal}]", "")
    values = pc.replace_substring(plain, decimal, ".").cast(pa.float64())
    return pc.if_else(pc.match_substring(cells, "%"), pc.divide(values, 100.0), values)
