"""Dominance between pairs of terms. Each result is True where the row term dominates."""

from itertools import combinations

import numpy as np

from relimp_port import limits
from relimp_port.arrays import BoolArray, FloatArray
from relimp_port.families.scorer import SubsetScorer
from relimp_port.progress import ProgressCallback

# Gains that differ by less than this are equal within rounding.
_TIE_TOLERANCE = 1e-12
# Dependent columns make exact ties, between submodels that can be much worse conditioned.
_DEPENDENT_TIE_TOLERANCE = 1e-9


def compute_general_dominance(lmg: FloatArray) -> BoolArray:
    return compute_conditional_dominance(lmg[:, :, None])


def compute_conditional_dominance(mean_gains: FloatArray) -> BoolArray:
    """Compare (member, term, position) over the positions that both terms can take."""
    is_greater = np.stack(
        [
            np.any(mean_gains[:, [term]] > mean_gains + _TIE_TOLERANCE, axis=2)
            for term in range(mean_gains.shape[1])
        ],
        axis=1,
    )
    return is_greater & ~is_greater.mT


def compute_complete_dominance(
    scorer: SubsetScorer, report_progress: ProgressCallback
) -> BoolArray:
    """Compare two terms in every submodel that contains neither and admits both."""
    term_count = len(scorer.terms)
    limits.enforce_limit(
        term_count,
        min(limits.COMPLETE_DOMINANCE_TERMS, scorer.batch.model.family.max_exact_terms),
        "terms for complete dominance",
        "General and conditional dominance have no such limit; or use `groups`.",
    )
    gains = scorer.compute_gain_table(report_progress)
    is_greater = np.zeros((len(scorer), term_count, term_count), dtype=bool)
    is_dependent = bool(scorer.batch.model.dependent_columns)
    tolerance = _DEPENDENT_TIE_TOLERANCE if is_dependent else _TIE_TOLERANCE
    for low, high in combinations(range(term_count), 2):
        by_bits = gains.reshape(-1, 2, 1 << (high - low - 1), 2, 1 << low, len(scorer))
        differences = by_bits[:, 0, :, 1] - by_bits[:, 1, :, 0]
        is_greater[:, low, high] = np.fmax.reduce(differences, axis=(0, 1, 2)) > tolerance
        is_greater[:, high, low] = np.fmin.reduce(differences, axis=(0, 1, 2)) < -tolerance
    return is_greater & ~is_greater.mT
