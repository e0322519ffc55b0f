"""`kbench.bench` and `kbench.assert_correct`, as a notebook or a test would call them."""

import os
import random
import subprocess
import sys
from functools import partial

import numpy as np
import pytest
import torch
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

import kbench
from tests.gpu import GPU
from tests.support import ROOT, backends
from tests.support import kbench as command

bench = partial(kbench.bench, budget=0.01)


def rms_norm(x, w, eps=1e-6):
    return x * torch.rsqrt(x.square().mean(-1, keepdim=True) + eps) * w


def builtin(a, b, eps=1e-6):
    return functional.rms_norm(a, b.shape, b, eps)


@pytest.fixture
def args():
    return torch.randn(16, 64), torch.rand(64) + 0.5


def statuses(run):
    return {row.implementation: row.status for row in run.results}


def test_a_run_has_a_row_for_each_function_and_stores_nothing(args, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    functions = {"<b>right": builtin, "no_eps": lambda x, w, eps: rms_norm(x, w), "raises": int}
    run = bench(functions, args=args, kwargs={"eps": 0.1}, reference=rms_norm)
    assert list(statuses(run).values()) == [
        "passed",
        "passed",
        "incorrect_numerical",
        "runtime_error",
    ]
    assert run.exit_code == 1 and run.path is None and not list(tmp_path.iterdir())
    assert run.results[1].median_ns and run.results[1].peak_bytes >= args[0].nbytes
    assert repr(run) == str(run) and "FAILED no_eps" in str(run)
    assert "<td>&lt;b&gt;right</td>" in run._repr_html_()


def test_the_peak_counts_temporaries_and_is_unknown_under_another_profiler(args):
    x = args[0]
    functions = {"one": lambda x: x.neg().neg_(), "two": lambda x: x.neg().neg(), "view": torch.t}
    assert [row.peak_bytes for row in bench(functions, (x,)).results] == [x.nbytes, 2 * x.nbytes, 0]
    with torch.profiler.profile():
        assert bench(torch.neg, (x,)).results[0].peak_bytes is None


def test_a_wrong_function_raises_the_gates_message(args):
    assert kbench.assert_correct(builtin, reference=rms_norm, args=args) is None
    with pytest.raises(AssertionError, match=r"incorrect_numerical: probably a wrong scale"):
        kbench.assert_correct(lambda x, w: 1.01 * builtin(x, w), reference=rms_norm, args=args)
    with pytest.raises(AssertionError, match="grad_w: "):
        halved = lambda x, w: builtin(x, (w + w.detach()) / 2)  # noqa: E731
        kbench.assert_correct(halved, reference=rms_norm, args=args, grad=["x", "w"])
    with pytest.raises(AssertionError, match=r"^reference: invalid_reference: .*ZeroDivision"):
        kbench.assert_correct(builtin, reference=lambda x, w: 1 / 0, args=args)


def test_a_function_that_declines_has_not_been_shown_right(args):
    def declines(x, w):
        raise NotImplementedError("only bfloat16")

    with pytest.raises(AssertionError, match="skipped: only bfloat16"):
        kbench.assert_correct(declines, reference=rms_norm, args=args)


def test_a_replay_is_caught_and_a_mask_is_left_alone(args):
    mask, answer = torch.rand(64).round(), rms_norm(*args)

    def needs_a_mask(x, mask):
        return torch.where(mask == 1, x, 0)

    kbench.assert_correct(needs_a_mask, (args[0], mask), reference=torch.mul)
    with pytest.raises(AssertionError, match="replayed an earlier answer"):
        kbench.assert_correct(lambda x, w: answer.clone(), args, reference=rms_norm)


def test_an_input_whose_values_have_a_property_can_be_fixed():
    call = partial(
        kbench.assert_correct,
        lambda p, x: p @ x,
        (torch.randn(8, 32).softmax(1), torch.randn(32)),
        reference=lambda p, x: p @ x / p.sum(1),
    )
    with pytest.raises(AssertionError, match="name that input under `fixed`"):
        call()
    call(fixed="p")


def test_arguments_arrive_as_they_were_given():
    x = torch.randn(8, 3, 16)[:, 1].T

    def function(pair, *, options, again):
        assert type(pair) is list and options == {"scale": 2} and again is pair[0]
        assert pair[0].dtype != torch.float32 or pair[1].stride() in {(0, 1), (8, 1)}
        return {"sum": pair[0] + pair[1], "nothing": None}

    def strided(pair, **more):
        assert pair[0].stride() == x.stride() and pair[1].stride() == (0, 1)
        return function(pair, **more)

    pair = [x, torch.randn(8).expand(16, 8)]
    kbench.assert_correct(
        strided, [pair], {"options": {"scale": 2}, "again": x}, reference=function
    )


def test_with_no_reference_rows_are_timed_unchecked_and_never_exported(args, tmp_path):
    x = args[0]
    run = bench({"a": lambda: x + 1, "b": lambda: [x.sum().item()], "c": x.t}, out=tmp_path / "run")
    assert set(statuses(run).values()) == {"timed"} and run.exit_code == 0
    assert all(row.median_ns and "unchecked" in row.warnings for row in run.results)
    assert kbench.load(tmp_path / "run").results == run.results
    assert command("validate", tmp_path / "run").returncode == 0
    assert "kind: BenchmarkRun" not in command("export", tmp_path / "run").stdout
    assert "3 timed" in command("report", tmp_path / "run").stdout
    compared = kbench.compare(tmp_path / "run", tmp_path / "run", runs=True)
    assert {row.verdict for row in compared.results} == {"incomparable"}


def test_a_stored_run_is_exported_and_its_digests_follow_the_code_and_the_values(args, tmp_path):
    def stored(name, text, x):
        function = eval(text)  # As in a notebook, it has no file.
        return bench(function, (x, args[1]), reference=rms_norm, out=tmp_path / name).results[1]

    first = stored("a", "lambda x, w: builtin(x, w)", args[0])
    code = stored("b", "lambda x, w: rms_norm(x, w)", args[0])
    values = stored("c", "lambda x, w: builtin(x, w)", -args[0])
    assert first.workload_digest == code.workload_digest != values.workload_digest
    assert first.implementation_digest == values.implementation_digest != code.implementation_digest
    assert command("export", tmp_path / "a", "--out", tmp_path / "bundle.yaml").returncode == 0
    assert command("validate", tmp_path / "bundle.yaml").returncode == 0


def test_modules_are_compared_on_the_references_weights_and_left_as_they_were(args):
    def layer():
        return torch.nn.Sequential(torch.nn.BatchNorm1d(64), torch.nn.Linear(64, 8))

    reference, other = layer(), layer()
    before = [{k: v.clone() for k, v in m.state_dict().items()} for m in (reference, other)]
    functions = {"other": other, "compiled": torch.compile(other, backend="eager")}
    functions["closure"] = lambda x: reference[1](reference[0](x))
    run = bench(functions, args[:1], reference=reference, pass_="full")
    assert set(statuses(run).values()) == {"passed"}, run
    bench(other, args[:1])
    for module, state in zip((reference, other), before, strict=True):
        torch.testing.assert_close(module.state_dict(), state, rtol=0, atol=0)
        assert all(parameter.grad is None for parameter in module.parameters())


def test_constant_weights_are_varied_or_warned_of(args):
    x, ones, norm = args[0], torch.ones(64), torch.nn.LayerNorm(64)

    class NoBias(torch.nn.LayerNorm):
        def forward(self, x):
            return functional.layer_norm(x, (64,), self.weight)

    with pytest.raises(AssertionError, match=r"new ones for x .*, w "):
        kbench.assert_correct(lambda x, w: builtin(x, ones), (x, ones), reference=rms_norm)
    with pytest.raises(AssertionError, match=r"bias \(its values, perturbed"):
        kbench.assert_correct(NoBias(64), (x,), reference=norm)
    with pytest.warns(UserWarning, match="ignores weight, bias would pass"):
        kbench.assert_correct(lambda x: functional.layer_norm(x, (64,)), (x,), reference=norm)


class Checkpointed(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.used, self.unused = torch.nn.Linear(64, 8), torch.nn.Linear(2, 2)

    def forward(self, x):
        return checkpoint(lambda x: self.used(x).tanh(), x, use_reentrant=False)


def test_checkpoints_unused_parameters_and_autocast_have_gradients(args):
    kbench.assert_correct(Checkpointed(), args[:1], reference=Checkpointed(), grad="x")
    with torch.autocast("cpu"):
        kbench.assert_correct(
            torch.matmul, args, reference=lambda x, w: x @ w, grad=["x", "w"], precision="bfloat16"
        )
    assert torch.is_autocast_cache_enabled()


def test_no_gradient_goes_unjudged_in_silence(args):
    assert (
        "no gradient was checked"
        in bench(builtin, args, reference=rms_norm, grad="x").results[1].reason
    )
    with pytest.raises(AssertionError, match="does not take grad_x"):
        kbench.assert_correct(builtin, args, reference=rms_norm, grad="x", check=lambda out: True)


def test_a_module_of_another_dtype_keeps_its_own_weights(args):
    with pytest.raises(AssertionError, match=r"runtime_error: .*dtype"):
        narrow = torch.nn.Linear(64, 8).bfloat16()
        kbench.assert_correct(narrow, args[:1], reference=torch.nn.Linear(64, 8))


def test_a_set_up_and_an_op_that_is_in_place(args):
    run = bench(
        lambda x, inverse: rms_norm(x, 1 / inverse),
        args,
        reference=rms_norm,
        static="w",
        setup=lambda w: {"inverse": 1 / w},
    )
    assert run.results[1].setup_ns
    scaled = partial(
        kbench.assert_correct, args=args, reference=lambda x, w: x.mul_(w), mutates="x"
    )
    scaled(lambda x, w: torch.mul(x, w, out=x))
    with pytest.raises(AssertionError, match="x: "):
        scaled(lambda x, w: x * w)


def test_the_process_is_left_as_it_was(args):
    x, w = args
    buffer = rms_norm(x, w)
    copies = [each.clone() for each in (x, w, buffer)]

    def meddles(x, w):
        torch.rand(1), random.random(), np.random.rand()
        torch.set_num_threads(torch.get_num_threads() % 2 + 1)
        torch.set_float32_matmul_precision("high")
        os.environ["LEFT_BY_A_KERNEL"] = "1"
        return builtin(x, w)

    def state():
        return (
            *(torch.get_rng_state().tolist(), random.getstate(), np.random.get_state()[1].tolist()),
            *(np.random.get_state()[2], dict(os.environ), torch.get_num_threads()),
            *(torch.get_float32_matmul_precision(), torch.is_inference_mode_enabled()),
            torch.is_grad_enabled(),
        )

    functions = {
        "meddles": meddles,
        "overwrites": lambda x, w: x.copy_(builtin(x, w)),
        "idle": lambda x, w: buffer,
    }
    with torch.inference_mode():
        before = state()
        run = bench(functions, args, reference=rms_norm)
        assert state() == before
    assert list(statuses(run).values())[1:] == ["passed", "policy_violation", "incorrect_numerical"]
    assert all(map(torch.equal, (x, w, buffer), copies))


def test_the_allocators_settings_are_never_touched(args, monkeypatch):
    options = []
    monkeypatch.setattr("kbench_backends.host._mallopt", lambda *setting: options.append(setting))
    bench(builtin, args, reference=rms_norm)
    assert {option for option, _ in options} == {-6} and options[-1] == (-6, 0)  # It is M_PERTURB.


def test_an_interrupt_reaches_the_caller(args):
    def interrupted(x, w):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        bench(interrupted, args, reference=rms_norm)


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"functions": torch.ones(1)}, "pass the function itself"),
        ({"functions": torch.nn.ReLU}, "pass a module built from it"),
        ({"functions": {"reference": builtin}}, "other than 'reference'"),
        ({"args": "xw"}, "a tuple of arguments"),
        ({"args": (torch.ones(2).to_sparse(), 1)}, "x is a sparse_coo tensor"),
        ({"reference": torch.nn.LazyLinear(4)}, "belongs to a lazy module"),
        ({"grad": ["y"]}, "grad names y, but the tensors are: x, w"),
        ({"pass_": "backward"}, "needs grad="),
        ({"baseline": "other"}, "one of: reference, builtin"),
        ({"protocol": "warm"}, "no protocol is called"),
        ({"tolerance": 1e-3}, "a dict with atol"),
        ({"precision": torch.int8}, "a float dtype"),
    ],
)
def test_bad_input(args, given, words):
    with pytest.raises(kbench.InputError, match=words):
        kbench.bench(**{"functions": builtin, "args": args, "reference": rms_norm, **given})


OFF_THE_HOST = """
import sys, torch, kbench
if sys.argv[1] == "standin":
    import tests.standin.tensors
x = torch.randn(64, 64).to("standin" if sys.argv[1] == "standin" else "cuda")
layer = torch.nn.Linear(64, 8).to(x.device)
w, b = layer.parameters()
functions = {"right": lambda x: x @ w.T + b, "wrong": lambda x: x @ w.T}
with torch.no_grad():
    run = kbench.bench(functions, (x,), reference=layer, budget=0.01)
print(*(row.status for row in run.results))
kbench.assert_correct(lambda x: x * x, (x,), reference=torch.square, grad="x")
"""


@pytest.mark.parametrize("backend", ["standin", pytest.param(GPU, marks=pytest.mark.gpu)])
def test_it_runs_on_the_tensors_device(backend, tmp_path):
    env = os.environ | backends(tmp_path, standin="tests.standin.device:StandIn")
    arguments = [sys.executable, "-c", OFF_THE_HOST, backend]
    done = subprocess.run(arguments, cwd=ROOT, env=env, capture_output=True, text=True)
    assert done.stdout == "passed passed incorrect_numerical\n" and not done.returncode, done.stderr
