"""The commands for R scripts: `migrate`, and `verify` when its file is a script."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import relimp_port as rp
from relimp_port.cli.printing import OutputOptions
from relimp_port.errors import RelimpError
lazy from relimp_port.parity.record import validate_record_path

ScriptArguments = Annotated[
    list[str] | None,
    Parameter(
        consume_multiple=True,
        allow_leading_hyphen=True,
        help="The arguments of the R script. Put this option last.",
    ),
]


def is_r_script(file: Path, arguments: ScriptArguments) -> bool:
    is_script = file.suffix.lower() == ".r"
    if arguments and not is_script:
        raise RelimpError(f"--args needs FILE to be an R script; got {str(file)!r}.")
    return is_script


def run_verify_script(
    script: Path,
    arguments: ScriptArguments,
    output: Path | None,
    printing: OutputOptions,
    *,
    has_model_options: bool,
) -> int:
    if has_model_options:
        raise RelimpError(
            f"The R script {str(script)!r} defines its own data and models. Pass no formula, and "
            "only the options --output, --format, --table, --plot and --args."
        )
    printing.validate_paths(script)
    output_path = output and validate_record_path(output, [script])
    result = rp.verify_script(script, arguments=arguments or [])
    if output_path is not None:
        result.save(output_path)
    printing.write_result(result)
    return result.status


def run_migrate(
    script: Path,
    /,
    *,
    output: Annotated[Path, Parameter(alias="-o")],
    args: ScriptArguments = None,
) -> int:
    """Write an R script's analyses as Python, with their data and tests against R's answers.

    Parameters
    ----------
    script
        The R script. It is run in the working directory.
    output
        The directory for analysis.py, test_parity.py, r_answers.json and data/.
    """
    migration = rp.migrate_script(script, output, arguments=args or [])
    print(migration)
    return migration.verification.status
