"""Every command from end to end, on the stand-in and, by the same tests, on a GPU."""

import json
from functools import partial
from pathlib import Path

import pytest

from kbench import load
from kbench.model.protocols import PROTOCOLS
from tests.compare.repository import Repo
from tests.gpu import GPU
from tests.support import backends, kbench, need_program, rows
from tests.toy import by_name, write_op

KERNELS = Path(__file__).with_name("kernels.py")
PRODUCT = Path(__file__).with_name("product.yaml")


@pytest.fixture(scope="module", params=["standin", pytest.param(GPU, marks=pytest.mark.gpu)])
def command(request, tmp_path_factory):
    plugin = backends(tmp_path_factory.mktemp("plugin"), standin="tests.standin.device:StandIn")

    def run(*arguments, code=0, env=None, **options):
        chosen = "--backend", request.param, "--json"
        result = kbench(*arguments, *chosen, env=plugin | (env or {}), **options)
        assert result.returncode == code, result.stdout + result.stderr
        return result

    return run


def candidates(*names):
    return [word for name in names for word in ("--candidate", f"{KERNELS}:{name}")]


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_run_times_right_kernels_under_each_protocol(command, protocol, tmp_path):
    file = write_op(tmp_path, sizes=[1 << 20])
    chosen = *candidates("into_a_buffer", "one_buffer"), "--protocol", protocol
    found = by_name(rows(command("run", file, *chosen, "--out", tmp_path / "run")))
    assert [row["status"] for row in found.values()] == 4 * ["passed"]
    assert all(found[name]["speedup"] for name in ("good", "into_a_buffer", "one_buffer"))
    warm = {name for name, row in found.items() if "cache_warm" in row["warnings"]}
    assert warm == {"batch": {"one_buffer"}, "hot": set(found)}.get(protocol, set())
    assert kbench("validate", tmp_path / "run").returncode == 0


def test_the_smoke_cases_of_the_main_job_run(command, tmp_path):
    chosen = "cases/skip_layernorm.yaml", "--preset", "smoke"
    found = rows(command("run", *chosen, "--out", tmp_path, timeout=1800))
    assert {row["status"] for row in found if row["implementation"] == "reference"} == {"passed"}
    stored = load(tmp_path)
    assert stored.environment.device.resolution_ns == max(stored.ceilings.step_ns, 1)
    assert stored.ceilings.step_ns > 0


@pytest.mark.parametrize("op", ["sdpa", "repeat_interleave", "tile_reverse"])
def test_the_other_ops_inputs_and_references_stay_on_the_device(command, op):
    found = rows(command("check", op, "--preset", "smoke", "--impl", "reference"))
    assert {row["status"] for row in found} == {"checked"}


def test_a_host_tensor_is_refused_as_an_operand_and_as_an_output(command, tmp_path):
    chosen = candidates("mixes_devices", "returns_on_the_host")
    found = by_name(rows(command("check", write_op(tmp_path), *chosen, code=1)))
    assert "same device" in found["mixes_devices"]["reason"]
    assert "tensor on cpu; expected a dense one on" in found["returns_on_the_host"]["reason"]


def test_tf32_is_named_as_the_cause_of_its_own_errors_only(command):
    chosen = candidates("truncated_product", "product_without_its_tail")
    _, truncated, tailless = rows(command("check", PRODUCT, *chosen, code=1))
    assert truncated["status"] == tailless["status"] == "incorrect_numerical"
    assert "TF32" in truncated["reason"].splitlines()[0]
    assert "TF32" not in tailless["reason"]


def test_a_profiled_worker_is_a_program_that_exits_normally(command, tmp_path):
    chosen = write_op(tmp_path), *candidates("writes_at_exit"), "--impl", "writes_at_exit"
    found = rows(command("run", *chosen, "--profile", env={"AT_EXIT": str(tmp_path / "trace")}))
    assert {row["status"] for row in found} == {"checked"}
    assert "kbench.worker.serve" in (tmp_path / "trace").read_text()


def test_compare_finds_a_slowdown_and_a_broken_kernel(command, tmp_path):
    need_program("git")
    repo = Repo(tmp_path / "repo")
    source = "def slowed(x):\n    return [x + x for _ in range({})][-1]\n"
    source += "def broken(x):\n    return x * {}\n"
    write = partial(write_op, repo.root, candidates=["slowed", "broken"], sizes=[1 << 18])
    write(source.format(1, 2))
    base = repo.commit()
    write(source.format(30, 3))
    chosen = "double.yaml", "--threshold", "50"
    found = by_name(rows(command("compare", base, ".", *chosen, cwd=repo.root, code=1)))
    assert (found["slowed"]["verdict"], found["broken"]["verdict"]) == ("slower", "broken")


def test_tune_finds_the_planted_best(command, tmp_path):
    space = "tunables: {times: 40}, tunableSpace: {times: [1, 40]}"
    tunable = f"{{source: {KERNELS}:repeated, {space}}}"
    file = write_op(tmp_path, candidates=[f"repeated: {tunable}"], sizes=[1 << 18])
    (row,) = rows(command("tune", file))
    assert row["tunables"] == {"times": 1}


def test_doctor_measures_the_ceilings_and_the_step(command):
    found = json.loads(command("doctor").stdout)
    assert found["languages"]["torch"] == "timed"
    assert found["ceilings"]["bytes_per_s"].keys() >= {"copy", "fill", "read"}
    assert 0 < found["ceilings"]["step_ns"] < 10_000
