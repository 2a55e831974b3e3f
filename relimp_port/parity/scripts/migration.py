"""`migrate_script`: write an R script's analyses as Python, with their data and parity tests."""

import os
import shutil
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from relimp_port.errors import RelimpError, format_names
from relimp_port.parity.scripts.analysis_writer import AnalysisWriter
from relimp_port.parity.scripts.answers import format_answers
from relimp_port.parity.scripts.python_source import format_comment
from relimp_port.parity.scripts.replay import ReplayedCall
from relimp_port.parity.scripts.steps import group_steps
from relimp_port.parity.scripts.verification import ScriptVerification, replay_script
from relimp_port.rendering.files import PathLike
from relimp_port.rendering.text import escape_control_characters

_OUTPUT_NAMES = ("analysis.py", "test_parity.py", "r_answers.json", "data")
_DATA_PREPARATION_NOTICE = (
    "Data preparation is not translated: data/ has the tables as R's calls received them."
)
_READ_JSON_SOURCE = """

def read_json(name):
    return json.loads((DATA / name).read_bytes())

"""
_TEST_SOURCE = '''\
"""Check analysis.py against the answers that R gave. This needs no R."""

import runpy
from pathlib import Path

import pytest

import relimp_port as rp

DIRECTORY = Path(__file__).parent
ANSWERS = rp.load_r_answers(DIRECTORY / "r_answers.json")


@pytest.fixture(scope="module")
def results():
    return runpy.run_path(str(DIRECTORY / "analysis.py"))


@pytest.mark.parametrize("name", ANSWERS)
def test_result_matches_r(results, name):
    ANSWERS[name].assert_matches(results[name])
'''


@dataclass(frozen=True, repr=False)
class Migration:
    """The result of `migrate_script`: the directory written, and the script's `verification`."""

    output_directory: Path
    verification: ScriptVerification

    def __repr__(self) -> str:
        written = f"Wrote {', '.join(_OUTPUT_NAMES[:-1])} and data/ in {self.output_directory}."
        written = escape_control_characters(written)
        return f"{self.verification}\n\n{written}\n{_DATA_PREPARATION_NOTICE}"


def _format_analysis(writer: AnalysisWriter, calls: Sequence[ReplayedCall]) -> str:
    omissions = dict.fromkeys(
        f"Not translated: {item.verdict.function} in {Path(item.verdict.file).name}, line "
        f"{item.verdict.line}. {item.verdict.reason}"
        for item in calls
        if item.call is None
    )
    has_json = writer.data.has_json
    sections = [
        f'"""Relative importance analyses, migrated from R.\n\n{_DATA_PREPARATION_NOTICE}\n"""',
        "import json\n" * has_json + "from pathlib import Path",
        "import relimp_port as rp",
        'DATA = Path(__file__).parent / "data"',
        _READ_JSON_SOURCE[1:-1] * has_json,
        "\n".join(writer.data.statements),
        *writer.blocks,
        "\n".join(map(format_comment, omissions)),
    ]
    if writer.print_statements:
        body = textwrap.indent("\n".join(writer.print_statements), "    ")
        sections.append(f'if __name__ == "__main__":\n{body}')
    return "\n\n".join(filter(None, sections)) + "\n"


def _iterate_files(
    verification: ScriptVerification, calls: Sequence[ReplayedCall]
) -> Iterator[tuple[str, bytes]]:
    writer = AnalysisWriter()
    for step in group_steps(calls):
        writer.write_step(step)
    yield from ((f"data/{name}", content) for name, content in writer.data.iterate_files())
    yield "r_answers.json", format_answers(writer.answers, verification.versions).encode()
    yield "analysis.py", _format_analysis(writer, calls).encode()
    yield "test_parity.py", _TEST_SOURCE.encode()


def _validate_output_directory(output_directory: PathLike) -> Path:
    if not isinstance(output_directory, str | os.PathLike):
        raise RelimpError(f"`output_directory` must be a path; got {output_directory!r}.")
    directory = Path(output_directory).expanduser()
    ancestor = next(
        path for path in [directory, *directory.absolute().parents] if os.path.lexists(path)
    )
    if not (ancestor.is_dir() and os.access(ancestor, os.W_OK)):
        raise RelimpError(f"`output_directory`: {str(ancestor)!r} is not a writable directory.")
    if existing := [name for name in _OUTPUT_NAMES if os.path.lexists(directory / name)]:
        raise RelimpError(
            f"`output_directory` {str(directory)!r} already has {format_names(existing)}, and "
            "nothing is overwritten. Choose another directory."
        )
    return directory


def _write_new_files(directory: Path, files: Iterable[tuple[str, bytes]]) -> None:
    """Write all of `files` or none, and never replace a file."""
    created_paths: list[Path] = []
    try:
        (directory / "data").mkdir(parents=True)
        created_paths.append(directory / "data")
        for name, content in files:
            (directory / name).parent.mkdir(exist_ok=True)
            with (directory / name).open("xb") as file:
                created_paths.append(directory / name)
                file.write(content)
    except BaseException as error:
        for path in reversed(created_paths):
            shutil.rmtree(path) if path.is_dir() else path.unlink()
        if isinstance(error, OSError):
            message = f"Cannot write in `output_directory` {str(directory)!r}: {error.strerror}."
            raise RelimpError(message) from None
        raise


def migrate_script(
    script: PathLike, output_directory: PathLike, *, arguments: Sequence[str] = ()
) -> Migration:
    """Run an R script, and write its analyses as Python, with their data and parity tests.

    This needs R, and the output does not. Data preparation is not translated, and no existing
    file is overwritten.

    Parameters
    ----------
    script, arguments
        As for `verify_script`.
    output_directory : path
        Receives analysis.py, test_parity.py, r_answers.json and data/. It is created if needed.

    Returns
    -------
    Migration
        With `output_directory`, and the script's `verification`.
    """
    _validate_output_directory(output_directory)
    verification, calls = replay_script(script, arguments)
    if verification.error is not None:
        raise RelimpError(f"Nothing was written, because {verification.error}")
    if all(item.call is None for item in calls):
        raise RelimpError(f"Nothing was written, because no call was replayed.\n{verification}")
    directory = _validate_output_directory(output_directory)  # The script may have written there.
    _write_new_files(directory, _iterate_files(verification, calls))
    return Migration(directory, verification)
