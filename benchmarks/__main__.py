import os
import platform
import sys

from benchmarks import (
    commands,
    coverage,
    defaults,
    false_findings,
    functions,
    generalized,
    large_files,
    many_models,
    missing_values,
    mixed_models,
    scaling,
    scripts,
    targets,
)
from r_reference import evaluate

SECTIONS = {
    "targets": targets.run,
    "functions": functions.run,
    "commands": commands.run,
    "many-models": many_models.run,
    "defaults": defaults.run,
    "scaling": scaling.run,
    "large-files": large_files.run,
    "missing-values": missing_values.run,
    "generalized": generalized.run,
    "mixed-models": mixed_models.run,
    "scripts": scripts.run,
    "coverage": coverage.run,
    "false-findings": false_findings.run,
}

if __name__ == "__main__":
    section_names = sys.argv[1:] or list(SECTIONS)
    if not set(section_names) <= set(SECTIONS):
        sys.exit(f"Choose from: {' '.join(SECTIONS)}")
    print(f"{os.process_cpu_count()} cores; Python {platform.python_version()};", end=" ")
    print(evaluate("list_versions()"))
    for name in section_names:
        print(f"\n## {name}\n")
        SECTIONS[name]()
