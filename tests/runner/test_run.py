"""`kbench run`, `check` and `doctor`, and the Python API."""

import json

import pytest

import kbench as api
from kbench.model.protocols import PROTOCOLS
from kbench.store.reader import record, samples_ns
from tests.support import kbench, rows
from tests.toy import by_name, write_op

ROW_KEYS = {"case", "implementation", "status", "reason", "median_ns", "speedup"}
ROW_KEYS |= {"speedup_interval", "warnings"}


def test_the_shipped_file_gives_each_language_what_a_cpu_can(tmp_path):
    chosen = "--case", "skip-layernorm-f32-bias-256x128"
    result = kbench("run", "cases/skip_layernorm.yaml", *chosen, "--json", "--out", tmp_path)
    assert result.returncode == 0, result.stderr
    found = by_name(rows(result))
    assert {name: row["status"] for name, row in found.items()} == {
        **dict.fromkeys(("reference", "inductor", "opencl"), "passed"),
        "triton": "checked",
        "cuda": "skipped",
    }
    assert all(row.keys() >= ROW_KEYS for row in found.values())
    assert "interpreter" in found["triton"]["reason"] and found["triton"]["median_ns"] is None
    assert "cupy" in found["cuda"]["reason"].lower()
    if "disturbed" in found["opencl"]["warnings"]:  # The other tests may take its cores.
        assert found["opencl"]["speedup"] is None
    else:
        low, high = found["opencl"]["speedup_interval"]
        assert low <= found["opencl"]["speedup"] <= high

    stored = next(row for row in api.load(tmp_path).results if row.implementation == "opencl")
    assert stored.roofline and stored.kernels
    assert stored.compile_report_digest in json.dumps(record(stored))
    assert any(source.path.endswith(".cl") for source in stored.sources)
    assert kbench("validate", tmp_path).returncode == 0


def test_the_api_returns_the_run_that_it_stored(tmp_path):
    run = api.run(write_op(tmp_path), protocol="hot", out=tmp_path / "run")
    assert (run.exit_code, run.method.protocol, run.command) == (0, "hot", ("kbench.run",))
    assert api.load(tmp_path / "run").results == run.results


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_each_protocol_stores_its_samples(protocol, tmp_path):
    result = kbench("run", write_op(tmp_path), "--protocol", protocol, "--out", tmp_path / "run")
    run = api.load(tmp_path / "run")
    assert (result.returncode, run.method.protocol) == (0, protocol)
    for row in run.results:
        assert len(samples_ns(row)) == row.sample_count
        assert row.sample_count + int(row.labels.get("interrupted_samples", 0)) >= 10
        assert row.interval_ns[0] <= row.time_ns <= row.interval_ns[1]
        assert ("cache_warm" in row.warnings) == (protocol in ("hot", "batch"))


def test_the_api_raises_what_the_command_exits_with(tmp_path):
    with pytest.raises(api.InputError, match="n4096"):
        api.run(write_op(tmp_path), case="nothing")
    with pytest.raises(api.MachineError, match="cuda"):
        api.run(write_op(tmp_path), backend="cuda", out=tmp_path / "run")


@pytest.mark.parametrize(
    ("options", "code", "words"),
    [
        (["--backend", "cuda"], 3, "backend cuda is not available: torch"),
        (["--backend", "rocm"], 3, "backend rocm is not available: torch"),
        (["--backend", "cpu", "--device", "7"], 3, "7"),
        (["--preset", "nightly"], 2, "nightly"),
        (["--impl", "godo"], 2, "good"),
        (["--shard", "3/2"], 2, "I/N"),
        (["--resume"], 2, "--out"),
    ],
)
def test_what_cannot_run_says_why_and_stores_nothing(options, code, words, tmp_path):
    result = kbench("run", write_op(tmp_path), *options, cwd=tmp_path)
    assert (result.returncode, result.stdout) == (code, "")
    assert words in result.stderr and "Traceback" not in result.stderr
    assert not list(tmp_path.rglob("run.json"))


def test_a_run_of_only_skips_is_exit_3(tmp_path):
    file = write_op(tmp_path, "def reference(x):\n    raise NotImplementedError('not today')\n")
    result = kbench("check", file)
    assert result.returncode == 3 and "not today" in result.stdout


def test_the_table_goes_to_standard_output_and_progress_to_the_log(tmp_path):
    result = kbench("run", write_op(tmp_path), cwd=tmp_path)
    (folder,) = (tmp_path / "kbench-runs").glob("*/run.json")
    assert folder.parent.name in result.stdout.splitlines()[-1]
    assert "[2/2]" in result.stderr and "\x1b" not in result.stdout + result.stderr


def test_profile_makes_one_call_in_a_named_range_and_records_no_time(tmp_path):
    source = """
    import inspect

    def counted(x):
        frames = [frame.function for frame in inspect.stack()]
        with (HERE / "calls").open("a") as log:
            print("profiled" if "profile" in frames else "other", file=log)
        return x + x
    """
    result = kbench(
        "run", write_op(tmp_path, source, ["counted"]), "--profile", "--json", cwd=tmp_path
    )
    assert {(row["status"], row["median_ns"]) for row in rows(result)} == {("checked", None)}
    calls = (tmp_path / "calls").read_text().split()
    assert calls.count("profiled") == 1 and calls[0] == "other", "after a warming call"


def test_doctor_shows_the_ceilings_and_how_to_get_what_is_missing():
    result = kbench("doctor")
    assert result.returncode == 0, result.stderr
    assert [
        w for w in ("copy", "fill", "read", "GB/s", "cuda", "install") if w not in result.stdout
    ] == []
