"""Find the numbers in text that R printed."""

import re
from collections.abc import Iterable

NUMBER_PATTERN = re.compile(r"(?<![\w.^])-?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?(?![\w^]|-[A-Za-z])")
R_DEFAULT_DIGITS = 7
_PRINTED_INDEX = re.compile(r"\[\d*,?\d*\]")


def split_printed_lines(text: str) -> list[str]:
    """Return the lines of `text`, without R's indices and quotes."""
    return [_PRINTED_INDEX.sub("", line).strip(' "') for line in text.splitlines()]


def is_rounded(values: Iterable[float]) -> bool:
    return all(float(f"{value:.{R_DEFAULT_DIGITS}g}") == value for value in values)
