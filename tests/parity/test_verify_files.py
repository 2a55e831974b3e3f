"""R reads the user's file itself, and a record contains no rows unless asked."""

import json
import shutil
import subprocess
import sys

import pytest

import relimp_port as rp
from r_reference import evaluate, to_r
from relimp_port.cli.main import run
from relimp_port.io.loading import DataFile

pytestmark = pytest.mark.r

FORMULA = "mpg ~ wt + make"
# A value that can be in a record only as a cell of the data.
MARKER = 3.14159123


@pytest.fixture
def table(cars):
    rows = cars[["mpg", "wt"]].assign(make=["b", "a", "c", "a"] * 8).reset_index(drop=True)
    rows.loc[4, "wt"] = MARKER
    return rows


@pytest.fixture
def write_csv(tmp_path):
    def write(table, **options):
        table.to_csv(tmp_path / "cars.csv", index=False, **options)
        return tmp_path / "cars.csv"

    return write


def verify_reading(path, formula=FORMULA):
    result = rp.verify(formula, path, b=2, seed=1)
    return result, result.to_frame().query("function == 'reading'").set_index("quantity")


def test_plain_csv_is_compared_first(write_csv, table):
    result, reading = verify_reading(write_csv(table))
    assert result.passed
    assert result.checks[0].quantity == "rows"
    assert set(reading["verdict"]) == {"agreed"}
    assert reading.loc["make: levels", "r"] == 3


def test_blank_text_cell_is_deliberate(write_csv, table):
    table.loc[3, "make"] = ""
    result, reading = verify_reading(write_csv(table))
    assert result.passed
    assert list(reading.loc["make: levels", ["r", "ours", "verdict"]]) == [4, 3, "deliberate"]


@pytest.mark.parametrize(
    ("corrupt", "quantity"),
    [
        (lambda rows: rows[:-1], "rows"),
        (lambda rows: rows.assign(wt=rows["wt"].round(3)), "wt: equal values"),
        (lambda rows: rows.assign(make=rows["make"].replace("c", "a")), "make: levels"),
        (lambda rows: rows.assign(wt=rows["wt"] > 3), "wt: is logical"),
    ],
)
def test_misread_file_is_detected(monkeypatch, write_csv, table, corrupt, quantity):
    load = DataFile.load
    monkeypatch.setattr(DataFile, "load", lambda file: corrupt(load(file)))
    result, reading = verify_reading(write_csv(table))
    assert result.status == 1
    assert reading.loc[quantity, "verdict"] == "differed"


def test_unreadable_formats_are_reported(write_csv, table, tmp_path):
    table.to_parquet(tmp_path / "cars.parquet")
    for path in [tmp_path / "cars.parquet", write_csv(table, sep=";", decimal=","), table]:
        result, reading = verify_reading(path)
        assert result.passed
        assert list(reading["verdict"]) == ["not checked"]
    path = write_csv(table)
    path.write_text(f"{path.read_text()}\nConfidential\n")
    assert list(verify_reading(path)[1]["verdict"]) == ["not checked"]
    _, reading = verify_reading(write_csv(table.assign(wt=table["wt"].map("{}%".format))))
    assert list(reading.query("verdict != 'agreed'").index) == ["wt"]


def test_r_column_classes_are_compared(tmp_path):
    path = tmp_path / "study.rda"
    evaluate(f"""
        cars <- transform(datasets::mtcars, gear = ordered(gear, c(5, 3, 4)), heavy = wt > 3,
                          day = as.Date("2020-01-01") + 1:32 * 9, code = sprintf("%02d", cyl),
                          numeral = as.character(carb))
        cars$big <- bit64::as.integer64(cars$hp) * 1e8
        cars$rating <- haven::labelled_spss(replace(cars$drat, 2, 99), na_values = 99)
        contrasts(cars$gear) <- contr.sum(3)
        cars$engine <- addNA(factor(replace(cars$vs, 1:5, NA)))
        cars$city <- rep(c("Bern", rawToChar(as.raw(c(0x5a, 0xfc, 0x72)))), 16)
        study <- list(cars = cars)
        save(study, file = {to_r(str(path))})""")
    formula = 'mpg ~ gear + heavy + I(day > "2020-05-01") + factor(code) + numeral + big + rating'
    result, reading = verify_reading(path, f"{formula} + engine + city")
    assert result.passed
    differences = reading.query("verdict != 'agreed'")
    assert differences["verdict"].to_dict() == {"numeral: is numeric": "deliberate"}


@pytest.mark.parametrize("suffix", [".json", ".html"])
def test_record_contains_rows_only_on_request(write_csv, table, tmp_path, suffix):
    record = tmp_path / f"record{suffix}"
    arguments = ["verify", str(write_csv(table)), FORMULA, "-b", "2", "-o", str(record)]
    assert run(arguments) == 0
    assert str(MARKER) not in record.read_text()
    assert run([*arguments, "--include-data"]) == 0
    assert str(MARKER) in record.read_text()


def test_script_without_data_reproduces_r_values(write_csv, table, tmp_path):
    record = json.loads(rp.verify(FORMULA, write_csv(table), b=2, seed=1).to_json())
    (tmp_path / "record.R").write_text(record["script"])
    rscript = shutil.which("Rscript") or shutil.which("Rscript", path=f"{sys.prefix}/bin")
    output = subprocess.check_output([rscript, "record.R"], text=True, cwd=tmp_path)
    r2 = next(check["r"] for check in record["checks"] if check["quantity"] == "r2")
    assert f"{r2:.13f}"[:-1] in output
    assert str(tmp_path) not in record["script"]
