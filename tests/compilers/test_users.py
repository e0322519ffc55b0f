"""`kbench compile` on candidates that were written with no thought of it."""

import functools
import json
from pathlib import Path

import pytest

from tests.support import kbench, need_program, rows
from tests.toy import by_name

USERS = Path(__file__).parent / "users"
NVIDIA, AMD = "sm_90", "gfx90a"
both_vendors = pytest.mark.parametrize("target", [NVIDIA, AMD])

# What each function gives on sm_90: a status, and words of the reason.
TRITON = {
    "plain": ("compiled", ""),
    "misaligned": ("compiled", ""),
    "twice": ("compiled", ""),
    "persistent": ("compiled", ""),
    "through_autograd": ("compiled", ""),
    "through_custom_op": ("compiled", ""),
    "through_torch_ops": ("compiled", ""),
    "reads_back": ("compiled", "reads values back"),
    "autotuned": ("compiled", ""),
    "autotuned_past_the_limit": ("compiled", ""),
    "spills": ("compiled", ""),
    "multiplies": ("compiled", ""),
    "only_torch": ("skipped", "launches no triton kernel"),
    "declines": ("skipped", "only for matrices"),
    "tall_grid": ("runtime_error", "65535 along y"),
    "broken": ("compile_error", "power of 2"),
    "too_much_shared": ("resource_exceeded", "sm_90 has 232448"),
}
CUPY = {
    "plain": ("compiled", ""),
    "templated": ("compiled", ""),
    "persistent": ("compiled", ""),
    "sized_by_its_input": ("compiled", ""),
    "dynamic_shared": ("compiled", ""),
    "spills": ("compiled", ""),
    "private_table": ("compiled", ""),
    "half_precision": ("compiled", ""),
    "crashes": ("runtime_error", "SIGABRT"),
    "elementwise": ("skipped", "RawKernel and RawModule"),
    "forgets_to_opt_in": ("resource_exceeded", "max_dynamic_shared_size_bytes"),
    "too_much_shared": ("resource_exceeded", "sm_90 has 232448"),
    "too_much_static_shared": ("resource_exceeded", "static shared memory"),
    "too_many_registers": ("resource_exceeded", "registers for each of 1024 threads"),
    "wide_block": ("runtime_error", "allows 1024"),
    "wrong_name": ("runtime_error", "no kernel 'thrice'"),
    "broken": ("compile_error", "nowhere"),
}
EXPECTED = {"triton": TRITON, "cupy": CUPY}
# AMD's compiler takes many minutes over a pipeline of 20 stages.
NVIDIA_ONLY = {"too_much_shared", "autotuned_past_the_limit"}


def compile_(language, functions, *options):
    named = [f"--candidate={USERS}/{language}_kernels.py:{name}@{language}" for name in functions]
    return kbench("compile", USERS / "double.yaml", *named, *options)


@functools.cache
def compiled(language, target):
    if (language, target) == ("cupy", AMD):
        need_program("hipcc")
    names = [name for name in EXPECTED[language] if target == NVIDIA or name not in NVIDIA_ONLY]
    result = compile_(language, names, "--target", target, "--json")
    assert result.returncode == 1, "some of them fail"
    return by_name(rows(result))


def only(language, target, name):
    (kernel,) = compiled(language, target)[name]["kernels"]
    return kernel


@pytest.mark.parametrize("language", EXPECTED)
def test_each_function_gets_its_status_and_cause(language):
    for name, (status, words) in EXPECTED[language].items():
        row = compiled(language, NVIDIA)[name]
        assert row["status"] == status and words in (row["reason"] or ""), row


@both_vendors
def test_triton_is_specialised_as_the_launch_would_be(target):
    assert only("triton", target, "plain")["grid"] == [16, 1, 1]
    assert only("triton", target, "plain")["widest_global_access_bytes"] == 16
    assert only("triton", target, "misaligned")["widest_global_access_bytes"] == 4
    assert only("triton", target, "twice")["name"] == "double"


@both_vendors
def test_every_configuration_of_an_autotuner_is_reported(target):
    kernels = compiled("triton", target)["autotuned"]["kernels"]
    blocks = [(kernel["configuration"].split(",")[0], kernel["grid"][0]) for kernel in kernels]
    assert blocks == [("BLOCK=256", 64), ("BLOCK=1024", 16)]
    assert all(kernel["mix"]["atomic"] for kernel in kernels)


@both_vendors
@pytest.mark.parametrize("language", EXPECTED)
def test_spills_are_found_and_the_device_is_the_targets(language, target):
    assert only(language, target, "spills")["spill_bytes"] > 0
    assert only(language, target, "plain")["spill_bytes"] == 0
    assert only(language, target, "persistent")["grid"][0] == {NVIDIA: 132, AMD: 104}[target]


@both_vendors
def test_private_memory_is_not_a_spill_and_shared_memory_is_counted(target):
    table = only("cupy", target, "private_table")
    assert table["private_bytes"] >= 2048 and table["spill_bytes"] == 0
    staged = only("cupy", target, "templated")
    assert (staged["shared_bytes"], staged["mix"]["barrier"]) == (512, 1)
    assert only("cupy", target, "dynamic_shared")["shared_bytes"] == 60 << 10


@both_vendors
def test_the_mix_accounts_for_every_instruction(target):
    kernel = only("triton", target, "multiplies")
    assert kernel["mix"]["matrix"] > 0 and kernel["mix"]["unknown"] == 0
    assert sum(kernel["mix"].values()) == kernel["instructions"]
    assert only("triton", target, "plain")["mix"]["matrix"] == 0


def test_occupancy_counts_the_launchs_block_and_dynamic_shared_memory():
    nvidia, amd = (only("cupy", target, "dynamic_shared")["occupancy"] for target in (NVIDIA, AMD))
    limit = {"limited_by": ["shared_memory"]}
    assert nvidia == {"unit": "SM", "blocks": 3, "warps": 24, "fraction": 0.375, **limit}
    assert amd == {
        "unit": "CU",
        "blocks": 1,
        "warps": 4,
        "fraction": 0.125,
        "waves_per_simd": 1,
        **limit,
    }
    assert only("cupy", NVIDIA, "templated")["barriers"] == 1
    assert only("triton", NVIDIA, "multiplies")["barriers"] == 1


def test_opencl_gives_only_what_its_driver_tells():
    found = by_name(
        rows(compile_("opencl", ["plain", "too_much_shared"], "--target=opencl", "--json"))
    )
    (kernel,) = found["plain"]["kernels"]
    assert kernel["shared_bytes"] == 256 and not {"registers", "occupancy"} & kernel.keys()
    assert found["too_much_shared"]["status"] == "resource_exceeded"


@pytest.mark.parametrize(
    ("function", "options", "code"),
    [("spills", [], 0), ("spills", ["--fail-on-spill"], 1), ("plain", ["--fail-on-spill"], 0)],
)
def test_fail_on_spill(function, options, code):
    result = compile_("cupy", [function], "--target", NVIDIA, *options)
    assert result.returncode == code, result.stderr
    assert max(map(len, result.stdout.splitlines())) <= 100


def test_out_keeps_listings_and_binaries(tmp_path):
    assert compile_("cupy", ["plain"], "--target", NVIDIA, "--out", tmp_path).returncode == 0
    (kernel,) = json.loads((tmp_path / "compile.json").read_text())["results"][0]["kernels"]
    assert "LDG.E.128" in (tmp_path / kernel["listing"]).read_text()
    assert (tmp_path / kernel["binary"]).read_bytes().startswith(b"\x7fELF")


def test_a_missing_toolchain_is_named(tmp_path):
    # Importing this file is the worker's last step before it looks for the compiler.
    (tmp_path / "hides.py").write_text(
        f"exec(open({str(USERS / 'cupy_kernels.py')!r}).read())\n"
        "import shutil\nshutil.which = lambda *_, **__: None\n"
    )
    candidate = f"--candidate={tmp_path}/hides.py:plain@cupy"
    result = kbench("compile", USERS / "double.yaml", candidate, "--target", AMD)
    assert result.returncode == 3
    assert "hipcc is missing. Install ROCm" in result.stderr
