"""`--timer kernels` and launches for real, on the OpenCL driver that is here."""

from pathlib import Path

import pytest

from kbench import load
from tests.support import kbench
from tests.toy import write_op

KERNELS = Path(__file__).with_name("opencl_kernels.py")


def run(folder, names, *options):
    file = write_op(folder, candidates=[f"{name}: {KERNELS}:{name}@opencl" for name in names])
    done = kbench("run", file, *options, "--out", folder / "run")
    assert done.returncode == 0, done.stdout + done.stderr
    found = load(folder / "run")
    return found, {row.implementation: row for row in found.results}, done.stdout


@pytest.fixture(scope="module")
def by_kernels(tmp_path_factory):
    names = ["mixed", "sometimes_more", "hides_work", "side_queue", "untimed_queue"]
    return run(tmp_path_factory.mktemp("kernels"), names, "--backend=opencl", "--timer=kernels")


@pytest.fixture(scope="module")
def by_events(tmp_path_factory):
    names = ["mixed", "pauses", "untimed_queue"]
    return run(tmp_path_factory.mktemp("events"), names, "--backend=opencl")


def test_launches_are_the_calls_own_on_either_backend_and_under_either_timer(
    by_kernels, by_events, tmp_path
):
    for _, rows, _ in (by_kernels, by_events, run(tmp_path, ["mixed"], "--backend=cpu")):
        launches = rows["mixed"].launches
        assert [(e.name, e.count, e.grid, e.block, e.shared_bytes) for e in launches] == [
            ("(copy)", 1, None, None, None),
            ("spin", 1, None, None, 0),
            ("twice", 2, (64, 1, 1), (64, 1, 1), 256),
        ]
        assert all(each.duration_ns > 0 for each in launches)


def test_the_device_is_idle_while_the_host_pauses(by_events):
    row = by_events[1]["pauses"]
    busy_ns = row.launches[0].duration_ns
    assert busy_ns * row.idle_share / (1 - row.idle_share) > 5e6


def test_odd_samples_are_dropped_and_the_table_says_so(by_kernels):
    _, rows, text = by_kernels
    row = rows["sometimes_more"]
    assert row.to_json()["dropped_samples"] >= row.sample_count // 4 > 0
    assert "launches_vary" in row.warnings
    assert f"Dropped {row.dropped_samples} samples in 1 row" in text


def test_another_queue_counts_and_unseen_work_gets_no_time(by_kernels):
    rows = by_kernels[1]
    assert [each.name for each in rows["side_queue"].launches] == ["twice"]
    assert (rows["hides_work"].status, rows["hides_work"].median_ns) == ("skipped", None)
    assert "leaves out" in rows["hides_work"].reason


def test_a_queue_without_times_is_named_and_events_still_time_it(by_kernels, by_events):
    skipped, timed = by_kernels[1]["untimed_queue"], by_events[1]["untimed_queue"]
    assert (skipped.status, timed.status, timed.launches) == ("skipped", "passed", None)
    assert "keeps no times" in skipped.reason and "keeps no times" in timed.why_no_launches


def test_the_two_timers_runs_are_valid_and_never_compared(by_kernels, by_events):
    kernels, events = by_kernels[0], by_events[0]
    assert kernels.to_json()["timer"] == "kernel_spans"
    assert kernels.protocol_digest != events.protocol_digest
    assert kbench("validate", kernels.path).returncode == 0
    done = kbench("compare", "--runs", events.path, kernels.path)
    assert (done.returncode, "opencl_profiling_events -> kernel_spans" in done.stdout) == (3, True)


def test_a_run_is_not_resumed_under_the_other_timer(by_events):
    folder = by_events[0].path
    options = "--backend=opencl", "--timer=kernels", "--out", folder, "--resume"
    done = kbench("run", folder.parent / "double.yaml", *options)
    assert (done.returncode, "timer was 'opencl_profiling_events'" in done.stderr) == (2, True)


@pytest.mark.parametrize(
    ("options", "code", "words"),
    [
        (["--backend=cpu"], 3, "does not work on the cpu backend"),
        (["--backend=opencl", "--protocol=host"], 2, "leave out --timer kernels"),
    ],
)
def test_the_timer_is_refused_where_it_cannot_work(tmp_path, options, code, words):
    done = kbench("run", write_op(tmp_path), "--timer=kernels", *options, cwd=tmp_path)
    assert (done.returncode, words in done.stderr) == (code, True), done.stderr
