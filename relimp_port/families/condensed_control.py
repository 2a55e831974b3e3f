"""A control variate for sampled LMG of a linear model with wide terms.

An order costs the cube of the number of columns. With each term condensed to its fitted
contribution, one column, the gains vary across orders in nearly the same way.
"""

from dataclasses import replace

import numpy as np

from relimp_port.arrays import FloatArray, IntArray
from relimp_port.families.control_variate import ControlVariate
from relimp_port.families.gaussian_scorer import GaussianScorer
from relimp_port.families.scorer import SubsetScorer
from relimp_port.model.batch import ModelBatch
from relimp_port.model.moments import Moments
from relimp_port.model.terms import Terms

# Below these sizes, the control's own LMG would cost more than it saves.
_MIN_COLUMNS, _MIN_MEAN_WIDTH = 150, 4


def build_condensed_scorer(scorer: SubsetScorer) -> GaussianScorer | None:
    """Return the scorer of the condensed model, or None if it would not save time."""
    terms = scorer.terms
    min_columns = max(_MIN_COLUMNS, _MIN_MEAN_WIDTH * len(terms))
    if not isinstance(scorer, GaussianScorer) or len(terms.columns) < min_columns:
        return None
    system = scorer.system
    slopes = np.where(
        system.is_singular[:, None], system.whitened_matrices[:, -1, :-1], system.beta
    )
    matrices = np.pad(slopes, [(0, 0), (0, 1)], constant_values=1)
    matrices = system.whitened_matrices * matrices[:, :, None] * matrices[:, None, :]
    for axis in (1, 2):
        matrices = np.add.reduceat(matrices, system.term_starts, axis=axis)
    condensed_terms = Terms(tuple(replace(t, columns=(k,)) for k, t in enumerate(terms.shared)))
    model = replace(scorer.batch.model, terms=condensed_terms, column_names=tuple(terms.labels))
    return GaussianScorer(ModelBatch(model, stacked_moments=Moments.from_covariance(matrices)))


class CondensedControl(ControlVariate):
    """Its deviations are means over insertions, as the gains that it controls are."""

    def __init__(
        self, scorer: GaussianScorer, shares: FloatArray, standard_errors: FloatArray
    ) -> None:
        super().__init__(scorer.system, shares, standard_errors)
        self._scorer = scorer

    def compute_deviations(self, member: int, orders: IntArray) -> FloatArray:
        gains = self._scorer.compute_order_gains(member, orders, None)
        return np.asarray(gains - self._shares[member])
