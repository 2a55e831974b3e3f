"""The separator and quoting of delimited text."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice

from relimp_port.errors import RelimpError
from relimp_port.formula.variables import NUMBER

_SEPARATORS = "\t;,| "  # In order of precedence: commas and spaces also occur inside cells.
_SAMPLE_ROW_COUNT = 100
_MIN_REGULAR_FRACTION = 0.6
_SPACE_DELIMITED_QUOTED_CELL = re.compile(r'(?<!\S)"(?:[^"\r\n]++|"")*+"(?!\S)')


def iterate_rows(lines: io.StringIO, separator: str) -> Iterator[list[str]]:
    source = (
        (re.sub(r"(?<! ) +(?=\r?$)", "", line) for line in lines) if separator == " " else lines
    )
    return csv.reader(source, delimiter=separator, skipinitialspace=True)


def _score_separator(text: str, separator: str) -> tuple[bool, float]:
    """Return whether `separator` splits a header and most rows alike, and how many rows."""
    all_rows = iterate_rows(io.StringIO(text, newline=""), separator)
    rows = [row for row in all_rows if row]
    width_counts = Counter(len(row) for row in rows if len(row) > 1)
    if not width_counts:
        return False, 0
    width = max(width_counts, key=lambda width: (width_counts[width], width))
    first_index = next(index for index, row in enumerate(rows) if len(row) == width)
    # write.table omits the header cell above the row names.
    has_short_header = first_index > 0 and len(rows[first_index - 1]) == width - 1 > 1
    header = separator.join(rows[first_index - has_short_header])
    tokens = re.findall(f"[^{_SEPARATORS}]+", header)
    has_header = 2 * sum(bool(re.fullmatch(NUMBER, token)) for token in tokens) <= len(tokens)
    row_count = width_counts[width] + has_short_header
    return has_header and row_count > _MIN_REGULAR_FRACTION * len(rows), row_count


def detect_separator(text: str) -> str:
    """Return the separator that splits the most rows of `text` into equally many cells."""
    sample = "".join(islice(io.StringIO(text, newline=""), _SAMPLE_ROW_COUNT))
    unquoted = _SPACE_DELIMITED_QUOTED_CELL.sub("", sample) if '"' in sample else sample
    candidates = [separator for separator in _SEPARATORS if separator in unquoted] or [","]
    if len(candidates) == 1:
        return candidates[0]
    scores = {separator: _score_separator(sample, separator) for separator in candidates}
    if " " in scores:  # A space is chosen only if it is the one separator that fits.
        scores[" "] = False, scores[" "][1] - 0.5
    return max(scores, key=scores.__getitem__)


def validate_quotes(text: str, separator: str, width: int) -> None:
    """Refuse an opening quote that merges the following rows of `text` into one cell."""
    boundary = re.escape(separator) + r"\r\n"
    padding = "" if separator == " " else " *+"
    quoted_prefix = rf'(?:{padding}"(?:[^"\r\n]++|"")*+"|(?!{padding}"))'
    single_line_cells = re.compile(rf"(?:{quoted_prefix}[^{boundary}]*+(?:[{boundary}]|\Z))*+")
    multiline_cell = re.compile(rf'{padding}"((?:[^"]++|"")*+)"{padding}(?:[{boundary}]|\Z)')
    position = 0
    while (match := single_line_cells.match(text, position)) and match.end() < len(text):
        cell = multiline_cell.match(text, match.end())
        if cell is None or _contains_rows(cell[1], separator, width):
            start = text[match.end() : match.end() + 40].splitlines()[0]
            raise RelimpError(
                f"the quote that opens the cell {start!r} is not closed in its row, so the "
                "following rows would be lost. Close or remove that quote."
            )
        position = cell.end()


def _contains_rows(cell: str, separator: str, width: int) -> bool:
    """Return whether a multiline `cell` is data rows between two stray quotes."""
    lines = [line for line in cell.splitlines() if line]
    if separator == " " or cell.count(separator) < (width - 1) * (len(lines) - 1):
        return False
    return len(lines) > 1 and any(
        re.fullmatch(NUMBER, token) for line in lines for token in line.split(separator)[:-1]
    )
