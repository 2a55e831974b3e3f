"""Count the orders in which each interaction follows its lower-order terms."""

from collections.abc import Iterable
from functools import cached_property, lru_cache
from math import comb

import numpy as np

from relimp_port import limits
from relimp_port.arrays import FloatArray, IntArray
from relimp_port.kernels.elimination import EliminationStep
from relimp_port.model.terms import Terms


def build_elimination_steps(terms: Terms, term_indices: Iterable[int]) -> list[EliminationStep]:
    return [
        EliminationStep(
            1 << term, terms.widths[term], sum(1 << parent for parent in terms.parents[term])
        )
        for term in term_indices
    ]


def enumerate_admissible_masks(
    terms: Terms, term_indices: Iterable[int], max_count: float = np.inf
) -> IntArray:
    """Return the admissible subsets as bit masks, stopping once there are over `max_count`.

    `term_indices` must be in topological order.
    """
    masks = np.zeros(1, np.int64)
    for bit, _, parent_mask in build_elimination_steps(terms, term_indices):
        if len(masks) <= max_count:
            masks = np.concatenate([masks, masks[masks & parent_mask == parent_mask] | bit])
    return masks


class Hierarchy:
    """The admissible subsets of the constrained terms, as sorted bit masks in `states`.

    A subset's weight in LMG is its ordinary Shapley weight, times the fraction of its
    orders that are admissible, times that fraction for its complement. Both fractions
    depend only on its constrained terms.
    """

    def __init__(self, terms: Terms) -> None:
        self._terms = terms
        self._bits = np.array([1 << term for term in terms.constrained], dtype=np.int64)
        self.states = np.sort(
            enumerate_admissible_masks(terms, terms.constrained, limits.HIERARCHY_STATES)
        )
        free_terms = set(range(len(terms))) - set(terms.constrained)
        # Widest first: a term costs least at the root of the subset tree.
        self.free_terms = sorted(free_terms, key=lambda term: (-terms.widths[term], term))
        self.enumeration_order = terms.constrained + self.free_terms

    @property
    def subset_count(self) -> int:
        return len(self.states) << len(self.free_terms)

    def _lookup_states(self, state_values: FloatArray, masks: IntArray) -> FloatArray:
        """Return each mask's entry in `state_values`, or 0 if the mask is not admissible."""
        states = masks & self.states[-1]
        indices = np.minimum(np.searchsorted(self.states, states), len(self.states) - 1)
        return np.where(self.states[indices] == states, state_values[indices], 0)

    def _compute_admissible_fractions(self, use_complement: bool) -> FloatArray:
        members = self.states ^ self.states[-1] if use_complement else self.states
        sizes = np.bitwise_count(members)
        fractions = (sizes == 0).astype(float)
        for size in range(1, len(self._bits) + 1):
            level = np.flatnonzero(sizes == size)
            neighbours = self._lookup_states(fractions, self.states[level, None] ^ self._bits)
            is_member = members[level, None] & self._bits > 0
            fractions[level] = np.sum(neighbours, axis=1, where=is_member) / size
        return np.asarray(fractions)

    @cached_property
    def _admissible_fractions(self) -> tuple[FloatArray, FloatArray]:
        prefix_fractions = self._compute_admissible_fractions(use_complement=False)
        suffix_fractions = self._compute_admissible_fractions(use_complement=True)
        return prefix_fractions / prefix_fractions[-1], suffix_fractions

    def compute_weights(
        self, masks: IntArray, term_indices: list[int]
    ) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Weight each subset as the model just after a term enters, just before, and alone."""
        bits = 1 << np.array(term_indices, dtype=np.int64)[:, None]
        is_included = masks & bits > 0
        if not len(self._bits):
            return is_included.astype(float), 1.0 - is_included, np.ones(len(masks))
        prefix_fractions, suffix_fractions = self._admissible_fractions
        prefix = self._lookup_states(prefix_fractions, masks)
        suffix = self._lookup_states(suffix_fractions, masks)
        after = is_included * self._lookup_states(prefix_fractions, masks ^ bits) * suffix
        before = ~is_included * prefix * self._lookup_states(suffix_fractions, masks ^ bits)
        return after, before, prefix * suffix

    @cached_property
    def size_weights(self) -> FloatArray:
        """The Shapley weight of a step to each model size."""
        term_count = len(self._terms)
        return np.array([1 / (term_count * comb(term_count - 1, k)) for k in range(term_count)])

    @cached_property
    def position_probabilities(self) -> FloatArray:
        """The probability that each term (row) enters at each position (column)."""
        term_count, free_count = len(self._terms), len(self.free_terms)
        _, before_weights, subset_weights = self.compute_weights(
            self.states, self._terms.constrained
        )
        sizes = np.bitwise_count(self.states)

        def convolve_sizes(weights: FloatArray, other_count: int) -> FloatArray:
            binomials = [float(comb(other_count, size)) for size in range(other_count + 1)]
            return np.convolve(np.bincount(sizes, weights), binomials)[:term_count].astype(float)

        probabilities = np.empty((term_count, term_count))
        for term, weights in zip(self._terms.constrained, before_weights, strict=True):
            probabilities[term] = convolve_sizes(weights, free_count)
        if free_count:
            probabilities[self.free_terms] = convolve_sizes(subset_weights, free_count - 1)
        return probabilities * self.size_weights


get_hierarchy = lru_cache(maxsize=16)(Hierarchy)
