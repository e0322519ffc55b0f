"""benchmarks/gpu: a rehearsal on the CPU, and its verdicts on made-up rows."""

import subprocess
import sys
from dataclasses import replace

import pytest

from benchmarks.gpu import findings
from benchmarks.gpu.__main__ import cases_of
from benchmarks.gpu.plan import GPU
from kbench import load
from kbench.model.environment import Environment
from kbench.model.outcome import Ceilings
from kbench.model.rows import Row, Run
from kbench.plugins import DeviceInfo
from tests.support import ROOT, kbench, need_program, rows

EXPERIMENTS = {experiment.name: experiment for experiment in GPU.kernels}


def bench(*options):
    command = [sys.executable, "-m", "benchmarks.gpu", *map(str, options)]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=600)


def made_up(*rows):
    device = DeviceInfo(vendor="", product="", architecture="", resolution_ns=500)
    environment = Environment(
        backend="", index=0, device=device, operating_system="", python="", torch=""
    )
    return Run(rows, environment, ceilings=Ceilings(2000, {"copy": 100e9, "fill": 200e9}))


def test_a_rehearsal_runs_every_step_and_says_what_it_is(tmp_path):
    result = bench("--backend", "cpu", "--out", tmp_path)
    assert result.returncode == 0, result.stdout + result.stderr
    assert result.stdout.startswith("NOT A GPU MEASUREMENT")
    assert not {"met", "MISSED", "INCOMPLETE", "-"} & set(result.stdout.split())
    assert (tmp_path / "summary.txt").read_text() == result.stdout
    stored = {run.path.name for run in load(tmp_path).parts}
    assert stored == {"timer", "spread-1", "spread-2", "tile_reverse"}


def test_with_no_gpu_nothing_is_measured(tmp_path):
    result = bench("--out", tmp_path)
    assert (result.returncode, result.stdout) == (3, "")
    assert "is not available" in result.stderr


def test_the_deadline_stops_a_run(tmp_path):
    result = bench("--backend", "cpu", "--out", tmp_path, "--seconds", 0.01)
    assert (result.returncode, result.stdout) == (1, "")
    assert "out of time" in result.stderr


def test_the_plan_for_a_gpu_names_cases_that_exist():
    counts = {each.name: len(cases_of(each)) for each in (GPU.timer, GPU.repeated, *GPU.kernels)}
    assert counts == {
        "timer": 10,
        "spread": 1,
        "skip_layernorm": 3,
        "skip_layernorm_backward": 3,
        "tile_reverse": 3,
        "sdpa_prefill": 8,
        "sdpa_kernelbench": 1,
        "repeat_interleave": 48,
    }


@pytest.mark.parametrize("target", ["sm_90", "gfx90a"])
def test_the_spinning_kernel_compiles(target):
    if target.startswith("gfx"):
        need_program("hipcc")
    chosen = "--impl", "device", "--case", "spin[python=0,spin=2000]"
    result = kbench("compile", GPU.timer.file, *chosen, "--target", target, "--json")
    assert [row["status"] for row in rows(result)] == ["compiled"]


@pytest.mark.parametrize(
    ("spin_ns", "ours", "theirs", "met"),
    [
        (2000, 900, 3000, True),
        (2000, -1100, 3000, False),
        (2000, 900, 100, False),
        (2000, 500, 100, True),
        (1000000, 9000, -20000, True),
        (1000000, 11000, 20000, False),
    ],
)
def test_timer_error(spin_ns, ours, theirs, met):
    point = {"python": 200000, "spin": spin_ns}
    (case,) = (case for case in cases_of(GPU.timer) if case.point == point)
    run = made_up(Row(case.name, "device", "passed", median_ns=2000 + spin_ns + ours))
    peers = {
        name: {"empty": 700, findings.point(case): 700 + spin_ns + error}
        for name, error in (("do_bench", theirs), ("cupyx", 200000))
    }
    found = findings.timer_error(GPU, case, run, peers)
    assert (found.cells[2], found.met) == (f"{ours / 1e3:+.2f}", met)
    assert findings.timer_error(GPU, case, run, {}).met is None


@pytest.mark.parametrize(("ours", "met"), [(3400, True), (2400, False), (None, None)])
def test_the_kernels_timer_is_held_to_the_profilers_own_figure(ours, met):
    case = cases_of(GPU.kernel_timer)[0]
    run = made_up(Row(case.name, "device", "passed", median_ns=ours)) if ours else None
    peers = {"profiler": {findings.point(case): 3000}}
    assert findings.kernel_timer_error(GPU, case, run, peers).met is met


def test_spread():
    runs = [made_up(Row("c", "cuda", "passed", median_ns=ns)) for ns in (1000, 1004, 1008, 1020)]
    assert findings.spread("cuda", runs[:3]).met is True
    assert findings.spread("cuda", runs).met is False
    assert findings.spread("cuda", [*runs[:3], None]).met is None


def test_the_worst_row_decides_and_a_missing_one_is_no_pass():
    experiment = EXPERIMENTS["sdpa_prefill"]
    cases = cases_of(experiment)
    rivals = [Row(c.name, n, "passed", speedup=2.0) for c in cases for n in ("flash", "cudnn")]
    first, *rest = (Row(case.name, "triton", "passed", speedup=2.2) for case in cases)

    def verdict(**change):
        run = made_up(*rivals, replace(first, **change), *rest)
        (found,) = findings.targets(experiment, cases, run)
        return found.cells[2:4], found.met

    assert verdict() == (("8 of 8", "1.10×"), True)
    assert verdict(speedup=1.0) == (("8 of 8", "0.50×"), False)
    assert verdict(status="timeout") == (("7 of 8", "1.10×"), None)


@pytest.mark.parametrize(
    ("flash", "cudnn", "count", "speed", "note", "met"),
    [
        ([2] * 8, [1] * 8, 8, "1.50×", "", True),
        ([2] * 8, [1] * 7 + [4], 8, "0.75×", "", False),
        ([6] + [1] * 7, [2] * 8, 8, "0.50×", "", False),
        ([2] * 8, ["skipped"] * 8, 8, "1.50×", "; cudnn skipped 8 of 8", True),
        ([2] * 8, ["skipped"] * 7 + [4], 8, "0.75×", "; cudnn skipped 7 of 8", False),
        ([2] * 8, [1] * 7 + ["timeout"], 7, "1.50×", "", None),
        ([2] * 8, [1] * 7, 7, "1.50×", "", None),
        (
            ["skipped"] + [2] * 7,
            ["skipped"] + [1] * 7,
            7,
            "1.50×",
            "; flash skipped 1 of 8; cudnn skipped 1 of 8",
            None,
        ),
    ],
)
def test_sdpa_is_held_to_the_faster_rival_on_each_row(flash, cudnn, count, speed, note, met):
    experiment = EXPERIMENTS["sdpa_prefill"]
    cases = cases_of(experiment)
    assert {candidate.name for candidate in cases[0].candidates} == {"triton", "flash", "cudnn"}
    found = [
        Row(case.name, name, result)
        if isinstance(result, str)
        else Row(case.name, name, "passed", speedup=result)
        for name, results in {"triton": [3] * 8, "flash": flash, "cudnn": cudnn}.items()
        for case, result in zip(cases, results, strict=False)
    ]
    (line,) = findings.targets(experiment, cases, made_up(*found))
    goal = f"1.00× the faster of flash and cudnn{note}"
    assert (line.cells[2:], line.met) == ((f"{count} of 8", speed, goal), met)


def test_bandwidth_is_asked_only_of_the_large_rows():
    experiment = EXPERIMENTS["repeat_interleave"]
    cases = cases_of(experiment)
    timed = [
        Row(case.name, name, "passed", median_ns=1, speedup=1.5, bytes_per_call=moved)
        for case in cases
        for name, moved in (("triton", 180 if case.point["size"] > 1024 else 1), ("cuda", 160))
    ]
    run = made_up(*timed, *(Row(case.name, "reference", "passed") for case in cases))
    found = [(each.cells[3], each.met) for each in findings.targets(experiment, cases, run)]
    assert found == [("1.50×", True), ("1.50×", True), ("0.90×", True), ("0.80×", False)]
