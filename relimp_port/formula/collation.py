"""The order of text levels, which in R depends on the locale."""

import re
import unicodedata
from collections.abc import Iterable
from itertools import pairwise

# The Unicode collation algorithm puts these first, in this order.
_PUNCTUATION = "\t _-,;:!?.'\"()[]{}@*/\\&#%`^+<=>|~$"
_PUNCTUATION_RANKS = {ord(character): rank for rank, character in enumerate(_PUNCTUATION, 1)}
# Common locales keep digits and basic Latin, Greek and Cyrillic letters in code point order.
_STABLE_PAIR = re.compile(r"[0-9a-z\u03b1-\u03c9\u0430-\u044f]{2}")


def _strip_case_and_accents(text: str) -> str:
    if text.isascii():
        return text.lower()
    decomposed = unicodedata.normalize("NFKD", text.casefold())
    return "".join(character for character in decomposed if not unicodedata.combining(character))


def get_collation_key(text: str) -> tuple[str, str]:
    """Return a key that sorts `text` as an English locale does: by letter, accent, then case."""
    primary_key = _strip_case_and_accents(text).translate(_PUNCTUATION_RANKS)
    return primary_key, f"{text.casefold()}\0{text.swapcase()}"


def find_locale_dependent_pair(texts: Iterable[str]) -> tuple[str, str] | None:
    """Return two of `texts` whose order may differ between locales, if there are any."""
    for pair in pairwise(sorted(texts)):
        first, second = map(_strip_case_and_accents, pair)
        mismatch = next((a + b for a, b in zip(first, second, strict=False) if a != b), None)
        if first >= second or (mismatch and not _STABLE_PAIR.fullmatch(mismatch)):
            return pair
    return None
