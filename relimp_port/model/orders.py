"""Random orders of the terms, uniform among those that the hierarchy admits.

An order is an entry time in (0, 1) for each term. A Gibbs sampler draws the constrained
terms' times: each is uniform between its last parent's and its first child's.
"""

from functools import lru_cache

import numpy as np

from relimp_port.arrays import FloatArray, IntArray
from relimp_port.model.terms import Terms

_COUPLING_TOLERANCE = 1e-6
_COUPLED_CHAIN_COUNT = 8
_START_INDEX, _END_INDEX = -2, -1


def _pad_rows(rows: list[list[int]], fill_value: int) -> IntArray:
    width = max(1, *map(len, rows))
    return np.array([row + [fill_value] * (width - len(row)) for row in rows])


class _GibbsSampler:
    """`layers` has the terms of each depth, with the indices of their parents and children."""

    def __init__(self, terms: Terms) -> None:
        children: list[list[int]] = [[] for _ in terms.shared]
        depths: dict[int, int] = {}
        for term in terms.constrained:
            depths[term] = 1 + max((depths[parent] for parent in terms.parents[term]), default=0)
            for parent in terms.parents[term]:
                children[parent].append(term)
        layers = [
            [term for term in depths if depths[term] == depth]
            for depth in sorted(set(depths.values()))
        ]
        self.layers = [
            (
                layer,
                _pad_rows([terms.parents[term] for term in layer], _START_INDEX),
                _pad_rows([children[term] for term in layer], _END_INDEX),
            )
            for layer in layers
        ]
        self._terms = terms
        self.burn_in_sweeps = self._estimate_burn_in_sweeps()

    def create_chains(self, chain_count: int, time: float) -> FloatArray:
        return np.tile([*[time] * len(self._terms), 0.0, 1.0], (chain_count, 1))

    def sweep_chains(self, times: FloatArray, uniforms: FloatArray) -> None:
        for layer, parents, children in self.layers:
            lower, upper = times[:, parents].max(axis=2), times[:, children].min(axis=2)
            times[:, layer] = lower + uniforms[:, layer] * (upper - lower)

    def _estimate_burn_in_sweeps(self) -> int:
        """A sweep is monotone, so all chains have coupled when the two extreme ones have."""
        generator, sweep_count = np.random.default_rng(0), 0
        earliest = self.create_chains(_COUPLED_CHAIN_COUNT, 0.0)
        latest = self.create_chains(_COUPLED_CHAIN_COUNT, 1.0)
        while np.max((latest - earliest)[:, self._terms.constrained]) >= _COUPLING_TOLERANCE:
            uniforms = generator.random((_COUPLED_CHAIN_COUNT, len(self._terms)))
            self.sweep_chains(earliest, uniforms)
            self.sweep_chains(latest, uniforms)
            sweep_count += 1
        return sweep_count


_get_sampler = lru_cache(maxsize=16)(_GibbsSampler)


def draw_order_pairs(terms: Terms, pair_count: int, generator: np.random.Generator) -> IntArray:
    """Draw `2 * pair_count` orders. The second half reverses the unconstrained terms."""
    times = generator.random((pair_count, len(terms)))
    times = np.concatenate([times, 1 - times])
    if terms.constrained:
        sampler = _get_sampler(terms)
        chains = sampler.create_chains(len(times), 0.5)
        for _ in range(sampler.burn_in_sweeps):
            sampler.sweep_chains(chains, generator.random(times.shape))
        times[:, terms.constrained] = chains[:, terms.constrained]
    return np.argsort(times, axis=1)


def compute_position_ranges(terms: Terms, orders: IntArray) -> tuple[IntArray, IntArray]:
    """Return the first and last position to which each entry of each order could move."""
    earliest, latest = np.zeros_like(orders), np.full_like(orders, len(terms) - 1)
    if not terms.constrained:
        return earliest, latest
    sentinels = np.tile([-1, len(terms)], (len(orders), 1))
    positions = np.hstack([np.argsort(orders, axis=1), sentinels])
    for layer, parents, children in _get_sampler(terms).layers:
        earliest[:, layer] = positions[:, parents].max(axis=2) + 1
        latest[:, layer] = positions[:, children].min(axis=2) - 1
    return np.take_along_axis(earliest, orders, 1), np.take_along_axis(latest, orders, 1)
