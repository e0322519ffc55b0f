"""A launcher meets what it would on a GPU: a device, jitted functions and a real autotuner."""

import pytest
import torch
import triton

from kbench.engine.context import KernelContext
from kbench_backends.languages.triton import TritonLanguage
from tests.interpreter import kernels
from tests.interpreter.gate import CPU, SIZE, verdict


def double(x):
    return x * 2


def grid(meta):
    return (triton.cdiv(SIZE, meta["BLOCK"]),)


def asking(x, factor):
    assert x.is_cuda and x.device == triton.runtime.driver.active.get_active_torch_device()
    assert torch.cuda.is_available() and torch.cuda.get_device_capability(x.device) >= (8, 0)
    programs = torch.cuda.get_device_properties(x.device).multi_processor_count // 33
    out = torch.empty(x.shape, device="cuda") * torch.ones(1).cuda() * torch.ones(1).to(x.device)
    with torch.cuda.device(x.device):
        kernels.scale[(programs,)](x, out, SIZE, factor, 64, waves_per_eu=2)
    torch.cuda.synchronize()
    return out


def unwrapping(x, factor):
    inner = triton.heuristics({"BLOCK": lambda _: 1})(kernels.scale)
    while not isinstance(inner, triton.JITFunction):
        inner = inner.fn
    out = torch.empty_like(x)
    compiled = triton.jit(inner.fn).warmup(x, out, SIZE, factor, SIZE, grid=(1,))
    assert compiled.n_regs and compiled.metadata.shared
    compiled[(1, 1, 1)](x, out, SIZE, factor, SIZE, 0)
    return out


def backward(x, factor):
    class Scale(torch.autograd.Function):
        forward = staticmethod(lambda _, x: x.clone())
        backward = staticmethod(lambda _, gradient: asking(gradient, factor))

    leaf = x.clone().requires_grad_()
    return torch.autograd.grad(Scale.apply(leaf), leaf, x)


@pytest.mark.parametrize("launch", [asking, unwrapping, backward])
def test_launchers(launch):
    right = verdict(lambda x: launch(x, 2.0), double)
    assert (right.status, right.reason) == ("checked", None)
    assert verdict(lambda x: launch(x, 2.1), double).status == "incorrect_numerical"


def test_an_import_sees_the_gpu(monkeypatch):
    monkeypatch.setenv("TRITON_INTERPRET", "0")
    with KernelContext(TritonLanguage(CPU)).active():
        assert torch.cuda.get_device_name() == "NVIDIA H100"
        table = torch.arange(3, device="cuda")
    assert table.is_cpu and table.tolist() == [0, 1, 2]


def test_the_reference_and_torch_itself_see_no_gpu():
    seen = set()

    def reference(x):
        seen.add((torch.cuda.is_available(), x.is_cuda))
        return x * 2

    def launch(x):
        seen.add((torch.cuda.is_available() and torch._utils._get_available_device_type(), False))
        return asking(x, 2.0)

    assert verdict(launch, reference).status == "checked"
    assert seen == {(False, False), (None, False)}


@pytest.mark.parametrize(
    "call", [torch.cuda.get_rng_state, lambda: triton.testing.do_bench(lambda: None)]
)
def test_a_call_that_needs_a_real_gpu_is_skipped(call):
    outcome = verdict(lambda x: call(), double)
    assert outcome.status == "skipped" and "`kbench compile`" in outcome.reason


def tuned(faults, in_place=False, hook=None, **options):
    configs = [triton.Config({"BLOCK": 128, "FAULT": fault}, pre_hook=hook) for fault in faults]
    kernel = triton.autotune(configs, ["count"], **options)(kernels.scale)

    def launch(x):
        out = x.clone() if in_place else torch.zeros_like(x)
        kernel[grid](out if in_place else x, out, SIZE, 2.0)
        return out

    return launch


OFF, SHORT, UNBUILDABLE, ADDING = 1, 2, 3, 4


def without_off(configs, *_, **__):
    return [config for config in configs if config.kwargs["FAULT"] != OFF]


@pytest.mark.parametrize(
    ("faults", "fault"),
    [
        ([0, 0, OFF, 0], OFF),
        ([0, SHORT], SHORT),
        ([SHORT, 0], SHORT),
        ([OFF, OFF, 0], OFF),
        ([0, ADDING], ADDING),
        ([ADDING, 0], ADDING),
    ],
)
def test_one_wrong_configuration_is_refused_wherever_it_is(faults, fault):
    outcome = verdict(tuned(faults), double)
    assert outcome.status == "incorrect_numerical"
    assert f"'FAULT': {fault}" in outcome.reason


@pytest.mark.parametrize(
    ("faults", "options"),
    [
        ([0, ADDING], {"reset_to_zero": ["target"]}),
        ([0, ADDING], {"hook": lambda arguments: arguments["target"].zero_()}),
        ([0, 0], {"in_place": True, "restore_value": ["target"]}),
        ([0, OFF, 0], {"prune_configs_by": {"early_config_prune": without_off}}),
        ([UNBUILDABLE, 0], {}),
    ],
)
def test_hooks_and_pruning_apply(faults, options):
    outcome = verdict(tuned(faults, **options), double)
    assert (outcome.status, outcome.reason) == ("checked", None)


def test_an_update_in_place_needs_restore_value():
    outcome = verdict(tuned([0, 0], in_place=True), double)
    assert outcome.status == "incorrect_numerical" and "restore_value" in outcome.reason


def test_made_up_times_are_not_stored(tmp_path, monkeypatch):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    assert verdict(tuned([0, 0], cache_results=True), double).status == "checked"
    assert list(tmp_path.rglob("*.autotune.json")) == []


def test_a_long_list_is_cut_but_every_setting_is_tried(capsys):
    ran = []
    hook = lambda arguments: ran.append(arguments["factor"])  # noqa: E731
    settings = [(block, 2 + step * 1e-9) for block in (256, 512, 1024) for step in range(20)]
    configs = [triton.Config({"BLOCK": b, "factor": f}, pre_hook=hook) for b, f in settings]
    configs.append(triton.Config({"BLOCK": 256, "factor": 2.1}, pre_hook=hook))
    kernel = triton.autotune(configs, [])(kernels.scale)

    def launch(x, out):
        kernel[grid](x, out, SIZE)

    assert verdict(launch, double).status == "incorrect_numerical"
    assert len(set(ran)) == 21 and len(ran) == 2 * 32 + 2
    assert "29 configurations of scale were not run" in capsys.readouterr().err
