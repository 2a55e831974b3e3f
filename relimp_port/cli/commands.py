"""The commands by name, in the order of `--help`."""

from collections.abc import Callable

from relimp_port.cli import (
    estimate_commands,
    interval_commands,
    permute_command,
    report_command,
    script_commands,
    verify_command,
)

COMMANDS: frozendict[str, Callable[..., int | None]] = frozendict(
    calc=estimate_commands.run_calc,
    relweights=estimate_commands.run_relweights,
    shrinkage=estimate_commands.run_shrinkage,
    dominance=estimate_commands.run_dominance,
    boot=interval_commands.run_boot,
    noise=interval_commands.run_noise,
    mianalyze=interval_commands.run_mianalyze,
    commonality=estimate_commands.run_commonality,
    permute=permute_command.run_permute,
    report=report_command.run_report,
    verify=verify_command.run_verify,
    migrate=script_commands.run_migrate,
)
