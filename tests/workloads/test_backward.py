"""`grad`, `pass` and `clobbers`."""

import time

import pytest
import torch

import kbench as api
from tests.support import kbench, rows
from tests.workloads.op import X, check, refusal, run, verdicts, write

PRODUCT = """
def reference(x, w):
    return (x * w).exp()

def function(backward):
    class Product(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, w):
            out = (x * w).exp()
            ctx.save_for_backward(x, w, out)
            return out

        @staticmethod
        def backward(ctx, g):
            return backward(g, *ctx.saved_tensors)

    return lambda x, w: Product.apply(x, w)

def gradients(g, x, w, out):
    return g * out * w, (g * out * x).sum(0)

right = function(gradients)
over_upstream = function(lambda g, x, w, out: (g.mul_(out) * w, (g * x).sum(0)))
over_input = function(lambda g, x, w, out: (g * out * w, x.mul_(g * out).sum(0)))
over_output = function(lambda g, x, w, out: (out.mul_(g) * w, (out * x).sum(0)))
ones_upstream = function(lambda g, *saved: gradients(torch.ones_like(g), *saved))
last_row_lost = function(lambda g, x, w, out: (g * out * w, (g * out * x)[:-1].sum(0)))
no_grad_w = function(lambda g, x, w, out: (g * out * w, None))

kept = []

def first_gradients(*arguments):
    kept[:] = kept or gradients(*arguments)
    return tuple(each.clone() for each in kept)

replays = function(first_gradients)

def detached(x, w):
    return reference(x, w).detach()

def wrong_forward(x, w):
    return reference(x, w) + 0.01

def in_place(x, w):
    return (x.mul_(2) * w / 2).exp()

def by_hand(x, w):
    x, w = x.detach(), w.detach()
    out = (x * w).exp()

    def backward(grad_out, grad_x):
        torch.mul(grad_out * out, w, out=grad_x)
        return {"grad_w": (grad_out * out * x).sum(0)}

    return out, backward
"""
INPUTS = f"inputs: {{{X}, w: {{shape: [64], dtype: float32}}}}"


def training(mode, more=""):
    return f"pass: {mode}\ngrad: [x, w]\n{INPUTS}\n{more}"


def clobbering(function, name):
    return f"{function}: {{source: k.py:{function}, clobbers: [{name}]}}"


@pytest.mark.parametrize("mode", ["backward", "full"])
def test_kernels_that_overwrite_what_they_saved_are_timed(tmp_path, mode):
    right = ["right", "over_upstream", "by_hand", clobbering("over_input", "x")]
    right += [clobbering("over_output", "out"), clobbering("in_place", "x")]
    found = run(write(tmp_path, PRODUCT, right, training(mode)))
    assert {row["reason"] for row in found.values()} == {None}
    assert all(row["status"] == "passed" and row["peak_bytes"] for row in found.values())


@pytest.mark.parametrize("mode", ["backward", "full"])
def test_a_wrong_backward_is_refused(tmp_path, mode):
    reasons = {
        "ones_upstream": "grad_x: ",
        "last_row_lost": "grad_w: ",
        "no_grad_w": "gives w no gradient",
        "replays": "new",
        "detached": "has no backward",
        "over_input": "its input x, which is not under `mutates` or `clobbers`",
    }
    names = [*reasons, clobbering("wrong_forward", "out")]
    found = check(write(tmp_path, PRODUCT, names, training(mode)))
    for name, words in {**reasons, "wrong_forward": "out: "}.items():
        assert found[name]["status"] != "checked" and words in found[name]["reason"], name


def test_the_forward_pass_judges_no_gradient(tmp_path):
    file = write(tmp_path, PRODUCT, ["last_row_lost", "by_hand"], training("forward"))
    assert verdicts(check(file)) == {"last_row_lost": "checked", "by_hand": "checked"}


def test_a_case_can_give_the_upstream_gradient_and_a_gradients_tolerance(tmp_path):
    ones = "grad_out: {shape: [8, 64], dtype: float32, dist: constant, value: 1}"
    case = training("backward", "outputs: {grad_w: {tolerance: {atol: 1000}}}")
    case = case.replace("inputs: {", f"inputs: {{{ones}, ")
    found = check(write(tmp_path, PRODUCT, ["ones_upstream", "last_row_lost"], case))
    assert set(verdicts(found).values()) == {"checked"}


def test_only_the_backward_is_in_a_sample_and_each_has_a_fresh_forward():
    forwards, backwards = [], []

    class Slow(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            forwards.append(time.perf_counter_ns())
            time.sleep(0.004)
            return x * 2

        @staticmethod
        def backward(ctx, g):
            backwards.append(len(forwards))
            return g * 2

    def least_ns(mode):
        run = api.bench(Slow.apply, (torch.randn(64),), grad="arg0", pass_=mode, budget=0.01)
        return run.results[0].interval_ns[0]

    assert least_ns("backward") < 4e6 <= least_ns("full") * 1.5
    assert len(set(backwards)) == len(backwards) > 20


def test_a_batch_takes_only_calls_that_leave_their_inputs_alone(tmp_path):
    file = write(
        tmp_path,
        PRODUCT,
        ["right", "over_upstream"],
        training("mode", "sweep: {mode: [backward, full]}"),
    )
    found = rows(kbench("run", file, "--protocol", "hot", "--out", tmp_path / "run", "--json"))
    assert [row["status"] for row in found] == [*3 * ["skipped"], "passed", "passed", "skipped"]
    assert "use `pass: full`" in found[0]["reason"]
    assert "overwrites" in found[-1]["reason"]


@pytest.mark.parametrize(
    ("case", "words"),
    [
        (training("backwards"), "unknown pass 'backwards'; did you mean 'backward'?"),
        (f"pass: full\n{INPUTS}", "`pass: full` needs `grad`"),
        (f"grad: [y]\n{INPUTS}", "`grad` names 'y', which is not an input"),
        (training("full").replace("float32}}", "int32}}"), "int32 has no gradient"),
        (training("full", "mutates: [x]"), "under both `grad` and `mutates`"),
    ],
)
def test_mistakes_in_the_file(tmp_path, case, words):
    assert words in refusal(write(tmp_path, PRODUCT, case=case))


def test_a_reference_with_no_gradient_is_blamed(tmp_path):
    found = check(write(tmp_path, PRODUCT, ["right"], training("full"), reference="k.py:detached"))
    assert {row["status"] for row in found.values()} == {"invalid_reference"}
    assert "no output of k.py:detached depends on x, w" in found["right"]["reason"]
