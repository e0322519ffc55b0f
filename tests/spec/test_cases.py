"""What the keys of a case file mean."""

import pytest

from kbench.model import memory
from kbench.model.case import Fill, Tolerance
from kbench.spec.load import formula_warnings, load_cases
from tests.spec.files import CASE, CLEAN, edited, load, refusal, write

SWEPT = edited("smoke", "smoke\n    sweep: {n: [8, 2**4], dtype: [float32, bf16]}")
TWO = SWEPT + edited("smoke", "model", edited("first", "second", CASE))
DEFAULTS = """\
reference: shift.py:reference
defaults:
  vars: {n: 8}
  attrs: {epsilon: 1}
  inputs:
    x: {shape: [n], dtype: f32, dist: normal, scale: 3, seed: 5}
  outputs:
    out: {shape: [n], dtype: f32}
cases:
  - {name: plain}
  - {name: changed, vars: {n: 2}, attrs: {epsilon: null}, inputs: {x: {seed: 6}}}
  - {name: other, inputs: {x: {dist: uniform}}, outputs: {mean: {dtype: f32}}}
"""
BORROWER = """\
cases:
  - name: mine
    inputs:
      inputT: {shape: [2, 8], dtype: f32}
      skip: {shape: [2, 8], dtype: f32}
      gamma: {shape: [8], dtype: f32}
    outputs:
      outputT: {shape: shapes.inputT, dtype: f32}
"""


def names(cases):
    return [case.name for case in cases]


def test_a_sweep_is_a_product_with_stable_names(tmp_path):
    cases = load(tmp_path, SWEPT)
    assert names(cases) == [f"first[n={n},dtype={d}]" for n in (8, 16) for d in ("float32", "bf16")]
    last = cases[-1]
    assert (last.group, last.point) == ("first", {"n": 16, "dtype": "bf16"})
    assert (last.inputs[0].shape, last.outputs[0].dtype.name) == ((16,), "bfloat16")
    assert last in load(tmp_path, edited("[8, 2**4]", "[16, 1, 99]", SWEPT))


def test_defaults_merge_key_by_key(tmp_path):
    plain, changed, other = load(tmp_path, DEFAULTS)
    assert (plain.op, plain.attrs, plain.inputs[0].shape) == ("shift", {"epsilon": 1}, (8,))
    assert (changed.attrs, changed.inputs[0].shape) == ({}, (2,))
    assert changed.inputs[0].fill == Fill("normal", {"offset": 0, "scale": 3}, 6)
    assert other.inputs[0].fill == Fill("uniform", {"low": 0, "high": 1}, 5)
    assert [(output.name, output.shape) for output in other.outputs] == [
        ("out", (8,)),
        ("mean", None),
    ]


def test_other_outputs_do_not_depend_on_the_selection(tmp_path):
    assert [case.other_outputs for case in load(tmp_path, DEFAULTS)] == [("mean",), ("mean",), ()]
    assert load(tmp_path, DEFAULTS, cases=("plain",))[0].other_outputs == ("mean",)


def test_a_file_borrows_from_a_bundled_op(tmp_path):
    (case,) = load(tmp_path, BORROWER, op="skip_layernorm")
    assert [case] == load(tmp_path, f"op: skip_layernorm\n{BORROWER}")
    bundled = load_cases(["skip_layernorm"])[0]
    assert case.implementations == bundled.implementations
    assert [tensor.name for tensor in (*case.inputs, *case.outputs)] == [
        "x",
        "skip",
        "gamma",
        "out",
    ]
    assert set(case.other_outputs) == {"residual", "mean", "inv_std"}


def test_a_borrower_may_lean_on_the_bundled_defaults(tmp_path):
    text = "op: skip_layernorm\ncases: [{name: mine, vars: {rows: 3, hidden: 5}}]"
    assert [tensor.shape for tensor in load(tmp_path, text)[0].inputs] == [(3, 5), (3, 5), (5,)]


def test_a_case_overrides_a_candidate_which_overrides_the_file(tmp_path):
    own = "{source: shift.py:fused, tunables: {A: 1, B: 1}, tunableSpace: {A: [1], B: [1]}}"
    text = "tunableSpace: {A: [0], C: [0]}\n" + edited("shift.py:fused", own)
    (case,) = load(tmp_path, text + "    tunables: {B: n}\n    tunableSpace: {B: [2, 3]}\n")
    assert case.candidates[0].tunables == {"A": 1, "B": 4096}
    assert case.candidates[0].tunable_space == {"A": (1,), "B": (2, 3), "C": (0,)}


def test_an_output_has_its_own_tolerance_or_the_cases(tmp_path):
    extra = "      mean: {dtype: f32, tolerance: {rtol: 2}}\n    tolerance: {atol: 1e-3}\n"
    (case,) = load(tmp_path, CLEAN + extra)
    assert [output.tolerance for output in case.outputs] == [Tolerance(1e-3), Tolerance(0, 2)]


@pytest.mark.parametrize(
    ("written", "fill"),
    [
        ("f32, seed: 1", Fill("uniform", {"low": 0, "high": 1}, 1)),
        ("f32, seed: 1, signed: true, scale: 2", Fill("uniform", {"low": -2, "high": 2}, 1)),
        ("f32, seed: 1, offset: 0.1, scale: 0.2", Fill("uniform", {"low": 0.1, "high": 0.3}, 1)),
        ("i32, seed: 1, min: 1, max: 3", Fill("randint", {"low": 1, "high": 2}, 1)),
        ("i32, seed: 1, dist: randint, min: 1, max: 3", Fill("randint", {"low": 1, "high": 3}, 1)),
        ("bool, seed: 1", Fill("randint", {"low": 0, "high": 1}, 1)),
        ("u8, dist: uniformBits", Fill("uniform_bits", seed=0x2D711642)),  # SHA-256 of "x"
        ("u32, dist: linearMod, mod: 4", Fill("linear_mod", {"step": 1, "mod": 4})),
        ("f32, dist: empty", Fill("constant", {"value": 0})),
        ("f32, data: {kind: constant, value: n}", Fill("constant", {"value": 4096})),
        ("i8, data: {kind: cycle, values: [1, 2, 1, 2]}", Fill("cycle", values=(1, 2))),
        ("f32, data: {kind: linspace, end: 2}", Fill("linspace", {"start": 0, "end": 2})),
    ],
)
def test_fills(tmp_path, written, fill):
    assert load(tmp_path, edited("dtype, dist: normal, seed: 1", written))[0].inputs[0].fill == fill


def test_filters(tmp_path):
    assert names(load(tmp_path, TWO, presets=("model",))) == ["second"]
    assert len(load(tmp_path, TWO, cases=("first",))) == 4
    assert len(load(tmp_path, TWO, cases=("first[n=8,*", "s*"))) == 3
    assert len(load(tmp_path, TWO, cases=("first[n=8,dtype=bf16]",))) == 1
    assert load(tmp_path, impls=("reference",))[0].candidates == ()


@pytest.mark.parametrize(
    ("selection", "existing"),
    [
        ({"presets": ("none",)}, "smoke, model"),
        ({"cases": ("z*",)}, "first, second"),
        ({"impls": ("none",)}, "reference, fused"),
        ({"op": "none"}, "shift"),
        ({"variables": {"width": "1"}}, "n, dtype"),
    ],
)
def test_a_filter_that_matches_nothing_lists_what_exists(tmp_path, selection, existing):
    assert existing in refusal(tmp_path, TWO, **selection)


def test_set_replaces_a_var_and_its_sweep(tmp_path):
    cases = load(tmp_path, TWO, variables={"n": "2**5", "dtype": "half"})
    assert names(cases) == ["first[n=32,dtype=half]", "second"]
    assert {(c.inputs[0].shape, c.inputs[0].dtype.name) for c in cases} == {((32,), "float16")}


def test_set_refuses_a_var_that_only_a_formula_uses(tmp_path):
    text = CLEAN.replace("[n]", "[8]") + "    bench: {metrics: [{type: bandwidth, value: n}]}\n"
    assert "would change nothing" in refusal(tmp_path, text, variables={"n": "1"})


def test_functions_from_the_command_line(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sources = ("shift.py:mine@triton", "shift.py:reference")
    (case,) = load(tmp_path, candidates=sources, reference="shift.py:fused")
    assert [(each.name, each.function, each.language) for each in case.implementations] == [
        ("reference", "fused", "torch"),
        ("fused", "fused", "torch"),
        ("mine", "mine", "triton"),
        ("shift.reference", "reference", "torch"),
    ]


def test_a_folder_gives_its_case_files_only(tmp_path):
    write(tmp_path / "deeper")
    write(tmp_path / "kbench-runs")
    write(tmp_path, "jobs: {}", "workflow.yml")
    assert names(load_cases([tmp_path, tmp_path / "deeper/shift.yaml"])) == ["first"]


@pytest.mark.parametrize(("factor", "warned"), [(8, False), (8.7, False), (8.9, True), (7, True)])
def test_a_formula_far_from_the_tensors_bytes_is_warned_of(tmp_path, factor, warned):
    metrics = f"[{{type: bandwidth, value: {factor} * n}}, {{type: gflops, value: 2 * n}}]"
    cases = load(tmp_path, f"{CLEAN}    bench: {{metrics: {metrics}}}\n")
    assert (cases[0].bytes_per_call, cases[0].flops_per_call) == (factor * 4096, 8192)
    assert bool(formula_warnings(cases)) == warned


def test_memory_counts_the_oracle_and_outputs_without_a_shape(tmp_path):
    (close,), (exact,) = load(tmp_path), load(tmp_path, f"exact: true\n{CLEAN}")
    assert memory.needed_bytes(close) >= memory.needed_bytes(exact) + 2 * 4096 * 8
    assert memory.needed_bytes(exact) > memory.tensor_bytes(exact) == 2 * 4096 * 4
    (shapeless,) = load(tmp_path, edited("out: {shape: [n], ", "out: {"))
    assert memory.tensor_bytes(shapeless) is None
    assert memory.needed_bytes(shapeless) == memory.needed_bytes(close)
