"""LMG by its definition, from any function of a subset."""

from functools import cache
from itertools import permutations

import numpy as np


def compute_expected_lmg(score_terms, terms):
    score_once = cache(lambda subset: score_terms([term for term in terms if term in subset]))
    gains = {term: [] for term in terms}
    for order in permutations(terms):
        for position, term in enumerate(order):
            before = frozenset(order[:position])
            gains[term].append(score_once(before | {term}) - score_once(before))
    return [np.mean(gains[term]) for term in terms]
