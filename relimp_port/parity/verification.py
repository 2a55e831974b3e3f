"""`verify`: run the user's data and model through both Python and R."""

import hashlib
import os
import platform
from collections.abc import Iterable
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any, Unpack

from r_reference import get_bridge_name
from relimp_port.api.signatures import define_public_function
from relimp_port.choices import IntervalType, Method
from relimp_port.design.resolution import DataInput, ModelInput, resolve_data_source
from relimp_port.design.sources import DataSource, TableSource
from relimp_port.errors import RelimpError, format_names
from relimp_port.io.loading import DataFile
from relimp_port.io.tables import Column
from relimp_port.metrics.request import MetricRequest
from relimp_port.parity import explicit_fits
from relimp_port.parity.case import VerificationCase, VerificationContext
from relimp_port.parity.checks import Check, DeferredComparison, skip_comparison
from relimp_port.parity.file_reading import READING, FileReading
from relimp_port.parity.intervals import compare_intervals
from relimp_port.parity.r_data import RData
from relimp_port.parity.r_models import MODELS, format_r_formula, iterate_cases
from relimp_port.parity.r_session import RSession
from relimp_port.parity.record import Verification
from relimp_port.parity.reference_functions import FUNCTION_NAMES, compare_reference_functions
from relimp_port.parity.relaimpo_calls import compare_calc_relimp
from relimp_port.parity.request import VerificationRequest
from relimp_port.rendering.files import PathLike, find_input_files
from relimp_port.resampling.r_random import Seed
from relimp_port.spec import ModelOptions, ModelSpec

_RECORDED_PACKAGES = ("relimp_port", "numpy", "pandas", "numba")


def _start_session(data_code: str, r_source: PathLike | None) -> RSession:
    if r_source is None:
        return RSession(data_code, None)
    try:
        user_code = Path(r_source).expanduser().read_text("utf-8-sig", errors="replace")
    except OSError as error:
        raise RelimpError(f"`r_source`: cannot read {str(r_source)!r}: {error.strerror}.") from None
    if not (session := RSession(data_code, user_code)).function_names:
        names = format_names(FUNCTION_NAMES)
        raise RelimpError(f"`r_source`: {str(r_source)!r} defines none of {names}.")
    return session


def _find_data_file(model: object, data: object) -> DataFile | None:
    argument = model if data is None else data
    if isinstance(argument, DataFile):
        return argument
    return (
        DataFile(Path(argument).expanduser()) if isinstance(argument, str | os.PathLike) else None
    )


def _queue_case(case: VerificationCase) -> DeferredComparison:
    """Queue every comparison of one model. With many models, each quantity names its own."""
    try:
        estimates = explicit_fits.estimate_metrics(case)
        comparisons = [
            explicit_fits.compare_fit(case),
            *compare_reference_functions(case),
            explicit_fits.compare_metrics(case, estimates),
            explicit_fits.compare_dominance(case),
            compare_calc_relimp(case, estimates),
            compare_intervals(case),
        ]
        if case.request.includes_ave_coeffs:
            comparisons.append(explicit_fits.compare_average_coefficients(case, estimates))
    except RelimpError as error:
        if not case.context.source.has_many_models:
            raise
        return skip_comparison(MODELS, str(error), str(case.key))
    prefix = f"{case.key}: " if case.context.source.has_many_models else ""
    return lambda: [
        replace(check, quantity=prefix + check.quantity)
        for compare in comparisons
        for check in compare()
    ]


def _queue_models(context: VerificationContext, formula: str) -> list[DeferredComparison]:
    family, fitter = context.source.family, context.fitter
    if not fitter:
        reason = (
            f"R has no counterpart of a {family.description} model's {family.statistic.symbol}."
        )
        return [skip_comparison(MODELS, reason)]
    if (package := fitter["package"]) not in {"stats", *context.session.versions}:
        reason = f'This R does not have {package}: install.packages("{package}").'
        return [skip_comparison(MODELS, reason)]
    return [
        _queue_case(item) if isinstance(item, VerificationCase) else item
        for item in iterate_cases(context, formula)
    ]


def _describe_run(
    source: DataSource, formula: str, request: VerificationRequest, r_source: PathLike | None
) -> dict[str, Any]:
    metadata: dict[str, Any] = {"formula": formula}
    if not source.has_many_models:
        model = source.build_model()
        metadata |= {"nobs": model.nobs, "dropped": model.dropped}
    return metadata | {
        "r2_kind": source.family.statistic.kind,
        "seed": request.seed,
        "r_functions": os.path.basename(r_source or "") or "bundled",
    }


def _hash_inputs(data_code: str, paths: Iterable[Path]) -> dict[str, str]:
    hashes = {"data_sha256": hashlib.sha256(data_code.encode()).hexdigest()} if data_code else {}
    for path in paths:
        with path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
        hashes |= {"file": path.name, "file_sha256": digest}
    return hashes


def _list_versions(session: RSession) -> frozendict[str, str]:
    versions = {"Python": platform.python_version(), **session.versions}
    versions |= {"bridge": get_bridge_name()} | {name: version(name) for name in _RECORDED_PACKAGES}
    return frozendict(versions)


@define_public_function(ModelOptions)
def verify(
    model: ModelInput,
    data: DataInput | None = None,
    *,
    r_source: PathLike | None = None,
    type: str | Iterable[str] | None = None,
    rela: bool = False,
    method: Method = "auto",
    tol: float | None = None,
    rank: bool = False,
    diff: bool = False,
    ave_coeffs: bool = False,
    k: int | None = None,
    b: int = 200,
    fixed: bool = False,
    bty: IntervalType = "perc",
    level: float | Iterable[float] = 0.95,
    seed: Seed = None,
    by: Column | None = None,
    **options: Unpack[ModelOptions],
) -> Verification:
    """Run a model through both Python and live R, and compare every quantity.

    This needs R. Pass the path of an R or CSV file, and R reads it itself. Whatever R cannot
    check has the verdict "not checked", with the reason.

    Parameters
    ----------
    model, data, rela, method, tol, by, always, groups, weights, design, family, statistic, missing
        As for `calc_relimp`.
    r_source : path, optional
        Your own R file with `rel_weight`, `relweights` or `shrinkage`, to check against.
        It is run as R code.
    type : str or list of str, optional
        The metrics. By default, all that the model has, with intervals for "lmg".
    rank, diff, ave_coeffs : bool
        Also check the ranks, the pairwise differences or the mean coefficients.
    k : int, optional
        The folds for `shrinkage`: 10, or fewer if there are under 20 rows.
    b, fixed, bty, level
        As for `boot_relimp` and `booteval_relimp`.
    seed : int, RandomStream or numpy.random.Generator, optional
        The seed for both sides.

    Returns
    -------
    Verification
        With `passed`, `to_frame()` and `save(path)`.

    Examples
    --------
    >>> import relimp_port as rp
    >>> rp.verify("Murder ~ .", "fixtures/states.rda", b=50, seed=1).passed
    True
    """
    request = VerificationRequest.from_options(
        MetricRequest.from_options("lmg" if type is None else type, rela, method, tol),
        has_explicit_type=type is not None,
        rank=rank,
        diff=diff,
        ave_coeffs=ave_coeffs,
        k=k,
        b=b,
        fixed=fixed,
        bty=bty,
        level=level,
        seed=seed,
    )
    source = resolve_data_source(model, data, ModelSpec.from_options(by, **options), "`verify`")
    formula = format_r_formula(
        model if isinstance(model, str) and data is not None else None, source
    )
    metadata = _describe_run(source, formula, request, r_source)
    r_data = RData.from_source(source) if isinstance(source, TableSource) else None
    data_code = "" if r_data is None else r_data.code
    session = _start_session(data_code, r_source)
    session.assign("sample_kind", request.sample_kind)
    is_fit = isinstance(source, TableSource) and source.terms is not None
    reading = r_data and FileReading(_find_data_file(model, data), r_data, session, is_fit)
    family, has_random_terms = source.family, bool(source.formula.random_terms)
    fitter = session.describe_fitter(family.name, family.statistic.name, has_random_terms)
    comparisons = _queue_models(
        VerificationContext(source, request, session, r_data, fitter), formula
    )
    checks: list[Check] = reading.compare() if reading else []
    checks += [check for compare in comparisons for check in compare()]
    functions = {check.function for check in checks} - {READING, MODELS}
    return Verification(
        tuple(checks),
        frozendict(metadata | _hash_inputs(data_code, find_input_files(model, data))),
        _list_versions(session),
        session.build_script(data_code),
        session.build_script(reading.format_data_code() if reading else ""),
        frozenset(functions if r_source is None else FUNCTION_NAMES),
        find_input_files(model, data, r_source),
    )
