"""Slow oracles that follow the definitions. `units` lists each term's columns of `x`."""

from functools import cache
from itertools import combinations, permutations

import numpy as np


def create_r2_scorer(y, x, units, always=()):
    @cache
    def compute_r2(subset):
        columns = [*always, *(column for unit in subset for column in units[unit])]
        design = np.c_[np.ones(len(y)), x[:, columns]]
        residuals = y - design @ np.linalg.lstsq(design, y)[0]
        return 1 - residuals @ residuals / (len(y) * y.var())

    return lambda subset: compute_r2(frozenset(subset))


def list_admissible_orders(term_count, parents):
    edges = [(parent, term) for term in parents for parent in parents[term]]
    return [
        order
        for order in permutations(range(term_count))
        if all(order.index(parent) < order.index(term) for parent, term in edges)
    ]


def compute_order_gains(order, score):
    gains = np.empty(len(order))
    gains[list(order)] = np.diff([score(order[:size]) for size in range(len(order) + 1)])
    return gains


def compute_lmg(score, term_count, parents=None):
    orders = list_admissible_orders(term_count, parents or {})
    return np.mean([compute_order_gains(order, score) for order in orders], axis=0)


def compute_conditional_dominance(score, term_count, parents=None):
    orders = list_admissible_orders(term_count, parents or {})
    mean_gains = np.full((term_count, term_count), np.nan)
    for term, position in np.ndindex(mean_gains.shape):
        matching_orders = [order for order in orders if order[position] == term]
        if gains := [compute_order_gains(order, score)[term] for order in matching_orders]:
            mean_gains[term, position] = np.mean(gains)
    return mean_gains


def compute_pmvd(score, term_count):
    orders = list(permutations(range(term_count)))
    weights = [
        1 / np.prod([score(order) - score(order[:size]) for size in range(1, term_count)])
        for order in orders
    ]
    gains = [compute_order_gains(order, score) for order in orders]
    return np.average(gains, axis=0, weights=weights)


def compute_complete_dominance(score, term_count):
    dominates = np.zeros((term_count, term_count), dtype=bool)
    for a, b in permutations(range(term_count), 2):
        others = [term for term in range(term_count) if term not in {a, b}]
        subsets = [s for size in range(term_count - 1) for s in combinations(others, size)]
        dominates[a, b] = all(score((*subset, a)) > score((*subset, b)) for subset in subsets)
    return dominates
