"""The real command on a CUDA or ROCm device."""

import json
import os
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
import torch

from kbench import load
from tests.gpu import GPU
from tests.support import ROOT, kbench, rows
from tests.toy import write_op

pytestmark = pytest.mark.gpu

KERNELS = Path(__file__).with_name("gpu_kernels.py")
OPS = ("skip_layernorm", "skip_layernorm_backward", "sdpa", "repeat_interleave", "tile_reverse")


def check(*arguments):
    return rows(kbench("check", *arguments, "--backend", GPU, "--json"))


def run(folder, *arguments):
    result = kbench("run", *arguments, "--backend", GPU, "--out", folder / "run")
    assert result.returncode == 0, result.stdout + result.stderr
    return load(folder / "run")


def run_double(folder, protocol, *names, sizes=(1 << 20,), timer="events"):
    if any(name.startswith("cupy") for name in names):
        pytest.importorskip("cupy")
    candidates = [f"{n}: {KERNELS}:{n}{'@cupy' if n.startswith('cupy') else ''}" for n in names]
    file = write_op(folder, candidates=candidates, sizes=sizes)
    found = run(folder, file, "--protocol", protocol, "--timer", timer)
    assert [(row.implementation, row.reason) for row in found.results if not row.median_ns] == []
    return found, {row.implementation: row for row in found.results}


def test_cold_holds_the_stream_and_flags_a_call_that_waits(tmp_path):
    found, row = run_double(tmp_path, "cold", "slow_python", "reads_back", "cupy_raw")
    assert found.method.timer in ("cuda_events", "hip_events")
    assert [name for name in row if "host_sync" in row[name].warnings] == ["reads_back"]
    # The call cannot return in under 1 ms, and no GPU needs half of that for 8 MB.
    assert row["slow_python"].median_ns < row["slow_python"].host_ns / 2
    assert [kernel.name for kernel in row["cupy_raw"].kernels] == ["twice"]


def test_batch_replays_a_graph_or_falls_back(tmp_path):
    captured = ("cupy_raw", "cupy_returns")
    refused = ("reads_back", "cupy_escapes_capture")
    _, row = run_double(tmp_path, "batch", *captured, *refused)
    assert {name: each.labels["graph"] for name, each in row.items()} == {
        **dict.fromkeys(("reference", *captured), "replayed"),
        **dict.fromkeys(refused, "not_captured"),
    }
    assert not any("cache_warm" in each.warnings for each in row.values())


def test_hot_survives_a_broken_capture_into_the_next_case(tmp_path):
    _, row = run_double(tmp_path, "hot", "breaks_capture", sizes=(4096, 8192))
    assert row["reference"].labels["graph"] == "replayed"
    assert row["breaks_capture"].labels["graph"] == "not_captured"
    assert "cache_warm" in row["reference"].warnings


def test_host_counts_python(tmp_path):
    found, row = run_double(tmp_path, "host", "slow_python")
    assert found.method.timer == "host_clock"
    assert row["slow_python"].median_ns >= 1e6


def test_kernelbench_takes_its_100_samples(tmp_path):
    _, row = run_double(tmp_path, "kernelbench", "cupy_raw")
    assert {(each.statistic, each.sample_count) for each in row.values()} == {("mean", 100)}


@pytest.mark.parametrize("protocol", ["cold", "batch"])
def test_the_kernels_timer_reads_no_more_than_the_events_and_sees_the_same_launches(
    tmp_path, protocol
):
    names = ["slow_python", *(["cupy_raw"] if find_spec("cupy") else [])]
    found = {}
    for timer in ("events", "kernels"):
        (folder := tmp_path / timer).mkdir()
        _, found[timer] = run_double(folder, protocol, *names, sizes=(1 << 24,), timer=timer)
    for name, row in found["kernels"].items():
        other = found["events"][name]
        assert 0.7 * other.median_ns < row.median_ns < 1.05 * other.median_ns
        assert row.dropped_samples == 0
        for each in (row, other):
            assert each.why_no_launches is None
            assert [(launch.count, launch.duration_ns > 0) for launch in each.launches] == [
                (1, True)
            ]
            assert each.launches[0].registers or torch.version.hip


def test_a_call_that_waits_is_listed_with_its_copy_and_its_idle_time(tmp_path):
    _, row = run_double(tmp_path, "cold", "reads_back", sizes=(4096, 8192))
    assert any(each.name.startswith("Memcpy") for each in row["reads_back"].launches)
    assert row["reads_back"].idle_share > 0 == row["reference"].idle_share


@pytest.mark.parametrize("op", OPS)
def test_the_shipped_kernels_are_right_on_smoke_and_edge_cases(op):
    has_cpp = op not in ("sdpa", "skip_layernorm_backward") and find_spec("cupy")
    names = {"triton", "cuda"} if has_cpp else {"triton"}
    options = [word for name in names for word in ("--impl", name)]
    presets = "--preset", "smoke", "--preset", "edge"
    found = check(f"cases/{op}.yaml", *presets, *options)
    assert {row["implementation"] for row in found} == {"reference", *names}
    assert [row for row in found if row["status"] != "checked"] == []


def test_torchs_attention_backends_are_right_or_skipped():
    options = [f"--impl={name}" for name in ("flash", "efficient", "cudnn", "math")]
    found = check("cases/sdpa.yaml", "--preset", "smoke", *options)
    assert {row["status"] for row in found} == {"checked", "skipped"}


def test_compiled_kernels_are_timed_with_their_reports(tmp_path):
    chosen = "--case", "aligned-f16", "--impl", "inductor", "--impl", "triton"
    found = run(tmp_path, "cases/tile_reverse.yaml", *chosen)
    _, *candidates = found.results
    assert [row.status for row in candidates] == ["passed", "passed"]
    assert all(row.speedup and row.kernels[0].registers for row in candidates)


def doctor(*options):
    return json.loads(kbench("doctor", *options, "--json").stdout)


def test_eviction_displaces_lines_marked_evict_last():
    found = doctor("--self-test", "--backend", GPU)["checks"]["eviction"]
    assert found["status"] == "passed", found["summary"]
    assert found["figures"]["pinned_eviction_adds_ns"] > 0, found["summary"]


def test_the_card_is_found_where_the_management_library_counts_none(tmp_path):
    blind = "import torch\ntorch.cuda._device_count_nvml = torch.cuda._device_count_amdsmi = int\n"
    (tmp_path / "sitecustomize.py").write_text(blind)
    path = os.pathsep.join([str(tmp_path), *filter(None, [os.environ.get("PYTHONPATH")])])
    done = kbench("check", write_op(tmp_path), "--backend", GPU, env={"PYTHONPATH": path})
    assert done.returncode == 0, done.stdout + done.stderr


def test_telemetry_knows_the_clock_that_throttling_is_judged_by():
    pytest.importorskip("amdsmi" if torch.version.hip else "pynvml")
    script = (
        "from kbench.worker.backends import choose, open_device\n"
        f"state = open_device(choose({GPU!r}, 0)).telemetry()\n"
        "print(state.clock_mhz, state.default_clock_mhz)"
    )
    now, default = map(int, subprocess.check_output([sys.executable, "-c", script]).split())
    assert 0 < now < 2 * default < 10_000


@pytest.mark.skipif(not torch.version.cuda, reason="no GPU of NVIDIA's, whose default is TF32")
def test_a_float32_dot_is_told_about_tf32_and_has_its_ceiling():
    if torch.cuda.get_device_capability() < (8, 0):
        pytest.skip("TF32 came with sm_80")
    dots = Path(__file__).with_name("gpu_dots.py")
    chosen = [f"--candidate={dots}:{name}@triton" for name in ("default", "ieee")]
    _, default, ieee = check(ROOT / "tests/standin/product.yaml", *chosen)
    assert (default["status"], ieee["status"]) == ("incorrect_numerical", "checked")
    assert "TF32" in default["reason"]
    rates = doctor("--backend", GPU)["ceilings"]["flops_per_s"]
    assert rates.get("tf32", float("inf")) > rates["float32"]
    assert "tf32" in rates or torch.cuda.get_device_capability() in ((8, 6), (8, 9), (12, 0))


def test_the_vendors_profiler_sees_the_profiled_call(tmp_path):
    tool = "rocprofv3" if torch.version.hip else "ncu"
    if not shutil.which(tool):
        pytest.skip(f"{tool} is not installed")
    options = {
        "ncu": "--profile-from-start off --target-processes all --clock-control none",
        "rocprofv3": "--kernel-trace --selected-regions --output-format csv -d trace -o %pid% --",
    }
    command = [sys.executable, "-m", "kbench", "run", write_op(tmp_path), "--profile"]
    words = [tool, *options[tool].split(), *command]
    done = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True)
    if "ERR_NVGPUCTRPERM" in done.stdout + done.stderr:
        pytest.skip("this user may not read the GPU's counters")
    assert done.returncode == 0, done.stdout + done.stderr
    traces = [path.read_text() for path in tmp_path.rglob("*kernel_trace.csv")]
    assert "elementwise_kernel" in "".join([done.stdout, *traces])


def test_opencl_on_the_card_shares_its_lock_and_times_the_shipped_kernel(tmp_path):
    found = doctor("--backend", GPU)
    devices = found["backends"]["opencl"]
    if isinstance(devices, str) or devices[0]["is_cpu"]:
        pytest.skip("there is no OpenCL driver for the GPU")
    index = [each["uuid"] for each in devices].index(found["environment"]["device"]["uuid"])
    where = "--backend", "opencl", "--device", index
    chosen = "cases/skip_layernorm.yaml", "--preset", "smoke", "--impl", "opencl"
    timed = rows(kbench("run", *chosen, *where, "--json", "--out", tmp_path))
    assert {row["status"] for row in timed if row["implementation"] == "opencl"} == {"passed"}
    proof = doctor("--self-test", *where)
    assert proof["passed"], proof["checks"]
