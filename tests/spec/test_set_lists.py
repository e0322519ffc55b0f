"""Lists in `--set`, and in the API's `variables`."""

import numpy as np
import pytest
from click.testing import CliRunner

from kbench.cli.list import command
from tests.spec.files import CASE, CLEAN, edited, load, refusal, write

SWEPT = edited("    attrs", "    sweep: {n: [1, 2, 3]}\n    attrs")


def with_attr(value):
    """The var `v` has this value in the file, and goes to an attr."""
    return edited("1e-5", "v", edited("n: 4096", f"v: {value}, n: 4096"))


def names(cases):
    return [case.name for case in cases]


@pytest.mark.parametrize(
    "given", ["64,128", " 64 , 2**7, ", [64, "128"], (64, 128), range(64, 129, 64)]
)
@pytest.mark.parametrize("text", [CLEAN, SWEPT])
def test_a_list_is_the_sweep_that_the_file_could_have_written(tmp_path, text, given):
    written = load(tmp_path, SWEPT.replace("1, 2, 3", "64, 128"))
    assert names(written) == ["first[n=64]", "first[n=128]"]
    assert load(tmp_path, text, variables={"n": given}) == written


def test_numpy_gives_lists_too(tmp_path):
    for given in (np.array([1, 2]), list(np.array([1, 2]))):
        assert names(load(tmp_path, variables={"n": given})) == ["first[n=1]", "first[n=2]"]


def test_lists_multiply_in_the_files_order_and_case_chooses_among_them(tmp_path):
    variables = {"dtype": "float16, bfloat16", "n": "1,2"}
    assert len(load(tmp_path, variables=variables)) == 4
    cases = load(tmp_path, variables=variables, cases=("first[n=2,*",))
    assert names(cases) == ["first[n=2,dtype=float16]", "first[n=2,dtype=bfloat16]"]
    assert cases[1].inputs[0].dtype.name == "bfloat16"


def test_a_case_that_does_not_use_the_var_is_not_swept(tmp_path):
    fixed = CASE.replace("first", "fixed").replace("[n]", "[8]")
    cases = load(tmp_path, CLEAN + fixed, variables={"n": "1,2"})
    assert names(cases) == ["first[n=1]", "first[n=2]", "fixed"]
    assert cases[2].set_words == ()
    unused = CLEAN.replace("[n]", "[8]")
    assert "would change nothing" in refusal(tmp_path, unused, variables={"n": "1,2"})


@pytest.mark.parametrize(
    ("own", "given", "values"),
    [
        ("1", "min(n, 64)", [64]),
        ("1", "[0,1]", [[0, 1]]),
        ("[2, 2]", [8, "n"], [[8, 4096]]),
        ("[[2, 2]]", [[8], [True]], [[[8], [True]]]),
        ("null", [0, 1], [[0, 1]]),
        ("'ab,b->a'", "ij,jk", ["ij,jk"]),
        ("'ab->ba'", "ij,jk->ik", ["ij,jk->ik"]),
        ("sum", "'a,b'", ["a,b"]),
        ("sum", ",", [","]),
        ("1", "7,", [7]),
        ("1", "min(n,2),1e-5", [2, 1e-5]),
        ("1", [None, True, float("-inf")], [None, True, float("-inf")]),
        ("null", "1,2", [1, 2]),
        ("sum", "sum,mean", ["sum", "mean"]),
        ("sum", ["a b", "c,d"], ["a b", "c,d"]),
        ("'a,b'", "'i,j', 'j,k'", ["i,j", "j,k"]),
        ("[2, 2]", "[8,16],[4]", [[8, 16], [4]]),
        ("[2, 2]", [[8, 16], [4]], [[8, 16], [4]]),
    ],
)
def test_what_is_one_value_and_how_each_case_is_repeated(tmp_path, own, given, values):
    cases = load(tmp_path, with_attr(own), variables={"v": given})
    assert [case.attrs["epsilon"] for case in cases] == values
    for case in cases:
        again = dict(word.split("=", 1) for word in case.set_words)
        assert load(tmp_path, with_attr(own), variables=again, cases=(case.name,)) == [case]


def test_a_formula_follows_the_swept_var(tmp_path):
    text = CLEAN + "    bench: {metrics: [{type: bandwidth, value: 8 * n}]}\n"
    first, second = load(tmp_path, text, variables={"n": "1,2"})
    assert (first.bytes_per_call, second.bytes_per_call) == (8, 16)


@pytest.mark.parametrize(
    ("variables", "cause"),
    [
        ({"n": "1,024"}, "without commas between its thousands"),
        ({"n": "64,2**6"}, "--set n: the sweep of 'n' lists 64 twice"),
        ({"n": "64,,128"}, "a comma with no value"),
        ({"n": ","}, "a comma with no value"),
        ({"n": []}, "at least one value"),
        ({"n": "64,m=2"}, "its own --set"),
        ({"n": "[64,128]"}, "for a sweep, write n=64,128"),
        ({"n": "64,-1"}, "must be 0 or more"),
        ({"dtype": "float16,bfloat"}, "did you mean 'bfloat16'"),
        ({"m": "1,2"}, "no chosen case has a var 'm'"),
        ({"n": range(50_001), "dtype": "half,float32"}, "--set: this takes the cases past"),
        ({"n": range(10**30)}, "past the limit of 100,000"),
    ],
)
def test_a_mistake_is_named(tmp_path, variables, cause):
    assert cause in refusal(tmp_path, variables=variables)


def test_a_shape_without_its_brackets_is_named(tmp_path):
    text = edited("n: 4096", "n: [2, 2]").replace("shape: [n]", "shape: n")
    assert "for one list, write n=[8,16]" in refusal(tmp_path, text, variables={"n": "8,16"})


def test_the_option(tmp_path):
    path = str(write(tmp_path))
    assert "first[n=128]" in CliRunner().invoke(command, [path, "--set", "n=64, 128"]).output
    twice = CliRunner().invoke(command, [path, "--set", "n=1", "--set", "n=2"])
    assert twice.exit_code == 2 and "write n=1,2" in twice.output
