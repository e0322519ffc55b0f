"""The bench.json files of Hugging Face's webgpu-kernels load and run as they are."""

from pathlib import Path

import pytest
import torch

from kbench.model.options import Selection
from kbench.spec.lint import validate_cases
from kbench.spec.load import formula_warnings
from tests.bench_json import references
from tests.support import kbench, published, rows

# The file, its function, how many cases it has, and the small ones among them.
FILES = [
    ("add", "add", 6, ["add-f32-biasadd-2048x2048"]),
    ("bitwise_and", "bitwise_and", 4, ["u32_1m"]),
    ("nonzero", "nonzero", 10, ["f32_1024_capacity", "nonzero-rank2-u32-1m"]),
    ("skip_layernorm", "skip_layernorm", 23, ["skip-layernorm-f32-bias-256x128"]),
    ("softmax_excerpt", "softmax", 2, ["softmax-f32-256x1024"]),
]
each_file = pytest.mark.parametrize(
    ("stem", "function", "count", "small"), FILES, ids=[file[0] for file in FILES]
)


def sample(stem):
    return published(f"samples/bench-json/{stem}.json")


def source(function):
    return f"{Path(references.__file__)}:{function}"


@each_file
def test_validates(stem, function, count, small):
    cases = validate_cases([sample(stem)], Selection(reference=source(function)))
    assert len(cases) == count
    assert {case.op for case in cases} == {stem}


@each_file
def test_small_cases_run(tmp_path, stem, function, count, small):
    chosen = [f"--case={name}" for name in small]
    options = ("--reference", source(function), "--out", tmp_path / "run", "--json")
    result = kbench("run", sample(stem), *chosen, *options)
    assert result.returncode == 0, result.stderr
    assert [(row["case"], row["status"]) for row in rows(result)] == [(n, "passed") for n in small]


def test_the_formula_that_disagrees_with_its_shape_is_found():
    cases = validate_cases([sample("softmax_excerpt")], Selection(reference=source("softmax")))
    (warning,) = formula_warnings(cases)
    assert warning.startswith("softmax-f32-131072x21")


def test_the_references_handle_the_top_bit_of_uint32():
    values = torch.tensor([[0, 0x8000_0001], [0xFFFF_FFFF, 0]], dtype=torch.uint32)
    mask = torch.tensor([0xF000_0000], dtype=torch.uint32)
    assert references.bitwise_and(values, mask).tolist() == [[0, 0x8000_0000], [0xF000_0000, 0]]
    assert references.nonzero(values).tolist() == [[0, 1], [1, 0]]
