"""The sentences that a report starts with."""

from collections.abc import Hashable, Sequence

from relimp_port.api.report_analysis import MAX_COMPARED_SEGMENTS, ModelAnalysis, SegmentAnalysis
from relimp_port.rendering.document import Finding, format_number
from relimp_port.rendering.text import elide_text
from relimp_port.results.share_charts import divides_statistic

DIRECTION_NAMES = frozendict({1: "positive", -1: "negative", 0: "mixed"})

_MAX_NAMED, _MAX_NAME_WIDTH = 3, 90
# The fraction of the fit that must remain out of sample for the model to hold up well.
_MIN_RETAINED_FRACTION = 0.8


def quote_name(name: str) -> str:
    return f"“{elide_text(name, _MAX_NAME_WIDTH)}”"


def join_phrases(phrases: Sequence[str], max_count: int = _MAX_NAMED) -> str:
    if len(phrases) > max_count:
        phrases = [*phrases[: max_count - 1], f"{len(phrases) - max_count + 1:,} others"]
    return " and ".join(filter(None, [", ".join(phrases[:-1]), phrases[-1]]))


def _format_share(value: float, is_percent: bool) -> str:
    return f"{value:z.0f}%".replace("-", "−") if is_percent else format_number(value, "decimal")


def _name_segments(analysis: SegmentAnalysis) -> dict[Hashable, str]:
    """Return each segment's name in a sentence, where a bare code would read as a number."""
    labels = analysis.segments.label_keys([*analysis.segments, *analysis.segments.skipped])
    return {
        key: label if label[:1].isalpha() and "," not in label else f"segment {quote_name(label)}"
        for key, label in labels.items()
    }


def _describe_leaders(model: ModelAnalysis, is_percent: bool) -> str:
    intervals = model.intervals
    profile, rows = intervals.metadata.profile, model.table.head(_MAX_NAMED)
    levels, phrases = (
        dict(zip(intervals.metadata.term_labels, profile.levels, strict=True)),
        list[str](),
    )
    unit = f" of {intervals.estimates.statistics[model.metric].symbol}"
    if intervals.metadata.always_labels or not divides_statistic(intervals, model.metric):
        unit = " of the total"
    for term, row in rows.iterrows():
        details = [_format_share(row["percent" if is_percent else "share"], is_percent)]
        details[0] += unit * (is_percent and not phrases)
        if direction := DIRECTION_NAMES.get(row["direction"]):
            level = levels[str(term)]
            direction = "mixed sign" if direction == "mixed" else direction
            details.append(direction + (f" for {quote_name(level)}" if level else ""))
        phrases.append(f"{quote_name(profile.labels[term])} ({', '.join(details)})")
    if len(phrases) == 1:
        return f"The only driver is {phrases[0]}."
    return f"The largest shares belong to {join_phrases(phrases)}."


def _describe_ranking(model: ModelAnalysis) -> str:
    if (is_ahead := model.is_ahead) is None:
        return ""
    if not is_ahead.any(axis=None):
        return "No two drivers can be told apart: their order may be due to sampling error."
    names = [quote_name(model.intervals.metadata.profile.labels[term]) for term in is_ahead.index]
    clear_count, ties = 0, list[str]()
    for rank in range(min(_MAX_NAMED, len(names) - 1)):
        if ties := [names[k] for k in range(rank + 1, len(names)) if not is_ahead.iloc[rank, k]]:
            break
        clear_count += 1
    sentences = []
    if clear_count == 1:
        sentences.append(f"{names[0]} is clearly first.")
    elif clear_count:
        sentences.append(f"The order of the top {clear_count} is clear.")
    if ties:
        sentences.append(f"{names[clear_count]} cannot be told apart from {join_phrases(ties)}.")
    return " ".join(sentences)


def _describe_differences(analysis: SegmentAnalysis) -> str:
    table, names = analysis.significant_differences, _name_segments(analysis)
    if table.empty:
        return (
            f"No driver's share differs between the {len(analysis.comparable_keys)} segments "
            "compared by more than sampling error."
        )
    sentences, clearest = [], table.drop_duplicates("term")
    for key, term in clearest[["segment", "term"]].head(_MAX_NAMED).to_numpy():
        label = analysis.models[key].intervals.metadata.profile.labels[term]
        lower_keys = table["other"][(table["term"] == term) & (table["segment"] == key)]
        higher, *lower = (
            f"{names[k]} ({_format_share(analysis.get_share(k, term), analysis.is_percent)})"
            for k in [key, *lower_keys]
        )
        sentences.append(
            f"{quote_name(label)} matters more for {higher} than for {join_phrases(lower)}."
        )
    if (omitted_count := len(clearest) - _MAX_NAMED) > 0:
        subject = (
            "1 more driver differs"
            if omitted_count == 1
            else f"{omitted_count} more drivers differ"
        )
        sentences.append(f"{subject} between segments.")
    return " ".join(sentences)


def _describe_segments(analysis: SegmentAnalysis) -> str:
    sentences, names = list[str](), _name_segments(analysis)
    if analysis.is_compared:
        sentences.append(_describe_differences(analysis))
    elif len(analysis.comparable_keys) > MAX_COMPARED_SEGMENTS:
        sentences.append(f"More than {MAX_COMPARED_SEGMENTS} segments are not compared in pairs.")
    else:
        sentences.append("Fewer than two segments can be compared.")
    if failures := [names[k] for k, model in analysis.models.items() if model.fails_out_of_sample]:
        sentences.append(
            f"For {join_phrases(failures)}, the model does not predict out of sample, so those "
            "shares are unreliable and are not compared."
        )
    if skipped := [names[key] for key in analysis.segments.skipped]:
        sentences.append(f"No model could be fitted for {join_phrases(skipped)}.")
    return " ".join(sentences)


def _describe_fit(model: ModelAnalysis) -> str:
    intervals = model.intervals
    r2, lower, upper = (format_number(v, "decimal") for v in intervals.r2_interval.iloc[0])
    symbol, level = intervals.estimates.statistic.symbol, f"{100 * intervals.levels[0]:g}%"
    text = f"{symbol[0].upper()}{symbol[1:]} is {r2} ({level} interval: {lower} to {upper})"
    if not model.is_cross_validated:
        return f"{text}. It could not be checked on held-out rows."
    if model.fails_out_of_sample:
        return f"{text}, but the model does not predict out of sample. Do not rely on the shares."
    holds_up = model.r2_cv >= _MIN_RETAINED_FRACTION * intervals.r2
    verdict = "the model holds up well" if holds_up else "part of the fit is due to chance"
    return f"{text}, and {format_number(model.r2_cv, 'decimal')} on held-out rows, so {verdict}."


def list_findings(
    model: ModelAnalysis, segments: SegmentAnalysis | None, is_percent: bool
) -> list[Finding]:
    findings = [
        Finding("Leading drivers", _describe_leaders(model, is_percent)),
        Finding("Ranking", _describe_ranking(model)),
        Finding("Segments", _describe_segments(segments) if segments else ""),
    ]
    index = 0 if model.fails_out_of_sample else len(findings)
    findings.insert(index, Finding("Model", _describe_fit(model)))
    return [finding for finding in findings if finding.text]
