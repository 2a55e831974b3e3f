"""The commands that compute point estimates."""

from typing import Annotated, Any

from cyclopts import Parameter

import relimp_port as rp
from relimp_port.cli.options import (
    FileArgument,
    FitOptions,
    FixedOption,
    FormulaArgument,
    InputOptions,
    IntervalOption,
    MetricOptions,
    ModelOptions,
    OrderOptions,
    RandomOptions,
    SurveyOptions,
    merge_keywords,
)
from relimp_port.cli.printing import ExportOptions
from relimp_port.errors import RelimpError


def run_calc(
    file: FileArgument,
    formula: FormulaArgument = None,
    /,
    *,
    rank: bool = False,
    diff: bool = False,
    ave_coeffs: bool = False,
    input: InputOptions = InputOptions(),
    model: ModelOptions = ModelOptions(),
    metrics: MetricOptions = MetricOptions(),
    random: RandomOptions = RandomOptions(),
    output: ExportOptions = ExportOptions(),
) -> None:
    """Share R² among the predictors (relaimpo's calc.relimp).

    Parameters
    ----------
    rank
        Add the ranks.
    diff
        Add a table of pairwise differences.
    ave_coeffs
        Add a table of the mean coefficients by model size.
    """
    output.validate_paths(file)
    keywords = merge_keywords(model, metrics, random)
    result = rp.calc_relimp(*input.open_model(file, formula), rank=rank, diff=diff, **keywords)
    view = result.build_view()
    if ave_coeffs:
        if isinstance(result, rp.Segments):
            raise RelimpError(f"--ave-coeffs takes one model; got {len(result):,}.")
        table = result.ave_coeffs.add_prefix("size_")
        view.tables["ave_coeffs"] = view.display_tables["ave_coeffs"] = table
    output.write_result(result, view)


def run_relweights(
    file: FileArgument,
    formula: FormulaArgument = None,
    /,
    *,
    input: InputOptions = InputOptions(),
    model: ModelOptions = ModelOptions(),
    output: ExportOptions = ExportOptions(),
) -> None:
    """Compute Johnson's relative weights."""
    output.validate_paths(file)
    output.write_result(rp.relweights(*input.open_model(file, formula), **model.to_keywords()))


def run_shrinkage(
    file: FileArgument,
    formula: FormulaArgument = None,
    /,
    *,
    k: Annotated[str, Parameter(alias="-k")] = "10",
    folds: str | None = None,
    repeats: int = 1,
    input: InputOptions = InputOptions(),
    model: FitOptions = FitOptions(),
    random: RandomOptions = RandomOptions(),
    survey: SurveyOptions = SurveyOptions(),
    output: ExportOptions = ExportOptions(),
) -> None:
    """Cross-validate R².

    Parameters
    ----------
    k
        The number of folds, or loo for leave-one-out.
    folds
        A column of your own fold labels.
    repeats
        Draw the folds this many times.
    """
    output.validate_paths(file)
    fold_count: Any = int(k) if k.removeprefix("-").isdecimal() else k
    keywords = merge_keywords(model, random, survey)
    keywords |= {"k": fold_count, "folds": folds, "repeats": repeats}
    output.write_result(rp.shrinkage(*input.open_model(file, formula), **keywords))


def run_dominance(
    file: FileArgument,
    formula: FormulaArgument = None,
    /,
    *,
    b: Annotated[int | None, Parameter(alias="-b")] = None,
    fixed: FixedOption = False,
    input: InputOptions = InputOptions(),
    model: ModelOptions = ModelOptions(),
    orders: OrderOptions = OrderOptions(),
    random: RandomOptions = RandomOptions(),
    survey: SurveyOptions = SurveyOptions(),
    output: ExportOptions = ExportOptions(),
) -> None:
    """Find which predictors dominate which.

    Parameters
    ----------
    b
        Count instead how often each relation recurs in this many bootstrap replicates.
    """
    output.validate_paths(file)
    if b is None and fixed:
        raise RelimpError("--fixed needs -b. Add that, or leave --fixed out.")
    arguments = input.open_model(file, formula)
    keywords = merge_keywords(model, orders, random, survey)
    if b is None:
        output.write_result(rp.dominance(*arguments, **keywords))
    else:
        output.write_result(rp.boot_dominance(*arguments, b=b, fixed=fixed, **keywords))


def run_commonality(
    file: FileArgument,
    formula: FormulaArgument = None,
    /,
    *,
    b: Annotated[int | None, Parameter(alias="-b")] = None,
    bty: IntervalOption = "perc",
    level: float = 0.95,
    fixed: FixedOption = False,
    input: InputOptions = InputOptions(),
    model: ModelOptions = ModelOptions(),
    random: RandomOptions = RandomOptions(),
    survey: SurveyOptions = SurveyOptions(),
    output: ExportOptions = ExportOptions(),
) -> None:
    """Split R² into the unique and common parts of the predictors.

    Parameters
    ----------
    b
        Add intervals from this many bootstrap replicates.
    level
        The confidence level.
    """
    output.validate_paths(file)
    keywords = merge_keywords(model, random, survey)
    keywords |= {"b": b, "bty": bty, "level": level, "fixed": fixed}
    output.write_result(rp.commonality(*input.open_model(file, formula), **keywords))
