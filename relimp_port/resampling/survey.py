"""Resample the clusters of a survey design."""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from relimp_port.arrays import IntArray
from relimp_port.errors import RelimpError, format_names
from relimp_port.io.tables import Column, resolve_column
from relimp_port.model.row_weights import ResampledWeights
from relimp_port.resampling.plans import allocate_counts
from relimp_port.resampling.r_random import RandomStream
from relimp_port.spec import SurveyDesign

_DRAWS_PER_BLOCK = 1 << 20


@dataclass(frozen=True, eq=False)
class Clustering:
    """Each row's cluster and stratum, and each cluster's stratum, numbered from 0."""

    cluster_indices: IntArray
    stratum_indices: IntArray
    cluster_strata: IntArray
    stratum_names: list[Hashable]


def _factorize_design_column(
    table: pd.DataFrame, parameter: str, column: Column, rows: IntArray | slice
) -> tuple[IntArray, list[Hashable]]:
    codes, values = pd.factorize(resolve_column(table, parameter, column).iloc[rows])
    if missing_count := np.count_nonzero(codes < 0):
        raise RelimpError(
            f"`design`: `{parameter}` is missing in {missing_count:,} row(s). Fill it in, or "
            "remove those rows."
        )
    return codes, values.tolist()


def build_clustering(
    design: SurveyDesign, table: pd.DataFrame, rows: IntArray | None
) -> Clustering:
    """Return the clustering of `rows`; None means all rows."""
    selection = slice(None) if rows is None else rows
    row_count = len(table if rows is None else rows)
    strata = np.zeros(len(table)) if design.strata is None else design.strata
    stratum_indices, stratum_names = _factorize_design_column(table, "strata", strata, selection)
    ids: IntArray = np.arange(row_count)
    if design.ids is not None:
        ids = _factorize_design_column(table, "ids", design.ids, selection)[0]
    cluster_indices, cluster_keys = pd.factorize(stratum_indices * row_count + ids)
    return Clustering(cluster_indices, stratum_indices, cluster_keys // row_count, stratum_names)


def draw_survey_weights(
    design: SurveyDesign,
    table: pd.DataFrame,
    complete_rows: IntArray | None,
    b: int,
    stream: RandomStream,
) -> tuple[ResampledWeights, float]:
    """Return replicate weights for all rows of `table`, and the factor for their variance.

    Rao-Wu resamples the whole design, so a cluster counts even if none of its rows is
    complete. relaimpo's naive resample uses only `complete_rows`.
    """
    is_naive = design.resampling == "naive"
    rows = complete_rows if is_naive else None
    clustering = build_clustering(design, table, rows)
    stratum_sizes = np.bincount(clustering.cluster_strata)
    if len(single_cluster_strata := np.flatnonzero(stratum_sizes == 1)):
        names = format_names(clustering.stratum_names[index] for index in single_cluster_strata)
        subject = "the sample" if design.strata is None else f"the stratum {names}"
        raise RelimpError(
            f"`design`: {subject} has only one cluster, so its variance cannot be estimated. "
            "Merge it with a similar stratum."
        )
    counts = allocate_counts(b, len(clustering.cluster_strata), len(table))
    if is_naive:  # relaimpo first draws one ordinary resample, and discards it.
        stream.draw_indices(row_count := len(clustering.cluster_indices), row_count)
    sorted_clusters = np.argsort(clustering.cluster_strata, kind="stable")
    for clusters in np.split(sorted_clusters, np.cumsum(stratum_sizes)[:-1]):
        size = len(clusters)
        shuffled_clusters = clusters[stream.permutation(size)]
        draw_count, step = size if is_naive else size - 1, max(_DRAWS_PER_BLOCK // size, 1)
        for start in range(0, b, step):
            replicate_count = min(step, b - start)
            indices = stream.draw_indices(size, replicate_count * draw_count)
            cells = (
                indices.reshape(replicate_count, -1) + size * np.arange(replicate_count)[:, None]
            )
            cell_counts = np.bincount(cells.ravel(), minlength=replicate_count * size)
            counts[start : start + step, shuffled_clusters] = cell_counts.reshape(-1, size)
    unit_indices = np.zeros(len(table), dtype=np.intp)
    unit_indices[slice(None) if rows is None else rows] = clustering.cluster_indices
    if is_naive:
        harmonic_mean = float(1 / np.mean(1 / stratum_sizes))
        return ResampledWeights(counts, unit_indices), harmonic_mean / (harmonic_mean - 1)
    scale = (stratum_sizes / (stratum_sizes - 1))[clustering.stratum_indices]
    return ResampledWeights(counts, unit_indices, scale), 1.0
