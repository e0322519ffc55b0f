"""Small problems of our own, in the formats of KernelBench, flashinfer-bench and SOL-ExecBench."""

import json
import textwrap


def module(name, forward, init="pass", arguments="x"):
    return (
        f"class {name}(nn.Module):\n"
        "    def __init__(self, width):\n"
        "        super().__init__()\n"
        f"{textwrap.indent(textwrap.dedent(init), ' ' * 8)}\n"
        f"    def forward(self, {arguments}):\n"
        f"{textwrap.indent(textwrap.dedent(forward), ' ' * 8)}\n"
    )


def problem(forward, init="pass", arguments="x", inputs="torch.rand(*shape)"):
    return (
        "import torch\nimport torch.nn as nn\n"
        f"{module('Model', forward, init, arguments)}"
        "batch_size, width = 8, 32\n"
        "shape = (batch_size, width)\n"
        f"def get_inputs():\n    return [{inputs}]\n"
        "def get_init_inputs():\n    return [width]\n"
    )


def solution(forward, init="pass", arguments="x"):
    return module("ModelNew", forward, init, arguments)


SAME = "ModelNew = Model\n"
RELU = problem("return torch.relu(x)")

DEFINITION = {
    "name": "scale_rows",
    "op_type": "Row Scale",
    "axes": {"M": {"type": "var"}, "width": {"type": "const", "value": 16}},
    "inputs": {
        "X": {"shape": ["M", "width"], "dtype": "float32"},
        "gain": {"shape": ["width"], "dtype": "float32"},
        "shift": {"shape": None, "dtype": "float32"},
    },
    "outputs": {"Y": {"shape": ["M", "width"], "dtype": "float32"}},
    "reference": "def run(X, gain, shift):\n    return X * gain + shift\n",
}


def workload(rows, uuid=None, **changes):
    inputs = {"X": {"type": "random"}, "shift": {"type": "scalar", "value": 0.5}}
    entry = {"uuid": uuid or f"uuid-{rows}", "axes": {"M": rows}, "inputs": inputs}
    return entry | changes | {"inputs": inputs | changes.get("inputs", {})}


def traces(*entries, definition="scale_rows"):
    return lines(*({"definition": definition, "workload": each} for each in entries))


def lines(*entries):
    return "".join(f"{json.dumps(each)}\n" for each in entries)


def json_solution(name, code, definition="scale_rows", more=None, **spec):
    sources = {"main.py": code} | (more or {})
    return {
        "name": name,
        "definition": definition,
        "spec": {"language": "python", "entry_point": "main.py::go"} | spec,
        "sources": [{"path": path, "content": text} for path, text in sources.items()],
    }


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content if isinstance(content, str) else json.dumps(content))
    return folder
