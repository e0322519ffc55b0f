"""Rows that are open together: their order, their failures, and their baseline."""

import itertools
import os
import subprocess
import sys
from pathlib import Path

import pytest

import kbench as api
from kbench.store.reader import samples_ns
from tests.support import kbench, rows
from tests.toy import by_name, write_op

KERNELS = """
def logged(x):
    with (HERE / "calls").open("a") as file:
        print(os.getpid(), len(x), file=file)
    return x + x

def twin(x):
    return logged(x)

def wrong(x):
    return x

def wrong_on_200(x):
    return x if len(x) == 200 else x + x

CALLS = [0]
def dies_while_timed(x):
    CALLS[0] += len(x) == 200
    if CALLS[0] == 18:
        os._exit(7)
    return x + x

def slow(x):
    end = time.perf_counter() + 0.0004
    while time.perf_counter() < end:
        pass
    return x + x

PLANNED = [None]
def plans(x):
    if PLANNED[0] != len(x):
        PLANNED[0] = len(x)
        time.sleep(0.04)
    return x + x

def fails_beside_others(x):
    (HERE / "called").touch()
    assert FIRST
    return x + x
FIRST = not (HERE / "called").exists()

def fits_only_alone(x):
    import psutil
    if len(psutil.Process().parent().children()) > 1:
        raise MemoryError
    return x + x
"""


def run(folder, candidates, *options, sizes=(100,)):
    write_op(folder, KERNELS, candidates, sizes)
    return kbench("run", "double.yaml", "--json", "--out", "out", *options, cwd=folder)


def test_each_rows_samples_lie_between_those_of_the_other_rows(tmp_path):
    found = rows(run(tmp_path, ["logged", "twin"], sizes=(100, 200)))
    spells = [row for row, _ in itertools.groupby((tmp_path / "calls").read_text().splitlines())]
    assert len(set(spells)) == 4
    assert all(spells.count(row) >= 6 for row in spells)
    assert all(row["interval_ns"][0] <= row["median_ns"] <= row["interval_ns"][1] for row in found)
    assert "this run on this device" in kbench("report", "out", cwd=tmp_path).stdout


def test_a_failure_costs_none_of_its_workers_other_rows(tmp_path):
    names = ["wrong_on_200", "dies_while_timed", "fits_only_alone"]
    found = rows(run(tmp_path, names, sizes=(100, 200, 300)))
    failed = {(r["case"], r["implementation"], r["status"]) for r in found if not r["median_ns"]}
    assert len(found) == 12
    assert failed == {
        ("n200", "wrong_on_200", "incorrect_numerical"),
        ("n200", "dies_while_timed", "runtime_error"),
    }


def test_speedups_are_against_the_baseline_which_impl_does_not_leave_out(tmp_path):
    options = "--baseline", "slow", "--impl", "good", "--impl", "wrong"
    found = by_name(rows(run(tmp_path, ["good", "slow", "wrong"], *options)))
    assert found["slow"]["speedup"] is None
    assert found["wrong"]["status"] == "incorrect_numerical"
    for row in api.load(tmp_path / "out").results:
        if row.implementation in ("reference", "good"):
            assert row.baseline_ns >= 400e3
            assert row.labels["baseline"] == "slow"
    assert kbench("validate", "out", cwd=tmp_path).returncode == 0


def test_a_wrong_baseline_gives_no_speedup_and_fails_no_other_row(tmp_path):
    found = by_name(rows(run(tmp_path, ["good", "wrong"], "--baseline", "wrong")))
    for name in ("reference", "good"):
        assert (found[name]["status"], found[name]["speedup"]) == ("passed", None)
        assert "the baseline wrong is incorrect_numerical" in found[name]["reason"]


def test_a_baseline_that_fails_in_another_rows_worker_does_not_fail_that_row(tmp_path):
    found = rows(run(tmp_path, ["fails_beside_others"], "--baseline", "fails_beside_others"))
    assert [(row["status"], row["speedup"]) for row in found] == [("passed", None)] * 2
    assert "the baseline failed" in found[0]["reason"]


def test_a_plan_that_is_made_again_after_another_case_stays_out_of_the_samples(tmp_path):
    options = "--reference", "double.py:plans", "--impl", "reference", "--budget", "0.01"
    run(tmp_path, ["good"], *options, sizes=(100, 200))
    for row in api.load(tmp_path / "out").results:
        assert sum(sample >= 40e6 for sample in samples_ns(row)) <= 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--baseline", "god"), "the implementations are reference, good"),
        *((("--budget", text), "--budget must be") for text in ("0", "nan", "1e9")),
    ],
)
def test_a_bad_baseline_or_budget_is_refused(options, message, tmp_path):
    result = run(tmp_path, ["good"], *options)
    assert (result.returncode, message in result.stderr) == (2, True)


def test_busy_cores_never_turn_a_slower_kernel_into_a_faster_one(tmp_path):
    """Beside two busy loops, the reference's spinning threads once made `serial` read 24×."""
    cores = sorted(os.sched_getaffinity(0))[:2]
    pinned = ["taskset", "-c", ",".join(map(str, cores)), sys.executable]
    loops = [subprocess.Popen([*pinned, "-c", "while True: pass"]) for _ in cores]
    try:
        cases = Path(__file__).parent / "busy-cores/c.yaml"
        command = [*pinned, "-m", "kbench", "run", cases, "--impl=serial", "--out", tmp_path]
        subprocess.run(command, env=os.environ | {"OMP_NUM_THREADS": "2"}, check=True)
    finally:
        for loop in loops:
            loop.kill()
            loop.wait()
    serial = api.load(tmp_path).results[1]
    assert "device_shared" in serial.warnings
    assert serial.speedup < 2 if serial.speedup else "taking the cores" in serial.reason
