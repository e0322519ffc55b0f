"""What the publisher of bench.json writes, on small files of our own."""

import json
import math

import pytest

from kbench.engine.inputs.generate import generate
from kbench.model.case import Fill
from kbench.model.memory import CPU_CHUNK
from kbench.model.options import Selection
from kbench.spec.load import load_cases
from tests.spec.files import load, refusal, write

DICE = {"dist": "randint", "min": 1, "max": 4}
FLOATS = {"shape": [4], "dtype": "float32"}


def document(x=None, top=None, **keys):
    tensor = {"shape": [2, 3, 50], "dtype": "int32"} | (x or {})
    case = {"name": "only", "inputs": {"x": tensor}, "outputs": {"y": FLOATS}} | keys
    return json.dumps({"cases": [case]} | (top or {}), indent=1)


@pytest.fixture
def read(tmp_path):
    def read(*parts, name="bench.json", using=load, **keys):
        reference = f"{tmp_path}/shift.py:reference"
        found = using(tmp_path, document(*parts, **keys), name, reference=reference)
        return found[0] if using is load else found

    return read


def values(case):
    return generate(case.inputs[0]).flatten().tolist()


def bandwidth(formula):
    return {"metrics": [{"type": "bandwidth", "value": formula}]}


@pytest.mark.parametrize(
    ("x", "expected"),
    [
        (DICE, {1, 2, 3}),
        (DICE | {"dtype": "float16"}, {1, 2, 3}),
        (DICE | {"dtype": "uint8", "min": 254, "max": 256}, {254, 255}),
        (DICE | {"max": 1}, {1}),
    ],
)
def test_randint_leaves_out_its_max(read, x, expected):
    assert set(values(read(x))) == expected


@pytest.mark.parametrize(
    "change",
    [
        {"name": "bench.yaml"},
        {"top": {"op": "shift"}},
        {"top": {"reference": "shift.py:reference"}},
        {"top": {"candidates": {}}},
        {"tolerance": {"atol": 1}},
        {"x": DICE | {"vary": False}},
    ],
    ids=str,
)
def test_randint_keeps_its_max_in_kbenchs_own_files(read, change):
    assert set(values(read(**{"x": DICE} | change))) == {1, 2, 3, 4}


def test_a_borrowed_randint_keeps_its_max(tmp_path):
    text = json.dumps({"cases": [{"name": "only", "vars": {"count": 4, "width": 4, "total": 9}}]})
    files = [write(tmp_path, text, name) for name in ("bench.json", "bench.yaml")]
    published, own = (load_cases([file], Selection(op="repeat_interleave"))[0] for file in files)
    assert "randint" in {spec.fill.generator for spec in own.inputs}
    assert published.inputs == own.inputs


@pytest.mark.parametrize(("step", "offset"), [(3, 5), (-2, 9), (7, 4), (1, 0)])
def test_linear_mod_adds_its_offset_before_it_wraps(read, step, offset):
    count = CPU_CHUNK + 9
    case = read({"shape": [count], "dist": "linearMod", "mod": 7, "step": step, "offset": offset})
    assert values(case) == [(index * step + offset) % 7 for index in range(count)]


def test_an_offset_of_zero_is_the_same_workload(read):
    case = read({"dist": "linearMod", "mod": 7, "offset": 0})
    assert case.inputs[0].fill == Fill("linear_mod", {"step": 1, "mod": 7})


def test_q4pair_draws_every_code_in_both_halves(read):
    drawn = values(read({"dtype": "uint8", "dist": "q4pair"}))
    assert {byte & 15 for byte in drawn} == {byte >> 4 for byte in drawn} == set(range(16))


def test_shared_arrays_and_values_that_json_lacks(read):
    data = {"kind": "cycle", "values": {"$ref": "#/fixtureArrays/a~1b"}}
    arrays = {"fixtureArrays": {"a/b": [2, "-Infinity", "NaN"]}}
    first, low, nan, again = values(read(FLOATS | {"data": data}, arrays))
    assert (first, low, again) == (2, -math.inf, 2)
    assert math.isnan(nan)


@pytest.mark.parametrize(("kind", "wave"), [("rotaryCos", math.cos), ("rotarySin", math.sin)])
@pytest.mark.parametrize("start", [{}, {"thetaStart": -7.5}], ids=str)
def test_a_rotary_table_turns_one_step_for_each_element(read, kind, wave, start):
    data = {"kind": kind, "thetaStep": 0.3} | start
    found = values(read({"shape": [CPU_CHUNK // 2 + 1, 2], "dtype": "float32", "data": data}))
    for index in (0, 1, 2, 3, CPU_CHUNK - 1, CPU_CHUNK, CPU_CHUNK + 1):
        expected = wave(start.get("thetaStart", 0) + 0.3 * index)
        assert found[index] == pytest.approx(expected, abs=1e-6)


def test_args_beside_vars_reach_functions_and_formulas(read):
    case = read(vars={"n": 5, "k": 3}, args={"k": 3, "m": 2}, bench=bandwidth("args.n * args.m"))
    assert (case.attrs, case.bytes_per_call) == ({"k": 3, "m": 2}, 10)
    assert read(args={"k": 3}).attrs == {}


def test_an_output_that_is_an_input_is_updated_in_place(read):
    case = read(FLOATS, outputs={"y": FLOATS, "x": FLOATS})
    assert case.mutates == ("x",)
    assert [output.name for output in case.outputs] == ["y"]


def test_labels_and_counts_of_elements_are_not_figures(read):
    labelled = {"type": "bandwidth", "value": 8, "unit": "GB/s", "provenance": "logical"}
    case = read(bench={"metrics": [{"type": "elements", "value": 2}, labelled]})
    assert (case.bytes_per_call, case.flops_per_call) == (8, None)


def test_the_first_of_two_named_counts_is_used(read):
    counts = [{"type": "bandwidth", "name": name, "value": len(name)} for name in ("least", "all")]
    assert read(bench={"metrics": counts}).bytes_per_call == 5


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("10 if args.k <= 8 else 20", 10),
        ("10 if args.k < 8 or not args.k else 20", 20),
        ('10 if args.kind == "wide" and args.k != 0 else 20', 10),
        ('numel(shapes.bias) if has(shapes, "bias") else 1', 1),
        ('numel(shapes.x) if has(shapes, "x") else 1', 300),
        ("dim(shapes.x, ranks.x - 1) + ranks.y", 50 + 1),
        ("pow2ceil(0) + pow2ceil(8) + pow2ceil(8.5) + pow(2, 5)", 1 + 8 + 16 + 32),
        ("outer(shapes.x, -1) + inner(shapes.x, -1) + inner(shapes.x, 0)", 6 + 1 + 150),
    ],
)
def test_formulas(read, formula, expected):
    assert read(vars={"k": 8, "kind": "wide"}, bench=bandwidth(formula)).bytes_per_call == expected


def test_text_that_only_looks_like_a_choice_stays_text(read):
    texts = {"mask": "i < j", "mode": "not i", "order": "1 < 2", "list": "ranks.txt"}
    case = read(vars={"i": 1, "j": 2}, attrs=texts | {"tile": "4 if args.i < args.j else 8"})
    assert case.attrs == texts | {"tile": 4}


def shared(pointer, **arrays):
    x = {"data": {"kind": "cycle", "values": {"$ref": pointer}}}
    return {"x": x, "top": {"fixtureArrays": arrays}}


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (shared("#/fixtureArrays/row", rows=[1]), "did you mean 'rows'?"),
        (shared("other.json#/rows", rows=[1]), "#/fixtureArrays/NAME"),
        (shared("#/fixtureArrays/rows", rows=[[1]]), "a list of numbers"),
        ({"x": {"dist": "q4pair"}}, "needs uint8"),
        ({"x": {"dist": "linearMod", "mod": 4, "offset": -1}}, "0 or more"),
        ({"x": {"dtype": "bool", "dist": "linearMod", "mod": 4, "step": 2, "offset": 1}}, "fit"),
        ({"x": {"dist": "constant", "value": "NaN"}}, "does not fit int32"),
        ({"x": DICE | {"max": 0}}, "no integer"),
        ({"x": {"data": {"kind": "rotaryCos", "thetaStep": 1}}}, "`rotaryCos` needs a float"),
        ({"x": FLOATS | {"data": {"kind": "rotarySin"}}}, "needs `thetaStep`"),
        ({"vars": {"k": 1}, "args": {"k": 2}}, "make them agree"),
        ({"outputs": {"x": FLOATS}}, "has the name of an input"),
        ({"bench": {"metrics": bandwidth(1)["metrics"] * 2}}, "already given"),
        ({"bench": bandwidth("1 if 1 < 2 < 3 else 2")}, "two values at a time"),
        ({"bench": bandwidth("1 if has(shapes.x) else 2")}, "a namespace and a name"),
    ],
)
def test_refusals_give_the_line_and_the_reason(read, change, reason):
    message = read(using=refusal, **change)
    assert message.startswith("bench.json:")
    assert message.split(":")[1].isdigit()
    assert reason in message


def test_shared_arrays_cannot_repeat_without_limit(read, monkeypatch):
    monkeypatch.setattr("kbench.spec.published.repeat_limit", lambda written: written - 1)
    assert "the limit" in read(using=refusal, **shared("#/fixtureArrays/rows", rows=[1, 2]))
