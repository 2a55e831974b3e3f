"""The commands that compute bootstrap intervals."""

from pathlib import Path

import relimp_port as rp
from relimp_port.cli.options import (
    FileArgument,
    FixedOption,
    FormulaArgument,
    InputOptions,
    IntervalOption,
    LevelsOption,
    MetricOptions,
    ModelOptions,
    RandomOptions,
    ReplicateCount,
    SurveyOptions,
    merge_keywords,
    parse_levels,
)
from relimp_port.cli.printing import ExportOptions, save_chart, validate_plot_path


def run_boot(
    file: FileArgument,
    formula: FormulaArgument = None,
    /,
    *,
    b: ReplicateCount = 1000,
    bty: IntervalOption = "perc",
    level: LevelsOption = None,
    fixed: FixedOption = False,
    plot_differences: Path | None = None,
    input: InputOptions = InputOptions(),
    model: ModelOptions = ModelOptions(),
    metrics: MetricOptions = MetricOptions(),
    random: RandomOptions = RandomOptions(),
    survey: SurveyOptions = SurveyOptions(),
    output: ExportOptions = ExportOptions(),
) -> None:
    """Compute bootstrap intervals for the shares, their differences and their ranks.

    Parameters
    ----------
    plot_differences
        Save the plot of the differences to this file.
    """
    output.validate_paths(file)
    validate_plot_path(plot_differences, file)
    levels, keywords = parse_levels(level), merge_keywords(model, metrics, random, survey)
    run = rp.boot_relimp(*input.open_model(file, formula), b=b, fixed=fixed, **keywords)
    result = rp.booteval_relimp(run, bty=bty, level=levels)
    if plot_differences is not None:
        save_chart(plot_differences, result.build_difference_chart())
    output.write_result(result)


def run_noise(
    file: FileArgument,
    formula: FormulaArgument = None,
    /,
    *,
    b: ReplicateCount = 1000,
    bty: IntervalOption = "perc",
    level: LevelsOption = None,
    fixed: FixedOption = False,
    input: InputOptions = InputOptions(),
    model: ModelOptions = ModelOptions(),
    metrics: MetricOptions = MetricOptions(),
    random: RandomOptions = RandomOptions(),
    survey: SurveyOptions = SurveyOptions(),
    output: ExportOptions = ExportOptions(),
) -> None:
    """Test each relative weight against that of a noise predictor."""
    output.validate_paths(file)
    keywords = merge_keywords(model, metrics, random, survey)
    keywords |= {"b": b, "bty": bty, "level": parse_levels(level), "fixed": fixed}
    output.write_result(rp.noise_test(*input.open_model(file, formula), **keywords))


def run_mianalyze(
    *files: Path,
    formula: FormulaArgument = None,
    b: ReplicateCount = 50,
    level: LevelsOption = None,
    input: InputOptions = InputOptions(),
    model: ModelOptions = ModelOptions(),
    metrics: MetricOptions = MetricOptions(),
    random: RandomOptions = RandomOptions(),
    survey: SurveyOptions = SurveyOptions(),
    output: ExportOptions = ExportOptions(),
) -> None:
    """Pool the shares over imputed data sets, by Rubin's rules.

    Parameters
    ----------
    files
        One file for each imputation.
    """
    output.validate_paths(*files)
    levels, keywords = parse_levels(level), merge_keywords(model, metrics, random, survey)
    tables = [input.open_model(file, None)[0] for file in files]
    output.write_result(rp.mianalyze_relimp(tables, formula, b=b, level=levels, **keywords))
