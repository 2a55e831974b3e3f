"""Escape, measure and shorten users' text."""

import re
from unicodedata import combining, east_asian_width

_CONTROL_CHARACTER = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")
_TRAILING_FRAGMENT, _LEADING_FRAGMENT = re.compile(r" \S{0,7}$"), re.compile(r"^\S{0,7} ")
_MIN_WIDTH_FOR_WHOLE_WORDS = 40


def escape_control_characters(text: str) -> str:
    """Escape control characters, which a terminal would execute and XML forbids."""
    return _CONTROL_CHARACTER.sub(lambda match: repr(match[0])[1:-1], text)


def format_single_line(value: object) -> str:
    return escape_control_characters(str(value)).replace("\n", "\\n")


def measure_width(text: str) -> int:
    """Return the number of terminal cells that `text` occupies."""
    if text.isascii():
        return len(text)
    return sum(1 + (east_asian_width(c) in "WF") for c in text if not combining(c))


def elide_text(text: str, width: int) -> str:
    """Shorten to `width` cells. The middle is removed, as survey labels often share a prefix."""
    elided, length = text, min(len(text), width)
    while measure_width(elided) > width and length > 2:
        head, tail = text[: length // 3], text[length // 3 - length + 1 :]
        if width >= _MIN_WIDTH_FOR_WHOLE_WORDS:
            head, tail = _TRAILING_FRAGMENT.sub("", head), _LEADING_FRAGMENT.sub("", tail)
        elided = f"{head}…{tail}"
        length -= 1
    return elided
