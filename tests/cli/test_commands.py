import io
import json
import os
import re
import signal
import subprocess
import sys

import pandas as pd
import pytest

import relimp_port as rp
from relimp_port.cli.main import run
from relimp_port.testing import assert_close
from tests import datasets

GPA = [str(datasets.FIXTURES / "FirstYearGPA.rda"), "GPA ~ SATV + SATM + HSGPA"]
STATES = str(datasets.FIXTURES / "states.rda")


@pytest.fixture
def relimp(capsys):
    def run_command(*arguments, status=0):
        assert run([str(argument) for argument in arguments]) == status
        captured = capsys.readouterr()
        return captured.err if status == 2 else captured.out

    return run_command


@pytest.fixture
def survey_file(survey, tmp_path):
    survey.to_csv(tmp_path / "survey.csv", index=False)
    return tmp_path / "survey.csv"


def parse_csv(text):
    return pd.read_csv(io.StringIO(text))


def run_python(code, *arguments, **options):
    return subprocess.run(
        [sys.executable, "-c", code, *arguments], capture_output=True, text=True, **options
    )


def test_readme_command_imports_no_heavy_library():
    process = run_python(
        "import sys; from relimp_port.cli.main import run; run(sys.argv[1:]); "
        "print({'numba', 'rpy2', 'scipy', 'matplotlib'} & set(sys.modules))",
        *["calc", *GPA],
    )
    assert all(
        text in process.stdout for text in ["0.1725661", "70.04%", "23.59%", "6.37%", "set()"]
    )


def test_csv_and_json_have_full_precision(relimp):
    expected = rp.calc_relimp(*GPA[::-1])
    assert (
        parse_csv(relimp("calc", *GPA, "--format", "csv"))["lmg"].tolist() == expected.lmg.tolist()
    )
    actual = json.loads(relimp("calc", *GPA, "--format", "json"))
    assert (actual["r2"], actual["shares"][2]["lmg"]) == (expected.r2, expected.lmg["HSGPA"])


def test_calc_options_match_api(relimp, survey, survey_file):
    formula = "y ~ poly(x0, 2) + x1 + x2 + plan + cluster"
    options = ["--type", "lmg,last", "--type", "car", "--rela", "--weights", "w", "--by", "market"]
    options += ["--always", "poly(x0, 2),cluster", "--groups", "g=x1,plan", "--format", "csv"]
    expected = rp.calc_relimp(
        formula,
        survey,
        type=["lmg", "last", "car"],
        rela=True,
        weights="w",
        by="market",
        always=["poly(x0, 2)", "cluster"],
        groups={"g": ["x1", "plan"]},
    )
    pd.testing.assert_frame_equal(
        parse_csv(relimp("calc", survey_file, formula, *options)),
        expected.to_frame(),
    )
    text = relimp(
        "calc", STATES, "--rank", "--diff", "--ave-coeffs", "--method", "sample", "--tol", "0.01"
    )
    assert all(part in text for part in ["lmg_rank", "Income-Frost", "size_4", "lmg_se"])


def test_matrix_file_requires_matrix_option(relimp, states, tmp_path):
    states.corr().to_csv(tmp_path / "r.csv")
    assert "--matrix" in relimp("calc", tmp_path / "r.csv", status=2)
    assert "normal-theory" in relimp("boot", tmp_path / "r.csv", "--matrix", "--n", 50)
    assert "59.00%" in relimp("relweights", tmp_path / "r.csv", "--matrix")


def test_boot_with_design_matches_api(relimp, survey, survey_file, tmp_path):
    options = ["--ids", "cluster", "--strata", "stratum", "--weights", "w", "--seed", -4, "-b", 50]
    options += ["--level", "0.8,0.9", "--bty", "basic", "--plot-differences", tmp_path / "d.svg"]
    actual = parse_csv(
        relimp(
            "boot",
            survey_file,
            "y ~ x0 + plan",
            *options,
            "--format",
            "csv",
            "--table",
            "differences",
        )
    )
    design = rp.SurveyDesign("cluster", "stratum", "w")
    run = rp.boot_relimp("y ~ x0 + plan", survey, design=design, seed=-4, b=50)
    assert_close(
        actual["upper"], rp.booteval_relimp(run, bty="basic", level=[0.8, 0.9]).differences["upper"]
    )
    assert "x0 − plan" in (tmp_path / "d.svg").read_text()


@pytest.mark.parametrize(
    ("arguments", "text"),
    [
        (["relweights", STATES], "59.00%"),
        (["shrinkage", STATES, "--seed", 1300], "0.4481057"),
        (["shrinkage", STATES, "--k", "loo"], "0.4603655"),
        (["dominance", *GPA], "complete"),
        (["dominance", *GPA, "--b", 20], "reproducibility"),
        (["calc", GPA[0], "Male ~ SATM + SATV", "--family", "binomial"], "McFadden"),
        (["noise", *GPA, "--b", 50], "significant"),
        (["mianalyze", STATES, STATES, "--formula", "Murder ~ Income + Frost"], "Imputations: 2"),
    ],
)
def test_each_command_prints_and_plots(relimp, tmp_path, arguments, text):
    assert text in relimp(*arguments, "--plot", tmp_path / "plot.png")
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("arguments", "text"),
    [
        (["calc", GPA[0], "GPA ~ SATVV"], "Did you mean 'SATV'?"),
        (["calc", "absent.csv", "y ~ x"], "'absent.csv' does not exist"),
        (["shrinkage", STATES, "--k", 1], "`k` must be"),
        (["calc", STATES, "--plot", "plot.bmp"], "image format"),
        (["calc", STATES, "-o", "shares.txt"], "`--output` must end with one of '.csv'"),
        (["calc", STATES, "--format", "xml"], "xml"),
        (["report", STATES, "-o", "absent/r.html"], "parent directory"),
    ],
)
def test_invalid_input_prints_one_line_and_exits_with_2(relimp, arguments, text):
    message = relimp(*arguments, status=2)
    assert text in message
    assert message.count("\n") == 1


def test_output_preserves_input_and_existing_file_on_error(relimp, survey_file, tmp_path):
    original_bytes, page = survey_file.read_bytes(), tmp_path / "report.html"
    (tmp_path / "link.html").hardlink_to(survey_file)
    for target in (survey_file, tmp_path / "link.html"):
        assert "replace the input" in relimp(
            "report", survey_file, "y ~ x0", "-o", target, status=2
        )
    relimp("report", survey_file, "y ~ x0 + x1", "-o", page, "-b", 50)
    report_bytes = page.read_bytes()
    relimp("report", survey_file, "y ~ absent", "-o", page, status=2)
    assert (survey_file.read_bytes(), page.read_bytes()) == (original_bytes, report_bytes)


@pytest.mark.r
def test_verify_exit_statuses(relimp, tmp_path):
    assert "agreed with R" in relimp("verify", *GPA, "-b", 5, "-o", tmp_path / "record.html")
    assert "Rscript" in (tmp_path / "record.html").read_text()
    (tmp_path / "custom.R").write_text(
        "relweights <- function(fit) c(SATV = 1, SATM = 2, HSGPA = 97)"
    )
    assert "DIFFERED" in relimp(
        "verify", *GPA, "-b", 5, "--r-source", tmp_path / "custom.R", status=1
    )


def test_verify_without_r_prints_install_advice(tmp_path):
    code = "from relimp_port.cli.main import main; main()"
    process = run_python(code, "verify", *GPA, env=os.environ | {"R_HOME": str(tmp_path)})
    assert (process.returncode, process.stdout, process.stderr.count("\n")) == (2, "", 1)
    assert "install R" in process.stderr


@pytest.mark.skipif(os.name != "posix", reason="it needs a pseudo-terminal")
def test_long_run_shows_progress_and_exits_on_sigint(tmp_path):
    datasets.simulate_table(100, 39).to_csv(tmp_path / "wide.csv")
    master_descriptor, slave_descriptor = os.openpty()
    command = [
        sys.executable,
        "-m",
        "relimp_port",
        "calc",
        tmp_path / "wide.csv",
        "--method",
        "exact",
    ]
    with subprocess.Popen(
        command,
        stderr=slave_descriptor,
        env=os.environ | {"TERM": "xterm"},
        preexec_fn=lambda: signal.signal(
            signal.SIGINT, signal.SIG_DFL
        ),  # Background jobs ignore it.
    ) as process:
        os.close(slave_descriptor)
        terminal_output = b""
        while b"%" not in terminal_output:
            terminal_output += os.read(master_descriptor, 1024)
        process.send_signal(signal.SIGINT)
        assert process.wait(20) == 130
    os.close(master_descriptor)


HOTEL = [datasets.FIXTURES / "hotel.sav", 'Q1 ~ starts_with("Q5_")', "--missing", "em"]


@pytest.mark.parametrize("width", [40, 80, 130])
@pytest.mark.parametrize("command", [["calc"], ["dominance"], ["boot", "-b", 30, "--by", "S1"]])
def test_tables_fit_terminal_width(relimp, monkeypatch, command, width):
    monkeypatch.setenv("COLUMNS", str(width))
    lines = relimp(command[0], *HOTEL, *command[1:]).splitlines()
    assert max(len(line) for line in lines if "  " in line) <= width


def test_boot_prints_summary_and_table_option_prints_all_pairs(relimp):
    arguments = ["boot", *HOTEL, "--weights", "weight", "-b", 100, "--seed", 1]
    lines = relimp(*arguments).splitlines()
    assert len(lines) < 35
    assert "Weighted: yes" in lines
    assert re.match(r"Q5_4 +I was disturbed by noise +- ", lines[lines.index("") + 2])
    assert len(parse_csv(relimp(*arguments, "--table", "differences", "--format", "csv"))) == 45


def test_segment_csv_has_codes_nobs_and_r2(relimp):
    actual = parse_csv(relimp("boot", *HOTEL, "--by", "S1", "-b", 20, "--format", "csv"))
    expected = rp.calc_relimp(HOTEL[1], HOTEL[0], by="S1", missing="em")
    fits = actual.groupby("segment")[["nobs", "r2"]].first()
    assert fits["nobs"].to_dict() == expected.nobs.to_dict()
    assert_close(fits["r2"], expected.r2.to_numpy())
    assert actual["term"].iloc[0] == "Q5_1"


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_output_option_writes_main_table(relimp, survey, survey_file, tmp_path, suffix):
    path = tmp_path / f"shares.{suffix}"
    assert relimp("calc", survey_file, "y ~ x0 + x1", "--by", "market", "-o", path) == ""
    expected = rp.calc_relimp("y ~ x0 + x1", survey, by="market").to_frame()
    pd.testing.assert_frame_equal(getattr(pd, f"read_{suffix}")(path), expected)
    assert "replace the input" in relimp("calc", survey_file, "y ~ x0", "-o", survey_file, status=2)


def test_paper_formats_escape_names(relimp, tmp_path):
    table = datasets.simulate_table(50, 2).rename(columns={"x0": "a|b_ & 5%", "x1": "\\input"})
    table.to_csv(path := tmp_path / "table.csv", index=False)
    share = f"{rp.calc_relimp(table).lmg.iloc[0]:.3f}"
    markdown = relimp("calc", path, "--format", "markdown").splitlines()
    assert markdown[0] == "| Term | Direction | LMG | LMG percent |"
    assert re.fullmatch(rf"\| a\\\|b\\_ \\& 5% \| . \| {share} \| [\d.]+% \|", markdown[2])
    latex = relimp("calc", path, "--format", "latex")
    assert r"a$|$b\_ \& 5\% & " in latex
    assert r"\textbackslash{}input & " in latex


def test_plot_options_select_kind_and_title(relimp, tmp_path):
    path = tmp_path / "plot.svg"
    relimp(
        "calc",
        *HOTEL,
        "--by",
        "S1",
        "--plot",
        path,
        "--plot-kind",
        "heatmap",
        "--top",
        2,
        "--title",
        "Wave 1",
    )
    image = path.read_text("utf-8")
    assert all(text in image for text in ["Wave 1", "Families", "2 of 10 shown"])


def test_report_command_pools_imputed_files(relimp, survey, survey_file, tmp_path):
    survey.assign(x0=survey["x0"].round()).to_csv(other := tmp_path / "other.csv", index=False)
    arguments = ["report", survey_file, "y ~ x0 + x1", "--imputed", other, "-b", 20, "--no-rela"]
    relimp(*arguments, "--title", "Wave 1", "-o", page := tmp_path / "report.html")
    assert all(text in page.read_text("utf-8") for text in ["Wave 1", "2 imputations", "Share of"])
    assert "replace the input" in relimp(*arguments, "-o", other, status=2)
