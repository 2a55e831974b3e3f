"""An R script with a loop of calls: plain, verified, and migrated to Python."""

import sys
import tempfile
from pathlib import Path

import relimp_port as rp
from benchmarks.measure import (
    format_duration,
    has_relaimpo,
    print_header,
    print_row,
    time_command,
    time_process,
)

CALL_COUNT = 500
SCRIPT = f"""
set.seed(1)
predictors <- as.data.frame(matrix(rnorm(146 * 6), 146))
for (i in 1:{CALL_COUNT}) shares <- relaimpo::calc.relimp(lm(rnorm(146) ~ ., predictors))
"""


def run():
    if not has_relaimpo():
        print("This section needs relaimpo.")
        return
    with tempfile.TemporaryDirectory() as directory:
        script = Path(directory, "loop.R")
        script.write_text(SCRIPT)
        rp.migrate_script(script, directory)
        measurements = {
            "Rscript": time_process("Rscript", script, repeats=1),
            "relimp verify": time_command("verify", script, repeats=1),
            "the migrated analysis.py": time_process(
                sys.executable, Path(directory, "analysis.py")
            ),
        }
    print_header(f"{CALL_COUNT} calls of calc.relimp, 146 × 6", "Time")
    for name, (seconds, _) in measurements.items():
        print_row(name, format_duration(seconds))
