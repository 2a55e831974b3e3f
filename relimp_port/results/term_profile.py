"""Each term's direction, mean and display label, computed when first shown."""

import re
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from typing import Any

import numpy as np
import pandas as pd

from relimp_port.arrays import FloatArray
from relimp_port.kernels.blas import limit_blas_threads
from relimp_port.model.annotations import Annotations, disambiguate_labels
from relimp_port.model.least_squares import LinearSystem, solve_standardized_slopes
from relimp_port.model.moments import Moments
from relimp_port.model.terms import Terms

# Of two opposite signs, one prevails if its value is this many times the other's.
_PREVAILING_RATIO = 3
_MAX_LENGTH_WITH_STEM, _MIN_STEM_LENGTH = 45, 12


def _are_equal(words: tuple[str, ...]) -> bool:
    return len(set(words)) == 1


def compute_directions(correlations: FloatArray, slopes: FloatArray) -> FloatArray:
    """Return 1 or -1; 0 where the two signs conflict; NaN where either value is NaN."""
    total, magnitude = correlations + slopes, np.abs(correlations) + np.abs(slopes)
    is_clear = np.abs(total) * (_PREVAILING_RATIO + 1) >= magnitude * (_PREVAILING_RATIO - 1)
    return np.asarray(np.sign(total) * is_clear)


@dataclass(frozen=True, eq=False)
class TermProfile:
    terms: Terms
    column_names: tuple[str, ...]
    moments: Moments
    annotations: Annotations
    dependent_columns: tuple[int, ...]

    @cached_property
    def levels(self) -> list[str | None]:
        """The level that a two-level factor's sign refers to; "" if numeric; None if unsigned."""
        levels, constrained = list[str | None](), set(self.terms.constrained)
        for index, term in enumerate(self.terms.shared):
            name, label = self.column_names[term.columns[0]], (term.members or [term.label])[0]
            is_signed = len(term.columns) == 1 and index not in constrained
            if not is_signed or not name.startswith(label) or name == f"{label}.L":
                levels.append(None)
            else:
                levels.append(self.annotations.format_level(label, name.removeprefix(label)))
        return levels

    @cached_property
    @limit_blas_threads
    def table(self) -> pd.DataFrame:
        """The columns correlation, standardized_coef, mean and direction; NaN where undefined."""
        moments, slopes = self.moments, self.annotations.fitted_slopes
        slopes = np.array(solve_standardized_slopes(moments)[0][0] if slopes is None else slopes)
        columns = [term.columns[0] for term in self.terms.shared]
        system = LinearSystem(moments, self.terms)
        marginal_slopes = system.matrices[-1, system.term_starts[:-1], 0]  # Given `always`.
        slopes = np.where(np.isin(columns, self.dependent_columns), np.nan, slopes[columns])
        if self.annotations.has_auxiliary:  # A correlation ignores offsets and random effects.
            marginal_slopes = slopes
        values = {
            "correlation": moments.correlation[0, -1, columns],
            "standardized_coef": slopes,
            "mean": (moments.origin + moments.mean_offsets)[0, columns],
            "direction": compute_directions(marginal_slopes, slopes),
        }
        table = pd.DataFrame(values, self.terms.labels)
        table.loc[[level is None for level in self.levels]] = np.nan
        table.loc[[bool(level) for level in self.levels], "mean"] = np.nan
        return table

    @cached_property
    def labels(self) -> frozendict[Any, str]:
        """Each term's variable label, or its name. A battery's shared stem is elided."""
        labels = {term: self.annotations.format_term(term) for term in self.terms.labels}
        if stem := self.label_stem:
            labels = {
                term: re.sub(f"^{re.escape(stem)} ", "…", text) for term, text in labels.items()
            }
        return disambiguate_labels(labels)

    @cached_property
    def label_stem(self) -> str:
        """The words that start every variable label, if the labels are too long for a chart."""
        labels = [self.annotations.variable_labels.get(term) for term in self.terms.labels]
        texts = list(filter(None, labels))
        if len(texts) < 2 or max(map(len, texts)) <= _MAX_LENGTH_WITH_STEM:
            return ""
        stem = " ".join(
            words[0]
            for words in takewhile(
                _are_equal, zip(*(text.split(" ")[:-1] for text in texts), strict=False)
            )
        )
        return stem if len(stem) >= _MIN_STEM_LENGTH else ""

    @cached_property
    def signed_labels(self) -> frozendict[Any, str]:
        """`labels`, with the level that the direction refers to."""
        pairs = zip(self.labels.items(), self.levels, strict=True)
        return frozendict({t: f"{text}: {level}" if level else text for (t, text), level in pairs})

    def format_directions(self) -> dict[str, str]:
        symbols = self.table["direction"].map({1: "+", -1: "-", 0: "±"}).fillna("")
        return {
            term: f"{symbol} ({level})" if symbol and level else symbol
            for term, symbol, level in zip(self.terms.labels, symbols, self.levels, strict=True)
        }
