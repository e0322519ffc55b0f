"""`kbench import` on the three published results."""

import re

import pytest

import kbench as api
from kbench.store.reader import record, samples_ns
from tests.records.samples import mixed
from tests.records.test_kernelindex import conforming_kinds, documents_in
from tests.support import kbench, published, rows

RECORD = "samples/kernelindex_sdpa_h100.json"
LOOM = "samples/loom_tile_reverse.json"
FLAGGEMS = "samples/flaggems_repeat_interleave_a100.txt"


def imported(file, out):
    result = kbench("import", file, "--out", out, "--observed-at", "2025-02-03")
    assert result.returncode == 0, result.stderr
    assert kbench("validate", out).returncode == 0
    assert "BenchmarkRun" in conforming_kinds(documents_in(out))
    return api.load(out)


def test_a_record_keeps_its_own_date_and_digests(tmp_path):
    run = imported(published(RECORD), tmp_path / "run")
    (row,) = run.results
    assert (row.mean_ns, row.median_ns, row.sample_count) == (8_150_000, None, 100)
    assert str(run.started_at.date()) == "2026-03-05" and not samples_ns(row)
    assert row.workload_digest in published(RECORD).read_text()
    assert record(row)["run"]["spec"]["workloadDigest"] == row.workload_digest


def test_a_loom_result_keeps_its_warnings_and_compile_figures(tmp_path):
    run = imported(published(LOOM), tmp_path / "run")
    (row,) = run.results
    assert run.environment.device.product == "unknown"
    assert str(run.started_at.date()) == "2025-02-03"
    assert "single_logical_operation_batch" in row.warnings and row.sample_count == 1
    (kernel,) = row.kernels
    assert (kernel.instructions, kernel.shared_bytes, kernel.spill_bytes) == (23, 256, 0)


def test_a_flaggems_log_reads_the_same_with_its_line_breaks(tmp_path):
    text = published(FLAGGEMS).read_text()
    broken = re.sub(r" (?=Size |-{9}|\d{4,5} \d)", "\n", text)
    assert broken.count("\n") > 48
    (tmp_path / "log.txt").write_text(broken)
    runs = (
        imported(published(FLAGGEMS), tmp_path / "a"),
        imported(tmp_path / "log.txt", tmp_path / "b"),
    )
    pasted, whole = ([(r.case, r.implementation, r.median_ns) for r in run.results] for run in runs)
    assert pasted == whole and len(pasted) == 96
    assert [row[1:] for row in pasted[:2]] == [("torch", 336_896), ("gems", 20_038_700)]


@pytest.mark.parametrize("file", [LOOM, FLAGGEMS])
def test_a_missing_date_is_asked_for(file, tmp_path):
    result = kbench("import", published(file), "--out", tmp_path / "run")
    assert result.returncode == 2 and "--observed-at" in result.stderr
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("contents", [b"", b"{}", b"[1, 2]", b"\xff\x00", b'{"run": 3}'])
def test_an_unknown_file_is_a_clear_error(contents, tmp_path):
    (tmp_path / "file").write_bytes(contents)
    result = kbench("import", tmp_path / "file", "--out", tmp_path / "run")
    assert result.returncode == 2 and result.stderr.startswith("error: ")


def test_imported_rows_name_their_source_and_are_never_ranked(tmp_path):
    theirs = imported(published(FLAGGEMS), tmp_path / "theirs").path
    ours = mixed(tmp_path).path
    shown = kbench("report", theirs, ours).stdout
    assert "measured by FlagGems" in shown and "Imaginary X1" in shown
    compared = kbench("compare", "--runs", theirs, ours, "--json")
    assert {row["speedup"] for row in rows(compared)} == {None}
