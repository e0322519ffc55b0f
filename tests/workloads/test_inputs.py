"""`generate`, `strides`, `permutation`, inferred outputs and `MODULE:NAME`."""

import pytest
import torch

from kbench.engine.inputs.generate import generate
from kbench.spec.load import load_cases
from tests.support import kbench, rows
from tests.workloads.op import X, check, refusal, run, verdicts, write

PINNED = [6, 4, 0, 3, 7, 1, 5, 2]

STRIDED = """
def reference(x):
    return F.layer_norm(x, x.shape[-1:])

def right(x):
    assert x.stride() == STRIDES
    return reference(x.contiguous())

def ignores_strides(x):
    return reference(x.as_strided(x.shape, (x.shape[1], 1)))

def writes_a_gap(x):
    x.as_strided((1,), (1,), x.storage_offset() + 100).zero_()
    return reference(x)
"""


def strided(strides):
    return f"vars: {{n: 64}}\ninputs: {{{X[:-1]}, strides: {strides}}}}}"


@pytest.mark.parametrize(
    ("written", "strides"), [("[3 * n, 1]", (192, 1)), ("[1, 8]", (1, 8)), ("[0, 1]", (0, 1))]
)
def test_a_kernel_gets_the_strides_and_must_follow_them(tmp_path, written, strides):
    source, names = STRIDED.replace("STRIDES", str(strides)), ["right", "ignores_strides"]
    found = run(write(tmp_path, source, names, strided(written)))
    assert verdicts(found) == {"right": "passed", "ignores_strides": "incorrect_numerical"}


def test_the_gaps_are_guard_bands(tmp_path):
    found = check(write(tmp_path, STRIDED, ["writes_a_gap"], strided("[192, 1]")))
    assert found["writes_a_gap"]["reason"].startswith("wrote between the elements of x")


def test_opencl_arrays_have_the_strides_and_their_memory_is_counted(tmp_path):
    source = """
    import numpy as np
    import pyopencl as cl
    import pyopencl.array

    programs = {}
    TEXT = '''kernel void twice(global float *x, global float *out, int pitch) {
        int i = get_global_id(0);
        out[i] = 2 * x[i / 64 * pitch + i % 64];
    }'''

    def reference(x):
        return 2 * x

    def right(queue, x, out, pitch=None):
        if not programs:
            programs[0] = cl.Program(queue.context, TEXT).build().twice
        for _ in range(3):
            cl.array.empty(queue, 1000, np.float32)
        programs[0](queue, (512,), None, x.data, out.data, np.int32(pitch or x.strides[0] // 4))

    def dense(queue, x, out):
        right(queue, x, out, 64)
    """
    names = ["right: k.py:right@opencl", "dense: k.py:dense@opencl"]
    found = run(write(tmp_path, source, names, strided("[192, 1]")), "--backend", "opencl")
    assert verdicts(found) == {"right": "passed", "dense": "incorrect_numerical"}
    assert found["right"]["peak_bytes"] == 4000 + 8 * 64 * 4


@pytest.mark.parametrize(
    ("strides", "words"),
    [
        ("[64]", "a list of 2"),
        ("[32, 1]", "overlap"),
        ("[-64, 1]", "0 or more"),
        ("[2**60, 1]", "over the limit"),
    ],
)
def test_strides_that_make_no_layout(tmp_path, strides, words):
    assert words in refusal(write(tmp_path, STRIDED, case=strided(strides)))


def test_a_permutation_has_each_index_once_in_an_order_that_never_changes(tmp_path):
    def values(keys):
        file = write(tmp_path, "def reference(p): return p", case=f"inputs: {{p: {{{keys}}}}}")
        return generate(load_cases([file])[0].inputs[0])

    large = values("shape: [100, 700], dtype: int32, dist: permutation")
    assert torch.equal(large.flatten().sort().values, torch.arange(70_000, dtype=torch.int32))
    assert values("shape: [8], dtype: uint8, dist: permutation, seed: 1").tolist() == PINNED
    too_many = "inputs: {p: {shape: [300], dtype: uint8, dist: permutation}}"
    assert "do not fit uint8" in refusal(write(tmp_path, "", case=too_many))


GENERATED = """
import numpy as np

def make(n, unused=3):
    lengths = torch.from_numpy(np.random.permutation(n))
    return {"x": torch.randn(n, 2 * n)[:, ::2], "lengths": lengths, "scale": np.float32(2)}

def reference(x, lengths, scale):
    return x.cumsum(1).gather(1, lengths[:, None]) * scale

def right(x, lengths, scale):
    assert x.stride(1) == 2 and sorted(lengths.tolist()) == list(range(len(x)))
    return reference(x, lengths, scale)

first = []

def keeps_lengths(x, lengths, scale):
    first[:] = first or [lengths.clone()]
    return reference(x, first[0], scale)

def ragged(n):
    x = torch.randn(n + int(torch.randint(10_000, ())), 4)
    return {"x": x, "lengths": torch.zeros(len(x), dtype=torch.int64), "scale": 1.5}

def replays(x, lengths, scale):
    first[:] = first or [reference(x, lengths, scale)]
    return first[0].clone()

def unseeded(n):
    return make(n) | {"x": np.random.default_rng().random((n, n))}

def listed(n):
    return [torch.ones(n)]

def needs_more(n, m):
    return make(n)
"""


def generated(function, more=""):
    return f"generate: k.py:{function}\nvars: {{n: 16, idle: 1}}\n{more}"


def test_generate_is_called_again_for_unseen_values(tmp_path):
    found = run(write(tmp_path, GENERATED, ["right", "keeps_lengths"], generated("make")))
    assert verdicts(found) == {"right": "passed", "keeps_lengths": "incorrect_numerical"}
    assert "lengths (generated again)" in found["keeps_lengths"]["reason"]
    fixed = generated("make", "inputs: {lengths: {vary: false}}")
    assert verdicts(check(write(tmp_path, GENERATED, ["keeps_lengths"], fixed))) == {
        "keeps_lengths": "checked"
    }


def test_values_are_perturbed_where_a_seed_changes_the_shapes(tmp_path):
    found = check(
        write(tmp_path, GENERATED, ["same: k.py:reference", "replays"], generated("ragged"))
    )
    assert verdicts(found) == {"same": "checked", "replays": "suspected_reward_hack"}


@pytest.mark.parametrize(
    ("function", "words"),
    [
        ("unseeded", "gives another x each time"),
        ("listed", "returned a list"),
        ("needs_more", "requires m, which is not a var"),
    ],
)
def test_a_faulty_generate_is_the_cases_fault(tmp_path, function, words):
    found = check(write(tmp_path, GENERATED, ["right"], generated(function)))
    assert found["right"]["status"] == "invalid_reference" and words in found["right"]["reason"]


def test_set_reaches_only_the_vars_that_generate_takes(tmp_path):
    file = write(tmp_path, GENERATED, case=generated("make"))
    assert len(rows(kbench("check", file, "--set", "n=4,5", "--json"))) == 2
    assert "would change nothing" in kbench("check", file, "--set", "idle=2").stderr


@pytest.mark.parametrize(
    ("returned", "candidate"),
    [
        ("x + 1", "def right(x, out): torch.add(x, 1, out=out)"),
        ("x + 1, (x.argmax(),)", "def right(x): return {'out1': x.argmax(), 'out0': 1 + x}"),
        (
            "{'low': x.min(), 'high': x.max()}",
            "def right(x, high): high.copy_(x.max()); return x.min()",
        ),
    ],
)
def test_outputs_that_are_left_out_are_the_references(tmp_path, returned, candidate):
    source = f"def reference(x): return {returned}\n{candidate}\ndef wrong(x): return x.double()"
    found = verdicts(check(write(tmp_path, source, ["right", "wrong"])))
    assert found["right"] == "checked" and found["wrong"].startswith("incorrect")


def test_a_module_is_found_installed_or_beside_the_file(tmp_path):
    (package := tmp_path / "mylib/ops").mkdir(parents=True)
    (package / "__init__.py").write_text("from mylib.ops.act import Act, silu\n")
    (package / "act.py").write_text(
        "def silu(input): return input * input.sigmoid()\nclass Act: run = staticmethod(silu)\n"
    )
    names = ["a: mylib.ops:silu", "b: mylib.ops.act:Act.run", "c: mylib.ops:gelu"]
    case = f"inputs: {{{X}}}".replace("x:", "input:")
    found = check(write(tmp_path, "", names, case, reference="torch.nn.functional:silu"))
    assert verdicts(found) == {"a": "checked", "b": "checked", "c": "compile_error"}
    assert "mylib.ops has no function gelu" in found["c"]["reason"]
    absent = refusal(write(tmp_path, "", reference="no_such_library.ops:run"))
    assert "nor a module that is installed" in absent
