"""KernelBench's baseline times."""

import json

import pytest

from kbench.store.reader import record
from tests.records.importing import imported, refusal, times
from tests.support import kbench, published

EAGER = "baseline_time_torch.json"
ENTRY = {"mean": 1.1, "std": 0.02, "min": 1, "max": 1.5, "num_trials": 50, "hardware": "Card A"}


def test_an_entry_keeps_its_figures_and_a_null_has_no_time(tmp_path):
    entry = ENTRY | {"hardware": " Card\u00a0A"}
    levels = {"level1": {"old/path/1_Fold.py": entry, "2_Pad.py": None}, "level2": {}}
    run, warnings = imported(tmp_path, levels, EAGER)
    assert times(run) == [
        ("torch-eager", "passed", 1_100_000),
        ("torch-eager", "runtime_error", None),
    ]
    row = run.results[0]
    assert (row.op, row.case, row.median_ns, row.sample_count) == ("level1", "1_Fold", None, 50)
    assert record(row)["run"]["spec"]["timing"] == {
        "primaryStatistic": "mean",
        "samples": 50,
        "latencyNs": {"mean": 1_100_000, "minimum": 1_000_000, "maximum": 1_500_000},
    }
    assert (run.environment.device.product, run.parts, warnings) == ("Card A", (), [])


@pytest.mark.parametrize(
    ("ending", "implementation"),
    [
        ("_torch (1)", "torch-eager"),
        ("_torch_compile_inductor_default", "torch-compile-inductor-default"),
        (
            "_torch_compile_inductor_max-autotune-no-cudagraphs",
            "torch-compile-inductor-max-autotune-no-cudagraphs",
        ),
        ("_torch_compile_cudagraphs", "torch-compile-cudagraphs"),
        ("_torch_compile_mode_max-autotune", "torch-compile-max-autotune"),
        ("_torch_compile_host2", "torch-compile"),
        ("_torch_inductor", "unknown"),
        ("", "unknown"),
    ],
)
def test_only_the_files_name_says_what_was_timed(ending, implementation, tmp_path):
    name = f"card_baseline_time{ending}.json"
    run, warnings = imported(tmp_path, {"level1": {"1_Fold.py": ENTRY}}, name)
    assert run.results[0].implementation == implementation
    assert len(warnings) == (implementation == "unknown")


def test_each_device_is_a_run_that_the_other_commands_read(tmp_path):
    problems = {"1_A.py": ENTRY, "2_B.py": ENTRY | {"hardware": "Card B"}, "3_C.py": None}
    run, _ = imported(tmp_path, {"level1": problems}, EAGER)
    found = {part.environment.device.product: part.results[0].case for part in run.parts}
    assert found == {"Card A": "1_A", "Card B": "2_B", "unknown": "3_C"}
    folder = run.parts[0].path.parent
    assert kbench("validate", folder).returncode == 0
    shown = kbench("report", folder).stdout
    assert "Card A" in shown and "Card B" in shown


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        (ENTRY | {"mean": 2}, "the mean lies outside"),
        (ENTRY | {"mean": True}, "mean: expected a number"),
        (ENTRY | {"mean": float("nan")}, "mean: "),
        (ENTRY | {"num_trials": None}, "num_trials: it is missing"),
        (1.1, "expected a mapping"),
    ],
)
def test_a_damaged_entry_is_named(entry, cause, tmp_path):
    assert f"level1: 1_A.py: {cause}" in refusal(tmp_path, {"level1": {"1_A.py": entry}}, EAGER)


def test_the_figures_agree_with_kernelindexs_record_of_the_same_entry(tmp_path):
    name = "H100_Modal_baseline_time_torch_compile_inductor_default.json"
    levels = json.loads(published(f"samples/kernelbench-times/{name}").read_text())
    problem = "97_ScaledDotProductAttention.py"
    run, _ = imported(tmp_path, {"level1": {problem: levels["level1"][problem]}}, name)
    ours = record(run.results[0])["run"]["spec"]
    theirs = json.loads(published("samples/kernelindex_sdpa_h100.json").read_text())["run"]["spec"]
    del theirs["timing"]["latencyNs"]["confidence95"]  # The index derived it.
    assert (ours["timing"], ours["measurements"]) == (theirs["timing"], theirs["measurements"])
    assert ours["sourceNative"]["metrics"] == theirs["sourceNative"]["metrics"]
