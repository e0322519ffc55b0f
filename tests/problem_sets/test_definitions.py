"""The definitions of flashinfer-bench and SOL-ExecBench through the commands."""

import json

import pytest
import torch
from safetensors.torch import save_file

from kbench import load
from kbench.engine.seeding import seeded
from kbench.worker.problem_sets.recipes import follow
from tests.compare.repository import Repo
from tests.gpu import GPU
from tests.problem_sets.files import DEFINITION, json_solution, lines, traces, workload, write
from tests.support import kbench, need_program, rows

FILLS = "def go(a, b, c, out):\n    out.copy_(a * b + c)\n"
RETURNS = "from .part import times\nimport part\ngo = lambda a, b, c: {'Y': times(a, b) + c}\n"
TRITON = """\
import triton
import triton.language as tl

@triton.jit
def rows(x, gain, shift, y):
    at = tl.program_id(0) * 16 + tl.arange(0, 16)
    tl.store(y + at, tl.load(x + at) * tl.load(gain + tl.arange(0, 16)) + shift)

def go(x, gain, shift, y):
    rows[(len(x),)](x, gain, shift, y)
"""
CUDA = """\
#include <torch/extension.h>
void go(torch::Tensor x, torch::Tensor gain, double shift, torch::Tensor y) {
  y.copy_(x * gain + shift);
}
PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) { m.def("go", &go); }
"""


def by_name(result):
    return {row["implementation"]: row for row in rows(result)}


def test_solutions_run_or_say_why_not(tmp_path):
    helper, cuda = {"part.py": "times = lambda a, b: a * b"}, {"k.cu": CUDA}
    solutions = [
        json_solution("fills", FILLS),
        json_solution("returns", RETURNS, more=helper, destination_passing_style=False),
        json_solution("triton", TRITON, language="triton"),
        json_solution("wrong", FILLS.replace("+ c", "")),
        json_solution("malformed", FILLS, entry_point="main.py"),
        json_solution("tvm", "x", more=cuda, language="cuda", entry_point="k.cu::go"),
        json_solution("gpu", "x", language=None, languages=["cutile"]),
        json_solution("needy", "import absent", dependencies=["absent>=1"]),
        json_solution("misspelt", "import tor", dependencies=["torch"]),
        json_solution("other", FILLS, definition="another"),
    ]
    gain = {"type": "safetensors", "path": "./g.safetensors", "tensor_key": "g"}
    write(tmp_path, {"d.json": DEFINITION, "w.jsonl": traces(workload(4, inputs={"gain": gain}))})
    write(tmp_path, {f"all/{each['name']}.json": each for each in solutions})
    save_file({"g": torch.linspace(-2, 2, 16)}, tmp_path / "g.safetensors")
    words = "d.json", "--workloads", "w.jsonl", "--candidates", "all", "--out", "run", "--json"
    found = by_name(kbench("run", *words, cwd=tmp_path))
    assert {name: row["status"] for name, row in found.items()} == {
        **dict.fromkeys(("reference", "fills", "returns"), "passed"),
        **dict.fromkeys(("tvm", "gpu", "needy"), "skipped"),
        "triton": "checked",
        "wrong": "incorrect_numerical",
        **dict.fromkeys(("malformed", "misspelt"), "compile_error"),
    }
    assert "tvm-ffi binding" in found["tvm"]["reason"] and "needs a GPU" in found["gpu"]["reason"]
    stored = {row.implementation: row for row in load(tmp_path / "run").results}
    assert [each.path for each in stored["returns"].sources] == ["all/returns.json", "d.json"]
    assert kbench("export", "run", "--out", "bundle.json", cwd=tmp_path).returncode == 0
    [operation] = json.loads((tmp_path / "bundle.json").read_text())["operations"]
    assert operation["spec"]["axes"]["width"] == {
        "role": "constant",
        "type": "integer",
        "value": 16,
    }


def test_a_folder_of_sol_execbench_has_its_own_inputs_tolerance_and_solution(tmp_path):
    reference = (
        "import torch\n"
        "def make(sizes, device):\n"
        "    x = torch.rand(sizes['M'], sizes['width'], device=device) + 1\n"
        "    return {'X': x, 'gain': x[0].clone(), 'shift': 2}\n"
        "def run(X, gain, shift):\n"
        "    return X.log() * gain + shift, float(shift)\n"
    )
    outputs = DEFINITION["outputs"] | {"same": {"shape": None, "dtype": "float32"}}
    own = {"reference": reference, "custom_inputs_entrypoint": "make", "outputs": outputs}
    custom = {name: {"type": "custom"} for name in DEFINITION["inputs"]}
    bounds = {"max_atol": 0, "max_rtol": 0.03}
    entries = workload(3, inputs=custom), workload(5, inputs=custom, tolerance=bounds)
    rough = json_solution("rough", "", destination_passing_style=False)
    files = {"definition.json": DEFINITION | own, "workload.jsonl": lines(*entries)}
    files |= {"solution.json": rough, "main.py": "go = lambda a, b, c: (1.02 * a.log() * b + c, c)"}
    found = rows(kbench("check", write(tmp_path, files), "--json"))
    assert [row["status"] for row in found] == ["checked", "incorrect_numerical", *["checked"] * 2]


def test_a_tolerance_refuses_no_copy_of_the_reference_and_passes_no_zeros(tmp_path):
    square = {"shape": ["M", "M"], "dtype": "bfloat16"}
    inputs = {"x": square, "norm_bias": square, "gain": {"shape": None, "dtype": "float32"}}
    formula = "((x @ x) @ x + 99 * norm_bias) * gain"
    code = "def {}(x, norm_bias, gain):\n    return {}\n".format
    definition = {"inputs": inputs, "outputs": {"y": square}, "reference": code("run", formula)}
    entries = (
        {"uuid": str(g), "axes": {"M": 32}, "inputs": {"gain": {"type": "scalar", "value": g}}}
        | {"tolerance": {}}
        for g in (1, 1e-6)
    )
    write(tmp_path, {"definition.json": DEFINITION | definition, "workload.jsonl": lines(*entries)})
    bodies = {"a_copy": formula, "no_bias": "(x @ x) @ x * gain", "zeros": "x * 0"}
    for name, body in bodies.items():
        text = json_solution(name, code("go", body), destination_passing_style=False)
        write(tmp_path, {f"new/{name}.json": text})
    found = rows(kbench("check", tmp_path, "--candidates", tmp_path / "new", "--json"))
    assert [row["status"] for row in found] == [*["checked"] * 2, *["incorrect_numerical"] * 2] * 2


def test_recipes_make_what_their_names_say():
    kinds = ("ones", "causal_mask", "coin", "cos", "positive", "falling", "softmax", "clamped")
    with seeded(0):
        made = follow(None, "cpu", {kind: (kind, (32, 32), "float32") for kind in kinds}, {})
    assert made["ones"].eq(1).all() and set(made["coin"].flatten().tolist()) == {0, 1}
    assert torch.equal(made["causal_mask"] == 0, torch.ones(32, 32).tril().bool())
    assert made["cos"].abs().max() <= 1 and made["clamped"].abs().max() == 2
    assert made["positive"].min() >= 0.1 and made["falling"].diff().max() <= 0
    assert torch.allclose(made["softmax"].sum(-1), torch.ones(32))


def test_compare_builds_each_revisions_own_sources(tmp_path):
    repo = Repo(tmp_path)
    write(tmp_path, {"d.json": DEFINITION, "s.json": json_solution("s", FILLS)})
    repo.commit()
    write(tmp_path, {"s.json": json_solution("s", FILLS.replace("+", "-"))})
    words = "d.json", "--candidate", "s.json", "--set", "M=4", "--changed", "--json"
    [row] = rows(kbench("compare", "main", ".", *words, cwd=tmp_path))
    assert (row["implementation"], row["verdict"]) == ("s", "broken")


@pytest.mark.gpu
def test_a_cuda_solution_is_built(tmp_path):
    need_program("ninja")
    need_program("nvcc" if GPU == "cuda" else "hipcc")
    spec = {"language": "cuda", "binding": "torch", "entry_point": "k.cu::go"}
    built = json_solution("built", "x", more={"k.cu": CUDA}, **spec)
    write(tmp_path, {"d.json": DEFINITION, "s.json": built})
    words = "d.json", "--candidate", "s.json", "--set", "M=64", "--backend", GPU, "--json"
    assert by_name(kbench("run", *words, cwd=tmp_path))["built"]["status"] == "passed"
