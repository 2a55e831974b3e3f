"""`Annotations`: what results show about the data, and no computation uses."""

import re
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from relimp_port.arrays import FloatArray

_WRAPPER_CALL = re.compile(r"(?:I|factor|as\.factor|ordered|as\.numeric)\(([^(),]*)\)")
_TOKEN = re.compile(r'"[^"]*"|`([^`]*)`|((?!\d)[\w.]+)(?![\w.(])|:|>=|<=')
_OPERATOR_SYMBOLS = frozendict({":": " × ", ">=": "≥", "<=": "≤"})


@dataclass(frozen=True, eq=False)
class Annotations:
    """The labels are by column name. `segment_column` is the column that `by` names.

    `fitted_slopes` and `has_auxiliary` stand in for the rows, once those are dropped.
    """

    is_weighted: bool = False
    variable_labels: Mapping[str, str] = frozendict()
    value_labels: Mapping[str, Mapping[Any, str]] = frozendict()
    segment_column: str | None = None
    fitted_slopes: FloatArray | None = None
    has_auxiliary: bool = False

    def format_term(self, term: str) -> str:
        """Return a term or a response with each labelled column replaced by its label."""
        if term in self.variable_labels:
            return self.variable_labels[term] or term
        if not any(self.variable_labels.get(name) for name in _list_names(term)):
            return term

        def replace_token(match: re.Match[str]) -> str:
            label = self.variable_labels.get(match[1] or match[2])
            return label or _OPERATOR_SYMBOLS.get(match[0], match[0])

        return _TOKEN.sub(replace_token, _WRAPPER_CALL.sub(r"\1", term))

    def format_level(self, term: str, level: str) -> str:
        """Return the value label of a factor's level, or the level itself."""
        labels = self.value_labels.get(next(iter([*_list_names(term), term])), {})
        texts = {f"{c:.15g}" if isinstance(c, float) else str(c): v for c, v in labels.items()}
        return texts.get(level, level)

    def format_segments(self, keys: Iterable[Hashable]) -> frozendict[Any, str]:
        labels = self.value_labels.get(self.segment_column or "", {})
        texts = {k: ", ".join(map(str, k)) if isinstance(k, tuple) else str(k) for k in keys}
        return disambiguate_labels({key: labels.get(key) or text for key, text in texts.items()})


def _list_names(term: str) -> list[str]:
    return [name for match in _TOKEN.finditer(term) if (name := match[1] or match[2])]


def disambiguate_labels(labels: Mapping[Any, str]) -> frozendict[Any, str]:
    """Append its key to each label that occurs more than once."""
    counts = Counter(labels.values())
    return frozendict({k: f"{v} [{k}]" if counts[v] > 1 else v for k, v in labels.items()})


NO_ANNOTATIONS = Annotations()
