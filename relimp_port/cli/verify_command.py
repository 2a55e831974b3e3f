"""The `verify` command."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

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
from relimp_port.cli.printing import OutputOptions
from relimp_port.cli.script_commands import ScriptArguments, is_r_script, run_verify_script
from relimp_port.errors import RelimpError
from relimp_port.rendering.files import find_input_files
lazy from relimp_port.parity.record import validate_record_path


@Parameter(name="*", group="Checks")
@dataclass(kw_only=True, frozen=True)
class CheckOptions:
    r_source: Path | None = None
    """Your own R file with rel_weight, relweights or shrinkage."""
    rank: bool = False
    """Also check the ranks."""
    diff: bool = False
    """Also check the pairwise differences."""
    ave_coeffs: bool = False
    """Also check the mean coefficients by model size."""
    k: Annotated[int | None, Parameter(alias="-k")] = None
    """The folds for shrinkage."""
    b: ReplicateCount = 200
    bty: IntervalOption = "perc"
    level: LevelsOption = None
    fixed: FixedOption = False

    def to_keywords(self) -> dict[str, Any]:
        return vars(self) | {"level": parse_levels(self.level)}


def run_verify(
    file: FileArgument,
    formula: FormulaArgument = None,
    /,
    *,
    output: Annotated[Path | None, Parameter(alias="-o")] = None,
    include_data: bool = False,
    args: ScriptArguments = None,
    checks: CheckOptions = CheckOptions(),
    input: InputOptions = InputOptions(),
    model: ModelOptions = ModelOptions(),
    metrics: MetricOptions = MetricOptions(),
    random: RandomOptions = RandomOptions(),
    survey: SurveyOptions = SurveyOptions(),
    printing: OutputOptions = OutputOptions(),
) -> int:
    """Run your data or your R script through both Python and R. Exit with 1 if they differ.

    Parameters
    ----------
    output
        Write a record to this .html or .json file.
    include_data
        Put the columns that the model uses in that record.
    """
    groups = (checks, model, metrics, random, survey)
    if is_r_script(file, args):
        has_options = any(group != type(group)() for group in (input, *groups))
        has_options = has_options or formula is not None or include_data
        return run_verify_script(file, args, output, printing, has_model_options=has_options)
    if include_data and output is None:
        raise RelimpError("--include-data needs --output. Add that, or leave --include-data out.")
    printing.validate_paths(file)
    output_path = output and validate_record_path(output, find_input_files(file, checks.r_source))
    result = rp.verify(*input.open_model(file, formula), **merge_keywords(*groups))
    if output_path is not None:
        result.save(output_path, include_data=include_data)
    printing.write_result(result)
    return result.status
