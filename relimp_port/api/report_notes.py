"""The report's description of its data and its method."""

from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

import numpy as np

from relimp_port.api.report_analysis import ModelAnalysis, SegmentAnalysis
from relimp_port.results.intervals import Intervals
from relimp_port.results.share_charts import format_metric_name

_INTERVAL_NAMES = frozendict(
    perc="percentile", basic="basic", norm="normal", bca="bias-corrected and accelerated"
)
_MISSING_METHODS = frozendict(
    pairwise="Rows with missing answers are kept, by pairwise deletion.",
    em="Rows with missing answers are kept, by maximum likelihood (EM).",
)
_RESAMPLING_DESCRIPTIONS = frozendict(
    {
        "case": "resamples of the rows",
        "row": "resamples of the rows",
        "cluster": "resamples of whole groups",
        "Rao-Wu survey": "resamples that follow the survey design (Rao-Wu)",
    }
)
_METRIC_DEFINITIONS = frozendict(
    lmg="the mean gain in {} over all orders in which the drivers can enter the model",
    pmvd="a mean gain in {} over the orders of entry, weighted by the data",
    first="the gain in {} when the driver enters the model first",
    last="the gain in {} when the driver enters the model last",
    betasq="the squared standardised coefficient",
    pratt="the standardised coefficient times the correlation",
    genizi="Johnson's division of {} through uncorrelated counterparts of the drivers",
    car="the squared correlation of the outcome with the decorrelated driver",
)


def format_subtitle(model: ModelAnalysis) -> str:
    metadata, runs = model.intervals.metadata, model.intervals.list_runs()
    sentences = [f"Outcome: {metadata.response_label}.", metadata.format_base()]
    if metadata.dropped:
        fraction = metadata.dropped / (metadata.dropped + (metadata.nobs or 0))
        sentences.append(f"Incomplete rows left out: {metadata.dropped:,} ({fraction:.0%}).")
    sentences.append(_MISSING_METHODS.get(metadata.missing, ""))
    sentences.append(f"Pooled over {len(runs)} imputations." * (len(runs) > 1))
    if always := ", ".join(map(metadata.annotations.format_term, metadata.always_labels)):
        sentences.append(f"Adjusted for {always}.")
    return " ".join(filter(None, [*sentences, metadata.format_stem()]))


def _describe_shares(model: ModelAnalysis) -> list[str]:
    intervals = model.intervals
    notes = []
    for metric, statistic in intervals.estimates.statistics.items():
        name = format_metric_name(metric)
        definition = _METRIC_DEFINITIONS.get(metric, "a measure of importance")
        notes.append(f"{name[0].upper()}{name[1:]}: {definition.format(statistic.symbol)}.")
    if intervals.metadata.always_labels:
        notes.append(f"Beyond the terms adjusted for, the drivers add {intervals.r2_decomp:z.3f}.")
    if (model.table["share"] < 0).any():
        notes.append("Some shares are negative, and are shown as they are.")
    elif intervals.estimates.statistic.is_monotone and model.metric != "pratt":
        notes.append(
            "A share is never negative, so an interval above 0 is no proof that a driver matters."
        )
    if intervals.estimates.is_sampled:
        notes.append(
            "LMG is estimated from sampled orders, with a standard error of at most "
            f"{intervals.lmg_se.max():.5f}."
        )
    if model.table["direction"].notna().any():
        notes.append(
            "Direction: the sign of the driver's correlation and of its standardised coefficient. "
            "If the signs differ, the larger value decides if it is three times the other; "
            "otherwise the direction is mixed."
        )
    return notes


def _describe_degenerate_replicates(model: ModelAnalysis) -> list[str]:
    runs = model.intervals.list_runs()
    replicate_count = sum(run.b for run in runs)
    excluded_count = sum(np.isnan(run.replicate_arrays[model.metric][:, 0]).sum() for run in runs)
    if excluded_count:
        return [
            f"{excluded_count:,} of {replicate_count:,} resamples gave no shares and were left out."
        ]
    if degenerate_count := sum(run.degenerate for run in runs):
        return [
            f"{degenerate_count:,} of {replicate_count:,} resamples had too little data to "
            "estimate every effect. Their shares are included."
        ]
    return []


def _describe_uncertainty(model: ModelAnalysis) -> list[str]:
    intervals, run = model.intervals, model.intervals.list_runs()[0]
    level = intervals.levels[0]
    replicates = f"{run.b:,} {_RESAMPLING_DESCRIPTIONS.get(run.resampling, 'resamples')}"
    if isinstance(intervals, Intervals):
        notes = [f"Intervals: {_INTERVAL_NAMES[intervals.bty]} bootstrap, from {replicates}."]
        # The reader of a report cannot act on advice about the parameter `b`.
        notes += [
            note.partition(" Raise b")[0]
            for note in intervals.notes
            if note not in run.degeneracy_notes
        ]
    else:
        notes = [f"Intervals: Rubin's rules, from {replicates} for each imputation."]
    notes += _describe_degenerate_replicates(model)
    notes.append("The interval for the fit is corrected for overfitting.")
    notes.append(
        "A difference is significant if its simultaneous interval excludes 0. The chance of any "
        f"false difference is then about {100 * (1 - level):.3g}% among the drivers, and again "
        "between the segments."
    )
    if not model.is_cross_validated:
        return notes
    units = " of whole clusters" * model.holds_out_clusters
    return [*notes, f"Held-out rows: cross-validation in {model.fold_count} folds{units}."]


def _describe_segments(overall: ModelAnalysis, analysis: SegmentAnalysis) -> list[str]:
    segments, notes = analysis.segments, list[str]()
    if skipped := "; ".join(segments.label_keys(segments.skipped).values()):
        notes.append(f"Segments with too little usable data for a model of their own: {skipped}.")
    notes += [f"Rows without a segment: {segments.unassigned:,}."] * bool(segments.unassigned)
    unchecked_labels = []
    for key, model in analysis.models.items():
        label = segments.segment_labels[key]
        notes += [f"{label}: {note}" for note in _describe_degenerate_replicates(model)]
        unchecked_labels += [label] * (not model.is_cross_validated)
    if overall.is_cross_validated and (unchecked := "; ".join(unchecked_labels)):
        notes.append(f"Segments with too little data for a check on held-out rows: {unchecked}.")
    return notes


def list_method_notes(
    model: ModelAnalysis,
    segments: SegmentAnalysis | None,
    extra_notes: Sequence[str],
    input_paths: Sequence[Path],
    seed: int,
) -> list[str]:
    intervals = model.intervals
    family = intervals.list_runs()[0].fitted_model.family
    weighting = ", weighted" * intervals.metadata.annotations.is_weighted
    files = ", ".join(path.name for path in input_paths)
    return [
        f"Model: {family.description}{weighting}. The drivers divide its "
        f"{intervals.estimates.statistic.symbol}.",
        *_describe_shares(model),
        *_describe_uncertainty(model),
        *(_describe_segments(model, segments) if segments else []),
        *extra_notes,
        "These figures describe association. They do not show what a change would cause.",
        f"{f'Data: {files}. ' * bool(files)}Seed {seed}. relimp_port {version('relimp_port')}.",
    ]
