"""`kbench report` as a table, Markdown and CSV."""

import csv
import io

import pytest

from tests.records.samples import CPU, make_case, make_sweep, mixed, store
from tests.support import kbench

HOSTILE = "=../<script>x</script>[red]|`a`\x1b[2J"


def report(*arguments):
    result = kbench("report", *arguments)
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.mark.parametrize("form", ["table", "markdown"])
def test_a_run_shows_how_it_was_timed_and_every_kind_of_row(form, tmp_path):
    text = report(mixed(tmp_path).path, "--format", form).replace("\\", "")
    header = ("Imaginary X1", "cuda_events", "cold", "reference")
    cells = ("10.00 µs", "±1.0%", "2.00×", "unstable", "incorrect_numerical")
    causes = ("out[3] is 7, not 8", "CuPy is not installed", "run in the interpreter")
    assert [part for part in header + cells + causes if part not in text] == []


def test_the_table_fits_100_columns_and_says_when_it_is_a_cpu(tmp_path):
    long = make_case(tmp_path, "a-very-long-name-" * 9, candidates=["implementation_" * 4])
    text = report(store(tmp_path / "run", [long], environment=CPU).path)
    assert max(len(line) for line in text.splitlines() if str(tmp_path) not in line) <= 100
    assert "CPU" in text.splitlines()[0]


def test_a_sweep_is_a_line_for_each_size(tmp_path):
    cases = make_sweep(tmp_path, range(1000, 17000, 1000), ("float16", "float32"))
    lines = [line.split() for line in report(store(tmp_path / "run", cases).path).splitlines()]
    points = [line for line in lines if line[:1] in (["float16"], ["float32"])]
    assert len(points) == 32 and all("2.00×" in line for line in points)


def test_csv_has_a_time_only_for_rows_that_passed(tmp_path):
    found = csv.DictReader(io.StringIO(report(mixed(tmp_path).path, "--format", "csv")))
    times = {row["status"]: row["median_ns"] for row in found if row["implementation"] != "fast"}
    assert float(times.pop("passed")) == 20_000
    assert times == {"incorrect_numerical": "", "checked": "", "skipped": ""}


def test_a_users_text_stays_text(tmp_path):
    run = mixed(tmp_path, HOSTILE).path
    table, markdown = report(run), report(run, "--format", "markdown")
    assert "<script>x</script>[red]|" in table and "\x1b" not in table + markdown
    assert "<script>" not in markdown.replace("\\<", "") and "\\|" in markdown
    rows = list(csv.DictReader(io.StringIO(report(run, "--format", "csv"))))
    assert rows[0]["case"].startswith("'=../<script>")
    assert {path.parent.name for path in tmp_path.rglob("*.json")} == {"run", "records", "objects"}


def test_shards_are_one_table_and_the_suffix_picks_the_format(tmp_path):
    for index, name in enumerate(["first", "second"], 1):
        store(tmp_path / "night" / name, [make_case(tmp_path, name)], shard=(index, 2))
    report(tmp_path / "night", "--out", tmp_path / "out.md")
    text = (tmp_path / "out.md").read_text()
    assert (
        "first" in text
        and "second" in text
        and "4 passed" in text
        and "|--" in text.replace(" ", "").replace(":", "")
    )


def test_a_damaged_run_is_named_and_the_rest_are_shown(tmp_path):
    for name in ("whole", "cut"):
        store(tmp_path / "runs" / name, [make_case(tmp_path, f"{name}-case")])
    (tmp_path / "runs/cut/run.json").write_text("{")
    result = kbench("report", tmp_path / "runs")
    assert result.returncode == 0 and "whole-case" in result.stdout
    assert f"{tmp_path}/runs/cut/run.json is damaged" in result.stderr


@pytest.mark.parametrize("index", [None, "{", '{"formatVersion": 99}'])
def test_what_is_no_stored_run_is_a_clear_error(index, tmp_path):
    if index:
        (tmp_path / "run.json").write_text(index)
    result = kbench("report", tmp_path)
    assert result.returncode == 2 and result.stderr.startswith("error: ")
