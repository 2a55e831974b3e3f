"""Assign the rows to cross-validation folds."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from relimp_port.arrays import IntArray
from relimp_port.design.sources import DataSource, TableSource
from relimp_port.errors import RelimpError
from relimp_port.io.tables import Column, resolve_column
from relimp_port.model.model import Model
from relimp_port.resampling.r_random import RandomStream
from relimp_port.resampling.survey import build_clustering


@dataclass(frozen=True, eq=False)
class FoldUnits:
    """What a fold holds out whole: rows, or clusters if `cluster_indices` is set."""

    count: int
    cluster_indices: IntArray | None

    @classmethod
    def from_model(cls, source: DataSource, model: Model) -> Self:
        sample, design = model.require_sample("Cross-validation"), source.spec.design
        if design is not None and design.ids is not None and isinstance(source, TableSource):
            clusters = build_clustering(design, source.table, sample.row_indices).cluster_indices
        elif (family_clusters := model.family.get_cluster_indices(model)) is not None:
            clusters = family_clusters
        else:
            return cls(len(sample), None)
        if not clusters.max():
            raise RelimpError("Cross-validation needs at least two clusters; `design` has one.")
        return cls(int(clusters.max()) + 1, clusters)

    def draw_folds(self, k: int, stream: RandomStream) -> IntArray:
        """Return each row's fold as `bootstrap::crossval` does; leave-one-out draws nothing."""
        folds = np.arange(self.count)
        if k < self.count:
            folds[stream.permutation(self.count)] = np.minimum(folds // (self.count // k), k - 1)
        return folds if self.cluster_indices is None else folds[self.cluster_indices]


def resolve_folds(source: DataSource, model: Model, folds: Column) -> IntArray:
    """Number the labels in `folds`, which has one for each row of the table or of the model."""
    sample = model.require_sample("Cross-validation")
    assert isinstance(source, TableSource)
    rows = sample.row_indices
    if rows is not None and np.shape(folds) == (len(sample),) and not source.has_many_models:
        labels = resolve_column(source.table.iloc[rows, :0], "folds", folds)
    else:
        labels = resolve_column(source.table, "folds", folds)
        labels = labels if rows is None else labels.iloc[rows]
    fold_indices = pd.factorize(labels)[0]
    if fold_indices.min() < 0 or fold_indices.max() < 1:
        raise RelimpError("`folds` needs a label for each row, and at least two different labels.")
    return fold_indices
