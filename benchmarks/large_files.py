"""Stream 20 million rows by 10 columns beside pyarrow's read, and load a large .rda beside R."""

import tempfile
from pathlib import Path

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

import relimp_port as rp
from benchmarks.measure import (
    create_table,
    format_duration,
    format_speedup,
    print_header,
    print_row,
    time_call,
    time_command,
    time_python,
    time_r_code,
)
from r_reference import to_r

FORMATS = {
    "parquet": (pyarrow.parquet.ParquetWriter, "import pyarrow.parquet as p; p.read_table({!r})"),
    "csv": (pyarrow.csv.CSVWriter, "import pyarrow.csv as c; c.read_csv({!r})"),
}


def write_large_file(path, writer_class):
    chunks = (pa.Table.from_pandas(create_table(10**6, 9, seed).round(6)) for seed in range(20))
    with writer_class(path, (first_chunk := next(chunks)).schema) as writer:
        writer.write(first_chunk)
        for chunk in chunks:
            writer.write(chunk)


def measure_streaming():
    print_header("File", "relimp calc", "Peak memory", "pyarrow's read", "Our time over its time")
    for extension, (writer_class, read_code) in FORMATS.items():
        with tempfile.TemporaryDirectory() as directory:
            write_large_file(path := Path(directory, f"large.{extension}"), writer_class)
            seconds, peak_megabytes = time_command("calc", path)
            peer_seconds, _ = time_python(read_code.format(str(path)))
            print_row(
                f"{extension}, {path.stat().st_size / 1e9:.1f} GB",
                format_duration(seconds),
                f"{peak_megabytes:.0f} MB",
                format_duration(peer_seconds),
                f"{seconds / peer_seconds:.2f}",
            )


def measure_r_file():
    print_header("File", "load_data", "R's load", "Speed-up")
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "large.rda")
        r_path = to_r(str(path))
        setup = f"d$g <- factor(rep_len(letters, nrow(d))); save(d, file = {r_path})"
        peer_seconds = time_r_code(f"load({r_path})", create_table(500_000, 4), setup)
        seconds = time_call(lambda: rp.load_data(path))
    print_row(
        ".rda, 500,000 rows with a factor",
        format_duration(seconds),
        format_duration(peer_seconds),
        format_speedup(peer_seconds, seconds),
    )


def run():
    measure_streaming()
    print()
    measure_r_file()
