"""What the parent makes of a problem set, without running any of it."""

import json
from dataclasses import replace

import pytest
import torch
from safetensors.torch import save_file

from kbench.errors import InputError
from kbench.model.options import Selection
from kbench.model.rows import Row
from kbench.model.scores import scores_of
from kbench.spec.lint import validate_cases
from kbench.spec.load import load_cases
from kbench.store.workload import describe_work
from tests.problem_sets.files import (
    DEFINITION,
    RELU,
    SAME,
    json_solution,
    lines,
    traces,
    workload,
    write,
)
from tests.support import ROOT


@pytest.fixture(autouse=True)
def _here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def load(*paths, **selection):
    return load_cases(paths, Selection(**selection))


def test_a_folder_gives_its_problems_in_order_and_runs_none(tmp_path):
    noisy = f"open('ran', 'w')\n{RELU}"
    others = {"level1/helper.py": "x = 1", "level1/2_b_new.py": RELU + SAME}
    write(tmp_path, {"level1/10_c.py": noisy, "level1/2_b.py": noisy, **others})
    assert [(c.name, c.preset) for c in validate_cases(["level1"])] == [
        ("2_b", "level1"),
        ("10_c", "level1"),
    ]
    assert not (tmp_path / "ran").exists()


def test_a_folder_with_case_files_means_only_those(tmp_path):
    case = "reference: 1_a.py:f\ncases: [{name: a, inputs: {x: {shape: [64], dtype: int32}}}]"
    write(tmp_path, {"all/1_a.py": RELU, "all/d.json": DEFINITION, "all/c.yaml": case})
    assert {case.op for case in load("all")} == {"c"}


@pytest.mark.parametrize(
    "name",
    ["12_a.py", "12.py", "12_fused.py", "problem_12.py", "level2/12.py", "level_2_problem_12_k.py"],
)
def test_a_solution_is_matched_by_name_or_number(tmp_path, name):
    others = {"new/level_1_problem_12_k.py": SAME, "new/120.py": SAME, "new/12x.py": SAME}
    write(tmp_path, {"level2/12_a.py": RELU, "level2/1_b.py": RELU, f"new/{name}": SAME, **others})
    (lacking,), (found,) = (c.candidates for c in load("level2", solution_folders=("new",)))
    assert (found.name, found.path, found.missing) == ("new", tmp_path / "new" / name, "")
    assert "has no solution" in lacking.missing


def test_each_sample_is_an_implementation(tmp_path):
    names = (f"run/level_1_problem_1_sample_{n}_kernel.py" for n in (0, 1))
    write(tmp_path, {"1_a.py": RELU, **dict.fromkeys(names, "import triton\n")})
    [case] = load("1_a.py", solution_folders=("run",))
    found = [(each.name, each.language) for each in case.candidates]
    assert found == [("run.sample_0", "triton"), ("run.sample_1", "triton")]


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("4", {"1_a": "4"}),
        ("min(batch_size, 4)", {"1_a": "min(batch_size, 4)"}),
        ("same", {"1_a": "'same'"}),
        ("2,4", {"1_a[batch_size=2]": "2", "1_a[batch_size=4]": "4"}),
        ([2, 4], {"1_a[batch_size=2]": "2", "1_a[batch_size=4]": "4"}),
    ],
)
def test_set_gives_python_or_a_sweep(tmp_path, given, expected):
    write(tmp_path, {"1_a.py": RELU})
    cases = load("1_a.py", variables={"batch_size": given})
    assert {case.name: case.reference.problem.settings[0][1] for case in cases} == expected


@pytest.mark.parametrize(
    ("paths", "selection", "message"),
    [
        (["a/1_a.py"], {"variables": {"batch": "2"}}, "did you mean 'batch_size'"),
        (["a/1_a.py"], {"variables": {"width": "2 +"}}, "not a number, a word or a Python"),
        (["a/1_a.py"], {"variables": {"width": "2,2"}}, "listed twice"),
        (["a/1_a.py"], {"variables": {"precision": "tf33"}}, "did you mean 'tf32'"),
        (["a/1_a.py"], {"reference": "two/1.py:Model"}, "has its own reference"),
        (["a/1_a.py"], {"solution_folders": ("two",)}, "are both for 1_a.py"),
        (["a/1_a.py"], {"solution_folders": ("none",)}, "no such folder"),
        (["a", "b"], {"solution_folders": ("two",)}, "could be for a/1_a.py or b/1_b.py"),
        (["two/1.py"], {}, "has no Model, get_inputs, get_init_inputs"),
        (["bad.py"], {}, "bad.py:1: not valid Python"),
        (["a/1_a.py", "d.json"], {}, "different formats"),
        ([ROOT / "cases/sdpa.yaml"], {"solution_folders": ("two",)}, "is for a problem set"),
        (["d.json"], {}, "name them with --workloads, or --set each of: M"),
        (["d.json"], {"variables": {"M": "1.5"}}, "not a whole number"),
        (["d.json"], {"workloads": "other.jsonl"}, "has no workload for 'scale_rows'"),
        (["d.json"], {"workloads": "cut.jsonl"}, "cut.jsonl:2: not valid JSON"),
        (["d.json"], {"workloads": "axis.jsonl"}, "axis.jsonl:1: this workload gives no size"),
        (["d.json"], {"workloads": "const.jsonl"}, "width is 16 in scale_rows, and not 8"),
        (["d.json"], {"workloads": "w.jsonl", "candidates": ("s.json",)}, "this solves 'other'"),
        (["d.json"], {"workloads": "w.jsonl", "candidates": ("up.json",)}, "have no `..`"),
    ],
)
def test_a_mistake_is_named(tmp_path, paths, selection, message):
    files = {"a/1_a.py": RELU, "b/1_b.py": RELU, "two/1.py": SAME, "two/1_x.py": SAME}
    files |= {"bad.py": "def (", "d.json": DEFINITION, "w.jsonl": traces(workload(2))}
    files["other.jsonl"] = traces(workload(2), definition="other")
    files["cut.jsonl"] = traces(workload(2), workload(3))[:-9]
    files["axis.jsonl"] = traces(workload(2, axes={}))
    files["const.jsonl"] = traces(workload(2, axes={"M": 2, "width": 8}))
    files["s.json"] = json_solution("s", "x", definition="other")
    files["up.json"] = json_solution("s", "x", more={"../escape.py": "x"})
    write(tmp_path, files)
    with pytest.raises(InputError, match=message):
        load(*paths, **selection)


def test_the_operation_is_the_catalogs(tmp_path):
    """KernelIndex publishes this digest for the signature of an RMS norm of width 128."""
    rows = {"shape": ["batch_size", "hidden_size"], "dtype": "bfloat16"}
    definition = {
        "name": "ours",
        "op_type": "rmsnorm",
        "axes": {"batch_size": {"type": "var"}, "hidden_size": {"type": "const", "value": 128}},
        "inputs": {"hidden_states": rows, "weight": rows | {"shape": ["hidden_size"]}},
        "outputs": {"output": rows},
        "reference": "run = None",
    }
    write(tmp_path, {"a.json": definition, "b.json": definition | {"name": "twin"}})
    ours, twin = map(describe_work, load("a.json", "b.json", variables={"batch_size": 2}))
    digest = "sha256:3b8392f2900e90ebd24b56b4c592b822aa73f37c697afcae415adff13cf18b90"
    assert ours.operation.digest == twin.operation.digest == digest
    assert ours.workload.digest != twin.workload.digest


def test_a_workload_has_the_catalogs_names(tmp_path):
    write(tmp_path, {"d.json": DEFINITION, "w.jsonl": traces(workload(3))})
    work = describe_work(*load("d.json", workloads="w.jsonl"))
    operation, spec = (json.loads(each.data)["spec"] for each in (work.operation, work.workload))
    assert operation["family"] == "row-scale"
    assert operation["inputs"][0] == {
        "name": "x",
        "tensor": {"shape": ["m", "width"], "dtype": "fp32"},
    }
    assert (spec["axes"], list(spec["tensors"])) == ({"m": 3}, ["x", "gain"])
    assert spec["scalars"]["shift"]["value"] == 0.5


def test_workloads_are_found_named_and_told_apart(tmp_path):
    entries = workload(2), workload(2), workload(4.0, "aaaaaaaa-1"), workload("4", "bbbbbbbb-2")
    text = "\ufeff" + traces(*entries).replace("\n", "\r\n\r\n")
    files = {"definitions/k/d.json": DEFINITION, "workloads/k/scale_rows.jsonl": text}
    write(tmp_path, files | {"definitions/k/e.json": DEFINITION | {"name": "bare"}})
    *found, bare = load("definitions")
    names = ["[M=2]", "[M=4,uuid=aaaaaaaa]", "[M=4,uuid=bbbbbbbb]"]
    assert [case.name for case in found] == [f"scale_rows{name}" for name in names]
    assert bare.pending.failure[0] == "skipped"
    changed = load("definitions/k/d.json", variables={"M": "7", "shift": "1,2"})
    assert [(c.inputs[0].shape, c.attrs["shift"]) for c in changed] == [((7, 16), 1), ((7, 16), 2)]


def test_a_tensor_file_that_is_absent_skips_its_workload(tmp_path):
    def from_file(rows, name):
        source = {"type": "safetensors", "path": f"./blob/{name}.safetensors", "tensor_key": "g"}
        return workload(rows, inputs={"gain": source})

    entries = from_file(1, "real"), from_file(2, "pointer"), from_file(3, "absent")
    pointer = {"blob/pointer.safetensors": "version https://git-lfs.github.com/spec/v1\n"}
    write(tmp_path, {"d.json": DEFINITION, "w/k/w.jsonl": traces(*entries), **pointer})
    save_file({"g": torch.ones(16)}, tmp_path / "blob/real.safetensors")
    real, pointed, absent = (c.pending.failure for c in load("d.json", workloads="w/k/w.jsonl"))
    assert real is None and "git lfs pull" in pointed[1] and "not here" in absent[1]


@pytest.mark.parametrize(
    ("name", "shape", "expected"),
    [
        ("input_layernorm_weight", ["n"], "ones"),
        ("norm2_bias", ["n"], "zeros"),
        ("attention_mask", ["n", "n"], "causal_mask"),
        ("attention_mask", ["n"], "coin"),
        ("rope_cos", ["n"], "cos"),
        ("ln_rstd2", ["n"], "positive"),
        ("A_cumsum", ["n"], "falling"),
        ("attn_weights", ["n", "n"], "softmax"),
        ("A_log", ["n"], {"low": -5.0, "high": -1.0}),
        ("up_proj", ["2", "n"], {"offset": 0.0, "scale": 0.25}),
        ("weight", ["n"], {"offset": 0.0, "scale": 1.0}),
    ],
)
def test_only_sol_execbench_draws_by_name(tmp_path, name, shape, expected):
    axes = {"half": {"type": "var"}, "n": {"type": "expr", "expression": "half * 4 // 2"}}
    tensor = {"shape": shape, "dtype": "float32"}
    definition = DEFINITION | {"axes": axes, "inputs": {name: tensor}, "outputs": {"y": tensor}}
    entry = {"uuid": "u", "axes": {"half": 8}, "inputs": {}}
    files = {
        "definition.json": definition,
        "workload.jsonl": lines(entry),
        "t.jsonl": traces(entry),
    }
    [sol], [other] = load(write(tmp_path, files)), load(tmp_path, workloads="t.jsonl")
    found = sol.variables["recipes"][name][0] if sol.generate else sol.inputs[0].fill.parameters
    assert found == expected
    assert other.inputs[0].fill.parameters == {"offset": 0.0, "scale": 1.0}


def test_fast_p_is_a_share_of_all_the_problems():
    results = [("passed", 2.5), ("passed", 2.0), ("passed", 0.9), ("passed", None)]
    results += [(status, None) for status in ("timeout", "compile_error", "skipped", "skipped")]
    rows = [
        Row(str(n), "new", status, speedup=speedup, labels={"problem_set": "KernelBench"})
        for n, (status, speedup) in enumerate(results)
    ]
    rows[1] = replace(rows[1], speedup_interval=(0.9, 2.2))
    [score] = scores_of([*rows, Row("of a case file", "new", "passed", speedup=9.0)])
    assert score.to_json() == {
        "implementation": "new",
        "problems": 8,
        "right": 4,
        "unjudged": 2,
        "without_speedup": 1,
        "within_noise": 1,
        "fast_p": {"0": 0.5, "1": 0.25, "2": 0.125},
    }
