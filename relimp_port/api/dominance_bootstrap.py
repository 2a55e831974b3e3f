"""`boot_dominance`: how often each dominance relation recurs across replicates."""

from collections.abc import Mapping
from typing import Unpack, overload

import numpy as np
import pandas as pd

from relimp_port.api.dominance import build_dominance_request, create_dominance_estimator
from relimp_port.api.segments import apply_by_segment
from relimp_port.api.signatures import LmgOptions, ResamplingOptions, define_public_function
from relimp_port.arrays import BoolArray, FloatArray, MemberArrays
from relimp_port.choices import Method
from relimp_port.design.resolution import DataInput, ModelInput, resolve_data_source
from relimp_port.errors import warn
from relimp_port.families.scorer import SubsetScorer
from relimp_port.io.tables import Column
from relimp_port.metrics import dominance
from relimp_port.metrics.base import MetricContext
from relimp_port.metrics.lmg import compute_lmg
from relimp_port.metrics.request import MetricRequest
from relimp_port.model.model import Model
from relimp_port.progress import ProgressCallback, ignore_progress
from relimp_port.resampling.bootstrap import Resampler, compute_replicates
from relimp_port.resampling.r_random import Seed, create_generator
from relimp_port.results.dominance import Reproducibility
from relimp_port.results.segments import Segments
from relimp_port.spec import ModelOptions, ModelSpec

# Complete dominance is included up to this many submodels over all replicates.
_MAX_COMPLETE_SUBMODELS = 1 << 27


def _build_recurrence_table(
    general: pd.Series[float], relations: Mapping[str, BoolArray], rates: Mapping[str, FloatArray]
) -> pd.DataFrame:
    order = np.argsort(-general.to_numpy(), kind="stable")
    terms, others = (order[side] for side in np.triu_indices(len(general), 1))
    labels, tables = general.index.to_numpy(), []
    for kind, rate in rates.items():
        dominates, dominated = rate[terms, others], rate[others, terms]
        neither = np.maximum(1 - dominates - dominated, 0)
        outcomes = [relations[kind][terms, others], relations[kind][others, terms]]
        columns = {
            "kind": kind,
            "term": labels[terms],
            "other": labels[others],
            "holds": outcomes[0],
            "dominates": dominates,
            "dominated": dominated,
            "neither": neither,
            "reproducibility": np.select(outcomes, [dominates, dominated], neither),
        }
        tables.append(pd.DataFrame(columns))
    return pd.concat(tables, ignore_index=True)


def _bootstrap_relations(
    model: Model, request: MetricRequest, resampler: Resampler
) -> Reproducibility:
    seed, tolerance = (
        resampler.seed_record.derive_number(),
        request.choose_tolerance(model, resampler.b),
    )
    observed = create_dominance_estimator(request.method, request.tol, seed).estimate_model(model)
    relations, generator = observed.compute_relations(), create_generator(seed + 1)
    if tolerance is not None or resampler.b << len(model.terms) > _MAX_COMPLETE_SUBMODELS:
        relations.pop("complete", None)

    def count_relations(scorer: SubsetScorer, report_progress: ProgressCallback) -> MemberArrays:
        context = MetricContext(tolerance, lambda: generator, report_progress)
        arrays = compute_lmg(scorer, context, by_position=True)
        is_usable = ~(scorer.is_undefined | np.isnan(arrays["lmg"]).any(axis=1))
        outcomes = {
            "general": dominance.compute_general_dominance(arrays["lmg"]),
            "conditional": dominance.compute_conditional_dominance(arrays["mean_gains"]),
        }
        if "complete" in relations:
            outcomes["complete"] = dominance.compute_complete_dominance(scorer, ignore_progress)
        counts = {kind: flags[is_usable].sum(axis=0)[None] for kind, flags in outcomes.items()}
        return counts | {"is_usable": is_usable}

    arrays, degenerate_count = compute_replicates(
        resampler.draw_plan(model), model, count_relations, "complete" in relations
    )
    if degenerate_count:
        warn(f"{degenerate_count:,} of {resampler.b:,} resamples were degenerate.")
    usable_count = max(int(arrays["is_usable"].sum()), 1)
    rates = {kind: arrays[kind].sum(axis=0) / usable_count for kind in relations}
    table = _build_recurrence_table(observed.general, relations, rates)
    return Reproducibility(
        observed.metadata, resampler.b, degenerate_count, resampler.seed_record, table
    )


class _BootDominanceOptions(LmgOptions, ResamplingOptions): ...


@overload
def boot_dominance(
    model: ModelInput,
    data: DataInput | None = None,
    *,
    by: None = None,
    **options: Unpack[_BootDominanceOptions],
) -> Reproducibility: ...
@overload
def boot_dominance(
    model: ModelInput,
    data: DataInput | None = None,
    *,
    by: Column,
    **options: Unpack[_BootDominanceOptions],
) -> Segments[Reproducibility]: ...
@define_public_function(ModelOptions)
def boot_dominance(
    model: ModelInput,
    data: DataInput | None = None,
    *,
    b: int = 1000,
    seed: Seed = None,
    fixed: bool = False,
    method: Method = "auto",
    tol: float | None = None,
    by: Column | None = None,
    **options: Unpack[ModelOptions],
) -> Reproducibility | Segments[Reproducibility]:
    """Count how often each dominance relation recurs across bootstrap replicates.

    Parameters
    ----------
    model, data, b, seed, fixed, method, tol, by
        As for `boot_relimp`, which draws the same resamples.
    always, groups, weights, design, family, statistic, missing
        As for `boot_relimp`.

    Returns
    -------
    Reproducibility
        Complete dominance is included where the submodels of all replicates are few enough.
        With `by`, `Segments` of them.

    Examples
    --------
    >>> import relimp_port as rp
    >>> result = rp.boot_dominance("GPA ~ SATV + SATM + HSGPA", "fixtures/FirstYearGPA.rda", seed=1)
    >>> table = result.to_frame().set_index(["kind", "term", "other"])
    >>> bool(table.loc[("complete", "HSGPA", "SATM"), "reproducibility"] > 0.95)
    True
    """
    request = build_dominance_request(method, tol)
    source = resolve_data_source(
        model, data, ModelSpec.from_options(by, **options), "The bootstrap"
    )
    resampler = Resampler(source, b, seed, fixed)
    return apply_by_segment(
        source, lambda fitted: _bootstrap_relations(fitted, request, resampler), resampler
    )
