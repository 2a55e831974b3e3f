"""Split a source into cases, and define each case's model in R."""

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import replace

from r_reference import Code, format_call, to_r
from relimp_port.design.collections import group_table_rows
from relimp_port.design.sources import DataSource, MatrixSource, TableSource
from relimp_port.errors import RelimpError
from relimp_port.formula.parser import parse_formula
from relimp_port.formula.selectors import SELECTORS
from relimp_port.formula.syntax import Call, deparse, iterate_nodes
from relimp_port.parity.case import R_FIT, R_MODEL, VerificationCase, VerificationContext
from relimp_port.parity.checks import (
    DeferredComparison,
    compare_values,
    skip_comparison,
)
from relimp_port.parity.r_data import MAX_CASE_COUNT

MODELS = "models"
_ALL_ROWS = Code("seq_len(nrow(data))")


def format_r_formula(typed_formula: str | None, source: DataSource) -> str:
    """Return the formula as typed, so that R expands it, unless R would need help to."""
    formula = source.formula
    if typed_formula is None or formula.random_terms or source.spec.responses:
        return formula.text
    sides = parse_formula(typed_formula)
    calls = (node for side in sides for node in iterate_nodes(side) if isinstance(node, Call))
    has_selector = any(node.function in SELECTORS for node in calls)
    return formula.text if has_selector else " ~ ".join(map(deparse, sides))


def _build_case(
    context: VerificationContext, source: DataSource, key: Hashable = None, case_count: int = 1
) -> VerificationCase:
    model = source.build_model()
    context.request.metrics.validate_model(model)
    if isinstance(source, TableSource) and source.terms is not None:
        source = replace(source, terms=None)
    return VerificationCase(context, source, model, key, case_count)


def _define_model(case: VerificationCase, formula: str, rows: Code) -> None:
    source, data, terms = case.source, case.context.data, case.model.terms
    statistic = source.family.statistic.name
    if isinstance(source, MatrixSource):
        covariance = source.covariance
        arguments = covariance.matrix.ravel(), covariance.names, covariance.n, statistic
        model = format_call("build_covariance_model", source.formula.text, *arguments)
    else:
        assert data is not None
        case.session.assign("rows", rows)
        names = [name for name in data.table.columns if name in source.formula.names]
        case.session.assign("model_data", Code(f"data[rows, {to_r(names)}, drop = FALSE]"))
        inputs = formula, Code("model_data"), data.select_option("weights", "rows")
        case.session.assign(R_FIT, format_call("fit_lm", *inputs))
        options = source.family.name, statistic, source.spec.missing
        model = format_call("build_model", *inputs, *options, bool(source.formula.random_terms))
    units = format_call("list", *(case.get_term_numbers(term.columns) for term in terms.shared))
    parents = format_call("list", *([index + 1 for index in row] for row in terms.parents))
    case.session.assign(
        R_MODEL, format_call("set_units", model, units, parents if case.has_fitted_terms else None)
    )


def _iterate_parts(source: TableSource) -> Iterator[tuple[TableSource, Code]]:
    """Yield each model's source and R's expression for its rows, in the order of the keys."""
    segments: Iterable[tuple[TableSource, Code]] = [(source, _ALL_ROWS)]
    if source.spec.by:
        grouping, row_groups = group_table_rows(source)
        segments = (
            (source.select_rows(rows), Code(f"which(segments == segments[{rows[0] + 1}])"))
            for rows in map(row_groups.get_rows, range(len(grouping.keys)))
        )
    for segment, r_rows in segments:
        if segment.responses is None:
            yield segment, r_rows
        else:
            yield from ((segment.with_response(y), r_rows) for _, y in segment.responses.items())


def iterate_cases(
    context: VerificationContext, formula: str
) -> Iterator[VerificationCase | DeferredComparison]:
    """Yield each case while R's variables refer to it, and the checks on the set of cases."""
    source = context.source
    if not (isinstance(source, TableSource) and source.has_many_models):
        case = _build_case(context, source)
        _define_model(case, formula, _ALL_ROWS)
        yield case
        return
    if source.spec.by:
        yield _compare_segments(context, len(group_table_rows(source)[0].keys))
    keys = source.build_collection().keys
    case_count = min(len(keys), MAX_CASE_COUNT)
    for key, (part, rows) in zip(keys[:case_count], _iterate_parts(source), strict=False):
        try:
            case = _build_case(context, part, key, case_count)
        except RelimpError as error:
            yield skip_comparison(MODELS, str(error), str(key))
        else:
            _define_model(case, formula if source.responses is None else part.formula.text, rows)
            yield case
    if len(keys) > case_count:
        reason = f"Only the first {case_count} of the {len(keys):,} models are compared."
        yield skip_comparison(MODELS, reason, "the others")


def _compare_segments(context: VerificationContext, segment_count: int) -> DeferredComparison:
    """Have R form the segments, and compare their number."""
    assert context.data is not None
    names = [name for option, name in context.data.option_names.items() if option.startswith("by")]
    context.session.assign("segments", Code(f"label_segments(data[{to_r(names)}])"))
    get_outcome = context.session.queue(MODELS, "length(unique(na.omit(segments)))")
    return lambda: compare_values(MODELS, ["segments"], [segment_count], get_outcome(), 0)
