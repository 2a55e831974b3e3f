"""Recognize R², raw weights, percentages and proportions in the output of a user's relweights."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from decimal import Decimal

import numpy as np

from relimp_port.parity import tolerances
from relimp_port.parity.scripts.calls import PythonCall
from relimp_port.parity.scripts.printed_text import (
    NUMBER_PATTERN,
    R_DEFAULT_DIGITS,
    is_rounded,
    split_printed_lines,
)
from relimp_port.parity.scripts.quantities import (
    PRINTED_PREFIX,
    Expectation,
    Quantities,
    format_key,
)
from relimp_port.parity.scripts.recording import Event, get_scalar

_R2_LABEL = re.compile(r"(?<![a-z])r[-_. ^]?(2|²|sq)", re.IGNORECASE)
_WEIGHT_LABEL = re.compile(r"weight|wgt|import|rescal|percent|pct|%|prop|share", re.IGNORECASE)
_RESCALED_LABEL = re.compile(r"rescal|percent|pct|%|prop", re.IGNORECASE)
_OTHER_STATISTIC_LABEL = re.compile(
    r"adj|cum|rank|sign|lower|upper|beta|cross|\b(se|sd|ci|cv)\b", re.IGNORECASE
)


@dataclass(frozen=True)
class _Part:
    """A vector of numbers. `margins` has the rounding error of each."""

    label: str
    names: list[str]
    numbers: list[float]
    margins: list[float]
    is_printed: bool = False


def _compute_margin(token: str) -> float:
    return 0.5 * 10.0 ** int(Decimal(token).as_tuple().exponent)


def _compute_rounding_margins(numbers: list[float]) -> list[float]:
    if not is_rounded(numbers):
        return [0.0] * len(numbers)
    margins = {n: _compute_margin(f"{n:.15g}") for n in numbers if n and np.isfinite(n)}
    # Zero shows no digits, so it gets the smallest margin.
    return [margins.get(number, min(margins.values(), default=0.0)) for number in numbers]


def _list_r_names(call: PythonCall) -> list[str]:
    return [*call.model.r_terms, *list(call.model.frame_names)[1:]]


def _iterate_returned_parts(call: PythonCall, event: Event) -> Iterator[_Part]:
    r_names = _list_r_names(call)
    for part in event["result"] or ():
        numbers = np.array(part.get("numbers") or [], dtype=float).tolist()
        margins = _compute_rounding_margins(numbers)
        names = [name or "" for name in part.get("names") or [""] * len(numbers)]
        indices = []
        for index, name in enumerate(names):
            if name not in r_names and _R2_LABEL.search(name):
                yield _Part(name, [""], [numbers[index]], [margins[index]])
            else:
                indices.append(index)
        if indices or not numbers:
            yield _Part(
                get_scalar(part, "label", ""),
                [names[index] for index in indices],
                [numbers[index] for index in indices],
                [margins[index] for index in indices],
            )


def _build_printed_part(label: str, names: list[str], tokens: list[str]) -> _Part:
    return _Part(label, names, list(map(float, tokens)), list(map(_compute_margin, tokens)), True)


def _iterate_printed_parts(call: PythonCall, event: Event) -> Iterator[_Part]:
    r_names = sorted(_list_r_names(call), key=len, reverse=True)
    name_pattern = "|".join(map(re.escape, r_names))
    # A data frame prints a row name or a row number before its column of names.
    row_pattern = re.compile(rf"(?:\d+\s+)?({name_pattern})(?:\s+\1)?(?![\w.])(.*)")
    tables: list[tuple[list[str], dict[str, list[str]]]] = []
    vector_names: list[str] = []
    vector_tokens: list[str] = []
    header: list[str] | None = []
    for line in filter(None, split_printed_lines(get_scalar(event, "printed", ""))):
        row = row_pattern.match(line)
        if row and (tokens := NUMBER_PATTERN.findall(row[2])):
            if header is not None or row[1] in tables[-1][1]:
                tables.append((header or [], {}))
            tables[-1][1][row[1]], header = tokens, None
            continue
        header, matches = line.split(), list(NUMBER_PATTERN.finditer(line))
        if {*header} <= {*r_names}:  # A named vector prints its names above its values.
            vector_names += header
        elif not NUMBER_PATTERN.sub("", line).strip():
            vector_tokens += [match[0] for match in matches]
        else:
            starts = [0, *(match.end() for match in matches)]
            for start, match in zip(starts, matches, strict=False):
                label = line[start : match.start()].strip(" ,:=")
                yield _build_printed_part(label, [""], [match[0]])
        header = [] if matches else header
    for words, rows in tables:
        column_count = min(map(len, rows.values()))
        for index in range(-column_count, 0):
            label = words[index] if len(words) >= column_count else ""
            label = "matrix" if label in r_names else label
            yield _build_printed_part(label, list(rows), [row[index] for row in rows.values()])
    if vector_tokens:
        is_named = len(vector_names) == len(vector_tokens)
        names = vector_names if is_named else [""] * len(vector_tokens)
        yield _build_printed_part("", names, vector_tokens)


def _list_term_labels(call: PythonCall, part: _Part) -> list[str]:
    """Return the term of each number in `part`, or an empty list if they are not by term."""
    model = call.model
    if {*part.names} & {*_list_r_names(call)}:
        labels = model.frame_names | {
            name: model.labels[terms[0]] for name, terms in model.r_terms.items()
        }
        return [labels.get(name, name) for name in part.names]
    candidates = (list(call.labels), list(model.frame_names.values())[1:])
    return next((labels for labels in candidates if len(labels) == len(part.numbers)), [])


def _classify_vector(part: _Part, is_only_vector: bool) -> str | None:
    """Return the attribute that `part` holds, from its label or else from its sum."""
    total, margin = np.sum(part.numbers), sum(part.margins) + tolerances.DEFAULT
    label = part.label.replace(".", " ").replace("_", " ")
    if _OTHER_STATISTIC_LABEL.search(label):
        return None
    if "raw" in label.lower():
        return "raw"
    if not (is_only_vector or _WEIGHT_LABEL.search(label) or abs(total - 100) <= margin):
        return None
    if not 0 < total < 10:
        return "weights"
    is_rescaled = _RESCALED_LABEL.search(label) and not _R2_LABEL.search(label)
    return "proportions" if is_rescaled or abs(total - 1) <= margin else "raw"


def _is_r2(part: _Part) -> bool:
    is_labelled = _R2_LABEL.search(part.label) and not _OTHER_STATISTIC_LABEL.search(part.label)
    return bool(is_labelled) and len({*map(str, part.numbers)}) == 1


def _convert_r2(part: _Part) -> _Part:
    number, margin = part.numbers[0], part.margins[0]
    if number > 1 + tolerances.DEFAULT:  # A percentage.
        number, margin = number / 100, margin / 100
    elif margin >= 0.5:  # R prints an R² of 1.0000000 as 1.
        margin = 10.0**-R_DEFAULT_DIGITS
    return replace(part, numbers=[number], margins=[margin])


def read_weights_result(call: PythonCall, event: Event) -> Expectation:
    """Return the recognized quantities. There are none unless the weights are among them."""
    parts = [*_iterate_returned_parts(call, event), *_iterate_printed_parts(call, event)]
    vectors = [part for part in parts if not _is_r2(part) and _list_term_labels(call, part)]
    vectors = [part for part in vectors if not part.is_printed] or vectors
    values: Quantities = {}
    margins: Quantities = {}
    unchecked: list[str] = []
    has_weights = False
    for part in parts:
        prefix = PRINTED_PREFIX * part.is_printed
        keys, required_keys = [], []
        if _is_r2(part):
            part, keys = _convert_r2(part), [f"{prefix}r2"]
        elif (labels := _list_term_labels(call, part)) and (
            attribute := _classify_vector(part, vectors == [part])
        ):
            has_weights = True
            keys = [format_key(prefix + attribute, label) for label in labels]
            required_keys = [format_key(prefix + attribute, label) for label in call.labels]
        if not keys or keys[0] in values:
            source = "printed" if part.is_printed else "returned"
            unchecked.append(f"{source} `{part.label[:40]}`" if part.label else f"{source} numbers")
            continue
        # A term that R's result omits must not pass unnoticed.
        values |= dict.fromkeys(required_keys, np.nan) | dict(zip(keys, part.numbers, strict=True))
        margins |= {
            key: margin + tolerances.DEFAULT
            for key, margin in zip(keys, part.margins, strict=True)
            if margin
        }
    unchecked_parts = tuple(dict.fromkeys(unchecked))
    return Expectation(values if has_weights else {}, tolerances.DEFAULT, margins, unchecked_parts)
