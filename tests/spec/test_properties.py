"""Seeded property tests of the expression evaluator and the loader."""

import copy
import json
import math
import operator
import re
from fractions import Fraction

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from kbench.errors import InputError
from kbench.model.memory import needed_bytes
from kbench.spec.document import read_data
from kbench.spec.expressions import ExpressionError, parse
from tests.spec.files import CLEAN, load, write

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=100)

OPERATORS = {
    "({} + {})": operator.add,
    "({} - {})": operator.sub,
    "({} * {})": operator.mul,
    "({} // {})": operator.floordiv,
    "({} % {})": operator.mod,
    "ceilDiv({}, {})": lambda a, b: math.ceil(Fraction(a, b)),
    "floor({} / {})": operator.floordiv,
    "min({}, {})": min,
    "max({}, {})": max,
}
TOKENS = """
    + - * / // % ** ( ) [ ] , . ' : 0 1 -1 9 0.5 1e308 1e-320 n args.n shapes.x True
    numel( dim( rank( ceilDiv( ceil( min( dtypeBytes( 'f16' lambda if __class__
"""
FULL = {
    "reference": "shift.py:reference",
    "candidates": {"a": {"source": "shift.py:fused", "tunables": {"T": 1}, "language": "torch"}},
    "aliases": {"inputT": "x"},
    "exact": True,
    "tunableSpace": {"T": [1, 2]},
    "defaults": {"vars": {"n": 2}, "sweep": {"d": ["f32"]}, "inputs": {"x": {"dist": "normal"}}},
    "cases": [
        {
            "name": "a",
            "preset": "smoke",
            "vars": {"m": "n * 2"},
            "sweep": {"n": [1, 2]},
            "attrs": {"axis": [0, "m"]},
            "inputs": {
                "inputT": {"shape": ["n", 2], "dtype": "d", "scale": 2, "offset": 1, "seed": 1},
                "i": {"shape": [2], "dtype": "i8", "data": {"kind": "values", "values": [1, 2]}},
                "j": {"shape": [], "dtype": "u8", "dist": "randint", "max": 3, "vary": False},
                "k": {"shape": [2], "dtype": "f64", "min": -1, "max": 3},
                "l": {"shape": [2], "dtype": "f16", "data": {"kind": "linspace", "end": 2}},
                "o": {"shape": [2], "dtype": "i32", "dist": "linearMod", "mod": 4, "step": 3},
            },
            "outputs": {"out": {"shape": "shapes.x", "dtype": "d", "tolerance": {"atol": 1}}},
            "mutates": ["x"],
            "bench": {"primary": True, "metrics": [{"type": "gflops", "value": "numel(shapes.x)"}]},
            "provenance": {"notes": "a"},
        }
    ],
}
ODD_VALUES = [None, True, -1, 0.5, 10**400, math.nan, math.inf, "", "n", "1/0", "\ud800"]
ODD_VALUES += [[], [None], [[1]], [{}], {}, {"text": []}, {"a": {"b": 1}}]

leaves = st.integers(-99, 99).map(lambda v: (f"({v})", v)) | st.just(("args.n", 7))
sums = st.recursive(
    leaves, lambda inner: st.tuples(st.sampled_from(list(OPERATORS)), inner, inner), max_leaves=7
)
documents = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text().filter("<<".__ne__), inner),
    max_leaves=8,
)


def lookup(space, name):
    return [2, 3] if space == "shapes" else 7


def spelt(tree):
    return tree[0] if len(tree) == 2 else tree[0].format(spelt(tree[1]), spelt(tree[2]))


def worth(tree):
    return tree[1] if len(tree) == 2 else OPERATORS[tree[0]](worth(tree[1]), worth(tree[2]))


def places(value, path=()):
    yield path
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield from places(value[key], (*path, key))


def assert_loads_or_is_located(folder, content):
    try:
        cases = load(folder, content)
    except InputError as error:
        for line in str(error).splitlines():
            assert re.match(r"\d+ problems$|.*shift\.yaml:\d+: ", line)
    else:
        assert cases
        assert all(type(n) is int and n >= 0 for c in cases for i in c.inputs for n in i.shape)
        assert all(needed_bytes(case) >= 0 for case in cases)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("properties")


@seeded
@given(sums)
def test_expressions_agree_with_integer_arithmetic(tree):
    try:
        expected = worth(tree)
    except ZeroDivisionError:
        with pytest.raises(ExpressionError, match="division by zero"):
            parse(spelt(tree)).evaluate(lookup)
    else:
        assert parse(spelt(tree)).evaluate(lookup) == expected


@settings(seeded, max_examples=300)
@given(st.lists(st.sampled_from(TOKENS.split()), max_size=7).map(" ".join) | st.text(max_size=9))
def test_any_text_gives_a_bounded_value_or_an_expression_error(text):
    try:
        value = parse(text).evaluate(lookup)
    except ExpressionError:
        return
    assert isinstance(value, str | list) or abs(value) < 2**256


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("numel(shapes.x) * rank(shapes.x)", 12),
        ("dim(shapes.x, -1) + shapes.x[0]", 5),
        ("ceil(n / 2) + dtypeBytes('bool') + dtypeBytes('bf16')", 7),
        ("(2**60 + 2) / 2", 2**59 + 1),
    ],
)
def test_functions(text, value):
    assert parse(text).evaluate(lookup) == value


@seeded
@given(documents, st.sampled_from([None, 2, "\t"]), st.sampled_from(["utf-8", "utf-16"]))
def test_json_reads_back(folder, document, indent, encoding):
    text = json.dumps([document], indent=indent).encode(encoding)
    assert read_data(write(folder, text, "any.json")) == [document]


@seeded
@given(documents, st.booleans())
def test_yaml_reads_back(folder, document, flow):
    text = yaml.safe_dump({"a": document}, default_flow_style=flow, default_style='"')
    assert read_data(write(folder, text, "any.yaml")) == {"a": document}


@seeded
@given(
    st.integers(0, len(CLEAN)), st.integers(0, 6), st.text(":-[]{},&*!|>'\"#?\n\t 0n", max_size=3)
)
def test_a_slip_of_the_keyboard_never_crashes_the_loader(folder, start, length, typed):
    assert_loads_or_is_located(folder, CLEAN[:start] + typed + CLEAN[start + length :])


@pytest.mark.parametrize("value", ODD_VALUES, ids=lambda value: ascii(value)[:16])
def test_no_value_in_any_place_crashes_the_loader(folder, value):
    assert len(load(folder, json.dumps(FULL))) == 2
    for *parents, key in list(places(FULL))[1:]:
        target = document = copy.deepcopy(FULL)
        for parent in parents:
            target = target[parent]
        target[key] = value
        assert_loads_or_is_located(folder, json.dumps(document))
